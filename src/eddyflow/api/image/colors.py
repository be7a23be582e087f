"""Pixel types, colour spaces and adjustments."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.numerical import random
from eddyflow.api.numerical.math import saturate_cast
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, convert, raw


def rgb_to_hsv(images: TensorInput, name: str | None = None) -> Tensor:
    """Float images converted from RGB to HSV along their last axis."""
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: TensorInput, name: str | None = None) -> Tensor:
    """Float images converted from HSV to RGB along their last axis."""
    return raw.HSVToRGB(images, name=name)


# Columns give luma and the two chroma channels, by the NTSC and PAL standards.
_YIQ = np.array([[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]])
_FROM_YIQ = np.array([[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]])
_YUV = np.array([[0.299, -0.14714119, 0.61497538], [0.587, -0.28886916, -0.51496512], [0.114, 0.43601035, -0.10001026]])


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    """Cast and rescale: an integer image spans 0 to its type's maximum, and a float image 0 to 1."""
    with name_scope(name, "convert_image", [image]) as scope:
        image, new = convert(image, name="image"), as_dtype(dtype).base_dtype
        old, narrow = image.dtype.base_dtype, saturate_cast if saturate else cast
        if not (new.is_integer or new.is_floating):
            raise AttributeError("An image's dtype is an integer or floating-point type, and this is neither.")
        if old is new:
            return raw.Identity(image, name=scope)
        if old.is_floating:
            return cast(image, new, scope) if new.is_floating else narrow(image * (new.max + 0.5), new, scope)
        if new.is_floating:
            return raw.Mul(cast(image, new), 1 / old.max, name=scope)
        if old.max > new.max:
            return narrow(image // ((old.max + 1) // (new.max + 1)), new, scope)
        return raw.Mul(narrow(image, new), (new.max + 1) // (old.max + 1), name=scope)


def _in_floats(image: Any, change: Callable[[Tensor], Tensor], name: str, saturate: bool = True) -> Tensor:
    """`change` applied to the image as floats, with the result in the image's own type."""
    with name_scope(name, None, [image]):
        image = convert(image, name="image")
        floats = image if image.dtype.is_floating and image.dtype.size <= 4 else convert_image_dtype(image, "float32")
        return convert_image_dtype(change(floats), image.dtype, saturate)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta` to every channel, on the scale where a float image runs from 0 to 1."""
    return _in_floats(image, lambda x: x + cast(delta, x.dtype), "adjust_brightness")


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scale each pixel's distance from its channel's mean by `contrast_factor`."""
    return _in_floats(images, lambda x: raw.AdjustContrastv2(x, contrast_factor), "adjust_contrast")


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale where a float image runs from 0 to 1."""
    if not hasattr(gamma, "graph") and gamma < 0:
        raise ValueError("`gamma` cannot be negative.")
    if hasattr(gamma, "graph"):
        with gamma.graph.control_dependencies([raw.Assert(gamma >= 0, ["`gamma` cannot be negative."])]):
            gamma = raw.Identity(gamma)
    return _in_floats(image, lambda x: gain * x**gamma, "adjust_gamma")


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Rotate the hue of an RGB image by `delta`, a fraction of a full turn."""
    return _in_floats(image, lambda x: raw.AdjustHue(x, delta), name or "adjust_hue", saturate=False)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scale the saturation of an RGB image by `saturation_factor`."""
    return _in_floats(image, lambda x: raw.AdjustSaturation(x, saturation_factor), name or "adjust_saturation", False)


def adjust_jpeg_quality(image: Any, jpeg_quality: Any, name: str | None = None) -> Tensor:
    """The image after encoding as a JPEG of the given quality and decoding again."""
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = convert(image, name="image")
        encoded = raw.EncodeJpegVariableQuality(convert_image_dtype(image, dtypes.uint8), jpeg_quality)
        return convert_image_dtype(raw.DecodeJpeg(encoded), image.dtype)


def _drawn(lower: Any, upper: Any, seed: int | None, dtype: Any = dtypes.float32) -> Tensor:
    if upper <= lower or lower < 0:
        raise ValueError(f"The range must have 0 <= lower < upper, but is {lower} to {upper}")
    return random.random_uniform([], lower, upper, dtype, seed)


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by an amount drawn uniformly between `-max_delta` and `max_delta`."""
    if max_delta < 0:
        raise ValueError("max_delta must be non-negative.")
    return adjust_brightness(image, random.random_uniform([], -max_delta, max_delta, seed=seed))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_hue` by an amount drawn uniformly between `-max_delta` and `max_delta`."""
    if not 0 <= max_delta <= 0.5:
        raise ValueError("max_delta must be from 0 to 0.5.")
    return adjust_hue(image, random.random_uniform([], -max_delta, max_delta, seed=seed))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by a factor drawn uniformly between `lower` and `upper`."""
    return adjust_contrast(image, _drawn(lower, upper, seed))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by a factor drawn uniformly between `lower` and `upper`."""
    return adjust_saturation(image, _drawn(lower, upper, seed))


def random_jpeg_quality(image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None) -> Tensor:
    """`adjust_jpeg_quality` with a quality drawn between the two limits."""
    if max_jpeg_quality > 100:
        raise ValueError("The JPEG quality must be from 0 to 100.")
    return adjust_jpeg_quality(image, _drawn(min_jpeg_quality, max_jpeg_quality, seed, dtypes.int32))


def per_image_standardization(image: Any) -> Tensor:
    """Each image shifted and scaled to mean zero and variance one."""

    def standardized(x: Tensor) -> Tensor:
        x.shape.with_rank_at_least(3)
        centered = x - raw.Mean(x, [-1, -2, -3], keep_dims=True)
        deviation = raw.Sqrt(raw.Mean(raw.Square(centered), [-1, -2, -3], keep_dims=True))
        return centered / raw.Maximum(deviation, raw.Rsqrt(cast(raw.Prod(raw.Shape(x)[-3:], 0), x.dtype)))

    return _in_floats(image, standardized, "per_image_standardization")


def _mixed(images: Any, matrix: np.ndarray) -> Tensor:
    """Each pixel's three channels times `matrix`."""
    images = convert(images, name="images")
    if images.dims is None or images.dims[-1:] != (3,):
        images = raw.EnsureShape(images, shape=images.shape[:-1].concatenate([3]))
    red, green, blue = (
        part * row.astype(images.dtype.numpy) for part, row in zip(raw.Split(-1, images, num_split=3), matrix)
    )
    return red + green + blue


def rgb_to_yiq(images: TensorInput) -> Tensor:
    """Float images converted from RGB to YIQ along their last axis."""
    return _mixed(images, _YIQ)


def yiq_to_rgb(images: TensorInput) -> Tensor:
    """Float images converted from YIQ to RGB along their last axis."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: TensorInput) -> Tensor:
    """Float images converted from RGB to YUV along their last axis."""
    return _mixed(images, _YUV)


def yuv_to_rgb(images: TensorInput) -> Tensor:
    """Float images converted from YUV to RGB along their last axis."""
    return _mixed(images, np.linalg.inv(_YUV))


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The luminance of RGB images, as one channel."""
    weights = np.array([[0.2989], [0.5870], [0.1140]])
    return _in_floats(images, partial(_mixed, matrix=weights), name or "rgb_to_grayscale", saturate=False)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Images with their one channel repeated three times."""
    with name_scope(name, "grayscale_to_rgb", [images]) as scope:
        images = convert(images, name="images")
        if not images.shape.dimension(-1).is_compatible_with(1):
            raise ValueError(f"A grayscale image must have one channel, but has shape {images.shape}")
        result = raw.ConcatV2([images] * 3, -1, name=scope)
        result.set_shape(images.shape[:-1].concatenate([3]))
        return result
