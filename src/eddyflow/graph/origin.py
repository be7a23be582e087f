"""Finding the user's line on the call stack."""

import os
import sys
from typing import Any

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_OURS, _LIBRARY, _USER = range(3)
_kinds: dict[str, int] = {}


def _kind(path: str) -> int:
    if path.startswith(PACKAGE):
        return _OURS
    return _LIBRARY if path.startswith(_LIBRARIES) or "site-packages" in path else _USER


def is_installed(path: str) -> bool:
    """Whether a source file is of a package that was installed beside this one."""
    return _kind(path) == _LIBRARY and "site-packages" in path


def is_ours_or_pythons(path: str) -> bool:
    return _kind(path) != _USER and not is_installed(path)


def is_users(frame: Any) -> bool:
    return _kind(frame.f_code.co_filename) == _USER


def user_line() -> tuple[str, int]:
    """The nearest frame of the user's own code, or else of an installed library that called us."""
    frame: Any = sys._getframe(1)
    fallback = None
    while frame is not None:
        path = frame.f_code.co_filename
        kind = _kinds.get(path)
        if kind is None:
            kind = _kinds[path] = _kind(path)
        if kind == _USER and path.endswith("eddyflow"):
            break  # The `eddyflow` command itself.
        if kind == _USER:
            return path, frame.f_lineno
        if kind == _LIBRARY and fallback is None and "site-packages" in path:
            fallback = path, frame.f_lineno
        frame = frame.f_back
    return fallback or ("<unknown>", 0)
