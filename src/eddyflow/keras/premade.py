"""The ready-made models of `tf.keras.experimental`."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras import activations
from eddyflow.keras.layers.core import Dense
from eddyflow.keras.training.model import Model


class LinearModel(Model):
    """`activation(sum(x @ kernel) + bias)`, with a kernel for each of its inputs."""

    def __init__(
        self,
        units: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.activation, self.use_bias = units, activations.get(activation), use_bias
        self.kernel_initializer, self.kernel_regularizer = kernel_initializer, kernel_regularizer
        self.bias_initializer, self.bias_regularizer = bias_initializer, bias_regularizer

    def build(self, input_shape: Any) -> None:
        settings = {"kernel_initializer": self.kernel_initializer, "kernel_regularizer": self.kernel_regularizer}
        count = len(input_shape) if isinstance(input_shape, list) else 1
        self.dense_layers = [Dense(self.units, use_bias=False, **settings) for _ in range(count)]
        if self.use_bias:
            self.bias = self.add_weight("bias", [self.units], None, self.bias_initializer, self.bias_regularizer)
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:  # type: ignore[override]
        total = tf.add_n([layer(x) for layer, x in zip(self.dense_layers, nest.flatten(inputs), strict=True)])
        return self.activation(total + self.bias if self.use_bias else total)


class WideDeepModel(Model):
    """The sum of two models, on one input or one each. Compiled with a list of two optimizers, each trains its own."""

    def __init__(self, linear_model: Model, dnn_model: Model, activation: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.linear_model, self.dnn_model, self.activation = linear_model, dnn_model, activations.get(activation)

    def call(self, inputs: Any) -> tf.Tensor:  # type: ignore[override]
        wide, deep = inputs if isinstance(inputs, (list, tuple)) and len(inputs) == 2 else (inputs, inputs)
        return self.activation(0.5 * (self.linear_model(wide) + self.dnn_model(deep)))

    def _optimizer_updates(self, loss: tf.Tensor) -> list[Any]:
        chosen = self.optimizer if isinstance(self.optimizer, list) else [self.optimizer] * 2
        parts = zip(chosen, (self.linear_model, self.dnn_model), strict=True)
        return [update for optimizer, part in parts for update in optimizer.get_updates(loss, part.trainable_weights)]
