"""Reductions, running totals and selection of the largest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.compiler.core import arrays, flow, maps, views
from eddyflow.compiler.core.builder import as_index, check, constant
from eddyflow.compiler.core.ir import BOOL, I32, I64, NotNative, Value
from eddyflow.compiler.core.regions import Branch
from eddyflow.compiler.lower.elementwise import is_nan
from eddyflow.compiler.lower.registry import known_axis, known_entries, result_dtype, rule, scalar, shape_from
from eddyflow.compiler.lower.shaping import expand
from eddyflow.graph import Operation, shapes

_FUNCTIONS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min", "All": "and", "Any": "or"}
_MAX_TOP = 32  # Each of the k results takes a pass, so for more than this a sort is faster.


def mean(x: Value, axes: Sequence[int], keep: bool) -> Value:
    count = as_index(views.count_of(tuple(x.shape[axis] for axis in set(axes))))
    if x.dtype.kind == "f":
        return arrays.reduce("add", x, axes, keep) / maps.cast(count, x.dtype)
    return maps.cast(maps.cast(arrays.reduce("add", x, axes, keep), I64) / maps.maximum(count, 1), x.dtype)


@rule("Sum Prod Max Min All Any Mean EuclideanNorm")
def _reduce(op: Operation, x: Value, indices: Value) -> Value:
    axes, keep = [shapes.checked_axis(axis, x.rank) for axis in known_entries(indices)], op.attrs["keep_dims"]
    if op.type == "EuclideanNorm":
        if x.dtype.kind != "f":
            raise NotNative("an integer norm")
        return maps.apply("sqrt", arrays.reduce("add", x * x, axes, keep))
    return mean(x, axes, keep) if op.type == "Mean" else arrays.reduce(_FUNCTIONS[op.type], x, axes, keep)


@rule("ArgMax ArgMin")
def _position(op: Operation, x: Value, axis: Value) -> Value:
    return maps.cast(arrays.position(op.type.lower(), x, known_axis(scalar(axis), x.rank)), result_dtype(op))


@rule("SumTo")
def _sum_to(op: Operation, x: Value, wanted: Value) -> Value:
    shape = shape_from(wanted)
    extra = x.rank - len(shape)
    if extra < 0:
        raise ValueError("the rank is too low")
    summed = arrays.reduce("add", x, [*range(extra), *(extra + axis for axis, n in enumerate(shape) if n == 1)], True)
    summed = views.reshape(summed, summed.shape[extra:])
    if all(a == b or as_index(b).lo > 1 for a, b in zip(summed.shape, shape)):
        return maps.same_shape(summed, shape)
    for size, goal in zip(summed.shape, shape):
        check(maps.equal(size, goal) | maps.equal(goal, 1), "Cannot sum a dimension of size {} to {}", size, goal)
    branch = Branch(maps.sizes_agree(summed.shape, shape))
    with branch.arm(0, pinned=True):
        same = views.stored(summed, shape)
    with branch.arm(1, pinned=True):
        folded = arrays.update(views.zeros(x.dtype, shape), summed, maps.clamped(shape, summed.shape), "add")
    return branch.finish([same], [folded])[0]


def accumulate(fn: str, x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    length = x.shape[axis]

    def step(i: Value, result: Value, before: Value) -> Any:
        position = length - 1 - i if reverse else i
        after = maps.apply(fn, before, views.part(x, axis, position, 1))
        return arrays.update(result, before if exclusive else after, views.along(x.rank, axis, position)), after

    x = views.stored(x)
    start = views.fill(constant(arrays.identity_of(fn, x.dtype), x.dtype), (*x.shape[:axis], 1, *x.shape[axis + 1:]))
    return flow.repeat(length, step, arrays.empty(x.dtype, x.shape), start)[0]


@rule("Cumsum Cumprod")
def _cumulative(op: Operation, x: Value, axis: Value) -> Value:
    return accumulate("add" if op.type == "Cumsum" else "mul", x, known_axis(scalar(axis), x.rank),
                      op.attrs["exclusive"], op.attrs["reverse"])


@rule("TopKV2 TopK")
def _top_k(op: Operation, x: Value, *given: Value) -> Any:
    count, = known_entries(given[0]) if given else [op.attrs["k"]]
    if not x.shape or not 0 < count <= _MAX_TOP:
        raise NotNative("k is large")
    last = x.rank - 1
    check(as_index(x.shape[last]) >= count, "The input has {} columns, but k is {}", x.shape[last], count)
    x, columns = views.stored(x), maps.cast(views.positions(x.shape, last), I32)

    def step(i: Value, values: Value, places: Value, free: Value) -> Any:
        best = arrays.reduce("max", maps.select(free, x, arrays.identity_of("max", x.dtype)), [last], keep=True)
        place = arrays.reduce("min", maps.select(free & (maps.equal(x, best) | is_nan(x)), columns, 2**31 - 1), [last])
        place, here = expand(place, last), views.along(x.rank, last, i)
        return arrays.update(values, best, here), arrays.update(places, place, here), free & ~maps.equal(columns, place)

    shape = (*x.shape[:last], count)
    return flow.repeat(count, step, arrays.empty(x.dtype, shape), arrays.empty(I32, shape),
                       views.fill(constant(1, BOOL), x.shape))[:2]
