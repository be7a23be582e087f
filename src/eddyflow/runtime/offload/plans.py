"""What a runner hands its runs to when the session has the XLA back end."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING

from eddyflow.compiler.backends.xla.program import is_on_device, to_numpy
from eddyflow.graph import Value
from eddyflow.ops.conversion import own_copy
from eddyflow.plan import Plan, Write, walk
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import NOTHING, CellStep
from eddyflow.runtime.offload import cutting
from eddyflow.runtime.offload.parts import Cut, DevicePart, on_host, shared_cell

if TYPE_CHECKING:
    from eddyflow.runtime.context import RunContext
    from eddyflow.runtime.runner import Runner

_LATER_GPU = re.compile(r"GPU:0*[1-9]", re.IGNORECASE)


class OffloadedPlan:
    """A session's plan, of which the device takes all that it can."""

    def __init__(self, runner: Runner, plan: Plan) -> None:
        self.plan = plan
        whole = cutting.piece_of(plan, plan.steps, plan.results)
        assert runner.engine.xla is not None
        has_gpu = runner.engine.xla.device.platform != "cpu"
        if has_gpu:
            _notice_towers(plan)
        reasons = cutting.plain_reasons(plan, obeys_placement=has_gpu)
        has_lists = not all(is_native(plan.tensors[slot]) for slot in whole.feeds)
        self.root = Cut(runner, whole, reasons) if reasons or has_lists else DevicePart(runner, whole, is_whole=True)
        self._given = {NOTHING: None, **{slot: plan.constants[slot] for slot in plan.results if slot in plan.constants}}

    def run(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        slots = dict(self._given)
        slots.update(zip(self.plan.feeds, feeds))
        self.root.run(context, slots)
        return [_fetched(slots[slot]) for slot in self.plan.results]


def _notice_towers(plan: Plan) -> None:
    if any(_LATER_GPU.search(step.op.device) for step in walk(plan.steps)):
        warnings.warn(
            "This graph places ops on several GPUs. They all run on the session's first one, with the same results. "
            "To use more, run one Horovod rank for each.",
            stacklevel=1,  # So it is shown once.
        )


def _fetched(value: Value) -> Value:
    if not is_on_device(value):
        return own_copy(on_host(value))
    array = to_numpy(value)
    return array if array.ndim else array[()]


class HostedPlan:
    """A plan for the CPU back end, whose native code uses its variables' memory directly."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        steps = [step for step in walk(runner.plan.steps) if isinstance(step, CellStep)]
        self._used = {shared_cell(runner.engine, step.cell) for step in steps}
        self._written = {shared_cell(runner.engine, step.cell) for step in steps if isinstance(step, Write)}

    def _fetch_variables(self) -> None:
        for cell in self._used:
            cell.to_host()
        for cell in self._written:
            cell.leave_device()

    def run(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        self._fetch_variables()
        outer, context.on_resume = context.on_resume, self._fetch_variables
        try:
            return self._runner._run_on_cpu(context, feeds)
        finally:
            context.on_resume = outer
