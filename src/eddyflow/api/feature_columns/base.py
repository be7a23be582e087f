"""What every column is: something that makes a tensor from a batch of raw features."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from eddyflow.api.array import sparse
from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from eddyflow.api.control_flow import checks
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.partitioned import parts_of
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


def transform_features(
    features: Mapping[str, Any], feature_columns: Sequence[Column], state_manager: Any = None
) -> dict[Column, Any]:
    """What each column makes of the features, before any variable is applied."""
    batch = Features(features)
    with name_scope("transform_features"):
        ordered = sorted(feature_columns, key=lambda column: column.name)
        return {column: batch.get(column, state_manager) for column in ordered}


class ScopedVariables:
    """The NewVariable that works in the current variable scope. It lists what it makes, part by part, in `made`."""

    def __init__(self, collections: Sequence[str] | None, trainable: bool) -> None:
        self.collections, self.trainable = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES], trainable
        self.made: list[Any] = []

    def __call__(self, name: str, shape: Sequence[int], initializer: Any = None, trainable: bool = True) -> Any:
        initializer, trainable = initializer or Zeros(), self.trainable and trainable
        variable = get_variable(name, shape, initializer=initializer, trainable=trainable, collections=self.collections)
        self.made += parts_of(variable)
        return variable


class Column:
    """The base of all columns. The bases' methods call the underscored ones that a library's column defines."""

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

    # Columns are keys of dicts that get flattened, in which they may stand beside the names of features.
    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __gt__(self, other: object) -> bool:
        return str(self) > str(other)


class DenseColumn(Column):
    """A column that gives each example the same number of floats."""

    _variable_shape: TensorShape
    _get_dense_tensor: Callable[..., Tensor]

    def dense(self, features: Features, new_variable: NewVariable) -> Tensor:
        """A float matrix with one row per example and a static width."""
        return flattened(self._get_dense_tensor(features, **_settings_of(new_variable)), self._variable_shape)


def _settings_of(new_variable: NewVariable) -> dict[str, Any]:
    """All that a column needs if it calls `get_variable` itself."""
    settings = new_variable if isinstance(new_variable, ScopedVariables) else ScopedVariables(None, True)
    return {"weight_collections": settings.collections, "trainable": settings.trainable}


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


class TensorSequenceLengthPair(NamedTuple):
    """The steps of a sequence column, and each example's number of steps."""

    dense_tensor: Tensor
    sequence_length: Tensor


class SequenceDenseColumn(Column):
    """A column that gives each step of each example the same number of floats."""

    TensorSequenceLengthPair = TensorSequenceLengthPair
    _get_sequence_dense_tensor: Callable[..., tuple[Tensor, Tensor]]

    def sequence(self, features: Features, new_variable: NewVariable) -> tuple[Tensor, Tensor]:
        """Floats of the shape [batch, steps, width], and each example's number of steps."""
        steps, lengths = self._get_sequence_dense_tensor(features, **_settings_of(new_variable))
        return flattened_steps(steps, self._variable_shape), lengths  # type: ignore[attr-defined]


def flattened_steps(steps: Tensor, step_shape: Sequence[int] | TensorShape) -> Tensor:
    return raw.Reshape(steps, [shape_of(steps)[0], -1, TensorShape(step_shape).num_elements()])
