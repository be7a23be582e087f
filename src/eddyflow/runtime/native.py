"""Where the runtime calls the compiler. Importing this loads LLVM."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from eddyflow.compiler.backend import Backend, Executable
from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.cores import usable_cores
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import Program
from eddyflow.plan.signature import CellType
from eddyflow.runtime.cells import Cell

if TYPE_CHECKING:
    from eddyflow.runtime.engine import Engine


def thread_count(configured: int) -> int:
    """`intra_op_parallelism_threads`, or else OMP_NUM_THREADS, or else one for each core that we may use."""
    from_environment = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = configured if configured > 0 else int(from_environment) if from_environment.isdigit() else 0
    return wanted or usable_cores()


def backend_for(engine: Engine) -> Backend:
    return CpuBackend(host_target(), thread_count(engine.threads))


def compiled(backend: Backend, program: Program, cells: Sequence[Cell], types: Iterable[CellType]) -> Executable:
    storages = []
    for cell, kind in zip(cells, types):
        if cell.native is None:
            cell.native = backend.storage(kind.dtype, kind.shape)
        storages.append(cell.native)
    return backend.compile(program, storages)
