"""Picking, joining and repeating the rows of ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_dense,
    checked,
    from_splits,
    is_ragged,
    positive_axis,
    row_count,
    with_ragged_rank,
)
from eddyflow.graph import DType, Tensor, dtypes, name_scope, shapes, static_value
from eddyflow.ops import cast, convert, raw, shape_of, subscript
from eddyflow.ops.array import ragged
from eddyflow.ops.build import dtype_of
from eddyflow.ops.sizes import shaped


def splits_dtype(*tensors: Any) -> DType:
    """The widest type of their splits."""
    found = {each.row_splits.dtype for each in tensors if isinstance(each, RaggedTensor)}
    return dtypes.int32 if found == {dtypes.int32} else dtypes.int64


def require_same_splits(all_nested_splits: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """The nested splits that several ragged tensors share, behind a check that they do."""
    message = "Inputs must have identical ragged splits"
    if len(set(map(len, all_nested_splits))) > 1:
        raise ValueError(message)
    shared = []
    for splits, *others in zip(*all_nested_splits):
        for other in [each for each in others if each is not splits]:
            same = raw.All(raw.Equal(splits, raw.Reshape(cast(other, splits.dtype), shape_of(splits))), [0])
            splits = checked(splits, same, message)
        shared.append(splits)
    return shared


def rows_at(x: Any, rows: Tensor) -> Any:
    """The rows of a ragged or a dense tensor at a vector of positions."""
    if not isinstance(x, RaggedTensor):
        return raw.GatherV2(x, rows, 0)
    nested_splits, places = ragged.picked_rows(x.nested_row_splits, rows)
    return from_splits(raw.GatherV2(x.flat_values, places, 0), *nested_splits)


def gather(params: Any, indices: Any) -> Any:
    params, indices = as_ragged_or_dense(params), as_ragged_or_dense(indices, preferred_dtype=dtypes.int32)
    if isinstance(indices, RaggedTensor):
        return indices.with_flat_values(gather(params, indices.flat_values))
    if not isinstance(params, RaggedTensor):
        return raw.GatherV2(params, indices, 0)
    if indices.rank is None:
        raise ValueError("`indices` needs a static rank.")
    rows = rows_at(params, raw.Reshape(indices, [-1]))
    if indices.rank == 0:
        return rows.values
    return from_splits(rows, *ragged.uniform_splits(indices, indices.rank - 1, params.row_splits.dtype))


def batch_gather(params: Any, indices: Any) -> Any:
    """`params[b, ..., indices[b, ..., i]]`, where all but the last axis of `indices` are batch axes."""
    params, indices = as_ragged_or_dense(params), as_ragged_or_dense(indices)
    dtype, rank = splits_dtype(params, indices), indices.shape.ndims
    if rank is None:
        raise ValueError("batch_gather needs to know the rank of `indices`.")
    if rank == 1:
        return gather(params, indices)
    params, rows = with_ragged_rank(params, 1, dtype), with_ragged_rank(indices, 1, dtype)
    if rank > 2:
        (splits,) = require_same_splits([[rows.row_splits], [params.row_splits]])
        return from_splits(batch_gather(params.values, rows.values), splits)
    ids, places = rows.value_rowids(), cast(rows.values, dtype)
    inside = (places >= 0) & (places < raw.GatherV2(params.row_lengths(), ids, 0))
    places = checked(places, raw.All(inside, [0]), "An index lies outside its row")
    places += raw.GatherV2(params.row_splits, ids, 0)
    if isinstance(indices, RaggedTensor):
        return rows.with_values(rows_at(params.values, places))
    return gather(params.values, shaped(raw.Reshape(places, shape_of(indices)), indices.dims))


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """The elements of `data` where `mask` is true. Unlike `tf.boolean_mask`, it keeps the axes of the mask."""
    with name_scope(name, "RaggedMask", [data, mask]):
        data, mask = as_ragged_or_dense(data, name="data"), as_ragged_or_dense(mask, dtypes.bool, name="mask")
        if not mask.shape.ndims:
            raise ValueError("mask cannot be scalar, and its rank must be known statically.")
        if mask.shape.ndims == 1 and not isinstance(data, RaggedTensor):
            return subscript.boolean_mask(data, mask)
        dtype = splits_dtype(data, mask)
        if mask.shape.ndims == 1:
            return rows_at(data, raw.Where(raw.Reshape(mask, [data.nrows()]))[:, 0])
        data, mask = with_ragged_rank(data, 1, dtype), with_ragged_rank(mask, 1, dtype)
        (splits,) = require_same_splits([[data.row_splits], [mask.row_splits]])
        if mask.shape.ndims == 2:
            splits = raw.GatherV2(ragged.splits_from_lengths(cast(mask.values, dtype)), splits, 0)
        return from_splits(boolean_mask(data.values, mask.values), splits)


def flattened_mask(data: Any, mask: Any) -> Any:
    """As `tf.boolean_mask`: the axes of the mask become one."""
    result = boolean_mask(data, mask)
    for _ in range(as_ragged_or_dense(mask).shape.ndims - 1):
        result = result.values
    return result


def expand_dims(x: Any, axis: Any) -> Any:
    axis = positive_axis(axis, x, extra=1)
    if not isinstance(x, RaggedTensor):
        return raw.ExpandDims(x, axis)
    if axis == 0:
        return from_splits(x, raw.Pack([0, x.nrows()]))
    if axis == 1:
        return from_splits(x, ragged.up_to(x.nrows() + 1))
    return x.with_values(expand_dims(x.values, axis - 1))


def _alike(values: Any) -> list[Any]:
    """The tensors to be joined, with one dtype."""
    values = list(values) if isinstance(values, (list, tuple)) else [values]
    if not values:
        raise ValueError("There must be at least one tensor to join")
    typed = [as_ragged_or_dense(each).flat_values if is_ragged(each) else each for each in values]
    tensors = [as_ragged_or_dense(each, preferred_dtype=dtype_of(typed)) for each in values]
    if len({each.shape.ndims for each in tensors} - {None}) > 1:
        raise ValueError(
            f"The tensors to join must have one rank, but have the shapes {[each.shape for each in tensors]}"
        )
    return tensors


def concat(values: Any, axis: Any) -> Any:
    tensors = _alike(values)
    axis = positive_axis(axis, tensors[0])
    depth = max(getattr(each, "ragged_rank", 0) for each in tensors)
    if not depth:
        return raw.ConcatV2(tensors, axis) if len(tensors) > 1 else tensors[0]
    tensors = [with_ragged_rank(each, depth, splits_dtype(*tensors)) for each in tensors]
    if axis > 1:
        (splits,) = require_same_splits([[each.row_splits] for each in tensors])
        return from_splits(concat([each.values for each in tensors], axis - 1), splits)
    lengths = [each.row_lengths() for each in tensors]
    values = concat([each.values for each in tensors], 0)
    joined = from_splits(values, ragged.splits_from_lengths(concat(lengths, 0)))
    if axis == 0:
        return joined
    # Each row of the result is a run of rows, one from each tensor.
    rows = raw.Reshape(ragged.up_to(joined.nrows()), shape_of(raw.Pack(lengths)))
    in_turn = rows_at(joined, raw.Reshape(raw.Transpose(rows, [1, 0]), [-1]))
    return from_splits(in_turn.values, in_turn.row_splits[:: len(tensors)])


def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Tensors of one rank, ragged or not, joined along a new axis. Their sizes may differ."""
    with name_scope(name, "RaggedStack", [values]):
        tensors = _alike(values)
        axis, dtype, rank = positive_axis(axis, tensors[0], extra=1), splits_dtype(*tensors), tensors[0].shape.ndims
        if rank == 0:
            return raw.Pack(tensors)
        depth = rank - 1 if rank and not any(map(is_ragged, tensors)) else 0
        expanded = [expand_dims(with_ragged_rank(each, depth, dtype), axis) for each in tensors]
        return concat([with_ragged_rank(each, 1, dtype) for each in expanded], axis)


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: TensorInput, name: str | None = None
) -> RaggedTensor:
    """A row for each partition, which holds the slices of `data` that `partitions` assigns to it, in order."""
    with name_scope(name, "SegmentStack", [data, partitions, num_partitions]):
        data, ids = as_ragged_or_dense(data), as_ragged_or_dense(partitions, preferred_dtype=dtypes.int64)
        dtype = splits_dtype(data, ids)
        if ids.shape.ndims is None:
            raise ValueError("partitions must have known rank.")
        if ids.shape.ndims == 0:
            data, ids = expand_dims(data, 0), ids[None]
        while ids.shape.ndims > 1:
            data, ids = with_ragged_rank(data, 1, dtype), with_ragged_rank(ids, 1, dtype)
            (splits,) = require_same_splits([[data.row_splits], [ids.row_splits]])
            data, ids = data.values, rows_at(ids.values, ragged.up_to(splits[-1]))
        ids = raw.Reshape(cast(ids, dtype), [row_count(data, dtype)])
        order = raw.TopKV2(-ids, raw.Size(ids))[1]
        return RaggedTensor.from_value_rowids(rows_at(data, order), raw.GatherV2(ids, order, 0), num_partitions)


def tile(x: Any, multiples: Any) -> Any:
    if not isinstance(x, RaggedTensor):
        return raw.Tile(x, multiples)
    multiples = cast(multiples, x.row_splits.dtype)
    shapes.merge(multiples.dims, (x.shape.ndims,))
    values = tile(x.values, raw.ConcatV2([[1], multiples[2:]], 0))
    rows = raw.Tile(ragged.up_to(x.nrows()), multiples[:1])
    starts, lengths = raw.GatherV2(x.row_splits, rows, 0), raw.GatherV2(x.row_lengths(), rows, 0)
    splits = ragged.splits_from_lengths(lengths * multiples[1])
    ids = ragged.row_ids(splits)
    places = raw.GatherV2(starts, ids, 0) + ragged.columns(splits, ids) % raw.GatherV2(lengths, ids, 0)
    return from_splits(rows_at(values, places), splits)


def reverse(x: Any, axes: Any) -> RaggedTensor:
    known = static_value(convert(axes, preferred_dtype=dtypes.int32))
    if known is None or x.shape.ndims is None:
        raise ValueError("To reverse a ragged tensor, its rank and the axes must be known while the graph is built")
    turned = {positive_axis(axis, x) for axis in known.flat}
    return x[tuple(slice(None, None, -1 if axis in turned else None) for axis in range(x.shape.ndims))]


def true_places(condition: RaggedTensor) -> Tensor:
    """The coordinates of the true elements."""
    sparse = condition.to_sparse()
    return subscript.boolean_mask(sparse.indices, cast(sparse.values, dtypes.bool))


def select(condition: Any, x: Any, y: Any) -> Any:
    """As `tf.where`: `condition` has the shape of the first axes of `x` and `y`."""
    condition, (x, y) = as_ragged_or_dense(condition), _alike([x, y])
    dtype = splits_dtype(condition, x, y)
    if not any(map(is_ragged, (condition, x, y))):
        return raw.Select(condition, x, y)
    if condition.shape.ndims == 1:
        count = row_count(x, dtype)
        return rows_at(concat([x, y], 0), ragged.up_to(count) + raw.SelectV2(raw.Reshape(condition, [count]), 0, count))
    parts = [with_ragged_rank(each, 1, dtype) for each in (condition, x, y)]
    (splits,) = require_same_splits([[each.row_splits] for each in parts])
    return from_splits(select(*(each.values for each in parts)), splits)
