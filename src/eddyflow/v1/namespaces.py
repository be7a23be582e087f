"""The modules `tf`, `tf.nn`, `tf.train` and the rest, served from the tables in `names`."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from eddyflow.importing import Alias
from eddyflow.v1 import catalogue, missing
from eddyflow.v1.names import INCLUDES, PREPARATIONS, TABLE

ROOT = "eddyflow.v1"
_OWN_MODULES = ("catalogue", "guards", "missing", "names", "namespaces", "op_defs")
_GENERATED = ":eddyflow.api.internal.generated"
_ABSENT: Any = object()


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _imported(module: str) -> ModuleType:
    if preparation := PREPARATIONS.get(module.partition(".")[0]):
        import_module(preparation).prepare()
    return import_module(module)


def _included(path: str) -> list[str]:
    found = list(INCLUDES.get(path, ()))
    if path.endswith("_pb2"):
        found.append(":eddyflow.formats.protos")
    elif catalogue.offers_generated_ops(path):
        found.append(_GENERATED)
    return found


def _is_served(path: str) -> bool:
    return path in TABLE or (catalogue.has_spellings(path) and catalogue.is_module(path))


def _provided(path: str, name: str, seen: tuple[str, ...] = ()) -> Any:
    """Our object for a name, or _ABSENT."""
    if path.startswith(":"):
        return getattr(_imported(path[1:]), name, _ABSENT)
    if name in TABLE.get(path, ()):
        module, attribute = TABLE[path][name]
        return getattr(_imported(module), attribute) if attribute else _imported(module)
    if (home := catalogue.spellings(path).get(name)) and home[0] not in seen:
        if (value := _provided(*home, (*seen, path))) is not _ABSENT:
            return value
    if _is_served(_join(path, name)):
        return module_at(_join(path, name)) or _ABSENT
    for other in _included(path):
        if other == _GENERATED and catalogue.is_private(path) and name in catalogue.defined_in(path):
            continue  # The module's own function hides the op of that name.
        if other not in seen and (value := _provided(other, name, (*seen, path))) is not _ABSENT:
            return value
    if seen and path and not _is_served(path):  # It may be a plain module or class that its parent offers.
        parent, _, child = path.rpartition(".")
        if (owner := _provided(parent, child, seen)) is not _ABSENT:
            return getattr(owner, name, _ABSENT)
    return _ABSENT


def _from_nearby(path: str, name: str) -> Any:
    """For a name that this private module lacks in TensorFlow 1.15, what programs mean by it."""
    # They reach one module through another that imports it.
    for package in (path.rpartition(".")[0], "python.ops", "python.framework", "python.util"):
        if catalogue.is_module(_join(package, name)):
            return _namespace(_join(package, name))
    # And earlier versions divided the public functions among the modules in other ways.
    for namespace in dict.fromkeys(home for home, _ in catalogue.spellings(path).values()):
        if name in TABLE.get(namespace, ()) and not catalogue.has_spellings(namespace):
            return _provided(namespace, name)
    return _ABSENT


def _is_empty(path: str) -> bool:
    """Whether we have nothing of a module of TensorFlow."""
    if path in TABLE or _included(path):
        return False
    defined = catalogue.defined_in(path)  # A module that defines nothing is imported for its effect or its children.
    return bool(defined) and all(_provided(path, name) is _ABSENT for name in defined)


def module_at(path: str) -> ModuleType | None:
    """The module of TensorFlow at `path`, even one that we have nothing of, unless the caller can do without that."""
    if path not in TABLE and (not catalogue.is_module(path) or (_has_fallback() and _is_empty(path))):
        return None
    return _namespace(path)


def _has_fallback() -> bool:
    return import_module("eddyflow.v1.guards").caller_has_fallback()


def lookup(path: str, name: str) -> Any:
    """The object at `tf.<path>.<name>`, or a stand-in if only TensorFlow has it. AttributeError if neither has."""
    full = _join(path, name)
    if not name.startswith("__") or name in TABLE.get(path, ()):
        if (value := _provided(path, name)) is not _ABSENT:
            return value
        if module := module_at(full):
            return module
        if name in catalogue.names_in(path):
            if not _has_fallback():
                return missing.stand_in(_join(*catalogue.spellings(path).get(name, (path, name))))
        elif catalogue.is_private(path) and not catalogue.is_module(full) and catalogue.names_in(path):
            if (value := _from_nearby(path, name)) is not _ABSENT:
                return value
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
    if catalogue.has_spellings(path):
        found.update(catalogue.names_in(path))
    for other in _included(path):
        if other.startswith(":"):
            found.update(catalogue.names_in(path))
        elif other not in seen:
            found.update(names_in(other, (*seen, path)))
    return sorted(found)


def serve(module: ModuleType, path: str) -> None:
    """Make `module` the namespace at `path`."""

    def attribute(name: str) -> Any:
        if name == "__all__":
            return [each for each in names_in(path) if not each.startswith("_")]
        value = lookup(path, name)
        if not isinstance(value, missing.Missing):  # The next caller may have a fallback.
            module.__dict__[name] = value
        return value

    module.__dict__.update(__getattr__=attribute, __dir__=lambda: names_in(path))


class _Namespace(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a module binds it in its package, which may offer a function of the same name: `ops.arg_scope`.
        path = self.__name__.removeprefix(ROOT + ".")
        if not (isinstance(value, _Namespace) and name in catalogue.spellings(path)):
            super().__setattr__(name, value)


def _namespace(path: str) -> ModuleType:
    name = f"{ROOT}.{path}"
    if name not in sys.modules:
        module = _Namespace(name)
        module.__dict__.update(__path__=[], __package__=name, __spec__=Alias.spec(name, module))
        serve(module, path)
        sys.modules.setdefault(name, module)
    return sys.modules[name]


def submodule(parent: ModuleType, name: str) -> ModuleType | None:
    """What `import parent.name` gives, if `parent` or TensorFlow has a module of that name."""
    member = getattr(parent, name, None)
    if isinstance(member, ModuleType):
        return member
    if member is not None and isinstance(parent, _Namespace):
        return module_at(_join(parent.__name__.removeprefix(ROOT + "."), name))
    return None


class _Finder:
    """Lets `import eddyflow.v1.x.y` find whatever module `tf.x.y` is."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        del path, target  # The full name decides.
        if not fullname.startswith(ROOT + ".") or fullname.split(".")[2] in _OWN_MODULES:
            return None
        parent, _, child = fullname.rpartition(".")
        member = submodule(import_module(parent), child)
        return None if member is None else Alias.spec(fullname, member)


sys.meta_path.insert(0, _Finder())
