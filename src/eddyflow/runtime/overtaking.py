"""When a run may have to let later ops pass one that waits on a queue. Only the interpreter can do that."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from eddyflow.graph import Op, Operation
from eddyflow.plan import Apply, Plan


class Overtaking:
    """It helps only where one run both fills and empties a queue."""

    def __init__(self, plan: Plan) -> None:
        users: dict[int, list[Operation]] = defaultdict(list)
        for step in plan.steps:
            if isinstance(step, Apply) and type(step.op.definition).ready is not Op.ready and step.inputs:
                users[step.inputs[0]].append(step.op)
        contested = [ops for ops in users.values() if len({bool(op.outputs) for op in ops}) == 2]
        self._firsts = [ops[0] for ops in contested]
        self.is_possible = bool(contested)
        self.can_be_foreseen = all(len(ops) == 2 and _moves_one_element(ops[0]) for ops in contested)

    def is_needed(self, context: Any) -> bool:
        """Whether the first op on some queue would wait now."""
        return not all(
            op.definition.ready(op, op.inputs[0].op.definition.run(context, op.inputs[0].op)) for op in self._firsts
        )


def _moves_one_element(op: Operation) -> bool:
    return op.type in ("QueueEnqueueV2", "QueueDequeueV2") and op.inputs[0].op.type.endswith("QueueV2")
