"""Our own op types, written with TensorFlow's. Each function takes the op's attributes and then its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.formats.foreign import definition_in_files
from eddyflow.graph import Dims, Tensor, dtypes
from eddyflow.ops import cast, constant, convert, raw

Attrs = dict[str, Any]


def _list_op(name: str, *inputs: Any, **attrs: Any) -> Any:
    tensors, op_type = [convert(value) for value in inputs], "TensorList" + name
    outputs = tensors[0].graph.add_op(definition_in_files(op_type), op_type, tensors, attrs).outputs  # type: ignore[arg-type]
    return outputs[0] if len(outputs) == 1 else outputs


def _shape(dims: Dims) -> Tensor:
    return constant(np.array(-1 if dims is None else [-1 if size is None else size for size in dims], np.int32))


def _at_least(items: Tensor, size: Tensor) -> Tensor:
    """TensorFlow's lists grow only when told to."""
    return _list_op("Resize", items, raw.Maximum(_list_op("Length", items), size))


def _add(attrs: Attrs, items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    items = _at_least(items, index + 1)
    old = _list_op("GetItem", items, index, raw.Shape(item), element_dtype=item.dtype)
    return _list_op("SetItem", items, index, raw.AddN([old, item]))


def _merge(attrs: Attrs, a: Tensor, b: Tensor) -> Tensor:
    return raw.AddN([_at_least(a, _list_op("Length", b)), _at_least(b, _list_op("Length", a))])


def _concat(attrs: Attrs, items: Tensor, row_shape: Tensor) -> list[Tensor]:
    joined, lengths = _list_op("ConcatV2", items, _shape(items.element.dims), np.zeros(0, np.int64),
                               element_dtype=attrs["dtype"])
    return [joined, cast(lengths, dtypes.int32)]


def _sum_to(attrs: Attrs, value: Tensor, shape: Tensor) -> Tensor:
    axes = raw.BroadcastGradientArgs(raw.Shape(value, out_type=shape.dtype), shape)[1]
    return raw.Reshape(raw.Sum(value, axes), shape)


def _add_to_slice(attrs: Attrs, value: Tensor, begin: Tensor, end: Tensor, strides: Tensor, part: Tensor) -> Tensor:
    return value + raw.StridedSliceGrad(raw.Shape(value, out_type=begin.dtype), begin, end, strides, part, **attrs)


EXPANSIONS: dict[str, Callable[..., Any]] = {
    "ListNew": lambda attrs, size: _list_op("Reserve", -1, size, element_dtype=attrs["element"].dtype),
    "ListSize": lambda attrs, items: _list_op("Length", items),
    "ListSet": lambda attrs, items, index, item: _list_op("SetItem", _at_least(items, index + 1), index, item),
    "ListAdd": _add,
    "ListMerge": _merge,
    "ListGet": lambda attrs, items, index: _list_op(
        "GetItem", items, index, _shape(items.element.dims), element_dtype=attrs["dtype"]),
    "ListGetOrZeros": lambda attrs, items, index, shape: _list_op(
        "GetItem", _at_least(items, index + 1), index, shape, element_dtype=attrs["dtype"]),
    "ListStack": lambda attrs, items: _list_op(
        "Stack", items, _shape(items.element.dims), element_dtype=attrs["dtype"]),
    "ListToDense": lambda attrs, items, shape: _list_op(
        "Stack", _list_op("Resize", items, shape[0]), shape[1:], element_dtype=attrs["dtype"]),
    "ListUnstack": lambda attrs, items, rows: _list_op(
        "ScatterIntoExistingList", items, rows, raw.Range(0, raw.Shape(rows)[0], 1)),
    "ListConcat": _concat,
    "ReadRow": lambda attrs, table, index: raw.GatherV2(table, index, 0),
    "AddRow": lambda attrs, table, index, row: raw.TensorScatterAdd(
        table, raw.Reshape(index, [1, 1]), raw.ExpandDims(row, 0)),
    "SumTo": _sum_to,
    "StridedSliceAdd": _add_to_slice,
}
# The writer deals with the others itself.
OWN_TYPES = {*EXPANSIONS, "If", "LoopIndex", "LoopParam", "MarkRead", "ReadMarks", "Tape", "ValueRead", "While"}
