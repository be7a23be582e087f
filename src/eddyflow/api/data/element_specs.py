"""Specs of the parts of an element that are not plain tensors. Each such part travels as one variant tensor."""

from __future__ import annotations

from typing import Any

from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.ragged.tensor import RaggedTensor
from eddyflow.graph import TensorShape, as_dtype, dtypes


class _Nested:
    """Describes a value that holds elements of its own."""

    dtype, shape = dtypes.variant, TensorShape(())
    value_type: Any  # Set where that class is defined.
    element_spec: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.element_spec == other.element_spec

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.element_spec})"

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the other describes, or is, such a value with the same elements."""
        is_same_kind = isinstance(spec_or_value, (type(self), self.value_type))
        return is_same_kind and self.element_spec == spec_or_value.element_spec

    @classmethod
    def from_value(cls, value: Any) -> Any:
        """The spec of `value`."""
        return cls(value.element_spec)  # type: ignore[call-arg]


class DatasetSpec(_Nested):
    """Describes a dataset that is itself part of an element, as a window is."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self.shape = element_spec, TensorShape(dataset_shape)


class OptionalSpec(_Nested):
    """Describes an Optional that is part of an element."""

    def __init__(self, value_structure: Any) -> None:
        self.element_spec = value_structure


class RaggedTensorSpec(TensorSpec):
    """Describes a RaggedTensor. With a `ragged_rank` of 0 it describes a dense row of one, whose batch is ragged."""

    value_type = RaggedTensor

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        super().__init__(shape, dtype)
        if ragged_rank is None and self.shape.rank is None:
            raise ValueError("The shape's rank is unknown, so `ragged_rank` is needed.")
        self.ragged_rank: int = self.shape.rank - 1 if ragged_rank is None else ragged_rank
        self.row_splits_dtype = as_dtype(row_splits_dtype)

    @classmethod
    def from_value(cls, value: RaggedTensor) -> RaggedTensorSpec:
        """The spec of `value`."""
        return cls(value.shape, value.dtype, value.ragged_rank, value.row_splits.dtype)

    def most_specific_compatible_type(self, other: TensorSpec) -> RaggedTensorSpec:
        """The spec of a value that fits either."""
        if not isinstance(other, RaggedTensorSpec) or (self.dtype, self.ragged_rank) != (
            other.dtype,
            other.ragged_rank,
        ):
            raise ValueError(f"No type is compatible with both {self} and {other}")
        shape = self.shape.most_specific_compatible_shape(other.shape)
        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank, self.row_splits_dtype)

    def _key(self) -> tuple[Any, ...]:
        return *super()._key(), self.ragged_rank, self.row_splits_dtype


class TensorArraySpec(TensorSpec):
    """Describes a TensorArray. Its `shape` is that of the items."""

    value_type = TensorArray

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        super().__init__(element_shape, dtype)
        self.dynamic_size, self.infer_shape = dynamic_size, infer_shape

    @classmethod
    def from_value(cls, value: TensorArray) -> TensorArraySpec:
        """The spec of `value`."""
        return cls(value.element_shape, value.dtype, value.dynamic_size, value._infer_shape)

    def most_specific_compatible_type(self, other: TensorSpec) -> TensorArraySpec:
        """The spec of a value that fits either."""
        shape = super().most_specific_compatible_type(other).shape
        return TensorArraySpec(shape, self.dtype, self.dynamic_size, self.infer_shape)
