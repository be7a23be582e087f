"""Jobs that compile a plan or a loop. LLVM is loaded by the first of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from eddyflow.compiler.process import without_collections
from eddyflow.graph import Operation, shapes
from eddyflow.plan import LoopStep, Plan, Read, Step, Write, walk
from eddyflow.plan.signature import CellType, InputType, is_native
from eddyflow.plan.steps import CellStep
from eddyflow.runtime.cells import Cell
from eddyflow.runtime.jobs import Job

if TYPE_CHECKING:
    from eddyflow.compiler.backend import Executable
    from eddyflow.runtime.engine import Engine


class Request(NamedTuple):
    """What to compile: a plan, or the rest of one of its loops, for the values of `slots` having `types`."""

    plan: Plan
    loop: LoopStep | None
    slots: Sequence[int]
    types: Sequence[InputType]
    variables: dict[Operation, CellType]


class Compiled(NamedTuple):
    program: Executable
    cells: list[Cell]

    def attach_cells(self) -> None:
        """Only a run that has claimed the variables may move them, so the job does not."""
        for cell in self.cells:
            cell.attach()


def cell_types(engine: Engine, plan: Plan, steps: Sequence[Step]) -> dict[Operation, CellType]:
    """The variables that keep their declared shape, and so can live in native memory. Python handles the rest."""
    used = [step for step in walk(steps) if isinstance(step, CellStep)]
    resized = {
        step.cell
        for step in used
        if isinstance(step, Write)
        and not step.op.attrs.get("validate_shape", True)
        and step.op.inputs[1].dims != step.cell.outputs[0].dims
    }
    likes = {step.cell: plan.tensors[step.outputs[0]] for step in used if isinstance(step, Read)}
    types: dict[Operation, CellType] = {}
    for op in dict.fromkeys(step.cell for step in used):
        cell, like = engine.cell(op), likes[op] if op.definition.has_state else op.outputs[0]
        if op not in resized and not cell.reshaped and is_native(like) and shapes.is_known(like.dims):
            types[op] = CellType(len(types), like.dtype.numpy, like.dims, cell.is_set)
    return types


def whole_plan(engine: Engine, plan: Plan, types: Sequence[InputType]) -> Job[Compiled]:
    return _job(engine, plan, None, plan.feeds, types)


def rest_of_loop(
    engine: Engine, plan: Plan, loop: LoopStep, slots: Sequence[int], types: Sequence[InputType]
) -> Job[Compiled]:
    return _job(engine, plan, loop, slots, types)


def _job(
    engine: Engine, plan: Plan, loop: LoopStep | None, slots: Sequence[int], types: Sequence[InputType]
) -> Job[Compiled]:
    variables = cell_types(engine, plan, plan.steps if loop is None else [loop])
    cells = [engine.cell(op) for op in variables]

    def compile() -> Compiled:
        with without_collections():
            from eddyflow.runtime import native

            request = Request(plan, loop, slots, types, variables)
            return Compiled(native.compiled(native.backend_for(engine), request, cells), cells)

    return Job(compile)
