"""Reductions, running totals and ranges."""

from __future__ import annotations

import math
from collections.abc import Callable

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F64, I64, Array, as_size, cast, elementwise, emit, product
from eddyflow.exporting.onnx.control import repeat
from eddyflow.exporting.onnx.rules.registry import known, known_axis, plain_rule, rule
from eddyflow.graph import Operation


def _mean(x: Array, axis: list[int], keepdims: bool) -> Array:
    if x.dtype.kind == "f":
        return xp.mean(x, axis, keepdims)
    return elementwise("Div", xp.sum(x, axis, keepdims=keepdims), product([x.size_at(each) for each in set(axis)]))


def _norm(x: Array, axis: list[int], keepdims: bool) -> Array:
    return xp.sqrt(xp.sum(x * x, axis, keepdims=keepdims))


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "Sum": xp.sum,
    "Prod": xp.prod,
    "Max": xp.max,
    "Min": xp.min,
    "All": xp.all,
    "Any": xp.any,
    "Mean": _mean,
    "EuclideanNorm": _norm,
}


@rule(" ".join(_REDUCTIONS))
def _reduce(op: Operation, x: Array, axes: Array) -> Array:
    keep = op.attrs["keep_dims"]
    if axes.const is None and op.type == "Sum":  # As in the gradients that TensorFlow wrote.
        return _sum_over_open_axes(op, x, axes)
    return _REDUCTIONS[op.type](x, known(axes, "its axes").ravel().tolist(), keepdims=keep)


def _sum_over_open_axes(op: Operation, x: Array, axes: Array) -> Array:
    """Only a reshape may follow unless the axes are kept, since the rank would depend on the run."""
    if not op.attrs["keep_dims"] and {user.type for user in op.outputs[0].consumers()} != {"Reshape"}:
        known(axes, "its axes")
    inputs = [x, xp.flat(cast(axes, I64))]
    return emit("ReduceSum", inputs, x.dtype, (None,) * x.ndim, keepdims=1, noop_with_empty_axes=1)


@rule("ArgMax ArgMin")
def _position(op: Operation, x: Array, axis: Array) -> Array:
    return (xp.argmax if op.type == "ArgMax" else xp.argmin)(x, known_axis(axis))


@rule("Cumsum")
def _running_sum(op: Operation, x: Array, axis: Array) -> Array:
    return xp.cumsum(x, known_axis(axis), op.attrs["exclusive"], op.attrs["reverse"])


def log_add_exp(a: Array, b: Array) -> Array:
    larger = xp.maximum(a, b)
    return xp.where(xp.isinf(larger), larger, larger + xp.log(xp.exp(a - larger) + xp.exp(b - larger)))


@rule("Cumprod CumulativeLogsumexp")
def _running(op: Operation, x: Array, axis: Array) -> Array:
    """Hillis and Steele's scan: each round combines entries that are twice as far apart."""
    combine, neutral = (Array.__mul__, 1) if op.type == "Cumprod" else (log_add_exp, -math.inf)
    step = -1 if op.attrs["reverse"] else 1
    rows = xp.moveaxis(x, known_axis(axis), 0)[::step]
    count = rows.size_at(0)

    def shifted(values: Array, distance: Array | int) -> Array:
        return xp.pad(values, [(distance, 0), *[(0, 0)] * (x.ndim - 1)], neutral)[:count]

    if op.attrs["exclusive"]:
        rows = shifted(rows, 1)
    rounds = as_size(xp.sum(xp.asarray([2**power for power in range(62)]) < count))
    rows, _ = repeat(
        rounds,
        lambda _, values, distance: [combine(values, shifted(values, distance)), distance * 2],
        rows,
        xp.asarray(1, I64),
    )
    return xp.moveaxis(rows[::step], 0, known_axis(axis))


@plain_rule("Range")
def _range(start: Array, limit: Array, step: Array) -> Array:
    return emit("Range", [start, limit, step], start.dtype, (None,))


@plain_rule("LinSpace")
def _spaced(start: Array, stop: Array, count: Array) -> Array:
    shares = xp.arange(as_size(count), F64) / cast(xp.maximum(count - 1, 1), F64)
    return start + (stop - start) * cast(shares, start.dtype)
