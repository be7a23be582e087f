"""Normal distributions of vectors."""

from __future__ import annotations

from typing import Any

from eddyflow.api.distributions.base import Parametric, RegisterKL
from eddyflow.api.distributions.bijectors import scale_operator
from eddyflow.api.distributions.location_scale import HALF_LOG_TWO_PI
from eddyflow.api.linear_algebra import linalg
from eddyflow.api.linear_algebra.linear_operators import LinearOperatorDiag
from eddyflow.api.numerical.random import random_normal
from eddyflow.graph import Tensor
from eddyflow.ops import cast, convert, raw, zeros_like
from eddyflow.ops.build import dtype_of


class MultivariateNormalLinearOperator(Parametric):
    """`loc + scale @ z` for a standard normal vector z."""

    _event_rank = 1

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        if scale is None:
            raise ValueError("Missing required `scale` parameter.")
        diagonal = scale.diag_part()
        self._center, _ = self._start(
            validate_args, allow_nan_stats, name, loc=zeros_like(diagonal) if loc is None else loc, scale=diagonal
        )
        self.loc, self.scale = None if loc is None else self._center, scale

    def _size(self) -> Tensor:
        return cast(self.event_shape_tensor()[0], self.dtype)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self.scale.matvec(random_normal(self._draws(n), dtype=self.dtype, seed=seed)) + self._center

    def _log_normalizer(self) -> Tensor:
        return self.scale.log_abs_determinant() + self._size() * HALF_LOG_TWO_PI

    def _squared_distance(self, x: Tensor) -> Tensor:
        return raw.Sum(raw.Square(self.scale.solvevec(x - self._center)), -1)

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * self._squared_distance(x) - self._log_normalizer()

    def _entropy(self) -> Tensor:
        return raw.BroadcastTo(self._log_normalizer() + 0.5 * self._size(), self.batch_shape_tensor())

    def _mean(self) -> Tensor:
        return self._spread(self._center)

    _mode = _mean

    def _covariance(self) -> Tensor:
        return self.scale.matmul(self.scale.to_dense(), adjoint_arg=True)

    def _stddev(self) -> Tensor:
        if isinstance(self.scale, LinearOperatorDiag):
            return abs(self.scale.diag)
        return raw.Sqrt(raw.Sum(raw.Square(self.scale.to_dense()), -1))


@RegisterKL(MultivariateNormalLinearOperator, MultivariateNormalLinearOperator)
def _between_normals(p: Any, q: Any, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    if isinstance(p.scale, LinearOperatorDiag) and isinstance(q.scale, LinearOperatorDiag):
        spread = raw.Sum(raw.Square(p.scale.diag / q.scale.diag), -1)
    else:
        spread = raw.Sum(raw.Square(q.scale.solve(p.scale.to_dense())), [-2, -1])
    volumes = q.scale.log_abs_determinant() - p.scale.log_abs_determinant()
    return volumes + 0.5 * (spread + q._squared_distance(p._center) - p._size())


def _scale(loc: Any, **parts: Any) -> Any:
    """The operator for a scale given in parts, of which the identity's need `loc` for their size."""
    like = None if loc is None else convert(loc, preferred_dtype=dtype_of(list(parts.values())))
    return scale_operator(like, **parts)


class MultivariateNormalDiag(MultivariateNormalLinearOperator):
    """A Gaussian over vectors with independent components, whose deviations are `scale_diag`."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        scale = _scale(loc, diag=scale_diag, multiplier=scale_identity_multiplier)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    """A MultivariateNormalDiag whose deviations are `softplus(scale_diag)`."""

    def __init__(
        self, loc: Any, scale_diag: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: Any = None
    ) -> None:
        super().__init__(loc, raw.Softplus(scale_diag), None, validate_args, allow_nan_stats, name)


class MultivariateNormalDiagPlusLowRank(MultivariateNormalLinearOperator):
    """A Gaussian over vectors whose scale matrix is a diagonal plus a term of low rank."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        scale_perturb_factor: Any = None,
        scale_perturb_diag: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        scale = _scale(
            loc,
            diag=scale_diag,
            multiplier=scale_identity_multiplier,
            factor=scale_perturb_factor,
            factor_diag=scale_perturb_diag,
        )
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalTriL(MultivariateNormalLinearOperator):
    """A Gaussian over vectors, given by its mean and the Cholesky factor of its covariance."""

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        super().__init__(loc, _scale(loc, tril=scale_tril), validate_args, allow_nan_stats, name)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    """A Gaussian over vectors, given by its mean and its covariance matrix."""

    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        tril = None if covariance_matrix is None else linalg.cholesky(convert(covariance_matrix, dtype_of(loc)))
        super().__init__(loc, tril, validate_args, allow_nan_stats, name)
