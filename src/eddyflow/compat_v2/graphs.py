"""Scopes, control flow and gradients, with TensorFlow 2's arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow import graph
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.gradients import UnconnectedGradients
from eddyflow.graph import Tensor

if TYPE_CHECKING:
    pass


def device(device_name: str | None) -> AbstractContextManager[None]:
    """A context that labels new ops with a device. It takes no function."""
    if callable(device_name):
        raise RuntimeError("tf.compat.v2.device takes a name, not a function.")
    return tf.device(device_name)


def cond(
    pred: TensorInput,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """What one of two functions builds, by `pred`. A list of one tensor stays a list."""
    return tf.cond(pred, true_fn, false_fn, strict=True, name=name)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: TensorInput | None = None,
    name: str | None = None,
) -> Any:
    """Repeat `body` while `cond` holds. The result has the structure of `loop_vars`."""
    result = tf.while_loop(
        cond,
        body,
        loop_vars,
        shape_invariants,
        parallel_iterations,
        back_prop,
        swap_memory,
        name,
        maximum_iterations,
        return_same_structure=True,
    )
    is_unwrapped = len(loop_vars) == 1 and maximum_iterations is not None  # As TensorFlow 1's function gives it.
    return graph.nest.like(loop_vars, [result]) if is_unwrapped else result


def gated_tuple(
    tensors: Sequence[Any], control_inputs: Sequence[Any] | None = None, name: str | None = None
) -> list[Any]:
    """The same tensors, each available only once all are."""
    return tf.tuple(tensors, name, control_inputs)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """The gradient of the sum of `ys` with respect to each of `xs`."""
    return tf.gradients(
        ys, xs, grad_ys, name, True, gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    )


def hessians(
    ys: Any, xs: Any, gate_gradients: bool = False, aggregation_method: int | None = None, name: str = "hessians"
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`."""
    return tf.hessians(ys, xs, name, True, gate_gradients, aggregation_method)


class name_scope(graph.name_scope):
    """A context that puts `name` before the names of new ops."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"The name of a scope must be a string, not {name!r}")
        super().__init__(name)
