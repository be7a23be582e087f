"""Calls that NumPy, PyYAML, protobuf and Matplotlib once accepted. Valid calls are unchanged."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from types import GeneratorType
from typing import Any

from eddyflow.launch.shims.replacing import StandIn, redirect

_FLAGS_WORD, _IMMUTABLE = 21, 1 << 8  # The place of tp_flags in a PyTypeObject, and Py_TPFLAGS_IMMUTABLETYPE.


def _sum(current: Any, /, *args: Any, **options: Any) -> Any:
    if len(args) == 1 and type(args[0]) is GeneratorType and not options:
        return sum(args[0])
    return current(*args, **options)


def _reshape(current: Any, /, *args: Any, **options: Any) -> Any:
    if "a" in options:
        args = (options.pop("a"), *args)
    if "newshape" in options:
        args = (*args[:1], options.pop("newshape"), *args[1:])
    return current(*args, **options)


def _stacked(current: Callable[[object], tuple[object, ...]], arrays: object) -> tuple[object, ...]:
    """Those of the arrays that may override a stacking function. Looking at an iterator's would use it up."""
    return current(arrays) if hasattr(arrays, "__getitem__") else ()


class _FromString(StandIn):
    def __call__(self, string: Any, dtype: Any = float, count: int = -1, sep: str = "", **options: Any) -> Any:
        if sep:
            return self.original(string, dtype, count, sep=sep, **options)
        from numpy import frombuffer

        return frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **options).copy()


def allow(numpy: Any) -> None:
    numpy.fromstring = _FromString(numpy.fromstring)
    redirect(numpy.sum.__wrapped__, _sum)
    # NumPy first passes the arguments to a function that picks out those which may override the call.
    for function in (numpy._core.fromnumeric._reshape_dispatcher, numpy.reshape.__wrapped__):
        redirect(function, _reshape)
    redirect(numpy._core.shape_base._arrays_for_stack_dispatcher, _stacked)
    if not hasattr(numpy.ndarray, "tostring"):
        _set_on_c_type(numpy.ndarray, "tostring", numpy.ndarray.tobytes)
    if numpy.lib.NumpyVersion(numpy.__version__) >= "2.4.0":
        # These also serve `"%f" % x` and `row[i] = x`.
        for name in ("__int__", "__float__", "__complex__"):
            _set_on_c_type(numpy.ndarray, name, _of_any_rank(getattr(numpy.ndarray, name), numpy.asarray))


def _of_any_rank(convert: Any, asarray: Any) -> Any:
    def converted(array: Any) -> Any:
        return convert(asarray(array).reshape(()) if array.ndim and array.size == 1 else array)

    return converted


def _set_on_c_type(owner: type, name: str, value: Any) -> None:
    """`setattr`, which a type written in C allows only while its flag for being immutable is down."""
    flags = ctypes.c_ulong.from_address(id(owner) + _FLAGS_WORD * ctypes.sizeof(ctypes.c_void_p))
    if flags.value != owner.__flags__:
        return  # This build of Python lays types out differently.
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, value)
    finally:
        flags.value |= _IMMUTABLE


def allow_load_without_loader(yaml: Any) -> None:
    """This loader was the default until PyYAML 6. It reads Python's tuples, but makes no objects and calls nothing."""
    if hasattr(yaml, "FullLoader") and not yaml.load.__defaults__:
        yaml.load.__defaults__ = yaml.load_all.__defaults__ = (yaml.FullLoader,)


def allow_bools_as_integers(upb: Any) -> None:
    from eddyflow.formats.booleans import accept_in_containers  # It loads NumPy.

    accept_in_containers(upb)


def allow_preamble_lists(matplotlib: Any) -> None:
    """A LaTeX preamble could be set as a list of lines."""

    def joined(validate: Any, value: Any) -> Any:
        return validate("\n".join(value) if isinstance(value, list | tuple) else value)

    validators = matplotlib.RcParams.validate
    for key in validators.keys() & {"pgf.preamble", "text.latex.preamble"}:
        validators[key] = partial(joined, validators[key])
