"""Variables that are held in several parts along one axis, and the functions that choose the parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from eddyflow.graph import DType, Graph, Tensor, TensorLike, TensorShape, as_dtype, dtypes, name_scope, shapes
from eddyflow.ops import convert, operators, raw

Partitioner = Callable[..., list[int]]
_Variable = TypeVar("_Variable")


class PartitionInfo(NamedTuple):
    """What an initializer is told about the part that it fills."""

    full_shape: list[int]
    var_offset: list[int]

    def single_slice_dim(self, shape: list[int]) -> int | None:
        """The one axis along which a part of `shape` is smaller than the whole, if there is any."""
        if len(shape) != len(self.full_shape) or any(
            start + size > whole for start, size, whole in zip(self.var_offset, shape, self.full_shape)
        ):
            raise ValueError(f"A part of shape {shape} at {self.var_offset} does not fit in {self.full_shape}")
        axes = [axis for axis, size in enumerate(shape) if size != self.full_shape[axis]]
        if len(axes) > 1:
            raise ValueError(f"A part of shape {shape} is cut from {self.full_shape} along several axes")
        return axes[0] if axes else None

    def single_offset(self, shape: list[int]) -> int:
        """Where a part of `shape` starts along that axis."""
        axis = self.single_slice_dim(shape)
        return 0 if axis is None else self.var_offset[axis]


def parts_of(variable: _Variable) -> list[_Variable]:
    """The parts of a partitioned variable, or else the variable alone."""
    return list(getattr(variable, "_variable_list", [variable]))


class PartitionedVariable(TensorLike):
    """Reads as its parts joined together, and iterates over them."""

    def __init__(self, name: str, shape: Any, dtype: DType, variable_list: list[Any], partitions: list[int]) -> None:
        if not isinstance(variable_list, (list, tuple)) or not isinstance(partitions, (list, tuple)):
            raise TypeError(f"variable_list and partitions must be lists, not {variable_list!r} and {partitions!r}")
        if not variable_list:
            raise ValueError("variable_list may not be empty")
        if any(part._get_save_slice_info() is None for part in variable_list):
            raise ValueError(f"Some of these variables are not slices, having no save_slice_info: {variable_list}")
        if len(shape) != len(partitions):
            raise ValueError(f"len(shape) != len(partitions): {shape} and {partitions}")
        if min(partitions) < 1:
            raise ValueError(f"partition values must be positive: {partitions}")
        if any(TensorShape(shape).as_list() != part._get_save_slice_info().full_shape for part in variable_list):
            raise ValueError(f"Some of the variables are slices of a shape other than {shape}")
        variable_list = sorted(variable_list, key=lambda part: part._get_save_slice_info().var_offset)
        self.name, self.shape, self.dtype = name, TensorShape(shape), dtype
        self._variable_list, self._partitions = list(variable_list), partitions

    @property
    def graph(self) -> Graph:
        return self._variable_list[0].graph

    def __iter__(self) -> Iterator[Any]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Any]:
        return self._variable_list

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def require_partitioner(self, partitioner: Partitioner) -> None:
        """Raise unless `partitioner` would divide the variable as it is divided."""
        wanted = checked_partitions(partitioner, tuple(self.shape.as_list()), self.dtype)
        if wanted != self._partitions:
            raise ValueError(
                f"The partitioned variable {self.name} is split as {self._partitions}, so it cannot be reused as "
                f"{wanted}."
            )

    def as_tensor(self) -> Tensor:
        """The parts joined together. Its name is the variable's own, whatever name scope is open."""
        with self.graph.as_default(), self.graph.name_scope(None), name_scope(self.name) as scope:
            if len(self) == 1:
                return raw.Identity(self._variable_list[0], name=scope)
            return raw.ConcatV2(self._variable_list, _split_axis(self._partitions), name=scope)

    _as_tensor = _concat = as_tensor

    def _write(self, method: str, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if isinstance(value, PartitionedVariable):
            value = list(value)
        elif not isinstance(value, list):
            whole = convert(value, self.dtype)
            shapes.merge(whole.dims, shapes.as_dims(self.shape))
            value = [raw.Slice(whole, *place) for place in slices(self.shape.as_list(), self._partitions)]
        return [getattr(part, method)(piece, *args, **kwargs) for part, piece in zip(self, value, strict=True)]

    def assign(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return self._write("assign", value, *args, **kwargs)

    def assign_add(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return self._write("assign_add", value, *args, **kwargs)

    def assign_sub(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return self._write("assign_sub", value, *args, **kwargs)


operators.install(PartitionedVariable)


def _split_axis(partitions: list[int]) -> int:
    return partitions.index(max(partitions))


def checked_partitions(partitioner: Any, dims: tuple[int, ...], dtype: DType) -> list[int]:
    if not callable(partitioner):
        raise ValueError(f"Partitioner must be callable, but received: {partitioner}")
    partitions = [int(count) for count in partitioner(shape=TensorShape(dims), dtype=dtype)]
    if len(partitions) != len(dims) or min(partitions) < 1 or sum(count > 1 for count in partitions) > 1:
        raise ValueError(f"A partitioner must split one axis of the shape {dims}, but it gave {partitions}")
    if any(count > max(size, 1) for count, size in zip(partitions, dims)):
        raise ValueError(f"The shape {dims} is too small for the partitions {partitions}")
    return partitions


def slices(dims: Any, partitions: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The offset and the shape of each part. The first parts take what does not divide evenly."""
    axis = _split_axis(partitions)
    size, extra = divmod(dims[axis], partitions[axis])
    for number in range(partitions[axis]):
        offset, sizes = [0] * len(dims), list(dims)
        offset[axis], sizes[axis] = number * size + min(number, extra), size + (number < extra)
        yield offset, sizes


def _along(axis: int, count_for: Callable[[list[int], DType], int]) -> Partitioner:
    def partitioner(shape: Any, dtype: Any = None, **_: Any) -> list[int]:
        sizes = TensorShape(shape).as_list()
        partitions = [1] * len(sizes)
        partitions[axis] = max(1, min(count_for(sizes, as_dtype(dtype or dtypes.float32)), sizes[axis]))
        return partitions

    return partitioner


def _bytes(sizes: list[int], dtype: DType, per_string: int) -> int:
    return math.prod(sizes) * (per_string if dtype is dtypes.string else dtype.size)


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """A partitioner that cuts a variable into `num_shards` along `axis`."""
    return _along(axis, lambda _sizes, _dtype: num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    """A partitioner that cuts along `axis` to keep each shard within `max_shard_bytes`."""
    if max_shard_bytes < 1 or bytes_per_string_element < 1 or (max_shards is not None and max_shards < 1):
        raise ValueError("max_shard_bytes, bytes_per_string_element and max_shards must be positive.")

    def count(sizes: list[int], dtype: DType) -> int:
        rows = max(1, max_shard_bytes * sizes[axis] // _bytes(sizes, dtype, bytes_per_string_element))
        return min(math.ceil(sizes[axis] / rows), max_shards or sizes[axis])

    return _along(axis, count)


def min_max_variable_partitioner(
    max_partitions: int = 1, axis: int = 0, min_slice_size: int = 256 << 10, bytes_per_string_element: int = 16
) -> Partitioner:
    """A partitioner that makes up to `max_partitions` shards of at least `min_slice_size` bytes."""

    def count(sizes: list[int], dtype: DType) -> int:
        return min(max_partitions, math.ceil(_bytes(sizes, dtype, bytes_per_string_element) / min_slice_size))

    return _along(axis, count)
