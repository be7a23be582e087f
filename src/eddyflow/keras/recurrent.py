"""What tf.keras adds to Keras's recurrent layers and cells. Each class here comes first in an adapted one's bases."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import keras

import eddyflow.v1 as tf
from eddyflow.api.rnn.drivers import transpose_batch_time
from eddyflow.graph import nest
from eddyflow.keras.base import Layer

_OUTPUT_FIRST = (keras.layers.GRUCell, keras.layers.LSTMCell, keras.layers.SimpleRNNCell)


def _with_first(structure: Any, change: Any) -> Any:
    """A layer's sequence comes alone, or in a list before the states."""
    first, *states = structure if isinstance(structure, list) else [structure]
    first = None if first is None else change(first)
    return [first, *states] if isinstance(structure, list) else first


def _swapped(sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    return (sizes[1], sizes[0], *sizes[2:])


class Recurrent:
    """Adds `time_major` and `zero_output_for_mask`."""

    cell: Any
    stateful: bool
    go_backwards: bool
    return_sequences: bool

    def __init__(self, *args: Any, time_major: bool = False, zero_output_for_mask: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if time_major and self.stateful:
            raise NotImplementedError("A stateful layer cannot be time_major. Transpose the input.")
        self.time_major, self.zero_output_for_mask = time_major, zero_output_for_mask

    @property
    def _stock(self) -> Any:
        return super()

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None, **constants: Any
    ) -> Any:
        if self.time_major:
            inputs, mask = _with_first(inputs, transpose_batch_time), _with_first(mask, transpose_batch_time)
        steps = nest.flatten(mask)[0]
        steps = steps[:, ::-1] if steps is not None and self.go_backwards else steps
        run = partial(self._stock.call, inputs, mask=mask, training=training, initial_state=initial_state, **constants)
        outputs = run() if steps is None or isinstance(self.cell, _OUTPUT_FIRST) else self._holding_outputs(run, steps)
        if self.zero_output_for_mask and steps is not None:
            kept = steps if self.return_sequences else steps[:, -1]
            outputs = _with_first(outputs, lambda y: y * tf.cast(kept, y.dtype)[(..., *[None] * (y.rank - kept.rank))])
        if not (self.time_major and self.return_sequences):
            return outputs
        nest.flatten(outputs)[0].set_shape(nest.flatten(inputs)[0].shape[:2] + nest.flatten(outputs)[0].shape[2:])
        return _with_first(outputs, transpose_batch_time)

    def _holding_outputs(self, run: Callable[[], Any], steps: Any) -> Any:
        """A masked step repeats the last output. Keras gives the first state there, which is not always the same."""
        wanted, self.return_sequences = self.return_sequences, True
        try:
            outputs = run()
        finally:
            self.return_sequences = wanted

        def held(sequence: Any) -> Any:
            pair = transpose_batch_time(tf.cast(steps, tf.bool)), transpose_batch_time(sequence)
            rows = tf.scan(lambda last, step: tf.where(step[0], step[1], last), pair, tf.zeros_like(pair[1][0]))
            return transpose_batch_time(rows) if wanted else rows[-1]

        return _with_first(outputs, held)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.time_major:
            return self._stock.compute_output_shape(input_shape)
        shape = self._stock.compute_output_shape(_with_first(input_shape, _swapped))
        return _with_first(shape, _swapped) if self.return_sequences else shape

    def get_config(self) -> dict[str, Any]:
        added = {name: True for name in ("time_major", "zero_output_for_mask") if getattr(self, name)}
        return {**self._stock.get_config(), **added}


class Cell:
    """What tf.nn.dynamic_rnn asks of a cell."""

    state_size: Any

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> list[Any]:
        if inputs is not None:
            batch_size, dtype = tf.shape(inputs)[0], inputs.dtype
        return [tf.zeros([batch_size, size], dtype) for size in nest.flatten(self.state_size)]


class AbstractRNNCell(Cell, Layer):
    """Subclasses define `state_size`, `output_size`, `build` and `call`."""


class _FlatCell(Layer):
    """A cell of tf.nn.rnn_cell as Keras takes one: with a flat list of states."""

    def __init__(self, cell: Any) -> None:
        super().__init__()
        self.cell, self.state_size, self.output_size = cell, tuple(nest.flatten(cell.state_size)), cell.output_size

    def call(self, inputs: Any, states: Any) -> Any:
        output, state = self.cell(inputs, nest.pack_sequence_as(self.cell.state_size, states))
        return output, nest.flatten(state)


def as_keras_cells(cells: Any) -> Any:
    return nest.map_structure(lambda cell: _FlatCell(cell) if isinstance(cell, tf.nn.rnn_cell.RNNCell) else cell, cells)
