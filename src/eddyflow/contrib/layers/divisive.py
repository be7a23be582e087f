"""Generalized divisive normalization (Ballé et al., 2016)."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.layers.base import apply_new_layer
from eddyflow.api.layers.core import is_first, known_size, last_axis_product
from eddyflow.graph import Tensor


def _at_least(x: Any, bound: float) -> Any:
    """The maximum, with a gradient that can still lift a value from below the bound."""
    y = tf.maximum(x, bound)
    y.op.gradient_override = lambda op, grad: (tf.where_v2((op.inputs[0] >= bound) | (grad < 0), grad, 0), None)
    return y


class GDN(tf.layers.Layer):
    """Divides each channel by the root of a weighted sum of all channels' squares, or multiplies if `inverse`."""

    def __init__(
        self,
        inverse: bool = False,
        beta_min: float = 1e-6,
        gamma_init: float = 0.1,
        reparam_offset: float = 2**-18,
        data_format: str = "channels_last",
        activity_regularizer: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.inverse, self.data_format = inverse, data_format
        self._beta_min, self._gamma_init, self._pedestal = beta_min, gamma_init, reparam_offset**2

    def _parameter(self, name: str, start: Any, least: float) -> Any:
        """It is stored as a root, which makes its steps small near zero."""
        root = self.add_weight(
            f"reparam_{name}", start.shape, initializer=tf.constant_initializer((start + self._pedestal) ** 0.5)
        )
        return tf.square(_at_least(root, (least + self._pedestal) ** 0.5)) - self._pedestal

    def build(self, input_shape: Any) -> None:
        channels = known_size(input_shape, 1 if is_first(self.data_format) else -1)
        self.beta = self._parameter("beta", np.ones(channels), self._beta_min)
        self.gamma = self._parameter("gamma", self._gamma_init * np.eye(channels), 0)

    def call(self, inputs: Any) -> Any:
        order = list(range(len(inputs.shape)))
        if is_first(self.data_format):
            order[1], order[-1] = order[-1], order[1]
        pooled = last_axis_product(tf.transpose(tf.square(inputs), order), self.gamma) + self.beta
        scale = tf.transpose(tf.sqrt(pooled), order)
        return inputs * scale if self.inverse else inputs / scale


def gdn(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `GDN` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(GDN, inputs, args, reuse, kwargs)
