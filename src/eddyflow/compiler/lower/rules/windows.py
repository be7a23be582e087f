"""Convolution and pooling, as products and reductions over a view of every window."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.nodes import I32, NotNative, Shape, Size, Value, is_static
from eddyflow.compiler.lower.registry import known_entries, rule, shape_from
from eddyflow.compiler.lower.rules.matmul import (
    ROWS_THAT_REPAY_PACKING,
    panel_width,
    panels,
    rows_contiguous,
    unit_axis,
)
from eddyflow.compiler.lower.rules.shaping import flip
from eddyflow.graph import Operation
from eddyflow.ops.nn import windows

_LARGE_OPERAND = 2**14  # Elements.


def _channels_last(attrs: Mapping[str, Any], x: Value) -> Value:
    if x.rank != len(attrs["strides"]):
        raise ValueError("the rank is wrong")
    return views.transpose(x, [0, *range(2, x.rank), 1]) if windows.channels_first(attrs) else x


def _in_data_format(attrs: Mapping[str, Any], x: Value) -> Value:
    return views.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)]) if windows.channels_first(attrs) else x


def _input_shape(attrs: Mapping[str, Any], sizes: Value) -> Shape:
    batch, spatial, channels = windows.split_axes(attrs, shape_from(sizes))
    return (batch, *spatial, channels)


def _not_negative(size: Any) -> Any:
    """For a size that cannot be negative, where its range does not show it."""
    return as_size(maps.maximum(as_index(size), 0))


class _Windows:
    """The windows over a tensor of `shape`, channels last. Their own axes are [batch, *output, *taps, channels]."""

    def __init__(self, attrs: Mapping[str, Any], shape: Shape, taps: Sequence[Any] | None = None) -> None:
        if len(shape) != len(attrs["strides"]) or (taps is not None and not is_static(tuple(taps))):
            raise NotNative("the filter's size is not static")
        self.input, self.axes = shape, windows.window_axes(attrs, shape[1:-1], taps)
        for axis in self.axes:
            check(
                as_index(axis.output) >= 0, "A window of {} does not fit a dimension of size {}", axis.span, axis.size
            )
        self.count = count = len(self.axes)
        self.margins = [
            (0, 0),
            *((_not_negative(axis.before), _not_negative(axis.after)) for axis in self.axes),
            (0, 0),
        ]
        self.padded = tuple(as_size(before + size + after) for size, (before, after) in zip(shape, self.margins))
        self.outer = (shape[0], *(_not_negative(axis.output) for axis in self.axes))
        self.taps = tuple(axis.taps for axis in self.axes)
        self.shape = (*self.outer, *self.taps, shape[-1])
        self.outer_axes, self.tap_axes = range(count + 1), range(count + 1, 2 * count + 1)
        self.addressing = [
            (0, [(0, 1)]),
            *((0, [(1 + k, axis.stride), (1 + count + k, axis.dilation)]) for k, axis in enumerate(self.axes)),
            (0, [(2 * count + 1, 1)]),
        ]

    def of(self, x: Value, filler: Any = 0) -> Value:
        x = rows_contiguous(arrays.pad(x, self.margins, constant(filler, x.dtype)))
        return views.view(x, self.shape, self.addressing)

    def per_tap(self, y: Value) -> Value:
        """A value for each window and channel, repeated for each tap."""
        y = maps.same_shape(y, (*self.outer, self.shape[-1]))
        return views.spread(y, self.shape, [*self.outer_axes, len(self.shape) - 1])

    def summed_back(self, values: Value) -> Value:
        """The transpose of `of`."""
        tiled = all(
            axis.stride == axis.taps and axis.dilation == 1 and count * axis.taps == size
            for axis, count, size in zip(self.axes, self.outer[1:], self.padded[1:])
        )
        blank = (arrays.empty if tiled else views.zeros)(values.dtype, self.padded)
        total = arrays.update(blank, values, self.addressing, "set" if tiled else "add")
        return views.view(total, self.input, [(before, [(k, 1)]) for k, (before, _) in enumerate(self.margins)])


def _product(a: Value, a_axes: Sequence[int], b: Value, b_axes: Sequence[int], rank: int, depth: int) -> Value:
    sizes = {**dict(zip(b_axes, b.shape)), **dict(zip(a_axes, a.shape))}
    domain, column, width = tuple(sizes[axis] for axis in range(rank)), b_axes[-1], panel_width(b.dtype)
    if not _repays_packing(b, views.count_of(domain[:column]), width):
        return arrays.contract(views.spread(a, domain, a_axes), views.spread(rows_contiguous(b), domain, b_axes), depth)
    # The result's last axis becomes two: the panel, and the column within it.
    split = (*domain[:column], b.shape[-1] // width, width, *domain[column + 1 :])
    a_axes, b_axes = ([axis + (axis >= column) for axis in axes] for axes in (a_axes, b_axes))
    left, right = views.spread(a, split, a_axes), views.spread(panels(b, width), split, [column, *b_axes])
    return views.stored(arrays.contract(left, right, depth), domain[: column + 1])


def _repays_packing(b: Value, uses: Size, width: int) -> bool:
    """The rows of a wide operand compete for the same few lines of the cache, and those of a panel do not."""
    columns, count = b.shape[-1], views.count_of(b.shape)
    if type(columns) is not int or columns % width or columns < 4 * width:
        return False
    copied_anyway = unit_axis(b) != b.rank - 1
    return as_index(count).hi >= _LARGE_OPERAND and (copied_anyway or as_index(uses).hi >= ROWS_THAT_REPAY_PACKING)


def _convolve(attrs: Mapping[str, Any], x: Value, filter: Value) -> Value:
    where = _Windows(attrs, x.shape, filter.shape[:-2])
    maps.same_size(x.shape[-1], filter.shape[-2], "The input has {} channels, but the filter takes {}")
    outer, summed = where.count + 1, range(where.count + 2, 2 * where.count + 3)
    return _product(where.of(x), [*range(outer), *summed], filter, [*summed, outer], 2 * outer + 1, outer)


@rule("Conv2D Conv3D")
def _convolution(op: Operation, x: Value, filter: Value) -> Value:
    return _in_data_format(op.attrs, _convolve(op.attrs, _channels_last(op.attrs, x), filter))


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2")
def _convolution_to_filter(op: Operation, x: Value, sizes: Value, grad: Value) -> Value:
    x, shape = _channels_last(op.attrs, x), shape_from(sizes)
    where = _Windows(op.attrs, x.shape, shape[:-2])
    maps.same_size(x.shape[-1], shape[-2])
    grad = maps.same_shape(_channels_last(op.attrs, grad), (*where.outer, shape[-1]))
    inner, summed = where.count + 1, range(where.count + 2, 2 * where.count + 3)
    return _product(where.of(x), [*summed, *range(inner)], grad, [*summed, inner], 2 * inner + 1, inner)


def _suits_turning(where: _Windows) -> bool:
    """With no stride, the input's gradient is a convolution by the filter turned round. That spends work on
    padding, though, and fills its vectors with input channels."""
    if not all(axis.stride == 1 and max(axis.before, axis.after) < axis.span for axis in where.axes):
        return False
    growth = math.prod(
        1 + (axis.span - 1 - axis.before - axis.after) / max(axis.output, 1)
        if type(axis.output) is int
        else 1 + (axis.span - 1 - axis.before - axis.after) / 32
        for axis in where.axes
    )
    return growth < 1.6 and (type(where.input[-1]) is not int or where.input[-1] >= 8)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2")
def _convolution_to_input(op: Operation, sizes: Value, filter: Value, grad: Value) -> Value:
    where = _Windows(op.attrs, _input_shape(op.attrs, sizes), filter.shape[:-2])
    maps.same_size(where.input[-1], filter.shape[-2])
    grad, count = maps.same_shape(_channels_last(op.attrs, grad), (*where.outer, filter.shape[-1])), where.count
    if _suits_turning(where):
        margins = [axis.span - 1 - side for axis in where.axes for side in (axis.before, axis.after)]
        attrs = {
            "strides": [1] * (count + 2),
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, *margins, 0, 0],
            "dilations": [1, *(axis.dilation for axis in where.axes), 1],
        }
        turned = views.transpose(flip(filter, range(count)), [*range(count), count + 1, count])
        return _in_data_format(op.attrs, views.relabel(_convolve(attrs, grad, turned), where.input))
    width, outputs = views.count_of(filter.shape[:-1]), filter.shape[-1]
    matrix = views.transpose(views.reshape(filter, (width, outputs)), [1, 0])
    columns = _product(grad, [*where.outer_axes, count + 2], matrix, [count + 2, count + 1], count + 3, 1)
    return _in_data_format(op.attrs, where.summed_back(views.stored(columns, where.shape)))


def _each_channel_repeated(x: Value, shape: Shape) -> Value:
    """`x` with a copy of each channel for each result that a filter of `shape` makes of it."""
    maps.same_size(x.shape[-1], shape[-2], "The input has {} channels, but the filter takes {}")
    if shape[-1] == 1:
        return x
    copies = views.spread(x, (*x.shape, shape[-1]), range(x.rank))
    return views.reshape(copies, (*x.shape[:-1], x.shape[-1] * shape[-1]))


def _per_window(where: _Windows, filter: Value) -> Value:
    filter = views.reshape(filter, (*filter.shape[:-2], where.input[-1]))
    return views.spread(filter, where.shape, range(where.count + 1, len(where.shape)))


@rule("DepthwiseConv2dNative")
def _depthwise(op: Operation, x: Value, filter: Value) -> Value:
    x = _each_channel_repeated(_channels_last(op.attrs, x), filter.shape)
    where = _Windows(op.attrs, x.shape, filter.shape[:-2])
    return _in_data_format(op.attrs, arrays.reduce("add", _per_window(where, filter) * where.of(x), where.tap_axes))


@rule("DepthwiseConv2dNativeBackpropInput")
def _depthwise_to_input(op: Operation, sizes: Value, filter: Value, grad: Value) -> Value:
    shape, copies = _input_shape(op.attrs, sizes), filter.shape[-1]
    maps.same_size(shape[-1], filter.shape[-2], "The input has {} channels, but the filter takes {}")
    where = _Windows(op.attrs, (*shape[:-1], as_size(shape[-1] * copies)), filter.shape[:-2])
    values = _per_window(where, filter) * where.per_tap(_channels_last(op.attrs, grad))
    per_copy = views.reshape(where.summed_back(values), (*shape, copies))
    return _in_data_format(op.attrs, arrays.reduce("add", per_copy, [len(shape)]))


@rule("DepthwiseConv2dNativeBackpropFilter")
def _depthwise_to_filter(op: Operation, x: Value, sizes: Value, grad: Value) -> Value:
    shape = shape_from(sizes)
    x = _each_channel_repeated(_channels_last(op.attrs, x), shape)
    where = _Windows(op.attrs, x.shape, shape[:-2])
    products = where.of(x) * where.per_tap(_channels_last(op.attrs, grad))
    return views.reshape(arrays.reduce("add", products, where.outer_axes), shape)


@rule("ExtractImagePatches ExtractVolumePatches")
def _patches(op: Operation, x: Value) -> Value:
    where = _Windows(op.attrs, x.shape, op.attrs["ksizes"][1:-1])
    return views.reshape(where.of(x), (*where.outer, views.count_of((*where.taps, x.shape[-1]))))


def _pooling(op: Operation, inputs: Sequence[Value]) -> tuple[Mapping[str, Any], Sequence[Value]]:
    """The attributes and the tensors, where a "V2" op has its window as two more inputs."""
    attrs = op.attrs
    if op.type.endswith("V2"):
        attrs = {**attrs, "ksize": known_entries(inputs[-2]), "strides": known_entries(inputs[-1])}
        windows.check_attrs(attrs, 2)
        inputs = inputs[:-2]
    return attrs, [_channels_last(attrs, x) for x in inputs]


def _maxima(where: _Windows, x: Value) -> tuple[Value, Value]:
    seen = where.of(x, arrays.identity_of("max", x.dtype))
    return seen, arrays.reduce("max", seen, where.tap_axes)


@rule("MaxPool MaxPoolV2 MaxPool3D")
def _max_pool(op: Operation, *inputs: Value) -> Value:
    attrs, (x,) = _pooling(op, inputs)
    return _in_data_format(attrs, _maxima(_Windows(attrs, x.shape), x)[1])


def _winners(where: _Windows, x: Value) -> Value:
    """For each tap of each window, whether it is the first to hold the maximum."""
    seen, best = _maxima(where, x)
    count = views.count_of(where.taps)
    tap = views.spread(views.reshape(maps.cast(views.iota(count), I32), where.taps), where.shape, where.tap_axes)
    first = arrays.reduce("min", maps.select(maps.equal(seen, where.per_tap(best)), tap, count), where.tap_axes)
    return maps.equal(tap, where.per_tap(first))


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_pool_gradient(op: Operation, *inputs: Value) -> Value:
    attrs, (x, _, grad) = _pooling(op, inputs)
    where = _Windows(attrs, x.shape)
    return _in_data_format(attrs, where.summed_back(maps.select(_winners(where, x), where.per_tap(grad), 0)))


@rule("MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad")
def _max_pool_second_gradient(op: Operation, *inputs: Value) -> Value:
    attrs, (x, _, grad) = _pooling(op, inputs)
    where = _Windows(attrs, x.shape)
    picked = maps.select(_winners(where, x), where.of(maps.same_shape(grad, x.shape)), 0)
    return _in_data_format(attrs, arrays.reduce("add", picked, where.tap_axes))


def _counts(where: _Windows, like: Value) -> Value:
    """How many entries of each window are not padding."""
    ones = views.fill(constant(1, like.dtype), (1, *where.input[1:-1], 1))
    if where.padded == where.input:
        return constant(views.count_of(where.taps), like.dtype)
    shape = (1, *where.shape[1:-1], 1)
    seen = views.view(arrays.pad(ones, where.margins, constant(0, like.dtype)), shape, where.addressing)
    return arrays.reduce("add", seen, where.tap_axes)


@rule("AvgPool AvgPool3D")
def _average_pool(op: Operation, x: Value) -> Value:
    x = _channels_last(op.attrs, x)
    where = _Windows(op.attrs, x.shape)
    return _in_data_format(op.attrs, arrays.reduce("add", where.of(x), where.tap_axes) / _counts(where, x))


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_pool_gradient(op: Operation, sizes: Value, grad: Value) -> Value:
    where = _Windows(op.attrs, _input_shape(op.attrs, sizes))
    grad = maps.same_shape(_channels_last(op.attrs, grad), (*where.outer, where.shape[-1]))
    return _in_data_format(op.attrs, where.summed_back(where.per_tap(grad / _counts(where, grad))))
