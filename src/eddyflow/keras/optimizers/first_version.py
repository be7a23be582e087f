"""`tensorflow.python.keras.optimizers`: the same rules, with the arguments and defaults of Keras 2.2.4."""

from __future__ import annotations

from typing import Any

from eddyflow.keras.optimizers import rules


def _rate(lr: Any, kwargs: dict[str, Any]) -> Any:
    return kwargs.pop("learning_rate", lr)


class SGD(rules.SGD):
    """`tf.keras.optimizers.SGD` with `decay` as its third argument."""

    def __init__(
        self, lr: Any = 0.01, momentum: Any = 0.0, decay: float = 0.0, nesterov: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(_rate(lr, kwargs), momentum, nesterov, decay=decay, **kwargs)


class RMSprop(rules.RMSprop):
    """`tf.keras.optimizers.RMSprop` with `epsilon` as its third argument."""

    def __init__(self, lr: Any = 0.001, rho: Any = 0.9, epsilon: Any = None, decay: float = 0.0, **kwargs: Any) -> None:
        super().__init__(_rate(lr, kwargs), rho, epsilon=epsilon, decay=decay, **kwargs)


class Adagrad(rules.Adagrad):
    """`tf.keras.optimizers.Adagrad` with a rate of 0.01 and sums that start at zero."""

    def __init__(self, lr: Any = 0.01, epsilon: Any = None, decay: float = 0.0, **kwargs: Any) -> None:
        start = kwargs.pop("initial_accumulator_value", 0.0)
        super().__init__(_rate(lr, kwargs), start, epsilon, decay=decay, **kwargs)


class Adadelta(rules.Adadelta):
    """`tf.keras.optimizers.Adadelta` with a rate of 1."""

    def __init__(self, lr: Any = 1.0, rho: Any = 0.95, epsilon: Any = None, decay: float = 0.0, **kwargs: Any) -> None:
        super().__init__(_rate(lr, kwargs), rho, epsilon, decay=decay, **kwargs)


class Adam(rules.Adam):
    """`tf.keras.optimizers.Adam` with `decay` as its fifth argument."""

    def __init__(
        self,
        lr: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: Any = None,
        decay: float = 0.0,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(_rate(lr, kwargs), beta_1, beta_2, epsilon, amsgrad, decay=decay, **kwargs)


class Adamax(rules.Adamax):
    """`tf.keras.optimizers.Adamax` with a rate of 0.002."""

    def __init__(
        self,
        lr: Any = 0.002,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: Any = None,
        decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(_rate(lr, kwargs), beta_1, beta_2, epsilon, decay=decay, **kwargs)


class Nadam(rules.Nadam):
    """`tf.keras.optimizers.Nadam` with a rate of 0.002."""

    def __init__(
        self,
        lr: Any = 0.002,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: Any = None,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(_rate(lr, kwargs), beta_1, beta_2, epsilon, schedule_decay=schedule_decay, **kwargs)
