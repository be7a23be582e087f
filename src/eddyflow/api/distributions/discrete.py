"""Distributions over classes and counts."""

from __future__ import annotations

from typing import Any

from typing_extensions import override

from eddyflow.api.array.gathering import one_hot
from eddyflow.api.control_flow.checks import Assert
from eddyflow.api.distributions.base import NOT_REPARAMETERIZED, Parametric, RegisterKL, after, checked, joined, salted
from eddyflow.api.distributions.gamma import one_draw_covariance
from eddyflow.api.distributions.location_scale import open_uniform
from eddyflow.api.nn.activations import log_softmax, softmax
from eddyflow.api.numerical import special
from eddyflow.api.numerical.random import multinomial, random_gamma, random_poisson, random_uniform
from eddyflow.api.numerical.reductions import reduce_all, reduce_max
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of


def logits_and_probs(
    logits: Any = None,
    probs: Any = None,
    multidimensional: bool = False,
    validate_args: bool = False,
    name: str = "get_logits_and_probs",
    dtype: Any = None,
) -> tuple[Tensor, Tensor]:
    """Both forms, given either. If `multidimensional`, the last axis runs over classes."""
    if (logits is None) == (probs is None):
        raise ValueError("Give exactly one of `probs` and `logits`.")
    with name_scope(name, None, [logits, probs]):
        x = convert(probs if logits is None else logits, dtype, "probs" if logits is None else "logits")
        if not x.dtype.is_floating:
            raise TypeError(f"Logits and probabilities must be floating point, not {x.dtype.name}")
        if probs is None:
            return x, softmax(x) if multidimensional else raw.Sigmoid(x)
        if validate_args:
            bounded = abs(raw.Sum(x, -1, keep_dims=True) - 1) < 1e-5 if multidimensional else x <= 1
            x = after([Assert(reduce_all((x >= 0) & bounded), ["These are not probabilities:", x])], x)
        return raw.Log(x) if multidimensional else raw.Log(x) - raw.Log1p(-x), x


def _weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """`weights * logs`, where no weight on an impossible outcome gives zero."""
    return weights * raw.SelectV2(raw.Equal(weights, 0) & raw.IsInf(logs), 0, logs)


def _is_count(x: Tensor) -> Tensor:
    return (x >= 0) & raw.Equal(x, raw.Floor(x))


def _count(x: Tensor, validate_args: bool) -> Tensor:
    return checked(x, _is_count(x), "total_count must hold whole numbers from zero up") if validate_args else x


class Discrete(Parametric):
    _gradients = NOT_REPARAMETERIZED


class Deterministic(Discrete):
    """The distribution that always gives `loc`."""

    def __init__(
        self,
        loc: Any,
        atol: Any = None,
        rtol: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        [self.loc] = self._start(validate_args, allow_nan_stats, name, loc=loc)
        self.atol, self.rtol = (convert(0 if each is None else each, self.dtype) for each in (atol, rtol))
        if validate_args:
            self.atol, self.rtol = (checked(x, x >= 0, "A tolerance is negative") for x in (self.atol, self.rtol))
        self._slack = self.atol + self.rtol * abs(self.loc)

    @override
    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return raw.BroadcastTo(self.loc, self._draws(n))

    def _prob(self, x: Tensor) -> Tensor:
        return cast(abs(x - self.loc) <= self._slack, self.dtype)

    def _cdf(self, x: Tensor) -> Tensor:
        return cast(x >= self.loc - self._slack, self.dtype)

    def _mean(self) -> Tensor:
        return raw.Identity(self.loc)

    def _variance(self) -> Tensor:
        return raw.ZerosLike(self.loc)

    _mode, _entropy = _mean, _variance


class VectorDeterministic(Deterministic):
    """The distribution that always gives the vector `loc`."""

    _event_rank = 1

    def _prob(self, x: Tensor) -> Tensor:
        return raw.Min(super()._prob(x), -1)

    def _cdf(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _entropy(self) -> Tensor:
        return raw.ZerosLike(self.loc[..., 0])


class _Coin(Discrete):
    """Built on trials that succeed with the probability `probs`."""

    def _start_coin(
        self,
        logits: Any,
        probs: Any,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str,
        dtype: Any = None,
        **others: Any,
    ) -> list[Tensor]:
        self.logits, self.probs = logits_and_probs(logits, probs, False, validate_args)
        return self._start(validate_args, allow_nan_stats, name, dtype, logits=self.logits, **others)[1:]

    def _log_sequence(self, successes: Tensor, failures: Tensor) -> Tensor:
        return -_weighted(successes, raw.Softplus(-self.logits)) - _weighted(failures, raw.Softplus(self.logits))


class Bernoulli(_Coin):
    """One with the probability `probs`, or `sigmoid(logits)`, and otherwise zero."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self._start_coin(logits, probs, validate_args, allow_nan_stats, name, as_dtype(dtype))

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return cast(random_uniform(self._draws(n), dtype=self.probs.dtype, seed=seed) < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._supported(cast(x, self.logits.dtype), lambda x: _is_count(x) & (x <= 1))
        return self._log_sequence(x, 1 - x)

    def _entropy(self) -> Tensor:
        return -self._log_sequence(self.probs, raw.Sigmoid(-self.logits))

    def _mean(self) -> Tensor:
        return raw.Identity(self.probs)

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _between_bernoullis(p: Bernoulli, q: Bernoulli, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    return -q._log_sequence(p.probs, raw.Sigmoid(-p.logits)) - p.entropy()


class Binomial(_Coin):
    """The number of successes in `total_count` independent trials."""

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        [total] = self._start_coin(logits, probs, validate_args, allow_nan_stats, name, total=total_count)
        self.total_count = _count(total, validate_args)

    def _log_prob(self, x: Tensor) -> Tensor:
        rest = self.total_count - self._supported(x, lambda x: _is_count(x) & (x <= self.total_count))
        orders = raw.Lgamma(self.total_count + 1) - raw.Lgamma(x + 1) - raw.Lgamma(rest + 1)
        return self._log_sequence(x, rest) + orders

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.SelectV2(x >= self.total_count, 1, raw.Betainc(self.total_count - x, x + 1, 1 - self.probs))

    def _mean(self) -> Tensor:
        return self.total_count * self.probs

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self.probs)

    def _mode(self) -> Tensor:
        return raw.Floor((1 + self.total_count) * self.probs)


class NegativeBinomial(_Coin):
    """The number of successes before `total_count` failures."""

    _positive = ("total",)

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        [self.total_count] = self._start_coin(logits, probs, validate_args, allow_nan_stats, name, total=total_count)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        rate = random_gamma([n], self.total_count, raw.Exp(-self.logits), self.dtype, seed)
        return random_poisson(rate, [], self.dtype, salted(seed, "negative_binom"))

    def _log_prob(self, x: Tensor) -> Tensor:
        orders = raw.Lgamma(self.total_count + x) - raw.Lgamma(x + 1) - raw.Lgamma(self.total_count)
        return self._log_sequence(self._supported(x, _is_count), self.total_count) + orders

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Betainc(self.total_count, 1 + x, raw.Sigmoid(-self.logits))

    def _mean(self) -> Tensor:
        return self.total_count * raw.Exp(self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / raw.Sigmoid(-self.logits)

    def _mode(self) -> Tensor:
        return raw.Floor(raw.Maximum(self.total_count - 1, 0) * raw.Exp(self.logits))


class Geometric(_Coin):
    """The number of failures before the first success."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self._start_coin(logits, probs, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return raw.Floor(raw.Log(open_uniform(self._draws(n), self.dtype, seed)) / raw.Log1p(-self.probs))

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._log_sequence(convert(1, self.dtype), raw.Floor(self._supported(x, _is_count)))

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.SelectV2(x < 0, 0, -raw.Expm1((1 + raw.Floor(x)) * raw.Log1p(-self.probs)))

    def _entropy(self) -> Tensor:
        return -self._log_sequence(convert(1, self.dtype), self._mean())

    def _mean(self) -> Tensor:
        return raw.Exp(-self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / self.probs

    def _mode(self) -> Tensor:
        return raw.ZerosLike(self.probs)


class Poisson(Discrete):
    """The number of independent events in an interval where `rate` are expected."""

    _positive = ("rate",)

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Must specify exactly one of rate and log_rate.")
        rate = raw.Exp(log_rate) if rate is None else rate
        [self.rate] = self._start(validate_args, allow_nan_stats, name, rate=rate)
        self.log_rate = raw.Log(self.rate) if log_rate is None else convert(log_rate)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return random_poisson(self.rate, [n], self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._supported(x, _is_count) * self.log_rate - raw.Lgamma(1 + x) - self.rate

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Igammac(1 + self._supported(x, _is_count), self.rate)

    def _mean(self) -> Tensor:
        return raw.Identity(self.rate)

    _variance = _mean

    def _mode(self) -> Tensor:
        return raw.Floor(self.rate)


class _Classes(Discrete):
    """One choice among the classes on the last axis of `logits`."""

    _event_rank = 1

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self.logits, self.probs = logits_and_probs(logits, probs, True, validate_args)
        self._start(validate_args, allow_nan_stats, name, as_dtype(dtype), logits=self.logits)
        self.event_size = shape_of(self.logits)[-1]

    def _indices(self, n: Tensor, seed: int | None) -> Tensor:
        draws = multinomial(raw.Reshape(self.logits, [-1, self.event_size]), n, seed, output_dtype=dtypes.int32)
        return raw.Reshape(raw.Transpose(draws, [1, 0]), joined([n], self.batch_shape_tensor()))

    def _mean_log(self, weights: Tensor) -> Tensor:
        return raw.Sum(_weighted(weights, log_softmax(self.logits)), -1)

    def _entropy(self) -> Tensor:
        return -self._mean_log(self.probs)


@RegisterKL(_Classes, _Classes)
def _between_classes(p: _Classes, q: _Classes, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    weights, logs = softmax(p.logits), log_softmax(p.logits)
    return raw.Sum(weights * raw.SelectV2(weights > 0, logs - log_softmax(q.logits), 0), -1)


class Categorical(_Classes):
    """An index along the last axis of `probs` or `logits`, drawn with those probabilities."""

    def _event_shape(self) -> Any:
        return ()

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return cast(self._indices(n, seed), self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = cast(x, dtypes.int32)
        x = after([Assert(reduce_all((x >= 0) & (x < self.event_size)), ["A class is out of range:", x])], x)
        chosen = raw.Equal(x[..., None], raw.Range(0, self.event_size, 1))
        return raw.Sum(raw.SelectV2(chosen, log_softmax(self.logits), 0), -1)

    def _cdf(self, x: Tensor) -> Tensor:
        """As in TensorFlow 1, the probability of a class below `x`, which itself is left out."""
        below = raw.Range(0, self.event_size, 1) < cast(x, dtypes.int32)[..., None]
        return raw.Sum(raw.SelectV2(below, self.probs, 0), -1)

    def _mode(self) -> Tensor:
        return cast(raw.ArgMax(self.logits, -1), self.dtype)


class OneHotCategorical(_Classes):
    """A categorical distribution whose draws are one-hot vectors."""

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return one_hot(self._indices(n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = cast(x, self.logits.dtype)
        return self._mean_log(self._supported(x, lambda x: abs(raw.Sum(x, -1) - 1) < 1e-5))

    def _mode(self) -> Tensor:
        return one_hot(raw.ArgMax(self.logits, -1), self.event_size, dtype=self.dtype)

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Tensor:
        return one_draw_covariance(self.probs)


class _Counts(Discrete):
    """How often each class comes up in `total_count` draws."""

    _event_rank = 1

    def _start_counts(
        self, total_count: Any, validate_args: bool, allow_nan_stats: bool, name: str, **weights: Any
    ) -> Tensor:
        classes = convert(*weights.values())
        self.total_count = _count(convert(total_count, preferred_dtype=classes.dtype), validate_args)
        self._trials = self._per_member(self.total_count, classes)
        return self._start(validate_args, allow_nan_stats, name, **weights, total=self._trials[..., None])[0]

    def _per_member(self, total_count: Tensor, classes: Tensor) -> Tensor:
        """The number of draws, in a shape that broadcasts against the batch."""
        del classes  # Only a DirichletMultinomial reads its counts in two ways.
        return total_count

    def _counted(self, logits: Tensor, n: Any, seed: int | None) -> Tensor:
        """`n` vectors of counts for each row of `logits`, whose shape ends in that of the parameters."""
        most, classes = cast(reduce_max(self.total_count), dtypes.int32), shape_of(logits)[-1]
        draws = multinomial(raw.Reshape(logits, [-1, classes]), n * most, seed)
        draws = raw.Reshape(
            raw.Transpose(raw.Reshape(draws, [shape_of(draws)[0], n, most]), [1, 0, 2]),
            joined([n], shape_of(logits)[:-1], [most]),
        )
        used = raw.Range(0, most, 1) < cast(self._trials, dtypes.int32)[..., None]
        return raw.Sum(one_hot(raw.SelectV2(used, draws, -1), classes, dtype=self.dtype), -2)

    def _log_orders(self, x: Tensor) -> Tensor:
        x = self._supported(x, lambda x: _is_count(x) & raw.Equal(raw.Sum(x, -1), self.total_count)[..., None])
        return raw.Lgamma(self.total_count + 1) - raw.Sum(raw.Lgamma(x + 1), -1)

    def _shares(self) -> Tensor:
        raise NotImplementedError

    def _dispersion(self) -> Tensor:
        """The covariance relative to that of one draw."""
        return self._trials

    def _mean(self) -> Tensor:
        return self._trials[..., None] * self._shares()

    def _variance(self) -> Tensor:
        return self._dispersion()[..., None] * self._shares() * (1 - self._shares())

    def _covariance(self) -> Tensor:
        return self._dispersion()[..., None, None] * one_draw_covariance(self._shares())


class Multinomial(_Counts):
    """Counts by class of `total_count` independent categorical draws."""

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self.logits, self.probs = logits_and_probs(logits, probs, True, validate_args)
        self._start_counts(total_count, validate_args, allow_nan_stats, name, logits=self.logits)

    def _shares(self) -> Tensor:
        return self.probs

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self._counted(self._spread(self.logits), n, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return raw.Sum(_weighted(x, log_softmax(self.logits)), -1) + self._log_orders(x)


class DirichletMultinomial(_Counts):
    """Counts by class of `total_count` draws, whose probabilities are drawn from a Dirichlet."""

    _positive = ("concentration",)

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self.concentration = self._start_counts(
            total_count, validate_args, allow_nan_stats, name, concentration=concentration
        )
        self.total_concentration = raw.Sum(self.concentration, -1)

    def _per_member(self, total_count: Tensor, classes: Tensor) -> Tensor:
        """TensorFlow's statistics broadcast the counts against `concentration` itself, so they may come as a column."""
        if not total_count.rank or total_count.dims[-1] != 1:
            return total_count
        try:
            shapes.broadcast(total_count.dims, classes.dims)
        except ValueError:
            return total_count
        return total_count[..., 0]

    def _shares(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _dispersion(self) -> Tensor:
        return self._trials * (self._trials + self.total_concentration) / (1 + self.total_concentration)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        logits = raw.Log(random_gamma([n], self._spread(self.concentration), dtype=self.dtype, seed=seed))
        return self._counted(logits, 1, salted(seed, "dirichlet_multinomial"))[0]

    def _log_prob(self, x: Tensor) -> Tensor:
        return special.lbeta(self.concentration + x) - special.lbeta(self.concentration) + self._log_orders(x)
