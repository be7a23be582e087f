"""TensorArrays, tapes and their gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, placed
from eddyflow.compiler.ir.nodes import BOOL, I32, U8, NotNative, Shape, Size, Value, is_static
from eddyflow.compiler.lower import flatten, flow, tensor_lists
from eddyflow.compiler.lower.flatten import OBJECT, Table, TableLayout, layout_of
from eddyflow.compiler.lower.registry import checked_size, from_size, result_dtype, rule, scalar, shape_from
from eddyflow.graph import Operation, shapes
from eddyflow.ops.core import lists


def _index(index: Value) -> Value:
    return as_index(maps.to_size(scalar(index)))


def _numeric(table: Table) -> Table:
    if table.layout.item == OBJECT:
        raise NotNative("the items are Python objects")
    return table


@rule("ListNew")
def _new(op: Operation, size: Value) -> Table:
    check(_index(size) >= 0, lists.NEGATIVE_SIZE, _index(size))
    return Table(TableLayout(op.attrs["growable"]), checked_size(_index(size)))


@rule("ListSize")
def _size(op: Operation, table: Table) -> Value:
    return from_size(table.size, I32)


def _store(table: Table, at: Value, item: Any) -> Table:
    growable = table.layout.growable
    check((at >= 0) & ((at < table.size) | growable), lists.BAD_WRITE, at, table.size)
    table = tensor_lists.with_room(tensor_lists.accepting(table, layout_of(item)), at + 1 if growable else table.size)
    check(~views.row(table.flags, at), lists.WRITTEN_TWICE, at)
    return tensor_lists.put(table, at, item)


@rule("ListSet")
def _set(op: Operation, table: Table, index: Value, item: Any) -> Table:
    return _store(table, _index(index), item)


def _sum(a: Any, b: Any) -> Any:
    if flatten.is_object(a) or flatten.is_object(b):
        raise NotNative("the items are Python objects")
    return _merge(None, a, b) if isinstance(a, Table) else a + maps.same_shape(b, a.shape)


def _add_item(table: Table, at: Value, item: Any) -> Table:
    table = tensor_lists.with_room(tensor_lists.accepting(_growable(table), layout_of(item)), at + 1)
    if tensor_lists.as_rows(table) is not None:
        return tensor_lists.put(table, at, item, "add")
    total = flow.when(views.row(table.flags, at), lambda: _sum(tensor_lists.get(table, at), item), item)
    return tensor_lists.put(tensor_lists.accepting(table, layout_of(total)), at, total)


def _growable(table: Table) -> Table:
    return table if table.layout.growable else tensor_lists.convert(table, replace(table.layout, growable=True))


@rule("ListAdd")
def _add(op: Operation, table: Table, index: Value, item: Any) -> Table:
    check(_index(index) >= 0, lists.BAD_WRITE, _index(index), table.size)
    return _add_item(table, _index(index), item)


@rule("ListMerge")
def _merge(op: Any, a: Table, b: Table) -> Table:
    if a.layout.item is None:
        return b
    return tensor_lists.each_item(b, lambda i, item, total: _add_item(total, i, item), a)


def _shape_of_items(table: Table, at: Size, dims: Any) -> Shape:
    """The shape that a hole at `at` takes: the static one, or else that of an item that is there."""
    if shapes.is_known(dims):
        return dims
    if table.layout.item is None:
        raise NotNative("nothing was written")
    if tensor_lists.as_rows(table) is not None:
        return table.columns[0].data.shape[1:]
    check(_has_any(table), lists.UNWRITTEN, at)
    return tensor_lists.get(table, _first(table)).shape


def _flags(table: Table) -> Value:
    return (
        views.fill(constant(True), (table.length,))
        if table.flags is None
        else views.relabel(table.flags, (table.length,))
    )


def _has_any(table: Table) -> Value:
    return as_index(table.length) > 0 if table.flags is None else arrays.reduce("or", _flags(table))


def _first(table: Table) -> Size:
    if table.flags is None:
        return 0
    return arrays.reduce("min", maps.select(_flags(table), views.iota(table.length), table.length))


@rule("ListGet")
def _get(op: Operation, table: Table, index: Value) -> Any:
    at = _index(index)
    if table.layout.item is None and (op.attrs["taped"] or op.attrs["missing"]):
        raise NotNative("nothing was recorded")
    if op.attrs["missing"]:
        check(tensor_lists.has(table, at), op.attrs["missing"].replace("{", "{{").replace("}", "}}"))
    if op.attrs["taped"] or op.attrs["missing"]:
        return tensor_lists.get(table, at)
    check((at >= 0) & (at < table.size), lists.BAD_READ, at, table.size)
    if table.layout.item == OBJECT:
        check(tensor_lists.has(table, at), lists.UNWRITTEN, at)
        return tensor_lists.get(table, at)
    return _item_or(
        table,
        at,
        lambda: views.zeros(result_dtype(op), _shape_of_items(table, at, op.outputs[0].dims)),
        in_range=table.length == table.size,
    )


def _item_or(table: Table, at: Value, otherwise: Any, in_range: bool = False) -> Any:
    if table.layout.item is None:
        return otherwise()
    if tensor_lists.as_rows(table) is None:
        return flow.choose(tensor_lists.has(table, at), lambda: tensor_lists.get(table, at), otherwise)
    return flow.choose(
        in_range or at < table.length, lambda: tensor_lists.get(table, at), otherwise
    )  # Holes are zeros.


@rule("ListGetOrZeros")
def _get_or_zeros(op: Operation, table: Table, index: Value, dims: Value) -> Any:
    at, table = _index(index), _numeric(table)
    check(at >= 0, lists.BAD_READ, at, table.size)
    if op.outputs[0].element is not None:
        return _item_or(table, at, lambda: Table(TableLayout(True), 0))
    shape = shape_from(dims)
    return maps.same_shape(_item_or(table, at, lambda: views.zeros(result_dtype(op), shape)), shape)


def _dense(table: Table, dtype: Any, shape: Shape) -> Value:
    """The items below `shape[0]` as the rows of one tensor, with zeros for holes."""
    rows = tensor_lists.as_rows(table)
    if rows is None:

        def place(i: Value, item: Value, result: Value) -> Value:
            def checked() -> Value:
                check(maps.sizes_agree(item.shape, shape[1:]), lists.RAGGED, i)
                return arrays.update_row(result, i, views.relabel(item, shape[1:]))

            return flow.when(i < shape[0], checked, result)

        return tensor_lists.each_item(table, place, views.zeros(dtype, shape))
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
def _stack(op: Operation, table: Table) -> Value:
    dims, table = op.inputs[0].element.dims, _numeric(table)
    if shapes.is_known(dims) or table.layout.item is None or tensor_lists.as_rows(table) is not None:
        return _dense(table, result_dtype(op), (table.size, *_shape_of_items(table, 0, dims)))
    check(_has_any(table) | maps.equal(table.size, 0), lists.UNWRITTEN, 0)
    item = _sizes_of_first(table, dims)
    return _dense(table, result_dtype(op), (table.size, *item))


def _sizes_of_first(table: Table, dims: Any) -> Shape:
    """The shape of the first item, or with no items the static one, in which unknown sizes are 0."""
    column, spec = table.columns[0], table.layout.item
    if column.kind == flatten.FIXED and isinstance(spec, flatten.Spec):
        return column.data.shape

    def size_of(axis: int) -> Size:
        if spec.shape[axis] is not None:
            return spec.shape[axis]
        if column.sizes[axis].kind == flatten.FIXED:
            return column.sizes[axis].data.size
        return as_size(
            flow.choose(
                _has_any(table),
                lambda: as_index(tensor_lists.get(table, _first(table)).shape[axis]),
                lambda: as_index((dims and dims[axis]) or 0),
            )
        )

    return tuple(map(size_of, range(len(spec.shape))))


@rule("ListToDense")
def _to_dense(op: Operation, table: Table, dims: Value) -> Value:
    return _dense(_numeric(table), result_dtype(op), shape_from(dims))


@rule("ListUnstack")
def _unstack(op: Operation, table: Table, rows: Value) -> Table:
    if not rows.shape:
        raise ValueError("a scalar has no rows")
    count, growable = rows.shape[0], table.layout.growable
    if table.layout.item is not None:
        return flow.repeat(count, lambda i, table: [_store(table, i, views.row(rows, i))], table)[0]
    check((as_index(count) <= table.size) | growable, lists.BAD_WRITE, table.size, table.size)
    return tensor_lists.from_rows(
        rows, as_size(maps.maximum(table.size, as_index(count))) if growable else table.size, growable
    )


@rule("ListConcat")
def _concat(op: Operation, table: Table, row_shape: Value) -> Any:
    table, dtype = _numeric(table), result_dtype(op)
    lengths = views.zeros(I32, (table.size,))
    if table.layout.item is None:
        return views.zeros(dtype, (0, *shape_from(row_shape))), lengths
    if not table.layout.item.shape:
        raise ValueError("scalars cannot be joined")
    rows = tensor_lists.as_rows(table)
    if rows is not None and table.flags is None and table.length == table.size:
        return (
            views.reshape(rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:])),
            views.fill(from_size(rows.shape[1], I32), (table.size,)),
        )
    tail = rows.shape[2:] if rows is not None else _sizes_of_first(table, op.inputs[0].element.dims)[1:]
    if not is_static(tail):  # A branch that was never taken recorded no sizes either.
        tail = tuple(
            as_size(maps.select(_has_any(table), as_index(size), given))
            for size, given in zip(tail, shape_from(row_shape), strict=True)
        )

    def append(i: Value, item: Value, joined: Value) -> Value:
        check(maps.sizes_agree(item.shape[1:], tail), lists.RAGGED, i)
        grown = arrays.resize(joined, joined.shape[0] + item.shape[0], zeroed=False)
        return arrays.write_parts(grown, [item], 0, joined.shape[0])

    return (
        tensor_lists.each_item(table, append, views.zeros(dtype, (0, *tail))),
        tensor_lists.each_item(
            table, lambda i, item, x: arrays.update_row(x, i, from_size(item.shape[0], I32)), lengths
        ),
    )


@rule("ReadMarks")
def _marks(op: Operation, size: Value) -> Value:
    count = maps.maximum(_index(size), 0)
    return placed("empty", [], [(U8, (count,))], zeroed=True).out


@rule("MarkRead")
def _mark(op: Operation, marks: Value, index: Value) -> Any:
    at = _index(index)
    seen = flow.choose(
        (at >= 0) & (at < marks.shape[0]),
        lambda: placed("mark", [marks, at], [(BOOL, ())]).out,
        lambda: constant(False),
    )
    check(~seen, lists.READ_TWICE, at)
    return []
