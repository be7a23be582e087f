"""Values that have their own versions of ops and functions, as ragged tensors do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Overriding:
    """A value that cannot become a tensor, and takes over the calls that it is passed to."""

    def _elementwise(self, function: Callable[..., Any], operands: Iterable[Any]) -> Any:
        """The result of `function`, which works element by element, on `operands`. This value is among them."""
        raise NotImplementedError

    def _called(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of an `overridable` function, among whose arguments this value is."""
        raise NotImplementedError


def overriding(values: Iterable[Any]) -> Overriding | None:
    """The first such value among `values`, or in a list among them."""
    for value in values:
        if isinstance(value, Overriding):
            return value
        if isinstance(value, (list, tuple)) and value and not isinstance(value[0], (int, float)):
            for item in value:
                if isinstance(item, Overriding):
                    return item
    return None


def overridable(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Lets an `Overriding` argument take over a function. One that is a single elementwise op has no need of this."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if (found := overriding((*args, *kwargs.values()))) is not None:
            return found._called(function, args, kwargs)
        return function(*args, **kwargs)

    return call
