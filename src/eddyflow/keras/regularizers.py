"""`tf.keras.regularizers`."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras.backend.settings import floatx
from eddyflow.keras.serialization import Config, deserialize_keras_object, resolve, serialize_keras_object


class Regularizer:
    """Called on a weight or an output, a subclass gives a scalar to add to the loss."""

    def __call__(self, x: Any) -> Any:
        del x  # It is for subclasses.
        return 0.0

    @classmethod
    def from_config(cls, config: Config) -> Regularizer:
        """The inverse of a subclass's `get_config`."""
        return cls(**config)


class L1L2(Regularizer):
    """`l1` times the sum of the absolute values, plus `l2` times the sum of the squares."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = np.asarray(l1, floatx()), np.asarray(l2, floatx())

    def __call__(self, x: Any) -> tf.Tensor:
        terms = [
            float(factor) * tf.reduce_sum(measure(x))
            for factor, measure in ((self.l1, tf.abs), (self.l2, tf.square))
            if factor
        ]
        return tf.add_n(terms) if terms else tf.constant(0.0, floatx())

    def get_config(self) -> Config:
        """The two factors."""
        return {"l1": float(self.l1), "l2": float(self.l2)}


def l1(l: float = 0.01) -> L1L2:
    """A penalty on the absolute values."""
    return L1L2(l1=l)


def l2(l: float = 0.01) -> L1L2:
    """A penalty on the squares."""
    return L1L2(l2=l)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    """A penalty on both the absolute values and the squares."""
    return L1L2(l1, l2)


def serialize(regularizer: Any) -> Any:
    """A regularizer's class and configuration."""
    return serialize_keras_object(regularizer)


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The inverse of `serialize`. It also knows the classes L1 and L2 of TensorFlow 2."""
    known = {"L1L2": L1L2, "L1": L1L2, "L2": L1L2, "l1": l1, "l2": l2, "l1_l2": l1_l2}
    if isinstance(config, str) and config in known:
        config = {"class_name": config, "config": {}}
    return deserialize_keras_object(config, known, custom_objects, "regularizer")


def get(identifier: Any) -> Any:
    """A regularizer from its name or configuration."""
    return resolve(identifier, deserialize, "regularizer")
