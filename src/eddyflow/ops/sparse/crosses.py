"""Every combination of one feature from each of several columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce

from eddyflow.graph import Operation, Value, register
from eddyflow.ops.sparse.coordinates import SparseResult, from_rows, rows_of
from eddyflow.ops.text.hashing import combined, fingerprint

_COLUMNS = "indices: N*int64, values: sparse_types, shapes: N*int64, dense_inputs: dense_types"
_TYPES = "sparse_types: list(type); dense_types: list(type)"


def _as_text(feature: bytes | int) -> bytes:
    return feature if isinstance(feature, bytes) else b"%d" % feature


def _joined(separator: bytes, features: tuple[Value, ...]) -> bytes:
    return separator.join(map(_as_text, features))


@register
class SparseCross(SparseResult):
    signature = f"{_COLUMNS} -> output_indices: int64, output_values: out_type, output_shape: int64"
    attrs = f"hashed_output: bool; num_buckets: int; hash_key: int; {_TYPES}; out_type: type; internal_type: type"
    differentiable = False

    def rank(self, op: Operation) -> int:
        return 2

    def _crossed(self, op: Operation, features: tuple[Value, ...]) -> Value:
        if not op.attrs["hashed_output"]:
            return _joined(b"_X_", features)
        numbers = (fingerprint(item) if isinstance(item, bytes) else item for item in features)
        return reduce(combined, numbers, op.attrs["hash_key"]) % (op.attrs["num_buckets"] or 2**63 - 1)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return self.combinations(op, inputs, partial(self._crossed, op))

    def combinations(
        self, op: Operation, inputs: Sequence[Value], cross: Callable[[tuple[Value, ...]], Value]
    ) -> Value:
        count = op.attrs["N"]
        sparse_shapes, dense = inputs[2 * count : 3 * count], inputs[3 * count :]
        dims = [shape.tolist() for shape in sparse_shapes] + [list(matrix.shape) for matrix in dense]
        if any(len(each) != 2 or each[0] != dims[0][0] for each in dims):
            raise ValueError(f"The columns must be matrices with one number of rows, but have shapes {dims}")
        columns = [rows_of(*pair) for pair in zip(inputs[:count], inputs[count:])]
        columns += [{(row,): items for row, items in enumerate(matrix.tolist())} for matrix in dense]
        rows = {
            key: [cross(features) for features in itertools.product(*(c.get(key, ()) for c in columns))]
            for key in columns[0]
        }
        return from_rows(rows, dims[0][:1], op.outputs[1].dtype.numpy)


@register
class SparseCrossV2(SparseCross):
    signature = f"{_COLUMNS}, sep: string -> output_indices: int64, output_values: string, output_shape: int64"
    attrs = _TYPES

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return self.combinations(op, inputs[:-1], partial(_joined, inputs[-1].item()))
