"""Picking and placing elements by index tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.array.shaping import reshape_like
from eddyflow.ops.build import cast, raw, shape_of, zeros_like
from eddyflow.ops.sizes import as_sizes, shaped, static_int
from eddyflow.ops.sparse_gradients import IndexedSlices, PartialGradient


def check_indices(indices: Value, limit: int, label: str = "indices") -> None:
    """Refuse what NumPy would wrap around, as well as what is too large."""
    if indices.size and (indices.min() < 0 or indices.max() >= limit):
        place = np.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        raise IndexError(f"{label}{place or ''} = {indices[tuple(place)]} is not in [0, {limit})")


@register
class GatherV2(Op):
    is_slice = True
    signature = "params: Tparams, indices: Tindices, axis: Taxis -> output: Tparams"
    attrs = "batch_dims: int = 0; Tindices: index; Taxis: index"
    gives_sparse_gradient = True

    def _axis(self, op: Operation) -> int | None:
        return static_int(op.inputs[2]) if len(op.inputs) > 2 else op.attrs.get("batch_dims", 0)

    def _layout(self, op: Operation, params: Dims, indices: Dims, axis: int) -> tuple[int, int, Dims]:
        """The number of batch axes, the axis counted from the front, and the result's shape."""
        batch, axis = op.attrs.get("batch_dims", 0), shapes.checked_axis(axis, len(params))
        batch += len(indices) * (batch < 0)
        if not 0 <= batch <= min(axis, len(indices)):
            raise ValueError(f"batch_dims = {batch} must be at most the axis ({axis}) and the rank of the indices")
        leading = shapes.merge(params[:batch], indices[:batch])
        return batch, axis, (*leading, *params[batch:axis], *indices[batch:], *params[axis + 1 :])

    def shape(self, op: Operation) -> Dims:
        params, indices, axis = op.inputs[0].dims, op.inputs[1].dims, self._axis(op)
        if params is None or indices is None:
            return None
        dims = self._layout(op, params, indices, -1 if axis is None else axis)[2]
        return (None,) * len(dims) if axis is None else dims

    def kernel(self, op: Operation, params: Value, indices: Value, *given: Value) -> Value:
        axis: Any = given[0].item() if given else self._axis(op)
        check_indices(indices, params.shape[shapes.checked_axis(axis, params.ndim)])
        if not op.attrs.get("batch_dims"):
            return params.take(indices, axis)
        batch, axis, dims = self._layout(op, params.shape, indices.shape, axis)
        count, shape = math.prod(dims[:batch]), params.shape
        blocks = params.reshape(count, math.prod(shape[batch:axis]), shape[axis], math.prod(shape[axis + 1 :]))
        picks = indices.reshape(count, 1, math.prod(indices.shape[batch:]), 1)
        return np.take_along_axis(blocks, picks, 2).reshape(dims)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        params, indices = op.inputs[:2]
        axis, batch = self._axis(op), op.attrs.get("batch_dims", 0)
        if axis is not None and axis < 0 and params.rank is not None:
            axis += params.rank
        if axis == 0:
            found: Any = _rows_gradient(params, indices, grad)
        elif axis is not None and axis > 0 and indices.rank == 0:
            found = _plane_gradient(indices, axis, grad)
        else:
            along = cast(op.inputs[2], "int32") % raw.Rank(params) if axis is None or axis < 0 else axis
            found = _dense_gradient(params, indices, along, batch, grad)
        return [found] + [None] * (len(op.inputs) - 1)


def _rows_gradient(params: Tensor, indices: Tensor, grad: Tensor) -> IndexedSlices:
    shape = shape_of(params)
    if indices.rank == 0:
        grad, indices = raw.ExpandDims(grad, 0), raw.ExpandDims(indices, 0)
    elif indices.rank != 1:
        indices = raw.Reshape(indices, [-1])
        grad = raw.Reshape(grad, raw.ConcatV2([shape_of(indices), shape[1:]], 0))
    return IndexedSlices(grad, indices, shape)


def _plane_gradient(index: Tensor, axis: int, grad: Tensor) -> PartialGradient:
    """As for `params[:, :, index]`, so that a loop over an inner axis stays linear."""
    begin, whole = raw.Pack([0] * axis + [index]), (1 << axis) - 1
    return PartialGradient(
        lambda total: raw.StridedSliceAdd(
            total,
            begin,
            begin + 1,
            [1] * (axis + 1),
            grad,
            begin_mask=whole,
            end_mask=whole,
            shrink_axis_mask=1 << axis,
        )
    )


def _dense_gradient(params: Tensor, indices: Tensor, axis: Any, batch: int, grad: Tensor) -> Tensor:
    """Number the blocks that can be picked, gather the numbers in the same way, and sum by them."""
    outer = shape_of(params)[: axis + 1]
    count = raw.Prod(outer, [0])
    picked = raw.GatherV2(raw.Reshape(raw.Range(0, count, 1), outer), indices, axis, batch_dims=batch)
    return reshape_like(raw.UnsortedSegmentSum(grad, picked, count), params)


@register
class Gather(GatherV2):
    signature = "params: Tparams, indices: Tindices -> output: Tparams"
    attrs = "validate_indices: bool = True; Tindices: index"


@register
class ResourceGather(GatherV2):
    signature = "resource: dtype, indices: Tindices -> output: dtype"
    attrs = "batch_dims: int = 0; validate_indices: bool = True; Tindices: index"


def nd_dims(dims: Dims, indices: Dims) -> Dims:
    """The shape of the parts of an array of shape `dims` that rows of coordinates pick."""
    if indices == ():
        raise ValueError("indices must be at least a vector")
    if dims is None or indices is None or indices[-1] is None:
        return None
    if indices[-1] > len(dims):
        raise ValueError(f"Indices with {indices[-1]} coordinates cannot index shape {shapes.show(dims)}")
    return (*indices[:-1], *dims[indices[-1] :])


def _as_rows(array: Value, indices: Value) -> tuple[Value, Value]:
    """`array` as a matrix with one row per addressable part, and the row of each set of coordinates."""
    depth = indices.shape[-1]
    outer, coordinates = array.shape[:depth], indices.reshape(math.prod(indices.shape[:-1]), depth)
    outside = (coordinates < 0) | (coordinates >= outer)
    if outside.any():
        bad = outside.any(1).argmax()
        raise IndexError(f"indices[{bad}] = {coordinates[bad].tolist()} does not index into shape {list(array.shape)}")
    steps = np.array([math.prod(outer[axis + 1 :]) for axis in range(depth)], np.int64)
    return array.reshape(math.prod(outer), math.prod(array.shape[depth:])), coordinates @ steps


@register
class GatherNd(Op):
    signature = "params: Tparams, indices: Tindices -> output: Tparams"
    attrs = "Tindices: index"
    gives_sparse_gradient = True

    def shape(self, op: Operation) -> Dims:
        return nd_dims(op.inputs[0].dims, op.inputs[1].dims)

    def kernel(self, op: Operation, params: Value, indices: Value) -> Value:
        dims = nd_dims(params.shape, indices.shape)
        matrix, rows = _as_rows(params, indices)
        return matrix[rows].reshape(dims)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        params, indices = op.inputs
        if indices.rank == 2 and indices.dims[1] == 1:
            return IndexedSlices(grad, raw.Squeeze(indices, squeeze_dims=[1]), shape_of(params)), None
        return PartialGradient(lambda total: raw.TensorScatterAdd(total, indices, grad)), None


@register
class ResourceGatherNd(GatherNd):
    signature = "resource: dtype, indices: Tindices -> output: dtype"


def scattered(array: Value, indices: Value, updates: Value, combine: np.ufunc | None) -> Value:
    """A copy of `array` with `updates` combined into it."""
    result = array.copy()
    scatter_into(result, indices, updates, combine)
    return result


def scatter_into(array: Value, indices: Value, updates: Value, combine: np.ufunc | None) -> None:
    """`array` is contiguous. Without `combine`, the last update of a place wins."""
    wanted = nd_dims(array.shape, indices.shape)
    if updates.shape != wanted:
        raise ValueError(f"These indices need updates of shape {wanted}, but got {updates.shape}")
    matrix, rows = _as_rows(array, indices)
    updates = updates.reshape(len(rows), matrix.shape[1])
    if combine is None:
        matrix[rows] = updates
    else:
        combine.at(matrix, rows, updates)


class TensorScatter(Op):
    signature = "tensor: T, indices: Tindices, updates: T -> output: T"
    attrs = "Tindices: index"

    def __init__(self, type: str, combine: np.ufunc | None) -> None:
        self.type, self.combine = type, combine

    def shape(self, op: Operation) -> Dims:
        tensor, indices, updates = (each.dims for each in op.inputs)
        shapes.merge(nd_dims(tensor, indices), updates)
        return tensor

    def kernel(self, op: Operation, tensor: Value, indices: Value, updates: Value) -> Value:
        return scattered(tensor, indices, updates, self.combine)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        indices = op.inputs[1]
        part = shaped(raw.GatherNd(grad, indices), op.inputs[2].dims)
        if self.combine is None:
            return raw.TensorScatterUpdate(grad, indices, zeros_like(part)), None, part
        return grad, None, -part if self.combine is np.subtract else part


register(TensorScatter("TensorScatterUpdate", None))
register(TensorScatter("TensorScatterAdd", np.add))
register(TensorScatter("TensorScatterSub", np.subtract))
register(TensorScatter("ScatterNdNonAliasingAdd", np.add))


@register
class ScatterNd(Op):
    signature = "indices: Tindices, updates: T, shape: Tindices -> output: T"
    attrs = "Tindices: index"

    def shape(self, op: Operation) -> Dims:
        dims = static_dims(op.inputs[2])
        shapes.merge(nd_dims(dims, op.inputs[0].dims), op.inputs[1].dims)
        return dims

    def kernel(self, op: Operation, indices: Value, updates: Value, shape: Value) -> Value:
        zeros = np.full(as_sizes(shape), b"" if updates.dtype == object else 0, updates.dtype)
        return scattered(zeros, indices, updates, np.add)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return None, shaped(raw.GatherNd(grad, op.inputs[0]), op.inputs[1].dims), None


@register
class OneHot(Op):
    signature = "indices: TI, depth: int32, on_value: T, off_value: T -> output: T"
    attrs = "axis: int = -1; TI: integer = int64"
    differentiable = False

    def _axis(self, op: Operation, rank: int, depth: int | None) -> int:
        if op.attrs["axis"] < -1 or (depth or 0) < 0:
            raise ValueError(f"axis must be at least -1 and depth at least 0, but they are {op.attrs['axis']}, {depth}")
        return shapes.checked_axis(op.attrs["axis"], rank + 1)

    def shape(self, op: Operation) -> Dims:
        dims, depth = op.inputs[0].dims, static_int(op.inputs[1])
        if dims is None:
            return None
        axis = self._axis(op, len(dims), depth)
        return (*dims[:axis], depth, *dims[axis:])

    def kernel(self, op: Operation, indices: Value, depth: Value, on: Value, off: Value) -> Value:
        axis = self._axis(op, indices.ndim, depth.item())
        classes = np.arange(depth.item()).reshape(depth.item(), *[1] * (indices.ndim - axis))
        return np.where(np.expand_dims(indices, axis) == classes, on.reshape(()), off.reshape(()))


@register
class Where(Op):
    signature = "input: T -> index: int64"
    attrs = "T: type = bool"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return None, op.inputs[0].rank

    def kernel(self, op: Operation, condition: Value) -> Value:
        return np.argwhere(condition)
