"""Reading, adding to and assigning a rectangular part of an array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims, static_entries
from eddyflow.ops.build import ones_like, raw, shape_of
from eddyflow.ops.core.variables import PartialUpdate
from eddyflow.ops.sizes import as_sizes, unknown_sizes
from eddyflow.ops.sparse_gradients import PartialGradient

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_ATTRS = "Index: index; " + "; ".join(f"{mask}: int = 0" for mask in MASKS)
_BOUNDS = "begin: Index, end: Index, strides: Index"
_UNKNOWN = object()  # None already means an open end.


def decode_index(
    attrs: Mapping[str, Any], begin: Sequence[Any], end: Sequence[Any], strides: Sequence[Any]
) -> tuple[Any, ...]:
    """The Python index that a strided slice stands for. The entries pass through untouched, whatever they are."""
    if not len(begin) == len(end) == len(strides):
        raise ValueError(f"begin, end and strides must have one length, not {len(begin)}, {len(end)}, {len(strides)}")
    open_begin, open_end, ellipsis, new_axis, shrink = [attrs[mask] for mask in MASKS]
    index: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(begin, end, strides)):
        bit = 1 << position
        if ellipsis & bit:
            index.append(...)
        elif new_axis & bit:
            index.append(None)
        elif shrink & bit:
            index.append(start)
        else:
            index.append(slice(None if open_begin & bit else start, None if open_end & bit else stop, step))
    return tuple(index)


def masks_of(op: Operation) -> dict[str, int]:
    return {mask: op.attrs[mask] for mask in MASKS}


def _part(array: Value, op: Operation, begin: Value, end: Value, strides: Value) -> Value:
    """A view of the slice, even if it is a single element."""
    index = decode_index(op.attrs, begin.tolist(), end.tolist(), strides.tolist())
    return array[index if ... in index else (*index, ...)]


def _sliced_dims(dims: Dims, op: Operation) -> Dims:
    """The shape of the slice that inputs 1 to 3 describe."""
    bounds: list[Any] = [static_entries(tensor) for tensor in op.inputs[1:4]]
    for tensor in op.inputs[1:4]:
        shapes.with_rank(tensor.dims, 1)
    if dims is None or None in bounds:
        return None
    index = list(decode_index(op.attrs, *([_UNKNOWN if each is None else each for each in bound] for bound in bounds)))
    if index.count(...) > 1:
        raise ValueError("An index can have only one ellipsis")
    spare = len(dims) - sum(entry is not None and entry is not ... for entry in index)
    if spare < 0:
        raise ValueError(f"Index out of range: the input has only {len(dims)} dimensions")
    gap = index.index(...) if ... in index else len(index)
    index[gap : gap + 1] = [slice(None)] * spare
    sizes, result = iter(dims), []
    for entry in index:
        size = 1 if entry is None else next(sizes)
        if entry is None or isinstance(entry, slice):
            result.append(1 if entry is None else _slice_length(entry, size))
        elif entry is not _UNKNOWN and size is not None and not -size <= entry < size:
            raise ValueError(f"Slice index {entry} is out of bounds for a dimension of size {size}")
    return tuple(result)


def _slice_length(entry: slice, size: int | None) -> int | None:
    if entry.step == 0:
        raise ValueError("Strides must not be zero")
    return None if size is None or _UNKNOWN in (entry.start, entry.stop, entry.step) else len(range(size)[entry])


def _check_fits(part: Value, value: Value) -> None:
    if part.shape != value.shape:
        raise ValueError(f"The slice has shape {part.shape}, but the value has shape {value.shape}")


@register
class StridedSlice(Op):
    is_slice = True
    signature = f"input: T, {_BOUNDS} -> output: T"
    attrs = _ATTRS

    def shape(self, op: Operation) -> Dims:
        return _sliced_dims(op.inputs[0].dims, op)

    def created(self, op: Operation) -> None:
        if None in (static_entries(op.inputs[3]) or ()):
            op.outputs[0].dims = None  # With a stride that is not known, TensorFlow shows users no rank.

    def kernel(self, op: Operation, value: Value, *bounds: Value) -> Value:
        return _part(value, op, *bounds)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        added = PartialGradient(lambda total: raw.StridedSliceAdd(total, *op.inputs[1:], grad, **masks_of(op)))
        return added, None, None, None


@register
class StridedSliceAdd(Op):
    """Ours: `input` with `value` added into a slice. Native code does it in place, at the cost of the slice."""

    signature = f"input: T, {_BOUNDS}, value: T -> output: T"
    attrs = _ATTRS

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, array: Value, begin: Value, end: Value, strides: Value, value: Value) -> Value:
        result = array.copy()
        part = _part(result, op, begin, end, strides)
        _check_fits(part, value)
        part += value
        return result

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        part = raw.StridedSlice(grad, *op.inputs[1:4], **masks_of(op))
        part.set_shape(op.inputs[4].dims)
        return grad, None, None, None, part


@register
class StridedSliceGrad(StridedSliceAdd):
    signature = f"shape: Index, {_BOUNDS}, dy: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        return static_dims(op.inputs[0])

    def kernel(self, op: Operation, array: Value, begin: Value, end: Value, strides: Value, value: Value) -> Value:
        return super().kernel(op, np.zeros(as_sizes(array), value.dtype), begin, end, strides, value)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return None, *super().gradient(op, grad)[1:]


@register
class StridedSliceAssign(PartialUpdate):
    signature = f"ref: Ref(T), {_BOUNDS}, value: T -> output_ref: Ref(T)"
    attrs = _ATTRS

    def shapes(self, op: Operation) -> Sequence[Dims]:
        part, value = _sliced_dims(op.inputs[0].dims, op), op.inputs[4].dims
        if part is not None and value is not None:
            wanted = reversed((1,) * len(value) + part)
            if any(size not in (1, None) and goal not in (size, None) for size, goal in zip(reversed(value), wanted)):
                raise ValueError(
                    f"Cannot assign a value of shape {shapes.show(value)} to a slice of shape {shapes.show(part)}"
                )
        return super().shapes(op)

    def overwrite(self, op: Operation, old: Value, begin: Value, end: Value, strides: Value, value: Value) -> None:
        _part(old, op, begin, end, strides)[...] = value


@register
class ResourceStridedSliceAssign(StridedSliceAssign):
    signature = f"ref: Ref(T), {_BOUNDS}, value: T ->"


def _slice_size(whole: int | None, start: int | None, size: int | None) -> int | None:
    """The length of `size` elements from `start`, where -1 means the rest."""
    if (start or 0) < 0 or (size or 0) < -1 or (whole is not None and (start or 0) + max(size or 0, 0) > whole):
        raise ValueError(f"A slice of size {size} that begins at {start} does not fit a dimension of size {whole}")
    return size if size != -1 else None if whole is None or start is None else whole - start


@register
class Slice(Op):
    is_slice = True
    signature = "input: T, begin: Index, size: Index -> output: T"
    attrs = "Index: index"

    def shape(self, op: Operation) -> Dims:
        dims, begin, sizes = op.inputs[0].dims, static_entries(op.inputs[1]), static_entries(op.inputs[2])
        if sizes is None:
            return unknown_sizes(dims)
        dims, starts = shapes.with_rank(dims, len(sizes)), shapes.with_rank(begin, len(sizes))
        try:
            return tuple(map(_slice_size, dims, starts, sizes))
        except ValueError:
            return unknown_sizes(dims)  # TensorFlow reports this when the op runs.

    def kernel(self, op: Operation, value: Value, begin: Value, sizes: Value) -> Value:
        if not begin.shape == sizes.shape == (value.ndim,):
            raise ValueError(f"begin and size must be vectors of length {value.ndim}")
        starts = begin.tolist()
        lengths: Any = map(_slice_size, value.shape, starts, sizes.tolist())
        return value[(*(slice(start, start + length) for start, length in zip(starts, lengths)), ...)]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        begin = op.inputs[1]
        grad.set_shape(op.outputs[0].dims)
        bounds = begin, begin + shape_of(grad, begin.dtype.base_dtype), ones_like(begin)
        return PartialGradient(lambda total: raw.StridedSliceAdd(total, *bounds, grad)), None, None
