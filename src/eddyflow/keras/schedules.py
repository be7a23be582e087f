"""`tf.keras.optimizers.schedules`: the schedules of `tf.train`, as objects that are called on a step."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from eddyflow.api.training import schedules
from eddyflow.graph import Tensor
from eddyflow.keras.serialization import Config, deserialize_keras_object, serialize_keras_object
from eddyflow.ops import cast, convert


class LearningRateSchedule:
    """Subclasses define `__call__(step)` and `get_config`."""

    def __call__(self, step: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`.")

    def get_config(self) -> Config:
        """The arguments that make this schedule again."""
        raise NotImplementedError(f"{type(self).__name__} must define `get_config`.")

    @classmethod
    def from_config(cls, config: Config) -> LearningRateSchedule:
        """The inverse of `get_config`."""
        return cls(**config)


class _Decay(LearningRateSchedule):
    """Keeps the arguments of a function of `tf.train` as attributes, and calls it with the step."""

    _function: Callable[..., Tensor]

    def _keep(self, initial_learning_rate: Any, *settings: Any) -> None:
        self.initial_learning_rate = initial_learning_rate
        vars(self).update(zip(self._setting_names(), settings, strict=True))

    def _setting_names(self) -> list[str]:
        return list(inspect.signature(type(self)._function).parameters)[2:]

    def __call__(self, step: Any) -> Tensor:
        settings = [getattr(self, name) for name in self._setting_names()]
        return type(self)._function(self.initial_learning_rate, step, *settings)

    def get_config(self) -> Config:
        return {name: getattr(self, name) for name in ("initial_learning_rate", *self._setting_names())}


class ExponentialDecay(_Decay):
    """The rate times `decay_rate` for every `decay_steps` steps."""

    _function = schedules.exponential_decay

    def __init__(
        self,
        initial_learning_rate: Any,
        decay_steps: Any,
        decay_rate: Any,
        staircase: bool = False,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, decay_steps, decay_rate, staircase, name)


class InverseTimeDecay(_Decay):
    """The rate over `1 + decay_rate * step / decay_steps`."""

    _function = schedules.inverse_time_decay

    def __init__(
        self,
        initial_learning_rate: Any,
        decay_steps: Any,
        decay_rate: Any,
        staircase: bool = False,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, decay_steps, decay_rate, staircase, name)


class PolynomialDecay(_Decay):
    """A rate that falls to `end_learning_rate` along a polynomial."""

    _function = schedules.polynomial_decay

    def __init__(
        self,
        initial_learning_rate: Any,
        decay_steps: Any,
        end_learning_rate: Any = 0.0001,
        power: Any = 1.0,
        cycle: bool = False,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, decay_steps, end_learning_rate, power, cycle, name)


class CosineDecay(_Decay):
    """A rate that falls along half a cosine wave, to the share `alpha`."""

    _function = schedules.cosine_decay

    def __init__(self, initial_learning_rate: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None) -> None:
        self._keep(initial_learning_rate, decay_steps, alpha, name)


class CosineDecayRestarts(_Decay):
    """`CosineDecay` that starts again, each time `t_mul` times as long and `m_mul` times as high."""

    _function = schedules.cosine_decay_restarts

    def __init__(
        self,
        initial_learning_rate: Any,
        first_decay_steps: Any,
        t_mul: Any = 2.0,
        m_mul: Any = 1.0,
        alpha: Any = 0.0,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, first_decay_steps, t_mul, m_mul, alpha, name)


class LinearCosineDecay(_Decay):
    """A falling line times a cosine wave."""

    _function = schedules.linear_cosine_decay

    def __init__(
        self,
        initial_learning_rate: Any,
        decay_steps: Any,
        num_periods: Any = 0.5,
        alpha: Any = 0.0,
        beta: Any = 0.001,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, decay_steps, num_periods, alpha, beta, name)


class NoisyLinearCosineDecay(_Decay):
    """`LinearCosineDecay` with normal noise that dies away."""

    _function = schedules.noisy_linear_cosine_decay

    def __init__(
        self,
        initial_learning_rate: Any,
        decay_steps: Any,
        initial_variance: Any = 1.0,
        variance_decay: Any = 0.55,
        num_periods: Any = 0.5,
        alpha: Any = 0.0,
        beta: Any = 0.001,
        name: str | None = None,
    ) -> None:
        self._keep(initial_learning_rate, decay_steps, initial_variance, variance_decay, num_periods, alpha, beta, name)


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` for the steps up to `boundaries[i]`, and the last value after those."""

    def __init__(self, boundaries: Any, values: Any, name: str | None = None) -> None:
        if len(boundaries) != len(values) - 1:
            raise ValueError("`values` needs exactly one entry more than `boundaries`.")
        self.boundaries, self.values, self.name = boundaries, values, name

    def __call__(self, step: Any) -> Tensor:
        step = convert(step)
        boundaries = [cast(boundary, step.dtype.base_dtype) for boundary in self.boundaries]
        return schedules.piecewise_constant(step, boundaries, self.values, self.name)

    def get_config(self) -> Config:
        return {"boundaries": self.boundaries, "values": self.values, "name": self.name}


def serialize(learning_rate_schedule: LearningRateSchedule) -> Config:
    """A schedule's class and configuration."""
    return serialize_keras_object(learning_rate_schedule)


def deserialize(config: Config, custom_objects: dict[str, Any] | None = None) -> LearningRateSchedule:
    """The inverse of `serialize`."""
    return deserialize_keras_object(config, globals(), custom_objects, "decay")
