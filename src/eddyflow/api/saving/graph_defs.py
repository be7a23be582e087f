"""`tf.import_graph_def` and `tf.train.write_graph`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.formats import atomic, messages, protos
from eddyflow.graph import Graph, get_default_graph, graph_of, name_scope
from eddyflow.ops import convert
from eddyflow.ops.paths import local_path


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Write a graph or a GraphDef to the file `name` in `logdir`, and return its path."""
    message = graph_or_graph_def.as_graph_def() if isinstance(graph_or_graph_def, Graph) else graph_or_graph_def
    path = local_path(os.path.join(local_path(logdir), os.fsdecode(name)))
    with atomic.file_errors(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    messages.write_message(path, message, as_text)
    return path


def clear_devices(graph_def: Any) -> None:
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        for node in nodes:
            node.device = ""


def add_to_graph(
    graph_def: Any,
    scope: str | None,
    input_map: Any = None,
    op_list: Any = None,
    wanted: Sequence[str] = (),
    keep_devices: bool = True,
) -> Callable[[str], str]:
    """Import into the default graph. Returns the function from a name in `graph_def` to that in the graph."""
    from eddyflow.formats.graph_import import import_graph

    if not isinstance(input_map or {}, dict) or not all(isinstance(key, (str, bytes)) for key in input_map or {}):
        raise TypeError("`input_map` takes a dict from names to tensors.")
    with name_scope(scope, "import", list((input_map or {}).values())) as prefix:
        with name_scope("_inputs" if prefix else None, "inputs"):
            mapped = {
                _text(key): value if _text(key).startswith("^") else convert(value)
                for key, value in (input_map or {}).items()
            }
        return import_graph(get_default_graph(), graph_def, prefix, mapped, wanted, op_list, keep_devices)


def import_graph_def(
    graph_def: Any,
    input_map: Any = None,
    return_elements: Any = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add the nodes of a GraphDef to the default graph, and return the `return_elements`.

    `input_map` replaces tensors of the GraphDef by existing ones. Switch and Merge nodes become While and If ops.
    """
    del op_dict  # TensorFlow ignores it too.
    if not isinstance(graph_def, protos.GraphDef):
        if getattr(getattr(graph_def, "DESCRIPTOR", None), "name", None) != "GraphDef":
            raise TypeError("graph_def must be a GraphDef proto.")
        graph_def = protos.GraphDef.FromString(graph_def.SerializeToString())  # TensorBoard has a class of its own.
    elements = None if return_elements is None else list(return_elements)
    if not all(isinstance(element, (str, bytes)) for element in elements or []):
        raise TypeError("`return_elements` takes names, as strings in a list.")
    wanted, graph = [_text(element) for element in elements or []], graph_of(list((input_map or {}).values()))
    with graph.as_default():
        rename = add_to_graph(graph_def, name, input_map, producer_op_list, wanted)
    return None if elements is None else [graph.as_graph_element(rename(element)) for element in wanted]


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name
