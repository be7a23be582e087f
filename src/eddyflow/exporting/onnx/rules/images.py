"""Resizing, cropping and choosing boxes."""

from __future__ import annotations

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F32, I64, Array, Size, as_size, cast, constant, emit, items, static, vector
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.rules.convolution import from_channels_first, to_channels_first
from eddyflow.exporting.onnx.rules.registry import known, known_sizes, result_type, rule
from eddyflow.graph import Operation
from eddyflow.ops.build import definition_of


def _resize_node(op: Operation, x: Array, sizes: list[Size], **attrs: str) -> Array:
    x = to_channels_first(op, x)
    inputs = [x, None, None, vector([*x.shape[:2], *sizes])]
    return from_channels_first(op, emit("Resize", inputs, x.dtype, (*x.dims[:2], *map(static, sizes)), **attrs))


@rule("ResizeBilinear")
def _bilinear(op: Operation, x: Array, size: Array) -> Array:
    mode = "half_pixel" if op.attrs["half_pixel_centers"] else "asymmetric"
    mode = "align_corners" if op.attrs["align_corners"] else mode
    return _resize_node(op, cast(x, F32), items(size), mode="linear", coordinate_transformation_mode=mode)


def _nearest_sources(op: Operation, old: Size, new: Size) -> Array:
    """In float32, since TensorFlow's rounding decides which pixel a boundary falls in."""
    corners = op.attrs["align_corners"]
    ends = xp.where(corners & (xp.asarray(new) > 1), 1, 0)
    scale = cast(xp.asarray(old - ends), F32) / cast(xp.asarray(new - ends), F32)
    positions = (xp.arange(new, F32) + (0.5 if op.attrs["half_pixel_centers"] else 0)) * scale
    return xp.minimum(cast(cast(positions, np.float64) + (0.5 if corners else 0), I64), old - 1)


@rule("ResizeNearestNeighbor")
def _nearest(op: Operation, x: Array, size: Array) -> Array:
    pairs = list(zip(x.dims[1:3], map(static, items(size))))
    if (
        x.dtype == F32
        and not op.attrs["align_corners"]
        and all(old and new in (old, 2 * old, 4 * old) for old, new in pairs)
    ):
        return _resize_node(op, x, items(size), nearest_mode="floor", coordinate_transformation_mode="asymmetric")
    x = to_channels_first(op, x)
    for axis, new in zip((2, 3), items(size)):
        x = xp.take(x, _nearest_sources(op, x.size_at(axis), new), axis)
    return from_channels_first(op, x)


def _weights(op: Operation, old: int, new: int) -> np.ndarray:
    """Along one axis, a resize is a product with a [new, old] matrix: its own result on an identity matrix."""
    forward = definition_of(op.type.removesuffix("Grad"))
    identity = np.eye(old, dtype=F32).reshape(1, old, 1, old)
    return np.asarray(forward.kernel(op, identity, np.array([new, 1])), F32).reshape(new, old)


def _by_matrices(op: Operation, x: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
    x = to_channels_first(op, cast(x, result_type(op)))
    return from_channels_first(op, xp.matmul(xp.matmul(constant(rows, x.dtype), x), constant(columns.T, x.dtype)))


@rule("ResizeBicubic ResizeArea")
def _separable(op: Operation, x: Array, size: Array) -> Array:
    pairs = zip(known_sizes(x.dims[1:3], "the image's size"), known(size, "the new size").tolist())
    return _by_matrices(op, x, *(_weights(op, old, new) for old, new in pairs))


@rule("ResizeBilinearGrad ResizeBicubicGrad ResizeNearestNeighborGrad")
def _resize_gradient(op: Operation, grad: Array, original: Array) -> Array:
    sizes = tuple(map(static, items(original))) if original.ndim == 1 else original.dims[1:3]
    pairs = zip(known_sizes(sizes, "the image's size"), known_sizes(grad.dims[1:3], "the new size"))
    return _by_matrices(op, grad, *(_weights(op, old, new).T for old, new in pairs))


def _sample_positions(start: Array, end: Array, size: Size, count: Size) -> Array:
    """Where each box is sampled along one axis, in pixels."""
    last = cast(xp.asarray(size - 1), F32)
    step = (end - start) * last / cast(xp.maximum(count - 1, 1), F32)
    spread = start[:, None] * last + xp.arange(count, F32) * step[:, None]
    return xp.where(xp.asarray(count) > 1, spread, ((start + end) * 0.5 * last)[:, None])


@rule("CropAndResize")
def _crop(op: Operation, images: Array, boxes: Array, owners: Array, size: Array) -> Array:
    _, height, width, channels = images.shape
    ys = _sample_positions(boxes[:, 0], boxes[:, 2], height, items(size)[0])[:, :, None]
    xs = _sample_positions(boxes[:, 1], boxes[:, 3], width, items(size)[1])[:, None, :]
    pixels, first = cast(images, F32).reshape([-1, channels]), cast(owners, I64)[:, None, None] * height

    def at(y: Array, x: Array) -> Array:
        row, column = xp.clip(cast(y, I64), 0, height - 1), xp.clip(cast(x, I64), 0, width - 1)
        return xp.take(pixels, (first + row) * width + column, 0)

    def along_row(y: Array) -> Array:
        left = at(y, xp.floor(xs))
        return left + (at(y, xp.ceil(xs)) - left) * (xs - xp.floor(xs))[..., None]

    if op.attrs["method"] == "nearest":
        crops = at(xp.floor(ys + 0.5), xp.floor(xs + 0.5))
    else:
        top = along_row(xp.floor(ys))
        crops = top + (along_row(xp.ceil(ys)) - top) * (ys - xp.floor(ys))[..., None]
    is_inside = (ys >= 0) & (ys <= height - 1) & (xs >= 0) & (xs <= width - 1)
    return xp.where(is_inside[..., None], crops, float(op.attrs["extrapolation_value"]))


@rule("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5")
def _suppress(op: Operation, boxes: Array, scores: Array, count: Array, *thresholds: Array) -> list[Array]:
    if len(thresholds) == 3 and known(thresholds[2], "soft_nms_sigma") != 0:
        raise Unexportable("ONNX has no soft suppression")
    limits = [cast(each, F32).reshape([1]) for each in thresholds[:2] or [constant(op.attrs["iou_threshold"])]]
    inputs = [cast(boxes, F32)[None], cast(scores, F32)[None, None], cast(count, I64).reshape([1]), *limits]
    chosen = emit("NonMaxSuppression", inputs, I64, (None, 3))[:, 2]
    results = [chosen, xp.take(scores, chosen, 0)] if len(op.outputs) == 3 else [chosen]
    if op.attrs.get("pad_to_max_output_size"):
        results = [xp.pad(each, [(0, as_size(count) - chosen.size)]) for each in results]
    return [*results, xp.asarray(chosen.size)][: len(op.outputs)]
