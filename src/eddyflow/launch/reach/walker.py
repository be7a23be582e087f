"""Walking the statements of one module or function.

A branch whose test is known is taken or skipped. Otherwise both sides only *may* run. A loop is taken to run.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence

from eddyflow.launch.failures import PYTHON2_ADVICE, is_python2
from eddyflow.launch.reach import externals
from eddyflow.launch.reach.expressions import Expressions, assigned_names
from eddyflow.launch.reach.values import Class, Constant, External, Function, Instance, Method, Module, Problem, Value

_LOOKUP_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError"}


class Walker(Expressions):
    _results: tuple[Value, ...] = ()
    _may_have_left = False  # By a return, a break or a continue in a branch.

    def function(self, function: Function) -> Value:
        """Walk a function's body, and give what it returns."""
        node = function.node
        receiver = self.scope.get(node.args.args[0].arg) if node.args.args else None
        if isinstance(receiver, (Instance, Class)):
            self.method = Method(function, receiver)
        if isinstance(node, ast.Lambda):
            return self.value(node.body)
        has_returned = not self.block(node.body)
        if len(self._results) == 1 and (has_returned or not isinstance(self._results[0], Constant)):
            return self._results[0]
        for result in self._results:
            self.give_away(node, result)
        return None

    def block(self, statements: Sequence[ast.stmt]) -> bool:
        """Whether the code after the statements can be reached."""
        for statement in statements:
            if not self._statement(statement):
                return False
            if self._may_have_left:
                self.is_certain = False
        return True

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Assign(targets, assigned):
                value = self.value(assigned)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, assigned) if assigned:
                self._assign(target, self.value(assigned))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._declare(node, self.define(node))
            case ast.ClassDef():
                self._declare(node, self._class(node))
            case ast.If(test, body, otherwise):
                holds = self.truth(test)
                return self._either([body, otherwise]) if holds is None else self.block(body if holds else otherwise)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    self.value(item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, None)
                return self.block(body)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.Match(subject, cases):
                self.value(subject)
                return self._either([[], *(case.body for case in cases)])
            case ast.Return() | ast.Break() | ast.Continue():
                if isinstance(node, ast.Return):
                    self._results += (self.value(node.value) if node.value else Constant(None),)
                self._may_have_left = True
                return False
            case _:
                self.value(node)
                self.scope.update(dict.fromkeys(assigned_names(node) if isinstance(node, ast.AugAssign) else ()))
                return not isinstance(node, ast.Raise)
        return True

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name) if name in self.module.reassigned:
                self.give_away(target, value)
                self.scope[name] = None if isinstance(value, Constant) else value
            case ast.Name(name):
                self.scope[name] = value
            case ast.Attribute(owner_node, name):
                self.give_away(target, value)
                owner, kept = self.value(owner_node), None if isinstance(value, Constant) else value
                if isinstance(owner, Instance):
                    owner.of.fields[name] = kept if owner.of.fields.get(name, kept) == kept else None
                elif isinstance(owner, Module):
                    owner.names[name] = kept
                elif isinstance(owner, External):
                    self.program.patched.add(f"{owner.path}.{name}")
            case _:
                self.give_away(target, value)
                self.scope.update(dict.fromkeys(assigned_names(target)))

    def _declare(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Function | Class) -> None:
        """A decorator is taken to leave what it decorates as it is. The project's own may also register it."""
        for decorator in node.decorator_list:
            found = self.value(decorator)
            if isinstance(found, External):
                self.report(decorator, externals.why_unusable(found.path), NotImplementedError)
            if self.module.is_own and not (isinstance(found, External) and found.path.startswith("builtins.")):
                self.give_away(decorator, found)
                self.give_away(decorator, value)
        self.scope[node.name] = value

    def _class(self, node: ast.ClassDef) -> Class:
        bases = [self.value(base) for base in node.bases]
        made = Class([base for base in bases if base != External("builtins.object")])
        outer, self.scope = self.scope, self.scope.new_child(made.names)
        self.block(node.body)
        for member in made.names.values():
            if isinstance(member, Function) and member.scope is self.scope:
                member.owner, member.scope = made, outer
        self.scope = outer
        return made

    def _either(self, bodies: Sequence[Sequence[ast.stmt]]) -> bool:
        """Walk alternatives. Afterwards a name is known if those that go on agree, or only one gives it a meaning."""
        names = self.scope.maps[0]
        before, outcomes = dict(names), []
        for body in bodies:
            with self.perhaps():
                if self.block(body):
                    outcomes.append(dict(names))
            names.clear()
            names.update(before)
        for name in {name: None for outcome in outcomes for name in outcome}:
            values = [outcome[name] for outcome in outcomes if name in outcome]
            if all(value is values[0] for value in values):
                names[name] = values[0]
                continue
            objects = [value for value in values if value is not None and not isinstance(value, Constant)]
            is_one_import = bool(objects) and all(isinstance(each, (External, Module)) for each in objects)
            names[name] = objects[0] if is_one_import and _are_alike(objects) else None
            for value in objects if names[name] is None else ():
                self.give_away(bodies[0][0] if bodies[0] else ast.Pass(), value)
        return bool(outcomes)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        before = self.is_certain
        changed = [name for name in assigned_names(node) if isinstance(self.scope.get(name), Constant)]
        self.scope.update(dict.fromkeys(changed))
        if isinstance(node, ast.While):
            self.value(node.test)
        else:
            self.value(node.iter)
            self._assign(node.target, None)
        returns, had_left = len(self._results), self._may_have_left
        self.block(node.body)
        self.scope.update({name: None for name in assigned_names(node) if isinstance(self.scope.get(name), Constant)})
        self._may_have_left = had_left or len(self._results) > returns
        self.is_certain = before and not self._may_have_left
        self._either([node.orelse, []])

    def _try(self, node: ast.Try | ast.TryStar) -> bool:
        """A handler that catches a problem without raising again takes it away, and runs in its place."""
        start, before, had_left = len(self.problems), self.is_certain, self._may_have_left
        self.is_certain = True
        goes_on = self.block(node.body)
        met, self.problems[start:] = self.problems[start:], []
        self.is_certain = before
        taken = None
        for problem in met:
            handler = next((each for each in node.handlers if _catches(each, problem)), None)
            if handler is None or isinstance(handler.body[-1], ast.Raise):
                self.problems.append(problem._replace(is_certain=problem.is_certain and before))
                continue
            if not _caught_by(handler) & _LOOKUP_ERRORS and not _has_alternative(handler):
                self.problems.append(problem._replace(is_certain=False))  # The run goes on, but without this part.
            if problem.is_certain:
                taken = handler
                break
        if taken is not None:
            self._may_have_left = had_left
            goes_on = self.block(taken.body)
        else:
            goes_on = goes_on and self.block(node.orelse)
            others = [each.body for each in node.handlers if met or not _caught_by(each) <= _LOOKUP_ERRORS]
            goes_on = self._either([*others, []] if goes_on else others)
        return self.block(node.finalbody) and goes_on

    # Imports

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                found, top = self._module(node, alias.name), alias.name.partition(".")[0]
                self.scope[alias.asname or top] = found if alias.asname or found is None else self._module(node, top)
            return
        package = self.module.name.split(".")
        kept = len(package) - node.level + (1 if self.module.folders is not None else 0)
        name = ".".join([*(package[:kept] if node.level else ()), *filter(None, [node.module])])
        source = self._module(node, name) if name else None
        for alias in node.names:
            if alias.name != "*":
                self.scope[alias.asname or alias.name] = self._imported_name(alias, source)
            elif isinstance(source, Module):
                self.scope.update({key: value for key, value in source.names.items() if not key.startswith("_")})
                self.module.star_sources += source.star_sources
            elif isinstance(source, External):
                self.module.star_sources.append(source.path)

    def _imported_name(self, alias: ast.alias, source: Value) -> Value:
        if isinstance(source, Module) and alias.name not in source.names:
            name = f"{source.name}.{alias.name}"
            return self._module(alias, name) if source.folders and self.program.find(name) else None
        return self.member(alias, source, alias.name, ImportError)

    def _module(self, node: ast.AST, name: str) -> Value:
        """Import a module and the packages above it."""
        package, _, last = name.rpartition(".")
        parent = self._module(node, package) if package else None
        if package and parent is None:
            return None
        if isinstance(parent, External) and externals.is_tensorflow(parent.path):
            return self.member(node, parent, last, ModuleNotFoundError)
        module = self.program.find(name)
        if module is None:
            self._report_absent(node, name)
            return None
        if not module.is_followed:
            return externals.value_at(name)
        self.inherit(node, self.program.load(module))
        if isinstance(parent, Module):
            parent.names.setdefault(last, module)
        return module

    def _report_absent(self, node: ast.AST, name: str) -> None:
        message = f"There is no module {name} for this Python ({sys.executable})."
        if is_python2(ModuleNotFoundError(name=name)):
            message = f"There is no module {name}. {PYTHON2_ADVICE}"
        self.report(node, message, ModuleNotFoundError, is_certain="." in name or not self.program.extends_path)


def _are_alike(imports: Sequence[Value]) -> bool:
    """Whether they are one thing, or one name in the two spellings of TensorFlow 1."""
    return len({each.path.replace(".compat.v1", "") if isinstance(each, External) else each for each in imports}) == 1


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"BaseException"}
    return {each.id for each in ast.walk(handler.type) if isinstance(each, ast.Name)}


def _catches(handler: ast.ExceptHandler, problem: Problem) -> bool:
    return any(kind.__name__ in _caught_by(handler) for kind in problem.error.__mro__)


def _has_alternative(handler: ast.ExceptHandler) -> bool:
    return any(
        isinstance(each, (ast.Assign, ast.Import, ast.ImportFrom, ast.Return, ast.Pass)) for each in handler.body
    )
