"""Checks that stop a plan when its tapes pass the budget. Where sizes and trip counts are known, they fold away."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.graph import Op, Operation, Value
from eddyflow.graph.definition import require
from eddyflow.plan.checkpointing.flow import TapeFlow
from eddyflow.plan.checkpointing.sizes import count_bytes, estimated_bytes, varying_slots
from eddyflow.plan.editing import Editor
from eddyflow.plan.steps import LoopStep, Plan, Step, walk

_FILLED_SHARE = 0.7  # A tape that grows has spare room, and leaves smaller buffers behind.


class TapeGuard(Op):
    """Fails if `bytes` in each iteration so far, of each loop whose index is given, come to more than `limit`.

    A running total would be exact, but as a carry it would keep the loop from being shared between threads.
    """

    type = "TapeGuard"
    signature = "bytes: int64, indices: N*int32 ->"
    attrs = "limit: int"

    def formula(self, xp: Any, op: Operation, total: Value, *indices: Value) -> None:
        for index in indices:
            total = total * (index.astype(np.int64) + 1)
        require(xp, total <= op.attrs["limit"], "The tapes of this loop have passed their budget")


def is_guard(op: Operation | None) -> bool:
    return op is not None and isinstance(op.definition, TapeGuard)


@dataclass
class _Site:
    """The values that one list of steps records, for each iteration of `loops`."""

    editor: Editor
    steps: list[Step]
    loops: list[LoopStep]
    slots: set[int]

    @property
    def estimate(self) -> int:
        return 1 + sum(estimated_bytes(self.editor.type_of(slot)) for slot in self.slots)


def guard_tapes(plan: Plan, budget: int) -> bool:
    """Guard the tapes that `bound_tapes` could recompute. Returns whether there are any."""
    loops = [step for step in walk(plan.steps) if isinstance(step, LoopStep) and step.tapes]
    if not loops:
        return False
    flow = TapeFlow(plan)
    sites = [site for loop in loops for site in _sites(flow, loop)]
    total = sum(site.estimate for site in sites)
    for site in sites:
        # Trip counts are not known, so half goes by the size of one iteration and half in equal parts.
        limit = int(budget * _FILLED_SHARE * (site.estimate / total + 1 / len(sites)) / 2)
        inputs = [count_bytes(site.editor, site.steps, sorted(site.slots)), *(loop.index for loop in site.loops)]
        site.editor.append(site.steps, site.editor.op(TapeGuard(), inputs, [], {"limit": limit}), inputs)
    return bool(sites)


def _sites(flow: TapeFlow, loop: LoopStep) -> list[_Site]:
    varying = varying_slots(loop, steady_variables=False)
    by_place: dict[int, list[int]] = defaultdict(list)
    for tape in dict.fromkeys(reading.tape for reading in flow.readings(loop)):
        record = flow.record[tape]
        # An inner loop's tapes have a guard of their own.
        if record.inputs[0] in varying and record.inputs[0] not in flow.owner:
            by_place[id(flow.siblings[record])].append(tape)
    return [
        _Site(
            Editor(flow.plan, loop.op),
            flow.siblings[flow.record[tapes[0]]],
            flow.repeating_loops(tapes[0]),
            {flow.record[tape].inputs[0] for tape in tapes},
        )
        for tapes in by_place.values()
    ]
