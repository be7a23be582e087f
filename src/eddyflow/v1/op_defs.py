"""`op_def_registry`: the OpDef of each op type."""

from __future__ import annotations

from typing import Any

from eddyflow.formats import protos
from eddyflow.formats.nodes import type_def
from eddyflow.graph.definition import all_definitions, find
from eddyflow.v1 import catalogue


def get(name: str) -> Any:
    """The OpDef of an op type, or None. That of one of TensorFlow's that only a file can hold has just its name."""
    if definition := find(name):
        return type_def(name, definition)
    return protos.OpDef(name=name) if name in catalogue.defined_in("raw_ops") else None


def get_registered_ops() -> dict[str, Any]:
    """Every OpDef, by the name of its type."""
    return {name: get(name) for name in (*all_definitions(), *catalogue.defined_in("raw_ops"))}
