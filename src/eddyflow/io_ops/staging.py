"""The stores behind staging areas: a queue with a limit in bytes, and a map whose entries may come in parts.

TensorFlow's staging ops find their store by name. These take a handle, so that the engine can ask whether they would
wait, and let a `put` of the same run go first.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Context, Dims, Operation, Value, errors, register
from eddyflow.io_ops import batches
from eddyflow.io_ops.queues import Element, NewQueue, Queue, QueueOp, wait_until

Parts = dict[int, np.ndarray]  # Components by position.


def _byte_count(values: Iterable[np.ndarray]) -> int:
    return sum(sum(map(len, value.flat)) if value.dtype.kind == "O" else value.nbytes for value in values)


def _check_fits(size: int, limit: int) -> None:
    if 0 < limit < size:
        raise errors.ResourceExhaustedError.of(f"{size} bytes can never fit a staging area with memory_limit {limit}")


class _MeasuredQueue(Queue):
    def __init__(self, op: Operation) -> None:
        super().__init__(op)
        self.limit = op.attrs["memory_limit"]

    def has_room(self, element: Sequence[Value]) -> bool:
        with self.changed:
            return super().has_room(element) and sum(map(_byte_count, [*self.items, element])) <= self.limit

    def enqueue(self, context: Context, elements: Sequence[Element]) -> None:
        for element in elements:
            _check_fits(_byte_count(element), self.limit)
        super().enqueue(context, elements)


register(NewQueue("StagingQueue", _MeasuredQueue, "memory_limit: int"))


class _Map:
    """An entry moves from `incomplete` to `entries` with its last component, and leaves once all have been taken."""

    def __init__(self, op: Operation) -> None:
        self.width, self.ordered = len(op.attrs["dtypes"]), op.attrs["ordered"]
        self.capacity, self.limit = op.attrs["capacity"], op.attrs["memory_limit"]
        self.entries: dict[int, Parts] = {}
        self.incomplete: dict[int, Parts] = {}
        self.bytes = 0
        self.changed = threading.Condition()

    def has_room(self, key: int, values: Sequence[Value]) -> bool:
        completes = len(self.incomplete.get(key, ())) + len(values) >= self.width
        if completes and 0 < self.capacity <= len(self.entries):
            return False
        return self.limit <= 0 or self.bytes + _byte_count(values) <= self.limit

    def has(self, key: int | None) -> bool:
        return bool(self.entries) if key is None else key in self.entries

    def put(self, context: Context, key: int, parts: Parts) -> None:
        values = list(parts.values())
        _check_fits(size := _byte_count(values), self.limit)
        with self.changed:
            wait_until(self.changed, context, lambda: self.has_room(key, values))
            if repeated := parts.keys() & self.incomplete.get(key, {}).keys():
                raise ValueError(f"The components {sorted(repeated)} of key {key} have been put already")
            entry = self.incomplete.pop(key, {}) | parts
            self.bytes += size
            if len(entry) < self.width:
                self.incomplete[key] = entry
            elif self.entries.setdefault(key, entry) is not entry:  # As in TensorFlow, the first entry stays.
                self.bytes -= _byte_count(entry.values())
            self.changed.notify_all()

    def take(self, context: Context, key: int | None, indices: Sequence[int], keep: bool) -> list[Value]:
        """The key, and then the components."""
        with self.changed:
            wait_until(self.changed, context, lambda: self.has(key))
            if key is None:
                key = min(self.entries) if self.ordered else next(iter(self.entries))
            entry = self.entries[key]
            if gone := [index for index in indices if index not in entry]:
                raise ValueError(f"Tensor at index '{gone[0]}' for key '{key}' has already been removed.")
            values = [entry[index] if keep else entry.pop(index) for index in indices]
            if not keep:
                self.bytes -= _byte_count(values)
                if not entry:
                    del self.entries[key]
                self.changed.notify_all()
            return [key, *values]

    def clear(self) -> None:
        with self.changed:
            self.entries, self.incomplete, self.bytes = {}, {}, 0
            self.changed.notify_all()


@register
class StagingMap(QueueOp):
    signature = "-> handle: resource"
    attrs = """dtypes: list(type); ordered: bool = False; capacity: int = 0; memory_limit: int = 0;
        container: string = ''; shared_name: string = ''"""

    def run(self, context: Context, op: Operation) -> _Map:
        return context.resource((_Map, op.attrs["container"], op.attrs["shared_name"] or op), lambda: _Map(op))


@register
class StagingMapPut(QueueOp):
    signature = "handle: resource, key: int64, values: dtypes ->"
    attrs = "dtypes: list(type); indices: list(int)"
    blocks = True

    def ready(self, op: Operation, store: _Map, key: Value, *values: Value) -> bool:
        return np.size(key) != 1 or store.has_room(key.item(), values)

    def run(self, context: Context, op: Operation, store: _Map, key: Value, *values: Value) -> None:
        store.put(context, key.item(), dict(zip(op.attrs["indices"], batches.frozen_element(values))))


@register
class StagingMapTakeAny(QueueOp):
    signature = "handle: resource -> key: int64, values: dtypes"
    attrs = "dtypes: list(type); indices: list(int); keep: bool = False"
    blocks = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(), *[None] * len(op.attrs["dtypes"])]

    def ready(self, op: Operation, store: _Map, key: Value = None) -> bool:
        return np.size(key) != 1 or store.has(None if key is None else key.item())

    def run(self, context: Context, op: Operation, store: _Map, key: Value = None) -> Any:
        return store.take(context, None if key is None else key.item(), op.attrs["indices"], op.attrs["keep"])


@register
class StagingMapTake(StagingMapTakeAny):
    signature = "handle: resource, wanted: int64 -> key: int64, values: dtypes"


@register
class StagingMapSize(QueueOp):
    signature = "handle: resource -> size: int32"
    attrs = "incomplete: bool = False"

    def kernel(self, op: Operation, store: _Map) -> Value:
        return len(store.incomplete if op.attrs["incomplete"] else store.entries)
