"""One run's view of its session."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors
from eddyflow.runtime.cells import Cell
from eddyflow.runtime.kernels import as_op_error, call_kernel


class RunContext:
    """The `graph.Context` that kernels get."""

    __slots__ = ("deadline", "engine", "locked", "may_overtake", "position", "writes")

    def __init__(self, engine: Any, writes: bool | None, timeout_ms: float, may_overtake: bool = False) -> None:
        self.engine, self.may_overtake = engine, may_overtake
        self.writes = writes  # How the run holds the state lock; None if it uses no variable.
        self.locked = False
        self.position: tuple[str, int] | None = None  # The outermost loop and its iteration, at the last poll.
        self.deadline = time.monotonic() + timeout_ms / 1000 if timeout_ms else None

    def cell(self, op: Operation) -> Cell:
        return self.engine.cell(op)

    def resource(self, key: Hashable, create: Callable[[], Any]) -> Any:
        return self.engine.resource(key, create)

    def write(self, op: Operation, value: Value, writer: Operation) -> None:
        cell = self.cell(op)
        was_reshaped = cell.reshaped
        cell.set(value, writer)
        self.engine.layout += cell.reshaped != was_reshaped

    def call_kernel(self, op: Operation, inputs: Sequence[Value], outputs: Sequence[Tensor]) -> list[Value]:
        return call_kernel(self, op, inputs, outputs)

    def blame(self, error: Exception, op: Operation) -> NoReturn:
        """Raise the error that the user should see for one raised by `op`."""
        shown = as_op_error(error, op)
        if shown is error:
            raise error
        raise shown from None

    def evaluate(self, fetches: Sequence[Tensor | Operation], feeds: dict[Tensor, Value]) -> list[Value]:
        values = [
            value if tensor.dtype.kind == "O" else np.asarray(value, tensor.dtype.numpy)
            for tensor, value in feeds.items()
        ]
        left = 0 if self.deadline is None else max(self.deadline - time.monotonic(), 1e-6) * 1000
        results = self.engine.runner(fetches, list(feeds)).run(values, left)
        return [
            value if isinstance(fetch, Operation) or fetch.dtype.kind == "O" else np.asarray(value, fetch.dtype.numpy)
            for fetch, value in zip(fetches, results)
        ]

    def poll(self) -> None:
        if self.engine.closed:
            raise errors.CancelledError.of("The session was closed during the run.")
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise errors.DeadlineExceededError.of("The run took longer than its timeout.")

    def lock(self) -> None:
        if self.writes is not None:
            self.engine.lock.acquire(self.writes)
            self.locked = True

    def unlock(self) -> None:
        if self.locked:
            self.locked = False
            self.engine.lock.release(self.writes)
