"""Finding a loop's counters, and its trip count where that is known on entry."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.builder import as_index, as_size
from eddyflow.compiler.ir.values import I64, U64, Size, Value
from eddyflow.graph import Operation
from eddyflow.plan import Apply, LoopStep, Plan, Read, Step

_ENDLESS = 2**62  # No run gets through this many iterations, so a larger count need not be told from it.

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
    """A comparison of a counter with something that is the same in every iteration."""

    counter: int
    limit: int
    inclusive: bool

    def trips(self, start: Size, limit: Size, stride: int) -> Size:
        low, high = (as_index(start), as_index(limit)) if stride > 0 else (as_index(limit), as_index(start))
        if max(high.hi - low.lo, low.hi - high.lo) > _ENDLESS:
            distance = _saturated_distance(low, high)
        else:
            distance = high - low
        return as_size((maps.maximum(distance + int(self.inclusive), 0) + (abs(stride) - 1)) // abs(stride))


def _saturated_distance(low: Value, high: Value) -> Value:
    """`high - low`, kept between -1 and _ENDLESS. The plain difference of two int64 values can wrap round."""
    gap = maps.minimum(maps.cast(high, U64) - maps.cast(low, U64), _ENDLESS)
    return maps.select(high < low, -1, maps.cast(gap, I64))


@dataclass
class Counting:
    """A test that holds until one of its `limits` is reached."""

    limits: list[Limit]
    setup: list[Step]  # The steps that give the same in every iteration.
    for_body: list[Step]  # Those that the predicate does not need, such as the shape of a carry for a gradient.
    always_true: list[int]  # Slots that hold true in the body.


def counting_of(
    plan: Plan, loop: LoopStep, counters: dict[int, int], written: set[Operation] | None
) -> Counting | None:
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
    for_body: list[Step] = []
    limits, joined = [], set(loop.test.results)
    for step in reversed(tests):
        if joined.isdisjoint(step.outputs):
            for_body.insert(0, step)
            continue
        joined.difference_update(step.outputs)
        if step.op.type == "LogicalAnd":  # As `maximum_iterations` adds.
            joined.update(slot for slot in step.inputs if not _is_true(plan.constants.get(slot)))
        elif (limit := _limit(step, counters, varying)) is not None:
            limits.append(limit)
        else:
            return None
    always_true = [step.outputs[0] for step in tests if step not in for_body]
    return Counting(limits, setup, for_body, always_true) if limits and not joined else None


def _is_true(constant: Any) -> bool:
    return constant is not None and not constant.shape and bool(constant)


def _limit(step: Step, counters: dict[int, int], varying: set[int]) -> Limit | None:
    if step.op.type not in _COMPARISONS:
        return None
    swapped, inclusive = _COMPARISONS[step.op.type]
    low, high = step.inputs[::-1] if swapped else step.inputs
    counter, limit = (low, high) if counters.get(low, 0) > 0 else (high, low)
    if counter not in counters or limit in varying or (counters[counter] > 0) != (counter == low):
        return None
    return Limit(counter, limit, inclusive)
