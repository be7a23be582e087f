"""The affine addressing of View and Update, as XLA's slices, transposes and broadcasts.

A gather or scatter is left for where a start is a tensor, where places repeat (windows, diagonals), and where the
padding of a part might reach past its base, since XLA would then move the slice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.emit.functions import FUNCTIONS
from eddyflow.compiler.backends.xla.emit.padding import Array, Extent, fitted, is_dynamic, positions, valid_places
from eddyflow.compiler.ir.nodes import Terms

_SCATTERS = {
    "set": lax.scatter,
    "add": lax.scatter_add,
    "sub": lax.scatter_sub,
    "mul": lax.scatter_mul,
    "min": lax.scatter_min,
    "max": lax.scatter_max,
    "and": lax.scatter_min,
    "or": lax.scatter_max,
}


class Part(NamedTuple):
    """Which elements of a base are meant. A start that is a tensor has a size of 1 where it does not vary."""

    shape: tuple[int, ...]
    sizes: tuple[Extent, ...]
    starts: Sequence[Extent]
    terms: Terms


class _Box(NamedTuple):
    """A part as a strided slice. `axes` are the part's, in the base's order."""

    corner: list[Extent]
    extents: list[int]
    strides: list[int]
    counts: list[int]
    axes: list[int]
    reversed_axes: list[int]


def read(base: Array, part: Part) -> Array:
    if 0 in part.shape or 0 in base.shape:
        return jnp.zeros(part.shape, base.dtype)
    box = _as_box(part)
    if box is None:
        found, axes = _gather(base, part)
    else:
        found = _slice(_with_room(base, box), box)
        if max(box.strides, default=1) > 1:
            found = lax.slice(found, [0] * found.ndim, found.shape, box.strides)
        found, axes = found.reshape([part.shape[axis] for axis in box.axes]), box.axes
        found = _flipped(found, [axes.index(axis) for axis in box.reversed_axes])
    return lax.broadcast_in_dim(lax.transpose(found, np.argsort(axes).tolist()), part.shape, sorted(axes))


def write(base: Array, part: Part, value: Array, mode: str, enabled: Array | None = None) -> Array:
    """`base` as it is, unless `enabled`."""
    if 0 in part.shape or 0 in base.shape:
        return base
    box = _as_box(part)
    if box is None or math.prod(box.counts) != value.size:
        return _scatter(base, part, value, mode, enabled)

    def arranged(array: Array) -> Array:
        array = _flipped(jnp.broadcast_to(array, part.shape), box.reversed_axes)
        others = [axis for axis in range(array.ndim) if axis not in box.axes]
        array = lax.transpose(array, box.axes + others).reshape(box.counts)
        if box.counts == box.extents:
            return array
        return lax.pad(array, np.zeros((), array.dtype), [(0, 0, stride - 1) for stride in box.strides])

    mask = _both(valid_places(part.shape, part.sizes), enabled)
    if mask is None and box.counts != box.extents:
        mask = np.asarray(True)
    roomy, new = _with_room(base, box), arranged(value)
    if mode != "set":
        new = FUNCTIONS[mode](_slice(roomy, box), new)
    if mask is not None:
        new = lax.select(arranged(mask), new, _slice(roomy, box))
    if new.shape != roomy.shape:
        new = lax.dynamic_update_slice(roomy, new, _indices(base, box.corner), allow_negative_indices=False)
    return fitted(new, base.shape)


def _flipped(array: Array, axes: Sequence[int]) -> Array:
    return lax.rev(array, axes) if axes else array


def _both(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return b if a is None else a
    return a & b


def _as_box(part: Part) -> _Box | None:
    box = _Box([], [], [], [], [], [])
    for start, pairs in zip(part.starts, part.terms):
        pairs = tuple(sorted((pair for pair in pairs if pair[1]), key=lambda pair: -abs(pair[1])))
        steps, counts = [abs(step) for _, step in pairs], [part.shape[axis] for axis, _ in pairs]
        is_split = all(outer == inner * count for outer, inner, count in zip(steps, steps[1:], counts[1:]))
        backwards = [(axis, step) for axis, step in pairs if step < 0]
        is_padded = any(is_dynamic(part.sizes[axis]) for axis, _ in pairs)
        if np.ndim(start) or not is_split or (is_padded and (backwards or is_dynamic(start))):
            return None
        if backwards:
            start = start + sum(step * (part.shape[axis] - 1) for axis, step in backwards)
        box.corner.append(start)
        box.strides.append(steps[-1] if steps else 1)
        box.counts.append(math.prod(counts))
        box.extents.append((box.counts[-1] - 1) * box.strides[-1] + 1)
        box.axes.extend(axis for axis, _ in pairs)
        box.reversed_axes.extend(axis for axis, _ in backwards)
    return box if len(set(box.axes)) == len(box.axes) else None


def _with_room(base: Array, box: _Box) -> Array:
    """The padding of a part may be longer than that of its base."""
    ends = (
        extent + (min(max(start, 0), size) if isinstance(start, int) else 0)
        for start, extent, size in zip(box.corner, box.extents, base.shape)
    )
    return fitted(base, tuple(map(max, base.shape, ends)))


def _index_type(base: Array) -> type[np.integer]:
    """Narrow if possible: a user's `jax.vmap` or `jax.grad` may work on these with 64-bit types turned off."""
    return np.int32 if max(base.shape, default=0) < 2**31 else np.int64


def _indices(base: Array, corner: Sequence[Extent]) -> list[Array]:
    return [(np.asarray(start) if isinstance(start, int) else start).astype(_index_type(base)) for start in corner]


def _slice(base: Array, box: _Box) -> Array:
    if tuple(box.extents) == base.shape:
        return base
    fixed = [start for start in box.corner if isinstance(start, int) and start >= 0]
    ends = [start + extent for start, extent in zip(fixed, box.extents)]
    if len(fixed) == base.ndim and all(end <= size for end, size in zip(ends, base.shape)):
        return lax.slice(base, fixed, ends)
    return lax.dynamic_slice(base, _indices(base, box.corner), box.extents, allow_negative_indices=False)


class _Picks(NamedTuple):
    """A part as indices into some axes of the base. `whole` has the part's axis for each of the others."""

    indexed: list[int]
    indices: list[Array]
    whole: dict[int, int]


def _picks(base: Array, part: Part, whole_if_padded: bool) -> _Picks:
    uses = [axis for pairs in part.terms for axis, _ in pairs]
    uses += [axis for start in part.starts for axis, size in enumerate(np.shape(start)) if size != 1]
    picks = _Picks([], [], {})
    for at, (start, pairs) in enumerate(zip(part.starts, part.terms)):
        if isinstance(start, int) and start == 0 and len(pairs) == 1:
            ((axis, step),) = pairs
            fits = part.shape[axis] <= base.shape[at] and (whole_if_padded or not is_dynamic(part.sizes[axis]))
            if step == 1 and uses.count(axis) == 1 and fits:
                picks.whole[at] = axis
                continue
        index = jnp.asarray(start, np.int64).reshape(np.shape(start) or (1,) * len(part.shape))
        picks.indexed.append(at)
        picks.indices.append(reduce(jnp.add, (step * positions(part.shape, axis) for axis, step in pairs), index))
    return picks


def _stacked(base: Array, indices: Sequence[Array], shape: Sequence[int], axes: Sequence[int]) -> Array:
    """One row of indices for each place along `axes`."""
    dtype = _index_type(base)
    full = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    rows = [jnp.broadcast_to(index, full).reshape([shape[axis] for axis in axes]).astype(dtype) for index in indices]
    return jnp.stack(rows, -1)


def _gather(base: Array, part: Part) -> tuple[Array, list[int]]:
    """The elements, and the part's axis for each of theirs."""
    indexed, indices, whole = _picks(base, part, whole_if_padded=True)
    axes = [axis for axis in range(len(part.shape)) if any(index.shape[axis] != 1 for index in indices)]
    numbers = lax.GatherDimensionNumbers(
        offset_dims=tuple(range(len(axes), len(axes) + len(whole))),
        collapsed_slice_dims=tuple(indexed),
        start_index_map=tuple(indexed),
    )
    sizes = [part.shape[whole[at]] if at in whole else 1 for at in range(base.ndim)]
    found = lax.gather(base, _stacked(base, indices, part.shape, axes), numbers, sizes, mode="clip")
    return found, [*axes, *whole.values()]


def _scatter(base: Array, part: Part, value: Array, mode: str, enabled: Array | None) -> Array:
    indexed, indices, whole = _picks(base, part, whole_if_padded=False)
    if not indexed:  # Every element of `value` along some axis goes to one place.
        return _scatter(
            base[None], part._replace(starts=[0, *part.starts], terms=((), *part.terms)), value, mode, enabled
        )[0]
    axes = [axis for axis in range(len(part.shape)) if axis not in whole.values()]
    mask = _both(valid_places(part.shape, part.sizes), enabled)
    if mask is not None:
        indices[0] = jnp.where(mask, indices[0], base.shape[indexed[0]])  # XLA drops what lies outside.
    numbers = lax.ScatterDimensionNumbers(
        update_window_dims=tuple(range(len(axes), len(part.shape))),
        inserted_window_dims=tuple(indexed),
        scatter_dims_to_operand_dims=tuple(indexed),
    )
    updates = lax.transpose(value, [*axes, *whole.values()])
    return _SCATTERS[mode](base, _stacked(base, indices, part.shape, axes), updates, numbers, mode="drop")
