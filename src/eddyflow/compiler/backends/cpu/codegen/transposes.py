"""The loop nest for a store whose expression is contiguous along another axis than its result."""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.codegen.kernels import StoreWriter
from eddyflow.compiler.backends.cpu.codegen.llvm_text import Code, Index, Reg
from eddyflow.compiler.backends.cpu.codegen.loop_nest import Axis, Cursor, Lanes, NestWriter, Scope
from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.ir.nodes import Node

_TILE = 8
_MAX_EXPRESSIONS = 4  # The expression is written out once for each row of a tile.


def source_axis(store: StoreWriter) -> Axis | None:
    """The axis to read along, if square tiles turned in registers would beat reading element by element."""
    exprs, inner = list(walk(store.nest.exprs)), store.inner
    loads = [expr.address for expr in exprs if expr.kind == "load"]
    if inner is None or not loads or len(store.nest.exprs) > 1 or len(exprs) > _MAX_EXPRESSIONS or store.mode != "set":
        return None
    if inner.stride(store.nest.address) != 1 or any(inner.stride(each) in (0, 1) or each.gathers for each in loads):
        return None
    found = next((axis for axis in store.axes if all(axis.stride(each) == 1 for each in loads)), None)
    usable = found is not None and found.role and min(found.known_size or 0, inner.known_size or 0) >= _TILE
    return found if usable else None


class TransposeWriter(StoreWriter):
    def __init__(self, node: Node, nest: LoopNest) -> None:
        super().__init__(node, nest)
        self.source = source_axis(self)
        if self.source is not None and self.split is self.source:
            self.unit = _TILE

    def levels(self) -> list[tuple[Axis, int]]:
        if self.source is None:
            return super().levels()
        return [
            (axis, _TILE if axis is self.source else 1) for axis in self.axes if axis.role and axis is not self.inner
        ]

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> Reg | None:
        source, inner = self.source, self.inner
        if source is None or inner is None:
            return super().write(scope, outs, chunk)
        writer, (out,) = NestWriter(scope, self.nest, self.axes, chunk), outs
        code = writer.code
        # Either is right for any type, but the wrong one takes more instructions and five times as long to compile.
        transposed = _by_swapping if self.nest.exprs[0].dtype.itemsize >= 4 else _by_interleaving

        def tile(cursor: Cursor) -> None:
            rows = [
                Lanes(writer, writer.advance(cursor, inner, k), source, _TILE).value(self.nest.exprs[0])
                for k in range(_TILE)
            ]
            for k, column in enumerate(transposed(code, rows)):
                Lanes(writer, writer.advance(cursor, source, k), inner, _TILE).store(out, self.nest.address, column)

        def moved(cursor: Cursor, axis: Axis, first: Index) -> Cursor:
            """The last tile steps back to fit, and so writes some elements a second time."""
            size = axis.known_size or 0
            return writer.advance(cursor, axis, first if size % _TILE == 0 else code.minimum(first, size - _TILE))

        writer.loops(
            [axis for axis in self.axes if axis not in (source, inner)],
            writer.origin,
            lambda cursor, _: code.loop(
                *writer.span(source, _TILE, source is self.split),
                _TILE,
                lambda i, _: code.loop(
                    0, writer.sizes[inner], _TILE, lambda j, _: tile(moved(moved(cursor, source, i), inner, j))
                ),
            ),
            split=self.split,
        )
        return None


def _by_swapping(code: Code, rows: list[Reg]) -> list[Reg]:
    """Swapping the blocks off the diagonal of each 2 x 2, then 4 x 4, then 8 x 8 square turns the tile."""
    for block in (1, 2, 4):
        upper = [_TILE + lane - block if lane & block else lane for lane in range(_TILE)]
        lower = [lane + block for lane in upper]
        rows = [
            code.shuffle(rows[at & ~block], rows[at | block], lower if at & block else upper) for at in range(_TILE)
        ]
    return rows


def _by_interleaving(code: Code, rows: list[Reg]) -> list[Reg]:
    """Interleaving the two halves of the rows, once for each halving of their number, turns the tile."""
    half = len(rows) // 2
    patterns = [[start + lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [code.shuffle(a, b, lanes) for a, b in zip(rows[:half], rows[half:]) for lanes in patterns]
    return rows
