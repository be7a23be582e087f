"""SparseTensor: the coordinates, values and shape of a tensor that is mostly zero."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import (
    Composite,
    Dims,
    DType,
    Graph,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    dtypes,
    get_default_graph,
    get_default_session,
    name_scope,
    shapes,
    static_dims,
)
from eddyflow.ops import cast, convert, raw


class SparseTensorValue(NamedTuple):
    """The arrays that stand for a SparseTensor when it is fed or fetched."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(TensorLike, Composite):
    """A tensor of shape `dense_shape` that stores only the `values` at the coordinates `indices`."""

    __array_priority__ = 100

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert(indices, dtypes.int64, "indices")
            self.values = convert(values, name="values")
            self.dense_shape = convert(dense_shape, dtypes.int64, "dense_shape")
        count, rank = shapes.with_rank(self.indices.dims, 2)
        shapes.merge(self.values.dims, (count,))
        shapes.merge(self.dense_shape.dims, (rank,))

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        if not is_sparse(sparse_tensor_value):
            raise TypeError(f"Input must be a SparseTensor or a SparseTensorValue, not {sparse_tensor_value!r}")
        return cls(sparse_tensor_value.indices, sparse_tensor_value.values, sparse_tensor_value.dense_shape)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def shape(self) -> TensorShape:
        return TensorShape(static_dims(self.dense_shape))

    def get_shape(self) -> TensorShape:
        return self.shape

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for tensor in self._components() for op in tensor.consumers()))

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        session = session or get_default_session()
        if session is None:
            raise ValueError("Cannot evaluate a SparseTensor: there is no default session. Pass `session=sess`.")
        return session.run(self, feed_dict)

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(raw.SparseDenseCwiseMul(*self._components(), dense, name="mul"))

    def __div__(self, dense: Any) -> SparseTensor:
        return self.with_values(raw.SparseDenseCwiseDiv(*self._components(), dense, name="div"))

    def __truediv__(self, dense: Any) -> SparseTensor:
        if not self.dtype.is_integer:
            return self.__div__(dense)
        wide = dtypes.float32 if self.dtype.size <= 2 else dtypes.float64
        return self.with_values(cast(self.values, wide)).__div__(cast(convert(dense, self.dtype), wide))

    __rmul__ = __mul__

    def __str__(self) -> str:
        return f"SparseTensor(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"

    def _components(self) -> list[Tensor]:
        return [self.indices, self.values, self.dense_shape]

    def _with_components(self, tensors: list[Tensor]) -> SparseTensor:
        return SparseTensor(*tensors)

    def _invariants(self, declared: Any) -> list[Dims]:
        """A loop declares a sparse tensor by `[rank]`."""
        rank = shapes.with_rank(shapes.as_dims(declared), 1)[0]
        return [(None, rank), (None,), (rank,)]

    def _fetched(self, values: list[Any]) -> SparseTensorValue:
        return SparseTensorValue(*values)

    def _fed(self, value: Any) -> list[Any]:
        if len(value) == 2 and self.shape.is_fully_defined():
            value = (*value, self.shape.as_list())
        if len(value) != 3:
            raise ValueError("A sparse tensor is fed as (indices, values, shape), or as a pair if its shape is known")
        indices, values, dense_shape = value
        return [indices if np.size(indices) else np.zeros((0, len(dense_shape)), np.int64), values, dense_shape]


def is_sparse(x: Any) -> bool:
    return isinstance(x, (SparseTensor, SparseTensorValue))


def as_sparse(value: Any) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A SparseTensor for a sparse value, and a Tensor for any other."""
    if not is_sparse(value):
        return convert(value, dtype, name)
    value = as_sparse(value)
    if dtype is not None and not dtypes.as_dtype(dtype).is_compatible_with(value.dtype):
        raise RuntimeError(f"Sparse dtype: requested = {dtypes.as_dtype(dtype).name}, actual = {value.dtype.name}")
    return value


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor that must be fed, with a SparseTensorValue or its three parts."""

    def placeholder(part: str, dtype: Any, dims: Dims) -> Tensor:
        return raw.Placeholder(dtype=dtype, shape=dims, name=name and f"{name}/{part}")

    dims = static_dims(shape) if isinstance(shape, Tensor) else shapes.as_dims(shape)
    rank = None if dims is None else len(dims)
    with get_default_graph().init_scope():
        if shapes.is_known(dims):
            dense_shape = convert(dims, dtypes.int64, name and f"{name}/shape")
        else:
            dense_shape = placeholder("shape", dtypes.int64, [rank])
        values = placeholder("values", dtype, [None])
        return SparseTensor(placeholder("indices", dtypes.int64, [None, rank]), values, dense_shape)
