"""Mirrors, blocks and resized images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import F32, Shape, Size, Value, is_static
from eddyflow.compiler.lower import formulas
from eddyflow.compiler.lower.registry import checked_axis, checked_size, known_entries, result_dtype, rule
from eddyflow.compiler.lower.rules.gathering import gather
from eddyflow.compiler.lower.rules.shaping import flip, margins_from
from eddyflow.graph import Operation
from eddyflow.ops.media.image_resizing import Taps, transposed_taps

_MAX_TAPS = 8  # Up to this many taps are written out. More are summed by a loop.
_MIN_GATHERED_ROW = 16  # A roll of shorter rows is quicker as a copy of two long runs.


@rule("Roll")
def _roll(op: Operation, x: Value, shifts: Value, axes: Value) -> Any:
    last = x.rank - 1
    if shifts.const is None or axes.const is None or shifts.shape != axes.shape or not is_static(x.shape):
        return formulas.trace(op, [x, shifts, axes], [x.dtype])
    named = [checked_axis(axis, x.rank) for axis in axes.const.ravel().tolist()]
    # Inner axes go first, so that the rolls of a stencil share their copies.
    for axis, shift in sorted(zip(named, shifts.const.ravel().tolist()), reverse=True):
        size = x.shape[axis]
        kept = size - shift % max(size, 1)
        if views.count_of(x.shape[axis + 1 :]) < _MIN_GATHERED_ROW:
            x = arrays.concat([views.part(x, axis, kept, size - kept), views.part(x, axis, 0, kept)], axis)
        elif 0 < kept < size:
            x = views.view(
                x,
                x.shape,
                [
                    *views.whole(axis),
                    ((views.positions(x.shape, axis) + kept) % size, ()),
                    *views.whole(last - axis, axis + 1),
                ],
            )
    return x


def _mirror_edge(op: Operation, size: Size, before: Size, after: Size) -> int:
    """How many entries at each end are left out of the mirror image."""
    edge = int(op.attrs["mode"] == "REFLECT")
    check(
        maps.maximum(as_index(before), after) <= maps.maximum(as_index(size) - edge, 0),
        "Paddings of {} and {} are too large to mirror a dimension of size {}",
        before,
        after,
        size,
    )
    return edge


@rule("MirrorPad")
def _mirror_pad(op: Operation, x: Value, paddings: Value) -> Value:
    for axis, (size, (before, after)) in enumerate(zip(x.shape, margins_from(paddings, x.rank))):
        edge = _mirror_edge(op, size, before, after)
        x = arrays.concat(
            [views.part(x, axis, edge + before - 1, before, -1), x, views.part(x, axis, size - 1 - edge, after, -1)],
            axis,
        )
    return x


@rule("MirrorPadGrad")
def _mirror_pad_gradient(op: Operation, x: Value, paddings: Value) -> Value:
    for axis, (padded, (before, after)) in enumerate(zip(x.shape, margins_from(paddings, x.rank))):
        size = checked_size(padded - before - after)
        edge, folded = _mirror_edge(op, size, before, after), views.part(x, axis, before, size)
        for start, count, target in ((0, before, edge), (before + size, after, size - edge - after)):
            mirrored = flip(views.part(x, axis, start, count), [axis])
            folded = arrays.update(folded, mirrored, views.along(x.rank, axis, target), "add")
        x = folded
    return x


def _blocks(op: Operation, x: Value, inputs: tuple[Value, ...]) -> tuple[list[int], list[tuple[Size, Size]]]:
    block = [op.attrs["block_size"]] * 2 if len(inputs) == 1 else known_entries(inputs[0])
    if min(block, default=1) < 1 or x.rank <= len(block) or (len(inputs) > 1 and inputs[0].rank != 1):
        raise InvalidShapes("the block shape does not fit")
    return block, margins_from(inputs[-1], len(block))


def _divided(size: Size, divisor: int) -> Size:
    check(maps.equal(as_index(size) % divisor, 0), "A dimension of size {} is not divisible by {}", size, divisor)
    return as_size(size // divisor)


def _interleaved(block: list[int], rank: int) -> views.Addressing:
    """Where [*block, batch, *cells, *rest] lies in [batch, *spatial, *rest], which has this rank."""
    count = len(block)
    return [
        (0, [(count, 1)]),
        *((0, [(k, 1), (count + 1 + k, factor)]) for k, factor in enumerate(block)),
        *views.whole(rank - count - 1, 2 * count + 1),
    ]


@rule("SpaceToBatchND SpaceToBatch")
def _space_to_batch(op: Operation, x: Value, *inputs: Value) -> Value:
    block, margins = _blocks(op, x, inputs)
    batch, rest = x.shape[0], x.shape[len(block) + 1 :]
    x = arrays.pad(x, [(0, 0), *margins, *[(0, 0)] * len(rest)], constant(0, x.dtype))
    cells = list(map(_divided, x.shape[1:], block))
    split = views.view(x, (*block, batch, *cells, *rest), _interleaved(block, x.rank))
    return views.reshape(split, (batch * math.prod(block), *cells, *rest))


@rule("BatchToSpaceND BatchToSpace")
def _batch_to_space(op: Operation, x: Value, *inputs: Value) -> Value:
    block, crops = _blocks(op, x, inputs)
    batch, sizes = _divided(x.shape[0], math.prod(block)), [size * factor for size, factor in zip(x.shape[1:], block)]
    blank = arrays.empty(x.dtype, (batch, *sizes, *x.shape[len(block) + 1 :]))
    whole = arrays.update(blank, views.reshape(x, (*block, batch, *x.shape[1:])), _interleaved(block, x.rank))
    for axis, (size, (before, after)) in enumerate(zip(sizes, crops), 1):
        whole = views.part(whole, axis, before, checked_size(size - before - after, "A cropped dimension"))
    return whole


def _weighted(images: Value, taps: Taps, axis: int) -> Value:
    dtype = np.promote_types(images.dtype, F32)

    def products(indices: np.ndarray, weights: np.ndarray) -> Value:
        picked = maps.cast(gather(images, constant(indices.copy()), axis), dtype)
        return picked * views.spread(constant(weights.astype(dtype)), picked.shape, range(axis, axis + weights.ndim))

    if taps.indices.shape[1] > _MAX_TAPS:
        return arrays.reduce("add", products(*taps), [axis + 1])
    first, *others = map(products, taps.indices.T, taps.weights.T)
    return sum(others, first)


def _interpolated(images: Value, taps: Taps, axis: int) -> Value:
    low, high = (maps.cast(gather(images, constant(column.copy()), axis), F32) for column in taps.indices.T)
    return low + (high - low) * views.spread(constant(taps.weights[:, 1].copy()), low.shape, [axis])


def _picked(images: Value, taps: Taps, axis: int) -> Value:
    return gather(images, constant(taps.indices[:, 0].copy()), axis)


def _static_sizes(images: Value, sizes: Value | Shape) -> list[tuple[int, int]]:
    """For the height and the width: that of the images, and the other one. The taps are worked out from these."""
    wanted = tuple(known_entries(sizes)) if isinstance(sizes, Value) and sizes.rank == 1 else sizes
    if images.rank != 4 or not isinstance(wanted, tuple) or len(wanted) != 2:
        raise InvalidShapes("the shapes do not fit")
    given = images.shape[1:3]
    if not is_static(given) or not is_static(wanted) or min(*given, *wanted) <= 0:
        raise NotNative("the height or width is not static")
    return list(zip(given, wanted))


@rule("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
def _resize(op: Operation, images: Value, size: Value) -> Value:
    definition: Any = op.definition
    combine = {"ResizeBilinear": _interpolated, "ResizeNearestNeighbor": _picked}.get(op.type, _weighted)
    for axis, (old, new) in zip((2, 1), reversed(_static_sizes(images, size))):
        images = views.stored(combine(images, definition.taps(op, old, new), axis))
    return maps.cast(images, result_dtype(op))


@rule("ResizeBilinearGrad ResizeNearestNeighborGrad ResizeBicubicGrad")
def _resize_gradient(op: Operation, grads: Value, source: Value) -> Value:
    definition: Any = op.definition
    sizes = _static_sizes(grads, source if op.type == "ResizeNearestNeighborGrad" else source.shape[1:3])
    for axis, (new, old) in enumerate(sizes, 1):
        grads = _weighted(grads, transposed_taps(definition.taps(op, old, new), old), axis)
    return maps.cast(grads, result_dtype(op))
