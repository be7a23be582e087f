"""Running one op for all the elements of a block in a few NumPy calls.

A rule gets the op and its inputs. An input that differs between elements is a `Varying`, and any other is a plain
value. It returns a column for each output, or raises `Declined`. It need not explain an error in the data: after any
error the elements are computed one at a time.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import Op, Operation, Value, shapes
from eddyflow.io_ops import batches
from eddyflow.io_ops.batches import Column
from eddyflow.io_ops.csv_fields import DecodeCSV
from eddyflow.io_ops.examples import ParseSingleExample, ParseSingleSequenceExample
from eddyflow.io_ops.sparse_records import DeserializeSparse, SerializeSparse
from eddyflow.ops.array.gathering import GatherV2, OneHot
from eddyflow.ops.array.shaping import ConcatV2, ExpandDims, Pack, Reshape, Squeeze, Transpose, Unpack
from eddyflow.ops.array.slicing import Slice, StridedSlice, decode_index
from eddyflow.ops.core.basic import Shape, Size
from eddyflow.ops.core.checks import Assert, CheckNumerics, EnsureShape
from eddyflow.ops.numerical.elementwise.family import Elementwise
from eddyflow.ops.numerical.elementwise.logic import Select
from eddyflow.ops.numerical.reductions import Reduction
from eddyflow.ops.sampling import philox
from eddyflow.ops.sampling.random import RandomStandardNormal, RandomUniform, RandomUniformInt
from eddyflow.ops.sparse.layout import SparseToDense
from eddyflow.ops.text.lookup import LookupTableFind
from eddyflow.ops.text.strings import DecodeRaw, PerElement, StringJoin, StringSplit, StringSplitV2

_FEWEST_COMPILED_DRAWS = 65  # From this many numbers for each element, the compiled loop draws them more quickly.


class Declined(Exception):
    """The rule does not cover these values, such as ones of different shapes."""


class Varying(NamedTuple):
    column: Column


class Rule(NamedTuple):
    function: Callable[..., Sequence[Column]]
    may_vary: slice  # The inputs that may differ between elements.


_RULES: dict[type[Op], Rule] = {}
_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)


def _rule(may_vary: slice, *kinds: type[Op]) -> Callable[[Any], Any]:
    def add(function: Any) -> Any:
        _RULES.update(dict.fromkeys(kinds, Rule(function, may_vary)))
        return function

    return add


def rule_for(op: Operation, varying: Sequence[bool]) -> Callable[..., Sequence[Column]] | None:
    """A subclass of an op may mean something else, so only the members of a family inherit a rule."""
    definition = op.definition
    kind = next((each for each in (Elementwise, Reduction) if isinstance(definition, each)), type(definition))
    found = _RULES.get(kind)
    if found is None or sum(varying[found.may_vary]) != sum(varying):
        return None
    if definition.has_state and (shapes.element_count(op.outputs[0].dims) or np.inf) >= _FEWEST_COMPILED_DRAWS:
        return None
    return found.function


def _array(value: Varying) -> np.ndarray:
    if not batches.is_uniform(value.column):
        raise Declined
    return batches.stacked(value.column)


def _arrays(inputs: Sequence[Value]) -> list[np.ndarray]:
    """Each input with a first axis for the elements."""
    count = next(len(each.column) for each in inputs if isinstance(each, Varying))
    return [
        _array(each) if isinstance(each, Varying) else np.broadcast_to(each, (count, *each.shape)) for each in inputs
    ]


def _kernel(op: Operation, *inputs: Value) -> np.ndarray:
    return np.asarray(op.definition.kernel(op, *inputs), op.outputs[0].dtype.numpy)


def _axis(axis: int, rank: int) -> int:
    """An axis of each element, as an axis of the column."""
    return shapes.checked_axis(axis, rank) + 1


# Item by item


def _on_items(op: Operation, inputs: Sequence[Value], position: int) -> list[Column]:
    """For a kernel that treats each item of one input alone, whatever the shapes of the elements."""
    column = inputs[position].column
    before, after = inputs[:position], inputs[position + 1 :]
    if batches.is_uniform(column):
        return [_kernel(op, *before, batches.stacked(column), *after)]
    if not all(value.ndim for value in column):
        raise Declined
    try:
        joined = np.concatenate(column)
    except ValueError:
        raise Declined from None
    return [batches.split(_kernel(op, *before, joined, *after), list(map(len, column)))]


@_rule(_ALL, Elementwise, PerElement, StringJoin, CheckNumerics)
def _elementwise(op: Operation, *inputs: Value) -> list[Column]:
    if not op.attrs.get("incompatible_shape_error", True):
        raise Declined
    shaped = [at for at, each in enumerate(inputs) if isinstance(each, Varying) or each.ndim]
    if len(shaped) == 1:
        return _on_items(op, inputs, shaped[0])
    arrays = [_array(each) if isinstance(each, Varying) else each[None] for each in inputs]
    rank = max(each.ndim for each in arrays)
    if isinstance(op.definition, StringJoin):
        shared = {each.shape[1:] for each in arrays} - {()}
        if len(shared) > 1:
            raise Declined
    aligned = [each.reshape(len(each), *[1] * (rank - each.ndim), *each.shape[1:]) for each in arrays]
    return [_kernel(op, *(np.broadcast_arrays(*aligned) if isinstance(op.definition, StringJoin) else aligned))]


@_rule(_SECOND, LookupTableFind)
def _look_up(op: Operation, *inputs: Value) -> list[Column]:
    return _on_items(op, inputs, 1)


@_rule(_SECOND, GatherV2)
def _gather(op: Operation, table: Value, indices: Varying, axis: Value) -> list[Column]:
    if axis != 0 or op.attrs["batch_dims"]:
        raise Declined
    return _on_items(op, [table, indices, axis], 1)


@_rule(_FIRST, OneHot)
def _one_hot(op: Operation, *inputs: Value) -> list[Column]:
    if op.attrs["axis"] != -1:
        raise Declined
    return _on_items(op, inputs, 0)


@_rule(_ALL, Select)
def _select(op: Operation, *inputs: Value) -> list[Column]:
    condition, first, second = _arrays(inputs)
    if condition.ndim != 1 and condition.shape != first.shape:
        raise Declined
    return [_kernel(op, condition, first, second)]


@_rule(_ALL, Assert)
def _check(op: Operation, condition: Value, *shown: Value) -> list[Column]:
    del op, shown  # Only a failure needs them, and the kernel reports that.
    if not isinstance(condition, Varying) or (truths := _array(condition)).ndim != 1 or not truths.all():
        raise Declined
    return []


# Shapes


@_rule(_FIRST, Reshape, ExpandDims, Squeeze, EnsureShape)
def _reshape(op: Operation, value: Varying, *rest: Value) -> list[Column]:
    array = _array(value)
    return [array.reshape(len(array), *_kernel(op, array[0, ...], *rest).shape)]


@_rule(_FIRST, Size)
def _size(op: Operation, value: Varying) -> list[Column]:
    column, dtype = value.column, op.outputs[0].dtype.numpy
    if isinstance(column, np.ndarray):
        return [np.full(len(column), column[0, ...].size, dtype)]
    return [np.array([each.size for each in column], dtype)]


@_rule(_FIRST, Shape)
def _shape(op: Operation, value: Varying) -> list[Column]:
    column = value.column
    found = [column.shape[1:]] * len(column) if isinstance(column, np.ndarray) else [each.shape for each in column]
    if len(set(map(len, found))) > 1:
        raise Declined
    return [np.array(found, op.outputs[0].dtype.numpy)]


@_rule(_ALL, Pack)
def _pack(op: Operation, *inputs: Value) -> list[Column]:
    arrays = _arrays(inputs)
    return [np.stack(arrays, _axis(op.attrs["axis"], arrays[0].ndim))]


@_rule(_FIRST, Unpack)
def _unpack(op: Operation, value: Varying) -> list[Column]:
    array = _array(value)
    parts = list(np.moveaxis(array, _axis(op.attrs["axis"], array.ndim - 1), 0))
    if len(parts) != len(op.outputs):
        raise Declined
    return parts


@_rule(slice(-1), ConcatV2)
def _concatenate(op: Operation, *inputs: Value) -> list[Column]:
    del op  # All that it says is in its inputs.
    *parts, axis = inputs
    if all(batches.is_uniform(each.column) for each in parts if isinstance(each, Varying)):
        arrays = _arrays(parts)
        return [np.concatenate(arrays, _axis(axis.item(), arrays[0].ndim - 1))]
    columns = [batches.rows(each.column) if isinstance(each, Varying) else itertools.repeat(each) for each in parts]
    return [list(map(np.concatenate, zip(*columns), itertools.repeat(axis.item())))]


@_rule(_FIRST, Transpose)
def _transpose(op: Operation, value: Varying, order: Value) -> list[Column]:
    array = _array(value)
    _kernel(op, array[0, ...], order)
    return [array.transpose(0, *(_axis(axis, len(order)) for axis in order.tolist()))]


@_rule(_FIRST, StridedSlice)
def _strided_slice(op: Operation, value: Varying, *bounds: Value) -> list[Column]:
    index = decode_index(op.attrs, *(each.tolist() for each in bounds))
    index = index if ... in index else (*index, ...)
    if isinstance(value.column, np.ndarray):
        return [value.column[(slice(None), *index)]]
    return [[each[index] for each in value.column]]


@_rule(_FIRST, Slice)
def _slice(op: Operation, value: Varying, begin: Value, size: Value) -> list[Column]:
    array = _array(value)
    sizes = _kernel(op, array[0, ...], begin, size).shape
    return [array[(slice(None), *(slice(start, start + extent) for start, extent in zip(begin.tolist(), sizes)))]]


@_rule(_FIRST, Reduction)
def _reduce(op: Operation, value: Varying, axes: Value) -> list[Column]:
    array = _array(value)
    shifted = np.array([_axis(axis, array.ndim - 1) for axis in axes.ravel().tolist()], axes.dtype)
    return [_kernel(op, array, shifted)]


# Text and records


@_rule(_FIRST, ParseSingleExample, ParseSingleSequenceExample, DecodeCSV)
def _parse(op: Operation, records: Varying, *rest: Value) -> list[Column]:
    if (array := _array(records)).ndim != 1:
        raise Declined
    definition: Any = op.definition
    return definition.kernel_over_rows(op, array.tolist(), *rest)


@_rule(_FIRST, DecodeRaw)
def _decode_raw(op: Operation, texts: Varying) -> list[Column]:
    array = _array(texts)
    if len(set(map(len, array.flat))) > 1:
        raise Declined
    return [_kernel(op, array)]


@_rule(_FIRST, StringSplit, StringSplitV2)
def _split(op: Operation, texts: Varying, delimiter: Value) -> list[Column]:
    if (array := _array(texts)).shape[1:] != (1,):
        raise Declined
    definition: Any = op.definition
    mark = delimiter.item()
    rows = [definition.tokens(op, text, mark) for text in array[:, 0].tolist()]
    lengths = list(map(len, rows))
    words = np.fromiter(itertools.chain.from_iterable(rows), object, sum(lengths))
    longest = batches.coordinates(np.array([max(lengths)]))
    sizes = np.ones((len(rows), 2), np.int64)
    sizes[:, 1] = lengths
    return [[longest[:length] for length in lengths], batches.split(words, lengths), sizes]


# Sparse tensors


@_rule(_ALL, SerializeSparse)
def _pack_sparse(op: Operation, *parts: Value) -> list[Column]:
    if op.attrs["out_type"].kind != "O" or not all(isinstance(each, Varying) for each in parts):
        raise Declined
    count = len(parts[0].column)
    return [np.stack([np.fromiter(batches.rows(each.column), object, count) for each in parts], 1)]


@_rule(_FIRST, DeserializeSparse)
def _unpack_sparse(op: Operation, packed: Varying) -> list[Column]:
    if op.attrs["Tserialized"].kind != "O" or (array := _array(packed)).shape[1:] != (3,):
        raise Declined
    return array.T.tolist()


@_rule(slice(3), SparseToDense)
def _to_dense(op: Operation, indices: Value, shape: Value, values: Value, default: Value) -> list[Column]:
    """A vector that has all its items, as a parsed VarLenFeature does, is its own values."""
    del op, default  # There are no holes to fill, and no indices out of order.
    if not all(isinstance(each, Varying) for each in (indices, shape, values)):
        raise Declined
    rows, places = batches.rows(values.column), batches.rows(indices.column)
    if _array(shape).tolist() != [list(each.shape) for each in rows] or any(each.ndim != 1 for each in rows):
        raise Declined
    lengths = np.array(list(map(len, rows)))
    if [each.shape for each in places] != [(length, 1) for length in lengths.tolist()]:
        raise Declined
    if not np.array_equal(np.concatenate(places)[:, 0], batches.coordinates(lengths)[:, 1]):
        raise Declined
    return [rows]


# Random numbers


@_rule(_FIRST, RandomUniform, RandomUniformInt, RandomStandardNormal)
def _draw(op: Operation, counters: Varying, shape: Value, *bounds: Value) -> list[Column]:
    """The counters that come out are not used, since the op has a stride."""
    states, dtype, size = _array(counters), op.outputs[0].dtype.numpy, int(shape.prod())
    blocks = -(-(size + size % 2) * philox.words_each(dtype) // 4)
    positions = (states[:, 2] - states[0, 2])[:, None] + np.arange(blocks, dtype=np.uint64)
    bits = philox.blocks(states[0], positions.ravel()).reshape(len(states), -1)
    if not bounds:
        numbers = (philox.uniform if isinstance(op.definition, RandomUniform) else philox.normal)(bits, dtype)
    elif (extent := bounds[1].item() - bounds[0].item()) > 0:
        numbers = ((philox.joined(bits) if dtype.itemsize == 8 else bits) % extent).astype(dtype) + bounds[0]
    else:
        raise Declined
    return [states, numbers[:, :size].reshape(len(states), *shape)]
