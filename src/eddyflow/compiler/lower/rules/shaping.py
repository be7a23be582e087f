"""Ops that measure, fill, reshape, join, split, repeat or pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import Shape, Size, Value, is_static
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import (
    RULES,
    checked_axis,
    checked_shape,
    checked_size,
    entries,
    from_size,
    known_axis,
    known_entries,
    result_dtype,
    rule,
    scalar,
    shape_from,
)
from eddyflow.graph import Operation


def _vector(sizes: Sequence[Size], dtype: np.dtype) -> Value:
    return views.pack([from_size(size, dtype) for size in sizes], dtype)


RULES.update(
    Shape=lambda op, x: _vector(x.shape, result_dtype(op)),
    ShapeN=lambda op, *xs: [_vector(x.shape, result_dtype(op)) for x in xs],
    Size=lambda op, x: from_size(views.count_of(x.shape), result_dtype(op)),
    Rank=lambda op, x: constant(x.rank, result_dtype(op)),
    Fill=lambda op, dims, value: views.fill(scalar(value), shape_from(dims)),
    ZerosLike=lambda op, x: views.zeros(x.dtype, x.shape),
    OnesLike=lambda op, x: views.fill(constant(1, x.dtype), x.shape),
    BroadcastTo=lambda op, x, shape: maps.broadcast_to(x, shape_from(shape)),
    Reshape=lambda op, x, shape: reshape(x, entries(shape)),
    ExpandDims=lambda op, x, axis: expand(x, known_axis(axis, x.rank + 1)),
    Transpose=lambda op, x, order: transpose(x, known_entries(order)),
    ConjugateTranspose=lambda op, x, order: transpose(x, known_entries(order)),
    Pack=lambda op, *xs: stack(xs, op.attrs["axis"]),
    ConcatV2=lambda op, *xs: concat(xs[:-1], known_axis(xs[-1], xs[0].rank)),
    Concat=lambda op, axis, *xs: concat(xs, known_axis(axis, xs[0].rank)),
)


def reshape(x: Value, sizes: Sequence[Size]) -> Value:
    total = views.count_of(x.shape)
    open_ = [maps.equal(size, -1) for size in sizes]
    given = checked_shape([maps.select(is_open, 1, size) for is_open, size in zip(open_, sizes)])
    known, message = views.count_of(given), "Input to reshape has {} values, but the requested shape has {}"
    if any(flag.const is None or flag.const for flag in open_):
        if known == 0 or sum(flag.const is not None and bool(flag.const) for flag in open_) > 1:
            raise NotNative("the missing size is ambiguous")
        message += " (with any size of -1 rounded down)"
        # With a size of zero, TensorFlow works the missing one out from those that are not zero.
        nonzero = [views.count_of(tuple(maps.maximum(size, 1) for size in shape)) for shape in (x.shape, given)]
        missing = as_size(maps.select(maps.equal(known, 0), nonzero[0], total) // nonzero[1])
        given = tuple(as_size(maps.select(is_open, missing, size)) for is_open, size in zip(open_, given))
    maps.same_size(total, views.count_of(given), message)
    return views.reshape(x, given)


def expand(x: Value, axis: int) -> Value:
    return views.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def transpose(x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise InvalidShapes("not a permutation")
    return views.transpose(x, order)


def _with(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def concat(parts: Sequence[Value], axis: int) -> Value:
    shape = parts[0].shape
    for part in parts[1:]:
        if part.rank != len(shape):
            raise InvalidShapes("the ranks differ")
        shape = tuple(a if at == axis else maps.same_size(a, b) for at, (a, b) in enumerate(zip(shape, part.shape)))
    return arrays.concat([views.relabel(part, _with(shape, axis, part.shape[axis])) for part in parts], axis)


def stack(parts: Sequence[Value], axis: int) -> Value:
    axis = checked_axis(axis, parts[0].rank + 1)
    if not any(part.shape for part in parts) and len(parts) <= 64:
        return views.pack(list(parts), parts[0].dtype)
    return concat([expand(part, axis) for part in parts], axis)


@rule("IdentityN")
def _identities(op: Operation, *inputs: Value) -> list[Value]:
    del op  # It has no attributes.
    return list(inputs)


@rule("Squeeze")
def _squeeze(op: Operation, x: Value) -> Value:
    axes = [checked_axis(axis, x.rank) for axis in op.attrs["squeeze_dims"]]
    if not axes:
        if any(not isinstance(size, int) and size.lo <= 1 for size in x.shape):
            raise NotNative("the rank depends on the sizes")
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis in axes:
        maps.same_size(x.shape[axis], 1, "Cannot squeeze a dimension of size {}, which is not {}")
    x = views.relabel(x, tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)))
    return views.reshape(x, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


@rule("Unpack")
def _unpack(op: Operation, x: Value) -> list[Value]:
    axis = checked_axis(op.attrs["axis"], x.rank)
    count = op.attrs["num"]
    maps.same_size(x.shape[axis], count, "Cannot unstack a dimension of size {} into {} parts")
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [views.reshape(views.part(x, axis, position, 1), shape) for position in range(count)]


def _cut(x: Value, axis: int, sizes: Sequence[Size]) -> list[Value]:
    maps.same_size(x.shape[axis], as_size(sum(sizes)), "A dimension of size {} cannot be split into parts that make {}")
    parts = []
    start: Size = 0
    for size in sizes:
        parts.append(views.part(x, axis, start, size))
        start = start + size
    return parts


@rule("Split")
def _split(op: Operation, axis: Value, x: Value) -> list[Value]:
    along, count = known_axis(axis, x.rank), op.attrs["num_split"]
    return _cut(x, along, [as_size(x.shape[along] // count)] * count)


@rule("SplitV")
def _split_v(op: Operation, x: Value, sizes: Value, axis: Value) -> list[Value]:
    along, wanted = known_axis(axis, x.rank), entries(sizes)
    if len(wanted) != op.attrs["num_split"]:
        raise InvalidShapes("the number of sizes is wrong")
    given = sum(maps.select(maps.equal(size, -1), 0, size) for size in wanted)
    wanted = [checked_size(maps.select(maps.equal(size, -1), x.shape[along] - given, size)) for size in wanted]
    return _cut(x, along, wanted)


@rule("Tile")
def _tile(op: Operation, x: Value, multiples: Value) -> Value:
    counts = shape_from(multiples)
    if len(counts) != x.rank:
        raise InvalidShapes("the ranks differ")
    pairs = checked_shape([size for pair in zip(counts, x.shape) for size in pair])
    repeated = views.spread(x, pairs, range(1, 2 * x.rank, 2))
    return views.reshape(repeated, tuple(count * size for count, size in zip(counts, x.shape)))


def margins_from(paddings: Value, rank: int) -> list[tuple[Size, Size]]:
    if paddings.shape != (rank, 2):
        raise NotNative("the paddings' shape is not known")
    margins = [checked_size(size, "A padding") for size in entries(paddings)]
    return list(zip(margins[::2], margins[1::2]))


@rule("Pad PadV2")
def _pad(op: Operation, x: Value, paddings: Value, *filler: Value) -> Value:
    return arrays.pad(x, margins_from(paddings, x.rank), scalar(filler[0]) if filler else constant(0, x.dtype))


def flip(x: Value, axes: Sequence[int]) -> Value:
    return views.view(
        x,
        x.shape,
        [(size - 1, [(axis, -1)]) if axis in axes else (0, [(axis, 1)]) for axis, size in enumerate(x.shape)],
    )


@rule("ReverseV2")
def _reverse(op: Operation, x: Value, axes: Value) -> Value:
    found = [checked_axis(axis, x.rank) for axis in known_entries(axes)]
    if len(set(found)) < len(found):
        raise InvalidShapes("an axis is repeated")
    return flip(x, found)


def _folded(op: Operation, *inputs: np.ndarray | None) -> Any:
    try:
        return op.definition.kernel(op, *inputs)
    except (ValueError, OverflowError) as error:
        raise InvalidShapes(str(error)) from None


@rule("BroadcastGradientArgs")
def _broadcast_gradient_args(op: Operation, a: Value, b: Value) -> Any:
    sizes = [entries(a), entries(b)]
    if not is_static((*sizes[0], *sizes[1])):
        raise NotNative("the shapes are not static")
    return [constant(axes, a.dtype) for axes in _folded(op, *(np.array(each, a.dtype) for each in sizes))]


@rule("BroadcastArgs")
def _broadcast_args(op: Operation, a: Value, b: Value) -> Value:
    first, second = shape_from(a), shape_from(b)
    for x, y in zip(reversed(first), reversed(second)):
        check(maps.equal(x, y) | maps.equal(x, 1) | maps.equal(y, 1), "Sizes of {} and {} do not broadcast", x, y)
    return _vector(maps.broadcast_shapes(first, second), a.dtype)


@rule("ConcatOffset")
def _concat_offset(op: Operation, axis: Value, *parts: Value) -> list[Value]:
    (rank,) = parts[0].shape
    along = as_index(maps.to_size(scalar(axis)))
    check((along >= -rank) & (along < rank), "Axis {} is out of range for a rank of {}", along, rank)
    here = maps.equal(views.iota(rank), maps.select(along < 0, along + rank, along))
    offsets = [views.zeros(parts[0].dtype, (rank,))]
    for part in parts:
        offsets.append(offsets[-1] + maps.select(here, maps.same_shape(part, (rank,)), 0))
    return offsets[:-1]


@rule("EnsureShape")
def _ensure_shape(op: Operation, x: Value) -> Value:
    dims = op.attrs["shape"]
    if dims is None:
        return x
    if len(dims) != x.rank:
        raise InvalidShapes("the ranks differ")
    return maps.same_shape(x, tuple(size if wanted is None else wanted for size, wanted in zip(x.shape, dims)))


def _float_range(start: Value, limit: Value, delta: Value) -> Value:
    """By repeated addition, which rounds as the kernel does."""
    steps = maps.apply("ceil", maps.apply("abs", (limit - start) / delta))
    check(
        maps.select(delta > 0, start <= limit, (delta < 0) & (start >= limit)) & (steps < np.inf),
        "A range cannot lead from its start to its limit in steps of its delta",
    )
    count = checked_size(maps.to_size(maps.minimum(steps, 2.0**62)))
    return flow.repeat(
        count,
        lambda i, values, value: (arrays.update_row(values, i, value), value + delta),
        arrays.empty(start.dtype, (count,)),
        start,
    )[0]


@rule("Range")
def _range(op: Operation, start: Value, limit: Value, delta: Value) -> Value:
    start, limit, delta = map(scalar, (start, limit, delta))
    if start.dtype.kind == "f":
        if any(each.const is None for each in (start, limit, delta)):
            return _float_range(start, limit, delta)
        return constant(_folded(op, start.const, limit.const, delta.const))
    first, last, step = (as_index(maps.to_size(each)) for each in (start, limit, delta))
    check(
        maps.select(step > 0, first <= last, (step < 0) & (first >= last)),
        "A range cannot lead from {} to {} in steps of {}",
        first,
        last,
        step,
    )
    stride, distance = maps.maximum(step, -step), maps.select(step > 0, last - first, first - last)
    steps = views.iota(checked_size((distance + stride - 1) // stride))
    return maps.cast(steps * step + first, start.dtype)


@rule("LinSpace")
def _linspace(op: Operation, start: Value, stop: Value, count: Value) -> Value:
    number = as_index(maps.to_size(scalar(count)))
    check(number > 0, "Requires num > 0, but it is {}", number)
    steps = views.iota(checked_size(number))
    spaced = start + (stop - start) / maps.cast(maps.maximum(number - 1, 1), start.dtype) * maps.cast(
        steps, start.dtype
    )
    return maps.select(maps.equal(steps, number - 1) & (number > 1), stop, spaced)
