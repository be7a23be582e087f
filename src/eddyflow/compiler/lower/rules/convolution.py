"""Convolutions and their gradients. The sizes are checked here, and the node stays whole for the back end."""

from __future__ import annotations

from collections.abc import Callable

from eddyflow.compiler.ir import arrays, maps, views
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


def _groups(op: Operation, x: Shape, filter: Shape) -> int:
    """Into how many convolutions the channels divide. The filter takes only those of one group."""
    if len(filter) != len(x) or op.type.startswith("Depthwise"):
        return 1
    channels, inputs, outputs = x[-1], filter[-2], filter[-1]
    if not (isinstance(channels, int) and isinstance(inputs, int) and isinstance(outputs, int)):
        return 1
    divides = 0 < inputs < channels and channels % inputs == 0 and outputs % (channels // inputs) == 0
    return channels // inputs if divides else 1


def _in_groups(count: int, convolve: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """`convolve` of each group's share of the last axes of both operands, joined along the last axis."""
    if count == 1:
        return convolve(a, b)

    def share(x: Value, group: int) -> Value:
        size = x.shape[-1] // count
        return views.part(x, x.rank - 1, group * size, size)

    return arrays.concat([convolve(share(a, group), share(b, group)) for group in range(count)], a.rank - 1)


def _narrowed(shape: Shape, count: int) -> Shape:
    return shape if count == 1 else (*shape[:-1], shape[-1] // count)


def _with_outputs(grad: Value, filter: Shape, count: int) -> Value:
    """`grad`, which must have the filter's number of outputs before it can be shared among groups."""
    return grad if count == 1 else maps.same_shape(grad, (*grad.shape[:-1], filter[-1]))


@rule("Conv2D Conv3D DepthwiseConv2dNative")
def _convolution(op: Operation, x: Value, filter: Value) -> Value:
    def convolve(x: Value, filter: Value) -> Value:
        window, depthwise, shape = _checked(op, x.shape, filter.shape)
        return pure(Convolution(x, filter, window, depthwise), x.dtype, shape)

    x = channels_last(op.attrs, x)
    return in_data_format(op.attrs, _in_groups(_groups(op, x.shape, filter.shape), convolve, x, filter))


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _convolution_to_input(op: Operation, sizes: Value, filter: Value, grad: Value) -> Value:
    whole = input_shape(op.attrs, sizes)
    count = _groups(op, whole, filter.shape)
    wanted = _narrowed(whole, count)

    def convolve(filter: Value, grad: Value) -> Value:
        window, depthwise, shape = _checked(op, wanted, filter.shape)
        return pure(ConvolutionToInput(filter, maps.same_shape(grad, shape), window, depthwise), grad.dtype, wanted)

    grad = _with_outputs(channels_last(op.attrs, grad), filter.shape, count)
    return in_data_format(op.attrs, _in_groups(count, convolve, filter, grad))


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _convolution_to_filter(op: Operation, x: Value, sizes: Value, grad: Value) -> Value:
    x, whole = channels_last(op.attrs, x), shape_from(sizes)
    count = _groups(op, x.shape, whole)
    wanted = _narrowed(whole, count)

    def convolve(x: Value, grad: Value) -> Value:
        window, depthwise, shape = _checked(op, x.shape, wanted)
        return pure(ConvolutionToFilter(x, maps.same_shape(grad, shape), window, depthwise), x.dtype, wanted)

    return _in_groups(count, convolve, x, _with_outputs(channels_last(op.attrs, grad), whole, count))
