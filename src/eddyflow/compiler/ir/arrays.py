"""Nodes that fill memory: updates, joins, reductions and products."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce as fold

import numpy as np

from eddyflow.compiler.ir import maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, placed, pure, state
from eddyflow.compiler.ir.control_flow import Branch
from eddyflow.compiler.ir.nodes import Concat, Contract, Empty, Reduce, Resize, Terms, Update, View
from eddyflow.compiler.ir.values import BOOL, F16, F32, I64, Shape, Size, Value, limits, static_count
from eddyflow.graph.errors import OpError


def empty(dtype: np.dtype, shape: Shape) -> Value:
    return placed(Empty(), (dtype, shape)).out


def update(x: Value, value: Value, addressing: views.Addressing, mode: str = "set") -> Value:
    """`x` with each element of `value` written, in order, to the place that a view of value's shape would read."""
    starts, terms = views.normalized(value.shape, addressing)
    count = static_count(value.shape)
    if count == 0:
        return x
    if not x.shape:
        if value.shape:
            value = views.reshape(value, ()) if count == 1 else reduce(mode, value)
        return value if mode == "set" else maps.apply(mode, x, value)
    if views.is_tiny(x.dtype, x.shape) and not isinstance(x.node, Empty) and count is not None and count <= 8:
        return _update_items(x, value, starts, terms, mode)
    return pure(Update(x, value, starts, terms, mode), x.dtype, x.shape)


def _update_items(x: Value, value: Value, starts: list[Value], terms: Terms, mode: str) -> Value:
    entries = views.items(x)
    for index, item in np.ndenumerate(views.items(value)):
        target = views.address(starts, terms, index)
        for place, old in np.ndenumerate(entries):
            hit = maps.sizes_agree(tuple(target), place)
            if hit.const is None or hit.const:
                entries[place] = maps.select(hit, item if mode == "set" else maps.apply(mode, old, item), old)
    return views.pack(entries, x.dtype)


def update_row(x: Value, index: Size, row: Value, mode: str = "set") -> Value:
    return update(x, row, [(index, ()), *views.whole(x.rank - 1)], mode)


def resize(x: Value, length: Size, zeroed: bool) -> Value:
    """`length` is at least the present one. Room is kept in reserve, so growing row by row takes linear time."""
    length = as_size(length)
    if length == x.shape[0]:
        return x
    if x.shape[0] == 0:
        return (views.zeros if zeroed else empty)(x.dtype, (length, *x.shape[1:]))
    return pure(Resize(x, zeroed), x.dtype, (length, *x.shape[1:]))


def concat(parts: Sequence[Value], axis: int) -> Value:
    """The parts have equal sizes on the other axes."""
    first = parts[0]
    parts = [part for part in parts if part.shape[axis] != 0] or [first]
    shape = (*first.shape[:axis], as_size(sum(part.shape[axis] for part in parts)), *first.shape[axis + 1 :])
    if len(parts) == 1:
        return parts[0]
    if views.is_tiny(first.dtype, shape) and all(static_count(part.shape) is not None for part in parts):
        return views.pack(np.concatenate([views.items(part) for part in parts], axis), first.dtype)
    if state.region.in_loop and (spliced := _splice(parts, axis, shape)) is not None:
        return spliced
    if parts[0].is_param and not isinstance(parts[0].shape[axis], int) and views.count_of(shape[:axis]) == 1:
        # Appending to a carry.
        grown = resize(views.stored(parts[0], parts[0].shape[axis:]) if axis else parts[0], shape[axis], zeroed=False)
        return write_parts(views.stored(grown, shape) if axis else grown, parts[1:], axis, parts[0].shape[axis])
    return pure(Concat(list(parts), axis), first.dtype, shape)


def write_parts(x: Value, parts: Sequence[Value], axis: int, start: Size) -> Value:
    for part in parts:
        x = update(x, part, views.along(x.rank, axis, start))
        start = start + part.shape[axis]
    return x


def _range_of(part: Value, axis: int) -> tuple[Value, Value] | None:
    """The base and the start, if `part` is a range of one axis of a tensor that is otherwise whole."""
    view = part.node
    if not isinstance(view, View) or view.base.rank != part.rank:
        return None
    base, starts = view.base, view.starts
    same = views.normalized(part.shape, views.along(part.rank, axis, starts[axis])) == (starts, view.terms)
    others = all(a == b for at, (a, b) in enumerate(zip(base.shape, part.shape)) if at != axis)
    return (base, starts[axis]) if same and others and not starts[axis].shape else None


def _splice(parts: Sequence[Value], axis: int, shape: Shape) -> Value | None:
    """`concat([x[:i], v, x[j:]])` is an update of `x`, whenever `v` fills the gap exactly."""
    head, tail = _range_of(parts[0], axis), _range_of(parts[-1], axis)
    if len(parts) < 3 or head is None or tail is None or head[0] is not tail[0] or as_size(head[1]) != 0:
        return None
    base, gap = head[0], parts[0].shape[axis]
    in_place = maps.equal(shape[axis], base.shape[axis]) & maps.equal(tail[1] + parts[-1].shape[axis], shape[axis])
    if in_place.const is not None:
        return write_parts(base, parts[1:-1], axis, gap) if in_place.const else None
    branch = Branch(~in_place)
    with branch.arm(0, barrier=True):
        joined = pure(Concat(list(parts), axis), base.dtype, shape)
    with branch.arm(1, barrier=True):
        updated = write_parts(base, parts[1:-1], axis, gap)
    return branch.finish_with(joined, updated)


def pad(x: Value, margins: Sequence[tuple[Size, Size]], filler: Value) -> Value:
    shape = tuple(as_size(before + size + after) for size, (before, after) in zip(x.shape, margins))
    if shape == x.shape:
        return x
    return update(views.fill(filler, shape), x, [(before, [(axis, 1)]) for axis, (before, _) in enumerate(margins)])


def identity_of(fn: str, dtype: np.dtype) -> float:
    """What a reduction over nothing gives."""
    if fn in ("add", "or"):
        return 0
    if fn in ("mul", "and"):
        return 1
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else limits(dtype)
    return highest if fn in ("min", "argmin") else lowest


def reduce(fn: str, x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
    if x.dtype == F16:
        return maps.cast(reduce(fn, maps.cast(x, F32), axes, keep), F16)
    axes = tuple(range(x.rank)) if axes is None else tuple(sorted(set(axes)))
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    if all(x.shape[axis] == 1 for axis in axes):
        result = views.reshape(x, shape)
    elif any(x.shape[axis] == 0 for axis in axes):
        result = views.fill(constant(identity_of(fn, x.dtype), x.dtype), shape)
    elif views.is_tiny(x.dtype, x.shape) and static_count(x.shape):
        rows = np.moveaxis(views.items(x), axes, range(len(axes))).reshape(-1, *shape)
        result = views.pack(fold(np.frompyfunc(lambda a, b: maps.apply(fn, a, b), 2, 1), rows[:, None])[0], x.dtype)
    else:
        result = pure(Reduce(fn, x, axes), x.dtype, shape)
    return views.reshape(result, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))) if keep else result


def position(fn: str, x: Value, axis: int) -> Value:
    """The first place of the largest ("argmax") or smallest ("argmin") element along an axis."""
    check(as_index(x.shape[axis]) > 0, f"Reduction axis {axis} is empty, so it has no {fn}")
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    if x.shape[axis] == 1:
        return views.zeros(I64, shape)
    found = pure(Reduce(fn, maps.cast(x, {BOOL: I64, F16: F32}.get(x.dtype, x.dtype)), (axis,)), I64, shape)
    found.lo, found.hi = 0, max(as_index(x.shape[axis]).hi - 1, 0)
    return found


def require(condition: Value, message: str, error: type[OpError] | None = None) -> None:
    check(reduce("and", condition), message, error=error)


def checked_indices(indices: Value, limit: Size, message: str = "Index {} is not in [0, {})") -> Value:
    """`indices` as int64, each checked to be at least 0 and below `limit`."""
    if indices.lo < 0 or indices.hi >= as_index(limit).lo:
        if indices.shape:
            lowest, highest = (maps.cast(reduce(fn, indices), I64) for fn in ("min", "max"))
        else:
            lowest = highest = maps.cast(indices, I64)
        check((lowest >= 0) & (highest < limit), message, maps.select(lowest < 0, lowest, highest), limit)
    return maps.cast(indices, I64)


def contract(a: Value, b: Value, depth: int) -> Value:
    """The sum of `a * b` over the last `depth` axes, register-tiled.

    Along the last axis of the result, `a` must be constant and `b` contiguous.
    """
    shape = a.shape[: a.rank - depth]
    if 0 in a.shape:
        return views.fill(constant(0, a.dtype), shape)
    if not isinstance(a.node, View) or not isinstance(b.node, View) or shape[-1] == 1:
        return reduce("add", a * b, range(len(shape), a.rank))
    return pure(Contract(a, b, depth), a.dtype, shape)
