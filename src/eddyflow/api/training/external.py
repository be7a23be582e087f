"""`tf.contrib.opt.ScipyOptimizerInterface`: SciPy's optimizers, driven by a graph's losses and gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.framework import graphs
from eddyflow.api.framework.gradients import gradients
from eddyflow.api.state import variable_sets
from eddyflow.graph import Tensor, get_default_session
from eddyflow.ops import convert, zeros_like


class ExternalOptimizerInterface:
    """Presents the variables as one vector. Subclasses define `_minimize`."""

    def __init__(
        self,
        loss: Tensor,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self._loss, self._equalities, self._inequalities = loss, list(equalities or ()), list(inequalities or ())
        self._vars = variable_sets.trainable_variables() if var_list is None else list(var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._shapes = [var.shape.as_list() for var in self._vars]
        self._ends = np.cumsum([var.shape.num_elements() for var in self._vars])
        self._packed_bounds = None
        if var_to_bounds is not None:
            limits = [var_to_bounds.get(var, (-np.inf, np.inf)) for var in self._vars]
            low, high = (
                _packed([np.broadcast_to(pair[side], shape) for pair, shape in zip(limits, self._shapes)])
                for side in (0, 1)
            )
            self._packed_bounds = list(zip(low, high))
        self._placeholders = [graphs.placeholder(var.dtype.base_dtype, var.shape) for var in self._vars]
        self._updates = graphs.group([var.assign(value) for var, value in zip(self._vars, self._placeholders)])
        self._slopes = {
            tensor: [
                zeros_like(var) if grad is None else convert(grad)
                for grad, var in zip(gradients(tensor, self._vars), self._vars)
            ]
            for tensor in (loss, *self._equalities, *self._inequalities)
        }
        self.optimizer_kwargs = optimizer_kwargs

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
        **run_kwargs: Any,
    ) -> None:
        """Set the variables to the optimum. `loss_callback` gets the values of `fetches` at each evaluation."""
        session = session or get_default_session()
        start = _packed(session.run(self._vars))

        def load(x: np.ndarray) -> None:
            pieces = [piece.reshape(shape) for piece, shape in zip(np.split(x, self._ends[:-1]), self._shapes)]
            session.run(self._updates, dict(zip(self._placeholders, pieces)))

        def at(x: np.ndarray, wanted: Any) -> Any:
            load(x)
            return session.run(wanted, feed_dict, **run_kwargs)

        def loss_and_gradient(x: np.ndarray) -> tuple[Any, np.ndarray]:
            loss, slopes, extra = at(x, [self._loss, self._slopes[self._loss], list(fetches or ())])
            if loss_callback is not None:
                loss_callback(*extra)
            return loss, _packed(slopes)

        def values(tensors: list[Tensor]) -> list[Callable[..., Any]]:
            return [lambda x, tensor=tensor: at(x, tensor) for tensor in tensors]

        def slopes(tensors: list[Tensor]) -> list[Callable[..., Any]]:
            return [lambda x, tensor=tensor: _packed(at(x, self._slopes[tensor])) for tensor in tensors]

        result = start  # What the variables go back to if the optimizer fails.
        try:
            result = self._minimize(
                initial_val=start.copy(),
                loss_grad_func=loss_and_gradient,
                equality_funcs=values(self._equalities),
                equality_grad_funcs=slopes(self._equalities),
                inequality_funcs=values(self._inequalities),
                inequality_grad_funcs=slopes(self._inequalities),
                packed_bounds=self._packed_bounds,
                step_callback=step_callback or (lambda _x: None),
                optimizer_kwargs=self.optimizer_kwargs,
            )
        finally:
            load(result)

    def _minimize(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise NotImplementedError("Subclass ExternalOptimizerInterface and define _minimize.")


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Minimizes a loss over variables with `scipy.optimize.minimize`, which calls back into a session."""

    def _minimize(
        self,
        initial_val: np.ndarray,
        loss_grad_func: Any,
        equality_funcs: Any,
        equality_grad_funcs: Any,
        inequality_funcs: Any,
        inequality_grad_funcs: Any,
        packed_bounds: Any,
        step_callback: Any,
        optimizer_kwargs: dict[str, Any],
    ) -> np.ndarray:
        try:
            from scipy.optimize import minimize
        except ImportError:
            raise ImportError("ScipyOptimizerInterface needs SciPy: pip install scipy") from None
        constraints = [
            {"type": kind, "fun": function, "jac": slope}
            for kind, pairs in (
                ("eq", zip(equality_funcs, equality_grad_funcs)),
                ("ineq", zip(inequality_funcs, inequality_grad_funcs)),
            )
            for function, slope in pairs
        ]
        ours = {"jac": True, "callback": step_callback, "constraints": constraints, "bounds": packed_bounds}
        if clash := ours.keys() & optimizer_kwargs.keys():
            raise ValueError(
                f"{sorted(clash)} cannot be passed on to SciPy. Use var_to_bounds, equalities, "
                "inequalities and step_callback."
            )
        return minimize(loss_grad_func, initial_val, **ours, **{"method": "L-BFGS-B", **optimizer_kwargs}).x


def _packed(arrays: list[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.float64)
