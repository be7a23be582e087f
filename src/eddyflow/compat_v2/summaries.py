"""`tf.compat.v2.summary` in a graph: ops that write to the default writer when they are run."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.summary import summary_writers
from eddyflow.graph import Tensor
from eddyflow.ops import raw

INVALID_SCOPE_CHARACTERS = re.compile(r"[^-_/.A-Za-z0-9]")


class _Default(threading.local):
    step: TensorInput | None = None


_default = _Default()


def set_step(step: TensorInput | None) -> None:
    """Give the step for the summaries of this thread that are made without one."""
    _default.step = step


def get_step() -> TensorInput | None:
    """What `set_step` was last given in this thread."""
    return _default.step


@contextmanager
def summary_scope(
    name: str, default_name: str = "summary", values: Sequence[Any] | None = None
) -> Iterator[tuple[str, str]]:
    """A summary's tag, which is its name within the current name scope, and a name scope for its ops."""
    name, outer = name or default_name, tf.get_default_graph().get_name_scope()
    with tf.name_scope(INVALID_SCOPE_CHARACTERS.sub("", name) or None, default_name, values) as scope:
        yield f"{outer}/{name}" if outer else name, scope


def _written(summary: Tensor, step: TensorInput | None) -> Tensor:
    if not summary_writers.has_default_writer():
        return tf.constant(False)
    if step is None and (step := get_step()) is None:
        raise ValueError("A summary needs a step: pass one, or call tf.summary.experimental.set_step.")
    return summary_writers.written(summary, step, records_unless_told=True)


def write(
    tag: str, tensor: TensorInput, step: TensorInput | None = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """An op that writes a tensor under a tag, and gives whether it did."""
    described = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata or b""
    with tf.name_scope(name, "write_summary"):
        return _written(raw.TensorSummaryV2(tag, tensor, described), step)


def _for_plugin(plugin: str, name: str, data: Tensor, step: TensorInput | None, description: str | None) -> Tensor:
    with summary_scope(name, values=[data]) as (tag, _):
        metadata = tf.SummaryMetadata(plugin_data={"plugin_name": plugin}, summary_description=description)
        return write(tag, data, step, metadata)


def scalar(name: str, data: TensorInput, step: TensorInput | None = None, description: str | None = None) -> Tensor:
    """An op that writes one number."""
    return _for_plugin("scalars", name, tf.reshape(tf.cast(data, tf.float32), []), step, description)


def text(name: str, data: TensorInput, step: TensorInput | None = None, description: str | None = None) -> Tensor:
    """An op that writes strings."""
    return _for_plugin("text", name, tf.convert_to_tensor(data, tf.string), step, description)


def histogram(
    name: str,
    data: TensorInput,
    step: TensorInput | None = None,
    buckets: int | None = None,
    description: str | None = None,
) -> Tensor:
    """An op that writes a histogram, in TensorFlow 1's form, which has buckets of its own and no description."""
    del buckets, description
    with summary_scope(name, values=[data]) as (tag, _):
        return _written(raw.HistogramSummary(tag, data), step)


def image(
    name: str, data: TensorInput, step: TensorInput | None = None, max_outputs: int = 3, description: str | None = None
) -> Tensor:
    """An op that writes pictures, whose floats lie in [0, 1], in TensorFlow 1's form, which has no description."""
    del description
    with summary_scope(name, values=[data]) as (tag, _):
        pixels = tf.image.convert_image_dtype(data, tf.uint8, saturate=True)
        return _written(raw.ImageSummary(tag, pixels, max_images=max_outputs), step)


def audio(
    name: str,
    data: TensorInput,
    sample_rate: TensorInput,
    step: TensorInput | None = None,
    max_outputs: int = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """An op that writes sound clips, in TensorFlow 1's form, which has no description."""
    del description
    if encoding not in (None, "wav"):
        raise ValueError(f"The only encoding is 'wav', not {encoding!r}")
    with summary_scope(name, values=[data]) as (tag, _):
        return _written(raw.AudioSummaryV2(tag, data, tf.cast(sample_rate, tf.float32), max_outputs=max_outputs), step)
