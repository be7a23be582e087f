"""A copy of a forward loop that records the tapes of one segment again, and has no effects."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from eddyflow.graph import Element, Operation
from eddyflow.ops.core.basic import SameValue
from eddyflow.plan.copying import Copier, needed_for, written_cells
from eddyflow.plan.editing import INDEX, TRUTH, Editor, list_of
from eddyflow.plan.steps import Apply, Arm, IsSet, LoopStep, Read, Step, Write, used_slots, walk

_DIVERGED = "A loop took another path when it was recomputed for its gradient. Raise EDDYFLOW_TAPE_MB to avoid that."


def is_logged(step: Step) -> bool:
    """Whether a replay must take the step's results from a log, because it cannot run the step again."""
    if isinstance(step, Apply):
        return step.op.definition.is_external and not isinstance(step.op.definition, SameValue)
    return isinstance(step, IsSet)


@dataclass
class Saved:
    """The slots that stand, in a replay, for what the forward loop must keep. Only those that it uses are listed."""

    carries: dict[int, int]  # By position: the list of that carry's checkpoints.
    written: dict[Operation, int]  # By variable or random state: the list of its checkpoints.
    unwritten: dict[Operation, int]  # By variable: its value.
    logs: dict[int, int]  # By an effect's result: the list of all its values.
    cursors: dict[int, int]  # By an effect's result: the list of its log's length at each checkpoint.


class Replay:
    """`steps` run `length` iterations from checkpoint `segment`, which is at iteration `start`, and fill `pages`."""

    def __init__(self, editor: Editor, forward: LoopStep, tapes: Sequence[int]) -> None:
        self._editor, self._forward = editor, forward
        self.segment, self.start, self.length = (editor.slot(INDEX) for _ in range(3))
        self.saved = Saved({}, {}, {}, {}, {})
        self._cursors = {
            slot: editor.variable(INDEX) for step in walk([forward]) if is_logged(step) for slot in step.outputs
        }
        steps: list[Step] = []
        copier = _EffectFreeCopier(editor, self._restored_variables(steps), self.saved.logs, self._cursors)
        copier.step(self._counted_loop(steps), steps)
        self.pages = dict(zip(tapes, copier.used(tapes)))
        self.steps = needed_for(steps, self.pages.values())
        used = self.inputs
        self.saved = Saved(
            *({key: slot for key, slot in table.items() if slot in used} for table in vars(self.saved).values())
        )

    @property
    def inputs(self) -> set[int]:
        """The slots that the steps need from outside."""
        defined = {slot for step in self.steps for slot in step.defines}
        return set().union(*map(used_slots, self.steps)) - defined

    def _restored(self, steps: list[Step], of_type: Element) -> tuple[int, int]:
        """A slot for a list of checkpoints, and this segment's item of it."""
        items = self._editor.slot(list_of(of_type))
        return items, self._editor.get(steps, items, self.segment, missing=_DIVERGED)

    def _restored_variables(self, steps: list[Step]) -> dict[Operation, int]:
        editor, saved = self._editor, self.saved
        types = {
            step.cell: editor.type_of((*step.inputs, *step.outputs)[0])
            for step in walk([self._forward])
            if isinstance(step, (Read, Write))
        }
        current, written = {}, set(written_cells([self._forward]))
        for cell, of_type in types.items():
            if cell in written:
                saved.written[cell], current[cell] = self._restored(steps, of_type)
            else:
                saved.unwritten[cell] = current[cell] = editor.slot(of_type)
        for result, cursor in self._cursors.items():
            saved.logs[result] = editor.slot(list_of(editor.type_of(result)))
            saved.cursors[result], current[cursor] = self._restored(steps, INDEX)
        return current

    def _counted_loop(self, steps: list[Step]) -> LoopStep:
        """The forward loop's own steps, under a test that counts."""
        editor, forward = self._editor, self._forward
        starts = list(forward.inputs)
        for position, (param, result) in enumerate(zip(forward.params, forward.body.results)):
            if param != result:
                self.saved.carries[position], starts[position] = self._restored(steps, editor.type_of(param))
        index = editor.slot(INDEX)
        test: list[Step] = []
        more = editor.apply(test, "Less", [index, self.length], TRUTH)
        body: list[Step] = []
        editor.arithmetic(body, "AddV2", self.start, index)
        body[0].outputs = (forward.index,)
        body += [*forward.test.steps, *forward.body.steps]
        return LoopStep(
            forward.op,
            tuple(starts),
            forward.outputs,
            forward.params,
            index,
            forward.count,
            Arm(test, (more,)),
            Arm(body, forward.body.results),
            forward.tapes,
        )


class _EffectFreeCopier(Copier):
    """Variables and random states become values, and other effects give what they logged."""

    def __init__(
        self, editor: Editor, current: dict[Operation, int], logs: dict[int, int], cursors: dict[int, Operation]
    ) -> None:
        super().__init__(editor, {}, current)
        self._logs, self._cursors = logs, cursors

    def changed_by(self, step: Step) -> list[Operation]:
        logged = [slot for inner in walk([step]) if is_logged(inner) for slot in inner.outputs]
        return super().changed_by(step) + [self._cursors[slot] for slot in logged]

    def step(self, step: Step, copies: list[Step]) -> None:
        editor = self.editor
        if is_logged(step):
            for result in step.outputs:
                cursor = self._cursors[result]
                self.slots[result] = editor.get(copies, self._logs[result], self.current[cursor], missing=_DIVERGED)
                self.current[cursor] = editor.arithmetic(copies, "AddV2", self.current[cursor], editor.constant(1))
        elif isinstance(step, Apply) and step.op.definition.is_external:  # As Print, it only passes its input on.
            self.slots[step.outputs[0]] = self.used(step.inputs)[0]
        else:
            super().step(step, copies)
            if isinstance(step, Apply) and step.op.definition.updates_in_place:
                copies[-1].op = _on_values(step.op)


def _on_values(update: Operation) -> Operation:
    """The same update, which leaves the variables themselves alone."""
    op = copy.copy(update)
    op.definition = copy.copy(update.definition)
    op.definition.updates_in_place = False
    return op
