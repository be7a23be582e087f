"""Other forms of the ops that move elements."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from eddyflow.graph import Tensor, dtypes, static_value
from eddyflow.ops.array.slicing import MASKS
from eddyflow.ops.build import apply, convert, raw, shape_of, zeros_like
from eddyflow.ops.expansions import Attrs, expansion
from eddyflow.ops.sizes import from_the_front, shaped

_ALIGN = "align: string = 'RIGHT_LEFT'"


def _is_main(k: Tensor) -> bool:
    known = static_value(k)
    return known is not None and not known.any()


def _realigned(attrs: Attrs, packed: Tensor, k: Tensor, matrices: Tensor, direction: int) -> Tensor:
    """Packed diagonals moved between the left, where version 2 has them, and where `align` puts them."""
    above, _, below = attrs["align"].partition("_")
    if not {above, below} <= {"LEFT", "RIGHT"}:
        raise ValueError(f"align must be two of LEFT and RIGHT, joined by '_', not '{attrs['align']}'")
    ends = static_value(k)
    if ends is not None and ends.flat[0] == ends.flat[-1] or k.rank == 0 or above == below == "LEFT":
        return packed
    k, sizes, width = raw.Reshape(k, [-1]), shape_of(matrices), shape_of(packed)[-1]
    offsets = raw.Range(k[-1], k[0] - 1, -1)[:, None]
    lengths = raw.Minimum(sizes[-2] + raw.Minimum(offsets, 0), sizes[-1] - raw.Maximum(offsets, 0))
    on_right = ((offsets >= 0) & (above == "RIGHT")) | ((offsets <= 0) & (below == "RIGHT"))
    shifts = raw.SelectV2(on_right, width - lengths, 0)
    sources = (raw.Range(0, width, 1) - direction * shifts) % raw.Maximum(width, 1) + (k[-1] - offsets) * width
    rows = raw.Reshape(packed, [-1, raw.Size(sources)])
    return shaped(raw.Reshape(raw.GatherV2(rows, sources, 1), shape_of(packed)), packed.dims)


@expansion(
    "MatrixDiagV3", "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T", _ALIGN
)
def _matrix_diag(attrs: Attrs, packed: Tensor, k: Tensor, *rest: Tensor) -> Tensor:
    if _is_main(k) and [static_value(each) for each in rest] == [-1, -1, 0]:
        return raw.MatrixDiag(packed)
    return raw.MatrixDiagV2(_realigned(attrs, packed, k, raw.MatrixDiagV2(packed, k, *rest), -1), k, *rest)


@expansion("MatrixDiagPartV3", "input: T, k: int32, padding_value: T -> diagonal: T", _ALIGN)
def _matrix_diag_part(attrs: Attrs, x: Tensor, k: Tensor, padding: Tensor) -> Tensor:
    return raw.MatrixDiagPart(x) if _is_main(k) else _realigned(attrs, raw.MatrixDiagPartV2(x, k, padding), k, x, 1)


@expansion("MatrixSetDiagV3", "input: T, diagonal: T, k: int32 -> output: T", _ALIGN)
def _matrix_set_diag(attrs: Attrs, x: Tensor, packed: Tensor, k: Tensor) -> Tensor:
    if _is_main(k):
        return raw.MatrixSetDiag(x, packed)
    return raw.MatrixSetDiagV2(x, _realigned(attrs, packed, k, x, -1), k)


@expansion(
    "TensorStridedSliceUpdate",
    "input: T, begin: Index, end: Index, strides: Index, value: T -> output: T",
    "Index: index; " + "; ".join(f"{mask}: int = 0" for mask in MASKS),
)
def _slice_update(attrs: Attrs, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor) -> Tensor:
    numbers = raw.Reshape(raw.Range(0, raw.Size(x), 1), shape_of(x))
    places = raw.StridedSlice(numbers, begin, end, strides, **{mask: attrs[mask] for mask in MASKS})
    updates = raw.Reshape(raw.BroadcastTo(value, shape_of(places)), [-1])
    flat = raw.TensorScatterUpdate(raw.Reshape(x, [-1]), raw.Reshape(places, [-1, 1]), updates)
    return shaped(raw.Reshape(flat, shape_of(x)), x.dims)


def _scatter_extreme(kind: str, _: Attrs, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """The elements and the updates, reduced by the place that they share."""
    count = raw.Size(x)
    numbers = raw.Range(0, count, 1)
    places = raw.Reshape(raw.GatherNd(raw.Reshape(numbers, shape_of(x)), indices), [-1])
    values = raw.ConcatV2([raw.Reshape(x, [-1]), raw.Reshape(updates, [-1])], 0)
    flat = apply(f"UnsortedSegment{kind}", values, raw.ConcatV2([numbers, places], 0), count)
    return shaped(raw.Reshape(flat, shape_of(x)), x.dims)


def _rows_changed(op_type: str, _: Attrs, x: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    return apply(op_type, x, (rows % raw.Shape(x)[0])[:, None], values)  # Row numbers wrap round.


for _kind in ("Max", "Min"):
    expansion(
        f"TensorScatter{_kind}",
        "tensor: T, indices: Tindices, updates: T -> output: T",
        "T: real; Tindices: index; bad_indices_policy: string = ''",
    )(partial(_scatter_extreme, _kind))
for _kind in ("Update", "Add", "Sub"):
    expansion(f"Inplace{_kind}", "x: T, i: int32, v: T -> y: T")(partial(_rows_changed, f"TensorScatter{_kind}"))


@expansion("Empty", "shape: int32 -> output: dtype", "init: bool = False")
def _empty(attrs: Attrs, shape: Tensor) -> Tensor:
    return raw.Fill(shape, np.array(b"" if attrs["dtype"] is dtypes.string else 0, attrs["dtype"].numpy))


@expansion("DeepCopy", "x: T -> y: T")
def _copy(_: Attrs, x: Tensor) -> Tensor:
    return raw.Identity(x)


@expansion("ParallelConcat", "values: N*T -> output: T", "shape: shape")
def _parallel_concat(attrs: Attrs, *values: Tensor) -> Tensor:
    return shaped(raw.ConcatV2(values, 0), attrs["shape"])


@expansion("VariableShape", "input: T -> output: out_type", "out_type: index = int32")
def _variable_shape(attrs: Attrs, variable: Tensor) -> Tensor:
    return raw.Shape(variable, out_type=attrs["out_type"])


@expansion("DisableCopyOnRead", "resource: T ->")
def _storage_hint(_: Attrs, _variable: Tensor) -> Any:
    return ()


@expansion("ToBool", "input: T -> output: bool")
def _to_bool(_: Attrs, x: Tensor) -> Tensor:
    """A scalar is true unless it is zero or empty text, and anything else if it has elements."""
    any_set = raw.Any(raw.Reshape(raw.NotEqual(x, zeros_like(x)), [-1]), [0])
    return raw.SelectV2(raw.Equal(raw.Rank(x), 0), any_set, raw.Size(x) > 0)


_FORMATS = "T: index = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'"


def _positions(letters: str, within: str, dtype: Any = None) -> Tensor:
    if sorted(letters) != sorted(within) or len(set(letters)) != len(letters):
        raise ValueError(f"The formats '{letters}' and '{within}' must name the same axes, once each")
    return convert([within.index(letter) for letter in letters], dtype)


@expansion("DataFormatDimMap", "x: T -> y: T", _FORMATS)
def _axis_in_format(attrs: Attrs, axes: Tensor) -> Tensor:
    source = attrs["src_format"]
    return raw.GatherV2(_positions(source, attrs["dst_format"], axes.dtype), from_the_front(axes, len(source)), 0)


@expansion("DataFormatVecPermute", "x: T -> y: T", _FORMATS)
def _sizes_in_format(attrs: Attrs, sizes: Tensor) -> Tensor:
    source, wanted = attrs["src_format"], attrs["dst_format"]
    if sizes.dims and sizes.dims[0] == len(source) - 2:  # Only the spatial axes.
        source, wanted = (each.replace("N", "").replace("C", "") for each in (source, wanted))
    sizes = raw.EnsureShape(sizes, shape=sizes.dims and (len(source), *sizes.dims[1:]))
    return raw.GatherV2(sizes, _positions(wanted, source), 0)
