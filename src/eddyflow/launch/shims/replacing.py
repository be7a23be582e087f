"""Changing what a library's function does, while it stays the function that other libraries know.

Registries such as those of NumPy's `__array_function__` protocol, dask and Numba are keyed by the function object.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any


def _forward(*args: Any, _replacement: Any = None, **options: Any) -> Any:
    return _replacement(*args, **options)


def redirect(function: Any, replacement: Callable[..., Any]) -> None:
    """Make calls of a function written in Python go to `replacement(original, ...)`. The object stays the same."""
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    function.__wrapped__ = original  # Keeps the signature that `inspect` shows.
    function.__code__, function.__defaults__ = _forward.__code__, None
    function.__kwdefaults__ = {"_replacement": partial(replacement, original)}


class StandIn:
    """Takes the place of a function written in C, which cannot be changed. Subclasses define `__call__`.

    As the original does, it stays unbound as an attribute of a class and pickles by name, and it equals the original.
    """

    __name__: str

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original
        update_wrapper(self, original)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.original

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.original)
