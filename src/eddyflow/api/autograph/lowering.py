"""Restating the Python that diastatic-malt does not take, or would get wrong, in terms that it does."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType

_SEES_ITS_FRAME = {"locals", "eval", "exec"}
_GROWS_A_LIST = {"append", "extend"}
_KEYS = (ast.Constant, ast.Name)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_UNSUPPORTED = {
    ast.Yield: "it holds a generator",
    ast.YieldFrom: "it holds a generator",
    ast.Await: "it holds a coroutine",
    ast.NamedExpr: "it uses :=",
    ast.Match: "it uses match",
}


class NotConvertible(Exception):
    """The function must run as plain Python. The message says why."""


def lower(node: ast.FunctionDef | ast.Lambda, function: FunctionType) -> ast.AST:
    """`node`, which is the source of `function`, changed in place."""
    for each in ast.walk(node):
        if type(each) in _UNSUPPORTED:
            raise NotConvertible(_UNSUPPORTED[type(each)])
        if isinstance(each, ast.Call) and isinstance(each.func, ast.Name) and each.func.id in _SEES_ITS_FRAME:
            raise NotConvertible(f"it calls {each.func.id}")
    return _Lowering(function).visit(node)


def _statement(source: str) -> ast.stmt:
    return ast.parse(source).body[0]


def _own_nodes(node: ast.AST, stops: tuple[type, ...]) -> Iterator[ast.AST]:
    """The nodes under `node`, without those inside one of the kinds in `stops`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, stops):
            yield from _own_nodes(child, stops)


def _can_end(statement: ast.stmt) -> bool:
    """Whether control may go on to the next statement."""
    if isinstance(statement, ast.While) and isinstance(statement.test, ast.Constant) and statement.test.value:
        return any(isinstance(each, ast.Break) for each in _own_nodes(statement, (*_SCOPES, ast.For, ast.While)))
    if isinstance(statement, ast.If) and statement.orelse:
        return _can_end(statement.body[-1]) or _can_end(statement.orelse[-1])
    if isinstance(statement, ast.With):
        return _can_end(statement.body[-1])
    return not isinstance(statement, (ast.Return, ast.Raise))


@dataclass
class _Scope:
    names: set[str]  # That the function assigns.
    params: set[str]
    borrowed: set[str] = field(default_factory=set)  # Lists of the functions around it, to which it appends.


class _Lowering(ast.NodeTransformer):
    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self._self = code.co_varnames[0] if code.co_argcount and "__class__" in code.co_freevars else None
        self._private_names = {name for name in code.co_names if "__" in name}
        self._class = next((part for part in function.__qualname__.split(".")[-2::-1] if part[0].isupper()), "")
        self._scopes: list[_Scope] = []
        self._flags: list[str | None] = []  # For each loop with an `else`: the variable that says it has not broken.
        self._numbers = itertools.count()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        own = list(_own_nodes(node, _SCOPES))
        declared = {name for each in own if isinstance(each, (ast.Global, ast.Nonlocal)) for name in each.names}
        assigned = {each.id for each in own if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        scope = _Scope(assigned - declared, {each.arg for each in own if isinstance(each, ast.arg)})
        if any(isinstance(each, ast.Return) for each in own) and _can_end(node.body[-1]):
            node.body.append(_statement("return None"))  # So that a path with no value is seen to differ.
        self._scopes.append(scope)
        self.generic_visit(node)
        self._scopes.pop()
        if scope.borrowed - declared:
            node.body.insert(0, ast.Nonlocal(sorted(scope.borrowed - declared)))
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        """A list that is appended to becomes state of the loops and branches around, by an assignment to it."""
        self.generic_visit(node)
        match node.value:
            case ast.Call(ast.Attribute(items, method), [item]) if method in _GROWS_A_LIST:
                if self._may_be_staged(items, item):
                    return [node, _statement(f"if False: {ast.unparse(items)} = {ast.unparse(items)}")]
        return node

    def _may_be_staged(self, items: ast.expr, item: ast.expr) -> bool:
        """Lists from outside the converted code are left to Python, since they are how a program counts its traces."""
        root = items
        while isinstance(root, ast.Attribute) or (isinstance(root, ast.Subscript) and isinstance(root.slice, _KEYS)):
            root = root.value
        owners = [
            scope for scope in self._scopes if isinstance(root, ast.Name) and root.id in scope.names | scope.params
        ]
        if not owners or not isinstance(root, ast.Name):
            return False
        if root.id in owners[-1].params and isinstance(item, (ast.Constant, ast.JoinedStr)):
            return False
        if root is items and owners[-1] is not self._scopes[-1]:
            self._scopes[-1].borrowed.add(root.id)
        return True

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        call = ast.parse("ag__.assert_stmt(test, lambda: None)", mode="eval").body
        assert isinstance(call, ast.Call) and isinstance(call.args[1], ast.Lambda)
        call.args[0], call.args[1].body = node.test, node.msg or call.args[1].body
        return ast.Expr(call)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        """malt does not check that the names on the right have values, as it does in other statements."""
        self.generic_visit(node)
        if isinstance(node.value, ast.Name):
            node.value = ast.Call(ast.parse("ag__.ld", mode="eval").body, [node.value], [])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self._self:
            node.args = [ast.Name("__class__", ast.Load()), ast.Name(self._self, ast.Load())]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr.startswith("__") and not node.attr.endswith("__"):  # Python mangles these within a class.
            compiled = (name for name in self._private_names if name.endswith(node.attr))
            node.attr = next(compiled, f"_{self._class.lstrip('_')}{node.attr}")
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.AST | list[ast.stmt]:
        """`else` after a loop becomes an `if` on a flag that each `break` clears."""
        afterwards, node.orelse = node.orelse, []
        flag = f"unbroken_{next(self._numbers)}__" if afterwards else None
        self._flags.append(flag)
        self.generic_visit(node)
        self._flags.pop()
        if flag is None:
            return node
        return [_statement(f"{flag} = True"), node, self.visit(ast.If(ast.Name(flag, ast.Load()), afterwards, []))]

    visit_While = visit_For

    def visit_Break(self, node: ast.Break) -> ast.AST | list[ast.stmt]:
        return node if self._flags[-1] is None else [_statement(f"{self._flags[-1]} = False"), node]
