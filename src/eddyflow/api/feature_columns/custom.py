"""The classes of TensorFlow's second protocol for columns, from which libraries derive columns of their own.

Such a column gets its variables from a state manager. One that also follows the first protocol, as TF-Hub's do, is
read by that: see `base`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.api.feature_columns.base import Column, DenseColumn, Features, flattened
from eddyflow.graph import Tensor, TensorShape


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


class FeatureColumnV2(Column):
    """Subclasses define `name`, `transform_feature` and `parse_example_spec`."""

    transform_feature: Callable[[Features, StateManager | None], Any]

    def create_state(self, state_manager: StateManager) -> None:
        """Make the column's variables, if it has any."""

    def transform(self, features: Features) -> Any:
        if hasattr(self, "_transform_feature"):
            return super().transform(features)
        return self.transform_feature(features, features.state_manager)


class DenseColumnV2(FeatureColumnV2, DenseColumn):
    """Subclasses also define `variable_shape` and `get_dense_tensor`."""

    variable_shape: TensorShape
    get_dense_tensor: Callable[[Features, StateManager], Tensor]

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        if hasattr(self, "_get_dense_tensor"):
            return super().dense(features, new_variable)
        state = StateManager(new_variable)
        self.create_state(state)
        return flattened(self.get_dense_tensor(features, state), self.variable_shape)
