"""Cutting a plan between its top-level steps, into pieces for the device and pieces for the host.

Each side keeps its order. A host step with no effect, such as one that makes a summary, waits for the next piece of
the host's or joins the last one, so that it does not split the device's work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from eddyflow.graph import Operation
from eddyflow.plan import Apply, Plan, Step, Write, walk
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import NOTHING, CellStep, used_slots

Reasons = dict[Step, str]  # For top-level steps, the end of "it runs on the CPU, as ...".


class Piece(NamedTuple):
    """Its plan is fed what it needs of earlier pieces. One for the device has no `reasons`."""

    plan: Plan
    reasons: Reasons


def piece_of(plan: Plan, steps: Sequence[Step], wanted: Iterable[int]) -> Plan:
    """A plan for some of the steps, which gives those `wanted` slots that they define."""
    used = set().union(*map(used_slots, steps))
    defined = {slot for step in steps for slot in step.defines}
    return replace(
        plan,
        steps=list(steps),
        feeds=tuple(sorted(used - defined - plan.constants.keys() - {NOTHING})),
        results=tuple(sorted(defined.intersection(wanted) - {NOTHING})),
        constants={slot: plan.constants[slot] for slot in used if slot in plan.constants},
    )


def plain_reasons(plan: Plan, obeys_placement: bool) -> Reasons:
    """The steps that the device cannot take, whatever the shapes."""
    reasons: Reasons = {}
    for step in plan.steps:
        external = next((inner.op for inner in walk([step]) if _is_external(inner)), None)
        tensors = [
            plan.tensors[slot] for slot in (*used_slots(step), *step.defines) if slot and slot not in plan.constants
        ]
        foreign = next((each for each in tensors if not is_native(each) and each.element is None), None)
        if external is not None:
            reasons[step] = (
                "it acts outside the run" if external is step.op else _inner(external, "it acts outside the run")
            )
        elif foreign is not None:
            reasons[step] = f"it handles {foreign.dtype.name} values"
    if obeys_placement:
        writers = {step.op for step in plan.steps if isinstance(step, Write) and _asks_for_cpu(step.cell)}
        for step in plan.steps:
            if step.op in writers or _asks_for_cpu(step.cell if isinstance(step, CellStep) else step.op):
                reasons.setdefault(step, "tf.device asks for that")
    return reasons


def _inner(op: Operation, why: str) -> str:
    return f"its {op.type} at {op.where} runs there ({why})"


def _is_external(step: Step) -> bool:
    return isinstance(step, Apply) and step.op.definition.is_external


def _asks_for_cpu(op: Operation) -> bool:
    return "cpu:" in op.device.lower()


def reasons_by_op(plan: Plan, refused: Mapping[Operation | None, str]) -> Reasons:
    """A loop or branch that holds a refused op runs on the host whole."""
    reasons: Reasons = {}
    for step in plan.steps:
        for inner in walk([step]):
            if inner.op in refused and step not in reasons:
                why = refused[inner.op]
                reasons[step] = why if inner is step else _inner(inner.op, why)
    return reasons or dict.fromkeys(plan.steps, next(iter(refused.values())))


def cut(plan: Plan, reasons: Reasons, held: Collection[int] = ()) -> list[Piece]:
    """`held` are the feeds that are lists on the device."""
    reasons, uses = dict(reasons), {step: used_slots(step) for step in plan.steps}
    made_by_host = set(plan.feeds).difference(held)
    for step in plan.steps:
        if any(not is_native(plan.tensors[slot]) for slot in uses[step] & made_by_host):
            reasons.setdefault(step, "it uses a TensorArray or a tape that the host holds")
        if step in reasons:
            made_by_host.update(slot for slot in step.defines if slot != NOTHING)
    stages = _stages(plan, reasons, uses)
    grouped: dict[int, list[Step]] = defaultdict(list)
    for step, stage in stages.items():
        grouped[stage].append(step)
    pieces, wanted = [], set(plan.results)
    for _, steps in sorted(grouped.items(), reverse=True):
        pieces.append(Piece(piece_of(plan, steps, wanted), {step: reasons[step] for step in steps if step in reasons}))
        wanted.update(pieces[-1].plan.feeds)
    return pieces[::-1]


def _stages(plan: Plan, on_host: Reasons, uses: Mapping[Step, set[int]]) -> dict[Step, int]:
    """The earliest stage for each step. Even ones are the host's."""
    stages: dict[Step, int] = {}
    made: dict[int, int] = {}
    used: dict[Operation, int] = {}
    written: dict[Operation, int] = {}
    last_on_device = last_effect = last = 0
    for step in plan.steps:
        inner = list(walk([step]))
        cells = [each for each in inner if isinstance(each, CellStep)]
        after = [last_effect, *(made.get(slot, 0) for slot in uses[step])]
        after += [(used if isinstance(each, Write) else written).get(each.cell, 0) for each in cells]
        is_effect = step in on_host and any(map(_is_external, inner))
        if is_effect:
            after.append(last)
        elif step not in on_host or any(isinstance(each, Write) for each in cells):
            after.append(last_on_device)
        stage = max(after)
        if (stage % 2 == 0) != (step in on_host):
            stage += 1
        stages[step], last = stage, max(last, stage)
        made.update(dict.fromkeys(step.defines, stage))
        for each in cells:
            used[each.cell] = max(stage, used.get(each.cell, 0))
            if isinstance(each, Write):
                written[each.cell] = stage
        if is_effect:
            last_effect = stage
        elif step not in on_host:
            last_on_device = stage
    return stages
