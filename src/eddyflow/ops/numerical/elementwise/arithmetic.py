"""Arithmetic on two or more tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw
from eddyflow.ops.numerical.elementwise.family import BINARY, conj, derived, primitive, scalar


def _check_divisor(x: Value, y: Value) -> None:
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise ValueError("Integer division by zero")


def _floor_divide(x: Value, y: Value) -> Value:
    _check_divisor(x, y)
    return np.floor_divide(x, y) if x.dtype.kind in "iu" else np.floor(x / y)


def _divide(x: Value, y: Value) -> Value:
    """Integers round towards zero."""
    _check_divisor(x, y)
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _remainder(function: np.ufunc) -> Callable[[Value, Value], Value]:
    def remainder(x: Value, y: Value) -> Value:
        _check_divisor(x, y)
        return function(x, y)

    return remainder


def _quotient_derivative(op_type: str) -> Callable[..., Any]:
    divide = getattr(raw, op_type)

    def derivative(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Any:
        y = conj(y)
        return divide(grad, y), grad * divide(-conj(z), y)

    return derivative


def _power(x: Value, y: Value) -> Value:
    if y.ndim == 0 and y == 3:
        return x * x * x  # Cubes are common, and NumPy's general power is slow for a negative base.
    power = np.power(x, y)
    if x.dtype.kind == "f" and np.any(y == 0.5):
        # NumPy may take a square root, which differs from a power at -inf and -0.
        return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), power)
    return power


def _power_derivative(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Any:
    x, y = conj(x), conj(y)
    by_base = grad * y * raw.Pow(x, y - 1)
    if x.dtype.is_integer:
        return by_base, None
    has_log = raw.NotEqual(x, 0) if x.dtype.is_complex else x > 0
    return by_base, grad * conj(z) * raw.Log(raw.SelectV2(has_log, x, scalar(1, x)))


def _route(first: Tensor, grad: Tensor) -> Any:
    zero = scalar(0, grad)
    return raw.SelectV2(first, grad, zero), raw.SelectV2(first, zero, grad)


def _squared_difference(xp: Any, x: Any, y: Any) -> Any:
    difference = x - y
    return difference * (xp.conj(difference) if difference.dtype.kind == "c" else difference)


def _squared_difference_derivative(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Any:
    part = 2 * grad * (x - y)
    return part, -part


def _angle_derivative(grad: Tensor, y: Tensor, x: Tensor, z: Tensor) -> Any:
    scaled = grad / (raw.Square(x) + raw.Square(y))
    return x * scaled, -y * scaled


def _nonzero(x: Tensor) -> Tensor:
    return raw.Cast(raw.NotEqual(x, 0), DstT=x.dtype)


def _clip_derivative(grad: Tensor, x: Tensor, low: Tensor, high: Tensor, z: Tensor) -> Any:
    to_low, rest = _route(x < low, grad)
    to_high, to_x = _route(x > high, rest)
    return to_x, to_low, to_high


primitive("Add", BINARY, "addable", np.add, lambda g, x, y, z: (g, g))
primitive("AddV2", BINARY, "number", np.add, lambda g, x, y, z: (g, g))
primitive("Sub", BINARY, "number", np.subtract, lambda g, x, y, z: (g, -g))
primitive("Mul", BINARY, "number", np.multiply, lambda g, x, y, z: (g * conj(y), g * conj(x)))
primitive("RealDiv", BINARY, "number", _divide, _quotient_derivative("RealDiv"))
primitive("Div", BINARY, "number", _divide, _quotient_derivative("Div"))
primitive("TruncateDiv", BINARY, "number", _divide, differentiable=False)
primitive("FloorDiv", BINARY, "real", _floor_divide, differentiable=False)
primitive("FloorMod", BINARY, "real", _remainder(np.mod), lambda g, x, y, z: (g, g * -raw.FloorDiv(x, y)))
primitive("TruncateMod Mod", BINARY, "real", _remainder(np.fmod))
primitive("Pow", BINARY, "number", _power, _power_derivative)
primitive("Maximum", BINARY, "real", np.maximum, lambda g, x, y, z: _route(x >= y, g))
primitive("Minimum", BINARY, "real", np.minimum, lambda g, x, y, z: _route(x <= y, g))
primitive("Atan2", "y: T, x: T -> z: T", "floating", np.arctan2, _angle_derivative)
primitive("NextAfter", "x1: T, x2: T -> output: T", "floating = float32", np.nextafter, lambda g, x, y, z: (g, g * 0))

derived("SquaredDifference", BINARY, "number", _squared_difference, _squared_difference_derivative)
derived("DivNoNan", BINARY, "inexact", lambda xp, x, y: xp.where(y == 0, 0, x / y), _quotient_derivative("DivNoNan"))
derived(
    "MulNoNan",
    BINARY,
    "inexact",
    lambda xp, x, y: xp.where(y == 0, 0, x * y),
    lambda g, x, y, z: (raw.MulNoNan(g, y), raw.MulNoNan(x, g)),
)
derived(
    "Xlogy",
    BINARY,
    "inexact",
    lambda xp, x, y: xp.where(x == 0, 0, x * xp.log(y)),
    lambda g, x, y, z: (g * raw.Xlogy(_nonzero(x), y), g * raw.Xdivy(x, y)),
)
derived(
    "Xdivy",
    BINARY,
    "inexact",
    lambda xp, x, y: xp.where(x == 0, 0, x / y),
    lambda g, x, y, z: (g * raw.Xdivy(_nonzero(x), y), g * raw.Xdivy(-x, raw.Square(y))),
)
derived(
    "ClipByValue",
    "t: T, clip_value_min: T, clip_value_max: T -> output: T",
    "real",
    lambda xp, x, low, high: xp.maximum(xp.minimum(x, high), low),
    _clip_derivative,
)


@register
class AddN(Op):
    signature = "inputs: N*T -> sum: T"
    attrs = "T: number"
    takes_sparse_gradient = True

    def shape(self, op: Operation) -> Dims:
        return reduce(shapes.merge, (tensor.dims for tensor in op.inputs))

    def kernel(self, op: Operation, *values: Value) -> Value:
        if any(value.shape != values[0].shape for value in values):
            raise ValueError(f"All inputs must have one shape, but have {[value.shape for value in values]}")
        return reduce(np.add, values)

    def gradient(self, op: Operation, grad: Any) -> Any:
        return [grad] * len(op.inputs)


@register
class AccumulateNV2(AddN):
    attrs = "T: number; shape: shape"

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(super().shape(op), op.attrs["shape"])
