"""Sparse ops that move values without computing on them.

Their gradients run the same op on the numbers 0, 1, 2, ... to learn where each value went.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.build import raw, sum_to
from eddyflow.ops.sizes import as_sizes, shaped, size_along, total
from eddyflow.ops.sparse.coordinates import SparseResult, check_bounds, check_order, row_major, values_at


def _numbered(values: Tensor) -> Tensor:
    return raw.Range(0, size_along(values, 0), 1)


def _returned(grad: Tensor, origins: Tensor, values: Tensor) -> Tensor:
    return shaped(raw.UnsortedSegmentSum(grad, origins, size_along(values, 0)), values.dims)


@register
class SparseToDense(Op):
    signature = "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T -> dense: T"
    attrs = "validate_indices: bool = True; Tindices: index"

    def shape(self, op: Operation) -> Dims:
        return static_dims(op.inputs[1])

    def kernel(self, op: Operation, indices: Value, shape: Value, values: Value, default: Value) -> Value:
        indices = indices.reshape(-1, 1) if indices.ndim < 2 else indices
        values = np.broadcast_to(values, len(indices)) if values.ndim == 0 else values
        check_bounds(indices, values, shape)
        if op.attrs["validate_indices"]:
            check_order(indices)
        dense = np.full(as_sizes(shape), default.reshape(()))
        dense[None][(np.zeros(len(indices), int), *indices.T)] = values
        return dense

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        indices, shape, values, default = op.inputs
        picked = raw.GatherNd(grad, raw.Reshape(indices, [-1, size_along(shape, 0)]))
        return None, None, sum_to(picked, values), sum_to(grad, default) - sum_to(picked, default)


@register
class SparseReorder(Op):
    signature = "input_indices: int64, input_values: T, input_shape: int64 -> output_indices: int64, output_values: T"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [shapes.with_rank(op.inputs[0].dims, 2), shapes.with_rank(op.inputs[1].dims, 1)]

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        shapes.merge(values.shape, shapes.with_rank(indices.shape, 2)[:1])
        order = row_major(indices)
        return indices[order], values[order]

    def gradient(self, op: Operation, unused: Any, grad: Tensor) -> Any:
        indices, values, shape = op.inputs
        return None, _returned(grad, raw.SparseReorder(indices, _numbered(values), shape)[1], values), None


@register
class SparseReshape(Op):
    signature = (
        "input_indices: int64, input_shape: int64, new_shape: int64 -> output_indices: int64, output_shape: int64"
    )
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rank = shapes.with_rank(op.inputs[2].dims, 1)
        return [shapes.with_rank(op.inputs[0].dims, 2)[:1] + rank, rank]

    def kernel(self, op: Operation, indices: Value, shape: Value, new_shape: Value) -> Value:
        check_bounds(indices, np.empty(len(indices)), shape)
        sizes = resolved_sizes(shape.tolist(), new_shape.tolist())
        flat = indices @ _steps(shape.tolist())
        return flat[:, None] // np.maximum(_steps(sizes), 1) % np.maximum(np.array(sizes, np.int64), 1), sizes


def _steps(sizes: list[int]) -> Value:
    return np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)


def resolved_sizes(old: Sequence[int], new: Sequence[Any]) -> list[int]:
    """`new` with its -1 worked out, so that it holds as many elements as `old`."""
    rest = math.prod(size for size in new if size != -1)
    sizes = [math.prod(old) // max(rest, 1) if size == -1 else size for size in new]
    if list(new).count(-1) > 1 or min(sizes, default=0) < 0 or math.prod(sizes) != math.prod(old):
        raise ValueError(f"Cannot reshape a sparse tensor of shape {list(old)} to {list(new)}")
    return sizes


@register
class SparseConcat(SparseResult):
    signature = (
        "indices: N*int64, values: N*T, shapes: N*int64 -> output_indices: int64, output_values: T, output_shape: int64"
    )
    attrs = "concat_dim: int"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        count = total(shapes.with_rank(indices.dims, 2)[0] for indices in op.inputs[: op.attrs["N"]])
        return [(count, self.rank(op)), (count,), (self.rank(op),)]

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        count = len(inputs) // 3
        sizes = np.stack(inputs[2 * count :])
        axis = shapes.checked_axis(op.attrs["concat_dim"], sizes.shape[1])
        if np.delete(sizes != sizes[0], axis, 1).any():
            raise ValueError(f"Input shapes must match outside axis {axis}, but are {sizes.tolist()}")
        indices, values = np.concatenate(inputs[:count]), np.concatenate(inputs[count : 2 * count])
        indices[:, axis] += np.repeat(sizes[:, axis].cumsum() - sizes[:, axis], [len(part) for part in inputs[:count]])
        sizes[0, axis] = sizes[:, axis].sum()
        order = row_major(indices)
        return indices[order], values[order], sizes[0]

    def gradient(self, op: Operation, unused: Any, grad: Tensor, unused_shape: Any) -> Any:
        count = len(op.inputs) // 3
        lengths = [size_along(values, 0) for values in op.inputs[count : 2 * count]]
        numbers = raw.SplitV(_numbered(grad), lengths, 0, num_split=count)
        origins = raw.SparseConcat(
            op.inputs[:count], numbers, op.inputs[2 * count :], concat_dim=op.attrs["concat_dim"]
        )[1]
        return [None] * count + raw.SplitV(_returned(grad, origins, grad), lengths, 0, num_split=count) + [None] * count


def _window(indices: Value, values: Value, shape: Value, start: Value, size: Value) -> tuple[Value, Value, Value]:
    if not start.shape == size.shape == shape.shape or (start < 0).any() or (size < 0).any():
        raise ValueError(f"start and size must each be {len(shape)} numbers that are not negative")
    inside = ((indices >= start) & (indices - start < size)).all(1)
    return indices[inside] - start, values[inside], np.clip(shape - start, 0, size)


@register
class SparseSlice(SparseResult):
    signature = (
        "indices: int64, values: T, shape: int64, start: int64, size: int64 "
        "-> output_indices: int64, output_values: T, output_shape: int64"
    )

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return _window(*inputs)

    def gradient(self, op: Operation, unused: Any, grad: Tensor, unused_shape: Any) -> Any:
        indices, values, *bounds = op.inputs
        origins = raw.SparseSlice(indices, _numbered(values), *bounds)[1]
        return None, _returned(grad, origins, values), None, None, None


@register
class SparseSliceGrad(Op):
    signature = "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64 -> val_grad: T"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[1].dims, 2)[:1]

    def kernel(self, op: Operation, grad: Value, indices: Value, start: Value, kept: Value) -> Value:
        return values_at(indices, kept + start, grad)


@register
class SparseSplit(Op):
    signature = (
        "split_dim: int64, indices: int64, values: T, shape: int64 -> output_indices: num_split*int64, "
        "output_values: num_split*T, output_shape: num_split*int64"
    )

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rank = shapes.with_rank(op.inputs[3].dims, 1)
        return [dims for dims in ((None, *rank), (None,), rank) for _ in range(op.attrs["num_split"])]

    def kernel(self, op: Operation, axis: Value, indices: Value, values: Value, shape: Value) -> Value:
        axis, count = shapes.checked_axis(axis.item(), len(shape)), op.attrs["num_split"]
        if not 1 <= count <= shape[axis]:
            raise ValueError(f"num_split must lie between 1 and {shape[axis]}, but is {count}")
        start, size, pieces = np.zeros_like(shape), shape.copy(), []
        for number in range(count):
            size[axis] = shape[axis] // count + (number < shape[axis] % count)
            pieces.append(_window(indices, values, shape, start, size))
            start[axis] += size[axis]
        return [piece[part] for part in range(3) for piece in pieces]

    def gradient(self, op: Operation, *grads: Any) -> Any:
        (axis, indices, values, shape), count = op.inputs, op.attrs["num_split"]
        origins = raw.SparseSplit(axis, indices, _numbered(values), shape, num_split=count)[count : 2 * count]
        return None, None, shaped(raw.DynamicStitch(origins, grads[count : 2 * count]), values.dims), None


@register
class SparseFillEmptyRows(SparseResult):
    signature = (
        "indices: int64, values: T, dense_shape: int64, default_value: T -> output_indices: int64, "
        "output_values: T, empty_row_indicator: bool, reverse_index_map: int64"
    )

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rows = (static_dims(op.inputs[2]) or (None,))[:1]
        return [*super().shapes(op)[:2], rows, shapes.with_rank(op.inputs[1].dims, 1)]

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value, default: Value) -> Value:
        check_bounds(indices[:, :1], values, shape[:1])
        is_empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
        added = np.zeros((is_empty.sum(), len(shape)), np.int64)
        added[:, 0] = np.flatnonzero(is_empty)
        indices = np.concatenate([indices, added])
        order = np.argsort(indices[:, 0], kind="stable")
        filled = np.concatenate([values, np.full(len(added), default.reshape(()))])
        return indices[order], filled[order], is_empty, np.argsort(order)[: len(values)]

    def gradient(self, op: Operation, unused: Any, grad: Tensor, *others: Any) -> Any:
        default, moved = op.inputs[3], raw.GatherV2(grad, op.outputs[3], 0)
        return None, moved, None, sum_to(grad, default) - sum_to(moved, default)


@register
class SparseFillEmptyRowsGrad(Op):
    signature = "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [op.inputs[0].dims, ()]

    def kernel(self, op: Operation, places: Value, grad: Value) -> Value:
        return grad[places], np.delete(grad, places).sum()
