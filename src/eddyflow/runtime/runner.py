"""Running one plan, on the tier that suits it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Op, Operation, Tensor, Value
from eddyflow.plan import Apply, Write, make_plan, walk
from eddyflow.plan.steps import CellStep
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.interpreter import Interpreter, last_uses


class Runner:
    def __init__(self, engine: Any, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> None:
        self.engine = engine
        self.plan = make_plan(engine.graph, fetches, feeds)
        steps = list(walk(self.plan.steps))
        uses_cells = any(isinstance(step, CellStep) for step in steps)
        self.writes = any(isinstance(step, Write) for step in steps) if uses_cells else None
        waiting = [step.inputs[0] for step in self.plan.steps
                   if isinstance(step, Apply) and type(step.op.definition).ready is not Op.ready and step.inputs]
        self.may_overtake = len(set(waiting)) < len(waiting)
        self.releases = last_uses(self.plan)

    def run(self, feeds: Sequence[Value], timeout_ms: float = 0) -> list[Value]:
        writes = self.writes
        if writes is not None:
            self.engine.lock.acquire(writes)
        try:
            context = RunContext(self.engine, writes, timeout_ms, self.may_overtake)
            return Interpreter(self.plan, context, feeds).run(self.releases)
        finally:
            if writes is not None:
                self.engine.lock.release(writes)
