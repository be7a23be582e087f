"""Running a queue runner's enqueue op for a block of elements at a time, as a dataset runs a map.

That works if the op enqueues a function, with no effects, of one reader's record or one queue's element. A block is no
larger than the room in the queue, so nothing is read earlier than a quick thread would have read it.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from eddyflow.data.blocks import Block, Element
from eddyflow.data.effects import effects_of_op
from eddyflow.data.functions.executor import Executor
from eddyflow.graph import Operation, errors
from eddyflow.graph.clone import inner_ops, producers
from eddyflow.graph.element_function import ElementFunction
from eddyflow.graph.function import Trace
from eddyflow.io_ops.queues import NewQueue, QueueDequeueV2, QueueEnqueueV2
from eddyflow.io_ops.readers import NewReader, ReaderReadV2
from eddyflow.ops.conversion import quietly
from eddyflow.runtime.context import NO_VARIABLES, RunContext

_MOST_ELEMENTS = 32


def _has_plain_handles(op: Operation) -> bool:
    handles = [tensor.op for tensor in op.inputs if tensor.dtype.kind == "O"]
    return not op.control_inputs and all(isinstance(each.definition, (NewQueue, NewReader)) for each in handles)


def _function_of(enqueue: Operation) -> tuple[Operation, ElementFunction] | None:
    """The op that gives the input, and the function from its outputs to what is enqueued."""
    if type(enqueue.definition) is not QueueEnqueueV2 or not _has_plain_handles(enqueue):
        return None
    results, sources = enqueue.inputs[1:], []
    ops = dict.fromkeys(tensor.op for tensor in results)
    pending = list(ops)
    for op in pending:
        if type(op.definition) in (ReaderReadV2, QueueDequeueV2):
            sources.append(op)
            continue
        parts = [op, *inner_ops(op)]
        if any(part.definition.is_fed or part.definition.blocks or effects_of_op(part) for part in parts):
            return None
        waited = [first for part in parts for first in part.control_inputs if first not in parts]
        pending += [each for each in dict.fromkeys([*producers(op, ()), *waited]) if each not in ops]
        ops.update(dict.fromkeys(pending[len(ops) :]))
    if len(sources) != 1 or not _has_plain_handles(sources[0]) or any(tensor.is_live for tensor in results):
        return None
    graph, body = enqueue.graph, [op for op in ops if op is not sources[0]]
    return sources[0], ElementFunction(Trace(graph, graph.root, "", (), body), sources[0].outputs, results)


class BlockFeeder:
    """One thread's way to run an enqueue op. Make one with `of`."""

    def __init__(self, context: RunContext, source: Operation, enqueue: Operation, executor: Executor) -> None:
        self.context, self.source, self.enqueue, self.executor = context, source, enqueue, executor
        self.counters = executor.first_counters()

    @classmethod
    def of(cls, engine: Any, enqueue: Operation) -> BlockFeeder | None:
        """None if the op has to be run as it stands. All the threads that run one op share its compiled code."""
        context = RunContext(engine, NO_VARIABLES, 0)
        if (found := context.resource(("block feeder", enqueue), lambda: _function_of(enqueue))) is None:
            return None
        executor = Executor.of(context, found[1])
        return cls(context, found[0], enqueue, executor) if executor.takes_blocks else None

    def __call__(self) -> None:
        quietly(self._feed, self._handles(self.enqueue)[0])

    def _handles(self, op: Operation) -> list[Any]:
        return [each.op.definition.run(self.context, each.op) for each in op.inputs if each.dtype.kind == "O"]

    def _feed(self, queue: Any) -> None:
        context, executor = self.context, self.executor
        context.poll()
        inputs = self._blaming(self.source, self._take, max(min(queue.capacity - len(queue.items), _MOST_ELEMENTS), 1))
        try:
            block = executor.call_on_block(context, Block.of_elements(inputs), (), self.counters, is_parallel=False)
        except Exception:  # The elements before the one that fails are enqueued, and then its own error is raised.
            for element in inputs:
                self._put(queue, [executor.call(context, element, (), self.counters)])
        else:
            self._put(queue, block.elements())

    def _take(self, most: int) -> list[Element]:
        """Waits for the first alone."""
        *reader, queue = self._handles(self.source)
        if reader:
            records = reader[0].read(self.context, queue, most)
            return [(np.array(key, object), np.array(value, object)) for key, value in records]
        return queue.dequeue(self.context, 1) + queue.dequeue_present(most - 1)

    def _put(self, queue: Any, elements: list[Element]) -> None:
        # Each is a copy, or it would keep its whole block in memory. The queue checks the first of what it is given.
        kept = [tuple(map(_kept, element)) for element in elements]
        for _, group in itertools.groupby(kept, key=lambda element: [value.shape for value in element]):
            self._blaming(self.enqueue, queue.enqueue, self.context, list(group))

    def _blaming(self, op: Operation, function: Any, *args: Any) -> Any:
        try:
            return function(*args)
        except (errors.OpError, ValueError) as error:
            self.context.blame(error, op)


def _kept(value: np.ndarray) -> np.ndarray:
    copy = value.copy()
    copy.flags.writeable = False
    return copy
