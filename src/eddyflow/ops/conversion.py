"""Turning Python values into NumPy arrays by TensorFlow's rules."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Dimension, DType, TensorShape, as_dtype, dtypes

# The kinds of Python value that each kind of dtype takes.
_ACCEPTS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc", "Q": "iu"}


def as_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, (bytes, bytearray)):
        return bytes(item)
    raise TypeError(f"Expected a string, but got {item!r} of type '{type(item).__name__}'")


def string_array(value: Any) -> np.ndarray:
    """An object array of bytes. NumPy's own string dtypes would drop trailing zero bytes."""
    array = np.array(value, dtype=object)
    flat = array.reshape(-1)
    for position, item in enumerate(flat):
        if type(item) is not bytes:
            if isinstance(item, (list, tuple)):
                raise ValueError("A list of strings must be rectangular to become a tensor")
            flat[position] = as_bytes(item.item() if isinstance(item, np.ndarray) else item)
    return array


def single_string(value: np.ndarray) -> bytes:
    if value.ndim:
        raise ValueError(f"Expected one string, but got a tensor of shape {value.shape}")
    return value.item()


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """A new array for a constant. Python floats become float32, and ints int32 if they fit."""
    if value is None:
        raise ValueError("None values not supported.")
    if dtype is not None and (dtype.kind == "O" or dtype is dtypes.bfloat16):
        raise TypeError(f"Constants of type {dtype.name} are not supported")
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"The shape {value} has unknown parts, so it cannot become a tensor.")
        if dtype is dtypes.int32 and exceeds_int32(value):
            raise ValueError(f"Cannot convert {value} to int32: a dimension is too large ({max(value.as_list())})")
        value, dtype = value.as_list(), dtype or (dtypes.int64 if exceeds_int32(value) else dtypes.int32)
    typed = isinstance(value, (np.ndarray, np.generic))
    try:
        array = np.asarray(value)
    except UnicodeError:  # Text among bytes that are not ASCII.
        array = np.array(value, dtype=object)
    except ValueError:
        raise ValueError(f"Argument must be a dense tensor, but its rows differ in length: {_brief(value)}") from None
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], (str, bytes, bytearray)):
        array, typed = _numbers(array, value), False
    if array.dtype.kind in "OSU" or dtype is dtypes.string:
        if dtype not in (None, dtypes.string):
            raise TypeError(f"Expected {dtype.name}, but got the text {_brief(value)}")  # type: ignore[union-attr]
        return string_array(value)
    if dtype is None:
        dtype = as_dtype(array.dtype) if typed else _default_dtype(array)
    elif not typed and array.size and array.dtype.kind not in _ACCEPTS[dtype.kind]:
        raise TypeError(f"Expected {dtype.name}, but got {_brief(value)} of type '{type(value).__name__}'")
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, order="C")


def exceeds_int32(value: Any) -> bool:
    """Whether a plain value holds an integer that int32 cannot."""
    if isinstance(value, (list, tuple)):
        return any(map(exceeds_int32, value))
    if isinstance(value, TensorShape):
        return exceeds_int32(value.sizes)
    if isinstance(value, Dimension):
        return exceeds_int32(value.value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iu" and not np.array_equal(value.astype(np.int32), value)
    return isinstance(value, (int, np.integer)) and not -(2**31) <= value < 2**31


def _numbers(array: np.ndarray, value: Any) -> np.ndarray:
    """Numbers from an object array, which may hold Dimensions."""
    items = [item.value if isinstance(item, Dimension) else item for item in array.flat]
    numbers = np.array(items)
    if numbers.dtype.kind not in "biufc" or numbers.size != array.size:
        raise TypeError(f"Failed to convert an object of type {type(value).__name__} to a tensor: {_brief(value)}")
    return numbers.reshape(array.shape)


def _default_dtype(array: np.ndarray) -> DType:
    if array.dtype == np.float64:
        return dtypes.float32
    if array.dtype == np.int64 and np.array_equal(array.astype(np.int32), array):
        return dtypes.int32
    return as_dtype(array.dtype)


def own_copy(value: Any) -> Any:
    """A fetch never shares storage with a constant, a variable or another fetch."""
    if not isinstance(value, np.ndarray):
        return value
    return value[()] if value.ndim == 0 else value.copy()


def quietly(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call `function` with NumPy giving NaN and infinity without a warning.

    The setting is made in a copy of the context, so there is no restoring it that an interrupt could cut short.
    """
    context = contextvars.copy_context()
    context.run(np.errstate(all="ignore").__enter__)
    return context.run(function, argument)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 200 else text[:200] + "..."
