"""One run's view of its session."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors


class RunContext:
    """The `graph.Context` that kernels get."""

    def __init__(self, engine: Any, writes: bool | None, timeout_ms: float, may_overtake: bool = False) -> None:
        self.engine, self.may_overtake = engine, may_overtake
        self.cell, self.resource = engine.cell, engine.resource
        self.writes = writes  # How the run holds the state lock; None if it uses no variable.
        self.deadline = time.monotonic() + timeout_ms / 1000 if timeout_ms else None

    def write(self, op: Operation, value: Value, writer: Operation) -> None:
        self.cell(op).set(value, writer)
        self.engine.writes += 1

    def evaluate(self, fetches: Sequence[Tensor | Operation], feeds: dict[Tensor, Value]) -> list[Value]:
        values = [value if tensor.dtype.kind == "O" else np.asarray(value, tensor.dtype.numpy)
                  for tensor, value in feeds.items()]
        left = 0 if self.deadline is None else max(self.deadline - time.monotonic(), 1e-6) * 1000
        results = self.engine.runner(fetches, list(feeds)).run(values, left)
        return [value if isinstance(fetch, Operation) or fetch.dtype.kind == "O" else np.asarray(value, fetch.dtype.numpy)
                for fetch, value in zip(fetches, results)]

    def poll(self) -> None:
        if self.engine.closed:
            raise errors.CancelledError.of("The session was closed during the run.")
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise errors.DeadlineExceededError.of("The run took longer than its timeout.")

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Let other runs use the variables while this one waits or calls user code."""
        if self.writes is not None:
            self.engine.lock.release(self.writes)
        try:
            yield
        finally:
            if self.writes is not None:
                self.engine.lock.acquire(self.writes)
