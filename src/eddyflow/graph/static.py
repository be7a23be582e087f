"""Values that are known while the graph is being built, which shape rules need."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph.definition import Role
from eddyflow.graph.errors import OpError
from eddyflow.graph.shapes import Dims, element_count
from eddyflow.graph.tensor import Operation, Tensor

_MAX_ELEMENTS = 256
_MAX_DEPTH = 24
_UNKNOWN = -(2**31) + 7  # Marks an unknown entry of a partly known integer tensor.
# Ops that only move entries around, and which of their inputs hold the entries.
_MOVERS = {
    "Pack": slice(None),
    "ConcatV2": slice(-1),
    "Concat": slice(1, None),
    "Unpack": slice(1),
    "StridedSlice": slice(1),
    "Slice": slice(1),
    "GatherV2": slice(1),
    "Identity": slice(1),
    "Reshape": slice(1),
    "ExpandDims": slice(1),
    "Squeeze": slice(1),
    "ReverseV2": slice(1),
    "StopGradient": slice(1),
    "Cast": slice(1),
}


def static_value(tensor: Any) -> Any:
    """The tensor's value, if it is a constant or a small result of constants and static shapes; else None."""
    if tensor.op.definition.role is Role.CONSTANT:
        return tensor.op.attrs["value"]
    value = _partial(tensor, 0)
    return None if value is None or not _is_whole(value) else value


def static_dims(tensor: Tensor) -> Dims:
    """The shape that an integer vector describes, with None for sizes that are unknown or negative."""
    sizes = static_entries(tensor)
    return None if sizes is None else tuple(None if size is None or size < 0 else size for size in sizes)


def static_entries(tensor: Tensor) -> list[int | None] | None:
    """The entries of an integer vector with None for unknown ones, or None if even its length is unknown."""
    value = _partial(tensor, 0)
    if value is not None:
        return [None if entry == _UNKNOWN else entry for entry in value.ravel().tolist()]
    count = element_count(tensor.dims)
    return None if count is None or count > _MAX_ELEMENTS else [None] * count


def _is_whole(value: Any) -> bool:
    return value.dtype.kind != "i" or value.dtype.itemsize < 4 or not (value == _UNKNOWN).any()


def _holds_sizes(tensor: Tensor) -> bool:
    return tensor.dtype.kind == "i" and tensor.dtype.size >= 4


def _partial(tensor: Any, depth: int) -> Any:
    op = tensor.op
    if op.definition.role is Role.CONSTANT:
        return op.attrs["value"]
    if "_static" in tensor.__dict__:
        return tensor._static
    count = element_count(tensor.dims)
    if count is None or count > _MAX_ELEMENTS or depth > _MAX_DEPTH or tensor.dtype.kind in "OQ":
        return None
    if not _depends_only_on_inputs(op) or tensor.variable_op is not None:
        return None
    tensor._static = value = _of_shape(tensor) if op.definition.shape_only else _folded(tensor, depth)
    return value


def _of_shape(tensor: Tensor) -> Any:
    op = tensor.op
    dims = op.inputs[tensor.value_index if op.type == "ShapeN" else 0].dims
    if dims is None:
        return None
    value: Any = {"Rank": len(dims), "Size": element_count(dims)}.get(op.type)
    if op.type in ("Shape", "ShapeN"):
        value = [_UNKNOWN if size is None else size for size in dims]
    try:
        return None if value is None else np.array(value, tensor.dtype.numpy)
    except OverflowError:
        return None  # The op will say so if it ever runs.


def _folded(tensor: Tensor, depth: int) -> Any:
    op = tensor.op
    moved = range(len(op.inputs))[_MOVERS[op.type]] if op.type in _MOVERS and _holds_sizes(tensor) else ()
    values = []
    for position, source in enumerate(op.inputs):
        value = _partial(source, depth + 1)
        if position in moved and _holds_sizes(source):
            if value is None and (element_count(source.dims) or _MAX_ELEMENTS) < _MAX_ELEMENTS:
                value = np.full(source.dims, _UNKNOWN, source.dtype.numpy)
        elif value is not None and not _is_whole(value):
            return None
        if value is None:
            return None
        values.append(value)
    try:
        with np.errstate(all="ignore"):
            result = op.definition.kernel(op, *values)
    except (ValueError, IndexError, ArithmeticError, OpError):
        return None  # The op will say so if it ever runs.
    return np.asarray(result[tensor.value_index] if op.definition.returns_many else result, tensor.dtype.numpy)


def _depends_only_on_inputs(op: Operation) -> bool:
    kind = op.definition
    return kind.role is Role.COMPUTATION and not (kind.is_fed or kind.effect or kind.has_state)
