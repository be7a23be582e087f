"""The cells of the recurrent layers: one step from an input and states to an output and the next states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.rnn.base import zero_state_tensors
from eddyflow.graph import nest
from eddyflow.keras.backend.numerics import dropout as dropped
from eddyflow.keras.backend.numerics import in_train_phase
from eddyflow.keras.engine.layer import Layer, call_signature
from eddyflow.keras.engine.nodes import as_own_layer
from eddyflow.keras.engine.shapes import as_shapes
from eddyflow.keras.layers.stock import StockLayer
from eddyflow.keras.serialization import Config, has_arg, serialize_keras_object


def zero_state(cell: Any, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
    """Zeros in the structure of `cell.state_size`, for a batch like `inputs` or else of this size and type."""
    if inputs is not None:
        batch_size, dtype = tf.shape(inputs)[0], inputs.dtype
    if batch_size is None or dtype is None:
        raise ValueError(f"batch_size and dtype cannot be None for an initial state: {batch_size}, {dtype}")
    return zero_state_tensors(cell.state_size, batch_size, dtype)


def initial_state_of(cell: Any, batch_size: Any, dtype: Any) -> Any:
    """What the cell starts from, or zeros if it does not say."""
    if getattr(cell, "get_initial_state", None) is None:
        return zero_state(cell, None, batch_size, dtype)
    return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)


def output_size_of(cell: Any) -> Any:
    """`output_size`, or else the size of the first state."""
    size = getattr(cell, "output_size", None)
    return nest.flatten(cell.state_size)[0] if size is None else size


def check_cell(cell: Any) -> None:
    """Raise a ValueError unless `cell` can be one."""
    for attribute in ("call", "state_size"):
        if not hasattr(cell, attribute):
            raise ValueError(f"A cell must have a `{attribute}` attribute. The RNN was passed: {cell}")


def run_cell(cell: Any, inputs: Any, states: Sequence[Any], **options: Any) -> tuple[Any, Any]:
    """One step of a cell of tf.keras or of tf.nn.rnn_cell. It is given those of `options` that it takes."""
    if isinstance(cell, tf.nn.rnn_cell.RNNCell):
        return cell(inputs, nest.pack_sequence_as(cell.state_size, nest.flatten(states)))
    signature = call_signature(cell.call)
    taken = {name: value for name, value in options.items() if value is not None and signature.takes(name)}
    return cell.call(inputs, states, **taken)


def build_cell(cell: Any, input_shape: Any, constant_shapes: Sequence[Any] = ()) -> None:
    """A cell of tf.nn.rnn_cell is left to build itself, in its own variable scope, when it is first called."""
    own = as_own_layer(cell)
    if isinstance(own, Layer) and not own.built:
        takes_constants = constant_shapes and has_arg(cell.call, "constants")
        own.build([input_shape, *constant_shapes] if takes_constants else input_shape)
        own.built = True


class AbstractRNNCell(Layer):
    """Subclasses define `state_size`, `output_size`, `build` and `call(inputs, states)`."""

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        """Zeros."""
        return zero_state(self, inputs, batch_size, dtype)


class DropoutRNNCellMixin:
    """Gives a cell the same dropout masks in every step of a sequence."""

    dropout: float
    recurrent_dropout: float

    def reset_dropout_mask(self) -> None:
        """Draw new masks for the inputs in the next step."""
        vars(self).pop("_dropout_mask", None)

    def reset_recurrent_dropout_mask(self) -> None:
        """Draw new masks for the state in the next step."""
        vars(self).pop("_recurrent_dropout_mask", None)

    def _masks(self, key: str, rate: float, like: Any, training: Any, count: int) -> Any:
        if not rate:
            return None
        masks, here = vars(self).get(key), tf.get_default_graph().building.block
        if masks is None or masks[0].op.block not in here.chain():
            ones = tf.ones_like(like)
            masks = vars(self)[key] = [
                in_train_phase(lambda: dropped(ones, rate), ones, training) for _ in range(count)
            ]
        return masks if count > 1 else masks[0]

    def get_dropout_mask_for_cell(self, inputs: Any, training: Any, count: int = 1) -> Any:
        """A mask like `inputs`, or a list of `count` of them. None without dropout."""
        return self._masks("_dropout_mask", self.dropout, inputs, training, count)

    def get_recurrent_dropout_mask_for_cell(self, inputs: Any, training: Any, count: int = 1) -> Any:
        """The same for the state."""
        return self._masks("_recurrent_dropout_mask", self.recurrent_dropout, inputs, training, count)


class GatedCell(DropoutRNNCellMixin, StockLayer):
    """Its kernels hold the columns of `_gate_count` gates side by side."""

    _gate_count = 1

    def _keep_cell(self, arguments: dict[str, Any]) -> None:
        rates = {name: min(1.0, max(0.0, arguments[name])) for name in ("dropout", "recurrent_dropout")}
        self._keep({**arguments, **rates})
        self.state_size: Any = self.units
        self.output_size: Any = self.units

    def _bias(self) -> Any:
        return self._weight("bias", [self.units * self._gate_count])

    def build(self, input_shape: Any) -> None:
        width = self.units * self._gate_count
        self.kernel = self._weight("kernel", [tf.TensorShape(input_shape).as_list()[-1], width])
        self.recurrent_kernel = self._weight("recurrent", [self.units, width], "recurrent_kernel")
        self.bias = self._bias() if self.use_bias else None
        self.built = True

    def _product(self, x: tf.Tensor, kernel: Any, masks: Any, multiply: Callable[..., Any] = tf.matmul) -> tf.Tensor:
        """`x` times all the gates' kernels. In implementation 1, each gate has a dropout mask of its own."""
        if masks is None:
            return multiply(x, kernel)
        if getattr(self, "implementation", 1) != 1 or self._gate_count == 1:
            return multiply(x * nest.flatten(masks)[0], kernel)
        parts = tf.split(kernel, len(masks), -1)
        return tf.concat([multiply(x * mask, part) for mask, part in zip(masks, parts)], self._channel_axis)

    _channel_axis = -1

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        """Zeros."""
        return zero_state(self, inputs, batch_size, dtype)


def _like(states: Any, state: tf.Tensor) -> Any:
    """A single state in a list, unless the caller gave it bare, as `tf.nn.dynamic_rnn` does."""
    return [state] if nest.is_nested(states) else state


class SimpleRNNCell(GatedCell):
    """`activation(inputs @ kernel + state @ recurrent_kernel + bias)`."""

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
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
        self._keep_cell(locals())

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[tf.Tensor, Any]:
        previous = nest.flatten(states)[0]
        masks = self.get_dropout_mask_for_cell(inputs, training)
        recurrent_masks = self.get_recurrent_dropout_mask_for_cell(previous, training)
        total = self._product(inputs, self.kernel, masks)
        total = total if self.bias is None else total + self.bias
        output = self.activation(total + self._product(previous, self.recurrent_kernel, recurrent_masks))
        return output, _like(states, output)


class GRUCell(GatedCell):
    """The GRU cell of Cho et al. (2014). With `reset_after`, it resets after the product, as cuDNN does."""

    _gate_count = 3

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "hard_sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        implementation: int = 1,
        reset_after: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep_cell(locals())

    def _bias(self) -> Any:
        return self._weight("bias", [2, 3 * self.units]) if self.reset_after else super()._bias()

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[tf.Tensor, Any]:
        previous, units = nest.flatten(states)[0], self.units
        masks = self.get_dropout_mask_for_cell(inputs, training, 3)
        recurrent_masks = self.get_recurrent_dropout_mask_for_cell(previous, training, 3)
        if recurrent_masks is not None and self.implementation != 1:
            previous, recurrent_masks = previous * recurrent_masks[0], None
        from_input = self._product(inputs, self.kernel, masks)
        if self.bias is not None:
            from_input += self.bias[0] if self.reset_after else self.bias
        if self.reset_after:
            from_state = self._product(previous, self.recurrent_kernel, recurrent_masks)
            from_state = from_state if self.bias is None else from_state + self.bias[1]
        else:
            gate_masks = recurrent_masks and recurrent_masks[:2]
            from_state = self._product(previous, self.recurrent_kernel[:, : 2 * units], gate_masks)
        update = self.recurrent_activation(from_input[:, :units] + from_state[:, :units])
        reset = self.recurrent_activation(from_input[:, units : 2 * units] + from_state[:, units : 2 * units])
        if self.reset_after:
            remembered = reset * from_state[:, 2 * units :]
        else:
            masked = previous if recurrent_masks is None else previous * recurrent_masks[2]
            remembered = tf.matmul(reset * masked, self.recurrent_kernel[:, 2 * units :])
        output = update * previous + (1 - update) * self.activation(from_input[:, 2 * units :] + remembered)
        return output, _like(states, output)


class LSTMGates(GatedCell):
    """The gates are input, forget, candidate and output. The states are the output and the memory."""

    _gate_count = 4

    def _gate_bias(self, size: int) -> Any:
        def with_forget_ones(shape: Any, dtype: Any = None) -> tf.Tensor:
            del shape  # It is known.
            first, last = (tf.cast(self.bias_initializer((count * size,)), dtype) for count in (1, 2))
            return tf.concat([first, tf.ones([size], dtype), last], 0)

        initializer = with_forget_ones if self.unit_forget_bias else self.bias_initializer
        return self._weight("bias", [4 * size], initializer=initializer)

    def _gated(self, totals: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        admit, keep, candidate, show = tf.split(totals, 4, self._channel_axis)
        gate = self.recurrent_activation
        memory = gate(keep) * memory + gate(admit) * self.activation(candidate)
        output = gate(show) * self.activation(memory)
        return output, [output, memory]


class LSTMCell(LSTMGates):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    def __init__(
        self,
        units: int,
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
        implementation: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._keep_cell(locals())
        self.state_size = [units, units]

    def _bias(self) -> Any:
        return self._gate_bias(self.units)

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[tf.Tensor, list[tf.Tensor]]:
        previous, memory = states
        masks = self.get_dropout_mask_for_cell(inputs, training, 4)
        recurrent_masks = self.get_recurrent_dropout_mask_for_cell(previous, training, 4)
        totals = self._product(inputs, self.kernel, masks) + self._product(
            previous, self.recurrent_kernel, recurrent_masks
        )
        return self._gated(totals if self.bias is None else totals + self.bias, memory)


class PeepholeLSTMCell(LSTMCell):
    """An LSTM whose gates also see the memory (Gers et al., 2002)."""

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        for gate in ("input", "forget", "output"):
            name = f"{gate}_gate_peephole_weights"
            setattr(self, name, self.add_weight(name, [self.units], initializer=self.kernel_initializer))

    def _gated(self, totals: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        admit, keep, candidate, show = tf.split(totals, 4, -1)
        admit = self.recurrent_activation(admit + self.input_gate_peephole_weights * memory)
        keep = self.recurrent_activation(keep + self.forget_gate_peephole_weights * memory)
        memory = keep * memory + admit * self.activation(candidate)
        output = self.recurrent_activation(show + self.output_gate_peephole_weights * memory) * self.activation(memory)
        return output, [output, memory]


class StackedRNNCells(Layer):
    """Several cells as one, each of which takes the output of the one before."""

    def __init__(self, cells: Sequence[Any], reverse_state_order: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for cell in cells:
            check_cell(cell)
        self.cells, self.reverse_state_order = list(cells), reverse_state_order

    def _in_state_order(self, items: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(reversed(items) if self.reverse_state_order else items)

    @property
    def state_size(self) -> tuple[Any, ...]:
        return self._in_state_order([cell.state_size for cell in self.cells])

    @property
    def output_size(self) -> Any:
        return output_size_of(self.cells[-1])

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> tuple[Any, ...]:
        """Each cell's."""
        if inputs is not None:
            batch_size, dtype = tf.shape(inputs)[0], inputs.dtype
        return self._in_state_order([initial_state_of(cell, batch_size, dtype) for cell in self.cells])

    def build(self, input_shape: Any) -> None:
        shapes = as_shapes(input_shape)
        shape, *constant_shapes = shapes if isinstance(shapes, list) else [shapes]
        for cell in self.cells:
            self._share_dtype_with(cell)
            build_cell(cell, shape, constant_shapes)
            shape = shape[:1].concatenate(output_size_of(cell))
        self.built = True

    def call(self, inputs: Any, states: Any, constants: Any = None, training: Any = None) -> tuple[Any, Any]:
        by_cell = self._in_state_order(nest.pack_sequence_as(self.state_size, nest.flatten(states)))
        new_states = []
        for cell, own in zip(self.cells, by_cell):
            own = own if nest.is_nested(own) else [own]
            inputs, own = run_cell(cell, inputs, own, constants=constants, training=training)
            new_states.append(own)
        return inputs, nest.pack_sequence_as(self.state_size, nest.flatten(self._in_state_order(new_states)))

    def get_config(self) -> Config:
        order = {"reverse_state_order": True} if self.reverse_state_order else {}
        return {**super().get_config(), "cells": [serialize_keras_object(cell) for cell in self.cells], **order}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> StackedRNNCells:
        cells = [tf.keras.layers.deserialize(cell, custom_objects) for cell in config["cells"]]
        return cls(**{**config, "cells": cells})
