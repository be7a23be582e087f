"""Convolutions and their gradients. The sizes are checked here, and the node stays whole for the back end."""

from __future__ import annotations

from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.builder import as_size, pure
from eddyflow.compiler.ir.high_level import Convolution, ConvolutionToFilter, ConvolutionToInput, Window
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import Shape, Value
from eddyflow.compiler.lower.registry import rule, shape_from
from eddyflow.compiler.lower.rules.windows import Windows, channels_last, in_data_format, input_shape
from eddyflow.graph import Operation


def _checked(op: Operation, x: Shape, filter: Shape) -> tuple[Window, bool, Shape]:
    """The window, whether the convolution is depthwise, and the shape of its result."""
    if len(filter) != len(x):
        raise InvalidShapes("the filter's rank is wrong")
    where, depthwise = Windows(op.attrs, x, filter[:-2]), op.type.startswith("Depthwise")
    channels = maps.same_size(x[-1], filter[-2], "The input has {} channels, but the filter takes {}")
    padding = op.attrs["padding"]
    window = Window(
        strides=tuple(axis.stride for axis in where.axes),
        dilations=tuple(axis.dilation for axis in where.axes),
        padding=tuple((axis.before, axis.after) for axis in where.axes) if padding == "EXPLICIT" else padding,
    )
    return window, depthwise, (*where.outer, as_size(channels * filter[-1]) if depthwise else filter[-1])


@rule("Conv2D Conv3D DepthwiseConv2dNative")
def _convolution(op: Operation, x: Value, filter: Value) -> Value:
    x = channels_last(op.attrs, x)
    window, depthwise, shape = _checked(op, x.shape, filter.shape)
    return in_data_format(op.attrs, pure(Convolution(x, filter, window, depthwise), x.dtype, shape))


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _convolution_to_input(op: Operation, sizes: Value, filter: Value, grad: Value) -> Value:
    wanted = input_shape(op.attrs, sizes)
    window, depthwise, shape = _checked(op, wanted, filter.shape)
    grad = maps.same_shape(channels_last(op.attrs, grad), shape)
    return in_data_format(op.attrs, pure(ConvolutionToInput(filter, grad, window, depthwise), grad.dtype, wanted))


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _convolution_to_filter(op: Operation, x: Value, sizes: Value, grad: Value) -> Value:
    x, wanted = channels_last(op.attrs, x), shape_from(sizes)
    window, depthwise, shape = _checked(op, x.shape, wanted)
    grad = maps.same_shape(channels_last(op.attrs, grad), shape)
    return pure(ConvolutionToFilter(x, grad, window, depthwise), x.dtype, wanted)
