"""Calls that NumPy and Matplotlib once accepted. Each has an exact modern equal, and valid calls are unchanged."""

from __future__ import annotations

import ctypes
from functools import partial, wraps
from types import GeneratorType
from typing import Any

_FLAGS_WORD, _IMMUTABLE = 21, 1 << 8  # The place of tp_flags in a PyTypeObject, and Py_TPFLAGS_IMMUTABLETYPE.


def allow(numpy: Any) -> None:
    new_sum, new_reshape, new_fromstring = numpy.sum, numpy.reshape, numpy.fromstring

    @wraps(new_sum)
    def total(a: Any, *args: Any, **options: Any) -> Any:
        return sum(a) if type(a) is GeneratorType and not args and not options else new_sum(a, *args, **options)

    @wraps(new_reshape)
    def reshape(a: Any, *args: Any, **options: Any) -> Any:
        if "newshape" in options:
            args = (options.pop("newshape"), *args)
        return new_reshape(a, *args, **options)

    @wraps(new_fromstring)
    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "", **options: Any) -> Any:
        if sep:
            return new_fromstring(string, dtype, count, sep=sep, **options)
        return numpy.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **options).copy()

    numpy.sum, numpy.reshape, numpy.fromstring = total, reshape, fromstring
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


def allow_preamble_lists(matplotlib: Any) -> None:
    """A LaTeX preamble could be set as a list of lines."""

    def joined(validate: Any, value: Any) -> Any:
        return validate("\n".join(value) if isinstance(value, list | tuple) else value)

    validators = matplotlib.RcParams.validate
    for key in validators.keys() & {"pgf.preamble", "text.latex.preamble"}:
        validators[key] = partial(joined, validators[key])
