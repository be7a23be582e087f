"""Learning rates that change with the global step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eddyflow.api.numerical import random
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw


@contextmanager
def _schedule(name: str | None, default: str, rate: Any, step: Any, *settings: Any) -> Iterator[tuple[Any, ...]]:
    """Gives the scope, and then the arguments as tensors of the rate's dtype."""
    if step is None:
        raise ValueError(f"global_step is required for {default}.")
    with name_scope(name, default, [rate, step, *settings]) as scope:
        rate = convert(rate, name="learning_rate")
        yield scope, rate, *(cast(value, rate.dtype) for value in (step, *settings))


def _periods(step: Tensor, decay_steps: Tensor, staircase: bool) -> Tensor:
    return raw.Floor(step / decay_steps) if staircase else step / decay_steps


def _half_cosine(fraction: Tensor, periods: Any = 0.5) -> Tensor:
    return 0.5 * (1.0 + raw.Cos(2.0 * math.pi * periods * fraction))


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate * decay_rate ** t`, where `t` is `global_step / decay_steps`.

    With `staircase`, `t` is rounded down.
    """
    with _schedule(name, "ExponentialDecay", learning_rate, global_step, decay_steps, decay_rate) as given:
        scope, rate, step, steps, decay = given
        return raw.Mul(rate, decay ** _periods(step, steps, staircase), name=scope)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate * exp(-decay_rate * t)`, where `t` is `global_step / decay_steps`.

    With `staircase`, `t` is rounded down.
    """
    with _schedule(name, "NaturalExpDecay", learning_rate, global_step, decay_steps, decay_rate) as given:
        scope, rate, step, steps, decay = given
        return raw.Mul(rate, raw.Exp(-decay * _periods(step, steps, staircase)), name=scope)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate / (1 + decay_rate * t)`, where `t` is `global_step / decay_steps`.

    With `staircase`, `t` is rounded down.
    """
    with _schedule(name, "InverseTimeDecay", learning_rate, global_step, decay_steps, decay_rate) as given:
        scope, rate, step, steps, decay = given
        return raw.RealDiv(rate, 1.0 + decay * _periods(step, steps, staircase), name=scope)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """A rate that falls to `end_learning_rate` over `decay_steps`, as a power of the share of steps left."""
    with _schedule(name, "PolynomialDecay", learning_rate, global_step, decay_steps, end_learning_rate, power) as given:
        scope, rate, step, steps, end, power = given
        if cycle:
            steps *= raw.Maximum(raw.Ceil(step / steps), 1.0)
        return raw.Add((rate - end) * (1.0 - raw.Minimum(step, steps) / steps) ** power, end, name=scope)


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None
) -> Tensor:
    """A rate that falls along half a cosine to `alpha` times its start over `decay_steps`."""
    with _schedule(name, "CosineDecay", learning_rate, global_step, decay_steps, alpha) as given:
        scope, rate, step, steps, alpha = given
        return raw.Mul(rate, (1 - alpha) * _half_cosine(raw.Minimum(step, steps) / steps) + alpha, name=scope)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """A cosine decay that starts over, each time `t_mul` times as long and `m_mul` times as high."""
    with _schedule(name, "SGDRDecay", learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha) as given:
        scope, rate, step, steps, growth, shrink, alpha = given
        elapsed, even = step / steps, raw.Equal(growth, 1.0)
        # Periods that grow by a constant factor add up to a geometric series.
        grown = raw.Floor(raw.Log(1.0 - elapsed * (1.0 - growth)) / raw.Log(growth))
        restarts = raw.Select(even, raw.Floor(elapsed), grown)
        start = raw.Select(even, restarts, (1.0 - growth**restarts) / (1.0 - growth))
        height = shrink**restarts * _half_cosine((elapsed - start) / growth**restarts)
        return raw.Mul(rate, (1 - alpha) * height + alpha, name=scope)


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """A rate that falls as the product of a straight line and a cosine over `decay_steps`."""
    settings = (decay_steps, num_periods, alpha, beta)
    with _schedule(name, "LinearCosineDecay", learning_rate, global_step, *settings) as given:
        scope, rate, step, steps, periods, alpha, beta = given
        done = raw.Minimum(step, steps) / steps
        return raw.Mul(rate, (alpha + (1.0 - done)) * _half_cosine(done, periods) + beta, name=scope)


def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """`linear_cosine_decay` with fading normal noise added to its straight line."""
    settings = (decay_steps, initial_variance, variance_decay, alpha)
    with _schedule(name, "NoisyLinearCosineDecay", learning_rate, global_step, *settings) as given:
        scope, rate, step, steps, variance, decay, alpha = given
        spread = raw.Sqrt(variance / (1.0 + raw.Minimum(step, steps)) ** decay)
        noise = random.random_normal([], stddev=spread, dtype=rate.dtype.base_dtype)
        return linear_cosine_decay(rate, step, steps, num_periods, alpha + noise, beta, name=scope)


def piecewise_constant(x: Any, boundaries: Any, values: Any, name: str | None = None) -> Tensor:
    """`values[0]` up to and including `boundaries[0]`, then `values[1]` up to `boundaries[1]`, and so on."""
    if len(boundaries) != len(values) - 1:
        raise ValueError("`values` needs exactly one entry more than `boundaries`.")
    with name_scope(name, "PiecewiseConstant", [x, boundaries, values]) as scope:
        x, limits, choices = convert(x), [convert(each) for each in boundaries], [convert(each) for each in values]
        if len({choice.dtype.base_dtype for choice in choices}) > 1:
            raise ValueError(f"Values must all have the same dtype, not {[choice.dtype.name for choice in choices]}.")
        result = choices[-1]
        for limit, choice in reversed(list(zip(limits, choices))):
            if (limit.dtype, x.dtype.base_dtype) == (dtypes.int32, dtypes.int64):
                limit = cast(limit, dtypes.int64)
            if limit.dtype.base_dtype is not x.dtype.base_dtype:
                raise ValueError(
                    f"`x` is {x.dtype.name}, but a boundary is {limit.dtype.name}. Their dtypes have to agree."
                )
            result = raw.Select(x <= limit, choice, result)
        return raw.Identity(result, name=scope)
