"""Reading the features that these columns need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import eddyflow.v1 as tf
from eddyflow.contrib.layers.columns.base import ContribColumn
from eddyflow.contrib.layers.columns.models import Columns, in_order


def create_feature_spec_for_parsing(feature_columns: Columns | Mapping[Any, Any]) -> dict[str, Any]:
    """The `features` argument with which `parse_example` reads what the columns need."""
    spec: dict[str, Any] = {}
    for column in feature_columns.values() if isinstance(feature_columns, Mapping) else feature_columns:
        if not isinstance(column, ContribColumn):
            raise TypeError(f"{column!r} is no column of tf.contrib.layers. Use make_parse_example_spec for it.")
        spec |= column.config
    return spec


def sequence_feature_spec(sequence_feature_columns: Columns, allow_missing_by_default: bool = False) -> dict[str, Any]:
    """The same for the lists of a SequenceExample. A list may be missing if its column has a default value."""

    def for_steps(feature: Any) -> Any:
        if isinstance(feature, tf.VarLenFeature):
            return feature
        may_be_missing = allow_missing_by_default or feature.default_value is not None
        return tf.FixedLenSequenceFeature(feature.shape, feature.dtype, may_be_missing)

    return {key: for_steps(each) for key, each in create_feature_spec_for_parsing(sequence_feature_columns).items()}


def make_place_holder_tensors_for_base_features(feature_columns: Columns) -> dict[str, Any]:
    """A dense or sparse placeholder for each feature that the columns need."""

    def placeholder(feature: Any, name: str) -> Any:
        if isinstance(feature, tf.VarLenFeature):
            return tf.sparse_placeholder(feature.dtype, name=name)
        return tf.placeholder(feature.dtype, [None, *(feature.shape or [None])], name)

    spec = create_feature_spec_for_parsing(feature_columns)
    return {key: placeholder(feature, f"Placeholder_{key}") for key, feature in spec.items()}


def parse_feature_columns_from_examples(
    serialized: Any, feature_columns: Columns, name: str | None = None, example_names: Any = None
) -> dict[Any, Any]:
    """The features of a batch of Examples by their names, and what each column makes of them under that column."""
    columns = in_order(feature_columns)
    parsed = tf.parse_example(serialized, create_feature_spec_for_parsing(columns), name, example_names)
    for column in columns:
        column.insert_transformed_feature(parsed)
    return parsed


def parse_feature_columns_from_sequence_examples(
    serialized: Any,
    context_feature_columns: Columns | None,
    sequence_feature_columns: Columns | None,
    name: str | None = None,
    example_name: Any = None,
) -> tuple[dict[str, Any], ...]:
    """The context and the lists of one SequenceExample."""
    context = create_feature_spec_for_parsing(in_order(context_feature_columns or ()))
    lists = sequence_feature_spec(in_order(sequence_feature_columns or ()))
    return tf.parse_single_sequence_example(tf.reshape(serialized, []), context, lists, example_name, name)
