"""Meta graphs: a graph together with its collections, saver and signatures."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from eddyflow.api.saving import graph_defs
from eddyflow.api.state.variables import Variable
from eddyflow.formats import messages, protos
from eddyflow.formats.nodes import input_name, split_input
from eddyflow.graph import Graph, GraphKeys, Operation, Tensor, get_default_graph
from eddyflow.ops.paths import local_path

_log = logging.getLogger("tensorflow")

_VARIABLE_KEYS = {
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.TRAINABLE_RESOURCE_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.CONCATENATED_VARIABLES,
    GraphKeys.GLOBAL_STEP,
}
_CONTEXT_KEYS = (GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT)  # They describe Switch and Merge nodes.
_SAVER_NAMES = ("filename_tensor_name", "save_tensor_name", "restore_op_name")
# Collection key -> the message type of a library's own items, and its functions to and from that.
_PROTO_FUNCTIONS: dict[str, tuple[Any, Any, Any]] = {}


def register_proto_function(
    collection_name: str, proto_type: Any = None, to_proto: Any = None, from_proto: Any = None
) -> None:
    if not all(function is None or callable(function) for function in (to_proto, from_proto)):
        raise TypeError("to_proto and from_proto must be callable")
    if collection_name in _PROTO_FUNCTIONS:
        raise KeyError(f"The collection '{collection_name}' already has proto functions")
    _PROTO_FUNCTIONS[collection_name] = proto_type, to_proto, from_proto


def get_to_proto_function(collection_name: str) -> Callable[..., Any] | None:
    """The function that was registered to export a collection's items, if any."""
    return _PROTO_FUNCTIONS.get(collection_name, (None, None, None))[1]


def renamed_saver(saver_def: Any, rename: Callable[[str], str]) -> Any:
    result = protos.SaverDef.FromString(saver_def.SerializeToString())
    for field in _SAVER_NAMES:
        setattr(result, field, rename(getattr(saver_def, field)))
    return result


def saver_in_scope(saver_def: Any, scope: str | None) -> Any:
    """`saver_def` as seen from within `scope`, or None if its ops lie outside."""
    if not scope or saver_def is None:
        return saver_def
    inside = all(getattr(saver_def, field).startswith(scope) for field in _SAVER_NAMES)
    return renamed_saver(saver_def, lambda name: _outside(name, scope)) if inside else None


def _outside(name: str, scope: str | None) -> str:
    return name.removeprefix(scope.rstrip("/") + "/") if scope else name


# Export


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Any = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """A MetaGraphDef of a graph with its collections, which is also written to `filename` if one is given."""
    del strip_default_attrs  # An attribute that is written with its default means the same.
    del save_debug_info  # Debug information is no part of the model.
    graph = graph or get_default_graph()
    meta_graph = assemble(
        graph, graph_def or graph.as_graph_def(add_shapes=True), saver_def, collection_list, export_scope
    )
    if meta_info_def is not None:
        meta_graph.meta_info_def.MergeFrom(meta_info_def)
    if clear_devices:
        graph_defs.clear_devices(meta_graph.graph_def)
    if clear_extraneous_savers:
        meta_graph.collection_def.pop(GraphKeys.SAVERS, None)
    if filename:
        folder, name = os.path.split(local_path(filename))
        graph_defs.write_graph(meta_graph, folder, name, as_text)
    return meta_graph


def export_scoped_meta_graph(filename: Any = None, **options: Any) -> tuple[Any, dict[str, Variable]]:
    graph, scope = options.get("graph") or get_default_graph(), options.get("export_scope")
    variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, scope)
    return export_meta_graph(filename, **options), {_outside(variable.name, scope): variable for variable in variables}


def assemble(
    graph: Graph, graph_def: Any, saver_def: Any = None, keys: Iterable[str] | None = None, scope: str | None = None
) -> Any:
    meta_graph = protos.MetaGraphDef(
        meta_info_def={"tensorflow_version": "1.15.5"},
        graph_def=_cut_to_scope(graph_def, scope) if scope else graph_def,
        saver_def=saver_in_scope(saver_def, scope),
    )
    types = {node.name: node.op for node in meta_graph.graph_def.node}
    for key in graph.get_all_collection_keys() if keys is None else keys:
        try:
            collection = _collection_def(key, graph.get_collection(key), types, scope)
        except (TypeError, ValueError) as error:
            _log.debug("The collection '%s' is left out of the meta graph: %s", key, error)
        else:
            if collection is not None:
                meta_graph.collection_def[key].CopyFrom(collection)
    return meta_graph


def _cut_to_scope(graph_def: Any, scope: str) -> Any:
    """The nodes under `scope`, without it in their names. Their other inputs are left for `input_map` to bind."""
    start = scope.rstrip("/") + "/"
    result = protos.GraphDef(
        node=[node for node in graph_def.node if node.name.startswith(start)],
        versions=graph_def.versions,
        library=graph_def.library,
    )
    for node in result.node:
        node.name = node.name.removeprefix(start)
        node.attr.pop("_class", None)
        node.input[:] = [
            input_name(name.removeprefix(start) if name.startswith(start) else f"$unbound_inputs_{name}", index)
            for name, index in map(split_input, node.input)
        ]
    return result


def _collection_def(key: str, items: list[Any], types: dict[str, str], scope: str | None) -> Any:
    """`types` gives the op type of each exported node. Items that have no node among them are left out."""

    def name_of(item: Any) -> str:
        return _outside(item.name, scope)

    def exported(item: Any) -> bool:
        return split_input(name_of(item))[0] in types and (not scope or item.name.startswith(scope))

    if to_proto := get_to_proto_function(key):
        try:
            defs = [to_proto(item, export_scope=scope) for item in items]
        except Exception as error:  # Whatever a library's function raises must not stop a checkpoint.
            raise ValueError(error) from error
        kind, values = "bytes_list", [each.SerializeToString() for each in defs if each]
    elif key in _VARIABLE_KEYS and all(isinstance(item, Variable) for item in items):
        defs = [item.to_proto(scope) for item in items if exported(item)]
        for each in defs:
            each.is_resource = types[split_input(each.variable_name)[0]] == "VarHandleOp"
        kind, values = "bytes_list", [each.SerializeToString() for each in defs]
    elif key in (GraphKeys.SAVERS, GraphKeys.QUEUE_RUNNERS) and all(hasattr(item, "to_proto") for item in items):
        kind, values = "bytes_list", [proto.SerializeToString() for item in items if (proto := item.to_proto(scope))]
    elif all(isinstance(item, (Tensor, Operation, Variable)) for item in items):
        kind, values = "node_list", [name_of(item) for item in items if exported(item)]
    elif all(isinstance(item, (str, bytes)) for item in items):
        kind, values = "bytes_list", [item.encode() if isinstance(item, str) else item for item in items]
    elif all(isinstance(item, (int, np.integer)) for item in items):
        kind, values = "int64_list", [int(item) for item in items]
    elif all(isinstance(item, (int, float, np.number)) for item in items):
        kind, values = "float_list", [float(item) for item in items]
    elif all(hasattr(item, "type_url") for item in items):
        kind, values = "any_list", [{"type_url": item.type_url, "value": item.value} for item in items]
    else:
        raise TypeError("it holds Python objects")
    return protos.CollectionDef(**{kind: {"value": values}}) if values else None


# Import


@dataclass
class Loaded:
    rename: Callable[[str], str]  # From a name in the file to that in the graph.
    variables: dict[str, Variable]  # The global ones, by their names in the file.


def read_meta_graph_file(filename: Any) -> Any:
    if isinstance(filename, protos.MetaGraphDef):
        return filename
    path = local_path(filename)
    if not os.path.exists(path):
        raise OSError(f"File {path} does not exist.")
    try:
        meta_graph = messages.read_message(path, protos.MetaGraphDef)
        if not meta_graph.HasField("graph_def"):
            raise ValueError("it holds no graph")
    except ValueError as error:
        raise OSError(f"Cannot parse file {path}: {error}.") from None
    return meta_graph


def load(
    meta_graph: Any,
    saver_class: type,
    clear_devices: bool = False,
    graph: Graph | None = None,
    import_scope: str | None = None,
    input_map: Any = None,
    restore_collections_predicate: Callable[[str], bool] = lambda _key: True,
) -> Loaded:
    from google.protobuf.message import DecodeError

    graph = graph or get_default_graph()
    with graph.as_default():
        scope = import_scope or (graph.get_name_scope() and graph.get_name_scope() + "/")
        rename = graph_defs.add_to_graph(
            meta_graph.graph_def,
            scope,
            input_map,
            meta_graph.meta_info_def.stripped_op_list,
            keep_devices=not clear_devices,
        )
        reader = _Collections(graph, rename, rename("").rstrip("/"), saver_class)
        # Variables come first, since other collections may name them.
        for key in sorted(meta_graph.collection_def, key=lambda key: (key != GraphKeys.GLOBAL_VARIABLES, key)):
            if key not in _CONTEXT_KEYS and restore_collections_predicate(key):
                try:
                    items = reader.items(key, meta_graph.collection_def[key])
                except (DecodeError, KeyError) as error:
                    raise ValueError(f"The meta graph's collection '{key}' is broken: {error}") from None
                for item in items:
                    graph.add_to_collection(key, item)
    global_variables = set(map(id, graph.get_collection(GraphKeys.GLOBAL_VARIABLES)))
    return Loaded(rename, {name: each for name, each in reader.variables.items() if id(each) in global_variables})


class _Collections:
    def __init__(self, graph: Graph, rename: Callable[[str], str], scope: str, saver_class: type) -> None:
        self.graph, self.rename, self.scope = graph, rename, scope
        self.saver_class = saver_class  # Passed in, because `Saver` is built on this module.
        self.variables: dict[str, Variable] = {}

    def items(self, key: str, collection: Any) -> list[Any]:
        kind = collection.WhichOneof("kind")
        values = list(getattr(collection, kind).value) if kind else []
        if kind == "node_list":
            return [self.graph.as_graph_element(self.rename(name)) for name in values]
        proto_type, _, from_proto = _PROTO_FUNCTIONS.get(key, (None, None, None))
        if kind == "bytes_list" and from_proto:
            return [from_proto(proto_type.FromString(value), import_scope=self.scope) for value in values]
        if kind == "bytes_list" and key in _VARIABLE_KEYS:
            return [self._variable(protos.VariableDef.FromString(value)) for value in values]
        if kind == "bytes_list" and key == GraphKeys.SAVERS:
            saver_defs = [renamed_saver(protos.SaverDef.FromString(value), self.rename) for value in values]
            return [self.saver_class(saver_def=saver_def) for saver_def in saver_defs]
        if kind == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
            return [self._queue_runner(protos.QueueRunnerDef.FromString(value)) for value in values]
        return values

    def _rename_fields(self, proto: Any, *fields: str) -> None:
        for field in fields:
            if name := getattr(proto, field):
                setattr(proto, field, self.rename(name))

    def _variable(self, proto: Any) -> Variable:
        name = split_input(proto.variable_name)[0]
        if name not in self.variables:
            self._rename_fields(proto, "variable_name", "snapshot_name", "initializer_name", "initial_value_name")
            if not isinstance(tensor := self.graph.as_graph_element(proto.variable_name), Tensor) or not tensor.is_live:
                raise KeyError(f"'{name}' is not a variable")
            self.variables[name] = Variable(variable_def=proto)
        return self.variables[name]

    def _queue_runner(self, proto: Any) -> Any:
        self._rename_fields(proto, "queue_name", "close_op_name", "cancel_op_name")
        proto.enqueue_op_name[:] = map(self.rename, list(proto.enqueue_op_name))
        return import_module("eddyflow.api.io.queue_runners").QueueRunner(queue_runner_def=proto)
