"""Cursors that apply a function to each element."""

from __future__ import annotations

import numpy as np
from typing_extensions import override

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import Cursor, Elements, ElementWise, Scope, open_cursor, reads
from eddyflow.data.cursors.calling import Callee, Calls
from eddyflow.graph import errors
from eddyflow.io_ops import batches


@reads(nodes.Map)
class MapCursor(Cursor):
    def __init__(self, node: nodes.Map, scope: Scope) -> None:
        super().__init__(node, scope)
        self.calls = Calls(node, scope, node.closure, node.is_parallel)

    def produce(self, wanted: int) -> Block | None:
        pair = self.calls.next_pair(wanted)
        return None if pair is None else pair[1]


def scalars(results: Block, what: str) -> np.ndarray:
    """The one result of each call."""
    column = results.columns[0]
    if not batches.is_uniform(column) or (found := batches.stacked(column)).size != results.count:
        raise ValueError(f"{what} must be a scalar.")
    return found.ravel()


@reads(nodes.Filter)
class FilterCursor(Cursor):
    def __init__(self, node: nodes.Filter | nodes.TakeWhile, scope: Scope) -> None:
        super().__init__(node, scope)
        self.calls = Calls(node, scope, node.closure, is_parallel=False)

    def produce(self, wanted: int) -> Block | None:
        while (pair := self.calls.next_pair(wanted)) is not None:
            block, places = pair[0], scalars(pair[1], "A predicate").nonzero()[0]
            if len(places):
                return block if len(places) == block.count else block.picked(places)
            self.scope.caller.poll()
        return None


@reads(nodes.TakeWhile)
class TakeWhileCursor(FilterCursor):
    has_ended = False

    @override
    def produce(self, wanted: int) -> Block | None:
        del wanted  # An element with effects is computed only once the one before it has passed.
        if self.has_ended or (pair := self.calls.next_pair(1)) is None:
            return None
        block, truths = pair[0], scalars(pair[1], "A predicate")
        if truths.all():
            return block
        self.has_ended = True
        return block.part(0, int(truths.argmin())) if truths[0] else None


@reads(nodes.Scan)
class ScanCursor(ElementWise):
    def __init__(self, node: nodes.Scan, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source, self.callee = Elements(open_cursor(node.source, scope.inner())), Callee(node.closure, scope)
        self.state = node.initial

    def next_element(self) -> Element | None:
        if (element := self.source.read_element()) is None:
            return None
        try:
            results = self.callee(self.state + element)
        except errors.OutOfRangeError:
            return None
        self.state = results[: len(self.state)]
        return results[len(self.state) :]
