"""Helpers for functions that are little more than one op."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from eddyflow.ops.build import apply


def op_function(op_type: str, parameters: str, **defaults: Any) -> Callable[..., Any]:
    """A function `f(*parameters, **defaults, name=None)` that builds one op.

    `parameters` are the op's inputs in order, and `defaults` its attributes.
    """
    kind, inputs = Parameter.POSITIONAL_OR_KEYWORD, parameters.split()
    signature = Signature(
        [Parameter(each, kind) for each in inputs]
        + [Parameter(key, kind, default=value) for key, value in {**defaults, "name": None}.items()]
    )

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) == len(inputs) and not kwargs:
            return apply(op_type, *args, **defaults)
        given = signature.bind(*args, **kwargs).arguments
        values = [given.pop(each) for each in inputs]
        return apply(op_type, *values, **{**defaults, **given})

    function.__dict__["__signature__"] = signature
    function.__name__ = function.__qualname__ = "".join(
        f"_{letter.lower()}" if letter.isupper() else letter for letter in op_type
    )[1:]
    function.__doc__ = f"Add a {op_type} op to the graph."
    return function


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that also has an older name."""
    if old_value is not None and value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{name}'")
    return value if old_value is None else old_value
