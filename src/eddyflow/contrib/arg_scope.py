"""`arg_scope`: default keyword arguments for chosen functions, within a `with` block."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Scope = dict[str, dict[str, Any]]
_scopes: list[Scope] = [{}]
_scoped: dict[str, Callable[..., Any]] = {}


def arg_scope_func_key(op: Any) -> str:
    """The key under which a scope holds a function's defaults."""
    return getattr(op, "_key_op", str(op))


def current_arg_scope() -> Scope:
    """The defaults in force, as a dict from each function's key to its keyword arguments."""
    return _scopes[-1]


def has_arg_scope(func: Any) -> bool:
    """Whether a function was decorated with `add_arg_scope`."""
    return arg_scope_func_key(func) in _scoped


def arg_scoped_arguments(func: Any) -> tuple[str, ...]:
    """The names of the arguments of a decorated function that `arg_scope` can set."""
    parameters = inspect.signature(_scoped[arg_scope_func_key(func)]).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.default is not parameter.empty)


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator that lets `arg_scope` give a function default keyword arguments."""
    key = arg_scope_func_key(func)

    @functools.wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **{**_scopes[-1].get(key, {}), **kwargs})

    _scoped[key] = func
    with_defaults.__dict__["_key_op"] = key
    return with_defaults


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Scope]:
    """Add `kwargs` to the defaults of the listed functions, or enter again a scope that this yielded."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("An arg_scope that is entered again takes no keyword arguments.")
        scope = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, (list, tuple)):
        scope = dict(_scopes[-1])
        for op in list_ops_or_scope:
            if not has_arg_scope(op):
                raise ValueError(f"{op} is not decorated with @add_arg_scope")
            key = arg_scope_func_key(op)
            scope[key] = {**scope.get(key, {}), **kwargs}
    else:
        raise TypeError(f"arg_scope takes a list of functions or an earlier scope, not {list_ops_or_scope!r}")
    _scopes.append(scope)
    try:
        yield scope
    finally:
        _scopes.pop()
