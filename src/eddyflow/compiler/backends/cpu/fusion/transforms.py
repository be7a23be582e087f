"""The expressions of a Transform node: one for each entry of a tile, sharing all that they can."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from eddyflow.compiler.backends.cpu.fusion.expressions import ONE, Affine, Expander, Expr, identity, linear
from eddyflow.compiler.backends.cpu.nodes import Matrix, Transform
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.polynomials import Poly
from eddyflow.compiler.ir.values import Shape


def transformed(node: Transform, expander: Expander) -> tuple[Shape, list[Expr], Affine, list[Poly]]:
    """The domain, in which a tile is one point, and each entry's expression, address and offset from it."""
    domain = tuple(1 if axis in node.axes else size for axis, size in enumerate(node.x.shape))
    tile, sums = identity(domain), _Sums(node.out.dtype)

    def at(first: int, second: int) -> list[Affine]:
        index = list(tile)
        for axis, position in zip(node.axes, (first, second)):
            index[axis] = Affine({None: polynomials.of(position)} if position else {})
        return index

    def steps(address_at: Callable[[int, int], Affine]) -> Callable[[int, int], Poly]:
        """How far each entry of a tile lies from the first. Addresses are affine, so three of them tell."""
        first, *others = (address_at(*place).get(None, {}) for place in ((0, 0), (1, 0), (0, 1)))
        down, across = (polynomials.add(other, first, -1) for other in others)
        return lambda a, b: polynomials.add(polynomials.add({}, down, a), across, b)

    corner = expander.at(node.x, at(0, 0))
    is_plain = corner.kind == "load" and not corner.address.gathers
    offset_of_entry = steps(lambda a, b: expander.at(node.x, at(a, b)).address) if is_plain else None

    def entry(a: int, b: int) -> Expr:
        if offset_of_entry is None:
            return expander.at(node.x, at(a, b))
        address = Affine(corner.address)
        address.add({None: offset_of_entry(a, b)}, ONE)
        return Expr("load", corner.dtype, value=corner.value, address=address)

    given, made = range(len(node.matrix[0])), range(len(node.matrix))
    columns = [sums.applied(node.matrix, [entry(a, b) for a in given]) for b in given]
    exprs = [expr for i in made for expr in sums.applied(node.matrix, [column[i] for column in columns])]
    offset_of_result = steps(lambda i, j: linear(node.out.shape, at(i, j)))
    return domain, exprs, linear(node.out.shape, tile), [offset_of_result(i, j) for i in made for j in made]


class _Sums:
    """Builds linear combinations. Equal terms and partial sums are built once."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._built: dict[tuple[object, ...], Expr] = {}

    def applied(self, matrix: Matrix, entries: Sequence[Expr]) -> list[Expr]:
        """Rows for the points p and -p differ only in the sign of their odd terms, so those are summed apart."""
        results = []
        for row in matrix:
            terms = list(zip(row, entries))
            halves = [self._sum([term for term in terms[parity::2] if term[0]]) for parity in (0, 1)]
            factor, total = reduce(self._joined, filter(None, halves))
            results.append(total if factor == 1 else self._op("mul", self._number(factor), total))
        return results

    def _sum(self, terms: Sequence[tuple[float, Expr]]) -> tuple[float, Expr] | None:
        """A factor, and the expression that it multiplies."""
        return reduce(self._joined, terms) if terms else None

    def _joined(self, first: tuple[float, Expr], second: tuple[float, Expr]) -> tuple[float, Expr]:
        (a, x), (b, y) = sorted((first, second), key=lambda term: (abs(term[0]) != 1, term[0] < 0))
        if math.isclose(abs(a), abs(b)):
            return a, self._op("add" if a * b > 0 else "sub", x, y)
        return a, self._op("multiply_add", self._number(b / a), y, x)

    def _number(self, number: float) -> Expr:
        if (number,) not in self._built:
            self._built[number,] = Expr("scalar", self._dtype, value=constant(number, self._dtype))
        return self._built[number,]

    def _op(self, fn: str, *args: Expr) -> Expr:
        return self._built.setdefault((fn, *args), Expr(fn, self._dtype, list(args)))
