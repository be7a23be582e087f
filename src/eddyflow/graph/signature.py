"""The inputs, outputs and attributes of an op type, parsed from two short strings.

    signature = "values: N*T, axis: Tidx -> output: T"
    attrs = "T: number; Tidx: index = int32; keep_dims: bool = False"

An argument's type is a dtype name, a type attribute (`T`), a counted list (`N*T`), a `list(type)`
attribute, or `Ref(T)` for a variable that the op writes. Type and count attributes that are not declared
accept anything.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.graph import dtypes, shapes
from eddyflow.graph.dtypes import DType

REQUIRED: Any = object()

# Attribute kinds that are a type, and the `DType.kind` letters that each allows.
TYPE_CLASSES = {
    "type": "biufcSOQ",
    "number": "iufc",
    "bits": "iufcQ",
    "real": "iuf",
    "inexact": "fc",
    "floating": "f",
    "complex": "c",
    "integer": "iu",
    "index": "i",
    "addable": "iufcS",
}


@dataclass(frozen=True)
class Arg:
    name: str
    dtype: DType | None = None
    type_attr: str = ""
    count_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.count_attr or self.type_list_attr)

    def dtypes(self, attrs: dict[str, Any]) -> list[DType]:
        if self.type_list_attr:
            return list(attrs[self.type_list_attr])
        dtype = self.dtype or attrs[self.type_attr]
        return [dtype._as_ref if self.is_ref else dtype] * (attrs[self.count_attr] if self.count_attr else 1)


@dataclass(frozen=True)
class Attr:
    """`kind` is int, float, bool, string, shape, tensor, object (any Python value), a type class, or list(...)."""

    name: str
    kind: str
    default: Any = REQUIRED

    def checked(self, value: Any) -> Any:
        """`value` as `Operation.attrs` holds it: str, DType, Dims, ndarray, number, or a list of these."""
        if self.kind.startswith("list("):
            if isinstance(value, (str, bytes)) or not hasattr(value, "__iter__"):
                raise TypeError(f"Attribute '{self.name}' must be a list, not {value!r}")
            return [self._item(self.kind[5:-1], item) for item in value]
        return self._item(self.kind, value)

    def _item(self, kind: str, value: Any) -> Any:
        if kind in TYPE_CLASSES:
            dtype = dtypes.as_dtype(value).base_dtype
            if dtype.kind not in TYPE_CLASSES[kind]:
                raise TypeError(f"Attribute '{self.name}' must be a type of the class '{kind}', not {dtype.name}")
            return dtype
        if kind == "shape":
            return shapes.as_dims(value)
        if kind == "string" and isinstance(value, (str, bytes)):
            return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
        if kind == "bool" and isinstance(value, (int, np.bool_)):
            return bool(value)
        if kind in ("int", "float") and not isinstance(value, (str, bytes)):
            if hasattr(value, "__int__"):
                return int(value) if kind == "int" else float(value)
        if kind in ("tensor", "object"):
            return value
        raise TypeError(f"Attribute '{self.name}' must be of type {kind}, not {value!r}")


class Signature:
    def __init__(self, signature: str, attrs: str) -> None:
        self.attrs = {attr.name: attr for attr in map(_parse_attr, _pieces(attrs, ";"))}
        inputs, _, outputs = signature.partition("->")
        self.inputs = [self._parse_arg(text) for text in _pieces(inputs, ",")]
        self.outputs = [self._parse_arg(text) for text in _pieces(outputs, ",")]
        self.refs = [position for position, arg in enumerate(self.inputs) if arg.is_ref]

    def _parse_arg(self, text: str) -> Arg:
        name, kind = _pieces(text, ":")
        is_ref = kind.startswith("Ref(")
        count, _, kind = (kind[4:-1] if is_ref else kind).rpartition("*")
        if count:
            self.attrs.setdefault(count, Attr(count, "int"))
        if isinstance(getattr(dtypes, kind, None), DType):
            return Arg(name, dtype=getattr(dtypes, kind), count_attr=count, is_ref=is_ref)
        if self.attrs.setdefault(kind, Attr(kind, "type")).kind.startswith("list("):
            return Arg(name, type_list_attr=kind)
        return Arg(name, type_attr=kind, count_attr=count, is_ref=is_ref)

    def complete(self, given: dict[str, Any], input_dtypes: list[DType]) -> dict[str, Any]:
        """Every attribute: those given, those that follow from the inputs, and the defaults."""
        attrs = {key: self.attrs[key].checked(value) if key in self.attrs else value for key, value in given.items()}
        position = 0
        for arg in self.inputs:
            count = self._count(arg, attrs, len(input_dtypes))
            found = [dtype.base_dtype for dtype in input_dtypes[position : position + count]]
            position += count
            if arg.type_list_attr:
                attrs[arg.type_list_attr] = found
                continue
            for dtype in found:
                if arg.type_attr and arg.type_attr not in attrs:
                    attrs[arg.type_attr] = self.attrs[arg.type_attr].checked(dtype)
                wanted = arg.dtype or attrs[arg.type_attr]
                if dtype is not wanted:
                    raise TypeError(f"Input '{arg.name}' is {dtype.name}, which does not match type {wanted.name}")
        if position != len(input_dtypes):
            raise TypeError(f"Expected {position} inputs, but got {len(input_dtypes)}")
        for name, attr in self.attrs.items():
            if name not in attrs:
                if attr.default is REQUIRED:
                    raise TypeError(f"Attribute '{name}' is required")
                attrs[name] = attr.default
        return attrs

    def _count(self, arg: Arg, attrs: dict[str, Any], total: int) -> int:
        if not arg.is_list:
            return 1
        if arg.type_list_attr in attrs:
            return len(attrs[arg.type_list_attr])
        lists = sum(other.is_list for other in self.inputs)
        share = (total - len(self.inputs) + lists) // lists
        return attrs.setdefault(arg.count_attr, share) if arg.count_attr else share


def _pieces(text: str, separator: str) -> list[str]:
    return [piece.strip() for piece in text.split(separator) if piece.strip()]


def _parse_attr(text: str) -> Attr:
    declaration, has_default, default = text.partition("=")
    name, kind = _pieces(declaration, ":")
    if not has_default:
        return Attr(name, kind)
    value = default.strip() if kind in TYPE_CLASSES else ast.literal_eval(default.strip())
    return Attr(name, kind, Attr(name, kind).checked(value))
