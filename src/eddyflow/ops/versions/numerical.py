"""Other forms of the ops that compute."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from eddyflow.graph import Tensor, dtypes
from eddyflow.ops.array import ragged
from eddyflow.ops.build import apply, cast, raw, shape_of, zeros_like
from eddyflow.ops.expansions import Attrs, expansion
from eddyflow.ops.sizes import last_exchanged_with

_UNARY = "x: T -> y: T", "T: floating"


@expansion("Erfinv", *_UNARY)
def _erfinv(_: Attrs, x: Tensor) -> Tensor:
    return cast(raw.Ndtri(0.5 * (cast(x, dtypes.float64) + 1)) / math.sqrt(2), x.dtype)


@expansion("BesselI0", *_UNARY)
def _bessel_i0(_: Attrs, x: Tensor) -> Tensor:
    return raw.Exp(raw.Abs(x)) * raw.BesselI0e(x)


@expansion("BesselI1", *_UNARY)
def _bessel_i1(_: Attrs, x: Tensor) -> Tensor:
    return raw.Exp(raw.Abs(x)) * raw.BesselI1e(x)


@expansion("Xlog1py", "x: T, y: T -> z: T", "T: inexact")
def _xlog1py(_: Attrs, x: Tensor, y: Tensor) -> Tensor:
    return raw.MulNoNan(raw.Log1p(y), x)


@expansion("CheckNumericsV2", "tensor: T -> output: T", "T: floating; message: string")
def _check_numerics(attrs: Attrs, x: Tensor) -> Tensor:
    return raw.CheckNumerics(x, message=attrs["message"])


@expansion("BatchMatMulV3", "x: Ta, y: Tb -> output: Tout", "adj_x: bool = False; adj_y: bool = False")
def _batch_matmul(attrs: Attrs, x: Tensor, y: Tensor) -> Tensor:
    x, y = cast(x, attrs["Tout"]), cast(y, attrs["Tout"])
    return raw.BatchMatMulV2(x, y, adj_x=attrs["adj_x"], adj_y=attrs["adj_y"])


@expansion(
    "ApproxTopK",
    "input: T -> values: T, indices: int32",
    "T: floating; k: int; reduction_dimension: int = -1; recall_target: float = 0.95; is_max_k: bool = True;"
    "reduction_input_size_override: int = -1; aggregate_to_topk: bool = True",
)
def _approximate_top_k(attrs: Attrs, x: Tensor) -> Any:
    """The exact answer meets any target for recall."""
    order, sign = last_exchanged_with(attrs["reduction_dimension"], raw.Rank(x)), 1 if attrs["is_max_k"] else -1
    values, indices = raw.TopKV2(raw.Transpose(sign * x, order), attrs["k"])
    return raw.Transpose(sign * values, order), raw.Transpose(indices, order)


# Convolutions


@expansion(
    "Conv",
    "input: T, filter: T -> output: T",
    "T: real; strides: list(int); padding: string; explicit_paddings: list(int) = [];"
    "data_format: string = 'CHANNELS_LAST'; dilations: list(int) = []; batch_dims: int = 1; groups: int = 1",
)
def _convolution(attrs: Attrs, x: Tensor, filter: Tensor) -> Tensor:
    """Any number of batch axes. The groups follow from the shapes."""
    count, batch = len(attrs["strides"]) - 2, attrs["batch_dims"]
    if count not in (2, 3):
        raise NotImplementedError(f"A convolution over {count} axes is not supported")
    axes = "DHW"[-count:]
    layout = f"NC{axes}" if attrs["data_format"] == "CHANNELS_FIRST" else f"N{axes}C"
    sizes, padding = shape_of(x), attrs["padding"]
    flat = x if batch == 1 else raw.Reshape(x, raw.ConcatV2([[-1], sizes[batch:]], 0))
    if padding == "EXPLICIT":
        pads = attrs["explicit_paddings"]
        flat, padding = raw.Pad(flat, list(zip(pads[::2], pads[1::2]))), "VALID"
    options = {"strides": attrs["strides"], "dilations": attrs["dilations"] or None}
    y = apply(f"Conv{count}D", flat, filter, padding=padding, data_format=layout, **options)
    return y if batch == 1 else raw.Reshape(y, raw.ConcatV2([sizes[:batch], shape_of(y)[1:]], 0))


_WINDOWS = (
    "input: T, filter: T, out_backprop: T -> output: T",
    "T: real; strides: list(int); use_cudnn_on_gpu: bool = True; padding: string; explicit_paddings: list(int) = [];"
    "data_format: string = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]",
)


@expansion("Conv2DBackpropInputV2", *_WINDOWS)
def _to_input(attrs: Attrs, x: Tensor, filter: Tensor, grad: Tensor) -> Tensor:
    return raw.Conv2DBackpropInput(shape_of(x), filter, grad, **attrs)


@expansion("Conv2DBackpropFilterV2", *_WINDOWS)
def _to_filter(attrs: Attrs, x: Tensor, filter: Tensor, grad: Tensor) -> Tensor:
    return raw.Conv2DBackpropFilter(x, shape_of(filter), grad, **attrs)


# Segments and counts


def _counted_segments(kind: str, _: Attrs, data: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    return apply(f"UnsortedSegment{kind}", data, ids, count)


for _kind in ("Sum", "Prod", "Max", "Min"):
    expansion(
        f"Segment{_kind}V2",
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T",
        "T: number; Tindices: index; Tnumsegments: index = int32",
    )(partial(_counted_segments, _kind))


@expansion(
    "SparseSegmentSumGrad",
    "grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: int32 -> output: T",
    "T: floating; Tidx: index = int32; Tsegmentids: index = int32",
)
def _sparse_segment_sum_gradient(_: Attrs, grad: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    return raw.UnsortedSegmentSum(raw.GatherV2(grad, ids, 0), indices, count)


_COUNTS = "Tidx: index; T: real; binary_output: bool = False"


def _counts_by_row(attrs: Attrs, values: Tensor, rows: Any, row_count: Any, size: Tensor, weights: Tensor) -> Tensor:
    """A matrix of each row's counts. Values from `size` on are left out, and no weights mean ones."""
    values, size = cast(raw.Reshape(values, [-1]), dtypes.int64), cast(size, dtypes.int64)
    checked = raw.Assert(raw.All(values >= 0, [0]), ["The values to count must not be negative"])
    with values.graph.control_dependencies([checked]):
        bins = raw.SelectV2(values < size, rows * size + values, -1)
    ones = cast(zeros_like(values) + 1, weights.dtype)
    amounts = ones if attrs["binary_output"] else raw.ConcatV2([raw.Reshape(weights, [-1]), ones], 0)[: raw.Size(ones)]
    counts = raw.Reshape(raw.UnsortedSegmentSum(amounts, bins, row_count * size), [row_count, size])
    return raw.Minimum(counts, 1) if attrs["binary_output"] else counts


@expansion("DenseBincount", "input: Tidx, size: Tidx, weights: T -> output: T", _COUNTS)
def _dense_bincount(attrs: Attrs, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    outer = shape_of(values, dtypes.int64)[:-1]
    row_count = raw.Prod(outer, [0])
    rows = ragged.up_to(raw.Size(values, out_type=dtypes.int64))
    rows //= raw.Maximum(raw.Size(values, out_type=dtypes.int64) // raw.Maximum(row_count, 1), 1)
    counts = _counts_by_row(attrs, values, rows, row_count, size, weights)
    return raw.Reshape(counts, raw.ConcatV2([outer, [cast(size, dtypes.int64)]], 0))


@expansion("RaggedBincount", "splits: int64, values: Tidx, size: Tidx, weights: T -> output: T", _COUNTS)
def _ragged_bincount(attrs: Attrs, splits: Tensor, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return _counts_by_row(attrs, values, ragged.row_ids(splits), ragged.count(splits) - 1, size, weights)


@expansion(
    "SparseBincount", "indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T -> output: T", _COUNTS
)
def _sparse_bincount(
    attrs: Attrs, indices: Tensor, values: Tensor, shape: Tensor, size: Tensor, weights: Tensor
) -> Tensor:
    outer = shape[:-1]  # Empty for a vector, which is one row.
    counts = _counts_by_row(attrs, values, raw.Sum(indices[:, :-1], [1]), raw.Prod(outer, [0]), size, weights)
    return raw.Reshape(counts, raw.ConcatV2([outer, [cast(size, dtypes.int64)]], 0))
