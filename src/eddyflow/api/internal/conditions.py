"""Branches that are chosen while the graph is built when that is possible, and questions about control flow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from eddyflow.api.control_flow.branches import cond
from eddyflow.api.control_flow.checks import assert_less_equal
from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.framework.annotations import TensorInput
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


def cond_v2(pred: TensorInput, true_fn: Branch, false_fn: Branch, name: str | None = "cond") -> object:
    """`tf.cond`, which is a single If op here too."""
    return cond(pred, true_fn, false_fn, strict=True, name=name)


def while_v2(
    cond: Callable[..., object],
    body: Callable[..., object],
    loop_vars: object,
    shape_invariants: object = None,
    parallel_iterations: int = 10,
    maximum_iterations: TensorInput | None = None,
    name: str | None = None,
    return_same_structure: bool = True,
    back_prop: bool = True,
) -> object:
    """`tf.while_loop`, with the arguments in the order of the second version of control flow."""
    result = while_loop(
        cond,
        body,
        loop_vars,
        shape_invariants,
        parallel_iterations,
        back_prop,
        name=name,
        maximum_iterations=maximum_iterations,
        return_same_structure=return_same_structure,
    )
    # With a limit, `tf.while_loop` unwraps a lone variable whatever it is told.
    is_unwrapped = maximum_iterations is not None and isinstance(loop_vars, (list, tuple)) and len(loop_vars) == 1
    return [result] if is_unwrapped and return_same_structure else result


def is_in_xla_context(graph_or_op: object) -> bool:
    """No: a program cannot hand a part of its graph to XLA."""
    del graph_or_op
    return False


ENABLE_CONTROL_FLOW_V2 = False  # Libraries save, set and restore this. Nothing reads it.
