"""`tf.keras.optimizers`: Keras's, with tf.keras's argument names and defaults, and `apply_gradients`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import keras
from keras.optimizers import Optimizer, serialize  # noqa: F401

import eddyflow.v1 as tf
from eddyflow.api.additions import run_after

# Arguments of tf.keras that Keras lacks. Saved configurations give them, with these harmless values.
_NEUTRAL = {"momentum": 0.0, "centered": False}


def _untrained(create: Callable[..., Any], **options: Any) -> Any:
    return create(**{**options, "trainable": False})


class _Adapted(Optimizer):
    _given: Any = None

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    learning_rate = property(lambda self: self.lr)

    def get_gradients(self, loss: Any, params: Any) -> Any:
        return self._given or super().get_gradients(loss, params)

    def apply_gradients(self, grads_and_vars: Any, name: str | None = None) -> Any:
        pairs = [pair for pair in grads_and_vars if pair[0] is not None]
        if not pairs:
            raise ValueError("No variable has a gradient.")
        self._given = [tf.convert_to_tensor(grad) for grad, _ in pairs]
        try:
            return self.minimize(None, [variable for _, variable in pairs], name)
        finally:
            self._given = None

    def minimize(self, loss: Any, var_list: Any, name: str | None = None) -> Any:
        updates = self.get_updates(loss() if callable(loss) else loss, var_list() if callable(var_list) else var_list)
        return tf.group(*updates, name=name)

    def variables(self) -> list[Any]:
        return self.weights


def _adapt(kind: Any, default_rate: float) -> Any:
    accepted = inspect.signature(kind).parameters

    def __init__(self: Any, learning_rate: Any = default_rate, *args: Any, **kwargs: Any) -> None:
        kwargs = {key: value for key, value in kwargs.items() if key in accepted or _NEUTRAL.get(key, self) != value}
        if tf.is_tensor(rate := kwargs.pop("lr", learning_rate)) or callable(rate):
            given, rate = rate() if callable(rate) else rate, 0.0
        else:
            given = None
        with tf.variable_creator_scope(_untrained):
            kind.__init__(self, rate, *args, **kwargs)
        self.lr = self.lr if given is None else given

    def get_updates(self: Any, loss: Any, params: Any) -> Any:
        with tf.variable_creator_scope(_untrained):
            updates = kind.get_updates(self, loss=loss, params=params)
        count, *others = updates = [tf.assign(*update) if isinstance(update, tuple) else update for update in updates]
        for update in others:  # Keras builds `iterations += 1` first, but tf.keras's formulas see the old count.
            run_after(count, update)
        return updates

    return type(
        kind.__name__, (kind, _Adapted), {"__init__": __init__, "get_updates": get_updates, "__module__": __name__}
    )


SGD = _adapt(keras.optimizers.SGD, 0.01)
Adadelta, Adam, Adamax, Nadam, RMSprop = (
    _adapt(getattr(keras.optimizers, name), 0.001) for name in ("Adadelta", "Adam", "Adamax", "Nadam", "RMSprop")
)


class Adagrad(_adapt(keras.optimizers.Adagrad, 0.001)):  # type: ignore[misc]
    def __init__(
        self, learning_rate: Any = 0.001, initial_accumulator_value: float = 0.1, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.initial_accumulator_value = initial_accumulator_value

    def get_updates(self, loss: Any, params: Any) -> Any:
        def started_higher(create: Callable[..., Any], initial_value: Any, **options: Any) -> Any:
            return create(initial_value=initial_value + self.initial_accumulator_value, **options)

        with tf.variable_creator_scope(started_higher):
            return super().get_updates(loss, params)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "initial_accumulator_value": self.initial_accumulator_value}


CLASSES = {
    name: kind
    for kind in (SGD, Adadelta, Adagrad, Adam, Adamax, Nadam, RMSprop)
    for name in (kind.__name__, kind.__name__.lower())
}


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    return keras.optimizers.deserialize(config, {**CLASSES, **(custom_objects or {})})


def get(identifier: Any) -> Any:
    if isinstance(identifier, str):
        identifier = {"class_name": identifier, "config": {}}
    return deserialize(identifier) if isinstance(identifier, dict) else keras.optimizers.get(identifier)
