"""Strided slices, and updates of a slice or a row."""

from __future__ import annotations

from typing import Any

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, is_whole, items
from eddyflow.exporting.onnx.rules.registry import plain_rule, rule
from eddyflow.graph import Operation
from eddyflow.ops.array.slicing import decode_index


def _index(op: Operation, *bounds: Array) -> tuple[Any, ...]:
    return decode_index(op.attrs, *map(items, bounds))


@rule("StridedSlice")
def _slice(op: Operation, x: Array, begin: Array, end: Array, strides: Array) -> Array:
    return x[_index(op, begin, end, strides)]


def _with_part(x: Array, index: tuple[Any, ...], value: Array) -> Array:
    """`x` with `value` in place of `x[index]`."""
    if index and index[0] is not None and index[0] is not ... and all(e is ... or is_whole(e) for e in index[1:]):
        rows = xp.arange(x.size_at(0))[index[0]]
        return xp.scatter(x, rows, xp.broadcast_to(value, rows.shape + x.shape[1:]))
    places = xp.arange(x.size).reshape(x.shape)[index]
    return xp.scatter(xp.flat(x), xp.flat(places), xp.flat(xp.broadcast_to(value, places.shape))).reshape(x.shape)


@rule("StridedSliceAssign ResourceStridedSliceAssign")
def _assign(op: Operation, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
    return _with_part(x, _index(op, begin, end, strides), value)


@rule("StridedSliceAdd")
def _add(op: Operation, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
    index = _index(op, begin, end, strides)
    return _with_part(x, index, x[index] + value)


@rule("StridedSliceGrad")
def _gradient(op: Operation, shape: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
    return _assign(op, xp.zeros(items(shape), value.dtype), begin, end, strides, value)


@plain_rule("ReadRow")
def _read_row(x: Array, index: Array) -> Array:
    return xp.take(x, index, 0)


@plain_rule("AddRow")
def _add_row(x: Array, index: Array, row: Array) -> Array:
    return xp.scatter(x, index, row, "add")


@plain_rule("Assign AssignVariableOp")
def _assign_whole(old: None, value: Array) -> Array:
    del old  # It is not read.
    return value


plain_rule("AssignAdd AssignAddVariableOp")(Array.__add__)
plain_rule("AssignSub AssignSubVariableOp")(Array.__sub__)
