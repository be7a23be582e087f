"""`tf.Module`: a named object that finds the variables in its attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from eddyflow.api.layers.base import snake_case
from eddyflow.api.state.variables import Variable
from eddyflow.graph import name_scope, nest


class Module:
    """A named object that finds the variables and the other modules among its attributes."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"A module's name must be a Python identifier, not {name!r}")
        self._name = name or snake_case(type(self).__name__)
        with name_scope(self._name) as self._scope_name:
            pass

    name = property(lambda self: self._name)
    name_scope = property(lambda self: name_scope(self._scope_name))
    submodules = property(lambda self: self._found(Module))
    variables = property(lambda self: self._found(Variable))
    trainable_variables = property(lambda self: tuple(each for each in self.variables if each.trainable))

    def _found(self, kind: type) -> tuple[Any, ...]:
        return tuple(part for part in _parts(self, {id(self)}) if isinstance(part, kind))

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped


def _parts(holder: Any, seen: set[int]) -> Iterator[Any]:
    """Everything in the attributes once, by their names, and then what the modules and layers among that hold."""
    leaves = {id(leaf): leaf for leaf in nest.flatten(vars(holder)) if id(leaf) not in seen}
    seen.update(leaves)
    yield from leaves.values()
    for leaf in leaves.values():
        if isinstance(leaf, Module):
            yield from _parts(leaf, seen)
        elif hasattr(type(leaf), "trainable_weights"):
            yield from _parts(SimpleNamespace(weights=leaf.weights), seen)
