"""An iterator's position as a vector of strings, for a checkpoint: JSON, and then the arrays and texts that it names.

The position is the attributes of all the cursors. What belongs to the dataset itself is stored as its number in a walk
of the tree, so a position fits only a dataset that was built in the same way. Reading one makes only the classes
listed here, and runs no code from the file.
"""

from __future__ import annotations

import json
from collections import deque
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block
from eddyflow.data.cursors import Caller, Cursor, Scope
from eddyflow.data.cursors.base import ReadSize, is_element_error
from eddyflow.data.cursors.calling import Callee
from eddyflow.data.cursors.pool import Pool
from eddyflow.formats import protos, tensors
from eddyflow.graph import errors
from eddyflow.graph.clone import inner_ops
from eddyflow.graph.element_function import ElementFunction, functions_of
from eddyflow.io_ops.draws import Words
from eddyflow.io_ops.files import parsed
from eddyflow.io_ops.ragged_records import PackedRagged
from eddyflow.ops.imported.tensor_lists import Items

_VERSION = 1
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque}


def _with_subclasses(kind: Any) -> list[Any]:
    return [kind, *(each for child in kind.__subclasses__() for each in _with_subclasses(child))]


_OF_DATASETS = nodes.Node, nodes.Closure, nodes.Store
_OF_CURSORS = Cursor, Scope, Caller, Callee, ReadSize, Pool, Words
_OF_ELEMENTS = Block, Items, PackedRagged
# A file cache writes where its node says, so that node must come from the program, and never from a checkpoint.
_KINDS = {
    kind.__name__: kind
    for base in (*_OF_DATASETS, *_OF_CURSORS, *_OF_ELEMENTS)
    for kind in _with_subclasses(base)
    if kind not in (nodes.FileCache, nodes.Generator)
}
_ERRORS = {kind.__name__: kind for kind in _with_subclasses(errors.OpError)}


def _parts_of_dataset(root: nodes.Node) -> list[Any]:
    """The nodes, functions and captured values, in an order that depends only on how the dataset was built."""
    found: list[Any] = [root]
    for item in found:
        if isinstance(item, nodes.Node):
            values = [getattr(item, field.name) for field in fields(item)]
            inner = [each for value in values for each in (value if isinstance(value, tuple) else [value])]
            found += [each for each in inner if isinstance(each, (nodes.Node, nodes.Closure, Block))]
        elif isinstance(item, nodes.Closure):
            found += [item.function, *item.captured]
        elif isinstance(item, ElementFunction):
            found += [each for op in item.ops for part in (op, *inner_ops(op)) for each in functions_of(part).values()]
    return found


def _outline(parts: list[Any]) -> list[str]:
    return [type(part).__name__ for part in parts if isinstance(part, (nodes.Node, ElementFunction))]


class _Writer:
    def __init__(self, known: list[Any]) -> None:
        self.objects = list(known)  # Kept, so that their ids stay theirs.
        self.numbers = {id(item): number for number, item in enumerate(known)}
        self.blobs: list[bytes] = []

    def blob(self, data: bytes) -> int:
        self.blobs.append(data)
        return len(self.blobs) - 1

    def write(self, value: Any) -> Any:
        if value is None or isinstance(value, (bool, int, str)):
            return value
        if isinstance(value, bytes):
            return ["bytes", self.blob(value)]
        if id(value) in self.numbers:
            return ["same", self.numbers[id(value)]]
        if isinstance(value, np.ndarray) and value.dtype == object:
            return ["objects", value.shape, list(map(self.write, value.flat))]
        if isinstance(value, np.ndarray):
            return ["array", self.blob(tensors.tensor_proto(value).SerializeToString())]
        if isinstance(value, Exception):
            if isinstance(value, errors.OpError):
                return ["error", type(value).__name__, str(value)]
            return ["error", "InvalidArgumentError" if is_element_error(value) else "UnknownError", str(value)]
        if isinstance(value, tuple):
            return ["tuple", list(map(self.write, value))]
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        if isinstance(value, (list, deque)):
            return [type(value).__name__, list(map(self.write, value))]
        if isinstance(value, dict):
            return ["dict", [[self.write(key), self.write(item)] for key, item in value.items()]]
        if _KINDS.get(type(value).__name__) is not type(value):
            raise errors.UnimplementedError.of(f"The position of an iterator cannot hold a {type(value).__name__}.")
        return ["object", type(value).__name__, {name: self.write(item) for name, item in _attributes(value).items()}]


def _attributes(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    left_out = ("context",) if isinstance(value, Caller) else getattr(value, "transient", ())
    return {name: item for name, item in vars(value).items() if name not in left_out}


def _pause_all(cursor: Cursor) -> None:
    """Consumers first, since a thread that is running may start those further upstream."""
    cursor.pause()
    for each in cursor.upstream():
        _pause_all(each)


class _Reader:
    def __init__(self, known: list[Any], blobs: list[bytes]) -> None:
        self.objects, self.blobs = list(known), blobs

    def read(self, stored: Any) -> Any:
        match stored:
            case None | bool() | int() | str():
                return stored
            case ["bytes", number]:
                return self.blobs[number]
            case ["same", number]:
                return self.objects[number]
            case ["objects", shape, items]:
                return np.fromiter(map(self.read, items), object, len(items)).reshape(shape)
            case ["array", number]:
                return tensors.tensor_value(parsed(protos.TensorProto, self.blobs[number])).copy()
            case ["error", kind, message]:
                return _ERRORS[kind].of(message)
            case ["tuple", items]:
                return tuple(map(self.read, items))
            case ["list" | "deque" as kind, items]:
                self.objects.append(sequence := _SEQUENCES[kind]())
                sequence.extend([self.read(item) for item in items])
                return sequence
            case ["dict", pairs]:
                self.objects.append(mapping := dict[Any, Any]())
                mapping.update([(self.read(key), self.read(item)) for key, item in pairs])
                return mapping
            case ["object", kind, attributes] if not any(name.startswith("_") for name in attributes):
                made: object = object.__new__(_KINDS[kind])
                self.objects.append(made)
                for name, item in attributes.items():
                    object.__setattr__(made, name, self.read(item))
                return made
        raise ValueError(f"unknown entry {str(stored)[:40]}")


def saved_position(cursor: Cursor) -> np.ndarray:
    _pause_all(cursor)
    parts = _parts_of_dataset(cursor.node)
    writer = _Writer([*parts, cursor.scope.caller])
    header = {"version": _VERSION, "dataset": _outline(parts), "parts": len(parts), "cursor": writer.write(cursor)}
    return np.array([json.dumps(header).encode(), *writer.blobs], object)


def restored_cursor(position: np.ndarray, root: nodes.Node, caller: Caller) -> Cursor:
    parts = _parts_of_dataset(root)
    try:
        text, *blobs = position.ravel().tolist()
        header = json.loads(text)
        if header["version"] != _VERSION:
            raise ValueError(f"it has the version {header['version']}")
        if (header["dataset"], header["parts"]) != (_outline(parts), len(parts)):
            raise errors.FailedPreconditionError.of(
                f"The saved position is one in a dataset made of {header['dataset']}, "
                f"but the iterator's dataset is made of {_outline(parts)}."
            )
        cursor = _Reader([*parts, caller], blobs).read(header["cursor"])
        if not isinstance(cursor, Cursor):
            raise ValueError("it holds no cursor")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise errors.DataLossError.of(f"The saved position of the iterator cannot be read: {error}") from None
    return cursor
