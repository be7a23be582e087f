"""Helpers for arguments that have several forms or names."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")


def listed(value: Any) -> list[Any]:
    """An argument that is one item, or several in a list or tuple."""
    return list(value) if isinstance(value, (list, tuple)) else [value]


def either(name: str, value: Any, other_name: str, other: Any, default: Any = None) -> Any:
    """The value of an argument that has two names."""
    if value is not None and other is not None:
        raise ValueError(f"Cannot specify both '{other_name}' and '{name}'")
    return next((each for each in (value, other) if each is not None), default)


def with_keywords(function: Callable[..., _R], **renamed: str) -> Callable[..., _R]:
    """`function`, also taking each keyword of `renamed` for the parameter that it maps to."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> _R:
        return function(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})

    return call


def keyword_aliases(**aliases: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """`with_keywords` as a decorator."""
    return lambda function: with_keywords(function, **aliases)
