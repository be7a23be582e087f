"""Making the variable of a layer's or optimizer's weight."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.serialization import has_arg


def new_weight(
    name: str | None,
    shape: Any,
    dtype: tf.DType,
    initializer: Callable[..., Any],
    partitioner: Any = None,
    **options: Any,
) -> Any:
    """A variable that is named by the name scope, whatever variable scope is in force."""
    sizes = tuple(tf.TensorShape(shape).as_list())
    if None in sizes:
        raise ValueError(f"The shape of the weight {name} must be fully defined, but is {sizes}.")
    if partitioner is not None:
        graph = tf.get_default_graph()
        # Only `get_variable` partitions, and an absolute scope keeps the one in force out of the name.
        with tf.variable_scope(tf.VariableScope(False), auxiliary_name_scope=False):
            full_name = graph.unique_name(name or "Variable")
            return tf.get_variable(full_name, sizes, dtype, initializer, partitioner=partitioner, **options)
    typed = {"dtype": dtype} if has_arg(initializer, "dtype", accept_all=True) else {}
    return tf.Variable(lambda: initializer(sizes, **typed), name=name, dtype=dtype, **options)
