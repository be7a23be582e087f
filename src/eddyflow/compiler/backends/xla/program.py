"""A program that XLA has compiled, and calling it."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat, starmap
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import SingleDeviceSharding

from eddyflow.compiler import debug
from eddyflow.compiler.backend import Run
from eddyflow.compiler.backends.xla import settings
from eddyflow.compiler.backends.xla.capacities import Capacities
from eddyflow.compiler.backends.xla.emit.emitter import Emitter, Results
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.backends.xla.emit.status import Site, trimmed
from eddyflow.compiler.ir.nodes import HostCall, Program, ReadVariable, WriteVariable
from eddyflow.compiler.ir.values import Value
from eddyflow.graph import errors

_MAX_EMBEDDED = 2**14  # Elements. A larger constant is an argument, which XLA does not try to fold.
_FIRST_FUEL = 2**12
_PROMPT_SECONDS = 0.05  # A wait that is likely to be longer than this is spent polling.
_POLL_SECONDS = 0.001


class DeviceStorage:
    """A variable's value on the device. `is_newer` says that a program has written it since it was put there."""

    __slots__ = ("array", "device", "dtype", "is_newer", "shape")

    def __init__(self, device: jax.Device, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.device, self.dtype, self.shape = device, dtype, shape
        self.array: jax.Array | None = None
        self.is_newer = False

    @property
    def is_set(self) -> bool:
        return self.array is not None

    def get(self) -> np.ndarray:
        with out_of_memory_as_ours():
            return np.array(self.array)

    def set(self, array: np.ndarray) -> None:
        # On the CPU the device would share the array's memory, which programs overwrite.
        array = np.array(array, self.dtype, copy=True if self.device.platform == "cpu" else None)
        with jax.enable_x64(True), out_of_memory_as_ours():
            self.array = jax.device_put(array, self.device)

    def clear(self) -> None:
        self.is_newer, self.array = False, None


@contextmanager
def out_of_memory_as_ours() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise _translated(error) from None


def _translated(error: Exception) -> Exception:
    text = str(error)
    if "RESOURCE_EXHAUSTED" not in text and "Out of memory" not in text:
        return error
    return errors.out_of_memory(text.partition("\n")[0].rpartition("RESOURCE_EXHAUSTED: ")[2])


class NeedsRoom(Exception):
    """A size passed its capacity, and the run has left no trace. The program must be `compile`d again."""


class _Code(NamedTuple):
    run: jax.stages.Compiled
    sites: list[Site]
    assertions: list[HostCall]


class XlaProgram:
    """The variables that it writes are donated, and so updated in place."""

    def __init__(
        self,
        program: Program,
        variables: Sequence[DeviceStorage],
        is_set: Sequence[bool],
        capacities: Sequence[int],
        device: jax.Device,
    ) -> None:
        self.program, self._variables, self._device = program, variables, device
        self._capacities = Capacities(program, dict(zip(program.params, capacities)))
        written = {node.cell for node in program.all_of(WriteVariable)}
        used = written | {node.cell for node in program.all_of(ReadVariable)}
        self._set = {cell for cell in range(len(variables)) if is_set[cell]}
        self._donated, self._kept = sorted(written & self._set), sorted((used - written) & self._set)
        self._written = [variables[cell] for cell in self._donated]
        self._read = [variables[cell] for cell in self._kept]
        operands = (value for node in program.all_nodes() for value in node.args)
        self._large = [value for value in dict.fromkeys(operands) if np.size(value.const) > _MAX_EMBEDDED]
        with jax.enable_x64(True), out_of_memory_as_ours():
            self._constants = [jax.device_put(value.const, device) for value in self._large]
        self._inputs = program.params[len(capacities) :]
        self._is_cpu = device.platform == "cpu"
        self._fuel, self._seconds = np.asarray(_FIRST_FUEL, np.int64), 0.0
        self.compilations = 0
        self.compile()

    def _function(self, emitters: list[Emitter]) -> jax.stages.Wrapped:
        def step(
            written: list[Array], read: list[Array], constants: list[Array], params: list[Array], fuel: Array
        ) -> tuple[list[Array], Results]:
            emitters.append(emitter := Emitter(self.program, self._capacities, fuel))
            results = emitter.run(
                dict(zip([*self._large, *self.program.params], [*constants, *params])),
                {**dict.fromkeys(self._set), **dict(zip([*self._donated, *self._kept], [*written, *read]))},
            )
            return [results.variables.pop(cell) for cell in self._donated], results

        return jax.jit(step, donate_argnums=0)

    def _signature(self, device: jax.Device | None) -> tuple[object, ...]:
        sharding = device and SingleDeviceSharding(device)

        def of(value: Value) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(self._capacities.shape(value), value.dtype, sharding=sharding)

        return (
            [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding) for each in self._written],
            [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding) for each in self._read],
            list(map(of, self._large)),
            list(map(of, self.program.params)),
            jax.ShapeDtypeStruct((), np.int64, sharding=sharding),
        )

    def compile(self) -> None:
        emitters: list[Emitter] = []
        with settings.tracing(), jax.default_device(self._device):
            with debug.timed("tracing for XLA"):
                lowered = self._function(emitters).lower(*self._signature(self._device))
            debug.show("hlo", "as given to XLA", lowered.as_text)
            with debug.timed("XLA"), settings.persistent_cache(), out_of_memory_as_ours():
                compiled = lowered.compile()
        debug.show("hlo", "after XLA's passes", lambda: compiled.as_text() or "")
        if self._is_cpu:
            _require_memory(compiled)
        self._code = _Code(compiled, emitters[0].sites, emitters[0].assertions)
        self.compilations += 1

    def exported(self, platform: str) -> jax.export.Exported:
        """The same program for another platform, such as "cuda", which need not be present."""
        with settings.tracing():
            return jax.export.export(self._function([]), platforms=[platform])(*self._signature(None))

    def __call__(self, run: Run, sizes: Sequence[int], inputs: Sequence[Array]) -> list[Array]:
        """The results stay on the device, unless their sizes depend on the run. Raises NeedsRoom."""
        params = [*map(np.int64, sizes), *map(self._padded, inputs, self._inputs)] if sizes else inputs
        try:
            while True:
                code, started = self._code, time.perf_counter()
                results = self._attempt(code, params, run)
                self._seconds = time.perf_counter() - started
                status = None if results.status is None else np.asarray(results.status).tolist()
                if status is None or not status[0]:
                    return [
                        trimmed(value, array, dynamic) if dynamic else array
                        for value, (array, dynamic) in zip(self.program.outputs, results.outputs)
                    ]
                self._after_failure(code, status, results, run)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise _translated(error) from None
        except (KeyboardInterrupt, errors.DeadlineExceededError):
            self._fuel = np.asarray(_FIRST_FUEL, np.int64)  # Or a loop that never ends would take longer each time.
            raise

    def _padded(self, array: Array, param: Value) -> Array:
        margins = [(0, room - size) for room, size in zip(self._capacities.shape(param), array.shape)]
        return np.pad(array, margins) if any(after for _, after in margins) else array

    def _attempt(self, code: _Code, params: Sequence[Array], run: Run) -> Results:
        written = self._written
        arguments = [each.array for each in written], [each.array for each in self._read], self._constants
        done: list[tuple[list[Array], Results]] = []
        with jax.enable_x64(True):
            try:
                # The old values are gone once the call returns. No signal handler runs within one of these lines.
                deque(map(setattr, written, repeat("is_newer"), repeat(True)), 0)
                done.extend(starmap(code.run, [(*arguments, params, self._fuel)]))
            finally:
                deque(map(setattr, written, repeat("array"), done[0][0] if done else ()), 0)
        new, results = done[0]
        for cell, is_set in results.now_set.items():
            if is_set:
                self._variables[cell].array, self._variables[cell].is_newer = results.variables[cell], True
        last = next((each for each in (results.status, *new[:1]) if isinstance(each, jax.Array)), None)
        if last is not None:
            while self._seconds > _PROMPT_SECONDS and not last.is_ready():
                run.poll()
                time.sleep(_POLL_SECONDS)
            last.block_until_ready()
        return results

    def _after_failure(self, code: _Code, status: list[int], results: Results, run: Run) -> None:
        """Raise the user's error, or prepare to try again."""
        site = code.sites[abs(status[0]) - 1]
        if not site.is_retried:
            raise site.error(status, dict(zip(code.assertions, results.evidence)), run)
        if site.size is not None:
            self._capacities.grow(site.size, status[1], site.node.region.in_loop)
            raise NeedsRoom
        run.poll()
        self._fuel = np.asarray(self._fuel * (8 if self._seconds < _PROMPT_SECONDS else 2))


def _require_memory(compiled: jax.stages.Compiled) -> None:
    """On the CPU, XLA allocates after it has taken the variables, so a failure there would lose them."""
    needs = compiled.memory_analysis()
    total = math.prod(map(os.sysconf, ("SC_PAGE_SIZE", "SC_PHYS_PAGES")))
    if needs is not None and (size := needs.temp_size_in_bytes + needs.output_size_in_bytes) > total:
        raise errors.out_of_memory(f"Unable to allocate {size:,} bytes")
