"""What a tape costs: which recorded values change between iterations, and their size in bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from eddyflow.graph import Element, Op, Operation, Value, shapes
from eddyflow.plan.copying import written_cells
from eddyflow.plan.editing import BYTES, Editor
from eddyflow.plan.signature import is_native
from eddyflow.plan.steps import Apply, LoopStep, Read, Step, walk

_GUESSED_SIZE = 32  # Stands for an unknown dimension, where a value cannot be measured.


class CountBytes(Op):
    """`fixed` plus the bytes of the inputs. It belongs to plans alone, so it is not registered."""

    type = "CountBytes"
    signature = "values: T -> bytes: int64"
    attrs = "T: list(type); fixed: int"

    def formula(self, xp: Any, op: Operation, *values: Value) -> Value:
        del xp  # Sizes need only arithmetic.
        return sum((value.size * value.dtype.itemsize for value in values), op.attrs["fixed"])


def estimated_bytes(value: Element) -> int:
    """Exact for a tensor of static shape."""
    if value.element is not None:
        return _GUESSED_SIZE * estimated_bytes(value.element)
    dims = (None,) if value.dims is None else value.dims
    return math.prod(_GUESSED_SIZE if size is None else size for size in dims) * value.dtype.numpy.itemsize


def count_bytes(editor: Editor, steps: list[Step], slots: Iterable[int]) -> int:
    """Append a step that measures some tensors, and return its result."""
    measured, fixed = [], 0
    for slot in slots:
        tensor = editor.plan.tensors[slot]
        if is_native(tensor) and not shapes.is_known(tensor.dims):
            measured.append(slot)
        else:
            fixed += estimated_bytes(editor.type_of(slot))
    if not measured:
        return editor.constant(fixed, BYTES)
    return editor.append(steps, editor.op(CountBytes(), measured, [BYTES], {"fixed": fixed}), measured)[0]


def varying_slots(loop: LoopStep, steady_variables: bool) -> set[int]:
    """The slots that a tape must hold anew in each iteration.

    `steady_variables` says that variables which the loop does not write stay the same, even while it calls Python.
    """
    steps = [step for arm in loop.arms for step in arm.steps]
    written = set(written_cells(steps))
    steady = steady_variables or not any(step.op.definition.blocks for step in walk(steps))
    varying = {loop.index, *(param for param, result in zip(loop.params, loop.body.results) if param != result)}
    for step in walk(steps):
        if isinstance(step, Read):
            varies = step.cell in written or not steady
        elif isinstance(step, Apply):
            varies = step.op.definition.effect or not varying.isdisjoint(step.inputs)
        else:
            varies = True
        if varies:
            varying.update(step.defines)
    return varying
