"""Cutting the plan of a function that has no effects into stages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from eddyflow.data.effects import is_stateless_call
from eddyflow.data.functions.draws import Draw
from eddyflow.data.functions.fusing import Fused
from eddyflow.data.functions.rules import rule_for
from eddyflow.data.functions.stages import EachElement, Once, Stage, WholeBlock, inputs_of, step_call
from eddyflow.graph import dtypes, shapes
from eddyflow.ops.array.shaping import Reshaping
from eddyflow.ops.media.image_codecs import Decode, DecodeGif
from eddyflow.ops.media.image_resizing import Resize
from eddyflow.plan import Apply, Plan, Step, walk
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import used_slots

_MOST_SMALL = 4096  # A value with more items is *large*: it is handled one element at a time, and on several threads.
_IMAGE_RANK = 3


class Scheduler:
    """`params` are the slots that differ between elements."""

    def __init__(self, engine: Any, plan: Plan, params: Sequence[int], draws: Sequence[Draw]) -> None:
        self.engine, self.plan = engine, plan
        self.carried = {draw.before: draw for draw in draws if draw.stride is None}
        self.varying = {*params, *(draw.before for draw in draws if draw.stride is not None)}
        self.large = {slot for slot in params if self._is_large(slot, (plan.tensors[slot].rank or 0) >= _IMAGE_RANK)}
        self.needs = {step: used_slots(step) for step in plan.steps}
        self.constant_steps: list[Step] = []
        for step in plan.steps:
            if not self._varies(step):
                self.constant_steps.append(step)
                continue
            self.varying.update(step.defines)
            from_large = isinstance(step.op.definition, (Decode, DecodeGif)) or bool(self.needs[step] & self.large)
            self.large.update(slot for slot in step.defines if self._is_large(slot, from_large))

    def _varies(self, step: Step) -> bool:
        makes_object = any(self.plan.tensors[slot].dtype is dtypes.variant for slot in step.outputs)
        return makes_object or any(slot in self.varying or slot in self.carried for slot in self.needs[step])

    def _is_large(self, slot: int, if_unknown: bool) -> bool:
        count = shapes.element_count(self.plan.tensors[slot].dims)
        return if_unknown if count is None else count > _MOST_SMALL

    def stages(self, results: Collection[int]) -> list[Stage]:
        constant = set(self.constant_steps)
        steps = [step for step in self.plan.steps if step not in constant]
        tail = self._numeric_tail(steps)
        head = [step for step in steps if step not in set(tail)]
        found: list[Stage] = [Once(step_call(self.engine, self.plan, step)) for step in self.constant_steps]
        found += self._phases(head, {*results, *inputs_of(self.plan, tail)})
        cold = self._phases(tail, results)
        gains = self.engine.mode == "compile" or not all(isinstance(stage, WholeBlock) for stage in cold)
        if not (tail and gains) or self.engine.mode == "interpret":
            return found + cold
        inputs = inputs_of(self.plan, tail)
        varying = [slot for slot in inputs if slot in self.varying]
        shared = [slot for slot in inputs if slot not in self.varying and slot not in self.carried]
        outputs = [slot for step in tail for slot in step.defines if slot in results]
        return [*found, Fused(self.engine, self.plan, tail, varying, shared, outputs, self._carried_by(tail), cold)]

    def _numeric_tail(self, steps: list[Step]) -> list[Step]:
        """The steps that compile, and whose results no other kind of step needs."""
        tail: list[Step] = []
        needed_by_others: set[int] = set()
        for step in reversed(steps):
            if needed_by_others.isdisjoint(step.defines) and all(map(self._compiles, walk([step]))):
                tail.append(step)
            else:
                needed_by_others |= self.needs[step]
        return tail[::-1]

    def _compiles(self, step: Step) -> bool:
        op, plan = step.op, self.plan
        if is_stateless_call(op) or (isinstance(op.definition, Resize) and not shapes.is_known(op.inputs[0].dims)):
            return False
        slots = [slot for slot in (*step.inputs, *step.outputs) if slot and slot not in plan.constants]
        return all(is_native(plan.tensors[slot]) or plan.tensors[slot].element is not None for slot in slots)

    def _carried_by(self, steps: Sequence[Step]) -> list[Draw]:
        return [draw for slot, draw in self.carried.items() if any(slot in self.needs[step] for step in steps)]

    def _touches_large(self, step: Step) -> bool:
        return not self.large.isdisjoint([*self.needs[step], *step.defines])

    def _rule(self, step: Step) -> Callable[..., Any] | None:
        if not isinstance(step, Apply) or self._carried_by([step]):
            return None
        is_only_a_view = isinstance(step.op.definition, Reshaping) and shapes.is_known(step.op.inputs[0].dims)
        if self._touches_large(step) and not is_only_a_view:
            return None
        varying = [slot in self.varying for slot in step.inputs]
        return rule_for(step.op, varying) if any(varying) else None

    def _stands_alone(self, step: Step) -> bool:
        """Loops and branches choose their own tier, and carried counters need an order, so neither may use threads."""
        return not isinstance(step, Apply) or bool(self._carried_by([step]))

    def _phases(self, steps: list[Step], wanted: Collection[int]) -> list[Stage]:
        """An odd phase is one pass over the elements. Each step goes into the first phase that can take it."""
        phase_of: dict[int, int] = {}  # By slot.
        phases: dict[int, list[Step]] = defaultdict(list)
        heavy: set[int] = set()
        for step in steps:
            phase = max((phase_of.get(slot, 0) for slot in self.needs[step]), default=0)
            # A step between two that handle large values joins them, or the block's large values would all be kept.
            joins_pass = not self._stands_alone(step) and (self._rule(step) is None or phase in heavy)
            if (phase % 2 == 1) != joins_pass:
                phase += 1
            if joins_pass and self._touches_large(step):
                heavy.add(phase)
            phases[phase].append(step)
            phase_of.update(dict.fromkeys(step.defines, phase))
        found: list[Stage] = []
        for phase, members in sorted(phases.items()):
            if phase % 2:
                needed = set(wanted).union(*(self.needs[step] for step in set(steps).difference(members)))
                found.append(self._each_element(members, needed, is_heavy=phase in heavy))
                continue
            for step in members:
                alone, rule = self._each_element([step], step.defines), self._rule(step)
                found.append(alone if rule is None else WholeBlock(step, rule, self.varying, alone))
        return found

    def _each_element(self, steps: list[Step], wanted: Collection[int], is_heavy: bool = False) -> EachElement:
        return EachElement(
            self.plan,
            [step_call(self.engine, self.plan, _with_room(step, steps, wanted)) for step in steps],
            [slot for slot in inputs_of(self.plan, steps) if slot in self.varying],
            [slot for step in steps for slot in step.defines if slot in wanted],
            self._carried_by(steps),
            is_heavy,
            calls_python=any(is_stateless_call(step.op) for step in steps),
        )


def _with_room(step: Step, steps: list[Step], wanted: Collection[int]) -> Step:
    """A resize whose result leaves the stage, perhaps reshaped, is told where that goes, which saves a copy."""
    if not isinstance(step.op.definition, Resize):
        return step
    (slot,) = step.outputs
    for later in steps:
        if slot not in wanted and isinstance(later.op.definition, Reshaping) and later.inputs[0] == slot:
            (slot,) = later.outputs
    return replace(step, inputs=(*step.inputs, slot)) if slot in wanted else step
