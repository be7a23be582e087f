"""Linear-chain conditional random fields. `transition_params[i, j]` scores the tag `j` after the tag `i`."""

from __future__ import annotations

from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.api.array.arrays import concat, reshape, sequence_mask, stack
from eddyflow.api.array.gathering import gather
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.numerical.math import maximum
from eddyflow.api.numerical.reductions import argmax, reduce_logsumexp, reduce_max, reduce_sum
from eddyflow.api.rnn.base import RNNCell, static_width
from eddyflow.api.rnn.drivers import blanked_rows, dynamic_rnn, reversed_in_time
from eddyflow.api.state.variable_scope import get_variable
from eddyflow.graph import Tensor, dtypes
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like


def _masked_sum(scores: Tensor, lengths: Any) -> Tensor:
    return reduce_sum(scores * sequence_mask(lengths, shape_of(scores)[1], scores.dtype), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    """The sum of the scores of the given tags in each sequence."""
    inputs = convert(inputs)
    batch, steps, tags = sizes_of(inputs)
    starts = reshape(raw.Range(0, batch * steps, 1) * tags, [batch, steps])
    return _masked_sum(gather(reshape(inputs, [-1]), starts + cast(tag_indices, dtypes.int32)), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The sum of the transition scores between neighbouring tags in each sequence."""
    tags = cast(tag_indices, dtypes.int32)
    pairs = tags[:, :-1] * shape_of(transition_params)[0] + tags[:, 1:]
    return _masked_sum(gather(reshape(transition_params, [-1]), pairs), convert(sequence_lengths) - 1)


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The unnormalized score of each tag sequence: its unary scores plus its transition scores."""
    return crf_unary_score(tag_indices, sequence_lengths, inputs) + crf_binary_score(
        tag_indices, sequence_lengths, transition_params
    )


class _TagCell(RNNCell):
    """Has a score for each tag as its state."""

    def __init__(self, transition_params: Any) -> None:
        super().__init__()
        self._transitions = convert(transition_params)

    state_size = output_size = property(lambda self: self._transitions.shape.dimension(0).value)

    def _steps(self, state: Tensor) -> Tensor:
        """The score of reaching each tag (last axis) from each tag."""
        return state[:, :, None] + self._transitions


class CrfForwardRnnCell(_TagCell):
    """Sums over the paths that end in each tag."""

    @override
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        state = inputs + reduce_logsumexp(self._steps(state), [1])
        return state, state


class CrfDecodeForwardRnnCell(_TagCell):
    """Keeps the best path that ends in each tag, and gives the tag before."""

    @override
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        steps = self._steps(state)
        return argmax(steps, 1, output_type=dtypes.int32), inputs + reduce_max(steps, [1])


class CrfDecodeBackwardRnnCell(RNNCell):
    """Follows those pointers back from a tag."""

    state_size = output_size = property(lambda _self: 1)

    def __init__(self, num_tags: Any) -> None:
        del num_tags  # The pointers give their own size.
        super().__init__()

    @override
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        tags = raw.GatherNd(inputs, stack([raw.Range(0, shape_of(inputs)[0], 1), state[:, 0]], 1))[:, None]
        return tags, tags


def _scanned(cell: Any, inputs: Tensor, lengths: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Runs over the steps after the first."""
    return dynamic_rnn(cell, inputs, maximum(lengths - 1, 0), state)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The log of the sum of the exponentiated scores of all tag sequences, for each example."""
    inputs, lengths = convert(inputs), convert(sequence_lengths)
    _, totals = _scanned(CrfForwardRnnCell(transition_params), inputs[:, 1:], lengths, inputs[:, 0])
    return blanked_rows(lengths <= 0, reduce_logsumexp(totals, [1]))


def crf_multitag_sequence_score(inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The total score of the paths that use only the tags that `tag_bitmap` allows."""
    allowed = raw.Select(tag_bitmap, inputs, zeros_like(inputs) - np.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    """The log probability of each tag sequence under a linear-chain CRF, and the transition matrix."""
    inputs = convert(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [static_width(inputs)] * 2)
    return (
        crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
        - crf_log_norm(inputs, sequence_lengths, transition_params)
    ), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    """The best tags, with zeros past each row's length, and their score."""
    potentials, lengths = convert(potentials), convert(sequence_length)
    # The first step goes to the end, past every length. So there is a step to scan even if it is the only one.
    later = concat([potentials[:, 1:], potentials[:, :1]], 1)
    pointers, scores = _scanned(CrfDecodeForwardRnnCell(transition_params), later, lengths, potentials[:, 0])
    last = argmax(scores, 1, output_type=dtypes.int32)[:, None]
    earlier, _ = _scanned(
        CrfDecodeBackwardRnnCell(None), reversed_in_time(pointers, maximum(lengths - 1, 0), False), lengths, last
    )
    return reversed_in_time(concat([last, earlier[:, :-1, 0]], 1), lengths, False), reduce_max(scores, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """`crf_decode` for one sequence, in NumPy."""
    best, pointers = np.asarray(score[0]), []
    for row in score[1:]:
        steps = best[:, None] + transition_params
        pointers.append(steps.argmax(0))
        best = row + steps.max(0)
    path = [best.argmax()]
    for step in reversed(pointers):
        path.append(step[path[-1]])
    return path[::-1], best.max()
