"""The gamma distribution, and those that are built from its samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.api.distributions.base import Parametric, RegisterKL, salted
from eddyflow.api.distributions.location_scale import open_uniform
from eddyflow.api.linear_algebra import linalg
from eddyflow.api.numerical import special
from eddyflow.api.numerical.random import random_gamma
from eddyflow.graph import Tensor
from eddyflow.ops import convert, raw


class _ShapeAndRate(Parametric):
    _positive = ("concentration", "rate")

    def __init__(
        self, concentration: Any, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        self.concentration, self.rate = self._start(
            validate_args, allow_nan_stats, name, concentration=concentration, rate=rate
        )

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_normalizer(self) -> Tensor:
        return raw.Lgamma(self.concentration) - self.concentration * raw.Log(self.rate)

    def _checked(self, x: Tensor) -> Tensor:
        return self._supported(x, lambda x: x > 0)


class Gamma(_ShapeAndRate):
    """The distribution of positive numbers with density proportional to `x ** (concentration - 1) * exp(-rate * x)`."""

    def _log_prob(self, x: Tensor) -> Tensor:
        return raw.Xlogy(self.concentration - 1, self._checked(x)) - self.rate * x - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Igamma(self.concentration, self.rate * self._checked(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - raw.Log(self.rate) + raw.Lgamma(a) + (1 - a) * raw.Digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / raw.Square(self.rate)

    def _mode(self) -> Tensor:
        return self._defined_where(self.concentration > 1, (self.concentration - 1) / self.rate, "mode")


@RegisterKL(Gamma, Gamma)
def _between_gammas(p: Gamma, q: Gamma, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    mean_log = raw.Digamma(p.concentration) - raw.Log(p.rate)
    return (
        (p.concentration - q.concentration) * mean_log
        - (p.rate - q.rate) * p.mean()
        + q._log_normalizer()
        - p._log_normalizer()
    )


class Exponential(Gamma):
    """The distribution of positive numbers with density `rate * exp(-rate * x)`."""

    def __init__(self, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None) -> None:
        rate = convert(rate, name="rate")
        super().__init__(convert(1, rate.dtype), rate, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return -raw.Log(open_uniform(self._draws(n), self.dtype, seed)) / self.rate

    def _cdf(self, x: Tensor) -> Tensor:
        return -raw.Expm1(self._log_survival_function(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * self._checked(x)


class Chi2(Gamma):
    """The distribution of `df` standard normal draws, squared and added up."""

    def __init__(self, df: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None) -> None:
        self.df = convert(df, name="df")
        super().__init__(0.5 * self.df, 0.5, validate_args, allow_nan_stats, name)


class InverseGamma(_ShapeAndRate):
    """The distribution of the reciprocal of a Gamma draw."""

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return 1 / super()._sample_n(n, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return -(self.concentration + 1) * raw.Log(self._checked(x)) - self.rate / x - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Igammac(self.concentration, self.rate / self._checked(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a + raw.Log(self.rate) + raw.Lgamma(a) - (1 + a) * raw.Digamma(a)

    def _mean(self) -> Tensor:
        return self._defined_where(self.concentration > 1, self.rate / (self.concentration - 1), "mean")

    def _variance(self) -> Tensor:
        a = self.concentration
        return self._defined_where(a > 2, raw.Square(self.rate / (a - 1)) / (a - 2), "variance")

    def _mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)


class Beta(Parametric):
    """The distribution on (0, 1) with density proportional to `x ** (concentration1 - 1) * (1 - x) ** (concentration0 -
    1)`.
    """

    _positive = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self.concentration1, self.concentration0 = self._start(
            validate_args, allow_nan_stats, name, concentration1=concentration1, concentration0=concentration0
        )
        self.total_concentration = self.concentration1 + self.concentration0

    def _pair(self) -> Tensor:
        """The concentration of the Dirichlet distribution of (x, 1 - x)."""
        return raw.Pack([self._spread(self.concentration1), self._spread(self.concentration0)], axis=-1)

    def _checked(self, x: Tensor) -> Tensor:
        return self._supported(x, lambda x: (x > 0) & (x < 1))

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        ones = random_gamma([n], self._spread(self.concentration1), dtype=self.dtype, seed=seed)
        zeros = random_gamma([n], self._spread(self.concentration0), dtype=self.dtype, seed=salted(seed, "beta"))
        return ones / (ones + zeros)

    def _log_prob(self, x: Tensor) -> Tensor:
        return (
            raw.Xlogy(self.concentration1 - 1, self._checked(x))
            + (self.concentration0 - 1) * raw.Log1p(-x)
            - special.lbeta(self._pair())
        )

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Betainc(self.concentration1, self.concentration0, self._checked(x))

    def _entropy(self) -> Tensor:
        return Dirichlet(self._pair()).entropy()

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Tensor:
        return self._defined_where(
            (self.concentration1 > 1) & (self.concentration0 > 1),
            (self.concentration1 - 1) / (self.total_concentration - 2),
            "mode",
        )


@RegisterKL(Beta, Beta)
def _between_betas(p: Beta, q: Beta, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    return Dirichlet(p._pair()).kl_divergence(Dirichlet(q._pair()))


class Kumaraswamy(Parametric):
    """The distribution on (0, 1) whose cumulative function is `1 - (1 - x ** concentration1) ** concentration0`."""

    _positive = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = self._start(
            validate_args, allow_nan_stats, name, concentration1=concentration1, concentration0=concentration0
        )

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self._quantile(open_uniform(self._draws(n), self.dtype, seed))

    def _quantile(self, p: Tensor) -> Tensor:
        return (-raw.Expm1(raw.Log1p(-p) / self.concentration0)) ** (1 / self.concentration1)

    def _log_rest(self, x: Tensor) -> Tensor:
        return raw.Log1p(-(self._supported(x, lambda x: (x >= 0) & (x <= 1)) ** self.concentration1))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self.concentration0 * self._log_rest(x)

    def _cdf(self, x: Tensor) -> Tensor:
        return -raw.Expm1(self._log_survival_function(x))

    def _log_prob(self, x: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return raw.Log(a * b) + raw.Xlogy(a - 1, x) + (b - 1) * self._log_rest(x)

    def _entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = raw.Digamma(b + 1) + np.euler_gamma
        return 1 - 1 / b + (1 - 1 / a) * harmonic - raw.Log(a * b)

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, self.concentration0
        return b * raw.Exp(raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b))

    def _mean(self) -> Tensor:
        return self._moment(1)

    def _variance(self) -> Tensor:
        return self._moment(2) - raw.Square(self._moment(1))

    def _mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self._defined_where((a > 1) & (b > 1), ((a - 1) / (a * b - 1)) ** (1 / a), "mode")


def one_draw_covariance(probs: Tensor) -> Tensor:
    """The covariance of a one-hot vector that is drawn with the probabilities `probs`."""
    return linalg.diag(probs) - probs[..., None] * probs[..., None, :]


class Dirichlet(Parametric):
    """The distribution of probability vectors with density proportional to `prod(x ** (concentration - 1))`."""

    _positive = ("concentration",)
    _event_rank = 1

    def __init__(
        self, concentration: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        [self.concentration] = self._start(validate_args, allow_nan_stats, name, concentration=concentration)
        self.total_concentration = raw.Sum(self.concentration, -1)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        parts = random_gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return parts / raw.Sum(parts, -1, keep_dims=True)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._supported(x, lambda x: (x > 0) & (abs(raw.Sum(x, -1, keep_dims=True) - 1) < 1e-5))
        return raw.Sum(raw.Xlogy(self.concentration - 1, x), -1) - special.lbeta(self.concentration)

    def _mean_log(self) -> Tensor:
        return raw.Digamma(self.concentration) - raw.Digamma(self.total_concentration)[..., None]

    def _entropy(self) -> Tensor:
        return special.lbeta(self.concentration) - raw.Sum((self.concentration - 1) * self._mean_log(), -1)

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _covariance(self) -> Tensor:
        return one_draw_covariance(self._mean()) / (1 + self.total_concentration[..., None, None])

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        return self._defined_where(
            raw.All(excess > 0, -1, keep_dims=True), excess / raw.Sum(excess, -1, keep_dims=True), "mode"
        )


@RegisterKL(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    return (
        raw.Sum((p.concentration - q.concentration) * p._mean_log(), -1)
        + special.lbeta(q.concentration)
        - special.lbeta(p.concentration)
    )
