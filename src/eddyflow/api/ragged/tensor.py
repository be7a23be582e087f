"""RaggedTensor: rows that differ in length, as their values laid end to end and the places where rows start."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from eddyflow.api.array.sparse_tensor import SparseTensor, as_sparse
from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.graph import (
    Composite,
    Dims,
    DType,
    Operation,
    Tensor,
    TensorShape,
    as_dtype,
    dtypes,
    name_scope,
    shapes,
    static_value,
)
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.array import ragged
from eddyflow.ops.overrides import Overriding
from eddyflow.ops.sizes import shaped
from eddyflow.ops.subscript import boolean_mask


class _Operators:
    """The functions behind a ragged tensor's operators. They are written in terms of it, so the package sets them."""

    elementwise: Callable[[Callable[..., Any], list[Any]], RaggedTensor]
    call: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
    subscript: Callable[[RaggedTensor, Any], Any]


operators = _Operators()


class _Ragged(Overriding):
    """What a ragged tensor and its value share."""

    values: Any
    row_splits: Any

    @property
    def dtype(self) -> Any:
        """The type of the values."""
        return self.values.dtype

    @property
    def flat_values(self) -> Any:
        """The innermost values, which are not ragged."""
        return self.values.flat_values if isinstance(self.values, _Ragged) else self.values

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        """The splits of each ragged axis, outermost first."""
        return (self.row_splits, *(self.values.nested_row_splits if isinstance(self.values, _Ragged) else ()))

    @property
    def ragged_rank(self) -> int:
        """The number of ragged axes."""
        return len(self.nested_row_splits)

    def _elementwise(self, function: Callable[..., Any], operands: Iterable[Any]) -> Any:
        return operators.elementwise(function, list(operands))

    def _called(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return operators.call(function, args, kwargs)


class RaggedTensorValue(_Ragged):
    """The NumPy value of a ragged tensor, which `Session.run` gives and takes."""

    def __init__(self, values: np.ndarray | RaggedTensorValue, row_splits: np.ndarray) -> None:
        if not isinstance(row_splits, np.ndarray) or row_splits.dtype.kind != "i" or row_splits.ndim != 1:
            raise TypeError("`row_splits` takes a NumPy vector of dtype int32 or int64.")
        if not isinstance(values, (np.ndarray, RaggedTensorValue)):
            raise TypeError("`values` is neither a NumPy array nor a RaggedTensorValue.")
        self.values, self.row_splits = values, row_splits

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The sizes, with None for each ragged axis."""
        return (len(self.row_splits) - 1, None, *self.values.shape[1:])

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        items = self.values.to_list() if isinstance(self.values, RaggedTensorValue) else self.values.tolist()
        return [items[start:end] for start, end in zip(self.row_splits, self.row_splits[1:])]

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"


class RaggedTensor(_Ragged, Composite):
    """A tensor whose rows differ in length. Make one with a `from_...` method or with `tf.ragged.constant`."""

    __array_priority__ = 100

    def __init__(self, values: Tensor | RaggedTensor, row_splits: Tensor, internal: bool = False) -> None:
        if not internal:
            raise ValueError("Make a RaggedTensor with one of its factories, such as RaggedTensor.from_row_lengths")
        values.shape.with_rank_at_least(1)
        self.values, self.row_splits = values, shaped(row_splits, (None,))

    # Factories. With `validate`, a partition that does not describe the values fails when the graph runs.

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: TensorInput, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` is `values[row_splits[i] : row_splits[i + 1]]`."""
        if isinstance(row_splits, (list, tuple)) and not row_splits:
            raise ValueError("row_splits tensor may not be empty.")
        with name_scope(name, "RaggedFromRowSplits", [values, row_splits]):
            values, splits = _with_partition(values, row_splits, "row_splits")
            if validate:
                rises = raw.Equal(splits[0], 0) & raw.All(ragged.row_lengths(splits) >= 0, [0])
                fits = rises & raw.Equal(splits[-1], row_count(values, splits.dtype))
                splits = checked(
                    splits,
                    fits,
                    "The rows of a RaggedTensor must start at zero, follow each other, and end with the values",
                )
            return from_splits(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: TensorInput, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` is the next `row_lengths[i]` values."""
        with name_scope(name, "RaggedFromRowLengths", [values, row_lengths]):
            values, lengths = _with_partition(values, row_lengths, "row_lengths")
            return cls.from_row_splits(values, ragged.splits_from_lengths(lengths), validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: TensorInput, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Each row runs from its start to the next one."""
        with name_scope(name, "RaggedFromRowStarts", [values, row_starts]):
            values, starts = _with_partition(values, row_starts, "row_starts")
            splits = raw.ConcatV2([starts, [row_count(values, starts.dtype)]], 0)
            return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: TensorInput, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Each row runs from the limit before to its own."""
        with name_scope(name, "RaggedFromRowLimits", [values, row_limits]):
            values, limits = _with_partition(values, row_limits, "row_limits")
            return cls.from_row_splits(values, raw.ConcatV2([[0], limits], 0), validate=validate)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: TensorInput,
        nrows: TensorInput | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Each value goes to the row that its id names. The ids must be sorted."""
        with name_scope(name, "RaggedFromValueRowIds", [values, value_rowids, nrows]):
            values, ids = _with_partition(values, value_rowids, "value_rowids")
            rows = ragged.longest(ids + 1) if nrows is None else cast(nrows, ids.dtype)
            shapes.with_rank(rows.dims, 0)
            count, known_ids = static_value(rows), static_value(ids)
            if count is not None and (count < 0 or (known_ids is not None and (known_ids >= count).any())):
                raise ValueError(f"nrows must not be negative, and must be above every row id, but is {count}")
            if validate:
                ids = checked(
                    ids, raw.All(ids[1:] >= ids[:-1], [0]), "The value_rowids of a RaggedTensor must be sorted"
                )
            return cls.from_row_splits(values, ragged.splits_from_row_ids(ids, rows), validate=validate)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[TensorInput], name: str | None = None, validate: bool = True
    ) -> Any:
        """`from_row_splits` for each ragged axis, outermost first."""
        with name_scope(name, "RaggedFromNestedRowSplits", [flat_values]):
            for splits in reversed(_listed(nested_row_splits, "nested_row_splits")):
                flat_values = cls.from_row_splits(flat_values, splits, validate=validate)
            return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[TensorInput], name: str | None = None, validate: bool = True
    ) -> Any:
        """`from_row_lengths` for each ragged axis, outermost first."""
        with name_scope(name, "RaggedFromNestedRowLengths", [flat_values]):
            for lengths in reversed(_listed(nested_row_lengths, "nested_row_lengths")):
                flat_values = cls.from_row_lengths(flat_values, lengths, validate=validate)
            return flat_values

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Sequence[TensorInput],
        nested_nrows: Sequence[TensorInput] | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """`from_value_rowids` for each ragged axis, outermost first."""
        levels = _listed(nested_value_rowids, "nested_value_rowids")
        counts = [None] * len(levels) if nested_nrows is None else _listed(nested_nrows, "nested_nrows")
        if len(counts) != len(levels):
            raise ValueError("`nested_nrows` needs one entry for each of `nested_value_rowids`.")
        with name_scope(name, "RaggedFromNestedValueRowIds", [flat_values]):
            for ids, rows in reversed(list(zip(levels, counts))):
                flat_values = cls.from_value_rowids(flat_values, ids, rows, validate=validate)
            return flat_values

    @classmethod
    def from_tensor(
        cls,
        tensor: TensorInput,
        lengths: Any = None,
        padding: TensorInput | None = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: DTypeInput = dtypes.int64,
    ) -> RaggedTensor:
        """The rows of a dense tensor, cut to `lengths` or stripped of the `padding` at their ends.

        Either applies to the innermost ragged axis. A list of vectors gives the lengths along each ragged axis.
        """
        if lengths is not None and padding is not None:
            raise ValueError("Got `lengths` as well as `padding`. Drop one of them.")
        if not isinstance(ragged_rank, int):
            raise TypeError(f"ragged_rank expected int, got {ragged_rank!r}")
        if ragged_rank < 1:
            raise ValueError(f"`ragged_rank` has to be positive, and is {ragged_rank}.")
        is_nested = isinstance(lengths, (list, tuple)) and len(lengths) > 0 and not np.isscalar(lengths[0])
        if is_nested and ragged_rank not in (1, len(lengths)):
            raise ValueError("With a list of lengths for each axis, ragged_rank must be their number")
        levels = list(lengths) if is_nested else [*[None] * (ragged_rank - 1), lengths]
        with name_scope(name, "RaggedFromTensor", [tensor, padding]):
            values, dtype, nested_splits = convert(tensor, name="tensor"), as_dtype(row_splits_dtype), []
            values.shape.with_rank_at_least(len(levels) + 1)
            for depth, level in enumerate(levels, 1):
                if padding is not None and depth == len(levels):
                    level = _unpadded_lengths(values, convert(padding, values.dtype))
                splits, values = _rows_of(values, level, dtype)
                nested_splits.append(splits)
            return from_splits(values, *nested_splits)

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: str | None = None, row_splits_dtype: DTypeInput = dtypes.int64
    ) -> RaggedTensor:
        """The rows of a sparse matrix, each of which must have its elements packed to the left."""
        with name_scope(name, "RaggedFromSparse", [st_input]):
            sparse, dtype = as_sparse(st_input), as_dtype(row_splits_dtype)
            if {sparse.dense_shape.shape.num_elements(), sparse.indices.shape.dimension(1).value} - {2, None}:
                raise ValueError("rank(st_input) must be 2")
            rows, places = raw.Unpack(cast(sparse.indices, dtype), num=2, axis=1)
            splits = ragged.splits_from_row_ids(rows, cast(sparse.dense_shape[0], dtype))
            ids = ragged.row_ids(splits)
            is_packed = raw.All(raw.Equal(rows, ids) & raw.Equal(places, ragged.columns(splits, ids)), [0])
            return from_splits(sparse.values, checked(splits, is_packed, "SparseTensor is not right-ragged"))

    # What it holds

    @property
    def shape(self) -> TensorShape:
        """The static shape, with None for each ragged axis."""
        (count,) = self.row_splits.dims
        return TensorShape([count and count - 1, None]).concatenate(self.values.shape[1:])

    def nrows(self, out_type: DTypeInput | None = None, name: str | None = None) -> Tensor:
        """The number of rows."""
        with name_scope(name, "RaggedNRows", [self.row_splits]):
            return ragged.count(self.row_splits, as_dtype(out_type or self.row_splits.dtype)) - 1

    def row_starts(self, name: str | None = None) -> Tensor:
        """Where each row starts in `values`."""
        return raw.Identity(self.row_splits[:-1], name=name or "RaggedRowStarts")

    def row_limits(self, name: str | None = None) -> Tensor:
        """Where each row ends in `values`."""
        return raw.Identity(self.row_splits[1:], name=name or "RaggedRowLimits")

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The length of each row along `axis`, in a tensor with `axis` axes."""
        with name_scope(name, "RaggedRowLengths", [self.row_splits]):
            axis = positive_axis(axis, self)
            if axis == 0:
                return self.nrows()
            if axis == 1:
                return ragged.row_lengths(self.row_splits)
            if isinstance(self.values, RaggedTensor):
                return self.with_values(self.values.row_lengths(axis - 1))
            sizes = shape_of(self.values, self.row_splits.dtype)
            return self.with_values(raw.Fill(sizes[: axis - 1], sizes[axis - 1]))

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        """The flat vector of lengths along each ragged axis."""
        with name_scope(name, "RaggedNestedRowLengths", [self.row_splits]):
            return tuple(map(ragged.row_lengths, self.nested_row_splits))

    def value_rowids(self, name: str | None = None) -> Tensor:
        """The row of each of `values`."""
        with name_scope(name, "RaggedValueRowIds", [self.row_splits]):
            return ragged.row_ids(self.row_splits)

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        """`value_rowids` along each ragged axis."""
        with name_scope(name, "RaggedNestedValueRowIds", [self.row_splits]):
            return tuple(map(ragged.row_ids, self.nested_row_splits))

    def bounding_shape(
        self, axis: TensorInput | None = None, name: str | None = None, out_type: DTypeInput | None = None
    ) -> Tensor:
        """The shape of the smallest dense tensor that holds this one, or its sizes along `axis`."""
        with name_scope(name, "RaggedBoundingBox", [self.row_splits, axis]):
            sizes = cast(
                ragged.bounding_shape(self.nested_row_splits, self.flat_values), out_type or self.row_splits.dtype
            )
            if axis is None:
                return sizes
            return sizes[axis] if isinstance(axis, int) else raw.GatherV2(sizes, axis, 0)

    def consumers(self) -> list[Operation]:
        """The ops that take any of its parts."""
        return list(dict.fromkeys(op for tensor in self._components() for op in tensor.consumers()))

    # Other forms

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other values, of which there must be as many."""
        new_values = as_ragged_or_dense(new_values)
        self.values.shape[:1].assert_is_compatible_with(new_values.shape.with_rank_at_least(1)[:1])
        if isinstance(new_values, RaggedTensor):
            new_values = new_values.with_row_splits_dtype(self.row_splits.dtype)
        return from_splits(new_values, self.row_splits)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same rows at every depth over other innermost values."""
        is_nested = isinstance(self.values, RaggedTensor)
        return self.with_values(self.values.with_flat_values(new_values) if is_nested else new_values)

    def with_row_splits_dtype(self, dtype: DTypeInput) -> RaggedTensor:
        """The same tensor with splits of the type int32 or int64."""
        if as_dtype(dtype) not in (dtypes.int32, dtypes.int64):
            raise ValueError("dtype must be int32 or int64")
        if as_dtype(dtype) is self.row_splits.dtype:
            return self
        return from_splits(self.flat_values, *(cast(splits, dtype) for splits in self.nested_row_splits))

    def to_tensor(self, default_value: TensorInput | None = None, name: str | None = None) -> Tensor:
        """A dense tensor, with short rows filled out by `default_value`, or else by zeros or empty strings."""
        with name_scope(name, "RaggedToTensor", [self.flat_values, default_value]):
            values, nested_splits = self.flat_values, self.nested_row_splits
            if default_value is None:
                default_value = np.array(b"" if values.dtype is dtypes.string else 0, values.dtype.numpy)
            sizes = [self.nrows(), *map(ragged.longest, self.nested_row_lengths())]
            return shaped(ragged.padded(nested_splits, values, default_value, sizes), self.shape.sizes)

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """The same elements as a SparseTensor."""
        indices, values, sizes = raw.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name)
        return SparseTensor(shaped(indices, (None, self.shape.ndims)), values, sizes)

    def to_list(self) -> NoReturn:
        """This needs eager execution. Call it on the value that `Session.run` gives."""
        raise ValueError("RaggedTensor.to_list() needs eager execution. Use `session.run(tensor).to_list()`.")

    def __getitem__(self, key: Any) -> Any:
        return operators.subscript(self, key)

    def __bool__(self) -> NoReturn:
        raise TypeError("A RaggedTensor has no truth value.")

    def __iter__(self) -> NoReturn:
        raise TypeError("A RaggedTensor cannot be iterated over while a graph is built.")

    def __repr__(self) -> str:
        return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    # As a Composite

    def _components(self) -> list[Tensor]:
        return [self.flat_values, *self.nested_row_splits]

    def _with_components(self, tensors: list[Tensor]) -> RaggedTensor:
        return from_splits(*tensors)

    def _invariants(self, declared: Any) -> list[Dims]:
        dims = shapes.as_dims(declared)
        if dims is None:
            return [None, *[(None,)] * self.ragged_rank]
        rows = None if dims[0] is None else dims[0] + 1
        return [(None, *dims[self.ragged_rank + 1 :]), (rows,), *[(None,)] * (self.ragged_rank - 1)]

    def _fetched(self, values: list[Any]) -> RaggedTensorValue:
        result, *nested_splits = values
        for splits in reversed(nested_splits):
            result = RaggedTensorValue(result, splits)
        return result

    def _fed(self, value: Any) -> list[Any]:
        if not isinstance(value, RaggedTensorValue):
            raise TypeError(f"A RaggedTensor is fed with a value from tf.ragged.constant_value, not with {value!r}")
        return [value.flat_values, *value.nested_row_splits]


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., RaggedTensor]:
    def method(self: RaggedTensor, *others: Any) -> RaggedTensor:
        return self._elementwise(function, [*others, self] if reflected else [self, *others])

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(RaggedTensor, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(RaggedTensor, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("lt", "le", "gt", "ge", "neg", "abs", "invert"):
    setattr(RaggedTensor, f"__{_name}__", _operator(getattr(operator, _name)))


def is_ragged(value: Any) -> bool:
    """Whether `value` is a ragged tensor, or the value of one."""
    return isinstance(value, _Ragged)


def as_ragged_or_dense(
    value: Any, dtype: DTypeInput | None = None, preferred_dtype: DTypeInput | None = None, name: str | None = None
) -> Any:
    """`value` as a RaggedTensor if it is ragged, and as a Tensor otherwise."""
    if isinstance(value, RaggedTensorValue):
        values = convert(value.flat_values, dtype, name, preferred_dtype)
        return from_splits(values, *map(convert, value.nested_row_splits))
    if not isinstance(value, RaggedTensor):
        return convert(value, dtype, name, preferred_dtype)
    convert(value.flat_values, dtype)  # This checks the type.
    return value


def from_splits(values: Any, *nested_splits: Tensor) -> Any:
    """A ragged tensor from parts that are known to fit. Without splits, `values` itself."""
    for splits in reversed(nested_splits):
        values = RaggedTensor(values, splits, internal=True)
    return values


def row_count(x: Any, dtype: DType) -> Tensor:
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else ragged.count(x, dtype)


def positive_axis(axis: Any, x: Any, extra: int = 0) -> int:
    """An axis of `x`, or of a result with `extra` more axes, counted from the front."""
    known = static_value(axis) if isinstance(axis, Tensor) else axis
    if known is None:
        raise ValueError("An axis of a ragged tensor must be known while the graph is built")
    if x.shape.ndims is not None:
        return shapes.checked_axis(known, x.shape.ndims + extra)
    if known < 0:
        raise ValueError("axis may only be negative if the rank is statically known.")
    return int(known)


def with_ragged_rank(x: Any, rank: int, dtype: DType) -> Any:
    """`x` with at least `rank` ragged axes, and with splits of `dtype`."""
    if isinstance(x, RaggedTensor):
        x = x.with_row_splits_dtype(dtype)
        return x.with_values(with_ragged_rank(x.values, rank - 1, dtype)) if x.ragged_rank < rank else x
    return RaggedTensor.from_tensor(x, ragged_rank=rank, row_splits_dtype=dtype) if rank else x


def checked(tensor: Tensor, condition: Tensor, message: str) -> Tensor:
    """`tensor`, behind a check of the scalar `condition`."""
    if static_value(condition):
        return tensor
    with tensor.graph.control_dependencies([raw.Assert(condition, [message])]):
        return raw.Identity(tensor)


def _listed(levels: Any, label: str) -> list[Any]:
    if isinstance(levels, Tensor):
        raise TypeError(f"{label} must be a list of Tensors")
    return list(levels)


def _with_partition(values: Any, partition: Any, label: str) -> tuple[Any, Tensor]:
    values = as_ragged_or_dense(values, name="values")
    wanted = values.row_splits.dtype if isinstance(values, RaggedTensor) else None
    is_narrow = isinstance(partition, np.ndarray) and partition.dtype == np.int32
    partition = convert(partition, None, label, None if is_narrow else wanted or dtypes.int64)
    if partition.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"{label} must have dtype int32 or int64")
    return values, shaped(cast(partition, wanted or partition.dtype), (None,))


def _unpadded_lengths(x: Tensor, padding: Tensor) -> Tensor:
    """How far each row of `x` goes before only `padding` is left."""
    differs = raw.Any(raw.NotEqual(x, raw.BroadcastTo(padding, shape_of(x)[2:])), raw.Range(2, raw.Rank(x), 1))
    return raw.Maximum(raw.Max(cast(differs, dtypes.int32) * raw.Range(1, shape_of(x)[1] + 1, 1), [1]), 0)


def _rows_of(x: Tensor, lengths: Any, dtype: DType) -> tuple[Tensor, Tensor]:
    """The splits and the values of the rows of `x`, cut to `lengths` if there are any."""
    sizes = shape_of(x, dtype)
    if lengths is None:
        values = raw.Reshape(x, raw.ConcatV2([[sizes[0] * sizes[1]], sizes[2:]], 0))
        return ragged.uniform_splits(x, 1, dtype)[0], shaped(values, x.dims and (None, *x.dims[2:]))
    lengths = shaped(cast(convert(lengths, preferred_dtype=dtype), dtype), (None,))
    lengths = raw.Reshape(raw.Maximum(raw.Minimum(lengths, sizes[1]), 0), sizes[:1])
    return ragged.splits_from_lengths(lengths), boolean_mask(x, ragged.up_to(sizes[1]) < lengths[:, None])
