"""Finding, without running a project, the TensorFlow names that it uses and that we lack."""

from __future__ import annotations

import ast
import json
import os
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import eddyflow.v1
from eddyflow.launch.failures import PYTHON2_ADVICE, is_python2
from eddyflow.v1.missing import Missing, correction

_ABSENT = "does not exist."
_LOOKUP_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError"}


class Finding(NamedTuple):
    place: str
    line: int
    message: str


def source_files(root: Path) -> Iterator[Path]:
    """The scripts and notebooks under `root`, leaving out hidden folders and virtual environments."""
    if not root.is_dir():
        yield root
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
        yield from (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb")))


def problem_with(path: str) -> str | None:
    """Why `tf.<path>` will not work. What follows a class, function or value is not looked at."""
    found: Any = eddyflow.v1
    names = list(filter(None, path.split(".")))
    for depth, name in enumerate(names, 1):
        try:
            found = getattr(found, name)
        except AttributeError:
            absent = ".".join(names[:depth])
            return f"tf.{absent} {_ABSENT} {correction(absent.removeprefix('compat.v1.'))}".rstrip()
        except ImportError as error:
            return f"tf.{'.'.join(names[:depth])} cannot be loaded: {error}"
        if not isinstance(found, ModuleType):
            return found.explain() if isinstance(found, Missing) else None
    return None


def _exists(path: str) -> bool:
    return _ABSENT not in (problem_with(path.removeprefix("tensorflow")) or "")


class _Uses(ast.NodeVisitor):
    """Collects (line, path) for each use of a name of TensorFlow, through imports and plain assignments."""

    def __init__(self) -> None:
        self.aliases: dict[str, str] = {}
        self.found: list[tuple[int, str]] = []

    def path_of(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute):
            return (owner := self.path_of(node.value)) and f"{owner}.{node.attr}"
        return self.aliases.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, path: str | None) -> None:
        if path and f"{path}.".startswith(("tensorflow.", "eddyflow.v1.")):
            self.aliases[name] = path.replace("eddyflow.v1", "tensorflow", 1)
        else:
            self.aliases.pop(name, None)

    def _imported(self, line: int, name: str, path: str) -> None:
        self._bind(name, path)
        if name in self.aliases:
            self.found.append((line, self.aliases[name]))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._imported(node.lineno, alias.asname or alias.name, alias.name)
            if not alias.asname:
                package = alias.name.partition(".")[0]
                self._bind(package, package)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            path = "." * node.level + f"{node.module}.{alias.name}".removesuffix(".*")
            self._imported(alias.lineno, alias.asname or alias.name, path)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._bind(target.id, self.path_of(node.value))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        outer = dict(self.aliases)
        for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            self._bind(argument.arg, None)
        self.generic_visit(node)
        self.aliases = outer

    def _uses_in(self, nodes: Iterable[ast.AST]) -> list[tuple[int, str]]:
        before, self.found = self.found, []
        for node in nodes:
            self.visit(node)
        inside, self.found = self.found, before
        return inside

    def visit_Try(self, node: ast.Try) -> None:
        """Of a name and its fallback for another version of TensorFlow, only the one that would run counts."""
        tried, fallback = self._uses_in(node.body), self._uses_in(node.handlers)
        caught = {
            name.id
            for handler in node.handlers
            if handler.type
            for name in ast.walk(handler.type)
            if isinstance(name, ast.Name)
        }
        expected = bool(caught & _LOOKUP_ERRORS)
        if all(_exists(path) for _, path in tried):
            self.found += tried if expected and caught <= _LOOKUP_ERRORS else tried + fallback
        else:
            self.found += fallback if expected or (fallback and caught <= {"Exception"}) else tried + fallback
        self.found += self._uses_in([*node.orelse, *node.finalbody])

    def visit_If(self, node: ast.If) -> None:
        """Likewise where the program asks first whether a name is there."""
        match node.test:
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(name))]) | ast.Compare(
                ast.Constant(str(name)), [ast.In()], [ast.Call(ast.Name("dir"), [owner])]
            ) if path := self.path_of(owner):
                self.found += self._uses_in(node.body if _exists(f"{path}.{name}") else node.orelse)
            case _:
                self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if path := self.path_of(node):
            self.found.append((node.lineno, path))
        else:
            self.generic_visit(node)


def _pieces(file: Path) -> Iterator[tuple[str, str]]:
    """A script, or each code cell of a notebook, with a name for it."""
    if file.suffix != ".ipynb":
        with tokenize.open(file) as text:
            yield str(file), text.read()
        return
    for number, cell in enumerate(json.loads(file.read_bytes())["cells"], 1):
        lines = "".join(cell["source"]).splitlines()
        if cell["cell_type"] == "code":
            yield (
                f"{file}[cell {number}]",
                "\n".join("" if line.lstrip().startswith(("%", "!")) else line for line in lines),
            )


def scan(file: Path) -> Iterator[Finding]:
    uses = _Uses()
    try:
        pieces = list(_pieces(file))
    except (OSError, ValueError, SyntaxError, KeyError, TypeError) as error:
        yield Finding(str(file), 1, f"Cannot be read: {error}")
        return
    for place, source in pieces:
        uses.found = []
        try:
            with warnings.catch_warnings(action="ignore"):
                uses.visit(ast.parse(source, place))
        except SyntaxError as error:
            yield Finding(place, error.lineno or 1, PYTHON2_ADVICE if is_python2(error) else f"Bad syntax: {error.msg}")
        except (ValueError, RecursionError) as error:
            yield Finding(place, 1, f"Cannot be parsed: {error}")
        for line, path in sorted(set(uses.found)):
            if problem := problem_with(path.removeprefix("tensorflow")):
                yield Finding(place, line, problem)
