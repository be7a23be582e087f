"""`tf.graph_util`: cutting down and freezing GraphDefs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from eddyflow.api.saving import graph_defs, saved_models
from eddyflow.api.saving.saver import Saver, import_meta_graph
from eddyflow.api.sessions.session import Session
from eddyflow.formats import checkpoints, messages, protos
from eddyflow.formats.graph_export import handles
from eddyflow.formats.nodes import input_name, make_node, split_input
from eddyflow.graph import Graph, as_dtype
from eddyflow.ops.paths import local_path

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def with_nodes(graph_def: Any, nodes: Sequence[Any]) -> Any:
    """A GraphDef with these nodes, and those of the functions of `graph_def` that they use."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    pending, used = list(nodes) if functions else [], set[str]()
    while pending:
        node = pending.pop()
        named = {node.op, *(target.name for attr in node.attr.values() for target in (attr.func, *attr.list.func))}
        for name in named & functions.keys() - used:
            used.add(name)
            pending += functions[name].node_def
    return protos.GraphDef(
        node=nodes,
        versions=graph_def.versions,
        library={"function": [function for name, function in functions.items() if name in used]},
    )


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """A GraphDef with only the nodes that `dest_nodes` depend on, and those nodes themselves."""
    if not isinstance(graph_def, protos.GraphDef):
        raise TypeError("graph_def must be a GraphDef proto.")
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list.")
    nodes = {node.name: node for node in graph_def.node}
    pending, kept = list(dest_nodes), set()
    while pending:
        name = pending.pop()
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph")
        if name not in kept:
            kept.add(name)
            node = nodes[name]
            pending += [split_input(text)[0] for text in node.input]
            beside = node.attr["_class"].list.s if "_class" in node.attr else []
            pending += [other for text in beside if (other := text.decode().removeprefix("loc:@")) in nodes]
    return with_nodes(graph_def, [node for node in graph_def.node if node.name in kept])


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """The part of the graph that the outputs need, with each variable replaced by its present value."""
    needed = extract_sub_graph(input_graph_def, output_node_names)
    variables = {
        node.name: node
        for node in needed.node
        if node.op in VARIABLE_OPS
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    }
    values = sess.run({name: name + ":0" for name in variables})
    nodes, passes_handles = [], False
    for node in needed.node:
        taken = [variables[name] for name in node.input if name in variables and variables[name].op == "VarHandleOp"]
        if node.name in variables:
            dtype = as_dtype(node.attr["dtype"].type)
            node = make_node(node.name, "Const", value=np.asarray(values[node.name], dtype.numpy), dtype=dtype)
        elif taken and node.op in handles.READERS:
            nodes += handles.read_from_value(node, taken[0].attr["dtype"].type)
        elif taken:
            passes_handles = True
        nodes.append(node)
    frozen = with_nodes(needed, nodes)
    if not passes_handles:
        return frozen
    # A loop or branch took a handle. Importing follows it inside, and the export has the right types there.
    with Graph().as_default() as graph:
        graph_defs.import_graph_def(frozen, name="")
    return extract_sub_graph(graph.as_graph_def(), output_node_names)


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """Splice out CheckNumerics nodes, and Identity nodes that no control edge touches."""
    awaited = {text[1:] for node in input_graph.node for text in node.input if text.startswith("^")}

    def is_idle(node: Any) -> bool:
        is_copy = node.op == "Identity" and node.name not in awaited and len(node.input) == 1
        return node.name not in (protected_nodes or ()) and (is_copy or node.op == "CheckNumerics")

    spliced = {node.name: node.input[0] for node in input_graph.node if is_idle(node)}
    result = with_nodes(input_graph, [node for node in input_graph.node if node.name not in spliced])
    for node in result.node:
        for position, text in enumerate(node.input):
            name, index = split_input(text)
            for _ in spliced:
                if name not in spliced:
                    break
                name, source = split_input(spliced[name])
                index = index if index < 0 else source
            node.input[position] = input_name(name, index)
    return result


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> Any:
    """The static shape of the tensor that a NodeDef's input name refers to."""
    return graph.get_tensor_by_name(input_name if ":" in input_name else input_name + ":0").shape


def _names(text: str | None) -> list[str]:
    return [name for name in (text or "").replace(" ", "").split(",") if name]


def freeze_graph_with_def_protos(
    input_graph_def: Any,
    input_saver_def: Any,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any = None,
    filename_tensor_name: Any = None,
    output_graph: Any = None,
    clear_devices: bool = True,
    initializer_nodes: str = "",
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph_def: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: Any = None,
    checkpoint_version: int = 2,
) -> Any:
    del restore_op_name, filename_tensor_name  # TensorFlow ignores them too.
    del checkpoint_version  # The format is read from the files themselves.
    if not input_saved_model_dir and not checkpoints.exists(local_path(input_checkpoint)):
        raise ValueError(f"Input checkpoint '{input_checkpoint}' doesn't exist!")
    if not output_node_names:
        raise ValueError("`output_node_names` is empty: name the nodes to keep.")
    with Session(graph=Graph()) as sess:
        if input_saved_model_dir:
            graph_def = saved_models.load(sess, saved_model_tags or [], input_saved_model_dir).graph_def
        elif input_meta_graph_def:
            graph_def, saver = input_meta_graph_def.graph_def, import_meta_graph(input_meta_graph_def)
        else:
            graph_def = input_graph_def
            graph_defs.import_graph_def(graph_def, name="")
            stored = checkpoints.open_checkpoint(input_checkpoint).tensors
            found = {
                node.name: sess.graph.get_tensor_by_name(node.name + ":0")
                for node in graph_def.node
                if node.op in VARIABLE_OPS and node.name in stored
            }
            saver = Saver(found, saver_def=input_saver_def, allow_empty=True)
        if not input_saved_model_dir and saver is not None:
            saver.restore(sess, input_checkpoint)
        sess.run(_names(initializer_nodes))
        frozen = convert_variables_to_constants(
            sess,
            graph_def,
            _names(output_node_names),
            _names(variable_names_whitelist) or None,
            _names(variable_names_blacklist),
        )
    if clear_devices:
        graph_defs.clear_devices(frozen)
    if output_graph:
        messages.write_message(output_graph, frozen)
    return frozen


def freeze_graph(
    input_graph: Any,
    input_saver: Any,
    input_binary: bool,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: str = "serve",
    checkpoint_version: int = 2,
) -> Any:
    del input_binary, checkpoint_version  # The format is read from the files themselves.

    def read(path: Any, kind: Any) -> Any:
        try:
            return messages.read_message(local_path(path), kind) if path else None
        except ValueError as error:
            raise OSError(f"Cannot parse file {path}: {error}.") from None

    return freeze_graph_with_def_protos(
        read(input_graph, protos.GraphDef),
        read(input_saver, protos.SaverDef),
        input_checkpoint,
        output_node_names,
        restore_op_name,
        filename_tensor_name,
        output_graph,
        clear_devices,
        initializer_nodes,
        variable_names_whitelist,
        variable_names_blacklist,
        read(input_meta_graph, protos.MetaGraphDef),
        input_saved_model_dir,
        _names(saved_model_tags),
    )
