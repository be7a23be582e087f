"""One run's view of its session."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors
from eddyflow.runtime.cells import Cell
from eddyflow.runtime.kernels import as_op_error, call_kernel
from eddyflow.runtime.locks import Access, Claim
from eddyflow.runtime.restart import Journal

_Result = TypeVar("_Result")
NO_VARIABLES = Access(frozenset(), frozenset())


def closed_error() -> errors.OpError:
    return errors.CancelledError.of("The session was closed during the run.")


class RunContext(Claim):
    """The `graph.Context` that kernels get, and the run's claim on the variables that it uses."""

    __slots__ = ("deadline", "engine", "journal", "may_overtake", "on_resume", "position")

    def __init__(self, engine: Any, access: Access, timeout_ms: float, may_overtake: bool = False) -> None:
        self.engine, self.may_overtake = engine, may_overtake
        self.access, self.waiters = access, []
        self.journal: Journal | None = None  # Set while the run may have to start again.
        self.on_resume: Callable[[], None] | None = None  # Called when the run has its variables back.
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

    def update_in_place(self, op: Operation, others: Sequence[Value]) -> list[Value]:
        """Run an op that `updates_in_place`, given its inputs after the variables. Returns their new values."""
        definition: Any = op.definition
        arrays = [self.cell(op.inputs[at].variable_op).own() for at in definition.spec.refs]
        definition.overwrite(op, *arrays, *others)
        return arrays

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
        results = self.engine.runner(fetches, list(feeds)).run(values, self.milliseconds_left())
        return [
            value if isinstance(fetch, Operation) or fetch.dtype.kind == "O" else np.asarray(value, fetch.dtype.numpy)
            for fetch, value in zip(fetches, results)
        ]

    def milliseconds_left(self) -> float:
        """The timeout of a run that this one starts."""
        return 0 if self.deadline is None else max(self.deadline - time.monotonic(), 1e-6) * 1000

    def poll(self) -> None:
        if self.engine.closed:
            raise closed_error()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise errors.DeadlineExceededError.of("The run took longer than its timeout.")

    def detached(self) -> RunContext:
        return RunContext(self.engine, NO_VARIABLES, 0)

    def exclusively(self, key: Hashable, function: Callable[[], _Result]) -> _Result:
        table, keys = self.engine.resource_locks, frozenset([key])
        claim = Claim(Access(keys, keys))
        try:
            table.acquire(claim, self.poll)
            return function()
        finally:
            table.holders.pop(claim, None)
            claim.wake_waiters()

    def without_variables(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """Let other runs use the variables during the call. If it raises, this run must touch none again."""
        table = self.engine.variable_locks
        if table.holders.pop(self, None) is None:
            result = function(*args)
        else:
            self.wake_waiters()
            result = function(*args)
            table.acquire(self, self.poll)
            if self.on_resume is not None:
                self.on_resume()
        self.poll()
        return result
