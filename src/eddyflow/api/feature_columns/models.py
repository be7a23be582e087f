"""The layers that read columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from eddyflow.api.array import arrays
from eddyflow.api.feature_columns.base import (
    CategoricalColumn,
    Column,
    DenseColumn,
    Features,
    NewVariable,
    ScopedVariables,
)
from eddyflow.api.feature_columns.embeddings import by_example
from eddyflow.api.feature_columns.sequences import joined_sequences
from eddyflow.api.nn.embeddings import safe_embedding_lookup_sparse
from eddyflow.api.state.templates import Template
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.graph import GraphKeys, Tensor
from eddyflow.ops import raw
from eddyflow.ops.sizes import shaped

_OWN_WEIGHTS = re.compile(r"/weights(/part_\d+)?:0$")


class _Layer:
    """Columns in the order of their names, and the variables that each has made."""

    def __init__(self, columns: Any, weight_collections: Any, trainable: bool, cols_to_vars: Any) -> None:
        if isinstance(columns, dict):
            raise ValueError("`feature_columns` is a dict. Pass the columns themselves, in a list for example.")
        given = [columns] if isinstance(columns, Column) else list(columns)
        if not given:
            raise ValueError("feature_columns must not be empty.")
        if not all(isinstance(column, Column) for column in given):
            raise ValueError(f"Each of feature_columns must be a _FeatureColumn: {columns!r}")
        self.columns = sorted(given, key=lambda column: column.name)
        if len({column.name for column in given}) < len(given):
            raise ValueError(f"Two feature columns share a name: {[column.name for column in given]}")
        self._collections = [*(weight_collections or ()), GraphKeys.MODEL_VARIABLES]
        self._trainable, self.made = trainable, {} if cols_to_vars is None else cols_to_vars

    def variables_for(self, key: Column | str) -> ScopedVariables:
        variables = ScopedVariables(self._collections, self._trainable)
        self.made[key] = variables.made
        return variables

    @contextmanager
    def scope_of(self, column: Column) -> Iterator[ScopedVariables]:
        with variable_scope(None, column._var_scope_name):
            yield self.variables_for(column)


def check_batch_sizes(parts: dict[Column, Tensor]) -> None:
    sizes = {column.name: part.dims[0] for column, part in parts.items() if part.dims and part.dims[0] is not None}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"The features disagree on the batch size, their first dimension: {sizes}.")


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
    batch, parts = Features(features), dict[Column, Tensor]()
    for column in layer.columns:
        if not isinstance(column, DenseColumn):
            raise ValueError(f"{column.name} must be a _DenseColumn. Wrap it in embedding_column or indicator_column.")
        with layer.scope_of(column) as variables:
            parts[column] = column.dense(batch, variables)
    check_batch_sizes(parts)
    if cols_to_output_tensors is not None:
        cols_to_output_tensors.update(parts)
    return arrays.concat(list(parts.values()), 1)


def sequence_input_layer(
    features: Any, feature_columns: Any, weight_collections: Any = None, trainable: bool = True
) -> tuple[Tensor, Tensor]:
    """The steps of sequence columns side by side, in the order of their names, and each example's number of steps."""
    layer, batch, parts = _Layer(feature_columns, weight_collections, trainable, None), Features(features), []
    with variable_scope(None, "sequence_input_layer"):
        for column in layer.columns:
            if not hasattr(column, "sequence"):
                raise ValueError(
                    f"{column.name} is no dense sequence. Wrap it in embedding_column or indicator_column."
                )
            with layer.scope_of(column) as variables:
                parts.append(column.sequence(batch, variables))
        return joined_sequences(parts)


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
    batch, terms = Features(features), dict[Column, Tensor]()
    for column in layer.columns:
        with layer.scope_of(column) as variables:
            terms[column] = linear_term(column, batch, variables, units, sparse_combiner)
            # Programs expect the model's own weights ahead of an embedding's table.
            variables.made.sort(key=lambda variable: not _OWN_WEIGHTS.search(variable.name))
    check_batch_sizes(terms)
    bias = layer.variables_for("bias")("bias_weights", [units])
    return raw.BiasAdd(raw.AddN(list(terms.values())), bias, name="weighted_sum")


def linear_term(column: Column, batch: Features, new_variable: NewVariable, units: int, sparse_combiner: str) -> Tensor:
    """What one column adds to a linear model."""
    if isinstance(column, CategoricalColumn):
        weights = new_variable("weights", [column.num_buckets, units])
        ids, id_weights = by_example(column, batch)
        return shaped(safe_embedding_lookup_sparse(weights, ids, id_weights, sparse_combiner), (None, units))
    if isinstance(column, DenseColumn):
        inputs = column.dense(batch, new_variable)
        return raw.MatMul(inputs, new_variable("weights", [inputs.dims[1], units]))
    raise ValueError(f"The column {column.name} is neither dense nor categorical.")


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
        if not isinstance(column, Column):
            raise ValueError(f"All feature_columns must be _FeatureColumn instances, and this is not: {column}")
        for key, feature in column.parse_example_spec.items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"The columns parse the key {key} in two ways: {spec[key]} and {feature}")
    return spec
