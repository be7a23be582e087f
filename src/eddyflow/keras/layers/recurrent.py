"""The layers that run a cell along a sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.layers.input_spec import InputSpec
from eddyflow.graph import nest
from eddyflow.keras.backend import recurrence, sessions, tensors
from eddyflow.keras.engine.layer import Layer, call_signature
from eddyflow.keras.engine.nodes import history_of
from eddyflow.keras.engine.op_layers import connect_plain_ops
from eddyflow.keras.engine.shapes import as_shapes
from eddyflow.keras.layers import cells
from eddyflow.keras.layers.stock import serialized, settings_in
from eddyflow.keras.serialization import Config, serialize_keras_object

_OWN_SETTINGS = ("return_sequences", "return_state", "go_backwards", "stateful", "unroll")


def _as_list(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return value
    return list(value) if isinstance(value, tuple) else [value]


def split_inputs(inputs: Any, initial_state: Any, constants: Any, num_constants: int | None) -> tuple[Any, Any, Any]:
    """The sequence, the states and the constants, of which the last two may come in a list after the first."""
    if isinstance(inputs, list) and initial_state is None and constants is None:
        inputs, *others = inputs
        count = len(others) - (num_constants or 0)
        initial_state, constants = others[:count] or None, others[count:] or None
    return inputs, _as_list(initial_state), _as_list(constants)


class TakesStates(Layer):
    """Its `initial_state` and `constants` become inputs if they are Keras tensors, which is how files hold them."""

    _num_constants: int | None = None

    def __call__(self, inputs: Any, initial_state: Any = None, constants: Any = None, **kwargs: Any) -> Any:
        inputs, initial_state, constants = split_inputs(inputs, initial_state, constants, self._num_constants)
        if constants is not None:
            self._num_constants = len(constants)
            vars(self)["_constant_shapes"] = [
                tf.TensorShape(np.shape(x) if isinstance(x, np.ndarray) else x.shape) for x in constants
            ]
        if initial_state is not None:
            self._check_states(nest.flatten(initial_state))
        others = [*nest.flatten(initial_state or []), *(constants or [])]
        connect_plain_ops(others, {})
        if others and all(map(history_of, others)):
            return super().__call__([inputs, *others], **kwargs)
        given = {name: value for name, value in (("initial_state", initial_state), ("constants", constants)) if value}
        return super().__call__(inputs, **given, **kwargs)

    _constant_shapes: Sequence[tf.TensorShape] = ()

    def _check_states(self, states: list[Any]) -> None:
        """Raise a ValueError if these cannot be the initial states."""


class RNN(TakesStates):
    """Runs a cell, or a list of them stacked, along the time axis. It also takes the cells of `tf.nn.rnn_cell`."""

    _untracked = Layer._untracked | {"_states"}
    supports_masking = True

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        time_major: bool = False,
        zero_output_for_mask: bool = False,
        **kwargs: Any,
    ) -> None:
        cell = cells.StackedRNNCells(cell) if isinstance(cell, (list, tuple)) else cell
        cells.check_cell(cell)
        if "input_dim" in kwargs or "input_length" in kwargs:
            kwargs.setdefault("input_shape", (kwargs.pop("input_length", None), kwargs.pop("input_dim", None)))
        super().__init__(**kwargs)
        self.cell, self.return_sequences, self.return_state = cell, return_sequences, return_state
        self.go_backwards, self.stateful, self.unroll = go_backwards, stateful, unroll
        self.time_major, self.zero_output_for_mask = time_major, zero_output_for_mask
        self._states: Any = None

    @property
    def states(self) -> list[Any]:
        """The variables that carry a stateful layer's states from batch to batch."""
        return self._states or [None] * len(self._state_shapes())

    @states.setter
    def states(self, value: Any) -> None:
        self._states = value

    def _state_shapes(self) -> list[tf.TensorShape]:
        return [tf.TensorShape(size) for size in nest.flatten(self.cell.state_size)]

    def _check_states(self, states: list[Any]) -> None:
        shapes = self._state_shapes()
        if len(states) != len(shapes):
            raise ValueError(f"Got {len(states)} initial states for the layer's {len(shapes)} states.")
        for state, shape in zip(states, shapes):
            if not shape.is_compatible_with(tf.TensorShape(state.shape)[1:]):
                raise ValueError(
                    f"An initial state of shape {state.shape} does not fit the cell, whose `state_size` is "
                    f"{self.cell.state_size}."
                )

    def _batch_and_steps(self, shape: tf.TensorShape) -> tuple[Any, Any]:
        first, second = shape.as_list()[:2]
        return (second, first) if self.time_major else (first, second)

    def build(self, input_shape: Any) -> None:
        shapes = as_shapes(input_shape)
        sequences = shapes[0] if isinstance(shapes, list) else shapes
        self._batch_size = self._batch_and_steps(nest.flatten(sequences)[0].with_rank_at_least(2))[0]
        step = nest.map_structure(lambda shape: tf.TensorShape([self._batch_size]).concatenate(shape[2:]), sequences)
        self._share_dtype_with(self.cell)
        cells.build_cell(self.cell, step, self._constant_shapes)
        if isinstance(sequences, tf.TensorShape):
            self.input_spec = [InputSpec(shape=[None, None, *sequences[2:].as_list()])]
        if self.stateful and self._states is None:
            self._make_states()
        self.built = True

    def _make_states(self) -> None:
        if getattr(self, "_batch_size", None) is None:
            raise ValueError(
                "A stateful RNN needs a static batch size. Set it with `batch_input_shape` on a Sequential "
                "model's first layer, or with `batch_shape` on a functional model's Input."
            )
        shapes = [[self._batch_size, *shape.as_list()] for shape in self._state_shapes()]
        self._states = [tensors.zeros(shape, self._weight_dtype()) for shape in shapes]

    def reset_states(self, states: Any = None) -> None:
        """Give a stateful layer's states these values, or zeros."""
        if not self.stateful:
            raise AttributeError("Layer must be stateful.")
        if self._states is None:
            self._make_states()
        zeros = [np.zeros(state.shape.as_list()) for state in self._states]
        values = zeros if states is None else nest.flatten(states)
        if len(values) != len(zeros):
            raise ValueError(f"Layer {self.name} expects {len(zeros)} states, but it received {len(values)} values.")
        for position, (value, like) in enumerate(zip(values, zeros)):
            if np.shape(value) != like.shape:
                raise ValueError(
                    f"Layer {self.name} keeps state {position} in shape {like.shape}, which a value of shape "
                    f"{np.shape(value)} does not fit."
                )
        sessions.batch_set_value(zip(self._states, values))

    def get_initial_state(self, inputs: Any) -> list[Any]:
        """The cell's initial states for a batch of sequences."""
        first = nest.flatten(inputs)[0]
        axis = 1 if self.time_major else 0
        batch_size = first.shape.as_list()[axis] or tf.shape(first)[axis]
        dtype = first.dtype if first.dtype.is_floating else self._weight_dtype()
        return _as_list(cells.initial_state_of(self.cell, batch_size, dtype))

    def _reset_dropout(self) -> None:
        for cell in self._family():
            if isinstance(cell, cells.DropoutRNNCellMixin):
                cell.reset_dropout_mask()
                cell.reset_recurrent_dropout_mask()

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None, constants: Any = None
    ) -> Any:
        inputs, initial_state, constants = split_inputs(inputs, initial_state, constants, self._num_constants)
        if initial_state is None:
            initial_state = self._states if self.stateful else self.get_initial_state(inputs)
        if constants and not call_signature(self.cell.call).takes("constants"):
            raise ValueError("RNN cell does not support constants")
        if self.unroll and self._batch_and_steps(nest.flatten(inputs)[0].shape)[1] is None:
            raise ValueError("`unroll=True` needs a static number of time steps. Give the input's full shape.")
        sizes = _as_list(self.cell.state_size)

        def step(step_inputs: Any, states: Any) -> tuple[Any, Any]:
            nested = tuple(nest.pack_sequence_as(sizes, states))
            return cells.run_cell(self.cell, step_inputs, nested, constants=constants, training=training)

        self._reset_dropout()
        last, sequence, states = recurrence.rnn(
            step,
            inputs,
            [tf.identity(state) for state in nest.flatten(initial_state)],
            self.go_backwards,
            nest.flatten(mask)[0],
            unroll=self.unroll,
            time_major=self.time_major,
            zero_output_for_mask=self.zero_output_for_mask,
        )
        self._reset_dropout()
        if self.stateful:
            self.add_update([tf.assign(variable, state) for variable, state in zip(self._states, states)])
        output = sequence if self.return_sequences else last
        return [output, *nest.pack_sequence_as(sizes, states)] if self.return_state else output

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del inputs  # The mask of the sequence is enough.
        output_mask = nest.flatten(mask)[0] if self.return_sequences else None
        return [output_mask, *[None] * len(self._state_shapes())] if self.return_state else output_mask

    def compute_output_shape(self, input_shape: Any) -> Any:
        shape = nest.flatten(as_shapes(input_shape))[0]
        batch = tf.TensorShape([self._batch_and_steps(shape)[0]])
        leading = shape[:2] if self.return_sequences else batch
        output = nest.map_structure(leading.concatenate, cells.output_size_of(self.cell))
        return [output, *map(batch.concatenate, self._state_shapes())] if self.return_state else output

    def _cell_config(self) -> Config:
        return {"cell": serialize_keras_object(self.cell)}

    def get_config(self) -> Config:
        config = {**super().get_config(), **{name: getattr(self, name) for name in (*_OWN_SETTINGS, "time_major")}}
        if self._num_constants:
            config["num_constants"] = self._num_constants
        if self.zero_output_for_mask:
            config["zero_output_for_mask"] = True
        return {**config, **self._cell_config()}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        config = dict(config)
        num_constants = config.pop("num_constants", None)
        if isinstance(config.get("cell"), dict):
            config["cell"] = tf.keras.layers.deserialize(config["cell"], custom_objects)
        layer = cls(**config)
        layer._num_constants = num_constants
        return layer


class RNNWithOwnCell(RNN):
    """Takes its cell's arguments, and shows them as attributes and in its configuration."""

    def _init_with_cell(self, kind: type[Layer], arguments: dict[str, Any]) -> None:
        kwargs, settings = arguments["kwargs"], settings_in(arguments)
        own = {name: settings.pop(name) for name in (*_OWN_SETTINGS, "activity_regularizer") if name in settings}
        RNN.__init__(self, kind(**settings, dtype=kwargs.get("dtype")), **own, **kwargs)
        self.input_spec = [InputSpec(ndim=self._input_rank)]

    _input_rank = 3

    def __getattr__(self, name: str) -> Any:
        cell = vars(self).get("cell")
        if cell is None or name not in cell._setting_names:
            return object.__getattribute__(self, name)  # For its error, which may be a property's own.
        return getattr(cell, name)

    def _cell_config(self) -> Config:
        names = (*self.cell._setting_names, "activity_regularizer")
        return {name: serialized(name, getattr(self, name)) for name in names}


class SimpleRNN(RNNWithOwnCell):
    """A `SimpleRNNCell` along a sequence."""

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
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.pop("implementation", None)  # There is only one.
        self._init_with_cell(cells.SimpleRNNCell, locals())


class GRU(RNNWithOwnCell):
    """A `GRUCell` along a sequence."""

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
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        implementation: int = 1,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        reset_after: bool = False,
        **kwargs: Any,
    ) -> None:
        implementation = implementation or 1
        self._init_with_cell(cells.GRUCell, locals())


class LSTM(RNNWithOwnCell):
    """An `LSTMCell` along a sequence."""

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
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        implementation: int = 1,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        **kwargs: Any,
    ) -> None:
        implementation = implementation or 1
        self._init_with_cell(cells.LSTMCell, locals())
