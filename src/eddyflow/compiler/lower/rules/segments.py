"""Reductions over groups of rows, and products with sparse matrices."""

from __future__ import annotations

from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import F64, I64, Size, Value
from eddyflow.compiler.ir.views import rows_contiguous, swapped
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import checked_shape, checked_size, rule, scalar, shape_from
from eddyflow.compiler.lower.rules.gathering import coordinates, gather, scatter_rows, take
from eddyflow.compiler.lower.rules.loops import flat, tally
from eddyflow.compiler.lower.rules.shaping import expand
from eddyflow.graph import Operation

_FUNCTIONS = {"Prod": "mul", "Max": "max", "Min": "min"}


def _count(count: Value) -> Size:
    return checked_size(maps.to_size(scalar(count)))


def _per_row(values: Value, rows: Value) -> Value:
    return views.spread(values, rows.shape, [0])


def _averaged(kind: str, totals: Value, sizes: Value) -> Value:
    dtype = totals.dtype if totals.dtype.kind == "f" else F64
    divisors = maps.cast(maps.maximum(sizes, 1), dtype)
    divisors = maps.apply("sqrt", divisors) if kind == "SqrtN" else divisors
    return maps.cast(maps.cast(totals, dtype) / _per_row(divisors, totals), totals.dtype)


def _combine(kind: str, data: Value, ids: Value, count: Size, empty: Any = 0) -> Value:
    """A negative id drops its row, which goes to a spare one here. `empty` is the Max or Min of no rows."""
    if ids.rank > data.rank:
        raise InvalidShapes("the ids have too many axes")
    ids, fn = maps.same_shape(maps.cast(ids, I64), data.shape[: ids.rank]), _FUNCTIONS.get(kind, "add")
    highest = arrays.reduce("max", ids)
    check(highest < count, "Segment id {} is not in [0, {})", highest, count)
    ids, shape = maps.select(ids < 0, count, ids), checked_shape((count + 1, *data.shape[ids.rank :]))
    result = scatter_rows(views.fill(constant(arrays.identity_of(fn, data.dtype), data.dtype), shape), ids, data, fn)
    if kind in ("Max", "Min"):
        result = maps.select(_per_row(tally(ids, shape[0]) > 0, result), result, empty)
    elif kind in ("Mean", "SqrtN"):
        result = _averaged(kind, result, tally(ids, shape[0]))
    return views.part(result, 0, 0, count)


def _neighbours(x: Value) -> tuple[Value, Value]:
    """Every row but the last, and the row after each."""
    pairs = as_size(maps.maximum(as_index(x.shape[0]) - 1, 0))
    return views.part(x, 0, 0, pairs), views.part(x, 0, 1, pairs)


def _sorted_count(ids: Value) -> Size:
    if ids.rank != 1:
        raise InvalidShapes("the ids are not a vector")
    before, after = _neighbours(ids)
    check(
        arrays.reduce("and", before <= after) & (arrays.reduce("min", ids) >= 0),
        "The segment ids must be a vector of non-negative numbers in increasing order",
    )
    return checked_size(maps.maximum(maps.cast(arrays.reduce("max", ids), I64), -1) + 1)


@rule("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(op: Operation, data: Value, ids: Value, count: Value) -> Value:
    kind, dtype = op.type.removeprefix("UnsortedSegment"), op.outputs[0].dtype
    return _combine(kind, data, ids, _count(count), dtype.min if kind == "Max" else dtype.max)


@rule("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean")
def _segments(op: Operation, data: Value, ids: Value) -> Value:
    return _combine(op.type.removeprefix("Segment"), data, ids, _sorted_count(ids))


@rule(" ".join(f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ("", "WithNumSegments")))
def _sparse_segments(op: Operation, data: Value, indices: Value, ids: Value, *count: Value) -> Value:
    kind, needed = op.type.removeprefix("SparseSegment").removesuffix("WithNumSegments"), _sorted_count(ids)
    return _combine(kind, gather(data, indices, 0), ids, _count(count[0]) if count else needed)


@rule("SparseSegmentMeanGrad SparseSegmentSqrtNGrad")
def _sparse_segments_gradient(op: Operation, grad: Value, indices: Value, ids: Value, count: Value) -> Value:
    if ids.rank != 1:
        raise InvalidShapes("the ids are not a vector")
    ids = arrays.checked_indices(ids, grad.shape[0])
    shares = _averaged(op.type.removeprefix("SparseSegment").removesuffix("Grad"), grad, tally(ids, grad.shape[0]))
    return _combine("Sum", take(shares, ids), indices, _count(count))


@rule("Bincount")
def _bincount(op: Operation, values: Value, size: Value, weights: Value) -> Value:
    count, values = _count(size), maps.cast(values, I64)
    check(arrays.reduce("min", values) >= 0, "The values to count must not be negative")

    def summed(amounts: Value) -> Value:
        bins = views.zeros(amounts.dtype, (count + 1,))
        return views.part(scatter_rows(bins, maps.minimum(values, count), amounts, "add"), 0, 0, count)

    return flow.choose(
        as_index(views.count_of(weights.shape)) > 0,
        lambda: summed(maps.same_shape(weights, values.shape)),
        lambda: summed(views.fill(constant(1, weights.dtype), values.shape)),
    )


@rule("SparseTensorDenseMatMul")
def _sparse_product(op: Operation, indices: Value, values: Value, dims: Value, b: Value) -> Value:
    (entries,), shape = values.shape, shape_from(dims)
    if len(shape) != 2 or b.rank != 2:
        raise InvalidShapes("not matrices")
    indices, order = maps.same_shape(indices, (entries, 2)), (1, 0) if op.attrs["adjoint_a"] else (0, 1)
    rows, inner = (arrays.checked_indices(flat(views.part(indices, 1, axis, 1)), shape[axis]) for axis in order)
    b = rows_contiguous(swapped(b) if op.attrs["adjoint_b"] else b)
    maps.same_size(shape[order[1]], b.shape[0], "Matrix size-incompatible: the inner sizes are {} and {}")
    blank = views.zeros(b.dtype, checked_shape((shape[order[0]], b.shape[1])))
    return scatter_rows(blank, rows, expand(values, 1) * take(b, inner), "add")


@rule("SparseToDense")
def _sparse_to_dense(op: Operation, indices: Value, dims: Value, values: Value, default: Value) -> Value:
    dense = views.fill(scalar(default), shape_from(dims))
    indices = indices if indices.rank > 1 else expand(flat(indices), 1)
    shape, addressing = coordinates(dense, maps.same_shape(indices, (indices.shape[0], dense.rank)))
    if op.attrs["validate_indices"]:
        places: Any = 0
        for size, (start, _) in zip(dense.shape, addressing):
            places = start + places * size
        before, after = _neighbours(places)
        arrays.require(before < after, "The indices are repeated or out of order. Use tf.sparse.reorder")
    values = maps.same_shape(values, shape) if values.shape else views.fill(values, shape)
    return arrays.update(dense, values, addressing)
