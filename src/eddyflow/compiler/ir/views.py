"""Rearranging without computing: views, reshapes, and small tensors as arrays of scalars."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.builder import Addressing, as_index, as_size, constant, filler, normalized, pure, state
from eddyflow.compiler.ir.nodes import Absent, Iota, Pack, Reshape, Terms, View
from eddyflow.compiler.ir.values import I64, REF, Shape, Size, Value, is_static, static_count

_TINY_INTEGERS = 8
_TINY_INTEGERS_OUTSIDE_LOOPS = 12  # Paddings, and the shape in a tile's gradient, have two for each axis.


def is_tiny(dtype: np.dtype, shape: Shape) -> bool:
    """Whether a tensor is worked on as separate scalars: always for shapes and indices, and in loops for the rest."""
    count = static_count(shape)
    if count is None or dtype == REF:
        return False
    if dtype.kind != "f":
        return count <= (_TINY_INTEGERS if state.region.in_loop else _TINY_INTEGERS_OUTSIDE_LOOPS)
    return count <= (state.scalarized_floats if state.region.in_loop else 1)


def static_shape(x: Value) -> tuple[int, ...]:
    assert is_static(x.shape)
    return x.shape


def count_of(shape: Sequence[Size]) -> Size:
    return as_size(reduce(operator.mul, shape, 1))


def items(x: Value) -> np.ndarray:
    """The scalars of a tensor of static shape, as an object array."""
    found = np.empty(static_shape(x), object)
    for position, index in enumerate(np.ndindex(*found.shape)):
        found[index] = x.node.items[position] if isinstance(x.node, Pack) else element(x, index)
    return found


def pack(scalars: np.ndarray | Sequence[Value], dtype: np.dtype) -> Value:
    """The inverse of `items`."""
    scalars = np.asarray(scalars, object)
    flat = list(scalars.flat)
    if not scalars.shape:
        return flat[0]
    if all(item.const is not None for item in flat):
        return constant(np.array([item.const for item in flat], dtype).reshape(scalars.shape))
    value = pure(Pack(flat), dtype, scalars.shape)
    if dtype.kind in "iu":
        value.lo, value.hi = min(item.lo for item in flat), max(item.hi for item in flat)
    return value


def element(x: Value, index: Sequence[Size]) -> Value:
    return view(x, (), [(position, ()) for position in index])


def fill(scalar: Value, shape: Shape) -> Value:
    return view(scalar, shape, [])


def zeros(dtype: np.dtype, shape: Shape) -> Value:
    return fill(null() if dtype == REF else constant(0, dtype), shape)


def null() -> Value:
    return pure(Absent(), REF)


def iota(size: Size) -> Value:
    size = as_size(size)
    if isinstance(size, int) and size <= _TINY_INTEGERS:
        return constant(np.arange(size), I64)
    value = pure(Iota(), I64, (size,))
    value.lo, value.hi = 0, max(as_index(size).hi - 1, 0)
    return value


def positions(shape: Shape, axis: int) -> Value:
    """Each element's index along `axis`."""
    return view(iota(shape[axis]), shape, [(0, [(axis, 1)])])


def whole(rank: int, offset: int = 0) -> list[tuple[Size, Sequence[tuple[int, int]]]]:
    """Addressing that takes `rank` axes as they are, from result axis `offset` on."""
    return [(0, [(offset + axis, 1)]) for axis in range(rank)]


def address(starts: Sequence[Value], terms: Terms, index: Sequence[Size]) -> list[Size]:
    """The base's index for one element of a view."""
    return [
        as_size((element(start, index) if start.shape else start) + sum(step * index[axis] for axis, step in pairs))
        for start, pairs in zip(starts, terms)
    ]


def view(x: Value, shape: Shape, addressing: Addressing) -> Value:
    """The caller has made sure that every element lies within `x`."""
    shape = tuple(map(as_size, shape))
    if (same := filler(x)) is not None:
        x, addressing = same, []
    starts, terms = normalized(shape, addressing)
    if shape == x.shape and all(start.const is not None and not start.shape and start.const == 0 for start in starts):
        if terms == normalized(shape, whole(len(shape)))[1]:
            return x
    if shape and is_static(shape) and is_tiny(x.dtype, shape):
        found = np.empty(shape, object)
        for index in np.ndindex(*shape):
            found[index] = element(x, address(starts, terms, index))
        return pack(found, x.dtype)
    if not shape and (known := _known_element(x, [as_size(start) for start in starts])) is not None:
        return known
    value = pure(View(x, starts, terms), x.dtype, shape)
    value.lo, value.hi = x.lo, x.hi
    return value


def _known_element(x: Value, index: Sequence[Size]) -> Value | None:
    if isinstance(x.node, Iota):
        return as_index(index[0])
    if not is_static(index) or not is_static(x.shape) or not all(0 <= at < size for at, size in zip(index, x.shape)):
        return None
    if x.const is not None:
        return constant(x.const[tuple(index)])
    return x.node.items[np.ravel_multi_index(index, x.shape)] if isinstance(x.node, Pack) else None


def row(x: Value, index: Size) -> Value:
    return view(x, x.shape[1:], [(index, ()), *whole(x.rank - 1)])


def along(rank: int, axis: int, start: Size, step: int = 1) -> Addressing:
    """Addressing for a range of one axis."""
    addressing = whole(rank)
    addressing[axis] = (start, [(axis, step)])
    return addressing


def part(x: Value, axis: int, start: Size, size: Size, step: int = 1) -> Value:
    return view(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), along(x.rank, axis, start, step))


def transpose(x: Value, order: Sequence[int]) -> Value:
    shape = tuple(x.shape[axis] for axis in order)
    return spread(x, shape, [list(order).index(axis) for axis in range(x.rank)])


def swapped(x: Value) -> Value:
    """Each matrix of a stack, transposed."""
    return transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def spread(x: Value, shape: Shape, axes: Sequence[int]) -> Value:
    """`x` repeated to `shape`, with its axes at `axes`. Each of its sizes is 1, or equals the one in `shape`."""
    return view(x, shape, [(0, () if size == 1 else [(axis, 1)]) for size, axis in zip(x.shape, axes)])


def relabel(x: Value, shape: Shape) -> Value:
    """`x` under other names for the same sizes."""
    return view(x, shape, whole(x.rank))


def reshape(x: Value, shape: Shape) -> Value:
    """The caller has made sure that the counts agree."""
    shape = tuple(map(as_size, shape))
    if (same := filler(x)) is not None:
        return fill(same, shape)
    if x.const is not None and is_static(shape):
        return constant(x.const.reshape(shape))
    if is_tiny(x.dtype, x.shape) and is_static(shape):
        return pack(items(x).reshape(shape), x.dtype)
    if (addressing := _by_splitting(x.shape, shape)) is not None:
        return view(x, shape, addressing)
    return stored(x, shape)


def stored(x: Value, shape: Shape | None = None) -> Value:
    """`x` in contiguous memory of its own, unless it is there already."""
    source = x.node.x if isinstance(x.node, Reshape) and x.node.x.region is x.region else x
    value = pure(Reshape(source), x.dtype, x.shape if shape is None else shape)
    value.lo, value.hi = x.lo, x.hi
    return value


def unit_axis(x: Value) -> int | None:
    """The axis along which `x` lies contiguously in memory, or would."""
    if not isinstance(x.node, View):
        return next((axis for axis in reversed(range(x.rank)) if x.shape[axis] != 1), None)
    inner = unit_axis(x.node.base)
    terms = () if inner is None else x.node.terms[inner]
    return next((axis for axis, step in terms if step == 1), None)


def rows_contiguous(x: Value) -> Value:
    return x if unit_axis(x) == x.rank - 1 else stored(x)


def _by_splitting(old: Shape, new: Shape) -> Addressing | None:
    """A reshape as a view, if it only adds or drops axes of size 1 and splits others by known factors."""
    remaining = [axis for axis, size in enumerate(new) if size != 1]
    addressing = []
    for size in reversed(old):
        terms: list[tuple[int, int]] = []
        covered: Size = 1
        while polynomials.of(covered) != polynomials.of(size):
            if not remaining or not isinstance(covered, int) or covered == 0:
                return None
            terms.append((remaining[-1], covered))
            covered = as_size(covered * new[remaining.pop()])
        addressing.append((0, terms))
    return None if remaining else addressing[::-1]
