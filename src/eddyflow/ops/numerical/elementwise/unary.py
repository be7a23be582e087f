"""Functions of one tensor, and the fused ops that their gradients use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Tensor
from eddyflow.ops.build import raw, zeros_like
from eddyflow.ops.numerical.elementwise.family import UNARY, conj, derived, primitive

_FUSED = "y: T, dy: T -> z: T"


def _unless_unused(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """A zero gradient stays zero, even at a point where the derivative is infinite."""
    return lambda xp, y, dy: xp.where(dy == 0, 0, function(xp.conj(y) if y.dtype.kind == "c" else y, dy))


def _sinh(xp: Any, x: Any) -> Any:
    """By halves, so that it neither loses small values nor overflows early."""
    up, down = xp.expm1(0.5 * x), xp.expm1(-0.5 * x)
    return 0.5 * (up - down) * (xp.exp(0.5 * x) + xp.exp(-0.5 * x)) if x.dtype.kind == "f" else xp.sinh(x)


def _cosh(xp: Any, x: Any) -> Any:
    up, down = xp.exp(0.5 * x), xp.exp(-0.5 * x)
    return 0.5 * up * up + 0.5 * down * down


def _atanh(xp: Any, x: Any) -> Any:
    return 0.5 * (xp.log1p(x) - xp.log1p(-x))


def _round(xp: Any, x: Any) -> Any:
    return x if x.dtype.kind in "iu" else xp.rint(x)


def _one_minus_square(x: Tensor) -> Tensor:
    return 1 - raw.Square(conj(x))


def _sigmoid_second(grad: Tensor, y: Tensor, dy: Tensor, z: Tensor) -> Any:
    return grad * conj(dy * (1 - 2 * y)), raw.SigmoidGrad(conj(y), grad)


primitive("Neg", UNARY, "number", np.negative, lambda g, x, y: -g)
primitive("Abs", UNARY, "real", np.abs, lambda g, x, y: g * raw.Sign(x))
primitive("Sign", UNARY, "number", np.sign, lambda g, x, y: zeros_like(x))
primitive("Square", UNARY, "number", np.square, lambda g, x, y: g * (conj(x) * 2))
primitive("Sqrt", UNARY, "inexact", np.sqrt, lambda g, x, y: raw.SqrtGrad(y, g))
primitive("Exp", UNARY, "inexact", np.exp, lambda g, x, y: g * conj(y))
primitive("Expm1", UNARY, "inexact", np.expm1, lambda g, x, y: g * raw.Exp(conj(x)))
primitive("Log", UNARY, "inexact", np.log, lambda g, x, y: g / conj(x))
primitive("Log1p", UNARY, "inexact", np.log1p, lambda g, x, y: g / (1 + conj(x)))
primitive("Tanh", UNARY, "inexact", np.tanh, lambda g, x, y: raw.TanhGrad(conj(y), g))
primitive("Sin", UNARY, "inexact", np.sin, lambda g, x, y: g * raw.Cos(conj(x)))
primitive("Cos", UNARY, "inexact", np.cos, lambda g, x, y: -g * raw.Sin(conj(x)))
primitive("Asin", UNARY, "inexact", np.arcsin, lambda g, x, y: g * raw.Rsqrt(_one_minus_square(x)))
primitive("Acos", UNARY, "inexact", np.arccos, lambda g, x, y: -g * raw.Rsqrt(_one_minus_square(x)))
primitive("Atan", UNARY, "inexact", np.arctan, lambda g, x, y: g / (1 + raw.Square(conj(x))))
primitive("Asinh", UNARY, "inexact", np.arcsinh, lambda g, x, y: g / raw.Cosh(conj(y)))
primitive("Acosh", UNARY, "inexact", np.arccosh, lambda g, x, y: g / raw.Sinh(conj(y)))
primitive("Floor", UNARY, "floating", np.floor, differentiable=False)
primitive("Ceil", UNARY, "floating", np.ceil, differentiable=False)
primitive("Rint", UNARY, "floating", np.rint, differentiable=False)

derived("Round", UNARY, "number", _round, differentiable=False)
derived("Reciprocal Inv", UNARY, "inexact", lambda xp, x: 1 / x, lambda g, x, y: raw.ReciprocalGrad(y, g))
derived("Rsqrt", UNARY, "inexact", lambda xp, x: 1 / xp.sqrt(x), lambda g, x, y: raw.RsqrtGrad(y, g))
derived("Sigmoid", UNARY, "inexact", lambda xp, x: 1 / (1 + xp.exp(-x)), lambda g, x, y: raw.SigmoidGrad(conj(y), g))
derived("Tan", UNARY, "inexact", lambda xp, x: xp.sin(x) / xp.cos(x), lambda g, x, y: g * (1 + raw.Square(conj(y))))
derived("Sinh", UNARY, "inexact", _sinh, lambda g, x, y: g * raw.Cosh(conj(x)))
derived("Cosh", UNARY, "inexact", _cosh, lambda g, x, y: g * raw.Sinh(conj(x)))
derived("Atanh", UNARY, "inexact", _atanh, lambda g, x, y: g / _one_minus_square(x))

derived(
    "TanhGrad",
    _FUSED,
    "inexact",
    lambda xp, y, dy: dy * (1 - y * y),
    lambda g, y, dy, z: (g * conj(-2 * dy * y), raw.TanhGrad(conj(y), g)),
)
derived("SigmoidGrad", _FUSED, "inexact", lambda xp, y, dy: dy * y * (1 - y), _sigmoid_second)
derived(
    "SqrtGrad",
    _FUSED,
    "inexact",
    _unless_unused(lambda y, dy: 0.5 * dy / y),
    lambda g, y, dy, z: (-conj(g / y) * z, 0.5 * g / y),
)
derived(
    "RsqrtGrad",
    _FUSED,
    "inexact",
    _unless_unused(lambda y, dy: -0.5 * (dy * y) * (y * y)),
    lambda g, y, dy, z: (-1.5 * conj(g * y * y) * dy, raw.RsqrtGrad(conj(y), g)),
)
derived(
    "ReciprocalGrad InvGrad",
    _FUSED,
    "inexact",
    _unless_unused(lambda y, dy: -dy * y * y),
    lambda g, y, dy, z: (-2 * conj(g * y) * dy, raw.ReciprocalGrad(conj(y), g)),
)
