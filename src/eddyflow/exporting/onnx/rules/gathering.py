"""Gathers, scatters and segments."""

from __future__ import annotations

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, Size, as_size, items
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.rules.registry import known_axis, plain_rule, rule
from eddyflow.graph import Operation

_REDUCTIONS = {"Update": "none", "Add": "add", "Sub": "add", "Mul": "mul", "Div": "mul", "Min": "min", "Max": "max"}
_BY_SEGMENT = {"Sum": "add", "Mean": "add", "SqrtN": "add", "Prod": "mul", "Min": "min", "Max": "max"}


@rule("GatherV2 Gather ResourceGather")
def _gather(op: Operation, x: Array, indices: Array, axis: Array | None = None) -> Array:
    batch = op.attrs.get("batch_dims", 0)
    batch = batch + indices.ndim if batch < 0 else batch
    along = batch if axis is None else known_axis(axis) % x.ndim
    if not batch:
        return xp.take(x, indices, along)
    picked = xp.gather_nd(xp.moveaxis(x, along, batch), xp.expand_dims(indices, -1), batch)
    between = range(indices.ndim, indices.ndim + along - batch)  # The axes of `x` from `batch` up to `along`.
    return xp.transpose(
        picked, [*range(batch), *between, *range(batch, indices.ndim), *range(between.stop, picked.ndim)]
    )


plain_rule("GatherNd ResourceGatherNd")(xp.gather_nd)


def _combined(kind: str, x: Array, indices: Array, updates: Array) -> Array:
    if kind == "Div" and x.dtype.kind != "f":
        raise Unexportable("it divides integers in place")
    if kind in ("Sub", "Div"):
        updates = -updates if kind == "Sub" else 1 / updates
    return xp.scatter_nd(x, indices, updates, _REDUCTIONS[kind])


@rule(" ".join(f"{start}Scatter{kind}" for start in ("", "Resource") for kind in _REDUCTIONS))
def _scatter_rows(op: Operation, x: Array, indices: Array, updates: Array) -> Array:
    updates = xp.broadcast_to(updates, indices.shape + x.shape[1:])
    return _combined(op.type.partition("Scatter")[2], x, xp.expand_dims(indices, -1), updates)


@rule(" ".join(start + kind for start in ("ScatterNd", "ResourceScatterNd", "TensorScatter") for kind in _REDUCTIONS))
def _scatter_entries(op: Operation, x: Array, indices: Array, updates: Array) -> Array:
    return _combined(op.type.partition("Scatter")[2].removeprefix("Nd"), x, indices, updates)


@plain_rule("ScatterNdNonAliasingAdd")
def _add_entries(x: Array, indices: Array, updates: Array) -> Array:
    return xp.scatter_nd(x, indices, updates, "add")


@plain_rule("ScatterNd")
def _scatter_new(indices: Array, updates: Array, shape: Array) -> Array:
    return _add_entries(xp.zeros(items(shape), updates.dtype), indices, updates)


@rule("OneHot")
def _one_hot(op: Operation, indices: Array, depth: Array, on: Array, off: Array) -> Array:
    hot = xp.expand_dims(xp.asarray(indices, I64), -1) == xp.arange(as_size(depth))
    return xp.moveaxis(xp.where(hot, on, off), -1, op.attrs["axis"])


plain_rule("Where")(xp.nonzero)


@rule("DynamicPartition")
def _partition(op: Operation, x: Array, labels: Array) -> list[Array]:
    rows = x.reshape([labels.size, *x.shape[labels.ndim :]])
    return [xp.compress(xp.flat(labels) == label, rows) for label in range(op.attrs["num_partitions"])]


def count_of_ids(ids: Array) -> Size:
    """One more than the largest, or 0 if there is none."""
    return as_size(xp.max(xp.concatenate([xp.flat(xp.asarray(ids, I64)), np.array([-1])])) + 1)


@plain_rule("DynamicStitch ParallelDynamicStitch")
def _stitch(*inputs: Array) -> Array:
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    tail = parts[0].shape[indices[0].ndim :]
    result = xp.zeros([count_of_ids(xp.concatenate(list(map(xp.flat, indices)))), *tail], parts[0].dtype)
    for places, part in zip(indices, parts):
        result = xp.scatter(result, places, part)
    return result


def _neutral(reduction: str, dtype: np.dtype) -> float:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.max if reduction == "min" else limits.min


def reduce_segments(reduction: str, x: Array, ids: Array, count: Size) -> Array:
    """Rows with an id outside the range are dropped."""
    ids = xp.asarray(ids, I64)
    start = xp.full([count + 1, *x.shape[ids.ndim :]], _neutral(reduction, x.dtype), x.dtype)
    return xp.scatter(start, xp.where((ids < 0) | (ids >= count), count, ids), x, reduction)[:-1]


@rule("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax")
def _unsorted_segments(op: Operation, x: Array, ids: Array, count: Array) -> Array:
    return reduce_segments(_BY_SEGMENT[op.type.partition("Segment")[2]], x, ids, as_size(count))


@rule("SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax")
def _segments(op: Operation, x: Array, ids: Array, count: Array | None = None) -> Array:
    kind = op.type.removesuffix("WithNumSegments").partition("Segment")[2]
    length = count_of_ids(ids) if count is None else as_size(count)
    result = reduce_segments(_BY_SEGMENT[kind], x, ids, length)
    members = xp.expand_dims(reduce_segments("add", xp.full(ids.shape, 1, x.dtype), ids, length), range(1, x.ndim))
    if kind in ("Min", "Max"):
        return xp.where(members == 0, 0, result)
    if kind in ("Mean", "SqrtN"):
        divisor = xp.maximum(members, 1)
        return result / (divisor if kind == "Mean" else xp.sqrt(divisor))
    return result


@rule(" ".join(f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ("", "WithNumSegments")))
def _sparse_segments(op: Operation, x: Array, indices: Array, ids: Array, count: Array | None = None) -> Array:
    return _segments(op, xp.take(x, indices, 0), ids, count)
