"""The update rules of the optimizers, and the Apply* ops that each rule gives.

A rule maps the old values of a variable and its slots to their new values. It is written over a namespace `xp`, so
the same rule serves the kernels, the compiler, and the graphs that optimizers build for sparse gradients.
Its parameters are the op's inputs in order, and its keyword-only parameters are the op's attributes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Operation, Value, register, shapes
from eddyflow.graph.definition import require
from eddyflow.ops.array.gathering import check_indices
from eddyflow.ops.core.variables import PartialUpdate, Update

Rule = Callable[..., tuple[Any, ...]]

SPARSE_TYPES: list[str] = []


class Apply(Update):
    """A rule applied to whole variables. The first `written` inputs are the variable and its slots."""

    def __init__(self, name: str, rule: Rule, written: int, resource: bool, sparse: bool = False) -> None:
        self.type = f"{'Resource' * resource}{'Sparse' * sparse}Apply{name}"
        self.rule, self.written = rule, written
        parameters = list(inspect.signature(rule).parameters.values())[1:]
        self.names = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
        self.flags = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
        self.grad = self.names.index("grad" if "grad" in self.names else "delta")
        inputs = [
            f"{name}: {'Ref(T)' if position < written else 'int64' if name == 'global_step' else 'T'}"
            for position, name in enumerate(self.names)
        ]
        inputs[self.grad + 1 : self.grad + 1] = ["indices: Tindices"] * sparse
        self.signature = ", ".join(inputs) + (" ->" if resource else " -> out: Ref(T)")
        self.attrs = "; ".join(
            [
                "T: inexact",
                *["Tindices: index"] * sparse,
                "use_locking: bool = False",
                *(f"{flag}: bool = {default}" for flag, default in self.flags.items()),
            ]
        )

    def _is_setting(self, position: int) -> bool:
        return position >= self.written and position != self.grad

    def _merged(self, given: Sequence[Dims]) -> Dims:
        dims: Dims = None
        for position, each in enumerate(given):
            if not self._is_setting(position):
                dims = shapes.merge(dims, each)
            elif each:
                raise ValueError(f"{self.names[position]} must be a scalar, but has shape {shapes.show(each)}")
        return dims

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [self._merged([tensor.dims for tensor in op.inputs])] * len(op.outputs)

    def _updated(self, xp: Any, op: Operation, inputs: Sequence[Any]) -> tuple[Any, ...]:
        var = inputs[0]
        for position, (name, value) in enumerate(zip(self.names, inputs)):
            message = f"{name} must {'be a scalar' if self._is_setting(position) else 'have the shape of var'}"
            if value.ndim != (0 if self._is_setting(position) else var.ndim):
                raise ValueError(message)
            for size, wanted in zip(value.shape, var.shape):
                if size is not wanted:
                    require(xp, size == wanted, message)
        inputs = [each.astype(var.dtype) if name == "global_step" else each for name, each in zip(self.names, inputs)]
        return self.rule(xp, *inputs, **{flag: op.attrs[flag] for flag in self.flags})

    def formula(self, xp: Any, op: Operation, *inputs: Any) -> Any:
        new = self._updated(xp, op, inputs)
        return new if self.written > 1 else new[0]


class SparseApply(Apply, PartialUpdate):
    """A rule applied to the rows at `indices`. A repeated row is updated once for each time that it occurs."""

    def shapes(self, op: Operation) -> Sequence[Dims]:
        given = [tensor.dims for tensor in op.inputs]
        shapes.with_rank(given.pop(self.grad + 1), 1)
        rows = given[self.grad]
        given[self.grad] = rows and (None, *rows[1:])
        return [self._merged(given)] * len(op.outputs)

    kernel = PartialUpdate.kernel

    def overwrite(self, op: Operation, *values: Value) -> None:
        inputs = list(values)
        indices, grad = inputs.pop(self.grad + 1), inputs[self.grad]
        if indices.shape != grad.shape[:1] or any(old.shape != values[0].shape for old in values[: self.written]):
            raise ValueError("grad must have one row for each index, and the slots the shape of var")
        check_indices(indices, len(inputs[0]))
        touched, places = np.unique(indices, return_inverse=True)
        state = [old[touched] for old in values[: self.written]]
        pending = np.arange(len(indices))
        while len(pending):
            rows, first = np.unique(places[pending], return_index=True)
            inputs[: self.written], inputs[self.grad] = [array[rows] for array in state], grad[pending[first]]
            for array, new in zip(state, self._updated(np, op, inputs)):
                array[rows] = new
            pending = np.delete(pending, first)
        for variable, part in zip(values, state):
            variable[touched] = part


def _rule(name: str, written: int, sparse: bool = True) -> Callable[[Rule], Rule]:
    def define(rule: Rule) -> Rule:
        for resource in (False, True):
            register(Apply(name, rule, written, resource))
            if sparse:
                SPARSE_TYPES.append(register(SparseApply(name, rule, written, resource, sparse=True)).type)
        return rule

    return define


def _toward(average: Any, value: Any, decay: Any) -> Any:
    return average + (value - average) * (1 - decay)


def _shrunk(xp: Any, value: Any, amount: Any) -> Any:
    """`value` moved toward zero by `amount`, but not past it."""
    return xp.sign(value) * xp.maximum(xp.abs(value) - amount, 0)


@_rule("GradientDescent", 1, sparse=False)
def gradient_descent(xp: Any, var: Any, alpha: Any, delta: Any) -> tuple[Any, ...]:
    return (var - delta * alpha,)


@_rule("ProximalGradientDescent", 1)
def proximal_gradient_descent(xp: Any, var: Any, alpha: Any, l1: Any, l2: Any, grad: Any) -> tuple[Any, ...]:
    return (_shrunk(xp, var - grad * alpha, alpha * l1) / (1 + alpha * l2),)


@_rule("Momentum", 2)
def plain_momentum(
    xp: Any, var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, *, use_nesterov: bool = False
) -> tuple[Any, ...]:
    accum = accum * momentum + grad
    return var - (grad + accum * momentum if use_nesterov else accum) * lr, accum


@_rule("KerasMomentum", 2)
def keras_momentum(
    xp: Any, var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, *, use_nesterov: bool = False
) -> tuple[Any, ...]:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@_rule("Adagrad", 2)
def adagrad(xp: Any, var: Any, accum: Any, lr: Any, grad: Any, *, update_slots: bool = True) -> tuple[Any, ...]:
    return adagrad_v2(xp, var, accum, lr, 0, grad, update_slots=update_slots)


@_rule("AdagradV2", 2)
def adagrad_v2(
    xp: Any, var: Any, accum: Any, lr: Any, epsilon: Any, grad: Any, *, update_slots: bool = True
) -> tuple[Any, ...]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (xp.sqrt(accum) + epsilon), accum


@_rule("ProximalAdagrad", 2)
def proximal_adagrad(xp: Any, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> tuple[Any, ...]:
    accum = accum + grad * grad
    return *proximal_gradient_descent(xp, var, lr / xp.sqrt(accum), l1, l2, grad), accum


@_rule("AdagradDA", 3)
def adagrad_da(
    xp: Any,
    var: Any,
    gradient_accumulator: Any,
    gradient_squared_accumulator: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    global_step: Any,
) -> tuple[Any, ...]:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    return -lr * _shrunk(xp, total, l1 * global_step) / (l2 * global_step * lr + xp.sqrt(squares)), total, squares


@_rule("Adadelta", 3)
def adadelta(
    xp: Any, var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
) -> tuple[Any, ...]:
    accum = accum * rho + grad * grad * (1 - rho)
    step = xp.sqrt(accum_update + epsilon) / xp.sqrt(accum + epsilon) * grad
    return var - step * lr, accum, accum_update * rho + step * step * (1 - rho)


@_rule("RMSProp", 3)
def rms_prop(
    xp: Any, var: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> tuple[Any, ...]:
    ms = _toward(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@_rule("CenteredRMSProp", 4)
def centered_rms_prop(
    xp: Any, var: Any, mg: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> tuple[Any, ...]:
    mg, ms = _toward(mg, grad, rho), _toward(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / xp.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


def _adam_rate(xp: Any, lr: Any, beta1_power: Any, beta2_power: Any) -> Any:
    return lr * xp.sqrt(1 - beta2_power) / (1 - beta1_power)


@_rule("Adam", 3, sparse=False)
def adam(
    xp: Any,
    var: Any,
    m: Any,
    v: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
    *,
    use_nesterov: bool = False,
) -> tuple[Any, ...]:
    m, v = _toward(m, grad, beta1), _toward(v, grad * grad, beta2)
    direction = _toward(m, grad, beta1) if use_nesterov else m
    return var - direction * _adam_rate(xp, lr, beta1_power, beta2_power) / (xp.sqrt(v) + epsilon), m, v


@_rule("AdamWithAmsgrad", 4, sparse=False)
def amsgrad(
    xp: Any,
    var: Any,
    m: Any,
    v: Any,
    vhat: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
) -> tuple[Any, ...]:
    m, v = _toward(m, grad, beta1), _toward(v, grad * grad, beta2)
    vhat = xp.maximum(vhat, v)
    return var - m * _adam_rate(xp, lr, beta1_power, beta2_power) / (xp.sqrt(vhat) + epsilon), m, v, vhat


@_rule("AdaMax", 3, sparse=False)
def ada_max(
    xp: Any, var: Any, m: Any, v: Any, beta1_power: Any, lr: Any, beta1: Any, beta2: Any, epsilon: Any, grad: Any
) -> tuple[Any, ...]:
    m, v = _toward(m, grad, beta1), xp.maximum(v * beta2, xp.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_rule("Ftrl", 3)
def ftrl(
    xp: Any, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, lr_power: Any
) -> tuple[Any, ...]:
    return ftrl_v2(xp, var, accum, linear, grad, lr, l1, l2, 0, lr_power)


@_rule("FtrlV2", 3)
def ftrl_v2(
    xp: Any, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, l2_shrinkage: Any, lr_power: Any
) -> tuple[Any, ...]:
    before, accum = accum**-lr_power, accum + grad * grad
    after = accum**-lr_power
    linear = linear + grad + var * (2 * l2_shrinkage) - (after - before) / lr * var
    solved = -_shrunk(xp, linear, l1) / (after / lr + 2 * l2)
    return xp.where(xp.abs(linear) > l1, solved, xp.zeros_like(solved)), accum, linear


@_rule("AddSign", 2, sparse=False)
def add_sign(xp: Any, var: Any, m: Any, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Any) -> tuple[Any, ...]:
    m = _toward(m, grad, beta)
    return var - lr * (alpha + sign_decay * xp.sign(grad) * xp.sign(m)) * grad, m


@_rule("PowerSign", 2, sparse=False)
def power_sign(
    xp: Any, var: Any, m: Any, lr: Any, logbase: Any, sign_decay: Any, beta: Any, grad: Any
) -> tuple[Any, ...]:
    m = _toward(m, grad, beta)
    return var - lr * xp.exp(logbase * sign_decay * xp.sign(grad) * xp.sign(m)) * grad, m
