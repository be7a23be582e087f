"""The numeric steps at the end of a function, as one compiled loop over the elements of a block.

    for each element: y = f(x)    =>    ys = stack(f(xs[i]) for i in range(count))

The loop writes each result where the batch needs it, so a map and the batch after it cost one pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from eddyflow.data.blocks import bytes_of
from eddyflow.data.functions.draws import Draw
from eddyflow.data.functions.rules import rule_for
from eddyflow.data.functions.stages import Call, EachElement, Frame, Stage, plan_call
from eddyflow.graph import Graph, Op, dtypes, shapes
from eddyflow.io_ops import batches
from eddyflow.ops import raw
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import LoopBuilder
from eddyflow.ops.core.tapes import tape
from eddyflow.ops.sampling.random import Stateless
from eddyflow.plan import Apply, Arm, Plan, Step, make_plan, walk
from eddyflow.plan.signature import is_native

# In the interpreter's units, which are about a microsecond. Work is counted, so the switch always comes at one element.
# Every thread shares that work, and the loop saves only part of it, so this is twice what compiling takes.
_WORK_TO_COMPILE = 600_000
_WORK_PER_STEP, _WORK_PER_CONSTRUCT, _WORK_PER_DRAW, _BYTES_PER_WORK = 5, 40, 200, 8192
_LEAST_WORK_FOR_A_CALL = 40  # With less in an element, calling compiled code for each one gains nothing.


@dataclass
class Fused:
    """Runs the `cold` stages until it is hot. Elements of different shapes then get one compiled call each."""

    engine: Any
    plan: Plan
    steps: list[Step]
    varying: list[int]
    shared: list[int]
    outputs: list[int]
    carried: list[Draw]
    cold: list[Stage]
    work: int = 0

    def run(self, frame: Frame) -> None:
        columns = [frame.values[slot] for slot in self.varying]
        largest = max((bytes_of(column[0]) for column in columns), default=0)
        work_each = self._overhead + len(self.steps) * max(largest, self._largest_result) // _BYTES_PER_WORK
        self.work += frame.count * work_each
        is_hot = self.work >= _WORK_TO_COMPILE or self.engine.mode == "compile"
        if is_hot and frame.count > 1 and self._has_fixed_results and all(map(batches.is_uniform, columns)):
            self._run_loop(frame, columns)
        elif is_hot and work_each >= _LEAST_WORK_FOR_A_CALL:
            self._each_element.run(frame)
        else:
            for stage in self.cold:
                stage.run(frame)

    def _run_loop(self, frame: Frame, columns: list[batches.Column]) -> None:
        values, counters = frame.values, [draw.before for draw in self.carried]
        arguments = [*map(batches.stacked, columns), *(values[slot] for slot in self.shared + counters)]
        for slot, value in zip(self.outputs + counters, self._loop.run(frame.context, arguments)):
            values[slot] = value

    @cached_property
    def _overhead(self) -> int:
        return sum(map(_work_of, walk(self.steps)))

    @cached_property
    def _largest_result(self) -> int:
        likes = [self.plan.tensors[slot] for slot in self.outputs]
        return max(((shapes.element_count(like.dims) or 0) * like.dtype.size for like in likes), default=0)

    @cached_property
    def _has_fixed_results(self) -> bool:
        tensors = self.plan.tensors
        is_fixed = all(shapes.is_known(tensors[slot].dims) for slot in self.outputs)
        return is_fixed and bool(self.varying) and all(is_native(tensors[at]) for at in self.varying + self.outputs)

    @cached_property
    def _each_element(self) -> EachElement:
        inputs = [*self.varying, *self.shared, *(draw.before for draw in self.carried)]
        outputs = [*self.outputs, *(draw.after for draw in self.carried)]
        call = plan_call(self.engine, self.plan, self.steps, inputs, outputs)
        return EachElement(self.plan, [call], self.varying, self.outputs, self.carried)

    @cached_property
    def _loop(self) -> Call:
        looped = _looped(self.plan, self.steps, self.varying, self.shared, self.carried, self.outputs)
        return plan_call(self.engine, looped, looped.steps, looped.feeds, looped.results)


def _work_of(step: Step) -> int:
    if not isinstance(step, Apply):
        return _WORK_PER_CONSTRUCT
    definition = step.op.definition
    is_draw = isinstance(definition, Stateless) or (definition.has_state and rule_for(step.op, [True]) is None)
    return _WORK_PER_DRAW if is_draw else _WORK_PER_STEP


class _Body(Op):
    """Holds the place of the function's steps in the loop, until the loop has been planned."""

    effect = True


def _looped(
    plan: Plan, steps: list[Step], varying: list[int], shared: list[int], carried: list[Draw], outputs: list[int]
) -> Plan:
    """A plan from columns, shared values and counters to columns and counters."""
    befores, afters = [draw.before for draw in carried], [draw.after for draw in carried]
    with Graph().as_default() as graph:

        def placeholders(slots: list[int], outer: tuple[None, ...] = ()) -> list[Any]:
            likes = [plan.tensors[slot] for slot in slots]
            dims = [None if like.dims is None else (*outer, *like.dims) for like in likes]
            return [raw.Placeholder(dtype=like.dtype.base_dtype, shape=each) for like, each in zip(likes, dims)]

        columns, others, counters = placeholders(varying, (None,)), placeholders(shared), placeholders(befores)
        count, loop = raw.Shape(columns[0], out_type=dtypes.int32)[0], LoopBuilder(graph, "elements")
        params = [loop.carry(counter) for counter in counters]
        with loop.test():
            more = loop.index < count
        with loop.body():
            rows = [raw.ReadRow(column, loop.index) for column in columns]
            likes = [plan.tensors[slot] for slot in outputs + afters]
            body = graph.add_op(_Body(), "Body", rows + others + params, {}, None, [x.dtype.base_dtype for x in likes])
            for tensor, like in zip(body.outputs, likes):
                tensor.dims = like.dims
        last_counters = loop.finish(more, body.outputs[len(outputs) :])[:-1]
        results = [lists.stack(tape(tensor, loop.loop)) for tensor in body.outputs[: len(outputs)]] + last_counters
    template = make_plan(graph, [*results, body], columns + others + counters)

    # The template's slots follow the function's, except where the body meets the loop.
    (stand_in,) = (step for step in walk(template.steps) if step.op is body)
    meeting = dict(zip(stand_in.inputs + stand_in.outputs, varying + shared + befores + outputs + afters))

    def moved(slot: int) -> int:
        return meeting.get(slot, slot and slot + len(plan.tensors))

    def moved_steps(old: Sequence[Step]) -> list[Step]:
        return [new for step in old for new in (steps if step is stand_in else [_moved(step, moved, moved_steps)])]

    return Plan(
        moved_steps(template.steps),
        tuple(map(moved, template.feeds)),
        tuple(map(moved, template.results[:-1])),
        plan.tensors + template.tensors,
        {**plan.constants, **{moved(slot): value for slot, value in template.constants.items()}},
    )


def _moved(step: Step, moved: Callable[[int], int], moved_steps: Callable[[Sequence[Step]], list[Step]]) -> Step:
    """A copy of a step of the template, with other slots."""
    changes: dict[str, Any] = {}
    for name in (field.name for field in fields(step)):
        match getattr(step, name):
            case Arm(steps, results):
                changes[name] = Arm(moved_steps(steps), tuple(map(moved, results)))
            case int(slot):
                changes[name] = moved(slot)
            case tuple(slots):
                changes[name] = tuple(map(moved, slots))
    return replace(step, **changes)
