"""Checking, ordering and matching the rows of coordinates that sparse ops share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, shapes


def check_bounds(indices: Value, values: Value, shape: Value) -> None:
    if indices.ndim != 2 or values.shape != indices.shape[:1] or np.shape(shape) != indices.shape[1:]:
        raise ValueError(
            f"Indices of shape {indices.shape} and values of shape {values.shape} do not make a sparse "
            f"tensor of shape {np.asarray(shape).tolist()}"
        )
    if indices.size and (indices.min() < 0 or any(column.max() >= size for column, size in zip(indices.T, shape))):
        row = ((indices < 0) | (indices >= shape)).any(1).argmax()
        raise ValueError(
            f"indices[{row}] = {indices[row].tolist()} is out of bounds: need 0 <= index < {np.asarray(shape).tolist()}"
        )


def check_order(indices: Value) -> None:
    """Refuse rows that are repeated or not in row-major order."""
    if len(indices) < 2:
        return
    steps = np.diff(indices, axis=0)
    first_change = steps[np.arange(len(steps)), (steps != 0).argmax(1)]
    if (first_change <= 0).any():
        row = (first_change <= 0).argmax()
        fault = "repeated" if first_change[row] == 0 else "out of order. Use tf.sparse.reorder"
        raise ValueError(f"indices[{row + 1}] = {indices[row + 1].tolist()} is {fault}")


def row_major(indices: Value) -> Value:
    """The stable permutation that sorts the rows."""
    return np.lexsort(indices.T[::-1]) if indices.shape[1] else np.arange(len(indices))


def grouped(indices: Value) -> tuple[Value, Value]:
    """The distinct rows in order, and the position among them of each row."""
    order = row_major(indices)
    ordered, is_new, groups = indices[order], np.ones(len(indices), bool), np.empty(len(indices), np.intp)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    groups[order] = is_new.cumsum() - 1
    return ordered[is_new], groups


def values_at(wanted: Value, indices: Value, values: Value) -> Value:
    """The elements of a sparse tensor at the rows `wanted`, with zero where it has none."""
    distinct, groups = grouped(np.concatenate([indices, wanted]))
    table = np.zeros(len(distinct), values.dtype)
    table[groups[: len(indices)]] = values
    return table[groups[len(indices) :]]


def rows_of(indices: Value, values: Value) -> dict[tuple[int, ...], list[Value]]:
    """The values along the last axis, under the coordinates of the other axes."""
    rows: dict[tuple[int, ...], list[Value]] = {}
    for index, value in zip(indices.tolist(), values.tolist()):
        rows.setdefault(tuple(index[:-1]), []).append(value)
    return rows


def from_rows(rows: dict[tuple[int, ...], list[Value]], outer: Sequence[int], dtype: np.dtype) -> tuple[Value, ...]:
    """A sparse tensor with each of `rows` packed to the left of its last axis."""
    ordered = sorted(rows.items())
    indices = np.array([(*key, position) for key, row in ordered for position in range(len(row))], np.int64)
    values = np.array([value for _, row in ordered for value in row], dtype)
    return indices.reshape(len(values), len(outer) + 1), values, [*outer, max(map(len, rows.values()), default=0)]


class SparseResult(Op):
    """An op whose first outputs are coordinates, values and perhaps a shape, with any number of elements."""

    def rank(self, op: Operation) -> int | None:
        return shapes.with_rank(op.inputs[0].dims, 2)[1]

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rank = self.rank(op)
        return [(None, rank), (None,), (rank,)][: len(op.outputs)]
