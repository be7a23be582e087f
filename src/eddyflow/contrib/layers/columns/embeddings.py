"""Dense views of columns of ids: counts and embeddings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from typing_extensions import override

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.base import Features
from eddyflow.api.feature_columns.embeddings import indicators
from eddyflow.contrib.layers.columns.base import (
    Collections,
    ContribCategorical,
    ContribDense,
    check_checkpoint,
    new_weights,
    with_rank,
)
from eddyflow.contrib.layers.columns.categorical import SparseColumn, WeightedSparseColumn
from eddyflow.contrib.layers.hashed import scattered_embedding_lookup_sparse
from eddyflow.ops.sizes import shaped

Initializer = Callable[..., tf.Tensor]


class _View(ContribDense):
    sparse_id_column: ContribCategorical
    config = property(lambda self: self.sparse_id_column.config)  # type: ignore[assignment]
    length = property(lambda self: self.sparse_id_column.length)

    def transform(self, features: Features) -> Any:
        return features[self.sparse_id_column]

    def _ids_and_weights(self, made: Any, rank: int) -> list[Any]:
        parts = self.sparse_id_column.id_tensor(made), self.sparse_id_column.weight_tensor(made)
        return [part and with_rank(part, rank, self.name) for part in parts]


@dataclass(frozen=True)
class OneHotColumn(_View):
    """A sparse column as a dense vector with the count or weight of each id."""

    sparse_id_column: ContribCategorical

    name = property(lambda self: f"{self.sparse_id_column.name}_one_hot")  # type: ignore[assignment]
    _variable_shape = property(lambda self: tf.TensorShape([self.length]))  # type: ignore[assignment]

    @override
    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        ids, weights = self._ids_and_weights(input_tensor, output_rank)
        values = tf.cast(ids.values, tf.int64)
        known = ids.with_values(tf.where_v2(values < self.length, values, -1))
        return shaped(indicators(known, weights, self.length), (*[None] * (output_rank - 1), self.length))


@dataclass(frozen=True)
class EmbeddingColumn(_View):
    """The learned embeddings of a sparse column's ids, combined into one vector for each example."""

    sparse_id_column: ContribCategorical
    dimension: int
    combiner: str
    initializer: Initializer
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None
    shared_embedding_name: str | None
    shared_vocab_size: int | None
    max_norm: float | None
    trainable: bool

    _left_out_of_key = "initializer"
    _variable_shape = property(lambda self: tf.TensorShape([self.dimension]))  # type: ignore[assignment]

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.sparse_id_column.name}_{'shared_' if self.shared_embedding_name else ''}embedding"

    def _table(self, collections: Collections, trainable: bool) -> Any:
        shape = [self.length, self.dimension]
        settings = shape, self.initializer, trainable and self.trainable, collections, self
        if not self.shared_embedding_name:
            return new_weights("weights", *settings)
        collection = f"SHARED_EMBEDDING_COLLECTION_{self.shared_embedding_name.upper()}"
        made = tf.get_collection_ref(collection)
        if not made:
            made.append(new_weights(self.shared_embedding_name, *settings))
        if len(made) > 1 or made[0].shape != shape:
            raise ValueError(f"The collection {collection} has no table of the shape {shape} for {self.name}: {made}")
        return made[0]

    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        table = self._table(weight_collections, trainable)
        ids, weights = self._ids_and_weights(input_tensor, output_rank)
        rows = tf.nn.safe_embedding_lookup_sparse(table, ids, weights, self.combiner, max_norm=self.max_norm)
        return shaped(rows, (*[None] * (output_rank - 1), self.dimension))


def _checked(initializer: Initializer | None, stddev: float) -> Initializer:
    if initializer is not None and not callable(initializer):
        raise ValueError(f"The initializer must be callable, not {initializer!r}")
    return initializer or tf.truncated_normal_initializer(stddev=stddev)


def embedding_column(
    sparse_id_column: ContribCategorical,
    dimension: int,
    combiner: str = "mean",
    initializer: Initializer | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    """A column of learned embeddings. Unlike in `tf.feature_column`, they start smaller the more ids there are."""
    check_checkpoint(ckpt_to_load_from, tensor_name_in_ckpt)
    start = _checked(initializer, 1 / math.sqrt(sparse_id_column.length)), ckpt_to_load_from, tensor_name_in_ckpt
    return EmbeddingColumn(sparse_id_column, dimension, combiner, *start, None, None, max_norm, trainable)


def _shared_name(columns: Sequence[ContribCategorical]) -> str:
    ordered = sorted(columns, key=lambda column: (isinstance(column, WeightedSparseColumn), column.name))
    rest = [f"plus_{len(columns) - 3}_others"] if len(columns) > 3 else []
    return "_".join([*(column.name for column in ordered[:3]), *rest, "shared_embedding"])


def shared_embedding_columns(
    sparse_id_columns: Sequence[SparseColumn | WeightedSparseColumn],
    dimension: int,
    combiner: str = "mean",
    shared_embedding_name: str | None = None,
    initializer: Initializer | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> tuple[EmbeddingColumn, ...]:
    """An embedding column for each sparse column, all with the same weights."""
    given, kinds = sparse_id_columns, (SparseColumn, WeightedSparseColumn)
    if not isinstance(given, Sequence) or not all(isinstance(column, kinds) for column in given):
        raise TypeError(f"sparse_id_columns must be a list of sparse or weighted sparse columns, not {given!r}")
    if not given or not all(given[0].is_compatible(column) for column in given):
        raise ValueError(f"An embedding is shared by one or more columns with the same ids, unlike {given}")
    name, size = shared_embedding_name, None
    if len(given) > 1:
        name, size = name or _shared_name(given), given[0].length
    settings = dimension, combiner, initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    return tuple(
        replace(embedding_column(column, *settings), shared_embedding_name=name, shared_vocab_size=size)
        for column in given
    )


@dataclass(frozen=True)
class ScatteredEmbeddingColumn(ContribDense):
    """Embeddings of a feature's values, whose elements are found by hashing in one vector of `size` weights."""

    column_name: str
    size: int
    dimension: int
    hash_key: int | None
    combiner: str = "mean"
    initializer: Initializer | None = None

    _left_out_of_key = "initializer"
    name = property(lambda self: f"{self.column_name}_scattered_embedding")  # type: ignore[assignment]
    config = property(lambda self: {self.column_name: tf.VarLenFeature(tf.string)})  # type: ignore[assignment]
    _variable_shape = property(lambda self: tf.TensorShape([self.dimension]))  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if min(self.size, self.dimension) < 1:
            raise ValueError(f"The size and dimension of {self.name} must be positive: {self.size}, {self.dimension}")
        if self.combiner not in ("mean", "sqrtn", "sum"):
            raise ValueError(f"The combiner of {self.name} must be 'mean', 'sqrtn' or 'sum', not {self.combiner!r}")
        object.__setattr__(self, "initializer", _checked(self.initializer, 0.1))

    def transform(self, features: Features) -> Any:
        return features[self.column_name]

    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        if output_rank != 2:
            raise ValueError(f"The scattered column {self.name} cannot be a sequence: output_rank is {output_rank}")
        weights = new_weights("weights", [self.size], self.initializer, trainable, weight_collections)
        values = with_rank(input_tensor, 2, self.name)
        return scattered_embedding_lookup_sparse(weights, values, self.dimension, self.combiner, hash_key=self.hash_key)
