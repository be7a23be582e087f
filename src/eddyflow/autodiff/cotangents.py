"""Cotangent accumulators: the gradients gathered so far for each tensor, within one block of the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from eddyflow.graph import Operation, Tensor, dtypes
from eddyflow.ops import IndexedSlices, PartialGradient, cast, raw, shape_of, zeros_like


@dataclass
class _Parts:
    dense: list[Tensor] = field(default_factory=list)
    partial: list[PartialGradient] = field(default_factory=list)
    rows: list[IndexedSlices] = field(default_factory=list)


class Cotangents:
    """Sums are put off until they are asked for, so that partial gradients can be added in place.

    In a loop or branch, a tensor that none of the ops `own` makes goes on from the total that it had outside,
    which `inherit` fetches. Starting each nested construct from zeros would make `x[i]` cost all of `x`.
    """

    def __init__(self, own: Collection[Operation] = (), inherit: Callable[[Tensor], Tensor] | None = None) -> None:
        self._own, self._inherit = own, inherit
        self._parts: dict[Tensor, _Parts] = {}
        self._inherited: set[Tensor] = set()

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._parts

    def tensors(self) -> list[Tensor]:
        return list(self._parts)

    def add(self, tensor: Tensor, grad: Any) -> None:
        parts = self._parts.setdefault(tensor, _Parts())
        if isinstance(grad, IndexedSlices):
            parts.rows.append(grad)
        elif isinstance(grad, PartialGradient):
            parts.partial.append(grad)
        else:
            parts.dense.append(grad)

    def is_sparse(self, tensor: Tensor) -> bool:
        parts = self._parts.get(tensor)
        return parts is not None and not parts.dense and not parts.partial

    def take(self, tensor: Tensor) -> Any:
        """Remove and return the total: None, IndexedSlices if all parts are, or else a tensor."""
        if not self.is_sparse(tensor):
            return self.take_dense(tensor) if tensor in self else None
        rows = self._parts.pop(tensor).rows
        if len(rows) == 1:
            return rows[0]
        same_type = len({part.indices.dtype for part in rows}) == 1
        indices = [part.indices if same_type else cast(part.indices, dtypes.int64) for part in rows]
        return IndexedSlices(
            raw.ConcatV2([part.values for part in rows], 0),
            raw.ConcatV2(indices, 0),
            shape_of(tensor) if rows[0].dense_shape is None else rows[0].dense_shape,
        )

    def take_dense(self, tensor: Tensor) -> Tensor:
        parts = self._parts.pop(tensor, None) or _Parts()
        if self._inherit is not None and tensor.op not in self._own and tensor not in self._inherited:
            self._inherited.add(tensor)
            parts.dense.insert(0, self._inherit(tensor))
        if not parts.dense:
            total = zeros_like(tensor)
        elif len(parts.dense) == 1 or tensor.element is not None:
            total = reduce(raw.ListMerge, parts.dense)
        else:
            total = raw.AddN(parts.dense)
        for part in parts.partial:
            total = part.add_into(total)
        for rows in parts.rows:
            total = raw.TensorScatterAdd(total, raw.ExpandDims(rows.indices, -1), rows.values)
        return total
