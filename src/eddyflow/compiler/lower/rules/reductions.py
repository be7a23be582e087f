"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, check, placed
from eddyflow.compiler.ir.control_flow import Branch
from eddyflow.compiler.ir.high_level import Scan
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import F16, F32, I64, Value
from eddyflow.compiler.lower.registry import (
    checked_axis,
    known_axis,
    known_entries,
    result_dtype,
    rule,
    scalar,
    shape_from,
)
from eddyflow.graph import Operation

_FUNCTIONS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min", "All": "and", "Any": "or"}


def mean(x: Value, axes: Sequence[int], keep: bool) -> Value:
    if x.dtype == F16:
        return maps.cast(mean(maps.cast(x, F32), axes, keep), F16)
    count = as_index(views.count_of(tuple(x.shape[axis] for axis in set(axes))))
    if x.dtype.kind == "f":
        return arrays.reduce("add", x, axes, keep) / maps.cast(count, x.dtype)
    return maps.cast(maps.cast(arrays.reduce("add", x, axes, keep), I64) / maps.maximum(count, 1), x.dtype)


@rule("Sum Prod Max Min All Any Mean EuclideanNorm")
def _reduce(op: Operation, x: Value, indices: Value) -> Value:
    axes, keep = [checked_axis(axis, x.rank) for axis in known_entries(indices)], op.attrs["keep_dims"]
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
        raise InvalidShapes("the rank is too low")
    summed = arrays.reduce("add", x, [*range(extra), *(extra + axis for axis, n in enumerate(shape) if n == 1)], True)
    summed = views.reshape(summed, summed.shape[extra:])
    if all(a == b or as_index(b).lo > 1 for a, b in zip(summed.shape, shape)):
        return maps.same_shape(summed, shape)
    for size, goal in zip(summed.shape, shape):
        check(maps.equal(size, goal) | maps.equal(goal, 1), "Cannot sum a dimension of size {} to {}", size, goal)
    branch = Branch(maps.sizes_agree(summed.shape, shape))
    with branch.arm(0, barrier=True):
        same = views.stored(summed, shape)
    with branch.arm(1, barrier=True):
        folded = arrays.update(views.zeros(x.dtype, shape), summed, maps.clamped(shape, summed.shape), "add")
    return branch.finish_with(same, folded)


def accumulate(fn: str, x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    return placed(Scan(fn, x, axis, exclusive, reverse), (x.dtype, x.shape)).out


@rule("Cumsum Cumprod")
def _cumulative(op: Operation, x: Value, axis: Value) -> Value:
    return accumulate(
        "add" if op.type == "Cumsum" else "mul",
        x,
        known_axis(scalar(axis), x.rank),
        op.attrs["exclusive"],
        op.attrs["reverse"],
    )


@rule("CumulativeLogsumexp")
def _cumulative_logsumexp(op: Operation, x: Value, axis: Value) -> Value:
    return accumulate("logaddexp", x, known_axis(scalar(axis), x.rank), op.attrs["exclusive"], op.attrs["reverse"])
