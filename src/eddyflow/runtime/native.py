"""Where the runtime calls the compiler. Importing this loads LLVM."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eddyflow.compiler import build
from eddyflow.compiler.backends.cpu.runtime.memory import NativeCell
from eddyflow.compiler.backends.cpu.runtime.program import Program
from eddyflow.compiler.backends.cpu.target import usable_cores
from eddyflow.plan.signature import CellType
from eddyflow.runtime.cells import Cell


def thread_count(configured: int) -> int:
    """`intra_op_parallelism_threads`, or else OMP_NUM_THREADS, or else one for each core that we may use."""
    cores = usable_cores()
    from_environment = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = configured if configured > 0 else int(from_environment) if from_environment.isdigit() else 0
    return min(wanted or cores, cores)


def program(make_unit: Callable[[Any], Any], cells: Sequence[Cell], types: Iterable[CellType], threads: int) -> Program:
    for cell, kind in zip(cells, types):
        if cell.native is None:
            cell.native = NativeCell(kind.dtype, kind.shape)
    return Program(make_unit(build), [cell.native for cell in cells], thread_count(threads))
