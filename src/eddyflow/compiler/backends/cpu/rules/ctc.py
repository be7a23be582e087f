"""The CTC loss and its gradient, an example at a time, as `ops/nn/sequence_decoding.py` computes them."""

from __future__ import annotations

import math
from functools import reduce

from eddyflow.compiler.backends.cpu.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import Addressing, as_index, as_size, assume, check, constant
from eddyflow.compiler.ir.control_flow import Branch
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import F64, I64, Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.gathering import take
from eddyflow.compiler.lower.rules.loops import at_most, true_places
from eddyflow.compiler.lower.rules.shaping import flip
from eddyflow.graph import Operation

_NEVER = -1e30  # A finite logarithm of 0, so that differences stay numbers.


def _where(x: Value, flags: Value) -> Value:
    places, count = true_places(flags)
    return views.stored(take(x, views.part(places, 0, 0, at_most(count, x.shape[0]))))


def _labels_of(example: Value, rows: Value, values: Value, blank: Size, collapses: bool) -> Value:
    labels = _where(values, maps.equal(rows, example))
    # What follows the last real label is padding.
    count = maps.maximum(arrays.reduce("max", maps.select(labels < blank, views.iota(labels.shape[0]) + 1, 0)), 0)
    labels = views.stored(views.part(labels, 0, 0, at_most(count, values.shape[0])))
    in_range = arrays.reduce("and", (labels >= 0) & (labels < blank))
    check(in_range, "All labels must be in the range [0, {}), but row {} has others", blank, example)
    if not collapses:
        return labels
    places = views.iota(labels.shape[0])
    return _where(labels, maps.equal(places, 0) | ~maps.equal(labels, take(labels, maps.maximum(places - 1, 0))))


def _log_sum(x: Value, axis: int) -> Value:
    best = arrays.reduce("max", x, [axis], keep=True)
    return best + maps.apply("log", arrays.reduce("add", maps.apply("exp", x - best), [axis], keep=True))


def _alphas(emitted: Value, states: Value, blank: Size, merges: bool) -> Value:
    """The log probability of being in each state at each time, not counting what is emitted at that time."""
    (steps, count), places = emitted.shape, views.iota(states.shape[0])
    is_blank, never = maps.equal(states, blank), constant(_NEVER)
    may_skip = ~is_blank & ~(maps.equal(states, take(states, maps.maximum(places - 2, 0))) & constant(merges))
    stay, skip = (views.stored(maps.select(allowed, 0, never)) for allowed in (is_blank | constant(merges), may_skip))

    def step(time: Value, alphas: Value, current: Value, padded: Value) -> list[Value]:
        padded = arrays.update(padded, current + views.row(emitted, time), views.along(1, 0, 2))
        same, one_back, two_back = (views.part(padded, 0, start, count) for start in (2, 1, 0))
        ways = [same + stay, one_back, two_back + skip]
        best = reduce(maps.maximum, ways)
        total = reduce(lambda a, b: a + b, (maps.apply("exp", maps.maximum(way - best, -100)) for way in ways))
        return [arrays.update_row(alphas, time, current), best + maps.apply("log", total), padded]

    first, before_first = maps.select(places < 2, 0, never), views.fill(never, (as_size(count + 2),))
    return flow.repeat(steps, step, arrays.empty(F64, emitted.shape), first, before_first)[0]


def _loss_and_gradient(logits: Value, labels: Value, merges: bool) -> tuple[Value, Value]:
    """An example's states are its labels, with blanks around and between them."""
    steps, classes = logits.shape
    log_probs = views.stored(logits - _log_sum(logits, 1))
    count, blank = as_size(2 * labels.shape[0] + 1), classes - 1
    states = arrays.update(views.fill(as_index(blank), (count,)), labels, [(1, [(0, 2)])])
    by_state: Addressing = [(0, [(0, 1)]), (views.spread(states, (steps, count), [1]), ())]
    emitted = views.stored(maps.maximum(views.view(log_probs, (steps, count), by_state), _NEVER))
    backward = _alphas(flip(emitted, [0, 1]), views.stored(flip(states, [0])), blank, merges)
    through = views.stored(_alphas(emitted, states, blank, merges) + emitted + flip(backward, [0, 1]))
    total = views.reshape(_log_sum(views.row(through, 0), 0), ())
    is_impossible = total < _NEVER / 2
    shares = maps.apply("exp", maps.maximum(through - maps.select(is_impossible, math.inf, total), -700))
    return maps.select(is_impossible, math.inf, -total), arrays.update(
        maps.apply("exp", log_probs), shares, by_state, "sub"
    )


@rule("CTCLoss")
def _ctc_loss(op: Operation, logits: Value, indices: Value, values: Value, lengths: Value) -> list[Value]:
    if (logits.rank, indices.rank, values.rank) != (3, 2, 1) or 0 in (logits.shape[2], indices.shape[1]):
        raise InvalidShapes("the shapes do not fit")
    steps, batch, classes = logits.shape
    check(
        (as_index(classes) > 0) & (as_index(indices.shape[1]) > 0), "There are no classes, or the labels have no rows"
    )
    lengths, values = maps.cast(maps.same_shape(lengths, (batch,)), I64), views.stored(maps.cast(values, I64))
    rows = views.stored(maps.same_shape(views.row(views.swapped(indices), 0), values.shape))
    check(arrays.reduce("and", (lengths >= 0) & (lengths <= steps)), "sequence_length must be between 0 and {}", steps)
    check(arrays.reduce("and", (rows >= 0) & (rows < batch)), "The labels have a row outside the batch of {}", batch)

    def each(example: Value, losses: Value, gradients: Value) -> list[Value]:
        labels = _labels_of(example, rows, values, classes - 1, op.attrs["preprocess_collapse_repeated"])
        needed, length = as_index(labels.shape[0]), views.row(lengths, example)
        if not op.attrs["ignore_longer_outputs_than_inputs"]:
            check(
                maps.equal(length, 0) | (length >= needed),
                "Not enough time for target transition sequence (required: {}, available: {}) in row {}. "
                "ignore_longer_outputs_than_inputs gives such rows no loss.",
                needed,
                length,
                example,
            )
        nothing = views.zeros(logits.dtype, (steps, classes))
        branch = Branch((length >= needed) & (length > 0))
        with branch.arm(0, barrier=True):
            shape = (as_size(assume(length, 1, max(as_index(steps).hi, 1))), classes)
            own = views.view(logits, shape, [(0, [(0, 1)]), (example, ()), (0, [(1, 1)])])
            loss, gradient = (
                maps.cast(x, logits.dtype)
                for x in _loss_and_gradient(maps.cast(own, F64), labels, op.attrs["ctc_merge_repeated"])
            )
            gradient = arrays.update(nothing, gradient, views.whole(2))
        (loss, gradient), _ = flow.merge(branch, [loss, gradient], [constant(0, logits.dtype), nothing])
        return [arrays.update_row(losses, example, loss), arrays.update_row(gradients, example, gradient)]

    losses, gradients = flow.repeat(
        batch, each, arrays.empty(logits.dtype, (batch,)), arrays.empty(logits.dtype, (batch, steps, classes))
    )
    return [losses, views.transpose(gradients, [1, 0, 2])]
