"""The global step: the variable that counts a model's training steps."""

from __future__ import annotations

from typing import Any

from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_variable
from eddyflow.api.state.variables import Variable, VariableAggregation
from eddyflow.graph import Graph, GraphKeys, Tensor, dtypes, get_default_graph, shapes
from eddyflow.ops import raw

GLOBAL_STEP_READ_KEY = "global_step_read_op_cache"


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The value of the step counter in a session, as an int."""
    return int(sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """The graph's step counter, or None if it has none."""
    graph = graph or get_default_graph()
    found = list(dict.fromkeys(graph.get_collection(GraphKeys.GLOBAL_STEP)))
    if len(found) > 1:
        return None
    try:
        step = found[0] if found else graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None
    assert_global_step(step)
    return step


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the graph's step counter, an int64 variable that starts at zero. It must not have one yet."""
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default():
        return get_variable(
            GraphKeys.GLOBAL_STEP,
            [],
            dtypes.int64,
            Zeros(),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The graph's step counter, which is made if it has none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def assert_global_step(global_step_tensor: Any) -> None:
    """Raise TypeError unless the argument is a scalar integer variable or tensor."""
    step = global_step_tensor
    if not isinstance(step, (Variable, Tensor)) or not step.dtype.is_integer or not shapes.compatible(step.dims, ()):
        raise TypeError(f"The global step must be a scalar integer Variable or Tensor, not {step!r}")


def get_or_create_global_step_read(graph: Graph | None = None) -> Tensor | None:
    """The global step from before a run's updates, provided that this is first called before they are built."""
    graph = graph or get_default_graph()
    if (step := get_global_step(graph)) is None:
        return None
    if not graph.get_collection(GLOBAL_STEP_READ_KEY):
        with graph.as_default(), graph.init_scope(), graph.name_scope(step.op.name + "/"):
            graph.add_to_collection(GLOBAL_STEP_READ_KEY, raw.Identity(step, name="before"))
    return graph.get_collection(GLOBAL_STEP_READ_KEY)[0]


def increment_global_step(increment: int | Tensor, graph: Graph | None = None) -> Tensor:
    """Add to the global step, after `get_or_create_global_step_read` has read it."""
    before = get_or_create_global_step_read(graph)
    if before is None:
        raise ValueError("There is no global step to increment. Call tf.train.get_or_create_global_step first.")
    with before.graph.as_default(), before.graph.control_dependencies([before]):
        return raw.AssignAdd(get_global_step(), increment)
