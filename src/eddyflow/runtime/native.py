"""Where the runtime calls the compiler. Importing this loads LLVM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from eddyflow.compiler.backend import Backend, Executable, Storage
from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.cores import thread_count
from eddyflow.compiler.backends.cpu.runtime.plan_cache import Entry
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.lower.programs import lower_plan, lower_running_loop
from eddyflow.runtime.cells import Cell

if TYPE_CHECKING:
    from eddyflow.runtime.compiling import Request
    from eddyflow.runtime.engine import Engine


def backend_for(engine: Engine) -> Backend:
    return CpuBackend(host_target(), thread_count(engine.threads))


def compiled(backend: Backend, request: Request, cells: Sequence[Cell]) -> Executable:
    plan, loop, slots, types, variables = request

    def storages() -> list[Storage]:
        for cell, kind in zip(cells, variables.values()):
            if cell.native is None:
                cell.native = backend.storage(kind.dtype, kind.shape)
        return [cell.native for cell in cells]

    def lower() -> Program:
        if loop is None:
            return lower_plan(plan, variables, types, backend)
        return lower_running_loop(plan, variables, loop, slots, types, backend)

    if not isinstance(backend, CpuBackend):
        return backend.compile(lower(), storages())
    settings = backend, loop and loop.index, slots, types, [(op.name, kind) for op, kind in variables.items()]
    return backend.load(backend.cached_image(Entry(plan, settings), lower), storages())
