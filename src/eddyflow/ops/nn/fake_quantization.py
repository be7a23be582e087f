"""Rounding floats to the levels of a small integer type, with a gradient that passes straight through."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Dims, Op, Operation, Tensor, register
from eddyflow.graph.definition import require
from eddyflow.ops.build import apply


class FakeQuant(Op):
    """`kind` says whether the range is in attributes, in scalar inputs, or in one input entry per channel."""

    def __init__(self, kind: str, is_gradient: bool) -> None:
        self.type, self.is_gradient = f"FakeQuantWithMinMax{kind}{'Gradient' * is_gradient}", is_gradient
        self.attrs = "num_bits: int = 8; narrow_range: bool = False"
        first = "outputs" if not is_gradient else "backprops" if kind == "Args" else "backprops_wrt_input"
        inputs, outputs = "gradients: float32, " * is_gradient + "inputs: float32", f"{first}: float32"
        if kind == "Args":
            self.attrs = f"min: float = -6.0; max: float = 6.0; {self.attrs}"
        else:
            inputs += ", min: float32, max: float32"
            outputs += ", backprop_wrt_min: float32, backprop_wrt_max: float32" * is_gradient
        self.signature = f"{inputs} -> {outputs}"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        if not 2 <= op.attrs["num_bits"] <= 16:
            raise ValueError("num_bits must be between 2 and 16, inclusive")
        return [tensor.dims for tensor in op.inputs[self.is_gradient :]][: len(op.outputs)]

    def formula(self, xp: Any, op: Operation, *inputs: Any) -> Any:
        x, *limits = inputs[self.is_gradient :]
        low, high = limits or (xp.sum(xp.zeros_like(x)) + op.attrs[key] for key in ("min", "max"))
        require(xp, low <= high, "min must not be larger than max")
        first, last = int(op.attrs["narrow_range"]), 2 ** op.attrs["num_bits"] - 1
        step = (high - low) / (last - first)
        divisor = xp.where(step > 0, step, xp.ones_like(step))
        # The range is shifted so that zero is one of the levels.
        zero = xp.clip(xp.floor(first - low / divisor + 0.5), first, last)
        bottom, top = (first - zero) * step, (last - zero) * step
        if not self.is_gradient:
            return xp.floor((xp.minimum(xp.maximum(x, bottom), top) - bottom) * (1 / divisor) + 0.5) * step + bottom
        grad, below, above = inputs[0], (x < bottom) & (step > 0), (x > top) & (step > 0)
        passed = xp.where(below | above, xp.zeros_like(grad), grad)
        axes = tuple(range(x.ndim - low.ndim))
        ends = [xp.sum(xp.where(side, grad, xp.zeros_like(grad)), axis=axes) for side in (below, above)]
        return (passed, *ends) if limits else passed

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        if self.is_gradient:
            return super().gradient(op, *grads)
        found = apply(f"{op.type}Gradient", grads[0], *op.inputs, **op.attrs)
        return found if isinstance(found, list) else [found]


for _kind in ("Args", "Vars", "VarsPerChannel"):
    register(FakeQuant(_kind, is_gradient=False))
    register(FakeQuant(_kind, is_gradient=True))
