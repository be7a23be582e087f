"""A plan as indented pseudo-code. Pure steps from one line of the user's share a row; each effect has its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from eddyflow.graph import Operation
from eddyflow.inspect.naming import Names
from eddyflow.inspect.targets import counted, listed
from eddyflow.plan import Apply, BranchStep, IsSet, LoopStep, Plan, Read, Record, Step, Write, walk
from eddyflow.plan.steps import NOTHING

_MAX_SPELLED_OUT, _MAX_OF_GRADIENT = 10, 3  # Ops of one line. More are only counted.
_MAX_INLINED = 60  # Characters.
_INFIX = {
    "Add": "+",
    "AddV2": "+",
    "Sub": "-",
    "Mul": "*",
    "RealDiv": "/",
    "FloorDiv": "//",
    "FloorMod": "%",
    "Pow": "**",
    "Less": "<",
    "LessEqual": "<=",
    "Greater": ">",
    "GreaterEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    "LogicalAnd": "and",
    "LogicalOr": "or",
}
_ASSIGNS = {"Assign": ":=", "AssignAdd": "+=", "AssignSub": "-="}


@dataclass
class Row:
    depth: int
    text: str
    ops: Sequence[Operation] = ()  # The last gives the row its line. Remarks on any of them go below it.


class Listing:
    def __init__(self, plan: Plan) -> None:
        self.rows: list[Row] = []
        self._plan, self._name = plan, Names(plan)
        self._uses = Counter(plan.results)
        for step in walk(plan.steps):
            self._uses.update(step.inputs)
            for arm in getattr(step, "arms", ()):
                self._uses.update(arm.results)
        self._infix: set[int] = set()
        self._inlined: list[Operation] = []  # Ops that the next row will show.
        self._steps(plan.steps, 0)
        if any(plan.results):
            self._add(0, f"return {self._names(plan.results)}")

    def _add(self, depth: int, text: str, *ops: Operation) -> None:
        self.rows.append(Row(depth, text, list(dict.fromkeys([*self._inlined, *ops]))))
        self._inlined = []

    def _names(self, slots: Sequence[int], limit: int = 6) -> str:
        return listed([self._name(slot) for slot in slots if slot != NOTHING], limit)

    def _steps(self, steps: Sequence[Step], depth: int, ending: Sequence[int] = ()) -> None:
        """`ending` is what the row after these steps uses."""
        # A random op reads and writes a state of its own, which is no business of the reader's.
        shown = [
            step
            for step in steps
            if not isinstance(step, Write)
            and not step.op.definition.is_bookkeeping
            and not (isinstance(step, Read) and step.cell.definition.has_state)
        ]
        groups = [list(members) for _, members in groupby(shown, _row_key)]
        for group, following in zip(groups, [*(each[-1] for each in groups[1:]), None]):
            step = group[-1]
            if isinstance(step, LoopStep):
                self._loop(step, depth)
            elif isinstance(step, BranchStep):
                self._branch(step, depth)
            elif isinstance(step, Record):
                self._add(depth, f"record {self._names([each.inputs[0] for each in group])}")
                self._name.texts.update(
                    (each.tape, f"recorded({self._name(each.inputs[0])})") for each in group if isinstance(each, Record)
                )
            else:
                is_close = following is not None and following.op.origin == step.op.origin
                self._plain(group, depth, ending if following is None else following.inputs * is_close)

    def _plain(self, group: list[Step], depth: int, next_uses: Sequence[int]) -> None:
        self._name.texts.update((step.outputs[0], step.cell.name) for step in group if isinstance(step, Read))
        steps = [step for step in group if not isinstance(step, Read)]
        inner = Counter(slot for step in steps for slot in step.inputs)
        if not steps:
            self._add(depth, f"read {self._names([step.outputs[0] for step in group])}", *(step.op for step in group))
        elif len(steps) > (_MAX_SPELLED_OUT if steps[-1].op.gradient_of is None else _MAX_OF_GRADIENT):
            self._summary(steps, inner, depth)
        else:
            for step in steps:
                self._spell_out(step, inner + Counter(next_uses) if step is steps[-1] else inner, depth)

    def _summary(self, steps: list[Step], inner: Counter[int], depth: int) -> None:
        made = {slot for step in steps for slot in step.outputs}
        sources = dict.fromkeys(
            self._name(slot) for slot in inner if slot not in made and slot not in self._plan.constants
        )
        results = [
            slot
            for step in steps
            for slot in step.outputs[step.op.definition.has_state :]
            if self._uses[slot] > inner[slot]
        ]
        kinds = [kind for kind, _ in Counter(step.op.type for step in steps).most_common()]
        self._add(
            depth,
            f"{self._names(results, 2) or '_'} = <{counted(len(steps), 'op')}: {listed(kinds, 2)}>"
            f"({listed(list(sources), 2)})",
            *(step.op for step in steps),
        )

    def _spell_out(self, step: Step, near_uses: Counter[int], depth: int) -> None:
        """A value that is used once, and nearby, is written where it is used."""
        op, outputs = step.op, step.outputs[step.op.definition.has_state :]
        text = self._expression(step)
        if written := [op.inputs[position].variable_op.name for position in op.definition.spec.refs]:
            self._name.texts.update(zip(outputs, written))
            sign = _ASSIGNS.get(op.type.removesuffix("VariableOp"))
            text = f"{written[0]} {sign} {self._name(step.inputs[1])}" if sign else f"{listed(written)} := {text}"
        elif (
            len(outputs) == 1
            and self._uses[outputs[0]] == near_uses[outputs[0]] == 1
            and len(text) <= _MAX_INLINED
            and not _is_effect(op)
        ):
            self._name.texts[outputs[0]] = text
            if op.type in _INFIX:
                self._infix.update(outputs)
            self._inlined.append(op)
            return
        elif used := [slot for slot in outputs if self._uses[slot]]:
            text = f"{self._names(used)} = {text}"
        self._add(depth, text, op)

    def _expression(self, step: Step) -> str:
        op = step.op
        if isinstance(step, IsSet):
            return f"{op.type}({step.cell.name})"
        if op.type in _INFIX:
            return f" {_INFIX[op.type]} ".join(
                f"({self._name(slot)})" if slot in self._infix else self._name(slot) for slot in step.inputs
            )
        return f"{op.type}({self._names(step.inputs[op.definition.has_state + len(op.definition.spec.refs) :], 4)})"

    def _loop(self, step: LoopStep, depth: int) -> None:
        starts = [self._name(slot) for slot in step.inputs]
        results = self._names([slot for slot in step.outputs if self._uses[slot]])
        self._name.texts[step.count] = f"count({step.op.name})"
        with self._name.inside(step.op):
            carries = listed([f"{self._name(slot)}={start}" for slot, start in zip(step.params, starts)])
            self._add(depth, f"loop {step.op.name}({carries}){' -> ' * bool(results)}{results}:", step.op)
            self._steps(step.test.steps, depth + 1, step.test.results)
            self._add(depth + 1, f"stop unless {self._names(step.test.results)}")
            self._steps(step.body.steps, depth + 1, step.body.results[:6])
            if step.params:
                self._add(depth + 1, f"repeat with {self._names(step.body.results)}")

    def _branch(self, step: BranchStep, depth: int) -> None:
        self._add(depth, f"if {self._names(step.inputs)}:", step.op)
        targets = self._names(step.outputs)
        for arm in step.arms:
            if arm is step.arms[1]:
                self._add(depth, "else:")
            count = len(self.rows)
            with self._name.inside(step.op):
                self._steps(arm.steps, depth + 1, arm.results[:6])
                if arm.results or len(self.rows) == count:
                    self._add(depth + 1, f"{targets} = {self._names(arm.results)}" if arm.results else "pass")


def _is_effect(op: Operation) -> bool:
    return op.definition.effect and not op.definition.has_state


def _row_key(step: Step) -> object:
    """Neighbours with one key share a row."""
    if isinstance(step, Record):
        return Record
    if not isinstance(step, (Apply, Read, IsSet)):
        return step
    return step.op if _is_effect(step.op) else step.op.origin
