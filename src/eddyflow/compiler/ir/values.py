"""The values of the core IR: scalars and tensors in SSA form, whose sizes may be values themselves."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np

from eddyflow.compiler.ir.refusals import NotNative

if TYPE_CHECKING:
    from eddyflow.compiler.ir.nodes import Node, Region

BOOL, I32, I64, U8, U32, U64, F16, F32, F64 = map(np.dtype, ("?", "i4", "i8", "u1", "u4", "u8", "f2", "f4", "f8"))
C64 = np.dtype("c8")  # In a register, the 64 bits of its two parts.
REF = np.dtype(object)  # A counted reference: to a Python object, or to the buffer of a boxed tensor.

MAX_SIZE = 2**31 - 2**20  # The most that a size found at run time may be. Adding a little still fits an int32.
UNKNOWN_SIZE = 64  # Stands for a size or trip count that only the run knows, in estimates of work.

_numbers = itertools.count()


def limits(dtype: np.dtype) -> tuple[int, int]:
    """The range of an integer or boolean type. Other types have no range, and get the widest of all."""
    if dtype.kind == "b":
        return 0, 1
    bits = 8 * dtype.itemsize
    if dtype.kind == "u":
        return 0, 2**bits - 1
    if dtype.kind == "i":
        return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return -(2**64), 2**64


class Value:
    """A scalar or a tensor: a constant, a region's parameter or a node's result.

    Its arithmetic operators build nodes, and are added by `maps.py`. `==` is identity.
    """

    __slots__ = ("const", "dtype", "hi", "lo", "node", "number", "poly", "region", "shape")
    __array_ufunc__ = None

    def __init__(self, dtype: np.dtype, shape: Shape, region: Region, node: Node | None = None) -> None:
        self.dtype, self.shape, self.region, self.node = dtype, shape, region, node
        self.number = next(_numbers)  # Values are ordered by age wherever an order is needed.
        self.const: np.ndarray | None = None
        self.lo, self.hi = limits(dtype)  # For integers: bounds on every element.
        self.poly: dict[tuple[Value, ...], int] | None = None  # For integer scalars: see polynomials.py.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_param(self) -> bool:
        return self.node is None and self.const is None

    def __bool__(self) -> bool:
        raise NotNative("a run-time value was used as a Python condition")

    def __repr__(self) -> str:
        return str(self.const) if self.const is not None and not self.shape else f"v{self.number}"

    if TYPE_CHECKING:

        def __add__(self, other: Operand) -> Value: ...
        def __radd__(self, other: Operand) -> Value: ...
        def __sub__(self, other: Operand) -> Value: ...
        def __rsub__(self, other: Operand) -> Value: ...
        def __mul__(self, other: Operand) -> Value: ...
        def __rmul__(self, other: Operand) -> Value: ...
        def __truediv__(self, other: Operand) -> Value: ...
        def __rtruediv__(self, other: Operand) -> Value: ...
        def __floordiv__(self, other: Operand) -> Value: ...
        def __rfloordiv__(self, other: Operand) -> Value: ...
        def __mod__(self, other: Operand) -> Value: ...
        def __rmod__(self, other: Operand) -> Value: ...
        def __and__(self, other: Operand) -> Value: ...
        def __rand__(self, other: Operand) -> Value: ...
        def __or__(self, other: Operand) -> Value: ...
        def __ror__(self, other: Operand) -> Value: ...
        def __invert__(self) -> Value: ...
        def __neg__(self) -> Value: ...
        def __lt__(self, other: Operand) -> Value: ...
        def __le__(self, other: Operand) -> Value: ...
        def __gt__(self, other: Operand) -> Value: ...
        def __ge__(self, other: Operand) -> Value: ...


Size: TypeAlias = int | Value  # A Value here is an int64 scalar.
Shape: TypeAlias = tuple[Size, ...]
Operand: TypeAlias = Value | int | float  # A Python number takes the dtype of the value beside it.


def is_static(shape: Sequence[Size]) -> TypeGuard[tuple[int, ...]]:
    return all(isinstance(size, int) for size in shape)


def static_count(shape: Sequence[Size]) -> int | None:
    """The number of elements, or None if it is not known until run time."""
    return math.prod(shape) if is_static(shape) else None


def estimated_count(shape: Sequence[Size]) -> int:
    return math.prod(size if isinstance(size, int) else UNKNOWN_SIZE for size in shape)


def dynamic_sizes(shape: Sequence[Size]) -> list[Value]:
    return [size for size in shape if not isinstance(size, int)]


def is_outside(size: Size, region: Region) -> bool:
    """Whether a value or size is computed before `region` starts."""
    return isinstance(size, int) or size.region.depth < region.depth
