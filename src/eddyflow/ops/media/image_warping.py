"""Projective transforms of images."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.build import raw, shape_of


@register
class ImageProjectiveTransform(Op):
    """Each transform is the first eight entries of a 3x3 matrix that takes an output (x, y, 1) to an input point."""

    signature = "images: dtype, transforms: float32 -> transformed_images: dtype"
    attrs = "dtype: real; interpolation: string"

    def shape(self, op: Operation) -> Dims:
        if op.attrs["interpolation"] not in ("NEAREST", "BILINEAR"):
            raise ValueError(f"interpolation must be NEAREST or BILINEAR, not {op.attrs['interpolation']}")
        shapes.merge(op.inputs[1].dims, (None, 8))
        batch, *size, channels = shapes.with_rank(op.inputs[0].dims, 4)
        return (batch, *(shapes.with_rank(static_dims(op.inputs[2]), 2) if op.inputs[2:] else size), channels)

    def kernel(self, op: Operation, images: Value, transforms: Value, size: Value = None, fill: Value = 0) -> Value:
        count, height, width, _ = images.shape
        if transforms.shape not in ((1, 8), (count, 8)):
            raise ValueError(f"Expected one transform of 8 numbers, or one for each image, not {transforms.shape}")
        rows, columns = np.indices((height, width) if size is None else size, np.float32)
        a = transforms.T[:, :, None, None]
        depth = a[6] * columns + a[7] * rows + 1
        x, y = (np.where(depth == 0, -2, (a[i] * columns + a[i + 1] * rows + a[i + 2]) / depth) for i in (0, 3))
        mode = op.attrs.get("fill_mode", "CONSTANT")
        y, x = (
            np.where(depth == 0, -2, _brought_inside(place, extent, mode))
            for place, extent in ((y, height), (x, width))
        )
        framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)
        which = np.arange(count)[:, None, None]

        def pixels(y: np.ndarray, x: np.ndarray) -> np.ndarray:
            """Any point outside the image reads the frame."""
            return framed[which, (y.clip(-1, height) + 1).astype(np.intp), (x.clip(-1, width) + 1).astype(np.intp)]

        if op.attrs["interpolation"] == "NEAREST":
            return pixels(*(np.trunc(place + np.copysign(0.5, place)) for place in (y, x)))
        top, left = np.floor(y), np.floor(x)
        down, across = (y - top)[..., None], (x - left)[..., None]
        upper, lower = ((1 - across) * pixels(row, left) + across * pixels(row, left + 1) for row in (top, top + 1))
        return (1 - down) * upper + down * lower

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        """TensorFlow's rule, which is exact only for whole-pixel moves: the gradient under the inverse transform."""
        images, transforms = op.inputs[:2]
        inverse = flattened(raw.MatrixInverse(as_matrices(transforms)))
        moved = raw.ImageProjectiveTransformV2(
            grad, inverse, shape_of(images)[1:3], interpolation=op.attrs["interpolation"]
        )
        return [moved] + [None] * (len(op.inputs) - 1)


@register
class ImageProjectiveTransformV2(ImageProjectiveTransform):
    signature = "images: dtype, transforms: float32, output_shape: int32 -> transformed_images: dtype"


@register
class ImageProjectiveTransformV3(ImageProjectiveTransform):
    signature = (
        "images: dtype, transforms: float32, output_shape: int32, fill_value: float32 -> transformed_images: dtype"
    )
    attrs = f"{ImageProjectiveTransform.attrs}; fill_mode: string = 'CONSTANT'"


def _brought_inside(place: np.ndarray, extent: int, mode: str) -> np.ndarray:
    """The coordinate that a point outside the image reads."""
    if mode == "CONSTANT":
        return place
    if mode == "REFLECT":
        # Whole periods are dropped towards zero, so a point just before the first pixel stays at that end.
        turned = np.fmod(place, 2 * extent)
        before = np.where(turned < -extent, turned + 2 * extent, -turned - 1)
        after = np.where(turned >= extent, 2 * extent - turned - 1, turned)
        place = np.where(place < 0, before, after)
    elif mode == "WRAP":
        period = max(extent - 1, 1)
        turns = np.where(place < 0, np.trunc(-place / period) + 1, -np.trunc(place / period) * (place > extent - 1))
        place = place + extent * turns
    elif mode != "NEAREST":
        raise ValueError(f"fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, not {mode}")
    return place.clip(0, extent - 1)


def as_matrices(transforms: Any) -> Tensor:
    return raw.Reshape(raw.PadV2(raw.Reshape(transforms, [-1, 8]), [[0, 0], [0, 1]], 1), [-1, 3, 3])


def flattened(matrices: Any) -> Tensor:
    entries = raw.Reshape(matrices, [-1, 9])
    return entries[:, :8] / entries[:, 8:]
