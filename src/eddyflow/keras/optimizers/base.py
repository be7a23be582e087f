"""What all of tf.keras's optimizers share: hyperparameters in variables, slots, clipping and the step count."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import graph_of, nest
from eddyflow.keras import initializers, schedules
from eddyflow.keras.backend.sessions import batch_get_value, batch_set_value, get_value, set_value
from eddyflow.keras.engine.tracking import unique
from eddyflow.keras.engine.weights import new_weight
from eddyflow.keras.schedules import LearningRateSchedule
from eddyflow.keras.serialization import Config, has_arg

_FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64, tf.complex128)
_ALIASES = {"lr": "learning_rate"}


def _clipped_by_value(grad: Any, limit: float) -> Any:
    if isinstance(grad, tf.IndexedSlices):
        return tf.IndexedSlices(_clipped_by_value(grad.values, limit), grad.indices, grad.dense_shape)
    return tf.clip_by_value(grad, -limit, limit)


class Optimizer:
    """Subclasses define `_create_slots`, `_resource_apply_dense` and `get_config`, or else `get_updates`.

    `clipnorm` clips each gradient by its own norm, and `clipvalue` each element. They apply in `get_gradients` and
    `minimize`, and not to the gradients that `apply_gradients` is given. `decay` divides the rate by
    `1 + decay * iterations`.
    """

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        for key, value in kwargs.items():
            if key not in ("clipnorm", "clipvalue", "lr", "decay"):
                raise TypeError(f"Unexpected keyword argument passed to optimizer: {key}")
            if isinstance(value, (int, float)) and value < 0:
                raise ValueError(f"Expected {key} >= 0, received: {value}")
        self._hyper: dict[str, Any] = {}
        self._slots: dict[tuple[tf.Operation, str], Any] = {}
        self._named_weights: dict[str, Any] = {}  # What a checkpoint holds besides the slots.
        self._weights: list[Any] = []
        self._name, self._iterations = name or type(self).__name__, None
        self._use_locking, self._hypers_created = True, False
        self._initial_decay = kwargs.get("decay", 0.0)
        self.updates: list[Any] = []
        for key in ("clipnorm", "clipvalue"):
            if kwargs.get(key) is not None:
                setattr(self, key, kwargs[key])

    # Hyperparameters. Each is also an attribute, and assigning a number to that sets its variable.

    def _set_hyper(self, name: str, value: Any) -> None:
        old = self._hyper.get(name)
        if isinstance(old, tf.Variable) and not isinstance(value, LearningRateSchedule):
            set_value(old, value)
        else:
            self._hyper[name], self._hypers_created = value, False

    def _get_hyper(self, name: str, dtype: Any = None) -> Any:
        self._create_hypers()
        value = self._hyper[name]
        if isinstance(value, LearningRateSchedule):
            return value
        value = value() if callable(value) else value
        return value if dtype is None else tf.cast(value, dtype)

    def _create_hypers(self) -> None:
        for name, value in [] if self._hypers_created else sorted(self._hyper.items()):
            if isinstance(value, tf.Variable):
                self._named_weights[name] = value
            elif not tf.is_tensor(value) and not callable(value):
                self._hyper[name] = self.add_weight(name, [], initializer=tf.constant_initializer(float(value)))
        self._hypers_created = True

    def __getattr__(self, name: str) -> Any:
        key = _ALIASES.get(name, name)
        if key not in vars(self).get("_hyper", ()):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return self._get_hyper(key)

    def __setattr__(self, name: str, value: Any) -> None:
        key = _ALIASES.get(name, name)
        if key in vars(self).get("_hyper", ()):
            self._set_hyper(key, value)
        else:
            super().__setattr__(name, value)

    def _serialize_hyperparameter(self, hyperparameter_name: str) -> Any:
        value = self._hyper[hyperparameter_name]
        if isinstance(value, LearningRateSchedule):
            return schedules.serialize(value)
        return get_value(value() if callable(value) else value)

    def _decayed_lr(self, var_dtype: Any) -> tf.Tensor:
        rate = self._get_hyper("learning_rate", var_dtype)
        if isinstance(rate, LearningRateSchedule):
            rate = tf.cast(rate(tf.cast(self.iterations, var_dtype)), var_dtype)
        if self._initial_decay > 0:
            rate = rate / (1 + self._get_hyper("decay", var_dtype) * tf.cast(self.iterations, var_dtype))
        return rate

    # Variables

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = "zeros",
        trainable: bool | None = False,
        synchronization: Any = tf.VariableSynchronization.AUTO,
        aggregation: Any = tf.VariableAggregation.NONE,
    ) -> Any:
        """Make a variable that checkpoints hold under `name`."""
        weight = self._named_weights[name] = new_weight(
            name,
            shape,
            tf.as_dtype(dtype or tf.float32),
            initializers.get(initializer),
            trainable=trainable,
            use_resource=True,
            synchronization=synchronization,
            aggregation=aggregation,
        )
        return weight

    @property
    def iterations(self) -> Any:
        """The variable that counts the steps."""
        if self._iterations is None:
            self.iterations = self.add_weight("iter", [], tf.int64)
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Any) -> None:
        if self._iterations is not None:
            raise RuntimeError("The optimizer has already made its weights, so it is too late to replace `iterations`.")
        self._iterations = self._named_weights["iter"] = variable
        self._weights.append(variable)

    def add_slot(self, var: Any, slot_name: str, initializer: Any = "zeros") -> Any:
        """The variable of this name that the optimizer keeps for `var`, made the first time."""
        if (var.op, slot_name) not in self._slots:
            name, dtype = f"{var.op.name}/{slot_name}", var.dtype.base_dtype
            if isinstance(initializer, str) or callable(initializer):
                slot = new_weight(
                    name, var.shape, dtype, initializers.get(initializer), trainable=False, use_resource=True
                )
            else:
                slot = tf.Variable(initializer, False, name=name, dtype=dtype, use_resource=True)
            self._slots[var.op, slot_name] = slot
            self._weights.append(slot)
        return self._slots[var.op, slot_name]

    def get_slot(self, var: Any, slot_name: str) -> Any:
        """The result of an earlier `add_slot`, or a KeyError."""
        return self._slots[var.op, slot_name]

    def get_slot_names(self) -> list[str]:
        """The names of the slots that have been made."""
        return list(dict.fromkeys(name for _, name in self._slots))

    @property
    def weights(self) -> list[Any]:
        """The step count and the slots, in the order in which they were made."""
        return self._weights

    @weights.setter
    def weights(self, variables: list[Any]) -> None:
        self._weights = variables

    def variables(self) -> list[Any]:
        """The same as `weights`."""
        return self.weights

    @property
    def _checkpoint_dependencies(self) -> list[tuple[str, Any]]:
        return list(self._named_weights.items())

    def get_weights(self) -> list[np.ndarray]:
        """The values of `weights`."""
        return batch_get_value(self.weights)

    def _from_first_version(self, values: list[Any]) -> list[Any]:
        """Some of Keras 2.2.4's optimizers store no step count."""
        has_count = bool(values) and np.ndim(values[0]) == 0 and np.issubdtype(np.asarray(values[0]).dtype, np.integer)
        return values if has_count else [np.int64(0), *values]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Give `weights` these values. They may also be those of Keras 2.2.4's optimizer of the same name."""
        variables, values = self.weights, list(weights)
        if len(values) != len(variables) and variables and hasattr(self, "_slot_names"):  # A stock rule.
            values = self._from_first_version(values)
        if len(values) != len(variables):
            raise ValueError(
                f"Optimizer {self._name} has {len(variables)} weights, but `set_weights` got {len(weights)} arrays."
            )
        for variable, value in zip(variables, values):
            if not variable.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"An array of shape {np.shape(value)} does not fit the optimizer's weight of shape "
                    f"{variable.shape}."
                )
        batch_set_value(zip(variables, values))

    # Steps

    def _clipped(self, grads: Iterable[Any]) -> list[Any]:
        def clip(grad: Any) -> Any:
            if grad is not None and hasattr(self, "clipnorm"):
                grad = tf.clip_by_norm(grad, self.clipnorm)
            if grad is not None and hasattr(self, "clipvalue"):
                grad = _clipped_by_value(grad, self.clipvalue)
            return grad

        return [clip(grad) for grad in grads]

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        """The clipped gradients of `loss`. Every one of `params` must have one."""
        params = nest.flatten(params)
        with tf.name_scope(f"{self._name}/gradients", values=[loss]):
            grads = tf.gradients(loss, params)
            for grad, param in zip(grads, params):
                if grad is None:
                    raise ValueError(
                        f"No gradient reaches {param}. The loss has to depend on it, and only through "
                        "differentiable ops, which K.argmax, K.round and K.eval are not."
                    )
            return self._clipped(grads)

    def get_updates(self, loss: Any, params: Any) -> list[Any]:
        """The ops of one training step."""
        return [self.apply_gradients(zip(self.get_gradients(loss, params), nest.flatten(params)))]

    def _compute_gradients(self, loss: Any, var_list: Any, grad_loss: Any = None) -> list[tuple[Any, Any]]:
        value = loss() if callable(loss) else loss
        variables = nest.flatten(var_list() if callable(var_list) else var_list)
        return list(zip(self._clipped(tf.gradients(value, variables, grad_loss)), variables))

    def minimize(self, loss: Any, var_list: Any, grad_loss: Any = None, name: str | None = None) -> tf.Operation:
        """One step down `loss`, a tensor or a function that gives one, in the variables that have a gradient."""
        return self.apply_gradients(self._compute_gradients(loss, var_list, grad_loss), name)

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]], name: str | None = None) -> tf.Operation:
        """The op that updates each variable that has a gradient, applies its constraint, and then counts the step."""
        given = list(grads_and_vars)
        pairs = [(grad, variable) for grad, variable in given if grad is not None]
        if given and not pairs:
            raise ValueError(f"No gradients provided for any variable: {[variable.name for _, variable in given]}.")
        variables = unique(variable for _, variable in pairs)
        for variable in variables:
            if variable.dtype.base_dtype not in _FLOATS:
                raise ValueError(f"Invalid type {variable.dtype.base_dtype!r} for {variable.name}, expected a float.")
        with graph_of(variables).as_default(), tf.name_scope(self._name):
            with tf.init_scope():
                count = self.iterations
                self._create_hypers()
                self._create_slots(variables)
            state = self._prepare(variables)
            with tf.name_scope(name or self._name):
                updates = [self._update(grad, variable, state) for grad, variable in pairs]
                with tf.control_dependencies(updates):
                    return tf.assign_add(count, 1).op

    def _update(self, grad: Any, variable: Any, state: dict[Any, Any]) -> Any:
        is_sparse = isinstance(grad, tf.IndexedSlices)
        if is_sparse and variable.constraint is not None:
            grad, is_sparse = tf.convert_to_tensor(grad), False
        method: Callable[..., Any] = self._resource_apply_dense
        operands = (grad.values, variable, grad.indices) if is_sparse else (tf.convert_to_tensor(grad), variable)
        if is_sparse:
            method = self._resource_apply_sparse_duplicate_indices
        with tf.name_scope(f"update_{variable.op.name}"):
            update = method(*operands, **({"apply_state": state} if has_arg(method, "apply_state") else {}))
            if variable.constraint is None:
                return update
            with tf.control_dependencies([update]):
                return tf.assign(variable, variable.constraint(tf.identity(variable)))

    def _create_slots(self, var_list: list[Any]) -> None:
        """Call `add_slot` for each variable."""

    def _prepare(self, var_list: list[Any]) -> dict[Any, Any]:
        """The step's coefficients, for each device and type among the variables."""
        state: dict[Any, Any] = {}
        for key in dict.fromkeys((variable.device, variable.dtype.base_dtype) for variable in var_list):
            state[key] = {}
            self._prepare_local(*key, state)
        return state

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: dict[Any, Any]) -> None:
        if "learning_rate" in self._hyper:
            apply_state[var_device, var_dtype]["lr_t"] = tf.identity(self._decayed_lr(var_dtype))

    def _fallback_apply_state(self, var_device: str, var_dtype: Any) -> dict[str, Any]:
        state: dict[Any, Any] = {(var_device, var_dtype): {}}
        self._prepare_local(var_device, var_dtype, state)
        return state[var_device, var_dtype]

    def _resource_apply_dense(self, grad: Any, var: Any, apply_state: Any = None) -> Any:
        """The op that updates one variable."""
        raise NotImplementedError(f"{type(self).__name__} must define `_resource_apply_dense` or `get_updates`.")

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, var: Any, indices: Any, apply_state: Any = None
    ) -> Any:
        rows, places = tf.unique(indices)
        summed = tf.unsorted_segment_sum(grad, places, tf.shape(rows)[0])
        options = {"apply_state": apply_state} if has_arg(self._resource_apply_sparse, "apply_state") else {}
        return self._resource_apply_sparse(summed, var, rows, **options)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any, apply_state: Any = None) -> Any:
        """The op that updates a variable from the gradient of distinct rows. By default the other rows' is zero."""
        dense = tf.unsorted_segment_sum(grad, indices, tf.shape(var)[0])
        options = {"apply_state": apply_state} if has_arg(self._resource_apply_dense, "apply_state") else {}
        return self._resource_apply_dense(dense, var, **options)

    def _resource_scatter_add(self, x: Any, i: Any, v: Any) -> tf.Tensor:
        return tf.scatter_add(x, i, v)

    def _resource_scatter_update(self, x: Any, i: Any, v: Any) -> tf.Tensor:
        return tf.scatter_update(x, i, v)

    def get_config(self) -> Config:
        """The arguments that make this optimizer again, without its state."""
        return {
            "name": self._name,
            **{key: getattr(self, key) for key in ("clipnorm", "clipvalue") if hasattr(self, key)},
        }

    @classmethod
    def from_config(cls, config: Config, custom_objects: dict[str, Any] | None = None) -> Any:
        """The inverse of `get_config`."""
        config = dict(config)
        if "lr" in config and has_arg(cls.__init__, "learning_rate"):
            config["learning_rate"] = config.pop("lr")
        if isinstance(config.get("learning_rate"), dict):
            config["learning_rate"] = schedules.deserialize(config["learning_rate"], custom_objects)
        return cls(**config)


class TFOptimizer:
    """Lets a model train with an optimizer of `tf.train`. HDF5 files do not hold its state, and checkpoints do."""

    def __init__(self, optimizer: Any, iterations: Any = None) -> None:
        self.optimizer = optimizer
        with tf.name_scope(type(self).__name__):
            self.iterations = (
                iterations
                if iterations is not None
                else tf.Variable(0, False, name="iterations", dtype=tf.int64, use_resource=True)
            )

    @property
    def _checkpoint_dependencies(self) -> list[tuple[str, Any]]:
        return [("optimizer", self.optimizer), ("global_step", self.iterations)]

    def apply_gradients(self, grads: Any) -> tf.Operation:
        """The wrapped optimizer's step, which also counts `iterations`."""
        return self.optimizer.apply_gradients(grads, global_step=self.iterations)

    def get_grads(self, loss: Any, params: Any) -> list[tuple[Any, Any]]:
        """The wrapped optimizer's `compute_gradients`."""
        return self.optimizer.compute_gradients(loss, params)

    def get_updates(self, loss: Any, params: Any) -> list[Any]:
        """The ops of one training step."""
        return [self.apply_gradients(self.get_grads(loss, params))]

    def get_config(self) -> Config:
        """An optimizer of `tf.train` has none."""
        raise NotImplementedError("An optimizer of tf.train has no configuration.")
