"""Turning a plan into one with no state: variables become constants, and what a run writes to them plain values."""

from __future__ import annotations

import warnings
from collections.abc import Callable

from eddyflow.graph import Operation, Value
from eddyflow.ops.text.lookup import TableHandle
from eddyflow.plan import Apply, BranchStep, LoopStep, Plan, Step, walk
from eddyflow.plan.copying import Copier, needed_for, rotate, written_cells
from eddyflow.plan.editing import Editor
from eddyflow.plan.steps import CellStep, used_slots


def make_stateless(plan: Plan, value_of: Callable[[Operation], Value]) -> None:
    """`value_of` gives a variable's value or a table, or None if it has none. Loops are left rotated, as ONNX's are."""
    if not plan.steps:
        return
    editor = Editor(plan, plan.steps[0].op)
    plan.steps = _without_random_state(plan, plan.steps)
    written = written_cells(plan.steps)
    for step in walk(plan.steps):
        if type(step.op.definition) is TableHandle:  # Its step stays, but nothing needs it any more.
            slot = editor.slot_like(step.outputs[0])
            plan.constants[step.outputs[0]], step.outputs = value_of(step.op), (slot,)
    cells = dict.fromkeys(step.cell for step in walk(plan.steps) if isinstance(step, CellStep))
    values = {cell: value_of(cell) for cell in cells}
    starts = {cell: editor.slot_for(cell.outputs[0]) for cell in cells}
    plan.constants.update({starts[cell]: value for cell, value in values.items() if value is not None})
    copier = Copier(editor, {}, dict(starts), keep_slots=True)
    steps = copier.steps(plan.steps)
    plan.results = copier.used(plan.results)
    dropped = [step for step in walk(steps) if isinstance(step, Apply) and step.op.definition.is_external]
    plan.steps = needed_for(steps, plan.results)
    used = set(plan.results).union(*map(used_slots, plan.steps))
    if missing := [cell.name for cell in cells if values[cell] is None and starts[cell] in used]:
        raise ValueError(f"These variables have no value, so initialise or restore them first: {', '.join(missing)}")
    if changed := [cell.name for cell in written if starts[cell] in used]:
        warnings.warn(
            f"An ONNX model has no state, so each run starts with the present values of {', '.join(changed)}.",
            stacklevel=2,
        )
    kept = set(walk(plan.steps))
    if names := [
        step.op.name for step in dropped if step not in kept and not isinstance(step.op.definition, TableHandle)
    ]:
        warnings.warn(f"These ops only have effects, and are left out: {', '.join(names)}", stacklevel=2)


def _without_random_state(plan: Plan, steps: list[Step]) -> list[Step]:
    """The runtime draws its own numbers. This also rotates each loop."""
    found: list[Step] = []
    for step in steps:
        if isinstance(step, (LoopStep, BranchStep)):
            for arm in step.arms:
                arm.steps = _without_random_state(plan, arm.steps)
        if isinstance(step, LoopStep):
            found += rotate(Editor(plan, step.op), step)
        if isinstance(step, Apply) and step.op.definition.has_state:
            step.inputs, step.outputs = step.inputs[1:], step.outputs[1:]
        if not (isinstance(step, CellStep) and step.cell.definition.has_state):
            found.append(step)
    return found
