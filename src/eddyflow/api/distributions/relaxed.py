"""Continuous stand-ins for discrete choices, whose samples have gradients: Gumbel-softmax, or Concrete."""

from __future__ import annotations

from typing import Any

from eddyflow.api.distributions import bijectors
from eddyflow.api.distributions.base import Parametric
from eddyflow.api.distributions.compound import TransformedDistribution
from eddyflow.api.distributions.discrete import logits_and_probs
from eddyflow.api.distributions.location_scale import Logistic, open_uniform
from eddyflow.api.nn.activations import log_softmax
from eddyflow.graph import Tensor
from eddyflow.ops import cast, convert, raw, shape_of


class ExpRelaxedOneHotCategorical(Parametric):
    """The logarithm of a RelaxedOneHotCategorical, whose density does not underflow."""

    _positive = ("temperature",)
    _event_rank = 1

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        self.logits, self.probs = logits_and_probs(logits, probs, True, validate_args, dtype=dtype)
        self.temperature, self.event_size = convert(temperature, self.logits.dtype), shape_of(self.logits)[-1]
        _, self._column = self._start(
            validate_args, allow_nan_stats, name, logits=self.logits, temperature=self.temperature[..., None]
        )

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        gumbel = -raw.Log(-raw.Log(open_uniform(self._draws(n), self.dtype, seed)))
        return log_softmax((gumbel + self.logits) / self._column)

    def _log_prob(self, x: Tensor) -> Tensor:
        count = cast(self.event_size, self.dtype)
        return (
            raw.Lgamma(count)
            + (count - 1) * raw.Log(self.temperature)
            + raw.Sum(log_softmax(self.logits - x * self._column), -1)
        )


class RelaxedOneHotCategorical(TransformedDistribution):
    """The Gumbel-softmax distribution, whose draws near one-hot vectors as `temperature` falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedOneHotCategorical",
    ) -> None:
        base = ExpRelaxedOneHotCategorical(temperature, logits, probs, dtype, validate_args, allow_nan_stats)
        super().__init__(base, bijectors.Exp(), validate_args=validate_args, name=name)


class RelaxedBernoulli(TransformedDistribution):
    """A differentiable stand-in for a Bernoulli, whose draws near 0 and 1 as `temperature` falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        self.logits, self.probs = logits_and_probs(logits, probs, False, validate_args)
        self.temperature = convert(temperature, self.logits.dtype)
        base = Logistic(self.logits / self.temperature, 1 / self.temperature, validate_args, allow_nan_stats)
        super().__init__(base, bijectors.Sigmoid(), validate_args=validate_args, name=name)
