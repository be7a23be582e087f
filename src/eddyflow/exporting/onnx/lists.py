"""TensorArrays, tapes and their gradients, as a column for each tensor of an item (a struct of arrays)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import BOOL, I64, Array, Size, as_array, as_size, constant
from eddyflow.exporting.onnx.columns import (
    Column,
    Dense,
    Fixed,
    Packed,
    as_packed,
    joined_dims,
    tensors_of,
    with_tensors,
)
from eddyflow.exporting.onnx.control import declared, repeat
from eddyflow.exporting.onnx.graph import Dims, Unexportable
from eddyflow.graph import Element, shapes


@dataclass(frozen=True)
class List:
    """`present` has a flag for each index, so its length is the list's size. If `is_full`, all are set.

    There are no columns before the first item. If the items are lists too, `nested` has their structure.
    """

    present: Array
    columns: tuple[Column, ...] = ()
    nested: List | None = None
    is_full: bool = False

    @staticmethod
    def empty(size: Size) -> List:
        return List(xp.zeros([size], BOOL))

    @staticmethod
    def full(size: Size, columns: Sequence[Column], nested: List | None = None) -> List:
        return List(xp.full([size], True), tuple(columns), nested, is_full=True)

    @property
    def size(self) -> Size:
        return self.present.size_at(0)

    def has(self, index: Size) -> Array:
        """Whether there is an item at `index`, which may lie past the end."""
        if not self.columns:
            return constant(False)
        return xp.any(self.present[index : index + 1])

    def get(self, index: Size) -> Item:
        """The item at `index`, which must be there."""
        return assemble(self.nested, [column.get(index) for column in self.columns])

    def stacked(self, dtype: object, dims: Dims | None) -> Array:
        """The items as the rows of one tensor, with zeros for holes. `dims` is what the graph knows of an item."""
        if not self.columns:
            return xp.zeros([self.size, *(size or 0 for size in dims or ())], dtype)
        rows = self.columns[0].as_rows(self.size, dims)
        if self.is_full:
            return rows
        return xp.where(xp.expand_dims(self.present, range(1, rows.ndim)), rows, xp.zeros((), rows.dtype))


Item = Array | List


def leaves_of(value: Item) -> list[Array]:
    if isinstance(value, Array):
        return [value]
    return [value.present, *(tensor for column in value.columns for tensor in tensors_of(column))]


def assemble(like: Item | None, leaves: list[Array]) -> Item:
    """A value with the structure of `like`, from the first of `leaves`, which are removed."""
    if not isinstance(like, List):
        return leaves.pop(0)
    present = leaves.pop(0)
    return replace(like, present=present, columns=tuple(with_tensors(column, leaves) for column in like.columns))


def writable(items: List, element: Element) -> List:
    """The list in a form that depends on `element` alone, as a carry's must, and in which items can be set."""
    size = items.size
    if element.element is not None:
        return _writable_nested(items, element)
    dtype = element.dtype.numpy
    column: Column
    if not shapes.is_known(element.dims):
        column = as_packed(items.columns[0], size) if items.columns else Packed.empty(size, dtype, None)
    elif items.columns:
        column = Dense(items.columns[0].as_rows(size, element.dims).reshape([size, *element.dims]))
    else:
        column = Dense(xp.zeros([size, *element.dims], dtype))
    return List(items.present, (column,))


def _shapeless(element: Element) -> Element:
    return Element(element.dtype, None, element.element)


def _writable_nested(items: List, element: Element) -> List:
    assert element.element is not None
    blank = writable(List.empty(0), _shapeless(element.element))
    if not items.columns:
        columns = [Packed.empty(items.size, leaf.dtype, (None, *leaf.dims[1:])) for leaf in leaves_of(blank)]
        return List(items.present, tuple(columns), blank)
    if items.nested is None or list(map(type, items.nested.columns)) != list(map(type, blank.columns)):
        raise Unexportable("it passes the tapes of nested loops through a loop or branch")
    return List(items.present, tuple(as_packed(column, items.size) for column in items.columns), items.nested)


def with_item(items: List, index: Size, item: Item, element: Element) -> List:
    items = writable(items, element)
    if isinstance(item, List):
        assert element.element is not None
        item = writable(item, _shapeless(element.element))
        items = replace(items, nested=joined(items.nested, item))
    present, columns = _extended(items, as_size(xp.maximum(index + 1 - items.size, 0)))
    filled = tuple(column.with_item(index, leaf) for column, leaf in zip(columns, leaves_of(item), strict=True))
    return List(xp.scatter(present, as_array(index, I64), constant(True)), filled, items.nested)


def _extended(items: List, count: Size) -> tuple[Array, list[Dense | Packed]]:
    """The flags and columns of a writable list, with holes added at its end."""
    columns = [column.extended(count) for column in items.columns if not isinstance(column, Fixed)]
    return Dense(items.present).extended(count).rows, columns


def joined(a: List | None, b: List) -> List:
    """The structure of a writable list that may be either of two: it knows of its items what holds for both."""
    if a is None:
        return b
    columns = tuple(
        replace(y, dims=joined_dims(x.dims, y.dims)) if isinstance(x, Packed) and isinstance(y, Packed) else y
        for x, y in zip(a.columns, b.columns)
    )
    return replace(b, columns=columns, nested=None if b.nested is None else joined(a.nested, b.nested))


def with_open_sizes(items: List, element: Element) -> List:
    """The structure of a writable list to which a loop may add any item of the type `element`."""
    if element.element is not None:
        return items if items.nested is None else replace(items, nested=with_open_sizes(items.nested, element.element))
    (column,) = items.columns
    if not isinstance(column, Packed):
        return items
    dims = element.dims if element.dims is not None or column.dims is None else (None,) * len(column.dims)
    return replace(items, columns=(replace(column, dims=dims),))


def merged(a: List, b: List) -> List:
    """The sum of two writable lists of tensors, in which a hole is zero."""
    size = as_size(xp.maximum(a.size, b.size))
    (in_first, (first,)), (in_second, (second,)) = (_extended(each, size - each.size) for each in (a, b))
    if isinstance(first, Dense) and isinstance(second, Dense):
        return List(in_first | in_second, (Dense(first.rows + second.rows),))
    assert isinstance(first, Packed) and isinstance(second, Packed)

    def add(index: Size, data: Array, places: Array) -> list[Array]:
        ours, theirs = xp.take(places, index, 0), xp.take(second.places, index, 0)
        place = xp.maximum(ours, theirs)  # A hole's row is zeros.
        count = as_size(xp.maximum(ours[1] - ours[0], theirs[1] - theirs[0]))
        terms = [part[at[0] : at[1]] for part, at in ((data, ours), (second.data, theirs))]
        total = sum(xp.pad(term, [(0, count - term.size)]) for term in terms)
        ends = xp.stack([data.size, data.size + count])
        return [xp.concatenate([data, total]), xp.scatter(places, index, xp.concatenate([ends, place[2:]]))]

    data, places = repeat(size, add, declared(first.data, (None,)), first.places)
    return List(in_first | in_second, (Packed(data, places, joined_dims(first.dims, second.dims)),))
