"""Gradients that are zero almost everywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from eddyflow.graph import Composite, Dims, DType, Graph, Operation, Tensor, TensorLike, TensorShape, static_dims
from eddyflow.graph.shapes import as_dims
from eddyflow.ops.build import raw


@dataclass
class PartialGradient:
    """A gradient that touches part of its tensor, such as that of `x[i]`. Users never see one.

    `add_into(total)` returns `total` with the part added, at the cost of the part: in a loop, that is
    what keeps the gradient linear in the trip count.
    """

    add_into: Callable[[Tensor], Tensor]


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(TensorLike, Composite):
    """Rows `values` at `indices` of a tensor of shape `dense_shape`. Repeated rows add up."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else static_dims(self.dense_shape))

    def consumers(self) -> list[Operation]:
        return self.values.consumers()

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __str__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"Tensor conversion requested for IndexedSlices without dense_shape: {self}")
        dense = raw.UnsortedSegmentSum(self.values, self.indices, self.dense_shape[0])
        dense.set_shape(self.shape)
        return dense

    def _components(self) -> list[Tensor]:
        return [self.values, self.indices] + ([] if self.dense_shape is None else [self.dense_shape])

    def _with_components(self, tensors: list[Tensor]) -> IndexedSlices:
        return IndexedSlices(*tensors)

    def _invariants(self, declared: Any) -> list[Dims]:
        dims = as_dims(declared)
        return [dims, dims and dims[:1], dims and (len(dims),)][: len(self._components())]

    def _fetched(self, values: list[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(values[0], values[1], values[2] if len(values) > 2 else None)

    def _fed(self, value: Any) -> list[Any]:
        return list(value)[: len(self._components())]
