"""Where a session keeps the value of each variable, and the lock that orders runs of different threads."""

from __future__ import annotations

import threading
from typing import Any

from eddyflow.graph import Operation, Value, errors, shapes
from eddyflow.ops.core.variables import UNINITIALIZED


class Cell:
    """The value is a NumPy array that nobody writes to, or lives in `native` once compiled code uses it."""

    __slots__ = ("array", "native", "op", "reshaped")

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.array: Value = op.definition.initial_state(op) if op.definition.has_state else None
        self.native: Any = None
        self.reshaped = False  # It has held another shape than its declared one, so it stays with Python.

    @property
    def is_set(self) -> bool:
        return self.array is not None or (self.native is not None and self.native.is_set)

    def get(self) -> Value:
        if (array := self.array) is not None:
            return array
        if not self.is_set:
            raise errors.FailedPreconditionError.of(UNINITIALIZED.format(self.op.name))
        return self.native.get()

    def set(self, value: Value, writer: Operation) -> None:
        if not writer.definition.has_state and writer.attrs.get("validate_shape", True):
            # TensorFlow holds an assign to the shape that the variable has now, or else to its declared one.
            wanted = self.get().shape if self.is_set and writer.type == "Assign" else self.op.outputs[0].dims
            if not shapes.compatible(wanted, value.shape):
                raise ValueError(
                    f"Assign requires shapes of both tensors to match: '{self.op.name}' has the shape "
                    f"{shapes.show(wanted)}, and the value has {value.shape}"
                )
        self._store(value, self.native)

    def attach(self, native: Any) -> None:
        self.native = native
        if self.array is not None:
            self._store(self.array, native)

    def _store(self, value: Value, native: Any) -> None:
        self.reshaped |= native is not None and value.shape != native.shape
        if native is None or self.reshaped:
            self.array = value
            if native is not None:
                native.clear()
        else:
            native.set(value)
            self.array = None


class StateLock:
    """Many runs may read variables at once, or one may write them."""

    def __init__(self) -> None:
        self._gate = threading.Lock()  # Held by a writer, or by the readers together.
        self._turn = threading.Lock()  # Makes new readers queue behind a waiting writer.
        self._counting = threading.Lock()
        self._readers = 0

    def acquire(self, writes: bool) -> None:
        with self._turn:
            if writes:
                self._gate.acquire()
                return
            with self._counting:
                if not self._readers:
                    self._gate.acquire()
                self._readers += 1

    def release(self, writes: bool) -> None:
        if writes:
            self._gate.release()
            return
        with self._counting:
            self._readers -= 1
            if not self._readers:
                self._gate.release()
