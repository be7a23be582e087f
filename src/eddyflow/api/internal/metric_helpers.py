"""The private functions of `metrics_impl`, from which libraries build metrics of their own."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.graphs import add_to_collections
from eddyflow.api.metrics.confusion import totals_at
from eddyflow.api.nn.weighting import aligned, aligned_weights
from eddyflow.graph import Tensor
from eddyflow.ops import convert, raw

_COUNTS = {"tp": "true_positives", "fn": "false_negatives", "tn": "true_negatives", "fp": "false_positives"}


def with_aligned_ranks(
    predictions: TensorInput, labels: TensorInput | None, weights: TensorInput | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The three with one rank, if adding or dropping a last axis of size 1 achieves that."""
    truth, guesses = (None, convert(predictions)) if labels is None else aligned(labels, predictions)
    return guesses, truth, None if weights is None else aligned_weights(weights, guesses)


def confusion_matrix_at_thresholds(
    labels: TensorInput,
    predictions: TensorInput,
    thresholds: Sequence[float],
    weights: TensorInput | None = None,
    includes: Sequence[str] | None = None,
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The running counts "tp", "fn", "tn" and "fp" at each threshold, and the ops that update them."""
    if unknown := set(includes or ()) - _COUNTS.keys():
        raise ValueError(f"includes may hold {list(_COUNTS)}, not {sorted(unknown)}")
    keys = [key for key in _COUNTS if includes is None or key in includes]
    values, updates = zip(*totals_at(thresholds, [_COUNTS[key] for key in keys], labels, predictions, weights))
    return dict(zip(keys, values)), dict(zip(keys, updates))


def aggregate_variable(v: TensorInput, collections: Sequence[str] | None) -> Tensor:
    """A metric variable's value, which is also added to `collections`."""
    value = raw.Identity(v)
    add_to_collections(collections or (), value)
    return value


def safe_scalar_div(numerator: Tensor, denominator: Tensor, name: str | None) -> Tensor:
    """The quotient, or zero if the denominator is."""
    return raw.DivNoNan(numerator, denominator, name=name)
