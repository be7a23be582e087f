"""Ops that turn tensors into serialized Summary messages."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from eddyflow.formats import protos, tensors
from eddyflow.graph import Dims, Op, Operation, Value, register
from eddyflow.io_ops.files import parsed
from eddyflow.ops.conversion import single_string
from eddyflow.ops.media.audio import wav_bytes
from eddyflow.ops.media.image_codecs import png_bytes

_HISTOGRAM_CHUNK = 2**15  # Few enough values to stay in the cache.


class SummaryOp(Op):
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def entries(self, op: Operation, *inputs: Any, **unused: Any) -> Iterator[Any]:
        """The summary's values, as messages or as dicts of their fields."""
        raise NotImplementedError

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return np.array(protos.Summary(value=list(self.entries(op, *inputs))).SerializeToString(), object)


@register
class ScalarSummary(SummaryOp):
    signature = "tags: string, values: T -> summary: string"
    attrs = "T: real"

    def entries(self, op: Operation, tags: Value, values: Value) -> Iterator[Any]:
        if tags.shape != values.shape and not (tags.size == values.size == 1 and values.ndim <= 1):
            raise ValueError(
                f"tags and values not the same shape: {list(tags.shape)} != {list(values.shape)} "
                f"(tag {tags.ravel()[:1]})"
            )
        for tag, value in zip(tags.flat, values.flat):
            yield {"tag": tag, "simple_value": float(value)}


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Each limit is a tenth larger than the last, from 1e-12 to 1e20, on both sides of zero."""
    steps = np.cumprod([1e-12] + [1.1] * 800)
    positive = np.append(steps[steps < 1e20], sys.float_info.max)
    return np.concatenate([-positive[::-1], [0.0], positive])


@register
class HistogramSummary(SummaryOp):
    signature = "tag: string, values: T -> summary: string"
    attrs = "T: real = float32"

    def entries(self, op: Operation, tag: Value, values: Value) -> Iterator[Any]:
        flat, limits = values.ravel(), _bucket_limits()
        below, low, high, total, squares = np.zeros(len(limits) - 1, np.intp), limits[-1], limits[0], 0.0, 0.0
        for start in range(0, flat.size, _HISTOGRAM_CHUNK):
            ordered = np.sort(flat[start : start + _HISTOGRAM_CHUNK]).astype(np.float64)
            if not np.isfinite(ordered[[0, -1]]).all():
                problem = "Nan" if np.isnan(ordered[-1]) else "Infinity"
                raise ValueError(f"{problem} in summary histogram for: {single_string(tag).decode()}")
            below += np.searchsorted(ordered, limits[:-1])
            low, high = min(low, ordered[0]), max(high, ordered[-1])
            total, squares = total + ordered.sum(), squares + np.einsum("i,i", ordered, ordered)
        counts = np.diff(below, prepend=0, append=flat.size)
        kept = (counts > 0) | np.append(counts[1:] > 0, True)  # A run of empty buckets is stored as its last.
        yield {
            "tag": single_string(tag),
            "histo": {
                "min": low,
                "max": high,
                "num": flat.size,
                "sum": total,
                "sum_squares": squares,
                "bucket_limit": limits[kept].tolist(),
                "bucket": counts[kept].tolist(),
            },
        }


def _numbered(tag: Value, kind: str, batch: Value, limit: int) -> Iterator[tuple[str, Value]]:
    for number, item in enumerate(batch[:limit]):
        yield f"{single_string(tag).decode()}/{kind}" + (f"/{number}" if limit > 1 else ""), item


def _as_levels(image: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Scaled to fill 0 to 255, with zero at the middle if there are negative values."""
    image = image.astype(np.float32)
    finite = np.isfinite(image).all(-1)
    signed, largest = image[finite].min(initial=0) < 0, np.abs(image[finite]).max(initial=0)
    scale = np.float32(127 if signed else 255) / largest if largest >= 1e-6 else np.float32(0)
    return np.where(finite[..., None], image * scale + 128 * int(signed), bad_color[: image.shape[-1]]).astype(np.uint8)


@register
class ImageSummary(SummaryOp):
    signature = "tag: string, tensor: T -> summary: string"
    attrs = "T: real = float32; max_images: int = 3; bad_color: tensor = None"

    def entries(self, op: Operation, tag: Value, images: Value) -> Iterator[Any]:
        if images.ndim != 4 or images.shape[3] not in (1, 3, 4):
            raise ValueError(f"Tensor must be 4-D with last dim 1, 3, or 4, not {list(images.shape)}")
        bad_color = np.array([255, 0, 0, 255]) if op.attrs["bad_color"] is None else op.attrs["bad_color"]
        for name, image in _numbered(tag, "image", images, op.attrs["max_images"]):
            encoded = png_bytes(image if image.dtype == np.uint8 else _as_levels(image, bad_color))
            yield {
                "tag": name,
                "image": {**dict(zip(("height", "width", "colorspace"), image.shape)), "encoded_image_string": encoded},
            }


@register
class AudioSummary(SummaryOp):
    signature = "tag: string, tensor: float32 -> summary: string"
    attrs = "sample_rate: float; max_outputs: int = 3"

    def entries(self, op: Operation, tag: Value, clips: Value, rate: Value = None) -> Iterator[Any]:
        rate = float(op.attrs["sample_rate"] if rate is None else rate)
        if clips.ndim not in (2, 3):
            raise ValueError(f"Tensor must be 3-D or 2-D, not {list(clips.shape)}")
        for name, clip in _numbered(tag, "audio", np.atleast_3d(clips), op.attrs["max_outputs"]):
            yield {
                "tag": name,
                "audio": {
                    "sample_rate": rate,
                    "length_frames": len(clip),
                    "content_type": "audio/wav",
                    "num_channels": clip.shape[1],
                    "encoded_audio_string": wav_bytes(clip, round(rate)),
                },
            }


@register
class AudioSummaryV2(AudioSummary):
    signature = "tag: string, tensor: float32, sample_rate: float32 -> summary: string"
    attrs = "max_outputs: int = 3"


@register
class TensorSummaryV2(SummaryOp):
    signature = "tag: string, tensor: T, serialized_summary_metadata: string -> summary: string"

    def entries(self, op: Operation, tag: Value, tensor: Value, metadata: Value) -> Iterator[Any]:
        yield {
            "tag": single_string(tag),
            "tensor": tensors.tensor_proto(tensor),
            "metadata": parsed(protos.SummaryMetadata, single_string(metadata)),
        }


@register
class TensorSummary(SummaryOp):
    signature = "tensor: T -> summary: string"
    attrs = "description: string = ''; labels: list(string) = []; display_name: string = ''"

    def entries(self, op: Operation, tensor: Value) -> Iterator[Any]:
        yield {"node_name": op.name, "tensor": tensors.tensor_proto(tensor)}


@register
class MergeSummary(SummaryOp):
    signature = "inputs: N*string -> summary: string"

    def shape(self, op: Operation) -> Dims:
        if not op.inputs:
            raise ValueError("There must be at least one summary to merge")
        return ()

    def entries(self, op: Operation, *summaries: Value) -> Iterator[Any]:
        seen = set()
        for summary in summaries:
            for serialized in summary.flat:
                for value in parsed(protos.Summary, serialized).value:
                    if value.tag and value.tag in seen:
                        raise ValueError(f"Duplicate tag {value.tag} found in summary inputs")
                    seen.add(value.tag)
                    yield value
