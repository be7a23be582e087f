"""Colour spaces and adjustments."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, register, shapes
from eddyflow.graph.definition import require
from eddyflow.ops.build import cast, raw


def _channels(xp: Any, images: Any) -> list[Any]:
    require(xp, images.shape[-1] == 3, "The images must have 3 channels")
    return [images[..., channel] for channel in range(3)]


def _to_hsv(xp: Any, images: Any) -> list[Any]:
    red, green, blue = _channels(xp, images)
    value = xp.maximum(xp.maximum(red, green), blue)
    spread = value - xp.minimum(xp.minimum(red, green), blue)
    unit = 6 * xp.where(spread > 0, spread, 1)
    hue = xp.where(
        red == value,
        (green - blue) / unit,
        xp.where(green == value, (blue - red) / unit + 1 / 3, (red - green) / unit + 2 / 3),
    )
    hue = xp.where(spread > 0, xp.where(hue < 0, hue + 1, hue), 0)
    return [hue, xp.where(value > 0, spread / xp.where(value > 0, value, 1), 0), value, spread]


def _to_rgb(xp: Any, hue: Any, value: Any, spread: Any) -> Any:
    sixths = 6 * hue
    ramps = (xp.abs(sixths - 3) - 1, 2 - xp.abs(sixths - 2), 2 - xp.abs(sixths - 4))
    return xp.stack([value - spread * (1 - xp.clip(ramp, 0, 1)) for ramp in ramps], axis=-1)


class Recolor(Op):
    signature = "images: T -> output: T"
    attrs = "T: floating = float32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        if dims == ():
            raise ValueError("The images must have a last axis of 3 channels")
        return dims and (*dims[:-1], shapes.merge_size(dims[-1], 3))


@register
class RGBToHSV(Recolor):
    differentiable = True

    def formula(self, xp: Any, op: Operation, images: Any) -> Any:
        return xp.stack(_to_hsv(xp, images)[:3], axis=-1)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        images = op.inputs[0]
        largest, smallest = (
            cast(raw.OneHot(find(images, -1), 3, 1, 0), images.dtype) for find in (raw.ArgMax, raw.ArgMin)
        )
        # The hue follows the difference of the two channels after the largest, as a share of the spread.
        picks = largest, largest - smallest, raw.Roll(largest, 1, -1) - raw.Roll(largest, 2, -1)
        value, spread, difference = (raw.Sum(images * pick, -1, keep_dims=True) for pick in picks)
        of_hue = raw.DivNoNan(picks[2] - raw.DivNoNan(difference, spread) * picks[1], 6 * spread)
        of_saturation = raw.DivNoNan(picks[1] - raw.DivNoNan(spread, value) * largest, value)
        return [grad[..., :1] * of_hue + grad[..., 1:2] * of_saturation + grad[..., 2:] * largest]


@register
class HSVToRGB(Recolor):
    def formula(self, xp: Any, op: Operation, images: Any) -> Any:
        hue, saturation, value = _channels(xp, images)
        return _to_rgb(xp, hue, value, saturation * value)


@register
class AdjustHue(Recolor):
    signature = "images: T, delta: float32 -> output: T"
    differentiable = True  # So that asking for a gradient is an error, as in TensorFlow.

    def formula(self, xp: Any, op: Operation, images: Any, delta: Any) -> Any:
        hue, _, value, spread = _to_hsv(xp, images)
        hue = hue + delta.astype(images.dtype)
        return _to_rgb(xp, hue - xp.floor(hue), value, spread)


@register
class AdjustSaturation(AdjustHue):
    signature = "images: T, scale: float32 -> output: T"

    def formula(self, xp: Any, op: Operation, images: Any, scale: Any) -> Any:
        hue, saturation, value, _ = _to_hsv(xp, images)
        return _to_rgb(xp, hue, value, xp.clip(saturation * scale.astype(images.dtype), 0, 1) * value)


@register
class AdjustContrastv2(Op):
    signature = "images: T, contrast_factor: float32 -> output: T"
    attrs = "T: floating = float32"

    def shape(self, op: Operation) -> Dims:
        op.inputs[0].shape.with_rank_at_least(3)
        shapes.with_rank(op.inputs[1].dims, 0)
        return op.inputs[0].dims

    def formula(self, xp: Any, op: Operation, images: Any, factor: Any) -> Any:
        mean = xp.mean(images, axis=(-3, -2), keepdims=True)
        return (images - mean) * factor.astype(images.dtype) + mean

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        images, factor = op.inputs
        deviation = images - raw.Mean(images, [-3, -2], keep_dims=True)
        return raw.AdjustContrastv2(grad, factor), cast(raw.SumTo(grad * deviation, np.zeros(0, "i")), dtypes.float32)


_PALETTE = [
    (1, 1, 0, 1),
    (0, 0, 1, 1),
    (1, 0, 0, 1),
    (0, 1, 0, 1),
    (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1),
    (0.5, 0, 0, 1),
    (0, 0, 0.5, 1),
    (0, 1, 1, 1),
    (1, 0, 1, 1),
]


@register
class DrawBoundingBoxes(Op):
    signature = "images: T, boxes: float32 -> output: T"
    attrs = "T: floating = float32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[1].dims, (None, None, 4))
        return shapes.with_rank(op.inputs[0].dims, 4)

    def kernel(self, op: Operation, images: Value, boxes: Value, colors: Value = ()) -> Value:
        _, height, width, depth = images.shape
        if depth not in (1, 3, 4) or len(boxes) != len(images):
            raise ValueError(
                f"Expected images of 1, 3 or 4 channels and boxes for each, not {images.shape} and {boxes.shape}"
            )
        palette = np.array(colors if len(colors) else _PALETTE)[:, :depth]
        if depth == 1 and not len(colors):
            palette[:] = 1
        canvas = images.copy()
        pixels = np.trunc(boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
        for image, its_boxes in zip(canvas, pixels.tolist()):
            for number, (top, left, bottom, right) in enumerate(its_boxes):
                if top > bottom or left > right or bottom < 0 or right < 0:
                    continue
                color = palette[number % len(palette)]
                image[[y for y in (top, bottom) if 0 <= y < height], max(left, 0) : right + 1] = color
                image[max(top, 0) : bottom + 1, [x for x in (left, right) if 0 <= x < width]] = color
        return canvas


@register
class DrawBoundingBoxesV2(DrawBoundingBoxes):
    signature = "images: T, boxes: float32, colors: float32 -> output: T"
