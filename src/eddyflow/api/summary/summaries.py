"""`tf.summary`: the ops."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow.formats import protos
from eddyflow.graph import GraphKeys, Tensor, dtypes, get_default_graph, name_scope
from eddyflow.io_ops import summaries  # noqa: F401  (the op definitions)
from eddyflow.ops import convert, raw


def _clean(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


@contextmanager
def _scope(name: str, family: str | None, default_name: str, tensor: Any) -> Iterator[tuple[str, str]]:
    """The tag and the op's name. A family also leads the tag, since TensorBoard groups by the first part."""
    lead = f"{_clean(family)}/" if family else ""
    with name_scope(name and lead + _clean(name), default_name, [tensor]) as scope:
        yield lead + scope.rstrip("/"), scope


@contextmanager
def summary_scope(
    name: str, family: str | None = None, default_name: str | None = None, values: Any = None
) -> Iterator[tuple[str, str]]:
    """The tag and the op's name for a library's own kind of summary."""
    with _scope(name, family, default_name or "Summary", values) as names:
        yield names


def _collected(summary: Tensor, collections: Any) -> Tensor:
    summary.graph.add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


def scalar(name: str, tensor: Any, collections: Any = None, family: str | None = None) -> Tensor:
    """A serialized Summary that holds one number, for TensorBoard."""
    with _scope(name, family, "ScalarSummary", tensor) as (tag, scope):
        return _collected(raw.ScalarSummary(tag, tensor, name=scope), collections)


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Tensor:
    """A serialized Summary that holds a histogram of the values, for TensorBoard."""
    with _scope(name, family, "HistogramSummary", values) as (tag, scope):
        return _collected(raw.HistogramSummary(tag, values, name=scope), collections)


def image(name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None) -> Tensor:
    """A serialized Summary that holds pictures from a batch of images, for TensorBoard."""
    with _scope(name, family, "ImageSummary", tensor) as (tag, scope):
        return _collected(raw.ImageSummary(tag, tensor, max_images=max_outputs, name=scope), collections)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None
) -> Tensor:
    """A serialized Summary that holds sound clips, for TensorBoard."""
    with _scope(name, family, "AudioSummary", tensor) as (tag, scope):
        summary = raw.AudioSummaryV2(tag, tensor, sample_rate, max_outputs=max_outputs, name=scope)
        return _collected(summary, collections)


def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Any = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    """A serialized Summary that holds a whole tensor, for TensorBoard."""
    metadata = protos.SummaryMetadata.FromString(summary_metadata.SerializeToString() if summary_metadata else b"")
    metadata.MergeFrom(protos.SummaryMetadata(summary_description=summary_description, display_name=display_name))
    with _scope(name, family, "TensorSummary", tensor) as (tag, scope):
        return _collected(raw.TensorSummaryV2(tag, tensor, metadata.SerializeToString(), name=scope), collections)


def text(name: str, tensor: Any, collections: Any = None) -> Tensor:
    """A serialized Summary that holds strings, for TensorBoard."""
    if (tensor := convert(tensor)).dtype.base_dtype is not dtypes.string:
        raise ValueError(f"{tensor.name} has dtype {tensor.dtype.name}, where a string tensor is needed.")
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def merge(inputs: Any, collections: Any = None, name: str | None = None) -> Tensor:
    """One serialized Summary with the values of all of `inputs`."""
    with name_scope(name and _clean(name), "Merge", inputs):
        return _collected(raw.MergeSummary(list(inputs), name=name and _clean(name)), collections or [])


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    """The merge of every summary in a collection, or None if there are none."""
    found = get_default_graph().get_collection(key, scope)
    return merge(found, name=name) if found else None
