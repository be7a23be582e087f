"""Convolutions and pooling, and their gradients."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, Size, add_node, channels_last, emit, items, static
from eddyflow.exporting.onnx.graph import Dims
from eddyflow.exporting.onnx.rules.registry import known, known_sizes, rule
from eddyflow.graph import Operation
from eddyflow.ops.nn.windows import WindowAxis, channels_first, split_axes, window_axes


def to_channels_first(op: Operation, x: Array) -> Array:
    return x if channels_first(op.attrs) else xp.moveaxis(x, -1, 1)


def from_channels_first(op: Operation, x: Array) -> Array:
    return x if channels_first(op.attrs) else xp.transpose(x, channels_last(x.ndim), prefers_operand=True)


def _has_fixed_padding(axes: Sequence[WindowAxis]) -> bool:
    return all(static(axis.before) is not None and static(axis.after) is not None for axis in axes)


def _window_attrs(axes: Sequence[WindowAxis]) -> dict[str, Any]:
    return {
        "kernel_shape": [axis.taps for axis in axes],
        "strides": [axis.stride for axis in axes],
        "pads": [static(axis.before) for axis in axes] + [static(axis.after) for axis in axes],
    }


def _output_dims(x: Array, channels: int | None, axes: Sequence[WindowAxis]) -> Dims:
    return x.dims[0], channels, *(static(axis.output) for axis in axes)


def _padded(x: Array, axes: Sequence[WindowAxis], value: float = 0) -> Array:
    return xp.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], value)


def _unpadded(axes: Sequence[WindowAxis]) -> list[WindowAxis]:
    return [axis._replace(before=0, after=0) for axis in axes]


def _filter_and_groups(op: Operation, filter: Array, channels: int | None) -> tuple[Array, int]:
    """The filter as [outputs, inputs of a group, *taps], for an input with this many channels."""
    *taps, inputs, outputs = known_sizes(filter.dims, "the shape of its filter")
    groups = (channels or inputs) // inputs
    if op.type.startswith("Depthwise"):
        filter, groups = filter.reshape([*taps, 1, inputs * outputs]), inputs
    return xp.transpose(filter, [-1, -2, *range(len(taps))]), groups


@rule("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(op: Operation, x: Array, filter: Array) -> Array:
    x = to_channels_first(op, x)
    weights, groups = _filter_and_groups(op, filter, x.dims[1])
    axes = window_axes(op.attrs, x.shape[2:], weights.dims[2:])
    if not _has_fixed_padding(axes):
        x, axes = _padded(x, axes), _unpadded(axes)
    attrs = {**_window_attrs(axes), "dilations": [axis.dilation for axis in axes], "group": groups}
    return from_channels_first(op, emit("Conv", [x, weights], x.dtype, _output_dims(x, weights.dims[0], axes), **attrs))


def _spread(grad: Array, weights: Array, groups: int, axes: Sequence[WindowAxis]) -> Array:
    """The transpose of a convolution."""
    channels = groups * known_sizes(weights.dims, "the shape of its filter")[1]
    attrs = {
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "output_padding": [axis.stride - 1 for axis in axes],  # For the last inputs, which no window reaches.
        "group": groups,
    }
    sizes = [static(axis.size) for axis in axes]
    if None in sizes:
        whole = emit(
            "ConvTranspose", [grad, weights], grad.dtype, (grad.dims[0], channels, *[None] * len(axes)), **attrs
        )
        return whole[(..., *(slice(axis.before, axis.before + axis.size) for axis in axes))]
    spare = [axis.output * axis.stride + axis.span - 1 - axis.before - axis.size for axis in axes]
    attrs["output_padding"] = [max(axis.stride - 1 - extra, 0) for axis, extra in zip(axes, spare)]
    attrs["pads"] = [axis.before for axis in axes] + [
        max(extra - axis.stride + 1, 0) for axis, extra in zip(axes, spare)
    ]
    return emit("ConvTranspose", [grad, weights], grad.dtype, (grad.dims[0], channels, *sizes), **attrs)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _to_input(op: Operation, shape: Array, filter: Array, grad: Array) -> Array:
    _, sizes, channels = split_axes(op.attrs, items(shape))
    weights, groups = _filter_and_groups(op, filter, static(channels))
    axes = window_axes(op.attrs, sizes, weights.dims[2:])
    return from_channels_first(op, _spread(to_channels_first(op, grad), weights, groups, axes))


def _taps(padded: Array, axes: Sequence[WindowAxis]) -> list[Array]:
    """What all the windows hold at each of their positions."""

    def part(axis: WindowAxis, tap: int) -> slice:
        return slice(tap * axis.dilation, tap * axis.dilation + axis.output * axis.stride, axis.stride)

    return [padded[(..., *map(part, axes, tap))] for tap in itertools.product(*(range(axis.taps) for axis in axes))]


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _to_filter(op: Operation, x: Array, shape: Array, grad: Array) -> Array:
    sizes = known(shape, "the shape of its filter").tolist()
    x, grad = to_channels_first(op, x), to_channels_first(op, grad)
    axes = window_axes(op.attrs, x.shape[2:], sizes[:-2])
    channels = known_sizes(x.dims[1:2], "its number of channels")[0]
    groups = channels if op.type.startswith("Depthwise") else channels // sizes[-2]

    def by_group(value: Array, count: int) -> Array:
        """As [groups, channels of a group, batch and positions]."""
        return xp.moveaxis(value, 1, 0).reshape([groups, count // groups, -1])

    outputs = sizes[-1] * channels if op.type.startswith("Depthwise") else sizes[-1]
    columns = xp.transpose(by_group(grad, outputs), [0, 2, 1])
    products = [xp.matmul(by_group(tap, channels), columns) for tap in _taps(_padded(x, axes), axes)]
    return xp.transpose(xp.stack(products), [0, 2, 1, 3]).reshape(sizes)


def _pooling_attrs(op: Operation, windows: Sequence[Array]) -> Mapping[str, Any]:
    """Version 2 takes its windows as inputs."""
    given = {name: known(value, name).tolist() for name, value in zip(("ksize", "strides"), windows)}
    return {**op.attrs, **given}


def _max_pool(x: Array, axes: Sequence[WindowAxis], with_positions: bool = False) -> list[Array]:
    if not _has_fixed_padding(axes):
        x, axes = _padded(x, axes, -math.inf if x.dtype.kind == "f" else 0), _unpadded(axes)
    dims = _output_dims(x, x.dims[1], axes)
    types = [(x.dtype, dims), (I64, dims)] if with_positions else [(x.dtype, dims)]
    return add_node("MaxPool", [x], types, **_window_attrs(axes))


@rule("MaxPool MaxPoolV2 MaxPool3D")
def _max(op: Operation, x: Array, *windows: Array) -> Array:
    x = to_channels_first(op, x)
    return from_channels_first(op, _max_pool(x, window_axes(_pooling_attrs(op, windows), x.shape[2:]))[0])


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_gradient(op: Operation, x: Array, pooled: Array, grad: Array, *windows: Array) -> Array:
    del pooled  # Its positions are needed, so it is computed again.
    x = to_channels_first(op, x)
    axes = window_axes(_pooling_attrs(op, windows), x.shape[2:])
    padded = _padded(x, axes, -math.inf)
    _, positions = _max_pool(padded, _unpadded(axes), with_positions=True)
    total = xp.scatter(
        xp.zeros([padded.size], x.dtype), xp.flat(positions), xp.flat(to_channels_first(op, grad)), "add"
    )
    inner = [slice(axis.before, axis.before + axis.size) for axis in axes]
    return from_channels_first(op, total.reshape(padded.shape)[(..., *inner)])


def _average_pool(x: Array, axes: Sequence[WindowAxis]) -> Array:
    return emit("AveragePool", [x], x.dtype, _output_dims(x, x.dims[1], axes), **_window_attrs(axes))


def _share_inside(sizes: Sequence[Size], axes: Sequence[WindowAxis], like: Array) -> Array:
    """For each window, the share of it that is not padding."""
    return _average_pool(_padded(xp.full([1, 1, *sizes], 1, like.dtype), axes), _unpadded(axes))


@rule("AvgPool AvgPool3D")
def _average(op: Operation, x: Array) -> Array:
    x = to_channels_first(op, x)
    axes = window_axes(op.attrs, x.shape[2:])
    if _has_fixed_padding(axes):
        return from_channels_first(op, _average_pool(x, axes))
    return from_channels_first(
        op, _average_pool(_padded(x, axes), _unpadded(axes)) / _share_inside(x.shape[2:], axes, x)
    )


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_gradient(op: Operation, shape: Array, grad: Array) -> Array:
    sizes, grad = split_axes(op.attrs, items(shape))[1], to_channels_first(op, grad)
    axes, (channels,) = window_axes(op.attrs, sizes), known_sizes(grad.dims[1:2], "its number of channels")
    taps = [axis.taps for axis in axes]
    weights = xp.full([channels, 1, *taps], 1 / math.prod(taps), grad.dtype)
    return from_channels_first(op, _spread(grad / _share_inside(sizes, axes, grad), weights, channels, axes))


@rule("ExtractImagePatches ExtractVolumePatches")
def _patches(op: Operation, x: Array) -> Array:
    x = to_channels_first(op, x)
    axes = window_axes(op.attrs, x.shape[2:], op.attrs["ksizes"][1:-1])
    return from_channels_first(op, xp.concatenate(_taps(_padded(x, axes), axes), 1))


@rule("Dilation2D")
def _dilate(op: Operation, x: Array, filter: Array) -> Array:
    x = to_channels_first(op, x)
    axes = window_axes(op.attrs, x.shape[2:], known_sizes(filter.dims[:2], "the shape of its filter"))
    taps = xp.stack(_taps(_padded(x, axes, -math.inf), axes))
    return from_channels_first(op, xp.max(taps + filter.reshape([taps.size_at(0), 1, -1, 1, 1]), 0))
