"""The classes from which libraries, such as TF-Hub, derive columns of their own.

TensorFlow has two protocols for that. The first's methods are underscored and make variables with `get_variable`;
the second's get them from a state manager. A column that follows both is read by the first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.feature_columns.columns import CategoricalColumn, Column, DenseColumn, Features
from eddyflow.graph import Tensor, TensorShape
from eddyflow.ops import raw, shape_of


def _flattened(rows: Tensor, row_shape: Any) -> Tensor:
    return raw.Reshape(rows, [shape_of(rows)[0], TensorShape(row_shape).num_elements()])


class FeatureColumnV1(Column):
    """Subclasses define `name`, `_transform_feature` and `_parse_example_spec`."""

    _transform_feature: Callable[[Features], Any]
    _parse_example_spec: dict[str, Any]

    @property
    def parse_example_spec(self) -> dict[str, Any]:  # type: ignore[override]
        return self._parse_example_spec

    def transform(self, features: Features) -> Any:
        return self._transform_feature(features)


class DenseColumnV1(FeatureColumnV1, DenseColumn):
    """Subclasses also define `_variable_shape` and `_get_dense_tensor`."""

    _variable_shape: TensorShape
    _get_dense_tensor: Callable[..., Tensor]

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        del new_variable  # The column calls `get_variable` itself.
        return _flattened(self._get_dense_tensor(features, trainable=True), self._variable_shape)


class CategoricalColumnV1(FeatureColumnV1, CategoricalColumn):
    """Subclasses also define `_num_buckets` and `_get_sparse_tensors`."""

    class IdWeightPair(NamedTuple):
        id_tensor: SparseTensor
        weight_tensor: SparseTensor | None

    _num_buckets: int
    _get_sparse_tensors: Callable[[Features], IdWeightPair]

    @property
    def num_buckets(self) -> int:  # type: ignore[override]
        return self._num_buckets

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return self._get_sparse_tensors(features)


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
        return self.transform_feature(features, features.state_manager)


class DenseColumnV2(FeatureColumnV2, DenseColumn):
    """Subclasses also define `variable_shape` and `get_dense_tensor`."""

    variable_shape: TensorShape
    get_dense_tensor: Callable[[Features, StateManager], Tensor]

    def dense(self, features: Features, new_variable: Callable[..., Any]) -> Tensor:
        state = StateManager(new_variable)
        self.create_state(state)
        return _flattened(self.get_dense_tensor(features, state), self.variable_shape)
