"""Making a forward loop keep checkpoints in place of tapes.

The trip count is not known beforehand, so the loop adds up what its tapes would take and starts a new segment when
that passes a limit. The limit is never below what the checkpoints already take: under a budget that is too small,
both then grow as the square root of the trip count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from eddyflow.graph import Op, Operation, Value, dtypes
from eddyflow.graph.definition import require
from eddyflow.plan.checkpointing.flow import TapeFlow
from eddyflow.plan.checkpointing.replay import Saved
from eddyflow.plan.checkpointing.sizes import count_bytes, estimated_bytes, varying_slots
from eddyflow.plan.copying import Copier
from eddyflow.plan.editing import BYTES, INDEX, TRUTH, Editor, list_of
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import Arm, BranchStep, LoopStep, Step, walk


class CheckUnchanged(Op):
    """Fails unless two values of `variable` are the same."""

    type = "CheckUnchanged"
    signature = "before: T, after: T ->"
    attrs = "variable: string"

    def formula(self, xp: Any, op: Operation, before: Value, after: Value) -> None:
        require(
            xp,
            (before == after) | ((before != before) & (after != after)),
            f"Other code changed '{op.attrs['variable']}' while this loop ran, so the loop cannot be recomputed for "
            "its gradient. Raise EDDYFLOW_TAPE_MB, so that its tapes are kept whole.",
        )


class Checkpoints:
    """Rewrites `forward` to keep what `saved` asks for.

    Afterwards `steps` replace the loop, `values` maps each slot of `saved` to the one that holds it, and `starts`
    is the list of the iterations at which segments start, followed by the trip count. `list_bytes` holds the
    measured size of lists of checkpoints, for the loops around this one; None means that another list counts it.
    """

    def __init__(self, flow: TapeFlow, forward: LoopStep, saved: Saved, list_bytes: dict[int, int | None]) -> None:
        self._editor = editor = Editor(flow.plan, forward.op)
        self._flow, self._forward, self._saved, self._list_bytes = flow, forward, saved, list_bytes
        lists = [*saved.carries.values(), *saved.written.values(), *saved.logs.values(), *saved.cursors.values()]
        self._lists = {slot: editor.variable(editor.type_of(slot)) for slot in lists}
        self._starts = editor.variable(list_of(INDEX))
        self._taped, self._kept = editor.variable(BYTES), editor.variable(BYTES)
        self.steps: list[Step] = []
        self.values: dict[int, int] = {}
        self.starts = 0

    def keep(self, tapes: Sequence[int], limit: int) -> None:
        """Checkpoint whenever `tapes` would have grown by `limit` bytes."""
        editor, forward = self._editor, self._forward
        self._count(tapes)
        self._log_effects()
        self._checkpoint_when_due(limit)
        current = dict.fromkeys((self._taped, self._kept), editor.constant(0, BYTES))
        for cell in (self._starts, *self._lists.values()):
            current[cell] = editor.new_list(self.steps, cell.outputs[0].element, editor.constant(0))
        steps: list[Step] = []
        for cell, slot in self._saved.unwritten.items():
            self.values[slot] = editor.read(steps, cell, editor.type_of(slot))
        self._checkpoint(steps, editor.constant(0), forward.inputs)
        steps.append(forward)
        editor.put(steps, self._starts, forward.count)
        self._check_unwritten(steps)
        copier = Copier(editor, {}, current, keep_slots=True)
        self.steps += copier.steps(steps)
        self.values.update({slot: copier.current[cell] for slot, cell in self._lists.items()})
        self.starts = copier.current[self._starts]
        counted = (*self._saved.carries.values(), *self._saved.written.values())
        self._list_bytes.update(dict.fromkeys(self.values[slot] for slot in counted))
        self._list_bytes[self.starts] = copier.current[self._kept]

    def _add_bytes(self, steps: list[Step], total: Operation, slots: Iterable[int]) -> None:
        editor = self._editor
        lists = [slot for slot in slots if editor.type_of(slot).element is not None]
        amounts: list[int | None] = [count_bytes(editor, steps, [slot for slot in slots if slot not in lists])]
        for items in lists:
            if items in self._list_bytes:
                amounts.append(self._list_bytes[items])
                continue
            length = editor.apply(steps, "Cast", [editor.size(steps, items)], BYTES, DstT=dtypes.int64)
            each = editor.constant(estimated_bytes(editor.plan.tensors[items].element), BYTES)
            amounts.append(editor.arithmetic(steps, "Mul", length, each))
        for amount in amounts:
            if amount is not None:
                editor.write(steps, total, editor.arithmetic(steps, "AddV2", editor.read(steps, total), amount))

    def _count(self, tapes: Sequence[int]) -> None:
        flow, varying = self._flow, varying_slots(self._forward, steady_variables=True)
        by_place = defaultdict(list)
        for record in (flow.record[tape] for tape in tapes):
            if record.inputs[0] in varying:
                by_place[id(flow.siblings[record])].append(record)
        for records in by_place.values():
            self._add_bytes(flow.siblings[records[0]], self._taped, sorted({record.inputs[0] for record in records}))

    def _log_effects(self) -> None:
        for result, log in self._saved.logs.items():
            steps = self._flow.home[result]
            self._editor.put(steps, self._lists[log], result)

    def _checkpoint_when_due(self, limit: int) -> None:
        editor, forward, steps = self._editor, self._forward, self._forward.body.steps
        allowed = editor.arithmetic(steps, "Maximum", editor.constant(limit, BYTES), editor.read(steps, self._kept))
        is_due = editor.apply(steps, "Less", [allowed, editor.read(steps, self._taped)], TRUTH)
        taken: list[Step] = []
        self._checkpoint(
            taken, editor.arithmetic(taken, "AddV2", forward.index, editor.constant(1)), forward.body.results
        )
        steps.append(BranchStep(forward.op, (is_due,), (), (Arm(taken, ()), Arm([], ())), ()))

    def _checkpoint(self, steps: list[Step], iteration: int, carries: Sequence[int]) -> None:
        editor, saved = self._editor, self._saved
        state = {items: carries[position] for position, items in saved.carries.items()}
        for cell, items in saved.written.items():
            state[items] = editor.read(steps, cell, editor.plan.tensors[items].element)
        for result, items in saved.cursors.items():
            state[items] = editor.size(steps, editor.read(steps, self._lists[saved.logs[result]]))
        for items, value in state.items():
            editor.put(steps, self._lists[items], value)
        editor.put(steps, self._starts, iteration)
        self._add_bytes(steps, self._kept, [iteration, *state.values()])
        editor.write(steps, self._taped, editor.constant(0, BYTES))

    def _check_unwritten(self, steps: list[Step]) -> None:
        """While the loop calls Python or waits, other runs may write the variables that a replay takes as fixed."""
        editor = self._editor
        if not any(step.op.definition.blocks for step in walk([self._forward])):
            return
        for cell, slot in self._saved.unwritten.items():
            if is_native(editor.plan.tensors[slot]):
                inputs = [self.values[slot], editor.read(steps, cell, editor.type_of(slot))]
                editor.append(steps, editor.op(CheckUnchanged(), inputs, [], {"variable": cell.name}), inputs)
