"""The core IR: values in SSA form, nodes, and nested regions.

A node's `source` is the graph op that it came from. Nodes, by `op` (a size is an int, or an int64 scalar Value):

    map       args: operands, each a scalar or of the result's shape. `fn` names the function.
    view      args: x, then a start for each axis of x: a scalar, or a tensor of the result's shape.
              `terms` lists, for each axis of x, the (result axis, step) pairs added to its start.
    update    args: x, value, starts. The same addressing, but writing: `mode` is "set" or a map function.
              One that is `in_place` changes x itself, and its result is not used.
    iota      0, 1, 2, ...
    pack      args: the scalars of a small tensor, in order.
    reshape   x in contiguous memory, under another shape.
    concat    Joins its args along `axis`.
    empty     Memory that is not yet written.
    resize    x with a longer first axis. New rows are zero if `zeroed`.
    reduce    `fn` over `axes`. "argmax" and "argmin" take one axis.
    contract  args: a, b of one shape, and perhaps an addend. The sum of a * b over the last `depth` axes.
    routine   Fills a new tensor by calling `name` in the runtime library.
    box       A tensor's owner and address, as scalars that can be stored. `unbox` is its inverse.
    absent    Stands for a tensor that a branch did not compute.
    assume    Its argument, known from here on to lie in a narrower range.
    check     Fails with `message` unless args[0] holds. The other args fill in the message.
    mark      Sets a byte of a tensor in place, and gives the old one.
    read, write, is_set   Use variable number `cell`.
    host      Calls a Python `function` with its args.
    if        args: the predicate. Two regions, which give the outputs.
    while     args: the number of iterations already run elsewhere, the trip count (if `counted`), and the
              carries' starts. Two regions: `test`, whose params are the iteration number and the carries
              and whose result is the predicate, and `body` inside it. The outputs are the params' last values.
              Threads may share one that is `independent`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

BOOL, I32, I64, U8, U32, U64, F32, F64 = map(np.dtype, ("?", "i4", "i8", "u1", "u4", "u8", "f4", "f8"))
C64 = np.dtype("c8")  # In a register, the 64 bits of its two parts.
REF = np.dtype(object)  # A counted reference: to a Python object, or to the buffer of a boxed tensor.

Size = Any  # int | Value
Shape = tuple[Any, ...]

EFFECTS = frozenset({"check", "mark", "write", "host"})
UNKNOWN_SIZE = 64  # Stands for a size or trip count that only the run knows, in estimates of work.

_numbers = itertools.count()


def limits(dtype: np.dtype) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        bits = 8 * dtype.itemsize
        return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return (0, 1) if dtype.kind == "b" else (None, None)


class Value:
    """A scalar or a tensor. Its operators are added by `maps.py`; `==` is identity."""

    __slots__ = ("const", "dtype", "hi", "lo", "node", "number", "poly", "region", "shape")
    __array_ufunc__ = None

    def __init__(self, dtype: np.dtype, shape: Shape, region: Region, node: Node | None = None) -> None:
        self.dtype, self.shape, self.region = dtype, shape, region
        self.node: Any = node
        self.number = next(_numbers)
        self.const: Any = None  # An ndarray, if the value is known.
        self.lo, self.hi = limits(dtype)  # For integers: bounds on every element.
        self.poly: Any = None  # For integer scalars: see polynomials.py.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def op(self) -> str:
        return self.node.op if self.node else "const" if self.const is not None else "param"

    def __bool__(self) -> bool:
        raise NotNative("a run-time value was used as a Python condition")

    def __repr__(self) -> str:
        return str(self.const) if self.const is not None and not self.shape else f"v{self.number}"

    if TYPE_CHECKING:
        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any
        __truediv__: Any
        __rtruediv__: Any
        __floordiv__: Any
        __rfloordiv__: Any
        __mod__: Any
        __and__: Any
        __rand__: Any
        __or__: Any
        __ror__: Any
        __invert__: Any
        __neg__: Any
        __lt__: Any
        __le__: Any
        __gt__: Any
        __ge__: Any


class NotNative(Exception):
    """This use of an op has no native form, so its NumPy kernel will be called."""


class Node:
    __slots__ = ("args", "attrs", "op", "outs", "region", "regions")

    def __init__(self, op: str, args: list[Value], attrs: dict[str, Any], region: Region) -> None:
        self.op, self.args, self.attrs, self.region = op, args, attrs, region
        self.outs: list[Value] = []
        self.regions: tuple[Region, ...] = ()

    @property
    def out(self) -> Value:
        return self.outs[0]


class Region:
    """`kind` is "root", "test", "body" or "arm". A region sees the values of those around it."""

    def __init__(self, kind: str, parent: Region | None = None) -> None:
        self.kind = kind
        self.parent: Any = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.in_loop: bool = kind == "test" or (parent is not None and parent.in_loop)
        self.params: list[Value] = []
        self.nodes: list[Node] = []
        self.results: list[Value] = []
        self.known: dict[Any, Any] = {}  # Nodes by what they compute, so that each is built once.

    def chain(self) -> Iterator[Region]:
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    def all_nodes(self) -> Iterator[Node]:
        """Every node here and inside, each before its own regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.all_nodes()


def is_static(shape: Shape) -> bool:
    return all(type(size) is int for size in shape)


def static_count(shape: Shape) -> Any:
    """The number of elements, or None if it is not known until run time."""
    return math.prod(shape) if is_static(shape) else None


def estimated_count(shape: Shape) -> int:
    return math.prod(size if type(size) is int else UNKNOWN_SIZE for size in shape)


def dynamic_sizes(shape: Shape) -> list[Value]:
    return [size for size in shape if type(size) is not int]


def show(region: Region, indent: str = "") -> str:
    """The IR as text, for debugging."""

    def typed(values: list[Value]) -> str:
        return ", ".join(f"{value!r}: {value.dtype}{list(value.shape) or ''}" for value in values)

    lines = [f"{indent}{region.kind}({typed(region.params)}):"]
    for node in region.nodes:
        attrs = {key: value for key, value in node.attrs.items() if isinstance(value, (str, int, tuple))}
        lines.append(f"{indent}  {typed(node.outs)} = {node.op} {node.args} {attrs or ''}")
        lines += [show(inner, indent + "    ") for inner in node.regions]
    return "\n".join([*lines, f"{indent}  -> {region.results}"])
