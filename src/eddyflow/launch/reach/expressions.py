"""Walking expressions: what each gives, as far as that is known, and the problems that it meets."""

from __future__ import annotations

import ast
import builtins
import operator
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eddyflow.launch.reach import externals
from eddyflow.launch.reach.program import Program
from eddyflow.launch.reach.values import (
    Class,
    Constant,
    External,
    Function,
    Instance,
    Method,
    Module,
    Place,
    Problem,
    Value,
)

# These call the functions that they are given, before they return.
_CALLS_BACK = re.compile(r"tensorflow\.(compat\.v1\.)?(while_loop|cond|case|scan|map_fn|fold[lr])|.*\.app\.run")
_BY_COMPUTED_NAME = {
    "builtins.getattr",
    "builtins.eval",
    "builtins.globals",
    "builtins.__import__",
    "importlib.import_module",
}
_ONLY_LOOKS = {"builtins.isinstance", "builtins.issubclass", "builtins.hasattr", "builtins.super"}


class Expressions:
    def __init__(self, program: Program, module: Module, scope: ChainMap[str, Value]) -> None:
        self.program, self.module, self.scope = program, module, scope
        self.problems: list[Problem] = []
        self.is_certain = True  # Whether the code at hand runs whenever its module or function does.
        self.method: Method | None = None  # The one being walked.

    def place(self, node: ast.AST) -> Place:
        return Place(self.module.file or Path(), getattr(node, "lineno", 1))

    def report(self, node: ast.AST, message: str | None, error: type[Exception], is_certain: bool = True) -> None:
        if message:
            self.problems.append(Problem(self.place(node), message, error, is_certain and self.is_certain))

    def inherit(self, node: ast.AST, problems: Iterable[Problem]) -> None:
        """Take on the problems of what `node` imports or calls."""
        for each in problems:
            trail = self.place(node), *each.trail
            self.problems.append(each._replace(is_certain=each.is_certain and self.is_certain, trail=trail))

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        before, self.is_certain = self.is_certain, False
        yield
        self.is_certain = before

    def truth(self, node: ast.expr) -> bool | None:
        found = self.value(node)
        return bool(found.value) if isinstance(found, Constant) else None

    def give_away(self, node: ast.AST, value: Value) -> None:
        """The value goes where it cannot be followed, so it may be called."""
        self.program.escape(value, self.place(node))
        if isinstance(value, External) and self.module.is_own:
            self.report(node, externals.why_unusable(value.path), NotImplementedError, is_certain=False)

    def value(self, node: ast.AST) -> Value:
        match node:
            case ast.Constant(constant):
                return Constant(constant)
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(owner, name):
                return self.member(node, self.value(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return self.define(node)
            case ast.UnaryOp(ast.Not(), operand):
                return externals.folded(operator.not_, [self.value(operand)])
            case ast.Compare(left, [comparison], [right]):
                return externals.folded(externals.COMPARISONS[type(comparison)], [self.value(left), self.value(right)])
            case ast.Subscript(owner, index):
                return externals.folded(operator.getitem, [self.value(owner), self.value(index)])
            case ast.Slice(start, stop, step):
                return externals.folded(slice, [self.value(each or ast.Constant(None)) for each in (start, stop, step)])
            case ast.BoolOp(kind, operands):
                return self._short_circuit(operands, stops_at=isinstance(kind, ast.Or))
            case ast.IfExp(test, if_true, if_false):
                if (holds := self.truth(test)) is not None:
                    return self.value(if_true if holds else if_false)
                with self.perhaps():
                    self._parts([if_true, if_false])
            case ast.Tuple(parts):
                return externals.folded(lambda *known: known, self._parts(parts))
            case ast.NamedExpr(ast.Name(name), assigned):
                self._parts([assigned])
                self.scope[name] = None
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                outer, self.scope = self.scope, self.scope.new_child(dict.fromkeys(assigned_names(node)))
                with self.perhaps():
                    self._parts(ast.iter_child_nodes(node))
                self.scope = outer
            case _:
                self._parts(ast.iter_child_nodes(node))
        return None

    def _parts(self, nodes: Iterable[ast.AST]) -> list[Value]:
        values = []
        for node in nodes:
            values.append(self.value(node))
            self.give_away(node, values[-1])
        return values

    def _short_circuit(self, operands: list[ast.expr], stops_at: bool) -> Value:
        first = self.value(operands[0])
        if len(operands) == 1 or (isinstance(first, Constant) and bool(first.value) is stops_at):
            return first
        if isinstance(first, Constant):
            return self._short_circuit(operands[1:], stops_at)
        with self.perhaps():
            self.give_away(operands[0], first)
            self.give_away(operands[1], self._short_circuit(operands[1:], stops_at))
        return None

    def _named(self, name: str) -> Value:
        if name in self.scope:
            return self.scope[name]
        if hasattr(builtins, name):
            return External(f"builtins.{name}")
        paths = [f"{source}.{name}" for source in self.module.star_sources if externals.is_tensorflow(source)]
        return next((External(path) for path in paths if not externals.why_absent(path)), None)

    def member(self, node: ast.AST, owner: Value, name: str, error: type[Exception] = AttributeError) -> Value:
        match owner:
            case External(path) if f"{path}.{name}" in self.program.patched:
                return None
            case External(path):
                problem = externals.why_absent(f"{path}.{name}")
                self.report(node, problem, error)
                return None if problem else externals.value_at(f"{path}.{name}")
            case Module() if name in owner.names:
                return owner.names[name]
            case Class() if name in owner.names or owner.find(name):
                return _bound(owner.find(name), owner)
            case Instance(of) if found := of.find(name):
                if isinstance(found, Function) and _decorators(found) & {"property", "cached_property", "setter"}:
                    self.give_away(node, Method(found, owner))
                    return None
                return _bound(found, owner)
            case Instance(of) if name in of.fields:
                return of.fields[name]
        self.program.use_name(name)
        return None

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        spec = node.args
        positional = [*spec.posonlyargs, *spec.args]
        pairs = [*zip(positional[::-1], spec.defaults[::-1]), *zip(spec.kwonlyargs, spec.kw_defaults)]
        defaults = {parameter.arg: self.value(default) for parameter, default in pairs if default}
        return Function(node, self.module, self.scope, defaults)

    # Calls

    def _call(self, node: ast.Call) -> Value:
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super")), name) if self.method and self.method.function.owner:
                callee = _bound(Class(self.method.function.owner.bases).find(name), self.method.receiver)
            case ast.Attribute(receiver, name):
                owner = self.value(receiver)
                if isinstance(owner, Constant) and isinstance(owner.value, str) and name in externals.STRING_METHODS:
                    return externals.folded(getattr(owner.value, name), self._parts(node.args))
                callee = self.member(node.func, owner, name)
            case _:
                callee = self.value(node.func)
        arguments = [self.value(each) for each in node.args]
        keywords = {each.arg or "**": self.value(each.value) for each in node.keywords}
        if any(isinstance(each, ast.Starred) for each in node.args):
            for value in arguments:
                self.give_away(node, value)
            arguments, keywords["**"] = [], None
        return self.apply(node, callee, arguments, keywords)

    def apply(self, node: ast.AST, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """A key of "**" stands for more arguments, which are not known."""
        if not (isinstance(callee, External) and callee.path in _ONLY_LOOKS):
            for value in (*arguments, *keywords.values()):
                self.give_away(node, value)
        match callee:
            case Method(function, receiver):
                return self._enter(node, function, [receiver, *arguments], keywords)
            case Function():
                return self._enter(node, callee, arguments, keywords)
            case Instance(of) if of.find("__call__"):
                return self.apply(node, _bound(of.find("__call__"), callee), arguments, keywords)
            case Class():
                self.program.escape(callee, self.place(node))
                for base in callee.foreign_bases():
                    if isinstance(base, External):
                        self.report(node, externals.why_unusable(base.path), NotImplementedError)
                self.apply(node, _bound(callee.find("__init__"), Instance(callee)), arguments, keywords)
                return Instance(callee)
            case External(path):
                return self._apply_external(node, path, arguments, keywords)
        return None

    def _apply_external(self, node: ast.AST, path: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        self.report(node, externals.why_unusable(path), NotImplementedError)
        self.report(node, externals.why_refused(path, [name for name in keywords if name != "**"]), TypeError)
        if path.startswith(("sys.path.", "site.addsitedir")):
            self.program.extends_path = True
        if path in _BY_COMPUTED_NAME and self.module.is_own:
            self._reach_by_name(node, path, arguments)
        if _CALLS_BACK.fullmatch(path):
            given = [each for each in (*arguments, *keywords.values()) if isinstance(each, (Function, Method))]
            if path.endswith("app.run") and not given:
                self.apply(node, self.program.main.names.get("main"), [], {"**": None})
            for function in given:
                self.apply(node, function, [], {"**": None})
        return None if keywords else externals.result_of(path, arguments)

    def _reach_by_name(self, node: ast.AST, path: str, arguments: list[Value]) -> None:
        """Whatever a name in a string could stand for may be called."""
        members: list[Value] = []
        match path, arguments:
            case "builtins.getattr", [owner, Constant(str(name)), *_]:
                members = [] if isinstance(owner, External) else [self.member(node, owner, name)]
            case "builtins.getattr", [Module() as owner, *_]:
                members = list(owner.names.values())
            case "builtins.getattr", [Instance(of) as owner, *_]:
                members = [_bound(member, owner) for each in of.lineage() for member in each.names.values()]
            case (("builtins.eval" | "builtins.globals"), _):
                members = list(self.module.names.values())
            case (("importlib.import_module" | "builtins.__import__"), _):
                self.program.computed_imports.append(self.place(node))
        for member in members:
            self.program.escape(member, self.place(node))

    def _enter(self, node: ast.AST, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        spec = function.node.args
        positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        named = {*positional, *(each.arg for each in spec.kwonlyargs)}
        bound = {} if "**" in keywords else dict(function.defaults)
        bound.update(zip(positional, arguments))
        bound.update({name: value for name, value in keywords.items() if name in named})
        if _decorators(function) - {"staticmethod", "classmethod"}:  # A decorator may supply or change arguments.
            bound = {name: value for name, value in bound.items() if not isinstance(value, Constant)}
        result, problems = self.program.call(function, bound)
        self.inherit(node, problems)
        return result


def assigned_names(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]


def _decorators(function: Function) -> set[str]:
    nodes = [] if isinstance(function.node, ast.Lambda) else function.node.decorator_list
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in nodes}


def _bound(member: Value, receiver: Instance | Class) -> Value:
    """A class's attribute as it is seen on that class or on an instance."""
    if not isinstance(member, Function):
        return None if isinstance(member, Constant) else member  # An instance may have a value of its own.
    decorators = _decorators(member)
    if "classmethod" in decorators:
        return Method(member, receiver.of if isinstance(receiver, Instance) else receiver)
    return member if "staticmethod" in decorators or isinstance(receiver, Class) else Method(member, receiver)
