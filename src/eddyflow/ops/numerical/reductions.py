"""Reductions over axes, positions of extremes, running totals, and evenly spaced values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, register, shapes, static_value
from eddyflow.ops.build import cast, raw, shape_of
from eddyflow.ops.numerical.elementwise.family import conj


def _axes(value: Value, rank: int) -> tuple[int, ...]:
    return tuple(sorted({shapes.checked_axis(axis, rank) for axis in value.ravel().tolist()}))


def _static_axes(op: Operation) -> tuple[int, ...] | None:
    axes, rank = static_value(op.inputs[1]), op.inputs[0].rank
    return None if axes is None or rank is None else _axes(axes, rank)


def extreme(dtype: np.dtype, highest: bool) -> Any:
    """The value that nothing of `dtype` lies beyond."""
    if dtype.kind == "f":
        return np.inf if highest else -np.inf
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


class Reduction(Op):
    signature = "input: T, reduction_indices: Tidx -> output: T"
    attrs = "keep_dims: bool = False; T: number; Tidx: index = int32"

    def shape(self, op: Operation) -> Dims:
        (x, indices), keep = op.inputs, op.attrs["keep_dims"]
        if indices.rank is not None and indices.rank > 1:
            raise ValueError("The reduction's axes need rank 0 or 1")
        axes = _static_axes(op)
        if axes is None:
            if keep:
                return x.dims and tuple(1 if size == 1 else None for size in x.dims)
            return () if _spans_all(indices, x) else None
        return tuple(1 if i in axes else size for i, size in enumerate(x.dims) if keep or i not in axes)

    def kernel(self, op: Operation, x: Value, axes: Value) -> Value:
        return self.reduce(x, _axes(axes, x.ndim), op.attrs["keep_dims"])

    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        raise NotImplementedError


def _spans_all(indices: Tensor, x: Tensor) -> bool:
    """Whether `indices` is `range(rank(x))`."""
    if indices.op.type != "Range":
        return False
    start, limit, step = indices.op.inputs
    return limit.op.type == "Rank" and limit.op.inputs[0] is x and static_value(start) == 0 and static_value(step) == 1


def _reduced_mask(op: Operation) -> Tensor:
    """For each axis of the input, whether it is reduced. For axes or ranks known only at run time."""
    rank = raw.Rank(op.inputs[0])
    axes = raw.Reshape(cast(op.inputs[1], dtypes.int32), [-1, 1]) % raw.Maximum(rank, 1)
    return raw.Any(raw.Equal(axes, raw.Range(0, rank, 1)), 0)


def _aligned(op: Operation, reduced: Tensor) -> Tensor:
    """`reduced`, which has the output's shape, reshaped so that it broadcasts against the input."""
    if op.attrs["keep_dims"] or op.outputs[0].dims == ():
        return reduced
    axes = _static_axes(op)
    if axes is None:
        return raw.Reshape(reduced, raw.SelectV2(_reduced_mask(op), 1, shape_of(op.inputs[0])))
    for axis in axes:
        reduced = raw.ExpandDims(reduced, axis)
    return reduced


def _spread(op: Operation, grad: Tensor) -> Tensor:
    result = raw.BroadcastTo(_aligned(op, grad), shape_of(op.inputs[0]))
    result.set_shape(op.inputs[0].dims)
    return result


def _count(op: Operation) -> Any:
    """How many elements are reduced to each result."""
    x, axes = op.inputs[0], _static_axes(op)
    if axes is not None and (count := shapes.element_count([x.dims[axis] for axis in axes])) is not None:
        return count
    return raw.Size(x) // raw.Maximum(raw.Size(op.outputs[0]), 1)


@register
class Sum(Reduction):
    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        return x.sum(axes, _accumulator(x), keepdims=keep)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return _spread(op, grad), None


def _accumulator(x: Value) -> Any:
    return np.float32 if x.dtype == np.float16 else x.dtype


@register
class Mean(Reduction):
    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        count = math.prod(x.shape[axis] for axis in axes)
        if x.dtype.kind in "fc":
            return x.sum(axes, _accumulator(x), keepdims=keep) / count
        total = x.sum(axes, x.dtype, keepdims=keep).astype(f"{x.dtype.kind}8")
        return (total - np.fmod(total, max(count, 1))) // max(count, 1)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        count = _count(op)
        return _spread(op, raw.RealDiv(grad, count if isinstance(count, int) else cast(count, grad.dtype))), None


@register
class Prod(Reduction):
    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        return x.prod(axes, x.dtype, keepdims=keep)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        """The product of all the other elements, without a division, which zeros would spoil."""
        x, axes = op.inputs[0], _static_axes(op)
        if axes is not None:
            grad = _aligned(op, grad)
            for axis in axes:
                grad, x = grad * _product_of_others(x, axis), raw.Prod(x, axis, keep_dims=True)
            return grad, None
        mask = _reduced_mask(op)
        order = cast(raw.ConcatV2([raw.Where(mask), raw.Where(~mask)], 0)[:, 0], dtypes.int32)
        moved = raw.Transpose(x, order)
        others = _product_of_others(raw.Reshape(moved, [_count(op), raw.Size(grad)]), 0)
        others = raw.Transpose(raw.Reshape(others, shape_of(moved)), raw.InvertPermutation(order))
        return _aligned(op, grad) * others, None


def _product_of_others(x: Tensor, axis: int) -> Tensor:
    return conj(raw.Cumprod(x, axis, exclusive=True) * raw.Cumprod(x, axis, exclusive=True, reverse=True))


class Extreme(Reduction):
    attrs = "keep_dims: bool = False; T: real; Tidx: index = int32"

    def __init__(self, type: str, function: np.ufunc) -> None:
        self.type, self.function = type, function

    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        return self.function.reduce(x, axes, keepdims=keep, initial=extreme(x.dtype, self.function is np.minimum))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        """Ties share the gradient equally."""
        chosen = cast(raw.Equal(op.inputs[0], _aligned(op, op.outputs[0])), grad.dtype)
        return raw.RealDiv(chosen, raw.Sum(chosen, op.inputs[1], keep_dims=True)) * _aligned(op, grad), None


class Logical(Reduction):
    signature = "input: bool, reduction_indices: Tidx -> output: bool"
    attrs = "keep_dims: bool = False; Tidx: index = int32"
    differentiable = False

    def __init__(self, type: str, function: np.ufunc) -> None:
        self.type, self.function = type, function

    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        return self.function.reduce(x, axes, keepdims=keep)


register(Extreme("Max", np.maximum))
register(Extreme("Min", np.minimum))
register(Logical("All", np.logical_and))
register(Logical("Any", np.logical_or))


@register
class EuclideanNorm(Reduction):
    def reduce(self, x: Value, axes: tuple[int, ...], keep: bool) -> Value:
        return np.sqrt((x * np.conj(x)).sum(axes, keepdims=keep))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return op.inputs[0] * _aligned(op, grad / op.outputs[0]), None


def _single_axis(value: Value, rank: int) -> int:
    if value.ndim:
        raise ValueError(f"The axis must be a scalar, but has shape {value.shape}")
    return shapes.checked_axis(int(value), rank)


class Position(Op):
    signature = "input: T, dimension: Tidx -> output: output_type"
    attrs = "T: real; Tidx: index = int32; output_type: index = int64"
    differentiable = False

    def __init__(self, type: str, function: Callable[..., Value]) -> None:
        self.type, self.function = type, function

    def shape(self, op: Operation) -> Dims:
        dims, axis = op.inputs[0].dims, static_value(op.inputs[1])
        if not dims:
            return dims
        if axis is None:
            return (None,) * (len(dims) - 1)
        axis = _single_axis(axis, len(dims))
        return dims[:axis] + dims[axis + 1 :]

    def kernel(self, op: Operation, x: Value, axis: Value) -> Value:
        return self.function(x, _single_axis(axis, x.ndim))


register(Position("ArgMax", np.argmax))
register(Position("ArgMin", np.argmin))


class Cumulative(Op):
    signature = "x: T, axis: Tidx -> out: T"
    attrs = "exclusive: bool = False; reverse: bool = False; T: number; Tidx: index = int32"
    function: np.ufunc

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, x: Value, axis: Value) -> Value:
        along, result = _single_axis(axis, x.ndim), np.empty_like(x)
        step = -1 if op.attrs["reverse"] else 1
        source, target = (array.swapaxes(0, along)[::step] for array in (x, result))
        if op.attrs["exclusive"]:
            target[:1] = self.function.identity
            source, target = source[:-1], target[1:]
        self.function.accumulate(source, 0, x.dtype, target)
        return result

    def _summed_back(self, op: Operation, grad: Tensor, op_type: str = "Cumsum") -> Tensor:
        return getattr(raw, op_type)(
            grad, op.inputs[1], exclusive=op.attrs["exclusive"], reverse=not op.attrs["reverse"]
        )


@register
class Cumsum(Cumulative):
    function = np.add

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return self._summed_back(op, grad), None


@register
class Cumprod(Cumulative):
    function = np.multiply

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return self._summed_back(op, grad * conj(op.outputs[0])) / conj(op.inputs[0]), None


@register
class CumulativeLogsumexp(Cumulative):
    attrs = "exclusive: bool = False; reverse: bool = False; T: floating; Tidx: index = int32"
    function = np.logaddexp

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        """Summed in the log domain, the positive and the negative part apart, so that nothing overflows."""

        def part(signed: Tensor) -> Tensor:
            used = (signed > 0) & raw.IsFinite(op.outputs[0])
            logs = raw.Log(raw.SelectV2(used, signed, 1)) - op.outputs[0]
            logs = raw.SelectV2(used, logs, grad.dtype.min)
            return raw.Exp(self._summed_back(op, logs, self.type) + op.inputs[0])

        return part(grad) - part(-grad), None


class Spaced(Op):
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        for tensor in op.inputs:
            shapes.with_rank(tensor.dims, 0)
        return (self.count(*map(static_value, op.inputs)),)

    def count(self, *arguments: Value) -> int | None:
        raise NotImplementedError


@register
class Range(Spaced):
    signature = "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx"
    attrs = "Tidx: real = int32"

    def count(self, *arguments: Value) -> int | None:
        if any(argument is None for argument in arguments):
            return None
        start, limit, delta = arguments
        if delta == 0 or (start > limit if delta > 0 else start < limit):
            raise ValueError(f"A range cannot lead from {start} to {limit} in steps of {delta}")
        if start.dtype.kind == "f":
            return math.ceil(abs((limit - start) / delta))
        return len(range(start.item(), limit.item(), delta.item()))

    def kernel(self, op: Operation, start: Value, limit: Value, delta: Value) -> Value:
        steps = np.full(self.count(start, limit, delta) or 0, delta)
        steps[:1] = start
        return np.cumsum(steps, dtype=steps.dtype)  # Repeated addition, which rounds as TensorFlow does.


@register
class LinSpace(Spaced):
    signature = "start: T, stop: T, num: Tidx -> output: T"
    attrs = "T: floating; Tidx: index = int32"

    def count(self, *arguments: Value) -> int | None:
        num = arguments[2]
        if num is not None and num <= 0:
            raise ValueError(f"Requires num > 0, but it is {num}")
        return None if num is None else num.item()

    def kernel(self, op: Operation, start: Value, stop: Value, num: Value) -> Value:
        count = self.count(start, stop, num) or 0
        values = start + (stop - start) / max(count - 1, 1) * np.arange(count, dtype=start.dtype)
        values[-1] = stop if count > 1 else start
        return values
