"""Ops that fail a run when a condition does not hold."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, errors, register, shapes
from eddyflow.graph.definition import require
from eddyflow.ops.build import raw
from eddyflow.ops.core.basic import SameValue
from eddyflow.ops.core.printing import first_elements


@register
class Assert(Op):
    signature = "condition: bool, data: T ->"
    attrs = "T: list(type); summarize: int = 3"
    effect = repeatable = True
    differentiable = False

    def kernel(self, op: Operation, condition: Value, *data: Value) -> None:
        if condition.size != 1:
            raise ValueError(f"The condition must be a scalar, but has shape {condition.shape}")
        if not condition:
            shown = " ".join(f"[{first_elements(item, op.attrs['summarize'])}]" for item in data)
            raise errors.InvalidArgumentError.of(f"assertion failed: {shown}")


@register
class CheckNumerics(Op):
    signature = "tensor: T -> output: T"
    attrs = "T: floating; message: string"
    effect = repeatable = True

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        has_inf, has_nan = xp.any(xp.isinf(x)), xp.any(xp.isnan(x))
        for found, kind in ((has_inf & has_nan, "Inf and NaN"), (has_inf, "Inf"), (has_nan, "NaN")):
            require(xp, ~found, f"{op.attrs['message']} : Tensor had {kind} values")
        return x

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.CheckNumerics(grad, message=f"The gradient is not finite. {op.attrs['message']}")]


@register
class EnsureShape(SameValue):
    attrs = "shape: shape"

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(op.inputs[0].dims, op.attrs["shape"])

    def kernel(self, op: Operation, value: Value) -> Value:
        if not shapes.compatible(value.shape, op.attrs["shape"]):
            raise ValueError(
                f"Shape of tensor {op.inputs[0].op.name} {shapes.show(value.shape)} is not compatible "
                f"with expected shape {shapes.show(op.attrs['shape'])}"
            )
        return value
