"""What variable scopes and banks, which are built on `Variable`, add to the making of one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eddyflow.graph import Graph


@dataclass
class CreationHooks:
    """The hooks of one graph. Each is None until the graph uses the feature."""

    # The current variable scope's `use_resource`.
    use_resource: Callable[[], bool | None] | None = None
    # Makes the variable for a name that holds an `eddyflow.index`: (kind, name, initial value, options) -> member.
    create_member: Callable[..., Any] | None = None


def hooks_of(graph: Graph) -> CreationHooks:
    if CreationHooks not in graph.extras:
        graph.extras[CreationHooks] = CreationHooks()
    return graph.extras[CreationHooks]
