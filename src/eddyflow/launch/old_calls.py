"""Calls that NumPy once accepted and now refuses. Each has an exact modern equal, and valid calls are unchanged."""

from __future__ import annotations

import ctypes
import gc
from functools import wraps
from types import GeneratorType
from typing import Any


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
        # A type written in C refuses setattr, so the name goes into the dictionary behind its read-only view.
        gc.get_referents(vars(numpy.ndarray))[0]["tostring"] = numpy.ndarray.tobytes
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(numpy.ndarray))
