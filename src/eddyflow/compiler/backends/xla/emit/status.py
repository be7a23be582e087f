"""Errors. An XLA program cannot stop early, so it carries a *status*: a vector that records its first failure.

The first word is 0, or the number of the failing site. Then come the integers that the message shows, and the
iteration of each loop around the site. A negative number asks for the run to be tried again with more room.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np

from eddyflow.compiler.backend import Run
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.ir.nodes import Check, HostCall, Node, Program, While
from eddyflow.compiler.ir.values import Value
from eddyflow.graph import errors

Sized: TypeAlias = tuple[Array, list[Array]]  # A padded array, and those of its sizes that are not static.


@dataclass(frozen=True)
class Site:
    """A place that may fail: a check, an assertion, a `size` that may pass its capacity, or a loop that may not end."""

    node: Node
    loops: tuple[str, ...]
    size: Value | None = None

    @property
    def is_retried(self) -> bool:
        return self.size is not None or not isinstance(self.node, (Check, HostCall))

    def error(self, status: Sequence[int], evidence: Mapping[HostCall, Sequence[Sized]], run: Run) -> errors.OpError:
        """What the user sees of a failed check or assertion."""
        node = self.node
        if isinstance(node, Check):
            error = (node.error or errors.InvalidArgumentError).of(node.message.format(*status[1:]))
        else:
            assert isinstance(node, HostCall)
            error = _worded(node, evidence[node], run)
        error.op = error.op or node.source
        error.iterations[:0] = zip(self.loops, status[len(status) - len(self.loops) :])
        return error


def _worded(assertion: HostCall, shown: Sequence[Sized], run: Run) -> errors.OpError:
    assert assertion.source is not None
    try:
        try:
            assertion.function(run, *(trimmed(value, *sized) for value, sized in zip(assertion.operands, shown)))
        except Exception as error:
            run.blame(error, assertion.source)
    except errors.OpError as error:
        return error
    raise AssertionError(f"'{assertion.source.name}' failed on the device, but not in Python")


def trimmed(value: Value, array: Array, dynamic: Sequence[Array]) -> np.ndarray:
    """An array on the host, without its padding."""
    sizes = iter(dynamic)
    return np.array(np.asarray(array)[*(slice(n if isinstance(n, int) else int(next(sizes))) for n in value.shape)])


def initial(program: Program) -> np.ndarray:
    shown = max([1, *(len(check.shown) for check in program.all_of(Check))])
    depths = [sum(region.kind == "test" for region in loop.test.chain()) for loop in program.all_of(While)]
    return np.zeros(1 + shown + max(depths, default=0), np.int64)


def is_clear(status: Array) -> Array | None:
    """None if nothing can have failed yet."""
    return None if isinstance(status, np.ndarray) else status[0] == 0


def recorded(status: Array, is_first: Array, number: int, shown: Sequence[Array], positions: Sequence[Array]) -> Array:
    gap = [0] * (len(status) - 1 - len(shown) - len(positions))
    words = [jnp.asarray(word).astype(np.int64) for word in (number, *shown, *gap, *positions)]
    return jnp.where(is_first, jnp.stack(words), status)
