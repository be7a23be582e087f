"""Bags of words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.contrib.variables import model_variable


def dense_to_sparse_tensor(dense_tensor: Any, ignore_value: Any = None) -> tf.SparseTensor:
    """The elements that differ from `ignore_value`, which is zero or empty text unless given."""
    with tf.name_scope("DenseToSparseTensor"):
        dense = tf.convert_to_tensor(dense_tensor)
        ignored = tf.zeros([], dense.dtype) if ignore_value is None else tf.cast(ignore_value, dense.dtype)
        indices = tf.where(tf.not_equal(dense, ignored))
        return tf.SparseTensor(indices, tf.gather_nd(dense, indices), tf.shape(dense, out_type=tf.int64))


def bow_encoder(
    ids: Any,
    vocab_size: int,
    embed_dim: int,
    sparse_lookup: bool = True,
    initializer: Callable[..., tf.Tensor] | None = None,
    regularizer: Callable[[tf.Tensor], tf.Tensor] | None = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: bool | None = None,
) -> tf.Tensor:
    """The mean embedding of each row's ids. With `sparse_lookup`, a dense row's zeros are padding."""
    if not vocab_size or not embed_dim:
        raise ValueError(f"vocab_size and embed_dim are both needed, but are {vocab_size} and {embed_dim}.")
    is_sparse = isinstance(ids, tf.SparseTensor)
    if is_sparse and not sparse_lookup:
        raise TypeError("Sparse ids need sparse_lookup=True.")
    with tf.variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = model_variable("embeddings", [vocab_size, embed_dim], tf.float32, initializer, regularizer, trainable)
        if not sparse_lookup:
            return tf.reduce_mean(tf.nn.embedding_lookup(table, ids), 1)
        return tf.nn.safe_embedding_lookup_sparse(
            table, ids if is_sparse else dense_to_sparse_tensor(ids), default_id=0
        )
