"""Rows of differing lengths, held as flat values and `splits`: row `i` is `values[splits[i] : splits[i + 1]]`.

All of it is built from plain ops. TensorFlow's own ragged ops are expansions into the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Tensor, dtypes, static_entries
from eddyflow.ops.build import cast, convert, raw, shape_of, zeros_like
from eddyflow.ops.expansions import Attrs, expansion
from eddyflow.ops.sizes import shaped


def count(x: Tensor, dtype: Any = dtypes.int64) -> Tensor:
    """The size of the first axis."""
    return shape_of(x, dtype)[0]


def up_to(limit: Tensor) -> Tensor:
    return raw.Range(0, limit, 1)


def row_lengths(splits: Tensor) -> Tensor:
    return splits[1:] - splits[:-1]


def longest(lengths: Tensor) -> Tensor:
    return raw.Maximum(raw.Max(lengths, [0]), 0)


def splits_from_lengths(lengths: Tensor) -> Tensor:
    return raw.ConcatV2([[0], raw.Cumsum(lengths, 0)], 0)


def splits_from_row_ids(ids: Tensor, rows: Tensor) -> Tensor:
    return splits_from_lengths(raw.UnsortedSegmentSum(zeros_like(ids) + 1, ids, rows))


def row_ids(splits: Tensor) -> Tensor:
    """The row of each value."""
    starts_here = raw.UnsortedSegmentSum(zeros_like(splits) + 1, splits, splits[-1] + 1)
    return shaped(raw.Cumsum(starts_here, 0)[:-1] - 1, (None,))


def columns(splits: Tensor, ids: Tensor) -> Tensor:
    """The place of each value within its row, given the `row_ids`."""
    return up_to(splits[-1]) - raw.GatherV2(splits, ids, 0)


def runs(starts: Tensor, lengths: Tensor, steps: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The splits and values of rows that count up from `starts`, by `steps` or by one."""
    splits = splits_from_lengths(lengths)
    ids = row_ids(splits)
    offsets = cast(columns(splits, ids), starts.dtype)
    if steps is not None:
        offsets *= raw.GatherV2(steps, ids, 0)
    return splits, raw.GatherV2(starts, ids, 0) + offsets


def picked_rows(nested_splits: Sequence[Tensor], rows: Tensor) -> tuple[list[Tensor], Tensor]:
    """The splits at each depth of a vector of rows, and the positions of their flat values."""
    picked = []
    for splits in nested_splits:
        splits, rows = runs(raw.GatherV2(splits[:-1], rows, 0), raw.GatherV2(row_lengths(splits), rows, 0))
        picked.append(splits)
    return picked, rows


def uniform_splits(x: Tensor, depth: int, dtype: Any) -> list[Tensor]:
    """The splits that describe the `depth` axes of a dense tensor that follow its first."""
    sizes = shape_of(x, dtype)
    return [up_to(raw.Prod(sizes[:axis], [0]) + 1) * sizes[axis] for axis in range(1, depth + 1)]


def bounding_shape(nested_splits: Sequence[Tensor], values: Tensor) -> Tensor:
    first = nested_splits[0]
    outer = [count(first, first.dtype) - 1, *(longest(row_lengths(splits)) for splits in nested_splits)]
    return raw.ConcatV2([outer, shape_of(values, first.dtype)[1:]], 0)


def padded(nested_splits: Sequence[Tensor], values: Tensor, default: Any, sizes: Sequence[Tensor]) -> Tensor:
    """A dense tensor whose first axes have `sizes`, with `default` where a row has no value."""
    # At each depth, the position just past the end stands for what is missing: an empty row, or at last `default`.
    places = raw.Minimum(up_to(sizes[0]), count(nested_splits[0], sizes[0].dtype) - 1)
    for splits, width in zip(nested_splits, sizes[1:], strict=True):
        starts = raw.GatherV2(splits, places, 0)[..., None]
        ends = raw.GatherV2(raw.ConcatV2([splits[1:], splits[-1:]], 0), places, 0)[..., None]
        places = starts + up_to(width)
        places = raw.SelectV2(places < ends, places, splits[-1])
    filler = raw.BroadcastTo(convert(default, values.dtype), raw.ConcatV2([[1], shape_of(values)[1:]], 0))
    return raw.GatherV2(raw.ConcatV2([values, filler], 0), places, 0)


def coordinates(nested_splits: Sequence[Tensor]) -> Tensor:
    """A row for each flat value, with its index along the first axis and each ragged one."""
    places = up_to(count(nested_splits[0], nested_splits[0].dtype) - 1)[:, None]
    for splits in nested_splits:
        ids = row_ids(splits)
        places = raw.ConcatV2([raw.GatherV2(places, ids, 0), columns(splits, ids)[:, None]], 1)
    return places


_SPLITS = "Tsplits: index = int64"


@expansion(
    "RaggedRange",
    "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T",
    f"T: real = int32; {_SPLITS}",
)
def _range(attrs: Attrs, *bounds: Tensor) -> Any:
    if any(each.rank not in (None, 0, 1) for each in bounds):
        raise ValueError("starts, limits and deltas must be scalars or vectors")
    blank = raw.Reshape(zeros_like(bounds[0] + bounds[1] + bounds[2]), [-1])
    starts, limits, deltas = (each + blank for each in bounds)
    checked = raw.Assert(raw.All(raw.NotEqual(deltas, 0), [0]), ["The deltas of a range must not be zero"])
    with starts.graph.control_dependencies([checked]):
        lengths = -((starts - limits) // deltas) if attrs["T"].is_integer else raw.Ceil((limits - starts) / deltas)
    return runs(starts, cast(raw.Maximum(lengths, 0), attrs["Tsplits"]), deltas)


@expansion(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues, indices: Tindices -> "
    "output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues",
    f"Tindices: index; {_SPLITS}",
)
def _gather(attrs: Attrs, *inputs: Tensor) -> Any:
    *nested_splits, values, indices = inputs
    outer = uniform_splits(indices, attrs["OUTPUT_RAGGED_RANK"] - len(nested_splits), attrs["Tsplits"])
    inner, places = picked_rows(nested_splits, raw.Reshape(indices, [-1]))
    return *outer, *inner, raw.GatherV2(values, places, 0)


@expansion(
    "RaggedTensorToSparse",
    "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T -> "
    "sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    _SPLITS,
)
def _to_sparse(_: Attrs, *inputs: Tensor) -> Any:
    *nested_splits, values = inputs
    places = raw.Where(raw.Fill(shape_of(values), True))
    outer = raw.GatherV2(cast(coordinates(nested_splits), dtypes.int64), places[:, 0], 0)
    shape = cast(bounding_shape(nested_splits, values), dtypes.int64)
    return raw.ConcatV2([outer, places[:, 1:]], 1), raw.Reshape(values, [-1]), shape


@expansion(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors*Tindex -> result: T",
    "Tindex: index; Tshape: index; row_partition_types: list(string)",
)
def _to_tensor(attrs: Attrs, shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor) -> Tensor:
    nested_splits: list[Tensor] = []
    for kind, partition in zip(attrs["row_partition_types"], partitions, strict=True):
        if kind == "FIRST_DIM_SIZE":
            rows = partition
            continue
        if kind not in ("ROW_SPLITS", "VALUE_ROWIDS"):
            raise NotImplementedError(f"Rows that are partitioned by {kind} are not supported")
        nested_splits.append(partition if kind == "ROW_SPLITS" else splits_from_row_ids(partition, rows))
        rows = nested_splits[-1][-1]
    depth = len(nested_splits) + 1
    sizes = bounding_shape(nested_splits, values)[:depth]
    if shape.rank == 0:  # A scalar leaves every size open, as -1 leaves one.
        return padded(nested_splits, values, default, raw.Unpack(sizes, num=depth))
    wanted = cast(shape[:depth], sizes.dtype)
    result = padded(nested_splits, values, default, raw.Unpack(raw.SelectV2(wanted < 0, sizes, wanted), num=depth))
    entries = static_entries(shape)
    dims = entries and [None if size is None or size < 0 else size for size in entries]
    return raw.EnsureShape(result, shape=dims)
