"""Resizing, cropping, padding and flipping. Each function takes one image or a batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from eddyflow.api.control_flow.branches import switch_case
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.api.numerical import random
from eddyflow.graph import Tensor, dtypes, name_scope, static_entries, static_value
from eddyflow.ops import cast, convert, raw


class ResizeMethod:
    """The kinds of interpolation that `resize_images` offers."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_RESIZE_OPS = dict(enumerate(["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"]))


def resize_bilinear(
    images: TensorInput,
    size: TensorInput,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """A batch of images resampled to `size` by linear interpolation."""
    return raw.ResizeBilinear(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_nearest_neighbor(
    images: TensorInput,
    size: TensorInput,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """A batch of images resampled to `size` by taking the nearest pixel."""
    return raw.ResizeNearestNeighbor(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_bicubic(
    images: TensorInput,
    size: TensorInput,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """A batch of images resampled to `size` by cubic interpolation."""
    return raw.ResizeBicubic(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_area(images: TensorInput, size: TensorInput, align_corners: bool = False, name: str | None = None) -> Tensor:
    """A batch of images resampled to `size` by averaging the area that each new pixel covers."""
    return raw.ResizeArea(images, size, align_corners=align_corners, name=name)


def extract_glimpse(
    input: TensorInput,
    size: TensorInput,
    offsets: TensorInput,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """A window of `size` from each image of a batch, centred at its row of `offsets`."""
    return raw.ExtractGlimpse(
        input, size, offsets, centered=centered, normalized=normalized, uniform_noise=uniform_noise, name=name
    )


def extract_glimpse_v2(
    input: TensorInput,
    size: TensorInput,
    offsets: TensorInput,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """As `extract_glimpse`, with "uniform", "gaussian" or "zero" `noise` outside the image."""
    return raw.ExtractGlimpse(
        input, size, offsets, centered=centered, normalized=normalized, uniform_noise=False, noise=noise, name=name
    )


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    """Each box cut from its image of the batch and resampled to `crop_size`."""
    return raw.CropAndResize(
        image,
        boxes,
        either("box_indices", box_indices, "box_ind", box_ind),
        crop_size,
        method=method,
        extrapolation_value=extrapolation_value,
        name=name,
    )


def _image(value: Any) -> Tensor:
    """A tensor of rank 3 or 4. One of unknown rank is taken for a single image."""
    image = convert(value, name="image")
    if image.rank is None:
        image = raw.EnsureShape(image, shape=[None] * 3)
    if image.rank not in (3, 4):
        raise ValueError(f"Expected an image (rank 3) or a batch of them (rank 4), and got the shape {image.shape}")
    return image


def _plain(size: Any) -> Any:
    """A Python int if the size is known now, else an int32 tensor."""
    if not hasattr(size, "graph"):
        return int(size)
    known = static_value(size := convert(size))
    return cast(size, dtypes.int32) if known is None else int(known)


def _extent(image: Tensor) -> list[Any]:
    """The height and the width."""
    return [raw.Shape(image)[axis] if image.dims[axis] is None else image.dims[axis] for axis in (-3, -2)]


def _with_extent(image: Tensor, like: Tensor, sizes: Any) -> Tensor:
    image.set_shape([*like.dims[:-3], *(size if isinstance(size, int) else None for size in sizes), like.dims[-1]])
    return image


def _checked(image: Tensor, conditions: dict[str, Any]) -> Tensor:
    """`image` once each condition holds, which is checked now where it can be."""
    for message, holds in conditions.items():
        if not isinstance(holds, Tensor) and not holds:
            raise ValueError(message)
    later = [raw.Assert(holds, [message]) for message, holds in conditions.items() if isinstance(holds, Tensor)]
    with image.graph.control_dependencies(later):
        return raw.Identity(image) if later else image


def _larger(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else raw.Maximum(a, b)


def resize_images(
    images: Any,
    size: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """An image, or a batch of them, resampled to the height and width in `size`."""
    if method not in _RESIZE_OPS:
        raise ValueError(f"The resize method {method!r} is not a member of tf.image.ResizeMethod")
    resample = partial(getattr(raw, _RESIZE_OPS[method]), align_corners=align_corners)
    return resized(images, size, resample, preserve_aspect_ratio, name, keep_if_same=True)


def resized(
    images: Any,
    size: Any,
    resample: Callable[[Tensor, Tensor], Tensor],
    preserve_aspect_ratio: bool,
    name: str | None,
    keep_if_same: bool,
) -> Tensor:
    """`resample` of a batch, applied to an image or a batch. With `keep_if_same`, no op is needed to keep the size."""
    with name_scope(name, "resize", [images, size]):
        if (images := convert(images, name="images")).rank is None:
            raise ValueError("'images' contains no shape. Give it a rank with set_shape.")
        images = _image(images)
        try:
            size = convert(size, dtypes.int32, "size")
        except (TypeError, ValueError):
            raise ValueError("`size` does not convert to an int32 vector.") from None
        if not size.shape.is_compatible_with([2]):
            raise ValueError("`size` has to hold two numbers: the new height and the new width.")
        if preserve_aspect_ratio:
            old = cast(_extent(images), dtypes.float32)
            size = cast(raw.Round(raw.Min(cast(size, dtypes.float32) / old, 0) * old), dtypes.int32)
        if keep_if_same and None not in images.dims[-3:-1] and list(images.dims[-3:-1]) == static_entries(size):
            return images
        batch = raw.ExpandDims(images, 0) if images.rank == 3 else images
        result = resample(batch, size)
        return raw.Squeeze(result, squeeze_dims=[0]) if images.rank == 3 else result


def _box(image: Tensor, offsets: list[Any], targets: list[Any], pad: bool) -> Tensor:
    """`image` cropped to a box in it, or padded to a box around it."""
    conditions, after = {}, []
    for label, offset, target, size in zip(("height", "width"), offsets, targets, _extent(image)):
        after.append((target - size if pad else size - target) - offset)
        conditions[f"offset_{label} must be >= 0."] = offset >= 0
        conditions[f"target_{label} must be > 0."] = target > 0
        conditions[f"{label} must be " + ("<= target - offset." if pad else ">= target + offset.")] = after[-1] >= 0
    checked, lead = _checked(image, conditions), image.rank - 3
    if pad:
        result = raw.Pad(checked, [*[[0, 0]] * lead, *map(list, zip(offsets, after)), [0, 0]])
    else:
        result = raw.Slice(checked, [*[0] * lead, *offsets, 0], [*[-1] * lead, *targets, -1])
    return _with_extent(result, image, targets)


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The rectangle of an image with the given top left corner and size."""
    with name_scope(None, "crop_to_bounding_box", [image]):
        numbers = list(map(_plain, (offset_height, offset_width, target_height, target_width)))
        return _box(_image(image), numbers[:2], numbers[2:], pad=False)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """An image placed at the given offset on zeros of the target size."""
    with name_scope(None, "pad_to_bounding_box", [image]):
        numbers = list(map(_plain, (offset_height, offset_width, target_height, target_width)))
        return _box(_image(image), numbers[:2], numbers[2:], pad=True)


def resize_image_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """An image brought to the target size by cropping or padding evenly on both sides."""
    with name_scope(None, "resize_image_with_crop_or_pad", [image]):
        image, targets = _image(image), [_plain(target_height), _plain(target_width)]
        growth = [target - size for target, size in zip(targets, _extent(image))]
        kept = [target - _larger(extra, 0) for target, extra in zip(targets, growth)]
        cropped = _box(image, [_larger(-extra // 2, 0) for extra in growth], kept, pad=False)
        return _box(cropped, [_larger(extra // 2, 0) for extra in growth], targets, pad=True)


def resize_image_with_pad(
    image: Any, target_height: Any, target_width: Any, method: int = ResizeMethod.BILINEAR, align_corners: bool = False
) -> Tensor:
    """An image scaled to fit the target size without distortion, and padded with zeros."""
    return fitted(
        image, target_height, target_width, partial(resize_images, method=method, align_corners=align_corners)
    )


def fitted(image: Any, target_height: Any, target_width: Any, resize: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """An image that `resize` has scaled to fit the target size, padded with zeros."""
    with name_scope(None, "resize_image_with_pad", [image]):
        image, targets = _image(image), [_plain(target_height), _plain(target_width)]
        old, new = cast(_extent(image), dtypes.float64), cast(targets, dtypes.float64)
        size = old / raw.Max(old / new, 0)
        offsets = raw.Maximum(cast(raw.Floor((new - size) / 2), dtypes.int32), 0)
        scaled = resize(image, cast(size, dtypes.int32))
        return _box(scaled, [_plain(offsets[0]), _plain(offsets[1])], targets, pad=True)


def central_crop(image: Any, central_fraction: float) -> Tensor:
    """The middle of an image, with `central_fraction` of its height and of its width."""
    if not 0 < central_fraction <= 1:
        raise ValueError("central_fraction must be within (0, 1]")
    with name_scope(None, "central_crop", [image]):
        image = _image(image)
        sizes = _extent(image)
        exact = [size if isinstance(size, int) else cast(size, dtypes.float64) for size in sizes]
        margins = [_plain((size - size * central_fraction) / 2) for size in exact]
        return _box(image, margins, [size - 2 * margin for size, margin in zip(sizes, margins)], pad=False)


def _flip(image: Any, axis: int, label: str) -> Tensor:
    with name_scope(None, label, [image]):
        image = _image(image)
        return raw.ReverseV2(image, [image.rank + axis])


def flip_up_down(image: TensorInput) -> Tensor:
    """An image or a batch, mirrored top to bottom. Unlike in TensorFlow, a batch's rank must be known."""
    return _flip(image, -3, "flip_up_down")


def flip_left_right(image: TensorInput) -> Tensor:
    """An image or a batch, mirrored left to right. Unlike in TensorFlow, a batch's rank must be known."""
    return _flip(image, -2, "flip_left_right")


def _random_flip(image: Any, seed: int | None = None, *, axis: int, label: str) -> Tensor:
    with name_scope(None, label, [image]):
        image = _image(image)
        if image.rank == 3:
            flips = random.random_uniform([], seed=seed) < 0.5
        else:
            flips = random.random_uniform(raw.Shape(image)[:1], seed=seed) > 0.5
        return raw.Select(flips, raw.ReverseV2(image, [image.rank + axis]), image)


def random_flip_up_down(image: TensorInput, seed: int | None = None) -> Tensor:
    """Each image mirrored top to bottom with probability one half.

    Unlike in TensorFlow, a batch's rank must be known.
    """
    return _random_flip(image, seed, axis=-3, label="random_flip_up_down")


def random_flip_left_right(image: TensorInput, seed: int | None = None) -> Tensor:
    """Each image mirrored left to right with probability one half.

    Unlike in TensorFlow, a batch's rank must be known.
    """
    return _random_flip(image, seed, axis=-2, label="random_flip_left_right")


def transpose(image: Any, name: str | None = None) -> Tensor:
    """An image, or a batch of them, with height and width exchanged."""
    with name_scope(name, "transpose", [image]):
        image = _image(image)
        return raw.Transpose(image, [1, 0, 2] if image.rank == 3 else [0, 2, 1, 3])


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """`image` turned counter-clockwise by `k` quarters."""
    with name_scope(name, "rot90", [image, k]):
        image, k = _image(image), _plain(k) % 4
        turns: list[Callable[[], Tensor]] = [
            lambda: raw.Identity(image),
            lambda: transpose(flip_left_right(image)),
            lambda: flip_up_down(flip_left_right(image)),
            lambda: flip_left_right(transpose(image)),
        ]
        return turns[k]() if isinstance(k, int) else switch_case(k, turns)
