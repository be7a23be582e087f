"""Ops that rank, search or count values."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_value
from eddyflow.ops.build import cast, raw, shape_of


def _static_count(tensor: Tensor) -> int | None:
    shapes.with_rank(tensor.dims, 0)
    value = static_value(tensor)
    if value is not None and value < 0:
        raise ValueError(f"'{tensor.name}' must not be negative, but is {value}")
    return None if value is None else int(value)


def _top_dims(dims: Dims, k: int | None) -> Dims:
    if dims is None:
        return None
    if not dims or (k is not None and (k < 0 or (dims[-1] is not None and dims[-1] < k))):
        raise ValueError(f"Cannot take the top {k} of the last axis of shape {shapes.show(dims)}")
    return (*dims[:-1], k)


@register
class TopKV2(Op):
    """Of equal values, the one with the lower index comes first. NaN counts as the largest."""

    signature = "input: T, k: int32 -> values: T, indices: int32"
    attrs = "sorted: bool = True; T: real"
    takes_missing_gradients = True

    def shape(self, op: Operation) -> Dims:
        return _top_dims(op.inputs[0].dims, op.attrs["k"] if "k" in op.attrs else _static_count(op.inputs[1]))

    def kernel(self, op: Operation, x: Value, count: Value = None) -> Any:
        k = op.attrs["k"] if count is None else count.item()
        dims = _top_dims(x.shape, k)
        keys = -x if x.dtype.kind == "f" else ~x
        if (missing := np.isnan(keys)).any():
            indices = np.lexsort((keys, ~missing))[..., :k]
        elif x.size > 1024 and 0 < 4 * k < x.shape[-1]:
            chosen = _smallest_places(keys, k).reshape(dims)
            indices = np.take_along_axis(chosen, np.take_along_axis(keys, chosen, -1).argsort(-1, "stable"), -1)
        else:
            indices = keys.argsort(-1, "stable")[..., :k]
        return np.take_along_axis(x, indices, -1), indices

    def gradient(self, op: Operation, grad: Tensor, unused: None) -> Any:
        sizes = shape_of(op.inputs[0])
        rows = raw.Prod(sizes[:-1], 0)
        starts = raw.Reshape(raw.Range(0, rows, 1) * sizes[-1], raw.ConcatV2([sizes[:-1], [1]], 0))
        flat = raw.UnsortedSegmentSum(grad, op.outputs[1] + starts, rows * sizes[-1])
        return [raw.Reshape(flat, sizes)] + [None] * (len(op.inputs) - 1)


def _smallest_places(keys: Value, k: int) -> Value:
    """The indices of each row's `k` smallest keys, in their own order, without sorting the row."""
    last = np.partition(keys, k - 1, -1)[..., k - 1 : k]
    below, tied = keys < last, keys == last
    room = k - below.sum(-1, keepdims=True)
    return np.nonzero(below | (tied & (tied.cumsum(-1) <= room)))[-1]


@register
class TopK(TopKV2):
    signature = "input: T -> values: T, indices: int32"
    attrs = "k: int; sorted: bool = True; T: real"


@register
class InTopKV2(Op):
    """Ties at the boundary count as inside. A row with a prediction that is not finite does not."""

    signature = "predictions: float32, targets: T, k: T -> precision: bool"
    attrs = "T: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(shapes.with_rank(op.inputs[0].dims, 2)[:1], op.inputs[1].dims)

    def kernel(self, op: Operation, predictions: Value, targets: Value, k: Value = None) -> Value:
        shapes.merge(shapes.with_rank(predictions.shape, 2)[:1], targets.shape)
        valid = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
        wanted = np.take_along_axis(predictions, np.where(valid, targets, 0)[:, None], 1)
        return valid & ((predictions > wanted).sum(1) < (op.attrs["k"] if k is None else k))


@register
class InTopK(InTopKV2):
    signature = "predictions: float32, targets: T -> precision: bool"
    attrs = "k: int; T: index = int32"


@register
class NthElement(Op):
    signature = "input: T, n: int32 -> values: T"
    attrs = "reverse: bool = False; T: real"

    def shape(self, op: Operation) -> Dims:
        n = _static_count(op.inputs[1])
        dims = _top_dims(op.inputs[0].dims, None if n is None else n + 1)
        return dims and dims[:-1]

    def kernel(self, op: Operation, x: Value, n: Value) -> Value:
        if not x.ndim or not 0 <= n < x.shape[-1]:
            raise ValueError(f"The last axis of shape {x.shape} has no element number {n}")
        place = -1 - n if op.attrs["reverse"] else n
        return np.partition(x, place, -1)[..., place]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        chosen = cast(raw.Equal(raw.ExpandDims(op.outputs[0], -1), op.inputs[0]), grad.dtype)
        return chosen * raw.ExpandDims(grad / raw.Sum(chosen, -1), -1), None


class Bound(Op):
    signature = "sorted_inputs: T, values: T -> output: out_type"
    attrs = "out_type: index = int32"
    differentiable = False

    def __init__(self, type: str, side: Literal["left", "right"]) -> None:
        self.type, self.side = type, side

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[1].dims, 2)

    def kernel(self, op: Operation, rows: Value, values: Value) -> Value:
        shapes.merge(rows.shape, (len(values), None))
        return np.reshape([row.searchsorted(wanted, self.side) for row, wanted in zip(rows, values)], values.shape)


register(Bound("LowerBound", "left"))
register(Bound("UpperBound", "right"))


@register
class Bucketize(Op):
    signature = "input: T -> output: int32"
    attrs = "T: real; boundaries: list(float)"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        if op.attrs["boundaries"] != sorted(op.attrs["boundaries"]):
            raise ValueError("The boundaries must be sorted")
        return op.inputs[0].dims

    def kernel(self, op: Operation, x: Value) -> Value:
        return np.array(op.attrs["boundaries"], np.float32).searchsorted(x, "right")


@register
class Bincount(Op):
    signature = "arr: int32, size: int32, weights: T -> bins: T"
    attrs = "T: real"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (_static_count(op.inputs[1]),)

    def kernel(self, op: Operation, values: Value, size: Value, weights: Value) -> Value:
        if (values < 0).any():
            raise ValueError("The values to count must not be negative")
        bins, kept = np.zeros(size, weights.dtype), values < size
        np.add.at(bins, values[kept], weights[kept] if weights.size else 1)
        return bins


@register
class HistogramFixedWidth(Op):
    signature = "values: T, value_range: T, nbins: int32 -> out: dtype"
    attrs = "T: real; dtype: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[1].dims, (2,))
        return (_static_count(op.inputs[2]),)

    def kernel(self, op: Operation, values: Value, value_range: Value, nbins: Value) -> Value:
        low, high = value_range
        if not low < high or nbins <= 0:
            raise ValueError(f"Cannot divide the range from {low} to {high} into {nbins} bins")
        bins = (np.maximum(values, low) - low).astype(np.float64) / (float(high - low) / int(nbins))
        return np.bincount(np.minimum(bins, nbins - 1).astype(np.intp).ravel(), minlength=int(nbins))
