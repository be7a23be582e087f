"""Our own op types, written with TensorFlow's. Each function takes the op's attributes and then its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Tensor, dtypes
from eddyflow.ops import cast, constant, raw

Attrs = dict[str, Any]


def _shape(dims: Dims) -> Tensor:
    return constant(np.array(-1 if dims is None else [-1 if size is None else size for size in dims], np.int32))


def _at_least(items: Tensor, size: Tensor) -> Tensor:
    """TensorFlow's lists grow only when told to."""
    return raw.TensorListResize(items, raw.Maximum(raw.TensorListLength(items), size))


def _add(attrs: Attrs, items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    items = _at_least(items, index + 1)
    old = raw.TensorListGetItem(items, index, raw.Shape(item), element_dtype=item.dtype)
    return raw.TensorListSetItem(items, index, raw.AddN([old, item]))


def _merge(attrs: Attrs, a: Tensor, b: Tensor) -> Tensor:
    return raw.AddN([_at_least(a, raw.TensorListLength(b)), _at_least(b, raw.TensorListLength(a))])


def _concat(attrs: Attrs, items: Tensor, row_shape: Tensor) -> list[Tensor]:
    joined, lengths = raw.TensorListConcatV2(
        items, _shape(items.element.dims), np.zeros(0, np.int64), element_dtype=attrs["dtype"]
    )
    return [joined, cast(lengths, dtypes.int32)]


def _sum_to(attrs: Attrs, value: Tensor, shape: Tensor) -> Tensor:
    axes = raw.BroadcastGradientArgs(raw.Shape(value, out_type=shape.dtype), shape)[1]
    return raw.Reshape(raw.Sum(value, axes), shape)


def _add_to_slice(attrs: Attrs, value: Tensor, begin: Tensor, end: Tensor, strides: Tensor, part: Tensor) -> Tensor:
    return value + raw.StridedSliceGrad(raw.Shape(value, out_type=begin.dtype), begin, end, strides, part, **attrs)


EXPANSIONS: dict[str, Callable[..., Any]] = {
    "ListNew": lambda attrs, size: raw.TensorListReserve(-1, size, element_dtype=attrs["element"].dtype),
    "ListSize": lambda attrs, items: raw.TensorListLength(items),
    "ListSet": lambda attrs, items, index, item: raw.TensorListSetItem(_at_least(items, index + 1), index, item),
    "ListAdd": _add,
    "ListMerge": _merge,
    "ListGet": lambda attrs, items, index: raw.TensorListGetItem(
        items, index, _shape(items.element.dims), element_dtype=attrs["dtype"]
    ),
    "ListGetOrZeros": lambda attrs, items, index, shape: raw.TensorListGetItem(
        _at_least(items, index + 1), index, shape, element_dtype=attrs["dtype"]
    ),
    "ListStack": lambda attrs, items: raw.TensorListStack(
        items, _shape(items.element.dims), element_dtype=attrs["dtype"]
    ),
    "ListToDense": lambda attrs, items, shape: raw.TensorListStack(
        raw.TensorListResize(items, shape[0]), shape[1:], element_dtype=attrs["dtype"]
    ),
    "ListUnstack": lambda attrs, items, rows: raw.TensorListScatterIntoExistingList(
        items, rows, raw.Range(0, raw.Shape(rows)[0], 1)
    ),
    "ListConcat": _concat,
    "ItemsZeros": lambda attrs, items: raw.ZerosLike(items),
    "ItemsSum": lambda attrs, a, b: raw.AddN([a, b]),
    "ReadRow": lambda attrs, table, index: raw.GatherV2(table, index, 0),
    "AddRow": lambda attrs, table, index, row: raw.TensorScatterAdd(
        table, raw.Reshape(index, [1, 1]), raw.ExpandDims(row, 0)
    ),
    "SumTo": _sum_to,
    "StridedSliceAdd": _add_to_slice,
}
# These need Python objects or have no counterpart. They go out as a PyFunc, which TensorFlow loads but cannot run.
HOST_ONLY = {
    "DecodeImage",
    "DeserializeIteratorFromStrings",
    "Pipeline",
    "PythonGeneratorDataset",
    "SerializeIteratorToStrings",
    "QueueClear",
    "QueuePeek",
    "QueueSelect",
    "ResourceSparseAccumulatorApplyGradient",
    "ResourceSparseAccumulatorTakeGradient",
    "ResourceSparseConditionalAccumulator",
    "StagingMap",
    "StagingMapPut",
    "StagingMapSize",
    "StagingMapTake",
    "StagingMapTakeAny",
    "StagingQueue",
}
