"""`tf.compat.v2.Variable`."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.state import variables
from eddyflow.graph import DType


class _AnyVariable(type(variables.Variable)):  # type: ignore[misc]
    """In TensorFlow this class is the base of every variable, and calling it makes a resource variable."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, variables.Variable) if cls is Variable else super().__instancecheck__(instance)

    def __call__(cls, *args: Any, **kwargs: Any) -> variables.Variable:
        return _create(*args, **kwargs) if cls is Variable else super().__call__(*args, **kwargs)


class Variable(variables.Variable, metaclass=_AnyVariable):
    """A resource variable. In a graph it joins the usual collections, and has to be initialised."""


def _create(
    initial_value: Any = None,
    trainable: bool | None = None,
    validate_shape: bool = True,
    caching_device: str | None = None,
    name: str | None = None,
    variable_def: Any = None,
    dtype: DType | None = None,
    import_scope: str | None = None,
    constraint: Any = None,
    synchronization: variables.VariableSynchronization = variables.VariableSynchronization.AUTO,
    aggregation: variables.VariableAggregation = variables.VariableAggregation.NONE,
    shape: TensorInput | None = None,
) -> variables.Variable:
    return variables.Variable(**locals(), use_resource=True)
