"""Special functions."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import convert, raw


def erfc(x: TensorInput, name: str | None = None) -> Tensor:
    """`1 - erf(x)`, elementwise, and accurate for large `x`."""
    return raw.Erfc(x, name=name)


def lgamma(x: TensorInput, name: str | None = None) -> Tensor:
    """The logarithm of the absolute value of the gamma function, elementwise."""
    return raw.Lgamma(x, name=name)


def digamma(x: TensorInput, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`, elementwise."""
    return raw.Digamma(x, name=name)


def bessel_i0e(x: TensorInput, name: str | None = None) -> Tensor:
    """`exp(-abs(x)) * bessel_i0(x)`, which does not overflow."""
    return raw.BesselI0e(x, name=name)


def bessel_i1e(x: TensorInput, name: str | None = None) -> Tensor:
    """`exp(-abs(x)) * bessel_i1(x)`, which does not overflow."""
    return raw.BesselI1e(x, name=name)


def ndtri(x: TensorInput, name: str | None = None) -> Tensor:
    """The quantile function of the standard normal. Its gradient is zero at 0 and 1, where it is infinite."""
    with name_scope(name, "ndtri", [x]) as scope:
        x = convert(x, name="p")
        at_end = raw.Equal(x, 0) | raw.Equal(x, 1)
        inner = raw.Ndtri(raw.SelectV2(at_end, 0.5, x))
        return raw.SelectV2(at_end, raw.StopGradient(raw.Ndtri(x)), inner, name=scope)


def igamma(a: TensorInput, x: TensorInput, name: str | None = None) -> Tensor:
    """The regularized lower incomplete gamma function, elementwise."""
    return raw.Igamma(a, x, name=name)


def igammac(a: TensorInput, x: TensorInput, name: str | None = None) -> Tensor:
    """The regularized upper incomplete gamma function, elementwise."""
    return raw.Igammac(a, x, name=name)


def polygamma(a: TensorInput, x: TensorInput, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma` at `x`, elementwise."""
    return raw.Polygamma(a, x, name=name)


def zeta(x: TensorInput, q: TensorInput, name: str | None = None) -> Tensor:
    """The Hurwitz zeta function, the sum of `(q + n) ** -x` over all `n` from zero, elementwise."""
    return raw.Zeta(x, q, name=name)


def betainc(a: TensorInput, b: TensorInput, x: TensorInput, name: str | None = None) -> Tensor:
    """The regularized incomplete beta function, elementwise."""
    return raw.Betainc(a, b, x, name=name)


def bessel_i0(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order zero, elementwise."""
    with name_scope(name, "bessel_i0", [x]):
        return raw.Exp(raw.Abs(x)) * bessel_i0e(x)


def bessel_i1(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order one, elementwise."""
    with name_scope(name, "bessel_i1", [x]):
        return raw.Exp(raw.Abs(x)) * bessel_i1e(x)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function along the last axis."""
    with name_scope(name, "lbeta", [x]):
        return raw.Sum(lgamma(x), -1) - lgamma(raw.Sum(x, -1))


def erfinv(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse of `erf`, elementwise."""
    with name_scope(name, "erfinv", [x]):
        return ndtri(0.5 * (convert(x) + 1)) / math.sqrt(2)


def ndtr(x: Any, name: str | None = None) -> Tensor:
    """The distribution function of the standard normal."""
    with name_scope(name, "ndtr", [x]):
        return 0.5 * erfc(convert(x) * -math.sqrt(0.5))


def log_ndtr(x: Any, series_order: int = 3, name: str | None = None) -> Tensor:
    """`log(ndtr(x))`, with an asymptotic series far to the left, where `ndtr` underflows."""
    with name_scope(name, "log_ndtr", [x]):
        x = convert(x)
        edge = -20 if x.dtype.base_dtype is dtypes.float64 else -10
        far = raw.Minimum(x, edge)  # Each piece sees only its own range, which keeps the gradient finite.
        series = sum(math.prod(range(2 * n - 1, 0, -2)) * (-1 / raw.Square(far)) ** n for n in range(series_order + 1))
        left = raw.Log(series / -far) - 0.5 * (raw.Square(far) + math.log(2 * math.pi))
        middle = raw.Log(ndtr(raw.Maximum(x, edge)))
        return raw.SelectV2(x > 0, raw.Log1p(-ndtr(-raw.Maximum(x, 0))), raw.SelectV2(x > edge, middle, left))
