"""Lists of tensors in native code. See `flatten.Table`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, constant, placed
from eddyflow.compiler.ir.control_flow import MAX_SIZE, Extent, Leaf
from eddyflow.compiler.ir.nodes import BOOL, I64, REF, Size, Value
from eddyflow.compiler.lower import flatten, flow, host_calls
from eddyflow.compiler.lower.flatten import FIXED, OBJECT, ROWS, Column, Spec, Table, TableLayout, layout_of, leaves_of
from eddyflow.ops.core.list_value import ListValue


def from_rows(rows: Value, size: Size, growable: bool, flags: Value | None = None) -> Table:
    item = Spec(rows.dtype, flatten.spec_of(rows).shape[1:])
    return Table(
        TableLayout(growable, item, (ROWS,), flags is not None), size, rows.shape[0], (Column(ROWS, rows),), flags
    )


def as_rows(table: Table) -> Value | None:
    """The first `length` items as one tensor, if that is how they are kept."""
    if table.layout.kinds != (ROWS,) or not isinstance(table.layout.item, Spec) or table.layout.item == OBJECT:
        return None
    rows = table.columns[0].data
    return views.relabel(rows, (table.length, *rows.shape[1:]))


def has(table: Table, index: Size) -> Value:
    """Whether there is an item at `index`, which is not negative."""
    inside = as_index(index) < table.length
    if table.flags is None:
        return inside
    return flow.choose(inside, lambda: views.row(table.flags, index), lambda: constant(False))


def get(table: Table, index: Size) -> Any:
    """The item at `index`, which must be there."""
    specs = flatten.leaf_specs(table.layout.item)
    return flatten.assemble(table.layout.item, (_get_leaf(c, spec, index) for c, spec in zip(table.columns, specs)))


def _get_leaf(column: Column, spec: Spec, index: Size) -> Leaf:
    if column.kind == FIXED:
        leaf = column.data
        if isinstance(leaf, Value) and leaf.shape and leaf.op == "if":
            # It is absent unless its branch was taken, so no use of it may move out of this one.
            return placed("reshape", [leaf], [(leaf.dtype, leaf.shape)]).out
        return leaf
    if column.kind == ROWS:
        return views.row(column.data, index)
    shape = tuple(
        size.data.size if size.kind == FIXED else _bounded(views.row(size.data, index)) for size in column.sizes
    )
    if spec.dtype is None:
        return Extent(*shape)
    return placed(
        "unbox", [views.row(column.data, index), views.row(column.addresses, index)], [(spec.dtype, shape)]
    ).out


def _bounded(size: Value) -> Size:
    size.lo, size.hi = max(size.lo, 0), min(size.hi, MAX_SIZE)
    return as_size(size)


def column_cells(kind: Any, leaf: Leaf) -> list[Value]:
    """What one item adds to each tensor of a column, in the order of `column_tensors`."""
    if kind in (FIXED, ROWS):
        return [leaf] * (kind == ROWS)
    boxed = [] if isinstance(leaf, Extent) else placed("box", [leaf], [(REF, ()), (I64, ())]).outs
    return boxed + [as_index(size) for each, size in zip(kind, leaf.shape) if each == ROWS]


def column_tensors(column: Column) -> list[Value]:
    own = [] if column.kind == FIXED else [each for each in (column.data, column.addresses) if each is not None]
    return own + [size.data for size in column.sizes if size.kind == ROWS]


def make_column(kind: Any, like: Any, tensors: Any) -> Column:
    """The inverse of `column_tensors`. `like` is a leaf, or its Spec, that gives whatever is FIXED."""
    if kind in (FIXED, ROWS):
        return Column(kind, like if kind == FIXED else next(tensors))
    owners, addresses = (None, None) if like.dtype is None else (next(tensors), next(tensors))
    sizes = tuple(
        Column(each, Extent(size) if each == FIXED else next(tensors)) for each, size in zip(kind, like.shape)
    )
    return Column(kind, owners, addresses, sizes)


def _changed(table: Table, change: Callable[[Value], Value], flags: Value) -> Table:
    """A writable table with `change` applied to each tensor of its columns, in order."""
    specs = flatten.leaf_specs(table.layout.item)
    columns = tuple(
        make_column(column.kind, spec, map(change, column_tensors(column)))
        for column, spec in zip(table.columns, specs)
    )
    return replace(table, columns=columns, flags=flags)


def _blank(layout: TableLayout, size: Size) -> Table:
    """Room is made at once for all that the size promises."""
    leaves = [Extent(size), Extent(size)] + [
        Extent(*spec.shape) if spec.dtype is None else views.zeros(spec.dtype, (size, *spec.shape[1:]))
        for spec in flatten.leaf_specs(layout)[2:]
    ]
    return flatten.assemble(layout, iter(leaves))


def with_room(table: Table, length: Size) -> Table:
    """A writable table whose columns reach at least to `length`."""
    wanted = as_size(maps.maximum(table.length, length))
    if wanted == table.length:
        return table
    grow = partial(arrays.resize, length=wanted, zeroed=True)
    size = as_size(maps.maximum(table.size, length)) if table.layout.growable else table.size
    return replace(_changed(table, grow, grow(table.flags)), length=wanted, size=size)


def accepting(table: Table, item: Any) -> Table:
    """`table` in a layout in which an item of the layout `item` can be set."""
    layout = table.layout
    return convert(table, flatten.writable(layout.growable, flatten.common(layout.item or item, item)))


def put(table: Table, index: Size, item: Any, mode: str = "set") -> Table:
    """Set an item of a table that accepts it and has room. Only one kept as rows can be added to."""
    leaves = leaves_of(convert(item, table.layout.item))
    cells = iter([cell for column, leaf in zip(table.columns, leaves) for cell in column_cells(column.kind, leaf)])
    return _changed(
        table,
        lambda tensor: arrays.update_row(tensor, index, next(cells), mode),
        arrays.update_row(table.flags, index, constant(True)),
    )


def each_item(table: Table, step: Callable[[Value, Any, Any], Any], start: Any) -> Any:
    """`start = step(index, item, start)` for each item that is there."""
    if table.layout.item is None:
        return start
    return flow.repeat(
        table.length,
        lambda i, value: [
            flow.when(
                True if table.flags is None else views.row(table.flags, i), lambda: step(i, get(table, i), value), value
            )
        ],
        start,
    )[0]


def convert(value: Any, layout: Any) -> Any:
    """`value` in a layout that `flatten.common` gave for it."""
    if layout == OBJECT:
        return to_object(value)
    if not isinstance(value, Table) or value.layout == layout:
        return value
    if replace(value.layout, growable=layout.growable) == layout:
        return replace(value, layout=layout)
    if value.layout.item == layout.item and value.layout.kinds == layout.kinds:
        flagged = replace(value, layout=layout, flags=views.fill(constant(1, BOOL), (value.length,)))
        return with_room(flagged, value.size)
    return each_item(value, lambda i, item, table: put(table, i, item), _blank(layout, value.size))


def to_object(value: Any) -> Value:
    """Any value as a Python object, such as the interpreter would hold."""
    if layout_of(value) == OBJECT:
        return value
    if not isinstance(value, Table):
        return host_calls.to_object(lambda array: array, value)
    growable, size = value.layout.growable, as_index(value.size)
    if (rows := as_rows(value)) is not None:
        flags = views.fill(constant(True), rows.shape[:1]) if value.flags is None else value.flags
        return host_calls.to_object(
            lambda size, rows, flags: ListValue(
                int(size), growable, {i: rows[i, ...] for i in np.flatnonzero(flags).tolist()}
            ),
            size,
            rows,
            flags,
        )
    return each_item(
        value,
        lambda i, item, items: host_calls.to_object(
            lambda items, i, item: items.with_item(int(i), item), items, i, to_object(item)
        ),
        host_calls.to_object(lambda size: ListValue(int(size), growable), size),
    )
