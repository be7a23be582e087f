"""The CPU back end, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eddyflow.compiler import debug
from eddyflow.compiler.backend import Storage
from eddyflow.compiler.backends.cpu.codegen.buffers import Unit
from eddyflow.compiler.backends.cpu.codegen.control import write_module
from eddyflow.compiler.backends.cpu.cores import usable_cores
from eddyflow.compiler.backends.cpu.pipeline import optimize
from eddyflow.compiler.backends.cpu.rules import RULES
from eddyflow.compiler.backends.cpu.runtime import jit
from eddyflow.compiler.backends.cpu.runtime.image import Image, image_of
from eddyflow.compiler.backends.cpu.runtime.memory import NativeCell
from eddyflow.compiler.backends.cpu.runtime.plan_cache import Entry
from eddyflow.compiler.backends.cpu.runtime.program import NativeProgram
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import builder
from eddyflow.compiler.ir.nodes import Program
from eddyflow.compiler.lower.registry import Rule


@dataclass(frozen=True)
class CpuBackend:
    target: Target
    threads: int = 1  # Work is divided for this many, however many cores there are to run them.
    scalarized_floats = 4  # Up to this many, separate registers beat a vector with most of its lanes empty.

    @property
    def rules(self) -> Mapping[str, Rule]:
        return RULES

    def storage(self, dtype: np.dtype, shape: tuple[int, ...]) -> NativeCell:
        return NativeCell(dtype, shape)

    def generate(self, program: Program) -> Unit:
        """The program as LLVM text, with what was decided on the way. Nothing is linked."""
        with builder.building(program, self.scalarized_floats):
            fusion = optimize(program, self.target, self.threads)
            with debug.timed("writing LLVM text"):
                unit = write_module(fusion, self.target, self.threads)
        debug.show("llvm", "before LLVM's own passes", unit.module.text)
        return unit

    def compile(self, program: Program, variables: Sequence[Storage]) -> NativeProgram:
        return self.load(self._image(program), variables)

    def cached_image(self, entry: Entry, lower: Callable[[], Program]) -> Image:
        """`lower` is called only if the cache lacks the plan."""
        jit.start_loading()
        if (image := entry.load()) is None:
            entry.store(image := self._image(lower()))
        return image

    @property
    def _threads_to_run(self) -> int:
        return min(self.threads, usable_cores())

    def _image(self, program: Program) -> Image:
        unit = self.generate(program)
        with debug.timed("LLVM"):
            return image_of(unit, self._threads_to_run)

    def load(self, image: Image, variables: Sequence[Storage]) -> NativeProgram:
        cells = [each for each in variables if isinstance(each, NativeCell)]
        assert len(cells) == len(variables)
        with debug.timed("linking"):
            return NativeProgram(image, cells, self._threads_to_run)
