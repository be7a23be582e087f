"""Ops that move elements in regular patterns: rolls, mirrors, blocks and patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_entries, static_value
from eddyflow.graph.definition import require
from eddyflow.ops.array.shaping import checked_paddings, padded_dims, reshape_like
from eddyflow.ops.build import raw, shape_of
from eddyflow.ops.nn import windows
from eddyflow.ops.sizes import replaced, shaped, times, unknown_sizes


@register
class Roll(Op):
    signature = "input: T, shift: Tshift, axis: Taxis -> output: T"
    attrs = "Tshift: index; Taxis: index"

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[1].dims, op.inputs[2].dims)
        return op.inputs[0].dims

    def formula(self, xp: Any, op: Operation, x: Any, shifts: Any, axes: Any) -> Any:
        require(xp, math.prod(shifts.shape) == math.prod(axes.shape), "shift and axis must have the same size")
        require(xp, (axes >= -x.ndim) & (axes < x.ndim), "An axis to roll is out of range")
        known = static_value(op.inputs[2])
        for axis in range(x.ndim) if known is None else sorted(set((known.ravel() % x.ndim).tolist())):
            shift = xp.sum(xp.where(axes % x.ndim == axis, shifts, xp.zeros_like(shifts)))
            x = xp.take(x, (xp.arange(x.shape[axis]) - shift) % x.shape[axis], axis=axis)
        return x

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.Roll(grad, -op.inputs[1], op.inputs[2]), None, None


@register
class ReverseSequence(Op):
    signature = "input: T, seq_lengths: Tlen -> output: T"
    attrs = "seq_dim: int; batch_dim: int = 0; Tlen: index = int64"

    def _axes(self, op: Operation, rank: int) -> list[int]:
        axes = [shapes.checked_axis(op.attrs[key], rank) for key in ("batch_dim", "seq_dim")]
        if axes[0] == axes[1]:
            raise ValueError("The batch axis and the sequence axis must differ")
        return axes

    def shape(self, op: Operation) -> Dims:
        dims, (count,) = op.inputs[0].dims, shapes.with_rank(op.inputs[1].dims, 1)
        if dims is None:
            return None
        batch = self._axes(op, len(dims))[0]
        return replaced(dims, batch, shapes.merge_size(dims[batch], count))

    def formula(self, xp: Any, op: Operation, x: Any, lengths: Any) -> Any:
        order = self._axes(op, x.ndim)
        order += [axis for axis in range(x.ndim) if axis not in order]
        moved = xp.transpose(x, order)
        batch, steps, *rest = moved.shape
        require(xp, lengths.shape[0] == batch, "seq_lengths must have one entry per member of the batch")
        require(xp, (lengths >= 0) & (lengths <= steps), "seq_lengths must lie between 0 and the sequence axis's size")
        step, ends = xp.arange(steps), lengths[:, None]
        sources = xp.where(step < ends, ends - 1 - step, step) + xp.arange(batch)[:, None] * steps
        picked = xp.take(moved.reshape((batch * steps, *rest)), sources, axis=0)
        return xp.transpose(picked, [order.index(axis) for axis in range(x.ndim)])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.ReverseSequence(grad, op.inputs[1], **op.attrs), None


def _mirrored(mode: str, size: int, before: int, after: int) -> Value:
    """For each position along a padded axis, the position that it repeats."""
    if max(before, after) > max(size - (mode == "REFLECT"), 0):
        raise ValueError(f"Paddings of {before} and {after} are too large to mirror a dimension of size {size}")
    return np.pad(np.arange(size), (before, after), mode.lower())  # type: ignore[call-overload]


@register
class MirrorPad(Op):
    signature = "input: T, paddings: Tpaddings -> output: T"
    attrs = "Tpaddings: index = int32; mode: string"
    sign, inverse = 1, "MirrorPadGrad"

    def shape(self, op: Operation) -> Dims:
        if op.attrs["mode"] not in ("REFLECT", "SYMMETRIC"):
            raise ValueError(f"mode must be REFLECT or SYMMETRIC, not {op.attrs['mode']}")
        return padded_dims(op.inputs[0].dims, op.inputs[1], self.sign)

    def kernel(self, op: Operation, value: Value, paddings: Value) -> Value:
        for axis, margins in enumerate(checked_paddings(paddings, value.ndim)):
            if any(margins):
                value = self.along(op.attrs["mode"], value, axis, *margins)
        return value

    def along(self, mode: str, value: Value, axis: int, before: int, after: int) -> Value:
        return value.take(_mirrored(mode, value.shape[axis], before, after), axis)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return getattr(raw, self.inverse)(grad, op.inputs[1], mode=op.attrs["mode"]), None


@register
class MirrorPadGrad(MirrorPad):
    sign, inverse = -1, "MirrorPad"

    def along(self, mode: str, value: Value, axis: int, before: int, after: int) -> Value:
        rows = np.moveaxis(value, axis, 0)
        end = len(rows) - after
        sources, folded = _mirrored(mode, end - before, before, after), rows[before:end].copy()
        folded[sources[:before]] += rows[:before]
        folded[sources[end:]] += rows[end:]
        return np.moveaxis(folded, 0, axis)


def _divided(size: int | None, divisor: int | None) -> int | None:
    if size is None or divisor is None:
        return None
    if divisor < 1 or size % divisor:
        raise ValueError(f"Dimension size must be evenly divisible by {divisor} but is {size}")
    return size // divisor


class BlockOp(Op):
    """Trades the two spatial axes of an image against its channels."""

    signature = "input: T -> output: T"
    attrs = "block_size: int; data_format: string = 'NHWC'"
    inverse = ""

    def resized(self, height: Any, width: Any, channels: Any, block: int) -> tuple[Any, Any, Any]:
        raise NotImplementedError

    def moved(self, xp: Any, x: Any, block: int) -> Any:
        raise NotImplementedError

    def shape(self, op: Operation) -> Dims:
        if op.attrs["block_size"] < 2 or op.attrs["data_format"] not in ("NHWC", "NCHW"):
            raise ValueError("block_size must be at least 2, and data_format NHWC or NCHW")
        batch, spatial, channels = windows.split_axes(op.attrs, shapes.with_rank(op.inputs[0].dims, 4))
        *spatial_sizes, channels = self.resized(spatial[0], spatial[1], channels, op.attrs["block_size"])
        return windows.join_axes(op.attrs, batch, spatial_sizes, channels)

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        if not windows.channels_first(op.attrs):
            return self.moved(xp, x, op.attrs["block_size"])
        return xp.transpose(self.moved(xp, xp.transpose(x, (0, 2, 3, 1)), op.attrs["block_size"]), (0, 3, 1, 2))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [getattr(raw, self.inverse)(grad, **op.attrs)]


@register
class SpaceToDepth(BlockOp):
    inverse = "DepthToSpace"

    def resized(self, height: Any, width: Any, channels: Any, block: int) -> tuple[Any, Any, Any]:
        return _divided(height, block), _divided(width, block), times(channels, block**2)

    def moved(self, xp: Any, x: Any, block: int) -> Any:
        batch, height, width, channels = x.shape
        cells = x.reshape((batch, height // block, block, width // block, block, channels))
        return xp.transpose(cells, (0, 1, 3, 2, 4, 5)).reshape(
            (batch, height // block, width // block, channels * block**2)
        )


@register
class DepthToSpace(BlockOp):
    inverse = "SpaceToDepth"

    def resized(self, height: Any, width: Any, channels: Any, block: int) -> tuple[Any, Any, Any]:
        return times(height, block), times(width, block), _divided(channels, block**2)

    def moved(self, xp: Any, x: Any, block: int) -> Any:
        batch, height, width, channels = x.shape
        cells = x.reshape((batch, height, width, block, block, channels // block**2))
        return xp.transpose(cells, (0, 1, 3, 2, 4, 5)).reshape(
            (batch, height * block, width * block, channels // block**2)
        )


class BatchBlocks(Op):
    """Trades spatial axes against the batch. The old forms have two such axes and one `block_size`."""

    def __init__(self, type: str, inverse: str, margins: str, old: bool) -> None:
        self.type, self.inverse = type, inverse
        kind = "Tidx" if old and margins == "crops" else f"T{margins}"
        self.signature = f"input: T, {'' if old else 'block_shape: Tblock_shape, '}{margins}: {kind} -> output: T"
        self.attrs = f"{kind}: index = int32; " + ("block_size: int" if old else "Tblock_shape: index = int32")

    def resized(self, batch: Any, spatial: Dims, block: Dims, margins: Tensor) -> Dims:
        raise NotImplementedError

    def moved(self, x: Value, block: list[int], margins: list[list[int]]) -> Value:
        raise NotImplementedError

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        block = (op.attrs["block_size"],) * 2 if len(op.inputs) == 2 else static_entries(op.inputs[1])
        if block is not None and any(size is not None and size < 1 for size in block):
            raise ValueError(f"The block shape {list(block)} must be positive")
        if dims is None or block is None:
            return unknown_sizes(dims)
        spatial, rest = dims[1 : len(block) + 1], dims[len(block) + 1 :]
        return self.resized(dims[0], spatial, tuple(block), op.inputs[-1]) + rest

    def kernel(self, op: Operation, x: Value, *inputs: Value) -> Value:
        block = [op.attrs["block_size"]] * 2 if len(inputs) == 1 else inputs[0].tolist()
        if min(block, default=1) < 1 or x.ndim <= len(block):
            raise ValueError(f"The block shape {block} must be positive and shorter than the input's {x.shape}")
        return self.moved(x, block, checked_paddings(inputs[-1], len(block)))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        size = {key: value for key, value in op.attrs.items() if key == "block_size"}
        return [getattr(raw, self.inverse)(grad, *op.inputs[1:], **size)] + [None] * (len(op.inputs) - 1)


class SpaceToBatch(BatchBlocks):
    def resized(self, batch: Any, spatial: Dims, block: Dims, margins: Tensor) -> Dims:
        return times(batch, shapes.element_count(block)), *map(_divided, padded_dims(spatial, margins), block)

    def moved(self, x: Value, block: list[int], margins: list[list[int]]) -> Value:
        count, rest = len(block), x.shape[len(block) + 1 :]
        x = np.pad(x, [[0, 0], *margins] + [[0, 0]] * len(rest))
        cells = list(map(_divided, x.shape[1:], block))
        split = x.reshape(len(x), *(size for pair in zip(cells, block) for size in pair), *rest)
        return np.moveaxis(split, range(2, 2 * count + 1, 2), range(count)).reshape(
            len(x) * math.prod(block), *cells, *rest
        )


class BatchToSpace(BatchBlocks):
    def resized(self, batch: Any, spatial: Dims, block: Dims, margins: Tensor) -> Dims:
        cropped = padded_dims(tuple(map(times, spatial, block)), margins, -1)
        if any((size or 0) < 0 for size in cropped):
            raise ValueError("The crops are larger than the result")
        return _divided(batch, shapes.element_count(block)), *cropped

    def moved(self, x: Value, block: list[int], margins: list[list[int]]) -> Value:
        count, batch = len(block), _divided(len(x), math.prod(block))
        sizes = [size * factor for size, factor in zip(x.shape[1:], block)]
        if any(sum(crop) > size for crop, size in zip(margins, sizes)):
            raise ValueError(f"The crops {margins} are larger than the sizes {sizes}")
        split = np.moveaxis(x.reshape(*block, batch, *x.shape[1:]), range(count), range(2, 2 * count + 1, 2))
        whole = split.reshape(batch, *sizes, *x.shape[count + 1 :])
        return whole[(slice(None), *(slice(before, size - after) for (before, after), size in zip(margins, sizes)))]


for _suffix in ("", "ND"):
    register(SpaceToBatch(f"SpaceToBatch{_suffix}", f"BatchToSpace{_suffix}", "paddings", old=not _suffix))
    register(BatchToSpace(f"BatchToSpace{_suffix}", f"SpaceToBatch{_suffix}", "crops", old=not _suffix))


@register
class ExtractImagePatches(Op):
    signature = "images: T -> patches: T"
    attrs = "T: real; ksizes: list(int); strides: list(int); rates: list(int); padding: string"
    rank = 4

    def shape(self, op: Operation) -> Dims:
        settings = {**op.attrs, "ksize": op.attrs["ksizes"]}
        windows.check_attrs(settings, self.rank - 2)
        batch, *spatial, channels = shapes.with_rank(op.inputs[0].dims, self.rank)
        return batch, *windows.output_dims(settings, spatial), times(channels, math.prod(op.attrs["ksizes"]))

    def kernel(self, op: Operation, x: Value) -> Value:
        shapes.with_rank(x.shape, self.rank)
        layout = windows.Windows(op.attrs, x.shape, op.attrs["ksizes"][1:-1])
        return layout.patches(x).reshape(len(x), *layout.output, x.shape[-1] * math.prod(op.attrs["ksizes"]))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        # Number the elements from 1, cut the same patches from the numbers, and sum by them. Padding gets 0.
        x, settings = op.inputs[0], {key: value for key, value in op.attrs.items() if key != "T"}
        end = raw.Size(x) + 1
        sources = getattr(raw, op.type)(shaped(raw.Reshape(raw.Range(1, end, 1), shape_of(x)), x.dims), **settings)
        return [reshape_like(raw.UnsortedSegmentSum(grad, sources, end)[1:], x)]


@register
class ExtractVolumePatches(ExtractImagePatches):
    signature = "input: T -> patches: T"
    attrs = "T: real; ksizes: list(int); strides: list(int); padding: string"
    rank = 5
