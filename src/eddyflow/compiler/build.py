"""Compiling a whole plan, or the rest of a running loop, for inputs of given types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.codegen.buffers import Unit
from eddyflow.compiler.backends.cpu.codegen.control import write_module
from eddyflow.compiler.backends.cpu.pipeline import optimize
from eddyflow.compiler.backends.cpu.target import Target, host_target
from eddyflow.compiler.ir import builder, maps
from eddyflow.compiler.ir.control_flow import MAX_SIZE
from eddyflow.compiler.ir.nodes import I64, REF, Region, Value
from eddyflow.compiler.lower import tensor_lists
from eddyflow.compiler.lower.flatten import Table, TableLayout
from eddyflow.compiler.lower.tracer import Tracer
from eddyflow.graph import Operation
from eddyflow.plan import LoopStep, Plan
from eddyflow.plan.signature import MODEST_SIZE, ArrayType, CellType, InputType, Varying


def _inputs(root: Region, types: Sequence[InputType]) -> list[Any]:
    sizes: dict[Varying, Value] = {}
    for size in sorted(
        {size for kind in types if isinstance(kind, ArrayType) for size in kind.shape if isinstance(size, Varying)}
    ):
        sizes[size] = builder.param(root, I64)
        sizes[size].lo, sizes[size].hi = 2, MODEST_SIZE if size.modest else MAX_SIZE

    def value(kind: InputType) -> Any:
        if kind is None:
            return builder.param(root, REF)
        if isinstance(kind, ArrayType):
            return builder.param(root, kind.dtype, tuple(sizes.get(size, size) for size in kind.shape))  # type: ignore[arg-type]
        if kind.rows is None:
            return Table(TableLayout(kind.growable), kind.size)
        return tensor_lists.from_rows(
            value(kind.rows), kind.size, kind.growable, value(ArrayType(np.dtype(bool), kind.rows.shape[:1]))
        )

    return [value(kind) for kind in types]


def _unit(
    plan: Plan,
    cells: dict[Operation, CellType],
    slots: Sequence[int],
    types: Sequence[InputType],
    trace: Callable[[Tracer], Sequence[int]],
    target: Target | None,
) -> Unit:
    with builder.program() as root, np.errstate(all="ignore"):  # Constants are folded without warnings.
        tracer = Tracer(plan, cells)
        tracer.values.update(zip(slots, _inputs(root, types)))
        root.results = [tracer.result(slot) for slot in trace(tracer)]
        return write_module(optimize(root), target or host_target())


def whole_plan(
    plan: Plan, cells: dict[Operation, CellType], types: Sequence[InputType], target: Target | None = None
) -> Unit:
    """Takes the feeds, and gives the results that are not ops."""

    def trace(tracer: Tracer) -> list[int]:
        tracer.steps(plan.steps)
        return [slot for slot in plan.results if slot]

    return _unit(plan, cells, plan.feeds, types, trace, target)


def rest_of_loop(
    plan: Plan, cells: dict[Operation, CellType], loop: LoopStep, slots: Sequence[int], types: Sequence[InputType]
) -> Unit:
    """Takes the values of `slots`, among them the loop's params and index. Gives its outputs, count and tapes."""

    def trace(tracer: Tracer) -> list[int]:
        builder.begin(loop.op)
        tracer.loop(loop, [tracer.value(slot) for slot in loop.params], maps.to_size(tracer.values[loop.index]))
        return [*loop.outputs, loop.count, *loop.tapes]

    return _unit(plan, cells, slots, types, trace, None)
