"""Cells that normalize, group or trim the parts of an LSTM, with the variable names that TensorFlow gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.array.arrays import concat, split
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import bias_add, relu
from eddyflow.api.numerical.clipping import l2_normalize
from eddyflow.api.numerical.math import sigmoid, tanh
from eddyflow.api.rnn.base import LayerRNNCell, MemoryCell, SizedCell, linear, static_width
from eddyflow.api.rnn.cells import clipped
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_variable, get_variable_scope, variable_scope
from eddyflow.contrib.rnn.cells import layer_normalized
from eddyflow.graph import Tensor


class _FullLSTM(MemoryCell):
    """Has the options of LSTMCell. Subclasses change its products, or normalize its gates."""

    def __init__(
        self,
        num_units: Any,
        use_peepholes: bool,
        cell_clip: Any,
        initializer: Any,
        num_proj: int | None,
        proj_clip: Any,
        forget_bias: float,
        activation: Any,
        reuse: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip, self._forget_bias = num_proj, proj_clip, forget_bias

    def _product(self, parts: Sequence[Tensor], width: int) -> Tensor:
        return linear(parts, width, False)

    def _gates(self, logits: Tensor, bias: Any) -> Sequence[Tensor]:
        return split(bias_add(logits, bias), 4, 1)

    def _memory(self, c: Tensor) -> Tensor:
        return c

    def _step(self, inputs: Tensor, state: Any) -> Any:
        def gate(name: str, logits: Tensor, memory: Tensor) -> Tensor:
            return sigmoid(logits + peepholes[name] * memory if peepholes else logits)

        (c, h), units, dtype = state, self._num_units, inputs.dtype
        i, j, f, o = self._gates(
            self._product([inputs, h], 4 * units), get_variable("bias", [4 * units], dtype, Zeros())
        )
        peepholes = {name: get_variable(f"w_{name}_diag", [units], dtype) for name in "fio" if self._use_peepholes}
        c = gate("f", f + self._forget_bias, c) * c + gate("i", i, c) * self._activation(j)
        c = clipped(self._memory(c), self._cell_clip)
        h = gate("o", o, c) * self._activation(c)
        if self._num_proj:
            with variable_scope("projection"):
                h = clipped(self._product([h], self._num_proj), self._proj_clip)
        return self._result(c, h)


class LayerNormLSTMCell(_FullLSTM):
    """An LSTMCell that can normalize its gates and its memory (Ba et al., 2016)."""

    def __init__(
        self,
        num_units: Any,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        forget_bias: float = 1.0,
        activation: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(
            num_units, use_peepholes, cell_clip, initializer, num_proj, proj_clip, forget_bias, activation, reuse
        )
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    def _normalized(self, x: Tensor, scope: str) -> Tensor:
        return layer_normalized(x, scope, self._norm_gain, self._norm_shift)

    def _gates(self, logits: Tensor, bias: Any) -> Sequence[Tensor]:
        if not self._layer_norm:
            return super()._gates(logits, bias)
        return list(map(self._normalized, split(logits, 4, 1), ("input", "transform", "forget", "output")))

    def _memory(self, c: Tensor) -> Tensor:
        return self._normalized(c, "state") if self._layer_norm else c

    def call(self, inputs: Any, state: Any) -> Any:
        with variable_scope(get_variable_scope(), initializer=self._initializer):
            return self._step(inputs, state)


class WeightNormLSTMCell(_FullLSTM):
    """An LSTMCell whose weights are each a direction and a length (Salimans and Kingma, 2016)."""

    def __init__(
        self,
        num_units: Any,
        norm: bool = True,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        forget_bias: float = 1,
        activation: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(
            num_units, use_peepholes, cell_clip, initializer, num_proj, proj_clip, forget_bias, activation, reuse
        )
        self._norm, self._base_name = norm, "wn_lstm_cell"

    def _product(self, parts: Sequence[Tensor], width: int) -> Tensor:
        if not self._norm:
            return super()._product(parts, width)
        sizes, dtype = list(map(static_width, parts)), parts[0].dtype
        blocks = split(get_variable("kernel", [sum(sizes), width], dtype), sizes)
        scaled = [l2_normalize(block, 0) * get_variable(f"norm_{k}", [width], dtype) for k, block in enumerate(blocks)]
        return matmul(concat(list(parts), 1), concat(scaled, 0))

    def call(self, inputs: Any, state: Any) -> Any:
        with variable_scope("wn_lstm_cell", initializer=self._initializer):
            return self._step(inputs, state)


class GLSTMCell(MemoryCell):
    """An LSTM whose inputs and outputs are in groups that each have their own weights (Kuchaiev and Ginsburg, 2017)."""

    def __init__(
        self,
        num_units: Any,
        initializer: Any = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._num_proj, self._forget_bias = initializer, num_proj, forget_bias
        self._number_of_groups = number_of_groups
        self._require_whole_groups("num_units", num_units)
        self._require_whole_groups("num_proj", num_proj or 0)

    def _require_whole_groups(self, label: str, size: int) -> None:
        if size % self._number_of_groups:
            raise ValueError(f"{label} ({size}) must be divisible by number_of_groups ({self._number_of_groups})")

    def call(self, inputs: Any, state: Any) -> Any:
        (c, h), count, groups = state, self._number_of_groups, []
        self._require_whole_groups("input size", static_width(inputs))
        with variable_scope(get_variable_scope(), initializer=self._initializer):
            for number, parts in enumerate(zip(split(inputs, count, 1), split(h, count, 1))):
                with variable_scope(f"group{number}"):
                    groups.append(split(linear(parts, 4 * self._num_units // count, False), 4, 1))
        i, j, f, o = (
            bias_add(concat(parts, 1), get_variable(f"bias_{name}", [self._num_units], inputs.dtype, Zeros()))
            for name, parts in zip("ijfo", zip(*groups))
        )
        c = sigmoid(f + self._forget_bias) * c + sigmoid(i) * tanh(j)
        h = sigmoid(o) * self._activation(c)
        if self._num_proj:
            with variable_scope("projection"):
                h = linear(h, self._num_proj, False)
        return self._result(c, h)


class IntersectionRNNCell(SizedCell):
    """Gates both its state, along time, and its input, along depth (Collins et al., 2017)."""

    def __init__(
        self,
        num_units: Any,
        num_in_proj: int | None = None,
        initializer: Any = None,
        forget_bias: float = 1.0,
        y_activation: Any = relu,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, y_activation, reuse)
        self._num_in_proj, self._initializer, self._forget_bias = num_in_proj, initializer, forget_bias

    def call(self, inputs: Any, state: Any) -> Any:
        with variable_scope(get_variable_scope(), initializer=self._initializer):
            if static_width(inputs) != self._num_units:
                if not self._num_in_proj:
                    raise ValueError(f"The input must have {self._num_units} units, unless num_in_proj is set")
                with variable_scope("in_projection"):
                    inputs = linear(inputs, self._num_units, True)
            keep, new_state, carry, new_output = split(linear([inputs, state], 4 * self._num_units, True), 4, 1)
        keep, carry = sigmoid(keep + self._forget_bias), sigmoid(carry + self._forget_bias)
        return carry * inputs + (1 - carry) * self._activation(new_output), keep * state + (1 - keep) * tanh(new_state)


class _Trimmed(SizedCell, LayerRNNCell):
    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "ones",
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, activation, name=name, dtype=dtype, **kwargs)
        self._units, self._kernel_initializer, self._bias_initializer = units, kernel_initializer, bias_initializer


class MinimalRNNCell(_Trimmed):
    """One gate mixes the state with an encoding of the input (Chen, 2017)."""

    def build(self, inputs_shape: Any) -> None:
        rows = static_width(inputs_shape) + 2 * self._units
        self.kernel = self.add_weight("kernel", [rows, self._units], initializer=self._kernel_initializer)
        self.bias = self.add_weight("bias", [self._units], initializer=self._bias_initializer)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        encoder, gate = split(self.kernel, [static_width(inputs), 2 * self._units])
        encoded = self._activation(matmul(inputs, encoder))
        keep = sigmoid(bias_add(matmul(concat([encoded, state], 1), gate), self.bias))
        output = keep * state + (1 - keep) * encoded
        return output, output


class CFNCell(_Trimmed):
    """The chaos-free network, whose state decays to zero without input (Laurent and von Brecht, 2016)."""

    def build(self, inputs_shape: Any) -> None:
        units, initializer = self._units, self._kernel_initializer
        self.kernel = self.add_weight("kernel", [static_width(inputs_shape), 3 * units], initializer=initializer)
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [units, 2 * units], initializer=initializer)
        self.bias = self.add_weight("bias", [2 * units], initializer=self._bias_initializer)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        gates, encoded = split(matmul(inputs, self.kernel), [2 * self._units, self._units], 1)
        keep, block = split(sigmoid(bias_add(gates + matmul(state, self.recurrent_kernel), self.bias)), 2, 1)
        output = keep * self._activation(state) + (1 - block) * self._activation(encoded)
        return output, output
