"""Exponentials, logarithms and circular functions as inline polynomials, which work on whole vectors.

Each reduces its argument to a small interval and sums a series there, to within a few units in
the last place. NaN and infinity come out as they should.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.codegen.llvm_text import Code, Reg, literal

_LN2 = Fraction("0.693147180559945309417232121458176568075500134")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487")
_LARGEST_REDUCED = 1e5  # Beyond this, reducing an angle needs more digits of pi than are kept here.
# tanh(x) / x on [0, 9] as a ratio of polynomials in x squared, fitted for the least relative error: 2e-8.
_TANH_ABOVE = (1, 0.133839652, 0.00349897845, 2.06609657e-05, 1.34193963e-08)
_TANH_BELOW = (1, 0.467172861, 0.0258901399, 0.000329100934, 7.80455821e-07)


def _split(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to `number`, all but the last so short that small multiples of them are exact."""
    parts = []
    for position in range(1, count):
        parts.append(Fraction(round(number * 2 ** (bits * position)), 2 ** (bits * position)))
        number -= parts[-1]
    return [*map(float, parts), float(number)]


def _erf_over_x(square: float) -> float:
    return math.erf(math.sqrt(square)) / math.sqrt(square)


def _exp_tail(x: float) -> float:
    return (math.expm1(x) - x) / (x * x)


def _log_erfc(x: float) -> float:
    return math.log(math.erfc(x))


@cache
def _fit(function: Callable[[float], float], low: float, high: float, centre: float, degree: int) -> list[float]:
    """Coefficients, in powers of x - centre, of the polynomial through Chebyshev's points."""
    fitted = np.polynomial.Chebyshev.interpolate(
        np.vectorize(lambda t: function(t + centre)), degree, [low - centre, high - centre]
    )
    return fitted.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()


def libm(code: Code, name: str, *args: Reg) -> Reg:
    """The C library's function, one lane at a time."""
    first = args[0]
    if first.width:
        return code.from_lanes(
            [libm(code, name, *(code.extract(arg, lane) for arg in args)) for lane in range(first.width)]
        )
    return code.call(first.type, name + "f" * (first.type == "float"), *args)


class Math:
    """The functions for operands of one type."""

    def __init__(self, code: Code, like: Reg) -> None:
        self.code, self.type = code, like.type
        self.single = like.element == "float"
        self.integer, self.digits, self.bias = ("i32", 23, 127) if self.single else ("i64", 52, 1023)
        self.element = like.element

    def number(self, value: Any) -> Reg:
        return value if isinstance(value, Reg) else literal(value, self.type)

    def op(self, instruction: str, a: Any, b: Any) -> Reg:
        return self.code.binary(instruction, self.number(a), b)

    def fma(self, a: Any, b: Any, c: Any) -> Reg:
        return self.code.intrinsic("fmuladd", *map(self.number, (a, b, c)))

    def series(self, x: Reg, coefficients: Sequence[float]) -> Reg:
        """By Estrin's scheme, whose steps overlap: in a recurrence, latency is what counts."""
        terms: list[Any] = list(coefficients)
        while len(terms) > 1:
            terms = [
                self.fma(terms[k + 1], x, terms[k]) if k + 1 < len(terms) else terms[k] for k in range(0, len(terms), 2)
            ]
            x = self.op("fmul", x, x) if len(terms) > 1 else x
        return terms[0]

    def at_most(self, x: Reg, limit: float) -> Reg:
        return self.code.select(self.op("fcmp olt", limit, x), limit, x)

    def clamp(self, x: Reg, low: float, high: float) -> Reg:
        return self.at_most(self.code.select(self.op("fcmp ogt", low, x), low, x), high)

    def nearest(self, x: Reg, scale: float) -> tuple[Reg, Reg]:
        """`x * scale` rounded, as a float and as an integer. Adding a large constant does the rounding."""
        shifter = self.number(1.5 * 2**self.digits)
        shifted = self.fma(x, scale, shifter)
        bits = [self.code.convert("bitcast", each, self.integer) for each in (shifted, shifter)]
        return self.op("fsub", shifted, shifter), self.code.binary("sub", *bits)

    def power_of_two(self, exponent: Reg) -> Reg:
        code = self.code
        return code.convert(
            "bitcast", code.binary("shl", code.binary("add", exponent, self.bias), self.digits), self.element
        )

    def _exp_parts(self, x: Reg) -> tuple[Reg, Reg]:
        """n and q such that exp(x) = 2**n * (1 + q)."""
        count, exponent = self.nearest(x, 1 / math.log(2))
        for part in _split(_LN2, 12 if self.single else 36, 2):
            x = self.fma(count, -part, x)
        tail = self.series(x, [1 / math.factorial(k) for k in range(2, 8 if self.single else 14)])
        return exponent, self.fma(self.op("fmul", x, x), tail, x)

    def _single_exp(self, x: Reg) -> Reg:
        """The power of two is rounded down, so its bits are 0 or infinity just where the result is out of range."""
        x, shifter = self.clamp(x, -87.5, 89), 1.5 * 2**self.digits + self.bias
        shifted = self.op("fadd", self.fma(x, 1 / math.log(2), -0.4999999), shifter)
        count = self.op("fsub", shifted, shifter)
        for part in _split(_LN2, 12, 2):
            x = self.fma(count, -part, x)
        tail = self.series(x, _fit(_exp_tail, 0, math.log(2), 0, 4))
        bits = self.code.binary("shl", self.code.convert("bitcast", shifted, self.integer), self.digits)
        mantissa = self.fma(self.op("fmul", x, x), tail, self.op("fadd", x, 1))
        return self.op("fmul", mantissa, self.code.convert("bitcast", bits, self.element))

    def exp(self, x: Reg) -> Reg:
        if self.single:
            return self._single_exp(x)
        exponent, fraction = self._exp_parts(self.clamp(x, -746, 746))
        half = self.code.binary("ashr", exponent, 1)  # Two factors, as the whole may be out of range.
        first, second = self.power_of_two(half), self.power_of_two(self.code.binary("sub", exponent, half))
        return self.op("fmul", self.fma(fraction, first, first), second)

    def _small_expm1(self, x: Reg) -> Reg:
        exponent, fraction = self._exp_parts(x)
        scale = self.power_of_two(exponent)
        return self.fma(fraction, scale, self.op("fsub", scale, 1))

    def expm1(self, x: Reg) -> Reg:
        small = self._small_expm1(self.clamp(x, -50, 50))
        return self.code.select(self.op("fcmp ogt", x, 50), self.exp(x), small)

    def tanh(self, x: Reg) -> Reg:
        if self.single:
            x = self.clamp(x, -10, 10)  # The ratio has passed 1 by then.
            above, below = (self.series(self.op("fmul", x, x), each) for each in (_TANH_ABOVE, _TANH_BELOW))
            return self.clamp(self.op("fdiv", self.op("fmul", x, above), below), -1, 1)
        size = self.at_most(self.code.intrinsic("fabs", x), 20)
        grown = self._small_expm1(self.op("fadd", size, size))
        return self.code.intrinsic("copysign", self.op("fdiv", grown, self.op("fadd", grown, 2)), x)

    def log(self, x: Reg) -> Reg:
        code = self.code
        tiny = self.op("fcmp olt", x, 2.0 ** (1 - self.bias))
        bits = code.convert("bitcast", code.select(tiny, self.op("fmul", x, 2.0**64), x), self.integer)
        # The exponent for which the mantissa lies between the square roots of a half and of two.
        exponent = code.binary(
            "ashr", code.binary("sub", bits, code.convert("bitcast", self.number(0.5**0.5), self.integer)), self.digits
        )
        mantissa = code.convert(
            "bitcast", code.binary("sub", bits, code.binary("shl", exponent, self.digits)), self.element
        )
        count = code.convert("sitofp", code.convert("trunc", exponent, "i32"), self.element)
        count = code.select(tiny, self.op("fsub", count, 64), count)
        ratio = self.op("fdiv", self.op("fsub", mantissa, 1), self.op("fadd", mantissa, 1))
        square = self.op("fmul", ratio, ratio)
        tail = self.series(square, [2 / k for k in range(3, 11 if self.single else 23, 2)])
        high, low = _split(_LN2, 12 if self.single else 36, 2)
        result = self.fma(ratio, 2, self.fma(self.op("fmul", ratio, square), tail, self.op("fmul", count, low)))
        result = code.select(self.op("fcmp olt", x, math.inf), self.fma(count, high, result), x)
        return code.select(
            self.op("fcmp oeq", x, 0), -math.inf, code.select(self.op("fcmp olt", x, 0), math.nan, result)
        )

    def log1p(self, x: Reg) -> Reg:
        """The rounding of 1 + x is divided out again."""
        whole = self.op("fadd", x, 1)
        kept = self.op("fsub", whole, 1)
        logarithm = self.log(whole)
        corrected = self.code.select(
            self.op("fcmp oeq", kept, x), logarithm, self.op("fmul", logarithm, self.op("fdiv", x, kept))
        )
        return self.code.select(self.op("fcmp oeq", kept, 0), x, corrected)

    def _circular(self, name: str, x: Reg) -> Reg:
        code = self.code
        angle = code.convert("fpext", x, "double")
        wide = Math(code, angle)
        count, quadrant = wide.nearest(angle, 2 / math.pi)
        for part in _split(_HALF_PI, 32, 3):
            angle = wide.fma(count, -part, angle)
        angle = code.convert("fptrunc", angle, self.element)
        quadrant = code.binary("add", code.convert("trunc", quadrant, "i32"), int(name == "cos"))
        square, terms = self.op("fmul", angle, angle), range(1, 6 if self.single else 9)
        odd = self.series(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
        even = self.series(square, [(-1) ** k / math.factorial(2 * k) for k in terms])
        sine, cosine = self.fma(self.op("fmul", angle, square), odd, angle), self.fma(square, even, 1)
        swapped, negated = (code.binary("icmp ne", code.binary("and", quadrant, bit), 0) for bit in (1, 2))
        result = code.select(swapped, cosine, sine)
        result = code.select(negated, code.op(result.type, f"fneg {result}"), result)
        return self._except(self.op("fcmp ogt", code.intrinsic("fabs", x), _LARGEST_REDUCED), result, name, x)

    def _except(self, unusual: Reg, result: Reg, name: str, *args: Reg) -> Reg:
        """`result`, with the C library's in the unusual lanes."""
        code, bits = self.code, f"i{result.width}"
        none = code.binary("icmp eq", code.op(bits, f"bitcast {unusual} to {bits}"), 0)
        return code.unless(
            none, lambda: [code.select(unusual, code.intrinsic(name, *args), result)], [result], rare=True
        )[0]

    def pow(self, x: Reg, y: Reg) -> Reg:
        """For float32, whose rounding a logarithm in float64 stays well within."""
        code = self.code
        base, exponent = (code.convert("fpext", each, "double") for each in (x, y))
        wide = Math(code, base)
        scaled = wide.op("fmul", wide.log(base), exponent)
        negative = code.binary("icmp slt", code.convert("bitcast", x, self.integer), 0)
        return self._except(
            code.binary("or", wide.op("fcmp uno", scaled, scaled), negative),
            code.convert("fptrunc", wide.exp(scaled), "float"),
            "pow",
            x,
            y,
        )

    def erf(self, x: Reg) -> Reg:
        """For float32: one fitted polynomial near zero, and beyond it one for the logarithm of what is left to 1."""
        size = self.at_most(self.code.intrinsic("fabs", x), 4)
        near = self.op("fmul", size, self.series(self.op("fmul", size, size), _fit(_erf_over_x, 0, 1, 0, 6)))
        far = self.op("fsub", 1, self.exp(self.series(self.op("fsub", size, 1), _fit(_log_erfc, 1, 4, 1, 9))))
        return self.code.intrinsic("copysign", self.code.select(self.op("fcmp olt", size, 1), near, far), x)

    def sin(self, x: Reg) -> Reg:
        return self._circular("sin", x)

    def cos(self, x: Reg) -> Reg:
        return self._circular("cos", x)


def function(code: Code, name: str, *args: Reg) -> Reg:
    """On a scalar the C library is as fast, except for tanh."""
    inline = name in ("exp", "expm1", "log", "log1p", "sin", "cos") or (
        name in ("pow", "erf") and args[0].element == "float"
    )
    if name == "tanh" or (inline and args[0].width > 1):
        return getattr(Math(code, args[0]), name)(*args)
    return libm(code, name, *args)
