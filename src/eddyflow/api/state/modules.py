"""`tf.Module`: a named object that finds the variables in its attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from eddyflow.api.framework.nest import flatten_with_tuple_paths
from eddyflow.api.layers.base import snake_case
from eddyflow.api.state.variables import Variable
from eddyflow.graph import TensorShape, name_scope

Value = TypeVar("Value")
Path = tuple[str | int, ...]


class Module:
    """A named object that finds the variables and the other modules among its attributes."""

    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = frozenset()  # The attributes that are not searched.

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"A module's name must be a Python identifier, not {name!r}")
        self._name = name or snake_case(type(self).__name__)
        with name_scope(self._name) as self._scope_name:
            pass

    def __setattr__(self, name: str, value: Any) -> None:
        # As in TensorFlow, a read-only property may be given the value that it has. A tensor's shape counts as one.
        found = getattr(type(self), name, None)
        if isinstance(found, property) and found.fset is None:
            present = getattr(self, name)
            if present is value or (isinstance(value, TensorShape) and value.sizes == getattr(present, "sizes", ())):
                return
        super().__setattr__(name, value)

    name = property(lambda self: self._name)
    name_scope = property(lambda self: name_scope(self._scope_name))
    submodules = property(lambda self: tuple(self._flatten(predicate=lambda part: isinstance(part, Module))))
    variables = property(lambda self: tuple(self._flatten(predicate=lambda part: isinstance(part, Variable))))
    trainable_variables = property(lambda self: tuple(each for each in self.variables if each.trainable))

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
    ) -> Iterator[Any]:
        """The leaves of the attributes, each once. With paths, a leaf comes once for each path to it."""
        seen = set()
        for path, leaf in _leaves(self, (), recursive, attribute_traversal_key, {id(self)}):
            if (with_path or id(leaf) not in seen) and leaf is not self and (predicate is None or predicate(leaf)):
                seen.add(id(leaf))
                yield (path, leaf) if with_path else leaf

    def _no_dependency(self, value: Value) -> Value:
        """`value` itself. TensorFlow wraps the lists and dicts among a module's attributes unless they pass here."""
        return value

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped


def _leaves(
    holder: Any, path: Path, recursive: bool, order: Callable[[str], Any] | None, entered: set[int]
) -> Iterator[tuple[Path, Any]]:
    """Everything in the attributes, by their names, and then what the modules and layers among that hold."""
    ignored = getattr(holder, "_TF_MODULE_IGNORED_PROPERTIES", ())
    own = [
        ((*path, name, *place), leaf)
        for name in sorted(vars(holder).keys() - ignored, key=order)
        for place, leaf in flatten_with_tuple_paths(vars(holder)[name])
    ]
    yield from own
    for place, leaf in own if recursive else ():
        if id(leaf) in entered:
            continue
        if isinstance(leaf, Module):
            entered.add(id(leaf))
            yield from _leaves(leaf, place, recursive, order, entered)
        elif hasattr(type(leaf), "trainable_weights"):
            yield from (((*place, "weights", number), weight) for number, weight in enumerate(leaf.weights))
