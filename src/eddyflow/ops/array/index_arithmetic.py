"""Small integer ops on shapes and positions, most of which appear in TensorFlow's own gradient graphs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes


@register
class BroadcastArgs(Op):
    signature = "s0: T, s1: T -> r0: T"
    attrs = "T: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        lengths = [shapes.with_rank(tensor.dims, 1)[0] for tensor in op.inputs]
        return (None if None in lengths else max(lengths),)

    def kernel(self, op: Operation, first: Value, second: Value) -> Value:
        return np.broadcast_shapes(first.tolist(), second.tolist())


@register
class BroadcastGradientArgs(BroadcastArgs):
    signature = "s0: T, s1: T -> r0: T, r1: T"

    def shape(self, op: Operation) -> Dims:
        return (None,)

    def kernel(self, op: Operation, first: Value, second: Value) -> Value:
        rank = len(super().kernel(op, first, second))
        if np.array_equal(first, second):
            return [], []
        return [np.flatnonzero(np.r_[np.ones(rank - len(sizes)), sizes] == 1) for sizes in (first, second)]


@register
class ConcatOffset(Op):
    signature = "concat_dim: int32, shape: N*int32 -> offset: N*int32"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [tensor.dims for tensor in op.inputs[1:]]

    def kernel(self, op: Operation, axis: Value, *parts: Value) -> Value:
        sizes = np.stack(parts)
        axis, offsets = shapes.checked_axis(axis.item(), sizes.shape[1]), np.zeros_like(sizes)
        if np.delete(sizes != sizes[0], axis, 1).any():
            raise ValueError(f"All dimensions except {axis} must match, but the shapes are {sizes.tolist()}")
        offsets[1:, axis] = sizes[:-1, axis].cumsum()
        return list(offsets)


@register
class UnravelIndex(Op):
    signature = "indices: Tidx, dims: Tidx -> output: Tidx"
    attrs = "Tidx: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        indices, dims = (tensor.dims for tensor in op.inputs)
        return None if indices is None else shapes.with_rank(dims, 1) + indices

    def kernel(self, op: Operation, indices: Value, dims: Value) -> Value:
        return np.stack(np.unravel_index(indices, dims.tolist()))


@register
class Bitcast(Op):
    signature = "input: T -> output: type"
    attrs = "T: bits; type: bits"
    differentiable = False

    def _dims(self, op: Operation, dims: Dims) -> Dims:
        old, new = op.attrs["T"].size, op.attrs["type"].size
        if dims is None or old == new:
            return dims
        if old > new:
            return *dims, old // new
        if not dims or dims[-1] not in (None, new // old):
            raise ValueError(f"A bitcast to {op.attrs['type'].name} needs a last dimension of size {new // old}")
        return dims[:-1]

    def shape(self, op: Operation) -> Dims:
        return self._dims(op, op.inputs[0].dims)

    def kernel(self, op: Operation, value: Value) -> Value:
        dims = self._dims(op, value.shape)
        return value.ravel().view(op.attrs["type"].numpy).reshape(dims)
