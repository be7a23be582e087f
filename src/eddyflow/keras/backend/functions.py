"""`tf.keras.backend.function`: a part of the graph as a Python function of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import graph_of, nest
from eddyflow.keras.backend.sessions import get_session

_SESSION_OPTIONS = {"feed_dict", "fetches", "options", "run_metadata"}


def _as_feed(placeholder: Any, value: Any) -> Any:
    if isinstance(placeholder, tf.SparseTensor):
        if isinstance(value, np.ndarray):
            return np.argwhere(value), value[np.nonzero(value)], value.shape
        if hasattr(value, "tocoo"):
            entries = value.tocsr().sorted_indices().tocoo()
            return np.stack([entries.row, entries.col], 1), entries.data, entries.shape
        return value
    if hasattr(value, "toarray"):
        value = value.toarray()
    if placeholder.dtype == tf.string:
        return value
    return np.asarray(value, placeholder.dtype.as_numpy_dtype)


class Function:
    """Runs `outputs` and `updates` on values for `inputs`. An update is an op, or a variable and its new value."""

    def __init__(
        self, inputs: Any, outputs: Any, updates: Sequence[Any] | None = None, name: str | None = None, **options: Any
    ) -> None:
        if unknown := options.keys() - _SESSION_OPTIONS:
            raise ValueError(f"Invalid argument {sorted(unknown)} passed to K.function, which Session.run lacks.")
        if not isinstance(updates or [], (list, tuple)):
            raise TypeError("Give K.function its `updates` as a list or a tuple.")
        self.name, self._input_structure, self._output_structure = name, inputs, outputs
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        self._graph = graph_of([self.outputs, self.inputs, list(updates or ())])
        with self._graph.as_default():
            steps = [tf.assign(*each) if isinstance(each, tuple) else each for each in updates or ()]
            self.updates_op = tf.group(*steps)
        self.feed_dict = options.get("feed_dict") or {}
        fetches = options.get("fetches", [])
        self.fetches = list(fetches) if isinstance(fetches, list) else [fetches]
        self.fetch_callbacks: dict[Any, Callable[[Any], None]] = {}
        self.run_options, self.run_metadata = options.get("options"), options.get("run_metadata")

    def _flat_values(self, values: Any) -> Sequence[Any]:
        if not nest.is_nested(self._input_structure):
            is_wrapped = isinstance(values, (list, tuple)) and len(values) == 1 and isinstance(values[0], np.ndarray)
            return values if is_wrapped else [values]
        if not nest.is_nested(values) or isinstance(values, tf.SparseTensorValue):
            return [values]
        is_flat = isinstance(self._input_structure, (list, tuple)) and len(self._input_structure) == len(self.inputs)
        return values if is_flat else nest.flatten_up_to(self._input_structure, values)

    def __call__(self, inputs: Any) -> Any:
        session = get_session([self.updates_op])
        feeds = dict(self.feed_dict)
        for placeholder, value in zip(self.inputs, self._flat_values(inputs)):
            # A learning phase that was fixed is a number, and takes no value.
            if value is not None and not isinstance(placeholder, int):
                is_symbolic = not isinstance(value, np.ndarray) and tf.is_tensor(value)
                feeds[placeholder] = _as_feed(placeholder, session.run(value) if is_symbolic else value)
        results = session.run(
            [*self.outputs, self.updates_op, *self.fetches], feeds, self.run_options, self.run_metadata
        )
        for fetch, result in zip(self.fetches, results[len(self.outputs) + 1 :]):
            if fetch in self.fetch_callbacks:
                self.fetch_callbacks[fetch](result)
        return nest.pack_sequence_as(self._output_structure, results[: len(self.outputs)])


def function(
    inputs: Any, outputs: Any, updates: Sequence[Any] | None = None, name: str | None = None, **kwargs: Any
) -> Function:
    """A `Function` from a nest of placeholders to a nest of tensors."""
    return Function(inputs, outputs, updates, name, **kwargs)
