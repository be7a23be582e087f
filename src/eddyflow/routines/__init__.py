"""Routines: loops over bytes and pixels, such as parsers, written in a small subset of Python and run as native code.

A caller keeps a slower way to the same results, and uses that until `is_hot`: by then the routine has been compiled, in
the background. Native code checks no index, so tests feed damaged input to the Python form. `translator.py` lists the
subset.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from eddyflow.graph import upward
from eddyflow.routines.language import ARRAY_DTYPES, Bytes, Doubles, Floats, Ints, copy_bytes, parameter_types, wrapped

__all__ = ["Bytes", "Doubles", "Floats", "Ints", "Routine", "copy_bytes", "wrapped"]

# In about microseconds of the slower way. Between these two, that goes on while the routine is being compiled.
_WORK_TO_COMPILE, _WORK_TO_WAIT = 20_000, 200_000
# Taking the GIL back can cost a whole switch interval, so short calls keep it.
_SIZE_TO_RELEASE_GIL = 20_000
_DATA_POINTER = object.__basicsize__  # Where an ndarray has it. `array.ctypes` is several times as slow.


class Routine:
    """Decorates a function of arrays and integers that returns an integer. `types` override its annotations."""

    def __init__(self, function: Callable[..., int], **types: str) -> None:
        self.function, self._types = function, {**parameter_types(function), **types}
        self._dtypes = [ARRAY_DTYPES.get(kind) for kind in self._types.values()]
        self._work = 0
        self._entries: tuple[Callable[..., int], Callable[..., int]] | None = None

    def is_hot(self, work: int) -> bool:
        """Count `work` as done, and say whether the routine now runs as native code."""
        if self._entries is not None:
            return True
        self._work += work
        is_urgent = self._work >= _WORK_TO_WAIT or os.environ.get("EDDYFLOW_MODE") == "compile"
        if is_urgent or (self._work >= _WORK_TO_COMPILE and self._job.is_done):
            self._load()
        return self._entries is not None

    def interpreted(self, *args: Any) -> int:
        """The Python form, which raises IndexError where native code would go out of bounds."""
        return self.function(*[arg.reshape(-1).data if isinstance(arg, np.ndarray) else arg for arg in args])

    def __call__(self, size: int, *args: Any) -> int:
        """`size` is about how many bytes or pixels the call goes through."""
        holding, releasing = self._entries or self._load()
        entry = releasing if size >= _SIZE_TO_RELEASE_GIL else holding
        return entry(*map(_passed, args, self._dtypes))

    @cached_property
    def _job(self) -> Any:
        return upward.call("compile_routine", self.function, self._types)

    def _load(self) -> tuple[Callable[..., int], Callable[..., int]]:
        if not self._job.is_done:
            self._job.wait(poll=lambda: None)
        address = self._job.result()
        types = [ctypes.c_int64 if dtype is None else ctypes.c_void_p for dtype in self._dtypes]
        self._entries = (
            ctypes.PYFUNCTYPE(ctypes.c_int64, *types)(address),
            ctypes.CFUNCTYPE(ctypes.c_int64, *types)(address),
        )
        return self._entries


def _passed(value: Any, dtype: np.dtype | None) -> Any:
    if dtype is None or type(value) is bytes:
        return value
    if type(value) is not np.ndarray or value.dtype != dtype or not value.flags.c_contiguous:
        raise TypeError(f"A routine takes a contiguous array of {dtype} here")
    return ctypes.c_void_p.from_address(id(value) + _DATA_POINTER)
