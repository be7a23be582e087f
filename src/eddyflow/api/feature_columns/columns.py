"""The kinds of column, and the functions that make them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.api.array import arrays, lookup, sparse
from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from eddyflow.api.control_flow import checks
from eddyflow.api.io.gfile import GFile
from eddyflow.api.io.parsing import FixedLenFeature, VarLenFeature
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope, nest, shapes
from eddyflow.ops import cast, raw
from eddyflow.ops.conversion import to_array


class Features:
    """A batch of raw features, and what each column has made of them."""

    def __init__(self, features: Mapping[str, Any]) -> None:
        self._raw = features
        self._made: dict[Any, Any] = {}
        self.state_manager: Any = None  # That of the library's own column that is being read.

    def get(self, key: str | Column, state_manager: Any = None) -> Any:
        """`self[key]`, as a library's own columns ask for it."""
        self.state_manager = state_manager
        return self[key]

    def __getitem__(self, key: str | Column) -> Any:
        if key not in self._made:
            if isinstance(key, str):
                self._made[key] = self._as_matrix(key)
            else:
                with name_scope(key.name):
                    self._made[key] = key.transform(self)
        return self._made[key]

    def _as_matrix(self, key: str) -> Any:
        if key not in self._raw:
            raise ValueError(f"Feature {key} is not in features dictionary.")
        value = convert_to_tensor_or_sparse_tensor(self._raw[key])
        if value.shape.rank == 0:
            raise ValueError(f"Feature (key: {key}) cannot have rank 0.")
        if isinstance(value, SparseTensor):
            return sparse.reshape(value, [value.dense_shape[0], 1]) if value.shape.rank == 1 else value
        if value.rank is None:
            return raw.Reshape(value, [raw.Shape(value)[0], -1])
        return value[:, None] if value.rank == 1 else value

    def sparse(self, key: str) -> SparseTensor:
        """A feature without its missing entries, which a dense one marks by '', -1 or 0.0."""
        value = self[key]
        if isinstance(value, SparseTensor):
            return value
        indices = raw.Where(raw.NotEqual(value, {"S": "", "f": 0.0}.get(value.dtype.kind, -1)))
        return SparseTensor(indices, raw.GatherNd(value, indices), raw.Shape(value, out_type=dtypes.int64))


class Column:
    name: str
    parse_example_spec: dict[str, Any]

    def transform(self, features: Features) -> Any:
        raise NotImplementedError


class DenseColumn(Column):
    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        """A float matrix with one row per example and a static width."""
        raise NotImplementedError


class CategoricalColumn(Column):
    num_buckets: int

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return features[self], None


@dataclass(eq=False)
class NumericColumn(DenseColumn):
    """A feature of numbers with a fixed shape."""

    key: str
    shape: Any = (1,)
    default_value: Any = None
    dtype: Any = dtypes.float32
    normalizer_fn: Callable[[Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        self.name, self.shape, self.dtype = self.key, shapes.as_dims(self.shape), as_dtype(self.dtype)
        if self.dtype.kind not in "iuf" or not all(self.shape):
            raise ValueError(f"The numeric column {self.key} needs a real dtype and a shape of positive sizes")
        default = None if self.default_value is None else np.broadcast_to(self.default_value, self.shape).tolist()
        self.parse_example_spec = {self.key: FixedLenFeature(self.shape, self.dtype, default)}

    def transform(self, features: Features) -> Tensor:
        value = features[self.key]
        if isinstance(value, SparseTensor):
            raise ValueError(f"The numeric column {self.key} takes a dense tensor, not a SparseTensor.")
        return cast(self.normalizer_fn(value) if self.normalizer_fn else value, dtypes.float32)

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        return raw.Reshape(features[self], [arrays.shape(features[self])[0], math.prod(self.shape)])

    def _get_dense_tensor(self, inputs: Features) -> Tensor:
        """The feature in its own shape. Estimators read their weight column so."""
        return inputs[self]


@dataclass(eq=False)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    """The bucket, between sorted boundaries, in which each value of a numeric column falls."""

    source_column: NumericColumn
    boundaries: Any

    def __post_init__(self) -> None:
        source = self.source_column
        if not isinstance(source, NumericColumn) or len(source.shape) != 1:
            raise ValueError(f"source_column must be a one-dimensional numeric_column, not {source}")
        if not len(self.boundaries) or (np.diff(self.boundaries) <= 0).any():
            raise ValueError("boundaries must be a sorted list.")
        self.name, self.parse_example_spec = f"{source.name}_bucketized", source.parse_example_spec
        self.num_buckets = (len(self.boundaries) + 1) * source.shape[0]

    def transform(self, features: Features) -> Tensor:
        return raw.Bucketize(features[self.source_column], boundaries=self.boundaries)

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        return raw.Reshape(raw.OneHot(features[self], len(self.boundaries) + 1, 1.0, 0.0), [-1, self.num_buckets])

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, None]:
        firsts = np.arange(0, self.num_buckets, len(self.boundaries) + 1)
        ids = cast(features[self], dtypes.int64) + firsts
        return SparseTensor(raw.Where(ids >= 0), raw.Reshape(ids, [-1]), raw.Shape(ids, out_type=dtypes.int64)), None


class IdColumn(CategoricalColumn):
    """One raw feature, whose values `to_ids` numbers."""

    def __init__(self, key: str, dtype: Any, num_buckets: int, to_ids: Callable[[Tensor], Tensor]) -> None:
        self.key = self.name = key
        self.dtype, self.num_buckets, self._to_ids = as_dtype(dtype), num_buckets, to_ids
        if self.dtype.kind not in "iuS" or num_buckets is None or num_buckets < 1:
            raise ValueError(f"The column {key} needs a string or integer dtype, and at least one category")
        self.parse_example_spec = {key: VarLenFeature(self.dtype)}

    def transform(self, features: Features) -> SparseTensor:
        given = features.sparse(self.key)
        if given.dtype.kind not in ("iu" if self.dtype.is_integer else "S"):
            raise ValueError(f"The column {self.key} takes {self.dtype.name}, but the feature is {given.dtype.name}")
        return given.with_values(
            self._to_ids(cast(given.values, dtypes.int64) if self.dtype.is_integer else given.values)
        )


class HashedColumn(IdColumn):
    """Its ids collide already, so it cannot be crossed."""


def categorical_column_with_hash_bucket(key: str, hash_bucket_size: int, dtype: Any = dtypes.string) -> IdColumn:
    """A column whose ids are hashes of the feature `key`, below `hash_bucket_size`."""

    def to_ids(values: Tensor) -> Tensor:
        return lookup.IdTableWithHashBuckets(None, hash_bucket_size, key_dtype=values.dtype).lookup(values)

    return HashedColumn(key, dtype, hash_bucket_size, to_ids)


def categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> IdColumn:
    """A column whose ids are the integers of the feature `key`, below `num_buckets`."""

    def to_ids(values: Tensor) -> Tensor:
        is_valid = (values >= 0) & (values < num_buckets)
        if default_value is not None:
            return raw.SelectV2(is_valid, values, default_value)
        check = checks.Assert(raw.All(is_valid, [0]), [f"The ids of {key} must lie in [0, {num_buckets}):", values])
        with values.graph.control_dependencies([check]):
            return raw.Identity(values)

    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"default_value {default_value} not in range [0, {num_buckets}), column_name {key}")
    return IdColumn(key, dtypes.int64, num_buckets, to_ids)


def _check_unknowns(key: str, default_value: int | None, num_oov_buckets: int) -> None:
    if num_oov_buckets < 0 or (num_oov_buckets and default_value not in (None, -1)):
        raise ValueError(f"The column {key} takes either a default_value or a positive num_oov_buckets.")


def categorical_column_with_vocabulary_list(
    key: str, vocabulary_list: Any, dtype: Any = None, default_value: int = -1, num_oov_buckets: int = 0
) -> IdColumn:
    """A column whose ids are the positions of the feature's values in a list."""
    _check_unknowns(key, default_value, num_oov_buckets)
    words = [] if vocabulary_list is None else list(vocabulary_list)
    if not words or len(set(words)) != len(words):
        raise ValueError(f"The vocabulary_list of {key} must be non-empty and free of duplicates.")
    kind = as_dtype(to_array(words).dtype)
    return IdColumn(
        key,
        dtype or (dtypes.int64 if kind.is_integer else kind),
        len(words) + num_oov_buckets,
        lambda values: lookup.index_table_from_tensor(words, num_oov_buckets, default_value, dtype=values.dtype).lookup(
            values
        ),
    )


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: Any,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = dtypes.string,
) -> IdColumn:
    """A column whose ids are the line numbers of the feature's values in a file."""
    _check_unknowns(key, default_value, num_oov_buckets)
    if vocabulary_size is None:
        with GFile(vocabulary_file, "rb") as file:
            vocabulary_size = sum(1 for _ in file)
    return IdColumn(
        key,
        dtype,
        vocabulary_size + num_oov_buckets,
        lambda values: lookup.index_table_from_file(
            vocabulary_file,
            num_oov_buckets,
            vocabulary_size,
            -1 if default_value is None else default_value,
            key_dtype=values.dtype,
        ).lookup(values),
    )


@dataclass(eq=False)
class WeightedCategoricalColumn(CategoricalColumn):
    """A categorical column with a weight for each id, taken from another feature."""

    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: Any = dtypes.float32

    def __post_init__(self) -> None:
        inner, key = self.categorical_column, self.weight_feature_key
        self.name, self.num_buckets = f"{inner.name}_weighted_by_{key}", inner.num_buckets
        self.parse_example_spec = {**inner.parse_example_spec, key: VarLenFeature(self.dtype)}

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor]:
        weights = features.sparse(self.weight_feature_key)
        ids, _ = self.categorical_column.ids_and_weights(features)
        return ids, weights.with_values(cast(weights.values, dtypes.float32))


@dataclass(eq=False)
class CrossedColumn(CategoricalColumn):
    """A hashed id for each combination of the values of several categorical features."""

    keys: Any
    hash_bucket_size: int
    hash_key: int | None = None

    def __post_init__(self) -> None:
        if not self.hash_bucket_size or self.hash_bucket_size < 1 or len(self.keys) < 2:
            raise ValueError("A crossed column needs at least two keys and one bucket.")
        self.leaves: list[Any] = nest.flatten([getattr(key, "leaves", key) for key in self.keys])
        self.name = "_X_".join(sorted(getattr(leaf, "name", leaf) for leaf in self.leaves))
        self.num_buckets, self.parse_example_spec = self.hash_bucket_size, {}
        for leaf in self.leaves:
            if not isinstance(leaf, (str, IdColumn, BucketizedColumn)) or isinstance(leaf, HashedColumn):
                raise ValueError(f"Only feature names and columns without hashing or weights can be crossed: {leaf}")
            self.parse_example_spec |= (
                {leaf: VarLenFeature(dtypes.string)} if isinstance(leaf, str) else leaf.parse_example_spec
            )

    def transform(self, features: Features) -> SparseTensor:
        parts = [features[leaf] if isinstance(leaf, str) else leaf.ids_and_weights(features)[0] for leaf in self.leaves]
        return sparse.cross_hashed(parts, self.num_buckets, self.hash_key)
