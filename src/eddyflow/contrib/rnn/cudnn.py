"""cuDNN's recurrent layers, as loops over ordinary cells.

Their variables have the names under which TensorFlow saves a cuDNN layer's one opaque buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from eddyflow.api.array.arrays import concat, identity, stack
from eddyflow.api.layers.base import Layer
from eddyflow.api.layers.core import by_mode
from eddyflow.api.nn.activations import dropout, xw_plus_b
from eddyflow.api.rnn.base import static_width
from eddyflow.api.rnn.cells import GRUCell
from eddyflow.api.rnn.drivers import bidirectional_dynamic_rnn, dynamic_rnn
from eddyflow.api.state.initializers import Zeros as zeros_initializer
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.contrib.rnn.cells import LSTMBlockCell
from eddyflow.graph import Tensor, dtypes, nest


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """An LSTM cell with no forget bias, whose variables match a layer of CudnnLSTM."""

    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    """A GRU that applies its reset gate after the recurrent product."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        units, depth = self._num_units, static_width(inputs_shape)
        self._gate_kernel, self._gate_bias = self._pair(self._weight_names[:2], depth + units, 2 * units, "ones")
        parts = {"candidate/input_projection": depth, "candidate/hidden_projection": units}
        self._kernels = [
            self.add_weight(f"{part}/kernel", [rows, units], initializer=self._kernel_initializer)
            for part, rows in parts.items()
        ]
        self._biases = [self.add_weight(f"{part}/bias", [units], initializer="zeros") for part in parts]

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Tensor:
        of_inputs, of_state = map(xw_plus_b, (inputs, state), self._kernels, self._biases)
        return of_inputs + reset * of_state


class _CudnnRNN(Layer):
    """States are tuples, (h, c) or (h,), of tensors of shape [layers * directions, batch, units]."""

    cell_class: Any

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = "linear_input",
        direction: str = "unidirectional",
        dropout: Any = 0.0,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
    ) -> None:
        super().__init__(dtype=dtype, name=name)
        if input_mode != "linear_input":
            raise NotImplementedError(f"The input_mode '{input_mode}' of {type(self).__name__} is not supported")
        if direction not in ("unidirectional", "bidirectional"):
            raise ValueError(f"Invalid direction: {direction}, expecting 'unidirectional' or 'bidirectional'")
        self.num_layers, self.num_units, self.direction = num_layers, num_units, direction
        self.num_dirs, self._dropout, self._seed = 1 + (direction == "bidirectional"), dropout, seed
        self._initializers = {"kernel": kernel_initializer, "bias": bias_initializer or zeros_initializer()}
        self._cells = [self.cell_class(num_units) for _ in range(num_layers * self.num_dirs)]

    def _sublayers(self) -> Sequence[Any]:
        return self._cells

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return ([len(self._cells), batch_size, self.num_units],) * len(nest.flatten(self._cells[0].state_size))

    def _initialized(self, getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        kwargs["initializer"] = self._initializers[name.rpartition("/")[2]] or kwargs["initializer"]
        return getter(name, *args, **kwargs)

    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: Any = True,
    ) -> Any:
        if initial_state is not None and not isinstance(initial_state, tuple):
            raise TypeError(f"Invalid initial_state type: {type(initial_state)}, expecting tuple.")
        starts = [
            initial_state and nest.pack_sequence_as(cell.state_size, [part[k] for part in initial_state[::-1]])
            for k, cell in enumerate(self._cells)
        ]
        finals: list[Any] = []
        stem = "stack_bidirectional_rnn" if self.num_dirs == 2 else "rnn/multi_rnn_cell"
        for level in range(self.num_layers):
            if level:
                inputs = by_mode(
                    training, partial(dropout, inputs, seed=self._seed, rate=self._dropout), partial(identity, inputs)
                )
            with variable_scope(f"{stem}/cell_{level}", custom_getter=self._initialized) as scope:
                inputs, states = self._level(level * self.num_dirs, inputs, starts, sequence_lengths, time_major, scope)
            finals += states
        return inputs, tuple(stack(list(parts)) for parts in zip(*map(nest.flatten, finals)))[::-1]

    def _level(self, k: int, inputs: Any, starts: list[Any], lengths: Any, time_major: bool, scope: Any) -> Any:
        if self.num_dirs == 1:
            outputs, state = dynamic_rnn(
                self._cells[k], inputs, lengths, starts[k], self.dtype, time_major=time_major, scope=scope
            )
            return outputs, [state]
        outputs, states = bidirectional_dynamic_rnn(
            self._cells[k],
            self._cells[k + 1],
            inputs,
            lengths,
            starts[k],
            starts[k + 1],
            self.dtype,
            time_major=time_major,
        )
        return concat(outputs, 2), states


class CudnnLSTM(_CudnnRNN):
    """Stacked LSTM layers over time-major input. Here they are built from ordinary cells and need no GPU."""

    cell_class = CudnnCompatibleLSTMCell


class CudnnGRU(_CudnnRNN):
    """Stacked GRU layers over time-major input. Here they are built from ordinary cells and need no GPU."""

    cell_class = CudnnCompatibleGRUCell
