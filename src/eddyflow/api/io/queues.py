"""Queues, and the staging area that is built on one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.api.framework.wrapping import listed
from eddyflow.api.numerical import random
from eddyflow.graph import Operation, Tensor, TensorShape, as_dtype, name_scope, static_value
from eddyflow.graph import dtypes as types
from eddyflow.io_ops import staging as _staging  # noqa: F401  (the op definitions, those of queues too)
from eddyflow.ops import convert, raw


def _shape_list(shapes: Any, count: int, partial: bool = False) -> list[TensorShape] | None:
    """One shape for each component. A single shape stands for a list of one."""
    if shapes is None:
        return None
    if isinstance(shapes, TensorShape) or all(size is None or isinstance(size, int) for size in shapes):
        shapes = [shapes]
    found = [TensorShape(shape) for shape in shapes]
    if len(found) != count:
        raise ValueError(f"The queue has {count} dtypes, but {len(found)} shapes")
    if not all(shape.rank is not None if partial else shape.is_fully_defined() for shape in found):
        raise ValueError(f"All shapes must {'have a known rank' if partial else 'be fully defined'}: {found}")
    return found


class QueueBase:
    """The base of queues, which hold tuples of tensors from one run to another."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        self.dtypes, self.queue_ref = [as_dtype(dtype) for dtype in dtypes], queue_ref
        self.shapes = [TensorShape(shape) for shape in shapes or [None] * len(dtypes)]
        self.names = None if names is None else listed(names)
        if len(self.shapes) != len(dtypes) or len(self.names or dtypes) != len(dtypes):
            raise ValueError("A queue's `shapes` and `names` need one entry for each of its `dtypes`.")
        self._name = queue_ref.op.name.rpartition("/")[2]

    def _create(self, op_type: str, dtypes: Any, shapes: Any, names: Any, **attrs: Any) -> None:
        dtypes = listed(dtypes)
        shapes = _shape_list(shapes, len(dtypes), partial=op_type == "PaddingFIFOQueueV2")
        handle = getattr(raw, op_type)(component_types=dtypes, shapes=shapes, **attrs)
        if op_type == "PriorityQueueV2":
            dtypes, shapes = [types.int64, *dtypes], shapes and [(), *shapes]
        QueueBase.__init__(self, dtypes, shapes, names, handle)

    @staticmethod
    def from_list(index: Any, queues: Sequence[QueueBase]) -> QueueBase:
        first = queues[0]
        if any(queue.dtypes != first.dtypes or queue.names != first.names for queue in queues):
            raise TypeError("The queues differ in the dtypes or names of their components.")
        shapes = [
            functools.reduce(TensorShape.most_specific_compatible_shape, column)
            for column in zip(*(queue.shapes for queue in queues))
        ]
        return QueueBase(first.dtypes, shapes, first.names, raw.QueueSelect(index, [each.queue_ref for each in queues]))

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def _enqueue(self, op_type: str, vals: Any, name: str | None, many: bool) -> Operation:
        if isinstance(vals, Mapping) != bool(self.names) or (self.names and sorted(vals) != sorted(self.names)):
            raise ValueError(f"A queue takes a dictionary exactly if it has names, with those keys: {self.names}")
        values = [vals[key] for key in self.names] if self.names else listed(vals)
        with name_scope(name, f"{self._name}_{'EnqueueMany' if many else 'enqueue'}", [self.queue_ref]) as scope:
            tensors = [
                convert(value, dtype, f"component_{number}")
                for number, (value, dtype) in enumerate(zip(values, self.dtypes))
            ]
            leading = TensorShape([None] * many)
            for tensor, shape in zip(tensors, self.shapes):
                leading = leading.merge_with(tensor.shape[:many])
                tensor.shape[many:].assert_is_compatible_with(shape)
            return getattr(raw, op_type)(self.queue_ref, tensors, name=scope)

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        return self._enqueue("QueueEnqueueV2", vals, name, many=False)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        return self._enqueue("QueueEnqueueManyV2", vals, name, many=True)

    def _dequeued(self, op_type: str, inputs: list[Any], name: str, leading: list[Any]) -> Any:
        tensors = getattr(raw, op_type)(self.queue_ref, *inputs, component_types=self.dtypes, name=name)
        for tensor, shape in zip(tensors, self.shapes):
            tensor.set_shape(TensorShape(leading).concatenate(shape))
        return self._packed(tensors)

    def _packed(self, tensors: list[Tensor]) -> Any:
        return dict(zip(self.names, tensors)) if self.names else tensors[0] if len(tensors) == 1 else tensors

    def dequeue(self, name: str | None = None) -> Any:
        return self._dequeued("QueueDequeueV2", [], name or f"{self._name}_Dequeue", [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        count = static_value(n) if isinstance(n, Tensor) else None if hasattr(n, "graph") else n
        return self._dequeued("QueueDequeueManyV2", [n], name or f"{self._name}_DequeueMany", [count])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        return self._dequeued("QueueDequeueUpToV2", [n], name or f"{self._name}_DequeueUpTo", [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return raw.QueueCloseV2(
            self.queue_ref, cancel_pending_enqueues=cancel_pending_enqueues, name=name or f"{self._name}_Close"
        )

    def is_closed(self, name: str | None = None) -> Tensor:
        return raw.QueueIsClosedV2(self.queue_ref, name=name or f"{self._name}_Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        return raw.QueueSizeV2(self.queue_ref, name=name or f"{self._name}_Size")


class FIFOQueue(QueueBase):
    """A queue whose elements leave in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        self._create("FIFOQueueV2", dtypes, shapes, names, capacity=capacity, shared_name=shared_name, name=name)


class PaddingFIFOQueue(QueueBase):
    """A FIFOQueue whose elements may differ in size, and are padded when several leave together."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "padding_fifo_queue",
    ) -> None:
        self._create("PaddingFIFOQueueV2", dtypes, shapes, names, capacity=capacity, shared_name=shared_name, name=name)


class PriorityQueue(QueueBase):
    """Each element starts with an int64 priority, and the lowest leaves first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "priority_queue",
    ) -> None:
        self._create("PriorityQueueV2", types, shapes, names, capacity=capacity, shared_name=shared_name, name=name)


class RandomShuffleQueue(QueueBase):
    """A queue whose elements leave in random order, while more than `min_after_dequeue` remain."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str | None = "random_shuffle_queue",
    ) -> None:
        first, second = random.get_seed(seed)
        self._create(
            "RandomShuffleQueueV2",
            dtypes,
            shapes,
            names,
            capacity=capacity,
            shared_name=shared_name,
            name=name,
            min_after_dequeue=min_after_dequeue,
            seed=first,
            seed2=second,
        )


class StagingArea(QueueBase):
    """A queue without batches, whose components need no shapes. `memory_limit` is in bytes."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        dtypes, self.capacity, self.memory_limit = listed(dtypes), capacity, memory_limit
        make = functools.partial(raw.StagingQueue, memory_limit=memory_limit) if memory_limit > 0 else raw.FIFOQueueV2
        handle = make(component_types=dtypes, capacity=capacity or -1, shared_name=shared_name, name="StagingArea")
        super().__init__(dtypes, shapes, names, handle)

    def _packed(self, tensors: list[Tensor]) -> Any:
        return dict(zip(self.names, tensors)) if self.names else tensors

    def put(self, values: Any, name: str | None = None) -> Operation:
        return self.enqueue(values, name)

    get = QueueBase.dequeue

    def peek(self, index: Any, name: str | None = None) -> Any:
        return self._dequeued("QueuePeek", [index], name or f"{self._name}_peek", [])

    def clear(self, name: str | None = None) -> Operation:
        return raw.QueueClear(self.queue_ref, name=name)
