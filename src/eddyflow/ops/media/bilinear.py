"""Bilinear resizing as a routine, for images whose size is known only at run time. It gives NumPy's bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from eddyflow.routines import Bytes, Floats, Ints, Routine

if TYPE_CHECKING:
    from eddyflow.ops.media.image_resizing import Taps

# NumPy takes about a hundredth of the time for a pixel that Python takes for a byte.
_PIXELS_PER_WORK = 32


@Routine
def _from_bytes(
    image: Bytes, height: int, rows: Ints, down: Floats, width: int, columns: Ints, across: Floats, result: Floats
) -> int:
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


@Routine
def _from_floats(
    image: Floats, height: int, rows: Ints, down: Floats, width: int, columns: Ints, across: Floats, result: Floats
) -> int:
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


_ROUTINES = {np.dtype(np.uint8): _from_bytes, np.dtype(np.float32): _from_floats}


def is_native(dtype: np.dtype, pixels: int) -> bool:
    """Count so many resized values, and say whether `resized` should be used for them."""
    return dtype in _ROUTINES and _ROUTINES[dtype].is_hot(pixels // _PIXELS_PER_WORK)


def resized(images: np.ndarray, vertical: Taps, horizontal: Taps) -> np.ndarray:
    count, _, width, depth = images.shape
    rows = (vertical.indices * (width * depth)).astype(np.int64)
    columns = (horizontal.indices[:, None] * depth + np.arange(depth)[:, None]).astype(np.int64, order="C")
    down, across = vertical.weights[:, 1].copy(), horizontal.weights[:, 1].repeat(depth)
    results = np.empty((count, len(rows), len(columns), depth), np.float32)
    for image, result in zip(np.ascontiguousarray(images), results):
        _ROUTINES[images.dtype].native(result.size, image, len(rows), rows, down, len(across), columns, across, result)
    return results
