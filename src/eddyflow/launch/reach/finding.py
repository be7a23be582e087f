"""Finding the modules that a script imports, without importing them."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from eddyflow.launch.aliases import PACKAGES
from eddyflow.launch.reach.values import Module
from eddyflow.launch.shims.old_names import MODULES

# `eddyflow run` provides or adapts these, so their source is no guide to what they do.
_PROVIDED = {*PACKAGES, "eddyflow", "keras", "keras_applications", "keras_preprocessing", "tensorflow_estimator"}
_NEVER_FOLLOWED = {*_PROVIDED, "numpy", "scipy", "pandas", "matplotlib", "sklearn", "tensorboard"}
_IMPORTS_TENSORFLOW = re.compile(rb"^\s*(import|from) tensorflow", re.MULTILINE)


def find_module(name: str, parent: Module | None, home: Path) -> Module | None:
    """The module, or None if importing it would fail. `home` is the script's folder."""
    opaque = Module(name, None, None, is_followed=False)
    if name in PACKAGES or name in sys.builtin_module_names or any(f"{old}.".startswith(f"{name}.") for old in MODULES):
        return opaque
    spec = _find_top(name, home) if parent is None else _find_in(name, parent.folders or [])
    if spec is None:
        return opaque if parent is not None and _may_make(parent, name.rpartition(".")[2]) else None
    file = Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    folders = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
    if file is None and folders is None:
        return opaque
    if parent is not None:
        return Module(name, file, folders, parent.is_own, parent.is_followed)
    is_own = Path(folders[0] if folders else str(file)).parent == home
    return Module(name, file, folders, is_own, is_own or _is_tensorflow_library(name, file, folders))


def _find_in(name: str, folders: list[str]) -> ModuleSpec | None:
    # By its last part, since the path of a namespace package looks for its parent among the imported modules.
    return PathFinder.find_spec(name.rpartition(".")[2], folders)


def _find_top(name: str, home: Path) -> ModuleSpec | None:
    near = _find_in(name, [str(home)])
    if near is not None and near.origin is not None:
        return near
    with suppress(ImportError, ValueError):
        return find_spec(name) or near
    return near


def _may_make(parent: Module, child: str) -> bool:
    """Whether a module could put a submodule that has no file into `sys.modules`, as six does."""
    if parent.folders is None or parent.name.partition(".")[0] in _PROVIDED:
        return not parent.is_own
    source = parent.file.read_bytes() if parent.file else b""
    return b"sys.meta_path" in source or (b"sys.modules" in source and child.encode() in source)


def _is_tensorflow_library(name: str, file: Path | None, folders: list[str] | None) -> bool:
    if name in sys.stdlib_module_names or name in _NEVER_FOLLOWED:
        return False
    sources = (each for folder in folders for each in Path(folder).rglob("*.py")) if folders else [file]
    for source in sources:
        with suppress(OSError):
            if source and b"tensorflow" in (text := source.read_bytes()) and _IMPORTS_TENSORFLOW.search(text):
                return True
    return False
