"""Writing and loading SavedModel folders."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Callable, Iterable
from typing import Any

from eddyflow.api.framework.graphs import group
from eddyflow.api.saving import graph_defs, meta_graphs, signatures
from eddyflow.api.saving.saver import Saver, saver_for
from eddyflow.formats import atomic, messages, protos
from eddyflow.graph import Graph, GraphKeys, Operation, Tensor, get_default_graph, static_value
from eddyflow.ops.paths import local_path

SERVING, TRAINING, EVAL, GPU, TPU = "serve", "train", "eval", "gpu", "tpu"
ASSETS_DIRECTORY, EXTRA_ASSETS_DIRECTORY, DEBUG_DIRECTORY = "assets", "assets.extra", "debug"
VARIABLES_DIRECTORY = VARIABLES_FILENAME = "variables"
SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT = "saved_model.pb", "saved_model.pbtxt"
SAVED_MODEL_SCHEMA_VERSION = 1
ASSETS_KEY, MAIN_OP_KEY, LEGACY_INIT_OP_KEY = "saved_model_assets", "saved_model_main_op", "legacy_init_op"
INIT_OP_SIGNATURE_KEY, TRAIN_OP_KEY = "__saved_model_init_op", "saved_model_train_op"
TRAIN_OP_SIGNATURE_KEY = "__saved_model_train_op"
_INIT_OP_KEYS = (MAIN_OP_KEY, LEGACY_INIT_OP_KEY)
_ASSET_URL = "type.googleapis.com/tensorflow.AssetFileDef"


def get_variables_dir(export_dir: Any) -> str:
    """The folder of a SavedModel that holds its checkpoint."""
    return os.path.join(local_path(export_dir), VARIABLES_DIRECTORY)


def get_variables_path(export_dir: Any) -> str:
    return os.path.join(get_variables_dir(export_dir), VARIABLES_FILENAME)


class SavedModelBuilder:
    """Collects meta graphs that share one set of variables. The folder is a SavedModel once `save` has run."""

    def __init__(self, export_dir: Any) -> None:
        self._export_dir = local_path(export_dir)
        self._saved_model = protos.SavedModel(saved_model_schema_version=SAVED_MODEL_SCHEMA_VERSION)
        self._has_saved_variables = False
        with atomic.file_errors(self._export_dir):
            os.makedirs(self._export_dir, exist_ok=True)
            if os.listdir(self._export_dir):
                raise AssertionError(
                    f"Cannot export to {self._export_dir}: the directory already exists and holds files."
                )

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Any = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        del strip_default_attrs  # An attribute that is written with its default means the same.
        if self._has_saved_variables:
            raise AssertionError("The variables have been saved already. Call `add_meta_graph` for further graphs.")
        with sess.graph.as_default():
            saver = self._add(
                tags, signature_def_map, assets_collection, main_op or legacy_init_op, clear_devices, saver
            )
        prefix = get_variables_path(self._export_dir)
        os.makedirs(os.path.dirname(prefix), exist_ok=True)
        saver.save(sess, prefix, write_meta_graph=False, write_state=False)
        self._has_saved_variables = True

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Any = None,
        assets_collection: Any = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        del strip_default_attrs  # An attribute that is written with its default means the same.
        if not self._has_saved_variables:
            raise AssertionError("The variables have not been saved yet. Call `add_meta_graph_and_variables` first.")
        self._add(tags, signature_def_map, assets_collection, main_op or legacy_init_op, clear_devices, saver)

    def _add(
        self, tags: Iterable[str], signature_defs: Any, assets: Any, main_op: Any, clear_devices: bool, saver: Any
    ) -> Saver:
        for key, signature in (signature_defs or {}).items():
            names_op = key in (INIT_OP_SIGNATURE_KEY, TRAIN_OP_SIGNATURE_KEY)
            for info in (*signature.inputs.values(), *signature.outputs.values()):
                if not info.WhichOneof("encoding") or not (info.dtype or names_op):
                    raise AssertionError(f"Each TensorInfo of the signature '{key}' needs a name and a dtype: {info}")
        if main_op is not None and not isinstance(main_op, Operation):
            raise TypeError(f"main_op needs to be an Operation: {main_op!r}")
        stored = [self._store_asset(tensor) for tensor in assets or []]
        saver = saver or Saver(allow_empty=True)
        meta_graph = saver.export_meta_graph(clear_devices=clear_devices)
        meta_graph.meta_info_def.tags.extend(tags)
        for asset in stored:
            meta_graph.collection_def[ASSETS_KEY].any_list.value.add(
                type_url=_ASSET_URL, value=asset.SerializeToString()
            )
        if main_op is not None:
            meta_graph.collection_def.pop(LEGACY_INIT_OP_KEY, None)
            meta_graph.collection_def[MAIN_OP_KEY].node_list.value[:] = [main_op.name]
        for key, signature in (signature_defs or {}).items():
            meta_graph.signature_def[key].CopyFrom(signature)
        self._saved_model.meta_graphs.append(meta_graph)
        return saver

    def _add_train_op(self, train_op: Tensor | Operation | None) -> None:
        """Mark the op that trains the default graph, which is exported next."""
        if train_op is not None:
            get_default_graph().add_to_collection(TRAIN_OP_KEY, train_op)

    def _store_asset(self, tensor: Any) -> Any:
        value = static_value(tensor) if hasattr(tensor, "op") else None
        if value is None or value.dtype != object or value.size != 1:
            raise TypeError(f"An asset's path must be a constant string tensor, not {tensor!r}")
        source, folder = local_path(value.item()), os.path.join(self._export_dir, ASSETS_DIRECTORY)
        name, number = os.path.basename(source), 0
        with atomic.file_errors(source):
            os.makedirs(folder, exist_ok=True)
            while os.path.exists(path := os.path.join(folder, name)) and not filecmp.cmp(source, path, shallow=False):
                number += 1
                name = f"{os.path.basename(source)}_{number}"
            with open(source, "rb") as original, atomic.replacing(path) as copy:
                shutil.copyfileobj(original, copy)
        return protos.AssetFileDef(tensor_info={"name": tensor.name}, filename=name)

    def save(self, as_text: bool = False) -> bytes:
        name = SAVED_MODEL_FILENAME_PBTXT if as_text else SAVED_MODEL_FILENAME_PB
        return os.fsencode(graph_defs.write_graph(self._saved_model, self._export_dir, name, as_text))


class SignatureOpsBuilder:
    """TensorFlow's newer, private builder, which records the init op and the train op as signatures."""

    def __init__(self, export_dir: Any) -> None:
        self._builder = SavedModelBuilder(export_dir)

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Any = None,
        assets_list: Any = None,
        clear_devices: bool = False,
        init_op: Any = None,
        train_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        self._builder.add_meta_graph_and_variables(
            sess,
            tags,
            _with_ops(signature_def_map, init_op, train_op),
            assets_list,
            clear_devices=clear_devices,
            strip_default_attrs=strip_default_attrs,
            saver=saver,
        )

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Any = None,
        assets_list: Any = None,
        clear_devices: bool = False,
        init_op: Any = None,
        train_op: Any = None,
        saver: Any = None,
    ) -> None:
        signature_defs = _with_ops(signature_def_map, init_op, train_op)
        self._builder.add_meta_graph(tags, signature_defs, assets_list, clear_devices=clear_devices, saver=saver)

    def save(self, as_text: bool = False) -> bytes:
        return self._builder.save(as_text)


def _with_ops(signature_defs: Any, init_op: Any, train_op: Any) -> dict[str, Any]:
    ops = {INIT_OP_SIGNATURE_KEY: init_op, TRAIN_OP_SIGNATURE_KEY: train_op}
    if reserved := ops.keys() & (signature_defs or {}).keys():
        raise KeyError(f"The signature keys {sorted(reserved)} are reserved")
    added = {key: signatures.op_signature_def(op, key) for key, op in ops.items() if op is not None}
    return {**(signature_defs or {}), **added}


def simple_save(
    session: Any, export_dir: Any, inputs: dict[str, Any], outputs: dict[str, Any], legacy_init_op: Any = None
) -> None:
    """Write a session's graph and variables as a SavedModel for serving, with one signature."""
    signature = {signatures.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures.predict_signature_def(inputs, outputs)}
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [SERVING],
        signature,
        main_op=legacy_init_op,
        clear_devices=True,
        assets_collection=session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
    )
    builder.save()


def _initializers(graph: Graph, *variable_keys: str) -> list[Any]:
    return [
        *(variable.initializer for key in variable_keys for variable in graph.get_collection(key)),
        *graph.get_collection(GraphKeys.TABLE_INITIALIZERS),
    ]


def main_op() -> Operation:
    """An op that initialises the variables and tables of a loaded model."""
    return group(_initializers(get_default_graph(), GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES))


def main_op_with_restore(restore_op_name: str) -> Operation:
    """`main_op` followed by the restore op of the given name."""
    graph = get_default_graph()
    with graph.control_dependencies([main_op()]):
        return group(graph.as_graph_element(restore_op_name))


def _model_file(export_dir: Any) -> str | None:
    names = (SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT)
    return next(filter(os.path.isfile, (os.path.join(local_path(export_dir), name) for name in names)), None)


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder holds a SavedModel's graph file."""
    return _model_file(export_dir) is not None


def parse_saved_model(export_dir: Any) -> Any:
    path = _model_file(export_dir)
    if path is None:
        raise OSError(f"SavedModel file does not exist at: {local_path(export_dir)}/{SAVED_MODEL_FILENAME_PB}")
    try:
        return messages.read_message(path, protos.SavedModel)
    except ValueError as error:
        raise OSError(f"Cannot parse file {path}: {error}.") from None


def assets_of(meta_graph: Any) -> list[Any]:
    """The AssetFileDefs of a meta graph, wherever its version of TensorFlow put them."""
    from google.protobuf.message import DecodeError

    packed = meta_graph.collection_def[ASSETS_KEY].any_list.value if ASSETS_KEY in meta_graph.collection_def else []
    try:
        return list(meta_graph.asset_file_def) or [protos.AssetFileDef.FromString(item.value) for item in packed]
    except DecodeError:
        raise ValueError("The SavedModel's list of assets is corrupt") from None


def get_train_op(meta_graph_def: Any, import_scope: str | None = None) -> Any:
    """The op of one training step in a graph that was loaded from this meta graph, or None if it has none."""
    stored = meta_graph_def.collection_def
    names = stored[TRAIN_OP_KEY].node_list.value if TRAIN_OP_KEY in stored else []
    if TRAIN_OP_SIGNATURE_KEY in meta_graph_def.signature_def:
        names = [output.name for output in meta_graph_def.signature_def[TRAIN_OP_SIGNATURE_KEY].outputs.values()]
    prefix = f"{import_scope}/" if import_scope else ""
    return get_default_graph().as_graph_element(prefix + names[0]) if names else None


def _init_op_name(meta_graph: Any) -> str | None:
    if INIT_OP_SIGNATURE_KEY in meta_graph.signature_def:
        return meta_graph.signature_def[INIT_OP_SIGNATURE_KEY].outputs[INIT_OP_SIGNATURE_KEY].name
    names = [
        name
        for key in _INIT_OP_KEYS
        if key in meta_graph.collection_def
        for name in meta_graph.collection_def[key].node_list.value
    ]
    return names[0] if names else None


class SavedModelLoader:
    """Loads a SavedModel in steps: its graph, its variables, and its init op."""

    def __init__(self, export_dir: Any) -> None:
        self.export_dir, self.variables_path = export_dir, get_variables_path(export_dir)
        self.saved_model = parse_saved_model(export_dir)

    def get_meta_graph_def_from_tags(self, tags: Iterable[str]) -> Any:
        available = {frozenset(each.meta_info_def.tags): each for each in self.saved_model.meta_graphs[::-1]}
        if (wanted := frozenset(tags)) not in available:
            raise RuntimeError(
                f"MetaGraphDef associated with tags {sorted(wanted)} could not be found in SavedModel. "
                f"It has: {[sorted(each) for each in available]}"
            )
        return available[wanted]

    def load_graph(
        self, graph: Graph, tags: Iterable[str], import_scope: str | None = None, **saver_kwargs: Any
    ) -> tuple[Saver | None, list[Any] | None]:
        """The saver of the added graph, and the tensors or ops that the keyword `return_elements` names."""
        meta_graph, names = self.get_meta_graph_def_from_tags(tags), saver_kwargs.pop("return_elements", None)
        saver, rename = _import(graph, meta_graph, import_scope, saver_kwargs)
        try:
            return saver, None if names is None else [graph.as_graph_element(rename(name)) for name in names]
        except KeyError as error:
            raise ValueError(f"One of return_elements was not found in graph: {error}") from None

    def restore_variables(self, sess: Any, saver: Saver | None, import_scope: str | None = None) -> None:
        if saver is not None:
            saver.restore(sess, self.variables_path)
        elif sess.graph.get_collection(GraphKeys.GLOBAL_VARIABLES, import_scope):
            raise ValueError("The graph has variables, so restoring them needs a Saver")

    def run_init_ops(self, sess: Any, tags: Iterable[str], import_scope: str | None = None) -> None:
        meta_graph, prefix = self.get_meta_graph_def_from_tags(tags), f"{import_scope}/" if import_scope else ""
        assets = {prefix + name: path for name, path in self._asset_paths(meta_graph).items()}
        if signature := meta_graph.signature_def.get(INIT_OP_SIGNATURE_KEY):
            with sess.graph.as_default():
                sess.run(signatures.load_op_from_signature_def(signature, INIT_OP_SIGNATURE_KEY, import_scope), assets)
        elif name := _init_op_name(meta_graph):
            # The graph's own collection has the op, under whatever scope it was imported.
            listed = [op for key in _INIT_OP_KEYS for op in sess.graph.get_collection(key)]
            found = [op for op in listed if f"/{op.name}".endswith(f"/{prefix}{name}")]
            sess.run(found[-1] if found else prefix + name, assets)

    def _asset_paths(self, meta_graph: Any) -> dict[str, bytes]:
        folder, paths = local_path(self.export_dir), {}
        for asset in assets_of(meta_graph):
            if os.path.isabs(asset.filename) or os.pardir in asset.filename.replace("\\", "/").split("/"):
                raise ValueError(f"The asset '{asset.filename}' lies outside the SavedModel {folder}")
            paths[asset.tensor_info.name] = os.fsencode(os.path.join(folder, ASSETS_DIRECTORY, asset.filename))
        return paths

    def load(self, sess: Any, tags: Iterable[str], import_scope: str | None = None, **saver_kwargs: Any) -> Any:
        meta_graph = self.get_meta_graph_def_from_tags(tags)
        assets = self._asset_paths(meta_graph)
        saver, rename = _import(sess.graph, meta_graph, import_scope, saver_kwargs)
        if saver:
            with sess.graph.as_default():
                saver.restore(sess, self.variables_path)
        if name := _init_op_name(meta_graph):
            sess.run(rename(name), {rename(key): path for key, path in assets.items()})
        return meta_graph


def _import(
    graph: Graph, meta_graph: Any, import_scope: str | None, options: dict[str, Any]
) -> tuple[Saver | None, Callable[[str], str]]:
    """The saver, and what gives the name in `graph` for a name in the file."""
    with graph.as_default():
        loaded = meta_graphs.load(meta_graph, Saver, import_scope=import_scope, **options)
        return saver_for(meta_graph, loaded), loaded.rename


def load(sess: Any, tags: Iterable[str], export_dir: Any, import_scope: str | None = None, **saver_kwargs: Any) -> Any:
    """Add the meta graph with these tags to the session's graph, restore its variables, and run its init op."""
    return SavedModelLoader(export_dir).load(sess, tags, import_scope, **saver_kwargs)
