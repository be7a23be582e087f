"""Element types, with TensorFlow's names and wire numbers."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

_REF_OFFSET = 100
_BY_ENUM: dict[int, DType] = {}
_BY_NAME: dict[str, DType] = {}
_BY_NUMPY: dict[np.dtype, DType] = {}


class DType:
    """The type of a tensor's elements. There is one instance per type, so `is` compares them."""

    name: str
    as_datatype_enum: int
    numpy: np.dtype
    kind: str  # NumPy's kind letter; "S" for strings, "Q" for quantized, "O" for resources and lists.
    base_dtype: DType

    def __new__(cls, type_enum: int) -> DType:
        if int(type_enum) not in _BY_ENUM:
            raise TypeError(f"{type_enum} is not the number of a data type")
        return _BY_ENUM[int(type_enum)]

    def __reduce__(self) -> tuple[Any, ...]:
        return DType, (self.as_datatype_enum,)

    @property
    def _is_ref_dtype(self) -> builtins.bool:
        return self.as_datatype_enum > _REF_OFFSET

    @property
    def _as_ref(self) -> DType:
        return _BY_ENUM[self.base_dtype.as_datatype_enum + _REF_OFFSET]

    @property
    def real_dtype(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self.base_dtype, self)

    @property
    def as_numpy_dtype(self) -> Any:
        return object if self.numpy.kind == "O" else self.numpy.type

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self.kind != "O"

    @property
    def is_bool(self) -> builtins.bool:
        return self.kind == "b"

    @property
    def is_integer(self) -> builtins.bool:
        return self.kind in "iu"

    @property
    def is_floating(self) -> builtins.bool:
        return self.kind == "f"

    @property
    def is_complex(self) -> builtins.bool:
        return self.kind == "c"

    @property
    def is_quantized(self) -> builtins.bool:
        return self.base_dtype in QUANTIZED_DTYPES

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.kind == "u"

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image of this type."""
        return (0, self.max) if self.is_integer else (0, 1)

    def _range(self) -> Any:
        if self.kind not in "iuf" and not self.is_quantized:
            raise TypeError(f"{self.name} has no smallest or largest value")
        return np.finfo(self.numpy) if self.is_floating else np.iinfo(self.numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return "tf." + self.name


def _define(name: str, number: int, numpy: Any, kind: str = "") -> DType:
    plain, ref = object.__new__(DType), object.__new__(DType)
    for dtype, suffix, offset in ((plain, "", 0), (ref, "_ref", _REF_OFFSET)):
        dtype.name, dtype.as_datatype_enum = name + suffix, number + offset
        dtype.numpy, dtype.base_dtype = np.dtype(numpy), plain
        dtype.kind = kind or dtype.numpy.kind
        _BY_ENUM[number + offset] = _BY_NAME[dtype.name] = dtype
    _BY_NUMPY.setdefault(plain.numpy, plain)
    return plain


float32 = _define("float32", 1, np.float32)
float64 = double = _define("float64", 2, np.float64)
int32 = _define("int32", 3, np.int32)
uint8 = _define("uint8", 4, np.uint8)
int16 = _define("int16", 5, np.int16)
int8 = _define("int8", 6, np.int8)
string = _define("string", 7, object, "S")
complex64 = _define("complex64", 8, np.complex64)
int64 = _define("int64", 9, np.int64)
bool = _define("bool", 10, np.bool_)
uint16 = _define("uint16", 17, np.uint16)
complex128 = _define("complex128", 18, np.complex128)
float16 = half = _define("float16", 19, np.float16)
resource = _define("resource", 20, object)
variant = _define("variant", 21, object)
uint32 = _define("uint32", 22, np.uint32)
uint64 = _define("uint64", 23, np.uint64)
# Quantized values are held as plain integers. They can be moved and dequantized, but have no arithmetic.
qint8 = _define("qint8", 11, np.int8, "Q")
quint8 = _define("quint8", 12, np.uint8, "Q")
qint32 = _define("qint32", 13, np.int32, "Q")
qint16 = _define("qint16", 15, np.int16, "Q")
quint16 = _define("quint16", 16, np.uint16, "Q")
QUANTIZED_DTYPES = frozenset([qint8, quint8, qint16, quint16, qint32])
bfloat16 = _define("bfloat16", 14, np.uint16, "Q")  # Only a name, so that files and scripts that mention it load.
_BY_NAME.update(float=float32, double=float64, half=float16)


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a name, a wire number, or a NumPy or Python type."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif isinstance(type_value, int):
        found = _BY_ENUM.get(type_value)
    elif type_value is float:
        found = float32
    elif isinstance(type_value, (type, np.dtype)):
        numpy = np.dtype(type_value)
        found = string if numpy.kind in "SU" else _BY_NUMPY.get(numpy.newbyteorder("="))
    if found is None:
        raise TypeError(f"Cannot convert {type_value!r} to a TensorFlow DType.")
    return found
