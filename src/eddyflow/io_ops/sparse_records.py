"""Sparse tensors as three strings or variants each, so that queues and datasets can batch them."""

from __future__ import annotations

import numpy as np

from eddyflow.formats import protos, tensors
from eddyflow.graph import Dims, Op, Operation, Value, dtypes, register
from eddyflow.io_ops import batches
from eddyflow.io_ops.files import parsed
from eddyflow.ops.sparse.coordinates import SparseResult, check_bounds, row_major


def packed_sparse(indices: Value, values: Value, shape: Value) -> np.ndarray:
    """The variant form: a vector that holds the three arrays themselves."""
    return np.fromiter([indices, values, shape], object, 3)


def sparse_rows(indices: Value, values: Value, shape: Value) -> list[tuple[Value, Value, Value]]:
    """The slices along the first axis."""
    check_bounds(indices, values, shape)
    order, lengths = np.argsort(indices[:, 0], kind="stable"), np.bincount(indices[:, 0], minlength=shape[0])
    parts = batches.split(indices[order, 1:], lengths), batches.split(values[order], lengths)
    return [(*row, shape[1:]) for row in zip(*parts)]


def _serialized(op: Operation, *parts: Value) -> np.ndarray:
    if op.attrs["out_type"] is dtypes.variant:
        return packed_sparse(*map(batches.frozen, parts))
    return np.array([tensors.tensor_proto(part).SerializeToString() for part in parts], object)


def _deserialized(parts: np.ndarray) -> list[Value]:
    if not isinstance(parts[0], bytes):
        return parts.tolist()
    arrays = [tensors.tensor_value(parsed(protos.TensorProto, part)) for part in parts]
    check_bounds(*arrays)
    return arrays


@register
class SerializeSparse(Op):
    signature = "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type"
    attrs = "out_type: type = string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        if op.attrs["out_type"] not in (dtypes.string, dtypes.variant):
            raise TypeError("out_type must be tf.string or tf.variant")
        return (3,) if op.type == "SerializeSparse" else (None, 3)

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        return _serialized(op, indices, values, shape)


@register
class SerializeManySparse(SerializeSparse):
    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        rows = [_serialized(op, *row) for row in sparse_rows(indices, values, shape)]
        return np.stack(rows) if rows else np.empty((0, 3), object)


@register
class DeserializeManySparse(SparseResult):
    """Stacks the members along new leading axes, in a shape that fits them all."""

    signature = "serialized_sparse: string -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"
    differentiable = False

    def rank(self, op: Operation) -> None:
        return None

    def kernel(self, op: Operation, texts: Value) -> Value:
        if texts.shape[-1:] != (3,) or not texts.size:
            raise ValueError(f"Expected one or more rows of three parts, but got shape {texts.shape}")
        all_indices, all_values, sizes = zip(*map(_deserialized, texts.reshape(-1, 3)))
        for dtype in {values.dtype for values in all_values} - {op.attrs["dtype"].numpy}:
            raise ValueError(f"Expected values of type {op.attrs['dtype'].name}, but got {dtype}")
        if texts.ndim == 1 and not isinstance(texts[0], bytes):
            return all_indices[0], all_values[0], sizes[0]
        if len(set(map(len, sizes))) > 1:
            raise ValueError(f"Inconsistent rank across SparseTensors: {sorted(set(map(len, sizes)))}")
        outer = texts.shape[:-1]
        places = np.indices(outer).reshape(len(outer), len(sizes)).T.repeat(list(map(len, all_values)), 0)
        indices, values = np.hstack([places, np.concatenate(all_indices)]), np.concatenate(all_values)
        order = row_major(indices) if isinstance(texts.flat[0], bytes) else slice(None)
        return indices[order], values[order], [*outer, *batches.stacked(sizes).max(0)]


@register
class DeserializeSparse(DeserializeManySparse):
    signature = DeserializeManySparse.signature.replace("string", "Tserialized")
    attrs = "Tserialized: type = string"
