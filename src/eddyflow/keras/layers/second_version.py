"""The layers of `tf.compat.v2.keras` that differ from TensorFlow 1's."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.layers import normalization, recurrent


class BatchNormalization(normalization.BatchNormalization):
    """A frozen layer uses its moving averages even while training."""

    def call(self, inputs: Any, training: Any = None) -> tf.Tensor:
        return super().call(inputs, training if self.trainable else False)


class GRU(recurrent.GRU):
    """By default its gates are sigmoids, and it resets after the product."""

    def __init__(
        self, units: int, activation: Any = "tanh", recurrent_activation: Any = "sigmoid", *args: Any, **kwargs: Any
    ) -> None:
        defaults = {"implementation": 2, "reset_after": True}
        super().__init__(units, activation, recurrent_activation, *args, **{**defaults, **kwargs})


class LSTM(recurrent.LSTM):
    """By default its gates are sigmoids."""

    def __init__(
        self, units: int, activation: Any = "tanh", recurrent_activation: Any = "sigmoid", *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(units, activation, recurrent_activation, *args, **{"implementation": 2, **kwargs})
