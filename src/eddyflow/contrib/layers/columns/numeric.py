"""Columns of numbers, and of the buckets that they fall in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from typing_extensions import override

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.base import Features
from eddyflow.api.feature_columns.columns import NumericColumn, real_dtype
from eddyflow.contrib.layers.columns.base import Collections, ContribCategorical, ContribColumn, ContribDense, with_rank
from eddyflow.ops import raw

Normalizer = Callable[[tf.Tensor], tf.Tensor]


class _Numbers(ContribColumn):
    column_name: str
    normalizer: Normalizer | None
    _left_out_of_key = "normalizer"
    name = property(lambda self: self.column_name)  # type: ignore[assignment]
    normalizer_fn = property(lambda self: self.normalizer)

    def _floats(self, values: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.normalizer(values) if self.normalizer else values, tf.float32)

    def transform(self, features: Features) -> Any:
        value = features[self.name]
        return (
            value.with_values(self._floats(value.values)) if isinstance(value, tf.SparseTensor) else self._floats(value)
        )

    @override
    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        if isinstance(input_tensor, tf.SparseTensor):
            raise ValueError(f"The feature of the column {self.name} is sparse, and a layer needs it dense.")
        return with_rank(tf.cast(input_tensor, tf.float32), output_rank, self.name)


@dataclass(frozen=True)
class RealValuedColumn(_Numbers, ContribDense):
    """`dimension` numbers for each example."""

    column_name: str
    dimension: int
    default_value: tuple[float, ...] | None
    dtype: tf.DType
    normalizer: Normalizer | None

    _variable_shape = property(lambda self: tf.TensorShape([self.dimension]))  # type: ignore[assignment]

    @property
    def config(self) -> dict[str, Any]:  # type: ignore[override]
        default = self.default_value and list(self.default_value)
        return {self.name: tf.FixedLenFeature([self.dimension], self.dtype, default)}


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: float | Sequence[float] | None = None,
    dtype: tf.DType = tf.float32,
    normalizer: Normalizer | None = None,
) -> RealValuedColumn:
    """A column of `dimension` numbers for each example, as `tf.feature_column.numeric_column` is."""
    if not isinstance(dimension, Integral):
        raise TypeError(f"The dimension of the column {column_name} must be an integer, not {dimension!r}")
    if isinstance(default_value, (list, tuple)) and len(default_value) != dimension:
        raise ValueError(f"The default_value of {column_name} must have {dimension} numbers: {default_value}")
    checked = NumericColumn(column_name, dimension, default_value, dtype, normalizer)
    default = checked.default_value and tuple(map(float if checked.dtype.is_floating else int, checked.default_value))
    return RealValuedColumn(column_name, int(dimension), default, checked.dtype, normalizer)


@dataclass(frozen=True)
class RealValuedVarLenColumn(_Numbers):
    """Any count of numbers for each example, either sparse or padded with `default_value`."""

    column_name: str
    default_value: float | None = None
    dtype: tf.DType = tf.float32
    normalizer: Normalizer | None = None
    is_sparse: bool = False

    def __post_init__(self) -> None:
        kind = float if real_dtype(self.dtype, self.name).is_floating else int
        if np.ndim(self.default_value) or (self.default_value is None and not self.is_sparse):  # type: ignore[arg-type]
            raise ValueError(f"The column {self.name} is padded with one number, not with {self.default_value}")
        if self.default_value is not None:
            object.__setattr__(self, "default_value", kind(self.default_value))

    @property
    def config(self) -> dict[str, Any]:  # type: ignore[override]
        padded = tf.FixedLenSequenceFeature([], self.dtype, True, self.default_value)
        return {self.name: tf.VarLenFeature(self.dtype) if self.is_sparse else padded}


def infer_real_valued_columns(features: tf.Tensor | Mapping[str, tf.Tensor]) -> list[RealValuedColumn]:
    """A real-valued column for each tensor. That of a lone tensor has the empty name."""
    columns = []
    for name, value in (features if isinstance(features, Mapping) else {"": features}).items():
        if isinstance(value, tf.SparseTensor):
            raise ValueError(f"The feature '{name}' is sparse, so it needs a column that is written out.")
        columns.append(real_valued_column(name, value.shape[1:].num_elements(), dtype=value.dtype.base_dtype))
    return columns


@dataclass(frozen=True)
class BucketizedColumn(ContribCategorical, ContribDense):
    """The bucket, between sorted boundaries, in which each value of a real-valued column falls."""

    source_column: RealValuedColumn
    boundaries: Sequence[float]

    combiner = "sum"
    name = property(lambda self: f"{self.source_column.name}_bucketized")  # type: ignore[assignment]
    config = property(lambda self: self.source_column.config)  # type: ignore[assignment]
    length = property(lambda self: len(self.boundaries) + 1)  # type: ignore[assignment]
    _num_buckets = property(lambda self: self.length * self.source_column.dimension)
    _variable_shape = property(lambda self: tf.TensorShape([self.num_buckets]))  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not isinstance(self.source_column, RealValuedColumn):
            raise TypeError(f"Only a real_valued_column can be bucketized, and {self.source_column} is not one.")
        if np.ndim(self.boundaries) != 1 or not len(self.boundaries) or (np.diff(self.boundaries) < 0).any():
            raise ValueError(f"boundaries must be a sorted list, not {self.boundaries}")
        object.__setattr__(self, "boundaries", tuple(dict.fromkeys(self.boundaries)))

    def transform(self, features: Features) -> tf.Tensor:
        return bucketize(features[self.source_column], self.boundaries)

    def id_tensor(self, input_tensor: Any) -> tf.SparseTensor:
        buckets = tf.reshape(tf.cast(input_tensor, tf.int64), [-1, self.source_column.dimension])
        ids = buckets + np.arange(0, self.num_buckets, self.length)
        return tf.SparseTensor(tf.where(ids >= 0), tf.reshape(ids, [-1]), tf.shape(ids, out_type=tf.int64))

    to_sparse_tensor = id_tensor

    @override
    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        if output_rank != 2:
            raise ValueError(f"The bucketized column {self.name} cannot be a sequence: output_rank is {output_rank}")
        return tf.reshape(tf.one_hot(input_tensor, self.length), [-1, self.num_buckets])


def bucketize(input_tensor: Any, boundaries: Sequence[float], name: str | None = None) -> tf.Tensor:
    """For each value, the number of boundaries that are not above it."""
    return raw.Bucketize(input_tensor, boundaries=[float(each) for each in boundaries], name=name)
