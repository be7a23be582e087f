"""A continuous distribution, rounded to whole numbers."""

from __future__ import annotations

import math
from typing import Any

from eddyflow.api.distributions.base import NOT_REPARAMETERIZED, Distribution, checked
from eddyflow.graph import Tensor, TensorShape
from eddyflow.ops import convert, raw


class QuantizedDistribution(Distribution):
    """The distribution of `ceil(x)`, clipped to lie from `low` to `high`."""

    def __init__(
        self,
        distribution: Distribution,
        low: Any = None,
        high: Any = None,
        validate_args: bool = False,
        name: str = "QuantizedDistribution",
    ) -> None:
        self.distribution = distribution
        parents = distribution._graph_parents
        super().__init__(
            distribution.dtype, NOT_REPARAMETERIZED, validate_args, distribution.allow_nan_stats, None, parents, name
        )
        self.low, self.high = (None if edge is None else self._whole(convert(edge, self.dtype)) for edge in (low, high))
        if validate_args and self.low is not None and self.high is not None:
            self.low = checked(self.low, self.low < self.high, "low must be below high")

    def _whole(self, x: Tensor) -> Tensor:
        return checked(x, raw.Equal(x, raw.Floor(x)), "Expected whole numbers") if self.validate_args else x

    def _batch_shape(self) -> TensorShape:
        return self.distribution.batch_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self.distribution.batch_shape_tensor()

    def _event_shape(self) -> TensorShape:
        return self.distribution.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self.distribution.event_shape_tensor()

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        x = raw.Ceil(self.distribution.sample(n, seed))
        x = x if self.low is None else raw.Maximum(x, self.low)
        return x if self.high is None else raw.Minimum(x, self.high)

    def _clipped(self, method: str, y: Tensor, below: float, above: float) -> Tensor:
        result = getattr(self.distribution, method)(y)
        result = result if self.low is None else raw.SelectV2(y < self.low, below, result)
        return result if self.high is None else raw.SelectV2(y >= self.high, above, result)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._clipped("cdf", raw.Floor(y), 0, 1)

    def _log_cdf(self, y: Tensor) -> Tensor:
        return self._clipped("log_cdf", raw.Floor(y), -math.inf, 0)

    def _survival_function(self, y: Tensor) -> Tensor:
        """As in TensorFlow 1, this and its logarithm round a fractional `y` up."""
        return self._clipped("survival_function", raw.Ceil(y), 1, 0)

    def _log_survival_function(self, y: Tensor) -> Tensor:
        return self._clipped("log_survival_function", raw.Ceil(y), 0, -math.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        y = self._whole(y)
        left, right = self._log_cdf(y), self._log_survival_function(y)
        # The difference is taken in the nearer tail, where it keeps its digits.
        larger = raw.SelectV2(right < left, self._log_survival_function(y - 1), left)
        smaller = raw.SelectV2(right < left, right, self._log_cdf(y - 1))
        return larger + raw.Log(-raw.Expm1(raw.SelectV2(raw.IsInf(larger), -1, smaller - larger)))
