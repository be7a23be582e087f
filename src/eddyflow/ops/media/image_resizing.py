"""Resizing and cropping of NHWC images.

Every method is separable: along one axis, each output pixel is a weighted sum of a few input pixels, its *taps*.
Positions are computed in float32, since TensorFlow's rounding decides which pixel a boundary falls in.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, errors, register, shapes, static_dims
from eddyflow.ops.build import cast, raw, shape_of
from eddyflow.ops.media import bilinear

_F = np.float32
_CUBIC_STEPS = 1024  # Bicubic positions are rounded to this fraction of a pixel.


class Taps(NamedTuple):
    indices: np.ndarray  # Both [outputs, taps].
    weights: np.ndarray


def _scale(old: int, new: int, corners: bool) -> np.float32:
    return _F(old - 1) / _F(new - 1) if corners and new > 1 else _F(old) / _F(new)


def _positions(old: int, new: int, corners: bool, half_pixel: bool) -> np.ndarray:
    shift = _F(0.5 if half_pixel else 0)
    return (np.arange(new, dtype=_F) + shift) * _scale(old, new, corners) - shift


def _between(positions: np.ndarray, size: int) -> Taps:
    low = np.floor(positions)
    indices = np.clip(np.stack([low, np.ceil(positions)], -1), 0, size - 1).astype(np.intp)
    return Taps(indices, np.stack([1 - (positions - low), positions - low], -1))


@lru_cache(256)
def _linear(old: int, new: int, corners: bool, half_pixel: bool) -> Taps:
    return _between(_positions(old, new, corners, half_pixel), old)


@lru_cache(4)
def _linear_taps(corners: bool, half_pixel: bool) -> Callable[[int, int], Taps]:
    return lambda old, new: _linear(old, new, corners, half_pixel)


@lru_cache(256)
def _nearest(old: int, new: int, corners: bool, half_pixel: bool) -> Taps:
    positions = (np.arange(new, dtype=_F) + _F(0.5 if half_pixel else 0)) * _scale(old, new, corners)
    indices = np.floor(positions.astype(np.float64) + (0.5 if corners else 0)).astype(np.intp)
    return Taps(np.minimum(indices, old - 1)[:, None], np.ones((new, 1), _F))


@lru_cache(256)
def _cubic(old: int, new: int, corners: bool, half_pixel: bool) -> Taps:
    positions = _positions(old, new, corners, half_pixel)
    low, offsets = np.floor(positions), np.arange(-1, 3)
    d = np.abs((np.rint((positions - low) * _CUBIC_STEPS) / _CUBIC_STEPS)[:, None] - offsets)
    a = -0.5 if half_pixel else -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    indices = low.astype(np.intp)[:, None] + offsets
    if half_pixel:
        weights *= (indices >= 0) & (indices < old)
        weights /= weights.sum(1, keepdims=True)
    return Taps(np.clip(indices, 0, old - 1), weights.astype(_F))


@lru_cache(256)
def _area(old: int, new: int, corners: bool, half_pixel: bool) -> Taps:
    scale = _scale(old, new, corners)
    edges = (np.arange(new + 1, dtype=_F) * scale)[:, None]
    indices = np.floor(edges[:-1]) + np.arange(int(np.ceil(scale)) + 1, dtype=_F)
    overlap = np.maximum(np.minimum(indices + 1, edges[1:]) - np.maximum(indices, edges[:-1]), 0)
    return Taps(np.minimum(indices.astype(np.intp), old - 1), overlap / scale)


def transposed_taps(taps: Taps, size: int) -> Taps:
    """The taps of the gradient: for each of `size` input pixels, the outputs that it went into."""
    outputs, columns = np.nonzero(taps.weights)
    order = np.argsort(taps.indices[outputs, columns], kind="stable")
    outputs, columns = outputs[order], columns[order]
    sources = taps.indices[outputs, columns]
    slots = np.arange(len(sources)) - np.searchsorted(sources, sources)
    width = slots.max(initial=0) + 1
    result = Taps(np.zeros((size, width), np.intp), np.zeros((size, width), _F))
    result.indices[sources] = outputs[:, None]  # Unused slots then read no unrelated pixel, which may be NaN.
    result.indices[sources, slots], result.weights[sources, slots] = outputs, taps.weights[outputs, columns]
    return result


def _weighted(images: np.ndarray, taps: Taps, axis: int) -> np.ndarray:
    weights = taps.weights.reshape(*taps.weights.shape, *[1] * (3 - axis))
    total = images.take(taps.indices[:, 0], axis) * weights[:, 0]
    for tap in range(1, weights.shape[1]):
        total += images.take(taps.indices[:, tap], axis) * weights[:, tap]
    return total


def _interpolated(images: np.ndarray, taps: Taps, axis: int) -> np.ndarray:
    """As `_weighted` for two taps, in a form that keeps a flat area exactly flat."""
    low, high = (images.take(taps.indices[:, tap], axis).astype(_F, copy=False) for tap in (0, 1))
    high -= low
    high *= taps.weights[:, 1].reshape(-1, *[1] * (3 - axis))
    return np.add(low, high, out=high)


def _picked(images: np.ndarray, taps: Taps, axis: int) -> np.ndarray:
    return images.take(taps.indices[:, 0], axis)


def _checked_size(images: np.ndarray, size: Any) -> tuple[int, int]:
    if images.ndim != 4 or np.shape(size) != (2,):
        raise ValueError(f"Expected 4-dimensional images and a size of two numbers, not {images.shape} and {size}")
    height, width = np.asarray(size).tolist()
    if min(height, width) <= 0 or 0 in images.shape[1:3]:
        raise ValueError(f"Heights and widths must be positive, but images are {images.shape} and the size is {size}")
    return height, width


def _resized_dims(images: Tensor, size: Tensor) -> Dims:
    batch, _, _, channels = shapes.with_rank(images.dims, 4)
    shapes.merge(size.dims, (2,))
    return (batch, *shapes.with_rank(static_dims(size), 2), channels)


def _height_and_width(images: Tensor) -> Any:
    dims = shapes.with_rank(images.dims, 4)[1:3]
    return list(dims) if shapes.is_known(dims) else shape_of(images)[1:3]


class Resampling(Op):
    attrs = "T: real; align_corners: bool = False; half_pixel_centers: bool = False"

    def __init__(self, type: str, rule: Callable[..., Taps], signature: str) -> None:
        self.type, self.rule, self.signature = type, rule, signature

    def options(self, op: Operation) -> dict[str, bool]:
        return {name: op.attrs.get(name, False) for name in ("align_corners", "half_pixel_centers")}

    def checked_options(self, op: Operation) -> tuple[bool, ...]:
        options = tuple(self.options(op).values())
        if all(options):
            raise ValueError("If half_pixel_centers is True, align_corners must be False")
        return options

    def taps(self, op: Operation, old: int, new: int) -> Taps:
        return self.rule(old, new, *self.checked_options(op))


class Resize(Resampling):
    def __init__(self, type: str, rule: Callable[..., Taps], combine: Callable[..., np.ndarray]) -> None:
        output = "T" if rule is _nearest else "float32"
        super().__init__(type, rule, f"images: T, size: int32 -> resized_images: {output}")
        self.combine = combine
        if rule is _area:
            self.attrs = "T: real; align_corners: bool = False"

    def shape(self, op: Operation) -> Dims:
        return _resized_dims(*op.inputs)

    def kernel(self, op: Operation, images: Value, size: Value, room: Value = None) -> Value:
        """A dataset may offer `room` for the result."""
        height, width = _checked_size(images, size)
        work = len(images) * height * width * images.shape[3]
        if self.rule is _linear and bilinear.is_native(images, work):
            return bilinear.resized(images, height, width, _linear_taps(*self.checked_options(op)), room)
        images = self.combine(images, self.taps(op, images.shape[2], width), 2)
        return self.combine(images, self.taps(op, images.shape[1], height), 1)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        images = op.inputs[0]
        if self.rule is _area:
            return super().gradient(op, grad)
        if not images.dtype.is_floating:
            return None, None
        source = _height_and_width(images) if self.rule is _nearest else images
        return getattr(raw, self.type + "Grad")(grad, source, **self.options(op)), None


class ResizeGrad(Resampling):
    def __init__(self, type: str, rule: Callable[..., Taps]) -> None:
        inputs = "grads: T, size: int32" if rule is _nearest else "grads: float32, original_image: T"
        super().__init__(type, rule, inputs + " -> output: T")

    def shape(self, op: Operation) -> Dims:
        return _resized_dims(*op.inputs) if self.rule is _nearest else shapes.with_rank(op.inputs[1].dims, 4)

    def kernel(self, op: Operation, grads: Value, source: Value) -> Value:
        for axis, old in enumerate(_checked_size(grads, source if self.rule is _nearest else source.shape[1:3]), 1):
            grads = _weighted(grads, transposed_taps(self.taps(op, old, grads.shape[axis]), old), axis)
        return grads

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        resize = getattr(raw, self.type.removesuffix("Grad"))
        return resize(grad, _height_and_width(op.inputs[0]), **self.options(op)), None


register(Resize("ResizeBilinear", _linear, _interpolated))
register(Resize("ResizeNearestNeighbor", _nearest, _picked))
register(Resize("ResizeBicubic", _cubic, _weighted))
register(Resize("ResizeArea", _area, _weighted))
register(ResizeGrad("ResizeBilinearGrad", _linear))
register(ResizeGrad("ResizeNearestNeighborGrad", _nearest))
register(ResizeGrad("ResizeBicubicGrad", _cubic))


_CACHED_ENTRIES = 2**15  # Crops are made a few at a time, so that their temporaries stay in the cache.


class _Samples:
    """Where the rows, or the columns, of each box's crop lie in the image. Arrays start with [boxes, count]."""

    def __init__(self, start: np.ndarray, end: np.ndarray, size: int, count: int, method: str) -> None:
        start, end, last = start[:, None], end[:, None], _F(size - 1)
        if count > 1:
            positions = start * last + np.arange(count, dtype=_F) * ((end - start) * last / _F(count - 1))
        else:
            positions = _F(0.5) * (start + end) * last
        self.inside = (positions >= 0) & (positions <= last)
        positions = np.where(self.inside, positions, _F(0))
        self.indices, self.weights = _between(np.floor(positions + _F(0.5)) if method == "nearest" else positions, size)
        along = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        self.slopes = np.stack([1 - along, along], -1) * (size - 1)  # Of a position, by the box's start and end.

    def matrix(self, box: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that a box touches, and each one's weight in each sample."""
        touched = np.unique(self.indices[box])
        hits = touched[:, None, None] == self.indices[box]
        return touched, (hits * self.weights[box]).sum(-1) * self.inside[box]


def _sampled(op: Operation, image_shape: Any, boxes: Value, box_ind: Value, size: Any) -> tuple[_Samples, _Samples]:
    if len(image_shape) != 4 or len(size) != 2 or min(*image_shape[1:3], *size) <= 0:
        raise ValueError(f"Expected 4-dimensional images and a positive crop size, not {image_shape} and {size}")
    if boxes.size == box_ind.size == 0:
        boxes = boxes.reshape(0, 4)
    elif box_ind.ndim != 1 or boxes.shape != (len(box_ind), 4):
        raise ValueError(f"Expected boxes of shape [n, 4] and n box indices, not {boxes.shape} and {box_ind.shape}")
    if ((box_ind < 0) | (box_ind >= image_shape[0])).any():
        raise errors.OutOfRangeError.of("box_index has values outside [0, batch_size)")
    rows, columns = (
        _Samples(boxes[:, axis], boxes[:, axis + 2], int(image_shape[axis + 1]), int(size[axis]), op.attrs["method"])
        for axis in (0, 1)
    )
    return rows, columns


def _corners(
    image: Value, box_ind: Value, rows: _Samples, columns: _Samples, part: slice = slice(None)
) -> list[np.ndarray]:
    """The four pixels around each sample: top left, top right, bottom left, bottom right."""
    which, ys, xs = box_ind.reshape(-1, 1, 1)[part], rows.indices[part, :, None], columns.indices[part, None]
    return [image[which, ys[..., y], xs[..., x]].astype(_F, copy=False) for y in (0, 1) for x in (0, 1)]


@register
class CropAndResize(Op):
    signature = "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32"
    attrs = "T: real; method: string = 'bilinear'; extrapolation_value: float = 0.0"

    def shape(self, op: Operation) -> Dims:
        if op.attrs["method"] not in ("bilinear", "nearest"):
            raise ValueError(f"method must be 'bilinear' or 'nearest', not '{op.attrs['method']}'")
        image, boxes, box_ind, size = op.inputs
        count = shapes.merge_size(shapes.merge(boxes.dims, (None, 4))[0], shapes.with_rank(box_ind.dims, 1)[0])
        return (count, *_resized_dims(image, size)[1:])

    def kernel(self, op: Operation, image: Value, boxes: Value, box_ind: Value, size: Value) -> Value:
        rows, columns = _sampled(op, image.shape, boxes, box_ind, size)
        crops = np.empty((box_ind.size, *size, image.shape[3]), _F)
        count = max(_CACHED_ENTRIES // max(crops[:1].size, 1), 1)
        for start in range(0, len(crops), count):
            part = slice(start, start + count)
            a, b, c, d = _corners(image, box_ind, rows, columns, part)
            across, down = columns.weights[part, None, :, 1:], rows.weights[part, :, None, 1:]
            top, bottom = a + (b - a) * across, c + (d - c) * across
            crops[part] = top + (bottom - top) * down
        crops[~(rows.inside[:, :, None] & columns.inside[:, None, :])] = op.attrs["extrapolation_value"]
        return crops

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        image, boxes, box_ind, _ = op.inputs
        of_image = None
        if image.dtype.is_floating:
            of_image = raw.CropAndResizeGradImage(
                grad, boxes, box_ind, shape_of(image), T=image.dtype, method=op.attrs["method"]
            )
        return of_image, raw.CropAndResizeGradBoxes(grad, image, boxes, box_ind), None, None


@register
class CropAndResizeGradImage(Op):
    signature = "grads: float32, boxes: float32, box_ind: int32, image_size: int32 -> output: T"
    attrs = "T: floating; method: string = 'bilinear'"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(static_dims(op.inputs[3]), 4)

    def kernel(self, op: Operation, grads: Value, boxes: Value, box_ind: Value, image_size: Value) -> Value:
        rows, columns = _sampled(op, image_size, boxes, box_ind, grads.shape[1:3])
        total = np.zeros(image_size, _F)
        for box, image in enumerate(box_ind.ravel()):
            (ys, down), (xs, across) = rows.matrix(box), columns.matrix(box)
            total[image, ys[:, None], xs] += np.tensordot(down, across @ grads[box], 1)
        return total

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        grads, boxes, box_ind, _ = op.inputs
        crops = raw.CropAndResize(grad, boxes, box_ind, _height_and_width(grads), method=op.attrs["method"])
        return crops, raw.CropAndResizeGradBoxes(grads, cast(grad, dtypes.float32), boxes, box_ind), None, None


@register
class CropAndResizeGradBoxes(Op):
    signature = "grads: float32, image: T, boxes: float32, box_ind: int32 -> output: float32"
    attrs = "T: real; method: string = 'bilinear'"

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(op.inputs[2].dims, (None, 4))

    def kernel(self, op: Operation, grads: Value, image: Value, boxes: Value, box_ind: Value) -> Value:
        rows, columns = _sampled(op, image.shape, boxes, box_ind, grads.shape[1:3])
        a, b, c, d = _corners(image, box_ind, rows, columns)
        across, down = columns.weights[:, None, :, 1:], rows.weights[:, :, None, 1:]
        grads = grads * (rows.inside[:, :, None, None] & columns.inside[:, None, :, None])
        by_y = (((1 - across) * (c - a) + across * (d - b)) * grads).sum((2, 3)) @ rows.slopes
        by_x = (((1 - down) * (b - a) + down * (d - c)) * grads).sum((1, 3)) @ columns.slopes
        return np.stack([by_y, by_x], -1).reshape(-1, 4)


@register
class ExtractGlimpse(Op):
    """A window of each image. What lies outside the image is noise with that image's statistics, or zero."""

    signature = "input: float32, size: int32, offsets: float32 -> glimpse: float32"
    attrs = "centered: bool = True; normalized: bool = True; uniform_noise: bool = True; noise: string = 'uniform'"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[2].dims, (None, 2))
        return _resized_dims(*op.inputs[:2])

    def kernel(self, op: Operation, images: Value, size: Value, offsets: Value) -> Value:
        window, extent = np.array(_checked_size(images, size)), np.array(images.shape[1:3])
        if offsets.shape != (len(images), 2):
            raise ValueError(f"Expected offsets of shape {(len(images), 2)}, not {offsets.shape}")
        centers = offsets * extent.astype(_F) if op.attrs["normalized"] else offsets
        starts = np.trunc(self.corners(op, centers, extent.astype(_F), window.astype(_F))).astype(np.intp)
        result = np.empty((len(images), *window, images.shape[3]), _F)
        for image, start, glimpse in zip(images, starts, result):
            ys, xs = (start[axis] + np.arange(window[axis]) for axis in (0, 1))
            outside = ((ys < 0) | (ys >= extent[0]))[:, None] | (xs < 0) | (xs >= extent[1])
            glimpse[:] = image.take(ys, 0, mode="clip").take(xs, 1, mode="clip")
            if outside.any():
                glimpse[outside] = self._noise(op, image, start, glimpse[outside].shape)
        return result

    def corners(self, op: Operation, centers: np.ndarray, extent: np.ndarray, window: np.ndarray) -> np.ndarray:
        if op.attrs["centered"]:
            centers = (centers + extent) / 2
        return centers - window / 2

    def _noise(self, op: Operation, image: np.ndarray, start: np.ndarray, shape: tuple[int, ...]) -> Any:
        if op.attrs["noise"] == "zero":
            return 0
        random = np.random.default_rng(np.abs(start))
        if op.attrs["noise"] == "uniform" or (not op.attrs["noise"] and op.attrs["uniform_noise"]):
            return random.uniform(image.min(), image.max(), shape)
        return random.normal(image.mean((0, 1)), image.std((0, 1)), shape).clip(image.min((0, 1)), image.max((0, 1)))


@register
class ExtractGlimpseV2(ExtractGlimpse):
    """Offsets in pixels give the window's corner, and not its center."""

    def corners(self, op: Operation, centers: np.ndarray, extent: np.ndarray, window: np.ndarray) -> np.ndarray:
        if op.attrs["normalized"]:
            return super().corners(op, centers, extent, window)
        return centers + extent / 2 if op.attrs["centered"] else centers
