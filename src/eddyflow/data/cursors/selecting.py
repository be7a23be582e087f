"""Cursors that repeat, drop or reorder elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block
from eddyflow.data.cursors.base import (
    MOST_ELEMENTS,
    Cursor,
    ReadSize,
    Scope,
    Transformer,
    is_element_error,
    open_cursor,
    reads,
)
from eddyflow.data.cursors.pool import Pool
from eddyflow.data.effects import Effects
from eddyflow.io_ops import batches
from eddyflow.io_ops.draws import Words


@reads(nodes.Repeat)
class RepeatCursor(Cursor):
    """An endless repeat stops after an epoch that is empty."""

    epoch: Cursor | None = None
    epochs = 0
    is_empty = False

    def open_epoch(self) -> Cursor:
        return open_cursor(self.node.source, self.scope.inner())

    def produce(self, wanted: int) -> Block | None:
        while self.epoch is None or (block := self._read_epoch(self.epoch, wanted)) is None:
            self.close()
            self.epoch = None
            if self.epochs == self.node.count or (self.is_empty and self.node.count < 0):
                return None
            self.scope.caller.poll()
            self.epoch, self.epochs, self.is_empty = self.open_epoch(), self.epochs + 1, True
        return block

    def _read_epoch(self, epoch: Cursor, wanted: int) -> Block | None:
        was_empty, self.is_empty = self.is_empty, False  # Ctrl-C may lose the only element, which must not end it all.
        try:
            block = epoch.read(wanted)
        except Exception as error:
            self.is_empty = was_empty and is_element_error(error)
            raise
        self.is_empty = was_empty and block is None
        return block


@reads(nodes.Take)
class TakeCursor(Transformer):
    taken = 0

    def produce(self, wanted: int) -> Block | None:
        count = self.node.count
        if self.taken == count:
            self.source.close()
            return None
        if (block := self.source.read(wanted if count < 0 else min(wanted, count - self.taken))) is not None:
            self.taken += block.count
        return block


@reads(nodes.Skip)
class SkipCursor(Transformer):
    skipped = 0

    def produce(self, wanted: int) -> Block | None:
        if self.node.count < 0:
            return None
        while self.skipped < self.node.count:
            if (block := self.source.read(min(self.node.count - self.skipped, MOST_ELEMENTS))) is None:
                return None
            self.skipped += block.count
            self.scope.caller.poll()
        return self.source.read(wanted)


@reads(nodes.Shard)
class ShardCursor(Transformer):
    seen = 0

    def produce(self, wanted: int) -> Block | None:
        step = self.node.count
        while True:
            first = (self.node.index - self.seen) % step
            if (block := self.source.read(min(first + (wanted - 1) * step + 1, max(wanted, MOST_ELEMENTS)))) is None:
                return None
            self.seen += block.count
            if first < block.count:
                return block.part(first, None, step)


@reads(nodes.IgnoreErrors)
class IgnoreErrorsCursor(Transformer):
    def produce(self, wanted: int) -> Block | None:
        while True:
            try:
                return self.source.read(wanted)
            except Exception as error:
                if not is_element_error(error):
                    raise
            self.scope.caller.poll()


@reads(nodes.Unique)
class UniqueCursor(Transformer):
    def __init__(self, node: nodes.Unique, scope: Scope) -> None:
        super().__init__(node, scope)
        self.seen: dict[tuple[Any, ...], None] = {}

    def produce(self, wanted: int) -> Block | None:
        while (block := self.source.read(wanted)) is not None:
            places = []
            for place, value in enumerate(batches.rows(block.columns[0])):
                if (key := (value.shape, *value.ravel().tolist())) not in self.seen:
                    self.seen[key] = None
                    places.append(place)
            if places:
                return block.picked(np.array(places))
            self.scope.caller.poll()
        return None


@reads(nodes.Shuffle)
class ShuffleCursor(Transformer):
    """Each element is drawn from the next `size`, in the way that gives TensorFlow's order for the same words."""

    def __init__(self, node: nodes.Shuffle | nodes.ShuffleAndRepeat, scope: Scope, words: Words | None = None) -> None:
        super().__init__(node, scope)
        self.words = words or self._words_of_this_epoch()
        self.pool, self.size = Pool(), ReadSize(node.source.effects is Effects.NONE)
        self.order: list[int] = []  # The pool's places, of which those before `head` have been drawn.
        self.head = 0
        self.has_all = False

    def _words_of_this_epoch(self) -> Words:
        if not self.node.reshuffles:
            return Words(*self.node.seeds)
        return Words(*Words(*self.node.seeds).take(2 * self.scope.next_opening() + 2)[-2:].tolist())

    def produce(self, wanted: int) -> Block | None:
        window = self.node.size
        while not self.has_all and (held := len(self.order) - self.head) < window:
            most = min(window - 1 - held + self.size.choose(wanted), self.size.limit)
            block = self.source.read_at_least(min(window - 1 - held + wanted, most), most)
            self.has_all = block is None
            if block is not None:
                self.size.learn(block.bytes_per_element())
                self.order += self.pool.add(block)
                self.scope.caller.poll()
        held = len(self.order) - self.head
        count = min(self.size.choose(wanted), held if self.has_all else held - window + 1)
        return self._drawn(np.minimum(np.arange(held, held - count, -1), window)) if count else None

    def _drawn(self, choices: np.ndarray) -> Block:
        """One element for each entry, which says from how many it is drawn."""
        order, head, places = self.order, self.head, []
        partners = np.arange(head, head + len(choices)) + self.words.take(len(choices)) % choices
        self.head += len(choices)
        for partner in partners.tolist():
            places.append(order[partner])
            order[partner] = order[head]
            head += 1
        if 2 * head > len(order):
            self.order, self.head = order[head:], 0
        return self.pool.remove(places)


@reads(nodes.ShuffleAndRepeat)
class ShuffleAndRepeatCursor(RepeatCursor):
    def __init__(self, node: nodes.ShuffleAndRepeat, scope: Scope) -> None:
        super().__init__(node, scope)
        first, second = node.seeds
        self.words = Words(first, second if node.is_seeded else second + scope.next_opening())

    def open_epoch(self) -> Cursor:
        return ShuffleCursor(self.node, self.scope, self.words)
