"""The helpers of `tf.compat` for text, numbers and dimensions."""

from __future__ import annotations

import numbers
import os
from typing import Any

import numpy as np

from eddyflow.graph import Dimension, TensorShape

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def _checked(bytes_or_text: Any) -> Any:
    if not isinstance(bytes_or_text, (bytes, bytearray, str)):
        raise TypeError(f"Expected binary or unicode string, got {bytes_or_text!r}")
    return bytes_or_text


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Text encoded as bytes. Bytes stay as they are."""
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(_checked(bytes_or_text))


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Bytes decoded as text. Text stays as it is."""
    return bytes_or_text if isinstance(bytes_or_text, str) else _checked(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: Any) -> str:
    """Bytes decoded as text, and `str` of anything else."""
    return as_text(value) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """A path object as a string. Anything else stays as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def dimension_value(dimension: Any) -> Any:
    """A Dimension or a plain size as an int, or None if it is unknown."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    """The Dimension of `shape` at `index`, which is unknown if the rank is."""
    return shape.dimension(index)
