"""The table of expansions, and helpers that they share.

A rule takes the op and its kernel's inputs as core values, and returns the kernel's results. It raises NotNative for a
case that it does not cover, and InvalidShapes for operands that cannot fit: either way the NumPy kernel is called
instead, which gives the result or the proper error. Any other exception is a bug, and is not caught.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.ir import maps, polynomials, scalars, views
from eddyflow.compiler.ir.builder import as_index, as_size, assume, check
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import F64, I32, I64, MAX_SIZE, Shape, Size, Value, is_static, limits
from eddyflow.graph import Operation, errors

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}


def rule(op_types: str) -> Callable[[Any], Any]:
    def add(function: Any) -> Any:
        RULES.update(dict.fromkeys(op_types.split(), function))
        return function

    return add


def result_dtype(op: Operation, position: int = 0) -> np.dtype:
    return op.outputs[position].dtype.numpy


def scalar(x: Value) -> Value:
    if x.shape:
        raise NotNative("a scalar operand has a shape")
    return x


def entries(x: Value) -> list[Size]:
    """The elements of a short integer tensor."""
    if not is_static(x.shape) or x.rank > 2 or math.prod(x.shape) > 4096:
        raise NotNative("the length of a shape or index vector is not known")
    return [maps.to_size(item) for item in views.items(x).flat]


def known_entries(x: Value) -> list[int]:
    found = entries(x)
    if not is_static(found):
        raise NotNative("an axis or stride is not a constant")
    return list(found)


def checked_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidShapes(f"axis {axis} is out of range")
    return int(axis) % rank


def known_axis(x: Value, rank: int) -> int:
    axes = known_entries(x)
    if len(axes) != 1:
        raise InvalidShapes("one axis is needed")
    return checked_axis(axes[0], rank)


def checked_size(size: Size, what: str = "A dimension") -> Size:
    size = as_size(size)
    if isinstance(size, int):
        if size < 0:
            raise InvalidShapes("negative size")
        return size
    check(size >= 0, what + " must not be negative, but is {}", size)
    if size.lo < 0 or size.hi > 2**62:
        check(size <= MAX_SIZE, what + " of {} is too large", size, error=errors.ResourceExhaustedError)
        return assume(size, 0, MAX_SIZE)
    return size


def checked_shape(sizes: Sequence[Size]) -> Shape:
    """Sizes that a program asked for, checked so that no product of them overflows."""
    shape = tuple(map(checked_size, sizes))
    if is_static(shape) and np.prod([max(size, 1) for size in shape], dtype=float) > 2**56:
        raise NotNative("too large")
    if np.prod([max(as_index(size).hi, 1) for size in shape], dtype=float) > 2**56:
        count: Any = 1
        for size in shape:
            count = maps.cast(maps.maximum(as_index(size), 1), F64) * count
        check(count < 2.0**56, "Out of memory: the shape has too many elements", error=errors.ResourceExhaustedError)
    return shape


def shape_from(x: Value) -> Shape:
    if x.rank != 1:
        raise NotNative("a shape is not a vector")
    return checked_shape(entries(x))


def from_size(size: Size, dtype: np.dtype) -> Value:
    """A size as an op's result. It turns back into the very same size when it is used as one."""
    size = as_index(size)
    if dtype == I64 or size.hi <= limits(I32)[1]:
        return maps.cast(size, dtype)
    check(size <= limits(I32)[1], "A size of {} does not fit an int32", size)
    narrowed = assume(scalars.mapped("cast", [size], I32, ()), 0, limits(I32)[1])
    narrowed.poly = polynomials.of(size)
    return narrowed
