"""Gathers, scatters, segments, and the sparse ops that are made of them."""

from __future__ import annotations

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, Size, as_size, constant, items, product
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.rules.registry import known, known_axis, plain_rule, rule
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


@plain_rule("SparseToDense")
def _to_dense(indices: Array, shape: Array, values: Array, default: Array) -> Array:
    places = indices if indices.ndim == 2 else indices.reshape([-1, 1])
    return xp.scatter_nd(xp.full(items(shape), default), places, xp.broadcast_to(values, places.shape[:1]))


@plain_rule("SparseTensorDenseAdd")
def _add_sparse(indices: Array, values: Array, shape: Array, x: Array) -> Array:
    del shape  # It is that of `x`.
    return _add_entries(x, indices, values)


@rule("SparseTensorDenseMatMul")
def _sparse_product(op: Operation, indices: Array, values: Array, shape: Array, b: Array) -> Array:
    row = int(op.attrs["adjoint_a"])
    picked = xp.take(xp.transpose(b) if op.attrs["adjoint_b"] else b, indices[:, 1 - row], 0)
    return reduce_segments("add", picked * values[:, None], indices[:, row], items(shape)[row])


@plain_rule("SparseReshape")
def _reshape_sparse(indices: Array, shape: Array, new_shape: Array) -> list[Array]:
    old, given = items(shape), items(new_shape)
    rest = product(old) // xp.maximum(-product(given), 1)
    new = [as_size(xp.where(size == -1, rest, size)) for size in given]
    places = sum((indices[:, axis] * product(old[axis + 1 :]) for axis in range(len(old))), constant(0, I64))
    return [xp.stack([places // product(new[axis + 1 :]) % size for axis, size in enumerate(new)], 1), xp.stack(new)]


@plain_rule("MatrixDiagV2")
def _diagonal_matrix(x: Array, offsets: Array, rows: Array, columns: Array, padding: Array) -> Array:
    if known(offsets, "k").any() or known(rows, "num_rows") != -1 or known(columns, "num_cols") != -1:
        raise Unexportable("only the main diagonal of a square matrix is supported")
    places = xp.arange(x.size_at(-1))
    return xp.where(places[:, None] == places, x[..., None], padding)


@plain_rule("MatrixDiagPartV2")
def _diagonal_part(x: Array, offsets: Array, padding: Array) -> Array:
    del padding  # One diagonal needs none.
    if np.ptp(known(offsets, "k")):
        raise Unexportable("only one diagonal is supported")
    offset = int(known(offsets, "k").flat[0])
    part = x[..., max(-offset, 0) :, max(offset, 0) :]
    places = xp.arange(as_size(xp.minimum(*part.shape[-2:]))) * (part.size_at(-1) + 1)
    return xp.take(part.reshape([*part.shape[:-2], product(part.shape[-2:])]), places, -1)


@plain_rule("MatrixSetDiagV2")
def _set_diagonal(x: Array, diagonal: Array, offsets: Array) -> Array:
    if known(offsets, "k").any():
        raise Unexportable("only the main diagonal is supported")
    rows = xp.arange(x.size_at(-2))
    by_row = xp.take(diagonal, xp.minimum(rows, diagonal.size_at(-1) - 1), -1)
    return xp.where(rows[:, None] == xp.arange(x.size_at(-1)), by_row[..., None], x)
