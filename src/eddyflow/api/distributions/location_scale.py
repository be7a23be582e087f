"""Distributions that shift and stretch one standard shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.api.control_flow.checks import assert_less
from eddyflow.api.distributions.base import Parametric, RegisterKL, after, salted
from eddyflow.api.distributions.utilities import log_cdf_laplace
from eddyflow.api.numerical import special
from eddyflow.api.numerical.random import random_gamma, random_normal, random_uniform
from eddyflow.graph import Tensor
from eddyflow.ops import raw

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def open_uniform(shape: Any, dtype: Any, seed: int | None) -> Tensor:
    """Uniform samples that are never zero, and so have a logarithm."""
    return random_uniform(shape, np.finfo(dtype.numpy).tiny, 1, dtype, seed)


class LocationScale(Parametric):
    """`loc + scale * z`, where a subclass describes the standard variable z, which is symmetric about zero."""

    _positive = ("scale",)
    _standard_entropy: Any
    _standard_stddev: Any

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        self.loc, self.scale = self._start(validate_args, allow_nan_stats, name, loc=loc, scale=scale)

    def _standard_sample(self, n: Tensor, seed: int | None) -> Tensor:
        return self._standard_quantile(open_uniform(self._draws(n), self.dtype, seed))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard_cdf(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return raw.Log(self._standard_cdf(z))

    def _standard_quantile(self, p: Tensor) -> Tensor:
        raise NotImplementedError

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self._standard_sample(n, seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._standard_log_prob(self._z(x)) - self._log_scale()

    def _log_scale(self) -> Tensor:
        return raw.Log(self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return self._standard_cdf(self._z(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(self._z(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._standard_cdf(-self._z(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(-self._z(x))

    def _quantile(self, p: Tensor) -> Tensor:
        return self._standard_quantile(p) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._spread(self._standard_entropy + self._log_scale())

    def _mean(self) -> Tensor:
        return self._spread(self.loc)

    def _mode(self) -> Tensor:
        return self._spread(self.loc)

    def _stddev(self) -> Tensor:
        return self._spread(self.scale * self._standard_stddev)


class Normal(LocationScale):
    """The Gaussian distribution with mean `loc` and standard deviation `scale`."""

    _standard_entropy, _standard_stddev = 0.5 + HALF_LOG_TWO_PI, 1

    def _standard_sample(self, n: Tensor, seed: int | None) -> Tensor:
        return random_normal(self._draws(n), dtype=self.dtype, seed=seed)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -0.5 * raw.Square(z) - HALF_LOG_TWO_PI

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return special.ndtr(z)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return special.log_ndtr(z)

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return special.ndtri(p)


class NormalWithSoftplusScale(Normal):
    """A Normal whose standard deviation is `softplus(scale)`."""

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        super().__init__(loc, raw.Softplus(scale), validate_args, allow_nan_stats, name)


@RegisterKL(Normal, Normal)
def _between_normals(a: Normal, b: Normal, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    ratio = raw.Square(a.scale / b.scale)
    return 0.5 * (raw.Square((a.loc - b.loc) / b.scale) + ratio - 1 - raw.Log(ratio))


class Laplace(LocationScale):
    """The distribution with density proportional to `exp(-abs(x - loc) / scale)`."""

    _standard_entropy, _standard_stddev = 1 + math.log(2), math.sqrt(2)

    def _standard_sample(self, n: Tensor, seed: int | None) -> Tensor:
        u = random_uniform(self._draws(n), np.finfo(self.dtype.numpy).epsneg - 1, 1, self.dtype, seed)
        return -raw.Sign(u) * raw.Log1p(-abs(u))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -abs(z) - math.log(2)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return raw.Exp(self._standard_log_cdf(z))

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return log_cdf_laplace(z)


class Logistic(LocationScale):
    """The distribution whose cumulative function is `sigmoid((x - loc) / scale)`."""

    _standard_entropy, _standard_stddev = 2, math.pi / math.sqrt(3)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z - 2 * raw.Softplus(-z)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return raw.Sigmoid(z)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return -raw.Softplus(-z)

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return raw.Log(p) - raw.Log1p(-p)


class Cauchy(LocationScale):
    """The distribution with density proportional to `1 / (1 + ((x - loc) / scale) ** 2)`."""

    _standard_entropy = math.log(4 * math.pi)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -raw.Log1p(raw.Square(z)) - math.log(math.pi)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return raw.Atan(z) / math.pi + 0.5

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return raw.Tan(math.pi * (p - 0.5))

    def _mean(self) -> Tensor:
        if not self.allow_nan_stats:
            raise ValueError("A Cauchy distribution has no mean and no deviation")
        return self._mode() * math.nan

    _stddev = _mean


class StudentT(LocationScale):
    """Student's t distribution with `df` degrees of freedom, stretched by `scale` and centred on `loc`."""

    _positive = ("df",)

    def __init__(
        self, df: Any, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        self.df, self.loc, self.scale = self._start(validate_args, allow_nan_stats, name, df=df, loc=loc, scale=scale)

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / abs(self.scale)

    def _log_scale(self) -> Tensor:
        return raw.Log(abs(self.scale))

    def _log_normalizer(self) -> Tensor:
        return 0.5 * raw.Log(math.pi * self.df) + raw.Lgamma(0.5 * self.df) - raw.Lgamma(0.5 * (self.df + 1))

    def _standard_sample(self, n: Tensor, seed: int | None) -> Tensor:
        normal = random_normal(self._draws(n), dtype=self.dtype, seed=seed)
        squares = random_gamma([n], 0.5 * self._spread(self.df), 0.5, self.dtype, salted(seed, "student_t"))
        return normal * raw.Rsqrt(squares / self.df)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -0.5 * (self.df + 1) * raw.Log1p(raw.Square(z) / self.df) - self._log_normalizer()

    def _standard_cdf(self, z: Tensor) -> Tensor:
        tail = 0.5 * raw.Betainc(0.5 * self.df, 0.5, self.df / (raw.Square(z) + self.df))
        return raw.SelectV2(z < 0, tail, 1 - tail)

    @property
    def _standard_entropy(self) -> Tensor:
        half = 0.5 * (self.df + 1)
        return self._log_normalizer() + half * (raw.Digamma(half) - raw.Digamma(0.5 * self.df))

    def _mean(self) -> Tensor:
        return self._defined_where(self.df > 1, self._mode(), "mean")

    def _stddev(self) -> Tensor:
        ratio = self.df / raw.SelectV2(self.df > 2, self.df - 2, 1)
        value = raw.SelectV2(self.df > 2, abs(self.scale) * raw.Sqrt(ratio), math.inf)
        return self._defined_where(self.df > 1, self._spread(value), "variance")


class HalfNormal(Parametric):
    """The distribution of the absolute value of a normal draw with mean zero and deviation `scale`."""

    _positive = ("scale",)

    def __init__(self, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None) -> None:
        [self.scale] = self._start(validate_args, allow_nan_stats, name, scale=scale)
        self._whole = Normal(0, self.scale)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return abs(self._whole.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return raw.SelectV2(x < 0, -math.inf, self._whole.log_prob(x) + math.log(2))

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Erf(raw.Maximum(x, 0) / self.scale / math.sqrt(2))

    def _quantile(self, p: Tensor) -> Tensor:
        return self._whole.quantile((1 + p) / 2)

    def _entropy(self) -> Tensor:
        return self._whole.entropy() - math.log(2)

    def _mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    def _mode(self) -> Tensor:
        return self._whole.mode()

    def _variance(self) -> Tensor:
        return raw.Square(self.scale) * (1 - 2 / math.pi)


class Uniform(Parametric):
    """The distribution with equal density from `low` up to `high`."""

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        low, self.high = self._start(validate_args, allow_nan_stats, name, low=low, high=high)
        self.low = after([assert_less(low, self.high)], low) if validate_args else low

    def range(self, name: str = "range") -> Tensor:
        with self._name_scope(name):
            return self.high - self.low

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self.low + self.range() * random_uniform(self._draws(n), dtype=self.dtype, seed=seed)

    def _prob(self, x: Tensor) -> Tensor:
        return raw.SelectV2(raw.IsNan(x), x, raw.SelectV2((x < self.low) | (x >= self.high), 0, 1 / self.range()))

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.SelectV2(x >= self.high, 1, raw.SelectV2(x < self.low, 0, (x - self.low) / self.range()))

    def _entropy(self) -> Tensor:
        return raw.Log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / math.sqrt(12)
