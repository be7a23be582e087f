"""Picking, placing and finding elements by index."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.array.arrays import shape
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope, static_value
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import dtype_of
from eddyflow.ops.overrides import overridable
from eddyflow.ops.sizes import replaced, size_along


@overridable
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`.

    Unlike TensorFlow's, its gradient also respects `batch_dims` when `axis` lies past them.
    """
    del validate_indices  # Indices are always checked.
    if axis is None and batch_dims < 0:
        indices = convert(indices)
        batch_dims += indices.rank
    axis = batch_dims if axis is None else axis
    if not isinstance(params, Tensor) and hasattr(params, "sparse_read") and isinstance(axis, int) and axis == 0:
        return params.sparse_read(indices, name=name)
    if isinstance(indices, (list, tuple, range)) and not len(indices):
        indices = np.zeros(0, np.int32)
    return raw.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


@overridable
def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """For each batch entry, the slices of `params` that its own row of `indices` picks."""
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert(indices, name="indices")
        if indices.rank is None:
            raise ValueError("batch_gather needs to know the rank of `indices`.")
        return gather(params, indices, batch_dims=indices.rank - 1)


def gather_nd(params: Any, indices: Any, name: str | None = None, batch_dims: int = 0) -> Tensor:
    """The elements or slices of `params` whose coordinates lie along the last axis of `indices`."""
    if isinstance(batch_dims, Tensor):
        if (known := static_value(batch_dims)) is None:
            raise ValueError("batch_dims must be known while the graph is built")
        batch_dims = known.item()
    if not batch_dims:
        return raw.GatherNd(params, indices, name=name)
    with name_scope(name, "BatchGatherND", [params, indices]):
        indices = convert(indices, name="indices")
        if indices.rank is None or not 0 < batch_dims < indices.rank:
            raise ValueError(f"batch_dims = {batch_dims} must be less than the known rank of the indices")
        # Put each row's own position in the batch before its coordinates.
        column = raw.ConcatV2([shape(indices)[:-1], [1]], 0)
        positions = []
        for axis in range(batch_dims):
            line = cast(raw.Range(0, size_along(indices, axis), 1), indices.dtype)
            positions.append(raw.BroadcastTo(raw.Reshape(line, [-1] + [1] * (indices.rank - axis - 1)), column))
        return raw.GatherNd(params, raw.ConcatV2([*positions, indices], -1))


def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Tensor:
    """Zeros of `shape` with `updates` added at the coordinates `indices`."""
    return raw.ScatterNd(indices, updates, shape, name=name)


def tensor_scatter_update(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    """A copy of `tensor` with `updates` written at the coordinates `indices`."""
    return raw.TensorScatterUpdate(tensor, indices, updates, name=name)


def tensor_scatter_add(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    """A copy of `tensor` with `updates` added at the coordinates `indices`."""
    return raw.TensorScatterAdd(tensor, indices, updates, name=name)


def tensor_scatter_sub(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    """A copy of `tensor` with `updates` subtracted at the coordinates `indices`."""
    return raw.TensorScatterSub(tensor, indices, updates, name=name)


@overridable
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of size `depth` that holds `on_value` at each index and `off_value` elsewhere."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        dtype = None if dtype is None else as_dtype(dtype).base_dtype
        for value in (on_value, off_value):
            if (
                dtype is not None
                and isinstance(value, (np.ndarray, np.generic))
                and dtype.is_integer
                and value.dtype.kind == "f"
            ):
                if value != np.trunc(value):
                    raise TypeError(f"The value {value} is not one of the type {dtype.name}")
        given = [
            value if value is None else convert(value, None if dtype_of(value) else dtype, label)
            for value, label in ((on_value, "on_value"), (off_value, "off_value"))
        ]
        dtype = dtype or dtype_of(given) or dtypes.float32
        if dtype is dtypes.string and any(value is None for value in given):
            raise TypeError("A one-hot tensor of strings needs both on_value and off_value")
        on, off = (np.array(default, dtype.numpy) if value is None else value for value, default in zip(given, (1, 0)))
        return raw.OneHot(indices, depth, on, off, axis=axis, T=dtype, name=scope)


def _where(select: Any, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("Give `x` and `y` together, or leave both out.")
    return raw.Where(condition, name=name) if x is None else select(condition, x, y, name=name)


@overridable
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere, or with neither, the coordinates of the true elements.

    A vector condition picks whole rows. Nothing else broadcasts: see `where_v2`.
    """
    return _where(raw.Select, condition, x, y, name)


@overridable
def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `where`, but `condition`, `x` and `y` broadcast against each other as in NumPy."""
    return _where(raw.SelectV2, condition, x, y, name)


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Tensor]:
    """The slices of `data` sorted into `num_partitions` tensors by the numbers in `partitions`."""
    return raw.DynamicPartition(data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """One tensor whose row `indices[m][i]` is `data[m][i]`. Where an index repeats, the last one counts."""
    if len(indices) != len(data):
        raise ValueError(f"dynamic_stitch got {len(indices)} index tensors for {len(data)} data tensors")
    return raw.DynamicStitch(indices, data, name=name)


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


class ListDiff(NamedTuple):
    out: Tensor
    idx: Tensor


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct elements of a vector in order of first appearance, and each element's position among them."""
    return Unique(*raw.Unique(x, out_idx=out_idx, name=name))


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    """The two results of `unique`, and how often each distinct element appears."""
    return UniqueWithCounts(*raw.UniqueWithCounts(x, out_idx=out_idx, name=name))


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> ListDiff:
    """The elements of the vector `x` that are not in `y`, and their positions in `x`."""
    return ListDiff(*raw.ListDiff(x, y, out_idx=index_dtype, name=name))


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Each slice of `input` along `axis` repeated as often as `repeats` says, as NumPy's `repeat` does."""
    with name_scope(name, "Repeat", [input, repeats]):
        input, repeats = convert(input, name="data"), cast(repeats, dtypes.int32)
        if axis is None:
            input, axis = raw.Reshape(input, [-1]), 0
        elif input.rank == 0:
            input = raw.ExpandDims(input, 0)
        counts = raw.BroadcastTo(repeats, [size_along(input, axis)])
        # A row of flags per element, as many set as it has repeats.
        flags = raw.Range(0, raw.Maximum(raw.Max(counts, [0]), 0), 1) < counts[:, None]
        result = raw.GatherV2(input, raw.Where(flags)[:, 0], axis)
        if (known := static_value(counts)) is not None:
            result.set_shape(replaced(input.dims, axis, int(known.sum())))
        return result


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates, in an array of shape `dims`, of the flat positions `indices`."""
    return raw.UnravelIndex(indices, dims, name=name)
