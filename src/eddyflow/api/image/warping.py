"""`tf.contrib.image`: projective transforms such as rotations, and warps that follow a flow."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from eddyflow.api.linear_algebra.linalg import eye, solve
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, ones_like, raw, shape_of, zeros_like
from eddyflow.ops.media.image_warping import as_matrices, flattened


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
    """Images resampled by projective transforms, which map each output pixel to its place in the input."""
    with name_scope(name, "transform", [images, transforms]):
        batch, undo = _as_batch(images)
        rows = raw.Reshape(convert(transforms, dtypes.float32), [-1, 8])
        size = shape_of(batch)[1:3] if output_shape is None else output_shape
        return raw.ImageProjectiveTransformV2(batch, rows, size, interpolation=interpolation.upper())[undo]


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> Tensor:
    """The eight-number transforms that rotate an image about its centre by `angles`, in radians."""
    with name_scope(name, "angles_to_projective_transforms", [angles]):
        angles = raw.Reshape(convert(angles, dtypes.float32), [-1])
        cos, sin, zero = raw.Cos(angles), raw.Sin(angles), zeros_like(angles)
        # Twice the centre, which stays where it is.
        x, y = (cast(size, dtypes.float32) - 1 for size in (image_width, image_height))
        return raw.Pack(
            [cos, -sin, (x - (cos * x - sin * y)) / 2, sin, cos, (y - (sin * x + cos * y)) / 2, zero, zero], axis=1
        )


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Tensor:
    """The eight-number transforms that move an image by `(dx, dy)` pixels."""
    with name_scope(name, "translations_to_projective_transforms", [translations]):
        x, y = raw.Unpack(raw.Reshape(convert(translations, dtypes.float32), [-1, 2]), num=2, axis=1)
        one, zero = ones_like(x), zeros_like(x)
        return raw.Pack([one, zero, -x, zero, one, -y, zero, zero], axis=1)


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    """Images rotated anticlockwise about their centres by `angles`, in radians."""
    with name_scope(name, "rotate", [images, angles]):
        size = cast(shape_of(_as_batch(images)[0]), dtypes.float32)
        return transform(images, angles_to_projective_transforms(angles, size[1], size[2]), interpolation)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    """Images moved by `(dx, dy)` pixels."""
    with name_scope(name, "translate", [images, translations]):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def flat_transforms_to_matrices(transforms: Any) -> Tensor:
    """Transforms of eight numbers as 3 by 3 matrices."""
    return as_matrices(convert(transforms, dtypes.float32))


def matrices_to_flat_transforms(transform_matrices: Any) -> Tensor:
    """3 by 3 matrices as transforms of eight numbers, scaled so that the ninth is one."""
    return flattened(convert(transform_matrices))


def compose_transforms(*transforms: Any) -> Tensor:
    """The product of several projective transforms, as one."""
    return flattened(functools.reduce(raw.BatchMatMulV2, map(flat_transforms_to_matrices, transforms)))


def _pixels(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Each image's pixels at its own whole coordinates. Those outside it are zero."""
    count, height, width, depth = raw.Unpack(shape_of(images), num=4)
    y, x = cast(y, dtypes.int32), cast(x, dtypes.int32)
    rows, columns = raw.ClipByValue(y, 0, height - 1), raw.ClipByValue(x, 0, width - 1)
    image = raw.Reshape(raw.Range(0, count, 1), [-1] + [1] * (y.rank - 1))
    found = raw.GatherV2(raw.Reshape(images, [-1, depth]), (image * height + rows) * width + columns, 0)
    return found * cast(raw.Equal(rows, y) & raw.Equal(columns, x), images.dtype)[..., None]


def _bilinear(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    top, left = raw.Floor(y), raw.Floor(x)
    down, right = (cast(part, images.dtype)[..., None] for part in (y - top, x - left))
    upper, lower = (
        _pixels(images, row, left) * (1 - right) + _pixels(images, row, left + 1) * right for row in (top, top + 1)
    )
    result = upper * (1 - down) + lower * down
    result.set_shape(y.shape + images.shape[-1:])
    return result


def resampler(data: Any, warp: Any, name: str = "resampler") -> Tensor:
    """`data` at the points (x, y) along the last axis of `warp`."""
    with name_scope(name, "resampler", [data, warp]):
        warp = convert(warp, name="warp")
        return _bilinear(convert(data, name="data"), warp[..., 1], warp[..., 0])


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Tensor:
    """Each pixel shows the input at its own (y, x) minus the flow, kept within the image."""
    with name_scope(name, "dense_image_warp", [image, flow]):
        image, flow = convert(image, name="image"), convert(flow, name="flow")
        rows, columns = (cast(raw.Range(0, shape_of(image)[axis], 1), flow.dtype) for axis in (1, 2))
        y = raw.ClipByValue(rows[:, None] - flow[..., 0], 0, rows[-1])
        result = _bilinear(image, y, raw.ClipByValue(columns - flow[..., 1], 0, columns[-1]))
        result.set_shape(image.shape)
        return result


def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: float = 0.0,
    name: str = "interpolate_spline",
) -> Tensor:
    """For each batch entry, the polyharmonic spline through the training points, at the queries."""

    def basis(at: Tensor) -> tuple[Tensor, Tensor]:
        """The radial functions around the training points, and the terms of an affine function."""
        squares = raw.Maximum(raw.Sum(raw.SquaredDifference(at[:, :, None], points[:, None]), -1), 1e-10)
        radial = squares ** (order / 2) * (1.0 if order % 2 else 0.5 * raw.Log(squares))
        return radial, raw.ConcatV2([at, ones_like(at[..., :1])], -1)

    with name_scope(name, "interpolate_spline", [train_points, train_values, query_points]):
        points, values, queries = map(convert, (train_points, train_values, query_points))
        radial, affine = basis(points)
        radial += regularization_weight * eye(shape_of(points)[1], dtype=points.dtype)
        extra = shape_of(affine)[-1]
        # The last rows make the radial weights orthogonal to the affine terms.
        conditions = raw.Pad(raw.Transpose(affine, [0, 2, 1]), [[0, 0], [0, 0], [0, extra]])
        system = raw.ConcatV2([raw.ConcatV2([radial, affine], 2), conditions], 1)
        weights = solve(system, raw.Pad(values, [[0, 0], [0, extra], [0, 0]]))
        return matmul(raw.ConcatV2(list(basis(queries)), 2), weights)


def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: float = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """The image with its control points moved and its boundary points held, and the flow that does so."""

    def for_each_image(points: np.ndarray) -> Tensor:
        return raw.Tile(points.reshape(1, -1, 2).astype(image.dtype.numpy), [shape_of(image)[0], 1, 1])

    with name_scope(name, "sparse_image_warp", [image]):
        image, targets = convert(image, name="image"), convert(dest_control_point_locations)
        moves, (height, width) = targets - source_control_point_locations, image.dims[1:3]
        if num_boundary_points > 0:
            lattice = np.indices([num_boundary_points + 1] * 2).reshape(2, -1).T / num_boundary_points
            held = for_each_image(lattice[np.isin(lattice, (0, 1)).any(1)] * (height - 1, width - 1))
            targets, moves = raw.ConcatV2([targets, held], 1), raw.ConcatV2([moves, zeros_like(held)], 1)
        pixels = for_each_image(np.indices((height, width)).transpose(1, 2, 0))
        flow = interpolate_spline(targets, moves, pixels, interpolation_order, regularization_weight)
        flow = raw.Reshape(flow, [shape_of(image)[0], height, width, 2])
        return dense_image_warp(image, flow), flow
