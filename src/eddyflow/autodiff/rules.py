"""Finding and calling the gradient function of one op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.graph import Operation, Tensor, shapes
from eddyflow.graph.building import Using
from eddyflow.graph.definition import Op, find
from eddyflow.ops import IndexedSlices, PartialGradient, convert, raw, zeros_like
from eddyflow.ops.core.tapes import value_inputs

# Users' gradient functions, by op type or by the name that gradient_override_map gives. None means no gradient.
REGISTERED: dict[str, Callable[..., Any] | None] = {}
_USER_RULE = Op()  # Takes dense gradients, with zeros for missing ones.


def _rule(op: Operation) -> tuple[Callable[..., Any] | None, Op]:
    """The function, and a definition whose flags say what it accepts."""
    chosen = op.gradient_override or op.type
    if callable(chosen):
        return chosen, _USER_RULE
    if chosen in REGISTERED:
        return REGISTERED[chosen], _USER_RULE
    definition = op.definition if op.gradient_override is None else find(chosen)
    if definition is None:
        raise LookupError(f"No gradient is registered under '{chosen}', which '{op.name}' ({op.where}) asks for")
    return definition.gradient if definition.differentiable else None, definition


def is_differentiable(op: Operation) -> bool:
    return _rule(op)[0] is not None


def has_own_gradient(op: Operation) -> bool:
    """Whether the op's gradient is that of its type, and not a user's function."""
    return op.gradient_override is None and op.type not in REGISTERED


def carries_gradient(tensor: Tensor) -> bool:
    element: Any = tensor
    while element.element is not None:
        element = element.element
    return element.dtype.kind in "fc"


class _AsRun:
    """An op as its gradient must see it: with the values that it read in place of live variables."""

    def __init__(self, op: Operation) -> None:
        self._op, self.inputs = op, value_inputs(op)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)


def input_gradients(op: Operation, grads: list[Any]) -> list[Any]:
    function, accepts = _rule(op)
    if function is None:
        return [None] * len(op.inputs)
    with op.graph.name_scope(op.name + "_grad"), Using(op.graph, gradient_of=op):
        if not accepts.takes_sparse_gradient:
            grads = [convert(grad) if isinstance(grad, IndexedSlices) else grad for grad in grads]
        if not accepts.takes_missing_gradients:
            grads = [
                zeros_like(output) if grad is None and carries_gradient(output) else grad
                for grad, output in zip(grads, op.outputs)
            ]
        reads = any(tensor.is_live for tensor in op.inputs) and not op.outputs[0].is_live
        found = function(_AsRun(op) if reads else op, *grads)
        found = list(found) if isinstance(found, (list, tuple)) else [found]
        if len(found) != len(op.inputs):
            raise ValueError(
                f"The gradient of '{op.name}' ({op.type}, created at {op.where}) gave {len(found)} "
                f"values for {len(op.inputs)} inputs"
            )
        return [_checked(op, tensor, grad) for tensor, grad in zip(op.inputs, found)]


def _checked(op: Operation, tensor: Tensor, grad: Any) -> Any:
    if grad is None or not carries_gradient(tensor):
        return None
    if isinstance(grad, (IndexedSlices, PartialGradient)):
        return grad
    grad = op.graph.visible(convert(grad, preferred_dtype=tensor.dtype))
    if grad.dtype.base_dtype is not tensor.dtype.base_dtype or not shapes.compatible(grad.dims, tensor.dims):
        raise ValueError(
            f"The gradient of '{op.name}' ({op.type}, created at {op.where}) for the input {tensor} "
            f"does not match it: {grad}"
        )
    if not grad.is_live and shapes.merge(grad.dims, tensor.dims) != grad.dims:
        if grad.op.block is not op.graph.building.block:
            grad = raw.Identity(grad)  # What one branch knows of the shape need not hold in the other.
        grad.set_shape(tensor.dims)
    return grad
