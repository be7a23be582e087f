"""What observations say about the mean of a normal distribution whose deviation is known."""

from __future__ import annotations

from typing import Any

from eddyflow.api.distributions.location_scale import Normal
from eddyflow.ops import cast, convert, raw


def normal_conjugates_known_scale_posterior(prior: Normal, scale: Any, s: Any, n: Any) -> Normal:
    """The distribution of the mean, after `n` observations with the sum `s` and the deviation `scale`."""
    if not isinstance(prior, Normal):
        raise TypeError(f"The prior must be a Normal, not {prior!r}")
    before, each = 1 / raw.Square(prior.scale), 1 / raw.Square(convert(scale, prior.dtype))
    precision = before + cast(n, prior.dtype) * each
    return Normal((prior.loc * before + convert(s, prior.dtype) * each) / precision, raw.Rsqrt(precision))


def normal_conjugates_known_scale_predictive(prior: Normal, scale: Any, s: Any, n: Any) -> Normal:
    """The distribution of the next observation, after `n` with the sum `s` and the deviation `scale`."""
    mean = normal_conjugates_known_scale_posterior(prior, scale, s, n)
    return Normal(mean.loc, raw.Sqrt(mean.variance() + raw.Square(convert(scale, prior.dtype))))
