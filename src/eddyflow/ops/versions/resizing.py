"""TensorFlow 2's resizing with a choice of kernels, as a weight matrix for each axis of the image."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from eddyflow.graph import Tensor, dtypes, shapes, static_dims
from eddyflow.ops.build import cast, raw, shape_of
from eddyflow.ops.expansions import Attrs, expansion
from eddyflow.ops.sizes import shaped


def _lanczos(radius: int, x: Tensor) -> Tensor:
    angle = math.pi * x
    value = radius * raw.Sin(angle) * raw.Sin(angle / radius) / raw.Square(angle)
    return raw.SelectV2(x <= 1e-3, 1.0, raw.SelectV2(x > radius, 0.0, value))


def _cubic(b: float, c: float, x: Tensor) -> Tensor:
    """The family of Mitchell and Netravali (1988)."""
    near = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + (6 - 2 * b)
    far = (((-b - 6 * c) * x + (6 * b + 30 * c)) * x - (12 * b + 48 * c)) * x + (8 * b + 24 * c)
    return raw.SelectV2(x < 1, near, raw.SelectV2(x < 2, far, 0.0)) / 6


# The weight of a pixel, by its distance from the point that is sampled.
_KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "lanczos1": partial(_lanczos, 1),
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
    "gaussian": lambda x: raw.SelectV2(x < 1.5, raw.Exp(-2 * x * x), 0.0),
    "box": lambda x: (1 + raw.Sign(0.5 - x)) / 2,
    "triangle": lambda x: raw.Maximum(1 - x, 0),
    "keyscubic": partial(_cubic, 0, 1 / 2),
    "mitchellcubic": partial(_cubic, 1 / 3, 1 / 3),
}


def _weights(attrs: Attrs, old: Tensor, new: Tensor, scale: Tensor, translation: Tensor) -> Tensor:
    """A row for each new pixel, with the share that each old one has in it."""
    sources, targets = (cast(raw.Range(0, size, 1), dtypes.float32) + 0.5 for size in (old, new))
    points = ((targets - translation) / scale)[:, None]
    width = raw.Maximum(1 / scale, 1) if attrs["antialias"] else 1
    inside = (points >= 0) & (points <= cast(old, dtypes.float32))
    weights = raw.SelectV2(inside, _KERNELS[attrs["kernel_type"].lower()](raw.Abs(sources - points) / width), 0.0)
    return raw.DivNoNan(weights, raw.Sum(weights, [1], keep_dims=True))


@expansion(
    "ScaleAndTranslate",
    "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32",
    "T: real; kernel_type: string = 'lanczos3'; antialias: bool = True",
)
def _scale_and_translate(attrs: Attrs, images: Tensor, size: Tensor, scale: Tensor, translation: Tensor) -> Tensor:
    if attrs["kernel_type"].lower() not in _KERNELS:
        raise ValueError(f"kernel_type must be one of {sorted(_KERNELS)}, not '{attrs['kernel_type']}'")
    batch, _, _, channels = shapes.with_rank(images.dims, 4)
    old = shape_of(images)[1:3]
    rows, columns = (_weights(attrs, old[k], size[k], scale[k], translation[k]) for k in (0, 1))
    resized = raw.Einsum([rows, cast(images, dtypes.float32)], equation="yi,nijc->nyjc")
    resized = raw.Einsum([resized, columns], equation="nyjc,xj->nyxc")
    return shaped(resized, (batch, *shapes.with_rank(static_dims(size), 2), channels))
