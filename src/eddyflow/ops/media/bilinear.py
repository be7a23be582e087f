"""Bilinear resizing as a routine, for images whose size is known only at run time. It gives NumPy's bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import no_type_check

import numpy as np

from eddyflow.routines import Bytes, Floats, Ints, Routine

TapsOf = Callable[[int, int], tuple[np.ndarray, np.ndarray]]  # From the old and the new size of an axis.
_VALUES_PER_WORK = 16  # NumPy resizes about this many values in a microsecond.


def _by_values(
    image: Bytes, height: int, rows: Ints, down: Floats, width: int, columns: Ints, across: Floats, result: Floats
) -> int:
    """`rows` and `columns` hold the two offsets that each result lies between."""
    for y in range(height):
        top = rows[2 * y]
        bottom = rows[2 * y + 1]
        weight = down[y]
        for x in range(width):
            left = columns[2 * x]
            right = columns[2 * x + 1]
            upper = image[top + left] + (image[top + right] - image[top + left]) * across[x]
            lower = image[bottom + left] + (image[bottom + right] - image[bottom + left]) * across[x]
            result[y * width + x] = upper + (lower - upper) * weight
    return 0


@no_type_check  # Its slices are vectors.
def _by_colors(
    image: Bytes, height: int, rows: Ints, down: Floats, width: int, columns: Ints, across: Floats, result: Floats
) -> int:
    """As `_by_values`, for three channels at a time."""
    for y in range(height):
        top = rows[2 * y]
        bottom = rows[2 * y + 1]
        weight = down[y]
        at = 3 * y * width
        if bottom < rows[2 * height - 1]:
            # Four values move more quickly than three, and here another row follows, in the image and in the result.
            for x in range(width):
                left = columns[2 * x]
                right = columns[2 * x + 1]
                above = image[top + left : top + left + 4]
                above += (image[top + right : top + right + 4] - above) * across[x]
                below = image[bottom + left : bottom + left + 4]
                below += (image[bottom + right : bottom + right + 4] - below) * across[x]
                result[at + 3 * x : at + 3 * x + 4] = above + (below - above) * weight
            continue
        for x in range(width):
            left = columns[2 * x]
            right = columns[2 * x + 1]
            upper = image[top + left : top + left + 3]
            upper += (image[top + right : top + right + 3] - upper) * across[x]
            lower = image[bottom + left : bottom + left + 3]
            lower += (image[bottom + right : bottom + right + 3] - lower) * across[x]
            result[at + 3 * x : at + 3 * x + 3] = upper + (lower - upper) * weight
    return 0


_ROUTINES = {
    (np.dtype(dtype), is_color): Routine(_by_colors if is_color else _by_values, image=kind)
    for dtype, kind in ((np.uint8, "Bytes"), (np.float32, "Floats"))
    for is_color in (False, True)
}


def is_native(images: np.ndarray, values: int) -> bool:
    """Count so many resized values, and say whether `resized` should be used for them."""
    routine = _ROUTINES.get((images.dtype, images.shape[3] == 3))
    return routine is not None and routine.is_hot(values // _VALUES_PER_WORK)


@lru_cache(256)
def _offsets(taps_of: TapsOf, old: int, new: int, stride: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis, for each pixel and each of `channels`: the two offsets, and the weight of the second."""
    indices, weights = taps_of(old, new)
    return np.add(indices[:, None] * stride, np.arange(channels)[:, None], order="C"), weights[:, 1].repeat(channels)


def resized(images: np.ndarray, height: int, width: int, taps_of: TapsOf, room: np.ndarray | None = None) -> np.ndarray:
    """The result goes into `room`, a contiguous array, if that has the right size."""
    count, old_height, old_width, depth = images.shape
    routine = _ROUTINES[images.dtype, depth == 3]
    rows, down = _offsets(taps_of, old_height, height, old_width * depth, 1)
    columns, across = _offsets(taps_of, old_width, width, depth, 1 if depth == 3 else depth)
    images, shape = np.ascontiguousarray(images), (count, height, width, depth)
    results = room.reshape(shape) if room is not None and room.size == math.prod(shape) else np.empty(shape, np.float32)
    for number in range(count):
        routine(
            height * width * depth, images[number], height, rows, down, len(across), columns, across, results[number]
        )
    return results
