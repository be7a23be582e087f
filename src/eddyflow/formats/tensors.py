"""Between NumPy arrays and TensorProto."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.formats import limits, protos
from eddyflow.graph import Dims, DType, as_dtype, dtypes, shapes

# The field that holds each type's values. Smaller integers use `int_val`.
_FIELDS = {
    "float16": "half_val",
    "bfloat16": "half_val",
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "string": "string_val",
}
_LARGE = 1 << 20  # From this many elements on, one repeated value is not written out in memory.


def shape_proto(dims: Dims) -> Any:
    if dims is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in dims])


def stored_dims(shape: Any) -> tuple[int, ...]:
    """The shape of a stored value, which must be wholly known."""
    dims = shapes.as_dims(shape)
    if not shapes.is_known(dims) or len(dims) > limits.TENSOR_RANK or math.prod(max(1, n) for n in dims) >= 2**59:
        raise ValueError(f"{shapes.show(dims)} is not a valid shape for a stored tensor")
    return dims


def tensor_proto(array: np.ndarray) -> Any:
    dtype = as_dtype(array.dtype)
    proto = protos.TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape_proto(array.shape))
    if array.size and not any(array.strides):
        array = array.flat[:1]
    if array.size > 1 and dtype is not dtypes.string:
        proto.tensor_content = content(array)
    else:
        spell_out(proto, array)
    return proto


def content(array: np.ndarray) -> bytes:
    """The bytes for a TensorProto's `tensor_content`."""
    if array.nbytes > limits.MESSAGE_BYTES:
        raise ValueError("The value is larger than 2GB, which is the most that a TensorProto holds.")
    return array.tobytes()


def spell_out(proto: Any, array: np.ndarray) -> None:
    """Put the values of `array` in the field for their type."""
    dtype, flat = as_dtype(array.dtype), np.ascontiguousarray(array).reshape(-1)
    getattr(proto, _FIELDS.get(dtype.name, "int_val")).extend(flat.view(_field_type(dtype)).tolist())


def _field_type(dtype: DType) -> np.dtype:
    """What the values in a field are: halves are kept as their bits, and complex numbers as pairs."""
    return np.dtype(np.uint16) if dtype is dtypes.float16 else dtype.real_dtype.numpy


def field_values(proto: Any, dtype: DType) -> np.ndarray:
    """The values that `proto` spells out, flat."""
    if dtype.kind == "O":
        raise TypeError(f"A stored tensor of type {dtype.name} cannot be read")
    if proto.tensor_content and dtype is not dtypes.string:
        return np.frombuffer(proto.tensor_content, dtype.numpy)
    field = getattr(proto, _FIELDS.get(dtype.name, "int_val"))
    if dtype is dtypes.string:
        return np.array(list(field), object)
    return np.array(field).astype(_field_type(dtype)).view(dtype.numpy)


def tensor_value(proto: Any) -> np.ndarray:
    """The array in `proto`, which may be read-only. A short list of values ends by repeating the last."""
    dtype, dims = as_dtype(proto.dtype).base_dtype, stored_dims(proto.tensor_shape)
    count, values = math.prod(dims), field_values(proto, dtype)
    if values.size == count:
        return values.reshape(dims)
    if proto.tensor_content or values.size > max(count, 1):
        raise ValueError(f"A tensor of shape {dims} has {count} values, but {values.size} are stored")
    if count * dtype.size > limits.CONSTANT_BYTES:
        raise ValueError(f"A constant of shape {dims} is over the limit of {limits.CONSTANT_BYTES} bytes")
    last = np.array(values[-1] if values.size else b"" if dtype is dtypes.string else 0, dtype.numpy)
    if count >= _LARGE and values.size <= 1:
        return np.broadcast_to(last, dims)
    filled = np.full(count, last)
    filled[: values.size] = values[:count]
    return filled.reshape(dims)
