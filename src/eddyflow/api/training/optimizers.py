"""The optimizers of `tf.train`. Each names its slots and settings; the arithmetic is in `ops/nn/optimizers.py`."""

from __future__ import annotations

from abc import ABCMeta
from types import SimpleNamespace
from typing import Any

from eddyflow.api.framework import graphs
from eddyflow.api.state import assign
from eddyflow.api.state.initializers import Constant
from eddyflow.api.state.variables import Variable
from eddyflow.api.training import slots
from eddyflow.api.training.optimizer import Optimizer
from eddyflow.graph import DType, Tensor, dtypes
from eddyflow.ops import IndexedSlices, cast, convert, raw, shape_of, zeros_like
from eddyflow.ops.build import apply, definition_of

# Lets an update rule build ops.
_GRAPH_FUNCTIONS = SimpleNamespace(
    abs=raw.Abs, exp=raw.Exp, maximum=raw.Maximum, sign=raw.Sign, sqrt=raw.Sqrt, where=raw.Select, zeros_like=zeros_like
)


class _Flat(ABCMeta):
    """In TensorFlow each optimizer derives straight from Optimizer, and libraries that list them insist on it."""

    @property  # type: ignore[misc]
    def __base__(cls) -> type:
        return Optimizer if cls.__module__ == __name__ else cls.__bases__[0]


class RuleOptimizer(Optimizer, metaclass=_Flat):
    """An optimizer whose step is one Apply op.

    A setting `x` is kept as `self._x`, and after `_prepare` also as a tensor, where TensorFlow's subclasses find it.
    """

    _op_type = ""
    _settings: tuple[str, ...] = ()  # In the order of the op's inputs.
    _tensor_suffix = "_tensor"

    def _slot_starts(self) -> dict[str, float]:
        """The first value of each slot, in the order in which the slots are made."""
        return {}

    def _written(self, var: Variable) -> list[Any]:
        return [var, *(self.get_slot(var, name) for name in self._slot_starts())]

    def _flags(self) -> dict[str, Any]:
        return {}

    def _setting_tensors(self) -> list[Any]:
        return [getattr(self, f"_{name}{self._tensor_suffix}") for name in self._settings]

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            for name, start in self._slot_starts().items():
                self._filled_slot(var, name, start)

    def _filled_slot(self, var: Variable, name: str, start: float) -> None:
        self._slot(var, name, lambda: slots.create_filled_slot(var, Constant(start), self._name))

    def _prepare(self) -> None:
        for name in self._settings:
            value = self._call_if_callable(getattr(self, f"_{name}"))
            setattr(self, f"_{name}{self._tensor_suffix}", convert(value, name=name))

    def _inputs(self, state: list[Any], grad: Tensor, step_dtype: DType) -> list[Any]:
        op: Any = definition_of(self._op_type)
        inputs = state + self._setting_tensors()
        inputs.insert(op.grad, grad)
        return [
            value
            if position < len(state) or position == op.grad
            else cast(value, step_dtype if name == "global_step" else state[0].dtype)
            for position, (name, value) in enumerate(zip(op.names, inputs))
        ]

    def _stepped(self, state: list[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
        """The next values of `state`, built from elementwise ops."""
        op: Any = definition_of(self._op_type)
        return op.rule(_GRAPH_FUNCTIONS, *self._inputs(state, grad, grad.dtype), **self._flags())

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        inputs = self._inputs(self._written(var), grad, dtypes.int64)
        return apply(self._op_type, *inputs, use_locking=self._use_locking, **self._flags()).op

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The same rule on the touched rows alone."""
        written = self._written(var)
        new = self._stepped([raw.GatherV2(each, grad.indices, 0) for each in written], convert(grad.values))
        return graphs.group([assign.scatter_update(each, grad.indices, value) for each, value in zip(written, new)])


def _check_at_least_zero(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, (int, float)) and value < 0:
            raise ValueError(f"{name} must be zero or more, not {value}")


def _check_positive(name: str, value: float) -> float:
    if value <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return value


class GradientDescentOptimizer(RuleOptimizer):
    """Subtracts `learning_rate` times its gradient from each variable."""

    _op_type, _settings = "ApplyGradientDescent", ("learning_rate",)

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        (rate,) = self._setting_tensors()
        return assign.scatter_sub(var, grad.indices, grad.values * cast(rate, var.dtype), self._use_locking)


class ProximalGradientDescentOptimizer(RuleOptimizer):
    """A gradient descent step, followed by the shrinking that L1 and L2 penalties call for."""

    _op_type = "ApplyProximalGradientDescent"
    _settings = ("learning_rate", "l1_regularization_strength", "l2_regularization_strength")

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength


class MomentumOptimizer(RuleOptimizer):
    """Steps along a sum of past gradients that decays by `momentum`, in Nesterov's form on request."""

    _op_type, _settings = "ApplyMomentum", ("learning_rate", "momentum")

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._use_nesterov = learning_rate, momentum, use_nesterov

    def _slot_starts(self) -> dict[str, float]:
        return {"momentum": 0}

    def _flags(self) -> dict[str, Any]:
        return {"use_nesterov": self._use_nesterov}


class AdagradOptimizer(RuleOptimizer):
    """Divides each element's step by the L2 norm of all its gradients so far."""

    _op_type, _settings = "ApplyAdagrad", ("learning_rate",)

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = _check_positive("initial_accumulator_value", initial_accumulator_value)

    def _slot_starts(self) -> dict[str, float]:
        return {"accumulator": self._initial_accumulator_value}


class ProximalAdagradOptimizer(ProximalGradientDescentOptimizer):
    """An Adagrad step, followed by the shrinking that L1 and L2 penalties call for."""

    _op_type = "ApplyProximalAdagrad"

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        super().__init__(learning_rate, l1_regularization_strength, l2_regularization_strength, use_locking, name)
        self._initial_accumulator_value = _check_positive("initial_accumulator_value", initial_accumulator_value)

    def _slot_starts(self) -> dict[str, float]:
        return {"accumulator": self._initial_accumulator_value}


class AdagradDAOptimizer(ProximalGradientDescentOptimizer):
    """Adagrad by dual averaging: each variable is set from its summed gradients, with L1 and L2 penalties."""

    _op_type = "ApplyAdagradDA"

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        super().__init__(learning_rate, l1_regularization_strength, l2_regularization_strength, use_locking, name)
        self._global_step = global_step
        self._start = _check_positive(
            "initial_gradient_squared_accumulator_value", initial_gradient_squared_accumulator_value
        )

    def _slot_starts(self) -> dict[str, float]:
        return {"gradient_accumulator": 0, "gradient_squared_accumulator": self._start}

    def _setting_tensors(self) -> list[Any]:
        return [*super()._setting_tensors(), convert(self._global_step) + 1]


class AdadeltaOptimizer(RuleOptimizer):
    """Scales each step by the ratio of the running root mean squares of past steps and of gradients."""

    _op_type, _settings, _tensor_suffix = "ApplyAdadelta", ("lr", "rho", "epsilon"), "_t"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon

    def _slot_starts(self) -> dict[str, float]:
        return {"accum": 0, "accum_update": 0}


class RMSPropOptimizer(RuleOptimizer):
    """Divides each step by the root of a running mean of squared gradients, with optional momentum and centring."""

    _settings = ("learning_rate", "decay", "momentum", "epsilon")

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay, self._momentum, self._epsilon = learning_rate, decay, momentum, epsilon
        self._centered, self._op_type = centered, "ApplyCenteredRMSProp" if centered else "ApplyRMSProp"

    def _slot_starts(self) -> dict[str, float]:
        return {"rms": 1, "mg": 0, "momentum": 0} if self._centered else {"rms": 1, "momentum": 0}

    def _written(self, var: Variable) -> list[Any]:
        return [var, *(self.get_slot(var, name) for name in ["mg"] * self._centered + ["rms", "momentum"])]


class FtrlOptimizer(RuleOptimizer):
    """Follow the regularized leader, with a learning rate for each element and L1 and L2 penalties."""

    _op_type = "ApplyFtrlV2"
    _settings = (
        "learning_rate",
        "l1_regularization_strength",
        "l2_regularization_strength",
        "l2_shrinkage_regularization_strength",
        "learning_rate_power",
    )

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: Any = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: Any = 0.0,
    ) -> None:
        super().__init__(use_locking, name)
        strengths = {
            "l1_regularization_strength": l1_regularization_strength,
            "l2_regularization_strength": l2_regularization_strength,
            "l2_shrinkage_regularization_strength": l2_shrinkage_regularization_strength,
        }
        _check_at_least_zero(initial_accumulator_value=initial_accumulator_value, **strengths)
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power must be zero or less, not {learning_rate_power}")
        vars(self).update({f"_{key}": value for key, value in strengths.items()})
        self._learning_rate, self._learning_rate_power = learning_rate, learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._op_names = {"accum": accum_name or name, "linear": linear_name or name}

    def _slot_starts(self) -> dict[str, float]:
        return {"accum": self._initial_accumulator_value, "linear": 0}

    def _filled_slot(self, var: Variable, name: str, start: float) -> None:
        self._slot(var, name, lambda: slots.create_filled_slot(var, Constant(start), self._op_names[name]))


class AdamOptimizer(RuleOptimizer):
    """Steps by a running mean of gradients over the root of a running mean of their squares, corrected for bias."""

    _op_type, _settings, _tensor_suffix = "ApplyAdam", ("lr", "beta1", "beta2", "epsilon"), "_t"
    _powers: tuple[str, ...] = ("beta1", "beta2")  # The settings whose running powers correct the bias.

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _slot_starts(self) -> dict[str, float]:
        return {"m": 0, "v": 0}

    def _get_beta_accumulators(self) -> tuple[Any, ...]:
        return tuple(self._get_non_slot_variable(f"{beta}_power") for beta in self._powers)

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        for beta in self._powers:
            self._create_non_slot_variable(self._call_if_callable(getattr(self, f"_{beta}")), f"{beta}_power", first)
        super()._create_slots(var_list)

    def _setting_tensors(self) -> list[Any]:
        return [*self._get_beta_accumulators(), *super()._setting_tensors()]

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        if type(self)._apply_sparse is AdamOptimizer._apply_sparse:
            return self._apply_sparse(grad, var)  # Making the gradient dense adds up repeated rows anyway.
        return super()._apply_sparse_duplicate_indices(grad, var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """Momentum moves the untouched rows too."""
        return RuleOptimizer._apply_dense(self, convert(IndexedSlices(grad.values, grad.indices, shape_of(var))), var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        with graphs.control_dependencies(update_ops):
            advanced = [
                power.assign(power * getattr(self, f"_{beta}_t"))
                for beta, power in zip(self._powers, self._get_beta_accumulators())
            ]
        return graphs.group(*update_ops, *advanced, name=name_scope)
