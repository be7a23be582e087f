"""`DenseFeatures`: feature columns as a layer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.columns import Column, DenseColumn, Features
from eddyflow.keras.backend.sessions import run_before_first_use
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.layers.column_configs import deserialize_feature_columns, serialize_feature_columns
from eddyflow.keras.serialization import Config


class DenseFeatures(Layer):
    """The dense values of feature columns side by side, in the order of their names, from a dictionary of features."""

    _untracked = Layer._untracked | {"_feature_columns"}

    def __init__(self, feature_columns: Any, trainable: bool = True, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(trainable, name, **kwargs)
        if isinstance(feature_columns, Mapping):
            raise ValueError("Expected feature_columns to be iterable, found dict.")
        columns = [feature_columns] if isinstance(feature_columns, Column) else list(feature_columns)
        if not columns or not all(isinstance(column, DenseColumn) for column in columns):
            raise ValueError(
                "Items of feature_columns must be one or more dense columns. Wrap a categorical column with an "
                f"embedding_column or indicator_column. Given: {columns}"
            )
        if len({column.name for column in columns}) < len(columns):
            raise ValueError(f"Duplicate feature column name among {[column.name for column in columns]}")
        self._feature_columns = sorted(columns, key=lambda column: column.name)

    def _variable(self, column: Column, name: str, shape: Any, initializer: Any = None, trainable: bool = True) -> Any:
        key = f"{column.name}/{name}"
        if key not in self._tracked:
            weight = self.add_weight(name, shape, tf.float32, initializer or "zeros", trainable=trainable)
            self._tracked[key] = weight  # TensorFlow 1.15 goes by `name` alone, and so saves one column's only.
        return self._tracked[key]

    def call(self, features: Any, cols_to_output_tensors: dict[Any, Any] | None = None) -> tf.Tensor:
        if not isinstance(features, Mapping):
            raise ValueError(f"We expected a dictionary here. Instead we got: {features}")
        batch, parts = Features(features), {}
        table_initializers = tf.get_collection_ref(tf.GraphKeys.TABLE_INITIALIZERS)
        known = len(table_initializers)
        for column in self._feature_columns:
            new_variable: Callable[..., Any] = partial(self._variable, column)
            with tf.name_scope(column.name):
                parts[column] = column.dense(batch, new_variable)
        run_before_first_use(table_initializers[known:])
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(parts)
        return tf.concat(list(parts.values()), 1)

    def get_config(self) -> Config:
        return {**super().get_config(), "feature_columns": serialize_feature_columns(self._feature_columns)}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> DenseFeatures:
        config = {key: value for key, value in config.items() if key != "partitioner" or value is not None}
        return cls(
            **{**config, "feature_columns": deserialize_feature_columns(config["feature_columns"], custom_objects)}
        )
