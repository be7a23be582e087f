"""Lists of tensors: the type behind TensorArray and behind a gradient's tapes. All of these ops are ours.

Lists are values, and their gradients are lists in which a hole means zero. So the gradient of each op
here is built from the others, to any order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Element, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.build import constant, raw, shape_of, zeros_like
from eddyflow.ops.core.control import LoopBuilder
from eddyflow.ops.core.list_value import ListValue
from eddyflow.ops.sparse_gradients import PartialGradient

# Native code reports the same faults in the same words.
NEGATIVE_SIZE = "A TensorArray's size must not be negative, but is {}"
BAD_READ = "Tried to read from index {} of a TensorArray of size {}"
BAD_WRITE = "Tried to write to index {} of a TensorArray of size {} that cannot grow (see dynamic_size)"
WRITTEN_TWICE = "Could not write to TensorArray index {} because it has already been written to"
UNWRITTEN = "Could not read from TensorArray index {} because it has not yet been written to"
READ_TWICE = "Could not read TensorArray index {} twice; set clear_after_read=False to allow it"
RAGGED = "The items of a TensorArray must all have one shape to be joined, but item {} differs"
BAD_ROW = "Index {} is out of bounds for a dimension of size {}"


def element_of(tensor: Tensor) -> Element:
    return Element(tensor.dtype.base_dtype, tensor.dims, tensor.element)


def get(items: Tensor, index: Any, **options: Any) -> Tensor:
    return raw.ListGet(items, index, dtype=items.element.dtype, **options)


def get_or_zeros(items: Tensor, index: Any, like: Tensor) -> Tensor:
    """Item `index` of a gradient list, whose forward item was `like`."""
    shape = constant(np.zeros(0, np.int32)) if like.element is not None else shape_of(like)
    item = raw.ListGetOrZeros(items, index, shape, dtype=like.dtype)
    item.dims, item.element = like.dims, like.element
    return item


def stack(items: Tensor, length: int | None = None) -> Tensor:
    """`length` is the list's size, where the caller knows it."""
    stacked = raw.ListStack(items, dtype=items.element.dtype)
    stacked.dims = stacked.dims and (length, *stacked.dims[1:])
    return stacked


def _from_rows(rows: Tensor) -> Tensor:
    element = Element(rows.dtype.base_dtype, None if rows.dims is None else rows.dims[1:])
    return raw.ListUnstack(raw.ListNew(0, element=element, growable=True), rows)


def _zeros(op: Operation, shape: Any) -> Value:
    dtype = op.outputs[0].dtype.numpy
    return np.full(shape, b"" if dtype.kind == "O" else 0, dtype)


def _item_shape(items: ListValue, dims: Dims) -> Any:
    """The shape to give a hole: that of the other items, or the static one."""
    for item in items.items().values():
        return dims if shapes.is_known(dims) else item.shape
    return dims if shapes.is_known(dims) else None


def _sum(a: Value, b: Value) -> Value:
    if a is None or not isinstance(a, ListValue):
        return b if a is None else np.asarray(a + b)
    for index, item in list(b.items().items()):
        a = a.with_item(index, _sum(a.items().get(index), item))
    return a


class MakesList(Op):
    """An op whose output is a list like its first input."""

    def shape(self, op: Operation) -> Dims:
        return ()

    def created(self, op: Operation) -> None:
        op.outputs[0].element = op.inputs[0].element


@register
class ListNew(MakesList):
    signature = "size: int32 -> list: variant"
    attrs = "element: object; growable: bool = False"
    differentiable = False

    def created(self, op: Operation) -> None:
        op.outputs[0].element = op.attrs["element"]

    def kernel(self, op: Operation, size: Value) -> Value:
        if size < 0:
            raise ValueError(NEGATIVE_SIZE.format(size))
        return ListValue(int(size), op.attrs["growable"])


@register
class ListSize(Op):
    signature = "list: variant -> size: int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def kernel(self, op: Operation, items: ListValue) -> Value:
        return items.size


def _with_new_item(items: ListValue, index: int, value: Value) -> ListValue:
    if index < 0 or (index >= items.size and not items.growable):
        raise ValueError(BAD_WRITE.format(index, items.size))
    if index in items.items():
        raise ValueError(WRITTEN_TWICE.format(index))
    return items.with_item(index, value)


@register
class ListSet(MakesList):
    """Fills a hole."""

    moves_item = True
    signature = "list: variant, index: int32, item: T -> output: variant"

    def kernel(self, op: Operation, items: ListValue, index: Value, item: Value) -> Value:
        return _with_new_item(items, int(index), item)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        # What `grad` holds at the index can stay: only this op could fill that hole.
        return grad, None, get_or_zeros(grad, op.inputs[1], op.inputs[2])


@register
class ListAdd(MakesList):
    """Adds to an item of a gradient list, which grows as needed."""

    signature = ListSet.signature
    gradient = ListSet.gradient

    def kernel(self, op: Operation, items: ListValue, index: Value, item: Value) -> Value:
        return items.with_item(int(index), _sum(items.items().get(int(index)), item))


@register
class ListMerge(MakesList):
    """The sum of two gradient lists."""

    signature = "a: variant, b: variant -> sum: variant"

    def kernel(self, op: Operation, a: ListValue, b: ListValue) -> Value:
        return _sum(a, b)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return grad, grad


@register
class ListGet(Op):
    """A hole reads as zeros, or fails with the message `missing`. `taped` promises that there is an item."""

    moves_item = True
    signature = "list: variant, index: int32 -> item: dtype"
    attrs = "missing: string = ''; taped: bool = False"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].element.dims

    def created(self, op: Operation) -> None:
        op.outputs[0].element = op.inputs[0].element.element

    def kernel(self, op: Operation, items: ListValue, index: Value) -> Value:
        item = items.items().get(int(index))
        if item is not None:
            return item
        if op.attrs["missing"]:
            raise ValueError(op.attrs["missing"])
        if not 0 <= index < items.size:
            raise ValueError(BAD_READ.format(index, items.size))
        if (shape := _item_shape(items, op.outputs[0].dims)) is None:
            raise ValueError(UNWRITTEN.format(index))
        return _zeros(op, shape)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        added = PartialGradient(lambda total: raw.ListAdd(total, op.inputs[1], grad))
        return [added] + [None] * (len(op.inputs) - 1)


@register
class ListGetOrZeros(Op):
    """An item of a gradient list."""

    signature = "list: variant, index: int32, shape: int32 -> item: dtype"
    gradient = ListGet.gradient

    def kernel(self, op: Operation, items: ListValue, index: Value, shape: Value) -> Value:
        item = items.items().get(int(index))
        if item is not None:
            return item
        return ListValue(0, True) if op.outputs[0].element is not None else _zeros(op, shape)


@register
class ListStack(Op):
    signature = "list: variant -> stacked: dtype"

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].element.dims
        return None if dims is None else (None, *dims)

    def kernel(self, op: Operation, items: ListValue) -> Value:
        dims = op.inputs[0].element.dims
        shape = _item_shape(items, dims)
        if shape is None and items.size:
            raise ValueError(UNWRITTEN.format(0))
        stacked = _zeros(op, (items.size, *(shape if shape is not None else [size or 0 for size in dims or ()])))
        for index, item in items.items().items():
            if item.shape != shape:
                raise ValueError(RAGGED.format(index))
            stacked[index, ...] = item
        return stacked

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [_from_rows(grad)]


@register
class ListToDense(Op):
    """The first items of a gradient list, as the rows of a tensor of the given shape."""

    signature = "list: variant, shape: int32 -> stacked: dtype"

    def shape(self, op: Operation) -> Dims:
        return static_dims(op.inputs[1])

    def kernel(self, op: Operation, items: ListValue, shape: Value) -> Value:
        stacked = _zeros(op, shape)
        for index, item in items.items().items():
            if index < len(stacked):
                stacked[index] = item
        return stacked

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return _from_rows(grad), None


@register
class ListUnstack(MakesList):
    """Fills the first holes with the rows of a tensor."""

    signature = "list: variant, rows: T -> output: variant"

    def kernel(self, op: Operation, items: ListValue, rows: Value) -> Value:
        if rows.ndim == 0:
            raise ValueError("A scalar cannot be unstacked")
        for index in range(len(rows)):
            items = _with_new_item(items, index, rows[index, ...])
        return items

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        rows = op.inputs[1]
        dense = raw.ListToDense(grad, shape_of(rows), dtype=rows.dtype)
        dense.set_shape(rows.dims)
        return grad, dense


@register
class ListConcat(Op):
    """The items joined on their first axis, and their lengths. `row_shape` is for a list with no items."""

    signature = "list: variant, row_shape: int32 -> joined: dtype, lengths: int32"
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = op.inputs[0].element.dims
        return dims and (None, *dims[1:]), (None,)

    def kernel(self, op: Operation, items: ListValue, row_shape: Value) -> Value:
        pieces, lengths = sorted(items.items().items()), np.zeros(items.size, np.int32)
        for index, item in pieces:
            if item.ndim == 0 or item.shape[1:] != pieces[0][1].shape[1:]:
                raise ValueError(RAGGED.format(index))
            lengths[index] = len(item)
        return np.concatenate([item for _, item in pieces]) if pieces else _zeros(op, (0, *row_shape)), lengths

    def gradient(self, op: Operation, grad: Tensor, unused: Any) -> Any:
        builder = LoopBuilder(op.graph, op.graph.unique_name("split"))
        lengths = op.outputs[1]
        pieces, start = builder.carry(zeros_like(op.inputs[0])), builder.carry(constant(0))
        with builder.test():
            more = builder.index < raw.Size(lengths)
        with builder.body():
            end = start + raw.ReadRow(lengths, builder.index)
            results = [raw.ListAdd(pieces, builder.index, grad[start:end]), end]
        return builder.finish(more, results)[0], None


@register
class ReadMarks(Op):
    """One byte per item of a TensorArray, for `clear_after_read`. The only tensor that an op changes in place."""

    is_bookkeeping = True
    signature = "size: int32 -> marks: uint8"
    effect = repeatable = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (None,)

    def kernel(self, op: Operation, size: Value) -> Value:
        return np.zeros(max(int(size), 0), np.uint8)


@register
class MarkRead(Op):
    is_bookkeeping = True
    signature = "marks: uint8, index: int32 ->"
    effect = repeatable = True
    differentiable = False

    def kernel(self, op: Operation, marks: Value, index: Value) -> None:
        if 0 <= index < len(marks):
            if marks[index]:
                raise ValueError(READ_TWICE.format(index))
            marks[index] = 1


def _checked_row(table: Value, index: Value) -> int:
    if not 0 <= index < len(table):
        raise ValueError(BAD_ROW.format(index, len(table)))
    return int(index)


@register
class ReadRow(Op):
    """`table[index]`. This op and AddRow are each other's gradient."""

    is_slice = True
    signature = "table: T, index: int32 -> row: T"

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        if dims == ():
            raise ValueError("A scalar has no rows")
        return dims and dims[1:]

    def kernel(self, op: Operation, table: Value, index: Value) -> Value:
        return table[_checked_row(table, index), ...]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return PartialGradient(lambda total: raw.AddRow(total, op.inputs[1], grad)), None


@register
class AddRow(Op):
    signature = "table: T, index: int32, row: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, table: Value, index: Value, row: Value) -> Value:
        table = table.copy()
        table[_checked_row(table, index)] += row
        return table

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return grad, None, raw.ReadRow(grad, op.inputs[1])
