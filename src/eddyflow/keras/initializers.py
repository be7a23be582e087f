"""`tf.keras.initializers`: TensorFlow's own, three of them with narrower defaults."""

from __future__ import annotations

from typing import Any

from eddyflow.api.state import initializers as core
from eddyflow.keras.serialization import deserialize_keras_object, resolve, serialize_keras_object


class RandomNormal(core.RandomNormal):
    """Normal draws, by default with a standard deviation of 0.05."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


class TruncatedNormal(core.TruncatedNormal):
    """Normal draws within two standard deviations, which by default are 0.05."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


class RandomUniform(core.RandomUniform):
    """Uniform draws, by default between -0.05 and 0.05."""

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(minval, maxval, seed, dtype)


_FROM_CORE = """Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal VarianceScaling Zeros
he_normal he_uniform lecun_normal lecun_uniform""".split()


def _bare(name: str) -> str:
    """One spelling for `glorot_uniform` and `GlorotUniform`, and for `he_normal` and TensorFlow 2's `HeNormal`."""
    return name.replace("_", "").lower()


_BY_BARE_NAME: dict[str, Any] = {
    **{_bare(name): getattr(core, name) for name in _FROM_CORE},
    **{_bare(kind.__name__): kind for kind in (RandomNormal, RandomUniform, TruncatedNormal)},
    "normal": RandomNormal,
    "uniform": RandomUniform,
    "one": core.Ones,
    "zero": core.Zeros,
}


def __getattr__(name: str) -> Any:
    if name.startswith("_") or _bare(name) not in _BY_BARE_NAME:
        raise AttributeError(name)
    return _BY_BARE_NAME[_bare(name)]


def serialize(initializer: Any) -> Any:
    """An initializer's class and configuration."""
    return serialize_keras_object(initializer)


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`."""
    name = config if isinstance(config, str) else str(config.get("class_name"))
    stock = _BY_BARE_NAME.get(_bare(name))
    found = deserialize_keras_object(config, {name: stock}, custom_objects, "initializer")
    is_factory = stock is not None and found is stock  # As `he_normal`, a function that gives the initializer.
    return found() if is_factory else found


def get(identifier: Any) -> Any:
    """An initializer from its name, class or configuration."""
    found = resolve(identifier, deserialize, "initializer")
    return found() if isinstance(found, type) else found


seeded_by_graph = get  # The name that older pickles have for it.
