"""`tf.keras.optimizers`: Keras's, with tf.keras's argument names and defaults, and `apply_gradients`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
from keras import backend as K
from keras.optimizers import Optimizer, serialize  # noqa: F401

import eddyflow.v1 as tf
from eddyflow.keras import schedules
from eddyflow.keras.losses import by_position


def _untrained(create: Callable[..., Any], **options: Any) -> Any:
    return create(**{**options, "trainable": False})


class _Adapted(Optimizer):
    _given: Any = None
    _schedule: Any = None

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


def _adapt(kind: Any, default_rate: float, positions: str) -> Any:
    """`positions` are the parameters after the rate, in tf.keras's order."""

    def __init__(self: Any, learning_rate: Any = default_rate, *args: Any, **kwargs: Any) -> None:
        kwargs = by_position([*positions.split(), "name"], args, kwargs)
        rate = kwargs.pop("lr", learning_rate)
        rate = schedules.deserialize(rate) if isinstance(rate, dict) else rate
        is_computed = tf.is_tensor(rate) or callable(rate)
        with tf.variable_creator_scope(_untrained):
            kind.__init__(self, 0.0 if is_computed else rate, **kwargs)
        if isinstance(rate, schedules.LearningRateSchedule):
            self._schedule, self.lr = rate, tf.cast(rate(self.iterations), K.floatx())
        elif is_computed:
            self.lr = rate() if callable(rate) else rate

    def get_config(self: Any) -> dict[str, Any]:
        config = kind.get_config(self)
        rate = config.pop("lr")
        return {"learning_rate": schedules.serialize(self._schedule) if self._schedule else rate, **config}

    def get_updates(self: Any, loss: Any, params: Any) -> Any:
        with tf.variable_creator_scope(_untrained):
            updates = kind.get_updates(self, loss=loss, params=params)
        count, *others = updates = [tf.assign(*update) if isinstance(update, tuple) else update for update in updates]
        for update in others:  # Keras builds `iterations += 1` first, but tf.keras's formulas see the old count.
            count.op._add_control_input(getattr(update, "op", update))
        return updates

    methods = {"__init__": __init__, "get_config": get_config, "get_updates": get_updates}
    return type(kind.__name__.lstrip("_"), (kind, _Adapted), {**methods, "__module__": __name__})


class _RMSprop(keras.optimizers.RMSprop):
    """Keras's, with tf.keras's `momentum` and `centered`."""

    def __init__(self, *args: Any, momentum: float = 0.0, centered: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.momentum, self._has_momentum = K.variable(momentum, name="momentum"), bool(momentum)
        self.centered = centered

    def get_updates(self, loss: Any, params: Any) -> Any:
        if not self._has_momentum and not self.centered:
            return super().get_updates(loss, params)
        grads = map(tf.convert_to_tensor, self.get_gradients(loss, params))
        self.updates = [K.update_add(self.iterations, 1)]
        rate = self.lr / (1 + self.decay * K.cast(self.iterations, K.floatx()))
        squares, moves, means = ([K.zeros(K.int_shape(p), K.dtype(p)) for p in params] for _ in range(3))
        self.weights = [self.iterations, *squares, *moves * self._has_momentum, *means * self.centered]
        for p, grad, square, move, mean in zip(params, grads, squares, moves, means):
            spread = K.update(square, self.rho * square + (1 - self.rho) * grad * grad)
            if self.centered:
                spread -= K.square(K.update(mean, self.rho * mean + (1 - self.rho) * grad))
            if self._has_momentum:
                step = K.update(move, self.momentum * move + rate * grad * tf.rsqrt(spread + self.epsilon))
            else:
                step = rate * grad / (tf.sqrt(spread) + self.epsilon)
            self.updates.append(K.update(p, p.constraint(p - step) if p.constraint else p - step))
        return self.updates

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": float(K.get_value(self.momentum)), "centered": self.centered}


SGD = _adapt(keras.optimizers.SGD, 0.01, "momentum nesterov")
RMSprop = _adapt(_RMSprop, 0.001, "rho momentum epsilon centered")
Adadelta = _adapt(keras.optimizers.Adadelta, 0.001, "rho epsilon")
Adam = _adapt(keras.optimizers.Adam, 0.001, "beta_1 beta_2 epsilon amsgrad")
Adamax, Nadam = (
    _adapt(kind, 0.001, "beta_1 beta_2 epsilon") for kind in (keras.optimizers.Adamax, keras.optimizers.Nadam)
)


class Adagrad(_adapt(keras.optimizers.Adagrad, 0.001, "epsilon")):  # type: ignore[misc]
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
