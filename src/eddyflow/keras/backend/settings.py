"""Default types, the learning phase and the counters behind automatic names.

Programs mix `keras.backend` with tf.keras, so once Keras is imported both keep these things in its modules.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.importing import after_import

_DEFAULTS = {"_FLOATX": "float32", "_EPSILON": 1e-7, "_IMAGE_DATA_FORMAT": "channels_last"}
_own_settings = SimpleNamespace(**_DEFAULTS)
_own_state = SimpleNamespace(_SESSION=None, _GRAPH_LEARNING_PHASES={}, _MANUAL_VAR_INIT=False)


def _settings() -> Any:
    return sys.modules.get("keras.backend.common", _own_settings)


def shared_state() -> Any:
    """What holds `_SESSION`, `_GRAPH_LEARNING_PHASES` and `_MANUAL_VAR_INIT`."""
    return sys.modules.get("keras.backend.tensorflow_backend", _own_state)


def _hand_over(_keras: object) -> None:
    vars(_settings()).update({key: value for key, value in vars(_own_settings).items() if value != _DEFAULTS[key]})
    vars(shared_state()).update({key: value for key, value in vars(_own_state).items() if value})


after_import("keras", _hand_over)


def floatx() -> str:
    """The name of the type that weights and inputs have unless they are given one."""
    return _settings()._FLOATX


def set_floatx(value: str) -> None:
    """Change `floatx`."""
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"Unknown floatx type: {value}")
    _settings()._FLOATX = str(value)


def cast_to_floatx(x: Any) -> np.ndarray:
    """`x` as a NumPy array of the type `floatx`."""
    return np.asarray(x, floatx())


def epsilon() -> float:
    """The small number that keeps logarithms and quotients finite."""
    return _settings()._EPSILON


def set_epsilon(value: float) -> None:
    """Change `epsilon`."""
    _settings()._EPSILON = value


def image_data_format() -> str:
    """Where images have their channels unless a layer is told: 'channels_last' or 'channels_first'."""
    return _settings()._IMAGE_DATA_FORMAT


def set_image_data_format(data_format: str) -> None:
    """Change `image_data_format`."""
    _settings()._IMAGE_DATA_FORMAT = normalize_data_format(data_format)


def normalize_data_format(value: str | None) -> str:
    """A layer's `data_format`, checked, where None stands for the default."""
    chosen = (value or image_data_format()).lower()
    if chosen not in ("channels_first", "channels_last"):
        raise ValueError(f"Unknown data_format: {value!r}. It must be 'channels_first' or 'channels_last'.")
    return chosen


def learning_phase() -> Any:
    """The default graph's flag for training: a boolean placeholder, or what `set_learning_phase` fixed."""
    graph, phases = tf.get_default_graph(), shared_state()._GRAPH_LEARNING_PHASES
    if graph not in phases:
        with graph.init_scope(), graph.name_scope(None):
            phases[graph] = tf.placeholder_with_default(False, (), "keras_learning_phase")
    return phases[graph]


def existing_learning_phase(graph: tf.Graph) -> Any:
    """A graph's learning phase, or None if nothing has asked for it or set it."""
    return shared_state()._GRAPH_LEARNING_PHASES.get(graph)


def set_learning_phase(value: int) -> None:
    """Fix the learning phase, at 1 for training or 0, for the layers that are called from now on."""
    if value not in (0, 1):
        raise ValueError("The learning phase is either 0 (testing) or 1 (training).")
    shared_state()._GRAPH_LEARNING_PHASES[tf.get_default_graph()] = value


@contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    """Within it, the learning phase is fixed at `value`."""
    graph = tf.get_default_graph()
    before = existing_learning_phase(graph)
    set_learning_phase(value)
    try:
        yield
    finally:
        phases = shared_state()._GRAPH_LEARNING_PHASES
        phases.pop(graph, None)
        if before is not None:
            phases[graph] = before


def get_uid(prefix: str = "") -> int:
    """How often the default graph has been asked for this prefix, counting this time."""
    graph = tf.get_default_graph()
    counts = graph.extras.setdefault(get_uid, {})
    # A loop body that is traced again then gives its layers the same names, and so the same variables.
    graph.journal.put(counts, prefix, counts.get(prefix, 0) + 1)
    return counts[prefix]


def reset_uids() -> None:
    """Start the default graph's automatic names again."""
    tf.get_default_graph().extras.pop(get_uid, None)
