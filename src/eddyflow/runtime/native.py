"""Where the runtime calls the compiler. Importing this loads LLVM."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from eddyflow.compiler.backend import Backend, Executable
from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.cores import usable_cores
from eddyflow.compiler.backends.cpu.runtime.plan_cache import Entry
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.lower.programs import lower_plan, lower_running_loop
from eddyflow.runtime.cells import Cell

if TYPE_CHECKING:
    from eddyflow.runtime.compiling import Request
    from eddyflow.runtime.engine import Engine


def thread_count(configured: int) -> int:
    """`intra_op_parallelism_threads`, or else OMP_NUM_THREADS, or else one for each core that we may use."""
    from_environment = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = configured if configured > 0 else int(from_environment) if from_environment.isdigit() else 0
    return wanted or usable_cores()


def backend_for(engine: Engine) -> Backend:
    return CpuBackend(host_target(), thread_count(engine.threads))


def compiled(backend: Backend, request: Request, cells: Sequence[Cell]) -> Executable:
    plan, loop, slots, types, variables = request
    for cell, kind in zip(cells, variables.values()):
        if cell.native is None:
            cell.native = backend.storage(kind.dtype, kind.shape)
    storages = [cell.native for cell in cells]

    def lower() -> Program:
        if loop is None:
            return lower_plan(plan, variables, types, backend)
        return lower_running_loop(plan, variables, loop, slots, types, backend)

    if not isinstance(backend, CpuBackend):
        return backend.compile(lower(), storages)
    settings = backend, loop and loop.index, slots, types, [(op.name, kind) for op, kind in variables.items()]
    return backend.compile_cached(Entry(plan, settings), lower, storages)
