"""A program that XLA has compiled, and calling it."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import repeat, starmap
from operator import attrgetter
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
from eddyflow.compiler.ir.values import I64, Value
from eddyflow.graph import errors

_MAX_EMBEDDED = 2**14  # Elements. A larger constant is an argument, which XLA does not try to fold.
_FIRST_FUEL = 2**12
_PROMPT_SECONDS = 0.05  # A wait that is likely to be longer than this is spent polling.
_POLL_SECONDS = 0.001
_ARRAY = attrgetter("array")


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
        return to_numpy(self.array)

    def set(self, array: np.ndarray) -> None:
        # On the CPU the device would share the array's memory, which programs overwrite.
        array = np.array(array, self.dtype, copy=True if self.device.platform == "cpu" else None)
        with jax.enable_x64(True), out_of_memory_as_ours():
            self.array = jax.device_put(array, self.device)

    def clear(self) -> None:
        self.is_newer, self.array = False, None


def is_on_device(value: object) -> bool:
    kind: type = type(value)
    return _is_device_type(kind)


@cache
def _is_device_type(kind: type) -> bool:
    return issubclass(kind, jax.Array)


def to_numpy(array: jax.Array | None) -> np.ndarray:
    """A copy that may be written."""
    try:
        return np.array(array)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise _translated(error) from None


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
    """A size passed its capacity, and the run has left no trace. The program must be compiled with these."""

    def __init__(self, capacities: Capacities) -> None:
        self.capacities = capacities


class _Trace(NamedTuple):
    """`layout` is that of the donated variables and the Results. The outputs of a plain one need no more work."""

    capacities: Capacities
    layout: jax.tree_util.PyTreeDef
    is_plain: bool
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
        self._arguments = [variables[cell] for cell in (*self._donated, *self._kept)]
        operands = (value for node in program.all_nodes() for value in node.args)
        self._large = [
            value for value in dict.fromkeys(operands) if value.const is not None and value.const.size > _MAX_EMBEDDED
        ]
        with jax.enable_x64(True), out_of_memory_as_ours():
            self._constants = [jax.device_put(value.const, device) for value in self._large]
        self._inputs = program.params[len(capacities) :]
        # Without it, JAX would narrow a 64-bit NumPy argument.
        is_wide = any(param.dtype.itemsize == 8 for param in program.params)
        self._wide_types = partial(jax.enable_x64, True) if is_wide else nullcontext
        self._seconds = 0.0  # How long the last attempt took.
        self._refuel(_FIRST_FUEL)
        self.compilations = 0
        self._versions: list[tuple[jax.stages.Compiled, _Trace]] = []  # The newest, and the one before it.
        self.compile(self._capacities)

    def _function(self, platform: str, capacities: Capacities, traces: list[_Trace]) -> jax.stages.Wrapped:
        """Its arguments and results are flat, which makes calls quickest. The variables come first, the status last."""
        cells = [*self._donated, *self._kept]

        def step(*arguments: Array) -> list[Array]:
            emitter = Emitter(self.program, capacities, arguments[-1], platform)
            results = emitter.run(
                dict(zip([*self._large, *self.program.params], arguments[len(cells) :])),
                {**dict.fromkeys(self._set), **dict(zip(cells, arguments))},
            )
            flat, layout = jax.tree.flatten(([results.variables.pop(cell) for cell in self._donated], results))
            is_plain = not results.now_set and not any(dynamic for _, dynamic in results.outputs)
            traces.append(_Trace(capacities, layout, is_plain, emitter.sites, emitter.assertions))
            return flat

        return jax.jit(step, donate_argnums=range(len(self._donated)))

    def _signature(self, device: jax.Device | None) -> list[jax.ShapeDtypeStruct]:
        types = [(each.shape, each.dtype) for each in self._arguments]
        types += [(self._capacities.shape(value), value.dtype) for value in (*self._large, *self.program.params)]
        sharding = device and SingleDeviceSharding(device)
        return [jax.ShapeDtypeStruct(shape, dtype, sharding=sharding) for shape, dtype in [*types, ((), I64)]]

    def compile(self, capacities: Capacities) -> None:
        traces: list[_Trace] = []
        with settings.tracing(), jax.default_device(self._device):
            with debug.timed("tracing for XLA"):
                lowered = self._function(self._device.platform, capacities, traces).lower(
                    *self._signature(self._device)
                )
            debug.show("hlo", "as given to XLA", lowered.as_text)
            with debug.timed("XLA"), settings.persistent_cache(), out_of_memory_as_ours():
                compiled = lowered.compile()
        debug.show("hlo", "after XLA's passes", lambda: compiled.as_text() or "")
        if self._device.platform == "cpu":
            _require_memory(compiled)
        self._versions = [(compiled, traces[0]), *self._versions[:1]]
        self.compilations += 1

    def exported(self, platform: str) -> jax.export.Exported:
        """The same program for another platform, such as "cuda", which need not be present."""
        with settings.tracing():
            return jax.export.export(self._function(platform, self._capacities, []), platforms=[platform])(
                *self._signature(None)
            )

    def __call__(self, run: Run, sizes: Sequence[int], inputs: Sequence[Array]) -> Sequence[Array]:
        """The results stay on the device, unless their sizes depend on the run. Raises NeedsRoom."""
        params = (
            [*(np.asarray(size, np.int64) for size in sizes), *map(self._padded, inputs, self._inputs)]
            if sizes
            else inputs
        )
        try:
            while True:
                (compiled, trace), started = self._versions[0], time.perf_counter()
                flat = self._started(compiled, params)
                status = self._finished(trace, flat, run)
                self._seconds = time.perf_counter() - started
                if trace.is_plain and not status:
                    return flat[len(self._written) : len(self._written) + len(self.program.outputs)]
                results = trace.layout.unflatten(flat)[1]
                for cell, is_set in results.now_set.items():
                    if is_set:
                        self._variables[cell].array, self._variables[cell].is_newer = results.variables[cell], True
                if not status:
                    return [
                        trimmed(value, array, dynamic) if dynamic else array
                        for value, (array, dynamic) in zip(self.program.outputs, results.outputs)
                    ]
                self._after_failure(trace, status, results, run)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            self._versions = self._versions[-1:]  # More room than the device has must not fail later runs too.
            raise _translated(error) from None
        except (KeyboardInterrupt, errors.DeadlineExceededError):
            self._refuel(_FIRST_FUEL)  # Or a loop that never ends would take longer to stop each time.
            raise

    def _refuel(self, iterations: int) -> None:
        with jax.enable_x64(True):
            self._fuel, self._fuel_array = iterations, jax.device_put(np.int64(iterations), self._device)

    def _padded(self, array: Array, param: Value) -> Array:
        margins = [(0, room - size) for room, size in zip(self._capacities.shape(param), array.shape)]
        return np.pad(array, margins) if any(after for _, after in margins) else array

    def _started(self, compiled: jax.stages.Compiled, params: Sequence[Array]) -> list[jax.Array]:
        arguments = [*map(_ARRAY, self._arguments), *self._constants, *params, self._fuel_array]
        with self._wide_types():
            if not (written := self._written):
                return compiled(*arguments)
            done: list[list[jax.Array]] = []
            try:
                # The old values are gone once the call returns. No signal handler runs within one of these lines.
                deque(map(setattr, written, repeat("is_newer"), repeat(True)), 0)
                done.extend(starmap(compiled, [arguments]))
            finally:
                deque(map(setattr, written, repeat("array"), done[0] if done else ()), 0)
        return done[0]

    def _finished(self, trace: _Trace, flat: list[jax.Array], run: Run) -> list[int] | None:
        """The status, if the program failed."""
        if not flat:
            return None
        while self._seconds > _PROMPT_SECONDS and not flat[-1].is_ready():  # type: ignore[attr-defined]
            run.poll()
            time.sleep(_POLL_SECONDS)
        if trace.sites:
            status = np.asarray(flat[-1]).tolist()
            return status if status[0] else None
        if self._written:
            flat[-1].block_until_ready()
        return None

    def _after_failure(self, trace: _Trace, status: list[int], results: Results, run: Run) -> None:
        """Raise the user's error, or prepare to try again."""
        site = trace.sites[abs(status[0]) - 1]
        if not site.is_retried:
            raise site.error(status, dict(zip(trace.assertions, results.evidence)), run)
        if site.size is not None:
            raise NeedsRoom(trace.capacities.grown(site.size, status[1], site.node.region.in_loop))
        run.poll()
        self._refuel(self._fuel * (8 if self._seconds < _PROMPT_SECONDS else 2))


def _require_memory(compiled: jax.stages.Compiled) -> None:
    """On the CPU, XLA allocates after it has taken the variables, so a failure there would lose them."""
    needs = compiled.memory_analysis()
    total = math.prod(map(os.sysconf, ("SC_PAGE_SIZE", "SC_PHYS_PAGES")))
    if needs is not None and (size := needs.temp_size_in_bytes + needs.output_size_in_bytes) > total:
        raise errors.out_of_memory(f"Unable to allocate {size:,} bytes")
