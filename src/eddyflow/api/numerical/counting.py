"""Counts of values: bins, histograms and confusion matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.api.nn.weighting import aligned
from eddyflow.api.numerical.math import same_type
from eddyflow.api.numerical.reductions import reduce_max
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each non-negative integer appears in `arr`, or the sum of its `weights`."""
    with name_scope(name, "bincount", [arr, weights]):
        arr = convert(arr, dtypes.int32, "arr")
        size = raw.Maximum(reduce_max(arr) + 1, raw.Maximum(0, 0 if minlength is None else minlength))
        if maxlength is not None:
            size = raw.Minimum(size, maxlength)
        if weights is not None:
            return raw.UnsortedSegmentSum(convert(weights, name="weights"), raw.SelectV2(arr < size, arr, -1), size)
        return raw.Bincount(arr, size, np.zeros(0, as_dtype(dtype).numpy))


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """The counts of `values` in `nbins` equal bins. Values out of range count in the end bins."""
    return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name or "histogram_fixed_width")


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """The bin of `histogram_fixed_width` in which each value falls."""
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values, value_range = same_type(values=values, value_range=value_range)
        scaled = (values - value_range[0]) / (value_range[1] - value_range[0])
        count = cast(convert(nbins, dtypes.int32, "nbins"), scaled.dtype)
        return cast(raw.ClipByValue(raw.Floor(count * scaled), 0, count - 1), dtype)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """Rows are labels and columns predictions. A class outside the matrix is an error at run time."""
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        labels, predictions = aligned(labels, predictions)
        pairs = raw.Reshape(raw.Pack([cast(labels, dtypes.int64), cast(predictions, dtypes.int64)], axis=-1), [-1, 2])
        size = raw.Maximum(reduce_max(pairs) + 1, 0) if num_classes is None else cast(num_classes, dtypes.int64)
        counts = raw.Fill(shape_of(pairs)[:1], 1) if weights is None else raw.Reshape(weights, [-1])
        return raw.ScatterNd(pairs, cast(counts, dtype), [size, size])
