"""The buffer of a shuffle."""

from __future__ import annotations

import numpy as np

from eddyflow.data.blocks import Block, bytes_of
from eddyflow.io_ops import batches
from eddyflow.io_ops.batches import Column

_MOST_SMALL_BYTES = 4096


class Pool:
    """Elements at numbered places. Small values of one shape lie in the rows of an array, and others are objects."""

    def __init__(self) -> None:
        self.stores: list[np.ndarray] = []
        self.is_boxed: list[bool] = []
        self.free: list[int] = []
        self.capacity = 0

    def add(self, block: Block) -> list[int]:
        """Gives the elements' places."""
        if not self.stores:
            self.is_boxed = [isinstance(each, list) or each[:1].nbytes > _MOST_SMALL_BYTES for each in block.columns]
            self.stores = [
                np.empty(0, object) if boxed else np.asarray(column[:0])
                for column, boxed in zip(block.columns, self.is_boxed)
            ]
        if len(self.free) < block.count:
            self._grow(max(block.count, self.capacity // 2))
        places = self.free[-block.count :]
        del self.free[-block.count :]
        indices = np.array(places)
        for number, column in enumerate(block.columns):
            store = self.stores[number]
            if not self.is_boxed[number] and (isinstance(column, list) or column.shape[1:] != store.shape[1:]):
                self.stores[number], self.is_boxed[number] = _boxed(store), True
            self.stores[number][indices] = _boxed(column) if self.is_boxed[number] else column
        return places

    def remove(self, places: list[int]) -> Block:
        indices, columns = np.array(places), []
        for store, boxed in zip(self.stores, self.is_boxed):
            taken = store.take(indices, 0)
            columns.append(taken.tolist() if boxed else taken)
            if store.dtype.kind == "O":
                store[indices] = b""  # So that the values are freed.
        self.free += places
        return Block(len(places), columns)

    def _grow(self, more: int) -> None:
        self.stores = [
            np.concatenate([store, np.full((more, *store.shape[1:]), batches.blank(store.dtype), store.dtype)])
            for store in self.stores
        ]
        self.free += range(self.capacity, self.capacity + more)
        self.capacity += more


def _boxed(column: Column) -> np.ndarray:
    """Large views are copied, since each would keep its whole block in memory."""
    values = batches.rows(column)
    if isinstance(values[0], np.ndarray) and bytes_of(values[0]) > _MOST_SMALL_BYTES:
        values = [value if value.base is None else value.copy() for value in values]
    return np.fromiter(values, object, len(values))
