"""The categorical columns that number the values of one raw feature."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from eddyflow.api.array import lookup
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.control_flow import checks
from eddyflow.api.feature_columns.base import Features
from eddyflow.api.feature_columns.standard import StandardCategorical
from eddyflow.api.io.gfile import GFile
from eddyflow.api.io.parsing import VarLenFeature
from eddyflow.graph import DType, Tensor, as_dtype, dtypes
from eddyflow.ops import cast, raw
from eddyflow.ops.conversion import to_array


def check_key(key: str) -> str:
    if not isinstance(key, str):
        raise ValueError(f"A column's key must be a string. Got {key!r}.")
    return key


def _string_or_integer(dtype: DType, what: str) -> DType:
    if as_dtype(dtype).kind not in "iuS":
        raise ValueError(f"{what} dtype must be string or integer, not {as_dtype(dtype).name}")
    return as_dtype(dtype)


class IdColumn(StandardCategorical):
    """One raw feature, whose values `_ids_of` numbers."""

    key: str
    dtype: DType

    def __post_init__(self) -> None:
        self.name = check_key(self.key)
        _string_or_integer(self.dtype, f"{self.key}:")

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def _ids_of(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    def transform(self, features: Features) -> SparseTensor:
        given = features.sparse(self.key)
        if _string_or_integer(given.dtype, f"{self.key}: the feature's").is_integer != self.dtype.is_integer:
            raise ValueError(
                f"The feature's dtype must be compatible with that of the column {self.key}, "
                f"but {given.dtype.name} is not {self.dtype.name}"
            )
        return given.with_values(
            self._ids_of(cast(given.values, dtypes.int64) if self.dtype.is_integer else given.values)
        )


@dataclass(eq=False)
class HashedCategoricalColumn(IdColumn):
    """Ids that are hashes of the values."""

    key: str
    hash_bucket_size: int
    dtype: DType

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _ids_of(self, values: Tensor) -> Tensor:
        return lookup.IdTableWithHashBuckets(None, self.hash_bucket_size, key_dtype=values.dtype).lookup(values)


def categorical_column_with_hash_bucket(key: str, hash_bucket_size: int, dtype: DType = dtypes.string) -> IdColumn:
    """A categorical column whose ids are hashes of a feature's values."""
    if hash_bucket_size is None:
        raise ValueError(f"hash_bucket_size must be set. The column is {key}.")
    if hash_bucket_size < 1:
        raise ValueError(f"hash_bucket_size must be at least 1, not {hash_bucket_size}: {key}")
    return HashedCategoricalColumn(key, hash_bucket_size, as_dtype(dtype))


@dataclass(eq=False)
class IdentityCategoricalColumn(IdColumn):
    """Ids that are the values themselves."""

    key: str
    number_buckets: int
    default_value: int | None

    dtype = dtypes.int64

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        if self.default_value is not None:
            return raw.SelectV2((values >= 0) & (values < self.number_buckets), values, self.default_value)
        column, count = f'categorical column "{self.key}"', cast(self.number_buckets, values.dtype)
        in_range = [
            checks.assert_non_negative(values, message=f"Negative bucket index for {column}"),
            checks.assert_less(values, count, message=f"Bucket index for {column} exceeds number of buckets"),
        ]
        with values.graph.control_dependencies(in_range):
            return raw.Identity(values)


def categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> IdColumn:
    """A categorical column whose ids are a feature's integers. One out of range takes `default_value`, or fails."""
    if num_buckets is None or num_buckets < 1:
        raise ValueError(f"The column {key} has no categories: num_buckets {num_buckets} < 1")
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"default_value {default_value} not in range [0, {num_buckets}), column_name {key}")
    return IdentityCategoricalColumn(key, num_buckets, default_value)


def _check_unknowns(key: str, default_value: int | None, num_oov_buckets: int) -> None:
    if num_oov_buckets < 0:
        raise ValueError(f"Invalid num_oov_buckets for {key}: {num_oov_buckets}")
    if num_oov_buckets and default_value not in (None, -1):
        raise ValueError(f"The column {key} cannot have both num_oov_buckets and default_value.")


@dataclass(eq=False)
class VocabularyListCategoricalColumn(IdColumn):
    """Ids that are places in a list."""

    key: str
    vocabulary_list: tuple[str | bytes | int, ...]
    dtype: DType
    default_value: int
    num_oov_buckets: int

    @property
    def num_buckets(self) -> int:
        return len(self.vocabulary_list) + self.num_oov_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        words = list(self.vocabulary_list)
        table = lookup.index_table_from_tensor(words, self.num_oov_buckets, self.default_value, dtype=values.dtype)
        return table.lookup(values)


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Iterable[str | bytes | int],
    dtype: DType | None = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
) -> IdColumn:
    """A categorical column whose ids are the places of a feature's values in a list."""
    _check_unknowns(key, default_value, num_oov_buckets)
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    if not words:
        raise ValueError(f"The vocabulary_list {vocabulary_list} must be non-empty: {key}")
    if len(set(words)) != len(words):
        raise ValueError(f"Duplicate keys in the vocabulary_list of {key}")
    kind = _string_or_integer(as_dtype(to_array(words).dtype), f"{key}: the vocabulary")
    dtype = _string_or_integer(dtype or (dtypes.int64 if kind.is_integer else kind), f"{key}:")
    if dtype.is_integer != kind.is_integer:
        raise ValueError(f"Column {key} has dtype {dtype.name}, but its vocabulary is {kind.name}.")
    return VocabularyListCategoricalColumn(key, words, dtype, default_value, num_oov_buckets)


@dataclass(eq=False)
class VocabularyFileCategoricalColumn(IdColumn):
    """Ids that are the numbers of a file's lines."""

    key: str
    vocabulary_file: str
    vocabulary_size: int
    num_oov_buckets: int
    dtype: DType
    default_value: int

    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        return lookup.index_table_from_file(
            self.vocabulary_file, self.num_oov_buckets, self.vocabulary_size, self.default_value, key_dtype=values.dtype
        ).lookup(values)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: DType = dtypes.string,
) -> IdColumn:
    """A categorical column whose ids are the line numbers of a feature's values in a file."""
    _check_unknowns(key, default_value, num_oov_buckets)
    if not vocabulary_file:
        raise ValueError(f"Missing vocabulary_file for {key}")
    if vocabulary_size is None:
        with GFile(vocabulary_file, "rb") as file:
            vocabulary_size = sum(1 for _ in file)
    if vocabulary_size < 1:
        raise ValueError(f"Invalid vocabulary_size for {key}: {vocabulary_size}")
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(
        key, vocabulary_file, vocabulary_size, num_oov_buckets, as_dtype(dtype), default
    )
