"""Sorting, ranking and searching."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.numerical.math import same_type
from eddyflow.graph import Tensor, dtypes, name_scope, shapes, static_value
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.build import apply
from eddyflow.ops.sizes import last_exchanged_with


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The `k` largest elements along the last axis, and their positions."""
    return TopKV2(*raw.TopKV2(input, k, sorted=sorted, name=name))


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each row's target class is among its `k` highest predictions. Ties count as in."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        return raw.InTopKV2(predictions, convert(targets), k, name=name)


def nth_element(input: TensorInput, n: TensorInput, reverse: bool = False, name: str | None = None) -> Tensor:
    """The element that would be at position `n` if the last axis were sorted."""
    return raw.NthElement(input, n, reverse=reverse, name=name)


def _sorted(values: Any, axis: Any, direction: str, want_indices: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"{direction} should be one of ASCENDING, DESCENDING")
    axis = static_value(convert(axis, name="axis"))
    if axis is None or axis.ndim:
        raise ValueError("axis must be a constant scalar")
    x, order = convert(values, name="values"), None
    if x.rank is not None:
        shapes.checked_axis(axis, x.rank)
    if axis != -1 and axis + 1 != x.rank:
        order = last_exchanged_with(int(axis), raw.Rank(x))
        x = raw.Transpose(x, order)

    def turned(tensor: Tensor) -> Tensor:
        """Reverses the order of values. For integers, negation would overflow."""
        return tensor if direction == "DESCENDING" else raw.Invert(tensor) if tensor.dtype.is_integer else -tensor

    top = top_k(turned(x), shape_of(x)[-1])
    result = top.indices if want_indices else turned(top.values)
    return result if order is None else raw.Transpose(result, order)


def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """`values` sorted along `axis`, in ascending or descending order."""
    with name_scope(name, "sort", [values]):
        return _sorted(values, axis, direction, want_indices=False)


def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """Always stable."""
    del stable  # The sort is always stable.
    with name_scope(name, "argsort", [values]):
        return _sorted(values, axis, direction, want_indices=True)


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """The positions at which `values` would go into each sorted row to keep it sorted."""
    if side not in ("left", "right"):
        raise ValueError(f"Unknown side {side!r}: choose 'left' or 'right'.")
    sequence, values = same_type(sorted_sequence=sorted_sequence, values=values)
    rows = [raw.Reshape(x, [raw.Prod(shape_of(x)[:-1], 0), shape_of(x)[-1]]) for x in (sequence, values)]
    places = apply("LowerBound" if side == "left" else "UpperBound", *rows, out_type=out_type, name=name)
    return raw.Reshape(places, shape_of(values))


def bucketize(input: Any, boundaries: Any, name: str | None = None) -> Tensor:
    return raw.Bucketize(input, boundaries=boundaries, name=name)
