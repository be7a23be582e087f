"""Native buffers, as Python sees them."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.backends.cpu.runtime.jit import runtime

_OBJECT_WORD = 32  # Where a buffer's header keeps the Python object that it stands for.
_Pair = ctypes.c_int64 * 2


def word_at(address: int) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(address)


class Reference:
    """A slot of Python's own, followed by the address of the data. This is also the form of a variable's cell."""

    def __init__(self) -> None:
        self.runtime = runtime()
        self.words = _Pair()
        self.address = ctypes.addressof(self.words)

    def clear(self) -> None:
        self.runtime.drop(self.address)
        self.words[1] = 0

    __del__ = clear


class _Borrowed:
    """Shows NumPy some memory, and keeps whatever owns it alive."""

    def __init__(self, owner: Any, data: int, dtype: np.dtype, shape: tuple[int, ...], writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "data": (data, not writable), "typestr": dtype.str, "shape": shape}


def as_array(owner: Any, data: int, dtype: np.dtype, shape: tuple[int, ...], writable: bool = False) -> np.ndarray:
    return np.empty(shape, dtype) if 0 in shape else np.asarray(_Borrowed(owner, data, dtype, shape, writable))


def shared_array(slot: int, data: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only array that stays as it is, since native code copies a buffer that is shared before writing."""
    reference = Reference()
    reference.runtime.share(reference.address, slot)
    return as_array(reference, data, dtype, shape)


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
    if not runtime().alloc(slot, 0, abi.PYTHON):
        raise MemoryError
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    word_at(word_at(slot).value + _OBJECT_WORD).value = id(value)


def object_in(buffer: int) -> Any:
    return ctypes.py_object.from_address(buffer + _OBJECT_WORD).value


class NativeCell(Reference):
    """A variable's value, where compiled plans read and write it."""

    def __init__(self, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.dtype, self.shape = dtype, shape

    @property
    def is_set(self) -> bool:
        return bool(self.words[0])

    def get(self) -> np.ndarray:
        return shared_array(self.address, self.words[1], self.dtype, self.shape)

    def set(self, array: np.ndarray) -> None:
        new = Reference()
        new.words[1] = put_array(new.address, np.asarray(array, self.dtype))
        for at in (0, 1):  # The old value is then dropped with `new`.
            self.words[at], new.words[at] = new.words[at], self.words[at]
