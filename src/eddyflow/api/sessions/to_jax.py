"""A way out to JAX: part of a session's graph as a JAX function, or as StableHLO."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from eddyflow.api.sessions.call import feedable, fetchable
from eddyflow.api.sessions.session import Session
from eddyflow.compiler.backends.xla.settings import require_jax
from eddyflow.graph import Tensor, shapes

if TYPE_CHECKING:
    from eddyflow.runtime.offload.functions import GraphFunction

_MAX_SIZE = 1024


def to_jax(
    session: Session,
    inputs: Mapping[str, Tensor | str],
    outputs: Mapping[str, Tensor | str],
    max_size: int = _MAX_SIZE,
) -> tuple[GraphFunction, dict[str, np.ndarray]]:
    """A JAX function that computes `outputs` from `inputs`, and the present values of the variables that it needs.

    `function(variables, values)` takes and returns dicts by name. It works under `jax.jit` and `jax.vmap`, and under
    `jax.grad` where each loop's trip count follows from the shapes. It is pure: an assign lasts only for the call,
    and each call makes the draws that the session would make next. Inside it, a size that depends on the data, such
    as the length of a tape, may reach `max_size`.
    """
    function = _function("eddyflow.to_jax", session, inputs, outputs, max_size)
    return function, dict(function.variables)


def to_stablehlo(
    session: Session,
    inputs: Mapping[str, Tensor | str],
    outputs: Mapping[str, Tensor | str],
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    max_size: int = _MAX_SIZE,
) -> str:
    """StableHLO text whose `main` takes the inputs and gives the outputs, in order, with the variables as constants.

    `input_shapes` gives those that the graph leaves open. If the program checks anything, such as an index, `main` has
    one more result: a boolean that is false if a check failed, in which case the others mean nothing.
    """
    function = _function("Export to StableHLO", session, inputs, outputs, max_size)
    dims = {}
    for name, tensor in inputs.items():
        dims[name] = (input_shapes or {}).get(name, feedable(session.graph, tensor).dims)
        if not shapes.is_known(dims[name]):
            raise ValueError(
                f"StableHLO needs the whole shape of the input '{name}', but has {shapes.show(dims[name])}"
            )
    return function.stablehlo(dims)


def _function(
    user: str, session: Session, inputs: Mapping[str, Tensor | str], outputs: Mapping[str, Tensor | str], max_size: int
) -> GraphFunction:
    require_jax(user)
    from eddyflow.runtime.offload.functions import GraphFunction

    if not isinstance(inputs, Mapping) or not isinstance(outputs, Mapping):
        raise TypeError("inputs and outputs must be dicts from names to tensors")
    session._check_open()
    fetches = {}
    for name, output in outputs.items():
        fetch = fetchable(session.graph, output)
        if not isinstance(fetch, Tensor):
            raise TypeError(f"The output '{name}' must be a tensor, but is the op '{fetch.name}'")
        fetches[name] = fetch
    feeds = {name: feedable(session.graph, tensor) for name, tensor in inputs.items()}
    return GraphFunction(session._engine, feeds, fetches, max_size)
