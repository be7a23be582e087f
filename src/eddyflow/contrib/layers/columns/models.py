"""The layers that read these columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.state.partitioned import parts_of
from eddyflow.contrib.layers.columns.base import (
    Collections,
    ContribCategorical,
    ContribColumn,
    RawFeatures,
    new_weights,
    with_rank,
)
from eddyflow.contrib.layers.columns.categorical import CrossedColumn
from eddyflow.contrib.layers.columns.embeddings import EmbeddingColumn, OneHotColumn, ScatteredEmbeddingColumn
from eddyflow.contrib.layers.columns.numeric import BucketizedColumn, RealValuedColumn
from eddyflow.ops.sizes import shaped

Columns = Iterable[Any]


def check_feature_columns(feature_columns: Columns) -> None:
    """Raise an error if a column is listed twice."""
    in_order(feature_columns)


def in_order(feature_columns: Columns) -> list[Any]:
    """The columns in the order in which layers arrange them."""
    if isinstance(feature_columns, Mapping):
        raise ValueError("`feature_columns` is a dict. Pass the columns themselves, in a list for example.")
    by_key: dict[str, Any] = {}
    for column in feature_columns:
        if not isinstance(column, ContribColumn):
            raise TypeError(f"{column!r} is no column of tf.contrib.layers. Read it with tf.feature_column's layers.")
        if column.key in by_key:
            raise ValueError(f"Duplicate feature column: {column.name} is listed twice.")
        by_key[column.key] = column
    return [by_key[key] for key in sorted(by_key)]


def transform_features(features: Mapping[Any, Any], feature_columns: Columns) -> dict[Any, Any]:
    """What each column makes of the features, before any variable is applied."""
    batch = RawFeatures(features)
    return {column: batch[column] for column in in_order(feature_columns)}


def _dense_parts(
    features: Mapping[Any, Any], columns: list[Any], collections: Collections, trainable: bool, rank: int
) -> dict[Any, tf.Tensor]:
    batch, parts = RawFeatures(features), {}
    for column in columns:
        with tf.variable_scope(None, column.name):
            parts[column] = column._to_dnn_input_layer(batch[column], collections, trainable, rank)
    return parts


def input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Columns,
    weight_collections: Collections = None,
    trainable: bool = True,
    scope: Any = None,
    cols_to_outs: dict[Any, tf.Tensor] | None = None,
) -> tf.Tensor:
    """The dense values of the columns side by side, by kind and then by name, with a row for each example."""
    if cols_to_outs is not None and not isinstance(cols_to_outs, dict):
        raise ValueError(f"cols_to_outs must be a dict, not {cols_to_outs!r}")
    with tf.variable_scope(scope, "input_from_feature_columns"):
        parts = _dense_parts(columns_to_tensors, in_order(feature_columns), weight_collections, trainable, 2)
        if cols_to_outs is not None:
            cols_to_outs.update(parts)
        return tf.concat(list(parts.values()), 1)


def sequence_input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Columns,
    weight_collections: Collections = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    """As `input_from_feature_columns`, for features whose second axis counts steps."""
    columns = in_order(feature_columns)
    for column in columns:
        if isinstance(getattr(column, "sparse_id_column", column), (BucketizedColumn, CrossedColumn)):
            raise ValueError(f"The column {column.name} cannot be a sequence, since it is bucketized or crossed.")
    with tf.variable_scope(scope, "sequence_input_from_feature_columns"):
        return tf.concat(list(_dense_parts(columns_to_tensors, columns, weight_collections, trainable, 3).values()), 2)


def _linear_term(
    column: Any, batch: RawFeatures, units: int, collections: Collections, trainable: bool
) -> tuple[tf.Tensor, list[tf.Variable]]:
    settings = tf.zeros_initializer(), trainable, collections, column
    if isinstance(column, (EmbeddingColumn, OneHotColumn, ScatteredEmbeddingColumn)):
        raise ValueError(f"A linear model cannot read the column {column.name}. Give it the sparse column itself.")
    if isinstance(column, ContribCategorical):
        weights = new_weights("weights", [column.num_buckets, units], *settings)
        term = tf.nn.safe_embedding_lookup_sparse(weights, *column.ids_and_weights(batch), column.combiner)
        return tf.reshape(term, [-1, units]), parts_of(weights)
    inputs = column._to_dnn_input_layer(batch[column])
    if inputs.dims[1] is None and isinstance(column, RealValuedColumn):
        inputs = shaped(inputs, (None, column.dimension))
    weights = new_weights("weight", [inputs.shape[1], units], *settings)
    return tf.matmul(inputs, weights), [weights]


def weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Columns,
    num_outputs: int,
    weight_collections: Collections = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[tf.Tensor, dict[Any, list[tf.Variable]], tf.Variable]:
    """A linear model's predictions, the weights of each column, and the bias."""
    batch, terms, weights = RawFeatures(columns_to_tensors), [], {}
    with tf.variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in in_order(feature_columns):
            with tf.variable_scope(None, column.name):
                term, weights[column] = _linear_term(column, batch, num_outputs, weight_collections, trainable)
            terms.append(term)
        bias = new_weights("bias_weight", [num_outputs], tf.zeros_initializer(), trainable, weight_collections)
        return tf.nn.bias_add(tf.add_n(terms), bias), weights, bias


def joint_weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Columns,
    num_outputs: int,
    weight_collections: Collections = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[tf.Tensor, list[tf.Variable], tf.Variable]:
    """A linear model of sparse columns whose weights are all in one variable: its predictions, that, and the bias."""
    batch, shifted, count = RawFeatures(columns_to_tensors), [], 0
    settings = tf.zeros_initializer(), trainable, weight_collections
    with tf.variable_scope(scope, "joint_weighted_sum_from_feature_columns"):
        for column in in_order(feature_columns):
            if not isinstance(column, ContribCategorical):
                raise NotImplementedError(f"A joint sum takes only columns of ids, and {column.name} is not one.")
            ids, weights = column.ids_and_weights(batch)
            if weights is not None or column.combiner != "sum":
                raise AssertionError(f"A joint sum takes no weights, and no combiner but 'sum': {column.name}")
            shifted.append(with_rank(ids, 2, column.name).with_values(tf.cast(ids.values, tf.int64) + count))
            count += column.num_buckets
        with tf.variable_scope(None, "linear_weights"):
            table = new_weights("weights", [count, num_outputs], *settings)
            total = tf.nn.safe_embedding_lookup_sparse(table, tf.sparse.concat(1, shifted), combiner="sum")
        bias = new_weights("bias_weight", [num_outputs], *settings)
        return tf.nn.bias_add(total, bias), parts_of(table), bias
