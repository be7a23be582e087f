"""Batch and layer normalization."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.layers import normalization as tf_layers
from eddyflow.graph import nest, shapes
from eddyflow.keras.backend.numerics import training_flag
from eddyflow.keras.layers.stock import Elementwise


class BatchNormalization(tf_layers.BatchStatistics, Elementwise):
    """Normalizes by the batch's statistics while training, and by their moving averages otherwise.

    As in TensorFlow 1, a frozen layer still uses the batch's statistics while training, but keeps its averages.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        super().__init__(trainable, name, **kwargs)
        if not all(isinstance(each, int) for each in nest.flatten(axis)):
            raise TypeError(f"`axis` takes an int or a list of ints, not a {type(axis)}.")
        # These are in the configuration only if they are used.
        unused = {"fused", "adjustment"}
        unused |= set() if renorm else {"renorm", "renorm_clipping", "renorm_momentum"}
        unused |= set() if virtual_batch_size else {"virtual_batch_size"}
        self._keep({key: value for key, value in arguments.items() if key not in unused})
        vars(self).update({key: arguments[key] for key in unused}, renorm_clipping=renorm_clipping or {})
        self._check_clipping()

    def call(self, inputs: Any, training: Any = None) -> tf.Tensor:
        return self._normalized(inputs, training_flag(training))


class LayerNormalization(Elementwise):
    """Normalizes each sample over `axis` (Ba et al., 2016)."""

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        self._keep(locals())
        if not all(isinstance(each, int) for each in nest.flatten(axis)):
            raise ValueError(f"`axis` takes one int, or several in a list or tuple, not {axis}.")

    def build(self, input_shape: Any) -> None:
        sizes = tf.TensorShape(input_shape).as_list()
        self.axis: list[int] = [shapes.checked_axis(axis, len(sizes)) for axis in nest.flatten(self.axis)]
        if len(set(self.axis)) != len(self.axis):
            raise ValueError(f"Duplicate axis: {tuple(self.axis)}")
        self._spread = [size if axis in self.axis else 1 for axis, size in enumerate(sizes)]
        shape = [sizes[axis] for axis in self.axis]
        self.gamma = self._weight("gamma", shape) if self.scale else None
        self.beta = self._weight("beta", shape) if self.center else None
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        beta, gamma = (None if x is None else tf.reshape(x, self._spread) for x in (self.beta, self.gamma))
        mean, variance = tf.nn.moments(inputs, self.axis, keep_dims=True)
        return tf.nn.batch_normalization(inputs, mean, variance, beta, gamma, self.epsilon)
