"""Cursors that make batches and windows, or take batches apart."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import (
    Elements,
    ElementWise,
    Scope,
    Transformer,
    is_element_error,
    open_cursor,
    reads,
)
from eddyflow.data.effects import Effects
from eddyflow.graph import Value
from eddyflow.io_ops import batches
from eddyflow.io_ops.sparse_records import packed_sparse

_MOST_AT_ONCE = 1024


@reads(nodes.Batch)
class BatchCursor(Transformer):
    """An error costs the elements that were gathered before it."""

    def __init__(self, node: nodes.Batch, scope: Scope) -> None:
        super().__init__(node, scope)
        self.gathered: list[Block] = []
        self.count = 0

    def produce(self, wanted: int) -> Block | None:
        size = self.node.size
        try:
            if wanted > 1 and not self.count and (several := self._several(wanted)):
                return several
            while self.count < size and (block := self.source.read(size - self.count)) is not None:
                self.count += block.count
                self.gathered.append(block)
        except Exception as error:
            if is_element_error(error):
                left, self.gathered, self.count = size - self.count - 1, [], 0
                self.give_up(left)
            raise
        gathered, count, self.gathered, self.count = self.gathered, self.count, [], 0
        if count < (size if self.node.drops_remainder else 1):
            return None
        return Block.of_element(self.merged(Block.joined(gathered)))

    def _several(self, wanted: int) -> Block | None:
        """Small batches are only another view of a block's rows."""
        size = self.node.size
        if type(self).merged is not BatchCursor.merged or self.node.effects is not Effects.NONE:
            return None
        if (block := self.source.peek(min(wanted * size, max(size, _MOST_AT_ONCE)))) is None or block.count < size:
            return None
        if not all(isinstance(column, np.ndarray) for column in block.columns):
            return None
        count = block.count // size
        whole: Any = self.source.read(count * size)
        return Block(count, [column.reshape(count, size, *column.shape[1:]) for column in whole.columns])

    def give_up(self, left: int) -> None:
        """After an error, with `left` elements of the batch not yet read."""

    def merged(self, block: Block) -> list[Value]:
        return list(map(batches.stacked, block.columns))


@reads(nodes.MapAndBatch)
class MapAndBatchCursor(BatchCursor):
    def give_up(self, left: int) -> None:
        source: Any = self.source
        if not source.calls.has_failed:
            return
        while left:
            try:
                block = source.read(left)
            except Exception as error:
                if not is_element_error(error):
                    raise
                if not source.calls.has_failed:
                    return
                left -= 1
            else:
                left = 0 if block is None else left - block.count


@reads(nodes.PaddedBatch)
class PaddedBatchCursor(BatchCursor):
    def merged(self, block: Block) -> list[Value]:
        return list(map(batches.padded, block.columns, self.node.shapes, self.node.paddings))


@reads(nodes.SparseBatch)
class SparseBatchCursor(BatchCursor):
    def merged(self, block: Block) -> list[Value]:
        rows = batches.rows(block.columns[0])
        present = batches.padded([np.ones(row.shape, bool) for row in rows], self.node.row_shape, False)
        values = np.concatenate([row.ravel() for row in rows])
        return [packed_sparse(np.argwhere(present), values, np.array(present.shape))]


@reads(nodes.Unbatch)
class UnbatchCursor(Transformer):
    def produce(self, wanted: int) -> Block | None:
        del wanted  # The rest of a batch is kept.
        while (element := self.source.read_element()) is not None:
            if count := batches.row_count(element):
                return Block(count, element)
            self.scope.caller.poll()
        return None


@reads(nodes.Window)
class WindowCursor(ElementWise):
    """An error takes the place of its element, and so fails the windows that would have held that."""

    def __init__(self, node: nodes.Window, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source = Elements(open_cursor(node.source, scope.inner()))
        self.held: deque[Element | Exception] = deque()
        self.owed = 0  # How many elements to pass over before the next window.

    def next_element(self) -> Element | None:
        node, held = self.node, self.held
        span = (node.size - 1) * node.stride + 1
        while len(held) < span + self.owed and (item := self._next_item()) is not None:
            held.append(item)
        for _ in range(min(self.owed, len(held))):
            held.popleft()
        self.owed = node.shift
        if len(held) < (span if node.drops_remainder else 1):
            return None
        window: list[Any] = list(held)[: span : node.stride]
        for item in window:
            if isinstance(item, Exception):
                raise item
        return tuple([nodes.InMemory(Block(len(window), [list(column)])) for column in zip(*window)])

    def _next_item(self) -> Element | Exception | None:
        try:
            return self.source.read_element()
        except Exception as error:
            if not is_element_error(error):
                raise
            return error
