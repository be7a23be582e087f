"""Reading and writing rectangular parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import Shape, Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import checked_size, entries, rule, scalar, shape_from
from eddyflow.graph import Operation
from eddyflow.ops.array.slicing import decode_index
from eddyflow.ops.core.lists import BAD_ROW


def _from_end(index: Size, size: Size) -> Value:
    index = as_index(index)
    return maps.select(index < 0, index + size, index)


def _range(entry: slice, size: Size) -> tuple[Size, Size, int]:
    """The start, length and step of a Python slice."""
    step = 1 if entry.step is None else entry.step
    if not isinstance(step, int) or step == 0:
        raise NotNative("a stride is not a constant")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, last = (low, high) if step > 0 else (high, low)
    start, stop = (
        default if given is None else flow.clamp(_from_end(given, size), low, high)
        for given, default in ((entry.start, first), (entry.stop, last))
    )
    distance = maps.maximum(stop - start if step > 0 else start - stop, 0)
    return start, as_size((distance + (abs(step) - 1)) // abs(step)), step


def locate(shape: Shape, index: Sequence[Any]) -> tuple[Shape, views.Addressing]:
    """The shape and the addressing of `x[index]`."""
    index = list(index)
    gaps = [at for at, entry in enumerate(index) if entry is ...]
    spare = len(shape) - sum(entry is not None and entry is not ... for entry in index)
    if spare < 0 or len(gaps) > 1:
        raise InvalidShapes("too many indices")
    gap = gaps[0] if gaps else len(index)
    index[gap : gap + 1] = [slice(None)] * spare
    sizes = iter(shape)
    result: list[Size] = []
    addressing: list[tuple[Any, Any]] = []
    for entry in index:
        if entry is None:
            result.append(1)
        elif isinstance(entry, slice):
            start, length, step = _range(entry, next(sizes))
            addressing.append((start, [(len(result), step)]))
            result.append(length)
        else:
            size = next(sizes)
            position = _from_end(entry, size)
            check((position >= 0) & (position < size), BAD_ROW, entry, size)
            addressing.append((position, ()))
    return tuple(result), addressing


def _located(op: Operation, x: Value, *bounds: Value) -> tuple[Shape, views.Addressing]:
    if len({each.shape for each in bounds}) > 1:
        raise InvalidShapes("begin, end and strides differ in length")
    return locate(x.shape, decode_index(op.attrs, *map(entries, bounds)))


@rule("StridedSlice")
def _strided_slice(op: Operation, x: Value, *bounds: Value) -> Value:
    return views.view(x, *_located(op, x, *bounds))


@rule("StridedSliceAdd StridedSliceGrad")
def _strided_slice_add(op: Operation, x: Value, begin: Value, end: Value, strides: Value, value: Value) -> Value:
    if op.type == "StridedSliceGrad":
        x = views.zeros(value.dtype, shape_from(x))
    shape, addressing = _located(op, x, begin, end, strides)
    return arrays.update(x, maps.same_shape(value, shape), addressing, "add")


@rule("StridedSliceAssign ResourceStridedSliceAssign")
def _strided_slice_assign(op: Operation, x: Value, begin: Value, end: Value, strides: Value, value: Value) -> Value:
    shape, addressing = _located(op, x, begin, end, strides)
    extra = max(value.rank - len(shape), 0)
    value = views.reshape(maps.same_shape(value, (1,) * extra + value.shape[extra:]), value.shape[extra:])
    return arrays.update(x, maps.broadcast_to(value, shape), addressing)


@rule("Slice")
def _slice(op: Operation, x: Value, begin: Value, sizes: Value) -> Value:
    if not begin.shape == sizes.shape == (x.rank,):
        raise NotNative("the lengths of begin and size are not known")
    starts, shape = [as_index(start) for start in entries(begin)], []
    for start, size, whole in zip(starts, entries(sizes), x.shape):
        length = maps.select(maps.equal(size, -1), whole - start, size)
        check(
            (start >= 0) & (start <= whole) & (length >= 0) & (length <= whole - start),
            "A slice of size {} that begins at {} does not fit a dimension of size {}",
            size,
            start,
            whole,
        )
        shape.append(checked_size(length))
    return views.view(x, tuple(shape), [(start, [(axis, 1)]) for axis, start in enumerate(starts)])


def _row_number(table: Value, index: Value) -> Value:
    if not table.shape:
        raise InvalidShapes("a scalar has no rows")
    return arrays.checked_indices(scalar(index), table.shape[0], BAD_ROW)


@rule("ReadRow")
def _read_row(op: Operation, table: Value, index: Value) -> Value:
    return views.row(table, _row_number(table, index))


@rule("AddRow")
def _add_row(op: Operation, table: Value, index: Value, row: Value) -> Value:
    return arrays.update_row(table, _row_number(table, index), maps.same_shape(row, table.shape[1:]), "add")
