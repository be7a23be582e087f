"""An LSTM over sequences of images, whose products are convolutions (Shi et al., 2015)."""

from __future__ import annotations

from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.internal.framework import conv_output_length
from eddyflow.api.rnn.base import zero_state_tensors
from eddyflow.keras import backend
from eddyflow.keras.backend.settings import normalize_data_format
from eddyflow.keras.engine.shapes import as_shapes
from eddyflow.keras.layers.cells import LSTMGates
from eddyflow.keras.layers.recurrent import RNNWithOwnCell


def _pair(value: Any) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)


class ConvLSTM2DCell(LSTMGates):
    """The cell of `ConvLSTM2D`. The size of its states is known once it is built."""

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = (1, 1),
        activation: Any = "tanh",
        recurrent_activation: Any = "hard_sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kernel_size, strides, dilation_rate = _pair(kernel_size), _pair(strides), _pair(dilation_rate)
        padding, data_format = padding.lower(), normalize_data_format(data_format)
        self.units = filters
        self._keep_cell(locals())
        self._channel_axis = 1 if data_format == "channels_first" else -1
        self.state_size = [self.state_shape(tf.TensorShape([None] * 4))] * 2

    def state_shape(self, input_shape: tf.TensorShape) -> tf.TensorShape:
        """The shape of each state, without the batch, for a batch of images."""
        is_first = self.data_format == "channels_first"
        settings = zip(
            input_shape.as_list()[2:] if is_first else input_shape.as_list()[1:3],
            self.kernel_size,
            self.strides,
            self.dilation_rate,
        )
        sizes = [conv_output_length(size, width, self.padding, stride, rate) for size, width, stride, rate in settings]
        return tf.TensorShape([self.filters, *sizes] if is_first else [*sizes, self.filters])

    def build(self, input_shape: Any) -> None:
        shape = tf.TensorShape(input_shape)
        channels, width = shape.as_list()[self._channel_axis], 4 * self.filters
        if channels is None:
            raise ValueError("The layer needs a static number of input channels, but that dimension is None.")
        self.kernel = self._weight("kernel", [*self.kernel_size, channels, width])
        self.recurrent_kernel = self._weight("recurrent", [*self.kernel_size, self.filters, width], "recurrent_kernel")
        self.bias = self._gate_bias(self.filters) if self.use_bias else None
        self.output_size = self.state_shape(shape)
        self.state_size, self.built = [self.output_size] * 2, True

    def input_convolution(self, images: tf.Tensor, kernel: Any) -> tf.Tensor:
        """The convolution of a step's input, whose result has the size of the states."""
        return backend.conv2d(images, kernel, self.strides, self.padding, self.data_format, self.dilation_rate)

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[tf.Tensor, list[tf.Tensor]]:
        previous, memory = states
        masks = self.get_dropout_mask_for_cell(inputs, training, 4)
        recurrent_masks = self.get_recurrent_dropout_mask_for_cell(previous, training, 4)
        same_size = partial(backend.conv2d, padding="same", data_format=self.data_format)
        totals = self._product(inputs, self.kernel, masks, self.input_convolution)
        totals += self._product(previous, self.recurrent_kernel, recurrent_masks, same_size)
        return self._gated(
            totals if self.bias is None else backend.bias_add(totals, self.bias, self.data_format), memory
        )


class ConvLSTM2D(RNNWithOwnCell):
    """A `ConvLSTM2DCell` along a sequence of images."""

    _input_rank = 5

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = (1, 1),
        activation: Any = "tanh",
        recurrent_activation: Any = "hard_sigmoid",
        use_bias: bool = True,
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
        go_backwards: bool = False,
        stateful: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self._init_with_cell(ConvLSTM2DCell, locals())

    def get_initial_state(self, inputs: Any) -> list[Any]:
        if self.cell.output_size.is_fully_defined():
            return zero_state_tensors(self.cell.state_size, tf.shape(inputs)[0], inputs.dtype)
        kernel = tf.zeros([*self.cell.kernel.shape.as_list()[:-1], self.cell.filters], inputs.dtype)
        return [tf.zeros_like(self.cell.input_convolution(inputs[:, 0], kernel))] * 2

    def compute_output_shape(self, input_shape: Any) -> Any:
        shape = tf.nest.flatten(as_shapes(input_shape))[0]
        size = self.cell.state_shape(shape[:1].concatenate(shape[2:]))
        state = shape[:1].concatenate(size)
        output = shape[:2].concatenate(size) if self.return_sequences else state
        return [output, state, state] if self.return_state else output
