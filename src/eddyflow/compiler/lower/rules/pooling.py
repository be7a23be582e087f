"""Pooling and patches, as reductions over a view of every window."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import I32, Value
from eddyflow.compiler.lower.registry import known_entries, rule
from eddyflow.compiler.lower.rules.windows import Windows, channels_last, in_data_format, input_shape
from eddyflow.graph import Operation
from eddyflow.ops.nn import windows


@rule("ExtractImagePatches ExtractVolumePatches")
def _patches(op: Operation, x: Value) -> Value:
    where = Windows(op.attrs, x.shape, op.attrs["ksizes"][1:-1])
    return views.reshape(where.of(x), (*where.outer, views.count_of((*where.taps, x.shape[-1]))))


def window_and_tensors(op: Operation, inputs: Sequence[Value]) -> tuple[Mapping[str, Any], Sequence[Value]]:
    """The attributes and the tensors, where a "V2" op has its window as two more inputs."""
    attrs = op.attrs
    if "ksize" in attrs and windows.channel_window(attrs):
        raise NotNative("it pools over channels")
    if op.type.endswith("V2"):
        attrs = {**attrs, "ksize": known_entries(inputs[-2]), "strides": known_entries(inputs[-1])}
        try:
            windows.check_attrs(attrs, 2)
        except ValueError as error:
            raise InvalidShapes(str(error)) from None
        inputs = inputs[:-2]
    return attrs, [channels_last(attrs, x) for x in inputs]


def _maxima(where: Windows, x: Value) -> tuple[Value, Value]:
    seen = where.of(x, arrays.identity_of("max", x.dtype))
    return seen, arrays.reduce("max", seen, where.tap_axes)


@rule("MaxPool MaxPoolV2 MaxPool3D")
def _max_pool(op: Operation, *inputs: Value) -> Value:
    attrs, (x,) = window_and_tensors(op, inputs)
    return in_data_format(attrs, _maxima(Windows(attrs, x.shape), x)[1])


def _winners(where: Windows, x: Value) -> Value:
    """For each tap of each window, whether it is the first to hold the maximum."""
    seen, best = _maxima(where, x)
    count = views.count_of(where.taps)
    tap = views.spread(views.reshape(maps.cast(views.iota(count), I32), where.taps), where.shape, where.tap_axes)
    first = arrays.reduce("min", maps.select(maps.equal(seen, where.per_tap(best)), tap, count), where.tap_axes)
    return maps.equal(tap, where.per_tap(first))


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_pool_gradient(op: Operation, *inputs: Value) -> Value:
    attrs, (x, _, grad) = window_and_tensors(op, inputs)
    where = Windows(attrs, x.shape)
    return in_data_format(attrs, where.summed_back(maps.select(_winners(where, x), where.per_tap(grad), 0)))


@rule("MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad")
def _max_pool_second_gradient(op: Operation, *inputs: Value) -> Value:
    attrs, (x, _, grad) = window_and_tensors(op, inputs)
    where = Windows(attrs, x.shape)
    picked = maps.select(_winners(where, x), where.of(maps.same_shape(grad, x.shape)), 0)
    return in_data_format(attrs, arrays.reduce("add", picked, where.tap_axes))


def _counts(where: Windows, like: Value) -> Value:
    """How many entries of each window are not padding."""
    ones = views.fill(constant(1, like.dtype), (1, *where.input[1:-1], 1))
    if where.padded == where.input:
        return constant(math.prod(where.taps), like.dtype)
    shape = (1, *where.shape[1:-1], 1)
    seen = views.view(arrays.pad(ones, where.margins, constant(0, like.dtype)), shape, where.addressing)
    return arrays.reduce("add", seen, where.tap_axes)


@rule("AvgPool AvgPool3D")
def _average_pool(op: Operation, x: Value) -> Value:
    x = channels_last(op.attrs, x)
    where = Windows(op.attrs, x.shape)
    return in_data_format(op.attrs, arrays.reduce("add", where.of(x), where.tap_axes) / _counts(where, x))


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_pool_gradient(op: Operation, sizes: Value, grad: Value) -> Value:
    where = Windows(op.attrs, input_shape(op.attrs, sizes))
    grad = maps.same_shape(channels_last(op.attrs, grad), (*where.outer, where.shape[-1]))
    return in_data_format(op.attrs, where.summed_back(where.per_tap(grad / _counts(where, grad))))
