"""Opening a stored model in a session, and finding its inputs and outputs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from eddyflow.api.saving import saved_models
from eddyflow.api.saving.saver import import_meta_graph
from eddyflow.api.sessions.session import Session
from eddyflow.exporting.session import needed_placeholders
from eddyflow.formats import checkpoints, messages, protos
from eddyflow.formats.checkpoints import state
from eddyflow.formats.graph_import import import_graph
from eddyflow.formats.nodes import split_input
from eddyflow.graph import Graph, Tensor

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_DEFAULT_SIGNATURE = "serving_default"
_MACHINERY = re.compile(r"(^|/)(gradients(_\d+)?|save(_\d+)?|Initializer|report_uninitialized_variables(_\d+)?)/")
_NOT_USERS = re.compile(r"Assign.*|.*Apply.*|.*Summary.*|NoOp")
_NOT_RESULTS = re.compile(r"Shape.*|Stack.*|TensorArraySize.*")
_NOT_RESULT_NAMES = ("/switch_t", "/switch_f", "/pred_id", "/Read/ReadVariableOp")


@dataclass
class Model:
    """`inputs` and `outputs` are empty unless the file names them. `ends` names the nodes that look like outputs."""

    session: Session
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    ends: list[str] = field(default_factory=list)


def open_model(path: str, signature: str | None = None) -> Model:
    """A frozen graph, a checkpoint with its meta graph, a SavedModel or a Keras file, in a new session."""
    folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
    is_saved_model = name in ("", saved_models.SAVED_MODEL_FILENAME_PB, saved_models.SAVED_MODEL_FILENAME_PBTXT)
    session = Session(graph=Graph())
    with session.graph.as_default(), session.as_default():
        if is_saved_model and saved_models.contains_saved_model(folder or "."):
            return _saved_model(session, folder or ".", signature)
        if signature is not None:
            raise ValueError(f"Only a SavedModel has signatures, and {path} is not one")
        if (prefix := _checkpoint_prefix(path)) is not None:
            return _checkpoint(session, prefix)
        with open(path, "rb") as file:
            is_keras = file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC
        if is_keras:
            return _keras_model(session, path)
        graph_def = messages.read_message(path, protos.GraphDef)
        if not graph_def.node:
            raise ValueError(f"{path} holds no graph")
        import_graph(session.graph, graph_def)
    return Model(session, ends=_unused_nodes(graph_def))


def _checkpoint_prefix(path: str) -> str | None:
    if os.path.isdir(path):
        metas = [name for name in os.listdir(path) if name.endswith(".meta")]
        only = os.path.join(path, metas[0].removesuffix(".meta")) if len(metas) == 1 else None
        if (prefix := state.latest_checkpoint(path) or only) is None:
            raise ValueError(f"The folder {path} holds no SavedModel, and no latest checkpoint")
        return prefix
    if path.endswith(".meta") or checkpoints.exists(path) and not os.path.isfile(path):
        return path.removesuffix(".meta")
    return checkpoints.prefix_of(path) or (path if os.path.exists(path + ".meta") else None)


def _checkpoint(session: Session, prefix: str) -> Model:
    if not os.path.exists(prefix + ".meta"):
        raise ValueError(f"A checkpoint holds only weights. Its graph should be in {prefix}.meta, which is missing")
    meta_graph = messages.read_message(prefix + ".meta", protos.MetaGraphDef)
    saver = import_meta_graph(meta_graph, clear_devices=True)
    if saver is not None:
        if not checkpoints.exists(prefix):
            raise ValueError(f"A meta graph holds no weights, and its checkpoint {prefix} is missing")
        saver.restore(session, prefix)
    return Model(session, ends=_unused_nodes(meta_graph.graph_def))


def _saved_model(session: Session, folder: str, wanted: str | None) -> Model:
    tag_sets = [list(each.meta_info_def.tags) for each in saved_models.parse_saved_model(folder).meta_graphs]
    tags = min(tag_sets, key=lambda each: ("serve" not in each, len(each)), default=[])
    meta_graph = saved_models.load(session, tags, folder, clear_devices=True)
    names = sorted(name for name in meta_graph.signature_def if not name.startswith("__"))
    if wanted is None and not names:
        return Model(session, ends=_unused_nodes(meta_graph.graph_def))
    wanted = wanted or (names[0] if len(names) == 1 else _DEFAULT_SIGNATURE)
    if wanted not in names:
        raise ValueError(f"{folder} has no signature '{wanted}'. Choose one with --signature: {', '.join(names)}")
    signature = meta_graph.signature_def[wanted]
    inputs, outputs = (
        {key: session.graph.get_tensor_by_name(info.name) for key, info in sorted(infos.items()) if info.name}
        for infos in (signature.inputs, signature.outputs)
    )
    if len(inputs) + len(outputs) < len(signature.inputs) + len(signature.outputs):
        raise ValueError(f"The signature '{wanted}' has a sparse tensor, which ONNX lacks")
    return Model(session, inputs, outputs)


def _keras_model(session: Session, path: str) -> Model:
    keras = import_module("eddyflow.v1").keras  # Keras is an extra.
    keras.backend.set_learning_phase(0)
    model = keras.models.load_model(path, compile=False)
    if not model.inputs:
        raise ValueError(f"The model in {path} was saved without an input shape")
    return Model(session, dict(zip(model.input_names, model.inputs)), _named_once(model.output_names, model.outputs))


def _named_once(names: list[str], tensors: list[Tensor]) -> dict[str, Tensor]:
    """Keras gives all outputs of one layer that layer's name."""
    return {
        f"{name}_{names[:at].count(name)}" if name in names[:at] else name: tensor
        for at, (name, tensor) in enumerate(zip(names, tensors))
    }


def _unused_nodes(graph_def: Any) -> list[str]:
    """Those that only training, saving or summaries use further."""
    nodes = [node for node in graph_def.node if not _MACHINERY.search(node.name) and not _NOT_USERS.fullmatch(node.op)]
    used = {split_input(text)[0] for node in nodes for text in node.input}
    ends = [node for node in nodes if node.name not in used and not _NOT_RESULTS.fullmatch(node.op)]
    return [node.name for node in ends if not node.name.endswith(_NOT_RESULT_NAMES)]


def likely_outputs(model: Model) -> list[Tensor]:
    """The model's ends that follow from a placeholder, if it has any."""
    graph = model.session.graph
    ops = [op for op in map(graph.get_operation_by_name, model.ends) if op.block is graph.root and op.inputs]
    tensors = [tensor for op in ops for tensor in op.outputs if tensor.dtype.kind not in "SO" and not tensor.is_live]
    tensors = [tensor for tensor in tensors if needed_placeholders([tensor], [])] or tensors
    # Loops leave their counters unused.
    return [tensor for tensor in tensors if not (tensor.dtype.is_integer and tensor.dims == ())] or tensors
