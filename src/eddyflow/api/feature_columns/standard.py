"""The bases of our own columns, which answer to both of TensorFlow's protocols, since libraries call either."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.feature_columns.base import Column, Features, IdWeightPair
from eddyflow.api.feature_columns.custom import CategoricalColumnV2, DenseColumnV2, FeatureColumnV2, StateManager
from eddyflow.graph import Tensor

_CONFIGS = "eddyflow.api.feature_columns.configs"  # It imports every kind of column, so it is loaded on first use.


def _comparable(setting: Any) -> Any:
    """Initializers with the same settings count as equal."""
    return (type(setting), repr(setting.get_config())) if _has_config(setting) else setting


def _has_config(setting: Any) -> bool:
    return type(setting).__module__.startswith("eddyflow.") and hasattr(setting, "get_config")


class Standard(FeatureColumnV2):
    """Dataclasses that compare by value."""

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    _asdict = settings

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or self.name != other.name:
            return False
        mine, theirs = (list(map(_comparable, column.settings().values())) for column in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash(self.name)

    def _replace(self, **changes: Any) -> Any:
        return type(self)(**{**self.settings(), **changes})

    @property
    def parents(self) -> list[Column | str]:
        """The columns and the names of features that this column reads."""
        given = self.settings()
        sources = [given[key] for key in ("key", "source_column", "categorical_column") if key in given]
        return [*sources, *given.get("keys", ()), *filter(None, [given.get("weight_feature_key")])]

    @property
    def _is_v2_column(self) -> bool:
        return all(isinstance(parent, str) or getattr(parent, "_is_v2_column", False) for parent in self.parents)

    _parse_example_spec = property(lambda self: self.parse_example_spec)  # type: ignore[assignment]

    def _transform_feature(self, inputs: Features) -> Any:  # type: ignore[override]
        return self.transform(inputs)

    def transform_feature(self, transformation_cache: Features, state_manager: StateManager | None) -> Any:  # type: ignore[override]
        transformation_cache.state_manager = state_manager
        return self.transform(transformation_cache)

    def _get_config(self) -> dict[str, Any]:
        return import_module(_CONFIGS).plain_settings(self)

    @classmethod
    def _from_config(
        cls,
        config: Mapping[str, Any],
        custom_objects: Mapping[str, Any] | None = None,
        columns_by_name: dict[str, Column] | None = None,
    ) -> Any:
        return cls(**import_module(_CONFIGS).settings_from(config, custom_objects, columns_by_name))


class StandardDense(Standard, DenseColumnV2):
    """One of our dense columns."""

    _variable_shape = property(lambda self: self.variable_shape)  # type: ignore[assignment]

    def get_dense_tensor(self, transformation_cache: Features, state_manager: StateManager) -> Tensor:  # type: ignore[override]
        transformation_cache.state_manager = state_manager
        return self._get_dense_tensor(transformation_cache)


class StandardCategorical(Standard, CategoricalColumnV2):
    """One of our categorical columns."""

    _num_buckets = property(lambda self: self.num_buckets)  # type: ignore[assignment]

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return features[self], None

    def _get_sparse_tensors(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> IdWeightPair:
        del weight_collections, trainable  # It has no variables.
        return IdWeightPair(*self.ids_and_weights(inputs))

    def get_sparse_tensors(self, transformation_cache: Features, state_manager: StateManager) -> IdWeightPair:  # type: ignore[override]
        transformation_cache.state_manager = state_manager
        return self._get_sparse_tensors(transformation_cache)
