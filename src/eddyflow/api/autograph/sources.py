"""Finding the syntax tree of a function in the file that defines it."""

from __future__ import annotations

import ast
import copy
import functools
import linecache
from types import CodeType, FunctionType

from eddyflow.api.autograph.lowering import NotConvertible

Definition = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except SyntaxError:
        return []


def _is_written_as(code: CodeType, node: Definition) -> bool:
    first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    written = getattr(node, "name", "<lambda>"), first_line, len(node.args.posonlyargs + node.args.args)
    return written == (code.co_name, code.co_firstlineno, code.co_argcount)


def _spans(code: CodeType, node: ast.Lambda) -> bool:
    """Whether all of the code's instructions come from the lambda's body."""
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    places = [place for place in code.co_positions() if None not in place and place[2:] != (0, 0)]
    return all(start <= (line, column) and (last, stop) <= end for line, last, column, stop in places)  # type: ignore[operator]


def definition_of(function: FunctionType) -> Definition:
    """A tree of the function's own, with the file's line numbers. Raises NotConvertible."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = [node for node in _definitions(text) if _is_written_as(code, node)]
    if len(found) > 1:  # Lambdas on one line. Of nested ones, the last is innermost.
        found = [node for node in found if isinstance(node, ast.Lambda) and _spans(code, node)]
        del found[:-1]
    if len(found) != 1:
        raise NotConvertible("its source code cannot be found")
    return copy.deepcopy(found[0])
