"""Where a session keeps the value of each variable, and the lock that orders runs of different threads."""

from __future__ import annotations

import threading
from typing import Any

from eddyflow.graph import Operation, Value, errors, shapes


class Cell:
    """The value is a NumPy array that nobody writes to, or lives in `native` while native code is using it."""

    __slots__ = ("array", "native", "op")

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.array: Value = op.definition.initial_state(op) if op.definition.has_state else None
        self.native: Any = None

    @property
    def is_set(self) -> bool:
        return self.array is not None or self.native is not None

    def get(self) -> Value:
        if self.native is not None:
            return self.native.view()
        if self.array is None:
            raise errors.FailedPreconditionError.of(
                f"Attempting to use uninitialized value {self.op.name}. "
                "Run tf.global_variables_initializer(), or restore it, first.")
        return self.array

    def set(self, value: Value, writer: Operation) -> None:
        if not writer.definition.has_state and writer.attrs.get("validate_shape", True):
            # TensorFlow holds an assign to the shape that the variable has now, or else to its declared one.
            wanted = self.get().shape if self.is_set and writer.type == "Assign" else self.op.outputs[0].dims
            if not shapes.compatible(wanted, value.shape):
                raise ValueError(f"Assign requires shapes of both tensors to match: '{self.op.name}' has the shape "
                                 f"{shapes.show(wanted)}, and the value has {value.shape}")
        self.array, self.native = value, None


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
