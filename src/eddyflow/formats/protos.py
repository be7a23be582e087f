"""TensorFlow's protobuf messages and enums as attributes of this module: `protos.GraphDef`, `protos.DT_FLOAT`.

They are built from `schemas.txt` on first use, in a pool of their own, so that TensorBoard's classes of the same
names can live in the same process.
"""

from __future__ import annotations

import re
import threading
from pathlib import Path
from typing import Any

from eddyflow.formats import booleans

_PACKAGE = "tensorflow"
_ENTRY = re.compile(r"^([\w.]+)(:| =) (.*(?:\n +.*)*)", re.MULTILINE)
_lock = threading.RLock()
_names: dict[str, Any] = {}


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        with _lock:
            if not _names:
                _names.update(_load())
                globals().update(_names)
    if name not in _names:
        raise AttributeError(f"There is no protobuf message or enum named '{name}'")
    return _names[name]


def _load() -> dict[str, Any]:
    from google.protobuf import any_pb2, descriptor_pool, message_factory
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    file = pool.AddSerializedFile(_describe(Path(__file__).with_name("schemas.txt").read_text()).SerializeToString())
    found: dict[str, Any] = {}
    for name, message in file.message_types_by_name.items():
        found[name] = message_factory.GetMessageClass(message)
        found[name].__module__ = __name__  # Where pickle finds it.
        fields = ", ".join(field.name for field in message.fields)
        found[name].__doc__ = f"The protobuf message {message.full_name}. Its fields: {fields or 'none'}."
        if _has_integers(message):
            booleans.accept_in_message(found[name])
        _make_nested_picklable(found[name], name)
    for name, enum in file.enum_types_by_name.items():
        found[name] = EnumTypeWrapper(enum)
        found.update(found[name].items())
    return found


def _has_integers(message: Any) -> bool:
    """In a field of its own, or as the values of a map."""
    entries = [each for each in message.nested_types if each.GetOptions().map_entry]
    fields = [*message.fields, *(entry.fields_by_name["value"] for entry in entries)]
    return any(
        field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_INT64, field.CPPTYPE_UINT32, field.CPPTYPE_UINT64)
        for field in fields
    )


def _make_nested_picklable(outer: Any, path: str) -> None:
    """protobuf looks a nested message's class up in its default pool, which ours are not in."""
    for name in outer.DESCRIPTOR.nested_types_by_name:
        nested = getattr(outer, name)
        nested.__module__, nested.__qualname__ = __name__, f"{path}.{name}"
        nested.__reduce__ = lambda self: (type(self), (), self.__getstate__())
        _make_nested_picklable(nested, nested.__qualname__)


def _describe(schemas: str) -> Any:
    from google.protobuf import descriptor_pb2

    file = descriptor_pb2.FileDescriptorProto(
        name="eddyflow.proto", package=_PACKAGE, syntax="proto3", dependency=["google/protobuf/any.proto"]
    )
    messages: dict[str, Any] = {}
    for full_name, separator, body in _ENTRY.findall(schemas):
        outer, _, name = full_name.rpartition(".")
        items = [item.split() for item in body.split(",")]
        if separator == ":":
            message = messages[full_name] = (messages[outer].nested_type if outer else file.message_type).add(name=name)
            for item in items:
                _add_field(message, full_name, *item)
        else:
            enum = (messages[outer] if outer else file).enum_type.add(name=name)
            for label, number in items:
                enum.value.add(name=label, number=int(number))
    return file


def _add_field(message: Any, owner: str, number: str, name: str, kind: str, oneof: str = "") -> None:
    field = message.field.add(name=name, number=int(number))
    if ">" in kind:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry", options={"map_entry": True})
        key, value = kind.split(">")
        _add_field(entry, "", "1", "key", key)
        _add_field(entry, "", "2", "value", value)
        kind = f"{owner}.{entry.name}[]"
    field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
    kind = kind.removesuffix("[]")
    if kind.islower():
        field.type = field.Type.Value("TYPE_" + kind.upper())
    else:
        field.type_name = f".{kind}" if kind.startswith("google.") else f".{_PACKAGE}.{kind}"
    if oneof:
        if not message.oneof_decl:
            message.oneof_decl.add(name=oneof)
        field.oneof_index = 0
