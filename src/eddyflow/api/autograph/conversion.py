"""Which functions are converted, and the operators that converted code finds under the name `ag__`."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

from eddyflow.api.autograph import branches, loops, overloads, values
from eddyflow.api.autograph.lowering import NotConvertible
from eddyflow.api.control_flow.structures import own_output
from eddyflow.graph import Tensor, get_default_graph, origin
from eddyflow.graph.errors import OperatorNotAllowedInGraphError
from eddyflow.graph.function import attempt

if TYPE_CHECKING:
    from eddyflow.api.autograph.rewriting import Rewritten

_Result = TypeVar("_Result")
_rewritten: weakref.WeakKeyDictionary[CodeType, dict[str, Rewritten | str]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Options:
    recursive: bool = True  # Functions that converted code calls are converted too.
    compares_values: bool = True  # `==` on tensors is tf.equal.
    stages_print: bool = False


def rewritten(function: FunctionType) -> Rewritten:
    """The function's converted code. Raises NotConvertible."""
    from eddyflow.api.autograph.rewriting import rewrite  # malt takes a while to import.

    code = function.__code__
    by_file = _rewritten.setdefault(code, {})  # Code objects of different files may be equal.
    if code.co_filename not in by_file:
        try:
            by_file[code.co_filename] = rewrite(function)
        except NotConvertible as reason:
            by_file[code.co_filename] = str(reason)
    if isinstance(found := by_file[code.co_filename], str):
        raise NotConvertible(found)
    return found


def converted(function: FunctionType, options: Options) -> FunctionType:
    """The converted function, with the original's globals, closure and defaults. Raises NotConvertible."""
    if _is_converted(function):
        return function
    code = rewritten(function).code
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()), ag__=CellType(_operators(options)))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _is_converted(function: FunctionType) -> bool:
    """Also true of a function that is defined within a converted one."""
    return getattr(function, "_converted_code", None) is function.__code__ or "ag__" in function.__code__.co_freevars


def _mark_converted(function: FunctionType) -> FunctionType:
    vars(function)["_converted_code"] = function.__code__  # Not just a flag, which functools.wraps would pass on.
    return function


def call(function: Callable[..., _Result], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options) -> _Result:
    """Call the converted form of any callable. Our own code, Python's and classes run as they are."""
    if isinstance(function, functools.partial):
        return call(function.func, (*function.args, *args), {**function.keywords, **kwargs}, options)
    if isinstance(function, MethodType):
        return call(function.__func__, (function.__self__, *args), kwargs, options)
    if not isinstance(function, FunctionType):
        method = inspect.getattr_static(type(function), "__call__", None)
        if isinstance(method, FunctionType) and not isinstance(function, type):
            return call(method, (function, *args), kwargs, options)
        return function(*args, **kwargs)
    if origin.is_ours_or_pythons(function.__code__.co_filename):
        return function(*args, **kwargs)
    if origin.is_installed(function.__code__.co_filename):
        return _call_where_needed(function, args, kwargs, functools.partial(_call_converted, options=options))
    return _call_converted(function, args, kwargs, options)


def _call_converted(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options) -> Any:
    try:
        function = converted(function, options)
    except NotConvertible as error:
        reason = str(error)
    else:
        return function(*args, **kwargs)
    try:
        return function(*args, **kwargs)
    except OperatorNotAllowedInGraphError as error:
        error.args = (f"{error}\nAutoGraph did not convert {function.__qualname__}, because {reason}.",)
        raise


def _call_where_needed(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], again: Callable[..., Any]) -> Any:
    with attempt(get_default_graph()) as undo:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if not isinstance(error, OperatorNotAllowedInGraphError) and "'Tensor' has no len" not in str(error):
                raise
            undo()
    return again(function, args, kwargs)


def where_needed(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """`function`, which is undone and called again converted if it turns out to use a tensor as a Python value.

    Code that needs no conversion thus takes no time for it, and runs exactly as it is written.
    """
    again = functools.partial(call, options=Options(compares_values=False))
    return lambda *args, **kwargs: _call_where_needed(function, args, kwargs, again)


class _FunctionScope:
    """Rewritten functions run within one of these."""

    def __init__(self, *_: Any) -> None:
        pass

    def __enter__(self) -> _FunctionScope:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def ret(self, value: Any, _: Any) -> Any:
        return None if isinstance(value, values.UndefinedReturnValue) else value


def _load_or_undefined(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except (LookupError, AttributeError, NameError):
        return values.Undefined(name)


@functools.cache
def _operators(options: Options) -> SimpleNamespace:
    from malt.core import converter

    def converted_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None, _: _FunctionScope) -> Any:
        args, kwargs = tuple(map(values.unwrapped, args)), kwargs or {}
        if function is globals:
            return sys._getframe(1).f_globals
        if function is print and options.stages_print:
            return overloads.staged_print(*args, **kwargs)
        if (staged := overloads.overload(function, args, kwargs)) is not None:
            return staged(*args, **kwargs)
        result = call(function, args, kwargs, options) if options.recursive else function(*args, **kwargs)
        # `v.value()` and `convert_to_tensor(v)` read the variable here, in program order.
        return own_output(result, "read") if isinstance(result, Tensor) and result.is_live else result

    return SimpleNamespace(
        and_=branches.and_,
        assert_stmt=branches.assert_stmt,
        autograph_artifact=_mark_converted,
        converted_call=converted_call,
        eq=overloads.equal if options.compares_values else operator.eq,
        for_stmt=loops.for_stmt,
        if_exp=branches.if_exp,
        if_stmt=branches.if_stmt,
        ld=values.load,
        ldu=_load_or_undefined,
        not_=branches.not_,
        not_eq=overloads.not_equal if options.compares_values else operator.ne,
        or_=branches.or_,
        while_stmt=loops.while_stmt,
        with_function_scope=lambda body, *_: body(_FunctionScope()),
        ConversionOptions=converter.ConversionOptions,
        Feature=converter.Feature,
        FunctionScope=_FunctionScope,
        Undefined=values.Undefined,
        UndefinedReturnValue=values.UndefinedReturnValue,
    )
