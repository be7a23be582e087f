"""Rearranging without computing: views, reshapes, and small tensors as arrays of scalars."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.builder import as_index, as_size, constant, pure, state
from eddyflow.compiler.ir.nodes import I64, REF, Shape, Size, Value, static_count

# For each axis of the base: a start, and the (result axis, step) pairs that are added to it.
Addressing = Sequence[tuple[Any, Sequence[tuple[int, int]]]]

_TINY_FLOATS, _TINY_INTEGERS = 4, 8


def is_tiny(dtype: np.dtype, shape: Shape) -> bool:
    """Whether a tensor is worked on as separate scalars: always for shapes and indices, and in loops for the rest."""
    count = static_count(shape)
    if count is None or dtype == REF:
        return False
    return count <= (_TINY_INTEGERS if dtype.kind != "f" else _TINY_FLOATS if state.region.in_loop else 1)


def count_of(shape: Shape) -> Size:
    return as_size(math.prod(shape))


def items(x: Value) -> np.ndarray:
    """The scalars of a tensor of static shape, as an object array."""
    found = np.empty(x.shape, object)
    for position, index in enumerate(np.ndindex(*x.shape)):
        found[index] = x.node.args[position] if x.op == "pack" else element(x, index)
    return found


def pack(scalars: Any, dtype: np.dtype) -> Value:
    """The inverse of `items`."""
    scalars = np.asarray(scalars, object)
    flat = list(scalars.flat)
    if not scalars.shape:
        return flat[0]
    if all(item.const is not None for item in flat):
        return constant(np.array([item.const for item in flat], dtype).reshape(scalars.shape))
    value = pure("pack", flat, dtype, scalars.shape)
    if dtype.kind in "iu":
        value.lo, value.hi = min(item.lo for item in flat), max(item.hi for item in flat)
    return value


def element(x: Value, index: Sequence[Size]) -> Value:
    return view(x, (), [(position, ()) for position in index])


def filler(x: Value) -> Value | None:
    """The scalar that every element equals, if that is plain."""
    if not x.shape:
        return x
    if x.op == "view" and not x.node.args[0].shape:
        return x.node.args[0]
    return None


def fill(scalar: Value, shape: Shape) -> Value:
    return view(scalar, shape, [])


def zeros(dtype: np.dtype, shape: Shape) -> Value:
    return fill(null() if dtype == REF else constant(0, dtype), shape)


def null() -> Value:
    return pure("absent", [], REF)


def iota(size: Size) -> Value:
    size = as_size(size)
    if type(size) is int and size <= _TINY_INTEGERS:
        return constant(np.arange(size), I64)
    value = pure("iota", [], I64, (size,))
    value.lo, value.hi = 0, max(as_index(size).hi - 1, 0)
    return value


def positions(shape: Shape, axis: int) -> Value:
    """Each element's index along `axis`."""
    return view(iota(shape[axis]), shape, [(0, [(axis, 1)])])


def whole(rank: int, offset: int = 0) -> list[tuple[Any, Any]]:
    """Addressing that takes `rank` axes as they are, from result axis `offset` on."""
    return [(0, [(offset + axis, 1)]) for axis in range(rank)]


def normalized(shape: Shape, addressing: Addressing) -> tuple[list[Value], tuple[Any, ...]]:
    """The starts as values and the terms as a key, with no term for an axis of size 1."""
    starts = [as_index(start) for start, _ in addressing]
    starts = [start if (same := filler(start)) is None else same for start in starts]
    return starts, tuple(tuple((axis, step) for axis, step in terms if shape[axis] != 1) for _, terms in addressing)


def address(starts: Sequence[Value], terms: Any, index: Sequence[Size]) -> list[Size]:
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
    if shape and is_tiny(x.dtype, shape):
        found = np.empty(shape, object)
        for index in np.ndindex(*shape):
            found[index] = element(x, address(starts, terms, index))
        return pack(found, x.dtype)
    if not shape and (known := _known_element(x, [as_size(start) for start in starts])) is not None:
        return known
    value = pure("view", [x, *starts], x.dtype, shape, terms=terms)
    value.lo, value.hi = x.lo, x.hi
    return value


def _known_element(x: Value, index: list[Size]) -> Value | None:
    if x.op == "iota":
        return as_index(index[0])
    if not all(type(at) is int and type(size) is int and 0 <= at < size for at, size in zip(index, x.shape)):
        return None
    if x.const is not None:
        return constant(x.const[tuple(index)])
    return x.node.args[np.ravel_multi_index(index, x.shape)] if x.op == "pack" else None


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
    if x.const is not None and static_count(shape) is not None:
        return constant(x.const.reshape(shape))
    if is_tiny(x.dtype, x.shape) and static_count(shape) is not None:
        return pack(items(x).reshape(shape), x.dtype)
    if (addressing := _by_splitting(x.shape, shape)) is not None:
        return view(x, shape, addressing)
    return stored(x, shape)


def stored(x: Value, shape: Shape | None = None) -> Value:
    """`x` in contiguous memory of its own, unless it is there already."""
    source = x.node.args[0] if x.op == "reshape" and x.node.args[0].region is x.region else x
    value = pure("reshape", [source], x.dtype, x.shape if shape is None else shape)
    value.lo, value.hi = x.lo, x.hi
    return value


def _by_splitting(old: Shape, new: Shape) -> Addressing | None:
    """A reshape as a view, if it only adds or drops axes of size 1 and splits others by known factors."""
    remaining = [axis for axis, size in enumerate(new) if size != 1]
    addressing = []
    for size in reversed(old):
        terms: list[tuple[int, int]] = []
        covered: Any = 1
        while polynomials.of(covered) != polynomials.of(size):
            if not remaining or type(covered) is not int or covered == 0:
                return None
            terms.append((remaining[-1], covered))
            covered = as_size(covered * new[remaining.pop()])
        addressing.append((0, terms))
    return None if remaining else addressing[::-1]
