"""Distributions that take any real numbers as parameters, and map them into the allowed range."""

from __future__ import annotations

from typing import Any

from eddyflow.api.distributions.gamma import Beta, Chi2, Exponential, Gamma, InverseGamma
from eddyflow.api.distributions.location_scale import Laplace, StudentT
from eddyflow.ops import raw


class BetaWithSoftplusConcentration(Beta):
    """A Beta distribution of the softplus of both concentrations."""

    def __init__(
        self,
        concentration1: Any,
        concentration0: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(
            raw.Softplus(concentration1), raw.Softplus(concentration0), validate_args, allow_nan_stats, name
        )


class GammaWithSoftplusConcentrationRate(Gamma):
    """A Gamma distribution of the softplus of both parameters."""

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(raw.Softplus(concentration), raw.Softplus(rate), validate_args, allow_nan_stats, name)


class InverseGammaWithSoftplusConcentrationRate(InverseGamma):
    """An InverseGamma distribution of the softplus of both parameters."""

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(raw.Softplus(concentration), raw.Softplus(rate), validate_args, allow_nan_stats, name)


class ExponentialWithSoftplusRate(Exponential):
    """An Exponential distribution whose rate is `softplus(rate)`."""

    def __init__(
        self, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str | None = None
    ) -> None:
        super().__init__(raw.Softplus(rate), validate_args, allow_nan_stats, name)


class Chi2WithAbsDf(Chi2):
    """A Chi2 distribution with `floor(abs(df))` degrees of freedom."""

    def __init__(
        self, df: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str | None = None
    ) -> None:
        super().__init__(raw.Floor(raw.Abs(df)), validate_args, allow_nan_stats, name)


class LaplaceWithSoftplusScale(Laplace):
    """A Laplace distribution whose scale is `softplus(scale)`."""

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str | None = None
    ) -> None:
        super().__init__(loc, raw.Softplus(scale), validate_args, allow_nan_stats, name)


class StudentTWithAbsDfSoftplusScale(StudentT):
    """A StudentT with `floor(abs(df))` degrees of freedom, whose scale is `softplus(scale)`."""

    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(raw.Floor(raw.Abs(df)), loc, raw.Softplus(scale), validate_args, allow_nan_stats, name)
