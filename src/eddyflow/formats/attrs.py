"""Between AttrValue protobufs and the plain values that `Operation.attrs` holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.formats import protos
from eddyflow.formats.tensors import shape_proto, tensor_proto, tensor_value
from eddyflow.graph import DType, TensorShape, as_dtype, shapes
from eddyflow.graph.signature import TYPE_CLASSES

_READERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": as_dtype,
    "shape": shapes.as_dims,
    "tensor": tensor_value,
    "func": lambda function: function,
}
_WRITERS: dict[str, Any] = {
    "s": lambda text: text.encode(errors="surrogateescape") if isinstance(text, str) else text,
    "i": int,
    "f": float,
    "b": bool,
    "type": int,
    "shape": lambda shape: shape_proto(shapes.as_dims(shape)),
    "tensor": tensor_proto,
    "func": lambda function: function,
}
_DECLARED = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "shape": "shape",
    "tensor": "tensor",
    **dict.fromkeys(TYPE_CLASSES, "type"),
}
_BY_CLASS: list[tuple[Any, str]] = [
    ((str, bytes), "s"),
    ((bool, np.bool_), "b"),
    ((int, np.integer), "i"),
    ((float, np.floating), "f"),
    (DType, "type"),
    ((tuple, type(None), TensorShape), "shape"),
    (np.ndarray, "tensor"),
]


def attr_from_proto(attr: Any) -> Any:
    field = attr.WhichOneof("value")
    if field == "list":
        return [read(item) for name, read in _READERS.items() for item in getattr(attr.list, name)]
    if field not in _READERS:
        raise ValueError("An attribute has no value")
    return _READERS[field](getattr(attr, field))


def attr_proto(value: Any, kind: str = "object") -> Any:
    """The AttrValue for a value of a declared kind. A TypeError means that a file cannot hold it."""
    if isinstance(value, protos.AttrValue):
        return value
    if not isinstance(value, list):
        field = _field(value, kind)
        return protos.AttrValue(**{field: _WRITERS[field](value)})
    attr = protos.AttrValue(list={})
    for item in value:
        field = _field(item, kind.removeprefix("list(").removesuffix(")"))
        getattr(attr.list, field).append(_WRITERS[field](item))
    return attr


def _field(value: Any, kind: str) -> str:
    if kind in _DECLARED:
        return _DECLARED[kind]
    if isinstance(value, protos.NameAttrList):
        return "func"
    for classes, field in _BY_CLASS:
        if isinstance(value, classes):
            return field
    raise TypeError(f"A {type(value).__name__} cannot be stored as an attribute")
