"""The stock optimizers. Where the engine has an op for an update rule, they use it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras.backend import settings
from eddyflow.keras.optimizers.base import Optimizer
from eddyflow.keras.serialization import Config
from eddyflow.ops import raw
from eddyflow.ops.nn import optimizers as update_rules


class _Stock(Optimizer):
    """A subclass names its slots, and gives `_dense` and perhaps `_sparse`. They get the step's coefficients."""

    _slot_names: Sequence[str] = ()
    _plain_settings: Sequence[str] = ()  # The attributes in the configuration that are not hyperparameters.

    def __init__(self, name: str, kwargs: dict[str, Any], learning_rate: Any, **hypers: Any) -> None:
        super().__init__(name, **kwargs)
        for key, value in {
            "learning_rate": kwargs.get("lr", learning_rate),
            "decay": self._initial_decay,
            **hypers,
        }.items():
            self._set_hyper(key, value)

    def _create_slots(self, var_list: list[Any]) -> None:
        for name in self._slot_names:
            for variable in var_list:
                self.add_slot(variable, name, self._slot_initializer(name))

    def _slot_initializer(self, name: str) -> Any:
        is_accumulator = name == "accumulator"
        return tf.constant_initializer(self._initial_accumulator_value) if is_accumulator else "zeros"

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: dict[Any, Any]) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        coefficients = apply_state[var_device, var_dtype]
        for name in sorted(self._hyper.keys() - {"learning_rate", "decay"}):
            coefficients[name] = coefficients[f"{name}_t"] = tf.identity(self._get_hyper(name, var_dtype))
        coefficients["step"] = tf.cast(self.iterations + 1, var_dtype)
        if "epsilon" in self._plain_settings:
            coefficients["epsilon"] = tf.convert_to_tensor(self.epsilon, var_dtype)
        for name in sorted(coefficients.keys() & {"beta_1", "beta_2"}):
            coefficients[f"{name}_power"] = coefficients[name] ** coefficients["step"]

    def _operands(self, var: Any, apply_state: Any) -> tuple[list[Any], dict[str, Any]]:
        key = var.device, var.dtype.base_dtype
        coefficients = (apply_state or {}).get(key) or self._fallback_apply_state(*key)
        return [var, *(self.get_slot(var, name) for name in self._slot_names)], coefficients

    def _resource_apply_dense(self, grad: Any, var: Any, apply_state: Any = None) -> Any:
        return self._dense(*self._operands(var, apply_state), grad)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any, apply_state: Any = None) -> Any:
        return self._sparse(*self._operands(var, apply_state), grad, indices)

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        """`state` is the variable and its slots, and `at` the coefficients at this step."""
        raise NotImplementedError

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        """By default every row moves, as if the others had a gradient of zero."""
        return self._dense(state, at, _spread(grad, rows, state[0]))

    def get_config(self) -> Config:
        hypers = {name: self._serialize_hyperparameter(name) for name in self._hyper}
        return {**super().get_config(), **hypers, **{name: getattr(self, name) for name in self._plain_settings}}


def _spread(grad: tf.Tensor, rows: tf.Tensor, like: Any) -> tf.Tensor:
    return tf.unsorted_segment_sum(grad, rows, like.shape.as_list()[0] or tf.shape(like)[0])


def _on_rows(rule: Any, state: list[Any], rows: tf.Tensor, *operands: Any, **flags: bool) -> tf.Operation:
    """Applies an update rule to these rows of a variable and its slots, and leaves the others as they are."""
    new = rule(tf, *(tf.gather(variable, rows) for variable in state), *operands, **flags)
    return tf.group([tf.scatter_update(variable, rows, value) for variable, value in zip(state, new)])


def _epsilon(value: float | None) -> float:
    return value or settings.epsilon()


def _is_used(momentum: Any) -> bool:
    if isinstance(momentum, (int, float)) and not 0 <= momentum <= 1:
        raise ValueError("`momentum` must be between [0, 1].")
    return tf.is_tensor(momentum) or callable(momentum) or momentum > 0


class SGD(_Stock):
    """Gradient descent, perhaps with momentum. The velocity includes the learning rate."""

    _plain_settings = ("nesterov",)

    def __init__(
        self, learning_rate: Any = 0.01, momentum: Any = 0.0, nesterov: bool = False, name: str = "SGD", **kwargs: Any
    ) -> None:
        super().__init__(name, kwargs, learning_rate, momentum=momentum)
        self.nesterov, self._slot_names = nesterov, ("momentum",) if _is_used(momentum) else ()

    def _from_first_version(self, values: list[Any]) -> list[Any]:
        """Keras stores velocities even without momentum."""
        return values if self._slot_names else values[:1]

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        if not self._slot_names:
            return raw.ApplyGradientDescent(*state, at["lr_t"], grad)
        return raw.ApplyKerasMomentum(*state, at["lr_t"], grad, at["momentum"], use_nesterov=self.nesterov)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, var: Any, indices: Any, apply_state: Any = None
    ) -> Any:
        if self._slot_names:
            return super()._resource_apply_sparse_duplicate_indices(grad, var, indices, apply_state)
        return tf.scatter_sub(var, indices, grad * self._operands(var, apply_state)[1]["lr_t"])

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        operands = at["lr_t"], grad, at["momentum"]
        return _on_rows(update_rules.keras_momentum, state, rows, *operands, use_nesterov=self.nesterov)


class RMSprop(_Stock):
    """Divides the gradient by the root of a moving average of its square, or if `centered` of its variance."""

    _plain_settings = ("epsilon", "centered")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        name: str = "RMSprop",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, rho=rho, momentum=momentum)
        self.epsilon, self.centered = _epsilon(epsilon), centered
        used = {"rms": True, "momentum": _is_used(momentum), "mg": centered}
        self._slot_names = [slot for slot, is_used in used.items() if is_used]

    def _with_momentum(self, state: list[Any], at: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """The variables and coefficients in the order of the engine's rule."""
        variable, squares, moves, *means = state
        return [variable, *means, squares, moves], [at[name] for name in ("lr_t", "rho", "momentum", "epsilon")]

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        if "momentum" in self._slot_names:
            variables, coefficients = self._with_momentum(state, at)
            return (raw.ApplyCenteredRMSProp if self.centered else raw.ApplyRMSProp)(*variables, *coefficients, grad)
        variable, squares, *means = state
        rho = at["rho"]
        spread = tf.assign(squares, rho * squares + (1 - rho) * tf.square(grad))
        for mean in means:
            spread -= tf.square(tf.assign(mean, rho * mean + (1 - rho) * grad))
        return tf.assign_sub(variable, at["lr_t"] * grad / (tf.sqrt(spread) + at["epsilon"]))

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        if "momentum" not in self._slot_names:
            return super()._sparse(state, at, grad, rows)
        variables, coefficients = self._with_momentum(state, at)
        rule = update_rules.centered_rms_prop if self.centered else update_rules.rms_prop
        return _on_rows(rule, variables, rows, *coefficients, grad)


def _checked_accumulator(value: float) -> float:
    if value < 0:
        raise ValueError(f"initial_accumulator_value must be non-negative: {value}")
    return value


class Adagrad(_Stock):
    """Divides the gradient by the root of the sum of all its squares so far (Duchi et al., 2011)."""

    _slot_names, _plain_settings = ("accumulator",), ("initial_accumulator_value", "epsilon")
    initial_accumulator_value = property(lambda self: self._initial_accumulator_value)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        name: str = "Adagrad",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate)
        self._initial_accumulator_value, self.epsilon = (
            _checked_accumulator(initial_accumulator_value),
            _epsilon(epsilon),
        )

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        return raw.ApplyAdagradV2(*state, at["lr_t"], at["epsilon"], grad)

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        return _on_rows(update_rules.adagrad_v2, state, rows, at["lr_t"], at["epsilon"], grad)


class Adadelta(_Stock):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients' (Zeiler, 2012)."""

    _slot_names, _plain_settings = ("accum_grad", "accum_var"), ("epsilon",)

    def __init__(
        self, learning_rate: Any = 0.001, rho: Any = 0.95, epsilon: float = 1e-7, name: str = "Adadelta", **kwargs: Any
    ) -> None:
        super().__init__(name, kwargs, learning_rate, rho=rho)
        self.epsilon = _epsilon(epsilon)

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        return raw.ApplyAdadelta(*state, at["lr_t"], at["rho"], at["epsilon"], grad)

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        return _on_rows(update_rules.adadelta, state, rows, at["lr_t"], at["rho"], at["epsilon"], grad)


class Adam(_Stock):
    """Moving averages of the gradient and its square, corrected for their start (Kingma and Ba, 2014)."""

    _plain_settings = ("epsilon", "amsgrad")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str = "Adam",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, beta_1=beta_1, beta_2=beta_2)
        self.epsilon, self.amsgrad = _epsilon(epsilon), amsgrad
        self._slot_names = ("m", "v", "vhat") if amsgrad else ("m", "v")

    def _from_first_version(self, values: list[Any]) -> list[Any]:
        """Without `amsgrad`, Keras stores a zero in place of each third slot."""
        used, unused = values[: len(self.weights)], values[len(self.weights) :]
        return used if 2 * len(unused) == len(used) - 1 and all(np.size(each) == 1 for each in unused) else values

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        coefficients = [at[name] for name in ("beta_1_power", "beta_2_power", "lr_t", "beta_1", "beta_2", "epsilon")]
        return (raw.ApplyAdamWithAmsgrad if self.amsgrad else raw.ApplyAdam)(*state, *coefficients, grad)


class Adamax(_Stock):
    """Adam with a decaying maximum in place of the root mean square."""

    _slot_names, _plain_settings = ("m", "v"), ("epsilon",)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        name: str = "Adamax",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, beta_1=beta_1, beta_2=beta_2)
        self.epsilon = _epsilon(epsilon)

    @staticmethod
    def _coefficients(at: dict[str, Any]) -> list[Any]:
        return [at[name] for name in ("beta_1_power", "lr_t", "beta_1", "beta_2", "epsilon")]

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        return raw.ApplyAdaMax(*state, *self._coefficients(at), grad)

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        return _on_rows(update_rules.ada_max, state, rows, *self._coefficients(at), grad)


def _warmed(beta_1: Any, decay: Any, step: Any) -> Any:
    """Nadam's momentum at a step. It rises from half of `beta_1`."""
    return beta_1 * (1 - 0.5 * 0.96 ** (decay * step))


class Nadam(_Stock):
    """Adam with Nesterov's momentum (Dozat, 2016). `schedule_decay` says how quickly the momentum rises."""

    _slot_names, _plain_settings = ("m", "v"), ("epsilon",)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float = 1e-7,
        name: str = "Nadam",
        **kwargs: Any,
    ) -> None:
        kwargs["decay"] = kwargs.pop("schedule_decay", 0.004)
        if isinstance(kwargs.get("lr", learning_rate), tf.keras.optimizers.schedules.LearningRateSchedule):
            raise ValueError("The Nadam optimizer does not support a LearningRateSchedule as its learning rate.")
        super().__init__(name, kwargs, learning_rate, beta_1=beta_1, beta_2=beta_2)
        self.epsilon = _epsilon(epsilon)
        self._m_cache: Any = None  # The product of all the steps' momenta.

    def _create_slots(self, var_list: list[Any]) -> None:
        if self._m_cache is None and var_list:
            self._m_cache = self.add_weight("momentum_cache", [], var_list[0].dtype.base_dtype, "ones")
            self._weights.append(self._m_cache)
        super()._create_slots(var_list)

    def _decayed_lr(self, var_dtype: Any) -> tf.Tensor:
        return self._get_hyper("learning_rate", var_dtype)

    def _prepare(self, var_list: list[Any]) -> dict[Any, Any]:
        if var_list:
            dtype = self._m_cache.dtype
            now = _warmed(self._get_hyper("beta_1", dtype), self._initial_decay, tf.cast(self.iterations + 1, dtype))
            self._product = tf.assign(self._m_cache, self._m_cache * now)
        return super()._prepare(var_list)

    def _direction(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> tf.Tensor:
        """Updates the slots, and gives the step."""
        _, mean, squares = state
        now, following = (_warmed(at["beta_1"], self._initial_decay, at["step"] + ahead) for ahead in (0, 1))
        product = tf.cast(self._product, grad.dtype)
        mean = tf.assign(mean, at["beta_1"] * mean + (1 - at["beta_1"]) * grad)
        squares = tf.assign(squares, at["beta_2"] * squares + (1 - at["beta_2"]) * tf.square(grad))
        ahead = (1 - now) * grad / (1 - product) + following * mean / (1 - product * following)
        return at["lr_t"] * ahead / (tf.sqrt(squares / (1 - at["beta_2_power"])) + at["epsilon"])

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        return tf.assign_sub(state[0], self._direction(state, at, grad))

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        return tf.scatter_sub(
            state[0], rows, tf.gather(self._direction(state, at, _spread(grad, rows, state[0])), rows)
        )

    def _from_first_version(self, values: list[Any]) -> list[Any]:
        """Keras did not store the product of the momenta, but the step count gives it."""
        if len(values) != len(self.weights) - 1:
            return values
        steps = np.arange(1, values[0] + 1)
        product = np.prod(_warmed(self._serialize_hyperparameter("beta_1"), self._initial_decay, steps))
        return [values[0], product, *values[1:]]

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        renamed = {"schedule_decay" if key == "decay" else key: value for key, value in config.items()}
        return super().from_config(renamed, custom_objects)


class Ftrl(_Stock):
    """Follow the regularized leader (McMahan et al., 2013)."""

    _slot_names = ("accumulator", "linear")
    _plain_settings = ("initial_accumulator_value", "l2_shrinkage_regularization_strength")
    initial_accumulator_value = property(lambda self: self._initial_accumulator_value)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: Any = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        name: str = "Ftrl",
        l2_shrinkage_regularization_strength: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if learning_rate_power > 0:
            raise ValueError(f"`learning_rate_power` cannot be positive, and is {learning_rate_power}.")
        if min(l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength) < 0:
            raise ValueError("Each regularization strength needs to be positive or zero")
        super().__init__(
            name,
            kwargs,
            learning_rate,
            learning_rate_power=learning_rate_power,
            l1_regularization_strength=l1_regularization_strength,
            l2_regularization_strength=l2_regularization_strength,
        )
        self._initial_accumulator_value = _checked_accumulator(initial_accumulator_value)
        self.l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength

    def _create_slots(self, var_list: list[Any]) -> None:
        for variable in var_list:  # Files hold its slots variable by variable.
            super()._create_slots([variable])

    def _coefficients(self, at: dict[str, Any]) -> list[Any]:
        shrinkage = tf.cast(self.l2_shrinkage_regularization_strength, at["lr_t"].dtype)
        l1, l2 = at["l1_regularization_strength"], at["l2_regularization_strength"]
        return [at["lr_t"], l1, l2, shrinkage, at["learning_rate_power"]]

    def _dense(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor) -> Any:
        return raw.ApplyFtrlV2(*state, grad, *self._coefficients(at))

    def _sparse(self, state: list[Any], at: dict[str, Any], grad: tf.Tensor, rows: tf.Tensor) -> Any:
        return _on_rows(update_rules.ftrl_v2, state, rows, grad, *self._coefficients(at))
