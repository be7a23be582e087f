"""What every column is: something that makes a tensor from a batch of raw features."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from eddyflow.api.array import sparse
from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from eddyflow.api.control_flow import checks
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_variable
from eddyflow.graph import GraphKeys, Tensor, TensorShape, dtypes, name_scope
from eddyflow.ops import raw, shape_of

# Takes a name, a shape, an initializer and whether to train it. The layer that reads a column supplies this.
NewVariable = Callable[..., Any]


class Features:
    """A batch of raw features, and what each column has made of them."""

    def __init__(self, features: Mapping[str, Any]) -> None:
        self._raw = features
        self._made: dict[str | Column, Any] = {}
        self.state_manager: Any = None  # That of the library's own column that is being read.

    def get(self, key: str | Column, state_manager: Any = None) -> Any:
        """`self[key]`, as a library's own columns ask for it."""
        self.state_manager = state_manager
        return self[key]

    def __getitem__(self, key: str | Column) -> Any:
        if not isinstance(key, (str, Column)):
            raise TypeError(f"A feature is looked up by its name or its column, and {key!r} is neither.")
        if key not in self._made:
            self._made[key] = self._as_matrix(key) if isinstance(key, str) else self._transformed(key)
        return self._made[key]

    def _transformed(self, column: Column) -> Any:
        with name_scope(column.name):
            made = column.transform(self)
        if made is None:
            raise ValueError(f"The column {column.name} is not supported: it gives no tensor.")
        return made

    def _as_matrix(self, key: str) -> Tensor | SparseTensor:
        if key not in self._raw:
            raise ValueError(f"Feature {key} is not in features dictionary.")
        value, complaint = (
            convert_to_tensor_or_sparse_tensor(self._raw[key]),
            f"Feature (key: {key}) cannot have rank 0.",
        )
        if value.shape.rank == 0:
            raise ValueError(complaint)
        if isinstance(value, SparseTensor):
            return sparse.reshape(value, [value.dense_shape[0], 1]) if value.shape.rank == 1 else value
        if value.rank is not None:
            return value[:, None] if value.rank == 1 else value
        with value.graph.control_dependencies([checks.assert_positive(raw.Rank(value), message=complaint)]):
            added = raw.Fill([raw.Maximum(2 - raw.Rank(value), 0)], 1)
            return raw.Reshape(value, raw.ConcatV2([raw.Shape(value), added], 0))

    def sparse(self, key: str) -> SparseTensor:
        """A feature without its missing entries, which a dense one marks by '', -1 or 0.0."""
        value = self[key]
        if isinstance(value, SparseTensor):
            return value
        indices = raw.Where(raw.NotEqual(value, {"S": "", "f": 0.0}.get(value.dtype.kind, -1)))
        return SparseTensor(indices, raw.GatherNd(value, indices), raw.Shape(value, out_type=dtypes.int64))


def transform_features(features: Mapping[str, Any], feature_columns: Sequence[Column]) -> dict[Column, Any]:
    """What each column makes of the features, before any variable is applied."""
    batch = Features(features)
    with name_scope("transform_features"):
        return {column: batch[column] for column in sorted(feature_columns, key=lambda column: column.name)}


class ScopedVariables:
    """The NewVariable that works in the current variable scope. It lists what it makes, part by part, in `made`."""

    def __init__(self, collections: Sequence[str] | None, trainable: bool) -> None:
        self.collections, self.trainable = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES], trainable
        self.made: list[Any] = []

    def __call__(self, name: str, shape: Sequence[int], initializer: Any = None, trainable: bool = True) -> Any:
        initializer, trainable = initializer or Zeros(), self.trainable and trainable
        variable = get_variable(name, shape, initializer=initializer, trainable=trainable, collections=self.collections)
        self.made += getattr(variable, "_variable_list", [variable])
        return variable


class Column:
    """The base of all columns. The three bases' methods call the underscored ones that a library's column defines."""

    name: str
    _transform_feature: Callable[[Features], Any]
    _parse_example_spec: dict[str, Any]

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self._parse_example_spec

    @property
    def _var_scope_name(self) -> str:
        return self.name

    def transform(self, features: Features) -> Any:
        return self._transform_feature(features)


class DenseColumn(Column):
    """A column that gives each example the same number of floats."""

    _variable_shape: TensorShape
    _get_dense_tensor: Callable[..., Tensor]

    def dense(self, features: Features, new_variable: NewVariable) -> Tensor:
        """A float matrix with one row per example and a static width."""
        # The column calls `get_variable` itself, so it needs only the settings.
        settings = new_variable if isinstance(new_variable, ScopedVariables) else ScopedVariables(None, True)
        rows = self._get_dense_tensor(features, weight_collections=settings.collections, trainable=settings.trainable)
        return flattened(rows, self._variable_shape)


def flattened(rows: Tensor, row_shape: Sequence[int] | TensorShape) -> Tensor:
    return raw.Reshape(rows, [shape_of(rows)[0], TensorShape(row_shape).num_elements()])


class IdWeightPair(NamedTuple):
    """The ids of a categorical column, and their weights if it has any."""

    id_tensor: SparseTensor
    weight_tensor: SparseTensor | None


class CategoricalColumn(Column):
    """A column that gives each example some ids below `num_buckets`."""

    IdWeightPair = IdWeightPair
    _num_buckets: int
    _get_sparse_tensors: Callable[..., tuple[SparseTensor, SparseTensor | None]]

    @property
    def num_buckets(self) -> int:
        return self._num_buckets

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return self._get_sparse_tensors(features)


class Standard:
    """Our own columns: dataclasses that compare by value, and answer to the underscored names that libraries call."""

    name: str

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (self.name, self.settings()) == (other.name, other.settings())

    def __hash__(self) -> int:
        return hash(self.name)

    def _replace(self, **changes: Any) -> Any:
        return type(self)(**{**self.settings(), **changes})

    _parse_example_spec = property(lambda self: self.parse_example_spec)

    def _transform_feature(self: Any, inputs: Features) -> Any:
        return self.transform(inputs)


class StandardDense(Standard, DenseColumn):
    """One of our dense columns."""

    variable_shape: TensorShape
    _variable_shape = property(lambda self: self.variable_shape)  # type: ignore[assignment]


class StandardCategorical(Standard, CategoricalColumn):
    """One of our categorical columns."""

    _num_buckets = property(lambda self: self.num_buckets)  # type: ignore[assignment]

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return features[self], None

    def _get_sparse_tensors(  # type: ignore[override]
        self, inputs: Features, weight_collections: Sequence[str] | None = None, trainable: bool | None = None
    ) -> IdWeightPair:
        del weight_collections, trainable  # It has no variables.
        return IdWeightPair(*self.ids_and_weights(inputs))
