"""Sparse tensors, as embeddings and feature columns use them."""

from __future__ import annotations

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, as_size, elementwise, items, product, vector
from eddyflow.exporting.onnx.rules.gathering import reduce_segments
from eddyflow.exporting.onnx.rules.registry import known, plain_rule, rule
from eddyflow.graph import Operation


def _flat_positions(indices: Array, shape: Array) -> Array:
    sizes = items(shape)
    return xp.sum(indices * vector([product(sizes[axis + 1 :]) for axis in range(len(sizes))]), 1)


def _ascending(keys: Array) -> Array:
    """The positions that sort the keys. Equal ones keep their order."""
    return xp.top_k(keys, keys.size, largest=False)[1]


@plain_rule("SparseToDense")
def _to_dense(indices: Array, shape: Array, values: Array, default: Array) -> Array:
    places = indices if indices.ndim == 2 else indices.reshape([-1, 1])
    return xp.scatter_nd(xp.full(items(shape), default), places, xp.broadcast_to(values, places.shape[:1]))


@plain_rule("SparseTensorDenseAdd")
def _add_sparse(indices: Array, values: Array, shape: Array, x: Array) -> Array:
    del shape  # It is that of `x`.
    return xp.scatter_nd(x, indices, values, "add")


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
    places = _flat_positions(indices, shape)
    return [xp.stack([places // product(new[axis + 1 :]) % size for axis, size in enumerate(new)], 1), xp.stack(new)]


@plain_rule("SparseReorder")
def _reorder(indices: Array, values: Array, shape: Array) -> list[Array]:
    order = _ascending(_flat_positions(indices, shape))
    return [xp.take(indices, order, 0), xp.take(values, order, 0)]


@plain_rule("SparseFillEmptyRows")
def _fill_rows(indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
    rows, *others = items(shape)
    is_empty = reduce_segments("add", xp.full(values.shape, 1, I64), indices[:, 0], rows) == 0
    added = xp.pad(xp.nonzero(is_empty), [(0, 0), (0, len(others))])
    indices, filled = xp.concatenate([indices, added]), xp.concatenate([values, xp.full(added.shape[:1], default)])
    order = _ascending(indices[:, 0])
    return [xp.take(indices, order, 0), xp.take(filled, order, 0), is_empty, _ascending(order)[: values.size]]


@plain_rule("SparseSlice")
def _slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> list[Array]:
    is_inside = xp.all((indices >= start) & (indices < start + size), 1)
    return [xp.compress(is_inside, indices - start), xp.compress(is_inside, values), xp.clip(shape - start, 0, size)]


@rule("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv")
def _with_dense(op: Operation, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    others = xp.gather_nd(xp.broadcast_to(dense, items(shape)), indices)
    return elementwise(op.type.removeprefix("SparseDenseCwise"), values, others)


@rule("SparseReduceSum")
def _sum(op: Operation, indices: Array, values: Array, shape: Array, axes: Array) -> Array:
    dense = xp.scatter_nd(xp.zeros(items(shape), values.dtype), indices, values, "add")
    return xp.sum(dense, known(axes, "its axes").ravel().tolist(), keepdims=op.attrs["keep_dims"])
