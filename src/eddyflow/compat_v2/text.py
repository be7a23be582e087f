"""Strings and the parsing of records, with TensorFlow 2's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import DType, Tensor, dtypes

if TYPE_CHECKING:
    from eddyflow.api.array.sparse_tensor import SparseTensor


def length(input: TensorInput, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length of each string, in bytes or characters."""
    return tf.strings.length(input, name, unit)


def reduce_join(
    inputs: TensorInput,
    axis: TensorInput | None = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """Strings joined along `axis`."""
    return tf.strings.reduce_join(inputs, axis, keepdims, separator, name)


def substr(
    input: TensorInput, pos: TensorInput, len: TensorInput, unit: str = "BYTE", name: str | None = None
) -> Tensor:
    """`len` bytes or characters of each string, from `pos`."""
    return tf.strings.substr(input, pos, len, name, unit)


def to_hash_bucket(input: TensorInput, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's hash, modulo `num_buckets`."""
    return tf.strings.to_hash_bucket(input, num_buckets, name)


def to_number(input: TensorInput, out_type: DType = dtypes.float32, name: str | None = None) -> Tensor:
    """The number that each string spells."""
    return tf.strings.to_number(input, out_type, name)


def decode_csv(
    records: TensorInput,
    record_defaults: Sequence[TensorInput],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One tensor for each column of some lines of CSV."""
    return tf.decode_csv(records, record_defaults, field_delim, use_quote_delim, name, na_value, select_cols)


def decode_raw(
    input_bytes: TensorInput,
    out_type: DType,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The numbers in each string's bytes, which are first cut or padded with zeros to any `fixed_length`."""
    if fixed_length is not None:
        input_bytes = tf.substr(tf.string_join([input_bytes, bytes(fixed_length)]), 0, fixed_length)
    return tf.decode_raw(input_bytes, out_type, little_endian, name)


def parse_example(
    serialized: TensorInput,
    features: dict[str, Any],
    example_names: TensorInput | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of a batch of serialized Examples."""
    return tf.parse_example(serialized, features, name, example_names)


def parse_single_example(
    serialized: TensorInput,
    features: dict[str, Any],
    example_names: TensorInput | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of one serialized Example."""
    return tf.parse_single_example(serialized, features, name, example_names)


def serialize_sparse(sp_input: SparseTensor, out_type: DType = dtypes.string, name: str | None = None) -> Tensor:
    """A sparse tensor as three strings."""
    return tf.serialize_sparse(sp_input, name, out_type)


def serialize_many_sparse(sp_input: SparseTensor, out_type: DType = dtypes.string, name: str | None = None) -> Tensor:
    """Each row of a sparse tensor as three strings."""
    return tf.serialize_many_sparse(sp_input, name, out_type)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    dtype: DType = dtypes.string,
    default_value: int | None = None,
    num_oov_buckets: int = 0,
) -> Any:
    """A column whose categories are the lines of a file."""
    return tf.feature_column.categorical_column_with_vocabulary_file(
        key, vocabulary_file, vocabulary_size, num_oov_buckets, default_value, dtype
    )
