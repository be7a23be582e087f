"""Adding a GraphDef to a graph.

Switch and Merge nodes and function calls become While and If ops and plain ops. Every node's name stays that of an
op. A node that we cannot build becomes a stand-in, which fails only if a run needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.formats.graph_import.builder import Builder, Import
from eddyflow.formats.graph_import.source import Source
from eddyflow.formats.nodes import split_input
from eddyflow.graph import Graph, Tensor


def import_graph(
    graph: Graph,
    graph_def: Any,
    prefix: str = "",
    input_map: dict[str, Any] | None = None,
    wanted: Sequence[str] = (),
    op_list: Any = None,
    keep_devices: bool = True,
) -> Callable[[str], str]:
    """Returns the function from a name in `graph_def` to that in `graph`. The names in `wanted` must exist."""
    shared = Import(graph, graph_def, op_list, keep_devices)
    mapped = {split_input(key): value for key, value in (input_map or {}).items()}
    source = Source.of_graph(graph_def, mapped)
    for key in input_map or {}:
        if not source.has(split_input(key), shared.library) and split_input(key)[0] not in source.consumers:
            raise ValueError(f"Attempted to map inputs that were not found in graph_def: [{key}]")
    for name in wanted:
        if not source.has(split_input(name if ":" in name else f"^{name}"), shared.library):
            raise ValueError(f"Requested return element '{name}' not found in graph def")
    source.asked.update(map(split_input, wanted), mapped)
    builder = Builder(shared, source, lambda name: prefix + name, graph.building.controls)
    for (name, index), value in mapped.items():
        if index < 0:
            builder.mapped_controls[name] = value.op if isinstance(value, Tensor) else value
        else:
            builder.mapped[name, index] = value
    with graph.as_default(), graph.name_scope(None):
        builder.build()
    graph.extras.setdefault("imported_functions", {}).update(
        {name: function for name, function in shared.library.functions.items() if name not in shared.inlined}
    )

    def rename(text: str) -> str:
        name, colon, index = text.partition(":")
        return builder.names.get(name, prefix + name) + colon + index

    return rename
