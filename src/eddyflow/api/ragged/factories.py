"""Making ragged tensors: from nested lists, as placeholders, and as ranges."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow import ops
from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.api.ragged.tensor import RaggedTensor, RaggedTensorValue, from_splits
from eddyflow.graph import Tensor, TensorShape, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.array import ragged
from eddyflow.ops.sizes import shaped

_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]  # The widest argument's type wins.


def _is_list(item: Any) -> bool:
    return isinstance(item, (list, tuple)) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _depth(pylist: Any) -> tuple[int, bool]:
    """How deeply lists nest, and whether there are scalars at that depth."""
    items, depth = [pylist], 0
    while items and all(map(_is_list, items)):
        items, depth = [inner for item in items for inner in item], depth + 1
    if any(map(_is_list, items)):
        raise ValueError("The scalars are nested to different depths.")
    return depth, bool(items)


def _taken_apart(
    pylist: Any, ragged_rank: int | None, inner_shape: Sequence[int] | None
) -> tuple[list[np.ndarray], Any, Any]:
    """The splits of each ragged axis, the flat values, and their shape."""
    if isinstance(pylist, (RaggedTensor, RaggedTensorValue)):
        raise TypeError("`pylist` is already a ragged tensor or value. Pass nested lists.")
    depth, has_scalars = _depth(pylist)
    if ragged_rank is None:
        ragged_rank = max(depth - 1 - len(inner_shape or ()), 0)
    if ragged_rank < 0 or (has_scalars and ragged_rank >= max(depth, 1)):
        raise ValueError(f"ragged_rank={ragged_rank} does not suit a list whose scalars are nested {depth} deep")
    items, nested_splits = pylist, []
    for _ in builtins.range(ragged_rank):
        nested_splits.append(np.cumsum([0, *map(len, items)]))
        items = [inner for item in items for inner in item]
    shape = np.shape(np.array(items, object))
    if has_scalars and len(shape) != depth - ragged_rank:
        raise ValueError("inner values have inconsistent shape")
    if inner_shape is not None and ragged_rank == 0 and len(inner_shape) >= depth:  # Every axis is an inner one.
        if shape != tuple(inner_shape)[:depth] or (has_scalars and len(inner_shape) > depth):
            raise ValueError(f"The values have the shape {shape}, but inner_shape is {tuple(inner_shape)}")
        shape = tuple(inner_shape)
    elif inner_shape is not None and depth:
        if has_scalars and shape[1:] != tuple(inner_shape):
            raise ValueError(f"The inner values have the shape {shape[1:]}, but inner_shape is {tuple(inner_shape)}")
        shape = (len(items), *inner_shape)
    return nested_splits, items, shape


def constant(
    pylist: Any,
    dtype: DTypeInput | None = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    name: str | None = None,
    row_splits_dtype: DTypeInput = dtypes.int64,
) -> Any:
    """A ragged tensor from nested lists. All axes but the first are ragged unless `ragged_rank` says fewer."""
    nested_splits, items, shape = _taken_apart(pylist, ragged_rank, inner_shape)
    with name_scope(name, "RaggedConstant"):
        values = ops.constant(items, dtype, shape, "values")
        return from_splits(values, *(ops.constant(splits, row_splits_dtype) for splits in nested_splits))


def constant_value(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    row_splits_dtype: DTypeInput = "int64",
) -> Any:
    """As `constant`, but a NumPy value, to be fed."""
    nested_splits, items, shape = _taken_apart(pylist, ragged_rank, inner_shape)
    value: Any = np.array(items, getattr(dtype, "as_numpy_dtype", dtype)).reshape(shape)
    for splits in reversed(nested_splits):
        value = RaggedTensorValue(value, splits.astype(as_dtype(row_splits_dtype).numpy))
    return value


def placeholder(dtype: DTypeInput, ragged_rank: int, value_shape: Any = None, name: str | None = None) -> Any:
    """A ragged tensor to be fed with a `RaggedTensorValue`. `value_shape` is the shape of each flat value."""
    if ragged_rank == 0:
        return raw.Placeholder(dtype=dtype, shape=value_shape, name=name)
    with name_scope(name, "RaggedPlaceholder"):
        values = raw.Placeholder(dtype=dtype, shape=TensorShape([None]).concatenate(value_shape), name="flat_values")
        names = [f"row_splits_{axis}" for axis in builtins.range(ragged_rank)]
        return from_splits(values, *(raw.Placeholder(dtype=dtypes.int64, shape=[None], name=each) for each in names))


def range(
    starts: TensorInput,
    limits: TensorInput | None = None,
    deltas: TensorInput = 1,
    dtype: DTypeInput | None = None,
    name: str | None = None,
    row_splits_dtype: DTypeInput = dtypes.int64,
) -> RaggedTensor:
    """A row for each start, limit and step, which holds what `tf.range` gives for them."""
    if limits is None:
        starts, limits = 0, starts
    with name_scope(name, "RaggedRange", [starts, limits, deltas]):
        bounds = [convert(each, dtype) for each in (starts, limits, deltas)]
        widest = max((each.dtype.base_dtype for each in bounds), key=_RANGE_TYPES.index)
        splits, values = raw.RaggedRange(*(cast(each, widest) for each in bounds), Tsplits=row_splits_dtype)
        return from_splits(values, splits)


def _index_vector(value: TensorInput, label: str) -> Tensor:
    vector = convert(value, name=label, preferred_dtype=dtypes.int64)
    if vector.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"{label} must have dtype int32 or int64")
    return shaped(vector, (None,))


def row_splits_to_segment_ids(
    splits: TensorInput, name: str | None = None, out_type: DTypeInput | None = None
) -> Tensor:
    """The row of each value, from the places where the rows start and end."""
    with name_scope(name, "RaggedSplitsToSegmentIds", [splits]):
        splits = _index_vector(splits, "splits")
        if splits.dims == (0,):
            raise ValueError("Invalid row_splits: []")
        return cast(ragged.row_ids(splits), out_type or splits.dtype)


def segment_ids_to_row_splits(
    segment_ids: TensorInput,
    num_segments: TensorInput | None = None,
    out_type: DTypeInput | None = None,
    name: str | None = None,
) -> Tensor:
    """The places where the rows start and end, from the sorted row of each value."""
    with name_scope(name, "SegmentIdsToRaggedSplits", [segment_ids]):
        ids = _index_vector(segment_ids, "segment_ids")
        rows = ragged.longest(ids + 1) if num_segments is None else shaped(cast(num_segments, ids.dtype), ())
        return cast(ragged.splits_from_row_ids(ids, rows), out_type or ids.dtype)
