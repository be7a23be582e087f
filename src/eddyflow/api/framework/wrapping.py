"""Helpers for functions that are little more than one op, or than another function."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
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


def listed(value: Any) -> list[Any]:
    """An argument that is one item, or a list or tuple of them."""
    return list(value) if isinstance(value, (list, tuple)) else [value]


def either(name: str, value: Any, other_name: str, other: Any, default: Any = None) -> Any:
    """The value of an argument that has two names."""
    if value is not None and other is not None:
        raise ValueError(f"Cannot specify both '{other_name}' and '{name}'")
    return next((each for each in (value, other) if each is not None), default)


def with_keywords(function: Callable[..., Any], **renamed: str) -> Callable[..., Any]:
    """`function`, also taking each keyword of `renamed` for the parameter that it maps to."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})

    return call
