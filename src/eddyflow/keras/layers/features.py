"""Feature columns as layers, which are called on a dictionary of features."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.base import Column, Features
from eddyflow.api.feature_columns.configs import deserialize_feature_columns, serialize_feature_columns
from eddyflow.api.feature_columns.sequences import joined_sequences
from eddyflow.keras.backend.sessions import run_before_first_use
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.serialization import Config


class _ColumnsLayer(Layer):
    _untracked = Layer._untracked | {"_feature_columns"}
    _reading: str  # The method that each column must have.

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
        if not columns or not all(hasattr(column, self._reading) for column in columns):
            raise ValueError(
                f"This layer takes one or more {self._reading} columns, and got {columns}. `embedding_column` and "
                "`indicator_column` turn a categorical column into a dense one."
            )
        if len({column.name for column in columns}) < len(columns):
            raise ValueError(f"Duplicate feature column name among {[column.name for column in columns]}")
        self._feature_columns, self._partitioner = sorted(columns, key=lambda column: column.name), partitioner

    def _variable(self, column: Column, name: str, shape: Any, initializer: Any = None, trainable: bool = True) -> Any:
        key = f"{column.name}/{name}"  # TensorFlow 1.15's checkpoints go by `name` alone, and so hold one column's.
        if key not in self._tracked:
            self._tracked[key] = self.add_weight(
                name, shape, tf.float32, initializer or "zeros", trainable=trainable, partitioner=self._partitioner
            )
        return self._tracked[key]

    def _read(self, features: Any) -> dict[Column, Any]:
        if not isinstance(features, Mapping):
            raise ValueError(f"The features have to come as a dict, not as {features}")
        batch, parts = Features(features), {}
        table_initializers = tf.get_collection_ref(tf.GraphKeys.TABLE_INITIALIZERS)
        known = len(table_initializers)
        for column in self._feature_columns:
            with tf.name_scope(column.name):
                parts[column] = getattr(column, self._reading)(batch, partial(self._variable, column))
        run_before_first_use(table_initializers[known:])
        return parts

    def get_config(self) -> Config:
        return {**super().get_config(), "feature_columns": serialize_feature_columns(self._feature_columns)}

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        columns = deserialize_feature_columns(config["feature_columns"], custom_objects)
        return cls(**{**config, "feature_columns": columns})


class DenseFeatures(_ColumnsLayer):
    """The dense values of feature columns side by side, in the order of their names."""

    _reading = "dense"

    def call(self, features: Any, cols_to_output_tensors: dict[Any, Any] | None = None) -> tf.Tensor:
        parts = self._read(features)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(parts)
        return tf.concat(list(parts.values()), 1)


class SequenceFeatures(_ColumnsLayer):
    """The steps of sequence columns side by side, and each example's number of steps."""

    _reading = "sequence"

    def call(self, features: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return joined_sequences(list(self._read(features).values()))
