"""The first tier: a plan's steps in order, on NumPy, with no rewrites. It is also the check on the second."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Value, errors
from eddyflow.ops.conversion import own_copy, quietly
from eddyflow.ops.core.list_value import ListValue
from eddyflow.plan import Apply, BranchStep, IsSet, LoopStep, Plan, Read, Record, Step, Write
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import CellStep, used_slots
from eddyflow.runtime.kernels import call_kernel

# One unit of work is about a microsecond of interpreting.
_WORK_PER_STEP = 8
_ELEMENTS_PER_UNIT = 600


def last_uses(plan: Plan) -> dict[Step, list[int]]:
    """The slots that can be emptied after each top-level step."""
    seen, found = set(plan.results), {}
    for step in reversed(plan.steps):
        touched = used_slots(step).union(step.outputs)
        found[step] = list(touched - seen)
        seen |= touched
    return found


def saving_per_step(plan: Plan, steps: Sequence[Step]) -> int:
    """The work that native code saves on each step. Steps on text or resources are slower there, and eat into it."""
    applies = [step for step in steps if isinstance(step, Apply)]
    foreign = sum(
        not all(
            is_native(plan.tensors[slot]) or plan.tensors[slot].element is not None
            for slot in step.inputs + step.outputs
            if slot
        )
        for step in applies
    )
    return max(0, _WORK_PER_STEP * (len(applies) - 3 * foreign) // max(len(applies), 1))


def least_work(plan: Plan, work_per_step: int, batch: int) -> int:
    """About what a run will count outside its loops and branches, taking an unknown leading size to be `batch`."""

    def size(slot: int) -> int:
        first, *others = plan.tensors[slot].dims or (1,)
        return (batch if first is None else first) * math.prod(each or 1 for each in others)

    return sum(
        work_per_step + sum(size(slot) for slot in step.inputs + step.outputs if slot) // _ELEMENTS_PER_UNIT
        for step in plan.steps
        if isinstance(step, Apply) and not step.op.definition.is_external
    )


class Interpreter:
    """One run of a plan. `on_hot` is called at a loop's back edge once `work` passes `budget`."""

    def __init__(self, plan: Plan, context: Any, feeds: Sequence[Value]) -> None:
        self.plan, self.context = plan, context
        self.values: list[Value] = [None] * len(plan.tensors)
        for slot, value in plan.constants.items():
            self.values[slot] = value
        for slot, value in zip(plan.feeds, feeds):
            # Variables and queues keep what they are given, and the caller may change the array later.
            self.values[slot] = value.copy() if isinstance(value, np.ndarray) else value
        self.work = self.work_per_step = self.work_at_last_loop = 0
        self.budget = math.inf
        self.on_hot: Any = None
        self.depth = 0  # How many loops are running.
        self.repeatable = True  # Nothing has happened yet that starting again would do twice.
        self.recorded: dict[int, Value] = {}  # By tape: the value from the current iteration.
        kind = type(self)  # Bound methods would make a cycle, and keep a run's values until the next collection.
        self.handlers: dict[type, Callable[[Any, Any], None]] = {
            Apply: kind.apply,
            Read: kind.read,
            Write: kind.write,
            IsSet: kind.is_set,
            Record: kind.record,
            LoopStep: kind.loop,
            BranchStep: kind.branch,
        }

    def run(self, releases: dict[Step, list[int]]) -> list[Value]:
        return quietly(self._run, releases)

    def _run(self, releases: dict[Step, list[int]]) -> list[Value]:
        context, steps = self.context, self.plan.steps
        for step in self._without_waiting(steps) if context.may_overtake else steps:
            self.steps((step,))
            for slot in () if context.may_overtake else releases[step]:
                self.values[slot] = None
        return [own_copy(self.values[slot]) for slot in self.plan.results]

    def _without_waiting(self, steps: list[Step]) -> Any:
        """The steps in order, except that one that would wait lets later ones that do not need it go ahead."""
        held: list[Step] = []
        held_ops: set[Any] = set()
        missing: set[int] = set()
        for step in steps:
            op = step.op
            blocked = op in held_ops or not missing.isdisjoint(used_slots(step)) or _waits_for(op, held_ops)
            if blocked or (
                isinstance(step, Apply)
                and op.definition.blocks
                and not op.definition.ready(op, *[self.values[slot] for slot in step.inputs])
            ):
                held.append(step)
                held_ops.add(op)
                missing.update(step.outputs, getattr(step, "tapes", ()))
            elif isinstance(step, CellStep) and any(getattr(other, "cell", None) is step.cell for other in held):
                held.append(step)
                missing.update(step.outputs)
            else:
                yield step
        yield from held

    def steps(self, steps: Sequence[Step]) -> None:
        handlers = self.handlers
        for step in steps:
            try:
                handlers[type(step)](self, step)
            except Exception as error:
                self.context.blame(error, step.op)

    def apply(self, step: Apply) -> None:
        values, op, tensors = self.values, step.op, self.plan.tensors
        definition = op.definition
        self.context.poll()
        if definition.updates_in_place:
            count = len(definition.spec.refs)
            for slot in step.inputs[:count] + step.outputs:  # Any reference to a variable's value forces a copy.
                values[slot] = None
            inputs = [values[slot] for slot in step.inputs[count:]]
            results = self.context.update_in_place(op, inputs)
            inputs += results
        else:
            inputs = [values[slot] for slot in step.inputs]
            results = call_kernel(self.context, op, inputs, [tensors[slot] for slot in step.outputs])
        for slot, value in zip(step.outputs, results):
            values[slot] = value
        if definition.is_external:
            self.repeatable = False
        elif not definition.repeatable:
            elements = sum([getattr(value, "size", 0) for value in results + inputs])
            self.work += self.work_per_step + elements // _ELEMENTS_PER_UNIT

    def read(self, step: Read) -> None:
        self.values[step.outputs[0]] = self.context.cell(step.cell).get()

    def write(self, step: Write) -> None:
        self.repeatable = False
        self.context.write(step.cell, self.values[step.inputs[0]], step.op)

    def is_set(self, step: IsSet) -> None:
        self.values[step.outputs[0]] = np.asarray(self.context.cell(step.cell).is_set)

    def record(self, step: Record) -> None:
        self.recorded[step.tape] = self.values[step.inputs[0]]

    def branch(self, step: BranchStep) -> None:
        values = self.values
        arm = step.arms[not _truth(values[step.inputs[0]])]
        self.steps(arm.steps)
        for slot, result in zip(step.outputs, arm.results):
            values[slot] = values[result]
        for tape in step.tapes:
            values[tape] = ListValue(1, True, {0: self.recorded.pop(tape)} if tape in self.recorded else {})

    def loop(self, step: LoopStep) -> None:
        values, carries = self.values, [self.values[slot] for slot in step.inputs]
        tapes: list[dict[int, Value]] = [{} for _ in step.tapes]
        for tape in step.tapes:
            values[tape] = None  # Those of an earlier run of this loop would be held beside the new ones.
        index = 0
        if not self.depth:
            self.budget += self.work - self.work_at_last_loop  # Work outside loops does not make one hot.
        self.depth += 1
        try:
            while True:
                for slot, value in zip(step.params, carries):
                    values[slot] = value
                values[step.index] = np.asarray(index, np.int32)
                if self.work > self.budget and index and (finished := self.on_hot(self, step, tapes)):
                    carries, index = finished
                    break
                self.steps(step.test.steps)
                if not _truth(values[step.test.results[0]]):
                    break
                self.steps(step.body.steps)
                carries = [values[slot] for slot in step.body.results]
                for tape, items in zip(step.tapes, tapes):
                    if tape in self.recorded:
                        items[index] = self.recorded.pop(tape)
                index += 1
                self.work += _WORK_PER_STEP
                if self.depth == 1:
                    self.context.position = step.op.name, index
                self.context.poll()
        except errors.OpError as error:
            if not error.iterations or error.iterations[0][0] != step.op.name:
                error.iterations.insert(0, (step.op.name, index))
            raise
        self.depth -= 1
        self.work_at_last_loop = self.work
        for slot, value in zip(step.outputs, carries):
            values[slot] = value
        values[step.count] = np.asarray(index, np.int32)
        for tape, items in zip(step.tapes, tapes):
            values[tape] = ListValue(index, True, items)


def _waits_for(op: Any, held: set[Any]) -> bool:
    """Whether a control edge leads from a held op to this one, perhaps through ops that have no step."""
    pending, seen = [op], {op}
    while pending and held:
        current = pending.pop()
        if current in held:
            return True
        sources = {*current.control_inputs, *(tensor.op for tensor in current.inputs)} - seen
        seen |= sources
        pending += sources
    return False


def _truth(predicate: Value) -> bool:
    if predicate.size != 1:
        raise ValueError(f"The predicate must be a scalar, but has the shape {predicate.shape}")
    return bool(predicate.item())
