"""Two import hooks: a second name for a module, and running code once a module has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}
_preparations: dict[str, Callable[[], None]] = {}


class Alias:
    """A loader that gives an existing module a second name, and leaves the module as it is."""

    def __init__(self, target: ModuleType | str) -> None:
        self.target = target

    def create_module(self, spec: ModuleSpec) -> None:
        del spec  # None asks Python for its usual module.

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.target) if isinstance(self.target, str) else self.target

    @classmethod
    def spec(cls, name: str, target: ModuleType | str) -> ModuleSpec:
        loader: Any = cls(target)
        return ModuleSpec(name, loader, is_package=True)


class _Notifier:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        if module.__spec__.name in _preparations:
            _preparations[module.__spec__.name]()
        self._loader.exec_module(module)
        for action in _waiting.pop(module.__spec__.name, ()):
            action(module)


class _Finder:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname not in _waiting:
            return None
        for finder in sys.meta_path:
            spec: Any = finder is not self and hasattr(finder, "find_spec") and finder.find_spec(fullname, path, target)
            if spec:
                spec.loader = spec.loader and _Notifier(spec.loader)
                return spec
        return None


_FINDER = _Finder()


def after_import(name: str, action: Callable[[Any], None], prepare: Callable[[], None] | None = None) -> None:
    """Call `action(module)` now if the module is loaded. If not, call it when it is, and `prepare()` just before."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(action)
    if prepare is not None:
        _preparations[name] = prepare
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
