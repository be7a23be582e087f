"""Writing and reading the event files that TensorBoard shows."""

from __future__ import annotations

import os
import platform
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from eddyflow.api.io import gfile
from eddyflow.formats import protos, records
from eddyflow.graph import Graph, errors, get_default_graph
from eddyflow.io_ops.files import parsed
from eddyflow.ops.paths import local_path


def _ours(kind: Any, message: Any) -> Any:
    """A message of class `kind` from its bytes, or from any class with its schema, such as TensorBoard's."""
    if not isinstance(message, bytes) and not hasattr(message, "SerializeToString"):
        raise TypeError(f"Expected a {kind.__name__} message or its bytes, not {message!r}")
    return kind.FromString(message if isinstance(message, bytes) else message.SerializeToString())


class FileWriter:
    """Each event reaches the file before `add_event` returns, so `max_queue` and `flush_secs` have no use."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        del max_queue, flush_secs  # Each event is written at once.
        del session  # The file belongs to Python, and not to a session.
        self._logdir, self._suffix = local_path(logdir), filename_suffix or ""
        self._file: records.RecordWriter | None = None
        self._lock = threading.RLock()
        self._described: set[str] = set()
        self.event_writer = self
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def reopen(self) -> None:
        """Start a new file, if the writer is closed."""
        gfile.makedirs(self._logdir)
        stamp = int(time.time())
        while self._file is None:
            path = os.path.join(self._logdir, f"events.out.tfevents.{stamp}.{platform.node()}{self._suffix}")
            try:
                self._file = records.RecordWriter(path, mode="xb")
            except errors.AlreadyExistsError:
                stamp += 1
            else:
                weakref.finalize(self, self._file.close)
                self._add(None, file_version="brain.Event:2")

    def add_event(self, event: Any) -> None:
        with self._lock:
            if self._file is None:
                warnings.warn("This FileWriter is closed, and drops events until reopen() is called.", stacklevel=2)
            else:
                self._file.write(event.SerializeToString())
                self._file.flush()

    def _add(self, step: Any, **what: Any) -> None:
        self.add_event(protos.Event(wall_time=time.time(), step=None if step is None else int(step), **what))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        summary = _ours(protos.Summary, summary)
        for value in summary.value:
            if value.tag in self._described:
                value.ClearField("metadata")  # TensorBoard needs it only once for each tag.
            elif value.HasField("metadata"):
                self._described.add(value.tag)
        self._add(global_step, summary=summary)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        if graph is not None and graph_def is not None:
            raise ValueError("Pass graph or graph_def, but not both.")
        given = graph_def if graph is None else graph
        message = given.as_graph_def(add_shapes=True) if isinstance(given, Graph) else _ours(protos.GraphDef, given)
        self._add(global_step, graph_def=message.SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        self._add(global_step, meta_graph_def=_ours(protos.MetaGraphDef, meta_graph_def).SerializeToString())

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=_ours(protos.SessionLog, session_log))

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": run_metadata.SerializeToString()})

    def flush(self) -> None:
        """Nothing is ever waiting to be written."""

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file is not None:
                file.close()

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()


class EventsWriter:
    """TensorFlow's low-level writer of one event file, whose name starts with `file_prefix`."""

    def __init__(self, file_prefix: str | bytes) -> None:
        self._stem = f"{local_path(file_prefix)}.out.tfevents.{int(time.time())}.{platform.node()}"
        self._path = ""
        self._file: records.RecordWriter | None = None

    def InitWithSuffix(self, suffix: str | bytes) -> None:
        self._path = self._stem + os.fsdecode(suffix)
        self._file = records.RecordWriter(self._path, mode="ab")
        weakref.finalize(self, self._file.close)
        self.WriteEvent(protos.Event(wall_time=time.time(), file_version="brain.Event:2"))

    def _opened(self) -> records.RecordWriter:
        if self._file is None:
            self.InitWithSuffix("")
        assert self._file is not None
        return self._file

    def FileName(self) -> bytes:
        if not self._path:
            self._opened()
        return os.fsencode(self._path)

    def WriteEvent(self, event: Any) -> None:
        self._opened().write(_ours(protos.Event, event).SerializeToString())

    def Flush(self) -> None:
        if self._file is not None:
            self._file.flush()

    def Close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()


class FileWriterCache:
    """One writer for each folder, shared by the hooks."""

    _cache: dict[str, FileWriter] = {}
    _lock = threading.RLock()

    @classmethod
    def get(cls, logdir: Any) -> FileWriter:
        with cls._lock:
            key = os.path.abspath(local_path(logdir))
            if key not in cls._cache:
                cls._cache[key] = FileWriter(logdir, graph=get_default_graph())
            return cls._cache[key]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            while cls._cache:
                cls._cache.popitem()[1].close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """Yield the Event messages of an event file."""
    for offset, record in records.read_records(path):
        try:
            yield parsed(protos.Event, record)
        except ValueError as error:
            raise errors.DataLossError.of(f"The record at {offset} in {os.fsdecode(path)}: {error}") from None
