"""The order of a functional model's calls and layers, which is also the order of its weights in files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from eddyflow.keras.engine.inputs import InputLayer
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import Node


def _walk(last_nodes: list[Node], first_nodes: set[Node]) -> tuple[list[Node], dict[Layer, int]]:
    """Depth first: each node after its parents, and the layers numbered as they are first met."""
    finished: dict[Node, None] = {}
    layer_numbers: dict[Layer, int] = {}
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(last_nodes))]
    while stack:
        node, parents = stack[-1]
        parent = next((each for each in parents if each not in finished), None)
        if parent is not None:
            layer_numbers.setdefault(parent.outbound_layer, len(layer_numbers))
            stack.append((parent, iter([] if parent in first_nodes else parent.parents)))
            continue
        stack.pop()
        if node is not None:
            finished[node] = None
    return list(finished), layer_numbers


def map_network(input_nodes: list[Node], output_nodes: list[Node]) -> tuple[dict[int, list[Node]], list[Layer]]:
    """The calls between the inputs and the outputs by their distance from the outputs, and the layers, farthest first.

    All the calls of a shared layer count as being as far as its farthest.
    """
    first_nodes = set(input_nodes)
    nodes, layer_numbers = _walk(output_nodes, first_nodes)
    node_depths: dict[Node, int] = {}
    layer_depths: dict[Layer, int] = {}
    for node in reversed(nodes):
        layer = node.outbound_layer
        if isinstance(layer, InputLayer) and node not in first_nodes:
            raise ValueError(
                f"Graph disconnected: the outputs depend on {node.output_tensors}, from layer '{layer.name}', "
                "which is not among the model's inputs."
            )
        depth = node_depths[node] = layer_depths[layer] = max(node_depths.get(node, 0), layer_depths.get(layer, 0))
        for parent in [] if node in first_nodes else node.parents:
            node_depths[parent] = max(depth + 1, node_depths.get(parent, 0))
    for node in input_nodes:
        if node.outbound_layer not in layer_depths:  # No output depends on it.
            node_depths[node] = layer_depths[node.outbound_layer] = 0
            layer_numbers[node.outbound_layer] = -1
    nodes_by_depth: dict[int, list[Node]] = {}
    for node, depth in node_depths.items():
        nodes_by_depth.setdefault(depth, []).append(node)
    return nodes_by_depth, sorted(layer_depths, key=lambda layer: (-layer_depths[layer], layer_numbers[layer]))


def in_call_order(nodes_by_depth: dict[int, list[Node]]) -> list[Node]:
    """The nodes, each after those that give its inputs."""
    return [node for depth in sorted(nodes_by_depth, reverse=True) for node in nodes_by_depth[depth]]


def check_names(layers: list[Any]) -> None:
    """Files find layers by their names."""
    seen: set[str] = set()
    for layer in layers:
        if layer.name in seen:
            count = sum(1 for each in layers if each.name == layer.name)
            raise ValueError(f"{count} layers of the model are named '{layer.name}'. Give each a name of its own.")
        seen.add(layer.name)
