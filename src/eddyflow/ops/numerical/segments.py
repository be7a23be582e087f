"""Reductions over groups of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, register, shapes, static_value
from eddyflow.ops.build import apply, cast, ones_like, raw, shape_of
from eddyflow.ops.numerical.elementwise.family import conj, scalar

_FUNCTIONS = {"Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}


def _combine(kind: str, data: Value, ids: Value, count: int, empty: Any) -> Value:
    """Row `i` of the result combines the rows of `data` whose id is `i`. Negative ids are dropped."""
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"The data's shape {data.shape} must start with that of the segment ids, {ids.shape}")
    rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
    if ids.size and ids.max() >= count:
        raise ValueError(f"The segment id {ids.max()} is out of range [0, {count})")
    result = np.full((count, *rows.shape[1:]), empty, data.dtype)
    order = np.argsort(ids, kind="stable")[np.count_nonzero(ids < 0) :]
    present, starts, sizes = np.unique(ids[order], return_index=True, return_counts=True)
    combined = _FUNCTIONS.get(kind, np.add).reduceat(rows[order], starts, 0, data.dtype)
    if kind in ("Mean", "SqrtN"):
        combined = (combined.T / (sizes if kind == "Mean" else np.sqrt(sizes))).T
    result[present] = combined
    return result


def _sorted_count(ids: Value) -> int:
    if ids.ndim != 1 or (ids[:1] < 0).any() or (ids[1:] < ids[:-1]).any():
        raise ValueError("The segment ids must be a vector of non-negative numbers in increasing order")
    return int(ids[-1]) + 1 if ids.size else 0


def _static_count(tensor: Tensor) -> int | None:
    shapes.with_rank(tensor.dims, 0)
    count = static_value(tensor)
    if count is not None and count < 0:
        raise ValueError(f"The number of segments must not be negative, but is {count}")
    return None if count is None else int(count)


def _per_row(values: Tensor, rows: Tensor) -> Tensor:
    """`values`, one for each of `rows`, with trailing axes so that it broadcasts against them."""
    if values.rank is None or rows.rank is None:
        ones = raw.Fill([raw.Rank(rows) - raw.Rank(values)], 1)
        return raw.Reshape(values, raw.ConcatV2([shape_of(values), ones], 0))
    for _ in range(rows.rank - values.rank):
        values = raw.ExpandDims(values, -1)
    return values


def _pick(segments: Tensor, ids: Tensor) -> Tensor:
    """Each id's row of `segments`, or zeros for a negative id."""
    rows = raw.GatherV2(segments, raw.Maximum(ids, 0), 0)
    return raw.SelectV2(_per_row(ids >= 0, rows), rows, scalar(0, rows))


def _scaled(kind: str, grad: Tensor, ids: Tensor) -> Tensor:
    """The gradient of a sum, mean or root-scaled sum with respect to the rows that went in."""
    if kind != "Sum":
        sizes = raw.Maximum(raw.UnsortedSegmentSum(ones_like(ids), ids, shape_of(grad)[0]), 1)
        sizes = _per_row(cast(sizes, grad.dtype), grad)
        grad = grad / (sizes if kind == "Mean" else raw.Sqrt(sizes))
    return raw.GatherV2(grad, ids, 0)


def _row_gradient(kind: str, op: Operation, grad: Tensor) -> Tensor:
    data, ids = op.inputs[:2]
    if kind == "Sum":
        return _pick(grad, ids)
    if kind == "Mean":
        return _scaled(kind, grad, ids)

    def around(values: Tensor, reduction: str) -> Tensor:
        return _pick(apply(f"UnsortedSegment{reduction}", values, ids, shape_of(grad)[0]), ids)

    if kind == "Prod":
        is_zero = raw.Equal(data, 0)
        zeros, nonzero = cast(is_zero, dtypes.int32), raw.SelectV2(is_zero, 1, data)
        others = raw.SelectV2(around(zeros, "Sum") > zeros, 0, around(nonzero, "Prod") / nonzero)
        return _pick(grad, ids) * conj(others)
    chosen = cast(raw.Equal(data, _pick(op.outputs[0], ids)), grad.dtype)
    return _pick(grad, ids) * chosen / raw.Maximum(around(chosen, "Sum"), 1)


class Segment(Op):
    """The ids are sorted, and the last one gives the number of segments."""

    signature = "data: T, segment_ids: Tindices -> output: T"
    attrs = "T: number; Tindices: index"

    def __init__(self, kind: str) -> None:
        self.type, self.kind = type(self).__name__ + kind, kind

    def shape(self, op: Operation) -> Dims:
        data, ids = (tensor.dims for tensor in op.inputs)
        shapes.with_rank(ids, 1)
        return data and (None, *data[1:])

    def kernel(self, op: Operation, data: Value, ids: Value, *unused: Value) -> Value:
        return _combine(self.kind, data, ids, _sorted_count(ids), int(self.kind == "Prod"))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [_row_gradient(self.kind, op, grad)] + [None] * (len(op.inputs) - 1)


class UnsortedSegment(Segment):
    signature = "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T"
    attrs = "T: number; Tindices: index; Tnumsegments: index = int32"

    def shape(self, op: Operation) -> Dims:
        data, ids, count = op.inputs[0].dims, op.inputs[1].dims, _static_count(op.inputs[2])
        if data is None or ids is None:
            return None
        shapes.merge(data[: len(ids)], ids)
        return (count, *data[len(ids) :])

    def kernel(self, op: Operation, data: Value, ids: Value, *count: Value) -> Value:
        dtype = op.outputs[0].dtype
        empty = dtype.min if self.kind == "Max" else dtype.max if self.kind == "Min" else int(self.kind == "Prod")
        return _combine(self.kind, data, ids, count[0].item(), empty)


class SparseSegment(Op):
    """A sorted segment reduction of the rows `data[indices]`."""

    attrs = "T: real; Tidx: index = int32"

    def __init__(self, kind: str, counted: bool) -> None:
        self.type, self.kind = f"SparseSegment{kind}{'WithNumSegments' * counted}", kind
        count = ", num_segments: Tnumsegments" * counted
        self.signature = f"data: T, indices: Tidx, segment_ids: int32{count} -> output: T"
        self.attrs += "; Tnumsegments: index = int32" * counted

    def shape(self, op: Operation) -> Dims:
        data, indices, ids, *count = op.inputs
        shapes.merge(shapes.with_rank(indices.dims, 1), ids.dims)
        return data.dims and (_static_count(count[0]) if count else None, *data.dims[1:])

    def kernel(self, op: Operation, data: Value, indices: Value, ids: Value, *count: Value) -> Value:
        if (indices < 0).any():
            raise ValueError(f"The index {indices.min()} is out of range [0, {len(data)})")
        needed = _sorted_count(ids)
        return _combine(self.kind, data[indices], ids, count[0].item() if count else needed, 0)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        data, indices, ids = op.inputs[:3]
        total = raw.UnsortedSegmentSum(_scaled(self.kind, grad, ids), indices, shape_of(data)[0])
        return [total] + [None] * (len(op.inputs) - 1)


class SparseSegmentGrad(Op):
    """Found in imported graphs. Our own gradients are built from gathers and sums."""

    signature = "grad: T, indices: Tidx, segment_ids: int32, output_dim0: int32 -> output: T"
    attrs = "T: floating; Tidx: index = int32"

    def __init__(self, kind: str) -> None:
        self.type, self.power = f"SparseSegment{kind}Grad", 1 if kind == "Mean" else 0.5

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        return dims and (_static_count(op.inputs[3]), *dims[1:])

    def kernel(self, op: Operation, grad: Value, indices: Value, ids: Value, count: Value) -> Value:
        if (indices < 0).any() or (ids < 0).any():
            raise ValueError(f"The index {min(indices.min(), ids.min())} is out of range [0, {count})")
        rows = (grad[ids].T / np.bincount(ids)[ids] ** self.power).T
        return _combine("Sum", rows, indices, count.item(), 0)


for _kind in ("Sum", "Prod", "Max", "Min"):
    register(Segment(_kind))
    register(UnsortedSegment(_kind))
register(Segment("Mean"))
for _kind in ("Sum", "Mean", "SqrtN"):
    register(SparseSegment(_kind, counted=False))
    register(SparseSegment(_kind, counted=True))
register(SparseSegmentGrad("Mean"))
register(SparseSegmentGrad("SqrtN"))
