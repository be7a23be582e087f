"""tf.contrib.summary: ops that write their own summaries, to the writer that was the default when they were built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import eddyflow.v1 as tf

_OPS = "_SUMMARY_V2"


def _settings() -> dict[str, Any]:
    return tf.get_default_graph().extras.setdefault(__name__, {"writer": None, "condition": False})


@contextmanager
def _using(key: str, value: Any) -> Iterator[Any]:
    settings = _settings()
    before, settings[key] = settings[key], value
    try:
        yield value
    finally:
        settings[key] = before


class SummaryWriter:
    def __init__(self, logdir: str | None, filename_suffix: str | None) -> None:
        self.file = logdir and tf.summary.FileWriter(logdir, filename_suffix=filename_suffix or ".v2")

    def set_as_default(self) -> None:
        _settings()["writer"] = self

    def as_default(self) -> AbstractContextManager[SummaryWriter]:
        return _using("writer", self)

    def init(self) -> Any:
        """The file is open from the start, and each summary is flushed as it is written."""
        return tf.no_op()

    flush = init

    def close(self) -> Any:
        return tf.py_func(self.file.close, [], []) if self.file else tf.no_op()


def create_file_writer(
    logdir: str | None,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    return SummaryWriter(logdir, filename_suffix)


def always_record_summaries() -> AbstractContextManager[Any]:
    return _using("condition", True)


def never_record_summaries() -> AbstractContextManager[Any]:
    return _using("condition", False)


def record_summaries_every_n_global_steps(n: Any, global_step: Any = None) -> AbstractContextManager[Any]:
    step = tf.train.get_or_create_global_step() if global_step is None else global_step
    return _using("condition", tf.equal(step % n, 0))


def should_record_summaries() -> Any:
    return _settings()["condition"]


def all_summary_ops() -> list[Any]:
    return tf.get_collection(_OPS)


def initialize(graph: Any = None, session: Any = None) -> None:
    if graph is not None and (writer := _settings()["writer"]) and writer.file:
        writer.file.add_graph(graph)


def flush(writer: Any = None, name: str | None = None) -> Any:
    return tf.no_op(name)


def _written(make: Callable[[], Any], step: Any) -> Any:
    """A tensor that writes the summary if the condition holds, and tells whether it did."""
    writer, condition = _settings()["writer"], should_record_summaries()
    if writer is None or not writer.file or condition is False:
        return tf.constant(False)
    step = tf.train.get_or_create_global_step() if step is None else step

    def write(summary: bytes, at_step: Any) -> bool:
        writer.file.add_summary(summary, int(at_step))
        writer.file.flush()
        return True

    done = tf.cond(
        tf.convert_to_tensor(condition), lambda: tf.py_func(write, [make(), step], tf.bool), lambda: tf.constant(False)
    )
    tf.add_to_collection(_OPS, done)
    return done


def _in_this_scope(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """A summary's tag comes from the name scope, which must not gain the branch's name."""
    scope = tf.get_default_graph().get_name_scope()

    def make() -> Any:
        with tf.name_scope(scope and scope + "/"):
            return function(*args, collections=[], **kwargs)

    return make


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return _written(_in_this_scope(tf.summary.scalar, name, tensor, family=family), step)


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return _written(_in_this_scope(tf.summary.histogram, name, tensor, family=family), step)


def image(name: str, tensor: Any, *, max_images: int = 3, family: str | None = None, step: Any = None) -> Any:
    return _written(_in_this_scope(tf.summary.image, name, tensor, max_images, family=family), step)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: str | None = None, step: Any = None
) -> Any:
    return _written(_in_this_scope(tf.summary.audio, name, tensor, sample_rate, max_outputs, family=family), step)
