"""Running a script, a module or a command as `__main__`, the way `python` does."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any


def _become_main(argv: Sequence[str], first_path: str) -> dict[str, Any]:
    """Give the program its own `__main__`, which stays in place for atexit handlers, threads and pickle."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__dict__.update(__builtins__=builtins, __annotations__={})
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = first_path
    return main.__dict__


def _run_as_main(module: str, alter_argv: bool) -> None:
    # What `python -m` calls. The public runpy.run_module takes `__main__` away again when the module returns.
    runpy._run_module_as_main(module, alter_argv)  # type: ignore[attr-defined]


def run_script(path: str, args: Sequence[str]) -> None:
    """Run a file, a folder or zip file with a `__main__.py`, or standard input for "-"."""
    if path == "-":
        scope = _become_main([path, *args], "")
        scope["__file__"] = "<stdin>"
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), scope)
        return
    absolute = os.path.abspath(path)
    if pkgutil.get_importer(absolute) is not None:
        _become_main([path, *args], absolute)
        _run_as_main("__main__", alter_argv=False)
        return
    with open(path, "rb") as file:
        source = file.read()
    scope = _become_main([path, *args], os.path.dirname(os.path.realpath(path)))
    scope.update(__file__=absolute, __cached__=None, __loader__=SourceFileLoader("__main__", absolute))
    exec(compile(source, absolute, "exec", dont_inherit=True), scope)


def run_module(name: str, args: Sequence[str]) -> None:
    _become_main(["-m", *args], os.getcwd())
    _run_as_main(name, alter_argv=True)


def run_command(source: str, args: Sequence[str]) -> None:
    exec(compile(source, "<string>", "exec", dont_inherit=True), _become_main(["-c", *args], ""))
