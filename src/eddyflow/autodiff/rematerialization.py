"""`recompute_grad`: gradients that use fresh copies of a function's tensors, so that the originals need not be kept.

Only pure ops are copied. Random draws, the values read from variables and the results of loops and branches stay
as the forward pass had them, so the gradient is the same and no effect happens twice.
"""

from __future__ import annotations

from collections.abc import Iterable

from eddyflow.graph import Operation, Tensor
from eddyflow.graph.building import Using
from eddyflow.ops import raw
from eddyflow.ops.core.tapes import value_inputs


def mark_for_recomputation(ops: Iterable[Operation]) -> None:
    """Make these ops one region, apart from those that lie in a smaller one already."""
    region = object()
    for op in ops:
        op.recompute_region = op.recompute_region or region


class Rematerializer:
    """Copies, in the current block, the tensors of `op`'s region and block. `cotangent` is the first to arrive."""

    def __init__(self, op: Operation, cotangent: Tensor) -> None:
        self._graph, self._region, self._forward = op.graph, op.recompute_region, op.block
        self._here, self._outer = op.graph.building.block, op.graph.building.stand_in
        self._cotangent = cotangent
        self._copies: dict[Tensor, Tensor] = {}
        self._barriers: dict[Tensor, Tensor] = {}
        self._true: Tensor | None = None

    def __call__(self, tensor: Tensor) -> Tensor:
        """The tensor's stand-in for a gradient."""
        if self._is_copied(tensor.op) and self._here.encloses(self._graph.building.block):
            with self._graph.inside(self._here), Using(self._graph, stand_in=self._outer):
                for op in self._missing(tensor.op):
                    self._copy(op)
            return self._copies[tensor]
        return tensor if self._outer is None else self._outer(tensor)

    def _is_copied(self, op: Operation) -> bool:
        definition = op.definition
        return (
            op.recompute_region is self._region
            and op.block is self._forward
            and op.construct is None
            and not (definition.effect or definition.shape_only or definition.is_fed)
            and any(tensor.dtype.is_floating for tensor in op.inputs)
            and all(tensor.dtype.kind != "O" and not tensor.is_live for tensor in op.outputs)
            and "reader" not in op.attrs
        )

    def _missing(self, last: Operation) -> list[Operation]:
        """The ops up to `last` that have no copy yet, in order."""
        found, pending = set(), [last]
        while pending:
            op = pending.pop()
            if op not in found and self._is_copied(op) and op.outputs[0] not in self._copies:
                found.add(op)
                pending += [tensor.op for tensor in op.inputs]
        return sorted(found, key=lambda op: op._id)

    def _copy(self, op: Operation) -> None:
        originals = value_inputs(op)
        inputs = [self._copies.get(tensor, tensor) for tensor in originals]
        if self._copies.keys().isdisjoint(originals):
            first = next(at for at, tensor in enumerate(inputs) if tensor.dtype.is_floating)
            inputs[first] = self._behind_barrier(inputs[first])
        types = [tensor.dtype for tensor in op.outputs]
        copy = self._graph.add_op(op.definition, op.type, inputs, dict(op.attrs), "recomputed", types)
        copy.gradient_override, copy.origin = op.gradient_override, op.origin
        for old, new in zip(op.outputs, copy.outputs):
            self._graph.prevent_feeding(old)  # The copy would not see the fed value.
            new.dims, self._copies[old] = old.dims, new

    def _behind_barrier(self, tensor: Tensor) -> Tensor:
        """The same value, in a form that no compiler can merge with the original or compute before the cotangent."""
        if self._true is None:
            total = raw.Sum(raw.Reshape(self._cotangent, [-1]), 0)
            self._true = raw.LogicalOr(raw.Equal(total, total), raw.NotEqual(total, total))
        if tensor not in self._barriers:
            self._barriers[tensor] = raw.SelectV2(self._true, tensor, 0)
        return self._barriers[tensor]
