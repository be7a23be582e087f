"""Working out what kind of file a path names, and describing what it holds."""

from __future__ import annotations

import os
from collections.abc import Collection

from eddyflow.api.saving import saved_models
from eddyflow.formats import atomic, checkpoints, messages, protos
from eddyflow.formats.checkpoints import state, table
from eddyflow.inspect.show import keras_files, record_files
from eddyflow.inspect.show.graphs import add_meta_graph, trainable
from eddyflow.inspect.show.report import Report
from eddyflow.inspect.show.variables import Variable, add_variables
from eddyflow.inspect.targets import listed

_MODEL_SUFFIXES = (".pb", ".pbtxt", ".meta", ".h5", ".hdf5", ".ckpt", ".tfrecord", ".tfrecords")


def describe(path: str) -> Report:
    if os.path.isdir(path):
        return _folder(path)
    if prefix := checkpoints.prefix_of(path):
        return _checkpoint(prefix)
    if not os.path.exists(path):
        if checkpoints.exists(path):
            return _checkpoint(path)
        raise OSError(f"{path} is not a file, a folder or the prefix of a checkpoint")
    folder, name = os.path.split(path)
    if name in (saved_models.SAVED_MODEL_FILENAME_PB, saved_models.SAVED_MODEL_FILENAME_PBTXT, "checkpoint"):
        return _folder(folder or ".")
    with open(path, "rb") as file:
        start = file.read(64)
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(table.MAGIC)))
        if file.read() == table.MAGIC:
            return _checkpoint(path)
    if start.startswith(keras_files.MAGIC):
        return keras_files.describe_keras(path)
    if (compression := record_files.compression_of(path, start)) is not None:
        return record_files.describe_records(path, compression)
    return _message_file(path)


def _folder(folder: str) -> Report:
    if saved_models.contains_saved_model(folder):
        return _saved_model(folder)
    latest = state.latest_checkpoint(folder)
    indexes = sorted(atomic.files_beside(os.path.join(folder, ""), r".*\.index"), key=os.path.getmtime)
    runs = record_files.runs_in(folder)
    if latest or indexes:
        report = _checkpoint(latest or indexes[-1].removesuffix(".index"))
    elif runs:
        report = Report(f"TensorBoard folder {folder}")
    else:
        try:
            return describe(_only_model_in(folder))
        except ValueError as error:
            raise ValueError(f"The folder {folder} holds no model that can be read. {error}") from None
    if len(indexes) > 1:
        report.add("Checkpoints in this folder", [[os.path.basename(path).removesuffix(".index")] for path in indexes])
    record_files.add_events(report, runs)
    return report


def _only_model_in(folder: str) -> str:
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    models = [
        path
        for path in paths
        if (saved_models.contains_saved_model(path) if os.path.isdir(path) else path.endswith(_MODEL_SUFFIXES))
    ]
    if not models:
        raise OSError(f"The folder {folder} holds no SavedModel, checkpoint, graph, Keras file or event file")
    if len(models) > 1:
        raise OSError(f"The folder {folder} holds more than one model. Give one of them: {listed(models)}")
    return models[0]


def _checkpoint(prefix: str) -> Report:
    report = Report(f"Checkpoint ({'V2' if os.path.exists(prefix + '.index') else 'V1'}) {prefix}")
    weights: Collection[str] = ()
    if os.path.exists(prefix + ".meta"):
        try:
            meta_graph = messages.read_message(prefix + ".meta", protos.MetaGraphDef)
            add_meta_graph(report, meta_graph, variables=False)
            weights = trainable(meta_graph)
        except ValueError as error:
            report.add("Graph", [[f"{prefix}.meta cannot be read: {error}"]])
    _add_stored(report, prefix, weights)
    return report


def _add_stored(report: Report, prefix: str, weights: Collection[str]) -> None:
    variables = [
        Variable(name, each.dtype.name, each.dims, f"in {len(each.regions)} parts" if len(each.regions) > 1 else "")
        for name, each in sorted(checkpoints.open_checkpoint(prefix).tensors.items())
    ]
    add_variables(report, variables, weights)


def _saved_model(folder: str) -> Report:
    report, weights = Report(f"SavedModel {folder}"), set()
    for meta_graph in saved_models.parse_saved_model(folder).meta_graphs:
        report.add("Meta graph with the tags", [[", ".join(meta_graph.meta_info_def.tags)]])
        add_meta_graph(report, meta_graph, variables=False)
        weights |= trainable(meta_graph)
    if checkpoints.exists(prefix := saved_models.get_variables_path(folder)):
        _add_stored(report, prefix, weights)
    return report


def _message_file(path: str) -> Report:
    """The three kinds can often be parsed as each other, so the right one is that which has well-formed nodes."""
    causes = []
    for kind in (protos.GraphDef, protos.MetaGraphDef, protos.SavedModel):
        try:
            message = messages.read_message(path, kind)
        except ValueError as error:
            causes.append(str(error))
            continue
        if kind is protos.GraphDef:
            message = protos.MetaGraphDef(graph_def=message)
        meta_graphs = message.meta_graphs if kind is protos.SavedModel else [message]
        nodes = [node for meta_graph in meta_graphs for node in meta_graph.graph_def.node]
        if nodes and all(node.name and node.op for node in nodes):
            report = Report(f"{kind.DESCRIPTOR.name} {path}")
            for meta_graph in meta_graphs:
                add_meta_graph(report, meta_graph)
            return report
    cause = causes[0] if causes else "it holds no graph"
    raise ValueError(f"{path} is not a TensorFlow file that can be shown: {cause}")
