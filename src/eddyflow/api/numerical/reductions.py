"""Reductions over axes and over segments, running totals, and ranges."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.framework.wrapping import either, op_function
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, constant, convert, ones_like, raw, shape_of
from eddyflow.ops.build import apply, dtype_of


def _axes(x: Tensor, axis: Any) -> Any:
    if axis is not None:
        return list(axis) if isinstance(axis, builtins.range) else axis
    if x.rank is not None:
        return constant(np.arange(x.rank, dtype=np.int32))
    return raw.Range(0, raw.Rank(x), 1, name="range")


def _reduction(op_type: str) -> Callable[..., Tensor]:
    def reduce(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        keep = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
        x = convert(input_tensor)
        with x.graph.as_default():
            return apply(op_type, x, _axes(x, axis), keep_dims=keep, name=name)

    reduce.__name__ = reduce.__qualname__ = f"reduce_{op_type.lower()}"
    return reduce


reduce_sum, reduce_mean, reduce_prod, reduce_max, reduce_min, reduce_all, reduce_any, reduce_euclidean_norm = map(
    _reduction, ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "EuclideanNorm"]
)


def reduce_logsumexp(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keep = either("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "ReduceLogSumExp", [input_tensor]):
        x = convert(input_tensor)
        top = reduce_max(x, axis, True)
        shift = raw.StopGradient(raw.SelectV2(raw.IsFinite(top), top, 0))
        result = raw.Log(reduce_sum(raw.Exp(x - shift), axis, keep))
        return result + (shift if keep else reduce_sum(shift, axis))


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "reduce_variance", [input_tensor]):
        x = convert(input_tensor)
        return reduce_mean(raw.Square(x - reduce_mean(x, axis, True)), axis, keepdims)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "reduce_std", [input_tensor]):
        return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    x = either("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert(x, name="input")
        zero = b"" if x.dtype.kind == "S" else np.zeros((), x.dtype.numpy)
        flags = cast(raw.NotEqual(x, zero), dtypes.int64)
        return cast(reduce_sum(flags, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def _position(op_type: str) -> Callable[..., Tensor]:
    def position(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        axis = either("axis", axis, "dimension", dimension)
        return apply(op_type, input, 0 if axis is None else axis, output_type=output_type, name=name)

    position.__name__ = position.__qualname__ = op_type.lower()
    return position


argmax, argmin = _position("ArgMax"), _position("ArgMin")
arg_max = op_function("ArgMax", "input dimension", output_type=dtypes.int64)
arg_min = op_function("ArgMin", "input dimension", output_type=dtypes.int64)


def _cumulative(op_type: str) -> Callable[..., Tensor]:
    def accumulate(
        x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
    ) -> Tensor:
        return apply(op_type, x, axis, exclusive=exclusive, reverse=reverse, name=name)

    return accumulate


cumsum, cumprod, cumulative_logsumexp = map(_cumulative, ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
linspace = op_function("LinSpace", "start stop num")
_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]  # The widest argument's type wins.


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        parts = [
            convert(value, None if dtype_of(value) else dtype, label)
            for label, value in (("start", start), ("limit", limit), ("delta", delta))
        ]
        types = [part.dtype.base_dtype for part in parts] if dtype is None else [as_dtype(dtype).base_dtype]
        if not set(types) <= set(_RANGE_TYPES):
            raise TypeError(f"A range must be of type int32, int64, float32 or float64, not {types}")
        return raw.Range(*(cast(part, max(types, key=_RANGE_TYPES.index)) for part in parts), name=scope)


segment_sum, segment_mean, segment_prod, segment_max, segment_min = (
    op_function(f"Segment{kind}", "data segment_ids") for kind in ("Sum", "Mean", "Prod", "Max", "Min")
)
unsorted_segment_sum, unsorted_segment_prod, unsorted_segment_max, unsorted_segment_min = (
    op_function(f"UnsortedSegment{kind}", "data segment_ids num_segments") for kind in ("Sum", "Prod", "Max", "Min")
)


def _scaled_segment_sum(default_name: str, scale: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        with name_scope(name, default_name, [data, segment_ids]):
            ids = convert(segment_ids)
            total = raw.UnsortedSegmentSum(data, ids, num_segments)
            sizes = cast(raw.Maximum(raw.UnsortedSegmentSum(ones_like(ids), ids, num_segments), 1), total.dtype)
            ones = raw.Fill([raw.Rank(total) - 1], 1) if total.rank is None else np.ones(total.rank - 1, np.int32)
            return total / scale(raw.Reshape(sizes, raw.ConcatV2([shape_of(sizes), ones], 0)))

    return function


unsorted_segment_mean = _scaled_segment_sum("UnsortedSegmentMean", lambda sizes: sizes)
unsorted_segment_sqrt_n = _scaled_segment_sum("UnsortedSegmentSqrtN", raw.Sqrt)


def _sparse_segment(kind: str) -> Callable[..., Tensor]:
    def function(
        data: Any, indices: Any, segment_ids: Any, name: str | None = None, num_segments: Any = None
    ) -> Tensor:
        if num_segments is None:
            return apply(f"SparseSegment{kind}", data, indices, segment_ids, name=name)
        return apply(f"SparseSegment{kind}WithNumSegments", data, indices, segment_ids, num_segments, name=name)

    return function


sparse_segment_sum, sparse_segment_mean, sparse_segment_sqrt_n = map(_sparse_segment, ["Sum", "Mean", "SqrtN"])
