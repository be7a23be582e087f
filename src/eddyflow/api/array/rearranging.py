"""Moving elements in regular patterns."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Tensor, dtypes, name_scope, shapes
from eddyflow.ops import convert, raw, zeros_like


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Shift elements along `axis`, bringing those that fall off one end back in at the other."""
    return raw.Roll(input, shift, axis, name=name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of batch entry `i`, and leave the rest in place."""
    return raw.ReverseSequence(
        input,
        seq_lengths,
        seq_dim=either("seq_axis", seq_axis, "seq_dim", seq_dim),
        batch_dim=either("batch_axis", batch_axis, "batch_dim", batch_dim),
        name=name,
    )


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The bytes of `input` read as another dtype. The last axis comes or goes if the two differ in width."""
    return raw.Bitcast(input, type=type, name=name)


def space_to_depth(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    """Gather each square block of pixels into the channels of one pixel."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    """Spread each pixel's channels over a square block of pixels."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """As `space_to_batch`, for blocks of any shape over any number of spatial axes."""
    return raw.SpaceToBatchND(input, block_shape, paddings, name=name)


def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """As `batch_to_space`, for blocks of any shape over any number of spatial axes."""
    return raw.BatchToSpaceND(input, block_shape, crops, name=name)


def space_to_batch(
    input: Any, paddings: Any, block_size: Any = None, name: str | None = None, block_shape: Any = None
) -> Tensor:
    """Pad images, and move each position within a square block of pixels to a batch entry of its own."""
    size = either("block_shape", block_shape, "block_size", block_size)
    return space_to_batch_nd(input, [size, size], paddings, name)


def batch_to_space(
    input: Any, crops: Any, block_size: Any = None, name: str | None = None, block_shape: Any = None
) -> Tensor:
    """Move batch entries of images back into square blocks of pixels, and crop the result."""
    size = either("block_shape", block_shape, "block_size", block_size)
    return batch_to_space_nd(input, [size, size], crops, name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Paddings that make each size a multiple of its block, and the crops that remove what was added for that."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes, block = convert(input_shape, dtypes.int32), convert(block_shape, dtypes.int32)
        shapes.merge(sizes.dims, shapes.with_rank(block.dims, 1))
        before = after = none = zeros_like(block)
        if base_paddings is not None:
            before, after = raw.Unpack(convert(base_paddings, dtypes.int32), num=2, axis=1)
        extra = -(sizes + before + after) % block
        return raw.Pack([before, after + extra], axis=1, name="paddings"), raw.Pack([none, extra], axis=1, name="crops")


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Each sliding window of a batch of images, flattened into the last axis."""
    return raw.ExtractImagePatches(
        images,
        ksizes=either("sizes", sizes, "ksizes", ksizes),
        strides=strides,
        rates=rates,
        padding=padding,
        name=name,
    )


def extract_volume_patches(input: Any, ksizes: Any, strides: Any, padding: str, name: str | None = None) -> Tensor:
    """Each sliding window of a batch of volumes, flattened into the last axis."""
    return raw.ExtractVolumePatches(input, ksizes=ksizes, strides=strides, padding=padding, name=name)
