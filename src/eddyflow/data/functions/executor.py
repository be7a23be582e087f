"""One function, made ready to run in one session."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eddyflow.data.blocks import Block, Element
from eddyflow.data.effects import only_looks
from eddyflow.data.functions.cropping import crop_first
from eddyflow.data.functions.draws import pass_counters
from eddyflow.data.functions.schedule import Scheduler
from eddyflow.data.functions.stages import Call, Frame, Stage, plan_call, run_calls, step_call
from eddyflow.data.functions.workers import Workers
from eddyflow.graph import Value
from eddyflow.graph.element_function import ElementFunction
from eddyflow.plan import Apply, make_plan, walk
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import CellStep
from eddyflow.runtime.context import RunContext


class Executor:
    """The caller keeps `counters`, a list with the counter of each random op, which a call updates."""

    def __init__(self, engine: Any, function: ElementFunction) -> None:
        self.engine = engine
        self.plan = plan = make_plan(
            engine.graph, [*function.results, *function.targets], [*function.params, *function.captured]
        )
        plan.results = self.results = plan.results[: len(function.results)]
        self.params, self.captured = plan.feeds[: len(function.params)], plan.feeds[len(function.params) :]
        crop_first(plan)
        self.draws = pass_counters(plan)
        steps = list(walk(plan.steps))
        self.uses_cells = any(isinstance(step, CellStep) for step in steps)
        # Whether a call can be made early, or made again, with nobody the wiser.
        self.takes_blocks = not self.uses_cells and all(
            step.op.definition.has_state or only_looks(step.op) for step in steps
        )
        self.blank: list[Value] = [plan.constants.get(slot) for slot in range(len(plan.tensors))]

    @staticmethod
    def of(context: RunContext, function: ElementFunction) -> Executor:
        return context.resource(function, lambda: Executor(context.engine, function))

    def first_counters(self) -> list[np.ndarray]:
        return [draw.op.definition.initial_state(draw.op) for draw in self.draws]

    def call(self, context: RunContext, arguments: Sequence[Value], captured: Element, counters: list[Any]) -> Element:
        """The results for one element, with the steps in their order."""
        values = self.blank.copy()
        for slot, value in zip(self.plan.feeds, (*arguments, *captured, *counters), strict=True):
            values[slot] = value
        self._advance(counters, 1)  # Also if the call fails, so that an error does not shift other elements' draws.
        run_calls(context, self._calls, values)
        for number, draw in enumerate(self.draws):
            if draw.stride is None:
                counters[number] = values[draw.after]
        return tuple([values[slot] for slot in self.results])

    def call_on_block(
        self, context: RunContext, block: Block, captured: Element, counters: list[Any], is_parallel: bool
    ) -> Block:
        """The results for all the elements. If it raises, `counters` are as they were."""
        values, count = self.blank.copy(), block.count
        for slot, value in zip(self.params + self.captured, (*block.columns, *captured), strict=True):
            values[slot] = value
        for draw, counter in zip(self.draws, counters):
            values[draw.before] = counter if draw.stride is None else counter + _offsets(np.arange(count) * draw.stride)
        workers = context.resource(Workers, lambda: Workers(self.engine.threads))
        frame, (stages, varying) = Frame(context, count, values, workers, is_parallel), self._schedule
        for stage in stages:
            stage.run(frame)
        self._advance(counters, count)
        for number, draw in enumerate(self.draws):
            if draw.stride is None:
                counters[number] = values[draw.before]
        return Block(count, [values[slot] if slot in varying else [values[slot]] * count for slot in self.results])

    def _advance(self, counters: list[Any], calls: int) -> None:
        for number, draw in enumerate(self.draws):
            if draw.stride is not None:
                counters[number] = counters[number] + _offsets(calls * draw.stride)

    @cached_property
    def _calls(self) -> list[Call]:
        plan = self.plan
        slots = [slot for step in walk(plan.steps) if isinstance(step, Apply) for slot in step.inputs + step.outputs]
        is_numeric = all(is_native(plan.tensors[slot]) for slot in slots if slot and slot not in plan.constants)
        if self.uses_cells or (is_numeric and self.takes_blocks and slots):
            return [plan_call(self.engine, plan, plan.steps, plan.feeds, plan.results)]
        return [step_call(self.engine, plan, step) for step in plan.steps]

    @cached_property
    def _schedule(self) -> tuple[list[Stage], set[int]]:
        scheduler = Scheduler(self.engine, self.plan, self.params, self.draws)
        return scheduler.stages(self.results), scheduler.varying


def _offsets(blocks: int | np.ndarray) -> np.ndarray:
    """What to add to a Philox state to skip so many of its blocks."""
    return np.multiply.outer(np.asarray(blocks, np.uint64), np.array([0, 0, 1], np.uint64))
