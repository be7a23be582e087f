"""Integer scalars as polynomials over a few unknowns, so that equal sizes are recognised however they were computed.

A polynomial maps a tuple of unknowns (Values, in order of creation) to its coefficient. () is the constant term.
"""

from __future__ import annotations

from eddyflow.compiler.ir.values import Size, Value

Poly = dict[tuple[Value, ...], int]


def of(size: Size) -> Poly:
    if not isinstance(size, Value):
        return {(): size} if size else {}
    if size.const is not None:
        return of(int(size.const))
    return {(size,): 1} if size.poly is None else size.poly


def add(a: Poly, b: Poly, factor: int = 1) -> Poly:
    """a + factor * b"""
    total = dict(a)
    for term, coefficient in b.items():
        total[term] = total.get(term, 0) + factor * coefficient
        if not total[term]:
            del total[term]
    return total


def multiply(a: Poly, b: Poly) -> Poly:
    if len(b) == 1 and () in b:  # Nearly every size is static.
        return {term: coefficient * b[()] for term, coefficient in a.items() if coefficient and b[()]}
    total: Poly = {}
    for left, x in a.items():
        total = add(total, {tuple(sorted(left + right, key=_number)): y for right, y in b.items()}, x)
    return total


def divide(a: Poly, b: Poly) -> Poly | None:
    """a / b, if `b` is one term that divides every term of `a`."""
    if len(b) != 1:
        return None
    ((divisor, coefficient),) = b.items()
    quotient = {}
    for term, x in a.items():
        rest = list(term)
        for unknown in divisor:
            if unknown not in rest:
                return None
            rest.remove(unknown)
        if x % coefficient:
            return None
        quotient[tuple(rest)] = x // coefficient
    return quotient


def as_int(poly: Poly) -> int | None:
    return poly.get((), 0) if poly.keys() <= {()} else None


def bounds(poly: Poly) -> tuple[int, int]:
    low = high = 0
    for term, coefficient in poly.items():
        lo = hi = coefficient
        for unknown in term:
            corners = (lo * unknown.lo, lo * unknown.hi, hi * unknown.lo, hi * unknown.hi)
            lo, hi = min(corners), max(corners)
        low, high = low + lo, high + hi
    return low, high


def ordered(poly: Poly) -> list[tuple[tuple[Value, ...], int]]:
    """The terms with the oldest unknowns first, so that partial sums can leave inner loops."""
    if len(poly) < 2:
        return list(poly.items())
    return sorted(poly.items(), key=lambda item: [unknown.number for unknown in reversed(item[0])])


def _number(value: Value) -> int:
    return value.number
