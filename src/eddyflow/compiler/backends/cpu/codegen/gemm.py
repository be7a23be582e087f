"""The loop nest of a `contract` node: a tile of the result stays in registers while the sum runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from eddyflow.compiler.backends.cpu.codegen.kernels import KernelWriter
from eddyflow.compiler.backends.cpu.codegen.llvm_text import Index, Reg, literal, register_type, vector
from eddyflow.compiler.backends.cpu.codegen.loop_nest import Axis, Cursor, Lanes, NestWriter, Scope, merged_axes, varies
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.nodes import Contract

_MAX_ROWS = 12
_IN_FLIGHT = 8  # Independent sums that keep the multiply-add units busy.
_MAX_UNROLLED = 64  # Multiply-adds.
_UNCACHED = 2**17  # Elements.
_PREFETCH_ROWS = 12
_LONG_ROW = 2048  # Bytes.

Columns = list[tuple[Index, int, Any]]  # Each vector of a tile: its first column, width and mask.


class GemmWriter(KernelWriter):
    def __init__(self, node: Contract, nest: LoopNest, target: Target) -> None:
        super().__init__(nest)
        self.accumulates, self.dtype = node.addend is not None, node.out.dtype
        summed = node.axes
        roles = ["other"] * (summed[0] - 1) + ["column"] + ["sum"] * len(summed)
        self.axes = merged_axes(nest, roles)
        self.summed, others = ([axis for axis in self.axes if axis.role == role] for role in ("sum", "other"))
        self.column = next(axis for axis in self.axes if axis.role == "column")
        # Axes along which the right operand changes go outermost, so that each panel of it stays in cache.
        self.outer = [axis for axis in others if varies(nest.exprs[1], axis)]
        self.middle = [axis for axis in others if axis not in self.outer]
        self.row = self.middle.pop() if self.middle else None
        self.lanes = target.lanes(self.dtype)
        most = target.tile_vectors * (1 if self.row is not None else 2)
        self.vectors = _even_share(-(-(self.column.known_size or 2 * self.lanes) // self.lanes), most)
        most = min((target.registers - self.vectors - 2) // self.vectors, _MAX_ROWS)
        self.rows = (
            1 if self.row is None else _even_share(self.row.known_size, most) if self.row.known_size else min(most, 8)
        )
        self._choose_split()
        # Going down a large matrix's long rows misses every cache, so it is read across, a band of rows at a time.
        right, last = nest.exprs[1], self.summed[-1] if self.summed else None
        self.depth = 1 if last is None else last.known_size or 0
        self.stride = (last.stride(right.address) if last is not None and right.kind == "load" else None) or 0
        self.is_uncached = self.depth >= 64 and self.stride * self.depth >= _UNCACHED
        self.in_bands = self.is_uncached and len(self.summed) == 1 and self.stride * self.dtype.itemsize >= _LONG_ROW

    def levels(self) -> list[tuple[Axis, int]]:
        return [
            *((axis, 1) for axis in self.outer),
            (self.column, self.vectors * self.lanes),
            *((axis, 1) for axis in self.middle),
            *([(self.row, self.rows)] if self.row is not None else []),
        ]

    def _choose_split(self) -> None:
        def balance(level: tuple[Axis, int]) -> float:
            count = -(-(level[0].known_size or 8 * level[1]) // level[1])
            return min(count / (count + count % 2), 0.9)

        self.split, self.unit = max(self.levels(), key=balance)

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> None:
        writer, (out,) = NestWriter(scope, self.nest, self.axes, chunk), outs

        def band(cursor: Cursor, depth: int | None, adds: Reg | bool) -> None:
            def tile(cursor: Cursor, columns: Columns, first: Index, count: int) -> None:
                sums = self._sums(writer, writer.advance(cursor, self.row, first), count, columns, depth)
                self._store(writer, writer.advance(cursor, self.row, first), columns, sums, out, adds)

            def panel(cursor: Cursor, columns: Columns) -> None:
                writer.loops(
                    self.middle,
                    cursor,
                    lambda cursor, _: self._each_row_tile(writer, partial(tile, cursor, columns)),
                    split=self.split,
                )

            self._each_panel(writer, cursor, panel)

        def bands(cursor: Cursor, unused: Any) -> None:
            if not self.in_bands:
                return band(cursor, None, self.accumulates)
            (axis,), height = self.summed, 16 if self.rows <= 4 else 32
            rest = self.depth % height
            writer.code.loop(
                0,
                self.depth - rest,
                height,
                lambda k, _: band(writer.advance(cursor, axis, k), height, self.accumulates or writer.code.less(0, k)),
            )
            if rest:
                band(writer.advance(cursor, axis, self.depth - rest), rest, True)

        writer.loops(self.outer, writer.origin, bands, split=self.split)

    def _tiles(
        self,
        writer: NestWriter,
        axis: Axis,
        step: int,
        whole: Callable[[Index], Any],
        rest: Callable[[Index, Index], Any],
    ) -> None:
        """`whole(first)` for each full tile in this call's part of an axis, then `rest(first, stop)`."""
        code, (start, stop) = writer.code, writer.span(axis, step, axis is self.split)
        full = code.mul(code.divide(writer.sizes[axis], step), step)
        if full != 0:
            code.loop(start, code.minimum(stop, full), step, lambda first, _: whole(first))
        if full != writer.sizes[axis]:
            if isinstance(stop, int):
                rest(full, stop)
            else:
                code.unless(code.op("i1", f"icmp sge i64 {full}, {stop}"), lambda: rest(full, writer.sizes[axis]))

    def _each_panel(self, writer: NestWriter, cursor: Cursor, panel: Callable[[Cursor, Columns], None]) -> None:
        code, lanes, axis = writer.code, self.lanes, self.column
        step = self.vectors * lanes

        def rest(first: Index, stop: Index) -> None:
            columns: Columns
            if isinstance(first, int) and isinstance(stop, int):
                columns = [(at, min(lanes, stop - first - at), None) for at in range(0, stop - first, lanes)]
            else:
                columns = [(at, lanes, writer.mask(code.add(first, at), stop, lanes)) for at in range(0, step, lanes)]
            panel(writer.advance(cursor, axis, first), columns)

        self._tiles(
            writer,
            axis,
            step,
            lambda first: panel(
                writer.advance(cursor, axis, first), [(at, lanes, None) for at in range(0, step, lanes)]
            ),
            rest,
        )

    def _each_row_tile(self, writer: NestWriter, tile: Callable[[Index, int], None]) -> None:
        if self.row is None:
            tile(0, 1)
            return

        def rest(first: Index, stop: Index) -> None:
            if isinstance(first, int) and isinstance(stop, int):
                tile(first, stop - first)
            else:
                writer.code.loop(first, stop, 1, lambda row, _: tile(row, 1))

        self._tiles(writer, self.row, self.rows, lambda first: tile(first, self.rows), rest)

    def _lanes(self, writer: NestWriter, cursor: Cursor, row: int, column: tuple[Index, int, Any]) -> Lanes:
        moved = writer.advance(writer.advance(cursor, self.row, row), self.column, column[0])
        return Lanes(writer, moved, self.column, column[1], column[2])

    def _sums(self, writer: NestWriter, cursor: Cursor, rows: int, columns: Columns, band: int | None) -> list[Reg]:
        """One tile's sums, over everything or over a `band` of this many terms."""
        code, (left, right), element = writer.code, self.nest.exprs, register_type(self.dtype)
        is_float, lanes = self.dtype.kind == "f", partial(self._lanes, writer)

        def step(cursor: Cursor, sums: list[Reg]) -> list[Reg]:
            if self.is_uncached:  # The processor does not foresee reads that are pages apart.
                ahead = writer.advance(cursor, *((self.column, 8 * self.lanes) if band else (last, _PREFETCH_ROWS)))
                for column in columns:
                    lanes(ahead, 0, column).prefetch(right)
            across = [lanes(cursor, 0, column).value(right) for column in columns]
            updated: list[Reg] = []
            for row in range(rows):
                factor = Lanes(writer, writer.advance(cursor, self.row, row)).value(left)
                spread = {width: code.splat(factor, width) for width in dict.fromkeys(each.width for each in across)}
                for b in across:
                    a, total = spread[b.width], sums[len(updated)]
                    updated.append(
                        code.intrinsic("fmuladd", a, b, total)
                        if is_float
                        else code.binary("add", code.binary("mul", a, b), total)
                    )
            return updated

        count, last = rows * len(columns), self.summed[-1] if self.summed else None
        depth = band or self.depth
        copies = math.gcd(depth, 1 << max(_IN_FLIGHT // count, 1).bit_length() - 1) if depth >= 8 else 1

        def innermost(cursor: Cursor, sums: list[Reg]) -> list[Reg]:
            def steps(k: Index, sums: list[Reg]) -> list[Reg]:
                moved = writer.advance(cursor, last, k)
                return [
                    total
                    for copy in range(copies)
                    for total in step(writer.advance(moved, last, copy), sums[copy * count : (copy + 1) * count])
                ]

            return code.loop(
                0,
                band or (writer.sizes[last] if last is not None else 1),
                copies,
                steps,
                sums,
                unroll=max(_MAX_UNROLLED // (count * copies), 1),
            )

        zeros = [literal(0, vector(element, column[1])) for _ in range(rows) for column in columns]
        sums = writer.loops(self.summed[:-1], cursor, innermost, zeros * copies)
        add = "fadd" if is_float else "add"
        while len(sums) > count:
            half = len(sums) // 2
            sums = [code.binary(add, a, b) for a, b in zip(sums[:half], sums[half:])]
        return sums

    def _store(
        self, writer: NestWriter, cursor: Cursor, columns: Columns, sums: list[Reg], out: Reg, adds: Reg | bool
    ) -> None:
        for position, total in enumerate(sums):
            place = self._lanes(writer, cursor, position // len(columns), columns[position % len(columns)])
            if adds:
                old = place.load(out, self.nest.address, self.dtype)
                old = old if adds is True else writer.code.select(adds, old, 0)
                total = writer.code.binary("fadd" if self.dtype.kind == "f" else "add", old, total)
            place.store(out, self.nest.address, total)


def _even_share(total: int, most: int) -> int:
    """The tile size, at most `most`, that cuts `total` into the fewest and most even tiles."""
    return -(-total // -(-total // most))
