"""Lowering a whole plan, or the rest of a running loop, for inputs of given types."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from eddyflow.compiler import debug
from eddyflow.compiler.backend import Backend
from eddyflow.compiler.ir import builder, maps
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.ir.values import I64, MAX_SIZE, REF, Value
from eddyflow.compiler.lower import tensor_lists
from eddyflow.compiler.lower.flatten import ListStructure, TensorList
from eddyflow.compiler.lower.tracer import Tracer
from eddyflow.graph import Operation
from eddyflow.plan import LoopStep, Plan
from eddyflow.plan.printer import to_text
from eddyflow.plan.signature import MODEST_SIZE, ArrayType, CellType, InputType, Varying


def lower_plan(plan: Plan, cells: dict[Operation, CellType], types: Sequence[InputType], backend: Backend) -> Program:
    """A program that takes the feeds, and gives the results that are not ops."""

    def trace(tracer: Tracer) -> list[int]:
        tracer.steps(plan.steps)
        return [slot for slot in plan.results if slot]

    return _lower(plan, cells, plan.feeds, types, backend, trace)


def lower_running_loop(
    plan: Plan,
    cells: dict[Operation, CellType],
    loop: LoopStep,
    slots: Sequence[int],
    types: Sequence[InputType],
    backend: Backend,
) -> Program:
    """A program for on-stack replacement, which finishes a loop that the interpreter began.

    It takes the values of `slots`, among them the loop's params and index. It gives its outputs, count and tapes.
    """

    def trace(tracer: Tracer) -> list[int]:
        builder.begin(loop.op)
        tracer.loop(loop, [tracer.value(slot) for slot in loop.params], maps.to_size(tracer.values[loop.index]))
        return [*loop.outputs, loop.count, *loop.tapes]

    return _lower(plan, cells, slots, types, backend, trace)


def _lower(
    plan: Plan,
    cells: dict[Operation, CellType],
    slots: Sequence[int],
    types: Sequence[InputType],
    backend: Backend,
    trace: Callable[[Tracer], Sequence[int]],
) -> Program:
    debug.show("plan", "to be lowered", lambda: to_text(plan))
    with debug.timed("lowering"), builder.building(Program(), backend.scalarized_floats) as program:
        tracer = Tracer(plan, cells, backend.rules)
        tracer.values.update(zip(slots, declare_inputs(types)))
        program.outputs = [tracer.result(slot) for slot in trace(tracer)]
    return program


def declare_inputs(types: Sequence[InputType]) -> list[Value | TensorList]:
    """Add the params of the program that is being built."""
    arrays = [kind for kind in types if isinstance(kind, ArrayType)]
    sizes: dict[Varying, Value] = {}
    for size in sorted({size for kind in arrays for size in kind.shape if isinstance(size, Varying)}):
        sizes[size] = builder.param(I64)
        sizes[size].lo, sizes[size].hi = size.least, MODEST_SIZE if size.modest else MAX_SIZE

    def array(kind: ArrayType) -> Value:
        return builder.param(kind.dtype, tuple(sizes[n] if isinstance(n, Varying) else n for n in kind.shape))

    def value(kind: InputType) -> Value | TensorList:
        if kind is None:
            return builder.param(REF)
        if isinstance(kind, ArrayType):
            return array(kind)
        if kind.rows is None:
            return TensorList(ListStructure(kind.growable), kind.size)
        rows, flags = array(kind.rows), array(ArrayType(np.dtype(bool), kind.rows.shape[:1]))
        return tensor_lists.from_rows(rows, kind.size, kind.growable, flags)

    return [value(kind) for kind in types]
