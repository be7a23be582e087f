"""The CTC loss and its gradient, by the forward and backward recursions of `ops/nn/sequence_decoding.py`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.emit.padding import fitted
from eddyflow.compiler.backends.xla.nodes import call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, check
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import BOOL, I64, Value
from eddyflow.graph import Operation

_NEVER = -1e30  # The logarithm of a probability of 0, which can still be subtracted from itself.
_UNROLLED = 4


def _packed(labels: jax.Array, kept: jax.Array, width: int) -> tuple[jax.Array, jax.Array]:
    """For each row of `kept`, the labels that it marks, and their count."""
    places = jnp.where(kept, jnp.cumsum(kept, 1) - 1, width)
    rows = jnp.zeros((len(kept), width), labels.dtype)
    return rows.at[np.arange(len(kept))[:, None], places].set(labels, mode="drop"), kept.sum(1)


def _alphas(emitted: jax.Array, stay: jax.Array, skip: jax.Array) -> jax.Array:
    """The log probability of being in each state at each time, not counting what is emitted at that time."""

    def step(alpha: jax.Array, scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        previous = jnp.pad(alpha + scores, [(0, 0), (2, 0)], constant_values=_NEVER)
        ways = previous[:, 2:] + stay, previous[:, 1:-1], previous[:, :-2] + skip
        best = jnp.maximum(jnp.maximum(ways[0], ways[1]), ways[2])
        return best + jnp.log(sum(jnp.exp(way - best) for way in ways)), alpha

    first = jnp.broadcast_to(jnp.where(np.arange(emitted.shape[2]) < 2, 0.0, _NEVER), emitted.shape[1:])
    return lax.scan(step, first, emitted, unroll=_UNROLLED)[1]


def _loss_and_gradient(
    log_probs: jax.Array, labels: jax.Array, counts: jax.Array, lengths: jax.Array, merge: bool
) -> tuple[jax.Array, jax.Array]:
    """An example's states are its labels, with blanks around and between them."""
    steps, batch, classes = log_probs.shape
    states = jnp.full((batch, 2 * labels.shape[1] + 1), classes - 1, labels.dtype).at[:, 1::2].set(labels)
    times, examples, places = np.ogrid[:steps, :batch, : states.shape[1]]
    lengths, counts = lengths[:, None], 2 * counts[:, None] + 1
    inside = (times < lengths) & (places < counts)
    # Backwards, each example is read from its own last time and state. Both directions share one loop.
    back_times, back_places = (lengths - 1 - times) % steps, (counts - 1 - places) % states.shape[1]
    back_states = states[examples[0], back_places[0]]
    emitted, back_emitted = (
        jnp.where(inside, jnp.maximum(log_probs[when, examples, which], _NEVER), _NEVER)
        for when, which in ((times, states), (back_times, back_states))
    )
    both = jnp.concatenate([states, back_states])
    is_blank = both == classes - 1
    may_skip = ~is_blank & ((both != jnp.roll(both, 2, 1)) | (not merge))
    penalties = jnp.where(is_blank | merge, 0, _NEVER), jnp.where(may_skip, 0, _NEVER)
    forward, backward = jnp.split(_alphas(jnp.concatenate([emitted, back_emitted], 1), *penalties), 2, 1)
    through = forward + emitted + backward[back_times, examples, back_places]
    totals = jax.nn.logsumexp(through[0], 1)
    is_possible = totals > _NEVER / 2
    shares = jnp.where(is_possible[:, None], jnp.exp(through - totals[:, None]), 0)
    used = jnp.einsum("tbs,bsc->tbc", shares, jax.nn.one_hot(states, classes, dtype=shares.dtype))
    return jnp.where(is_possible, -totals, np.inf), jnp.where(times < lengths, jnp.exp(log_probs) - used, 0)


def _ctc(
    attrs: Mapping[str, Any],
    most_labels: int | None,
    logits: jax.Array,
    rows: jax.Array,
    values: jax.Array,
    count: jax.Array,
    lengths: jax.Array,
) -> tuple[jax.Array, ...]:
    """The loss, the gradient, and for each example, whether its labels are classes, and how many they are."""
    (steps, batch, classes), every = logits.shape, np.arange(len(values))
    rows, lengths = jnp.asarray(fitted(rows, values.shape)), jnp.asarray(fitted(lengths, (batch,)))
    own = (rows == np.arange(batch)[:, None]) & (every < count)
    own &= every <= jnp.where(own & (values < classes - 1), every, -1).max(1, keepdims=True)  # The rest is padding.
    are_classes = ~(own & ((values < 0) | (values >= classes - 1))).any(1)
    if attrs["preprocess_collapse_repeated"]:
        before = lax.cummax(jnp.pad(jnp.where(own, every, -1), [(0, 0), (1, 0)], constant_values=-1), 1)[:, :-1]
        own &= (before < 0) | (values[before] != values)
    labels, counts = _packed(values, own, min(steps, most_labels or len(values)))
    log_probs = jax.nn.log_softmax(logits.astype(np.float64))
    loss, gradient = _loss_and_gradient(log_probs, labels, counts, lengths, attrs["ctc_merge_repeated"])
    counted = lengths >= jnp.maximum(counts, 1)
    return jnp.where(counted, loss, 0), jnp.where(counted[:, None], gradient, 0), are_classes, counts


@rule("CTCLoss")
def _ctc_loss(op: Operation, logits: Value, indices: Value, values: Value, lengths: Value) -> Sequence[Value]:
    if (logits.rank, indices.rank, values.rank) != (3, 2, 1) or 0 in (*logits.shape, *indices.shape):
        raise NotNative("it is empty")
    steps, batch, classes = logits.shape
    if not isinstance(classes, int):
        raise NotNative("the number of classes is not fixed")
    lengths, count = maps.cast(maps.same_shape(lengths, (batch,)), I64), values.shape[0]
    check(
        arrays.reduce("and", (lengths >= 0) & (lengths <= steps)),
        "sequence_length must be {} numbers between 0 and {}",
        batch,
        steps,
    )
    rows = maps.same_shape(views.reshape(views.part(indices, 1, 0, 1), indices.shape[:1]), (count,))
    rows = arrays.checked_indices(rows, batch, "The labels have a row {} outside the batch of {}")
    most_labels = None if indices.const is None else int(np.unique_counts(indices.const[:, 0]).counts.max())
    loss, gradient, are_classes, counts = call(
        partial(_ctc, op.attrs, most_labels),
        [logits, rows, values, as_index(count), lengths],
        *((logits.dtype, (batch,)), (logits.dtype, logits.shape), (BOOL, (batch,)), (I64, (batch,))),
    )
    arrays.require(are_classes, f"All labels must be in the range [0, {classes - 1})")
    if not op.attrs["ignore_longer_outputs_than_inputs"]:
        is_short = (lengths > 0) & (lengths < counts)
        row = arrays.position("argmax", is_short, 0)
        check(
            ~views.row(is_short, row),
            "Not enough time for target transition sequence (required: {}, available: {}) in row {}. "
            "ignore_longer_outputs_than_inputs gives such rows no loss.",
            views.row(counts, row),
            views.row(lengths, row),
            row,
        )
    return [loss, gradient]
