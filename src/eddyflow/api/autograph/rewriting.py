"""A function's source, rewritten by diastatic-malt, and compiled under the user's own file name and line numbers."""

from __future__ import annotations
import __future__

import ast
import importlib.util  # noqa: F401  (malt uses this without importing it.)
from types import CodeType, FunctionType
from typing import NamedTuple

from malt.core.converter import ConversionOptions, Feature, ProgramContext
from malt.impl.api import PyToPy
from malt.pyct import anno, errors, naming, origin_info, transformer

from eddyflow.api.autograph.lowering import NotConvertible, lower
from eddyflow.api.autograph.sources import definition_of

OPERATORS = "ag__"  # The free variable through which rewritten code finds the operators.
# Everything goes through an operator, which then decides what to do.
_OPTIONS = ConversionOptions(recursive=True, optional_features=(Feature.EQUALITY_OPERATORS, Feature.BUILTIN_FUNCTIONS))


class Rewritten(NamedTuple):
    code: CodeType
    source: str


def _transformed(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    node = definition_of(function)
    # Defaults are taken from the function, which has already computed them.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for each in ast.walk(node):
        if isinstance(each, (ast.stmt, ast.expr)):
            place = origin_info.Location(function.__code__.co_filename, each.lineno, each.col_offset)
            anno.setanno(each, anno.Basic.ORIGIN, origin_info.OriginInfo(place, function.__name__, "", None))
    # malt is told of no globals, so that it looks up no attribute of a module ahead of the code itself.
    info = transformer.EntityInfo(function.__name__, "", function.__code__.co_filename, (), {})
    context = transformer.Context(info, naming.Namer({}), ProgramContext(_OPTIONS))
    try:
        return PyToPy().transform_ast(lower(node, function), context)
    except (errors.PyCTError, ValueError, NotImplementedError, AssertionError, KeyError) as error:
        raise NotConvertible(str(error).partition("\n")[0]) from error


def rewrite(function: FunctionType) -> Rewritten:
    """The code of `function` with operators in place of control flow and calls. Raises NotConvertible."""
    node = _transformed(function)
    original = function.__code__
    if isinstance(node, ast.Lambda):
        statement: ast.stmt = ast.Expr(node)
    else:
        statement, node.name = node, f"tf__{node.name}"  # Under its own name, it would not call the original.
    source = ast.unparse(ast.fix_missing_locations(statement))
    # Parsed again, since malt's trees are only good enough to be printed.
    parsed = ast.parse(source).body[0]
    _take_lines(parsed, statement, original.co_firstlineno)
    factory = ast.parse(f"def factory({', '.join([OPERATORS, *original.co_freevars])}): pass")
    assert isinstance(factory.body[0], ast.FunctionDef)
    factory.body[0].body = [parsed]
    flags = original.co_flags & __future__.annotations.compiler_flag
    try:
        module = compile(factory, original.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise NotConvertible(error.msg) from error
    code = _inner_code(_inner_code(module, "factory"), getattr(node, "name", "<lambda>"))
    return Rewritten(code.replace(co_name=original.co_name), source)


def _inner_code(code: CodeType, name: str) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)


def _parts(statement: ast.AST) -> list[ast.AST]:
    return [child for child in ast.iter_child_nodes(statement) if isinstance(child, (ast.stmt, ast.ExceptHandler))]


def _first_line(statement: ast.AST) -> int | None:
    origins = (anno.getanno(each, anno.Basic.ORIGIN, default=None) for each in ast.walk(statement))
    return next((origin.loc.lineno for origin in origins if origin is not None), None)


def _take_lines(parsed: ast.AST, rewritten: ast.AST, line: int) -> None:
    """Give each statement of `parsed` the user's line that its twin in `rewritten` came from."""
    line = _first_line(rewritten) or line
    for each in ast.walk(parsed):
        if hasattr(each, "lineno"):
            vars(each).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    for part, twin in zip(_parts(parsed), _parts(rewritten)):
        _take_lines(part, twin, line)
