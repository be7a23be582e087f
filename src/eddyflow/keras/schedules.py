"""`tf.keras.optimizers.schedules`: the schedules of `tf.train`, as objects that are called on a step."""

from __future__ import annotations

import inspect
from typing import Any

import keras

from eddyflow.api.training import schedules


class LearningRateSchedule:
    """Subclasses define `__call__(step)` and `get_config`."""

    def __call__(self, step: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`.")

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} must define `get_config`.")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> LearningRateSchedule:
        return cls(**config)


def _schedule_class(name: str, function: Any) -> Any:
    step_name = "x" if function is schedules.piecewise_constant else "global_step"
    signature = inspect.Signature(
        [
            each.replace(name="initial_learning_rate") if each.name == "learning_rate" else each
            for each in inspect.signature(function).parameters.values()
            if each.name != step_name
        ]
    )

    class Schedule(LearningRateSchedule):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            given = signature.bind(*args, **kwargs)
            given.apply_defaults()
            vars(self).update(given.arguments)

        def __call__(self, step: Any) -> Any:
            settings = {key.replace("initial_learning", "learning"): value for key, value in self.get_config().items()}
            return function(**settings, **{step_name: step})

        def get_config(self) -> dict[str, Any]:
            return {key: getattr(self, key) for key in signature.parameters}

    Schedule.__name__ = Schedule.__qualname__ = name
    return Schedule


CLASSES = {
    name: _schedule_class(name, function)
    for name, function in {
        "CosineDecay": schedules.cosine_decay,
        "CosineDecayRestarts": schedules.cosine_decay_restarts,
        "ExponentialDecay": schedules.exponential_decay,
        "InverseTimeDecay": schedules.inverse_time_decay,
        "LinearCosineDecay": schedules.linear_cosine_decay,
        "NoisyLinearCosineDecay": schedules.noisy_linear_cosine_decay,
        "PiecewiseConstantDecay": schedules.piecewise_constant,
        "PolynomialDecay": schedules.polynomial_decay,
    }.items()
}
globals().update(CLASSES)


def serialize(learning_rate_schedule: LearningRateSchedule) -> dict[str, Any]:
    return keras.utils.serialize_keras_object(learning_rate_schedule)


def deserialize(config: dict[str, Any], custom_objects: Any = None) -> Any:
    return keras.utils.deserialize_keras_object(config, CLASSES, custom_objects, "schedule")
