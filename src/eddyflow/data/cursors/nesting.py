"""Cursors over the datasets that a function makes, and over groups of elements."""

from __future__ import annotations

from collections import deque

import numpy as np

from eddyflow.data import nodes, rewrites
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import Cursor, Elements, ElementWise, Scope, open_cursor, reads
from eddyflow.data.cursors.calling import Callee, Calls
from eddyflow.data.cursors.mapping import scalars
from eddyflow.data.effects import Effects


class Nesting(Cursor):
    def __init__(self, node: nodes.Transformation, scope: Scope) -> None:
        super().__init__(node, scope)
        self.opening = scope.next_opening()

    def open_nested(self, results: Element) -> Cursor:
        """As in TensorFlow, a seeded shuffle in it has one order for each epoch of this dataset."""
        scope = Scope(self.scope.caller, self.scope.counters, {}, self.opening, f"{self.scope.path}/nested")
        return open_cursor(rewrites.rewritten(nodes.as_node(results[0]), is_nested=True), scope)


class Chain(Nesting):
    """One nested dataset after another."""

    current: Cursor | None = None

    def next_dataset(self) -> Element | None:
        raise NotImplementedError

    def produce(self, wanted: int) -> Block | None:
        while self.current is None or (block := self.current.read(wanted)) is None:
            if self.current is not None:
                self.current.close()
                self.current = None
            self.scope.caller.poll()
            if (results := self.next_dataset()) is None:
                return None
            self.current = self.open_nested(results)
        return block


@reads(nodes.FlatMap)
class FlatMapCursor(Chain):
    def __init__(self, node: nodes.FlatMap, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source, self.callee = Elements(open_cursor(node.source, scope.inner())), Callee(node.closure, scope)

    def next_dataset(self) -> Element | None:
        element = self.source.read_element()
        return None if element is None else self.callee(element)


@reads(nodes.Interleave)
class InterleaveCursor(Nesting, ElementWise):
    def __init__(self, node: nodes.Interleave, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source, self.callee = Elements(open_cursor(node.source, scope.inner())), Callee(node.closure, scope)
        self.slots: list[Cursor | None] = []
        self.position = self.taken = 0
        self.has_all = False

    def upstream(self) -> list[Cursor]:
        return [self.source, *filter(None, self.slots)]

    def produce(self, wanted: int) -> Block | None:
        if self.node.effects is not Effects.NONE:
            return super().produce(wanted)
        turns = self.slots[self.position :] + self.slots[: self.position]
        is_steady = self.has_all or (len(turns) == self.node.cycle and all(turns))
        cursors = list(filter(None, turns))
        if is_steady and cursors and not self.taken and (woven := self._whole_rounds(cursors, wanted)):
            return woven
        return super().produce(min(wanted, max(len(turns), 1) * self.node.block_length - self.taken))

    def _whole_rounds(self, cursors: list[Cursor], wanted: int) -> Block | None:
        """As many rounds at once as no dataset ends or fails in."""
        length = self.node.block_length
        rounds, blocks = -(-wanted // (len(cursors) * length)), []
        for cursor in cursors:
            if not rounds or (block := cursor.peek(rounds * length)) is None:
                return None
            rounds = block.count // length
            blocks.append(block)
        if not rounds:
            return None
        for cursor in cursors:
            cursor.read(rounds * length)
        joined = Block.joined([block.part(0, rounds * length) for block in blocks])
        if len(cursors) == 1:
            return joined
        return joined.picked(np.arange(joined.count).reshape(len(cursors), rounds, length).swapaxes(0, 1).ravel())

    def next_element(self) -> Element | None:
        while True:
            if self.position == len(self.slots):
                self.slots.append(None)
            cursor = self.slots[self.position] or self._refill()
            if cursor is None and not any(self.slots):
                return None
            element = None if cursor is None else cursor.read_element()
            self.taken += 1
            if element is None and cursor is not None:
                cursor.close()
                self.slots[self.position] = None
            if element is None or self.taken == self.node.block_length:
                cycle = len(self.slots) if self.has_all else self.node.cycle
                self.position, self.taken = (self.position + 1) % cycle, 0
            if element is not None:
                return element

    def _refill(self) -> Cursor | None:
        self.scope.caller.poll()
        if self.has_all or (element := self.source.read_element()) is None:
            self.has_all = True
            return None
        self.slots[self.position] = self.open_nested(self.callee(element))
        return self.slots[self.position]


class Keyed(Cursor):
    """The elements of a grouping's source, each after its key."""

    def __init__(self, node: nodes.GroupByWindow | nodes.GroupByReducer, scope: Scope) -> None:
        super().__init__(node, scope)
        self.calls = Calls(node, scope, node.key, is_parallel=False)
        self.pending: deque[tuple[int, Element]] = deque()

    def next_pair(self) -> tuple[int, Element] | None:
        if not self.pending:
            self.scope.caller.poll()
            if (pair := self.calls.next_pair(1)) is None:
                return None
            self.pending.extend(zip(scalars(pair[1], "A key").tolist(), pair[0].elements()))
        return self.pending.popleft()


def _key(number: int) -> np.ndarray:
    return np.array(number, np.int64)


@reads(nodes.GroupByWindow)
class GroupByWindowCursor(Chain):
    """Each key's group as it fills up, and at the end the unfilled groups by key."""

    def __init__(self, node: nodes.GroupByWindow, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source, self.reduce, self.size = Keyed(node, scope), Callee(node.reduce, scope), Callee(node.size, scope)
        self.sizes: dict[int, int] = {}
        self.groups: dict[int, list[Element]] = {}

    def next_dataset(self) -> Element | None:
        while (pair := self.source.next_pair()) is not None:
            key, element = pair
            if key not in self.sizes:
                if (size := int(self.size([_key(key)])[0])) <= 0:
                    raise ValueError(f"A window needs a positive size, and got {size}.")
                self.sizes[key] = size
            group = self.groups.setdefault(key, [])
            group.append(element)
            if len(group) >= self.sizes[key]:
                return self._reduced(key)
        return self._reduced(min(self.groups)) if self.groups else None

    def _reduced(self, key: int) -> Element:
        return self.reduce([_key(key), nodes.InMemory(Block.of_elements(self.groups.pop(key)))])


@reads(nodes.GroupByReducer)
class GroupByReducerCursor(ElementWise):
    def __init__(self, node: nodes.GroupByReducer, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source = Keyed(node, scope)
        self.initial, self.reduce, self.finalize = (
            Callee(f, scope) for f in (node.initial, node.reduce, node.finalize)
        )
        self.states: dict[int, Element] = {}
        self.keys_left: list[int] | None = None

    def next_element(self) -> Element | None:
        if self.keys_left is None:
            while (pair := self.source.next_pair()) is not None:
                key, element = pair
                state = self.states[key] if key in self.states else self.initial([_key(key)])
                self.states[key] = self.reduce(state + element)
            self.keys_left = sorted(self.states, reverse=True)
        return self.finalize(self.states.pop(self.keys_left.pop())) if self.keys_left else None
