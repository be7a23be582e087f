"""`scipy.misc` as it was up to SciPy 1.1. Its image functions were thin covers over Pillow, and are so again."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import comb, factorial, factorial2, logsumexp  # noqa: F401

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> np.ndarray:
    """Stretch the range from `cmin` to `cmax`, by default that of the data, over bytes. Bytes stay as they are."""
    if data.dtype == np.uint8:
        return data
    cmin, cmax = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
    scaled = (data - cmin) * (float(high - low) / (float(cmax) - float(cmin) or 1)) + low
    return (scaled.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Any:
    from PIL import Image

    data = np.asarray(arr)
    if mode == "F":
        return Image.fromarray(data.astype(np.float32))
    if data.ndim != 2:
        fitting = [axis for size in (3, 4) for axis in range(data.ndim) if data.shape[axis] == size]
        if data.ndim != 3 or not fitting:
            raise ValueError(f"An image has two axes, or three with 3 or 4 channels, not the shape {data.shape}")
        data = np.moveaxis(data, fitting[0] if channel_axis is None else channel_axis, -1)
    image = Image.fromarray(bytescale(data, cmin, cmax, high, low))
    if mode not in (None, image.mode):
        raise NotImplementedError(f"mode={mode!r} is not supported for an array of shape {data.shape}")
    return image


def fromimage(im: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    im = im.convert(mode) if mode else im
    return np.array(im.convert("F") if flatten else im.convert("L") if im.mode == "1" else im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    from PIL import Image

    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """`size` is (height, width), a fraction, or as an integer a percentage."""
    image = toimage(arr, mode=mode)
    if np.ndim(size) == 0:
        fraction = size / 100 if isinstance(size, (int, np.integer)) else size
        size = image.height * fraction, image.width * fraction
    return fromimage(image.resize((int(size[1]), int(size[0])), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> np.ndarray:
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))
