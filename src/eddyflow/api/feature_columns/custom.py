"""The classes of TensorFlow's second protocol for columns, from which libraries derive columns of their own.

Such a column gets its variables from a state manager. One that also follows the first protocol, as TF-Hub's do, is
read by that: see `base`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.feature_columns.base import (
    CategoricalColumn,
    Column,
    DenseColumn,
    Features,
    NewVariable,
    ScopedVariables,
    SequenceDenseColumn,
    flattened,
    flattened_steps,
)
from eddyflow.api.state.variable_scope import get_variable
from eddyflow.graph import Tensor, TensorShape, dtypes


class StateManager:
    """Keeps the variables and resources of one column of the second protocol."""

    def __init__(self, new_variable: Callable[..., Any]) -> None:
        self._new_variable = new_variable
        self._state: dict[tuple[Column, str], Any] = {}

    def create_variable(
        self,
        feature_column: Column,
        name: str,
        shape: Any,
        dtype: Any = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
    ) -> Any:
        del use_resource  # Both kinds of variable behave alike.
        if dtype not in (None, "float32"):
            raise NotImplementedError(f"The variables of a feature column must be float32, not {dtype}")
        self.add_resource(feature_column, name, self._new_variable(name, shape, initializer, trainable))
        return self.get_resource(feature_column, name)

    def add_resource(self, feature_column: Column, name: str, resource: Any) -> None:
        self._state[feature_column, name] = resource

    def get_resource(self, feature_column: Column, name: str) -> Any:
        if (feature_column, name) not in self._state:
            raise ValueError(f"The column {feature_column.name} has created nothing named '{name}'")
        return self._state[feature_column, name]

    get_variable = get_resource


class LayerStateManager(StateManager):
    """A state manager whose variables are weights of a Keras layer, named by the current variable scope."""

    def __init__(self, layer: Any, trainable: bool) -> None:
        super().__init__(self._new_weight)
        self._layer, self._trainable = layer, trainable

    def _new_weight(self, name: str, shape: Any, initializer: Any, trainable: bool) -> Any:
        return self._layer.add_weight(
            name, shape, dtypes.float32, initializer, trainable=self._trainable and trainable, getter=get_variable
        )


class FeatureColumnV2(Column):
    """Subclasses define `name`, `transform_feature` and `parse_example_spec`."""

    transform_feature: Callable[[Features, StateManager | None], Any]

    def create_state(self, state_manager: StateManager) -> None:
        """Make the column's variables, if it has any."""

    def transform(self, features: Features) -> Any:
        if hasattr(self, "_transform_feature"):
            return super().transform(features)
        return self.transform_feature(features, features.state_manager)

    def _new_state(self, new_variable: NewVariable) -> StateManager:
        state = StateManager(new_variable)
        self.create_state(state)
        return state


class DenseColumnV2(FeatureColumnV2, DenseColumn):
    """Subclasses also define `variable_shape` and `get_dense_tensor`."""

    variable_shape: TensorShape
    get_dense_tensor: Callable[[Features, StateManager], Tensor]

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        if hasattr(self, "_get_dense_tensor"):
            return super().dense(features, new_variable)
        return flattened(self.get_dense_tensor(features, self._new_state(new_variable)), self.variable_shape)


class CategoricalColumnV2(FeatureColumnV2, CategoricalColumn):
    """Subclasses also define `num_buckets` and `get_sparse_tensors`."""

    get_sparse_tensors: Callable[[Features, StateManager], tuple[SparseTensor, SparseTensor | None]]

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        if hasattr(self, "_get_sparse_tensors"):
            return super().ids_and_weights(features)
        return self.get_sparse_tensors(features, self._new_state(ScopedVariables(None, True)))


class SequenceDenseColumnV2(FeatureColumnV2, SequenceDenseColumn):
    """Subclasses also define `variable_shape` and `get_sequence_dense_tensor`."""

    variable_shape: TensorShape
    get_sequence_dense_tensor: Callable[[Features, StateManager], tuple[Tensor, Tensor]]

    def sequence(self, features: Features, new_variable: NewVariable) -> tuple[Tensor, Tensor]:
        if hasattr(self, "_get_sequence_dense_tensor"):
            return super().sequence(features, new_variable)
        steps, lengths = self.get_sequence_dense_tensor(features, self._new_state(new_variable))
        return flattened_steps(steps, self.variable_shape), lengths
