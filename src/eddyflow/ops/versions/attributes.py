"""Attributes that our ops gained after TensorFlow 1.15."""

from __future__ import annotations

from functools import partial
from typing import Any

from eddyflow.graph import Tensor, dtypes
from eddyflow.ops.build import apply, cast, raw, shape_of
from eddyflow.ops.expansions import Attrs, revision
from eddyflow.ops.numerical.fft import padded_to
from eddyflow.ops.sizes import shaped


def _only(attrs: Attrs, names: str) -> dict[str, Any]:
    return {name: attrs[name] for name in names.split()}


def _with_margins(attrs: Attrs, x: Tensor, filler: Any) -> tuple[Tensor, str]:
    """The input of a window op with its explicit padding added, and the padding that is left to the op."""
    if attrs["padding"] != "EXPLICIT":
        return x, attrs["padding"]
    pads = attrs["explicit_paddings"]
    return raw.PadV2(x, list(zip(pads[::2], pads[1::2])), filler), "VALID"


@revision("DepthwiseConv2dNative", "explicit_paddings: list(int) = []")
def _depthwise(attrs: Attrs, x: Tensor, filter: Tensor) -> Tensor:
    x, padding = _with_margins(attrs, x, 0)
    return raw.DepthwiseConv2dNative(x, filter, padding=padding, **_only(attrs, "strides data_format dilations"))


@revision("MaxPool", "explicit_paddings: list(int) = []")
def _max_pool(attrs: Attrs, x: Tensor) -> Tensor:
    x, padding = _with_margins(attrs, x, x.dtype.min)
    return raw.MaxPool(x, padding=padding, **_only(attrs, "ksize strides data_format"))


def _batch_norm(op_type: str, attrs: Attrs, *inputs: Tensor) -> Any:
    """In training, the statistics that come out are moving averages of those that went in."""
    outputs = apply(op_type, *inputs, **_only(attrs, "epsilon data_format is_training"))
    rate = attrs["exponential_avg_factor"]
    if attrs["is_training"] and rate != 1:
        outputs[1:3] = [(1 - rate) * old + rate * new for old, new in zip(inputs[3:], outputs[1:3])]
    return outputs


for _type in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
    revision(_type, "exponential_avg_factor: float = 1.0")(partial(_batch_norm, _type))


@revision(
    "TopKV2", "Tk: integer = int32; index_type: integer = int32", "input: T, k: Tk -> values: T, indices: index_type"
)
def _top_k(attrs: Attrs, x: Tensor, k: Tensor) -> Any:
    values, indices = raw.TopKV2(x, cast(k, dtypes.int32), sorted=attrs["sorted"])
    return values, cast(indices, attrs["index_type"])


@revision("CTCGreedyDecoder", "blank_index: int = -1")
def _greedy_decoder(attrs: Attrs, logits: Tensor, lengths: Tensor) -> Any:
    """The blank class moves to the end, where our op has it."""
    count = shape_of(logits)[2]
    blank = attrs["blank_index"] % count
    order = raw.ConcatV2([raw.Range(0, blank, 1), raw.Range(blank + 1, count, 1), [blank]], 0)
    moved = raw.GatherV2(logits, order, 2)
    indices, labels, *rest = raw.CTCGreedyDecoder(moved, lengths, merge_repeated=attrs["merge_repeated"])
    return indices, raw.GatherV2(cast(order, dtypes.int64), labels, 0), *rest


def _sparse_segments(op_type: str, _: Attrs, data: Tensor, indices: Tensor, ids: Tensor, *count: Tensor) -> Tensor:
    return apply(op_type, data, indices, cast(ids, dtypes.int32), *count)


_ID_TYPE = "Tsegmentids: index = int32; sparse_gradient: bool = False"
_ROWS = "T, indices: Tidx, segment_ids: Tsegmentids"
for _kind in ("Sum", "Mean", "SqrtN"):
    for _suffix, _inputs in {
        "": f"data: {_ROWS}",
        "WithNumSegments": f"data: {_ROWS}, num_segments: Tnumsegments",
        "Grad": f"grad: {_ROWS}, output_dim0: int32",
    }.items():
        _type = f"SparseSegment{_kind}{_suffix}"
        revision(_type, _ID_TYPE, f"{_inputs} -> output: T")(partial(_sparse_segments, _type))


# Real transforms in double precision are built on the complex ones, which have it.


def _fitted(x: Tensor, sizes: Tensor, rank: int) -> Tensor:
    """`x` with its last axes cut or padded to `sizes`."""
    return padded_to(x[(..., *(slice(sizes[axis]) for axis in range(rank)))], sizes)


def _real_transform(suffix: str, rank: int, attrs: Attrs, x: Tensor, lengths: Tensor) -> Tensor:
    spectrum = apply(f"FFT{suffix}", cast(_fitted(x, lengths, rank), attrs["Tcomplex"]))
    return spectrum[..., : lengths[-1] // 2 + 1]


def _inverse_real_transform(suffix: str, rank: int, attrs: Attrs, x: Tensor, lengths: Tensor) -> Tensor:
    bins = raw.Range(0, lengths[-1] // 2 + 1, 1)
    copies = raw.SelectV2(raw.Equal(2 * bins % lengths[-1], 0), 1, 2)  # Most bins have a mirror image.
    half = _fitted(x, raw.ConcatV2([lengths[:-1], shape_of(bins)], 0), rank) * cast(copies, x.dtype)
    signal = raw.Real(apply(f"IFFT{suffix}", padded_to(half, lengths)), Tout=attrs["Treal"])
    return shaped(signal, x.dims and (*x.dims[:-rank], *[None] * rank))


_PRECISION = "Treal: floating = float32; Tcomplex: complex = complex64"
for _rank, _suffix in ((1, ""), (2, "2D"), (3, "3D")):
    revision(f"RFFT{_suffix}", _PRECISION, "input: Treal, fft_length: int32 -> output: Tcomplex")(
        partial(_real_transform, _suffix, _rank)
    )
    revision(f"IRFFT{_suffix}", _PRECISION, "input: Tcomplex, fft_length: int32 -> output: Treal")(
        partial(_inverse_real_transform, _suffix, _rank)
    )


@revision("ImageProjectiveTransformV2", "fill_mode: string = 'CONSTANT'")
def _projective_transform(attrs: Attrs, *inputs: Tensor) -> Tensor:
    return raw.ImageProjectiveTransformV3(*inputs, 0.0, **_only(attrs, "interpolation fill_mode"))
