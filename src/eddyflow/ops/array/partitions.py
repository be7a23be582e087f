"""Ops whose results have sizes that depend on the data: partitions, distinct values and differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_value
from eddyflow.ops.array.gathering import check_indices
from eddyflow.ops.array.shaping import reshape_like
from eddyflow.ops.build import raw, shape_of
from eddyflow.ops.sizes import replaced, static_int, unknown_sizes


def _row_dims(data: Dims, labels: Dims) -> Dims:
    """The shape of the parts of `data` that each have one label."""
    if data is None or labels is None:
        return None
    shapes.merge(data[: len(labels)], labels)
    return data[len(labels) :]


@register
class DynamicPartition(Op):
    signature = "data: T, partitions: int32 -> outputs: num_partitions*T"

    def shape(self, op: Operation) -> Dims:
        row = _row_dims(op.inputs[0].dims, op.inputs[1].dims)
        return None if row is None else (None, *row)

    def kernel(self, op: Operation, data: Value, partitions: Value) -> Value:
        _row_dims(data.shape, partitions.shape)
        check_indices(partitions, op.attrs["num_partitions"], "partitions")
        return [data[partitions == number] for number in range(op.attrs["num_partitions"])]

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        data, partitions = op.inputs
        places = raw.Reshape(raw.Range(0, raw.Size(partitions), 1), shape_of(partitions))
        origins = raw.DynamicPartition(places, partitions, num_partitions=len(grads))
        return reshape_like(raw.DynamicStitch(origins, grads), data), None


@register
class DynamicStitch(Op):
    aliases = ("ParallelDynamicStitch",)
    signature = "indices: N*int32, data: N*T -> merged: T"

    def _dims(self, indices: Sequence[Value], pairs: Any) -> Dims:
        row = None
        for labels, data in pairs:
            row = shapes.merge(row, _row_dims(data, labels))
        known = all(each is not None for each in indices)
        count = 1 + max(int(each.max(initial=-1)) for each in indices) if known else None
        return None if row is None else (count, *row)

    def shape(self, op: Operation) -> Dims:
        count, dims = len(op.inputs) // 2, [tensor.dims for tensor in op.inputs]
        return self._dims([static_value(tensor) for tensor in op.inputs[:count]], zip(dims, dims[count:]))

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        indices, data = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        dims = self._dims(indices, [(labels.shape, rows.shape) for labels, rows in zip(indices, data)])
        merged = np.full(dims, b"" if data[0].dtype == object else 0, data[0].dtype)
        for labels, rows in zip(indices, data):
            check_indices(labels, len(merged))
            merged[labels.ravel()] = rows.reshape(labels.size, *dims[1:])
        return merged

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        count = len(op.inputs) // 2
        return [None] * count + [raw.GatherV2(grad, indices, 0) for indices in op.inputs[:count]]


def first_occurrences(keys: Value) -> tuple[Value, Value, Value]:
    """Where each distinct key first occurs, in that order; each key's number; and how often each occurs."""
    _, first, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse], counts[order]


class Unique(Op):
    differentiable = False

    def __init__(self, type: str, counts: bool, axis: bool) -> None:
        self.type = type
        self.signature = f"x: T{', axis: Taxis' * axis} -> y: T, idx: out_idx{', count: out_idx' * counts}"
        self.attrs = "out_idx: index = int32" + "; Taxis: index = int64" * axis

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = op.inputs[0].dims
        if len(op.inputs) == 1 or op.inputs[1].dims == (0,):
            return [(None,), shapes.with_rank(dims, 1), (None,)][: len(op.outputs)]
        axis = static_int(op.inputs[1])
        return [unknown_sizes(dims) if axis is None else replaced(dims, axis, None), (None,), (None,)][
            : len(op.outputs)
        ]

    def kernel(self, op: Operation, x: Value, *axes: Value) -> Value:
        axis, keys = 0, x
        if axes and axes[0].size:
            axis = axes[0].item()
            numbers: dict[Any, int] = {}
            keys = np.array(
                [numbers.setdefault(tuple(np.ravel(row).tolist()), len(numbers)) for row in np.moveaxis(x, axis, 0)],
                int,
            )
        shapes.with_rank(keys.shape, 1)
        first, inverse, counts = first_occurrences(keys)
        return (x.take(first, axis), inverse, counts)[: len(op.outputs)]


register(Unique("Unique", counts=False, axis=False))
register(Unique("UniqueV2", counts=False, axis=True))
register(Unique("UniqueWithCounts", counts=True, axis=False))
register(Unique("UniqueWithCountsV2", counts=True, axis=True))


@register
class ListDiff(Op):
    signature = "x: T, y: T -> out: T, idx: out_idx"
    attrs = "out_idx: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        for tensor in op.inputs:
            shapes.with_rank(tensor.dims, 1)
        return (None,)

    def kernel(self, op: Operation, x: Value, y: Value) -> Value:
        if x.ndim != 1 or y.ndim != 1:
            raise ValueError("x and y must be vectors")
        kept = np.flatnonzero(~np.isin(x, y))
        return x[kept], kept
