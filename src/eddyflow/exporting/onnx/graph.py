"""The ONNX graph while it is built: values, nodes, and the nested scopes that Loop and If own."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

Dims = tuple[int | None, ...]


class Unexportable(Exception):
    """An op cannot be written as ONNX, for the reason given."""


class Value:
    """A tensor whose rank is known. It is a constant, an input of `scope`, or an output of `node`."""

    def __init__(self, dtype: np.dtype, dims: Dims, scope: Scope | None) -> None:
        self.dtype, self.dims, self.scope = np.dtype(dtype), tuple(dims), scope
        self.node: Node | None = None
        self.const: np.ndarray | None = None
        self.name = ""  # A suggestion for a constant, and binding for the model's inputs and outputs.
        self.is_sequence = False


@dataclass(eq=False)
class Node:
    op_type: str
    inputs: list[Value | None]
    attrs: dict[str, object]
    source: str  # The name of the graph's op that it comes from.
    outputs: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Scope:
    """A graph. Its nodes may use the values of the scopes around it."""

    parent: Scope | None = None
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    known: dict[Hashable, Node] = field(default_factory=dict)  # For common-subexpression elimination.
    source: str = ""  # The name of the op that is being converted.

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def holds(self, value: Value) -> bool:
        """Whether the value is made here or further in."""
        return value.scope is not None and self in value.scope.chain()


_current: ContextVar[Scope] = ContextVar("scope")


def current_scope() -> Scope:
    return _current.get()


def new_scope() -> Scope:
    return Scope(current_scope(), source=current_scope().source)


@contextmanager
def inside(scope: Scope) -> Iterator[Scope]:
    token = _current.set(scope)
    try:
        yield scope
    finally:
        _current.reset(token)
