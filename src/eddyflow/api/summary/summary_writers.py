"""`tf.contrib.summary` in a graph: ops that write their summaries themselves, to the default writer."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from eddyflow.api.control_flow import branches, callbacks
from eddyflow.api.framework import graphs
from eddyflow.api.summary import summaries
from eddyflow.api.summary.event_files import FileWriter
from eddyflow.api.training.steps import get_or_create_global_step
from eddyflow.graph import Operation, Tensor
from eddyflow.ops import constant

_COLLECTION = "_SUMMARY_V2"


class _Current(threading.local):
    writer: SummaryWriter | None = None
    condition: Any = None  # A bool, a tensor, or a function that builds one. None if nothing has been said.


_current = _Current()


@contextmanager
def _using(setting: str, value: Any) -> Iterator[Any]:
    before = getattr(_current, setting)
    setattr(_current, setting, value)
    try:
        yield value
    finally:
        setattr(_current, setting, before)


class SummaryWriter:
    """Its file is made by the first write, and each write reaches it at once, so the ops to manage it are no-ops."""

    def __init__(
        self,
        logdir: Any,
        max_queue: Any = None,
        flush_millis: Any = None,
        filename_suffix: str | None = None,
        name: str | None = None,
    ) -> None:
        del max_queue, flush_millis  # Each event is written at once.
        del name  # There is no op to name.
        self.file = functools.cache(lambda: FileWriter(logdir, filename_suffix=filename_suffix or ".v2"))
        self.enabled = logdir is not None

    def as_default(self) -> AbstractContextManager[SummaryWriter]:
        return _using("writer", self if self.enabled else None)

    def set_as_default(self) -> None:
        _current.writer = self if self.enabled else None

    def init(self) -> Operation:
        return graphs.no_op()

    flush = close = init


def record_if(condition: Any) -> AbstractContextManager[Any]:
    """A context whose summary ops write only when `condition` is true."""
    return _using("condition", condition)


def always_record_summaries() -> AbstractContextManager[Any]:
    """A context whose summary ops write whenever they run."""
    return record_if(True)


def never_record_summaries() -> AbstractContextManager[Any]:
    """A context whose summary ops write nothing."""
    return record_if(False)


def record_summaries_every_n_global_steps(n: Any, global_step: Any = None) -> AbstractContextManager[Any]:
    """A context whose summary ops write only when the global step is a multiple of `n`."""
    step = get_or_create_global_step() if global_step is None else global_step
    return record_if(lambda: step % n < 1)


def should_record_summaries() -> Any:
    """Whether a summary op made here would write."""
    return _condition(records_unless_told=False)


def has_default_writer() -> bool:
    return _current.writer is not None


def _condition(records_unless_told: bool) -> Any:
    if _current.writer is None or _current.condition is None:
        return has_default_writer() and records_unless_told
    return _current.condition() if callable(_current.condition) else _current.condition


def written(summary: Tensor, step: Any, records_unless_told: bool = False) -> Any:
    """An op that writes `summary` if the condition holds. Being pure, the summary is computed only then."""
    writer, condition = _current.writer, _condition(records_unless_told)
    if writer is None:
        return graphs.no_op()
    step = get_or_create_global_step() if step is None else step

    def write() -> Tensor:
        done = callbacks.py_func(lambda *values: writer.file().add_summary(*values), [summary, step], [])
        return graphs.with_dependencies([done], constant(True))

    if isinstance(condition, Tensor):
        result = branches.cond(condition, write, lambda: constant(False))
    else:
        result = write() if condition else constant(False)
    graphs.add_to_collection(_COLLECTION, result)
    return result


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    """An op that writes one number to the default summary writer, if summaries are being recorded."""
    return written(summaries.scalar(name, tensor, [], family), step)


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    """An op that writes a histogram to the default summary writer, if summaries are being recorded."""
    return written(summaries.histogram(name, tensor, [], family), step)


def image(
    name: str, tensor: Any, bad_color: Any = None, max_images: int = 3, family: str | None = None, step: Any = None
) -> Any:
    """An op that writes pictures to the default summary writer, if summaries are being recorded."""
    if bad_color is not None:
        raise NotImplementedError("The argument bad_color of tf.contrib.summary.image is not supported")
    return written(summaries.image(name, tensor, max_images, [], family), step)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: str | None = None, step: Any = None
) -> Any:
    """An op that writes sound clips to the default summary writer, if summaries are being recorded."""
    return written(summaries.audio(name, tensor, sample_rate, max_outputs, [], family), step)


def all_summary_ops() -> list[Any]:
    """The ops of the default graph that write summaries."""
    return graphs.get_collection(_COLLECTION)


def summary_writer_initializer_op() -> list[Any]:
    """An empty list, since summary writers here need no op to run before they are used."""
    return []


def flush(writer: Any = None, name: str | None = None) -> Operation:
    """An op that makes a summary writer write out what it holds."""
    del writer  # Each event is written at once.
    return graphs.no_op(name)


def initialize(graph: Any = None, session: Any = None) -> None:
    """Prepare the summary writers in a session, and write `graph` if one is given."""
    del session  # The file belongs to Python, and not to a session.
    if _current.writer is None:
        raise RuntimeError("No summary writer has been set as the default.")
    file = _current.writer.file()
    if graph is not None:
        file.add_graph(graph)
