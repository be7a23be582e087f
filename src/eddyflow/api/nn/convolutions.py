"""Convolutions. Dilation is an attribute of the op here, where TensorFlow rearranges the batch for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import concat, expand_dims, squeeze
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.api.nn.arguments import format_for, in_plane, is_channels_first, per_axis, sizes_of, spatial_count
from eddyflow.graph import Tensor, dtypes, name_scope, shapes, static_value
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import apply


def _attrs(op_type: str, strides: Any, padding: Any, data_format: str | None, dilations: Any) -> dict[str, Any]:
    count = 3 if "3D" in op_type else 2
    attrs = {
        "strides": per_axis(strides, count, data_format, "strides"),
        "padding": padding,
        "dilations": per_axis(dilations, count, data_format, "dilations"),
        "data_format": data_format,
    }
    if isinstance(padding, (list, tuple)) and op_type.startswith("Conv2D"):
        if len(padding) != 4 or not all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in padding):
            raise ValueError(f"Explicit padding needs a pair for each of the 4 axes, and got {padding}")
        attrs.update(padding="EXPLICIT", explicit_paddings=[size for pair in padding for size in pair])
    return attrs


def _build(op_type: str, inputs: Sequence[Any], name: str | None, *settings: Any) -> Tensor:
    return apply(op_type, *inputs, name=name, **_attrs(op_type, *settings))


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    """Correlate a batch of sequences with filters of shape [width, in, out]."""
    del use_cudnn_on_gpu  # Everything runs on one device.
    value, first = either("input", input, "value", value), is_channels_first(data_format)
    with name_scope(name, "conv1d", [value, filters]) as scope:
        strides, rates = (
            in_plane(per_axis(entries, 1, data_format, label), first)
            for entries, label in ((stride, "stride"), (dilations, "dilations"))
        )
        result = _build(
            "Conv2D",
            [expand_dims(value, 1 + first), expand_dims(filters, 0)],
            scope,
            strides,
            padding,
            format_for(2, first),
            rates,
        )
        return squeeze(result, [1 + first])


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Correlate a batch of images with filters of shape [height, width, in, out]."""
    del use_cudnn_on_gpu  # Everything runs on one device.
    filter = either("filters", filters, "filter", filter)
    return _build("Conv2D", [input, filter], name, strides, padding, data_format, dilations)


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Correlate a batch of volumes with filters of shape [depth, height, width, in, out]."""
    filter = either("filters", filters, "filter", filter)
    return _build("Conv3D", [input, filter], name, strides, padding, data_format, dilations)


def convolve(
    input: Any, filter: Any, padding: str, strides: Any, dilations: Any, channels_first: bool, name: str | None = None
) -> Tensor:
    """A convolution over as many spatial axes as the operands have."""
    input = convert(input, name="input")
    filter = convert(filter, name="filter", preferred_dtype=input.dtype)
    count = spatial_count(input.rank, filter.rank)
    function: Any = {1: conv1d, 2: conv2d}.get(count, conv3d)
    return function(
        input, filter, strides, padding, data_format=format_for(count, channels_first), dilations=dilations, name=name
    )


def convolution(
    input: Any,
    filter: Any = None,
    padding: Any = None,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """Correlate a batch with filters over one, two or three spatial axes, with strides or dilation."""
    filter = either("filters", filters, "filter", filter)
    dilations = either("dilations", dilations, "dilation_rate", dilation_rate)
    with name_scope(name, "convolution", [input, filter]) as scope:
        return convolve(input, filter, padding, strides, dilations, is_channels_first(data_format), scope)


def atrous_conv2d(value: Any, filters: Any, rate: Any, padding: str, name: str | None = None) -> Tensor:
    """A convolution of images whose filter taps lie `rate` pixels apart."""
    return convolution(value, filters, padding, dilation_rate=rate, name=name)


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of `conv2d` for its input, given the gradient for its output."""
    del use_cudnn_on_gpu  # Everything runs on one device.
    inputs = [input_sizes, either("filters", filters, "filter", filter), out_backprop]
    return _build("Conv2DBackpropInput", inputs, name, strides, padding, data_format, dilations)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` for its filter, given the gradient for its output."""
    del use_cudnn_on_gpu  # Everything runs on one device.
    return _build(
        "Conv2DBackpropFilter", [input, filter_sizes, out_backprop], name, strides, padding, data_format, dilations
    )


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of `conv2d`, which maps its output's shape back to `output_shape`."""
    value, filter = either("input", input, "value", value), either("filters", filters, "filter", filter)
    with name_scope(name, "conv2d_transpose", [value, filter, output_shape]) as scope:
        sizes = cast(convert(output_shape, name="output_shape", preferred_dtype=dtypes.int32), dtypes.int32)
        return _build("Conv2DBackpropInput", [sizes, filter, value], scope, strides, padding, data_format, dilations)


def conv3d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of `conv3d`, which maps its output's shape back to `output_shape`."""
    value, filter = either("input", input, "value", value), either("filters", filters, "filter", filter)
    with name_scope(name, "conv3d_transpose", [value, filter, output_shape]) as scope:
        sizes = cast(convert(output_shape, name="output_shape", preferred_dtype=dtypes.int32), dtypes.int32)
        return _build("Conv3DBackpropInputV2", [sizes, filter, value], scope, strides, padding, data_format, dilations)


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`, which maps its output's shape back to `output_shape`."""
    first = is_channels_first(data_format)
    with name_scope(name, "conv1d_transpose", [input, filters, output_shape]) as scope:
        sizes = cast(output_shape, dtypes.int32)
        result = conv2d_transpose(
            expand_dims(input, 1 + first),
            expand_dims(filters, 0),
            concat([sizes[: 1 + first], [1], sizes[1 + first :]], 0),
            in_plane(per_axis(strides, 1, data_format, "strides"), first),
            padding,
            format_for(2, first),
            scope,
            dilations=in_plane(per_axis(dilations, 1, data_format, "dilations"), first),
        )
        return squeeze(result, [1 + first])


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `convolution`, which maps its output's shape back to `output_shape`."""
    count = spatial_count(output_shape.dims[0] if isinstance(output_shape, Tensor) else len(output_shape))
    data_format = format_for(count, is_channels_first(data_format))
    function: Any = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[count - 1]
    return function(
        input, filters, output_shape, strides, padding, data_format, dilations=dilations, name=name or "conv_transpose"
    )


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """The transpose of `atrous_conv2d`, which maps its output's shape back to `output_shape`."""
    return conv2d_transpose(
        value, filters, output_shape, 1, padding, name=name or "atrous_conv2d_transpose", dilations=rate
    )


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d` as a single op, with strides and dilations given for all four axes."""
    return _build("DepthwiseConv2dNative", [input, filter], name, strides, padding, data_format, dilations)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Correlate each channel of images with its own filters, of shape [height, width, in, multiplier]."""
    return _build(
        "DepthwiseConv2dNative",
        [input, filter],
        name or "depthwise",
        strides,
        padding,
        data_format,
        either("dilations", dilations, "rate", rate),
    )


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """A depthwise convolution followed by a 1 by 1 convolution that mixes the channels."""
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        spread = depthwise_conv2d(input, depthwise_filter, strides, padding, rate, None, data_format, dilations)
        pointwise_filter = convert(pointwise_filter, spread.dtype, "pointwise_filter")
        shapes.merge(pointwise_filter.dims, (1, 1, None, None))
        return _build("Conv2D", [spread, pointwise_filter], scope, 1, "VALID", data_format, 1)


def conv3d_backprop_filter(
    input: TensorInput,
    filter_sizes: TensorInput,
    out_backprop: TensorInput,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
    dilations: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` for its filter, given the gradient for its output."""
    return raw.Conv3DBackpropFilterV2(
        input,
        filter_sizes,
        out_backprop,
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
        name=name,
    )


def depthwise_conv2d_backprop_input(
    input_sizes: TensorInput,
    filter: TensorInput,
    out_backprop: TensorInput,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its input, given the gradient for its output."""
    return raw.DepthwiseConv2dNativeBackpropInput(
        input_sizes,
        filter,
        out_backprop,
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
        name=name,
    )


def depthwise_conv2d_backprop_filter(
    input: TensorInput,
    filter_sizes: TensorInput,
    out_backprop: TensorInput,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its filter, given the gradient for its output."""
    return raw.DepthwiseConv2dNativeBackpropFilter(
        input,
        filter_sizes,
        out_backprop,
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
        name=name,
    )


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: str,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """`op(input, spatial axis count, padding)`, dilated by moving the interleaved grids into the batch."""
    input, rates = convert(input, name="input"), static_value(convert(dilation_rate, dtypes.int32))
    if rates is None or rates.ndim != 1 or rates.min() < 1:
        raise ValueError("dilation_rate must be a constant vector of positive integers")
    if rates.max() == 1:
        return op(input, len(rates), padding)
    if padding not in ("SAME", "VALID") or (padding == "SAME" and filter_shape is None):
        raise ValueError(f"padding must be 'VALID', or 'SAME' with a filter_shape, but is '{padding}'")
    start = 1 + is_channels_first(data_format)
    axes = list(range(start, start + len(rates)) if spatial_dims is None else spatial_dims)
    blocks = [1] * axes[-1]
    pads, crops = [[0, 0] for _ in blocks], [[0, 0] for _ in blocks]
    sizes = sizes_of(input)
    for position, (axis, rate) in enumerate(zip(axes, rates.tolist())):
        total = (convert(filter_shape, dtypes.int32)[position] - 1) * rate if padding == "SAME" else 0
        extra = -(sizes[axis] + total) % rate
        blocks[axis - 1], pads[axis - 1], crops[axis - 1] = rate, [total // 2, total - total // 2 + extra], [0, extra]
    return raw.BatchToSpaceND(op(raw.SpaceToBatchND(input, blocks, pads), len(rates), "VALID"), blocks, crops)
