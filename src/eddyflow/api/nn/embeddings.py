"""Looking up rows of a table, which may be split into shards."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import concat, identity, reshape
from eddyflow.api.array.gathering import dynamic_partition, dynamic_stitch, gather
from eddyflow.api.array.sparse import fill_empty_rows as sparse_fill_empty_rows
from eddyflow.api.array.sparse import reshape as sparse_reshape
from eddyflow.api.array.sparse import retain as sparse_retain
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.numerical.clipping import clip_by_norm
from eddyflow.api.numerical.math import add_n, maximum, minimum, sqrt, square
from eddyflow.api.numerical.reductions import reduce_prod
from eddyflow.api.state.partitioned import PartitionedVariable
from eddyflow.graph import Tensor, TensorShape, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like
from eddyflow.ops.build import apply
from eddyflow.ops.overrides import overridable


def _shards(params: Any) -> list[Any]:
    if params is None or (isinstance(params, (list, tuple)) and not params):
        raise ValueError("Need at least one param")
    return list(params) if isinstance(params, (list, PartitionedVariable)) else [params]


def _clipped(rows: Tensor, ids: Tensor, max_norm: Any) -> Tensor:
    if max_norm is None:
        return rows
    known = None not in (rows.rank, ids.rank)
    axes = list(range(ids.rank, rows.rank)) if known else raw.Range(raw.Rank(ids), raw.Rank(rows), 1)
    return clip_by_norm(rows, max_norm, axes)


def _placed(shards: list[Any], ids: Tensor, partition_strategy: str) -> tuple[Tensor, Tensor]:
    """The shard that holds each id, and its row there."""
    count = len(shards)
    if partition_strategy == "mod":
        return ids % count, ids // count
    if partition_strategy != "div":
        raise ValueError(f"Unrecognized partition strategy: {partition_strategy}")
    total = cast(add_n([shape_of(shard)[0] for shard in shards]), ids.dtype)
    least, longer = total // count, total % count  # The first `longer` shards have one more row.
    shard = maximum(ids // (least + 1), (ids - longer) // maximum(least, 1))
    return shard, ids - shard * least - minimum(shard, longer)


@overridable
def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """The rows at `ids` of a tensor, or of a list of tensors that are the shards of one."""
    del validate_indices  # Indices are always checked.
    shards = _shards(params)
    with name_scope(name, "embedding_lookup", [*shards, ids]) as scope:
        ids = convert(ids, name="ids")
        if len(shards) == 1:
            return identity(_clipped(gather(shards[0], ids, name=scope), ids, max_norm))
        shards = [convert(shard) for shard in shards]
        flat = reshape(ids, [-1])
        shard, row = _placed(shards, flat, partition_strategy)
        rows, places = (
            dynamic_partition(values, cast(shard, dtypes.int32), len(shards))
            for values in (row, raw.Range(0, raw.Size(flat), 1))
        )
        found = dynamic_stitch(places, [gather(*pair) for pair in zip(shards, rows)], name=scope)
        result = reshape(found, concat([shape_of(ids), shape_of(shards[0])[1:]], 0))
        result.set_shape(ids.shape.concatenate(shards[0].shape[1:]))
        return _clipped(result, ids, max_norm)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
) -> Tensor:
    """The embeddings of each row of sparse ids, weighted and combined into one.

    float16 embeddings give float16, where TensorFlow gives float32.
    """
    combiner = combiner or "mean"
    if combiner not in ("mean", "sqrtn", "sum"):
        raise ValueError("Unknown combiner: choose 'sum', 'mean' or 'sqrtn'.")
    if not isinstance(sp_ids, SparseTensor) or not (sp_weights is None or isinstance(sp_weights, SparseTensor)):
        raise TypeError("sp_ids must be a SparseTensor, and sp_weights one too or None")
    with name_scope(name, "embedding_lookup_sparse", [*_shards(params), sp_ids.values]) as scope:
        bags = cast(sp_ids.indices[:, 0], dtypes.int32)
        ids, places = raw.Unique(sp_ids.values)
        rows = embedding_lookup(params, ids, partition_strategy, max_norm=max_norm)
        if sp_weights is None:
            op_type = "SparseSegment" + {"sum": "Sum", "mean": "Mean", "sqrtn": "SqrtN"}[combiner]
            return apply(op_type, rows, places, bags, name=scope)
        rows = gather(rows, places)
        weights = reshape(cast(sp_weights.values, rows.dtype), [-1] + [1] * (len(sizes_of(rows)) - 1))
        if combiner == "sum":
            return raw.SegmentSum(rows * weights, bags, name=scope)
        norm = raw.SegmentSum(weights, bags) if combiner == "mean" else sqrt(raw.SegmentSum(square(weights), bags))
        return raw.RealDiv(raw.SegmentSum(rows * weights, bags), norm, name=scope)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:
    """Drops negative ids and weights that are not positive. An empty bag gives zeros, or the row `default_id`."""
    with name_scope(name, "embedding_lookup", [*_shards(embedding_weights), sparse_ids.values]):
        leading = sparse_ids.dense_shape[:-1]
        flat = sparse_reshape(sparse_ids, [reduce_prod(leading), sparse_ids.dense_shape[-1]])
        valid, weights = flat.values >= 0, None
        if sparse_weights is not None:
            valid = valid if combiner == "sum" else valid & (sparse_weights.values > 0)
            weights = sparse_retain(SparseTensor(flat.indices, sparse_weights.values, flat.dense_shape), valid)
            weights, _ = sparse_fill_empty_rows(weights, 1.0)
        ids, empty = sparse_fill_empty_rows(sparse_retain(flat, valid), default_id or 0)
        rows = embedding_lookup_sparse(embedding_weights, ids, weights, partition_strategy, None, combiner, max_norm)
        if default_id is None:
            rows = raw.Select(empty, zeros_like(rows), rows)
        result = reshape(rows, concat([cast(leading, dtypes.int32), shape_of(rows)[1:]], 0))
        count = leading.dims[0] if leading.dims else None
        result.set_shape(TensorShape(None if count is None else [None] * count).concatenate(rows.shape[1:]))
        return result
