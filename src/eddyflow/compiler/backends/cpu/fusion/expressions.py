"""Expressions: what a kernel computes for one element of its domain, with views folded into addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Iota, Map, Terms, View
from eddyflow.compiler.ir.polynomials import Poly
from eddyflow.compiler.ir.values import I64, Shape, Value

ONE: Poly = {(): 1}


class Affine(dict[Any, Poly]):
    """A sum of coefficients times: 1 (key None), a domain axis (key int), or a computed index (key Expr)."""

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def same(self, other: Affine) -> bool:
        return dict.__eq__(self, other)

    def add(self, other: dict[Any, Poly], factor: Poly) -> None:
        for key, coefficient in other.items():
            total = coefficient if factor == ONE else polynomials.multiply(coefficient, factor)
            if key in self:
                total = polynomials.add(self[key], total)
            if total:
                self[key] = total
            else:
                self.pop(key, None)

    @property
    def gathers(self) -> list[Expr]:
        return [key for key in self if isinstance(key, Expr)]


@dataclass(eq=False)
class Expr:
    """`kind` is "scalar" or "load" (of `value`), "index" (the address itself), or a map function.

    In an epilogue, "product" is the sum that the kernel has just finished.
    """

    kind: str
    dtype: np.dtype
    args: list[Expr] = field(default_factory=list)
    value: Any = None
    address: Any = None


def walk(roots: Sequence[Expr]) -> Iterator[Expr]:
    """Each expression once, in a fixed order."""
    seen, pending = set(), list(reversed(roots))
    while pending:
        expr = pending.pop()
        if expr not in seen:
            seen.add(expr)
            yield expr
            pending += expr.args if expr.address is None else expr.address.gathers


def identity(shape: Shape) -> list[Affine]:
    return [Affine({} if size == 1 else {axis: ONE}) for axis, size in enumerate(shape)]


def linear(shape: Shape, index: Sequence[Affine]) -> Affine:
    """The position of an element in contiguous memory."""
    address, stride = Affine(), ONE
    for size, position in zip(reversed(shape), reversed(index)):
        if position:
            address.add(position, stride)
        stride = polynomials.multiply(stride, polynomials.of(size))
    return address


class Expander:
    """Builds one kernel's expressions. It stops at the values that are `in_memory`."""

    def __init__(self, in_memory: Callable[[Value], bool]) -> None:
        self.in_memory = in_memory
        self._found: dict[Any, Expr] = {}
        self._indices: list[Any] = []  # Kept alive, since their ids are keys.

    def at(self, value: Value, index: list[Affine]) -> Expr:
        key = (value, id(index) if value.shape else None)
        if key not in self._found:
            self._indices.append(index)
            if not value.shape:
                self._found[key] = Expr("scalar", value.dtype, value=value)
            elif self.in_memory(value):
                self._found[key] = Expr("load", value.dtype, value=value, address=linear(value.shape, index))
            else:
                self._found[key] = self.computed(value, index)
        return self._found[key]

    def computed(self, value: Value, index: list[Affine]) -> Expr:
        """A map, view or iota, even if it is the one being stored."""
        node = value.node
        if isinstance(node, Iota):
            return Expr("index", I64, address=linear(value.shape, index))
        if isinstance(node, Map):
            return Expr(node.fn, value.dtype, [self.at(operand, index) for operand in node.operands])
        assert isinstance(node, View)
        return self.at(node.base, self.through(node.starts, node.terms, index))

    def through(self, starts: Sequence[Value], terms: Terms, index: list[Affine]) -> list[Affine]:
        """The index into the base of a view or an update."""
        found = []
        for start, pairs in zip(starts, terms):
            position = Affine()
            if start.shape:
                position[self.at(start, index)] = ONE
            else:
                position.add({None: ONE}, {(start,): 1} if start.const is None else polynomials.of(start))
            for axis, step in pairs:
                position.add(index[axis], {(): step})
            found.append(position)
        return found
