"""Bools in integer fields. Protobuf took them until version 7, and programs write `Int64List(value=[True])`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def as_integers(value: Any) -> Any:
    """`value` with 0 and 1 for its bools. Bool and float fields take those too, so the field's type does not matter."""
    if isinstance(value, (bool, np.bool_)):
        return int(value)
    if isinstance(value, Mapping):
        return {as_integers(key): as_integers(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set)) or (isinstance(value, np.ndarray) and value.ndim):
        return [as_integers(item) for item in value]
    return value


def _repeatable(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def accept_in_message(kind: Any) -> None:
    """Let a message class take them in its constructor and by assignment."""
    construct, assign = kind.__init__, kind.__setattr__

    def __init__(self: Any, /, **fields: Any) -> None:
        for name, value in fields.items():
            if hasattr(value, "__next__"):  # A failed attempt would use up part of it.
                fields[name] = list(value)
        try:
            construct(self, **fields)
            return
        except TypeError:
            self.Clear()
        construct(self, **as_integers(fields))

    def __setattr__(self: Any, name: str, value: Any) -> None:
        assign(self, name, int(value) if isinstance(value, (bool, np.bool_)) else value)

    kind.__init__, kind.__setattr__ = __init__, __setattr__


def accept_in_containers(upb: Any) -> None:
    """Let repeated and map fields take them. These classes serve every message in the process."""
    for name in ("append", "extend", "insert", "__setitem__"):
        setattr(upb.RepeatedScalarContainer, name, _lenient(getattr(upb.RepeatedScalarContainer, name)))
    for kind in object.__subclasses__():  # The module does not export this class.
        if kind.__name__ == "ScalarMapContainer" and kind.__module__ == upb.__name__:
            kind.__setitem__ = _lenient(kind.__setitem__)  # type: ignore[index, attr-defined]


def _lenient(method: Any) -> Any:
    def lenient(self: Any, *args: Any) -> Any:
        given = [_repeatable(arg) for arg in args]
        try:
            return method(self, *given)
        except TypeError:
            pass  # The container is as it was.
        return method(self, *as_integers(given))

    return lenient
