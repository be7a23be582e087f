"""Hashing features together: crosses, and embeddings whose elements are scattered over one vector of weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.state.partitioned import parts_of
from eddyflow.ops import raw
from eddyflow.ops.sparse import contrib_crosses

SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY = contrib_crosses.DEFAULT_HASH_KEY
_ABSENT_TEXT, _ABSENT_NUMBER = "6ZxWzWOHxZ", 1288896567  # Stored weights hold the embeddings of these for empty rows.


def sparse_feature_cross(
    inputs: Sequence[tf.Tensor | tf.SparseTensor],
    hashed_output: bool = False,
    num_buckets: int = 0,
    name: str | None = None,
    hash_key: int | None = None,
) -> tf.SparseTensor:
    """For each row, every combination of one value from each input, as text or as a hash."""

    def widened(values: tf.Tensor) -> tf.Tensor:
        return values if values.dtype == tf.string else tf.cast(values, tf.int64)

    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"`inputs` takes a list of dense or sparse tensors, not {inputs!r}")
    given = [tf.convert_to_tensor_or_sparse_tensor(each) for each in inputs]
    sparse = [each for each in given if isinstance(each, tf.SparseTensor)]
    dense = [widened(each) for each in given if not isinstance(each, tf.SparseTensor)]
    cross, key = (raw.SparseFeatureCrossV2, {"hash_key": hash_key}) if hash_key else (raw.SparseFeatureCross, {})
    return tf.SparseTensor(
        *cross(
            [each.indices for each in sparse],
            [widened(each.values) for each in sparse],
            [each.dense_shape for each in sparse],
            dense,
            hashed_output=hashed_output,
            num_buckets=num_buckets,
            out_type=tf.int64 if hashed_output else tf.string,
            internal_type=tf.string if all(each.dtype == tf.string for each in given) else tf.int64,
            name=name,
            **key,
        )
    )


def scattered_embedding_lookup(
    params: Any, values: Any, dimension: int, name: str | None = None, hash_key: int | None = None
) -> tf.Tensor:
    """For each value, the `dimension` weights at the hashes of that value with 0, 1, 2 and so on."""
    if dimension is None or dimension < 1:
        raise ValueError(f"The dimension must be at least 1, not {dimension}")
    parts = params if isinstance(params, list) else parts_of(params)
    sizes = [int(part.shape.with_rank(1)[0]) for part in parts]
    if sizes != sorted(sizes, reverse=True) or sizes[0] - sizes[-1] > 1:
        raise ValueError(f"The parts of `params` must divide it evenly, the larger first, but have the sizes {sizes}")
    with tf.name_scope(name, "scattered_embedding_lookup", parts):
        values = tf.convert_to_tensor(values)
        column = tf.reshape(values, [-1, 1])
        elements = tf.tile(tf.range(dimension)[None], [tf.size(values), 1])
        places = sparse_feature_cross([elements, column], True, sum(sizes), hash_key=hash_key).values
        found = tf.reshape(tf.nn.embedding_lookup(parts, places, "div"), tf.concat([tf.shape(values), [dimension]], 0))
        found.set_shape(values.shape.concatenate([dimension]))
        return found


def scattered_embedding_lookup_sparse(
    params: Any,
    sparse_values: tf.SparseTensor,
    dimension: int,
    combiner: str | None = None,
    default_value: Any = None,
    name: str | None = None,
    hash_key: int | None = None,
) -> tf.Tensor:
    """The scattered embeddings of each row's values, combined. An empty row counts as `default_value`."""
    combiners = {"sum": tf.sparse.segment_sum, "mean": tf.sparse.segment_mean, "sqrtn": tf.sparse.segment_sqrt_n}
    if (combine := combiners.get(combiner or "mean")) is None:
        raise ValueError(f"The combiner must be one of {list(combiners)}, not {combiner!r}")
    if not isinstance(sparse_values, tf.SparseTensor):
        raise TypeError(f"sparse_values must be a SparseTensor, not {sparse_values!r}")
    if default_value is None:
        default_value = _ABSENT_TEXT if sparse_values.dtype == tf.string else _ABSENT_NUMBER
    with tf.name_scope(name, "scattered_embedding_lookup_sparse", [sparse_values.values]):
        filled, _ = tf.sparse.fill_empty_rows(sparse_values, default_value)
        values, places = tf.unique(filled.values)
        rows = scattered_embedding_lookup(params, values, dimension, hash_key=hash_key)
        return combine(rows, places, tf.cast(filled.indices[:, 0], tf.int32))
