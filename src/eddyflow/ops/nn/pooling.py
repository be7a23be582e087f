"""Max and average pooling, and grey-scale dilation. Where a window has equal maxima, the first one counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims, static_value
from eddyflow.ops.build import apply, cast, raw, shape_of, zeros_like
from eddyflow.ops.nn import windows
from eddyflow.ops.nn.windows import Windows, channels_last_view, in_data_format


def _lowest(x: Value) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _maxima(where: Windows, x: Value, offsets: Value = None) -> Value:
    padded, result = where.padded(x, _lowest(x)), np.full((len(x), *where.output, x.shape[-1]), _lowest(x), x.dtype)
    for tap, index in where.taps():
        np.maximum(result, padded[index] if offsets is None else padded[index] + offsets[tap], out=result)
    return result


def _winners(where: Windows, x: Value, offsets: Value = None) -> Any:
    """Yields each tap, its index, and a mask of the windows that have their maximum there."""
    padded, best = where.padded(x, _lowest(x)), _maxima(where, x, offsets)
    real = None if padded is x else where.padded(np.ones(x.shape, bool), False)
    open_ = np.ones(best.shape, bool)
    for tap, index in where.taps():
        won = (padded[index] if offsets is None else padded[index] + offsets[tap]) == best
        won &= open_ if real is None else open_ & real[index]
        open_ ^= won
        yield tap, index, won


def _routed_back(where: Windows, x: Value, grad: Value, offsets: Value = None) -> Value:
    where.check_output(grad, x.shape[-1])
    total, finite = where.blank(grad.dtype), np.isfinite(grad).all()
    for _, index, won in _winners(where, x, offsets):
        total[index] += grad * won if finite else np.where(won, grad, 0)
    return total[where.inside]


def _picked(where: Windows, x: Value, values: Value) -> Value:
    """The entries of `values` at the places of the maxima of `x`."""
    shapes.merge(x.shape, values.shape)
    values, result = where.padded(values), np.zeros((len(x), *where.output, x.shape[-1]), values.dtype)
    for _, index, won in _winners(where, x):
        np.copyto(result, values[index], where=won)
    return result


def _counts(where: Windows, dtype: Any) -> Value:
    """How many entries of each window are not padding."""
    result = np.ones((), dtype)
    for axis in where.axes:
        starts = np.arange(axis.output) * axis.stride - axis.before
        result = result[..., None] * (np.minimum(starts + axis.taps, axis.size) - np.maximum(starts, 0)).astype(dtype)
    return result[..., None]


class _Pooling(Op):
    """`family` names the op, its gradient and its gradient's gradient. In "V2" ops the window is two more inputs."""

    pools_channels = False

    def __init__(self, type: str, family: Sequence[str], data_format: str) -> None:
        self.type, self.family, self.count = type, family, len(data_format) - 2
        self.attrs = f"T: real; padding: string; data_format: string = '{data_format}'"
        self.window_is_input = type.endswith("V2")
        if self.window_is_input:
            self.signature = self.signature.replace(" ->", ", ksize: int32, strides: int32 ->")
        else:
            self.attrs = f"ksize: list(int); strides: list(int); {self.attrs}"
        if type == "MaxPool3DGrad":
            self.signature = self.signature.replace("put: T,", "put: TInput,")
            self.attrs += "; TInput: real = float32"

    def settings(self, op: Operation, values: Sequence[Value] = ()) -> Any:
        """The op's attrs, completed from the inputs of a "V2" op; None if those are not known."""
        attrs = op.attrs
        if self.window_is_input:
            ksize, strides = values or [static_value(tensor) for tensor in op.inputs[-2:]]
            if ksize is None or strides is None:
                return None
            attrs = {**attrs, "ksize": ksize.ravel().tolist(), "strides": strides.ravel().tolist()}
        if not (self.pools_channels and windows.channel_window(attrs)):
            windows.check_attrs(attrs, self.count)
        return attrs

    def shape(self, op: Operation) -> Dims:
        batch, sizes, channels = windows.split_axes(op.attrs, shapes.with_rank(op.inputs[0].dims, self.count + 2))
        attrs = self.settings(op)
        sizes = (None,) * self.count if attrs is None else windows.output_dims(attrs, sizes)
        return windows.join_axes(op.attrs, batch, sizes, channels)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        attrs = op.attrs
        if self.window_is_input:
            attrs, inputs = self.settings(op, inputs[-2:]), inputs[:-2]
        arrays = [channels_last_view(attrs, array) for array in inputs]
        return in_data_format(attrs, self.pooled(Windows(attrs, arrays[0].shape), *arrays))

    def pooled(self, where: Windows, *arrays: Any, **unused: Any) -> Value:
        raise NotImplementedError

    def build(self, member: int, op: Operation, *inputs: Tensor) -> Tensor:
        keys = ["padding", "data_format"] + ["ksize", "strides"] * (not self.window_is_input)
        window = op.inputs[-2:] if self.window_is_input else []
        return apply(self.family[member], *inputs, *window, **{key: op.attrs[key] for key in keys})

    def only(self, op: Operation, position: int, grad: Tensor) -> list[Tensor | None]:
        return [grad if each == position else None for each in range(len(op.inputs))]


class MaxPool(_Pooling):
    """Its window may also run along the channels alone, as in a maxout layer. That form has no gradient."""

    signature = "input: T -> output: T"
    pools_channels = True

    def _over_channels(self, dims: Dims, size: int) -> Dims:
        *outer, channels = shapes.with_rank(dims, 4)
        if (channels or 0) % size:
            raise ValueError(f"A window of {size} channels does not evenly divide the input's {channels}")
        return (*outer, channels and channels // size)

    def shape(self, op: Operation) -> Dims:
        attrs = self.settings(op)
        if attrs is None:
            return (shapes.with_rank(op.inputs[0].dims, 4)[0], None, None, None)
        if size := windows.channel_window(attrs):
            return self._over_channels(op.inputs[0].dims, size)
        return super().shape(op)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        if size := windows.channel_window(self.settings(op, inputs[1:])):
            return inputs[0].reshape(*self._over_channels(inputs[0].shape, size), size).max(-1)
        return super().kernel(op, *inputs)

    def pooled(self, where: Windows, x: Value) -> Value:
        return _maxima(where, x)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return self.only(op, 0, self.build(1, op, op.inputs[0], op.outputs[0], grad))


class MaxPoolGrad(_Pooling):
    signature = "orig_input: T, orig_output: T, grad: T -> output: T"
    next_member = 2

    def shape(self, op: Operation) -> Dims:
        self.settings(op)
        return shapes.with_rank(op.inputs[0].dims, self.count + 2)

    def pooled(self, where: Windows, x: Value, y: Value, grad: Value) -> Value:
        return _routed_back(where, x, grad)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, y = op.inputs[:2]
        return [zeros_like(x), zeros_like(y), *self.only(op, 2, self.build(self.next_member, op, x, y, grad))[2:]]


class MaxPoolGradGrad(MaxPoolGrad):
    next_member = 1
    shape = _Pooling.shape

    def pooled(self, where: Windows, x: Value, y: Value, grad: Value) -> Value:
        return _picked(where, x, grad)


class AvgPool(_Pooling):
    signature = "value: T -> output: T"

    def pooled(self, where: Windows, x: Value) -> Value:
        padded, total = where.padded(x), np.zeros((len(x), *where.output, x.shape[-1]), x.dtype)
        for _, index in where.taps():
            total += padded[index]
        return total / _counts(where, x.dtype)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        result = self.build(1, op, shape_of(op.inputs[0]), grad)
        result.set_shape(op.inputs[0].dims)
        return [result]


class AvgPoolGrad(_Pooling):
    signature = "orig_input_shape: int32, grad: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        self.settings(op)
        return shapes.with_rank(static_dims(op.inputs[0]), self.count + 2)

    def kernel(self, op: Operation, sizes: Value, grad: Value) -> Value:  # type: ignore[override]
        batch, spatial, channels = windows.split_axes(op.attrs, shapes.with_rank(sizes.tolist(), self.count + 2))
        where, grad = Windows(op.attrs, (batch, *spatial, channels)), channels_last_view(op.attrs, grad)
        where.check_output(grad, channels)
        total, share = where.blank(grad.dtype), grad / _counts(where, grad.dtype)
        for _, index in where.taps():
            total[index] += share
        return in_data_format(op.attrs, total[where.inside])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return None, self.build(0, op, grad)


for _kinds, _names, _format in [
    ((MaxPool, MaxPoolGrad, MaxPoolGradGrad), "MaxPool MaxPoolGrad MaxPoolGradGrad", "NHWC"),
    ((MaxPool, MaxPoolGrad, MaxPoolGradGrad), "MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2", "NHWC"),
    ((MaxPool, MaxPoolGrad, MaxPoolGradGrad), "MaxPool3D MaxPool3DGrad MaxPool3DGradGrad", "NDHWC"),
    ((AvgPool, AvgPoolGrad), "AvgPool AvgPoolGrad", "NHWC"),
    ((AvgPool, AvgPoolGrad), "AvgPool3D AvgPool3DGrad", "NDHWC"),
]:
    for _kind, _name in zip(_kinds, _names.split()):
        register(_kind(_name, _names.split(), _format))

_ARGMAX_ATTRS = (
    "T: real; Targmax: index = int64; ksize: list(int); strides: list(int); padding: string;"
    "include_batch_in_index: bool = False"
)


def _window_attrs(op: Operation) -> dict[str, Any]:
    return {key: op.attrs[key] for key in ("ksize", "strides", "padding", "include_batch_in_index")}


@register
class MaxPoolWithArgmax(Op):
    signature = "input: T -> output: T, argmax: Targmax"
    attrs = _ARGMAX_ATTRS
    takes_missing_gradients = True

    def shape(self, op: Operation) -> Dims:
        windows.check_attrs(op.attrs, 2)
        dims = shapes.with_rank(op.inputs[0].dims, 4)
        return (dims[0], *windows.output_dims(op.attrs, dims[1:3]), dims[3])

    def kernel(self, op: Operation, x: Value) -> Value:
        where = Windows(op.attrs, shapes.with_rank(x.shape, 4))
        counted = x.shape if op.attrs["include_batch_in_index"] else x.shape[1:]
        places = np.broadcast_to(np.arange(math.prod(counted)).reshape(counted), x.shape)
        return _maxima(where, x), _picked(where, x, places)

    def gradient(self, op: Operation, grad: Tensor | None, _: Any) -> Any:
        return [
            grad if grad is None else raw.MaxPoolGradWithArgmax(op.inputs[0], grad, op.outputs[1], **_window_attrs(op))
        ]


@register
class MaxPoolGradWithArgmax(Op):
    signature = "input: T, grad: T, argmax: Targmax -> output: T"
    attrs = _ARGMAX_ATTRS

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 4)

    def kernel(self, op: Operation, x: Value, grad: Value, argmax: Value) -> Value:
        shapes.merge(grad.shape, argmax.shape)
        if not op.attrs["include_batch_in_index"]:
            argmax = argmax + np.arange(len(x)).reshape(-1, 1, 1, 1) * math.prod(x.shape[1:])
        return np.bincount(argmax.ravel(), grad.ravel(), x.size).reshape(x.shape)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        argmax = op.inputs[2]
        if op.attrs["include_batch_in_index"]:
            return None, raw.GatherV2(raw.Reshape(grad, [-1]), argmax, 0), None
        shape = cast(shape_of(grad), argmax.dtype)
        starts = raw.Reshape(raw.Range(0, shape[0], 1) * raw.Prod(shape[1:], 0), [-1, 1, 1, 1])
        return None, raw.GatherV2(raw.Reshape(grad, [-1]), argmax + starts, 0), None


class _Morphology(Op):
    attrs = "T: real; strides: list(int); rates: list(int); padding: string"

    def windows(self, op: Operation, x: Value, filter: Value) -> Windows:
        shapes.merge_size(shapes.with_rank(x.shape, 4)[3], shapes.with_rank(filter.shape, 3)[2])
        return Windows(op.attrs, x.shape, filter.shape[:2])


@register
class Dilation2D(_Morphology):
    signature = "input: T, filter: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        windows.check_attrs(op.attrs, 2)
        x, filter = shapes.with_rank(op.inputs[0].dims, 4), shapes.with_rank(op.inputs[1].dims, 3)
        return (x[0], *windows.output_dims(op.attrs, x[1:3], filter[:2]), shapes.merge_size(x[3], filter[2]))

    def kernel(self, op: Operation, x: Value, filter: Value) -> Value:
        return _maxima(self.windows(op, x, filter), x.astype(np.result_type(x, np.float16)), filter)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        attrs = {key: op.attrs[key] for key in ("strides", "rates", "padding")}
        return [apply(f"Dilation2DBackprop{part}", *op.inputs, grad, **attrs) for part in ("Input", "Filter")]


@register
class Dilation2DBackpropInput(_Morphology):
    signature = "input: T, filter: T, out_backprop: T -> in_backprop: T"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, x: Value, filter: Value, grad: Value) -> Value:
        return _routed_back(self.windows(op, x, filter), x, grad, filter)


@register
class Dilation2DBackpropFilter(_Morphology):
    signature = "input: T, filter: T, out_backprop: T -> filter_backprop: T"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[1].dims

    def kernel(self, op: Operation, x: Value, filter: Value, grad: Value) -> Value:
        where, total = self.windows(op, x, filter), np.zeros_like(filter)
        where.check_output(grad, x.shape[-1])
        for tap, _, won in _winners(where, x, filter):
            total[tap] = grad.sum((0, 1, 2), where=won)
        return total
