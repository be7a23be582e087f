"""Dense views of categorical columns, and the layers that read columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from eddyflow.api.array import arrays, sparse
from eddyflow.api.feature_columns.columns import CategoricalColumn, Column, DenseColumn, Features
from eddyflow.api.nn.embeddings import safe_embedding_lookup_sparse
from eddyflow.api.saving.checkpoint_utils import init_from_checkpoint
from eddyflow.api.state import initializers
from eddyflow.api.state.templates import Template
from eddyflow.api.state.variable_scope import get_variable, variable_scope
from eddyflow.graph import GraphKeys, Tensor, get_default_graph
from eddyflow.ops import raw
from eddyflow.ops.sizes import shaped


def _combined(table: Any, column: CategoricalColumn, features: Features, combiner: str, max_norm: Any = None) -> Tensor:
    """For each example, the rows of `table` at its ids, weighted and combined."""
    ids, weights = (
        part and sparse.reshape(part, [part.dense_shape[0], -1]) for part in column.ids_and_weights(features)
    )
    rows = safe_embedding_lookup_sparse(table, ids, weights, combiner, max_norm=max_norm)
    return shaped(rows, (None, table.shape.dimension(1).value))


@dataclass(eq=False)
class IndicatorColumn(DenseColumn):
    """A categorical column as a dense vector with the count or weight of each id."""

    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        self.name = f"{self.categorical_column.name}_indicator"
        self.parse_example_spec = self.categorical_column.parse_example_spec

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        ids, weights = self.categorical_column.ids_and_weights(features)
        width, known = self.categorical_column.num_buckets, raw.Where(ids.values >= 0)
        places = raw.GatherNd(raw.Pack([ids.indices[:, 0], ids.values], axis=1), known)
        amounts = raw.GatherNd(weights.values if weights else arrays.ones_like(ids.values, "float32"), known)
        return raw.ScatterNd(places, amounts, [ids.dense_shape[0], width])


@dataclass(eq=False)
class EmbeddingColumn(DenseColumn):
    """The learned embeddings of a categorical column's ids, combined into one vector for each example."""

    categorical_column: CategoricalColumn
    dimension: int
    combiner: str = "mean"
    initializer: Any = None
    ckpt_to_load_from: str | None = None
    tensor_name_in_ckpt: str | None = None
    max_norm: float | None = None
    trainable: bool = True

    def __post_init__(self) -> None:
        if self.dimension is None or self.dimension < 1:
            raise ValueError(f"Invalid dimension {self.dimension}.")
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("Must specify both `ckpt_to_load_from` and `tensor_name_in_ckpt` or none of them.")
        self.name = self.scope = f"{self.categorical_column.name}_embedding"
        self.parse_example_spec = self.categorical_column.parse_example_spec
        self.shared = False

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        made = get_default_graph().get_collection_ref(("shared embedding", self.scope)) if self.shared else []
        if not made:
            initializer = self.initializer or initializers.TruncatedNormal(stddev=self.dimension**-0.5)
            shape = [self.categorical_column.num_buckets, self.dimension]
            made.append(new_variable("embedding_weights", shape, initializer, self.trainable))
            if self.ckpt_to_load_from and self.tensor_name_in_ckpt:
                init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: made[0]})
        return _combined(made[0], self.categorical_column, features, self.combiner, self.max_norm)


def shared_embedding_columns(
    categorical_columns: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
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
    columns = [
        EmbeddingColumn(
            column, dimension, combiner, initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
        )
        for column in categorical_columns
    ]
    for column in columns:
        column.name, column.shared = f"{column.categorical_column.name}_shared_embedding", True
        column.scope = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    return columns


class _Layer:
    """Visits columns in the order of their names, each in its own variable scope."""

    def __init__(self, columns: Any, weight_collections: Any, trainable: bool, cols_to_vars: Any) -> None:
        if isinstance(columns, dict):
            raise ValueError("Expected feature_columns to be iterable, found dict.")
        self.columns = [columns] if isinstance(columns, Column) else list(columns)
        if not self.columns or not all(isinstance(column, Column) for column in self.columns):
            raise ValueError(f"feature_columns must be one or more feature columns, not {columns!r}")
        if len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError(f"Duplicate feature column name among {[column.name for column in self.columns]}")
        self.collections = [*(weight_collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
        self.trainable, self.made = trainable, {} if cols_to_vars is None else cols_to_vars
        self.current: Any = None

    def __iter__(self) -> Iterator[Any]:
        for column in sorted(self.columns, key=lambda column: column.name):
            self.current, self.made[column] = column, []
            yield column

    def scope(self) -> Any:
        return variable_scope(None, getattr(self.current, "scope", self.current.name))

    def new_variable(self, name: str, shape: list[int], initializer: Any = None, trainable: bool = True) -> Any:
        variable = get_variable(
            name,
            shape,
            initializer=initializer or initializers.Zeros(),
            trainable=self.trainable and trainable,
            collections=self.collections,
        )
        self.made.setdefault(self.current, []).extend(getattr(variable, "_variable_list", [variable]))
        return variable


def input_layer(
    features: Any,
    feature_columns: Any,
    weight_collections: Any = None,
    trainable: bool = True,
    cols_to_vars: Any = None,
    cols_to_output_tensors: Any = None,
) -> Tensor:
    """The dense values of the columns side by side, in the order of their names, with a row for each example."""
    layer = _Layer(feature_columns, weight_collections, trainable, cols_to_vars)
    with variable_scope(None, "input_layer"):
        return _joined(layer, features, cols_to_output_tensors)


def _joined(layer: _Layer, features: Any, cols_to_output_tensors: Any = None) -> Tensor:
    batch, parts = Features(features), {}
    for column in layer:
        if not isinstance(column, DenseColumn):
            raise ValueError(f"The column {column.name} must be wrapped in embedding_column or indicator_column.")
        with layer.scope():
            parts[column] = column.dense(batch, layer.new_variable)
    if cols_to_output_tensors is not None:
        cols_to_output_tensors.update(parts)
    return arrays.concat(list(parts.values()), 1)


def linear_model(
    features: Any,
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Any = None,
    trainable: bool = True,
    cols_to_vars: Any = None,
) -> Tensor:
    """A bias plus a weighted sum of the columns' values, with `units` results for each example."""
    layer = _Layer(feature_columns, weight_collections, trainable, cols_to_vars)
    with variable_scope(None, "linear_model"):
        return _weighted_sum(layer, units, sparse_combiner, features)


def _weighted_sum(layer: _Layer, units: int, sparse_combiner: str, features: Any) -> Tensor:
    batch, terms = Features(features), []
    for column in layer:
        with layer.scope():
            if isinstance(column, CategoricalColumn):
                weights = layer.new_variable("weights", [column.num_buckets, units])
                terms.append(_combined(weights, column, batch, sparse_combiner))
            else:
                inputs = column.dense(batch, layer.new_variable)
                terms.append(raw.MatMul(inputs, layer.new_variable("weights", [inputs.dims[1], units])))
    layer.current, layer.made["bias"] = "bias", []
    return raw.BiasAdd(raw.AddN(terms), layer.new_variable("bias_weights", [units]), name="weighted_sum")


class InputLayer:
    """`input_layer` as an object, which makes its variables at the first call and shares them afterwards."""

    def __init__(
        self,
        feature_columns: Any,
        weight_collections: Any = None,
        trainable: bool = True,
        cols_to_vars: Any = None,
        name: str = "feature_column_input_layer",
        create_scope_now: bool = True,
    ) -> None:
        layer = _Layer(feature_columns, weight_collections, trainable, cols_to_vars)
        self.name = name
        self._template = Template(name, partial(_joined, layer), create_scope_now)

    def __call__(self, features: Any) -> Tensor:
        return self._template(features)

    variables = weights = property(lambda self: self._template.variables)
    trainable_variables = trainable_weights = property(lambda self: self._template.trainable_variables)
    non_trainable_variables = non_trainable_weights = property(lambda self: self._template.non_trainable_variables)


class LinearModel:
    """`linear_model` as an object, which makes its variables at the first call and shares them afterwards."""

    def __init__(
        self,
        feature_columns: Any,
        units: int = 1,
        sparse_combiner: str = "sum",
        weight_collections: Any = None,
        trainable: bool = True,
        name: str | None = None,
    ) -> None:
        self._layer = _Layer(feature_columns, weight_collections, trainable, None)
        self._template = Template(name or "linear_model", partial(_weighted_sum, self._layer, units, sparse_combiner))

    def __call__(self, features: Any) -> Tensor:
        return self._template(features)

    def cols_to_vars(self) -> dict[Any, list[Any]]:
        """The variables of each column, and under "bias" those of the bias."""
        return dict(self._layer.made)


def is_feature_column_v2(feature_columns: Any) -> bool:
    """No, for any columns: a library that asks should read them with `input_layer` and `linear_model`."""
    del feature_columns  # There is one kind.
    return False


def make_parse_example_spec(feature_columns: Any) -> dict[str, Any]:
    """The `features` argument with which `parse_example` reads what the columns need."""
    spec: dict[str, Any] = {}
    for column in feature_columns:
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"The columns parse the key {key} in two ways: {spec[key]} and {feature}")
    return spec
