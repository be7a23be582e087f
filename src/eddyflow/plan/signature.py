"""What a plan can be compiled for: the types of its inputs and variables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from eddyflow.graph import Tensor

NATIVE_DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8".split()))

# Products of two sizes up to this fit an int32, so shape arithmetic on them stays exact.
MODEST_SIZE = 2**15


def is_native(tensor: Tensor) -> bool:
    """Whether native code computes with this dtype. It passes the others around as Python objects."""
    return tensor.dtype.kind in "biufc" and tensor.dtype.numpy in NATIVE_DTYPES


class Varying(NamedTuple):
    """A size that each call gives. Sizes with one `number` are equal."""

    number: int
    modest: bool
    least: int = 2  # With 2, code need not allow for broadcasting or for empty tensors.


class ArrayType(NamedTuple):
    dtype: np.dtype
    shape: tuple[int | Varying, ...]


class ListType(NamedTuple):
    """If it has items, a list is passed as an array of them and one of flags."""

    growable: bool
    size: int
    rows: ArrayType | None


InputType = ArrayType | ListType | None  # None is any Python object.


class CellType(NamedTuple):
    """A variable that native code reads and writes directly, since its dtype and shape never change."""

    number: int
    dtype: np.dtype
    shape: tuple[int, ...]
    is_set: bool
