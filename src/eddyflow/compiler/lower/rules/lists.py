"""TensorArrays, tapes and their gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, placed
from eddyflow.compiler.ir.nodes import Empty, Mark
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import BOOL, I32, U8, Shape, Size, Value, is_static
from eddyflow.compiler.lower import flatten, flow, tensor_lists
from eddyflow.compiler.lower.flatten import OBJECT, ListStructure, TensorList, structure_of
from eddyflow.compiler.lower.registry import checked_size, from_size, result_dtype, rule, scalar, shape_from
from eddyflow.graph import Operation, shapes
from eddyflow.ops.core import lists


def _index(index: Value) -> Value:
    if flatten.is_object(index):
        raise NotNative("an index has an unknown rank")
    return as_index(maps.to_size(scalar(index)))


def _numeric(tensor_list: TensorList) -> TensorList:
    if tensor_list.structure.item == OBJECT:
        raise NotNative("the items are Python objects")
    return tensor_list


@rule("ListNew")
def _new(op: Operation, size: Value) -> TensorList:
    check(_index(size) >= 0, lists.NEGATIVE_SIZE, _index(size))
    return TensorList(ListStructure(op.attrs["growable"]), checked_size(_index(size)))


@rule("ListSize")
def _size(op: Operation, tensor_list: TensorList) -> Value:
    return from_size(tensor_list.size, I32)


def _store(tensor_list: TensorList, at: Value, item: Any) -> TensorList:
    growable = tensor_list.structure.growable
    check((at >= 0) & ((at < tensor_list.size) | growable), lists.BAD_WRITE, at, tensor_list.size)
    tensor_list = tensor_lists.with_room(
        tensor_lists.accepting(tensor_list, structure_of(item)), at + 1 if growable else tensor_list.size
    )
    check(~views.row(tensor_list.flags, at), lists.WRITTEN_TWICE, at)
    return tensor_lists.put(tensor_list, at, item)


@rule("ListSet")
def _set(op: Operation, tensor_list: TensorList, index: Value, item: Any) -> TensorList:
    return _store(tensor_list, _index(index), item)


def _sum(a: Any, b: Any) -> Any:
    if flatten.is_object(a) or flatten.is_object(b):
        raise NotNative("the items are Python objects")
    return _merge(None, a, b) if isinstance(a, TensorList) else a + maps.same_shape(b, a.shape)


def _add_item(tensor_list: TensorList, at: Value, item: Any) -> TensorList:
    tensor_list = tensor_lists.with_room(tensor_lists.accepting(_growable(tensor_list), structure_of(item)), at + 1)
    if tensor_lists.as_rows(tensor_list) is not None:
        return tensor_lists.put(tensor_list, at, item, "add")
    total = flow.when(views.row(tensor_list.flags, at), lambda: _sum(tensor_lists.get(tensor_list, at), item), item)
    return tensor_lists.put(tensor_lists.accepting(tensor_list, structure_of(total)), at, total)


def _growable(tensor_list: TensorList) -> TensorList:
    return (
        tensor_list
        if tensor_list.structure.growable
        else tensor_lists.convert(tensor_list, replace(tensor_list.structure, growable=True))
    )


@rule("ListAdd")
def _add(op: Operation, tensor_list: TensorList, index: Value, item: Any) -> TensorList:
    check(_index(index) >= 0, lists.BAD_WRITE, _index(index), tensor_list.size)
    return _add_item(tensor_list, _index(index), item)


@rule("ListMerge")
def _merge(op: Any, a: TensorList, b: TensorList) -> TensorList:
    if a.structure.item is None:
        return b
    return tensor_lists.each_item(b, lambda i, item, total: _add_item(total, i, item), a)


def _shape_of_items(tensor_list: TensorList, at: Size, dims: Any) -> Shape:
    """The shape that a hole at `at` takes: the static one, or else that of an item that is there."""
    if shapes.is_known(dims):
        return dims
    if tensor_list.structure.item is None:
        raise NotNative("nothing was written")
    if tensor_lists.as_rows(tensor_list) is not None:
        return tensor_list.columns[0].data.shape[1:]
    check(_has_any(tensor_list), lists.UNWRITTEN, at)
    return tensor_lists.get(tensor_list, _first(tensor_list)).shape


def _flags(tensor_list: TensorList) -> Value:
    return (
        views.fill(constant(True), (tensor_list.length,))
        if tensor_list.flags is None
        else views.relabel(tensor_list.flags, (tensor_list.length,))
    )


def _has_any(tensor_list: TensorList) -> Value:
    return as_index(tensor_list.length) > 0 if tensor_list.flags is None else arrays.reduce("or", _flags(tensor_list))


def _first(tensor_list: TensorList) -> Size:
    if tensor_list.flags is None:
        return 0
    return arrays.reduce("min", maps.select(_flags(tensor_list), views.iota(tensor_list.length), tensor_list.length))


@rule("ListGet")
def _get(op: Operation, tensor_list: TensorList, index: Value) -> Any:
    at = _index(index)
    if tensor_list.structure.item is None and (op.attrs["taped"] or op.attrs["missing"]):
        raise NotNative("nothing was recorded")
    if op.attrs["missing"]:
        check(tensor_lists.has(tensor_list, at), op.attrs["missing"].replace("{", "{{").replace("}", "}}"))
    if op.attrs["taped"] or op.attrs["missing"]:
        return tensor_lists.get(tensor_list, at)
    check((at >= 0) & (at < tensor_list.size), lists.BAD_READ, at, tensor_list.size)
    if tensor_list.structure.item == OBJECT:
        check(tensor_lists.has(tensor_list, at), lists.UNWRITTEN, at)
        return tensor_lists.get(tensor_list, at)
    return _item_or(
        tensor_list,
        at,
        lambda: views.zeros(result_dtype(op), _shape_of_items(tensor_list, at, op.outputs[0].dims)),
        in_range=tensor_list.length == tensor_list.size,
    )


def _item_or(tensor_list: TensorList, at: Value, otherwise: Any, in_range: bool = False) -> Any:
    if tensor_list.structure.item is None:
        return otherwise()
    if tensor_lists.as_rows(tensor_list) is None:
        return flow.choose(tensor_lists.has(tensor_list, at), lambda: tensor_lists.get(tensor_list, at), otherwise)
    return flow.choose(
        in_range or at < tensor_list.length, lambda: tensor_lists.get(tensor_list, at), otherwise
    )  # Holes are zeros.


@rule("ListGetOrZeros")
def _get_or_zeros(op: Operation, tensor_list: TensorList, index: Value, dims: Value) -> Any:
    at, tensor_list = _index(index), _numeric(tensor_list)
    check(at >= 0, lists.BAD_READ, at, tensor_list.size)
    if op.outputs[0].element is not None:
        return _item_or(tensor_list, at, lambda: TensorList(ListStructure(True), 0))
    shape = shape_from(dims)
    return maps.same_shape(_item_or(tensor_list, at, lambda: views.zeros(result_dtype(op), shape)), shape)


def _dense(tensor_list: TensorList, dtype: Any, shape: Shape) -> Value:
    """The items below `shape[0]` as the rows of one tensor, with zeros for holes."""
    rows = tensor_lists.as_rows(tensor_list)
    if rows is None:

        def place(i: Value, item: Value, result: Value) -> Value:
            def checked() -> Value:
                check(maps.sizes_agree(item.shape, shape[1:]), lists.RAGGED, i)
                return arrays.update_row(result, i, views.relabel(item, shape[1:]))

            return flow.when(i < shape[0], checked, result)

        return tensor_lists.each_item(tensor_list, place, views.zeros(dtype, shape))
    rows = maps.same_shape(rows, (rows.shape[0], *shape[1:]))
    if rows.shape[0] == shape[0]:
        return rows
    kept = views.part(rows, 0, 0, maps.minimum(as_index(rows.shape[0]), shape[0]))
    return flow.choose(
        as_index(rows.shape[0]) >= shape[0],
        lambda: views.stored(views.part(rows, 0, 0, shape[0])),
        lambda: arrays.update(views.zeros(dtype, shape), kept, views.whole(len(shape))),
    )


@rule("ListStack")
def _stack(op: Operation, tensor_list: TensorList) -> Value:
    dims, tensor_list = op.inputs[0].element.dims, _numeric(tensor_list)
    if shapes.is_known(dims) or tensor_list.structure.item is None or tensor_lists.as_rows(tensor_list) is not None:
        return _dense(tensor_list, result_dtype(op), (tensor_list.size, *_shape_of_items(tensor_list, 0, dims)))
    check(_has_any(tensor_list) | maps.equal(tensor_list.size, 0), lists.UNWRITTEN, 0)
    item = _sizes_of_first(tensor_list, dims)
    return _dense(tensor_list, result_dtype(op), (tensor_list.size, *item))


def _sizes_of_first(tensor_list: TensorList, dims: Any) -> Shape:
    """The shape of the first item, or with no items the static one, in which unknown sizes are 0."""
    column, spec = tensor_list.columns[0], tensor_list.structure.item
    if column.kind == flatten.FIXED and isinstance(spec, flatten.Spec):
        return column.data.shape

    def size_of(axis: int) -> Size:
        if spec.shape[axis] is not None:
            return spec.shape[axis]
        if column.sizes[axis].kind == flatten.FIXED:
            return column.sizes[axis].data.size
        return as_size(
            flow.choose(
                _has_any(tensor_list),
                lambda: as_index(tensor_lists.get(tensor_list, _first(tensor_list)).shape[axis]),
                lambda: as_index((dims and dims[axis]) or 0),
            )
        )

    return tuple(map(size_of, range(len(spec.shape))))


@rule("ListToDense")
def _to_dense(op: Operation, tensor_list: TensorList, dims: Value) -> Value:
    return _dense(_numeric(tensor_list), result_dtype(op), shape_from(dims))


@rule("ListUnstack")
def _unstack(op: Operation, tensor_list: TensorList, rows: Value) -> TensorList:
    if not rows.shape:
        raise InvalidShapes("a scalar has no rows")
    count, growable = rows.shape[0], tensor_list.structure.growable
    if tensor_list.structure.item is not None:
        return flow.repeat(count, lambda i, tensor_list: [_store(tensor_list, i, views.row(rows, i))], tensor_list)[0]
    check((as_index(count) <= tensor_list.size) | growable, lists.BAD_WRITE, tensor_list.size, tensor_list.size)
    return tensor_lists.from_rows(
        rows, as_size(maps.maximum(tensor_list.size, as_index(count))) if growable else tensor_list.size, growable
    )


@rule("ListConcat")
def _concat(op: Operation, tensor_list: TensorList, row_shape: Value) -> Any:
    tensor_list, dtype = _numeric(tensor_list), result_dtype(op)
    lengths = views.zeros(I32, (tensor_list.size,))
    if tensor_list.structure.item is None:
        return views.zeros(dtype, (0, *shape_from(row_shape))), lengths
    if not tensor_list.structure.item.shape:
        raise InvalidShapes("scalars cannot be joined")
    rows = tensor_lists.as_rows(tensor_list)
    if rows is not None and tensor_list.flags is None and tensor_list.length == tensor_list.size:
        return (
            views.reshape(rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:])),
            views.fill(from_size(rows.shape[1], I32), (tensor_list.size,)),
        )
    tail = rows.shape[2:] if rows is not None else _sizes_of_first(tensor_list, op.inputs[0].element.dims)[1:]
    if not is_static(tail):  # A branch that was never taken recorded no sizes either.
        tail = tuple(
            as_size(maps.select(_has_any(tensor_list), as_index(size), given))
            for size, given in zip(tail, shape_from(row_shape), strict=True)
        )

    def append(i: Value, item: Value, joined: Value) -> Value:
        check(maps.sizes_agree(item.shape[1:], tail), lists.RAGGED, i)
        grown = arrays.resize(joined, joined.shape[0] + item.shape[0], zeroed=False)
        return arrays.write_parts(grown, [item], 0, joined.shape[0])

    return (
        tensor_lists.each_item(tensor_list, append, views.zeros(dtype, (0, *tail))),
        tensor_lists.each_item(
            tensor_list, lambda i, item, x: arrays.update_row(x, i, from_size(item.shape[0], I32)), lengths
        ),
    )


@rule("ReadMarks")
def _marks(op: Operation, size: Value) -> Value:
    count = maps.maximum(_index(size), 0)
    return placed(Empty(zeroed=True), (U8, (count,))).out


@rule("MarkRead")
def _mark(op: Operation, marks: Value, index: Value) -> Any:
    at = _index(index)
    seen = flow.choose(
        (at >= 0) & (at < marks.shape[0]),
        lambda: placed(Mark(marks, at), (BOOL, ())).out,
        lambda: constant(False),
    )
    check(~seen, lists.READ_TWICE, at)
    return []
