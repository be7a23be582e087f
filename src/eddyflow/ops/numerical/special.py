"""Special functions. The error and gamma functions are formulas; the rest need SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from eddyflow.graph import Tensor, Value, errors
from eddyflow.ops.build import raw
from eddyflow.ops.numerical.elementwise.family import UNARY, derived, primitive

_ROOT_PI = math.sqrt(math.pi)
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]  # B2, B4, ...
_SHIFT = 10  # From here on, the asymptotic series of the gamma functions are exact in double precision.


def from_scipy(module: str, name: str) -> Callable[..., Value]:
    """SciPy's function, imported when it is first called."""

    def function(*arguments: Any, **options: Any) -> Value:
        try:
            library = import_module(f"scipy.{module}")
        except ImportError:
            raise errors.UnimplementedError.of("This op needs SciPy: pip install scipy") from None
        return getattr(library, name)(*arguments, **options)

    return function


def _polynomial(coefficients: list[float], x: Any) -> Any:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _scaled_erfc(z: float) -> float:
    """exp(z²) erfc(z), by its continued fraction where the factors would leave the range of a float."""
    if z < 2:
        return math.exp(z * z) * math.erfc(z)
    fraction = z
    for n in range(200, 0, -1):
        fraction = z + n / 2 / fraction
    return 1 / (_ROOT_PI * fraction)


@cache
def _tail_coefficients(degree: int) -> list[float]:
    """exp(z²) erfc(z) / t is smooth in t = 3 / (3 + z), so a polynomial in 2t - 1 fits it for all z >= 0."""
    from numpy.polynomial import chebyshev

    def smooth(points: Any) -> Any:
        return [_scaled_erfc(3 / t - 3) / t for t in (points + 1) / 2]

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, degree)).tolist()


def _tail(xp: Any, z: Any) -> Any:
    t = 3 / (3 + z)
    return t * _polynomial(_tail_coefficients(24 if z.dtype.itemsize == 8 else 10), 2 * t - 1) * xp.exp(-z * z)


def _erfc(xp: Any, x: Any) -> Any:
    tail = _tail(xp, xp.abs(x))
    return xp.where(x == 0, 1, xp.where(x < 0, 2 - tail, tail))


def _erf(xp: Any, x: Any) -> Any:
    terms = range(13 if x.dtype.itemsize == 8 else 6)
    taylor = [2 / _ROOT_PI * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    return xp.where(xp.abs(x) < 0.5, x * _polynomial(taylor, x * x), xp.sign(x) * (1 - _tail(xp, xp.abs(x))))


def _shifted(xp: Any, x: Any) -> tuple[Any, Any, Any]:
    """The argument reflected to be positive, whether that is small, and the same moved into the series' range."""
    positive = xp.where(x < 0, 1 - x, x)
    small = positive < _SHIFT
    return positive, small, xp.where(small, positive + _SHIFT, positive)


def _lgamma(xp: Any, x: Any) -> Any:
    positive, small, z = _shifted(xp, x)
    series = _polynomial([b / ((2 * n + 2) * (2 * n + 1)) for n, b in enumerate(_BERNOULLI)], 1 / (z * z)) / z
    skipped = math.prod((positive + n for n in range(1, _SHIFT)), start=positive)
    value = (z - 0.5) * xp.log(z) - z + 0.5 * math.log(2 * math.pi) + series - xp.where(small, xp.log(skipped), 0)
    value = xp.where(x < 0, math.log(math.pi) - xp.log(xp.abs(xp.sin(math.pi * (x - xp.rint(x))))) - value, value)
    return xp.where(xp.isinf(x), math.inf, xp.where((x == 1) | (x == 2), 0, value))


def _digamma(xp: Any, x: Any) -> Any:
    positive, small, z = _shifted(xp, x)
    series = _polynomial([b / (2 * n + 2) for n, b in enumerate(_BERNOULLI)], 1 / (z * z)) / (z * z)
    value = xp.log(z) - 0.5 / z - series - xp.where(small, sum(1 / (positive + n) for n in range(_SHIFT)), 0)
    angle = math.pi * (x - xp.rint(x))
    value = xp.where(x < 0, value - math.pi * xp.cos(angle) / xp.sin(angle), value)
    return xp.where((x <= 0) & ((angle == 0) | xp.isinf(x)), math.inf, value)


def _at_least(dtype: type, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`function`, computed with at least the precision of `dtype`."""
    return lambda xp, x: function(xp, x.astype(np.promote_types(x.dtype, dtype))).astype(x.dtype)


def _erf_derivative(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return grad * (2 / _ROOT_PI) * raw.Exp(-raw.Square(x))


derived("Erf", UNARY, "floating", _at_least(np.float32, _erf), _erf_derivative)
derived("Erfc", UNARY, "floating", _at_least(np.float32, _erfc), lambda g, x, y: _erf_derivative(-g, x, y))
derived("Lgamma", UNARY, "floating", _at_least(np.float64, _lgamma), lambda g, x, y: g * raw.Digamma(x))
derived("Digamma", UNARY, "floating", _at_least(np.float64, _digamma), lambda g, x, y: g * raw.Polygamma(1, x))

_lower_gamma, _upper_gamma = from_scipy("special", "gammainc"), from_scipy("special", "gammaincc")


def _igamma_by_shape(a: Value, x: Value) -> Value:
    """The derivative of Igamma by `a`: a five-point difference of the logarithm of whichever tail is smaller."""
    a, x = a.astype(np.float64), x.astype(np.float64)
    step, upper = 1e-3 * np.minimum(a, np.sqrt(a)), x > a
    tails: Any = [np.where(upper, _upper_gamma(a + n * step, x), _lower_gamma(a + n * step, x)) for n in range(-2, 3)]
    slope = (8 * np.log(tails[3] / tails[1]) - np.log(tails[4] / tails[0])) / (12 * step)
    return np.where(np.min(tails, 0) == 0, 0, np.where(upper, -slope, slope) * tails[2])


def _gamma_sample_by_shape(alpha: Value, sample: Value) -> Value:
    """How a sample moves with `alpha` while its quantile stays fixed."""
    a, x = alpha.astype(np.float64), sample.astype(np.float64)
    return np.where(x == 0, 0, -_igamma_by_shape(a, x) * np.exp(x + _lgamma(np, a) - (a - 1) * np.log(x)))


def _igamma_derivative(grad: Tensor, a: Tensor, x: Tensor, z: Tensor) -> Any:
    return grad * raw.IgammaGradA(a, x), grad * raw.Exp((a - 1) * raw.Log(x) - x - raw.Lgamma(a))


def _betainc_derivative(grad: Tensor, a: Tensor, b: Tensor, x: Tensor, z: Tensor) -> Any:
    log_beta = raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)
    return None, None, grad * raw.Exp((a - 1) * raw.Log(x) + (b - 1) * raw.Log1p(-x) - log_beta)


def _bessel_i1e_derivative(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    away = raw.Abs(x) > np.finfo(x.dtype.numpy).eps
    safe = raw.SelectV2(away, x, 1)
    return grad * raw.SelectV2(away, raw.BesselI0e(safe) - y * (raw.Sign(safe) + 1 / safe), 0.5)


_PAIR = "a: T, x: T -> z: T"
primitive("Igamma", _PAIR, "floating", _lower_gamma, _igamma_derivative)
primitive("Igammac", _PAIR, "floating", _upper_gamma, lambda g, a, x, z: _igamma_derivative(-g, a, x, z))
primitive("IgammaGradA", _PAIR, "floating", _igamma_by_shape)
primitive("RandomGammaGrad", "alpha: T, sample: T -> output: T", "floating", _gamma_sample_by_shape)
primitive(
    "Polygamma",
    _PAIR,
    "floating",
    from_scipy("special", "polygamma"),
    lambda g, a, x, z: (None, g * raw.Polygamma(a + 1, x)),
)
primitive(
    "Zeta",
    "x: T, q: T -> z: T",
    "floating",
    from_scipy("special", "zeta"),
    lambda g, x, q, z: (None, -g * x * raw.Zeta(x + 1, q)),
)
primitive("Betainc", "a: T, b: T, x: T -> z: T", "floating", from_scipy("special", "betainc"), _betainc_derivative)
primitive(
    "BesselI0e",
    UNARY,
    "floating",
    from_scipy("special", "i0e"),
    lambda g, x, y: g * (raw.BesselI1e(x) - raw.Sign(x) * y),
)
primitive("BesselI1e", UNARY, "floating", from_scipy("special", "i1e"), _bessel_i1e_derivative)
primitive(
    "Ndtri",
    UNARY,
    "floating",
    from_scipy("special", "ndtri"),
    lambda g, x, y: g * math.sqrt(2 * math.pi) * raw.Exp(0.5 * raw.Square(y)),
)
