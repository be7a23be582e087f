"""What the walk of a program knows of its values, and the problems that it finds. None is an unknown value."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Place(NamedTuple):
    file: Path
    line: int


class Problem(NamedTuple):
    place: Place
    message: str
    error: type[Exception]
    is_certain: bool = True  # It happens whenever the module or function that is being walked runs.
    trail: tuple[Place, ...] = ()  # The imports and calls that lead to it, outermost first.


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class External:
    """Something of TensorFlow or of a module that is not followed, by its dotted name."""

    path: str


@dataclass(eq=False)
class Module:
    name: str
    file: Path | None
    folders: list[str] | None  # Of a package.
    is_own: bool = False
    is_followed: bool = True
    names: dict[str, Value] = field(default_factory=dict)
    star_sources: list[str] = field(default_factory=list)  # The external modules from which it imports *.
    reassigned: set[str] = field(default_factory=set)  # Names that some function declares global or nonlocal.


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    module: Module
    scope: ChainMap[str, Value]
    defaults: dict[str, Value]
    owner: Class | None = None


@dataclass(eq=False)
class Class:
    bases: list[Value]
    names: dict[str, Value] = field(default_factory=dict)
    fields: dict[str, Value] = field(default_factory=dict)  # What its instances' attributes were seen to hold.

    def lineage(self) -> Iterator[Class]:
        yield self
        for base in self.bases:
            if isinstance(base, Class):
                yield from base.lineage()

    def find(self, name: str) -> Value:
        return next((each.names[name] for each in self.lineage() if name in each.names), None)

    def foreign_bases(self) -> list[Value]:
        return [base for each in self.lineage() for base in each.bases if not isinstance(base, Class)]


@dataclass(frozen=True)
class Instance:
    of: Class


@dataclass(frozen=True)
class Method:
    function: Function
    receiver: Instance | Class


Value = Constant | External | Module | Function | Class | Instance | Method | None
