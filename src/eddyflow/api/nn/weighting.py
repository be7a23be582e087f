"""Lining up labels, predictions and weights, for losses and metrics."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import expand_dims, reshape, squeeze
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.numerical.math import equal
from eddyflow.graph import Operation, Tensor, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of


def _fewer_axes(x: Tensor, rank: int | None) -> Tensor:
    """`x` without its last axis, if that has size 1 and is one more than `rank`."""
    if rank is not None and x.rank == rank + 1 and x.dims[-1] in (1, None):
        return squeeze(x, [-1])
    return x


def aligned(labels: Any, predictions: Any, extra_axes: int = 0) -> tuple[Tensor, Tensor]:
    """The two with ranks that differ by `extra_axes`, if dropping a last axis of size 1 achieves that."""
    labels, predictions = convert(labels), convert(predictions)
    if labels.rank is not None and predictions.rank is not None:
        return _fewer_axes(labels, predictions.rank - extra_axes), _fewer_axes(predictions, labels.rank + extra_axes)
    gap = raw.Rank(predictions) - raw.Rank(labels) - extra_axes

    def trimmed(x: Tensor, wanted: Tensor) -> Tensor:
        if x.rank is not None and x.dims[-1:] not in ((1,), (None,)):
            return x
        return reshape(x, raw.Shape(x)[: raw.Rank(x) - cast(wanted, dtypes.int32)])

    return trimmed(labels, equal(gap, -1)), trimmed(predictions, equal(gap, 1))


def remove_squeezable_dimensions(
    labels: Any, predictions: Any, expected_rank_diff: int = 0, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`aligned`, with TensorFlow's arguments."""
    with name_scope(name, "remove_squeezable_dimensions", [labels, predictions]):
        return aligned(labels, predictions, expected_rank_diff)


def aligned_weights(weights: Any, values: Tensor) -> Tensor:
    """`weights` with a last axis of size 1 added or dropped, if that gives it the rank of `values`."""
    weights = convert(weights)
    if weights.rank != 0 and None in (weights.rank, values.rank):
        rank = raw.Rank(weights)
        gap = raw.Rank(values) - rank
        rank += gap * cast(equal(abs(gap), 1) & (rank > 0), dtypes.int32)
        return reshape(weights, raw.ConcatV2([raw.Shape(weights), [1]], 0)[:rank])
    if weights.rank and values.rank == weights.rank + 1:
        return expand_dims(weights, -1)
    return _fewer_axes(weights, values.rank)


_MISFIT = "The weights' shape does not broadcast to the values' shape."


def _rank_checks(weights: Tensor, values: Tensor) -> list[Operation]:
    """Raise if the static shapes do not fit. Gives the check of the ranks, if those are not known."""
    if weights.rank != 0 and None in (weights.rank, values.rank):
        return [raw.Assert(equal(raw.Rank(weights), 0) | equal(raw.Rank(weights), raw.Rank(values)), [_MISFIT])]
    if weights.rank and not shapes.compatible([None if size == 1 else size for size in weights.dims], values.dims):
        raise ValueError(f"{_MISFIT} values.shape={values.shape}. weights.shape={weights.shape}.")
    return []


def assert_broadcastable(weights: Any, values: Any) -> Operation:
    """An op that fails unless `weights` is a scalar, or has the rank of `values` and each of its sizes or 1."""
    weights, values = convert(weights), convert(values)
    with control_dependencies(_rank_checks(weights, values)):
        sizes = raw.Shape(weights)
        fits = equal(sizes, 1) | equal(sizes, raw.Shape(values)[: raw.Size(sizes)])
    return raw.Assert(raw.All(fits, [0]), [_MISFIT, "Their shapes are", sizes, "and", shape_of(values)])


def broadcast_weights(weights: Any, values: Any) -> Tensor:
    """`weights`, which is a scalar or has the rank of `values`, in the shape of `values`."""
    values = convert(values)
    weights = convert(weights, preferred_dtype=values.dtype)
    with control_dependencies(_rank_checks(weights, values)):
        result = raw.BroadcastTo(weights, shape_of(values), name="broadcast_weights")
    result.set_shape(values.dims)
    return result
