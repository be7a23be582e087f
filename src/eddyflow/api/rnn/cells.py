"""The standard cells. Their variable names and gate orders are those of TensorFlow's checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.array.arrays import concat, split
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import bias_add
from eddyflow.api.numerical.clipping import clip_by_value
from eddyflow.api.numerical.math import sigmoid
from eddyflow.api.rnn.base import LayerRNNCell, MemoryCell, RNNCell, SizedCell, static_width
from eddyflow.api.state.partitioned import fixed_size_partitioner
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.graph import Tensor, name_scope, nest


def affine(parts: Sequence[Any], kernel: Any, bias: Any) -> Tensor:
    return bias_add(matmul(concat(list(parts), 1), kernel), bias)


def clipped(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


class BasicRNNCell(SizedCell, LayerRNNCell):
    """A cell whose output and new state are both `activation([inputs, state] @ kernel + bias)`."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [static_width(inputs_shape) + self._num_units, self._num_units])
        self._bias = self.add_weight("bias", [self._num_units], initializer="zeros")
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(affine([inputs, state], self._kernel, self._bias))
        return output, output


class GRUCell(SizedCell, LayerRNNCell):
    """The gates are in the order reset, update."""

    _weight_names = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")

    def __init__(
        self,
        num_units: Any,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def _pair(self, names: Sequence[str], rows: int, columns: int, bias: str) -> tuple[Any, Any]:
        return (
            self.add_weight(names[0], [rows, columns], initializer=self._kernel_initializer),
            self.add_weight(names[1], [columns], initializer=self._bias_initializer or bias),
        )

    def build(self, inputs_shape: Any) -> None:
        units, names = self._num_units, self._weight_names
        rows = static_width(inputs_shape) + units
        self._gate_kernel, self._gate_bias = self._pair(names[:2], rows, 2 * units, "ones")
        self._candidate_kernel, self._candidate_bias = self._pair(names[2:], rows, units, "zeros")
        self.built = True

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Tensor:
        return affine([inputs, reset * state], self._candidate_kernel, self._candidate_bias)

    def call(self, inputs: Any, state: Any) -> Any:
        reset, update = split(sigmoid(affine([inputs, state], self._gate_kernel, self._gate_bias)), 2, 1)
        output = update * state + (1 - update) * self._activation(self._candidate(inputs, state, reset))
        return output, output


class LSTMCell(MemoryCell, LayerRNNCell):
    """The gates are in the order input, candidate, forget, output."""

    _peephole_order = "fio"  # The order in which their variables are made.

    def __init__(
        self,
        num_units: Any,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: Any = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip, self._forget_bias = num_proj, proj_clip, forget_bias
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._state_is_tuple = state_is_tuple

    def _matrix(self, name: str, shape: list[int], shards: int | None = None) -> Any:
        return self.add_weight(
            name,
            shape,
            initializer=self._initializer,
            partitioner=None if shards is None else fixed_size_partitioner(shards),
        )

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel = self._matrix(
            "kernel", [static_width(inputs_shape) + self.output_size, 4 * units], self._num_unit_shards
        )
        self._bias = self.add_weight("bias", [4 * units], initializer="zeros")
        self._peepholes = {
            gate: self._matrix(f"w_{gate}_diag", [units]) for gate in self._peephole_order if self._use_peepholes
        }
        if self._num_proj:
            self._proj_kernel = self._matrix("projection/kernel", [units, self._num_proj], self._num_proj_shards)
        self.built = True

    def _limited(self, memory: Tensor) -> Tensor:
        return clipped(memory, self._cell_clip)

    def call(self, inputs: Any, state: Any) -> Any:
        def gate(name: str, logits: Tensor, memory: Tensor) -> Tensor:
            return sigmoid(logits + memory * self._peepholes[name] if self._peepholes else logits)

        c, h = self._parts(state)
        i, j, f, o = split(affine([inputs, h], self._kernel, self._bias), 4, 1)
        c = self._limited(gate("f", f + self._forget_bias, c) * c + gate("i", i, c) * self._activation(j))
        h = gate("o", o, c) * self._activation(c)
        if self._num_proj:
            h = clipped(matmul(h, self._proj_kernel), self._proj_clip)
        return self._result(c, h)


class BasicLSTMCell(LSTMCell):
    """An LSTM cell without peepholes, clipping or projection."""

    def __init__(
        self,
        num_units: Any,
        forget_bias: Any = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            num_units,
            forget_bias=forget_bias,
            state_is_tuple=state_is_tuple,
            activation=activation,
            reuse=reuse,
            name=name,
            dtype=dtype,
            **kwargs,
        )


class MultiRNNCell(RNNCell):
    """Cells on top of each other."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("MultiRNNCell got no cells.")
        if not nest.is_nested(cells):
            raise TypeError(f"MultiRNNCell takes its cells in a list or a tuple, not as {cells}.")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("A cell's state is a tuple, which needs `state_is_tuple=True` here too.")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    def _sublayers(self) -> Sequence[Any]:
        return self._cells

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with name_scope(None, type(self).__name__ + "ZeroState", [batch_size]):
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = split(state, [cell.state_size for cell in self._cells], 1)
        elif not nest.is_nested(state):
            raise ValueError(
                f"The state needs a tuple with an entry for each of the {len(self._cells)} cells, but is {state}"
            )
        states = []
        for level, cell in enumerate(self._cells):
            with variable_scope(f"cell_{level}"):
                inputs, following = cell(inputs, state[level])
            states.append(following)
        return inputs, tuple(states) if self._state_is_tuple else concat(states, 1)
