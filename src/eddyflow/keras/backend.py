"""`tf.keras.backend`: Keras's, and the few functions that only tf.keras has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keras import backend
from keras.backend import tensorflow_backend

import eddyflow.v1 as tf


def __getattr__(name: str) -> Any:
    return getattr(backend, name)


def get_graph() -> Any:
    return tf.get_default_graph()


def get_session(op_input_list: Any = ()) -> Any:
    return backend.get_session()


def function(inputs: Any, outputs: Any, updates: Any = None, **kwargs: Any) -> Any:
    """Unlike Keras's, this takes any nest of inputs and outputs."""
    flat = backend.function(tf.nest.flatten(inputs), tf.nest.flatten(outputs), updates, **kwargs)

    def call(values: Any) -> Any:
        both_listed = isinstance(inputs, (list, tuple)) and isinstance(values, (list, tuple))
        return tf.nest.pack_sequence_as(outputs, flat(values if both_listed else tf.nest.flatten(values)))

    return call


@contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    before = backend.learning_phase()
    backend.set_learning_phase(value)
    try:
        yield
    finally:
        tensorflow_backend._GRAPH_LEARNING_PHASES[get_graph()] = before
