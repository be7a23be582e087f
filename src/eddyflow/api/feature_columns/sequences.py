"""Columns whose features have a step for each position of a sequence, as parsed from SequenceExamples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from eddyflow.api.array import arrays, sparse
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.control_flow import checks
from eddyflow.api.feature_columns import ids
from eddyflow.api.feature_columns.base import (
    CategoricalColumn,
    Column,
    Features,
    NewVariable,
    TensorSequenceLengthPair,
)
from eddyflow.api.feature_columns.columns import positive_sizes, real_dtype
from eddyflow.api.feature_columns.custom import SequenceDenseColumnV2, StateManager
from eddyflow.api.feature_columns.standard import Standard, StandardCategorical
from eddyflow.api.io.parsing import VarLenFeature
from eddyflow.graph import DType, Tensor, TensorShape, dtypes
from eddyflow.ops import cast, raw, shape_of


def sequence_lengths(steps: SparseTensor, entries_per_step: int = 1) -> Tensor:
    """For each example, the number of steps up to its last entry."""
    ends = raw.UnsortedSegmentMax(steps.indices[:, 1] + 1, steps.indices[:, 0], steps.dense_shape[0])
    return (raw.Maximum(ends, 0) + entries_per_step - 1) // entries_per_step


@dataclass(eq=False)
class SequenceCategoricalColumn(StandardCategorical):
    """A categorical column with some ids for each step."""

    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        self.name = self.categorical_column.name

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def transform(self, features: Features) -> SparseTensor:
        found, _ = self.categorical_column.ids_and_weights(features)
        return sparse.reshape(found, [found.dense_shape[0], found.dense_shape[1], raw.Prod(found.dense_shape[2:], 0)])


@dataclass(eq=False)
class SequenceNumericColumn(Standard, SequenceDenseColumnV2):
    """Numbers of a fixed shape for each step. Shorter sequences are filled up with `default_value`."""

    key: str
    shape: Any = (1,)
    default_value: float = 0.0
    dtype: DType = dtypes.float32
    normalizer_fn: Callable[[SparseTensor], SparseTensor] | None = None

    def __post_init__(self) -> None:
        self.name, self.shape = ids.check_key(self.key), positive_sizes(self.shape, self.key)
        self.dtype = real_dtype(self.dtype, self.key)
        if self.normalizer_fn is not None and not callable(self.normalizer_fn):
            raise TypeError(f"normalizer_fn must be a callable, not {self.normalizer_fn!r}")

    @property
    def variable_shape(self) -> TensorShape:  # type: ignore[override]
        return TensorShape(self.shape)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def transform(self, features: Features) -> SparseTensor:
        return self.normalizer_fn(features[self.key]) if self.normalizer_fn else features[self.key]

    def sequence(self, features: Features, new_variable: NewVariable | None = None) -> tuple[Tensor, Tensor]:
        """Floats of the shape [batch, steps, width], and each example's number of steps."""
        del new_variable  # It has none.
        given, width = features[self], math.prod(self.shape)
        filled = cast(sparse.to_dense(given, cast(self.default_value, given.dtype)), dtypes.float32)
        lengths = sequence_lengths(given, width if given.shape.rank == 2 else 1)
        return arrays.reshape(filled, [shape_of(filled)[0], -1, width]), lengths

    def get_sequence_dense_tensor(  # type: ignore[override]
        self, transformation_cache: Features, state_manager: StateManager | None
    ) -> TensorSequenceLengthPair:
        """As `sequence`, with each step in the column's shape."""
        del state_manager  # It has no state.
        steps, lengths = self.sequence(transformation_cache)
        return TensorSequenceLengthPair(arrays.reshape(steps, [shape_of(steps)[0], -1, *self.shape]), lengths)


def sequence_categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> Column:
    """`categorical_column_with_identity` for each step of a sequence."""
    return SequenceCategoricalColumn(ids.categorical_column_with_identity(key, num_buckets, default_value))


def sequence_categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: DType = dtypes.string
) -> Column:
    """`categorical_column_with_hash_bucket` for each step of a sequence."""
    return SequenceCategoricalColumn(ids.categorical_column_with_hash_bucket(key, hash_bucket_size, dtype))


def sequence_categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Iterable[str | bytes | int],
    dtype: DType | None = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
) -> Column:
    """`categorical_column_with_vocabulary_list` for each step of a sequence."""
    return SequenceCategoricalColumn(
        ids.categorical_column_with_vocabulary_list(key, vocabulary_list, dtype, default_value, num_oov_buckets)
    )


def sequence_categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: DType = dtypes.string,
) -> Column:
    """`categorical_column_with_vocabulary_file` for each step of a sequence."""
    return SequenceCategoricalColumn(
        ids.categorical_column_with_vocabulary_file(
            key, vocabulary_file, vocabulary_size, num_oov_buckets, default_value, dtype
        )
    )


def joined_sequences(parts: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Several columns' steps side by side, and their lengths, which must agree."""
    values, lengths = zip(*parts)
    same = [checks.assert_equal(lengths[0], other, message="The sequences differ in length") for other in lengths[1:]]
    with values[0].graph.control_dependencies(same):
        return arrays.concat(list(values), -1), raw.Identity(lengths[0])


def concatenate_context_input(context_input: Tensor, sequence_input: Tensor) -> Tensor:
    """Each step of a batch of sequences, followed by its example's row of `context_input`."""
    repeated = arrays.tile(context_input[:, None], [1, shape_of(sequence_input)[1], 1])
    return arrays.concat([sequence_input, repeated], 2)
