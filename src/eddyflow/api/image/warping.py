"""`tf.contrib.image`: rotating, shifting and other projective transforms."""

from __future__ import annotations

import functools
from typing import Any

from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, ones_like, raw, shape_of, zeros_like
from eddyflow.ops.image_warping import as_matrices, flattened


def _as_batch(images: Any) -> tuple[Tensor, tuple[Any, ...]]:
    """Images of rank 2, 3 or 4 in rank 4, and the subscript that undoes that."""
    images, whole = convert(images, name="images"), slice(None)
    if images.rank not in (2, 3, 4):
        raise TypeError(f"Images must have a known rank from 2 to 4, not the shape {images.shape}")
    added = {2: (None, whole, whole, None), 3: (None,), 4: (whole,)}[images.rank]
    return images[added], tuple(0 if part is None else part for part in added)


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "transform", [images, transforms]):
        batch, undo = _as_batch(images)
        rows = raw.Reshape(convert(transforms, dtypes.float32), [-1, 8])
        size = shape_of(batch)[1:3] if output_shape is None else output_shape
        return raw.ImageProjectiveTransformV2(batch, rows, size, interpolation=interpolation.upper())[undo]


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> Tensor:
    with name_scope(name, "angles_to_projective_transforms", [angles]):
        angles = raw.Reshape(convert(angles, dtypes.float32), [-1])
        cos, sin, zero = raw.Cos(angles), raw.Sin(angles), zeros_like(angles)
        x, y = image_width - 1, image_height - 1  # Twice the centre, which stays where it is.
        return raw.Pack(
            [cos, -sin, (x - (cos * x - sin * y)) / 2, sin, cos, (y - (sin * x + cos * y)) / 2, zero, zero], axis=1
        )


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "translations_to_projective_transforms", [translations]):
        x, y = raw.Unpack(raw.Reshape(convert(translations, dtypes.float32), [-1, 2]), num=2, axis=1)
        one, zero = ones_like(x), zeros_like(x)
        return raw.Pack([one, zero, -x, zero, one, -y, zero, zero], axis=1)


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    with name_scope(name, "rotate", [images, angles]):
        size = cast(shape_of(_as_batch(images)[0]), dtypes.float32)
        return transform(images, angles_to_projective_transforms(angles, size[1], size[2]), interpolation)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    with name_scope(name, "translate", [images, translations]):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def compose_transforms(*transforms: Any) -> Tensor:
    return flattened(
        functools.reduce(raw.BatchMatMulV2, (as_matrices(convert(each, dtypes.float32)) for each in transforms))
    )
