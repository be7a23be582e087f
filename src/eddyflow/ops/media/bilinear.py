"""Bilinear resizing as a routine, for images whose size is known only at run time. It gives NumPy's bits."""

from __future__ import annotations

from typing import TYPE_CHECKING, no_type_check

import numpy as np

from eddyflow.routines import Bytes, Floats, Ints, Routine

if TYPE_CHECKING:
    from eddyflow.ops.media.image_resizing import Taps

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
        for x in range(width):
            left = columns[2 * x]
            right = columns[2 * x + 1]
            upper = image[top + left : top + left + 3]
            upper += (image[top + right : top + right + 3] - upper) * across[x]
            lower = image[bottom + left : bottom + left + 3]
            lower += (image[bottom + right : bottom + right + 3] - lower) * across[x]
            at = 3 * (y * width + x)
            result[at : at + 3] = upper + (lower - upper) * weight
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


def resized(images: np.ndarray, vertical: Taps, horizontal: Taps) -> np.ndarray:
    count, _, width, depth = images.shape
    routine = _ROUTINES[images.dtype, depth == 3]
    rows, down = vertical.indices * (width * depth), vertical.weights[:, 1].copy()
    columns, across = horizontal.indices * depth, horizontal.weights[:, 1].copy()
    results = np.empty((count, len(rows), len(columns), depth), np.float32)
    if depth != 3:
        columns, across = np.add(columns[:, None], np.arange(depth)[:, None], order="C"), across.repeat(depth)
    for image, result in zip(np.ascontiguousarray(images), results):
        routine(result.size, image, len(rows), rows, down, len(across), columns, across, result)
    return results
