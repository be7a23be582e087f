"""Arrays that carry their derivatives: along two directions u and v, and the mixed second one."""

import operator

import numpy as np


class Fragile(Exception):
    """These feeds prove nothing: rounding could change the answer, or it takes too long."""


class Jet:
    __array_ufunc__ = None
    peak = 1.0  # The largest number seen in this evaluation, which scales the tolerance.
    work_left = 0  # Evaluations that take long are given up.
    margin = 0.0  # How near a tie may come.
    noise = 0.0  # A relative error to give each number, to see how much the program magnifies rounding.

    def __init__(self, value, du=0.0, dv=0.0, duv=0.0):
        value = np.asarray(value, np.float64)
        if Jet.noise:
            value = value * (1 + Jet.noise * np.sin(1e9 * value))
        self.parts = np.broadcast_arrays(value, *(np.asarray(part, np.float64) for part in (du, dv, duv)))
        Jet.peak = max(Jet.peak, *(np.abs(part).max(initial=0) for part in self.parts))
        Jet.work_left -= 1 + value.size // 2000
        if not Jet.peak < 1e5 or Jet.work_left < 0:
            raise Fragile

    @property
    def value(self):
        return self.parts[0]

    def through(self, f, slope, curve):
        """The chain rule, given a function's value and first two derivatives here."""
        _, du, dv, duv = self.parts
        return Jet(f, slope * du, slope * dv, slope * duv + curve * du * dv)

    def __add__(self, other):
        return linear(operator.add, self, jet(other))

    def __sub__(self, other):
        return linear(operator.sub, self, jet(other))

    def __mul__(self, other):
        return bilinear(operator.mul, self, jet(other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other):
        x = jet(other).value
        return self * jet(other).through(1 / x, -1 / x**2, 2 / x**3)

    def __neg__(self):
        return linear(operator.neg, self)

    def __getitem__(self, key):
        return linear(lambda part: part[key], self)

    def __gt__(self, threshold):
        check_apart(self.value - threshold)
        return self.value > threshold

    def __lt__(self, threshold):
        return ~(self > threshold)


def jet(x):
    """A snapshot of `x`, which may be a variable or a number."""
    return Jet(*x.parts) if isinstance(x, Jet) else Jet(x)


def check_apart(gaps):
    if (np.abs(gaps) < Jet.margin * Jet.peak).any():
        raise Fragile


def linear(function, *operands):
    """A linear function acts on each derivative as on the value. Integer arrays have only the value."""
    if not any(isinstance(operand, Jet) for operand in operands):
        return function(*map(np.asarray, operands))
    return Jet(*(function(*parts) for parts in zip(*(jet(operand).parts for operand in operands))))


def bilinear(product, first, second):
    (a, au, av, auv), (b, bu, bv, buv) = first.parts, second.parts
    return Jet(
        product(a, b),
        product(au, b) + product(a, bu),
        product(av, b) + product(a, bv),
        product(auv, b) + product(au, bv) + product(av, bu) + product(a, buv),
    )
