"""`tf.image` with TensorFlow 2's arguments, and its resizing, which aligns the centres of pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.image import geometry
from eddyflow.graph import Tensor
from eddyflow.ops import raw

if TYPE_CHECKING:
    pass


def crop_and_resize(
    image: TensorInput,
    boxes: TensorInput,
    box_indices: TensorInput,
    crop_size: TensorInput,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
) -> Tensor:
    """Boxes cut from a batch of images and resampled to one size."""
    return tf.image.crop_and_resize(image, boxes, box_indices, crop_size, method, extrapolation_value, name)


def draw_bounding_boxes(
    images: TensorInput, boxes: TensorInput, colors: TensorInput, name: str | None = None
) -> Tensor:
    """A batch of images with the outlines of boxes drawn on them."""
    return tf.image.draw_bounding_boxes(images, boxes, name, colors)


def sample_distorted_bounding_box(
    image_size: TensorInput,
    bounding_boxes: TensorInput,
    seed: int = 0,
    min_object_covered: TensorInput = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """A random crop that covers enough of one of the boxes: its start, its size and its own box."""
    first, second = tf.get_seed(seed) if seed else (0, 0)
    return tf.image.sample_distorted_bounding_box(
        image_size,
        bounding_boxes,
        first,
        second,
        min_object_covered,
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
        name,
    )


class ResizeMethod:
    """The ways to resample an image."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = "bilinear", "nearest", "bicubic", "area"
    LANCZOS3, LANCZOS5, GAUSSIAN, MITCHELLCUBIC = "lanczos3", "lanczos5", "gaussian", "mitchellcubic"


_KERNELS = {
    ResizeMethod.BILINEAR: "triangle",
    ResizeMethod.BICUBIC: "keyscubic",
    **{name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")},
}


def _resampler(method: str, antialias: bool) -> Callable[[Tensor, Tensor], Tensor]:
    if method == ResizeMethod.AREA:
        return tf.image.resize_area
    centred = {
        ResizeMethod.BILINEAR: tf.image.resize_bilinear,
        ResizeMethod.NEAREST_NEIGHBOR: tf.image.resize_nearest_neighbor,
        ResizeMethod.BICUBIC: tf.image.resize_bicubic,
    }
    if method == ResizeMethod.NEAREST_NEIGHBOR or (method in centred and not antialias):
        return partial(centred[method], half_pixel_centers=True)
    if method not in _KERNELS:
        raise ValueError(f"The resize method {method!r} is not a member of tf.compat.v2.image.ResizeMethod")

    def resample(images: Tensor, size: Tensor) -> Tensor:
        scale = tf.cast(size, tf.float32) / tf.cast(tf.shape(images)[1:3], tf.float32)
        return raw.ScaleAndTranslate(images, size, scale, [0.0, 0.0], kernel_type=_KERNELS[method], antialias=antialias)

    return resample


def resize(
    images: TensorInput,
    size: TensorInput,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """An image, or a batch of them, resampled to the height and width in `size`."""
    resample = _resampler(method, antialias)
    return geometry.resized(images, size, resample, preserve_aspect_ratio, name, keep_if_same=False)


def resize_with_pad(
    image: TensorInput,
    target_height: TensorInput,
    target_width: TensorInput,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """An image scaled to fit the target size without distortion, and padded with zeros."""
    return geometry.fitted(image, target_height, target_width, partial(resize, method=method, antialias=antialias))
