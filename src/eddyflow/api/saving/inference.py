"""Simplifying a frozen GraphDef for inference: `optimize_for_inference` and the rewrites that it is made of.

Each function takes a GraphDef and returns a new one. eddyflow's compiler needs none of them, but export scripts
call them to make files for other engines.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from eddyflow.api.framework.tensor_protos import make_ndarray
from eddyflow.api.saving.graph_util import extract_sub_graph, remove_training_nodes, with_nodes
from eddyflow.formats.nodes import make_node, split_input
from eddyflow.graph import as_dtype

# For each kind of batch normalization, the positions of its inputs: mean, variance, beta and gamma.
_STATISTICS = {
    "BatchNormWithGlobalNormalization": (1, 2, 3, 4),
    "FusedBatchNorm": (3, 4, 2, 1),
    "FusedBatchNormV2": (3, 4, 2, 1),
    "FusedBatchNormV3": (3, 4, 2, 1),
}


def constant_node(name: str, value: np.ndarray) -> Any:
    return make_node(name, "Const", value=value, dtype=as_dtype(value.dtype))


class Nodes:
    """A copy of a GraphDef's nodes to edit, by name, with a count of how often each is read."""

    def __init__(self, graph_def: Any, outputs: Collection[str] = ()) -> None:
        self._copy = with_nodes(graph_def, graph_def.node)
        self.by_name = {node.name: node for node in self._copy.node}
        self._reads = Counter(split_input(text)[0] for node in self._copy.node for text in node.input)
        self._reads.update(outputs)
        self._read_beyond_first = {
            name for node in self._copy.node for name, index in map(split_input, node.input) if index > 0
        }
        self._maybe_unread: list[str] = []

    def source(self, text: str) -> Any:
        return self.by_name[split_input(text)[0]]

    def value(self, text: str) -> np.ndarray | None:
        """The constant at an input, also behind the Identity that a frozen variable leaves."""
        node = self.source(text)
        while node.op == "Identity" and len(node.input) == 1:
            node = self.source(node.input[0])
        return make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None

    def is_read_once(self, node: Any) -> bool:
        return self._reads[node.name] == 1

    def has_other_results_read(self, node: Any) -> bool:
        return node.name in self._read_beyond_first

    def add_constant(self, name: str, value: np.ndarray) -> str:
        while name in self.by_name:
            name += "_"
        self.by_name[name] = constant_node(name, value)
        return name

    def replace(self, old: Any, new: Any) -> None:
        """Put `new` under the name of `old`. Inputs that nothing reads any more go when the graph is finished."""
        self._maybe_unread += [split_input(text)[0] for text in old.input]
        self.by_name[old.name] = new

    def finished(self) -> Any:
        reads = Counter(split_input(text)[0] for node in self.by_name.values() for text in node.input)
        while self._maybe_unread:
            name = self._maybe_unread.pop()
            if not reads[name] and name in self.by_name:
                sources = [split_input(text)[0] for text in self.by_name.pop(name).input]
                reads.subtract(sources)
                self._maybe_unread += sources
        return with_nodes(self._copy, list(self.by_name.values()))


def _scale_weights(nodes: Nodes, product: Any, scale: np.ndarray) -> bool:
    """Make a convolution or matrix product give each output channel `scale` times its value, if it can be done."""
    if product.op not in ("Conv2D", "DepthwiseConv2dNative", "MatMul") or not nodes.is_read_once(product):
        return False
    weights = nodes.value(product.input[1])
    if weights is None or ("transpose_b" in product.attr and product.attr["transpose_b"].b):
        return False
    channels = weights.shape[2:] if product.op == "DepthwiseConv2dNative" else weights.shape[-1:]
    if scale.size != np.prod(channels):
        return False
    scaled = type(product).FromString(product.SerializeToString())
    scaled.input[1] = nodes.add_constant(f"{product.name}_weights", weights * scale.reshape(channels))
    nodes.replace(product, scaled)
    return True


def _data_format(node: Any) -> str:
    return node.attr["data_format"].s.decode() if "data_format" in node.attr else "NHWC"


def fold_batch_norms(input_graph_def: Any, outputs: Collection[str] = ()) -> Any:
    """Turn each batch normalization of a convolution, by constant statistics, into new weights and a bias."""
    nodes = Nodes(input_graph_def, outputs)
    for node in [node for node in nodes.by_name.values() if node.op in _STATISTICS]:
        is_fused = node.op.startswith("Fused")
        is_training = is_fused and ("is_training" not in node.attr or node.attr["is_training"].b)
        statistics = [nodes.value(node.input[position]) for position in _STATISTICS[node.op]]
        product = nodes.source(node.input[0])
        if is_training or nodes.has_other_results_read(node) or any(value is None for value in statistics):
            continue
        mean, variance, beta, gamma = (np.asarray(value) for value in statistics)
        scale = 1 / np.sqrt(variance + np.float32(node.attr["epsilon" if is_fused else "variance_epsilon"].f))
        if is_fused or node.attr["scale_after_normalization"].b:
            scale = scale * gamma
        dtype = as_dtype(node.attr["T"].type)
        if _data_format(product) == _data_format(node) and _scale_weights(nodes, product, scale.astype(dtype.numpy)):
            offset = nodes.add_constant(f"{product.name}_bn_offset", (beta - mean * scale).astype(dtype.numpy))
            bias = make_node(node.name, "BiasAdd", [node.input[0], offset], T=dtype, data_format=_data_format(node))
            nodes.replace(node, bias)
    return nodes.finished()


def fold_multiplications(graph_def: Any, outputs: Collection[str] = ()) -> Any:
    """Move a constant factor for each channel into the weights of the convolution or matrix product before it."""
    nodes = Nodes(graph_def, outputs)
    for node in [node for node in nodes.by_name.values() if node.op == "Mul" and len(node.input) == 2]:
        for operand, factor in (node.input, node.input[::-1]):
            product, scale = nodes.source(operand), nodes.value(factor)
            is_by_channel = scale is not None and scale.ndim == 1 and _data_format(product) == "NHWC"
            if is_by_channel and _scale_weights(nodes, product, np.asarray(scale)):
                nodes.replace(node, make_node(node.name, "Identity", [operand], T=as_dtype(node.attr["T"].type)))
                break
    return nodes.finished()


def with_placeholders(graph_def: Any, placeholders: Mapping[str, Any], outputs: Sequence[str]) -> Any:
    """What `outputs` need, once the nodes of these names are these Placeholder nodes."""
    if unknown := placeholders.keys() - {node.name for node in graph_def.node}:
        raise KeyError(f"The graph lacks these input nodes: {sorted(unknown)}")
    return extract_sub_graph(with_nodes(graph_def, [placeholders.get(n.name, n) for n in graph_def.node]), outputs)


def strip_unused(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: int | Sequence[int],
) -> Any:
    """The nodes between the inputs, which become placeholders of the given type or types, and the outputs."""
    if tensors := [name for name in input_node_names if ":" in name]:
        raise ValueError(f"The inputs must be names of operations, not of tensors: {tensors}")
    types = placeholder_type_enum
    placeholders = {
        name: make_node(name, "Placeholder", dtype=as_dtype(types[at] if isinstance(types, Sequence) else types))
        for at, name in enumerate(input_node_names)
    }
    for node in input_graph_def.node:
        for key in {"shape", "_output_shapes"} & {*node.attr} if node.name in placeholders else ():
            placeholders[node.name].attr[key].CopyFrom(node.attr[key])
    return with_placeholders(input_graph_def, placeholders, output_node_names)


def ensure_graph_is_valid(graph_def: Any) -> None:
    """Raise ValueError if two nodes have one name, or an input names no node."""
    names = Counter(node.name for node in graph_def.node)
    for node in graph_def.node:
        if names[node.name] > 1:
            raise ValueError(f"Two nodes are named '{node.name}'")
        if lacking := [text for text in node.input if split_input(text)[0] not in names]:
            raise ValueError(f"The inputs {lacking} of '{node.name}' are not in the graph")


def optimize_for_inference(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: int | Sequence[int],
    toco_compatible: bool = False,
) -> Any:
    """Strip unused and training nodes, and fold batch normalizations into convolutions.

    TensorFlow also fuses a resize or a padding with the convolution after it. Here they stay separate ops.
    """
    del toco_compatible  # It only turns that fusing off.
    ensure_graph_is_valid(input_graph_def)
    graph_def = strip_unused(input_graph_def, input_node_names, output_node_names, placeholder_type_enum)
    return fold_batch_norms(remove_training_nodes(graph_def, output_node_names), output_node_names)
