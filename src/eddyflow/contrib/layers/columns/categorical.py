"""Columns of ids: those of one feature, weighted ones, and crosses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import eddyflow.v1 as tf
from eddyflow.api.array import lookup
from eddyflow.api.feature_columns.base import Features
from eddyflow.api.feature_columns.columns import real_dtype
from eddyflow.contrib.layers.columns.base import ContribCategorical, check_checkpoint, with_rank
from eddyflow.contrib.layers.columns.numeric import BucketizedColumn
from eddyflow.contrib.layers.encoders import dense_to_sparse_tensor
from eddyflow.contrib.layers.hashed import sparse_feature_cross


class SparseIdLookupConfig(NamedTuple):
    """A vocabulary, in a file or as keys."""

    vocabulary_file: str | None = None
    keys: tuple[Any, ...] | None = None
    num_oov_buckets: int = 0
    vocab_size: int | None = None
    default_value: int = -1


def _as_text(values: tf.Tensor) -> tf.Tensor:
    return values if values.dtype == tf.string else tf.as_string(values)


@dataclass(frozen=True)
class SparseColumn(ContribCategorical):
    """One raw feature, whose values `_ids_of` numbers."""

    column_name: str
    is_integerized: bool = False
    bucket_size: int | None = None
    lookup_config: Any = None
    combiner: str = "sum"
    dtype: tf.DType = tf.string

    name = property(lambda self: self.column_name)  # type: ignore[assignment]
    config = property(lambda self: {self.name: tf.VarLenFeature(self.dtype)})  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not self.dtype.is_integer and (self.is_integerized or self.dtype != tf.string):
            kinds = "an integer" if self.is_integerized else "string or integer"
            raise ValueError(f"The dtype must be {kinds} for the column {self.name}, not {self.dtype.name}")
        if self.lookup_config is None and (self.bucket_size is None or self.bucket_size < 1):
            raise ValueError(f"The column {self.name} needs at least one bucket, and has {self.bucket_size}")

    @property
    def length(self) -> int:  # type: ignore[override]
        return self.bucket_size or self.lookup_config.vocab_size + self.lookup_config.num_oov_buckets

    def is_compatible(self, other_column: Any) -> bool:
        """Whether the two columns' ids may mean the same things."""
        other = getattr(other_column, "sparse_id_column", other_column)
        if self.lookup_config and other.lookup_config:
            return self.lookup_config == other.lookup_config
        return (self.length, self.dtype.is_integer) == (other.length, other.dtype.is_integer)

    def transform(self, features: Features) -> tf.SparseTensor:
        given = features[self.name]
        if not isinstance(given, tf.SparseTensor):
            given = dense_to_sparse_tensor(with_rank(given, 2, self.name), None if given.dtype == tf.string else -1)
        return self._ids_of(given)

    def _ids_of(self, given: tf.SparseTensor) -> tf.SparseTensor:
        raise NotImplementedError


class SparseColumnIntegerized(SparseColumn):
    """Ids that are the remainders of the values."""

    def _ids_of(self, given: tf.SparseTensor) -> tf.SparseTensor:
        return given.with_values(given.values % self.length)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: tf.DType = tf.int64
) -> SparseColumn:
    """A column whose ids are a feature's integers, modulo `bucket_size`."""
    return SparseColumnIntegerized(column_name, True, bucket_size, None, combiner, dtype)


@dataclass(frozen=True)
class SparseColumnHashed(SparseColumn):
    """Ids that are hashes of the values."""

    hash_keys: list[list[int]] | None = field(default=None, repr=False, hash=False)

    def _ids_of(self, given: tf.SparseTensor) -> tf.SparseTensor:
        text = _as_text(given.values)
        if not self.hash_keys:
            return given.with_values(tf.strings.to_hash_bucket_fast(text, self.length))
        hashes = [tf.strings.to_hash_bucket_strong(text, self.length, key) for key in self.hash_keys]
        return tf.sparse.concat(1, [given.with_values(each) for each in hashes])


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
    hash_keys: list[list[int]] | None = None,
) -> SparseColumn:
    """A column whose ids are hashes of a feature's values: one for each of `hash_keys`, if those are given."""

    def is_pair(key: Any) -> bool:
        return isinstance(key, (list, tuple)) and len(key) == 2 and all(isinstance(half, int) for half in key)

    if hash_keys is not None and not (isinstance(hash_keys, list) and hash_keys and all(map(is_pair, hash_keys))):
        raise ValueError(f"hash_keys must list one or more pairs of integers, not {hash_keys}")
    return SparseColumnHashed(column_name, False, hash_bucket_size, None, combiner, dtype, hash_keys)


class SparseColumnKeys(SparseColumn):
    """Ids that are places in a list."""

    def _ids_of(self, given: tf.SparseTensor) -> tf.SparseTensor:
        keys, default = list(self.lookup_config.keys), self.lookup_config.default_value
        values = tf.cast(given.values, tf.int64) if given.dtype.is_integer else given.values
        dtype = tf.int64 if self.dtype.is_integer else self.dtype
        return given.with_values(lookup.index_table_from_tensor(keys, 0, default, dtype=dtype).lookup(values))


def sparse_column_with_keys(
    column_name: str, keys: Iterable[Any], default_value: int = -1, combiner: str = "sum", dtype: tf.DType = tf.string
) -> SparseColumn:
    """A column whose ids are the places of a feature's values among `keys`."""
    listed = tuple(keys)
    vocabulary = SparseIdLookupConfig(None, listed, 0, len(listed), default_value)
    return SparseColumnKeys(column_name, False, None, vocabulary, combiner, dtype)


class SparseColumnVocabulary(SparseColumn):
    """Ids that are the numbers of a file's lines."""

    def _ids_of(self, given: tf.SparseTensor) -> tf.SparseTensor:
        path, _, buckets, size, default = self.lookup_config
        table = lookup.index_table_from_file(path, buckets, size, default)
        return given.with_values(table.lookup(_as_text(given.values)))


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: str,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: tf.DType = tf.string,
) -> SparseColumn:
    """A column whose ids are the line numbers of a feature's values in a file."""
    if vocab_size is None:
        raise ValueError(f"The column {column_name} needs the vocab_size of {vocabulary_file}")
    vocabulary = SparseIdLookupConfig(vocabulary_file, None, num_oov_buckets, vocab_size, default_value)
    return SparseColumnVocabulary(column_name, False, None, vocabulary, combiner, dtype)


@dataclass(frozen=True)
class WeightedSparseColumn(ContribCategorical):
    """A sparse column whose ids take their weights from another feature."""

    sparse_id_column: SparseColumn
    weight_column_name: str
    dtype: tf.DType = tf.float32

    length = property(lambda self: self.sparse_id_column.length)  # type: ignore[assignment]
    combiner = property(lambda self: self.sparse_id_column.combiner)  # type: ignore[assignment]
    lookup_config = property(lambda self: self.sparse_id_column.lookup_config)

    def __post_init__(self) -> None:
        real_dtype(self.dtype, self.weight_column_name)

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.sparse_id_column.name}_weighted_by_{self.weight_column_name}"

    @property
    def config(self) -> dict[str, Any]:  # type: ignore[override]
        return {**self.sparse_id_column.config, self.weight_column_name: tf.VarLenFeature(self.dtype)}

    def is_compatible(self, other_column: Any) -> bool:
        """Whether the two columns' ids may mean the same things."""
        return self.sparse_id_column.is_compatible(other_column)

    def transform(self, features: Features) -> tuple[tf.SparseTensor, tf.SparseTensor]:
        weights = features[self.weight_column_name]
        if not isinstance(weights, tf.SparseTensor):
            weights = dense_to_sparse_tensor(with_rank(weights, 2, self.name))
        return features[self.sparse_id_column], weights.with_values(tf.cast(weights.values, tf.float32))

    def id_tensor(self, input_tensor: Any) -> tf.SparseTensor:
        return input_tensor[0]

    def weight_tensor(self, input_tensor: Any) -> tf.SparseTensor:
        return input_tensor[1]


@dataclass(frozen=True)
class CrossedColumn(ContribCategorical):
    """The combinations of several columns' values, hashed into buckets."""

    columns: tuple[ContribCategorical, ...]
    hash_bucket_size: int
    hash_key: int | None
    combiner: str
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None

    name = property(lambda self: "_X_".join(column.name for column in self.columns))  # type: ignore[assignment]
    length = property(lambda self: self.hash_bucket_size)  # type: ignore[assignment]

    @property
    def config(self) -> dict[str, Any]:  # type: ignore[override]
        return {key: feature for column in self.columns for key, feature in column.config.items()}

    def _operands(self, features: Features) -> Iterator[Any]:
        for column in self.columns:
            if isinstance(column, CrossedColumn):
                yield from column._operands(features)
            elif isinstance(column, SparseColumn):  # Its values are crossed, and not its ids.
                yield with_rank(features[column.name], 2, column.name)
            else:
                yield column.id_tensor(features[column])

    def transform(self, features: Features) -> tf.SparseTensor:
        return sparse_feature_cross(list(self._operands(features)), True, self.length, hash_key=self.hash_key)


def crossed_column(
    columns: Iterable[ContribCategorical],
    hash_bucket_size: int,
    combiner: str = "sum",
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    hash_key: int | None = None,
) -> CrossedColumn:
    """A column of the hashed combinations of sparse, bucketized or crossed columns."""
    given = list(columns)
    if not all(isinstance(column, (SparseColumn, BucketizedColumn, CrossedColumn)) for column in given):
        raise TypeError(f"Only sparse, bucketized and crossed columns cross, and these are {given}")
    if len(given) < 2 or hash_bucket_size < 2:
        raise ValueError(f"A cross takes two or more columns and buckets, not {len(given)} and {hash_bucket_size}")
    check_checkpoint(ckpt_to_load_from, tensor_name_in_ckpt)
    ordered = tuple(sorted(given, key=lambda column: column.name))
    return CrossedColumn(ordered, hash_bucket_size, hash_key, combiner, ckpt_to_load_from, tensor_name_in_ckpt)
