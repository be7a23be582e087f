"""The optimizers of `tf.contrib.opt`."""

from __future__ import annotations

import math
from importlib import import_module
from typing import Any

from eddyflow.api.framework import graphs
from eddyflow.api.linear_algebra.linalg import norm
from eddyflow.api.numerical.clipping import clip_by_norm
from eddyflow.api.saving.saveables import op_list_to_dict
from eddyflow.api.state import assign, variable_sets
from eddyflow.api.state.variables import Variable
from eddyflow.api.training.averages import ExponentialMovingAverage
from eddyflow.api.training.optimizer import Optimizer
from eddyflow.api.training.optimizers import AdamOptimizer, MomentumOptimizer, RuleOptimizer
from eddyflow.graph import Operation, Tensor, nest
from eddyflow.ops import IndexedSlices, cast, convert, raw, shape_of


class LazyAdamOptimizer(AdamOptimizer):
    """Adam that leaves the rows alone which a sparse gradient does not touch."""

    _apply_sparse = RuleOptimizer._apply_sparse


class NadamOptimizer(AdamOptimizer):
    """Adam with Nesterov's form of momentum."""

    def _flags(self) -> dict[str, Any]:
        return {"use_nesterov": True}

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The slots decay everywhere, but only the touched rows of the variable move."""
        dense = convert(IndexedSlices(grad.values, grad.indices, shape_of(var)))
        written = self._written(var)
        moved, *state = self._stepped([convert(each) for each in written], dense)
        return graphs.group(
            assign.scatter_update(var, grad.indices, raw.GatherV2(moved, grad.indices, 0)),
            [slot.assign(value) for slot, value in zip(written[1:], state)],
        )


class AdaMaxOptimizer(LazyAdamOptimizer):
    """Adam with a decaying maximum of the gradients' sizes in place of their root mean square."""

    _op_type, _powers = "ApplyAdaMax", ("beta1",)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)


class DecoupledWeightDecayExtension(Optimizer):
    """Put before an optimizer in a class's bases, it shrinks each variable ahead of that optimizer's step."""

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decay_var_list: set[Variable] = set()

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Operation:
        self._decay_var_list = set(decay_var_list or ())
        return super().minimize(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None, decay_var_list: Any = None
    ) -> Operation:
        self._decay_var_list = set(decay_var_list or self._decay_var_list)
        try:
            return super().apply_gradients(grads_and_vars, global_step, name)
        finally:
            self._decay_var_list = set()

    def _update(self, grad: Any, variable: Any) -> Any:
        decays = [self._decayed(grad, variable)] if variable in (self._decay_var_list or [variable]) else []
        with graphs.control_dependencies(decays):
            return super()._update(grad, variable)

    def _decayed(self, grad: Any, var: Variable) -> Tensor:
        rate = cast(convert(self._call_if_callable(self._weight_decay)), var.dtype)
        if not isinstance(grad, IndexedSlices):
            return var.assign_sub(rate * var)
        rows = raw.GatherV2(var, grad.indices, 0)
        return assign.scatter_update(var, grad.indices, rows - rate * rows)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of an optimizer that takes `weight_decay` first, and shrinks variables by it."""
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    """Adam that also shrinks each variable by `weight_decay`, apart from its gradient."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    """Momentum that also shrinks each variable by `weight_decay`, apart from its gradient."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)


class LARSOptimizer(MomentumOptimizer):
    """Momentum, with each variable's rate scaled by its norm over its gradient's (You et al., 2017)."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Any = None,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, momentum, False, name, use_nesterov)
        self._weight_decay, self._eeta, self._epsilon, self._skip_list = weight_decay, eeta, epsilon, skip_list or ()

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        rate, momentum = (cast(each, var.dtype) for each in self._setting_tensors())
        if not any(part in var.name for part in self._skip_list):
            size, slope = norm(var), norm(grad)
            trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
            rate, grad = rate * raw.SelectV2((size > 0) & (slope > 0), trust, 1), grad + self._weight_decay * var
        return raw.ApplyMomentum(*self._written(var), 1, rate * grad, momentum, **self._flags()).op


class AddSignOptimizer(RuleOptimizer):
    """Steps further where the gradient has the sign of its moving average (Bello et al., 2017)."""

    _op_type, _settings = "ApplyAddSign", ("lr", "alpha", "sign_decay", "beta")

    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._alpha, self._beta, self._sign_decay_fn = learning_rate, alpha, beta, sign_decay_fn

    def _slot_starts(self) -> dict[str, float]:
        return {"m": 0}

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Operation:
        self._sign_decay = 1.0 if self._sign_decay_fn is None else self._sign_decay_fn(global_step)
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The average decays everywhere. Untouched rows have no gradient, and so stay."""
        return self._apply_dense(convert(IndexedSlices(grad.values, grad.indices, shape_of(var))), var)


class PowerSignOptimizer(AddSignOptimizer):
    """Scales each step up or down by whether the gradient's sign agrees with that of its running mean."""

    _op_type = "ApplyPowerSign"

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(learning_rate, math.log(base), beta, sign_decay_fn, use_locking, name)


class WrappingOptimizer(Optimizer):
    """Leaves everything to another optimizer. Subclasses step in before or after it."""

    def __init__(self, optimizer: Optimizer, name: str, use_locking: bool = False) -> None:
        super().__init__(use_locking, name)
        self._optimizer = optimizer

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Operation:
        return self._optimizer.apply_gradients(*args, **kwargs)

    def get_slot(self, var: Any, name: str) -> Variable | None:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._optimizer.variables()


class MovingAverageOptimizer(WrappingOptimizer):
    """Keeps a moving average of each variable that it trains."""

    def __init__(
        self, opt: Optimizer, average_decay: Any = 0.9999, num_updates: Any = None, sequential_update: bool = True
    ) -> None:
        del sequential_update  # The averages always follow the update.
        super().__init__(opt, "MovingAverage")
        self._ema = ExponentialMovingAverage(average_decay, num_updates)
        self._swaps: dict[Variable, Any] = {}

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Operation:
        pairs = list(grads_and_vars)
        train = super().apply_gradients(pairs, global_step=global_step, name=name)
        variables = [variable for grad, variable in pairs if grad is not None]
        with graphs.control_dependencies([train]):
            averaging = self._ema.apply(variables)
        for variable in variables:
            average = self._ema.average(variable)
            self._swaps.update({variable: average, average: variable})
        return graphs.group(train, averaging, name="train_with_avg")

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> Any:
        """A Saver that stores each average under its variable's name, and the other way round."""
        if not self._swaps:
            raise RuntimeError("Must call apply_gradients or minimize before creating the swapping_saver")
        if not isinstance(var_list, dict):
            var_list = op_list_to_dict(var_list or variable_sets.global_variables())
        swapped = nest.map_structure(lambda variable: self._swaps.get(variable, variable), var_list)
        if set(nest.flatten(swapped)) != set(nest.flatten(var_list)):
            raise ValueError("var_list must hold each averaged variable together with its average.")
        return import_module("eddyflow.v1").train.Saver(swapped, name=name, **kwargs)


class VariableClippingOptimizer(WrappingOptimizer):
    """After each step, limits the norms of chosen variables along chosen axes."""

    def __init__(
        self,
        opt: Optimizer,
        vars_to_clip_dims: dict[Any, Any],
        max_norm: Any,
        use_locking: bool = False,
        colocate_clip_ops_with_vars: bool = False,
        name: str = "VariableClipping",
    ) -> None:
        del colocate_clip_ops_with_vars  # Everything runs on one device.
        super().__init__(opt, name, use_locking)
        self._axes, self._max_norm = dict(vars_to_clip_dims), max_norm

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Operation:
        pairs = list(grads_and_vars)
        train = super().apply_gradients(pairs, global_step=global_step)
        with graphs.control_dependencies([train]):
            clips = [self._clipped(grad, var) for grad, var in pairs if grad is not None and var in self._axes]
        return graphs.group(train, clips, name=name or self._name)

    def _clipped(self, grad: Any, var: Variable) -> Tensor:
        clipped = clip_by_norm(var, self._max_norm, self._axes[var])
        if isinstance(grad, IndexedSlices) and 0 not in self._axes[var]:
            return assign.scatter_update(var, grad.indices, raw.GatherV2(clipped, grad.indices, 0))
        return var.assign(clipped)
