"""What using a name of TensorFlow would do, and the values of the tests that programs make of their surroundings."""

from __future__ import annotations

import ast
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import eddyflow.v1
from eddyflow.launch.reach.values import Constant, External, Value
from eddyflow.launch.scan import problem_with
from eddyflow.launch.shims.distutils.version import LooseVersion
from eddyflow.v1.missing import Missing

_UNSEEN: Any = object()
_FACTS = {
    "sys.version_info": tuple(sys.version_info),
    "sys.version_info.major": sys.version_info.major,
    "sys.version": sys.version,
    "sys.platform": sys.platform,
    "six.PY2": False,
    "six.PY3": True,
    "typing.TYPE_CHECKING": False,
}
_PURE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "builtins.int": int,
    "builtins.float": float,
    "builtins.tuple": tuple,
    "distutils.version.LooseVersion": LooseVersion,
    "distutils.version.StrictVersion": LooseVersion,
    "packaging.version.parse": LooseVersion,
    "packaging.version.Version": LooseVersion,
    "tensorflow.executing_eagerly": lambda: False,
}
STRING_METHODS = {"split", "startswith", "endswith", "lower"}
COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def folded(function: Callable[..., Any], arguments: Sequence[Value]) -> Value:
    """The result of a pure function, if all its arguments are known."""
    known = [argument.value for argument in arguments if isinstance(argument, Constant)]
    if len(known) == len(arguments):
        with suppress(TypeError, ValueError, LookupError, AttributeError, OverflowError):
            return Constant(function(*known))
    return None


def result_of(path: str, arguments: Sequence[Value]) -> Value:
    """What calling something external gives, if that is known."""
    match path, arguments:
        case "builtins.hasattr", [External(owner), Constant(str(name))] if is_tensorflow(owner):
            found = _look_up(f"{owner}.{name}")
            return None if found is _UNSEEN else Constant(not isinstance(found, (Missing, Exception)))
        case "builtins.dir", [External(owner)] if isinstance(module := _look_up(owner), ModuleType):
            return Constant(tuple(dir(module)))
    return folded(_PURE_FUNCTIONS[path], arguments) if path in _PURE_FUNCTIONS else None


def value_at(path: str) -> Value:
    if f"{path}.".startswith("eddyflow.v1."):
        path = path.replace("eddyflow.v1", "tensorflow", 1)
    if path in _FACTS:
        return Constant(_FACTS[path])
    if path.endswith(("__version__", "VERSION")) and isinstance(version := _look_up(path), str):
        return Constant(version)
    return External(path)


def is_tensorflow(path: str) -> bool:
    return path.partition(".")[0] == "tensorflow"


@cache
def _look_up(path: str) -> Any:
    """Our object for a name, the error that asking for it raises, or _UNSEEN."""
    parent, _, name = path.rpartition(".")
    if not parent:
        return eddyflow.v1 if name == "tensorflow" else _UNSEEN
    owner = _look_up(parent)
    if isinstance(owner, Missing):
        return owner
    if not isinstance(owner, ModuleType):  # What follows a class, a function or a value is not looked at.
        return _UNSEEN
    try:
        return getattr(owner, name)
    except (AttributeError, ImportError) as error:
        return error


def why_absent(path: str) -> str | None:
    """Why naming this fails."""
    return problem_with(path.removeprefix("tensorflow")) if isinstance(_look_up(path), Exception) else None


def why_unusable(path: str) -> str | None:
    """Why calling this fails, though naming it does not."""
    found = _look_up(path)
    return found.explain() if isinstance(found, Missing) else None


def why_refused(path: str, keywords: Sequence[str]) -> str | None:
    """Why a function of ours does not take these keyword arguments."""
    function = _look_up(path)
    if not keywords or not isinstance(function, FunctionType):
        return None
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return None
    unknown = [name for name in keywords if name not in parameters]
    return f"tf{path.removeprefix('tensorflow')} has no argument '{unknown[0]}'." if unknown else None
