"""Shapes, and ops that rearrange, join and split."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import (
    I64,
    Array,
    Size,
    add_node,
    as_size,
    emit,
    items,
    product,
    shared_order,
    static,
    vector,
)
from eddyflow.exporting.onnx.rules.registry import known, known_axis, plain_rule, result_type, rule
from eddyflow.graph import Operation
from eddyflow.ops.sizes import times


@rule("Shape ShapeN")
def _shape(op: Operation, *inputs: Array) -> list[Array]:
    return [vector(x.shape, result_type(op)) for x in inputs]


@plain_rule("Size")
def _size(x: Array) -> Size:
    return x.size


@plain_rule("Rank")
def _rank(x: Array) -> int:
    return x.ndim


plain_rule("ZerosLike")(xp.zeros_like)
plain_rule("OnesLike")(xp.ones_like)


@plain_rule("Fill")
def _fill(shape: Array, value: Array) -> Array:
    return xp.full(items(shape), value.reshape(()))


@plain_rule("Reshape")
def _reshape(x: Array, shape: Array) -> Array:
    return x.reshape(items(shape))


@plain_rule("ExpandDims")
def _expand(x: Array, axis: Array) -> Array:
    return xp.expand_dims(x, known_axis(axis))


@rule("Squeeze")
def _squeeze(op: Operation, x: Array) -> Array:
    if not op.attrs["squeeze_dims"] and None in x.dims and op.outputs[0].rank is None:
        # An ONNX value has one rank, so this is the form that holds for every other size.
        warnings.warn(f"'{op.name}' ({op.where}) is exported as if no open size were 1. Give it `axis`.", stacklevel=2)
    return xp.squeeze(x, op.attrs["squeeze_dims"] or [axis for axis, size in enumerate(x.dims) if size == 1])


@plain_rule("Transpose ConjugateTranspose")
def _transpose(x: Array, order: Array) -> Array:
    return xp.transpose(x, known(order, "its order of axes").tolist())


@plain_rule("InvertPermutation")
def _invert(order: Array) -> Array:
    return xp.scatter(order, order, xp.arange(order.size, order.dtype))


@plain_rule("BroadcastTo")
def _broadcast(x: Array, shape: Array) -> Array:
    return xp.broadcast_to(x, items(shape))


def _aligned(shape: Array, rank: int) -> list[Size]:
    sizes = items(shape)
    return [*[1] * (rank - len(sizes)), *sizes]


@plain_rule("BroadcastArgs")
def _broadcast_shapes(a: Array, b: Array) -> Array:
    rank = max(len(items(a)), len(items(b)))
    return vector([xp.where(x == 1, y, x) for x, y in zip(_aligned(a, rank), _aligned(b, rank))])


@plain_rule("BroadcastGradientArgs")
def _broadcast_axes(a: Array, b: Array) -> list[Array]:
    rank = max(len(items(a)), len(items(b)))
    return [xp.flat(xp.nonzero(vector(_aligned(shape, rank)) == 1)) for shape in (a, b)]


@plain_rule("SumTo")
def _sum_to(x: Array, shape: Array) -> Array:
    sizes = _aligned(shape, x.ndim)
    x = xp.sum(x, [axis for axis, size in enumerate(sizes) if static(size) == 1 and x.dims[axis] != 1], keepdims=True)
    unsure = [axis for axis, size in enumerate(sizes) if static(size) is None and size is not x.size_at(axis)]
    if unsure:
        axes = xp.compress(vector([sizes[axis] for axis in unsure]) == 1, vector(unsure))
        dims = tuple(None if axis in unsure else size for axis, size in enumerate(x.dims))
        x = emit("ReduceSum", [x, axes], x.dtype, dims, keepdims=1, noop_with_empty_axes=1)
    return xp.squeeze(x, range(x.ndim - len(items(shape))))


@rule("Pack")
def _pack(op: Operation, *parts: Array) -> Array:
    return xp.stack(parts, op.attrs["axis"])


@rule("Unpack")
def _unpack(op: Operation, x: Array) -> list[Array]:
    axis, count = op.attrs["axis"], op.attrs["num"]
    if x.items is not None or x.ndim == 1:
        return [xp.take(x, at, axis) for at in range(count)]
    return [xp.squeeze(part, axis) for part in _cut(x, axis, [1] * count)]


@plain_rule("ConcatV2")
def _concat(*inputs: Array) -> Array:
    return xp.concatenate(inputs[:-1], known_axis(inputs[-1]))


@plain_rule("Concat")
def _old_concat(axis: Array, *parts: Array) -> Array:
    return _concat(*parts, axis)


@plain_rule("ConcatOffset")
def _offsets(axis: Array, *shapes: Array) -> list[Array]:
    along = known_axis(axis) % len(items(shapes[0]))
    starts = itertools.accumulate((items(shape)[along] for shape in shapes[:-1]), initial=0)
    return [vector([start if at == along else 0 for at in range(len(items(shapes[0])))]) for start in starts]


def _cut(x: Array, axis: int, sizes: Sequence[Size]) -> list[Array]:
    axis %= x.ndim
    if len(sizes) == 1 or x.items is not None or shared_order([x]) is not None:
        ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [x[(*[slice(None)] * axis, slice(*pair))] for pair in ends]
    types = [(x.dtype, (*x.dims[:axis], static(size), *x.dims[axis + 1 :])) for size in sizes]
    return add_node("Split", [x, vector(sizes)], types, axis=axis)


@rule("Split")
def _split(op: Operation, axis: Array, x: Array) -> list[Array]:
    count = op.attrs["num_split"]
    return _cut(x, known_axis(axis), [x.size_at(known_axis(axis)) // count] * count)


@plain_rule("SplitV")
def _split_unevenly(x: Array, sizes: Array, axis: Array) -> list[Array]:
    given = items(sizes)
    rest = x.size_at(known_axis(axis)) - sum(given) - 1
    return _cut(x, known_axis(axis), [_or_rest(size, rest) for size in given])


def _or_rest(size: Size, rest: Size) -> Size:
    """`rest` if the size is -1."""
    if isinstance(size, int):
        return rest if size == -1 else size
    return as_size(xp.where(size == -1, rest, size))


@plain_rule("Slice")
def _slice(x: Array, begin: Array, sizes: Array) -> Array:
    parts = []
    for axis, (start, size) in enumerate(zip(items(begin), items(sizes))):
        is_rest = static(size) == -1
        parts.append(slice(start, None if is_rest else start + _or_rest(size, x.size_at(axis))))
    return x[tuple(parts)]


@plain_rule("Tile")
def _tile(x: Array, multiples: Array) -> Array:
    counts = items(multiples)
    dims = tuple(map(times, x.dims, map(static, counts)))
    return emit("Tile", [x, vector(counts)], x.dtype, dims) if dims else x


def _pairs(paddings: Array) -> list[tuple[Size, Size]]:
    widths = items(paddings)
    return list(zip(widths[::2], widths[1::2]))


@plain_rule("Pad PadV2")
def _pad(x: Array, paddings: Array, value: Array | int = 0) -> Array:
    return xp.pad(x, _pairs(paddings), value)


def _mirrored(op: Operation, size: Size, before: Size, after: Size) -> Array:
    """The source of each entry along a padded axis."""
    repeats_edge = int(op.attrs["mode"] == "SYMMETRIC")
    places = xp.arange(size + before + after) - before
    places = xp.where(places < 0, -places - repeats_edge, places)
    return xp.where(places >= size, 2 * size - 2 + repeats_edge - places, places)


@rule("MirrorPad")
def _mirror_pad(op: Operation, x: Array, paddings: Array) -> Array:
    if op.attrs["mode"] == "REFLECT":
        return xp.pad(x, _pairs(paddings), mode="reflect")
    for axis, pair in enumerate(_pairs(paddings)):
        if tuple(map(static, pair)) != (0, 0):
            x = xp.take(x, _mirrored(op, x.size_at(axis), *pair), axis)
    return x


@rule("MirrorPadGrad")
def _mirror_pad_gradient(op: Operation, x: Array, paddings: Array) -> Array:
    for axis, (before, after) in enumerate(_pairs(paddings)):
        rows, size = xp.moveaxis(x, axis, 0), x.size_at(axis) - before - after
        total = xp.scatter(xp.zeros([size, *rows.shape[1:]], x.dtype), _mirrored(op, size, before, after), rows, "add")
        x = xp.moveaxis(total, 0, axis)
    return x


@rule("ReverseV2 Reverse")
def _reverse(op: Operation, x: Array, axes: Array) -> Array:
    given = known(axes, "its axes")
    chosen = np.flatnonzero(given) if op.type == "Reverse" else given.ravel() % max(x.ndim, 1)
    return x[tuple(slice(None, None, -1 if axis in chosen else 1) for axis in range(x.ndim))]


@rule("ReverseSequence")
def _reverse_sequence(op: Operation, x: Array, lengths: Array) -> Array:
    batch, time = op.attrs["batch_dim"] % x.ndim, op.attrs["seq_dim"] % x.ndim
    first = sorted([batch, time])
    order = [*first, *(axis for axis in range(x.ndim) if axis not in first)]
    moved, attrs = xp.transpose(x, order), {"batch_axis": first.index(batch), "time_axis": first.index(time)}
    # A length of 1 reverses as little as one of 0, for which ONNX Runtime writes nothing.
    counts = xp.minimum(xp.maximum(xp.asarray(lengths, I64), 1), x.size_at(time))
    return xp.transpose(
        emit("ReverseSequence", [moved, counts], x.dtype, moved.dims, **attrs), np.argsort(order).tolist()
    )


def _block_and_pairs(op: Operation, inputs: Sequence[Array]) -> tuple[list[int], list[tuple[Size, Size]]]:
    block = known(inputs[0], "its block shape").tolist() if len(inputs) == 2 else [op.attrs["block_size"]] * 2
    return block, _pairs(inputs[-1])


@rule("SpaceToBatch SpaceToBatchND")
def _space_to_batch(op: Operation, x: Array, *inputs: Array) -> Array:
    block, pairs = _block_and_pairs(op, inputs)
    count = len(block)
    x = xp.pad(x, [(0, 0), *pairs, *[(0, 0)] * (x.ndim - count - 1)])
    batch, outer, rest = x.size_at(0), [size // step for size, step in zip(x.shape[1:], block)], x.shape[count + 1 :]
    split = x.reshape([batch, *itertools.chain(*zip(outer, block)), *rest])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, split.ndim)]
    return xp.transpose(split, order).reshape([batch * product(block), *outer, *rest])


@rule("BatchToSpace BatchToSpaceND")
def _batch_to_space(op: Operation, x: Array, *inputs: Array) -> Array:
    block, pairs = _block_and_pairs(op, inputs)
    count, batch = len(block), x.size_at(0) // product(block)
    split = x.reshape([*block, batch, *x.shape[1:]])
    order = [count, *itertools.chain(*((count + 1 + at, at) for at in range(count))), *range(2 * count + 1, split.ndim)]
    sizes = [size * step for size, step in zip(x.shape[1:], block)]
    whole = xp.transpose(split, order).reshape([batch, *sizes, *x.shape[count + 1 :]])
    return whole[(slice(None), *(slice(before, size - after) for size, (before, after) in zip(sizes, pairs)))]


@plain_rule("UnravelIndex")
def _unravel(indices: Array, shape: Array) -> Array:
    sizes = items(shape)
    return xp.stack([indices // product(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)])
