"""tf.contrib.image: projective transforms and dense warps, as gathers."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf


def _rows(*columns: Any) -> Any:
    """Transforms of eight numbers each, from their first six: tensors for a batch, or plain numbers."""
    zeros = tf.zeros_like(columns[2])
    return tf.stack([column + zeros for column in (*columns, 0.0, 0.0)], 1)


def angles_to_projective_transforms(angles: Any, image_height: Any, image_width: Any, name: str | None = None) -> Any:
    angles = tf.reshape(tf.cast(angles, tf.float32), [-1])
    cos, sin = tf.cos(angles), tf.sin(angles)
    x, y = ((tf.cast(size, tf.float32) - 1) / 2 for size in (image_width, image_height))
    return _rows(cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Any:
    shifts = tf.reshape(tf.cast(translations, tf.float32), [-1, 2])
    return _rows(1.0, 0.0, -shifts[:, 0], 0.0, 1.0, -shifts[:, 1])


def flat_transforms_to_matrices(transforms: Any) -> Any:
    rows = tf.reshape(tf.cast(transforms, tf.float32), [-1, 8])
    return tf.reshape(tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> Any:
    rows = tf.reshape(transform_matrices, [-1, 9])
    return rows[:, :8] / rows[:, 8:]


def compose_transforms(first: Any, *others: Any) -> Any:
    product = flat_transforms_to_matrices(first)
    for other in others:
        product = tf.matmul(product, flat_transforms_to_matrices(other))
    return matrices_to_flat_transforms(product)


def _grid(height: Any, width: Any, dtype: Any) -> list[Any]:
    return [tf.cast(each, dtype) for each in tf.meshgrid(tf.range(height), tf.range(width), indexing="ij")]


def _pixels(images: Any, y: Any, x: Any) -> Any:
    """The pixels at whole coordinates, which are zero outside the image."""
    count, height, width, _ = tf.unstack(tf.shape(images))
    y, x = tf.cast(y, tf.int32), tf.cast(x, tf.int32)
    rows, columns = tf.clip_by_value(y, 0, height - 1), tf.clip_by_value(x, 0, width - 1)
    places = (tf.range(count)[:, None, None] * height + rows) * width + columns
    inside = tf.cast(tf.equal(rows, y) & tf.equal(columns, x), images.dtype)
    return tf.gather(tf.reshape(images, [count * height * width, -1]), places) * inside[..., None]


def _bilinear(images: Any, y: Any, x: Any) -> Any:
    top, left = tf.floor(y), tf.floor(x)
    down, right = (tf.cast(part, images.dtype)[..., None] for part in (y - top, x - left))
    upper, lower = (
        _pixels(images, row, left) * (1 - right) + _pixels(images, row, left + 1) * right for row in (top, top + 1)
    )
    return upper * (1 - down) + lower * down


def _as_batch(images: Any) -> Any:
    images = tf.convert_to_tensor(images)
    if images.shape.ndims not in (2, 3, 4):
        raise TypeError(f"Images must have a known rank of 2, 3 or 4, but their shape is {images.shape}")
    return images if images.shape.ndims == 4 else images[None] if images.shape.ndims == 3 else images[None, ..., None]


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> Any:
    """Each transform takes an output pixel's (x, y) to the place in the input that it shows."""
    with tf.name_scope(name, "transform", [images]):
        images = tf.convert_to_tensor(images)
        batch = _as_batch(images)
        height, width = tf.unstack(tf.shape(batch)[1:3] if output_shape is None else output_shape, 2)
        rows, columns = _grid(height, width, tf.float32)
        matrices = flat_transforms_to_matrices(transforms)[..., None, None]
        x, y, depth = (matrices[:, i, 0] * columns + matrices[:, i, 1] * rows + matrices[:, i, 2] for i in range(3))
        x, y = x / depth, y / depth
        if interpolation.upper() == "NEAREST":
            result = _pixels(batch, *(tf.sign(each) * tf.floor(tf.abs(each) + 0.5) for each in (y, x)))
        elif interpolation.upper() == "BILINEAR":
            result = tf.cast(_bilinear(tf.cast(batch, tf.float32), y, x), batch.dtype)
        else:
            raise ValueError(f"interpolation must be NEAREST or BILINEAR, not {interpolation!r}")
        result.set_shape(batch.shape if output_shape is None else [batch.shape[0], None, None, batch.shape[3]])
        return result if images.shape.ndims == 4 else result[0] if images.shape.ndims == 3 else result[0, ..., 0]


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    height, width = tf.unstack(tf.shape(_as_batch(images))[1:3])
    return transform(images, angles_to_projective_transforms(angles, height, width), interpolation, name=name)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    return transform(images, translations_to_projective_transforms(translations), interpolation, name=name)


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Any:
    """Each pixel shows the input at its own (y, x) minus the flow, kept within the image."""
    with tf.name_scope(name, values=[image, flow]):
        image, flow = tf.convert_to_tensor(image), tf.convert_to_tensor(flow)
        sizes = tf.unstack(tf.shape(image))[1:3]
        result = _bilinear(
            image,
            *(
                tf.clip_by_value(own - flow[..., axis], 0, tf.cast(sizes[axis] - 1, flow.dtype))
                for axis, own in enumerate(_grid(sizes[0], sizes[1], flow.dtype))
            ),
        )
        result.set_shape(image.shape)
        return result
