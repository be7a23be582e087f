"""`ragged[key]`."""

from __future__ import annotations

from typing import Any

from eddyflow.api.ragged.arrays import expand_dims, rows_at
from eddyflow.api.ragged.tensor import RaggedTensor, from_splits
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.array import ragged


def subscript(x: RaggedTensor, key: Any) -> Any:
    """Index as NumPy's basic indexing does. A ragged axis takes a slice, but no integer: some rows may lack it."""
    keys = list(key) if isinstance(key, (list, tuple)) else [key]
    if any(entry is ... for entry in keys):
        if x.shape.ndims is None:
            raise ValueError("`...` can index a RaggedTensor only when its rank is known.")
        place = next(at for at, entry in enumerate(keys) if entry is ...)
        keys[place : place + 1] = [slice(None)] * (x.shape.ndims + 1 - sum(entry is not None for entry in keys))
    if x.shape.ndims is not None and sum(entry is not None for entry in keys) > x.shape.ndims:
        raise IndexError("Too many indices for RaggedTensor")
    with name_scope(None, "RaggedGetItem", [x.row_splits]):
        return _from_first_axis(x, keys)


def _is_whole(entry: slice) -> bool:
    return entry.start is None and entry.stop is None and entry.step is None


def _from_first_axis(x: Any, keys: list[Any]) -> Any:
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)]
    first, *rest = keys
    if first is None:
        return expand_dims(_from_first_axis(x, rest), 0)
    if isinstance(first, slice):
        return _from_second_axis(x if _is_whole(first) else rows_at(x, ragged.up_to(x.nrows())[first]), rest)
    row = _from_first_axis(x.values, [slice(x.row_starts()[first], x.row_limits()[first])])
    return _from_first_axis(row, rest)


def _from_second_axis(x: Any, keys: list[Any]) -> Any:
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[(slice(None), *keys)]
    first, *rest = keys
    if first is None:
        return expand_dims(_from_second_axis(x, rest), 1)
    if not isinstance(first, slice):
        raise ValueError("A single index cannot select along an inner ragged axis, since some rows may lack it.")
    if not _is_whole(first):
        splits, places = _sliced_rows(x.row_splits, first)
        x = from_splits(rows_at(x.values, places), splits)
    return x.with_values(_from_second_axis(x.values, rest))


def _sliced_rows(splits: Tensor, entry: slice) -> tuple[Tensor, Tensor]:
    """The splits and the positions of what Python's slice would take from each row."""
    lengths = ragged.row_lengths(splits)

    def index(value: Any) -> Tensor:
        if not (tensor := convert(value)).dtype.is_integer:
            raise TypeError(f"A slice's bounds must be integers or None, not {value!r}")
        return cast(tensor, splits.dtype)

    step = index(1 if entry.step is None else entry.step)
    lowest = raw.SelectV2(step < 0, index(-1), 0)
    highest = lengths + lowest

    def bound(value: Any, forward: Tensor, backward: Tensor) -> Tensor:
        if value is None:
            return raw.SelectV2(step < 0, backward, forward)
        place = index(value)
        return raw.Minimum(raw.Maximum(raw.SelectV2(place < 0, place + lengths, place), lowest), highest)

    starts, stops = bound(entry.start, lowest, highest), bound(entry.stop, highest, lowest)
    counts = raw.Maximum(-((starts - stops) // step), 0)
    return ragged.runs(splits[:-1] + starts, counts, 0 * lengths + step)
