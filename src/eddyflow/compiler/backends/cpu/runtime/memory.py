"""Native buffers, as Python sees them."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.backends.cpu.runtime.jit import runtime

_OBJECT_WORD = 32  # Where a buffer's header keeps the Python object that it stands for.
_MIN_BORROWED = 2**19  # Bytes. A smaller array is read from the cache, where a copy's alignment repays it.
_Pair = ctypes.c_int64 * 2
_NO_SLOT = ctypes.c_int64()


def word_at(address: int) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(address)


def guard(words: ctypes.Array, at: int = 0) -> object:
    """An object that keeps `words` alive, and empties the slot `words[at]` when it goes.

    Its finaliser is native code. One in Python could be interrupted, which would leak the buffer and lose the Ctrl-C.
    """
    return runtime().guard(words, ctypes.addressof(words) + 8 * at)


class _Borrowed:
    """Shows NumPy some memory, and keeps whatever owns it alive."""

    def __init__(self, owner: Any, data: int, dtype: np.dtype, shape: tuple[int, ...], writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "data": (data, not writable), "typestr": dtype.str, "shape": shape}


def as_array(owner: Any, data: int, dtype: np.dtype, shape: tuple[int, ...], writable: bool = False) -> np.ndarray:
    return np.empty(shape, dtype) if 0 in shape else np.asarray(_Borrowed(owner, data, dtype, shape, writable))


def shared_array(slot: int, data: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only array that stays as it is, since native code copies a buffer that is shared before writing."""
    words = _Pair()
    owner = guard(words)
    runtime().share(ctypes.addressof(words), slot)
    return as_array(owner, data, dtype, shape)


def copy_of(data: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    array = np.empty(shape, dtype)
    ctypes.memmove(_data_of(array), data, array.nbytes)
    return array


def _data_of(array: np.ndarray) -> int:
    return word_at(id(array) + abi.ARRAY_DATA).value  # Several times as fast as `array.ctypes.data`.


def put_array(slot: int, array: np.ndarray) -> int:
    """Copy an array to a new buffer in an empty slot. Returns the address of its data."""
    data = runtime().alloc(slot, array.nbytes, abi.PLAIN)
    if not data:
        raise MemoryError(f"{array.nbytes} bytes could not be allocated")
    if array.flags.c_contiguous:
        ctypes.memmove(data, _data_of(array), array.nbytes)
    else:
        as_array(None, data, array.dtype, array.shape, writable=True)[...] = array
    return data


def put_object(slot: int, value: Any) -> None:
    if not runtime().box(slot, value):
        raise MemoryError


def object_in(buffer: int) -> Any:
    return ctypes.py_object.from_address(buffer + _OBJECT_WORD).value


class NativeCell:
    """A variable's value, where compiled plans read and write it: a slot, the address of the data, and a version."""

    def __init__(self, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = dtype, shape
        self.words = (ctypes.c_int64 * 3)()
        self.address = ctypes.addressof(self.words)
        self._guard = guard(self.words)

    @property
    def is_set(self) -> bool:
        return bool(self.words[0])

    def get(self) -> np.ndarray:
        words = _Pair()
        owner = guard(words)
        data = runtime().read(ctypes.addressof(words), self.address)
        return as_array(owner, data, self.dtype, self.shape)

    def set(self, array: np.ndarray) -> None:
        """One native call, so that no interrupt finds the cell between two values."""
        array = np.asarray(array, self.dtype, order="C")
        if not runtime().write(self.address, ctypes.addressof(_NO_SLOT), _data_of(array), array.nbytes):
            raise MemoryError(f"{array.nbytes} bytes could not be allocated")

    def borrow(self, array: np.ndarray) -> None:
        if array.nbytes < _MIN_BORROWED or array.dtype != self.dtype or not array.flags.c_contiguous:
            self.set(array)
        elif not runtime().lend(self.address, array, _data_of(array)):
            raise MemoryError

    def own(self) -> np.ndarray:
        """The value as an array that may be overwritten. It is first copied if anything else refers to it."""
        size = math.prod(self.shape) * self.dtype.itemsize
        words = _Pair()
        owner = guard(words)
        data = runtime().own_cell(ctypes.addressof(words), self.address, size)
        if not data:
            raise MemoryError(f"{size} bytes could not be allocated")
        return as_array(owner, data, self.dtype, self.shape, writable=True)

    def clear(self) -> None:
        runtime().clear_cell(self.address)
