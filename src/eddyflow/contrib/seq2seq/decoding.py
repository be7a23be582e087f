"""Decoders, the loop that runs one, and the loss of what it gives."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from typing_extensions import override

from eddyflow.api.array.arrays import identity, reshape
from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.framework.additions import history
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.nn.cross_entropy import as_matrix, sparse_softmax_cross_entropy_with_logits
from eddyflow.api.numerical.math import not_equal
from eddyflow.api.numerical.reductions import reduce_all, reduce_sum
from eddyflow.api.rnn.base import assert_like_rnncell
from eddyflow.api.rnn.drivers import blanked_rows, frozen_rows, transpose_batch_time
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.contrib.seq2seq.helpers import Helper
from eddyflow.graph import Tensor, TensorShape, dtypes, name_scope, nest
from eddyflow.ops import cast, convert, raw, zeros_like


class Decoder:
    """Subclasses also provide `batch_size`, `output_size` and `output_dtype`."""

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Which rows are finished before the start, the first inputs and the first state."""
        raise NotImplementedError

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        """The outputs, the next state, the next inputs, and which rows are finished."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """True if a finished row may come back to life, as when beams change places."""
        return False


class CellDecoder(Decoder):
    """A decoder around a cell and an optional layer over its output."""

    def __init__(self, cell: Any, output_layer: Any) -> None:
        assert_like_rnncell("cell", cell)
        if output_layer is not None and not hasattr(output_layer, "compute_output_shape"):
            raise TypeError(f"output_layer must be a Layer, received: {type(output_layer)}")
        self._cell, self._output_layer = cell, output_layer

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        batched = nest.map_structure(lambda size: TensorShape([None]).concatenate(size), self._cell.output_size)
        if not nest.is_nested(batched):  # A Keras layer takes and gives a plain tuple.
            return TensorShape(self._output_layer.compute_output_shape(batched.sizes))[1:]
        return nest.map_structure(lambda shape: shape[1:], self._output_layer.compute_output_shape(batched))

    def _projected(self, outputs: Any) -> Any:
        return outputs if self._output_layer is None else self._output_layer(outputs)


class BasicDecoderOutput(NamedTuple):
    """The cell's output at a step, and the id that the helper sampled from it."""

    rnn_output: Any
    sample_id: Any


class BasicDecoder(CellDecoder):
    """A decoder that runs a cell for one step, and lets a helper pick the sample and the next input."""

    def __init__(self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None) -> None:
        super().__init__(cell, output_layer)
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a Helper, received: {type(helper)}")
        self._helper: Any = helper
        self._initial_state = initial_state

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        return BasicDecoderOutput(
            nest.map_structure(lambda _: dtype, self._rnn_output_size()), self._helper.sample_ids_dtype
        )

    @override
    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            outputs = self._projected(outputs)
            sample_ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=sample_ids
            )
        return BasicDecoderOutput(outputs, sample_ids), state, inputs, finished


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Steps `decoder` until every row is finished. Returns the outputs, the last state and each row's length."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    if not isinstance(decoder, Decoder):
        raise TypeError(f"Expected decoder to be type Decoder, but saw: {type(decoder)}")
    emitted: list[Any] = []

    def body(time: Tensor, state: Any, inputs: Any, finished: Tensor, lengths: Tensor) -> Any:
        outputs, following, inputs, ended = decoder.step(time, inputs, state)
        if impute_finished:
            outputs, following = blanked_rows(finished, outputs), frozen_rows(finished, state, following)
        emitted[:] = [nest.map_structure(identity, outputs)]
        return (
            time + 1,
            following,
            inputs,
            ended if decoder.tracks_own_finished else finished | ended,
            raw.Select(finished, lengths, zeros_like(lengths) + (time + 1)),
        )

    with variable_scope(scope, "decoder"):
        finished, inputs, state = decoder.initialize()
        finished = convert(finished)
        _, state, _, _, lengths = while_loop(
            lambda _time, _state, _inputs, finished, _lengths: ~reduce_all(finished),
            body,
            (0, state, inputs, finished, zeros_like(cast(finished, dtypes.int32))),
            maximum_iterations=maximum_iterations,
        )
        outputs = nest.map_structure(history, emitted[0])
        with contextlib.suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        return outputs if output_time_major else nest.map_structure(transpose_batch_time, outputs), state, lengths


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """An average divides by the sum of the weights, and a "sum" by how many of them are not zero."""
    averaged = [axis for axis, on in enumerate((average_across_batch, average_across_timesteps)) if on]
    summed = [axis for axis, on in enumerate((sum_over_batch, sum_over_timesteps)) if on]
    if averaged and summed:
        raise ValueError("The average_across and sum_over options cannot be mixed.")
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = convert(logits), convert(targets), convert(weights)
        if (logits.rank, targets.rank, weights.rank) != (3, 2, 2):
            raise ValueError("logits must have the shape [batch, time, classes], and targets and weights [batch, time]")
        losses = (softmax_loss_function or sparse_softmax_cross_entropy_with_logits)(
            labels=reshape(targets, [-1]), logits=as_matrix(logits)
        )
        losses = reshape(losses, sizes_of(logits)[:2]) * weights
        if not averaged + summed:
            return losses
        shares = weights if averaged else cast(not_equal(weights, 0), weights.dtype)
        return raw.DivNoNan(reduce_sum(losses, averaged + summed), reduce_sum(shares, averaged + summed))


class SequenceLoss:
    """`sequence_loss` with the arguments of a Keras loss."""

    def __init__(
        self,
        average_across_timesteps: bool = False,
        average_across_batch: bool = False,
        sum_over_timesteps: bool = True,
        sum_over_batch: bool = True,
        softmax_loss_function: Any = None,
        name: str | None = None,
    ) -> None:
        self.average_across_timesteps, self.average_across_batch = average_across_timesteps, average_across_batch
        self.sum_over_timesteps, self.sum_over_batch = sum_over_timesteps, sum_over_batch
        self.softmax_loss_function, self.name = softmax_loss_function, name

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        return sequence_loss(y_pred, y_true, sample_weight, **vars(self))
