"""Branches that are chosen while the graph is built when that is possible, and questions about control flow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from eddyflow.api.control_flow.checks import assert_less_equal
from eddyflow.graph import Graph, Tensor, TensorLike, dtypes, get_default_graph, name_scope, static_value
from eddyflow.ops import cast, raw

Branch = Callable[[], Any]


def try_evaluate_constant(graph: Graph, tensor: Tensor) -> np.ndarray | None:
    """A tensor's value if it needs no run, as TensorFlow's C API gives it."""
    del graph  # The tensor knows it.
    return static_value(tensor)


def case_with(
    cond_fn: Callable[..., Any],
    pred_fn_pairs: Mapping[Any, Branch] | Sequence[tuple[Any, Branch]],
    default: Branch | None,
    exclusive: bool,
    name: str | None,
    allow_python_preds: bool = False,
    **cond_kwargs: Any,
) -> Any:
    """`tf.case`, as a chain of calls of a library's own `cond`. Without a default, the last branch serves as one."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not allow_python_preds and not all(isinstance(pred, TensorLike) for pred, _ in pairs):
        raise TypeError(f"The predicates must be tensors: {pairs}")
    with name_scope(name, "case", [pred for pred, _ in pairs]):
        true_ones = [cast(pred, dtypes.int32) for pred, _ in pairs] if exclusive else []
        checks = [assert_less_equal(raw.AddN(true_ones), 1, message="More than one case holds")] if true_ones else []
        last = default or pairs.pop()[1]
        chain = reduce(lambda rest, pair: partial(cond_fn, *pair, rest, **cond_kwargs), reversed(pairs), last)
        with get_default_graph().control_dependencies(checks):
            return chain()


def is_in_xla_context(graph_or_op: object) -> bool:
    """No: a program cannot hand a part of its graph to XLA."""
    del graph_or_op
    return False


ENABLE_CONTROL_FLOW_V2 = False  # Libraries save, set and restore this. Nothing reads it.
