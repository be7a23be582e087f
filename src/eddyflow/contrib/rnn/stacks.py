"""Stacked bidirectional networks, and layers that take a whole time-major sequence at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import concat, stack, unstack
from eddyflow.api.layers.base import Layer
from eddyflow.api.rnn.base import LSTMStateTuple
from eddyflow.api.rnn.drivers import bidirectional_dynamic_rnn, dynamic_rnn, reversed_in_time, static_bidirectional_rnn
from eddyflow.api.state.variable_scope import get_variable_scope, variable_scope
from eddyflow.contrib.rnn.cells import LSTMBlockCell


def _stacked(
    run: Callable[..., Any], cells_fw: Any, cells_bw: Any, inputs: Any, states_fw: Any, states_bw: Any, scope: Any
) -> tuple[Any, Any, Any]:
    """Applies `run(cell_fw, cell_bw, inputs, state_fw, state_bw)` level by level."""
    columns = [cells_fw, cells_bw, *([None] * len(cells_fw) if x is None else x for x in (states_fw, states_bw))]
    if not cells_fw or any(len(column) != len(cells_fw) for column in columns):
        raise ValueError("The cells and initial states of both directions must be lists of one length, at least 1.")
    finals = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for level, (forward, backward, *states) in enumerate(zip(*columns)):
            with variable_scope(f"cell_{level}"):
                inputs, *last = run(forward, backward, inputs, *states)
            finals.append(last)
    last_fw, last_bw = zip(*finals)
    return inputs, last_fw, last_bw


def stack_bidirectional_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Layers of `static_bidirectional_rnn`, each fed the joined outputs of both directions of the last."""

    def run(forward: Any, backward: Any, x: Any, state_fw: Any, state_bw: Any) -> Any:
        return static_bidirectional_rnn(
            forward, backward, x, state_fw, state_bw, dtype, sequence_length, get_variable_scope()
        )

    return _stacked(run, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Any,
    cells_bw: Any,
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    """Layers of `bidirectional_dynamic_rnn`, each fed the joined outputs of both directions of the last."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.

    def run(forward: Any, backward: Any, x: Any, state_fw: Any, state_bw: Any) -> Any:
        outputs, states = bidirectional_dynamic_rnn(
            forward, backward, x, sequence_length, state_fw, state_bw, dtype, time_major=time_major
        )
        return concat(outputs, 2), *states

    return _stacked(run, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


class FusedRNNCell:
    """Called with a time-major tensor or a list of steps. Gives outputs in the same form, and the last state."""

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> Any:
        as_list = isinstance(inputs, list)
        outputs, state = self._run(stack(inputs) if as_list else inputs, initial_state, dtype, sequence_length, scope)
        return unstack(outputs) if as_list else outputs, state

    def _run(self, inputs: Any, initial_state: Any, dtype: Any, sequence_length: Any, scope: Any) -> Any:
        raise NotImplementedError


class FusedRNNCellAdaptor(FusedRNNCell):
    """Makes an ordinary cell callable on a whole time-major sequence."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        del use_dynamic_rnn  # A loop gives the same values as its unrolled steps.
        self._cell = cell

    def _run(self, inputs: Any, initial_state: Any, dtype: Any, sequence_length: Any, scope: Any) -> Any:
        return dynamic_rnn(self._cell, inputs, sequence_length, initial_state, dtype, time_major=True, scope=scope)


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused cell from the end of each sequence to its start."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def _run(self, inputs: Any, initial_state: Any, dtype: Any, sequence_length: Any, scope: Any) -> Any:
        outputs, state = self._cell(
            reversed_in_time(inputs, sequence_length, True),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return reversed_in_time(outputs, sequence_length, True), state


class LSTMBlockFusedCell(Layer):
    """An LSTM that is called on a whole time-major sequence."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: Any = "lstm_fused_cell",
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype)
        self.num_units, self._cell = num_units, LSTMBlockCell(num_units, forget_bias, cell_clip, use_peephole, dtype)

    def _sublayers(self) -> Sequence[Any]:
        return [self._cell]

    def call(self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None) -> Any:
        self._cell._set_scope(get_variable_scope())  # Its variables lie directly in this layer's scope.
        return FusedRNNCellAdaptor(self._cell)(
            inputs,
            initial_state and LSTMStateTuple(*initial_state),
            dtype or self.dtype,
            sequence_length,
            get_variable_scope(),
        )
