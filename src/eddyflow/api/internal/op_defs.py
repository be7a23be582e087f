"""`op_def_registry`: the OpDef of each op type that we have."""

from __future__ import annotations

from typing import Any

from eddyflow.formats.nodes import type_def
from eddyflow.graph.definition import all_definitions, find


def get(name: str) -> Any:
    """The OpDef of an op type, or None."""
    definition = find(name)
    return None if definition is None else type_def(name, definition)


def get_registered_ops() -> dict[str, Any]:
    """Every OpDef, by the name of its type."""
    return {name: type_def(name, definition) for name, definition in all_definitions().items()}
