"""Reductions over the axes of ragged tensors, and over segments of their rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.api.ragged.arrays import expand_dims, require_same_splits, splits_dtype
from eddyflow.api.ragged.tensor import RaggedTensor, as_ragged_or_dense, from_splits, positive_axis, with_ragged_rank
from eddyflow.graph import Tensor, dtypes, static_value
from eddyflow.ops import cast, convert, ones_like, raw, zeros_like
from eddyflow.ops.array import ragged
from eddyflow.ops.build import apply


def _on_flat(function: Any, *tensors: Any) -> Any:
    """An elementwise function of tensors, ragged or not, that have the same rows by construction."""
    result = function(*(getattr(each, "flat_values", each) for each in tensors))
    return from_splits(result, *getattr(tensors[0], "nested_row_splits", ()))


def segments(kind: str, data: Any, ids: Any, count: Any) -> Any:
    """The rows of `data` that share an id, combined. Each result is as long as the longest row that goes into it."""
    data, ids = as_ragged_or_dense(data), as_ragged_or_dense(ids, preferred_dtype=dtypes.int32)
    if kind in ("Mean", "SqrtN"):
        sums, sizes = (segments("Sum", each, ids, count) for each in (data, _on_flat(ones_like, data)))
        return _on_flat(lambda total, size: total / (size if kind == "Mean" else raw.Sqrt(size)), sums, sizes)
    if not isinstance(data, RaggedTensor) and not isinstance(ids, RaggedTensor):
        return apply(f"UnsortedSegment{kind}", data, ids, count)
    dtype = splits_dtype(data, ids)
    if ids.shape.ndims != 1:
        data, ids = with_ragged_rank(data, 1, dtype), with_ragged_rank(ids, 1, dtype)
        (splits,) = require_same_splits([[data.row_splits], [ids.row_splits]])
        with splits.graph.control_dependencies([splits]):
            return segments(kind, data.values, ids.values, count)
    splits = ragged.splits_from_lengths(raw.Maximum(raw.UnsortedSegmentMax(data.row_lengths(), ids, count), 0))
    rows = data.value_rowids()
    targets = raw.GatherV2(ids, rows, 0)
    places = raw.GatherV2(splits, raw.Maximum(targets, 0), 0) + ragged.columns(data.row_splits, rows)
    return from_splits(segments(kind, data.values, raw.SelectV2(targets < 0, -1, places), splits[-1]), splits)


def reduce(kind: str, x: RaggedTensor, axis: Any, keep: bool) -> Any:
    """`kind` is the type of the dense op."""
    if kind in ("All", "Any"):
        flags = _on_flat(lambda values: cast(convert(values, dtypes.bool), dtypes.int32), x)
        counts = reduce("Prod" if kind == "All" else "Sum", flags, axis, keep)
        return _on_flat(lambda values: cast(values, dtypes.bool), counts)
    if kind == "Mean":
        sums, sizes = (reduce("Sum", each, axis, keep) for each in (x, _on_flat(ones_like, x)))
        return _on_flat(Tensor.__truediv__, sums, sizes)
    if kind == "EuclideanNorm":
        return _on_flat(raw.Sqrt, reduce("Sum", _on_flat(raw.Square, x), axis, keep))
    if axis is None and not keep:
        return apply(kind, raw.Reshape(x.flat_values, [-1]), [0])
    known = static_value(axis) if isinstance(axis, Tensor) else axis
    if axis is not None and known is None:
        raise ValueError("`axis` has to be a constant.")
    result: Any = x
    axes = range(len(x.shape)) if axis is None else {positive_axis(each, x) for each in np.ravel(known)}
    for each in sorted(axes, reverse=True):
        result = _along(kind, result, each)
    for each in sorted(axes) if keep else ():
        result = expand_dims(result, each)
    return result


def _along(kind: str, x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return apply(kind, x, [axis])
    if axis == 0:
        return segments(kind, x, zeros_like(x.row_starts()), 1).values
    if axis == 1:
        return segments(kind, x.values, x.value_rowids(), x.nrows())
    return x.with_values(_along(kind, x.values, axis - 1))


def join(x: Any, axis: Any, keep: bool, separator: str) -> Any:
    """`tf.strings.reduce_join` over the innermost ragged axis, an axis within it, or all axes."""
    if axis is None and not keep:
        return raw.ReduceJoin(raw.Reshape(x.flat_values, [-1]), [0], separator=separator)
    depth = None if axis is None or np.size(axis) != 1 else positive_axis(np.ravel(axis)[0], x)
    if depth is None or depth < x.ragged_rank:
        raise NotImplementedError("A ragged tensor of strings can be joined whole, or along one of its innermost axes")
    *outer, splits = x.nested_row_splits
    if depth > x.ragged_rank:
        result = x.with_flat_values(raw.ReduceJoin(x.flat_values, [depth - x.ragged_rank], separator=separator))
    else:
        rows = raw.UnsortedSegmentJoin(
            x.flat_values, ragged.row_ids(splits), ragged.count(splits) - 1, separator=separator
        )
        result = from_splits(rows, *outer)
    return expand_dims(result, depth) if keep else result
