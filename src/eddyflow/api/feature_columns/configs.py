"""Columns as the plain data that a saved Keras model holds, in TensorFlow's format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from eddyflow.api.feature_columns import columns, embeddings, ids, sequences
from eddyflow.api.feature_columns.base import Column
from eddyflow.api.feature_columns.standard import Standard
from eddyflow.api.state import initializers
from eddyflow.graph import DType, as_dtype

Config = dict[str, Any]

_KINDS = {
    name: kind
    for module in (columns, embeddings, ids, sequences)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Standard)
}
_LATER_HINTS = ("use_safe_embedding_lookup", "file_format", "warn")  # TensorFlow 2's, at values that change nothing.


def serialize_feature_column(fc: Column | str) -> Config | str:
    """The class and the settings of a column. A function among them is stored by its name."""
    if isinstance(fc, str):
        return fc
    if not hasattr(fc, "_get_config"):
        raise ValueError(f"Only a feature column with `_get_config` can be stored, and {fc!r} is not one.")
    return {"class_name": type(fc).__name__, "config": fc._get_config()}


def plain_settings(column: Standard) -> Config:
    return {key: _plain(value) for key, value in column.settings().items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Column):
        return serialize_feature_column(value)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, (np.generic, bytes)):
        return value.decode() if isinstance(value, bytes) else value.item()
    if isinstance(value, DType):
        return value.name
    if hasattr(value, "get_config"):
        return {"class_name": type(value).__name__, "config": value.get_config()}
    return value.__name__ if callable(value) else value


def deserialize_feature_column(
    config: Config | str,
    custom_objects: Mapping[str, Any] | None = None,
    columns_by_name: dict[str, Column] | None = None,
) -> Any:
    """The column of a config. `custom_objects` gives the functions and the classes that are not ours, by name.

    A column that equals one in `columns_by_name` is not made twice, and others are added to it.
    """
    if isinstance(config, str):
        return config
    if not isinstance(config, Mapping) or not {"class_name", "config"} <= config.keys():
        raise ValueError(f"The config of a feature column has the keys 'class_name' and 'config', unlike {config!r}")
    known, made = custom_objects or {}, {} if columns_by_name is None else columns_by_name
    kind = _named(config["class_name"], {**_KINDS, **known})
    if not hasattr(kind, "_from_config"):
        raise ValueError(f"{kind} is no feature column: it lacks `_from_config`.")
    arguments = (known, made) if issubclass(kind, Standard) else (known,)
    column = kind._from_config(config["config"], *arguments)
    earlier = made.setdefault(qualified_name(column), column)
    return earlier if earlier == column else column


def qualified_name(fc: Column) -> str:
    """A column's key in `columns_by_name`."""
    return f"{type(fc).__name__}:{fc.name}"


def settings_from(config: Mapping[str, Any], known: Mapping[str, Any] | None, made: dict[str, Column] | None) -> Config:
    return {key: _setting(key, value, known or {}, made) for key, value in config.items() if key not in _LATER_HINTS}


def _named(name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise ValueError(f"A feature column needs '{name}', which is unknown. Pass it in custom_objects.")
    return known[name]


def _setting(key: str, value: Any, known: Mapping[str, Any], made: dict[str, Column] | None) -> Any:
    if value is None:
        return None
    if key in ("categorical_column", "source_column"):
        return deserialize_feature_column(value, known, made)
    if key == "keys":
        return [deserialize_feature_column(each, known, made) for each in value]
    if key == "initializer" and isinstance(value, dict):
        return _named(value["class_name"], {**vars(initializers), **known}).from_config(value["config"])
    if key in ("initializer", "normalizer_fn"):
        return _named(value, known)
    if key == "dtype":
        return as_dtype(value)
    return tuple(value) if isinstance(value, list) else value


def serialize_feature_columns(feature_columns: Iterable[Column]) -> list[Config | str]:
    """The config of each column."""
    return [serialize_feature_column(column) for column in feature_columns]


def deserialize_feature_columns(
    configs: Iterable[Config | str], custom_objects: Mapping[str, Any] | None = None
) -> list[Any]:
    """The column of each config."""
    made: dict[str, Column] = {}
    return [deserialize_feature_column(config, custom_objects, made) for config in configs]
