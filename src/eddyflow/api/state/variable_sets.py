"""The graph's collections of variables, and ops that initialise or check many variables at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.framework import graphs
from eddyflow.api.state.variables import Variable
from eddyflow.graph import GraphKeys, Operation, Tensor, dtypes, name_scope
from eddyflow.ops import constant, raw


def _collection(*keys: str) -> Callable[..., list[Variable]]:
    def variables(scope: str | None = None) -> list[Variable]:
        return [variable for key in keys for variable in graphs.get_collection(key, scope)]

    return variables


def global_variables(scope: str | None = None) -> list[Variable]:
    """The variables that a Saver saves by default, or those of them whose names match `scope`."""
    return graphs.get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables that are not saved, such as the totals of metrics, or those of them whose names match `scope`."""
    return graphs.get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    """The variables that are marked as a model's own, or those of them whose names match `scope`."""
    return graphs.get_collection(GraphKeys.MODEL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that optimizers train by default, or those of them whose names match `scope`."""
    return graphs.get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """The variables whose moving averages are kept, or those of them whose names match `scope`."""
    return graphs.get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


all_saveable_objects = _collection(GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS)


def variables_initializer(var_list: Any, name: str = "init") -> Operation:
    """An op that gives each variable of `var_list` its initial value."""
    return graphs.group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    """An op that gives each global variable made so far its initial value."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that gives each local variable made so far its initial value."""
    return variables_initializer(local_variables())


def is_variable_initialized(variable: Any) -> Tensor:
    """Whether a variable has a value yet, as a bool tensor."""
    return variable.is_initialized() if isinstance(variable, Variable) else raw.IsVariableInitialized(variable)


def _or_all(var_list: Any) -> list[Variable]:
    return global_variables() + local_variables() if var_list is None else list(var_list)


def report_uninitialized_variables(var_list: Any = None, name: str = "report_uninitialized_variables") -> Tensor:
    """The names of those variables that have no value."""
    variables = _or_all(var_list)
    with name_scope(name, values=variables):
        names = constant(np.array([variable.op.name for variable in variables], object), dtypes.string)
        if not variables:
            return names
        missing = raw.LogicalNot(raw.Pack([is_variable_initialized(variable) for variable in variables]))
        return raw.GatherV2(names, raw.Reshape(raw.Where(missing), [-1]), 0)


def assert_variables_initialized(var_list: Any = None) -> Tensor | None:
    """A tensor that fails with FailedPreconditionError if one of the variables has no value."""
    variables = _or_all(var_list)
    if not variables:
        return None
    with graphs.control_dependencies([variable.read_value() for variable in variables]):
        return raw.Identity([-1 if variable.rank is None else variable.rank for variable in variables])
