"""The modules `tf`, `tf.nn`, `tf.train` and the rest, served from the tables in `names`."""

from __future__ import annotations

import re
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from eddyflow.importing import Alias
from eddyflow.v1 import missing
from eddyflow.v1.names import INCLUDES, PATTERNS, TABLE

ROOT = "eddyflow.v1"
_ABSENT: Any = object()


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


@cache
def _included(path: str) -> list[str]:
    found = list(INCLUDES.get(path, ()))
    if missing.is_private(path):
        matches = ((re.fullmatch(pattern, path), others) for pattern, others in PATTERNS.items())
        found += next(([match.expand(other) for other in others] for match, others in matches if match), [])
    return found


def _is_served(path: str) -> bool:
    return path in TABLE or (missing.is_private(path) and missing.is_module(path))


def _provided(path: str, name: str, seen: tuple[str, ...] = ()) -> Any:
    """Our object for a name, or _ABSENT."""
    if path.startswith(":"):
        return getattr(import_module(path[1:]), name, _ABSENT)
    if name in TABLE.get(path, ()):
        module, attribute = TABLE[path][name]
        return getattr(import_module(module), attribute) if attribute else import_module(module)
    if _is_served(_join(path, name)):
        return _namespace(_join(path, name))
    for other in _included(path):
        if other not in seen and (value := _provided(other, name, (*seen, path))) is not _ABSENT:
            return value
    if seen and not _is_served(path):  # An included path may be a plain module or class that its parent offers.
        parent, _, child = path.rpartition(".")
        if (owner := _provided(parent, child, seen)) is not _ABSENT:
            return getattr(owner, name, _ABSENT)
    return _ABSENT


def lookup(path: str, name: str) -> Any:
    """The object at `tf.<path>.<name>`, or a stand-in if only TensorFlow has it. AttributeError if neither has."""
    if not name.startswith("__") or name in TABLE.get(path, ()):
        if (value := _provided(path, name)) is not _ABSENT:
            return value
        if missing.is_module(_join(path, name)):
            return _namespace(_join(path, name))
        if name in missing.names_in(path):
            return missing.stand_in(_join(path, name))
        if missing.is_private(path) and missing.names_in(path):
            # Programs also reach a private module through another that imports it.
            for package in (path.rpartition(".")[0], "python.ops", "python.framework", "python.util"):
                if missing.is_module(_join(package, name)):
                    return _namespace(_join(package, name))
    raise AttributeError(f"module '{_join('tensorflow', path).rstrip('.')}' has no attribute '{name}'")


def resolve(path: str) -> Any:
    """The object at `tf.<path>`."""
    found = import_module(ROOT)
    for name in filter(None, path.split(".")):
        found = getattr(found, name)
    return found


def names_in(path: str, seen: tuple[str, ...] = ()) -> list[str]:
    """The names that our tables give a namespace. For a private one, or one backed by a module: TensorFlow's."""
    found = set(TABLE.get(path, ()))
    found.update(child.rpartition(".")[2] for child in TABLE if child and child.rpartition(".")[0] == path)
    for other in _included(path):
        if missing.is_private(path) or other.startswith(":"):
            found.update(missing.names_in(path))
        elif other not in seen:
            found.update(names_in(other, (*seen, path)))
    return sorted(found)


def serve(module: ModuleType, path: str) -> None:
    """Make `module` the namespace at `path`."""

    def attribute(name: str) -> Any:
        if name == "__all__":
            return [each for each in names_in(path) if not each.startswith("_")]
        value = module.__dict__[name] = lookup(path, name)
        return value

    module.__dict__.update(__getattr__=attribute, __dir__=lambda: names_in(path))


def _namespace(path: str) -> ModuleType:
    name = f"{ROOT}.{path}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__dict__.update(__path__=[], __package__=name, __spec__=Alias.spec(name, module))
        serve(module, path)
        sys.modules.setdefault(name, module)
    return sys.modules[name]


class _Finder:
    """Lets `import eddyflow.v1.x.y` find whatever module `tf.x.y` is."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not fullname.startswith(ROOT + "."):
            return None
        try:
            member = resolve(fullname.removeprefix(ROOT + "."))
        except AttributeError:
            return None
        return Alias.spec(fullname, member) if isinstance(member, ModuleType) else None


sys.meta_path.insert(0, _Finder())
