"""The code for a Contract node, by the loops that `gemm_plan.py` chose."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from eddyflow.compiler.backends.cpu.codegen.gemm_plan import Blocking, GemmPlan
from eddyflow.compiler.backends.cpu.codegen.kernels import KernelWriter
from eddyflow.compiler.backends.cpu.codegen.llvm_text import Code, Index, Reg, literal, register_type, vector
from eddyflow.compiler.backends.cpu.codegen.loop_nest import Axis, Cursor, Lanes, NestWriter, Scope, evaluate
from eddyflow.compiler.backends.cpu.fusion.expressions import Expr, walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.backends.cpu.target import Target

_IN_FLIGHT = 8  # Independent sums that keep the multiply-add units busy.
_MAX_UNROLLED = 64  # Multiply-adds.
_PREFETCH_ROWS = 12
_STREAMED_BYTES = 2**19  # A larger right operand comes from memory, so its next panel is fetched ahead.
_LINE = 64  # Bytes.


class _Column(NamedTuple):
    """One vector of a tile's row."""

    first: Index
    width: int
    mask: Reg | None = None


@dataclass(frozen=True)
class _Place:
    """How far the enclosing loops have got."""

    cursor: Cursor
    spans: dict[Axis, tuple[Index, Index]]  # What is left to cover of each axis.
    terms_before: Index = 0  # Above 0 unless this is the first block of the sum.
    terms_after: Index = 0  # Likewise for the last.
    columns: Sequence[_Column] = ()

    def within(self, axis: Axis, start: Index, stop: Index) -> _Place:
        return replace(self, spans={**self.spans, axis: (start, stop)})


_Body = Callable[[_Place], None]


class GemmWriter(KernelWriter):
    def __init__(self, nest: LoopNest, accumulates: bool, target: Target) -> None:
        super().__init__(nest)
        self.plan = GemmPlan(nest, target)
        self.accumulates, self.dtype = accumulates, nest.exprs[0].dtype
        self.axes, (self.split, self.unit) = self.plan.axes, self.plan.splits[0]

    def units(self, scope: Scope) -> Index:
        counts = [_units(scope.code, evaluate(scope, axis.size), unit) for axis, unit in self.plan.splits]
        return counts[0] if len(counts) == 1 else scope.code.mul(*counts)

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> None:
        plan = self.plan
        self.writer, self.code, (self.out,) = NestWriter(scope, self.nest, self.axes, None), scope.code, outs
        inner_rows = plan.row_axes[len(plan.row_blocks.outer) if plan.row_blocks else 0 : -1]
        levels: list[Callable[[_Place, _Body], None]] = [
            lambda place, body: self._chunk(chunk, place, body),
            lambda place, body: self._loops(plan.batch, place, body),
            self._sum_blocks,
            self._row_blocks,
            lambda place, body: self._loops(plan.panels, place, body),
            self._column_tiles,
            lambda place, body: self._loops(inner_rows, place, body),
        ]

        def descend(level: int) -> _Body:
            return self._row_tiles if level == len(levels) else lambda place: levels[level](place, descend(level + 1))

        descend(0)(_Place(self.writer.origin, {axis: (0, self.writer.sizes[axis]) for axis in self.axes}))

    # The loops around a tile

    def _moved(self, place: _Place, axis: Axis | None, index: Index) -> _Place:
        return replace(place, cursor=self.writer.advance(place.cursor, axis, index))

    def _loops(self, axes: Sequence[Axis], place: _Place, body: _Body) -> None:
        if not axes:
            body(place)
            return
        self.code.loop(
            *place.spans[axes[0]], 1, lambda i, _: self._loops(axes[1:], self._moved(place, axes[0], i), body)
        )

    def _in_units(self, place: _Place, split: tuple[Axis, int], first: Index, last: Index) -> _Place:
        (axis, unit), code = split, self.code
        stop = last if unit == 1 else code.minimum(code.mul(last, unit), self.writer.sizes[axis])
        return place.within(axis, code.mul(first, unit), stop)

    def _chunk(self, chunk: tuple[Index, Index] | None, place: _Place, body: _Body) -> None:
        """A thread's part. Over two axes, a run of units makes up to three rectangles: whole lines and two ends."""
        code, splits = self.code, self.plan.splits
        if chunk is None or len(splits) == 1:
            body(place if chunk is None else self._in_units(place, splits[0], *chunk))
            return
        per_line = _units(code, self.writer.sizes[splits[1][0]], splits[1][1])

        def rectangle(first: Index) -> Index:
            line, left = code.divide(first, per_line), code.subtract(chunk[1], first)
            start = code.subtract(first, code.mul(line, per_line))
            stop = code.minimum(code.add(start, left), per_line)
            length = code.subtract(stop, start)
            lines = code.choose(code.less(length, per_line), 1, code.divide(left, per_line))
            body(self._in_units(self._in_units(place, splits[0], line, code.add(line, lines)), splits[1], start, stop))
            return code.add(first, code.mul(lines, length))

        code.advance_until(*chunk, rectangle)

    def _blocks(self, blocking: Blocking, place: _Place, body: _Body, at_least_one: bool = False) -> None:
        code, (start, stop) = self.code, place.spans[blocking.axis]
        is_even = isinstance(start, int) and isinstance(stop, int) and (stop - start) % blocking.step == 0

        def block(first: Index, _: list[Reg]) -> None:
            end = code.add(first, blocking.step)
            body(place.within(blocking.axis, first, end if is_even else code.minimum(end, stop)))

        code.loop(start, code.maximum(stop, 1) if at_least_one else stop, blocking.step, block)

    def _row_blocks(self, place: _Place, body: _Body) -> None:
        blocking = self.plan.row_blocks
        if blocking is None:
            body(place)
        else:
            self._loops(blocking.outer, place, lambda place: self._blocks(blocking, place, body))

    def _sum_blocks(self, place: _Place, body: _Body, level: int = 0) -> None:
        code, blocking = self.code, self.plan.sum_blocks
        if blocking is None:
            body(place)
            return

        def counted(place: _Place, axis: Axis, first: Index, end: Index) -> _Place:
            after = code.add(place.terms_after, code.subtract(self.writer.sizes[axis], end))
            return replace(
                self._moved(place, axis, first), terms_before=code.add(place.terms_before, first), terms_after=after
            )

        def block(place: _Place) -> None:
            axis, (first, end) = blocking.axis, place.spans[blocking.axis]
            is_even = axis.known_size is not None and axis.known_size % blocking.step == 0
            body(
                counted(place, axis, first, end).within(
                    axis, 0, blocking.step if is_even else code.subtract(end, first)
                )
            )

        if level == len(blocking.outer):
            self._blocks(blocking, place, block, at_least_one=True)
            return
        axis = blocking.outer[level]
        code.loop(
            *place.spans[axis],
            1,
            lambda i, _: self._sum_blocks(counted(place, axis, i, code.add(i, 1)), body, level + 1),
        )

    def _tiles(
        self, place: _Place, axis: Axis, step: int, whole: Callable[[Index], None], rest: Callable[[Index, Index], None]
    ) -> None:
        """`whole(first)` for each full tile in the span of an axis, and `rest(first, stop)` if it reaches past them."""
        code, (start, stop), size = self.code, place.spans[axis], self.writer.sizes[axis]
        full = code.mul(code.divide(size, step), step)
        if full != 0:
            code.loop(start, code.minimum(stop, full), step, lambda first, _: whole(first))
        if full != size and isinstance(stop, int):
            rest(full, stop)
        elif full != size:
            code.unless(code.op("i1", f"icmp sge i64 {full}, {stop}"), lambda: rest(full, size))

    def _column_tiles(self, place: _Place, body: _Body) -> None:
        lanes, width, axis = self.plan.lanes, self.plan.width, self.plan.column

        def tile(first: Index, columns: list[_Column]) -> None:
            body(replace(self._moved(place, axis, first), columns=columns))

        def rest(first: Index, stop: Index) -> None:
            if isinstance(first, int) and isinstance(stop, int):
                tile(first, [_Column(at, min(lanes, stop - first - at)) for at in range(0, stop - first, lanes)])
            else:
                masks = {at: self.writer.mask(self.code.add(first, at), stop, lanes) for at in range(0, width, lanes)}
                tile(first, [_Column(at, lanes, mask) for at, mask in masks.items()])

        self._tiles(
            place, axis, width, lambda first: tile(first, [_Column(at, lanes) for at in range(0, width, lanes)]), rest
        )

    def _row_tiles(self, place: _Place) -> None:
        axis, rows = self.plan.row, self.plan.rows
        if axis is None:
            self._tile(place, 0, 1)
            return

        def rest(first: Index, stop: Index) -> None:
            if isinstance(first, int) and isinstance(stop, int):
                self._tile(place, first, stop - first)
            else:
                self.code.loop(first, stop, 1, lambda row, _: self._tile(place, row, 1))

        self._tiles(place, axis, rows, lambda first: self._tile(place, first, rows), rest)

    # One tile

    def _lanes(self, cursor: Cursor, row: Index, column: _Column) -> Lanes:
        moved = self.writer.advance(self.writer.advance(cursor, self.plan.row, row), self.plan.column, column.first)
        return Lanes(self.writer, moved, self.plan.column, column.width, column.mask)

    def _tile(self, place: _Place, first_row: Index, rows: int) -> None:
        ahead = self._next_panel(place, first_row)
        place = self._moved(place, self.plan.row, first_row)
        self._store(place, self._sums(place, rows, ahead))
        for epilogue in self.nest.exprs[2:]:
            if place.terms_after == 0:
                self._finish(place, rows, epilogue)
            else:
                self.code.unless(self.code.less(0, place.terms_after), partial(self._finish, place, rows, epilogue))

    def _finish(self, place: _Place, rows: int, epilogue: Expr) -> None:
        """A loop over the tile as it was just stored. Written out in registers, it would take long to compile."""
        product = next(expr for expr in walk([epilogue]) if expr.kind == "product")

        def row(number: Index, _: list[Reg]) -> None:
            for column in place.columns:
                lanes = self._lanes(place.cursor, number, column)
                lanes.give(product, lanes.load(self.out, self.nest.address, self.dtype))
                lanes.store(self.out, self.nest.address, lanes.value(epilogue))

        self.code.loop(0, rows, 1, row)

    def _next_panel(self, place: _Place, first_row: Index) -> tuple[Reg, int] | None:
        """This tile's share of the next packed panel: where it starts, and how many bytes to fetch for each term.

        Each tile of rows fetches a different share, so that memory is busy for as long as the arithmetic is.
        """
        plan, code, right = self.plan, self.code, self.plan.right
        across = [*plan.batch, *plan.panels]
        if right.kind != "load" or not across or len(plan.summed) != 1 or len(plan.row_axes) != 1:
            return None
        (row,), (summed,), stride = plan.row_axes, plan.summed, across[-1].stride(right.address)
        sizes = [axis.known_size or 0 for axis in (*across, summed, plan.column)]
        if stride is None or summed.stride(right.address) != plan.width or not row.known_size:
            return None
        tiles = math.ceil(min(row.known_size, plan.row_blocks.step if plan.row_blocks else row.known_size) / plan.rows)
        if math.prod(sizes) * plan.itemsize < _STREAMED_BYTES or tiles < 2:
            return None
        step = math.ceil(plan.width * plan.itemsize / tiles)
        number = code.divide(code.subtract(first_row, place.spans[row][0]), plan.rows)
        panel = Lanes(self.writer, self.writer.advance(place.cursor, across[-1], 1)).address(right)
        return code.offset(panel, "i8", code.mul(number, code.mul(place.spans[summed][1], step))), step

    def _term(self, cursor: Cursor, rows: int, columns: Sequence[_Column], sums: list[Reg]) -> list[Reg]:
        code, plan = self.code, self.plan
        if plan.is_uncached:  # The processor does not foresee reads that are pages apart.
            way = (plan.column, 8 * plan.lanes) if plan.reads_across else (plan.summed[-1], _PREFETCH_ROWS)
            for column in columns:
                code.prefetch(self._lanes(self.writer.advance(cursor, *way), 0, column).address(plan.right))
        across = [self._lanes(cursor, 0, column).value(plan.right) for column in columns]
        updated: list[Reg] = []
        for row in range(rows):
            factor = Lanes(self.writer, self.writer.advance(cursor, plan.row, row)).value(plan.left)
            spread = {width: code.splat(factor, width) for width in dict.fromkeys(each.width for each in across)}
            for b in across:
                a, total = spread[b.width], sums[len(updated)]
                if self.dtype.kind == "f":
                    updated.append(code.intrinsic("fmuladd", a, b, total))
                else:
                    updated.append(code.binary("add", code.binary("mul", a, b), total))
        return updated

    def _sums(self, place: _Place, rows: int, ahead: tuple[Reg, int] | None) -> list[Reg]:
        """One tile's sums over a block. A small tile keeps several copies, which are added up at the end."""
        code, writer, plan = self.code, self.writer, self.plan
        within = plan.summed[len(plan.sum_blocks.outer) if plan.sum_blocks else 0 :]
        outer, last = list(within[:-1]), within[-1] if within else None
        depth = 1 if last is None else place.spans[last][1]
        count = rows * len(place.columns)
        copies = 1
        if isinstance(depth, int) and depth >= 8:
            copies = math.gcd(depth, 1 << max(_IN_FLIGHT // count, 1).bit_length() - 1)

        def terms(cursor: Cursor, k: Index, sums: list[Reg]) -> list[Reg]:
            if ahead is not None:
                pointer, step = ahead
                for line in range(0, step * copies, _LINE):
                    code.prefetch(code.offset(pointer, "i8", code.add(code.mul(k, step), line)), to_first_cache=False)
            moved, updated = writer.advance(cursor, last, k), []
            for copy in range(copies):
                own = sums[copy * count : (copy + 1) * count]
                updated += self._term(writer.advance(moved, last, copy), rows, place.columns, own)
            return updated

        def summed(axes: Sequence[Axis | None], cursor: Cursor, sums: list[Reg]) -> list[Reg]:
            if not axes:
                unroll = max(_MAX_UNROLLED // (count * copies), 1)
                return code.loop(0, depth, copies, lambda k, sums: terms(cursor, k, sums), sums, unroll, is_hot=True)
            axis = axes[0]
            assert axis is not None
            return code.loop(
                *place.spans[axis], 1, lambda i, sums: summed(axes[1:], writer.advance(cursor, axis, i), sums), sums
            )

        zeros = [
            literal(0, vector(register_type(self.dtype), column.width)) for _ in range(rows) for column in place.columns
        ]
        sums = summed(outer, place.cursor, zeros * copies)
        while len(sums) > count:
            half = len(sums) // 2
            sums = [self._add(a, b) for a, b in zip(sums[:half], sums[half:])]
        return sums

    def _add(self, a: Reg, b: Reg) -> Reg:
        return self.code.binary("fadd" if self.dtype.kind == "f" else "add", a, b)

    def _store(self, place: _Place, sums: list[Reg]) -> None:
        columns, address = place.columns, self.nest.address
        targets = [self._lanes(place.cursor, at // len(columns), columns[at % len(columns)]) for at in range(len(sums))]

        def added() -> list[Reg]:
            return [
                self._add(target.load(self.out, address, self.dtype), total) for target, total in zip(targets, sums)
            ]

        if self.accumulates:
            sums = added()
        elif place.terms_before != 0:
            sums = self.code.unless(self.code.less(place.terms_before, 1), added, sums)
        for target, total in zip(targets, sums):
            target.store(self.out, address, total)


def _units(code: Code, size: Index, unit: int) -> Index:
    return code.divide(code.add(size, unit - 1), unit)
