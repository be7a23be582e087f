"""The modules `tf`, `tf.nn`, `tf.train` and the rest, served from the tables in `names`."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from eddyflow.v1.names import INCLUDES, TABLE

ROOT = "eddyflow.v1"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def lookup(path: str, name: str) -> Any:
    """The object at `tf.<path>.<name>`. Raises AttributeError if there is none."""
    for searched in (path, *INCLUDES.get(path, ())):
        if name in TABLE.get(searched, ()):
            module, attribute = TABLE[searched][name]
            return getattr(import_module(module), attribute) if attribute else import_module(module)
        if _join(searched, name) in TABLE:
            return import_module(f"{ROOT}.{_join(searched, name)}")
    raise AttributeError(f"module '{_join('tensorflow', path).rstrip('.')}' has no attribute '{name}'")


def names_in(path: str) -> list[str]:
    found: set[str] = set()
    for searched in (path, *INCLUDES.get(path, ())):
        found.update(TABLE.get(searched, ()))
        found.update(child.rpartition(".")[2] for child in TABLE if child and child.rpartition(".")[0] == searched)
    return sorted(found)


def serve(module: ModuleType, path: str) -> None:
    """Make `module` the namespace at `path`."""

    def attribute(name: str) -> Any:
        if name == "__all__":
            return [each for each in names_in(path) if not each.startswith("_")]
        value = module.__dict__[name] = lookup(path, name)
        return value

    module.__dict__.update(__getattr__=attribute, __dir__=lambda: names_in(path))


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname.startswith(ROOT + ".") and fullname[len(ROOT) + 1:] in TABLE:
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        serve(module, module.__name__[len(ROOT) + 1:])


sys.meta_path.insert(0, _Finder())
