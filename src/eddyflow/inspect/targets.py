"""What `explain` and `draw` share: turning a user's fetches into graph elements, and naming those for a reader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.sessions.call import fetchable, parts_of
from eddyflow.graph import Graph, Operation, Tensor, get_default_graph, nest


def resolve(fetches: Any) -> tuple[Graph, list[Tensor | Operation]]:
    """The graph and the flat fetches, from anything that `Session.run` takes."""
    parts = [part for item in nest.flatten(fetches) for part in parts_of(item)]
    graph = next((part.graph for part in parts if hasattr(part, "graph")), None) or get_default_graph()
    return graph, [fetchable(graph, part) for part in parts]


def short_name(tensor: Tensor) -> str:
    return tensor.name if tensor.value_index > 0 else tensor.op.name


def type_text(tensor: Tensor, dims: Any = None) -> str:
    if tensor.element is not None:
        return "list"
    dims = tensor.dims if dims is None else dims
    name = tensor.dtype.base_dtype.name
    if dims is None:
        return f"{name}[...]"
    sizes = ", ".join("?" if size is None else str(size) for size in dims)
    return f"{name}[{sizes}]" if sizes else name


def listed(names: Sequence[str], limit: int = 4) -> str:
    if len(names) <= limit + 1:
        return ", ".join(names)
    return f"{', '.join(names[:limit])} and {len(names) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
