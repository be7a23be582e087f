"""Where a session keeps the value of each variable."""

from __future__ import annotations

import sys
from typing import Any

from eddyflow.graph import Operation, Value, errors, shapes
from eddyflow.ops.core.variables import UNINITIALIZED


class Cell:
    """The value is a NumPy array, written only through `own`, or lives in `native` once compiled code uses it."""

    __slots__ = ("array", "attached", "native", "op", "reshaped")

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.array: Value = op.definition.initial_state(op) if op.definition.has_state else None
        self.native: Any = None
        self.attached = False  # Values go to `native`.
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
        if not self.op.definition.has_state and shapes.is_known(declared := self.op.outputs[0].dims):
            self.reshaped |= value.shape != declared
        self._store(value)

    def own(self) -> Value:
        """The value as an array that may be overwritten. It is first copied if anything else refers to it."""
        if self.array is None:
            self.get()  # Raises if there is no value.
            return self.native.own()
        is_shared = sys.getrefcount(self.array) > 2  # One reference is ours, and one the call's.
        flags = self.array.flags
        if is_shared or not (flags.owndata and flags.writeable and flags.c_contiguous):
            self.array = self.array.copy()
        return self.array

    def attach(self) -> None:
        """Move the value to `native`."""
        self.attached = True
        if self.array is not None and not self.reshaped:
            self.native.borrow(self.array)
            self.array = None

    def _store(self, value: Value) -> None:
        # `array` has the say while it is set, so the order of these lines leaves a whole value at every moment.
        if self.attached and not self.reshaped:
            self.native.set(value)
            self.array = None
        else:
            self.array = value
            if self.attached:
                self.native.clear()
