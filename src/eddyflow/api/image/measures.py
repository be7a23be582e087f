"""Similarity, variation and edges. Leading axes are a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.api.image.colors import convert_image_dtype
from eddyflow.graph import Tensor, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of

_IMAGE_AXES = [-3, -2, -1]


def _as_floats(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    a, b = convert(a), convert(b)
    shapes.merge(*(image.shape.with_rank_at_least(3)[-3:].sizes for image in (a, b)))
    return [convert_image_dtype(value, dtypes.float32) for value in (a, b, cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with name_scope(name, "PSNR", [a, b]):
        a, b, peak = _as_floats(a, b, max_val)
        return (2 * raw.Log(peak) - raw.Log(raw.Mean(raw.SquaredDifference(a, b), _IMAGE_AXES))) * (10 / np.log(10))


def _filtered(images: Tensor, filters: Sequence[np.ndarray], stride: int = 1) -> Tensor:
    """Each channel by itself, through each of `filters` ([height, width, outputs]) in turn."""
    shape = shape_of(images)
    batch = raw.Reshape(images, raw.ConcatV2([[-1], shape[-3:]], 0))
    for weights in filters:
        per_channel = raw.Tile(weights[:, :, None].astype(images.dtype.numpy), [1, 1, shape[-1], 1])
        batch = raw.DepthwiseConv2dNative(batch, per_channel, strides=[1, stride, stride, 1], padding="VALID")
    return raw.Reshape(batch, raw.ConcatV2([shape[:-3], shape_of(batch)[1:]], 0))


def _similarity(x: Tensor, y: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float) -> list[Tensor]:
    """For each channel: SSIM, and its contrast and structure term alone."""
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    window = [(bell / bell.sum()).reshape(dims) for dims in ((-1, 1, 1), (1, -1, 1))]
    mean_x, mean_y, products, squares = (_filtered(value, window) for value in (x, y, x * y, x * x + y * y))
    crossed, squared = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = raw.Square(k1 * peak), raw.Square(k2 * peak)
    structure = (2 * products - crossed + c2) / (squares - squared + c2)
    return [raw.Mean(value, [-3, -2]) for value in ((crossed + c1) / (squared + c1) * structure, structure)]


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """The structural similarity of each pair of images, which is 1 for equal ones."""
    with name_scope(None, "SSIM", [img1, img2]):
        x, y, peak = _as_floats(img1, img2, max_val)
        return raw.Mean(_similarity(x, y, peak, filter_size, filter_sigma, k1, k2)[0], -1)


def _halved(images: Tensor) -> Tensor:
    for axis in (-3, -2):  # An odd last row or column pairs with itself.
        size = shape_of(images)[axis]
        images = raw.GatherV2(images, raw.Minimum(raw.Range(0, size + size % 2, 1), size - 1), axis)
    return _filtered(images, [np.full((2, 2, 1), 0.25)], stride=2)


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """The structural similarity of each pair of images over several halvings, weighted by `power_factors`."""
    with name_scope(None, "MS-SSIM", [img1, img2]):
        x, y, peak = _as_floats(img1, img2, max_val)
        product: Any = 1.0
        for scale, power in enumerate(power_factors):
            if scale:
                x, y = _halved(x), _halved(y)
            whole, structure = _similarity(x, y, peak, filter_size, filter_sigma, k1, k2)
            product *= raw.Relu(whole if scale == len(power_factors) - 1 else structure) ** power
        return raw.Mean(product, -1)


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """The sum of the absolute differences between neighbouring pixels of each image."""
    with name_scope(name, "total_variation", [images]):
        if (images := convert(images)).rank not in (3, 4):
            raise ValueError("`images` has to have rank 3 (one image) or 4 (a batch).")
        down, across = _differences(images)
        return raw.Sum(abs(down), _IMAGE_AXES) + raw.Sum(abs(across), _IMAGE_AXES)


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The differences to the next pixel down and to the right, with zeros in the last row and column."""
    if (image := convert(image)).rank != 4:
        raise ValueError(f"image_gradients takes a batch of images, of rank 4, and got the shape {image.shape}")
    down, across = _differences(image)
    return raw.Pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]]), raw.Pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]])


def sobel_edges(image: Any) -> Tensor:
    """The vertical and horizontal Sobel responses of each channel, along a new last axis."""
    image = convert(image)
    vertical = np.outer([-1, 0, 1], [1, 2, 1])
    padded = raw.MirrorPad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
    edges = _filtered(padded, [np.stack([vertical, vertical.T], -1)])
    return raw.Reshape(edges, raw.ConcatV2([shape_of(image), [2]], 0))
