"""A ragged tensor, or each of its rows, as one variant, so that datasets can batch them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register
from eddyflow.io_ops import batches


@dataclass(eq=False)
class PackedRagged:
    splits: Sequence[np.ndarray]  # Outermost first. With none, the tensor is dense.
    values: np.ndarray

    def part(self, start: int, stop: int) -> PackedRagged:
        splits = []
        for level in self.splits:
            splits.append(level[start : stop + 1] - level[start])
            start, stop = level[start], level[stop]
        return PackedRagged(splits, self.values[start:stop])

    @property
    def row_count(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)


def _splits_of(lengths: Any) -> np.ndarray:
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


@register
class RaggedTensorToVariant(Op):
    signature = "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: Tvalues -> encoded_ragged: variant"
    attrs = "Tsplits: index = int64; batched_input: bool"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (None,) if op.attrs["batched_input"] else ()

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        *splits, values = batches.frozen_element(inputs)
        if not op.attrs["batched_input"]:
            return PackedRagged(splits, values)
        bounds, inner = splits[0].tolist(), PackedRagged(splits[1:], values)
        return np.fromiter(map(inner.part, bounds, bounds[1:]), object, len(bounds) - 1)


@register
class RaggedTensorFromVariant(Op):
    """Each axis of the input becomes a further ragged axis."""

    signature = (
        "encoded_ragged: variant -> output_nested_splits: output_ragged_rank*Tsplits, output_dense_values: Tvalues"
    )
    attrs = "input_ragged_rank: int; Tsplits: index = int64"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [*[(None,)] * op.attrs["output_ragged_rank"], None]

    def kernel(self, op: Operation, encoded: Value) -> list[Value]:
        array = np.asarray(encoded)
        members, inner_rank = array.ravel().tolist(), op.attrs["output_ragged_rank"] - array.ndim
        if not all(isinstance(each, PackedRagged) and len(each.splits) == inner_rank for each in members):
            raise ValueError(f"Expected ragged tensors of ragged rank {inner_rank}")
        if not array.ndim:
            return [*members[0].splits, members[0].values]
        uniform = [np.arange(np.prod(array.shape[:axis]) + 1) * array.shape[axis] for axis in range(1, array.ndim)]
        inner = [
            _splits_of([length for each in members for length in np.diff(each.splits[level])])
            for level in range(inner_rank)
        ]
        values = np.concatenate([each.values for each in members]) if members else np.zeros(0)
        return [*uniform, _splits_of([each.row_count for each in members]), *inner, values]
