"""On-stack replacement: handing a loop that is under way from the interpreter to native code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from eddyflow.graph import Value
from eddyflow.ops.core.list_value import ListValue
from eddyflow.plan import LoopStep
from eddyflow.plan.signature import NATIVE_DTYPES, ArrayType, InputType, ListType
from eddyflow.plan.steps import used_slots

if TYPE_CHECKING:
    from eddyflow.compiler.backend import Executable


def _passed(value: Value) -> tuple[InputType, list[Any]]:
    """How an interpreter's value goes to native code."""
    if isinstance(value, np.ndarray) and value.dtype in NATIVE_DTYPES:
        return ArrayType(value.dtype, value.shape), [np.asarray(value, order="C")]
    if not isinstance(value, ListValue):
        return None, [value]
    items = value.items()
    if not items:
        return ListType(value.growable, value.size, None), []
    kinds = {(item.dtype, item.shape) if isinstance(item, np.ndarray) else None for item in items.values()}
    kind = kinds.pop()
    if kinds or kind is None or kind[0] not in NATIVE_DTYPES:
        return None, [value]
    rows, flags = np.zeros((value.size, *kind[1]), kind[0]), np.zeros(value.size, bool)
    for index, item in items.items():
        rows[index], flags[index] = item, True
    return ListType(value.growable, value.size, ArrayType(rows.dtype, rows.shape)), [rows, flags]


def loop_inputs(interpreter: Any, loop: LoopStep) -> tuple[list[int], tuple[InputType, ...], list[Any]]:
    """The slots that the rest of the loop needs, their types, and their values as native code takes them."""
    plan, values = interpreter.plan, interpreter.values
    inner = {slot for arm in loop.arms for step in arm.steps for slot in used_slots(step)}
    inner.update(*(arm.results for arm in loop.arms))
    slots = [*sorted((used_slots(loop) & inner) - plan.constants.keys() - {0}), *loop.params, loop.index]
    types, inputs = zip(*(_passed(values[slot]) for slot in slots))
    return slots, types, [array for arrays in inputs for array in arrays]


def finish_loop(
    interpreter: Any, loop: LoopStep, program: Executable, inputs: list[Any], tapes: list[dict[int, Value]]
) -> Any:
    """Returns the last carries and the trip count, and adds to the tapes."""
    plan, values = interpreter.plan, interpreter.values
    results = program(interpreter.context, (), inputs)
    done, count = int(values[loop.index]), len(loop.outputs)
    for items, rest in zip(tapes, results[count + 1 :]):
        items.update((done + index, item) for index, item in rest.items().items())
    carries = [
        value if plan.tensors[slot].dtype.kind == "O" else np.asarray(value, plan.tensors[slot].dtype.numpy)
        for slot, value in zip(loop.outputs, results)
    ]
    return carries, int(results[count])
