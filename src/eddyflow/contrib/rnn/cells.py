"""Cells from the literature, with the variable names that TensorFlow gives them."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.array.arrays import concat, split, tile
from eddyflow.api.array.gathering import where_v2
from eddyflow.api.framework.gradients import grad_pass_through, stop_gradient
from eddyflow.api.framework.wrapping import either
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import bias_add, dropout, relu
from eddyflow.api.nn.convolutions import convolution
from eddyflow.api.nn.normalization import batch_normalization, moments
from eddyflow.api.numerical.math import cast, exp, floor, sigmoid, tanh
from eddyflow.api.rnn.base import LayerRNNCell, LSTMStateTuple, MemoryCell, RNNCell, SizedCell, linear, static_width
from eddyflow.api.rnn.cells import GRUCell, LSTMCell, clipped
from eddyflow.api.state.initializers import Constant as constant_initializer
from eddyflow.api.state.initializers import RandomUniform as random_uniform_initializer
from eddyflow.api.state.initializers import Zeros as zeros_initializer
from eddyflow.api.state.variable_scope import get_variable, variable_scope
from eddyflow.graph import DType, Tensor, TensorShape


class LSTMBlockCell(LSTMCell):
    """An LSTM cell with the arguments and variables of TensorFlow's fused LSTM op."""

    _peephole_order = "ifo"

    def __init__(
        self,
        num_units: Any,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: Any = "lstm_cell",
    ) -> None:
        super().__init__(
            num_units,
            use_peephole,
            cell_clip if cell_clip and cell_clip > 0 else None,
            forget_bias=forget_bias,
            reuse=reuse,
            name=name,
            dtype=dtype,
        )

    def _limited(self, memory: Tensor) -> Tensor:
        """The gradient of TensorFlow's block op takes no notice of the clipping."""
        return memory if self._cell_clip is None else grad_pass_through(super()._limited)(memory)


class GRUBlockCellV2(GRUCell):
    """A GRUBlockCell whose variables are named as GRUCell's are."""

    def __init__(self, num_units: Any = None, cell_size: Any = None, reuse: Any = None, name: Any = "gru_cell") -> None:
        super().__init__(either("num_units", num_units, "cell_size", cell_size), reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    """A GRU cell with the variable names of TensorFlow's fused GRU op."""

    _weight_names = ("w_ru", "b_ru", "w_c", "b_c")


def layer_normalized(x: Tensor, scope: str, gain: float, shift: float) -> Tensor:
    with variable_scope(scope):
        gamma, beta = (
            get_variable(name, [static_width(x)], x.dtype, constant_initializer(start))
            for name, start in (("gamma", gain), ("beta", shift))
        )
        return batch_normalization(x, *moments(x, [1], keepdims=True), beta, gamma, 1e-12)


class LayerNormBasicLSTMCell(MemoryCell):
    """An LSTM with layer normalization (Ba et al., 2016) and dropout on its candidate (Semeniuta et al., 2016)."""

    def __init__(
        self,
        num_units: Any,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = None,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        del input_size  # The inputs give their own size.
        super().__init__(num_units, activation, reuse)
        self._forget_bias, self._keep_prob, self._seed = forget_bias, dropout_keep_prob, dropout_prob_seed
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    def _norm(self, x: Tensor, scope: str) -> Tensor:
        return layer_normalized(x, scope, self._norm_gain, self._norm_shift) if self._layer_norm else x

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        joined = concat([inputs, h], 1)
        logits = linear(joined, 4 * self._num_units, False)
        if not self._layer_norm:
            logits = bias_add(logits, get_variable("bias", [4 * self._num_units], logits.dtype))
        i, j, f, o = map(self._norm, split(logits, 4, 1), ("input", "transform", "forget", "output"))
        candidate = dropout(self._activation(j), self._keep_prob, seed=self._seed)
        c = self._norm(c * sigmoid(f + self._forget_bias) + sigmoid(i) * candidate, "state")
        return self._result(c, self._activation(c) * sigmoid(o))


def _sharded_matrix(name: str, rows: int, columns: int, dtype: DType, count: int) -> Any:
    parts = [get_variable(f"{name}_{k}", [rows // count + (k < rows % count), columns], dtype) for k in range(count)]
    return parts[0] if count == 1 else concat(parts, 0)


class CoupledInputForgetGateLSTMCell(LayerNormBasicLSTMCell):
    """An LSTM whose input gate is one minus its forget gate (Greff et al., 2015)."""

    def __init__(
        self,
        num_units: Any,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        del initializer  # TensorFlow's cell stores it, and takes the scope's all the same.
        super().__init__(num_units, forget_bias, None, activation, layer_norm, norm_gain, norm_shift, reuse=reuse)
        self._use_peepholes, self._num_proj, self._proj_clip = use_peepholes, num_proj, proj_clip
        self._shards, self._state_is_tuple = (num_unit_shards, num_proj_shards), state_is_tuple

    def call(self, inputs: Any, state: Any) -> Any:
        (c, h), units, dtype = self._parts(state), self._num_units, inputs.dtype
        kernel = _sharded_matrix("W", static_width(inputs) + self.output_size, 3 * units, dtype, self._shards[0])
        bias = get_variable("B", [3 * units], dtype, zeros_initializer())
        logits = matmul(concat([inputs, h], 1), kernel)
        j, f, o = map(
            self._norm,
            split(logits if self._layer_norm else bias_add(logits, bias), 3, 1),
            ("transform", "forget", "output"),
        )
        peepholes = [get_variable(f"W_{gate}_diag", [units], dtype) for gate in "FO" if self._use_peepholes]
        keep = sigmoid(f + self._forget_bias + peepholes[0] * c if peepholes else f + self._forget_bias)
        c = self._norm(keep * c + (1 - keep) * self._activation(j), "state")
        h = sigmoid(o + peepholes[1] * c if peepholes else o) * self._activation(c)
        if self._num_proj:
            h = clipped(
                matmul(h, _sharded_matrix("W_P", units, self._num_proj, dtype, self._shards[1])), self._proj_clip
            )
        return self._result(c, h)


class NASCell(MemoryCell, LayerRNNCell):
    """The cell that architecture search found (Zoph and Le, 2017)."""

    def __init__(
        self, num_units: Any, num_proj: int | None = None, use_bias: bool = False, reuse: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(num_units, reuse=reuse, **kwargs)
        self._num_proj, self._use_bias = num_proj, use_bias

    def build(self, inputs_shape: Any) -> None:
        width = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, width])
        self.kernel = self.add_weight("kernel", [static_width(inputs_shape), width])
        if self._use_bias:
            self.bias = self.add_weight("bias", [width], initializer="zeros")
        if self._num_proj:
            self.projection_weights = self.add_weight("projection_weights", [self._num_units, self._num_proj])
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        recurrent = matmul(h, self.recurrent_kernel)
        pairs = zip(
            split(matmul(inputs, self.kernel), 8, 1),
            split(bias_add(recurrent, self.bias) if self._use_bias else recurrent, 8, 1),
        )
        functions: list[Any] = [sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid]
        leaf = [functions[k](a * b if k == 3 else a + b) for k, (a, b) in enumerate(pairs)]
        c = tanh(tanh(leaf[0] * leaf[1]) + c) * tanh(leaf[2] + leaf[3])
        h = tanh(c * tanh(tanh(leaf[4] * leaf[5]) + sigmoid(leaf[6] + leaf[7])))
        return self._result(c, matmul(h, self.projection_weights) if self._num_proj else h)


class UGRNNCell(SizedCell):
    """A plain RNN with one update gate (Collins et al., 2017)."""

    def __init__(
        self,
        num_units: Any,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._forget_bias = initializer, forget_bias

    def call(self, inputs: Any, state: Any) -> Any:
        gate, candidate = split(linear([inputs, state], 2 * self._num_units, True, None, self._initializer), 2, 1)
        keep = sigmoid(gate + self._forget_bias)
        output = keep * state + (1 - keep) * self._activation(candidate)
        return output, output


class SRUCell(SizedCell, LayerRNNCell):
    """The simple recurrent unit, whose gates do not look at the state (Lei et al., 2017)."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [static_width(inputs_shape), 4 * self._num_units])
        self._bias = self.add_weight("bias", [2 * self._num_units], initializer="zeros")
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        units = self._num_units
        candidate, gates, skipped = split(matmul(inputs, self._kernel), [units, 2 * units, units], 1)
        keep, show = split(sigmoid(bias_add(gates, self._bias)), 2, 1)
        state = keep * state + (1 - keep) * candidate
        return show * self._activation(state) + (1 - show) * skipped, state


class _Independent(SizedCell, LayerRNNCell):
    """A cell in which each unit sees its own state only (Li et al., 2018)."""

    _kernel_initializer = _bias_initializer = None

    def _gates(
        self, prefix: str, inputs_shape: Any, count: int, bias: str = "zeros", kernel: str = "kernel_w"
    ) -> list[Any]:
        width = count * self._num_units
        return [
            self.add_weight(prefix + kernel, [static_width(inputs_shape), width], None, self._kernel_initializer),
            self.add_weight(prefix + "kernel_u", [1, width], None, random_uniform_initializer(-1, 1)),
            self.add_weight(prefix + "bias", [width], None, self._bias_initializer or bias),
        ]

    def _logits(self, gates: list[Any], inputs: Tensor, state: Tensor) -> Tensor:
        kernel, diagonal, bias = gates
        repeated = tile(state, [1, static_width(bias) // self._num_units])
        return bias_add(matmul(inputs, kernel) + repeated * diagonal, bias)


class IndRNNCell(_Independent):
    """A plain recurrent cell in which each unit sees only its own earlier state."""

    def build(self, inputs_shape: Any) -> None:
        self._all = self._gates("", inputs_shape, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(self._logits(self._all, inputs, state))
        return output, output


class IndyGRUCell(_Independent):
    """A GRU cell in which each unit sees only its own earlier state."""

    def __init__(
        self,
        num_units: Any,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._switches = self._gates("gates/", inputs_shape, 2, "ones")
        self._candidate = self._gates("candidate/", inputs_shape, 1, kernel="kernel")
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        reset, keep = split(sigmoid(self._logits(self._switches, inputs, state)), 2, 1)
        output = keep * state + (1 - keep) * self._activation(self._logits(self._candidate, inputs, reset * state))
        return output, output


def _lstm_update(logits: Tensor, c: Tensor, forget_bias: float, activation: Any) -> tuple[Tensor, Tensor]:
    i, j, f, o = split(logits, 4, -1)
    c = c * sigmoid(f + forget_bias) + sigmoid(i) * activation(j)
    return c, activation(c) * sigmoid(o)


class IndyLSTMCell(MemoryCell, _Independent):
    """An LSTM cell in which each unit sees only its own earlier state."""

    def __init__(
        self,
        num_units: Any,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._forget_bias = forget_bias
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._all = self._gates("", inputs_shape, 4)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        return self._result(*_lstm_update(self._logits(self._all, inputs, h), c, self._forget_bias, self._activation))


class ConvLSTMCell(RNNCell):
    """An LSTM over images, with convolutions in place of products (Shi et al., 2015)."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Any,
        output_channels: int,
        kernel_shape: Any,
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: Any = "conv_lstm_cell",
    ) -> None:
        del initializers  # TensorFlow's cell never reads it, and takes the scope's.
        super().__init__(name=name)
        if conv_ndims != len(input_shape) - 1:
            raise ValueError(f"Invalid input_shape {input_shape} for conv_ndims={conv_ndims}.")
        self._grid, self._channels, self._taps = list(input_shape[:-1]), output_channels, list(kernel_shape)
        self._use_bias, self._forget_bias = use_bias, forget_bias
        self._skipped = int(input_shape[-1]) if skip_connection else 0

    @property
    def output_size(self) -> TensorShape:
        return TensorShape([*self._grid, self._channels + self._skipped])

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(TensorShape([*self._grid, self._channels]), self.output_size)

    def call(self, inputs: Any, state: Any) -> Any:
        joined, width = concat([inputs, state[1]], -1), 4 * self._channels
        logits = convolution(
            joined, get_variable("kernel", [*self._taps, static_width(joined), width], joined.dtype), "SAME"
        )
        if self._use_bias:
            logits = bias_add(logits, get_variable("biases", [width], joined.dtype, zeros_initializer()))
        c, h = _lstm_update(logits, state[0], self._forget_bias, tanh)
        h = concat([h, inputs], -1) if self._skipped else h
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    """An LSTM cell whose gates are convolutions over one spatial axis."""

    def __init__(self, name: Any = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    """An LSTM cell whose gates are convolutions over two spatial axes."""

    def __init__(self, name: Any = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    """An LSTM cell whose gates are convolutions over three spatial axes."""

    def __init__(self, name: Any = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(3, name=name, **kwargs)


class PhasedLSTMCell(MemoryCell):
    """Takes pairs of a time and features. Each unit changes only in its own phase of a period (Neil et al., 2016)."""

    def __init__(
        self,
        num_units: Any,
        use_peepholes: bool = False,
        leak: float = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, reuse=reuse)
        self.input_spec, self._use_peepholes, self._leak = None, use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._log_periods = random_uniform_initializer(math.log(period_init_min), math.log(period_init_max))

    def _openness(self, time: Tensor) -> Tensor:
        shape = [self._num_units]
        period = get_variable(
            "period", shape, initializer=lambda *args, **kwargs: exp(self._log_periods(*args, **kwargs))
        )
        phase = get_variable("phase", shape, initializer=random_uniform_initializer(0.0, period.initial_value))
        ratio = get_variable(
            "ratio_on", shape, initializer=constant_initializer(self._ratio_on), trainable=self._trainable_ratio_on
        )
        since, period = time - cast(phase, time.dtype), cast(period, time.dtype)
        place = cast((since - stop_gradient(floor(since / period) * period)) / period, ratio.dtype)
        return where_v2(place < ratio, 1 - abs(2 * place / ratio - 1), self._leak * place)

    def call(self, inputs: Any, state: Any) -> Any:
        def layer(scope: str, count: int, memory: Tensor | None = None) -> Tensor:
            with variable_scope(scope):
                peeped = [memory] if self._use_peepholes and memory is not None else []
                return linear([x, h, *peeped], count * self._num_units, True)

        (time, x), (c, h) = inputs, state
        admit, keep = split(sigmoid(layer("mask_gates", 2, c)), 2, 1)
        new_c = keep * c + admit * tanh(layer("new_input", 1))
        new_h = sigmoid(layer("output_gate", 1, new_c)) * tanh(new_c)
        share = self._openness(time)
        return self._result(c + share * (new_c - c), h + share * (new_h - h))
