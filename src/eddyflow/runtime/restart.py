"""Starting a run again, with checkpoints, once its tapes have passed the budget.

A run first goes on the plan with whole tapes, so that it pays nothing for checkpoints that it does not need. To be
able to start again, it notes the old value of each variable that it may write before the last guard, and the results
of its other effects up to there. The second attempt is given those results, so no effect happens twice.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from eddyflow.graph import Operation, Value, errors
from eddyflow.plan import Apply, LoopStep, Plan, Write, walk
from eddyflow.plan.checkpointing import is_guard

if TYPE_CHECKING:
    from eddyflow.runtime.context import RunContext

Attempt = Callable[["RunContext", list[Value]], list[Value]]

# A loop that keeps no tapes may read any amount of input, as one over a whole epoch does. Only this much is noted.
_MAX_STREAMED_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 200


class Journal:
    """The results of the effects `noted`. Those of the `streamed` ones count towards a limit."""

    def __init__(self, noted: Collection[Operation], streamed: Collection[Operation]) -> None:
        self._noted, self._streamed = noted, streamed
        self._results: dict[Operation, deque[Value]] = defaultdict(deque)
        self._streamed_bytes = 0
        self.is_replaying = False

    @property
    def is_complete(self) -> bool:
        return self._streamed_bytes <= _MAX_STREAMED_BYTES

    def call(self, op: Operation, run: Callable[[], Value]) -> Value:
        if self.is_replaying:
            return self._results[op].popleft() if self._results.get(op) else run()
        results = run()
        if op in self._streamed:
            arrays = results if isinstance(results, (list, tuple)) else [results]
            self._streamed_bytes += _BYTES_PER_ENTRY + sum(getattr(array, "nbytes", 0) for array in arrays)
        if not self.is_complete:
            self._results.clear()
        elif op in self._noted:
            self._results[op].append(results)
        return results


class Restart:
    """Runs a guarded plan, and if need be the attempt that `make_bounded` gives."""

    def __init__(self, plan: Plan, make_bounded: Callable[[], Attempt]) -> None:
        last = max(at for at, step in enumerate(plan.steps) if any(is_guard(inner.op) for inner in walk([step])))
        steps = list(walk(plan.steps[: last + 1]))
        self._writers = {step.cell: step.op for step in steps if isinstance(step, Write)}
        self._effects = {step.op for step in steps if isinstance(step, Apply) and step.op.definition.is_external}
        untaped = [step for step in steps if isinstance(step, LoopStep) and not step.tapes]
        self._streamed = {inner.op for inner in walk(untaped)} & self._effects
        taped = [step for step in steps if isinstance(step, LoopStep) and step.tapes]
        self._recording = {inner.op for inner in walk(taped)} - self._effects
        self._bounded = functools.cache(make_bounded)
        self._starts_bounded = False

    def run(self, context: RunContext, feeds: list[Value], guarded: Attempt) -> list[Value]:
        if self._starts_bounded:
            return self._bounded()(context, feeds)
        before = {op: cell.get() for op in self._writers if (cell := context.cell(op)).is_set}
        context.journal = journal = Journal(self._effects, self._streamed) if self._effects else None
        try:
            return guarded(context, feeds)
        except errors.OpError as error:
            # A tape whose length is known is allocated whole, before any guard has run.
            is_out_of_memory = isinstance(error, errors.ResourceExhaustedError) and error.op in self._recording
            if not is_guard(error.op) and not is_out_of_memory:
                raise
            if journal is not None and not journal.is_complete:
                self._starts_bounded = True
                raise errors.ResourceExhaustedError.of(
                    "A loop's tapes passed EDDYFLOW_TAPE_MB after this run had read more input than it keeps in order "
                    "to start again. Later runs will keep checkpoints from their start.",
                    error.op,
                ) from None
        for op, value in before.items():
            context.write(op, value, self._writers[op])
        if journal is not None:
            journal.is_replaying = True
        return self._bounded()(context, feeds)
