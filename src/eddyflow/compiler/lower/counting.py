"""Finding a loop's counters, and its trip count where that is known on entry."""

from __future__ import annotations

from dataclasses import dataclass

from eddyflow.compiler.core import maps
from eddyflow.compiler.core.builder import as_index, as_size
from eddyflow.compiler.core.ir import Size
from eddyflow.graph import Operation
from eddyflow.plan import Apply, LoopStep, Plan, Read, Step

# The comparison as `counter < limit`: whether the operands are swapped, and whether equality passes.
_COMPARISONS = {
    "Less": (False, False),
    "LessEqual": (False, True),
    "Greater": (True, False),
    "GreaterEqual": (True, True),
}


def strides(plan: Plan, loop: LoopStep) -> dict[int, int]:
    """By slot, the carries that change by a constant in each iteration, and the iteration number."""
    makers = {step.outputs[0]: step for step in loop.body.steps if isinstance(step, Apply) and step.outputs}
    found = {loop.index: 1}
    for param, result in zip(loop.params, loop.body.results):
        step = makers.get(result)
        if step is None or step.op.type not in ("Add", "AddV2", "Sub") or plan.tensors[param].dtype.kind != "i":
            continue
        first, second = step.inputs if step.inputs[0] == param or step.op.type == "Sub" else step.inputs[::-1]
        change = plan.constants.get(second)
        if (
            first == param
            and change is not None
            and change.shape == ()
            and change.itemsize >= 4
            and 0 < abs(change) < 2**24
        ):
            found[param] = -int(change) if step.op.type == "Sub" else int(change)
    return found


@dataclass
class Limit:
    """The test is `counter < limit`, or the like, and its other steps give the same in every iteration."""

    counter: int
    limit: int
    inclusive: bool
    setup: list[Step]
    always_true: list[int]  # Slots that hold true in the body.

    def trips(self, start: Size, limit: Size, stride: int) -> Size:
        distance = as_index(limit - start if stride > 0 else start - limit) + int(self.inclusive)
        return as_size((maps.maximum(distance, 0) + (abs(stride) - 1)) // abs(stride))


def limit_of(plan: Plan, loop: LoopStep, counters: dict[int, int], written: set[Operation] | None) -> Limit | None:
    """`written` holds the variables that may change during the loop, or is None if any may."""
    varying = {loop.index} | {param for param, result in zip(loop.params, loop.body.results) if param != result}
    setup, tests = [], []
    for step in loop.test.steps:
        is_pure = isinstance(step, Apply) and not step.op.definition.effect
        if not is_pure and not (isinstance(step, Read) and written is not None and step.cell not in written):
            return None
        if varying.isdisjoint(step.inputs):
            setup.append(step)
        else:
            tests.append(step)
            varying.update(step.outputs)
    if not tests or tests[-1].outputs != loop.test.results or tests[0].op.type not in _COMPARISONS:
        return None
    for step in tests[1:]:  # `maximum_iterations` with a condition that is always true.
        others = [plan.constants.get(slot) for slot in step.inputs if slot != tests[0].outputs[0]]
        if step.op.type != "LogicalAnd" or len(others) != 1 or others[0] is None or others[0].shape or not others[0]:
            return None
    swapped, inclusive = _COMPARISONS[tests[0].op.type]
    low, high = tests[0].inputs[::-1] if swapped else tests[0].inputs
    counter, limit = (low, high) if counters.get(low, 0) > 0 else (high, low)
    if counter not in counters or limit in varying or (counters[counter] > 0) != (counter == low):
        return None
    return Limit(counter, limit, inclusive, setup, [step.outputs[0] for step in tests])
