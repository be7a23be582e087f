"""The running totals behind every metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import identity, zeros
from eddyflow.api.framework.graphs import add_to_collections
from eddyflow.api.nn.weighting import aligned, aligned_weights, broadcast_weights
from eddyflow.api.numerical.math import maximum
from eddyflow.api.state.assign import assign_add
from eddyflow.api.state.variables import Variable
from eddyflow.graph import DType, GraphKeys, Tensor, dtypes
from eddyflow.ops import cast, raw

Metric = tuple[Any, Any]


def metric_variable(shape: Any, dtype: Any, validate_shape: bool = True, name: str | None = None) -> Any:
    return Variable(
        lambda: zeros(shape, dtype),
        trainable=False,
        validate_shape=validate_shape,
        name=name,
        collections=[GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES],
    )


def running(name: str, amount: Tensor, shape: Any = ()) -> Metric:
    """A new total, and the op that adds `amount` to it."""
    variable = metric_variable(shape, amount.dtype, name=name)
    return variable, assign_add(variable, amount)


def published(
    formula: Callable[..., Any], totals: Sequence[Metric], metrics_collections: Any, updates_collections: Any
) -> Metric:
    """`formula` of the totals as they stand, and of the totals after their updates."""
    value, update = (identity(formula(*column), name) for column, name in zip(zip(*totals), ("value", "update_op")))
    return collected(value, update, metrics_collections, updates_collections)


def collected(value: Tensor, update: Tensor, metrics_collections: Any, updates_collections: Any) -> Metric:
    add_to_collections(metrics_collections or [], value)
    add_to_collections(updates_collections or [], update)
    return value, update


def ratio(part: Any, whole: Any) -> Tensor:
    """Zero while `whole` is not positive."""
    return raw.DivNoNan(part, maximum(whole, 0))


def matched(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    labels, predictions = aligned(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def weights_for(values: Tensor, weights: Any, dtype: DType = dtypes.float32) -> Tensor:
    """One weight for each of `values`."""
    return broadcast_weights(aligned_weights(cast(1 if weights is None else weights, dtype), values), values)
