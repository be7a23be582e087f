"""The largest entries of each row, by whichever sort suits the row's length and the number wanted."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.expand.scans import scan
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, constant
from eddyflow.compiler.ir.values import BOOL, I32, I64, Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.elementwise import is_nan
from eddyflow.compiler.lower.rules.gathering import take, take_along_last
from eddyflow.compiler.lower.rules.loops import at_most, bit_length, counting_sort, tally, true_places
from eddyflow.compiler.lower.rules.shaping import expand
from eddyflow.compiler.lower.rules.sorting import order_keys

_MAX_PASSES = 8  # Up to this many results are quickest found one by one, with a pass over the row for each.
_MAX_SCANNED = 2048  # Unless the row is longer than this.
_MAX_COUNTED = 48  # Up to this length, the quickest sort compares every pair.


def top_k(x: Value, count: Size) -> list[Value]:
    *outer, length = x.shape
    if isinstance(count, int) and count <= (_MAX_PASSES if as_index(length).lo <= _MAX_SCANNED else 2):
        return _top_by_passes(views.stored(x), count)
    rows = views.stored(x, (views.count_of(tuple(outer)), length))

    def step(i: Value, places: Value) -> Any:
        return [arrays.update_row(places, i, _top_places(views.stored(order_keys(views.row(rows, i))), count))]

    (places,) = flow.repeat(
        as_size(maps.select(as_index(count) > 0, rows.shape[0], 0)), step, arrays.empty(I32, (rows.shape[0], count))
    )
    return [views.reshape(each, (*outer, count)) for each in (take_along_last(rows, places), places)]


def _top_by_passes(x: Value, count: int) -> Any:
    last = x.rank - 1
    columns = maps.cast(views.positions(x.shape, last), I32)

    def step(i: Value, values: Value, places: Value, free: Value) -> Any:
        best = arrays.reduce("max", maps.select(free, x, arrays.identity_of("max", x.dtype)), [last], keep=True)
        place = arrays.reduce("min", maps.select(free & (maps.equal(x, best) | is_nan(x)), columns, 2**31 - 1), [last])
        place, here = expand(place, last), views.along(x.rank, last, i)
        return arrays.update(values, best, here), arrays.update(places, place, here), free & ~maps.equal(columns, place)

    shape = (*x.shape[:last], count)
    return flow.repeat(
        count, step, arrays.empty(x.dtype, shape), arrays.empty(I32, shape), views.fill(constant(1, BOOL), x.shape)
    )[:2]


def _sorted_by_counting(keys: Value, places: Value) -> Value:
    """Each element goes after all those that beat it."""
    length = keys.shape[0]
    numbers = views.stored(maps.cast(views.iota(length), I32))
    own, other = expand(keys, 0), expand(keys, 1)
    beaten = (other > own) | (maps.equal(other, own) & (expand(numbers, 1) < expand(numbers, 0)))
    ranks = maps.cast(arrays.reduce("add", maps.cast(beaten, I32), [0]), I64)
    return arrays.update(arrays.empty(I32, (length,)), places, [(ranks, ())])


def _sorted_by_digits(keys: Value, places: Value) -> Value:
    """A radix sort on each key's distance from the largest, which takes a pass for each byte of the greatest."""
    unsigned = np.dtype(f"u{keys.dtype.itemsize}")
    distances = maps.cast(arrays.reduce("max", keys) - keys, unsigned)

    def sort_by_byte(number: Value, distances: Value, places: Value) -> Any:
        digits = maps.cast(maps.apply("shr", distances, maps.cast(8 * number, unsigned)) & 255, I64)
        return counting_sort(digits, scan("add", tally(digits, 256), 0, exclusive=True), distances, places)

    return flow.repeat((bit_length(arrays.reduce("max", distances)) + 7) // 8, sort_by_byte, distances, places)[1]


def _descending(keys: Value, places: Value) -> Value:
    """`places` in the order of falling keys. Of equal keys, the earlier stays first."""
    keys = views.stored(keys)
    return flow.choose(
        as_index(keys.shape[0]) <= _MAX_COUNTED,
        lambda: _sorted_by_counting(keys, places),
        lambda: _sorted_by_digits(keys, places),
    )


def _top_places(keys: Value, count: Size) -> Value:
    """The places of the `count` largest keys of a vector, where `count` is at least 1."""
    length = keys.shape[0]
    places = maps.cast(views.iota(length), I32)
    if count != length and as_index(length).hi > _MAX_COUNTED:
        # Deal the keys into `count` heaps. Each heap's largest reaches the least of these, so nothing below it can win.
        depth = as_size(length // as_index(count))
        heaps = views.reshape(views.part(keys, 0, 0, depth * count), (depth, count))
        found, kept = true_places(keys >= arrays.reduce("min", arrays.reduce("max", heaps, [0])))
        found = views.part(found, 0, 0, at_most(kept, length))
        keys, places = take(keys, found), maps.cast(found, I32)
    return views.part(_descending(keys, places), 0, 0, count)
