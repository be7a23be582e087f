"""`tensorflow.python.util`'s decorators, which code copied from TensorFlow imports."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn


def annotation(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """A decorator with arguments that only documents: `deprecated(...)`, `tf_export(...)`."""
    del args, kwargs  # They describe the function for TensorFlow's documentation.
    return unchanged


def unchanged(target: Any) -> Any:
    """Return `target` itself, in place of a decorator that cannot change a result."""
    return target


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    if old_value is not None and new_value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{new_name}'")
    return new_value if old_value is None else old_value


def make_decorator(target: Any, decorator_func: Any, *args: Any, **kwargs: Any) -> Any:
    del args, kwargs  # They describe the function for TensorFlow's documentation.
    return functools.update_wrapper(decorator_func, target)


def unwrap(maybe_tf_decorator: Any) -> tuple[list[Any], Any]:
    return [], inspect.unwrap(maybe_tf_decorator)


def hide_attribute_from_api(deprecation_message: str) -> property:
    """A class attribute that hides an inherited one: reading it raises AttributeError with this message."""

    def refuse(_self: object) -> NoReturn:
        raise AttributeError(deprecation_message)

    return property(refuse)
