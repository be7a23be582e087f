"""Numeric columns, and the categorical columns that are made from other columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.api.array import sparse
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.feature_columns.base import (
    CategoricalColumn,
    Features,
    NewVariable,
    flattened,
)
from eddyflow.api.feature_columns.base import Column as Column
from eddyflow.api.feature_columns.base import DenseColumn as DenseColumn
from eddyflow.api.feature_columns.ids import HashedCategoricalColumn, check_key
from eddyflow.api.feature_columns.standard import StandardCategorical, StandardDense
from eddyflow.api.io.parsing import FixedLenFeature, VarLenFeature
from eddyflow.graph import DType, Tensor, TensorShape, as_dtype, dtypes, nest
from eddyflow.ops import cast, raw


def real_dtype(dtype: DType | None, key: str) -> DType:
    if dtype is None or as_dtype(dtype).kind not in "iuf":
        raise ValueError(f"The dtype must be convertible to float, and {dtype} is not convertible to float: {key}")
    return as_dtype(dtype)


def positive_sizes(shape: int | Sequence[int], key: str) -> tuple[int, ...]:
    sizes = nest.flatten(shape.as_list() if isinstance(shape, TensorShape) else shape)
    if not all(isinstance(size, Integral) or hasattr(size, "__index__") for size in sizes):
        raise TypeError(f"The shape dimensions must be integers, not {shape}: {key}")
    if any(size < 1 for size in sizes):
        raise ValueError(f"Column {key} has the shape {shape}, but each size has to be positive.")
    return tuple(map(int, sizes))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


@dataclass(eq=False)
class NumericColumn(StandardDense):
    """A feature of numbers with a fixed shape."""

    key: str
    shape: Any = (1,)
    default_value: Any = None
    dtype: DType = dtypes.float32
    normalizer_fn: Callable[[Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        self.name, self.shape = check_key(self.key), positive_sizes(self.shape, self.key)
        self.dtype = real_dtype(self.dtype, self.key)
        if self.normalizer_fn is not None and not callable(self.normalizer_fn):
            raise TypeError(f"normalizer_fn must be a callable, not {self.normalizer_fn!r}")
        if self.default_value is not None:
            given = np.asarray(self.default_value)
            if given.dtype.kind not in ("iuf" if self.dtype.is_floating else "iu"):
                raise TypeError(f"default_value must be compatible with dtype {self.dtype.name}: {self.default_value}")
            if given.size != 1 and given.shape != self.shape[len(self.shape) - given.ndim :]:
                raise ValueError(f"The shape of default_value, {given.shape}, does not fit {self.shape}: {self.key}")
            self.default_value = _as_tuples(np.broadcast_to(given, self.shape).tolist())

    @property
    def variable_shape(self) -> TensorShape:  # type: ignore[override]
        return TensorShape(self.shape)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: FixedLenFeature(self.shape, self.dtype, self.default_value)}

    def transform(self, features: Features) -> Tensor:
        value = features[self.key]
        if isinstance(value, SparseTensor):
            raise ValueError(f"The feature of the numeric column {self.key} must be a Tensor, not a SparseTensor.")
        return cast(self.normalizer_fn(value) if self.normalizer_fn else value, dtypes.float32)

    @override
    def dense(self, features: Features, new_variable: NewVariable) -> Tensor:
        return flattened(features[self], self.shape)

    def _get_dense_tensor(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> Tensor:
        """The feature in whatever shape it has, which Estimators need of their weight column."""
        del weight_collections, trainable  # It has no variables.
        return inputs[self]


@dataclass(eq=False)
class BucketizedColumn(StandardDense, StandardCategorical):
    """The bucket, between sorted boundaries, in which each value of a numeric column falls."""

    source_column: NumericColumn
    boundaries: Sequence[float]

    def __post_init__(self) -> None:
        source = self.source_column
        if not isinstance(source, NumericColumn):
            raise ValueError(f"Only a numeric_column can be bucketized, and {source} is not one.")
        if len(source.shape) != 1:
            raise ValueError(f"source_column must be one-dimensional column, not {source}")
        if np.ndim(self.boundaries) != 1 or not len(self.boundaries) or (np.diff(self.boundaries) <= 0).any():
            raise ValueError(f"boundaries must be a sorted list, not {self.boundaries}")
        self.name, self.boundaries = f"{source.name}_bucketized", tuple(np.asarray(self.boundaries).tolist())

    @property
    def variable_shape(self) -> TensorShape:  # type: ignore[override]
        return TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return (len(self.boundaries) + 1) * self.source_column.shape[0]

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    def transform(self, features: Features) -> Tensor:
        return raw.Bucketize(features[self.source_column], boundaries=list(self.boundaries))

    @override
    def dense(self, features: Features, new_variable: NewVariable) -> Tensor:
        return raw.Reshape(self._get_dense_tensor(features), [-1, self.num_buckets])

    def _get_dense_tensor(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> Tensor:
        del weight_collections, trainable  # It has no variables.
        return raw.OneHot(inputs[self], len(self.boundaries) + 1, 1.0, 0.0)

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, None]:
        firsts = np.arange(0, self.num_buckets, len(self.boundaries) + 1)
        ids = cast(features[self], dtypes.int64) + firsts
        return SparseTensor(raw.Where(ids >= 0), raw.Reshape(ids, [-1]), raw.Shape(ids, out_type=dtypes.int64)), None


@dataclass(eq=False)
class WeightedCategoricalColumn(StandardCategorical):
    """A categorical column whose ids take their weights from another feature."""

    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: DType = dtypes.float32

    def __post_init__(self) -> None:
        self.name = f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"
        self.dtype = real_dtype(self.dtype, self.weight_feature_key)

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec = self.categorical_column.parse_example_spec
        if self.weight_feature_key in spec:
            raise ValueError(f"Parse config {spec[self.weight_feature_key]} already exists: {self.weight_feature_key}")
        return {**spec, self.weight_feature_key: VarLenFeature(self.dtype)}

    def transform(self, features: Features) -> tuple[SparseTensor, SparseTensor]:
        weights = features.sparse(self.weight_feature_key)
        if weights.dtype.kind not in "iuf":
            raise ValueError(f"Bad dtype for the weights {self.weight_feature_key}: {weights.dtype.name}")
        ids, _ = self.categorical_column.ids_and_weights(features)
        return ids, weights.with_values(cast(weights.values, dtypes.float32))

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor]:
        return features[self]


@dataclass(eq=False)
class CrossedColumn(StandardCategorical):
    """A categorical column of the combinations of several features, hashed into buckets."""

    keys: Sequence[str | CategoricalColumn]
    hash_bucket_size: int
    hash_key: int | None = None

    def __post_init__(self) -> None:
        if not self.hash_bucket_size or self.hash_bucket_size < 1:
            raise ValueError(f"hash_bucket_size must be > 1, or at least 1, not {self.hash_bucket_size}")
        if not self.keys or len(self.keys) < 2:
            raise ValueError(f"Crossing takes two or more keys, and got {self.keys}")
        self.keys = tuple(self.keys)
        self.leaves: list[Any] = [leaf for key in self.keys for leaf in getattr(key, "leaves", [key])]
        for leaf in self.leaves:
            if not isinstance(leaf, (str, CategoricalColumn)):
                raise ValueError(f"Unsupported key type: only names and categorical columns cross, not {leaf}")
            if isinstance(leaf, HashedCategoricalColumn):
                raise ValueError(f"categorical_column_with_hash_bucket is not supported in a cross. Give '{leaf.key}'.")
        self.name = "_X_".join(sorted(getattr(leaf, "name", leaf) for leaf in self.leaves))

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        for leaf in self.leaves:
            spec |= {leaf: VarLenFeature(dtypes.string)} if isinstance(leaf, str) else leaf.parse_example_spec
        return spec

    def transform(self, features: Features) -> SparseTensor:
        pairs = [
            (features[leaf], None) if isinstance(leaf, str) else leaf.ids_and_weights(features) for leaf in self.leaves
        ]
        if any(weights is not None for _, weights in pairs):
            raise ValueError(f"crossed_column does not support weight_tensor, which a part of {self.name} has")
        return sparse.cross_hashed([ids for ids, _ in pairs], self.num_buckets, self.hash_key)
