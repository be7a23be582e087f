"""A program as a pure function that JAX can transform, for use outside a session."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from jax import lax

from eddyflow.compiler.backend import Run
from eddyflow.compiler.backends.xla.capacities import Capacities
from eddyflow.compiler.backends.xla.emit.emitter import Emitter
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.backends.xla.emit.status import Sized
from eddyflow.compiler.ir.nodes import Program
from eddyflow.graph import errors


class PureFunction:
    """Writes to variables last only for the call. Sizes that only the run knows may reach `max_size`.

    Call it under `settings.tracing()`.
    """

    def __init__(self, program: Program, max_size: int, run: Run) -> None:
        self._program, self._run = program, run
        self._capacities = Capacities(program, {}, max_size)
        self._jitted = jax.jit(self._traced)

    def _traced(
        self, variables: dict[int, Array], inputs: Sequence[Array]
    ) -> tuple[list[Array], Array | None, list[list[Sized]]]:
        emitter = Emitter(self._program, self._capacities, fuel=None, platform=None)
        results = emitter.run(dict(zip(self._program.params, inputs)), variables)
        self._sites, self._assertions = emitter.sites, emitter.assertions
        return [array for array, _ in results.outputs], results.status, lax.stop_gradient(results.evidence)

    def with_flag(self, variables: dict[int, Array], inputs: Sequence[Array]) -> tuple[list[Array], Array | None]:
        """The outputs, and whether every check passed, unless there is none."""
        outputs, status, _ = self._traced(variables, inputs)
        return outputs, None if status is None else status[0] == 0

    def __call__(self, variables: dict[int, Array], inputs: Sequence[Array]) -> list[Array]:
        outputs, status, evidence = self._jitted(variables, inputs)
        if isinstance(status, jax.core.Tracer):
            lax.cond(status[0] != 0, partial(jax.debug.callback, self._raise), lambda *_: None, status, evidence)
        elif status is not None:
            self._raise(status, evidence)
        return outputs

    def _raise(self, status: Array, evidence: list[list[Sized]]) -> None:
        words = np.asarray(status).tolist()
        if not words[0]:  # Under `jax.vmap`, every example comes here.
            return
        site = self._sites[abs(words[0]) - 1]
        if site.size is not None:
            raise errors.ResourceExhaustedError.of(
                f"A size that depends on the data has reached {words[1]}. Give to_jax a larger max_size.",
                site.node.source,
            )
        raise site.error(words, dict(zip(self._assertions, evidence)), self._run)
