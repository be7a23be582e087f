"""Dense views of categorical columns: indicators and embeddings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from eddyflow.api.array import arrays, sparse
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.feature_columns.base import (
    CategoricalColumn,
    Features,
    NewVariable,
    ScopedVariables,
    TensorSequenceLengthPair,
)
from eddyflow.api.feature_columns.custom import SequenceDenseColumnV2, StateManager
from eddyflow.api.feature_columns.sequences import SequenceCategoricalColumn, sequence_lengths
from eddyflow.api.feature_columns.standard import StandardDense
from eddyflow.api.nn.embeddings import safe_embedding_lookup_sparse
from eddyflow.api.saving.checkpoint_utils import init_from_checkpoint
from eddyflow.api.state import initializers
from eddyflow.graph import Tensor, TensorShape, dtypes, get_default_graph
from eddyflow.ops import raw
from eddyflow.ops.sizes import shaped


def by_example(column: CategoricalColumn, features: Features) -> list[SparseTensor | None]:
    """A column's ids and weights, with one row for each example."""
    return [part and sparse.reshape(part, [part.dense_shape[0], -1]) for part in column.ids_and_weights(features)]


def indicators(ids: SparseTensor, weights: SparseTensor | None, count: int) -> Tensor:
    """For each list of ids along the last axis, the count or the total weight of each id below `count`."""
    known = raw.Where(ids.values >= 0)
    places = raw.GatherNd(arrays.concat([ids.indices[:, :-1], ids.values[:, None]], 1), known)
    amounts = raw.GatherNd(weights.values if weights else arrays.ones_like(ids.values, "float32"), known)
    return raw.ScatterNd(places, amounts, arrays.concat([ids.dense_shape[:-1], [count]], 0))


class _View(StandardDense, SequenceDenseColumnV2):
    categorical_column: CategoricalColumn

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def transform(self, features: Features) -> Any:
        return features[self.categorical_column]

    def _rows(self, ids: Any, weights: Any, new_variable: NewVariable) -> Tensor:
        """A vector for each row of `ids`, whose last axis lists a row's ids."""
        raise NotImplementedError

    def _refuse_sequence(self) -> None:
        if isinstance(self.categorical_column, SequenceCategoricalColumn):
            raise ValueError(f"The column {self.name} is a sequence. Read it with sequence_input_layer.")

    def dense(self, features: Features, new_variable: NewVariable) -> Tensor:
        self._refuse_sequence()
        ids, weights = by_example(self.categorical_column, features)
        return shaped(self._rows(ids, weights, new_variable), (None, *self.variable_shape.sizes[-1:]))

    def _get_dense_tensor(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> Tensor:
        ids, weights = self.categorical_column.ids_and_weights(inputs)
        return self._rows(ids, weights, ScopedVariables(weight_collections, trainable is not False))

    def sequence(self, features: Features, new_variable: NewVariable) -> tuple[Tensor, Tensor]:
        """Floats of the shape [batch, steps, width], and each example's number of steps."""
        if not isinstance(self.categorical_column, SequenceCategoricalColumn):
            raise ValueError(f"The column {self.name} is no sequence. Use a sequence_categorical_column_with_*.")
        ids, weights = self.categorical_column.ids_and_weights(features)
        steps = shaped(self._rows(ids, weights, new_variable), (None, None, *self.variable_shape.sizes[-1:]))
        return steps, sequence_lengths(ids)

    def _get_sequence_dense_tensor(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> TensorSequenceLengthPair:
        variables = ScopedVariables(weight_collections, trainable is not False)
        return TensorSequenceLengthPair(*self.sequence(inputs, variables))

    def _held_by(self, state_manager: StateManager) -> NewVariable:
        """Gives the variables that `create_state` has made."""
        return lambda name, *_: state_manager.get_variable(self, name)

    def get_dense_tensor(self, transformation_cache: Features, state_manager: StateManager) -> Tensor:  # type: ignore[override]
        self._refuse_sequence()
        ids, weights = self.categorical_column.ids_and_weights(transformation_cache)
        return self._rows(ids, weights, self._held_by(state_manager))

    def get_sequence_dense_tensor(  # type: ignore[override]
        self, transformation_cache: Features, state_manager: StateManager
    ) -> TensorSequenceLengthPair:
        return TensorSequenceLengthPair(*self.sequence(transformation_cache, self._held_by(state_manager)))


@dataclass(eq=False)
class IndicatorColumn(_View):
    """A categorical column as a dense vector with the count or weight of each id."""

    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        self.name = f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> TensorShape:  # type: ignore[override]
        return TensorShape([1, self.categorical_column.num_buckets])

    def transform(self, features: Features) -> Tensor:
        return self._rows(*self.categorical_column.ids_and_weights(features))

    def _rows(self, ids: Any, weights: Any, new_variable: NewVariable | None = None) -> Tensor:
        del new_variable  # It has none.
        return indicators(ids, weights, self.categorical_column.num_buckets)


@dataclass(eq=False)
class EmbeddingColumn(_View):
    """The learned embeddings of a categorical column's ids, combined into one vector for each example."""

    categorical_column: CategoricalColumn
    dimension: int
    combiner: str = "mean"
    initializer: Callable[..., Tensor] | None = None
    ckpt_to_load_from: str | None = None
    tensor_name_in_ckpt: str | None = None
    max_norm: float | None = None
    trainable: bool = True

    def __post_init__(self) -> None:
        if self.dimension is None or self.dimension < 1:
            raise ValueError(f"Invalid dimension {self.dimension}.")
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("`ckpt_to_load_from` and `tensor_name_in_ckpt` go together, but only one was given.")
        if self.initializer is not None and not callable(self.initializer):
            raise ValueError(f"The initializer must be callable, not {self.initializer!r}")
        self.name, self.initializer = f"{self.categorical_column.name}_embedding", self._initializer()

    def _initializer(self) -> Callable[..., Tensor]:
        return self.initializer or initializers.TruncatedNormal(stddev=1 / math.sqrt(self.dimension))

    def create_state(self, state_manager: StateManager) -> None:
        def create(name: str, shape: Sequence[int], initializer: Any, trainable: bool) -> Any:
            return state_manager.create_variable(
                self, name, tuple(shape), dtypes.float32, trainable, use_resource=True, initializer=initializer
            )

        self._table(create)

    @property
    def variable_shape(self) -> TensorShape:  # type: ignore[override]
        return TensorShape([self.dimension])

    def _table(self, new_variable: NewVariable) -> Any:
        shape = [self.categorical_column.num_buckets, self.dimension]
        table = new_variable("embedding_weights", shape, self._initializer(), self.trainable)
        if self.ckpt_to_load_from and self.tensor_name_in_ckpt:
            init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: table})
        return table

    def _rows(self, ids: Any, weights: Any, new_variable: NewVariable) -> Tensor:
        table = self._table(new_variable)
        return safe_embedding_lookup_sparse(table, ids, weights, self.combiner, max_norm=self.max_norm)


@dataclass(eq=False)
class SharedEmbeddingColumn(EmbeddingColumn):
    """An embedding column whose table, which is kept in a collection, other columns use too."""

    shared_embedding_collection_name: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name = f"{self.categorical_column.name}_shared_embedding"

    @property
    def _var_scope_name(self) -> str:
        return self.shared_embedding_collection_name

    def _table(self, new_variable: NewVariable) -> Any:
        made = get_default_graph().get_collection_ref(self.shared_embedding_collection_name)
        if not made:
            made.append(super()._table(new_variable))
        if len(made) > 1 or made[0].shape != [self.categorical_column.num_buckets, self.dimension]:
            raise ValueError(
                f"The collection {self.shared_embedding_collection_name} has no table for {self.name}: {made}"
            )
        return made[0]

    def create_state(self, state_manager: StateManager) -> None:
        """The table belongs to no state manager. The first column to be read makes it."""

    def _held_by(self, state_manager: StateManager) -> NewVariable:
        del state_manager  # As above.
        return partial(self._named_table, ScopedVariables(None, True))

    def _named_table(self, variables: ScopedVariables, name: str, *settings: Any) -> Any:
        return variables(self.table_name or name, *settings)

    @property
    def table_name(self) -> str | None:
        """The table's name in the variable scope around the layer, if it is not to be named after the column."""
        return None


class SharedEmbeddingColumnV2(SharedEmbeddingColumn):
    """The kind that `shared_embeddings` makes."""

    @property
    def table_name(self) -> str:
        return self.shared_embedding_collection_name


def shared_embedding_columns(
    categorical_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    initializer: Callable[..., Tensor] | None = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> list[EmbeddingColumn]:
    """An embedding column for each categorical column, all with the same weights."""
    if len({column.num_buckets for column in categorical_columns}) != 1:
        raise ValueError("Columns that share an embedding must have one number of categories.")
    names = sorted(column.name for column in categorical_columns)
    shared_name = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    settings = combiner, initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    return [SharedEmbeddingColumn(column, dimension, *settings, shared_name) for column in categorical_columns]


def shared_embeddings(
    categorical_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    initializer: Callable[..., Tensor] | None = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> list[EmbeddingColumn]:
    """As `shared_embedding_columns`, but in a Keras layer the weights take the name of the collection."""
    settings = shared_embedding_collection_name, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    columns = shared_embedding_columns(categorical_columns, dimension, combiner, initializer, *settings)
    return [SharedEmbeddingColumnV2(**column.settings()) for column in columns]
