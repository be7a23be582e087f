"""Handing plans, and loops that are under way, to the compiler. Importing this loads LLVM."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.compiler import build
from eddyflow.compiler.backends.cpu.runtime.jit import LOCK
from eddyflow.compiler.backends.cpu.runtime.memory import NativeCell
from eddyflow.compiler.backends.cpu.runtime.program import Program
from eddyflow.compiler.backends.cpu.target import usable_cores
from eddyflow.graph import Operation, Value, shapes
from eddyflow.ops.core.list_value import ListValue
from eddyflow.plan import LoopStep, Plan, Read, Step, Write, walk
from eddyflow.plan.signature import NATIVE_DTYPES, ArrayType, CellType, InputType, ListType, is_native
from eddyflow.plan.steps import CellStep, used_slots


def thread_count(configured: int) -> int:
    """`intra_op_parallelism_threads`, or else OMP_NUM_THREADS, or else one for each core that we may use."""
    cores = usable_cores()
    from_environment = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = configured if configured > 0 else int(from_environment) if from_environment.isdigit() else 0
    return min(wanted or cores, cores)


def native_cells(engine: Any, plan: Plan, steps: Sequence[Step]) -> tuple[dict[Operation, CellType], list[NativeCell]]:
    """Move the variables that keep their declared shape to native memory. Python reads and writes the rest."""
    used = [step for step in walk(steps) if isinstance(step, CellStep)]
    resized = {
        step.cell
        for step in used
        if isinstance(step, Write)
        and not step.op.attrs.get("validate_shape", True)
        and step.op.inputs[1].dims != step.cell.outputs[0].dims
    }
    likes = {step.cell: plan.tensors[step.outputs[0]] for step in used if isinstance(step, Read)}
    types = {}
    cells: list[NativeCell] = []
    for op in dict.fromkeys(step.cell for step in used):
        cell, like = engine.cell(op), likes[op] if op.definition.has_state else op.outputs[0]
        if op in resized or cell.reshaped or not is_native(like) or not shapes.is_known(like.dims):
            continue
        with LOCK:
            if cell.native is None:
                cell.attach(NativeCell(like.dtype.numpy, like.dims))
        if not cell.reshaped:
            types[op] = CellType(len(cells), like.dtype.numpy, like.dims, cell.is_set)
            cells.append(cell.native)
    return types, cells


def compile_plan(engine: Any, plan: Plan, types: Sequence[InputType]) -> Program:
    cell_types, cells = native_cells(engine, plan, plan.steps)
    return Program(build.whole_plan(plan, cell_types, types), cells, thread_count(engine.threads))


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


def loop_program(interpreter: Any, loop: LoopStep, programs: dict[Any, Program]) -> tuple[Program, list[Any]]:
    """Code for the rest of an interpreter's loop, and its inputs."""
    plan, context, values = interpreter.plan, interpreter.context, interpreter.values
    inner = {slot for arm in loop.arms for step in arm.steps for slot in used_slots(step)}
    inner.update(*(arm.results for arm in loop.arms))
    slots = [*sorted((used_slots(loop) & inner) - plan.constants.keys() - {0}), *loop.params, loop.index]
    types, inputs = zip(*(_passed(values[slot]) for slot in slots))
    if (loop, types) not in programs:
        cell_types, cells = native_cells(context.engine, plan, [loop])
        programs[loop, types] = Program(
            build.rest_of_loop(plan, cell_types, loop, slots, types), cells, thread_count(context.engine.threads)
        )
    return programs[loop, types], [array for arrays in inputs for array in arrays]


def finish_loop(
    interpreter: Any, loop: LoopStep, program: Program, inputs: list[Any], tapes: list[dict[int, Value]]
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
