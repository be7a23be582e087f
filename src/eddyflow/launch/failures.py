"""Reporting an exception that the user's program did not catch."""

from __future__ import annotations

import os
import re
import sys
from types import TracebackType

from eddyflow.launch.shims import numpy_array

_HIDDEN = (os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep, "<frozen runpy>", "<frozen importlib")
_PYTHON2_LINE = re.compile(
    r"""\b(print|exec)\s+[^\s(=] | \bexcept\s+[\w.()\s,]+,\s*\w+\s*: | \braise\s+[\w.]+\s*,
    | \bur["'] | \b\d+L\b | \b0\d+\b | <> | `.+` | \blambda\s*\( | \bdef\s+\w+\s*\((.*,)?\s*\(""",
    re.VERBOSE,
)
_PYTHON2_MODULES = {"ConfigParser", "Queue", "StringIO", "Tkinter", "__builtin__", "cPickle", "cStringIO", "urllib2"}
_PYTHON2_NAMES = {"basestring", "execfile", "has_key", "iteritems", "iterkeys", "itervalues", "unichr", "unicode"}
PYTHON2_ADVICE = (
    "This looks like Python 2 code, and eddyflow runs on Python 3. Convert it first, for example with "
    "`2to3 -w` (Python 3.12 or older) or the `fissix` package."
)


def is_python2(error: BaseException) -> bool:
    if isinstance(error, SyntaxError):
        return (
            isinstance(error, TabError)
            or "Missing parentheses in call" in str(error)
            or bool(_PYTHON2_LINE.search(error.text or ""))
        )
    if isinstance(error, ModuleNotFoundError):
        return error.name in _PYTHON2_MODULES
    return isinstance(error, (NameError, AttributeError)) and error.name in _PYTHON2_NAMES


def _hide_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_HIDDEN):
            kept.append(entry)
        entry = entry.tb_next
    shown = None
    for entry in reversed(kept):
        shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = shown
    _hide_our_frames(error.__cause__, seen)
    _hide_our_frames(error.__context__, seen)


def report(error: BaseException, full_traceback: bool) -> None:
    if is_python2(error):
        error.add_note(PYTHON2_ADVICE)
    if numpy_array.is_refusal(error):
        error.add_note(numpy_array.ADVICE)
    if not full_traceback:
        _hide_our_frames(error, set())
    sys.excepthook(type(error), error, error.__traceback__)
