"""Queues, which hand elements from one run to another."""

from __future__ import annotations

import collections
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Context, Dims, Op, Operation, Value, as_dtype, errors, register, shapes, static_value
from eddyflow.io_ops import batches
from eddyflow.io_ops.draws import Words

_POLL_SECONDS = 0.05
Element = tuple[np.ndarray, ...]


def wait_until(changed: threading.Condition, context: Context, condition: Callable[[], Any]) -> None:
    """Wait on `changed`, which the caller holds, and raise if the run times out or its session closes."""
    while not condition():
        changed.wait(_POLL_SECONDS)
        context.poll()


class Queue:
    """First in, first out. Subclasses change the order through `_put`, `_put_back` and `_get`."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.name, self.types, self.shapes = op.name, op.attrs["component_types"], op.attrs["shapes"]
        self.capacity = op.attrs["capacity"] if op.attrs["capacity"] >= 0 else np.inf
        self.reserve = op.attrs.get("min_after_dequeue", 0)
        self.items: Any = collections.deque()
        self.closed = self.cancelled = False
        self.changed = threading.Condition()
        # What each enqueue under way has left to add, in the order of arrival. A plain close lets them finish.
        self.enqueuing: dict[object, collections.deque[Element]] = {}
        self.dequeuing = False  # One dequeue at a time gathers its batch, which may be larger than the queue.

    def _put(self, element: Element) -> None:
        self.items.append(element)

    def _put_back(self, element: Element) -> None:
        self.items.appendleft(element)

    def _get(self) -> Element:
        return self.items.popleft()

    def has_room(self, element: Sequence[Value]) -> bool:
        del element  # Only a limit in bytes depends on it.
        return len(self.items) < self.capacity

    def ended(self) -> bool:
        return self.closed and not self.enqueuing

    def available(self) -> int:
        return len(self.items) - (0 if self.ended() else self.reserve)

    def enqueue(self, context: Context, elements: Sequence[Element]) -> None:
        for element in elements[:1]:
            if [value.dtype for value in element] != [dtype.numpy for dtype in self.types]:
                raise ValueError(f"The queue '{self.name}' takes elements of types {self.types}")
            for position, (value, dims) in enumerate(zip(element, self.shapes)):
                if value.shape != dims and not shapes.compatible(value.shape, dims):
                    raise ValueError(
                        f"Shape mismatch in tuple component {position}. Expected {shapes.show(dims)}, got {value.shape}"
                    )
        with self.changed:
            if self.closed:
                raise errors.CancelledError.of(f"The queue '{self.name}' is closed.")
            ticket, left = object(), collections.deque(elements)
            try:
                self.enqueuing[ticket] = left
                self._admit()
                wait_until(self.changed, context, lambda: not left or self.cancelled)
                if left:
                    raise errors.CancelledError.of("Enqueue operation was cancelled")
            finally:
                if self.enqueuing.pop(ticket, None) is not None:
                    self.changed.notify_all()

    def _admit(self) -> None:
        """Fill the room from the enqueues that wait, so that no run sees room that one of them is about to take."""
        for ticket, left in list(self.enqueuing.items()):
            while left and self.has_room(left[0]) and not self.cancelled:
                self._put(left.popleft())
            if left:
                break
            del self.enqueuing[ticket]
        self.changed.notify_all()

    def dequeue(self, context: Context, count: int, allow_fewer: bool = False) -> list[Element]:
        taken: list[Element] = []
        with self.changed:
            wait_until(self.changed, context, lambda: not self.dequeuing)
            self.dequeuing = True
            try:
                while len(taken) < count:
                    wait_until(self.changed, context, lambda: self.available() > 0 or self.ended())
                    if not self.items:
                        if allow_fewer and taken:
                            break
                        raise errors.OutOfRangeError.of(
                            f"The queue '{self.name}' is closed and has insufficient "
                            f"elements (requested {count}, current size {len(taken)})"
                        )
                    taken += [self._get() for _ in range(min(count - len(taken), self.available()))]
                    self._admit()
            except BaseException:
                while taken:
                    self._put_back(taken.pop())
                raise
            finally:
                self.dequeuing = False
                self.changed.notify_all()
        return taken

    def dequeue_present(self, most: int) -> list[Element]:
        """Up to `most` elements, without waiting."""
        with self.changed:
            taken = [] if self.dequeuing else [self._get() for _ in range(min(most, self.available()))]
            self._admit()
        return taken

    def batch(self, elements: list[Element]) -> list[np.ndarray]:
        if not elements:
            return [
                np.empty((0, *(size or 0 for size in dims)), dtype.numpy)
                for dims, dtype in zip(self.shapes, self.types)
            ]
        return [
            batches.stacked(column)
            if shapes.is_known(dims)
            else batches.padded(column, dims, batches.blank(column[0].dtype))
            for column, dims in zip(zip(*elements), self.shapes)
        ]

    def peek(self, context: Context, index: int) -> Element:
        with self.changed:
            wait_until(self.changed, context, lambda: len(self.items) > index)
            return self.items[index]

    def clear(self) -> None:
        with self.changed:
            self.items.clear()
            self._admit()

    def close(self, cancel: bool) -> None:
        with self.changed:
            self.closed, self.cancelled = True, self.cancelled or cancel
            self.changed.notify_all()

    def shut_down(self) -> None:
        with self.changed:
            self.changed.notify_all()  # Each waiter then polls, and learns that its session is closed.


class _ShuffledQueue(Queue):
    def __init__(self, op: Operation) -> None:
        super().__init__(op)
        self.items, self.words = [], Words(op.attrs["seed"], op.attrs["seed2"])
        if not 0 <= self.reserve < self.capacity:
            raise ValueError(f"min_after_dequeue {self.reserve} must be from 0 to below the capacity {self.capacity}")

    _put_back = Queue._put

    def _get(self) -> Element:
        place = next(self.words) % len(self.items)
        self.items[place], self.items[-1] = self.items[-1], self.items[place]
        return self.items.pop()


class _PriorityQueue(Queue):
    def __init__(self, op: Operation) -> None:
        super().__init__(op)
        self.items, self.types, self.shapes = [], [as_dtype("int64"), *self.types], self.shapes and [(), *self.shapes]
        self.arrivals: Iterator[int] = itertools.count()

    def _put(self, element: Element) -> None:
        heapq.heappush(self.items, (int(element[0]), next(self.arrivals), element))

    _put_back = _put

    def _get(self) -> Element:
        return heapq.heappop(self.items)[-1]


class QueueOp(Op):
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


class NewQueue(QueueOp):
    signature = "-> handle: resource"

    def __init__(self, type: str, kind: Callable[[Operation], Queue], attrs: str = "") -> None:
        self.type, self.kind = type, kind
        self.attrs = f"""component_types: list(type) = []; shapes: list(shape) = []; capacity: int = -1;
            container: string = ''; shared_name: string = ''; {attrs}"""

    def run(self, context: Context, op: Operation) -> Queue:
        key = Queue, op.attrs["container"], op.attrs["shared_name"] or op
        queue = context.resource(key, lambda: self.kind(op))
        if queue.op is not op:
            _check_same_queue(queue.op, op)
        return queue


def _check_same_queue(first: Operation, second: Operation) -> None:
    labels = {"capacity": "capacity", "component_types": "component types", "shapes": "component shapes"}
    pairs: list[tuple[str, Any, Any]] = [("type", first.type, second.type)]
    pairs += [(label, first.attrs[name], second.attrs[name]) for name, label in labels.items()]
    pairs.append(("min_after_dequeue", first.attrs.get("min_after_dequeue"), second.attrs.get("min_after_dequeue")))
    for label, found, wanted in pairs:
        if found != wanted:
            raise ValueError(f"Shared queue '{first.attrs['shared_name']}' has {label} {found}, and not {wanted}")


register(NewQueue("FIFOQueueV2", Queue))
register(NewQueue("PaddingFIFOQueueV2", Queue))
register(NewQueue("PriorityQueueV2", _PriorityQueue))
register(NewQueue("RandomShuffleQueueV2", _ShuffledQueue, "min_after_dequeue: int = 0; seed: int = 0; seed2: int = 0"))


@register
class QueueEnqueueV2(QueueOp):
    signature = "handle: resource, components: Tcomponents ->"
    attrs = "Tcomponents: list(type); timeout_ms: int = -1"
    blocks = True

    def ready(self, op: Operation, queue: Queue, *values: Value) -> bool:
        return queue.closed or queue.has_room(values)

    def run(self, context: Context, op: Operation, queue: Queue, *values: Value) -> None:
        queue.enqueue(context, [batches.frozen_element(values)])


@register
class QueueEnqueueManyV2(QueueEnqueueV2):
    def ready(self, op: Operation, queue: Queue, *values: Value) -> bool:
        return queue.closed or len(queue.items) + batches.row_count(values) <= queue.capacity

    def run(self, context: Context, op: Operation, queue: Queue, *values: Value) -> None:
        kept = batches.frozen_element(values)
        batches.row_count(kept)
        queue.enqueue(context, list(zip(*map(batches.rows, kept))))


@register
class QueueDequeueV2(QueueOp):
    signature = "handle: resource -> components: component_types"
    attrs = "component_types: list(type); timeout_ms: int = -1"
    blocks = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        declared = op.inputs[0].op.attrs.get("shapes", ())
        leading = tuple(static_value(count) if op.type == "QueueDequeueManyV2" else None for count in op.inputs[1:])
        return [
            (*leading, *dims) if dims is not None else None
            for dims in (declared if len(declared) == len(op.outputs) else [None] * len(op.outputs))
        ]

    def ready(self, op: Operation, queue: Queue, count: Value = 1) -> bool:
        return queue.ended() or queue.available() >= count

    def run(self, context: Context, op: Operation, queue: Queue, count: Value = None) -> Any:
        if count is None:
            return queue.dequeue(context, 1)[0]
        if count < 0 or not queue.shapes or None in queue.shapes:
            raise ValueError("To dequeue a batch, the queue needs shapes, and the count must not be negative")
        return queue.batch(queue.dequeue(context, int(count), allow_fewer=op.type == "QueueDequeueUpToV2"))


@register
class QueueDequeueManyV2(QueueDequeueV2):
    aliases = ("QueueDequeueUpToV2",)
    signature = "handle: resource, n: int32 -> components: component_types"


@register
class QueuePeek(QueueDequeueV2):
    """Ours, for StagingArea: the element at `index`, which stays in the queue."""

    signature = "handle: resource, index: int32 -> components: component_types"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [dims and dims[1:] for dims in super().shapes(op)]

    def ready(self, op: Operation, queue: Queue, index: Value = 0) -> bool:
        return len(queue.items) > index

    def run(self, context: Context, op: Operation, queue: Queue, index: Value = 0) -> Any:
        return queue.peek(context, int(index))


@register
class QueueClear(QueueOp):
    """Ours, for both kinds of staging area."""

    signature = "handle: resource ->"

    def kernel(self, op: Operation, queue: Queue) -> None:
        queue.clear()


@register
class QueueSelect(QueueOp):
    """Ours: one of several queues."""

    signature = "index: int32, handles: N*resource -> handle: resource"

    def kernel(self, op: Operation, index: Value, *queues: Queue) -> Queue:
        if not 0 <= index < len(queues):
            raise ValueError(f"The index {index} is not in [0, {len(queues)})")
        return queues[int(index)]


@register
class QueueCloseV2(QueueOp):
    signature = "handle: resource ->"
    attrs = "cancel_pending_enqueues: bool = False"

    def kernel(self, op: Operation, queue: Queue) -> None:
        queue.close(op.attrs["cancel_pending_enqueues"])


@register
class QueueIsClosedV2(QueueOp):
    signature = "handle: resource -> is_closed: bool"

    def kernel(self, op: Operation, queue: Queue) -> Value:
        return queue.closed


@register
class QueueSizeV2(QueueOp):
    signature = "handle: resource -> size: int32"

    def kernel(self, op: Operation, queue: Queue) -> Value:
        return len(queue.items)
