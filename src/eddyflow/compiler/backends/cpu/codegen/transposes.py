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

        def tile(cursor: Cursor) -> None:
            rows = [
                Lanes(writer, writer.advance(cursor, inner, k), source, _TILE).value(self.nest.exprs[0])
                for k in range(_TILE)
            ]
            for k, column in enumerate(_transposed(code, rows)):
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


def _transposed(code: Code, rows: list[Reg]) -> list[Reg]:
    """Interleaving the two halves of the rows, once for each halving of their number, turns the tile."""
    half = len(rows) // 2
    patterns = [[start + lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [code.shuffle(a, b, lanes) for a, b in zip(rows[:half], rows[half:]) for lanes in patterns]
    return rows
