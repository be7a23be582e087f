"""Telling whether the code that asks for a name is prepared for its absence.

A stand-in lets a library import although it mentions something that we lack. But a library that asks inside
`try: ... except ImportError`, or with `hasattr`, has its own way round, and a stand-in would keep it from that.
"""

from __future__ import annotations

import ast
import linecache
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
_ANY_ERROR = {"Exception", "BaseException"}


def caller_has_fallback() -> bool:
    """Whether the line of the user's code that is being run tests for a name, and copes if there is none."""
    frame = _user_frame()
    if frame is None or not (frame.f_code.co_exceptiontable or {"hasattr", "getattr"} & {*frame.f_code.co_names}):
        return False
    return frame.f_lineno in _guarded_lines("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


def _user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_code.co_filename.startswith(_OUR_FOLDER) or frame.f_code.co_filename.startswith("<frozen importlib")
    ):
        frame = frame.f_back
    return frame


@lru_cache(maxsize=16)
def _guarded_lines(source: str) -> set[int]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file has changed since it was loaded, or is a notebook's cell.
        return set()
    guarded = (part for node in ast.walk(tree) for part in _guarded_by(node))
    return {line for part in guarded for line in range(part.lineno, (part.end_lineno or part.lineno) + 1)}


def _guarded_by(node: ast.AST) -> Iterator[ast.stmt | ast.expr]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        is_test = node.func.id == "hasattr" or (node.func.id == "getattr" and len(node.args) == 3)
        if is_test and isinstance(node.args[-1 if node.func.id == "hasattr" else 1], ast.Constant):
            yield node
    elif isinstance(node, ast.Try):
        caught = {name for handler in node.handlers if _is_fallback(handler) for name in _caught_by(handler)}
        for statement in node.body:
            if "AttributeError" in caught and not isinstance(statement, (ast.Import, ast.ImportFrom)):
                yield statement
            elif caught & (_IMPORT_ERRORS | _ANY_ERROR):
                yield from (part for part in ast.walk(statement) if isinstance(part, (ast.Import, ast.ImportFrom)))


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return _ANY_ERROR
    return {part.id for part in ast.walk(handler.type) if isinstance(part, ast.Name)}


def _is_fallback(handler: ast.ExceptHandler) -> bool:
    """Not if it gives up, or looks for the same thing where another version of TensorFlow keeps it."""
    for part in ast.walk(handler):
        if isinstance(part, ast.Raise):
            return False
        if isinstance(part, (ast.Import, ast.ImportFrom)):
            module = part.module or "" if isinstance(part, ast.ImportFrom) else part.names[0].name
            if module.partition(".")[0] == "tensorflow":
                return False
    return True
