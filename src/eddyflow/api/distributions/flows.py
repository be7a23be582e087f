"""Normalizing flows: bijectors whose shift and scale come from a network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.distributions.bijectors import Bijector
from eddyflow.api.layers.core import dense
from eddyflow.api.state.initializers import GlorotNormal
from eddyflow.api.state.templates import make_template
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import raw, shape_of, zeros_like


class _ShiftAndScale(Bijector):
    def __init__(
        self, function: Callable[..., Any], is_constant_jacobian: bool, validate_args: bool, name: str
    ) -> None:
        self._function = function
        super().__init__(None, is_constant_jacobian, validate_args, forward_min_event_ndims=1, name=name)

    def _terms(self, like: Tensor, *arguments: Any) -> list[Tensor]:
        """The shift and the logarithm of the scale, either of which the network may leave out."""
        return [zeros_like(like) if term is None else term for term in self._function(*arguments)]


class RealNVP(_ShiftAndScale):
    """Shifts and scales the rest of a vector by a function of its first `num_masked` entries."""

    def __init__(
        self,
        num_masked: int,
        shift_and_log_scale_fn: Callable[..., Any],
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        if num_masked <= 0:
            raise ValueError("num_masked must be a positive integer.")
        self._count = num_masked
        super().__init__(shift_and_log_scale_fn, is_constant_jacobian, validate_args, name or "real_nvp")

    def _parts(self, x: Tensor) -> list[Tensor]:
        kept, rest = x[..., : self._count], x[..., self._count :]
        return [kept, rest, *self._terms(rest, kept, rest.shape.dimension(-1).value)]

    def _forward(self, x: Tensor) -> Tensor:
        kept, rest, shift, log_scale = self._parts(x)
        return raw.ConcatV2([kept, rest * raw.Exp(log_scale) + shift], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        kept, rest, shift, log_scale = self._parts(y)
        return raw.ConcatV2([kept, (rest - shift) * raw.Exp(-log_scale)], -1)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return raw.Sum(self._parts(x)[3], -1)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return -self._forward_log_det_jacobian(y)  # It depends only on the entries that both sides share.


class MaskedAutoregressiveFlow(_ShiftAndScale):
    """Each output's shift and scale depend on the outputs before it, so `forward` takes one pass per entry."""

    def __init__(
        self,
        shift_and_log_scale_fn: Callable[..., Any],
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        unroll_loop: bool = False,
        name: str | None = None,
    ) -> None:
        del unroll_loop  # A loop gives the same values as its unrolled steps.
        super().__init__(
            shift_and_log_scale_fn, is_constant_jacobian, validate_args, name or "masked_autoregressive_flow"
        )

    def _forward(self, x: Tensor) -> Tensor:
        def refine(done: Tensor, y: Tensor) -> Any:
            shift, log_scale = self._terms(y, y)
            return done + 1, x * raw.Exp(log_scale) + shift

        return while_loop(lambda done, _y: done < shape_of(x)[-1], refine, (0, zeros_like(x)))[1]

    def _inverse(self, y: Tensor) -> Tensor:
        shift, log_scale = self._terms(y, y)
        return (y - shift) * raw.Exp(-log_scale)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return -raw.Sum(self._terms(y, y)[1], -1)


def masked_dense(
    inputs: Any,
    units: int,
    num_blocks: Any = None,
    exclusive: bool = False,
    kernel_initializer: Any = None,
    reuse: Any = None,
    name: str | None = None,
    **options: Any,
) -> Tensor:
    """A dense layer in which each block of outputs sees only earlier blocks of inputs, and its own unless `exclusive`.

    As in TensorFlow, the initializer and a constraint apply the mask.
    """
    depth = _depth(inputs)
    rows, columns = (np.arange(size) // max(size // num_blocks, 1) for size in (depth, units))
    mask = (rows[:, None] < columns + (not exclusive)) & (rows[:, None] < num_blocks)
    initializer = kernel_initializer or GlorotNormal()

    def masked(kernel: Tensor) -> Tensor:
        return kernel * mask.astype(kernel.dtype.numpy)

    with name_scope(name, "masked_dense", [inputs]):
        return dense(
            inputs,
            units,
            kernel_initializer=lambda *args, **kwargs: masked(initializer(*args, **kwargs)),
            kernel_constraint=masked,
            name=name,
            reuse=reuse,
            **options,
        )


def _depth(x: Tensor) -> int:
    if (depth := x.shape.with_rank_at_least(1).dimension(-1).value) is None:
        raise NotImplementedError("The last size of the input must be static")
    return depth


def masked_autoregressive_default_template(
    hidden_layers: Any,
    shift_only: bool = False,
    activation: Any = raw.Relu,
    log_scale_min_clip: float = -5.0,
    log_scale_max_clip: float = 3.0,
    log_scale_clip_gradient: bool = False,
    name: str | None = None,
    **options: Any,
) -> Callable[..., Any]:
    """A network of masked dense layers that gives an autoregressive flow its shift and log scale."""

    def network(y: Tensor) -> Any:
        depth, x = _depth(y), y[None] if y.rank == 1 else y
        for position, units in enumerate(hidden_layers):
            x = masked_dense(x, units, depth, exclusive=position == 0, activation=activation, **options)
        x = masked_dense(x, depth if shift_only else 2 * depth, depth, **options)
        x = x[0] if y.rank == 1 else x
        if shift_only:
            return x, None
        shift, log_scale = x[..., 0::2], x[..., 1::2]
        clipped = raw.ClipByValue(log_scale, log_scale_min_clip, log_scale_max_clip)
        return shift, clipped if log_scale_clip_gradient else log_scale + raw.StopGradient(clipped - log_scale)

    return make_template(name or "masked_autoregressive_default_template", network)


def real_nvp_default_template(
    hidden_layers: Any, shift_only: bool = False, activation: Any = raw.Relu, name: str | None = None, **options: Any
) -> Callable[..., Any]:
    """A network of dense layers that gives a RealNVP coupling its shift and log scale."""
    del name  # In TensorFlow too, the variables do not take this name.

    def network(x: Tensor, output_units: int) -> Any:
        for units in hidden_layers:
            x = dense(x, units, activation, **options)
        x = dense(x, output_units if shift_only else 2 * output_units, **options)
        return (x, None) if shift_only else (x[..., :output_units], x[..., output_units:])

    return make_template("real_nvp_default_template", network)
