"""Reductions over axes and over segments, running totals, and ranges."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, constant, convert, ones_like, raw, shape_of
from eddyflow.ops.build import apply, dtype_of
from eddyflow.ops.overrides import overridable


def _axes(x: Tensor, axis: Any) -> Any:
    if axis is not None:
        return list(axis) if isinstance(axis, builtins.range) else axis
    if x.rank is not None:
        return constant(np.arange(x.rank, dtype=np.int32))
    return raw.Range(0, raw.Rank(x), 1, name="range")


@overridable
def _reduce(
    op_type: str,
    input_tensor: TensorInput,
    axis: Any,
    keepdims: bool | None,
    name: str | None,
    reduction_indices: Any,
    keep_dims: bool | None,
) -> Tensor:
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keep = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
    x = convert(input_tensor, preferred_dtype=dtypes.bool if op_type in ("All", "Any") else None)
    with x.graph.as_default():
        return apply(op_type, x, _axes(x, axis), keep_dims=keep, name=name)


def reduce_sum(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The sum of the elements along `axis`, or of all of them."""
    return _reduce("Sum", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_mean(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The mean of the elements along `axis`, or of all of them."""
    return _reduce("Mean", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_prod(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The product of the elements along `axis`, or of all of them."""
    return _reduce("Prod", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_max(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The largest element along `axis`, or of all. NaN gives NaN, where TensorFlow usually skips it."""
    return _reduce("Max", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_min(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The smallest element along `axis`, or of all. NaN gives NaN, where TensorFlow usually skips it."""
    return _reduce("Min", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_all(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """Whether every element is true, along `axis` or in the whole tensor."""
    return _reduce("All", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_any(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """Whether any element is true, along `axis` or in the whole tensor."""
    return _reduce("Any", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_euclidean_norm(
    input_tensor: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The L2 norm along `axis`, or of all elements. It has a gradient here, unlike in TensorFlow."""
    return _reduce("EuclideanNorm", input_tensor, axis, keepdims, name, reduction_indices, keep_dims)


def reduce_logsumexp(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The overflow-free `log(sum(exp(x)))` of the elements along `axis`, or of all of them."""
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keep = either("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "ReduceLogSumExp", [input_tensor]):
        x = convert(input_tensor)
        top = reduce_max(x, axis, True)
        shift = raw.StopGradient(raw.SelectV2(raw.IsFinite(top), top, 0))
        result = raw.Log(reduce_sum(raw.Exp(x - shift), axis, keep))
        return result + (shift if keep else reduce_sum(shift, axis))


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The variance of the elements along `axis`, or of all of them."""
    with name_scope(name, "reduce_variance", [input_tensor]):
        x = convert(input_tensor)
        return reduce_mean(raw.Square(x - reduce_mean(x, axis, True)), axis, keepdims)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The standard deviation of the elements along `axis`, or of all of them."""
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
    """The number of elements that are not zero, along `axis` or in the whole tensor."""
    x = either("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert(x, name="input")
        zero = b"" if x.dtype.kind == "S" else np.zeros((), x.dtype.numpy)
        flags = cast(raw.NotEqual(x, zero), dtypes.int64)
        return cast(reduce_sum(flags, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def argmax(
    input: TensorInput,
    axis: TensorInput | None = None,
    name: str | None = None,
    dimension: TensorInput | None = None,
    output_type: DTypeInput = dtypes.int64,
) -> Tensor:
    """The position of the largest element along `axis`. The first NaN wins, where TensorFlow skips NaN."""
    axis = either("axis", axis, "dimension", dimension)
    return raw.ArgMax(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: TensorInput,
    axis: TensorInput | None = None,
    name: str | None = None,
    dimension: TensorInput | None = None,
    output_type: DTypeInput = dtypes.int64,
) -> Tensor:
    """The position of the smallest element along `axis`. The first NaN wins, where TensorFlow skips NaN."""
    axis = either("axis", axis, "dimension", dimension)
    return raw.ArgMin(input, 0 if axis is None else axis, output_type=output_type, name=name)


def arg_max(
    input: TensorInput, dimension: TensorInput, output_type: DTypeInput = dtypes.int64, name: str | None = None
) -> Tensor:
    """`argmax` with its older arguments: the position of the largest element along `dimension`."""
    return raw.ArgMax(input, dimension, output_type=output_type, name=name)


def arg_min(
    input: TensorInput, dimension: TensorInput, output_type: DTypeInput = dtypes.int64, name: str | None = None
) -> Tensor:
    """`argmin` with its older arguments: the position of the smallest element along `dimension`."""
    return raw.ArgMin(input, dimension, output_type=output_type, name=name)


def cumsum(
    x: TensorInput, axis: TensorInput = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running sum along `axis`. With `exclusive`, each leaves out its own element."""
    return raw.Cumsum(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: TensorInput, axis: TensorInput = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running product along `axis`. With `exclusive`, each leaves out its own element."""
    return raw.Cumprod(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumulative_logsumexp(
    x: TensorInput, axis: TensorInput = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running `log(sum(exp(x)))` along `axis`. With `exclusive`, each leaves out its own element."""
    return raw.CumulativeLogsumexp(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def linspace(start: TensorInput, stop: TensorInput, num: TensorInput, name: str | None = None) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, both included."""
    return raw.LinSpace(start, stop, num, name=name)


_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]  # The widest argument's type wins.


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """The numbers from `start` up to, but not including, `limit`, in steps of `delta`. One argument is the limit."""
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


def segment_sum(data: TensorInput, segment_ids: TensorInput, name: str | None = None) -> Tensor:
    """The sum of the rows of `data` that share each id. `segment_ids` must be sorted."""
    return raw.SegmentSum(data, segment_ids, name=name)


def segment_mean(data: TensorInput, segment_ids: TensorInput, name: str | None = None) -> Tensor:
    """The mean of the rows of `data` that share each id. `segment_ids` must be sorted."""
    return raw.SegmentMean(data, segment_ids, name=name)


def segment_prod(data: TensorInput, segment_ids: TensorInput, name: str | None = None) -> Tensor:
    """The product of the rows of `data` that share each id. `segment_ids` must be sorted."""
    return raw.SegmentProd(data, segment_ids, name=name)


def segment_max(data: TensorInput, segment_ids: TensorInput, name: str | None = None) -> Tensor:
    """The maximum of the rows of `data` that share each id. `segment_ids` must be sorted."""
    return raw.SegmentMax(data, segment_ids, name=name)


def segment_min(data: TensorInput, segment_ids: TensorInput, name: str | None = None) -> Tensor:
    """The minimum of the rows of `data` that share each id. `segment_ids` must be sorted."""
    return raw.SegmentMin(data, segment_ids, name=name)


@overridable
def unsorted_segment_sum(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """The sum of the slices of `data` that share each id, in any order. Negative ids are dropped."""
    return raw.UnsortedSegmentSum(data, segment_ids, num_segments, name=name)


@overridable
def unsorted_segment_prod(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """The product of the slices of `data` that share each id, in any order. Negative ids are dropped."""
    return raw.UnsortedSegmentProd(data, segment_ids, num_segments, name=name)


@overridable
def unsorted_segment_max(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """The maximum of the slices of `data` that share each id, in any order. Negative ids are dropped."""
    return raw.UnsortedSegmentMax(data, segment_ids, num_segments, name=name)


@overridable
def unsorted_segment_min(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """The minimum of the slices of `data` that share each id, in any order. Negative ids are dropped."""
    return raw.UnsortedSegmentMin(data, segment_ids, num_segments, name=name)


def _segment_sums_and_sizes(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput
) -> tuple[Tensor, Tensor]:
    """Each segment's sum, and its size (at least one) in a shape that broadcasts against the sum."""
    ids = convert(segment_ids)
    total = raw.UnsortedSegmentSum(data, ids, num_segments)
    sizes = cast(raw.Maximum(raw.UnsortedSegmentSum(ones_like(ids), ids, num_segments), 1), total.dtype)
    ones = raw.Fill([raw.Rank(total) - 1], 1) if total.rank is None else np.ones(total.rank - 1, np.int32)
    return total, raw.Reshape(sizes, raw.ConcatV2([shape_of(sizes), ones], 0))


@overridable
def unsorted_segment_mean(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """The mean of the slices of `data` that share each id, in any order. Negative ids are dropped."""
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        sums, sizes = _segment_sums_and_sizes(data, segment_ids, num_segments)
        return sums / sizes


@overridable
def unsorted_segment_sqrt_n(
    data: TensorInput, segment_ids: TensorInput, num_segments: TensorInput, name: str | None = None
) -> Tensor:
    """`unsorted_segment_sum` divided by the square root of each segment's size."""
    with name_scope(name, "UnsortedSegmentSqrtN", [data, segment_ids]):
        sums, sizes = _segment_sums_and_sizes(data, segment_ids, num_segments)
        return sums / raw.Sqrt(sizes)


def _sparse_segment(
    op_type: str,
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    name: str | None,
    num_segments: TensorInput | None,
) -> Tensor:
    if num_segments is None:
        return apply(op_type, data, indices, segment_ids, name=name)
    return apply(f"{op_type}WithNumSegments", data, indices, segment_ids, num_segments, name=name)


def sparse_segment_sum(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    name: str | None = None,
    num_segments: TensorInput | None = None,
) -> Tensor:
    """The sum by sorted segment of the rows of `data` that `indices` picks."""
    return _sparse_segment("SparseSegmentSum", data, indices, segment_ids, name, num_segments)


def sparse_segment_mean(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    name: str | None = None,
    num_segments: TensorInput | None = None,
) -> Tensor:
    """The mean by sorted segment of the rows of `data` that `indices` picks."""
    return _sparse_segment("SparseSegmentMean", data, indices, segment_ids, name, num_segments)


def sparse_segment_sqrt_n(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    name: str | None = None,
    num_segments: TensorInput | None = None,
) -> Tensor:
    """`sparse_segment_sum` divided by the square root of each segment's size."""
    return _sparse_segment("SparseSegmentSqrtN", data, indices, segment_ids, name, num_segments)
