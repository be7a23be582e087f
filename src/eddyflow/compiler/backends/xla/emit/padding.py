"""Arrays whose true sizes are known only to the run. What lies in the padding is undefined, until it is masked."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array: TypeAlias = jax.Array | np.ndarray  # A NumPy array is a constant.
Extent: TypeAlias = int | Array  # An int fills its axis.


class Padded(NamedTuple):
    array: Array
    sizes: tuple[Extent, ...]

    def masked(self, filler: float, axes: Iterable[int] | None = None) -> Array:
        """The array with `filler` in the padding of these axes."""
        valid = valid_places(self.array.shape, self.sizes, axes)
        return self.array if valid is None else jnp.where(valid, self.array, np.asarray(filler, self.array.dtype))


def is_dynamic(size: Extent) -> bool:
    return not isinstance(size, int)


def positions(shape: Sequence[int], axis: int) -> jax.Array:
    """Each place's index along `axis`, with a size of 1 on the other axes."""
    return lax.broadcasted_iota(np.int64, [size if at == axis else 1 for at, size in enumerate(shape)], axis)


def valid_places(shape: Sequence[int], sizes: Sequence[Extent], axes: Iterable[int] | None = None) -> Array | None:
    """A mask that broadcasts to `shape`, or None if there is no padding."""
    axes = range(len(sizes)) if axes is None else axes
    masks = [positions(shape, axis) < sizes[axis] for axis in axes if is_dynamic(sizes[axis])]
    return reduce(jnp.logical_and, masks) if masks else None


def fitted(array: Array, shape: Sequence[int]) -> Array:
    """`array` with padding added or dropped at the end of each axis."""
    if array.shape == tuple(shape):
        return array
    margins = [(0, wanted - size, 0) for size, wanted in zip(array.shape, shape, strict=True)]
    return lax.pad(array, np.zeros((), array.dtype), margins)


def reshape(x: Padded, shape: tuple[int, ...], sizes: Sequence[Extent]) -> Array:
    if 0 in x.array.shape or 0 in shape:
        return jnp.zeros(shape, x.array.dtype)
    kept = 0  # Leading axes that stay as they are.
    while kept < min(len(sizes), len(x.sizes)) and sizes[kept] is x.sizes[kept]:
        kept += 1
    if _is_dense(x.sizes[kept:]) and _is_dense(sizes[kept:]):
        flat = x.array.reshape(*x.array.shape[:kept], -1)
        return fitted(flat, (*shape[:kept], math.prod(shape[kept:]))).reshape(shape)
    place: Extent = 0
    for axis, size in enumerate(sizes):
        place = place * size + positions(shape, axis)
    index = []
    for size in reversed(x.sizes):
        divisor = jnp.maximum(size, 1)
        index.append(place % divisor)
        place = place // divisor
    return jnp.broadcast_to(jnp.asarray(x.array).at[tuple(reversed(index))].get(mode="clip"), shape)


def _is_dense(sizes: Sequence[Extent]) -> bool:
    """Whether all the padding comes after all the elements, in row-major order."""
    longer = [size for size in sizes if is_dynamic(size) or size != 1]
    return not any(map(is_dynamic, longer[1:]))


def concat(parts: Sequence[Padded], axis: int, shape: tuple[int, ...]) -> Array:
    arrays = [fitted(part.array, (*shape[:axis], part.array.shape[axis], *shape[axis + 1 :])) for part in parts]
    joined = lax.concatenate(arrays, axis)
    start = parts[0].sizes[axis]
    for array, part in zip(arrays[1:], parts[1:]):
        if is_dynamic(start):  # The part moves up, over the padding of those before it.
            joined = lax.dynamic_update_slice_in_dim(joined, array, start, axis)
        start = start + part.sizes[axis]
    return fitted(joined, shape)


def zeroed_rows(array: Array, start: Extent, stop: Extent) -> Array:
    """Row by row, so that a list that grows in a loop takes linear time."""
    if not array.size:
        return array
    row = jnp.zeros((1, *array.shape[1:]), array.dtype)
    return lax.fori_loop(
        jnp.asarray(start, np.int64),
        jnp.minimum(stop, array.shape[0]),
        lambda at, rows: lax.dynamic_update_slice_in_dim(rows, row, at, 0),
        array,
    )
