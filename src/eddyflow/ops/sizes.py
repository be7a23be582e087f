"""Small tools for the shape rules and gradients of ops that take axes and sizes as tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from eddyflow.graph import Dims, Tensor, Value, dtypes, shapes, static_value
from eddyflow.ops.build import cast, raw


def static_int(tensor: Tensor) -> int | None:
    """The value of a one-element integer tensor, if it is known."""
    value = static_value(tensor)
    return None if value is None else int(value.item())


def unknown_sizes(dims: Dims) -> Dims:
    """Only the rank of `dims`."""
    return None if dims is None else (None,) * len(dims)


def replaced(dims: Dims, axis: int, *sizes: int | None) -> Dims:
    """`dims` with `sizes` in place of the size at `axis`."""
    if dims is None:
        return None
    axis = shapes.checked_axis(axis, len(dims))
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def reduced_dims(dims: Dims, axes: Value, keep: bool) -> Dims:
    """`dims` without `axes`, or with a size of 1 at each."""
    gone = {shapes.checked_axis(axis, len(dims)) for axis in axes.ravel().tolist()}
    return tuple(1 if axis in gone else size for axis, size in enumerate(dims) if keep or axis not in gone)


def total(sizes: Iterable[int | None]) -> int | None:
    terms: list[Any] = list(sizes)
    return None if None in terms else sum(terms)


def times(a: int | None, b: int | None) -> int | None:
    return 0 if a == 0 or b == 0 else None if a is None or b is None else a * b


def size_along(x: Tensor, axis: Any) -> Any:
    """One size of `x`: an int if it is static, and otherwise an int32 tensor."""
    if isinstance(axis, int) and x.dims is not None and x.dims[axis] is not None:
        return x.dims[axis]
    return raw.Shape(x)[axis]


def shaped(tensor: Tensor, dims: Dims) -> Tensor:
    """`tensor`, now known to have the shape `dims`."""
    tensor.set_shape(dims)
    return tensor


def as_sizes(vector: Value) -> list[int]:
    """A run-time shape argument as a list."""
    sizes = vector.ravel().tolist()
    if vector.ndim > 1 or (sizes and min(sizes) < 0):
        raise ValueError(f"A shape must be a vector of sizes that are not negative, but got {vector.tolist()}")
    return sizes


def from_the_front(axes: Any, rank: Any) -> Tensor:
    """Axes that may be negative, as int32 positions from 0. One that is out of range fails when the graph runs."""
    axes = cast(axes, dtypes.int32)
    return raw.GatherV2(raw.Range(0, rank, 1), raw.SelectV2(axes < 0, axes + rank, axes), 0, name="axis_in_range")


def last_exchanged_with(axis: Any, rank: Any) -> Tensor:
    """The permutation that exchanges `axis` and the last axis, which undoes itself."""
    axes, place = raw.Range(0, rank, 1), from_the_front(axis, rank)
    return raw.SelectV2(raw.Equal(axes, place), rank - 1, raw.SelectV2(raw.Equal(axes, rank - 1), place, axes))
