"""Making the counters of a function's random ops into arguments and results of its plan."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from eddyflow.graph import Operation, Tensor, shapes
from eddyflow.ops.media.image_boxes import SampleDistortedBoundingBox
from eddyflow.ops.sampling import philox
from eddyflow.ops.sampling.random import Random
from eddyflow.plan import Apply, Arm, BranchStep, LoopStep, Plan, Read, Step, Write, walk

Slots = dict[Operation, int]  # Where each op's counter is now.


@dataclass(frozen=True)
class Draw:
    """A random op. With a `stride`, each call moves its counter that far, so any element's counter is known."""

    op: Operation
    before: int  # The slots of the counter.
    after: int
    stride: int | None


def pass_counters(plan: Plan) -> list[Draw]:
    """Change `plan` to take each counter as a further feed, and to give it as a further result."""
    reads = [step for step in walk(plan.steps) if isinstance(step, Read) and step.cell.definition.has_state]
    # What a loop's last test draws reaches no carry, so a counter in a test stays in the session.
    tests = [step for loop in walk(plan.steps) if isinstance(loop, LoopStep) for step in walk(loop.test.steps)]
    likes = {step.cell: plan.tensors[step.outputs[0]] for step in reads if step not in tests}
    if not likes:
        return []
    threader = _Threader(plan, likes)
    before = {op: threader.new_slot(op) for op in likes}
    after = dict(before)
    plan.steps = threader.steps(plan.steps, after)
    plan.feeds, plan.results = (*plan.feeds, *before.values()), (*plan.results, *after.values())
    unconditional = {step.op for step in plan.steps}
    return [Draw(op, before[op], after[op], _stride(op) if op in unconditional else None) for op in likes]


def _stride(op: Operation) -> int | None:
    definition, dims = op.definition, op.outputs[0].dims
    if isinstance(definition, SampleDistortedBoundingBox):
        return op.attrs["max_attempts"]
    if isinstance(definition, Random) and type(definition).used is Random.used and shapes.is_known(dims):
        return math.prod(dims) * philox.BLOCKS_PER_OUTPUT
    return None


class _Threader:
    def __init__(self, plan: Plan, likes: dict[Operation, Tensor]) -> None:
        self.plan, self.likes = plan, likes

    def new_slot(self, op: Operation) -> int:
        self.plan.tensors.append(self.likes[op])
        return len(self.plan.tensors) - 1

    def steps(self, steps: list[Step], slots: Slots) -> list[Step]:
        """The steps without their reads and writes of counters. Updates `slots`."""
        kept: list[Step] = []
        for step in steps:
            if isinstance(step, (LoopStep, BranchStep)):
                kept.append(self.construct(step, slots))
            elif isinstance(step, Apply) and step.op in slots:
                kept.append(replace(step, inputs=(slots[step.op], *step.inputs[1:])))
                slots[step.op] = step.outputs[0]
            elif not (isinstance(step, (Read, Write)) and step.cell in slots):
                kept.append(step)
        return kept

    def arm(self, arm: Arm, slots: Slots, passed: list[Operation]) -> Arm:
        steps = self.steps(arm.steps, slots)
        return Arm(steps, (*arm.results, *(slots[op] for op in passed)))

    def construct(self, step: LoopStep | BranchStep, slots: Slots) -> Step:
        inside = {each.op for each in walk([step])}
        ops = [op for op in slots if op in inside]
        if not ops:
            return step
        if isinstance(step, BranchStep):
            first, second = (self.arm(arm, dict(slots), ops) for arm in step.arms)
            changed: Step = replace(step, arms=(first, second))
        else:
            params = {op: self.new_slot(op) for op in ops}
            inner = {**slots, **params}
            changed = replace(
                step,
                inputs=(*step.inputs, *(slots[op] for op in ops)),
                params=(*step.params, *params.values()),
                body=self.arm(step.body, inner, ops),
            )
        slots.update({op: self.new_slot(op) for op in ops})
        changed.outputs = (*step.outputs, *(slots[op] for op in ops))
        return changed
