"""`tf.train.Saver`."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.api.saving import meta_graphs, saveables
from eddyflow.api.state.variables import Variable, former_names
from eddyflow.formats import atomic, checkpoints, messages, protos
from eddyflow.formats.checkpoints import state
from eddyflow.formats.checkpoints.reader import Reader
from eddyflow.formats.checkpoints.slices import parse_spec
from eddyflow.graph import (
    Dims,
    Graph,
    GraphKeys,
    Operation,
    Tensor,
    TensorLike,
    get_default_graph,
    graph_of,
    static_value,
)
from eddyflow.ops.paths import local_path

_log = logging.getLogger("tensorflow")


class BaseSaverBuilder:
    """Where TensorFlow keeps the classes for saving state other than variables."""

    SaveSpec, SaveableObject = saveables.SaveSpec, saveables.SaveableObject
    VariableSaveable = saveables.VariableSaveable
    OpListToDict = staticmethod(saveables.op_list_to_dict)


class Saver:
    """Saves variables to checkpoints and restores them. Each checkpoint has one shard, whatever `sharded` says."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        del restore_sequentially  # One device writes one shard, and restores in turn.
        if defer_build and var_list:
            raise ValueError("`defer_build` works only without a `var_list`.")
        if builder is not None and type(builder) is not BaseSaverBuilder:
            raise NotImplementedError("A Saver with its own `builder` is not supported")
        self.saver_def = saver_def
        self._var_list, self._reshape, self._name, self._filename = var_list, reshape, name, filename
        self._max_to_keep, self._keep_checkpoint_every_n_hours = max_to_keep, keep_checkpoint_every_n_hours
        self._allow_empty, self._write_version = allow_empty, write_version
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._sharded = sharded
        self._last_checkpoints: list[tuple[str, float]] = []
        self._last_preserved = time.time()
        self._exported: tuple[Any, Any] = (None, None)  # A graph's GraphDef, and the state of the graph that gave it.
        self._is_built = self._is_empty = False
        if not defer_build:
            self.build()

    def build(self) -> None:
        if self._is_built:
            return
        if self.saver_def is None:
            self._add_ops()
        elif not isinstance(self.saver_def, protos.SaverDef):
            raise ValueError(f"saver_def must be a SaverDef, not {self.saver_def!r}")
        elif not (self.saver_def.save_tensor_name and self.saver_def.restore_op_name):
            raise ValueError(f"saver_def must name a save tensor and a restore op: {self.saver_def}")
        elif self._name:
            self.saver_def = meta_graphs.renamed_saver(self.saver_def, lambda name: f"{self._name}/{name}")
        self._is_built = True

    def _add_ops(self) -> None:
        if self._var_list is None:
            graph = get_default_graph()
            self._var_list = [
                *graph.get_collection(GraphKeys.GLOBAL_VARIABLES),
                *graph.get_collection(GraphKeys.SAVEABLE_OBJECTS),
            ]
        if not isinstance(self._var_list, TensorLike) and not self._var_list:
            if not self._allow_empty:
                raise ValueError("No variables to save")
            self._is_empty = True
            return
        graph = graph_of([*self._var_list.values()] if isinstance(self._var_list, dict) else [self._var_list])
        with graph.as_default(), graph.init_scope():
            self.saver_def = saveables.build_saver_ops(
                self._var_list, self._name, self._filename or "model", self._reshape, self._write_version
            )
        self.saver_def.max_to_keep = self._max_to_keep or 0
        self.saver_def.keep_checkpoint_every_n_hours = self._keep_checkpoint_every_n_hours or 0

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        return meta_graphs.saver_in_scope(self.saver_def, export_scope)

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        return Saver(saver_def=saver_def, name=import_scope)

    @property
    def last_checkpoints(self) -> list[str]:
        return [path for path, _ in self._last_checkpoints]

    def set_last_checkpoints(self, last_checkpoints: Sequence[str]) -> None:
        self._last_checkpoints = [(path, float("inf")) for path in last_checkpoints]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Sequence[tuple[str, float]]) -> None:
        self._last_checkpoints = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        found = [path for path in checkpoint_paths if checkpoints.exists(path)]
        self._last_checkpoints = list(zip(found, get_checkpoint_mtimes(found)))

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint and return its prefix. It is listed once whole, and only then are old ones deleted."""
        del strip_default_attrs  # An attribute that is written with its default means the same.
        del save_debug_info  # Debug information is no part of the model.
        if not self._is_built:
            raise RuntimeError("This Saver was made with `defer_build=True`: call its `build()` first.")
        if not hasattr(sess, "run"):
            raise TypeError(f"'sess' must be a Session; {sess}")
        if latest_filename and os.path.dirname(latest_filename):
            raise ValueError("'latest_filename' must not contain path components")
        path = local_path(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if isinstance(global_step, TensorLike) else global_step)
            path += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if os.path.basename(path) == (latest_filename or "checkpoint") and not self._sharded:
            raise ValueError(f"'latest_filename' collides with 'save_path': {path}")
        if self._is_empty:
            if write_meta_graph:
                self._write_meta_graph(sess.graph, meta_graph_filename(path, meta_graph_suffix))
            return None
        path = local_path(
            sess.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: os.fsencode(path)})
        )
        if write_meta_graph:
            self._write_meta_graph(sess.graph, meta_graph_filename(path, meta_graph_suffix))
        if write_state:
            self._record(path, latest_filename, meta_graph_suffix)
        return path

    def _write_meta_graph(self, graph: Any, path: str) -> None:
        try:
            if self._exported[1] != (stamp := (graph, graph.version, graph.edits)):
                self._exported = graph.as_graph_def(add_shapes=True), stamp
            messages.write_message(path, meta_graphs.assemble(graph, self._exported[0], saver_def=self.saver_def))
        except (NotImplementedError, ValueError) as error:
            _log.warning("The variables were saved, but %s was not written: %s", path, error)
            atomic.discard(path)

    def _record(self, path: str, latest_filename: str | None, meta_graph_suffix: str) -> None:
        limit = max(0, self.saver_def.max_to_keep)
        known = [entry for entry in self._last_checkpoints if os.path.abspath(entry[0]) != os.path.abspath(path)]
        known += [(path, time.time())] if limit else []
        expired = known[:1] if 0 < limit < len(known) else []
        kept = known[len(expired) :]
        state.update_checkpoint_state(
            os.path.dirname(path),
            path,
            [each for each, _ in kept],
            latest_filename,
            save_relative_paths=self._save_relative_paths,
        )
        self._last_checkpoints = kept
        interval = self.saver_def.keep_checkpoint_every_n_hours * 3600
        for old, written in expired:
            if interval and written > self._last_preserved + interval:
                self._last_preserved += interval
                continue
            try:
                remove_checkpoint(old, meta_graph_suffix=meta_graph_suffix)
            except OSError as error:
                _log.warning("Could not delete the old checkpoint %s: %s", old, error)

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Any = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        del strip_default_attrs  # An attribute that is written with its default means the same.
        del save_debug_info  # Debug information is no part of the model.
        return meta_graphs.export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
        )

    def restore(self, sess: Any, save_path: Any) -> None:
        """Set the variables from a checkpoint. If this fails, none has changed."""
        if self._is_empty:
            return
        if save_path is None:
            raise ValueError("`save_path` is None, so there is no checkpoint to restore.")
        path = local_path(save_path)
        if not checkpoints.exists(path):
            raise ValueError(f"Cannot restore from {path}, which is not a valid checkpoint.")
        _log.info("Restoring parameters from %s", path)
        restore = sess.graph.as_graph_element(self.saver_def.restore_op_name)
        reader = checkpoints.open_checkpoint(path)
        reads = list(_reads_behind(restore if isinstance(restore, Operation) else restore.op))
        renamed = _names_of_older_checkpoint(reads, reader)
        _check_restorable(reads, reader, renamed)
        sess.run(restore, {self.saver_def.filename_tensor_name: os.fsencode(path), **renamed})


def _reads_behind(restore: Operation) -> Iterator[Operation]:
    pending, seen = [restore], {restore}
    while pending:
        op = pending.pop()
        if op.type in ("RestoreV2", "RestoreSlice", "Restore"):
            yield op
        fresh = [each for each in dict.fromkeys([*op.control_inputs, *(t.op for t in op.inputs)]) if each not in seen]
        seen.update(fresh)
        pending += fresh


def _demands(value: Tensor) -> tuple[Dims, Dims]:
    """The shape that a restored value must have, and the one that it is then reshaped to. Either may be None."""
    for op in value.consumers():
        if op.type == "Identity":
            return _demands(op.outputs[0])
        if op.type == "Reshape":
            return None, op.outputs[0].dims
        if op.type in ("Assign", "AssignVariableOp") and op.attrs.get("validate_shape", True):
            return op.inputs[0].dims, None
    return value.dims, None


def _names_of_older_checkpoint(reads: list[Operation], reader: Reader) -> dict[Tensor, np.ndarray]:
    """What to feed for the names that `reads` ask for, where the checkpoint has a variable under its former name."""
    feeds = {}
    for op in reads:
        moved = {
            name.encode(): former.encode()
            for name, former in former_names(op.graph).items()
            if not reader.has_tensor(name) and reader.has_tensor(former)
        }
        if moved and (names := static_value(op.inputs[1])) is not None:
            feeds[op.inputs[1]] = np.array([moved.get(name, name) for name in names.flat], object).reshape(names.shape)
    return feeds


def _check_restorable(reads: list[Operation], reader: Reader, feeds: dict[Tensor, np.ndarray]) -> None:
    """Raise now whatever would otherwise stop a restore between two of its assigns."""
    for op in reads:
        texts = [feeds[tensor] if tensor in feeds else static_value(tensor) for tensor in op.inputs[1:]]
        if any(text is None for text in texts):
            continue
        for position, value in enumerate(op.outputs):
            name = texts[0].flat[position].decode()
            full, region = parse_spec(texts[1].flat[position].decode() if len(texts) > 1 else "")
            dims, reshaped = (full, None) if full else _demands(value)
            reader.check(name, value.dtype, dims, reshaped)
            if len(reads) > 1:  # Older graphs read and assign one variable at a time.
                reader.read(name, region)


def meta_graph_filename(checkpoint_filename: str, meta_graph_suffix: str = "meta") -> str:
    return f"{checkpoint_filename}.{meta_graph_suffix}"


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Whether there is a checkpoint with this path prefix."""
    return checkpoints.exists(local_path(checkpoint_prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Sequence[str]) -> list[float]:
    """The modification time of each of the checkpoints that exists."""
    return [os.path.getmtime(path) for prefix in checkpoint_prefixes for path in checkpoints.tables_of(prefix)[:1]]


def remove_checkpoint(
    checkpoint_prefix: str, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Delete the files of a checkpoint, and its meta graph."""
    del checkpoint_format_version  # The format is read from the files themselves.
    prefix = local_path(checkpoint_prefix)
    checkpoints.remove(prefix)
    atomic.discard(meta_graph_filename(prefix, meta_graph_suffix))


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, **kwargs: Any
) -> Saver | None:
    """Rebuild a saved graph with its collections, and return a Saver for its variables if it has any."""
    meta_graph = meta_graphs.read_meta_graph_file(meta_graph_or_file)
    return saver_for(
        meta_graph, meta_graphs.load(meta_graph, Saver, clear_devices, import_scope=import_scope, **kwargs)
    )


def import_scoped_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    graph: Graph | None = None,
    import_scope: str | None = None,
    input_map: Any = None,
) -> dict[str, Variable]:
    """Add a meta graph's nodes and collections to a graph, and return its global variables by name."""
    meta_graph = meta_graphs.read_meta_graph_file(meta_graph_or_file)
    loaded = meta_graphs.load(meta_graph, Saver, clear_devices, graph, import_scope, input_map)
    return {f"{name}:0": variable for name, variable in loaded.variables.items()}


def saver_for(meta_graph: Any, loaded: meta_graphs.Loaded) -> Saver | None:
    if meta_graph.HasField("saver_def"):
        return Saver(saver_def=meta_graphs.renamed_saver(meta_graph.saver_def, loaded.rename))
    named = {name: variable for name, variable in loaded.variables.items() if not variable._save_slice_info}
    named.update(saveables.op_list_to_dict([each for each in loaded.variables.values() if each._save_slice_info]))
    return Saver(named) if named else None
