"""Feature columns as layers, which are called on a dictionary of features."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.base import Column, Features, NewVariable
from eddyflow.api.feature_columns.configs import deserialize_feature_columns, serialize_feature_columns
from eddyflow.api.feature_columns.models import check_batch_sizes, linear_term
from eddyflow.api.feature_columns.sequences import joined_sequences
from eddyflow.api.state.variables import former_names
from eddyflow.keras.backend.sessions import run_before_first_use
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.serialization import Config
from eddyflow.keras.training.model import Model


def _scoped_weight(path: str, **options: Any) -> Any:
    """The variable at `path` below the current variable scope. Entering the scopes marks their names as taken."""
    scope, _, rest = path.partition("/")
    if not rest:
        return tf.get_variable(**{**options, "name": path})
    with tf.variable_scope(scope, auxiliary_name_scope=False):
        return _scoped_weight(rest, **options)


def _step_shape(column: Any) -> Any:
    return tf.TensorShape(column.variable_shape if hasattr(column, "variable_shape") else column._variable_shape)


class _ColumnsLayer(Layer):
    _untracked = Layer._untracked | {"_feature_columns"}
    _readers: tuple[str, ...]  # Each column must have one of these methods.
    _leading_axes = 1

    def __init__(
        self,
        feature_columns: Any,
        trainable: bool = True,
        name: str | None = None,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        if isinstance(feature_columns, Mapping):
            raise ValueError("`feature_columns` is a dict. Pass the columns themselves, in a list for example.")
        columns = [feature_columns] if isinstance(feature_columns, Column) else list(feature_columns)
        if not columns or not all(any(hasattr(column, each) for each in self._readers) for column in columns):
            raise ValueError(
                f"This layer takes one or more {self._readers[0]} columns, and got {columns}. `embedding_column` and "
                "`indicator_column` turn a categorical column into a dense one."
            )
        if len({column.name for column in columns}) < len(columns):
            raise ValueError(f"Duplicate feature column name among {[column.name for column in columns]}")
        self._feature_columns, self._partitioner = sorted(columns, key=lambda column: column.name), partitioner

    def _variable(self, column: Column, name: str, shape: Any, initializer: Any = None, trainable: bool = True) -> Any:
        key = f"{column.name}/{name}"  # TensorFlow 1.15's checkpoints go by `name` alone, and so hold one column's.
        if key not in self._tracked:
            options = {"trainable": trainable, "partitioner": self._partitioner, **self._naming(column, name)}
            self._tracked[key] = self.add_weight(name, shape, tf.float32, initializer or "zeros", **options)
        return self._tracked[key]

    def _naming(self, column: Column, name: str) -> dict[str, Any]:
        """The options of `add_weight` for a variable that is not named by the name scope."""
        if name != "embedding_weights" or not (table_name := getattr(column, "table_name", None)):
            return {}
        graph, scope = tf.get_default_graph(), tf.get_variable_scope().name
        former_names(graph)[f"{scope}/{table_name}".lstrip("/")] = f"{graph.get_name_scope()}/{name}"
        return {"getter": partial(_scoped_weight, table_name)}

    def _read_column(self, column: Any, batch: Features, new_variable: NewVariable) -> Any:
        return getattr(column, self._readers[0])(batch, new_variable)

    def _width(self) -> int:
        return sum(_step_shape(column).num_elements() for column in self._feature_columns)

    def _read(self, features: Any) -> dict[Column, Any]:
        if not isinstance(features, Mapping):
            raise ValueError(f"The features have to come as a dict, not as {features}")
        batch, parts = Features(features), {}
        table_initializers = tf.get_collection_ref(tf.GraphKeys.TABLE_INITIALIZERS)
        known = len(table_initializers)
        for column in self._feature_columns:
            with tf.name_scope(column.name):
                parts[column] = self._read_column(column, batch, partial(self._variable, column))
        run_before_first_use(table_initializers[known:])
        return parts

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Given one shape in place of a dict of them, its first sizes and the width of the values."""
        if isinstance(input_shape, Mapping):
            return super().compute_output_shape(input_shape)
        return *tf.TensorShape(input_shape).as_list()[: self._leading_axes], self._width()

    def get_config(self) -> Config:
        return {**super().get_config(), "feature_columns": serialize_feature_columns(self._feature_columns)}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        columns = deserialize_feature_columns(config["feature_columns"], custom_objects)
        return cls(**{**config, "feature_columns": columns})


class DenseFeatures(_ColumnsLayer):
    """The dense values of feature columns side by side, in the order of their names."""

    _readers = ("dense",)

    def call(self, features: Any, cols_to_output_tensors: dict[Any, Any] | None = None) -> tf.Tensor:
        parts = self._read(features)
        check_batch_sizes(parts)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(parts)
        return tf.concat(list(parts.values()), 1)


class SequenceFeatures(_ColumnsLayer):
    """The steps of sequence columns side by side, and each example's number of steps."""

    _readers = ("sequence",)
    _leading_axes = 2

    def call(self, features: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return joined_sequences(list(self._read(features).values()))


class LinearModelLayer(_ColumnsLayer):
    """A bias plus a weighted sum of the columns' values. Its weights are named by the variable scope."""

    _readers = ("dense", "ids_and_weights")

    def __init__(
        self,
        feature_columns: Any,
        units: int = 1,
        sparse_combiner: str = "sum",
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(feature_columns, trainable, name, **kwargs)
        self._units, self._sparse_combiner = units, sparse_combiner
        self.bias: Any = None

    def _variable(self, column: Column, name: str, shape: Any, initializer: Any = None, trainable: bool = True) -> Any:
        return super()._variable(column, name, shape, initializer, trainable and self.trainable)

    def _naming(self, column: Column, name: str) -> dict[str, Any]:
        return super()._naming(column, name) or {"getter": partial(_scoped_weight, f"{self.name}/{column.name}/{name}")}

    def _width(self) -> int:
        return self._units

    def _read_column(self, column: Any, batch: Features, new_variable: NewVariable) -> tf.Tensor:
        return linear_term(column, batch, new_variable, self._units, self._sparse_combiner)

    def call(self, features: Any) -> tf.Tensor:
        terms = self._read(features)
        check_batch_sizes(terms)
        if self.bias is None:
            getter = partial(_scoped_weight, f"{self.name}/bias_weights")
            self.bias = self.add_weight(
                "bias_weights", [self._units], tf.float32, "zeros", trainable=self.trainable, getter=getter
            )
        return tf.nn.bias_add(tf.add_n(list(terms.values())), self.bias, name="weighted_sum")

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self._units, "sparse_combiner": self._sparse_combiner}


class LinearModel(Model):
    """`linear_model` as a Keras model."""

    def __init__(
        self,
        feature_columns: Any,
        units: int = 1,
        sparse_combiner: str = "sum",
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.layer = LinearModelLayer(feature_columns, units, sparse_combiner, trainable, self.name, **kwargs)

    def call(self, features: Any) -> tf.Tensor:  # type: ignore[override]
        return self.layer(features)

    @property
    def bias(self) -> Any:
        return self.layer.bias
