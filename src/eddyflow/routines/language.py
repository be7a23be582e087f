"""The types and built-in functions of routines."""

from __future__ import annotations

from collections.abc import Callable, MutableSequence
from typing import Any, TypeAlias

import numpy as np

# Arrays, which a routine sees as flat.
Bytes: TypeAlias = MutableSequence[int]
Ints: TypeAlias = MutableSequence[int]
Floats: TypeAlias = MutableSequence[float]
Doubles: TypeAlias = MutableSequence[float]

ARRAY_DTYPES: dict[str, np.dtype] = {
    "Bytes": np.dtype(np.uint8),
    "Ints": np.dtype(np.int64),
    "Floats": np.dtype(np.float32),
    "Doubles": np.dtype(np.float64),
}


def parameter_types(function: Callable[..., Any]) -> dict[str, str]:
    """The name of each parameter's type, as its annotation spells it."""
    return {name: kind for name, kind in function.__annotations__.items() if name != "return"}


def wrapped(value: int) -> int:
    """The low 64 bits as a signed number, which is all that native code keeps of any integer."""
    return (value + 2**63) % 2**64 - 2**63


def copy_bytes(target: Bytes, at: int, source: Bytes, start: int, count: int) -> None:
    target[at : at + count] = source[start : start + count]
