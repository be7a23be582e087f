"""Sparse tensors as three strings each, so that queues and datasets can batch them."""

from __future__ import annotations

import numpy as np

from eddyflow.formats import protos, tensors
from eddyflow.graph import Dims, Op, Operation, Value, register
from eddyflow.io_ops.files import parsed
from eddyflow.ops.sparse.coordinates import SparseResult, check_bounds, row_major


def _serialized(*parts: Value) -> list[bytes]:
    return [tensors.tensor_proto(part).SerializeToString() for part in parts]


@register
class SerializeSparse(Op):
    signature = "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type"
    attrs = "out_type: type = string"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        if op.attrs["out_type"].kind != "S":
            raise TypeError("Only out_type=tf.string is supported")
        return (3,) if op.type == "SerializeSparse" else (None, 3)

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        return _serialized(indices, values, shape)


@register
class SerializeManySparse(SerializeSparse):
    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        check_bounds(indices, values, shape)
        members = (indices[:, 0] == row for row in range(shape[0]))
        rows = [_serialized(indices[chosen, 1:], values[chosen], shape[1:]) for chosen in members]
        return np.array(rows, object).reshape(shape[0], 3)


@register
class DeserializeManySparse(SparseResult):
    """Stacks the members along new leading axes, in a shape that fits them all."""

    signature = "serialized_sparse: string -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"
    differentiable = False

    def rank(self, op: Operation) -> None:
        return None

    def kernel(self, op: Operation, texts: Value) -> Value:
        if texts.shape[-1:] != (3,) or not texts.size:
            raise ValueError(f"Expected one or more rows of three strings, but got shape {texts.shape}")
        members = []
        for place in np.ndindex(texts.shape[:-1]):
            indices, values, shape = (tensors.tensor_value(parsed(protos.TensorProto, part)) for part in texts[place])
            check_bounds(indices, values, shape)
            if values.dtype != op.attrs["dtype"].numpy:
                raise ValueError(f"Expected values of type {op.attrs['dtype'].name}, but got {values.dtype}")
            members.append((np.hstack([np.tile(np.array(place, np.int64), (len(values), 1)), indices]), values, shape))
        all_indices, all_values, sizes = zip(*members)
        indices = np.concatenate(all_indices)
        order = row_major(indices)
        return indices[order], np.concatenate(all_values)[order], [*texts.shape[:-1], *np.max(sizes, 0)]


@register
class DeserializeSparse(DeserializeManySparse):
    signature = DeserializeManySparse.signature.replace("string", "Tserialized")
    attrs = "Tserialized: type = string"
