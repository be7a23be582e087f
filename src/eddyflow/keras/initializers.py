"""`tf.keras.initializers`: TensorFlow's own, which obey the graph's seed where Keras's draw seeds from NumPy."""

from __future__ import annotations

from typing import Any

import keras
from keras.initializers import serialize  # noqa: F401

from eddyflow.api.state import initializers as ours


class RandomNormal(ours.RandomNormal):
    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


class TruncatedNormal(ours.TruncatedNormal):
    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


class RandomUniform(ours.RandomUniform):
    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(minval, maxval, seed, dtype)


CLASSES: dict[str, Any] = {
    **{
        name: getattr(ours, name)
        for name in """Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal
       VarianceScaling Zeros""".split()
    },
    "RandomNormal": RandomNormal,
    "RandomUniform": RandomUniform,
    "TruncatedNormal": TruncatedNormal,
}
_BY_BARE_NAME = {name.lower(): kind for name, kind in CLASSES.items()} | {
    "normal": RandomNormal,
    "uniform": RandomUniform,
}


def __getattr__(name: str) -> Any:
    if name.startswith(("he_", "lecun_")):
        return getattr(ours, name)
    if name.startswith("_") or (bare := name.replace("_", "").lower()) not in _BY_BARE_NAME:
        raise AttributeError(name)
    return _BY_BARE_NAME[bare]


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    return keras.initializers.deserialize(config, {**CLASSES, **(custom_objects or {})})


def seeded_by_graph(identifier: Any) -> Any:
    found = deserialize(identifier) if isinstance(identifier, dict) else keras.initializers.get(identifier)
    found = found() if isinstance(found, type) else found
    if type(found).__module__ != keras.initializers.__name__ or "seed" not in (config := found.get_config()):
        return found
    if config.get("distribution") == "normal":
        config["distribution"] = "truncated_normal"
    return CLASSES[type(found).__name__](**config)


get = seeded_by_graph
