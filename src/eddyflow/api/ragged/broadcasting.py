"""Elementwise functions of ragged tensors, which broadcast against each other and against dense ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from eddyflow.api.ragged.arrays import require_same_splits
from eddyflow.api.ragged.tensor import RaggedTensor, as_ragged_or_dense, checked, from_splits, is_ragged
from eddyflow.graph import DType, Tensor, TensorLike, nest
from eddyflow.ops import cast, raw, shape_of
from eddyflow.ops.array import ragged
from eddyflow.ops.sizes import shaped

_MISMATCH = "Unable to broadcast: the sizes differ along axis {}"


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` applied to the flat values of the ragged tensors among its arguments, which must have the same rows."""
    found = [as_ragged_or_dense(leaf) for leaf in nest.flatten([args, kwargs]) if is_ragged(leaf)]
    if not found:
        return op(*args, **kwargs)
    flat = iter(each.flat_values for each in found)
    args, kwargs = nest.map_structure(lambda leaf: next(flat) if is_ragged(leaf) else leaf, [args, kwargs])
    return from_splits(op(*args, **kwargs), *require_same_splits([each.nested_row_splits for each in found]))


def elementwise(function: Callable[..., Any], operands: list[Any]) -> RaggedTensor:
    """`function` of the operands' flat values, once they have been broadcast to the same rows."""
    # Plain scalars stay as they are, for `function` to give them its own types.
    places = [
        at for at, each in enumerate(operands) if is_ragged(each) or isinstance(each, TensorLike) or np.ndim(each)
    ]
    dtype = next(as_ragged_or_dense(each).dtype for each in reversed(operands) if is_ragged(each))
    nested_splits, flat = _broadcast([as_ragged_or_dense(operands[at], preferred_dtype=dtype) for at in places])
    changed = dict(zip(places, flat))
    return from_splits(function(*(changed.get(at, each) for at, each in enumerate(operands))), *nested_splits)


def _broadcast(operands: list[Any]) -> tuple[Sequence[Tensor], list[Tensor]]:
    first = next(each for each in operands if isinstance(each, RaggedTensor))
    if all(_fits_as_it_is(each, first) for each in operands):
        return first.nested_row_splits, [getattr(each, "flat_values", each) for each in operands]
    ranks = [each.shape.ndims for each in operands]
    if None in ranks:
        raise ValueError("Unable to broadcast: unknown rank")
    dtype = first.row_splits.dtype
    walkers = [_Walker(each, max(ranks), dtype) for each in operands]
    # The first axis is walked as the one row of an axis before it.
    depth, nested_splits, row_count = (
        max(max(walker.splits, default=0) for walker in walkers),
        [],
        np.ones((), dtype.numpy),
    )
    for axis in range(depth + 1):
        splits = ragged.splits_from_lengths(_common_lengths(walkers, axis, row_count))
        ids = ragged.row_ids(splits)
        columns = ragged.columns(splits, ids)
        for walker in walkers:
            walker.descend(axis, ids, columns)
        nested_splits.append(splits)
        row_count = splits[-1]
    return nested_splits[1:], [walker.flat_values(depth) for walker in walkers]


def _fits_as_it_is(x: Any, first: RaggedTensor) -> bool:
    """Whether `x` has the very rows of `first`, or is dense and meets only its innermost values."""
    rank = first.flat_values.rank
    if not isinstance(x, RaggedTensor):
        return x.rank == 0 or (None not in (x.rank, rank) and x.rank < rank)
    return x.flat_values.rank == rank and x.nested_row_splits == first.nested_row_splits


class _Walker:
    """Follows one operand down the axes of the result. `places` are its items that the result's items come from."""

    def __init__(self, x: Any, rank: int, dtype: DType) -> None:
        self.values: Tensor = getattr(x, "flat_values", x)
        self.places = raw.Fill([1], np.zeros((), dtype.numpy))
        nested_splits, added = getattr(x, "nested_row_splits", ()), rank - x.shape.ndims
        self.splits = {axis: cast(splits, dtype) for axis, splits in enumerate(nested_splits, added + 1)}
        sizes = raw.Unpack(shape_of(self.values, dtype), num=self.values.rank) if self.values.rank else []
        if nested_splits:
            sizes[:1] = [x.nrows(dtype), *[None] * len(nested_splits)]
        self.sizes: list[Any] = [cast(1, dtype)] * added + sizes  # None along a ragged axis.
        self.dims = (1,) * added + tuple(x.shape.as_list())

    def lengths(self, axis: int) -> Tensor:
        return raw.GatherV2(ragged.row_lengths(self.splits[axis]), self.places, 0)

    def descend(self, axis: int, ids: Tensor, columns: Tensor) -> None:
        parents = raw.GatherV2(self.places, ids, 0)
        if axis in self.splits:
            self.places = raw.GatherV2(self.splits[axis], parents, 0) + columns
        else:
            size = self.sizes[axis]
            self.places = parents * size + raw.Minimum(columns, size - 1)

    def flat_values(self, depth: int) -> Tensor:
        inner = self.sizes[depth + 1 :]
        outer = ragged.count(self.values, self.places.dtype) if self.splits else cast(1, self.places.dtype)
        for size in self.sizes[max(self.splits, default=-1) + 1 : depth + 1]:
            outer *= size
        items = shaped(raw.Reshape(self.values, [outer, *inner]), (None, *self.dims[depth + 1 :]))
        return raw.GatherV2(items, self.places, 0)


def _common_lengths(walkers: list[_Walker], axis: int, row_count: Any) -> Tensor:
    """The lengths of the result's rows along `axis`. Only an axis that is not ragged stretches from a size of one."""
    given = [walker.lengths(axis) for walker in walkers if axis in walker.splits]
    sizes = [walker.sizes[axis] for walker in walkers if axis not in walker.splits]
    if not given:
        given = [
            raw.Fill([row_count], reduce(lambda size, other: raw.SelectV2(raw.Equal(size, 1), other, size), sizes))
        ]
    lengths = given[0]
    agree = [raw.Equal(lengths, other) for other in given[1:]]
    agree += [raw.Equal(lengths, size) | raw.Equal(size, 1) for size in sizes]
    return checked(lengths, raw.All(reduce(raw.LogicalAnd, agree), [0]), _MISMATCH.format(axis)) if agree else lengths
