"""TensorFlow's lists and optionals, as the gradients of its functional While and If use them.

Those pop and overwrite items, which our own lists cannot. Only imported graphs run these ops, and only if they must
(see `formats/graph_import/arrays.py`). Export builds on their signatures.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes
from eddyflow.ops.core import lists

_LIST, _SHAPE = "input_handle: variant", "element_shape: int32"


@dataclass(frozen=True, eq=False)
class Items:
    """A list in which None stands for zeros. An optional is empty, or holds the list of its components."""

    values: tuple[Value, ...] = ()
    dims: Dims = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> Value:
        return self.values[index]

    def resized(self, size: int) -> Items:
        if size < 0:
            raise ValueError(lists.NEGATIVE_SIZE.format(size))
        return replace(self, values=self.values[:size] + (None,) * (size - len(self.values)))

    def with_items(self, indices: list[int], rows: Any) -> Items:
        values = list(self.values)
        for index, row in zip(indices, rows, strict=True):
            if not 0 <= index < len(values):
                raise ValueError(lists.BAD_WRITE.format(index, len(values)))
            values[index] = _kept(row)
        return replace(self, values=tuple(values))

    def item(self, op: Operation, index: int, shape: Value) -> Value:
        if not 0 <= index < len(self.values):
            raise ValueError(lists.BAD_READ.format(index, len(self.values)))
        if self.values[index] is not None:
            return self.values[index]
        if op.attrs["element_dtype"].kind == "O":
            return Items()
        others = (value.shape for value in self.values if value is not None)
        dims = shapes.merge(self.dims, _dims(shape))
        dims = dims if shapes.is_known(dims) else next(others, None)
        if dims is None:
            raise ValueError(lists.UNWRITTEN.format(index))
        return np.zeros(dims, op.attrs["element_dtype"].numpy)

    def stacked(self, op: Operation, indices: Any, shape: Value) -> Value:
        rows = [self.item(op, index, shape) for index in indices]
        return np.stack(rows) if rows else np.zeros([0, *(size or 0 for size in _dims(shape) or self.dims or ())])


def _kept(value: Value) -> Value:
    """A copy, since the buffer of a kernel's input may be reused."""
    return value if isinstance(value, Items) else np.array(value, object if isinstance(value, bytes) else None)


def _dims(shape: Value) -> Dims:
    return None if shape.ndim == 0 else tuple(None if size < 0 else size for size in shape.tolist())


def _zeros(value: Value) -> Value:
    if isinstance(value, Items):
        return replace(value, values=tuple(map(_zeros, value.values)))
    return None if value is None else np.zeros_like(value)


def _sum(a: Value, b: Value) -> Value:
    if isinstance(a, Items) and isinstance(b, Items):
        return replace(a, values=tuple(_sum(x, y) for x, y in zip_longest(a.values, b.values)))
    return b if a is None else a if b is None else np.asarray(a + b)


def _scatter(op: Operation, items: Items, rows: Value, indices: Value) -> Items:
    return items.resized(max(len(items), int(indices.max(initial=-1)) + 1)).with_items(indices.tolist(), rows)


def _concat(op: Operation, items: Items, shape: Value, leading: Value) -> Any:
    pieces = [items.item(op, index, shape) for index in range(len(items))]
    return np.concatenate(pieces), [len(piece) for piece in pieces]


def _split(op: Operation, value: Value, shape: Value, lengths: Value) -> Items:
    return Items(tuple(map(_kept, np.split(value, np.cumsum(lengths)[:-1]))))


def _unused_value(op: Operation) -> Value:
    dtype = op.attrs["dtype"]
    return Items() if dtype.kind == "O" else np.zeros([size or 0 for size in op.attrs["shape"] or ()], dtype.numpy)


class OnItems(Op):
    def __init__(self, type: str, signature: str, compute: Any, attrs: str = "") -> None:
        self.type, self.signature, self.attrs, self.compute = type, signature, attrs, compute

    def shapes(self, op: Operation) -> list[Dims]:
        return [() if tensor.dtype.kind == "O" else None for tensor in op.outputs]

    def kernel(self, op: Operation, *inputs: Any) -> Any:
        return self.compute(op, *inputs)


_HOLDS = "element_dtype: type"
for _op in [
    OnItems(
        "EmptyTensorList",
        "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
        lambda op, shape, limit: Items((), _dims(shape)),
        _HOLDS,
    ),
    OnItems(
        "TensorListReserve",
        "element_shape: shape_type, num_elements: int32 -> handle: variant",
        lambda op, shape, size: Items((), _dims(shape)).resized(int(size)),
        _HOLDS,
    ),
    OnItems(
        "TensorListFromTensor",
        "tensor: element_dtype, element_shape: shape_type -> output_handle: variant",
        lambda op, rows, shape: Items(tuple(map(_kept, rows)), _dims(shape)),
    ),
    OnItems("TensorListLength", f"{_LIST} -> length: int32", lambda op, items: len(items)),
    OnItems(
        "TensorListElementShape",
        f"{_LIST} -> element_shape: shape_type",
        lambda op, items: -1 if items.dims is None else [-1 if size is None else size for size in items.dims],
    ),
    OnItems(
        "TensorListResize",
        f"{_LIST}, size: int32 -> output_handle: variant",
        lambda op, items, size: items.resized(int(size)),
    ),
    OnItems(
        "TensorListGetItem",
        f"{_LIST}, index: int32, {_SHAPE} -> item: element_dtype",
        lambda op, items, index, shape: items.item(op, int(index), shape),
    ),
    OnItems(
        "TensorListSetItem",
        f"{_LIST}, index: int32, item: element_dtype -> output_handle: variant",
        lambda op, items, index, item: items.with_items([int(index)], [item]),
    ),
    OnItems(
        "TensorListPushBack",
        f"{_LIST}, tensor: element_dtype -> output_handle: variant",
        lambda op, items, item: replace(items, values=(*items.values, _kept(item))),
    ),
    OnItems(
        "TensorListPopBack",
        f"{_LIST}, {_SHAPE} -> output_handle: variant, tensor: element_dtype",
        lambda op, items, shape: (items.resized(len(items) - 1), items.item(op, len(items) - 1, shape)),
    ),
    OnItems(
        "TensorListStack",
        f"{_LIST}, {_SHAPE} -> tensor: element_dtype",
        lambda op, items, shape: items.stacked(op, range(len(items)), shape),
        "num_elements: int = -1",
    ),
    OnItems(
        "TensorListGather",
        f"{_LIST}, indices: int32, {_SHAPE} -> values: element_dtype",
        lambda op, items, indices, shape: items.stacked(op, indices.tolist(), shape),
    ),
    OnItems(
        "TensorListScatterIntoExistingList",
        f"{_LIST}, tensor: element_dtype, indices: int32 -> output_handle: variant",
        _scatter,
    ),
    OnItems(
        "TensorListScatterV2",
        "tensor: element_dtype, indices: int32, element_shape: shape_type, "
        "num_elements: int32 -> output_handle: variant",
        lambda op, rows, indices, shape, size: _scatter(
            op, Items((), _dims(shape)).resized(max(int(size), 0)), rows, indices
        ),
    ),
    OnItems(
        "TensorListConcatV2",
        f"{_LIST}, element_shape: shape_type, leading_dims: int64 -> tensor: element_dtype, lengths: int64",
        _concat,
    ),
    OnItems(
        "TensorListSplit",
        "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
        _split,
    ),
    OnItems("OptionalNone", "-> optional: variant", lambda op: Items()),
    OnItems(
        "OptionalFromValue",
        "components: Toutput_types -> optional: variant",
        lambda op, *values: Items((Items(tuple(map(_kept, values))),)),
        "Toutput_types: list(type)",
    ),
    OnItems("FakeParam", "-> output: dtype", _unused_value, "shape: shape"),
    # These two are ours: ZerosLike and AddN on such values.
    OnItems("ItemsZeros", "x: variant -> y: variant", lambda op, items: _zeros(items)),
    OnItems("ItemsSum", "a: variant, b: variant -> sum: variant", lambda op, a, b: _sum(a, b)),
]:
    register(_op)
