"""Accumulators, which gather gradients from several runs or threads and give their mean or sum."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.graph import Operation, Tensor, TensorShape, as_dtype, dtypes
from eddyflow.io_ops import accumulators as _accumulators  # noqa: F401  (the op definitions)
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.sparse_gradients import IndexedSlices


class SparseGradient(NamedTuple):
    indices: Tensor
    values: Tensor
    shape: Tensor


def _int64(value: Any) -> Tensor:
    return cast(convert(value, preferred_dtype=dtypes.int64), dtypes.int64)


class ConditionalAccumulatorBase:
    """Drops a gradient whose `local_step` is below its own step, which each `take_grad` advances."""

    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Tensor) -> None:
        self.dtype, self._shape, self.accumulator_ref = as_dtype(dtype), TensorShape(shape), accumulator_ref
        self.name = accumulator_ref.op.name.rpartition("/")[2]

    def num_accumulated(self, name: str | None = None) -> Tensor:
        return raw.ResourceAccumulatorNumAccumulated(self.accumulator_ref, name=name or f"{self.name}_NumAccumulated")

    def set_global_step(self, new_global_step: Any, name: str | None = None) -> Operation:
        return raw.ResourceAccumulatorSetGlobalStep(self.accumulator_ref, _int64(new_global_step), name=name)


class ConditionalAccumulator(ConditionalAccumulatorBase):
    """Gathers dense gradients. `take_grad` waits until there are enough, and starts afresh."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str | None = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = raw.ResourceConditionalAccumulator(
            dtype=dtype, shape=TensorShape(shape), shared_name=shared_name, reduction_type=reduction_type, name=name
        )
        super().__init__(dtype, shape, handle)

    def apply_grad(self, grad: Any, local_step: Any = 0, name: str | None = None) -> Operation:
        grad = convert(grad, self.dtype)
        grad.shape.assert_is_compatible_with(self._shape)
        return raw.ResourceAccumulatorApplyGradient(self.accumulator_ref, _int64(local_step), grad, name=name)

    def take_grad(self, num_required: Any, name: str | None = None) -> Tensor:
        result = raw.ResourceAccumulatorTakeGradient(self.accumulator_ref, num_required, dtype=self.dtype, name=name)
        result.set_shape(self._shape)
        return result


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """Gathers gradients of some rows. The mean of a row is over the gradients that have that row."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str | None = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = raw.ResourceSparseConditionalAccumulator(
            dtype=dtype, shape=TensorShape(shape), shared_name=shared_name, reduction_type=reduction_type, name=name
        )
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self, grad_indices: Any, grad_values: Any, grad_shape: Any = None, local_step: Any = 0, name: str | None = None
    ) -> Operation:
        return raw.ResourceSparseAccumulatorApplyGradient(
            self.accumulator_ref,
            _int64(local_step),
            _int64(grad_indices),
            convert(grad_values, self.dtype),
            _int64([] if grad_shape is None else grad_shape),
            has_known_shape=grad_shape is not None,
            name=name,
        )

    def apply_indexed_slices_grad(self, grad: IndexedSlices, local_step: Any = 0, name: str | None = None) -> Operation:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: Any, name: str | None = None) -> SparseGradient:
        return SparseGradient(
            *raw.ResourceSparseAccumulatorTakeGradient(self.accumulator_ref, num_required, dtype=self.dtype, name=name)
        )

    def take_indexed_slices_grad(self, num_required: Any, name: str | None = None) -> IndexedSlices:
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)
