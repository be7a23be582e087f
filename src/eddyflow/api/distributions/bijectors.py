"""Invertible maps that know how they change volume."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from eddyflow.api.distributions.authoring import maybe_get_static_value
from eddyflow.api.distributions.base import checked
from eddyflow.api.distributions.utilities import softplus_inverse
from eddyflow.api.linear_algebra import linalg
from eddyflow.api.linear_algebra.linear_operators import (
    LinearOperator,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorLowerTriangular,
)
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import softmax
from eddyflow.graph import Tensor, TensorShape, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like


class Bijector:
    """A subclass defines `_forward`, `_inverse` and the log determinant of at least one of them.

    Results are remembered, so that `inverse(forward(x))` is `x` itself, even where the map saturates.
    """

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        ranks = [rank for rank in (forward_min_event_ndims, inverse_min_event_ndims) if rank is not None]
        if not ranks:
            raise ValueError("A bijector needs `forward_min_event_ndims`, `inverse_min_event_ndims` or both.")
        self.forward_min_event_ndims, self.inverse_min_event_ndims = ranks[0], ranks[-1]
        self.graph_parents, self.is_constant_jacobian = graph_parents or [], is_constant_jacobian
        self.validate_args, self.dtype, self.name = validate_args, dtype, name or type(self).__name__.lower()
        self._known: dict[tuple[str, Tensor], Tensor] = {}

    def _mapped(self, direction: str, opposite: str, value: Any, name: str) -> Tensor:
        with name_scope(self.name, None, [value]), name_scope(name):
            value = convert(value, preferred_dtype=self.dtype)
            if (direction, value) in self._known:
                return self._known[direction, value]
            result = convert(getattr(self, direction)(value))
            if not value.is_live:  # A variable may have changed by the time that the inverse is used.
                self._known[opposite, result] = value
            return result

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        return self._mapped("_forward", "_inverse", x, name)

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        return self._mapped("_inverse", "_forward", y, name)

    def forward_log_det_jacobian(self, x: Any, event_ndims: Any, name: str = "forward_log_det_jacobian") -> Tensor:
        with name_scope(self.name, None, [x]), name_scope(name):
            x = convert(x, preferred_dtype=self.dtype)
            part = self._log_det("_forward", "_inverse", x)
            return _summed(part, x, self.forward_min_event_ndims, event_ndims)

    def inverse_log_det_jacobian(self, y: Any, event_ndims: Any, name: str = "inverse_log_det_jacobian") -> Tensor:
        with name_scope(self.name, None, [y]), name_scope(name):
            y = convert(y, preferred_dtype=self.dtype)
            part = self._log_det("_inverse", "_forward", y)
            return _summed(part, y, self.inverse_min_event_ndims, event_ndims)

    def _log_det(self, direction: str, opposite: str, value: Tensor) -> Any:
        """By the subclass's method for this direction, or else by that for the other."""
        with suppress(NotImplementedError):
            return getattr(self, f"{direction}_log_det_jacobian")(value)
        try:
            return -getattr(self, f"{opposite}_log_det_jacobian")(getattr(self, direction[1:])(value))
        except NotImplementedError as error:
            raise NotImplementedError(f"{direction[1:]}_log_det_jacobian not implemented: {error}") from None

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"forward not implemented by {type(self).__name__}")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"inverse not implemented by {type(self).__name__}")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no log determinant of its Jacobian")

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return -self._forward_log_det_jacobian(self.inverse(y))

    def _valid(self, x: Tensor, test: Callable[[Tensor], Tensor]) -> Tensor:
        """`x`, which must pass `test` if arguments are validated."""
        return checked(x, test(x), f"A value is out of range for the bijector {self.name}") if self.validate_args else x

    def forward_event_shape(self, input_shape: Any) -> TensorShape:
        return TensorShape(getattr(self, "_forward_event_shape", TensorShape)(TensorShape(input_shape)))

    def inverse_event_shape(self, output_shape: Any) -> TensorShape:
        return TensorShape(getattr(self, "_inverse_event_shape", TensorShape)(TensorShape(output_shape)))

    def forward_event_shape_tensor(self, input_shape: Any, name: str | None = None) -> Tensor:
        del name  # The result is often the input itself, with no op to name.
        return getattr(self, "_forward_event_shape_tensor", convert)(convert(input_shape))

    def inverse_event_shape_tensor(self, output_shape: Any, name: str | None = None) -> Tensor:
        del name  # The result is often the input itself, with no op to name.
        return getattr(self, "_inverse_event_shape_tensor", convert)(convert(output_shape))


def _summed(part: Any, x: Tensor, least: int, event_ndims: Any) -> Tensor:
    """A log determinant over events of rank `least`, summed to events of rank `event_ndims`."""
    part, rank = convert(part, x.dtype), maybe_get_static_value(event_ndims)
    if rank is None:
        rank = cast(event_ndims, dtypes.int32)
        rank = checked(rank, raw.Equal(raw.Rank(rank), 0) & (rank >= least), f"Expected scalar event_ndims >= {least}")
        sizes = raw.Shape(x)[raw.Rank(x) - rank : raw.Rank(x) - least]
        return raw.Sum(part + raw.Fill(sizes, convert(0, x.dtype)), raw.Range(least - rank, 0, 1))
    if np.ndim(rank) or rank < least:
        raise ValueError(f"event_ndims ({rank}) must be a scalar, and at least the bijector's own ({least})")
    if (rank := int(rank)) == least:
        return part
    extra = raw.Fill(shape_of(x)[-rank : -least or None], convert(0, x.dtype))
    return raw.Sum(part + extra, list(range(least - rank, 0)))


def _is_nonzero(x: Tensor) -> Tensor:
    return raw.NotEqual(x, 0)


class Inline(Bijector):
    """A bijector made of functions that the caller gives."""

    def __init__(
        self,
        forward_fn: Any = None,
        inverse_fn: Any = None,
        inverse_log_det_jacobian_fn: Any = None,
        forward_log_det_jacobian_fn: Any = None,
        forward_event_shape_fn: Any = None,
        forward_event_shape_tensor_fn: Any = None,
        inverse_event_shape_fn: Any = None,
        inverse_event_shape_tensor_fn: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str = "inline",
    ) -> None:
        given = {f"_{key[:-3]}": value for key, value in locals().items() if key.endswith("_fn") and value}
        super().__init__(
            None, is_constant_jacobian, validate_args, None, forward_min_event_ndims, inverse_min_event_ndims, name
        )
        self.__dict__.update(given)


class Identity(Bijector):
    """The map that changes nothing."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(None, True, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return convert(0, x.dtype)


class Exp(Bijector):
    """The elementwise map `exp(x)`, onto the positive numbers."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(None, False, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return raw.Exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return raw.Log(self._valid(y, lambda y: y > 0))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class Square(Bijector):
    """The elementwise map `x ** 2` of the numbers from zero up."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(None, False, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return raw.Square(self._valid(x, lambda x: x >= 0))

    def _inverse(self, y: Tensor) -> Tensor:
        return raw.Sqrt(self._valid(y, lambda y: y >= 0))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return raw.Log(2 * self._valid(x, lambda x: x >= 0))


class Sigmoid(Bijector):
    """The elementwise map `1 / (1 + exp(-x))`, onto the interval from 0 to 1."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(None, False, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return raw.Sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return raw.Log(y) - raw.Log1p(-y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -raw.Softplus(-x) - raw.Softplus(x)


class Softsign(Bijector):
    """The elementwise map `x / (1 + abs(x))`, onto the interval from -1 to 1."""

    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(None, False, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return x / (1 + abs(x))

    def _inverse(self, y: Tensor) -> Tensor:
        return y / (1 - abs(self._valid(y, lambda y: abs(y) < 1)))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -2 * raw.Log1p(abs(x))


class Softplus(Bijector):
    """The elementwise map `log(1 + exp(x))`, onto the positive numbers."""

    def __init__(self, hinge_softness: Any = None, validate_args: bool = False, name: str = "softplus") -> None:
        self.hinge_softness = hinge_softness
        self._width = 1 if hinge_softness is None else hinge_softness
        super().__init__(None, False, validate_args, forward_min_event_ndims=0, name=name)

    def _scaled(self, x: Tensor) -> Tensor:
        return x / self._valid(convert(self._width, x.dtype), _is_nonzero)

    def _forward(self, x: Tensor) -> Tensor:
        return raw.Softplus(self._scaled(x)) * self._width

    def _inverse(self, y: Tensor) -> Tensor:
        return softplus_inverse(self._scaled(y)) * self._width

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return -raw.Softplus(-self._scaled(x))


class AffineScalar(Bijector):
    """The elementwise map `scale * x + shift`."""

    def __init__(
        self, shift: Any = None, scale: Any = None, validate_args: bool = False, name: str = "affine_scalar"
    ) -> None:
        self.shift, self.scale = shift, scale
        super().__init__(None, True, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        x = x if self.scale is None else x * self._factor(x)
        return x if self.shift is None else x + self.shift

    def _inverse(self, y: Tensor) -> Tensor:
        y = y if self.shift is None else y - self.shift
        return y if self.scale is None else y / self._factor(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return raw.Log(abs(self._factor(x)))

    def _factor(self, like: Tensor) -> Tensor:
        return self._valid(convert(1 if self.scale is None else self.scale, like.dtype), _is_nonzero)


def scale_operator(
    like: Tensor | None,
    multiplier: Any = None,
    diag: Any = None,
    tril: Any = None,
    factor: Any = None,
    factor_diag: Any = None,
) -> LinearOperator:
    """`multiplier * I + diag(diag) + tril + factor diag(factor_diag) factor'`, for vectors such as `like`."""
    dtype = None if like is None else like.dtype
    tril, diag = (None if part is None else convert(part, dtype) for part in (tril, diag))
    if tril is not None:
        diag = linalg.diag_part(tril) + (0 if diag is None else diag)
    elif diag is None:
        if like is None:
            raise ValueError("Cannot tell the size of the scale from these arguments")
        diag = raw.Fill(shape_of(like)[-1:], convert(int(multiplier is None), dtype))
    if multiplier is not None:
        diag += convert(multiplier, diag.dtype)[..., None]
    scale: LinearOperator = LinearOperatorDiag(diag)
    if tril is not None:
        scale = LinearOperatorLowerTriangular(linalg.set_diag(tril, zeros_like(tril[..., 0])) + scale.to_dense())
    if factor is None:
        return scale
    factor = convert(factor, diag.dtype)
    weighted = factor if factor_diag is None else factor * convert(factor_diag, diag.dtype)[..., None, :]
    return LinearOperatorFullMatrix(scale.to_dense() + matmul(weighted, factor, transpose_b=True))


class AffineLinearOperator(Bijector):
    """The map `scale @ x + shift` of vectors, where `scale` is a LinearOperator."""

    def __init__(
        self, shift: Any = None, scale: Any = None, validate_args: bool = False, name: str = "affine_linear_operator"
    ) -> None:
        self.shift, self.scale = shift, scale
        super().__init__(None, True, validate_args, forward_min_event_ndims=1, name=name)

    def _operator(self, x: Tensor) -> LinearOperator:
        return self.scale or scale_operator(x)

    def _forward(self, x: Tensor) -> Tensor:
        return self._operator(x).matvec(x) + (0 if self.shift is None else self.shift)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._operator(y).solvevec(y if self.shift is None else y - self.shift)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._operator(x).log_abs_determinant()


class Affine(AffineLinearOperator):
    """The map `scale @ x + shift` of vectors, with the matrix given by its diagonal, triangular or low-rank parts."""

    def __init__(
        self,
        shift: Any = None,
        scale_identity_multiplier: Any = None,
        scale_diag: Any = None,
        scale_tril: Any = None,
        scale_perturb_factor: Any = None,
        scale_perturb_diag: Any = None,
        validate_args: bool = False,
        name: str = "affine",
    ) -> None:
        self._parts = scale_identity_multiplier, scale_diag, scale_tril, scale_perturb_factor, scale_perturb_diag
        sized = scale_diag is not None or scale_tril is not None
        super().__init__(
            shift, scale_operator(None, *self._parts) if sized else scale_identity_multiplier, validate_args, name
        )

    def _operator(self, x: Tensor) -> LinearOperator:
        return scale_operator(x, *self._parts)

    def _invertible(self, x: Tensor) -> Tensor:
        return self._valid(x, lambda x: raw.IsFinite(self._operator(x).log_abs_determinant()))

    def _forward(self, x: Tensor) -> Tensor:
        return super()._forward(self._invertible(x))

    def _inverse(self, y: Tensor) -> Tensor:
        return super()._inverse(self._invertible(y))


class Invert(Bijector):
    """Another bijector with its forward and inverse directions exchanged."""

    def __init__(self, bijector: Bijector, validate_args: bool = False, name: str | None = None) -> None:
        self.bijector = bijector
        super().__init__(
            bijector.graph_parents,
            bijector.is_constant_jacobian,
            validate_args,
            bijector.dtype,
            bijector.inverse_min_event_ndims,
            bijector.forward_min_event_ndims,
            name or f"invert_{bijector.name}",
        )
        for suffix in ("", "_event_shape", "_event_shape_tensor"):
            setattr(self, f"_forward{suffix}", getattr(bijector, f"inverse{suffix}"))
            setattr(self, f"_inverse{suffix}", getattr(bijector, f"forward{suffix}"))

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return self.bijector.forward_log_det_jacobian(y, self.inverse_min_event_ndims)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.bijector.inverse_log_det_jacobian(x, self.forward_min_event_ndims)


class Chain(Bijector):
    """The composition of `bijectors`, of which the last is applied first."""

    def __init__(self, bijectors: Any = None, validate_args: bool = False, name: str | None = None) -> None:
        self.bijectors = list(bijectors or [])
        least = gained = 0
        for each in reversed(self.bijectors):
            least = max(least, each.forward_min_event_ndims - gained)
            gained += each.inverse_min_event_ndims - each.forward_min_event_ndims
        super().__init__(
            None,
            all(each.is_constant_jacobian for each in self.bijectors),
            validate_args,
            None,
            least,
            least + gained,
            name,
        )
        for suffix in ("", "_event_shape", "_event_shape_tensor"):
            setattr(self, f"_forward{suffix}", _in_turn(self.bijectors[::-1], f"forward{suffix}"))
            setattr(self, f"_inverse{suffix}", _in_turn(self.bijectors, f"inverse{suffix}"))

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return _log_det_along(self.bijectors, y, self.inverse_min_event_ndims)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return _log_det_along([Invert(each) for each in reversed(self.bijectors)], x, self.forward_min_event_ndims)


def _in_turn(bijectors: list[Bijector], method: str) -> Callable[[Any], Any]:
    def composed(value: Any) -> Any:
        for each in bijectors:
            value = getattr(each, method)(value)
        return value

    return composed


def _log_det_along(bijectors: list[Any], y: Tensor, rank: int) -> Tensor:
    total = convert(0, y.dtype)
    for each in bijectors:
        total += each.inverse_log_det_jacobian(y, rank)
        y, rank = each.inverse(y), rank + each.forward_min_event_ndims - each.inverse_min_event_ndims
    return total


class Permute(Bijector):
    """The map that reorders the last axis by `permutation`."""

    def __init__(self, permutation: Any, validate_args: bool = False, name: str | None = None) -> None:
        self.permutation = convert(permutation, name="permutation")
        super().__init__(None, True, validate_args, forward_min_event_ndims=1, name=name)
        # InvertPermutation itself fails on anything but a permutation.
        self.permutation = self._valid(self.permutation, lambda order: raw.InvertPermutation(order) >= 0)

    def _forward(self, x: Tensor) -> Tensor:
        return raw.GatherV2(x, self.permutation, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return raw.GatherV2(y, raw.InvertPermutation(self.permutation), -1)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return convert(0, x.dtype)


class SoftmaxCentered(Bijector):
    """From vectors of n numbers to n + 1 probabilities."""

    def __init__(self, validate_args: bool = False, name: str = "softmax_centered") -> None:
        super().__init__(None, False, validate_args, forward_min_event_ndims=1, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(raw.ConcatV2([x, zeros_like(x[..., :1])], -1))

    def _inverse(self, y: Tensor) -> Tensor:
        y = self._valid(y, lambda y: (y > 0) & (abs(raw.Sum(y, -1, keep_dims=True) - 1) < 1e-5))
        return raw.Log(y[..., :-1]) - raw.Log(y[..., -1:])

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return -raw.Sum(raw.Log(y), -1)

    def _forward_event_shape(self, shape: TensorShape) -> TensorShape:
        return shape[:-1].concatenate(shape[-1] + 1)

    def _inverse_event_shape(self, shape: TensorShape) -> TensorShape:
        return shape[:-1].concatenate(shape[-1] - 1)

    def _forward_event_shape_tensor(self, shape: Tensor) -> Tensor:
        return raw.ConcatV2([shape[:-1], shape[-1:] + 1], 0)

    def _inverse_event_shape_tensor(self, shape: Tensor) -> Tensor:
        return raw.ConcatV2([shape[:-1], shape[-1:] - 1], 0)
