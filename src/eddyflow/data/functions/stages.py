"""The stages in which a function runs over a block, and the calls that they are made of."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from eddyflow.data.functions.draws import Draw
from eddyflow.data.functions.rules import Declined, Varying
from eddyflow.data.functions.workers import Workers
from eddyflow.graph import Value, shapes
from eddyflow.io_ops import batches
from eddyflow.plan import Apply, Plan, Step
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import used_slots
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.kernels import call_kernel
from eddyflow.runtime.runner import Runner


@dataclass
class Call:
    """Something that is done for one element: `run(context, values of the inputs)` gives the outputs."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    run: Callable[[RunContext, list[Value]], Sequence[Value]]


def inputs_of(plan: Plan, steps: Sequence[Step]) -> list[int]:
    """The slots, other than constants, that the steps need from outside."""
    used = set().union(*map(used_slots, steps))
    return sorted(used.difference(*(step.defines for step in steps), plan.constants, [0]))


def plan_call(engine: Any, plan: Plan, steps: list[Step], inputs: Sequence[int], outputs: Sequence[int]) -> Call:
    """Steps as a run of their own, which the session interprets at first and compiles once it is hot."""
    part = Plan(steps, tuple(inputs), tuple(outputs), plan.tensors, plan.constants)
    runner = Runner(engine, (), [plan.tensors[slot] for slot in inputs], plan=part)
    dtypes = [plan.tensors[slot].dtype for slot in outputs]

    def run(context: RunContext, values: list[Value]) -> list[Value]:
        results = runner.run(values, context.milliseconds_left())
        return [each if dtype.kind == "O" else np.asarray(each, dtype.numpy) for each, dtype in zip(results, dtypes)]

    return Call(inputs, outputs, run)


def step_call(engine: Any, plan: Plan, step: Step) -> Call:
    if not isinstance(step, Apply):
        return plan_call(engine, plan, [step], inputs_of(plan, [step]), step.defines)
    op, likes = step.op, [plan.tensors[slot] for slot in step.outputs]

    def run(context: RunContext, values: list[Value]) -> list[Value]:
        try:
            return call_kernel(context, op, values, likes)
        except Exception as error:
            context.blame(error, op)

    return Call(step.inputs, step.outputs, run)


def run_calls(context: RunContext, calls: Sequence[Call], values: list[Value]) -> None:
    for call in calls:
        for slot, value in zip(call.outputs, call.run(context, [values[slot] for slot in call.inputs])):
            values[slot] = value


@dataclass
class Frame:
    """One block on its way through a function. A slot that varies between elements holds a column."""

    context: RunContext
    count: int
    values: list[Value]
    workers: Workers
    calls_in_parallel: bool  # The program allows several calls of its stateless Python functions at a time.


class Stage(Protocol):
    def run(self, frame: Frame) -> None: ...


@dataclass
class Once:
    """A step that gives the same for every element."""

    call: Call

    def run(self, frame: Frame) -> None:
        run_calls(frame.context, [self.call], frame.values)


@dataclass
class EachElement:
    """Calls that are made for one element after another, so that large values in between stay in the cache."""

    plan: Plan
    calls: list[Call]
    inputs: Sequence[int]  # Those that vary.
    outputs: Sequence[int]  # Those that later stages need.
    carried: Sequence[Draw] = ()  # Counters that pass from each element to the next.
    is_heavy: bool = False  # The work is worth sharing between threads.
    calls_python: bool = False
    _last_columns: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    def run(self, frame: Frame) -> None:
        count, context, shared = frame.count, frame.context, frame.values
        inputs = [(slot, batches.rows(shared[slot])) for slot in self.inputs]
        outputs = [(slot, self._new_column(slot, count)) for slot in self.outputs]

        def run_element(index: int) -> None:
            values = shared.copy()
            for slot, rows in inputs:
                values[slot] = rows[index]
            for slot, column in outputs:
                values[slot] = column[index]  # Room for the result, which a call may take as a further input.
            run_calls(context, self.calls, values)
            for slot, column in outputs:
                if isinstance(column, np.ndarray) and column.shape[1:] != values[slot].shape:
                    raise ValueError(f"{self.plan.tensors[slot]} has the shape {values[slot].shape}")
                column[index] = values[slot]  # NumPy copies nothing if it is there already.
            for draw in self.carried:
                shared[draw.before] = values[draw.after]

        if not self.carried and (frame.calls_in_parallel if self.calls_python else self.is_heavy):
            frame.workers.run_all(run_element, count, context.poll)
        else:
            for index in range(count):
                run_element(index)
        for slot, column in outputs:
            shared[slot] = column

    def _new_column(self, slot: int, count: int) -> Any:
        like = self.plan.tensors[slot]
        if count > 1 and is_native(like) and shapes.is_known(like.dims):
            # Fresh memory costs page faults, so the last block's is used again once nothing else refers to it.
            column = self._last_columns.pop(slot, None)
            if column is None or len(column) != count or sys.getrefcount(column) > _SOLE_OWNER:
                column = np.empty((count, *like.dims), like.dtype.numpy)
            self._last_columns[slot] = column
            return column
        return [None] * count


def _references_of_a_sole_owner() -> int:
    only = object()
    return sys.getrefcount(only)


_SOLE_OWNER = _references_of_a_sole_owner()


@dataclass
class WholeBlock:
    """A step with a rule."""

    step: Step
    rule: Callable[..., Sequence[batches.Column]]
    varying: Collection[int]
    otherwise: EachElement = field(repr=False)

    def run(self, frame: Frame) -> None:
        values, varying = frame.values, self.varying
        inputs = [Varying(values[slot]) if slot in varying else values[slot] for slot in self.step.inputs]
        try:
            columns = self.rule(self.step.op, *inputs)
        except Declined:
            self.otherwise.run(frame)
            return
        for slot, column in zip(self.step.outputs, columns, strict=True):
            values[slot] = column
