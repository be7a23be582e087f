"""Beam search as a decoder. Its tensors have the shape [batch, beam, ...], and the cell sees [batch * beam, ...]."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.array.arrays import reshape, stack, tile
from eddyflow.api.array.gathering import gather
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.nn.activations import log_softmax
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.numerical.math import equal, minimum
from eddyflow.api.numerical.reductions import reduce_all, reduce_max, reduce_mean, reduce_sum
from eddyflow.api.rnn.drivers import has_rows
from eddyflow.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from eddyflow.contrib.seq2seq.decoding import CellDecoder
from eddyflow.contrib.seq2seq.helpers import as_lookup, checked_tokens
from eddyflow.graph import Tensor, TensorLike, TensorShape, dtypes, name_scope, nest, shapes
from eddyflow.ops import cast, convert, ones_like, raw, shape_of, zeros_like


class BeamSearchDecoderState(NamedTuple):
    """What a beam search carries for each beam from one step to the next."""

    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    """The score, the chosen id and the parent beam of each beam at a step."""

    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """The whole id sequence of each beam, and the outputs of all the steps."""

    predicted_ids: Any
    beam_search_decoder_output: Any


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Each row of each tensor in `t`, `multiplier` times in a row."""

    def tiled(x: Any) -> Tensor:
        x = convert(x, name="t")
        if not x.rank:
            raise ValueError("t must have a statically known rank of 1 or more")
        rows, *rest = sizes_of(x)
        return reshape(tile(x[:, None], [1, multiplier, *[1] * len(rest)]), [rows * multiplier, *rest])

    with name_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tiled, t)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: str | None = None
) -> Tensor:
    """The whole sequence of each beam, found by following `parent_ids` back from the last step."""
    return raw.GatherTree(step_ids, parent_ids, max_sequence_lengths, end_token, name=name)


def _on_rows(function: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """`function` of each tensor that has rows. Scalars and TensorArrays stay as they are."""
    return nest.map_structure(lambda x: function(convert(x)) if has_rows(x) else x, structure)


def _merged(x: Tensor) -> Tensor:
    batch, width, *rest = sizes_of(x)
    return reshape(x, [batch * width, *rest])


def _picked(x: Tensor, places: Tensor) -> Tensor:
    """`x[b, places[b, k]]` for each row `b`."""
    batch, width = sizes_of(x)[:2]
    result = gather(_merged(x), places + (raw.Range(0, batch, 1) * width)[:, None])
    result.set_shape([*places.dims, *x.dims[2:]])
    return result


def _attention_probs(cell_state: Any) -> Tensor | None:
    """The alignments, averaged over the attention cells and their mechanisms; None if there are none."""
    states = [cell_state] if isinstance(cell_state, AttentionWrapperState) else cell_state
    found = (
        [
            reduce_mean(stack(nest.flatten(state.alignments)), 0)
            for state in states
            if isinstance(state, AttentionWrapperState)
        ]
        if isinstance(states, (tuple, list))
        else []
    )
    return reduce_mean(stack(found), 0) if found else None


class BeamSearchDecoder(CellDecoder):
    """Scores have the length and coverage penalties of Wu et al. (2016)."""

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: Any,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        super().__init__(cell, output_layer)
        start, self._end_token = checked_tokens(start_tokens, end_token)
        self._embedding_fn, self._batch_size, self._beam_width = as_lookup(embedding), sizes_of(start)[0], beam_width
        self._length_penalty_weight, self._coverage_penalty_weight = length_penalty_weight, coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._initial_cell_state = _on_rows(self._split, initial_state)
        self._start_tokens = tile(start[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def _split(self, x: Tensor) -> Tensor:
        return reshape(x, [self._batch_size, self._beam_width, *sizes_of(x)[1:]])

    @property
    def batch_size(self) -> Tensor:
        return convert(self._batch_size)

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @property
    def output_size(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(*[TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(nest.flatten(self._initial_cell_state)[0].dtype, dtypes.int32, dtypes.int32)

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        """Only the first beam is alive at the start, since all would be the same."""
        blank, dtype = zeros_like(self._start_tokens), self.output_dtype.scores
        finished = blank + raw.Range(0, self._beam_width, 1) > 0
        log_probs = raw.Select(finished, cast(blank, dtype) - np.inf, cast(blank, dtype))
        covered: Any = ()
        if self._coverage_penalty_weight:
            if (covered := _attention_probs(self._initial_cell_state)) is None:
                raise ValueError("A coverage penalty needs a cell with attention")
        lengths = cast(blank, dtypes.int64)
        state = BeamSearchDecoderState(self._initial_cell_state, log_probs, finished, lengths, covered)
        return finished, self._start_inputs, state

    def _scores(self, totals: Tensor, is_end: Tensor, state: BeamSearchDecoderState, covered: Any) -> Tensor:
        scores, dtype = totals, totals.dtype
        if isinstance(self._length_penalty_weight, TensorLike) or self._length_penalty_weight:
            lengths = cast(state.lengths, dtype)[..., None] + cast(~state.finished[..., None] & ~is_end, dtype)
            scores /= ((5 + lengths) / 6) ** self._length_penalty_weight
        if self._coverage_penalty_weight:
            shares = raw.Select(equal(covered, 0), ones_like(covered), minimum(covered, 1))
            penalty = reduce_sum(raw.Log(shares), 2) * self._coverage_penalty_weight * cast(state.finished, dtype)
            scores += penalty[..., None]
        return scores

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with name_scope(name, "BeamSearchDecoderStep"):
            outputs, cell_state = _on_rows(self._split, self._cell(*_on_rows(_merged, (inputs, state.cell_state))))
            log_probs, covered = log_softmax(self._projected(outputs)), state.accumulated_attention_probs
            dtype, classes = log_probs.dtype, sizes_of(log_probs)[2]
            is_end = equal(raw.Range(0, classes, 1), self._end_token)
            # A finished beam can only repeat the end token, which costs it nothing.
            log_probs = raw.SelectV2(state.finished[..., None], cast(~is_end, dtype) * float(dtype.min), log_probs)
            totals = state.log_probs[..., None] + log_probs
            if self._coverage_penalty_weight:
                covered += _attention_probs(cell_state) * cast(~state.finished, dtype)[..., None]
            flat = [self._batch_size, self._beam_width * classes]
            scores, best = raw.TopKV2(reshape(self._scores(totals, is_end, state, covered), flat), self._beam_width)
            ids, parents = best % classes, best // classes
            cell_state, ended, lengths, covered = _on_rows(
                partial(_picked, places=parents), (cell_state, state.finished, state.lengths, covered)
            )
            finished = ended | equal(ids, self._end_token)
            state = BeamSearchDecoderState(
                cell_state,
                _picked(reshape(totals, flat), best),
                finished,
                lengths + cast(~ended, dtypes.int64),
                covered,
            )
            inputs = self._embedding_fn(raw.Select(reduce_all(finished), self._start_tokens, ids))
        return BeamSearchDecoderOutput(scores, ids, parents), state, inputs, finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        longest = cast(reduce_max(final_state.lengths, 1), dtypes.int32)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def in_beam_order(array: Any) -> Any:
            """A TensorArray with an item for each step, stacked along the final beams."""
            if not isinstance(array, TensorArray) or not array.element_shape.rank:
                return array
            if (
                isinstance(self._batch_size, int)
                and array.element_shape.rank > 1
                and shapes.is_known(array.element_shape.sizes[:2])
            ):
                # Programs written for TensorFlow call `stack` on it in this case.
                warnings.warn(
                    "As in TensorFlow, a TensorArray whose items have static sizes is not put in the order "
                    "of the final beams.",
                    stacklevel=2,
                )
                return array
            own = zeros_like(outputs.parent_ids) + raw.Range(0, self._beam_width, 1)
            live = raw.Range(0, shape_of(own)[0], 1)[:, None, None] < cast(final_state.lengths, dtypes.int32)
            beams = raw.Select(live, gather_tree(own, outputs.parent_ids, longest, self._beam_width), own)
            steps = array.stack()
            sizes = sizes_of(steps)
            return reshape(_picked(reshape(steps, [-1, self._beam_width, *sizes[2:]]), _merged(beams)), sizes)

        if self._reorder_tensor_arrays:
            final_state = final_state._replace(cell_state=nest.map_structure(in_beam_order, final_state.cell_state))
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
