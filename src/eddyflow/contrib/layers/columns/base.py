"""What these columns share.

They are frozen dataclasses. The names of the classes and the order of their fields matter: layers arrange columns by
their printed form, and the rows of a stored kernel follow that arrangement.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.feature_columns.base import CategoricalColumn, Column, DenseColumn, Features, IdWeightPair
from eddyflow.contrib.layers.plain import inner_flatten
from eddyflow.contrib.variables import model_variable

Collections = Sequence[str] | None


class RawFeatures(Features):
    """Features in the ranks that they were given in. They may include what a column has made, under that column."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        super().__init__(features)
        self._made.update({key: value for key, value in features.items() if isinstance(key, Column)})

    def _as_matrix(self, key: str) -> Any:
        if key not in self._raw:
            raise ValueError(f"Feature {key} is not in features dictionary.")
        return tf.convert_to_tensor_or_sparse_tensor(self._raw[key])

    def transformed(self) -> dict[Column, Any]:
        """What the columns have made so far."""
        return {key: value for key, value in self._made.items() if isinstance(key, Column)}


class ContribColumn(Column):
    """The base of all these columns."""

    config: dict[str, Any]
    _left_out_of_key: str | None = None  # A function, whose printed form changes from run to run.

    @property
    def key(self) -> str:
        """The text by which layers sort columns and tell them apart."""
        if self._left_out_of_key is None:
            return repr(self)
        names = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        settings = [f"{name}={getattr(self, name)}" for name in names if name != self._left_out_of_key]
        return f"{type(self).__name__}({', '.join(settings)})"

    _parse_example_spec = property(lambda self: self.config)  # type: ignore[assignment]

    def _transform_feature(self, inputs: Features) -> Any:  # type: ignore[override]
        return self.transform(inputs)

    def _replace(self, **changes: Any) -> Any:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def insert_transformed_feature(self, columns_to_tensors: dict[Any, Any]) -> None:
        """Add what this column makes of the features to them, and what the columns that it reads do."""
        features = RawFeatures(columns_to_tensors)
        features.get(self)
        columns_to_tensors.update(features.transformed())

    def _to_dnn_input_layer(
        self, input_tensor: Any, weight_collections: Collections = None, trainable: bool = True, output_rank: int = 2
    ) -> tf.Tensor:
        """The dense form of what `transform` made."""
        del input_tensor, weight_collections, trainable, output_rank
        raise ValueError(
            f"A network cannot read the column {self.name}. Wrap it in embedding_column or one_hot_column."
        )


class ContribDense(ContribColumn, DenseColumn):
    """A column that `tf.feature_column.input_layer` can read."""

    def _get_dense_tensor(  # type: ignore[override]
        self, inputs: Features, weight_collections: Collections = None, trainable: bool | None = None
    ) -> tf.Tensor:
        return self._to_dnn_input_layer(inputs[self], weight_collections, trainable is not False)


class ContribCategorical(ContribColumn, CategoricalColumn):
    """A column of ids below `length`, which a linear model adds up by `combiner`."""

    length: int
    combiner: str
    _num_buckets = property(lambda self: self.length)  # type: ignore[assignment]

    def id_tensor(self, input_tensor: Any) -> tf.SparseTensor:
        """The ids among what `transform` made."""
        return input_tensor

    def weight_tensor(self, input_tensor: Any) -> tf.SparseTensor | None:
        """The weights among what `transform` made, if there are any."""
        del input_tensor
        return None

    def _get_sparse_tensors(  # type: ignore[override]
        self, inputs: Features, weight_collections: Collections = None, trainable: bool | None = None
    ) -> IdWeightPair:
        del weight_collections, trainable  # It has no variables.
        return IdWeightPair(self.id_tensor(inputs[self]), self.weight_tensor(inputs[self]))


def with_rank(value: Any, rank: int, name: str) -> Any:
    """A dense or sparse tensor with one more axis at its end, or its last axes merged, so that it has `rank`."""
    given = value.shape.rank
    if given == rank:
        return value
    if given is None or given > rank:
        return inner_flatten(value, rank)
    if given < rank - 1:
        raise ValueError(f"The column {name} has a feature of rank {given}, and the result is to have rank {rank}.")
    if isinstance(value, tf.SparseTensor):
        return tf.sparse.reshape(value, tf.concat([value.dense_shape, [1]], 0))
    return tf.expand_dims(value, -1)


def check_checkpoint(ckpt_to_load_from: str | None, tensor_name_in_ckpt: str | None) -> None:
    if (ckpt_to_load_from is None) != (tensor_name_in_ckpt is None):
        raise ValueError("`ckpt_to_load_from` and `tensor_name_in_ckpt` go together, but only one was given.")


def new_weights(
    name: str, shape: Sequence[int], initializer: Any, trainable: bool, collections: Collections, source: Any = None
) -> Any:
    """A model variable, which starts from the checkpoint that the column `source` names, if that names one."""
    weights = model_variable(name, shape, tf.float32, initializer, trainable=trainable, collections=collections)
    if getattr(source, "ckpt_to_load_from", None) is not None:
        tf.train.init_from_checkpoint(source.ckpt_to_load_from, {source.tensor_name_in_ckpt: weights})
    return weights
