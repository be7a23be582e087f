"""Ops that fill, reshape, reorder, join, split, repeat or pad an array without computing on its elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims, static_entries
from eddyflow.ops.build import cast, raw, shape_of, sum_to
from eddyflow.ops.sizes import as_sizes, replaced, shaped, size_along, static_int, times, total, unknown_sizes

_CHANNELS = 4  # The most that an image has.


def reshape_like(value: Tensor, x: Tensor) -> Tensor:
    return shaped(raw.Reshape(value, shape_of(x)), x.dims)


@register
class Fill(Op):
    signature = "dims: index_type, value: T -> output: T"
    attrs = "index_type: index = int32"

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[1].dims, 0)
        if (op.inputs[0].rank or 0) > 1 or any((size or 0) < 0 for size in static_entries(op.inputs[0]) or ()):
            raise ValueError("A shape must be a vector of sizes that are not negative")
        return static_dims(op.inputs[0])

    def kernel(self, op: Operation, dims: Value, value: Value) -> Value:
        return np.full(as_sizes(dims), value.reshape(()))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return None, sum_to(grad, op.inputs[1])


@register
class ZerosLike(Op):
    signature = "x: T -> y: T"
    differentiable = False
    element: Any = 0

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, x: Value) -> Value:
        return np.full_like(x, b"" if x.dtype == object else self.element)


@register
class OnesLike(ZerosLike):
    element = 1


class Reshaping(Op):
    """Keeps the elements of its first input in their order."""

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [reshape_like(grad, op.inputs[0])] + [None] * (len(op.inputs) - 1)


@register
class Reshape(Reshaping):
    signature = "tensor: T, shape: Tshape -> output: T"
    attrs = "Tshape: index = int32"

    def shape(self, op: Operation) -> Dims:
        sizes = static_entries(op.inputs[1])
        if sizes is None:
            return None
        if sizes.count(-1) > 1 or any((size or 0) < -1 for size in sizes) or (op.inputs[1].rank or 0) > 1:
            raise ValueError(f"A shape must be a vector in which at most one size is -1, but got {sizes}")
        dims = tuple(None if size == -1 else size for size in sizes)
        count, rest = shapes.element_count(op.inputs[0].dims), math.prod(size for size in dims if size is not None)
        if count is None or dims.count(None) > 1 or (None in dims and rest == 0):
            return dims
        if count % rest if None in dims else count != rest:
            raise ValueError(f"Cannot reshape {count} elements into the shape {sizes}")
        return tuple(count // rest if size is None else size for size in dims)

    def kernel(self, op: Operation, tensor: Value, shape: Value) -> Value:
        sizes = shape.ravel().tolist()
        if sizes and min(sizes) < -1:
            raise ValueError(f"Sizes must not be below -1, but got {sizes}")
        if 0 in sizes and sizes.count(-1) == 1:
            # Next to a zero, the missing size follows from the sizes that are not zero.
            missing = math.prod(filter(None, tensor.shape)) // -math.prod(filter(None, sizes))
            sizes[sizes.index(-1)] = missing
        try:
            return tensor.reshape(sizes)
        except ValueError:
            raise ValueError(
                f"Input to reshape is a tensor with {tensor.size} values, "
                f"which does not fit the requested shape {sizes}"
            ) from None


@register
class ExpandDims(Reshaping):
    signature = "input: T, dim: Tdim -> output: T"
    attrs = "Tdim: index = int32"

    def shape(self, op: Operation) -> Dims:
        dims, axis = op.inputs[0].dims, static_int(op.inputs[1])
        if dims is None or axis is None:
            return dims and (None,) * (len(dims) + 1) or None
        return _inserted(dims, axis, 1)

    def kernel(self, op: Operation, value: Value, axis: Value) -> Value:
        return value.reshape(_inserted(value.shape, axis.item(), 1))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        axis = static_int(op.inputs[1])
        return super().gradient(op, grad) if axis is None else (raw.Squeeze(grad, squeeze_dims=[axis]), None)


def _inserted(dims: Dims, axis: int, size: int) -> Dims:
    axis = shapes.checked_axis(axis, len(dims) + 1)
    return (*dims[:axis], size, *dims[axis:])


@register
class Squeeze(Reshaping):
    signature = "input: T -> output: T"
    attrs = "squeeze_dims: list(int) = []"

    def _squeezed(self, op: Operation, dims: Dims) -> Dims:
        if not op.attrs["squeeze_dims"]:
            return None if None in dims else tuple(size for size in dims if size != 1)
        axes = {shapes.checked_axis(axis, len(dims)) for axis in op.attrs["squeeze_dims"]}
        for axis in axes:
            if dims[axis] not in (1, None):
                raise ValueError(f"Can not squeeze dim[{axis}], expected a dimension of 1, got {dims[axis]}")
        return tuple(size for axis, size in enumerate(dims) if axis not in axes)

    def shape(self, op: Operation) -> Dims:
        return None if op.inputs[0].dims is None else self._squeezed(op, op.inputs[0].dims)

    def kernel(self, op: Operation, value: Value) -> Value:
        return value.reshape(self._squeezed(op, value.shape))


def _check_permutation(order: list[Any], rank: int) -> None:
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{order} is not a permutation of 0 to {rank - 1}")


@register
class Transpose(Op):
    signature = "x: T, perm: Tperm -> y: T"
    attrs = "Tperm: index = int32"

    def shape(self, op: Operation) -> Dims:
        dims, order = op.inputs[0].dims, static_entries(op.inputs[1])
        if order is None:
            return unknown_sizes(dims)
        dims = shapes.with_rank(dims, len(order))
        if None not in order:
            _check_permutation(order, len(dims))
        return tuple(None if axis is None else dims[axis] for axis in order)

    def kernel(self, op: Operation, x: Value, perm: Value) -> Value:
        order = perm.tolist()
        _check_permutation(order, x.ndim)
        return x.transpose(order)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        order: Any = static_entries(op.inputs[1])
        known = order is not None and None not in order
        inverse = np.argsort(order).astype(np.int32) if known else raw.InvertPermutation(op.inputs[1])
        return getattr(raw, op.type)(grad, inverse), None


@register
class ConjugateTranspose(Transpose):
    def kernel(self, op: Operation, x: Value, perm: Value) -> Value:
        moved = super().kernel(op, x, perm)
        return moved.conj() if moved.dtype.kind == "c" else moved


@register
class InvertPermutation(Op):
    signature = "x: T -> y: T"
    attrs = "T: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 1)

    def kernel(self, op: Operation, x: Value) -> Value:
        _check_permutation(x.tolist(), x.size)
        return np.argsort(x)


@register
class BroadcastTo(Op):
    signature = "input: T, shape: Tidx -> output: T"
    attrs = "Tidx: index = int32"

    def shape(self, op: Operation) -> Dims:
        given, wanted = op.inputs[0].dims, static_dims(op.inputs[1])
        if given is None or wanted is None:
            return wanted
        if len(given) > len(wanted):
            raise ValueError(f"Cannot broadcast shape {shapes.show(given)} to {shapes.show(wanted)}")
        fixed = (None,) * (len(wanted) - len(given)) + tuple(None if size == 1 else size for size in given)
        return shapes.merge(fixed, wanted)

    def kernel(self, op: Operation, value: Value, shape: Value) -> Value:
        return np.broadcast_to(value, as_sizes(shape))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return sum_to(grad, op.inputs[0]), None


@register
class Pack(Op):
    signature = "values: N*T -> output: T"
    attrs = "axis: int = 0"

    def shape(self, op: Operation) -> Dims:
        dims = reduce(shapes.merge, [tensor.dims for tensor in op.inputs])
        return None if dims is None else _inserted(dims, op.attrs["axis"], len(op.inputs))

    def kernel(self, op: Operation, *values: Value) -> Value:
        return np.stack(values, op.attrs["axis"])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.Unpack(grad, num=len(op.inputs), axis=op.attrs["axis"])


@register
class Unpack(Op):
    signature = "value: T -> output: num*T"
    attrs = "axis: int = 0"

    def _part(self, op: Operation, dims: Dims) -> Dims:
        part = replaced(dims, op.attrs["axis"])
        if dims is not None:
            shapes.merge_size(dims[op.attrs["axis"]], op.attrs["num"])
        return part

    def shape(self, op: Operation) -> Dims:
        return self._part(op, op.inputs[0].dims)

    def kernel(self, op: Operation, value: Value) -> Value:
        self._part(op, value.shape)
        rows = np.moveaxis(value, op.attrs["axis"], 0) if op.attrs["axis"] else value
        return [rows[position, ...] for position in range(len(rows))]

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        return [raw.Pack(grads, axis=op.attrs["axis"])]


@register
class ConcatV2(Op):
    signature = "values: N*T, axis: Tidx -> output: T"
    attrs = "Tidx: index = int32"
    parts, axis = slice(-1), -1  # Where they are among the inputs.

    def shape(self, op: Operation) -> Dims:
        parts, axis = [tensor.dims for tensor in op.inputs[self.parts]], static_int(op.inputs[self.axis])
        if () in parts:
            raise ValueError("Can't concatenate scalars (use tf.stack instead)")
        if axis is None:
            return reduce(shapes.merge, map(unknown_sizes, parts))
        common = reduce(shapes.merge, [replaced(dims, axis, None) for dims in parts])
        return replaced(common, axis, total(None if dims is None else dims[axis] for dims in parts))

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return np.concatenate(inputs[self.parts], inputs[self.axis].item())

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        parts, axis = op.inputs[self.parts], static_int(op.inputs[self.axis])
        along = cast(op.inputs[self.axis], "int32") if axis is None else axis
        pieces = raw.SplitV(grad, [size_along(part, along) for part in parts], along, num_split=len(parts))
        grads: list[Any] = [None] * len(op.inputs)
        grads[self.parts] = [shaped(piece, part.dims) for piece, part in zip(pieces, parts)]
        return grads


@register
class Concat(ConcatV2):
    signature = "concat_dim: int32, values: N*T -> output: T"
    attrs = ""
    parts, axis = slice(1, None), 0


def _cut(value: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    before = (slice(None),) * axis
    return [value[(*before, slice(*ends))] for ends in pairwise(accumulate(sizes, initial=0))]


def _joined(grads: Sequence[Tensor], axis: Tensor) -> Tensor:
    known = static_int(axis)
    return grads[0] if len(grads) == 1 else raw.ConcatV2(grads, axis if known is None else known)


@register
class Split(Op):
    signature = "split_dim: int32, value: T -> output: num_split*T"

    def _share(self, op: Operation, size: Any) -> Any:
        count = op.attrs["num_split"]
        if count < 1 or (size or 0) % count:
            raise ValueError(f"Dimension size must be evenly divisible by {count} but is {size}")
        return size and size // count

    def shape(self, op: Operation) -> Dims:
        axis, dims = static_int(op.inputs[0]), op.inputs[1].dims
        if axis is None or dims is None:
            return unknown_sizes(dims)
        return replaced(dims, axis, self._share(op, dims[shapes.checked_axis(axis, len(dims))]))

    def kernel(self, op: Operation, axis: Value, value: Value) -> Value:
        axis = shapes.checked_axis(axis.item(), value.ndim)
        return _cut(value, axis, [self._share(op, value.shape[axis])] * op.attrs["num_split"])

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        return None, _joined(grads, op.inputs[0])


@register
class SplitV(Op):
    signature = "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split*T"
    attrs = "Tlen: index = int64"

    def _sizes(self, op: Operation, sizes: list[Any], whole: int | None) -> list[Any]:
        """`sizes` with the rest of `whole` in place of a -1."""
        if len(sizes) != op.attrs["num_split"] or sizes.count(-1) > 1:
            raise ValueError(f"Expected {op.attrs['num_split']} sizes with at most one -1, but got {sizes}")
        given = total(size for size in sizes if size != -1)
        rest = None if given is None or whole is None else whole - given
        found = [rest if size == -1 else size for size in sizes]
        if any((size or 0) < 0 for size in found) or (rest and -1 not in sizes):
            raise ValueError(f"A dimension of size {whole} cannot be split into the sizes {sizes}")
        return found

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims, axis, count = op.inputs[0].dims, static_int(op.inputs[2]), op.attrs["num_split"]
        if axis is None or dims is None:
            return [unknown_sizes(dims)] * count
        whole = dims[shapes.checked_axis(axis, len(dims))]
        sizes = self._sizes(op, static_entries(op.inputs[1]) or [None] * count, whole)
        return [replaced(dims, axis, size) for size in sizes]

    def kernel(self, op: Operation, value: Value, sizes: Value, axis: Value) -> Value:
        axis = shapes.checked_axis(axis.item(), value.ndim)
        return _cut(value, axis, self._sizes(op, sizes.tolist(), value.shape[axis]))

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        return _joined(grads, op.inputs[2]), None, None


@register
class Tile(Op):
    signature = "input: T, multiples: Tmultiples -> output: T"
    attrs = "Tmultiples: index = int32"

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[1].dims, 1)
        dims, counts = op.inputs[0].dims, static_dims(op.inputs[1])
        if counts is None:
            return unknown_sizes(dims)
        return tuple(map(times, shapes.with_rank(dims, len(counts)), counts))

    def kernel(self, op: Operation, value: Value, multiples: Value) -> Value:
        shapes.with_rank(value.shape, multiples.size)
        # In one allocation: np.tile goes axis by axis, and may fill memory before it finds the result too large.
        pairs = list(zip(as_sizes(multiples), value.shape))
        spread = value.reshape([size for _, own in pairs for size in (1, own)])
        repeated = np.broadcast_to(spread, [size for pair in pairs for size in pair])
        return repeated.reshape([int(count) * own for count, own in pairs])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, multiples = op.inputs
        interleaved = raw.Reshape(raw.Pack([multiples, shape_of(x, multiples.dtype.base_dtype)], axis=1), [-1])
        rank = op.outputs[0].rank
        copies = raw.Range(0, raw.Size(interleaved), 2) if rank is None else list(range(0, 2 * rank, 2))
        return shaped(raw.Sum(raw.Reshape(grad, interleaved), copies), x.dims), None


def padded_dims(dims: Dims, paddings: Tensor, sign: int = 1) -> Dims:
    rows = shapes.merge(paddings.dims, (None if dims is None else len(dims), 2))[0]
    if rows is None:
        return None
    margins: Any = static_entries(paddings) or [None] * (2 * rows)
    if any((margin or 0) < 0 for margin in margins):
        raise ValueError("Paddings must not be negative")
    return tuple(
        total([size, times(sign, total(margins[2 * axis : 2 * axis + 2]))])
        for axis, size in enumerate(shapes.with_rank(dims, rows))
    )


def checked_paddings(paddings: Value, rank: int) -> list[list[int]]:
    if paddings.shape != (rank, 2) or (paddings < 0).any():
        raise ValueError(f"Paddings must be {rank} pairs that are not negative, but got {paddings.tolist()}")
    return paddings.tolist()


@register
class Pad(Op):
    signature = "input: T, paddings: Tpaddings -> output: T"
    attrs = "Tpaddings: index = int32"

    def shape(self, op: Operation) -> Dims:
        return padded_dims(op.inputs[0].dims, op.inputs[1])

    def kernel(self, op: Operation, value: Value, paddings: Value, *filler: Value) -> Value:
        margins = list(zip(checked_paddings(paddings, value.ndim), value.shape))
        element = filler[0].reshape(()) if filler else b"" if value.dtype == object else 0
        result: Value = np.full([before + size + after for (before, after), size in margins], element, value.dtype)
        result[(*(slice(before, before + size) for (before, _), size in margins), ...)] = value
        return result

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, paddings = op.inputs[:2]
        inner = raw.Slice(grad, paddings[:, 0], shape_of(x, paddings.dtype.base_dtype))
        return [shaped(inner, x.dims), None] + [None] * (len(op.inputs) - 2)


@register
class PadV2(Pad):
    signature = "input: T, paddings: Tpaddings, constant_values: T -> output: T"


@register
class ReverseV2(Op):
    signature = "tensor: T, axis: Tidx -> output: T"
    attrs = "Tidx: index = int32"

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        shapes.with_rank(op.inputs[1].dims, 1)
        if dims is not None:
            for axis in static_entries(op.inputs[1]) or ():
                shapes.checked_axis(axis or 0, len(dims))
        return dims

    def kernel(self, op: Operation, tensor: Value, axes: Value) -> Value:
        flipped = np.flip(tensor, tuple(axes.tolist()))
        is_mirror = tensor.ndim > 2 and axes.tolist() in ([-2], [tensor.ndim - 2]) and tensor.shape[-1] <= _CHANNELS
        # Every later pass over a view with such short runs would be several times as slow as this one copy.
        return tensor.take(np.arange(tensor.shape[-2])[::-1], -2) if is_mirror else flipped

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return getattr(raw, op.type)(grad, op.inputs[1]), None


@register
class Reverse(ReverseV2):
    """The old form, with one flag per axis."""

    signature = "tensor: T, dims: bool -> output: T"
    attrs = ""

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, tensor: Value, axes: Value) -> Value:
        shapes.with_rank(tensor.shape, axes.size)
        return super().kernel(op, tensor, np.flatnonzero(axes))
