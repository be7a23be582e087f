"""Calling a dataset's function from a cursor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import Cursor, ReadSize, Scope, open_cursor
from eddyflow.data.effects import Effects, is_seeded
from eddyflow.data.functions.executor import Executor
from eddyflow.graph import Value, errors

_NO_LIMIT = 1 << 30


class Callee:
    """A closure, with the counters of its random ops."""

    def __init__(self, closure: nodes.Closure, scope: Scope) -> None:
        self.closure, self.scope = closure, scope
        self.counters: list[Any] | None = None

    def prepare(self) -> tuple[Executor, list[Any]]:
        function, scope = self.closure.function, self.scope
        executor = Executor.of(scope.caller.context, function)
        if self.counters is None:
            self.counters = executor.first_counters()
            if any(is_seeded(draw.op) for draw in executor.draws):  # Such streams go on from one epoch to the next.
                self.counters = scope.counters.setdefault((scope.path, function), self.counters)
        return executor, self.counters

    def __call__(self, arguments: Sequence[Value]) -> Element:
        executor, counters = self.prepare()
        try:
            return executor.call(self.scope.caller.context, arguments, self.closure.captured, counters)
        except errors.OutOfRangeError as error:
            if self.closure.may_end:
                raise
            raise errors.InvalidArgumentError.of(f"The function raised OutOfRangeError: {error}") from error

    def on_block(self, block: Block, is_parallel: bool) -> Block:
        executor, counters = self.prepare()
        return executor.call_on_block(self.scope.caller.context, block, self.closure.captured, counters, is_parallel)


class Calls(Cursor):
    """The elements of a transformation's source, each with a function's results, by `next_pair`.

    If a block fails, smaller and smaller ones are tried, until the error comes from the one element that is next.
    """

    def __init__(self, node: nodes.Transformation, scope: Scope, closure: nodes.Closure, is_parallel: bool) -> None:
        super().__init__(node, scope)
        self.source, self.callee = open_cursor(node.source, scope.inner()), Callee(closure, scope)
        self.is_parallel = is_parallel
        self.size = ReadSize(node.effects <= (Effects.SEEDED_DRAWS if is_parallel else Effects.NONE))
        self.most = _NO_LIMIT
        self.has_failed = False  # The last error was the function's, and not the source's.

    def next_pair(self, wanted: int) -> tuple[Block, Block] | None:
        self.has_failed = False
        takes_blocks = self.callee.prepare()[0].takes_blocks
        while (block := self._read_source(wanted) if takes_blocks else self.source.read(1)) is not None:
            if takes_blocks and (results := self._try_block(block)) is not None:
                return block, results
            if block.count == 1:
                return self._call_once(block)
            self.source.put_back(block)
            self.most = block.count // 2
        return None

    def _read_source(self, wanted: int) -> Block | None:
        most = min(self.size.choose(wanted), self.most)
        block = self.source.read_at_least(min(wanted, most), most)
        if block is None or block.count < wanted or not (surplus := block.count % wanted):
            return block
        self.source.put_back(block.part(-surplus))
        return block.part(0, -surplus)

    def _try_block(self, block: Block) -> Block | None:
        try:
            results = self.callee.on_block(block, self.is_parallel)
        except Exception:  # A call for one element will say what is wrong.
            self.scope.caller.poll()
            return None
        self.most = min(2 * self.most, _NO_LIMIT)
        self.size.learn(max(block.bytes_per_element(), results.bytes_per_element()))
        return results

    def _call_once(self, block: Block) -> tuple[Block, Block] | None:
        try:
            return block, Block.of_element(self.callee(block.first()))
        except errors.OutOfRangeError:
            return None
        except errors.OpError:
            self.has_failed = True
            raise
