"""Ordering, searching and counting."""

from __future__ import annotations

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F64, I64, Array, add_node, as_size, cast
from eddyflow.exporting.onnx.rules.gathering import reduce_segments
from eddyflow.exporting.onnx.rules.registry import plain_rule, rule
from eddyflow.graph import Operation


@rule("TopKV2 TopK")
def _top_k(op: Operation, x: Array, count: Array | None = None) -> list[Array]:
    return xp.top_k(x, op.attrs["k"] if count is None else as_size(count))


@rule("InTopKV2 InTopK")
def _in_top_k(op: Operation, scores: Array, targets: Array, count: Array | None = None) -> Array:
    is_class = (targets >= 0) & (targets < scores.size_at(1))
    own = xp.take_along_axis(scores, xp.where(is_class, targets, 0)[:, None], 1)
    is_high = xp.sum(scores > own, 1) < (op.attrs["k"] if count is None else count)
    return is_high & is_class & xp.all(xp.isfinite(scores), 1)


@rule("NthElement")
def _nth(op: Operation, x: Array, position: Array) -> Array:
    return xp.top_k(x, as_size(position) + 1, largest=op.attrs["reverse"])[0][..., -1]


@rule("LowerBound UpperBound")
def _search(op: Operation, rows: Array, values: Array) -> Array:
    known, sought = rows[:, None], values[..., None]
    return xp.sum(known < sought if op.type == "LowerBound" else ~(sought < known), -1)


@rule("Bucketize")
def _bucketize(op: Operation, x: Array) -> Array:
    bounds = xp.asarray(op.attrs["boundaries"], "float32")
    return xp.sum(~(cast(x, F64)[..., None] < bounds), -1)


@plain_rule("Bincount")
def _count(ids: Array, size: Array, weights: Array) -> Array:
    given = xp.concatenate([xp.flat(weights), xp.full([ids.size], 1, weights.dtype)])[: ids.size]  # Empty means ones.
    return reduce_segments("add", given, xp.flat(ids), as_size(size))


@plain_rule("HistogramFixedWidth")
def _histogram(x: Array, limits: Array, count: Array) -> Array:
    low, high, bins = cast(limits[0], F64), cast(limits[1], F64), as_size(count)
    places = xp.clip(xp.floor((cast(xp.flat(x), F64) - low) / ((high - low) / bins)), 0, bins - 1)
    return reduce_segments("add", xp.full(places.shape, 1, I64), cast(places, I64), bins)


@rule("Unique UniqueWithCounts")
def _unique(op: Operation, x: Array) -> list[Array]:
    wide = cast(x, I64) if x.dtype.kind in "biu" else x
    types = [(wide.dtype, (None,)), (I64, (None,)), (I64, x.dims), (I64, (None,))]
    values, _, positions, counts = add_node("Unique", [wide], types, sorted=0)
    return [values, positions, counts][: len(op.outputs)]


@plain_rule("ListDiff")
def _difference(x: Array, y: Array) -> list[Array]:
    positions = xp.flat(xp.nonzero(~xp.any(x[:, None] == y, 1)))
    return [xp.take(x, positions, 0), positions]
