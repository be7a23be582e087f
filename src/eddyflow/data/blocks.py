"""Blocks: some consecutive elements of a dataset, held as one column for each component."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eddyflow.graph import Value
from eddyflow.io_ops import batches
from eddyflow.io_ops.batches import Column

Element = tuple[Value, ...]
_SAMPLES = 4  # How many values of a column show how large its values are.


@dataclass(slots=True, eq=False)
class Block:
    """It is never empty, and nobody writes to its columns."""

    count: int
    columns: Sequence[Column]

    @classmethod
    def of_element(cls, element: Sequence[Value]) -> Block:
        return cls(1, [[value] for value in element])

    @classmethod
    def of_elements(cls, elements: Sequence[Element]) -> Block:
        return cls(len(elements), list(map(list, zip(*elements))))

    @classmethod
    def joined(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        columns = [_joined(parts) for parts in zip(*(block.columns for block in blocks))]
        return cls(sum(block.count for block in blocks), columns)

    def part(self, start: int, stop: int | None = None, step: int = 1) -> Block:
        chosen = slice(start, stop, step)
        return Block(len(range(self.count)[chosen]), [column[chosen] for column in self.columns])

    def picked(self, places: np.ndarray) -> Block:
        return Block(len(places), [picked(column, places) for column in self.columns])

    def first(self) -> Element:
        return tuple([batches.row(column, 0) for column in self.columns])

    def elements(self) -> list[Element]:
        return list(zip(*map(batches.rows, self.columns))) or [()] * self.count

    def bytes_per_element(self) -> int:
        """An estimate, for keeping blocks to a modest size."""
        return sum(map(_bytes_per_value, self.columns))


def picked(column: Column, places: np.ndarray) -> Column:
    return [column[place] for place in places.tolist()] if isinstance(column, list) else column.take(places, 0)


def _joined(parts: Sequence[Column]) -> Column:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if arrays:
        shape = arrays[0].shape[1:]
        listed = (value for part in parts if isinstance(part, list) for value in part)
        if all(part.shape[1:] == shape for part in arrays) and all(np.shape(value) == shape for value in listed):
            return np.concatenate(list(map(batches.stacked, parts)))
    return list(itertools.chain.from_iterable(map(batches.rows, parts)))


def _bytes_per_value(column: Column) -> int:
    if isinstance(column, np.ndarray) and column.dtype.kind != "O":
        return column.nbytes // len(column)
    return max(map(bytes_of, column[:_SAMPLES]))


def bytes_of(value: Value) -> int:
    if isinstance(value, bytes):
        return len(value)
    if not isinstance(value, np.ndarray):
        return 0
    if value.dtype.kind == "O" and value.size:
        return value.nbytes + value.size * max(map(bytes_of, value.flat[:_SAMPLES]))
    return value.nbytes
