"""Convolutions. Each comes with two transposes, and the gradients of any of the three are the other two."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.build import apply, shape_of
from eddyflow.ops.nn import windows
from eddyflow.ops.nn.windows import Windows, channels_last_view, in_data_format

_PATCH_ELEMENTS = 1 << 19  # The batch goes through in parts of about this size, so that patches stay in the cache.


class _Dense:
    """Kernels for a filter [*taps, inputs, outputs]: windows become the rows of a matrix."""

    @staticmethod
    def groups(channels: int, filter: Dims) -> list[tuple[slice, slice]]:
        """The input and output channels of each group. There are several if the filter takes fewer channels."""
        if channels == filter[-2]:
            return [(slice(None), slice(None))]
        inputs, outputs = filter[-2], filter[-1] * filter[-2] // channels
        return [
            (slice(group * inputs, (group + 1) * inputs), slice(group * outputs, (group + 1) * outputs))
            for group in range(channels // inputs)
        ]

    @staticmethod
    def outputs(channels: int | None, filter: Dims) -> int | None:
        if None not in (channels, filter[-2]) and channels != filter[-2]:
            if not channels or not filter[-2] or channels % filter[-2]:
                raise ValueError(f"The input has {channels} channels, but the filter takes {filter[-2]}")
            if (filter[-1] or 0) % (groups := channels // filter[-2]):
                raise ValueError(
                    f"The input has {channels} channels and the filter takes {filter[-2]}, but the filter's "
                    f"{filter[-1]} outputs cannot be shared among {groups} groups"
                )
        return filter[-1]

    @staticmethod
    def _parts(where: Windows, batch: int, depth: int) -> list[slice]:
        step = max(1, _PATCH_ELEMENTS // max(1, math.prod(where.output) * depth))
        return [slice(start, start + step) for start in range(0, batch, step)]

    def forward(self, where: Windows, x: Value, filter: Value) -> Value:
        depth, outputs = math.prod(filter.shape[:-1]), filter.shape[-1]
        result = np.zeros((len(x), *where.output, outputs), x.dtype)
        if result.size and depth:
            patches, matrix = where.patches(x), filter.reshape(depth, outputs)
            for part in self._parts(where, len(x), depth):
                np.matmul(_matrix(patches[part], depth), matrix, out=result[part].reshape(-1, outputs))
        return result

    def add_to_input(self, where: Windows, total: Value, filter: Value, grad: Value) -> None:
        for part in self._parts(where, len(grad), sum(filter.shape[-2:])):
            rows, target = _matrix(grad[part], filter.shape[-1]), total[part]
            for tap, index in where.taps():
                view = target[index]
                view += (rows @ filter[tap].T).reshape(view.shape)

    def add_to_filter(self, where: Windows, x: Value, total: Value, grad: Value) -> None:
        depth, patches = math.prod(total.shape[:-1]), where.patches(x)
        for part in self._parts(where, len(x), depth):
            total += (_matrix(patches[part], depth).T @ _matrix(grad[part], total.shape[-1])).reshape(total.shape)


def _matrix(array: Value, columns: int) -> Value:
    return np.ascontiguousarray(array).reshape(-1, columns)


class _Depthwise(_Dense):
    """Kernels for a filter [*taps, inputs, multiplier] that keeps the channels apart."""

    @staticmethod
    def groups(channels: int, filter: Dims) -> list[tuple[slice, slice]]:
        return [(slice(None), slice(None))]

    @staticmethod
    def outputs(channels: int | None, filter: Dims) -> int | None:
        return shapes.element_count((shapes.merge_size(channels, filter[-2]), filter[-1]))

    def forward(self, where: Windows, x: Value, filter: Value) -> Value:
        patches = where.patches(x)
        result = np.empty((len(x), *where.output, *filter.shape[-2:]), x.dtype)
        for copy in range(filter.shape[-1]):
            result[..., copy] = np.einsum("nyxijc,ijc->nyxc", patches, np.ascontiguousarray(filter[..., copy]))
        return result.reshape(*result.shape[:-2], math.prod(filter.shape[-2:]))

    def add_to_input(self, where: Windows, total: Value, filter: Value, grad: Value) -> None:
        grad = grad.reshape(grad.shape[:-1] + filter.shape[-2:])
        for tap, index in where.taps():
            for copy in range(filter.shape[-1]):
                total[index] += grad[..., copy] * filter[tap][:, copy]

    def add_to_filter(self, where: Windows, x: Value, total: Value, grad: Value) -> None:
        grad, patches = grad.reshape(grad.shape[:-1] + total.shape[-2:]), where.patches(x)
        for copy in range(total.shape[-1]):
            total[..., copy] += np.einsum("nyxijc,nyxc->ijc", patches, grad[..., copy])


class _Member(Op):
    """One of the three ops of a convolution over `count` spatial axes."""

    def __init__(self, type: str, family: tuple[str, str, str], count: int, kernels: _Dense, attrs: str) -> None:
        self.type, self.family, self.count, self.kernels, self.attrs = type, family, count, kernels, attrs

    def output_dims(self, op: Operation, input: Dims, filter: Dims) -> Dims:
        windows.check_attrs(op.attrs, self.count)
        input, filter = shapes.with_rank(input, self.count + 2), shapes.with_rank(filter, self.count + 2)
        batch, sizes, channels = windows.split_axes(op.attrs, input)
        return windows.join_axes(
            op.attrs, batch, windows.output_dims(op.attrs, sizes, filter[:-2]), self.kernels.outputs(channels, filter)
        )

    def windows(self, op: Operation, input: Dims, filter: Dims, grad: Value = None) -> Windows:
        """The windows for an input with its channels last, checked against the other operands."""
        outputs: Any = self.kernels.outputs(input[-1], shapes.with_rank(filter, self.count + 2))
        where = Windows(op.attrs, input, filter[:-2])
        if grad is not None:
            where.check_output(grad, outputs)
        return where

    def _build(self, member: int, op: Operation, *inputs: Tensor) -> Tensor:
        return apply(self.family[member], *inputs, **{key: op.attrs[key] for key in self.spec.attrs if key[0] != "T"})

    def convolved(self, op: Operation, x: Tensor, filter: Tensor) -> Tensor:
        return self._build(0, op, x, filter)

    def to_input(self, op: Operation, like: Tensor, filter: Tensor, grad: Tensor) -> Tensor:
        result = self._build(1, op, shape_of(like), filter, grad)
        result.set_shape(like.dims)
        return result

    def to_filter(self, op: Operation, x: Tensor, like: Tensor, grad: Tensor) -> Tensor:
        result = self._build(2, op, x, shape_of(like), grad)
        result.set_shape(like.dims)
        return result


class Convolve(_Member):
    signature = "input: T, filter: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        return self.output_dims(op, op.inputs[0].dims, op.inputs[1].dims)

    def kernel(self, op: Operation, x: Value, filter: Value) -> Value:
        x = channels_last_view(op.attrs, x)
        where = self.windows(op, x.shape, filter.shape)
        parts = [
            self.kernels.forward(where, x[..., inputs], filter[..., outputs])
            for inputs, outputs in self.kernels.groups(x.shape[-1], filter.shape)
        ]
        return in_data_format(op.attrs, parts[0] if len(parts) == 1 else np.concatenate(parts, -1))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, filter = op.inputs
        return self.to_input(op, x, filter, grad), self.to_filter(op, x, filter, grad)


class BackpropInput(_Member):
    signature = "input_sizes: Tshape, filter: T, out_backprop: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        self.output_dims(op, None, op.inputs[1].dims)
        return shapes.with_rank(static_dims(op.inputs[0]), self.count + 2)

    def kernel(self, op: Operation, sizes: Value, filter: Value, grad: Value) -> Value:
        batch, spatial, channels = windows.split_axes(op.attrs, _checked_sizes(sizes, self.count + 2))
        grad = channels_last_view(op.attrs, grad)
        where = self.windows(op, (batch, *spatial, channels), filter.shape, grad)
        total = where.blank(grad.dtype)
        if grad.size and filter.size:
            for inputs, outputs in self.kernels.groups(channels, filter.shape):
                self.kernels.add_to_input(where, total[..., inputs], filter[..., outputs], grad[..., outputs])
        return in_data_format(op.attrs, total[where.inside])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        _, filter, source = op.inputs
        return None, self.to_filter(op, grad, filter, source), self.convolved(op, grad, filter)


class BackpropFilter(_Member):
    signature = "input: T, filter_sizes: int32, out_backprop: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        self.output_dims(op, op.inputs[0].dims, None)
        return shapes.with_rank(static_dims(op.inputs[1]), self.count + 2)

    def kernel(self, op: Operation, x: Value, sizes: Value, grad: Value) -> Value:
        x, grad = channels_last_view(op.attrs, x), channels_last_view(op.attrs, grad)
        total = np.zeros(_checked_sizes(sizes, self.count + 2), x.dtype)
        where = self.windows(op, x.shape, total.shape, grad)
        if grad.size and total.size:
            for inputs, outputs in self.kernels.groups(x.shape[-1], total.shape):
                self.kernels.add_to_filter(where, x[..., inputs], total[..., outputs], grad[..., outputs])
        return total

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, _, source = op.inputs
        return self.to_input(op, x, grad, source), None, self.convolved(op, x, grad)


def _checked_sizes(sizes: Value, rank: int) -> list[int]:
    if sizes.shape != (rank,) or sizes.min() < 0:
        raise ValueError(f"Expected a shape of {rank} sizes that are not negative, but got {sizes}")
    return sizes.tolist()


def _define(forward: str, suffix: str, data_format: str, kernels: _Dense, extra: str = "") -> None:
    family = (forward, f"{forward}BackpropInput{suffix}", f"{forward}BackpropFilter{suffix}")
    attrs = (
        f"T: real; strides: list(int); padding: string; {extra}; data_format: string = '{data_format}';"
        f"dilations: list(int) = {[1] * len(data_format)}"
    )
    for kind, name in zip((Convolve, BackpropInput, BackpropFilter), family):
        member = kind(name, family, len(data_format) - 2, kernels, attrs)
        if kind is BackpropInput and suffix:
            member.attrs += "; Tshape: index = int32"
        else:
            member.signature = member.signature.replace("Tshape", "int32")
        register(member)


_define("Conv2D", "", "NHWC", _Dense(), "use_cudnn_on_gpu: bool = True; explicit_paddings: list(int) = []")
_define("Conv3D", "V2", "NDHWC", _Dense())
_define("DepthwiseConv2dNative", "", "NHWC", _Depthwise())
