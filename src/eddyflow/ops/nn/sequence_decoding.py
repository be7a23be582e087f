"""Connectionist temporal classification (Graves et al., 2006), and reading out the paths of a beam search.

In the CTC ops, inputs are logits of shape [time, batch, classes], and the last class is the blank.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw

_NEVER = -1e30  # A finite logarithm of 0, so that differences stay numbers.


def _check_lengths(logits: Value, lengths: Value) -> None:
    steps, batch, _ = shapes.with_rank(logits.shape, 3)
    if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"sequence_length must be {batch} numbers between 0 and {steps}, but is {lengths}")


def _log_softmax(logits: Value, lengths: Value) -> Value:
    _check_lengths(logits, lengths)
    logits = logits.astype(np.float64)
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def _without_repeats(labels: Sequence[int]) -> list[int]:
    return [label for label, _ in itertools.groupby(labels)]


def _alphas(emitted: Value, stay: Value, skip: Value) -> Value:
    """The log probability of being in each state at each time, not counting what is emitted at that time."""
    alphas = np.full((*emitted.shape[:2], emitted.shape[2] + 2), _NEVER)  # Two states before the first.
    alphas[0, :, 2:4] = 0
    previous = alphas[0].copy()
    for before, scores, current in zip(alphas, emitted, alphas[1:]):
        previous[:, 2:] = before[:, 2:] + scores
        ways = previous[:, 2:] + stay, previous[:, 1:-1], previous[:, :-2] + skip
        best = np.maximum(np.maximum(ways[0], ways[1]), ways[2])
        current[:, 2:] = best + np.log(sum(np.exp(np.maximum(way - best, -100)) for way in ways))
    return alphas[..., 2:]


def _loss_and_gradient(log_probs: Value, rows: list[list[int]], lengths: Value, merge: bool) -> tuple[Value, Value]:
    """An example's states are its labels, with blanks around and between them."""
    (steps, batch, classes), counts = log_probs.shape, np.array([2 * len(labels) + 1 for labels in rows])
    states = np.full((batch, max(counts.max(), 2)), classes - 1)
    for row, labels in zip(states, rows):
        row[1 : 2 * len(labels) : 2] = labels
    times, examples, places = np.ogrid[:steps, :batch, : states.shape[1]]
    inside = (times < lengths[:, None]) & (places < counts[:, None])

    def walk(times: Value, states: Value) -> tuple[Value, Value]:
        emitted = np.where(inside, np.maximum(log_probs[times, examples, states], _NEVER), _NEVER)
        is_blank = states == classes - 1
        may_skip = ~is_blank & ((states != np.roll(states, 2, 1)) | (not merge))
        return emitted, _alphas(emitted, np.where(is_blank | merge, 0, _NEVER), np.where(may_skip, 0, _NEVER))

    # Backwards, each example is read from its own last time and state.
    back_times, back_places = (lengths[:, None] - 1 - times) % steps, (counts[:, None] - 1 - places) % states.shape[1]
    emitted, forward = walk(times, states)
    backward = walk(back_times, states[examples[0], back_places[0]])[1]
    through = forward + emitted + backward[back_times, examples, back_places]
    totals = np.logaddexp.reduce(through[0], 1)
    totals[totals < _NEVER / 2] = -np.inf
    shares = np.exp(np.maximum(through - np.where(totals > -np.inf, totals, np.inf)[:, None], -700))
    used = np.bincount(((times * batch + examples) * classes + states).ravel(), shares.ravel(), log_probs.size)
    return -totals, np.where(times < lengths[:, None], np.exp(log_probs) - used.reshape(log_probs.shape), 0)


@register
class CTCLoss(Op):
    signature = "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32 -> loss: T, gradient: T"
    attrs = (
        "T: floating = float32; preprocess_collapse_repeated: bool = False; ctc_merge_repeated: bool = True;"
        "ignore_longer_outputs_than_inputs: bool = False"
    )
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        steps, batch, classes = shapes.with_rank(op.inputs[0].dims, 3)
        batch = shapes.merge_size(batch, shapes.with_rank(op.inputs[3].dims, 1)[0])
        return (batch,), (steps, batch, classes)

    def kernel(self, op: Operation, logits: Value, indices: Value, values: Value, lengths: Value) -> Value:
        log_probs, blank = _log_softmax(logits, lengths), logits.shape[2] - 1
        if ((indices[:, 0] < 0) | (indices[:, 0] >= len(lengths))).any():
            raise ValueError(f"The labels have a row outside the batch of {len(lengths)}")
        losses, gradient, rows = np.zeros(len(lengths)), np.zeros(logits.shape), {}
        for row, length in enumerate(lengths):
            labels = values[indices[:, 0] == row].tolist()
            while labels and labels[-1] >= blank:  # Padding.
                labels.pop()
            if not all(0 <= label < blank for label in labels):
                raise ValueError(f"All labels must be in the range [0, {blank}), but row {row} has {labels}")
            labels = _without_repeats(labels) if op.attrs["preprocess_collapse_repeated"] else labels
            if 0 < length < len(labels) and not op.attrs["ignore_longer_outputs_than_inputs"]:
                raise ValueError(
                    f"Not enough time for target transition sequence (required: {len(labels)}, available: "
                    f"{length}) in row {row}. ignore_longer_outputs_than_inputs gives such rows no loss."
                )
            if length >= max(len(labels), 1):
                rows[row] = labels
        if kept := list(rows):
            losses[kept], gradient[:, kept] = _loss_and_gradient(
                log_probs[:, kept], list(rows.values()), lengths[kept], op.attrs["ctc_merge_repeated"]
            )
        return losses, gradient

    def gradient(self, op: Operation, grad: Tensor | None, of_gradient: Tensor | None) -> Any:
        if grad is None or of_gradient is not None:
            raise LookupError(f"The CTC loss '{op.name}' has no second derivative")
        return raw.ExpandDims(grad, -1) * op.outputs[1], None, None, None


def _as_sparse(rows: Sequence[Sequence[int]]) -> tuple[Value, Value, Value]:
    indices = np.array([(row, column) for row, labels in enumerate(rows) for column in range(len(labels))])
    return indices.reshape(-1, 2), list(itertools.chain(*rows)), [len(rows), max(map(len, rows), default=0)]


@register
class CTCGreedyDecoder(Op):
    signature = (
        "inputs: T, sequence_length: int32 -> "
        "decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T"
    )
    attrs = "T: floating = float32; merge_repeated: bool = False"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return (None, 2), (None,), (2,), (shapes.with_rank(op.inputs[0].dims, 3)[1], 1)

    def kernel(self, op: Operation, logits: Value, lengths: Value) -> Value:
        _check_lengths(logits, lengths)
        paths = [path[:length].tolist() for path, length in zip(logits.argmax(2).T, lengths)]
        paths = [_without_repeats(path) for path in paths] if op.attrs["merge_repeated"] else paths
        scores = -logits.max(2).sum(0, where=np.arange(len(logits))[:, None] < lengths)
        blank = logits.shape[2] - 1
        return *_as_sparse([[label for label in path if label != blank] for path in paths]), scores[:, None]


def _best_prefixes(log_probs: Value, width: int) -> tuple[list[tuple[int, ...]], Value]:
    """Prefix beam search. A prefix has one log probability for paths that end in a blank, and one for the rest."""
    blank = log_probs.shape[1] - 1
    prefixes: list[tuple[int, ...]] = [()]
    after_blank, after_label = np.zeros(1), np.full(1, -np.inf)
    for scores in log_probs:
        total, count = np.logaddexp(after_blank, after_label), len(prefixes)
        last = np.array([prefix[-1] if prefix else blank for prefix in prefixes])
        grown = np.where(last[:, None] == np.arange(blank), after_blank[:, None], total[:, None]) + scores[:blank]
        after_blank, after_label = total + scores[blank], after_label + scores[last]
        places = {prefix: place for place, prefix in enumerate(prefixes)}
        for prefix, place in places.items():
            if prefix and (parent := places.get(prefix[:-1])) is not None:
                after_label[place] = np.logaddexp(after_label[place], grown[parent, prefix[-1]])
                grown[parent, prefix[-1]] = -np.inf
        after_blank = np.concatenate([after_blank, np.full(grown.size, -np.inf)])
        after_label = np.concatenate([after_label, grown.ravel()])
        total = np.logaddexp(after_blank, after_label)
        kept = np.argsort(-total, kind="stable")[: min(width, max(1, np.count_nonzero(total > -np.inf)))]
        prefixes = [
            prefixes[k] if k < count else (*prefixes[(k - count) // blank], (k - count) % blank) for k in kept.tolist()
        ]
        after_blank, after_label = after_blank[kept], after_label[kept]
    return prefixes, np.logaddexp(after_blank, after_label)


@register
class CTCBeamSearchDecoder(Op):
    signature = (
        "inputs: T, sequence_length: int32 -> decoded_indices: top_paths*int64, "
        "decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T"
    )
    attrs = "T: floating = float32; beam_width: int; top_paths: int; merge_repeated: bool = True"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        count = op.attrs["top_paths"]
        return [
            *[(None, 2)] * count,
            *[(None,)] * count,
            *[(2,)] * count,
            (shapes.with_rank(op.inputs[0].dims, 3)[1], count),
        ]

    def kernel(self, op: Operation, logits: Value, lengths: Value) -> Value:
        log_probs, count = _log_softmax(logits, lengths), op.attrs["top_paths"]
        found = [_best_prefixes(log_probs[:length, row], op.attrs["beam_width"]) for row, length in enumerate(lengths)]
        if any(len(prefixes) < count for prefixes, _ in found):
            raise ValueError(f"The beam holds fewer than the {count} paths that were asked for")
        tidy: Any = _without_repeats if op.attrs["merge_repeated"] else list
        sparse = [_as_sparse([tidy(prefixes[rank]) for prefixes, _ in found]) for rank in range(count)]
        return [*itertools.chain(*zip(*sparse)), np.reshape([scores[:count] for _, scores in found], (-1, count))]


@register
class GatherTree(Op):
    """Follows each beam's parents back in time. Everything after its first `end_token` is `end_token` too."""

    signature = "step_ids: T, parent_ids: T, max_sequence_lengths: int32, end_token: T -> beams: T"
    attrs = "T: index"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(shapes.merge(op.inputs[0].dims, op.inputs[1].dims), 3)

    def kernel(self, op: Operation, ids: Value, parents: Value, lengths: Value, end: Value) -> Value:
        steps, batch, width = shapes.merge(ids.shape, parents.shape)
        shapes.merge(lengths.shape, (batch,))
        result, beams = np.full_like(ids, end), np.tile(np.arange(width), (batch, 1))
        for time in reversed(range(steps)):
            live = time < lengths
            if ((beams[live] < 0) | (beams[live] >= width)).any():
                raise ValueError(f"Saw an invalid parent id at time {time + 1}")
            result[time, live] = np.take_along_axis(ids[time, live], beams[live], 1)
            beams[live] = np.take_along_axis(parents[time, live], beams[live], 1)
        return np.where(np.logical_or.accumulate(result == end), end, result)
