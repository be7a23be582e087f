"""Loop nests that store or reduce an expression."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.codegen import arithmetic
from eddyflow.compiler.backends.cpu.codegen.llvm_text import (
    Code,
    Index,
    Reg,
    lane_numbers,
    literal,
    register_type,
    vector,
    word,
)
from eddyflow.compiler.backends.cpu.codegen.loop_nest import (
    Axis,
    Cursor,
    Lanes,
    NestWriter,
    Scope,
    evaluate,
    lanes_for,
    merged_axes,
    varies,
)
from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest, overlaps
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.arrays import identity_of
from eddyflow.compiler.ir.nodes import Node, Reduce, Update
from eddyflow.compiler.ir.values import UNKNOWN_SIZE

_RUN = 1024  # Elements in one unit of work, when it is the vector axis that threads share.
_GOOD_USE = 0.8  # The share of the threads' time in work, beyond which an outer axis is better for the caches.
_SUM_BLOCK = 8192  # A longer sum of floats is taken in blocks, which keeps its rounding error small.


class KernelWriter:
    """How one loop nest of a kernel is computed. Threads may share it by `units` of `unit` steps along `split`."""

    axes: list[Axis]
    split: Axis | None = None
    unit = 1

    def __init__(self, nest: LoopNest) -> None:
        self.nest = nest

    def units(self, scope: Scope) -> Index:
        assert self.split is not None
        return scope.code.divide(scope.code.add(evaluate(scope, self.split.size), self.unit - 1), self.unit)

    def levels(self) -> list[tuple[Axis, int]]:
        """Each `split` and `unit` that `write` can take, from the outermost."""
        return []

    def spread(self, threads: int) -> None:
        """Split along another axis if the usual one has too few units for this many threads."""

        def use(level: tuple[Axis, int]) -> float:
            count = -(-(level[0].known_size or UNKNOWN_SIZE * level[1]) // level[1])
            return min(count / (threads * max(-(-count // threads), 1)), _GOOD_USE)

        if threads > 2 and self.split is not None:
            self.split, self.unit = max([(self.split, self.unit), *self.levels()], key=use)

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> Reg | None:
        """Returns the result if it is a scalar."""
        raise NotImplementedError


def _unroll(nest: LoopNest) -> int:
    """Short loops are written out so that small tensors can stay in registers, but long bodies compile slowly."""
    return (
        4
        if sum(1 if expr.kind in ("load", "scalar", "add", "mul", "sub") else 3 for expr in walk(nest.exprs)) < 24
        else 2
    )


class StoreWriter(KernelWriter):
    def __init__(self, node: Node, nest: LoopNest) -> None:
        super().__init__(nest)
        self.mode, self.is_result = node.mode if isinstance(node, Update) else "set", not node.out.shape
        apart = _kept_apart(node) if isinstance(node, Update) else [True] * len(nest.domain)
        self.axes = merged_axes(nest, apart)
        last = self.axes[-1] if self.axes else None
        collides = last is not None and (
            not last.strides[nest.address] or any(varies(each, last) for each in nest.address.gathers)
        )
        self.inner = None if collides else last
        self.split = self.axes[0] if self.axes and self.axes[0].role else None
        self.unit = _RUN if self.split is self.inner else 1

    def levels(self) -> list[tuple[Axis, int]]:
        return [(axis, _RUN if axis is self.inner else 1) for axis in self.axes if axis.role]

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> Reg | None:
        writer, inner, exprs = NestWriter(scope, self.nest, self.axes, chunk), self.inner, self.nest.exprs
        if self.is_result:
            return Lanes(writer, writer.origin).value(exprs[0])

        offsets = [evaluate(scope, offset) for offset in self.nest.offsets]

        def store(lanes: Lanes, _unused: Any) -> None:
            if offsets:
                for expr, offset in zip(exprs, offsets):
                    lanes.store(outs[0], self.nest.address, lanes.value(expr), offset)
                return
            values = [lanes.value(expr) for expr in exprs]  # A result may overwrite what another reads.
            for out, expr, value in zip(outs, exprs, values):
                if self.mode != "set":
                    old = lanes.load(out, self.nest.address, expr.dtype)
                    value = arithmetic.apply(writer.code, self.mode, [old, value], expr.dtype, expr.dtype)
                lanes.store(out, self.nest.address, value)

        if inner is None:
            writer.loops(self.axes, writer.origin, lambda cursor, _: store(Lanes(writer, cursor), _), split=self.split)
            return None
        width, unroll = lanes_for(writer.code, self.nest, inner), 1 if offsets else _unroll(self.nest)
        per_row = -(-(inner.known_size or 2**20) // width)
        writer.loops(
            self.axes[:-1],
            writer.origin,
            lambda cursor, _: writer.vectors(
                inner, writer.span(inner, _RUN, inner is self.split), width, cursor, store, unroll=unroll
            ),
            unroll=unroll // per_row,
            split=self.split,
        )
        return None


def _kept_apart(update: Update) -> list[bool]:
    """For each axis of an update's value: whether different positions along it write different places."""
    value, starts = update.value, update.starts
    axes = {
        axis
        for start, pairs in zip(starts, update.terms)
        if not start.shape and not overlaps(pairs, value.shape)
        for axis, _ in pairs
    }
    return [axis in axes for axis in range(value.rank)]


class _Reducer:
    """The state of a reduction: the value so far and, for "argmax" and "argmin", where it was found."""

    def __init__(self, code: Code, fn: str, dtype: np.dtype, counter: str) -> None:
        self.code, self.fn, self.dtype, self.counter = code, fn, dtype, counter
        self.finds = fn.startswith("arg")

    def start(self, width: int) -> list[Reg]:
        value = literal(identity_of(self.fn, self.dtype), vector(register_type(self.dtype), width))
        return [value, literal(0, vector(self.counter, width))] if self.finds else [value]

    def _beats(self, new: Reg, best: Reg) -> Reg:
        """As in NumPy, the first NaN wins."""
        code, direction = self.code, "gt" if self.fn == "argmax" else "lt"
        if self.dtype.kind != "f":
            return code.binary(f"icmp {'s' if self.dtype.kind == 'i' else 'u'}{direction}", new, best)
        return code.binary("and", code.binary(f"fcmp u{direction}", new, best), code.binary("fcmp ord", best, best))

    def step(self, state: list[Reg], new: list[Reg], mask: Reg | None = None, ties: bool = False) -> list[Reg]:
        """With `ties`, `new` may have been found before `state` was."""
        code = self.code
        if not self.finds:
            value = arithmetic.apply(code, self.fn, [state[0], new[0]], self.dtype, self.dtype)
            return [value if mask is None else code.select(mask, value, state[0])]
        wins = self._beats(new[0], state[0])
        if ties:
            earlier = code.binary("icmp slt", new[1], state[1])
            wins = code.binary(
                "or", wins, code.binary("and", earlier, code.binary("xor", self._beats(state[0], new[0]), 1))
            )
        wins = wins if mask is None else code.binary("and", wins, mask)
        return [code.select(wins, a, b) for a, b in zip(new, state)]

    def across(self, state: list[Reg]) -> list[Reg]:
        code = self.code
        while (width := state[0].width) > 1:
            half = 1 << (width - 1).bit_length() - 1
            low, high = (
                [
                    code.shuffle(each, blank, [min(lane, width) for lane in lanes])
                    for each, blank in zip(state, self.start(width))
                ]
                for lanes in (range(half), range(half, 2 * half))
            )
            state = self.step(low, high, ties=True)
        return [code.extract(each, 0) for each in state]

    def result(self, state: list[Reg]) -> Reg:
        return self.code.convert("zext", state[1], "i64") if self.finds else state[0]


class ReduceWriter(KernelWriter):
    """Vectors lie along a kept axis or along a reduced one, whichever reads memory better."""

    def __init__(self, node: Reduce, nest: LoopNest, target: Target) -> None:
        super().__init__(nest)
        self.fn, self.is_result, reduced = node.fn, not node.out.shape, node.axes
        self.counter = "i32" if node.out.hi < 2**31 - 256 else "i64"
        self.axes = merged_axes(nest, [axis in reduced for axis in range(len(nest.domain))])
        self.kept, self.reduced = ([axis for axis in self.axes if axis.role == role] for role in (False, True))
        lanes = target.lanes(nest.exprs[0].dtype)
        self.inner = min(self.kept[-1:] + self.reduced[-1:], key=lambda axis: self._cost(axis, lanes))
        self.split = self.kept[0] if self.kept else None
        self.unit = 4 * lanes if self.split is self.inner else 1

    def levels(self) -> list[tuple[Axis, int]]:
        return [(axis, 1) for axis in self.kept if axis is not self.inner]

    def _cost(self, axis: Axis, lanes: int) -> float:
        loads = [expr.address for expr in walk(self.nest.exprs) if expr.kind == "load"]
        scattered = sum(
            axis.stride(each) not in (0, 1) or any(varies(index, axis) for index in each.gathers) for each in loads
        )
        size = axis.known_size if axis.known_size is not None else 64
        return (1 + scattered * min(size, lanes) / 2) / max(min(size, lanes), 1) + (
            4 / max(size, 1) if axis.role else 0
        )

    def write(self, scope: Scope, outs: list[Reg], chunk: tuple[Index, Index] | None) -> Reg | None:
        writer, inner, (out,) = NestWriter(scope, self.nest, self.axes, chunk), self.inner, outs
        reducer = _Reducer(writer.code, self.fn, self.nest.exprs[0].dtype, self.counter)
        width = lanes_for(writer.code, self.nest, inner)
        if _unroll(self.nest) > 2:  # Several registers at once hide the latency of each step.
            if inner.known_size:
                width *= 4 if inner.known_size >= 4 * width else 2
        if not inner.role:
            writer.loops(
                self.kept[:-1],
                writer.origin,
                lambda cursor, _: writer.vectors(
                    inner,
                    writer.span(inner, self.unit, inner is self.split),
                    width,
                    cursor,
                    lambda lanes, _: self._down(writer, reducer, lanes, out),
                ),
                unroll=2,
                split=self.split,
            )
        elif self.is_result:
            return self._along(writer, reducer, writer.origin, width)
        else:
            writer.loops(
                self.kept,
                writer.origin,
                lambda cursor, _: Lanes(writer, cursor).store(
                    out, self.nest.address, self._along(writer, reducer, cursor, width)
                ),
                unroll=_unroll(self.nest),
                split=self.split,
            )
        return None

    def _position(self, code: Code, index: Index, width: int) -> Reg:
        return code.splat(code.convert("trunc", word(index), self.counter), width)

    def _down(self, writer: NestWriter, reducer: _Reducer, outer: Lanes, out: Reg) -> None:
        """One vector of results."""
        code, last = writer.code, self.reduced[-1]

        def step(cursor: Cursor, index: Index, state: list[Reg]) -> list[Reg]:
            lanes = Lanes(writer, writer.advance(cursor, last, index), self.inner, outer.width, outer.mask)
            found = [self._position(code, index, outer.width)] if reducer.finds else []
            return reducer.step(state, [lanes.value(self.nest.exprs[0]), *found])

        state = writer.loops(
            self.reduced[:-1],
            outer.cursor,
            lambda cursor, state: code.loop(
                0, writer.sizes[last], 1, lambda index, state: step(cursor, index, state), state, unroll=4
            ),
            reducer.start(outer.width),
            unroll=2,
        )
        outer.store(out, self.nest.address, reducer.result(state))

    def _along(self, writer: NestWriter, reducer: _Reducer, cursor: Cursor, width: int) -> Reg:
        """One result."""
        code, inner = writer.code, self.inner
        size, width = writer.sizes[inner], max(min(width, inner.known_size or width), 1)

        def step(lanes: Lanes, state: list[Reg]) -> list[Reg]:
            found = (
                [code.binary("add", self._position(code, lanes.index, width), lane_numbers(range(width), self.counter))]
                if reducer.finds
                else []
            )
            return reducer.step(state, [lanes.value(self.nest.exprs[0]), *found], lanes.mask)

        def whole(cursor: Cursor, state: list[Reg]) -> list[Reg]:
            if self.fn != "add" or reducer.dtype.kind != "f" or (inner.known_size or _SUM_BLOCK + 1) <= _SUM_BLOCK:
                return writer.vectors(inner, (0, size), width, cursor, step, state, unroll=2)
            return code.loop(
                0,
                size,
                _SUM_BLOCK,
                lambda first, state: reducer.step(
                    state,
                    writer.vectors(
                        inner,
                        (first, code.minimum(code.add(first, _SUM_BLOCK), size)),
                        width,
                        cursor,
                        step,
                        reducer.start(width),
                    ),
                ),
                state,
            )

        return reducer.result(
            reducer.across(writer.loops(self.reduced[:-1], cursor, whole, reducer.start(width), unroll=4))
        )
