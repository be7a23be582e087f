"""The XLA back end, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from eddyflow.compiler.backends.xla.program import DeviceStorage, XlaProgram
from eddyflow.compiler.backends.xla.rules import RULES
from eddyflow.compiler.ir import builder
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.lower.registry import Rule
from eddyflow.compiler.passes import Pass, run_passes
from eddyflow.compiler.passes.batching import batch_iterations
from eddyflow.compiler.passes.dce import eliminate_dead_code
from eddyflow.compiler.passes.read_checks import drop_read_checks

_DCE = Pass("dce", eliminate_dead_code, is_required=True)
# XLA fuses, chooses layouts and places buffers itself. It neither drops checks nor batches iterations.
_PASSES = [
    _DCE,
    Pass("drop_read_checks", drop_read_checks, needs_loop=True),
    Pass("batch_iterations", batch_iterations, needs_loop=True),
    _DCE,
]


@dataclass(frozen=True)
class XlaBackend:
    device: jax.Device
    scalarized_floats = 1

    @property
    def rules(self) -> Mapping[str, Rule]:
        return RULES

    def storage(self, dtype: np.dtype, shape: tuple[int, ...]) -> DeviceStorage:
        return DeviceStorage(self.device, dtype, shape)

    def optimize(self, program: Program) -> None:
        with builder.building(program, self.scalarized_floats):
            run_passes(program, _PASSES)

    def compile(
        self,
        program: Program,
        variables: Sequence[DeviceStorage],
        capacities: Sequence[int],
        is_set: Sequence[bool],
    ) -> XlaProgram:
        """`program` is optimized, and `capacities` are those of its size params. Raises Unsupported.

        `is_set` says which variables have a value, which may still be on the host.
        """
        return XlaProgram(program, variables, is_set, capacities, self.device)
