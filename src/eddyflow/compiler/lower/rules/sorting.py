"""Ranking and searching."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, check, constant, placed
from eddyflow.compiler.ir.high_level import TopK
from eddyflow.compiler.ir.values import F64, I32, I64, Value, limits
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import checked_size, result_dtype, rule, scalar
from eddyflow.compiler.lower.rules.elementwise import is_finite, is_nan
from eddyflow.compiler.lower.rules.gathering import take_along_last
from eddyflow.compiler.lower.rules.loops import bit_length, flat
from eddyflow.compiler.lower.rules.shaping import expand
from eddyflow.graph import Operation


def order_keys(x: Value) -> Value:
    """Integers that compare as `x` does, where NaN is the largest and the two zeros are equal."""
    if x.dtype.kind != "f":
        return x
    dtype = I64 if x.dtype == F64 else I32
    bits, highest = maps.apply("bitcast", x, dtype=dtype), limits(dtype)[1]
    return maps.select(is_nan(x), highest, maps.select(bits < 0, -(bits & highest), bits))


@rule("TopKV2 TopK")
def _top_k(op: Operation, x: Value, *given: Value) -> Any:
    count = checked_size(maps.to_size(scalar(given[0])) if given else op.attrs["k"], "k")
    *outer, length = x.shape
    check(as_index(length) >= count, "The input has {} columns, but k is {}", length, count)
    if count == 0 or length == 0:
        return views.zeros(x.dtype, (*outer, count)), views.zeros(I32, (*outer, count))
    return placed(TopK(x), (x.dtype, (*outer, count)), (I32, (*outer, count))).outs


@rule("InTopKV2 InTopK")
def _in_top_k(op: Operation, predictions: Value, targets: Value, *given: Value) -> Value:
    rows, classes = predictions.shape
    targets = expand(maps.cast(maps.same_shape(targets, (rows,)), I64), 1)
    check((as_index(classes) > 0) | maps.equal(rows, 0), "There are no classes to choose from")
    valid = (targets >= 0) & (targets < classes)
    wanted = take_along_last(predictions, maps.select(valid, targets, 0))
    better = arrays.reduce("add", maps.cast(predictions > wanted, I32), [1])
    count = maps.cast(scalar(given[0]), I64) if given else op.attrs["k"]
    return flat(valid) & arrays.reduce("and", is_finite(predictions), [1]) & (maps.cast(better, I64) < count)


def search(rows: Value, values: Value, fn: str) -> Value:
    """For each value, how many entries of its sorted row are below it ("lt") or not above it ("le")."""
    length, wanted = rows.shape[-1], views.stored(order_keys(values))
    digits = bit_length(length)

    def settle_digit(i: Value, count: Value) -> Any:
        more = maps.minimum(count + maps.apply("shl", constant(1, I64), digits - 1 - i), length)
        return [maps.select(maps.apply(fn, order_keys(take_along_last(rows, more - 1)), wanted), more, count)]

    return flow.repeat(digits, settle_digit, views.zeros(I64, values.shape))[0]


@rule("LowerBound UpperBound")
def _bound(op: Operation, rows: Value, values: Value) -> Value:
    (count, _), (_, length) = values.shape, rows.shape
    found = search(maps.same_shape(rows, (count, length)), values, "lt" if op.type == "LowerBound" else "le")
    return maps.cast(found, result_dtype(op))


@rule("Bucketize")
def _bucketize(op: Operation, x: Value) -> Value:
    dtype = np.promote_types(x.dtype, np.float32)
    boundaries = constant(np.array(op.attrs["boundaries"], np.float32).astype(dtype))
    return views.reshape(maps.cast(search(boundaries, flat(maps.cast(x, dtype)), "le"), I32), x.shape)
