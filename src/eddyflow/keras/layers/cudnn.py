"""The layers that TensorFlow runs only on a GPU, with their weights laid out as cuDNN reads them."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.layers.cells import GatedCell
from eddyflow.keras.layers.recurrent import RNNWithOwnCell
from eddyflow.keras.serialization import Config


class _CudnnCell(GatedCell):
    """The input and the state each have a bias. A gate's block of a kernel holds the transposed matrix, row by row."""

    use_bias = True

    def __init__(self, dtype: Any, **settings: Any) -> None:
        super().__init__(dtype=dtype)
        self._keep(settings)
        self.state_size = self.output_size = self.units

    def _bias(self) -> Any:
        return self._weight("bias", [2 * self._gate_count * self.units])

    def _products(self, inputs: tf.Tensor, previous: tf.Tensor) -> list[list[tf.Tensor]]:
        """For the input and for the state, each gate's share."""
        found = []
        for x, kernel, bias in zip((inputs, previous), (self.kernel, self.recurrent_kernel), tf.split(self.bias, 2)):
            blocks = [tf.reshape(block, [self.units, -1]) for block in tf.split(kernel, self._gate_count, 1)]
            found.append(tf.split(tf.matmul(x, tf.concat(blocks, 0), transpose_b=True) + bias, self._gate_count, 1))
        return found


class _CudnnGRUCell(_CudnnCell):
    _gate_count = 3

    def call(self, inputs: Any, states: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        from_input, from_state = self._products(inputs, states[0])
        update, reset = (tf.sigmoid(from_input[gate] + from_state[gate]) for gate in (0, 1))
        output = update * states[0] + (1 - update) * tf.tanh(from_input[2] + reset * from_state[2])
        return output, [output]


class _CudnnLSTMCell(_CudnnCell):
    _gate_count = 4

    def __init__(self, dtype: Any, **settings: Any) -> None:
        super().__init__(dtype, **settings)
        self.state_size = [self.units, self.units]

    def _bias(self) -> Any:
        def with_forget_ones(shape: Any, dtype: Any = None) -> tf.Tensor:
            del shape  # It is known.
            first, last = (tf.cast(self.bias_initializer((count * self.units,)), dtype) for count in (5, 2))
            return tf.concat([first, tf.ones([self.units], dtype), last], 0)

        return (
            self._weight("bias", [8 * self.units], initializer=with_forget_ones)
            if self.unit_forget_bias
            else super()._bias()
        )

    def call(self, inputs: Any, states: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        admit, keep, candidate, show = map(tf.add, *self._products(inputs, states[0]))
        memory = tf.sigmoid(keep) * states[1] + tf.sigmoid(admit) * tf.tanh(candidate)
        output = tf.sigmoid(show) * tf.tanh(memory)
        return output, [output, memory]


class _CudnnLayer(RNNWithOwnCell):
    def get_config(self) -> Config:
        return {name: value for name, value in super().get_config().items() if name != "unroll"}


class CuDNNGRU(_CudnnLayer):
    """A GRU with `reset_after` and sigmoid gates. Here it runs on the CPU, and takes masks."""

    def __init__(
        self,
        units: int,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Any,
    ) -> None:
        self._init_with_cell(_CudnnGRUCell, locals())


class CuDNNLSTM(_CudnnLayer):
    """An LSTM with sigmoid gates. Here it runs on the CPU, and takes masks."""

    def __init__(
        self,
        units: int,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Any,
    ) -> None:
        self._init_with_cell(_CudnnLSTMCell, locals())
