"""`tf_inspect`, `function_utils`, `all_util` and `lazy_loader`: how libraries look at functions and modules."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any


def getfullargspec(obj: Callable[..., Any]) -> inspect.FullArgSpec:
    """The arguments of the function within any decorators. Ours have no annotations, as TensorFlow's have none."""
    target = inspect.unwrap(obj)
    spec = inspect.getfullargspec(target)
    return spec._replace(annotations={}) if getattr(target, "__module__", "").startswith("eddyflow.") else spec


def fn_args(fn: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the arguments that a callable still takes."""
    bound = fn.keywords if isinstance(fn, functools.partial) else {}
    return tuple(
        name
        for name, parameter in inspect.signature(fn).parameters.items()
        if name not in bound and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    )


def has_kwargs(fn: Callable[..., Any]) -> bool:
    """Whether a callable takes any keyword argument."""
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in inspect.signature(fn).parameters.values())


def get_func_name(func: Callable[..., Any]) -> str:
    """A callable's name, or else its type."""
    return getattr(func, "__name__", str(type(func)))


def make_all(module_name: str, doc_string_modules: Sequence[ModuleType] | None = None) -> list[str]:
    """The names of a module that its docstring, or those of other modules, list on lines of the form `@@name`."""
    module = sys.modules[module_name]
    listed = (
        name for each in doc_string_modules or [module] for name in re.findall(r"^@@(\w+)$", each.__doc__ or "", re.M)
    )
    return [name for name in dict.fromkeys(listed) if name in vars(module)]


class LazyLoader(ModuleType):
    """Stands for a module until it is first used, and then puts that in its own place among its parent's globals."""

    def __init__(
        self, local_name: str, parent_module_globals: dict[str, Any], name: str, warning: str | None = None
    ) -> None:
        del warning  # It tells that a name is deprecated in TensorFlow.
        super().__init__(name)
        self._local_name, self._parent_globals = local_name, parent_module_globals

    def _load(self) -> ModuleType:
        module = self._parent_globals[self._local_name] = import_module(self.__name__)
        return module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)

    def __dir__(self) -> list[str]:
        return dir(self._load())
