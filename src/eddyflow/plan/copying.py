"""Copying steps with variables turned into values (SSA construction), loop rotation, and dead-code elimination."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from eddyflow.graph import Operation
from eddyflow.plan.editing import Editor
from eddyflow.plan.steps import Arm, BranchStep, LoopStep, Read, Record, Step, Write, used_slots, walk


def written_cells(steps: Iterable[Step]) -> list[Operation]:
    return list(dict.fromkeys(step.cell for step in walk(steps) if isinstance(step, Write)))


class Copier:
    """`slots` maps old slots to new ones. With `keep_slots`, the copy takes the place of the original.

    The reads and writes of each variable in `current`, which holds its value's slot, become data flow through
    carries and results. A write in a loop's last test is lost, so `rotate` such a loop first.
    """

    def __init__(
        self, editor: Editor, slots: dict[int, int], current: dict[Operation, int], keep_slots: bool = False
    ) -> None:
        self.editor, self.slots, self.current, self.keep_slots = editor, slots, current, keep_slots

    def used(self, slots: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.slots.get(slot, slot) for slot in slots)

    def defined(self, slots: Sequence[int]) -> tuple[int, ...]:
        if not self.keep_slots:
            self.slots.update({slot: self.editor.slot_like(slot) for slot in slots})
        return self.used(slots)

    def steps(self, steps: Iterable[Step]) -> list[Step]:
        copies: list[Step] = []
        for step in steps:
            self.step(step, copies)
        return copies

    def step(self, step: Step, copies: list[Step]) -> None:
        if isinstance(step, LoopStep):
            copies.append(self._loop(step))
        elif isinstance(step, BranchStep):
            copies.append(self._branch(step))
        elif isinstance(step, Record):
            copies.append(Record(step.op, self.used(step.inputs), (), self.slots.get(step.tape, step.tape)))
        elif isinstance(step, Read) and step.cell in self.current:
            self.slots[step.outputs[0]] = self.current[step.cell]
        elif isinstance(step, Write) and step.cell in self.current:
            (self.current[step.cell],) = self.used(step.inputs)
        else:
            copies.append(replace(step, inputs=self.used(step.inputs), outputs=self.defined(step.outputs)))

    def changed_by(self, step: Step) -> list[Operation]:
        return [cell for cell in written_cells([step]) if cell in self.current]

    def _values(self, cells: Sequence[Operation]) -> tuple[int, ...]:
        return tuple(self.current[cell] for cell in cells)

    def _new_values(self, cells: Sequence[Operation]) -> tuple[int, ...]:
        self.current.update({cell: self.editor.slot_like(self.current[cell]) for cell in cells})
        return self._values(cells)

    def _arm(self, arm: Arm, cells: Sequence[Operation]) -> Arm:
        steps = self.steps(arm.steps)
        return Arm(steps, self.used(arm.results) + self._values(cells))

    def _loop(self, loop: LoopStep) -> LoopStep:
        cells = self.changed_by(loop)
        starts = self.used(loop.inputs) + self._values(cells)
        params = self.defined(loop.params) + self._new_values(cells)
        (index, count), tapes = self.defined((loop.index, loop.count)), self.defined(loop.tapes)
        test, body = self._arm(loop.test, ()), self._arm(loop.body, cells)
        outputs = self.defined(loop.outputs) + self._new_values(cells)
        return LoopStep(loop.op, starts, outputs, params, index, count, test, body, tapes)

    def _branch(self, branch: BranchStep) -> BranchStep:
        cells, before, tapes = self.changed_by(branch), dict(self.current), self.defined(branch.tapes)
        if_true = self._arm(branch.arms[0], cells)
        self.current = before
        if_false = self._arm(branch.arms[1], cells)
        outputs = self.defined(branch.outputs) + self._new_values(cells)
        return BranchStep(branch.op, self.used(branch.inputs), outputs, (if_true, if_false), tapes)


def rotate(editor: Editor, loop: LoopStep) -> list[Step]:
    """Move a loop's test to the end of its body. Returns the copy of the test that must come before the loop."""
    computed = {slot for step in loop.test.steps for slot in step.defines}
    needed = {*loop.test.results, *loop.body.results}.union(*map(used_slots, loop.body.steps))
    carried = tuple(sorted(computed & needed))
    first = Copier(editor, {**dict(zip(loop.params, loop.inputs)), loop.index: editor.constant(0)}, {})
    before = first.steps(loop.test.steps)
    next_index = editor.arithmetic(loop.body.steps, "AddV2", loop.index, editor.constant(1))
    later = Copier(editor, {**dict(zip(loop.params, loop.body.results)), loop.index: next_index}, {})
    loop.body.steps += later.steps(loop.test.steps)
    loop.test.steps = []
    loop.inputs += first.used(carried)
    loop.params += carried
    loop.body.results += later.used(carried)
    loop.outputs += tuple(map(editor.slot_like, carried))
    return before


def needed_for(steps: list[Step], wanted: Iterable[int]) -> list[Step]:
    """Of steps that have no effects, those that the `wanted` slots depend on. Constructs are pruned in place."""
    sources: dict[int | Step, list[int | Step]] = defaultdict(list)
    for step in walk(steps):
        _link(step, sources)
    pending: list[int | Step] = list(wanted)
    live = set(pending)
    while pending:
        found = set(sources[pending.pop()]) - live
        live |= found
        pending += found
    return _sweep(steps, live)


def _link(step: Step, sources: dict[int | Step, list[int | Step]]) -> None:
    for slot in step.defines:
        sources[slot].append(step)
    if isinstance(step, Record):
        sources[step.tape].append(step)
    if isinstance(step, LoopStep):
        sources[step] += step.test.results
        for start, param, result, output in zip(step.inputs, step.params, step.body.results, step.outputs):
            sources[output].append(param)
            sources[param] += [start, result]
    else:
        sources[step] += step.inputs
    if isinstance(step, BranchStep):
        for output, *results in zip(step.outputs, *(arm.results for arm in step.arms)):
            sources[output] += results
    if isinstance(step, (LoopStep, BranchStep)):
        for arm in step.arms:
            for inner in arm.steps:
                sources[inner].append(step)


def _sweep(steps: list[Step], live: set[int | Step]) -> list[Step]:
    def kept(slots: Sequence[int], keys: Sequence[int]) -> tuple[int, ...]:
        return tuple(slot for slot, key in zip(slots, keys) if key in live)

    remaining = [step for step in steps if step in live]
    for step in remaining:
        if isinstance(step, LoopStep):
            keys = step.params
            step.inputs, step.params = kept(step.inputs, keys), kept(keys, keys)
            step.body.results = kept(step.body.results, keys)
        elif isinstance(step, BranchStep):
            keys = step.outputs
            for arm in step.arms:
                arm.results = kept(arm.results, keys)
        else:
            continue
        step.outputs, step.tapes = kept(step.outputs, keys), kept(step.tapes, step.tapes)
        for arm in step.arms:
            arm.steps = _sweep(arm.steps, live)
    return remaining
