"""TensorArrays, tapes and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from eddyflow.exporting.onnx import lists, xp
from eddyflow.exporting.onnx.arrays import Array, Size, as_size, items, static
from eddyflow.exporting.onnx.columns import Dense, Packed, as_packed
from eddyflow.exporting.onnx.control import choose
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.lists import Item, List
from eddyflow.exporting.onnx.rules.registry import plain_rule, result_type, rule
from eddyflow.graph import Operation, shapes

_NESTED_SUM = "it adds up gradients of the tapes of nested loops"


@plain_rule("ListNew")
def _new(size: Array) -> List:
    return List.empty(as_size(size))


@plain_rule("ListSize")
def _size(given: List) -> Size:
    return given.size


@rule("ListSet")
def _set(op: Operation, given: List, index: Array, item: Item) -> List:
    return lists.with_item(given, as_size(index), item, op.outputs[0].element)


def _with_rank(given: List, rank: int | None) -> List:
    """A list that a loop has yet to write learns the rank of its items from a reader."""
    column = given.columns[0] if given.columns else None
    if rank is None or not isinstance(column, Packed) or column.dims is not None:
        return given
    return replace(given, columns=(replace(column, dims=(None,) * rank),))


def _item_or(given: List, index: Size, otherwise: Callable[[], Array]) -> Array:
    if given.nested is not None:
        raise Unexportable(_NESTED_SUM)
    return choose(given.has(index), lambda: [given.columns[0].get(index)], lambda: [otherwise()])[0]


@rule("ListAdd")
def _add(op: Operation, given: List, index: Array, item: Item) -> List:
    if isinstance(item, List):
        raise Unexportable(_NESTED_SUM)
    before = _item_or(_with_rank(given, item.ndim), as_size(index), lambda: xp.zeros_like(item))
    return _set(op, given, index, before + item)


@rule("ListGet")
def _get(op: Operation, given: List, index: Array) -> Item:
    dims, at = op.outputs[0].dims, as_size(index)
    given = _with_rank(given, op.outputs[0].rank)
    if not given.columns and op.outputs[0].element is not None:
        return List.empty(0)
    if not given.columns:  # So it is not reached, or reads a hole.
        return xp.zeros([size or 0 for size in dims or ()], result_type(op))
    if given.is_full or op.attrs["taped"] or op.attrs["missing"] or isinstance(given.columns[0], Dense):
        return given.get(at)

    def hole() -> Array:
        if shapes.is_known(dims):
            return xp.zeros(dims, result_type(op))
        return xp.zeros(given.stacked(result_type(op), dims).shape[1:], result_type(op))

    return _item_or(given, at, hole)


@rule("ListGetOrZeros")
def _get_or_zeros(op: Operation, given: List, index: Array, shape: Array) -> Array:
    if op.outputs[0].element is not None:
        raise Unexportable(_NESTED_SUM)
    sizes = items(shape)
    return _item_or(_with_rank(given, len(sizes)), as_size(index), lambda: xp.zeros(sizes, result_type(op)))


@rule("ListStack")
def _stack(op: Operation, given: List) -> Array:
    return given.stacked(result_type(op), op.inputs[0].element.dims)


@rule("ListToDense")
def _to_dense(op: Operation, given: List, shape: Array) -> Array:
    count, *sizes = items(shape)
    zeros = xp.zeros([count, *sizes], result_type(op))
    if not given.columns:
        return zeros
    rows = _with_rank(given, len(sizes)).stacked(result_type(op), tuple(map(static, sizes)))
    # A list with no items does not know their sizes.
    return xp.concatenate([xp.flat(rows), xp.flat(zeros)])[: zeros.size].reshape(zeros.shape)


@rule("ListUnstack")
def _unstack(op: Operation, given: List, rows: Array) -> List:
    count = rows.size_at(0)
    new = List.full(count, [Dense(rows)])
    spare = as_size(xp.maximum(given.size - count, 0))
    if static(spare) != 0:
        new = List(Dense(new.present).extended(spare).rows, (Dense(rows).extended(spare),))
    return _merge(op, given, new)


@rule("ListMerge")
def _merge(op: Operation, a: List, b: List) -> List:
    if not a.columns or not b.columns:
        return a if a.columns else b
    if a.nested is not None:
        raise Unexportable(_NESTED_SUM)
    element = op.outputs[0].element
    return lists.merged(lists.writable(a, element), lists.writable(b, element))


@rule("ListConcat")
def _concat(op: Operation, given: List, row_shape: Array) -> list[Array]:
    dtype, rank = result_type(op), op.outputs[0].rank
    if not given.columns:
        return [xp.zeros([0, *items(row_shape)], dtype), xp.zeros([given.size], dtype=int)]
    column = as_packed(_with_rank(given, rank).columns[0], given.size)
    places = xp.where(given.present[:, None], column.places, 0)
    counts = places[:, 1] - places[:, 0]
    ends = xp.cumsum(counts, 0)
    positions = xp.arange(as_size(xp.sum(counts)))
    marks = xp.scatter(xp.zeros([positions.size + 1], ends.dtype), ends, xp.ones_like(ends), "add")
    owners = xp.cumsum(marks, 0)[:-1]  # For each entry of the result, the item that it comes from.
    data = xp.take(column.data, positions + xp.take(places[:, 1] - ends, owners, 0), 0)
    tail = column.sizes_of(xp.max(xp.pad(places, [(0, 1), (0, 0)]), 0), None)[1:]
    if len(fallback := items(row_shape)) == len(tail):
        tail = [
            size if static(size) is not None else xp.where(xp.any(given.present), size, other)
            for size, other in zip(tail, fallback)
        ]
    return [data.reshape([as_size(xp.sum(places[:, 2])), *tail]), places[:, 2]]
