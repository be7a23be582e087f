"""Lists of tensors in native code. See `flatten.TensorList`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, constant, placed
from eddyflow.compiler.ir.control_flow import Leaf, SizeLeaf
from eddyflow.compiler.ir.nodes import Box, If, Reshape, Unbox
from eddyflow.compiler.ir.values import BOOL, I64, MAX_SIZE, REF, Size, Value
from eddyflow.compiler.lower import flatten, flow, host_calls
from eddyflow.compiler.lower.flatten import (
    FIXED,
    OBJECT,
    ROWS,
    Column,
    ListStructure,
    Spec,
    TensorList,
    convert,
    leaves_of,
)
from eddyflow.ops.core.list_value import ListValue


def from_rows(rows: Value, size: Size, growable: bool, flags: Value | None = None) -> TensorList:
    item = Spec(rows.dtype, flatten.spec_of(rows).shape[1:])
    return TensorList(
        ListStructure(growable, item, (ROWS,), flags is not None), size, rows.shape[0], (Column(ROWS, rows),), flags
    )


def as_rows(tensor_list: TensorList) -> Value | None:
    """The first `length` items as one tensor, if that is how they are kept."""
    if (
        tensor_list.structure.kinds != (ROWS,)
        or not isinstance(tensor_list.structure.item, Spec)
        or tensor_list.structure.item == OBJECT
    ):
        return None
    rows = tensor_list.columns[0].data
    return views.relabel(rows, (tensor_list.length, *rows.shape[1:]))


def has(tensor_list: TensorList, index: Size) -> Value:
    """Whether there is an item at `index`, which is not negative."""
    inside = as_index(index) < tensor_list.length
    if tensor_list.flags is None:
        return inside
    return flow.choose(inside, lambda: views.row(tensor_list.flags, index), lambda: constant(False))


def get(tensor_list: TensorList, index: Size) -> Any:
    """The item at `index`, which must be there."""
    specs = flatten.leaf_specs(tensor_list.structure.item)
    return flatten.assemble(
        tensor_list.structure.item, (_get_leaf(c, spec, index) for c, spec in zip(tensor_list.columns, specs))
    )


def _get_leaf(column: Column, spec: Spec, index: Size) -> Leaf:
    if column.kind == FIXED:
        leaf = column.data
        if isinstance(leaf, Value) and leaf.shape and isinstance(leaf.node, If):
            # It is absent unless its branch was taken, so no use of it may move out of this one.
            return placed(Reshape(leaf), (leaf.dtype, leaf.shape)).out
        return leaf
    if column.kind == ROWS:
        return views.row(column.data, index)
    shape = tuple(
        size.data.size if size.kind == FIXED else _bounded(views.row(size.data, index)) for size in column.sizes
    )
    if spec.dtype is None:
        return SizeLeaf(*shape)
    return placed(Unbox(views.row(column.data, index), views.row(column.addresses, index)), (spec.dtype, shape)).out


def _bounded(size: Value) -> Size:
    size.lo, size.hi = max(size.lo, 0), min(size.hi, MAX_SIZE)
    return as_size(size)


def column_entries(kind: Any, leaf: Leaf) -> list[Value]:
    """What one item adds to each tensor of a column, in the order of `column_tensors`."""
    if kind in (FIXED, ROWS):
        return [leaf] if kind == ROWS and isinstance(leaf, Value) else []
    boxed = [] if isinstance(leaf, SizeLeaf) else list(placed(Box(leaf), (REF, ()), (I64, ())).outs)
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
        Column(each, SizeLeaf(size) if each == FIXED else next(tensors)) for each, size in zip(kind, like.shape)
    )
    return Column(kind, owners, addresses, sizes)


def _changed(tensor_list: TensorList, change: Callable[[Value], Value], flags: Value) -> TensorList:
    """A writable list with `change` applied to each tensor of its columns, in order."""
    specs = flatten.leaf_specs(tensor_list.structure.item)
    columns = tuple(
        make_column(column.kind, spec, map(change, column_tensors(column)))
        for column, spec in zip(tensor_list.columns, specs)
    )
    return replace(tensor_list, columns=columns, flags=flags)


def _blank(structure: ListStructure, size: Size) -> TensorList:
    """Room is made at once for all that the size promises."""
    leaves: list[Leaf] = [SizeLeaf(size), SizeLeaf(size)]
    for spec in flatten.leaf_specs(structure)[2:]:
        known = tuple(each for each in spec.shape if each is not None)  # Only a column's length is open.
        leaves.append(SizeLeaf(*known) if spec.dtype is None else views.zeros(spec.dtype, (size, *known)))
    return flatten.assemble(structure, iter(leaves))


def with_room(tensor_list: TensorList, length: Size) -> TensorList:
    """A writable list whose columns reach at least to `length`."""
    wanted = as_size(maps.maximum(tensor_list.length, length))
    if wanted == tensor_list.length:
        return tensor_list
    grow = partial(arrays.resize, length=wanted, zeroed=True)
    size = as_size(maps.maximum(tensor_list.size, length)) if tensor_list.structure.growable else tensor_list.size
    return replace(_changed(tensor_list, grow, grow(tensor_list.flags)), length=wanted, size=size)


def accepting(tensor_list: TensorList, item: Any) -> TensorList:
    """`tensor_list` in a structure in which an item of the structure `item` can be set."""
    structure = tensor_list.structure
    return convert(tensor_list, flatten.writable(structure.growable, flatten.common(structure.item or item, item)))


def put(tensor_list: TensorList, index: Size, item: Any, mode: str = "set") -> TensorList:
    """Set an item of a list that accepts it and has room. Only one kept as rows can be added to."""
    leaves = leaves_of(convert(item, tensor_list.structure.item))
    entries = iter(
        [entry for column, leaf in zip(tensor_list.columns, leaves) for entry in column_entries(column.kind, leaf)]
    )
    return _changed(
        tensor_list,
        lambda tensor: arrays.update_row(tensor, index, next(entries), mode),
        arrays.update_row(tensor_list.flags, index, constant(True)),
    )


def each_item(tensor_list: TensorList, step: Callable[[Value, Any, Any], Any], start: Any) -> Any:
    """`start = step(index, item, start)` for each item that is there."""
    if tensor_list.structure.item is None:
        return start
    return flow.repeat(
        tensor_list.length,
        lambda i, value: [
            flow.when(
                True if tensor_list.flags is None else views.row(tensor_list.flags, i),
                lambda: step(i, get(tensor_list, i), value),
                value,
            )
        ],
        start,
    )[0]


@convert.register(TensorList)
def _convert_list(value: TensorList, structure: Any) -> TensorList | Value:
    if structure == OBJECT:
        return _list_to_object(value)
    if value.structure == structure:
        return value
    if replace(value.structure, growable=structure.growable) == structure:
        return replace(value, structure=structure)
    if value.structure.item == structure.item and value.structure.kinds == structure.kinds:
        flagged = replace(value, structure=structure, flags=views.fill(constant(1, BOOL), (value.length,)))
        return with_room(flagged, value.size)
    return each_item(value, lambda i, item, tensor_list: put(tensor_list, i, item), _blank(structure, value.size))


def to_object(value: Any) -> Value:
    """Any value as a Python object, such as the interpreter would hold."""
    return convert(value, OBJECT)


def _list_to_object(value: TensorList) -> Value:
    growable, size = value.structure.growable, as_index(value.size)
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
