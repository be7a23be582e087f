"""Routines: loops over bytes and pixels, such as parsers, written in a small subset of Python and run as native code.

A routine is plain Python until it has shown that it is used much, and is then compiled in the background. Both forms
give the same results. Only the Python form checks indices, so tests feed damaged input to that form. `translator.py`
lists the subset.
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

# A unit of work is about what the Python form spends on one byte. Between these two, both forms are under way.
_WORK_TO_COMPILE, _WORK_TO_WAIT = 50_000, 400_000
# Taking the GIL back can cost a whole switch interval, so short calls keep it.
_WORK_TO_RELEASE_GIL = 8_000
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

    def __call__(self, work: int, *args: Any) -> int:
        return self.native(work, *args) if self.is_hot(work) else self.interpreted(*args)

    def interpreted(self, *args: Any) -> int:
        return self.function(*[memoryview(arg.reshape(-1)) if isinstance(arg, np.ndarray) else arg for arg in args])

    def native(self, work: int, *args: Any) -> int:
        holding, releasing = self._entries or self._load()
        entry = releasing if work >= _WORK_TO_RELEASE_GIL else holding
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
