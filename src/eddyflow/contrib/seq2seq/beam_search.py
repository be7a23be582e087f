"""Beam search as a decoder. Its tensors have the shape [batch, beam, ...], and the cell sees [batch * beam, ...]."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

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


def gather_tree_from_array(t: Any, parent_ids: Any, sequence_length: Any) -> Tensor:
    """`t`, with an item for each step and beam, rearranged to follow each final beam back through `parent_ids`."""
    t, parent_ids, lengths = convert(t), convert(parent_ids), cast(sequence_length, dtypes.int32)
    steps, batch, width = sizes_of(parent_ids)
    own = zeros_like(parent_ids) + raw.Range(0, width, 1)
    live = raw.Range(0, steps, 1)[:, None, None] < lengths
    beams = raw.Select(live, gather_tree(own, parent_ids, reduce_max(lengths, 1), width), own)
    result = reshape(_picked(reshape(t, [steps * batch, width, -1]), _merged(beams)), shape_of(t))
    result.set_shape(t.dims)
    return result


def mask_probs(probs: Any, eos_token: Any, finished: Any) -> Tensor:
    """Log probabilities in which a finished beam can only repeat the end token, which costs it nothing."""
    probs = convert(probs)
    others = ~equal(raw.Range(0, sizes_of(probs)[2], 1), eos_token)
    return raw.SelectV2(convert(finished)[..., None], cast(others, probs.dtype) * float(probs.dtype.min), probs)


def beam_search_step(
    time: Any,
    logits: Any,
    next_cell_state: Any,
    beam_state: BeamSearchDecoderState,
    batch_size: Any,
    beam_width: Any,
    end_token: Any,
    length_penalty_weight: Any,
    coverage_penalty_weight: float,
) -> tuple[BeamSearchDecoderOutput, BeamSearchDecoderState]:
    """The best continuations of all beams, given the logits of their next token, and the state that follows."""
    del time  # Every step is alike, since the first state has only one live beam.
    state, log_probs = beam_state, mask_probs(log_softmax(logits), end_token, beam_state.finished)
    dtype, classes, covered = log_probs.dtype, sizes_of(log_probs)[2], state.accumulated_attention_probs
    scores = totals = state.log_probs[..., None] + log_probs
    if isinstance(length_penalty_weight, TensorLike) or length_penalty_weight:
        goes_on = ~state.finished[..., None] & ~equal(raw.Range(0, classes, 1), end_token)
        scores /= ((5 + cast(state.lengths, dtype)[..., None] + cast(goes_on, dtype)) / 6) ** length_penalty_weight
    if coverage_penalty_weight:
        covered += _attention_probs(next_cell_state) * cast(~state.finished, dtype)[..., None]
        shares = raw.Select(equal(covered, 0), ones_like(covered), minimum(covered, 1))
        scores += (reduce_sum(raw.Log(shares), 2) * coverage_penalty_weight * cast(state.finished, dtype))[..., None]
    flat = [batch_size, beam_width * classes]
    scores, best = raw.TopKV2(reshape(scores, flat), beam_width)
    ids, parents = best % classes, best // classes
    cell_state, ended, lengths, covered = _on_rows(
        partial(_picked, places=parents), (next_cell_state, state.finished, state.lengths, covered)
    )
    totals, lengths = _picked(reshape(totals, flat), best), lengths + cast(~ended, dtypes.int64)
    following = BeamSearchDecoderState(cell_state, totals, ended | equal(ids, end_token), lengths, covered)
    return BeamSearchDecoderOutput(scores, ids, parents), following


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

    @override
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

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, Any, Any, Any]:
        with name_scope(name, "BeamSearchDecoderStep"):
            outputs, cell_state = _on_rows(self._split, self._cell(*_on_rows(_merged, (inputs, state.cell_state))))
            penalties = self._length_penalty_weight, self._coverage_penalty_weight
            sizes = self._batch_size, self._beam_width
            chosen, state = beam_search_step(
                time, self._projected(outputs), cell_state, state, *sizes, self._end_token, *penalties
            )
            ids = raw.Select(reduce_all(state.finished), self._start_tokens, chosen.predicted_ids)
            return chosen, state, self._embedding_fn(ids), state.finished

    @override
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
            return gather_tree_from_array(array.stack(), outputs.parent_ids, final_state.lengths)

        if self._reorder_tensor_arrays:
            final_state = final_state._replace(cell_state=nest.map_structure(in_beam_order, final_state.cell_state))
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
