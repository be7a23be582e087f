"""Cells that add projections, embeddings, attention or a highway around another cell."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.array.arrays import concat, reshape, split
from eddyflow.api.layers.core import last_axis_product
from eddyflow.api.nn.activations import softmax, xw_plus_b
from eddyflow.api.nn.embeddings import embedding_lookup
from eddyflow.api.numerical.math import sigmoid, tanh
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.api.rnn.base import RNNCell, linear, static_width
from eddyflow.api.rnn.wrappers import Wrapper
from eddyflow.api.state.initializers import Constant as constant_initializer
from eddyflow.api.state.initializers import RandomUniform as random_uniform_initializer
from eddyflow.api.state.variable_scope import get_variable, get_variable_scope, variable_scope
from eddyflow.graph import Tensor, nest
from eddyflow.ops import convert


class Linear:
    """`linear` as an object: the variables are made once, and each call multiplies."""

    def __init__(
        self,
        args: Any,
        output_size: Any,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        self._scope, self._settings = get_variable_scope(), (output_size, build_bias)
        linear(args, output_size, build_bias, bias_initializer, kernel_initializer)

    def __call__(self, args: Any) -> Tensor:
        with variable_scope(self._scope, reuse=True, auxiliary_name_scope=False):
            return linear(args, *self._settings)


class OutputProjectionWrapper(Wrapper):
    """A cell that puts a learned linear map after another cell."""

    def __init__(self, cell: Any, output_size: Any, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, _reuse=reuse)
        if output_size < 1:
            raise ValueError(f"Parameter output_size must be > 0: {output_size}.")
        self._output_size, self._activation = output_size, activation or convert

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self._cell(inputs, state)
        return self._activation(linear(output, self._output_size, True)), state


class InputProjectionWrapper(Wrapper):
    """A cell that puts a learned linear map before another cell."""

    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: Any = None, reuse: Any = None
    ) -> None:
        del input_size  # The inputs give their own size.
        super().__init__(cell, _reuse=reuse)
        self._num_proj, self._activation = num_proj, activation or convert

    def call(self, inputs: Any, state: Any) -> Any:
        return self._cell(self._activation(linear(inputs, self._num_proj, True)), state)


class EmbeddingWrapper(Wrapper):
    """A cell that looks up a learned embedding of each id and passes it to another cell."""

    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if embedding_classes <= 0 or embedding_size <= 0:
            raise ValueError(f"An embedding needs positive sizes, not {embedding_classes}, {embedding_size}.")
        self._shape, self._initializer = [embedding_classes, embedding_size], initializer

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        table = get_variable(
            "embedding",
            self._shape,
            nest.flatten(state)[0].dtype,
            self._initializer or get_variable_scope().initializer or unit_variance,
        )
        return self._cell(embedding_lookup(table, reshape(inputs, [-1])), state)


class CompiledWrapper(Wrapper):
    """Adds nothing, since every cell is compiled."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        del compile_stateful  # Everything is compiled.
        super().__init__(cell)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        return self._cell(inputs, state, scope=scope)


class HighwayWrapper(Wrapper):
    """A gated mix of the cell's input and output (Srivastava et al., 2015)."""

    def __init__(self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0) -> None:
        super().__init__(cell)
        self._coupled, self._carry_bias = couple_carry_transform_gates, carry_bias_init

    def _mixed(self, x: Tensor, y: Tensor) -> Tensor:
        def gate(name: str, start: float) -> Tensor:
            width = static_width(x)
            return sigmoid(
                xw_plus_b(
                    x,
                    get_variable(f"{name}_w", [width, width], x.dtype),
                    get_variable(f"{name}_b", [width], x.dtype, constant_initializer(start)),
                )
            )

        x.shape.assert_is_compatible_with(y.shape)
        carry = gate("carry", self._carry_bias)
        return x * carry + y * (1 - carry if self._coupled else gate("transform", -self._carry_bias))

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._cell(inputs, state, scope=scope)
        return nest.map_structure(self._mixed, inputs, outputs), state


def additive_read(memory: Tensor, keys: Tensor, query: Any, vector: Any) -> Tensor:
    """The rows of `memory` [batch, time, size], weighted by how well their `keys` suit a projection of `query`."""
    projected = linear(nest.flatten(query), static_width(keys), True)
    weights = softmax(reduce_sum(vector * tanh(keys + projected[:, None]), 2))
    return reduce_sum(weights[:, :, None] * memory, 1)


class AttentionCellWrapper(Wrapper):
    """Attends to its own last `attn_length` outputs. The state is the cell's, the last read, and those outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if attn_length <= 0 or (nest.is_nested(cell.state_size) and not state_is_tuple):
            raise ValueError("attn_length must be positive, and a cell with a tuple of states needs state_is_tuple")
        self._length, self._size = attn_length, attn_size or cell.output_size
        self._key_size, self._input_size, self._state_is_tuple = attn_vec_size or self._size, input_size, state_is_tuple
        self._sizes = (cell.state_size, self._size, self._size * attn_length)

    zero_state = RNNCell.zero_state

    @property
    def state_size(self) -> Any:
        return self._sizes if self._state_is_tuple else sum(self._sizes)

    @property
    def output_size(self) -> Any:
        return self._size

    def call(self, inputs: Any, state: Any) -> Any:
        state, read, window = state if self._state_is_tuple else split(state, list(self._sizes), 1)
        output, state = self._cell(linear([inputs, read], self._input_size or static_width(inputs), True), state)
        with variable_scope("attention"):
            kernel = get_variable("attn_w", [1, 1, self._size, self._key_size], window.dtype)
            vector = get_variable("attn_v", [self._key_size], window.dtype)
            memory = reshape(window, [-1, self._length, self._size])
            read = additive_read(memory, last_axis_product(memory, kernel[0, 0]), state, vector)
        with variable_scope("attn_output_projection"):
            output = linear([output, read], self._size, True)
        parts = (state, read, concat([window[:, self._size :], output], 1))
        return output, parts if self._state_is_tuple else concat(parts, 1)
