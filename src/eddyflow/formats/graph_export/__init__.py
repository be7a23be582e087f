"""A graph as a GraphDef that TensorFlow can run, and that imports here with the same meaning.

Loops and branches become TensorFlow's functional While and If. Ops outside them keep their names.
"""

from __future__ import annotations

from typing import Any

from eddyflow.formats import protos
from eddyflow.formats.graph_export.writer import Export, Writer
from eddyflow.graph import Graph

GRAPH_DEF_VERSION = 134  # That of TensorFlow 1.15.


def graph_def(graph: Graph, add_shapes: bool = False) -> Any:
    functions = dict(graph.extras.get("imported_functions", {}))
    writer = Writer(Export(graph, functions), (graph.root,), add_shapes=add_shapes)
    writer.write_block(graph.root)
    result = protos.GraphDef(node=writer.nodes, versions={"producer": GRAPH_DEF_VERSION})
    if functions:
        result.library.function.extend(functions.values())
    return result
