"""Cross entropies of logits, over all the classes or over a sample of them."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.array.arrays import concat, reshape, transpose
from eddyflow.api.framework.wrapping import either
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import is_last_axis
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.nn.embeddings import embedding_lookup
from eddyflow.api.numerical.math import equal
from eddyflow.api.numerical.random import log_uniform_candidate_sampler
from eddyflow.api.numerical.reductions import reduce_any, reduce_sum
from eddyflow.graph import Tensor, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, ones_like, raw, shape_of, zeros_like


def _require_names(function: str, sentinel: Any, labels: Any, logits: Any) -> None:
    if sentinel is not None:
        raise ValueError(f"`{function}` takes named arguments only: write `labels=` and `logits=`.")
    if labels is None or logits is None:
        raise ValueError("`labels` or `logits` is missing.")


def _alike(logits: Any, labels: Any) -> tuple[Tensor, Tensor]:
    logits = convert(logits, name="logits")
    labels = convert(labels, name="labels", preferred_dtype=logits.dtype)
    if not shapes.compatible(logits.dims, labels.dims):
        raise ValueError(f"The logits' shape {logits.shape} differs from the labels' shape {labels.shape}.")
    return logits, labels


def _softplus_parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """max(x, 0) and log(1 + exp(-|x|)), chosen by one mask so that their derivatives add up at zero too."""
    positive = x >= 0
    return raw.Select(positive, x, zeros_like(x)), raw.Log1p(raw.Exp(raw.Select(positive, -x, x)))


def sigmoid_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross entropy between `labels` and `sigmoid(logits)`, element by element."""
    _require_names("sigmoid_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        logits, labels = _alike(logits, labels)
        ramp, rest = _softplus_parts(logits)
        return raw.Add(ramp - logits * labels, rest, name=scope)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    """The sigmoid cross entropy with its term for positive labels scaled by `pos_weight`."""
    labels = either("labels", labels, "targets", targets)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        logits, labels = _alike(logits, labels)
        weight = 1 + labels * (convert(pos_weight, preferred_dtype=logits.dtype) - 1)
        return raw.Add((1 - labels) * logits, weight * raw.Softplus(-logits), name=scope)


def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None) -> Tensor:
    """The negative log likelihood of counts under a Poisson with rate `exp(log_input)`.

    The term that depends only on `targets` is left out, or approximated if `compute_full_loss`.
    """
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        log_input, targets = _alike(log_input, targets)
        loss = raw.Exp(log_input) - log_input * targets
        if not compute_full_loss:
            return loss
        stirling = targets * raw.Log(targets) - targets + 0.5 * raw.Log(2 * math.pi * targets)
        return loss + raw.Select((targets >= 0) & (targets <= 1), zeros_like(targets), stirling)


def as_matrix(x: Tensor) -> Tensor:
    """`x` with all its axes but the last merged."""
    if x.rank == 2:
        return x
    return reshape(x, [-1, shape_of(x)[-1] if x.rank is None else sizes_of(x)[-1]])


def _per_example(losses: Tensor, logits: Tensor) -> Tensor:
    if logits.rank == 2:
        return losses
    result = reshape(losses, shape_of(logits)[:-1])
    result.set_shape(logits.shape[:-1])
    return result


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The cross entropy between `labels` and `softmax(logits)`, with gradients for both.

    Unlike in TensorFlow, `axis` needs inputs of known rank.
    """
    axis = either("axis", axis, "dim", dim, -1)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        logits = convert(logits, name="logits")
        labels = cast(convert(labels, name="labels", preferred_dtype=logits.dtype), logits.dtype)
        if not is_last_axis(logits, axis):
            count = len(sizes_of(logits))
            order = sorted(range(count), key=lambda each: each == shapes.checked_axis(axis, count))
            logits, labels = transpose(logits, order), transpose(labels, order)
        losses, _ = raw.SoftmaxCrossEntropyWithLogits(as_matrix(logits), as_matrix(labels), name=scope)
        return _per_example(losses, logits)


def softmax_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: Any = None,
    logits: Any = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """The cross entropy between `labels` and `softmax(logits)`. No gradient reaches `labels`."""
    _require_names("softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = raw.StopGradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, dim if axis is None else axis, scope)


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The negative log of the probability that `softmax(logits)` gives each class in `labels`."""
    _require_names("sparse_softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]):
        labels, logits = convert(labels), convert(logits)
        if logits.rank == 0 or not shapes.compatible(labels.dims, logits.dims and logits.dims[:-1]):
            raise ValueError(
                f"Labels of shape {labels.shape} do not fit logits of shape {logits.shape}. The labels need the "
                "logits' shape without its last axis."
            )
        flat = labels if logits.rank == 2 else reshape(labels, [-1])
        losses = _per_example(raw.SparseSoftmaxCrossEntropyWithLogits(as_matrix(logits), flat)[0], logits)
        losses.set_shape(labels.dims)
        return losses


def compute_sampled_logits(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    subtract_log_q: bool = True,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = None,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The logits of each example's true classes and then of the sampled ones, and the matching targets."""
    labels, inputs = cast(labels, dtypes.int64), convert(inputs)
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
    sampled, true_counts, sampled_counts = (raw.StopGradient(value) for value in sampled_values)
    sampled, true_ids = cast(sampled, dtypes.int64), reshape(labels, [-1])
    ids, split_at = concat([true_ids, sampled], 0), sizes_of(true_ids)[0]
    rows = cast(embedding_lookup(weights, ids, partition_strategy), inputs.dtype)
    offsets = cast(embedding_lookup(biases, ids, partition_strategy), inputs.dtype)
    true_rows = reshape(rows[:split_at], [-1, num_true, shape_of(rows)[1]])
    true_logits = reduce_sum(true_rows * inputs[:, None], 2) + reshape(offsets[:split_at], [-1, num_true])
    other_logits = matmul(inputs, rows[split_at:], transpose_b=True) + offsets[split_at:]
    if remove_accidental_hits:
        hits = reduce_any(equal(reshape(labels, [-1, num_true, 1]), sampled), 1)
        other_logits += cast(hits, inputs.dtype) * float(max(inputs.dtype.min, dtypes.float32.min))
    if subtract_log_q:
        true_logits -= raw.Log(cast(true_counts, inputs.dtype))
        other_logits -= raw.Log(cast(sampled_counts, inputs.dtype))
    return (
        concat([true_logits, other_logits], 1, name),
        concat([ones_like(true_logits) / num_true, zeros_like(other_logits)], 1),
    )


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str = "nce_loss",
) -> Tensor:
    """Each example's noise-contrastive loss: a logistic loss on its true classes and on sampled ones."""
    with name_scope(name, "nce_loss", [weights, biases, inputs, labels]):
        logits, targets = compute_sampled_logits(
            weights,
            biases,
            labels,
            inputs,
            num_sampled,
            num_classes,
            num_true,
            sampled_values,
            remove_accidental_hits=remove_accidental_hits,
            partition_strategy=partition_strategy,
        )
        return reduce_sum(sigmoid_cross_entropy_with_logits(labels=targets, logits=logits), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """Each example's softmax cross entropy over only its true classes and a sample of the others."""
    with name_scope(name, "sampled_softmax_loss", [weights, biases, inputs, labels]):
        logits, targets = compute_sampled_logits(
            weights,
            biases,
            labels,
            inputs,
            num_sampled,
            num_classes,
            num_true,
            sampled_values,
            remove_accidental_hits=remove_accidental_hits,
            partition_strategy=partition_strategy,
            seed=seed,
        )
        return softmax_cross_entropy_with_logits(labels=targets, logits=logits)


def compute_average_loss(per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None) -> Tensor:
    """The sum of the weighted losses, divided by the global batch size."""
    losses = convert(per_example_loss)
    if sample_weight is not None:
        losses = losses * cast(sample_weight, losses.dtype)
    return reduce_sum(losses) / cast(
        shape_of(losses)[0] if global_batch_size is None else global_batch_size, losses.dtype
    )


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """The sum, since there is one replica."""
    return reduce_sum(regularization_loss)
