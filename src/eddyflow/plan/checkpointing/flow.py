"""Following each tape from the loop that records it to the gradient loops that read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from eddyflow.graph import Loop, Tensor, static_value
from eddyflow.ops.core.lists import ListGet
from eddyflow.plan.steps import Apply, BranchStep, LoopStep, Plan, Record, Step, walk


@dataclass(eq=False)
class Route:
    """How a tape gets to `slot`: directly, or as an item that `record` put on an outer tape and `get` took off it."""

    slot: int
    inner: Route | None = None  # The route to what `record` records.
    record: Record | None = None
    outer: Route | None = None  # The outer tape's route to `get`.
    get: Step | None = None


@dataclass(eq=False)
class Reading:
    """`get`, in the loop `backward`, takes the item of `tape` for the iteration that is being undone."""

    tape: int
    route: Route
    get: Step
    backward: LoopStep


class TapeFlow:
    """An index of a plan as it is now."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.siblings: dict[Step, list[Step]] = dict.fromkeys(plan.steps, plan.steps)
        self.parent: dict[Step, LoopStep | BranchStep] = {}
        self.home: dict[int, list[Step]] = {}  # The steps among which a slot is set, unless it is a feed or a constant.
        self.users: dict[int, list[Step]] = defaultdict(list)
        self.results = set(plan.results)
        self.owner: dict[int, LoopStep | BranchStep] = {}
        self.record: dict[int, Record] = {}
        for step in walk(plan.steps):
            self._add(step)

    def _add(self, step: Step) -> None:
        for slot in step.inputs:
            self.users[slot].append(step)
        self.home.update(dict.fromkeys(step.defines, self.siblings[step]))
        if isinstance(step, Record):
            self.record[step.tape] = step
        if isinstance(step, LoopStep):
            self.home.update(dict.fromkeys((*step.params, step.index), step.test.steps))
        if isinstance(step, (LoopStep, BranchStep)):
            self.owner.update(dict.fromkeys(step.tapes, step))
            for arm in step.arms:
                self.results.update(arm.results)
                self.siblings.update(dict.fromkeys(arm.steps, arm.steps))
                self.parent.update(dict.fromkeys(arm.steps, step))

    def around(self, step: Step) -> Iterator[LoopStep | BranchStep]:
        """The constructs around a step, innermost first."""
        while step in self.parent:
            step = self.parent[step]
            yield step

    def is_visible(self, slot: int, step: Step) -> bool:
        """Whether `step` may use a slot that is set before it."""
        if slot not in self.home:
            return True
        scopes = [self.siblings[each] for each in (step, *self.around(step))]
        scopes += [each.test.steps for each in self.around(step) if isinstance(each, LoopStep)]
        return any(self.home[slot] is scope for scope in scopes)

    def repeating_loops(self, tape: int) -> list[LoopStep]:
        """The loops each of whose iterations adds to what is kept of this tape: its own, and those that tape it."""
        owner = self.owner[tape]
        loops = [owner] if isinstance(owner, LoopStep) else []
        outer = next((user for user in self.users[tape] if isinstance(user, Record)), None)
        return loops if outer is None else loops + self.repeating_loops(outer.tape)

    def readings(self, forward: LoopStep) -> list[Reading]:
        """All uses of those tapes of a loop that only first-order gradient loops read, last item first."""
        if _is_gradient(forward):
            return []
        found = []
        for tape in forward.tapes:
            gets = self._gets(Route(tape)) or []
            readings = [
                Reading(tape, route, get, backward)
                for route, get in gets
                if (backward := self._loop_undoing(get)) is not None
            ]
            if len(readings) == len(gets):
                found += readings
        return found

    def _gets(self, route: Route) -> list[tuple[Route, Step]] | None:
        """The steps that take items from a tape, wherever it travels. None if it has any other use."""
        if route.slot in self.results:
            return None
        found: list[tuple[Route, Step]] = []
        for user in self.users[route.slot]:
            if _is_taped_get(user):
                found.append((route, user))
                continue
            if not isinstance(user, Record) or (outer_gets := self._gets(Route(user.tape))) is None:
                return None
            for outer, get in outer_gets:
                further = self._gets(Route(get.outputs[0], route, user, outer, get))
                if further is None:
                    return None
                found += further
        return found

    def _loop_undoing(self, get: Step) -> LoopStep | None:
        loop = next((each for each in self.around(get) if isinstance(each, LoopStep)), None)
        if loop is None or not _counts_down(loop.op.construct, get.op.inputs[1]):
            return None
        # Its count is needed only by a gradient of its own.
        is_differentiated = bool(self.users[loop.count]) or loop.count in self.results
        return None if is_differentiated or len(loop.test.steps) != 1 else loop


def _is_taped_get(step: Step) -> bool:
    return isinstance(step, Apply) and isinstance(step.op.definition, ListGet) and step.op.attrs["taped"]


def _is_gradient(loop: LoopStep) -> bool:
    return loop.op.construct.body.residuals is not None


def _counts_down(loop: Loop, index: Tensor) -> bool:
    """Whether `index` is `count - 1 - iteration`, in a loop that runs while `iteration < count`."""
    test = loop.predicate.op
    if test.type != "Less" or test.inputs[0] is not loop.index or index.op.type != "Sub":
        return False
    last, iteration = index.op.inputs
    return (
        iteration is loop.index
        and last.op.type == "Sub"
        and last.op.inputs[0] is test.inputs[1]
        and static_value(last.op.inputs[1]) == 1
    )
