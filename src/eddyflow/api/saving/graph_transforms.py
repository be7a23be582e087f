"""`TransformGraph`: rewrites of a frozen GraphDef, listed as text: "remove_nodes(op=Identity) fold_constants"."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from eddyflow.api.framework.tensor_protos import make_ndarray
from eddyflow.api.saving import graph_defs, inference
from eddyflow.api.saving.graph_util import VARIABLE_OPS, extract_sub_graph, with_nodes
from eddyflow.api.sessions.session import Session
from eddyflow.formats.nodes import input_name, make_node, split_input, type_def
from eddyflow.graph import Graph, TensorShape, as_dtype, errors
from eddyflow.graph.definition import find

_CALL = re.compile(r'\s*(\w+)\s*(?:\(((?:"[^"]*"|[^)"])*)\))?\s*')
_ARGUMENT = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]+))')


@dataclass
class _Call:
    """One transform's arguments, each of which may be given several times, and the names of the graph's ends."""

    arguments: dict[str, list[str]]
    inputs: list[str]
    outputs: list[str]

    def one(self, name: str, default: str | None = None) -> str:
        values = self.arguments[name] or ([] if default is None else [default])
        if len(values) != 1:
            raise errors.InvalidArgumentError.of(f"The transform needs exactly one '{name}', not {values}")
        return values[0]

    def is_end(self, node: Any) -> bool:
        return node.name in self.inputs or node.name in self.outputs


def _strip_unused_nodes(graph_def: Any, call: _Call) -> Any:
    named = call.arguments["name"]
    types, shapes = (dict(zip(named, call.arguments[f"{key}_for_name"])) for key in ("type", "shape"))
    placeholders = {}
    for node in graph_def.node:
        if node.name in call.inputs and node.op != "Placeholder":
            type_name = types.get(node.name, call.one("type", "float"))
            dtype = as_dtype("float32" if type_name == "float" else type_name)
            sizes = [int(size) for size in re.findall(r"-?\d+", shapes.get(node.name, call.one("shape", "")))]
            dims = tuple(None if size < 0 else size for size in sizes)
            placeholders[node.name] = make_node(node.name, "Placeholder", dtype=dtype)
            if dims:
                placeholders[node.name].attr["shape"].shape.CopyFrom(TensorShape(dims).as_proto())
    return inference.with_placeholders(graph_def, placeholders, call.outputs)


def _redirected(graph_def: Any, targets: dict[str, str]) -> Any:
    """Without the nodes in `targets`. Their readers read what they map to: a node's name, or one of its results."""
    result = with_nodes(graph_def, [node for node in graph_def.node if node.name not in targets])
    for node in result.node:
        for position, text in enumerate(node.input):
            name, index = split_input(text)
            while name in targets:
                name, source = split_input(targets[name])
                index = index or source
            node.input[position] = input_name(name, index)
    return result


def _remove_nodes(graph_def: Any, call: _Call) -> Any:
    awaited = {text[1:] for node in graph_def.node for text in node.input if text.startswith("^")}
    passing = [node for node in graph_def.node if node.op in call.arguments["op"] and len(node.input) == 1]
    return _redirected(graph_def, {n.name: n.input[0] for n in passing if not call.is_end(n) and n.name not in awaited})


def _is_pure(node: Any) -> bool:
    definition = find(node.op)
    return definition is not None and not (
        definition.effect or definition.has_state or definition.is_fed or node.op in VARIABLE_OPS
    )


def _sorted_by_execution(graph_def: Any, call: _Call) -> Any:
    del call
    needs = {
        # A loop's back edge does not count.
        node.name: [] if node.op == "NextIteration" else [split_input(text)[0] for text in node.input]
        for node in graph_def.node
    }
    nodes = {node.name: node for node in graph_def.node}
    return with_nodes(graph_def, [nodes[name] for name in TopologicalSorter(needs).static_order()])


def _fold_constants(graph_def: Any, call: _Call) -> Any:
    graph_def, fixed = _sorted_by_execution(graph_def, call), dict[str, Any]()
    for node in graph_def.node:
        if _is_pure(node) and node.name not in call.inputs and all(split_input(t)[0] in fixed for t in node.input):
            fixed[node.name] = node
    reads = [split_input(text) for node in graph_def.node if node.name not in fixed for text in node.input]
    edge = {name for name, index in [*reads, *((name, 0) for name in call.outputs)] if name in fixed and index == 0}
    with Session(graph=Graph()) as session:
        graph_defs.import_graph_def(extract_sub_graph(graph_def, list(edge)), name="")
        ops = [session.graph.get_operation_by_name(name) for name in edge if fixed[name].op != "Const"]
        tensors = {op.name: op.outputs[0] for op in ops if len(op.outputs) == 1 and op.outputs[0].dtype.kind != "O"}
        values = session.run(tensors) if tensors else {}
    folded = {
        name: inference.constant_node(name, np.asarray(value, tensors[name].dtype.numpy))
        for name, value in values.items()
    }
    return extract_sub_graph(with_nodes(graph_def, [folded.get(n.name, n) for n in graph_def.node]), call.outputs)


def _merge_duplicate_nodes(graph_def: Any, call: _Call) -> Any:
    first: dict[bytes, str] = {}
    twins: dict[str, str] = {}
    for node in _sorted_by_execution(graph_def, call).node:
        if _is_pure(node) and not call.is_end(node):
            inputs = [input_name(twins.get(name, name), index) for name, index in map(split_input, node.input)]
            content = type(node)(op=node.op, input=inputs, attr=node.attr).SerializeToString(deterministic=True)
            if first.setdefault(content, node.name) != node.name:
                twins[node.name] = first[content]
    return _redirected(graph_def, twins)


def _round_weights(graph_def: Any, call: _Call) -> Any:
    """Each large float constant keeps only `num_steps` evenly spaced values, so that the file compresses well."""
    steps, nodes = int(call.one("num_steps", "256")), []
    for node in graph_def.node:
        value = make_ndarray(node.attr["value"].tensor) if node.op == "Const" else np.zeros(0)
        if value.dtype == np.float32 and value.size >= 16 and value.max() > value.min():
            width = (value.max() - value.min()) / steps
            step = np.minimum((value - value.min()) // width, steps - 1)
            node = inference.constant_node(node.name, value.min() + (step + 0.5) * width)
        nodes.append(node)
    return with_nodes(graph_def, nodes)


def _editing(edit: Callable[[Any, _Call], None]) -> Callable[[Any, _Call], Any]:
    def transform(graph_def: Any, call: _Call) -> Any:
        result = with_nodes(graph_def, graph_def.node)
        for node in result.node:
            edit(node, call)
        return result

    return transform


def _remove_attribute(node: Any, call: _Call) -> None:
    if call.one("op_name", "*") in ("*", node.op):
        node.attr.pop(call.one("attribute_name"), None)


def _rename_op(node: Any, call: _Call) -> None:
    if node.op == call.one("old_op_name"):
        node.op = call.one("new_op_name")


def _add_default_attributes(node: Any, call: _Call) -> None:
    del call
    for attr in type_def(node.op, definition).attr if (definition := find(node.op)) else ():
        if attr.name not in node.attr and attr.HasField("default_value"):
            node.attr[attr.name].CopyFrom(attr.default_value)


_TRANSFORMS: dict[str, Callable[[Any, _Call], Any]] = {
    "add_default_attributes": _editing(_add_default_attributes),
    "fold_batch_norms": lambda graph_def, call: inference.fold_multiplications(graph_def, call.outputs),
    "fold_constants": _fold_constants,
    "fold_old_batch_norms": lambda graph_def, call: inference.fold_batch_norms(graph_def, call.outputs),
    "merge_duplicate_nodes": _merge_duplicate_nodes,
    "remove_attribute": _editing(_remove_attribute),
    "remove_device": _editing(lambda node, _: node.ClearField("device")),
    "remove_nodes": _remove_nodes,
    "rename_op": _editing(_rename_op),
    "round_weights": _round_weights,
    "sort_by_execution_order": _sorted_by_execution,
    "strip_unused_nodes": _strip_unused_nodes,
}


def TransformGraph(
    input_graph_def: Any, inputs: Sequence[str], outputs: Sequence[str], transforms: Sequence[str]
) -> Any:
    """A new GraphDef, after each of `transforms` in turn. One that we lack is an error that lists those we have."""
    text, graph_def = " ".join(transforms), input_graph_def
    if _CALL.sub("", text).strip():
        raise errors.InvalidArgumentError.of(f"Cannot read the transforms {text!r}")
    input_nodes, output_nodes = ([split_input(name)[0] for name in names] for names in (inputs, outputs))
    for name, given in _CALL.findall(text):
        if name not in _TRANSFORMS:
            raise errors.InvalidArgumentError.of(f"The transform '{name}' is not among {', '.join(_TRANSFORMS)}")
        arguments = defaultdict(list)
        for key, quoted, bare in _ARGUMENT.findall(given):
            arguments[key].append(quoted or bare)
        graph_def = _TRANSFORMS[name](graph_def, _Call(arguments, input_nodes, output_nodes))
    return graph_def
