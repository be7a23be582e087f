"""A graph as a GraphDef."""

from __future__ import annotations

from typing import Any

from eddyflow.formats import protos
from eddyflow.formats.nodes import node_def
from eddyflow.graph import Graph


def graph_def(graph: Graph, add_shapes: bool = False) -> Any:
    return protos.GraphDef(node=[node_def(op) for op in graph.get_operations()], versions={"producer": 134})
