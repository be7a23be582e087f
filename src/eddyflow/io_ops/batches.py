"""Putting values together into batches, and taking batches apart, for queues, parsers and datasets.

A *column* holds one value for each of several elements. It is an array whose first axis counts the elements, or, if
the values may differ in shape, a list of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Value, errors

Column = np.ndarray | list[Value]


def blank(dtype: np.dtype) -> bytes | int:
    return b"" if dtype.kind == "O" else 0


def frozen(value: Value) -> Value:
    """A value that is safe to keep: neither its producer nor a later consumer can write to it."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.copy()
        value.flags.writeable = False
    return value


def frozen_element(element: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(map(frozen, element))


def _holds_objects(column: np.ndarray) -> bool:
    """Whether each row is one Python object, such as a dataset, which travels outside any array."""
    return column.dtype.kind == "O" and column.ndim == 1 and len(column) > 0 and type(column[0]) is not bytes


def row(column: Column, index: int) -> Value:
    return column[index] if isinstance(column, list) or _holds_objects(column) else column[index, ...]


def rows(column: Column) -> list[Value]:
    if isinstance(column, list):
        return column
    if column.ndim > 1 or _holds_objects(column):
        return list(column)
    return [column[index, ...] for index in range(len(column))]


def row_count(columns: Sequence[np.ndarray]) -> int:
    lengths = {np.shape(value)[:1] for value in columns}
    if len(lengths) != 1 or () in lengths:
        raise ValueError(
            "Each component needs a leading batch axis, of one size for all, but their shapes are "
            f"{[np.shape(value) for value in columns]}"
        )
    return len(columns[0])


def is_uniform(column: Column) -> bool:
    """Whether the values are arrays of one shape."""
    if isinstance(column, np.ndarray):
        return True
    return isinstance(column[0], np.ndarray) and len({value.shape for value in column}) == 1


def stacked(column: Column | tuple[Value, ...]) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    first = column[0]
    if not isinstance(first, np.ndarray):
        return np.fromiter(column, object, len(column))
    for number, value in enumerate(column):
        if value.shape != first.shape:
            raise ValueError(
                f"Cannot batch tensors with different shapes. First element had shape {list(first.shape)} "
                f"and element {number} had shape {list(value.shape)}."
            )
    if len(column) == 1:
        return first[None]
    if first.ndim:
        return np.concatenate(column).reshape(len(column), *first.shape)
    return np.fromiter([value[()] for value in column], first.dtype, len(column))


def padded(column: Column | tuple[Value, ...], sizes: Sequence[int | None], padding: Any) -> np.ndarray:
    """The values stacked, each filled out to `sizes`, where a missing or negative size means the largest."""
    found = [column.shape[1:]] if isinstance(column, np.ndarray) else [value.shape for value in column]
    if set(map(len, found)) != {len(sizes)}:
        raise ValueError(f"All elements in a batch must have the rank of the padded shape {list(sizes)}")
    largest = [max(extents) for extents in zip(*found)]
    shape = tuple(most if size is None or size < 0 else size for size, most in zip(sizes, largest))
    if any(most > size for most, size in zip(largest, shape)):
        raise errors.DataLossError.of(f"Attempted to pad to {list(shape)}, a smaller size than the input element.")
    if set(found) == {shape}:
        return stacked(column)
    batch = np.full((len(column), *shape), padding, column[0].dtype)
    if isinstance(column, np.ndarray):
        batch[tuple(slice(size) for size in column.shape)] = column
    elif {each[1:] for each in found} == {shape[1:]}:
        for number, value in enumerate(column):
            batch[number, : len(value)] = value
    else:
        for number, value in enumerate(column):
            batch[number][tuple(map(slice, value.shape))] = value
    return batch


def split(joined: np.ndarray, lengths: np.ndarray | list[int]) -> list[np.ndarray]:
    """Consecutive pieces of the given lengths."""
    ends = list(itertools.accumulate(lengths if isinstance(lengths, list) else lengths.tolist()))
    return [joined[start:end] for start, end in zip([0, *ends], ends)]


def ranges(lengths: np.ndarray) -> list[np.ndarray]:
    """For each length, the indices of a sparse vector that is full."""
    longest = np.arange(lengths.max(initial=0))[:, None]
    return [longest[:length] for length in lengths.tolist()]


def coordinates(lengths: np.ndarray) -> np.ndarray:
    """The [row, place] of each item of rows that have the given lengths."""
    owners = np.arange(len(lengths)).repeat(lengths)
    found = np.empty((len(owners), 2), np.int64)
    found[:, 0] = owners
    found[:, 1] = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    return found
