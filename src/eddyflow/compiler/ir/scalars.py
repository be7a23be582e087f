"""Map functions on scalars, with constant folding, and with ranges that let most index checks be dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.builder import constant, pure
from eddyflow.compiler.ir.nodes import Map
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import BOOL, C64, I32, I64, Shape, Value, limits

COMPARISONS = {"lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal}
_UNARY = """neg abs not cast bitcast real imag floor ceil rint sqrt exp expm1 log log1p tanh sin cos asin acos atan
    asinh acosh erf erfc lgamma"""
_BINARY = "add sub mul div rem min max pow atan2 and or xor shl shr complex lt le eq ne"
# Every map function, with its number of operands. A back end must have them all. Integer "div" and "rem" round
# towards zero, and give some value for a divisor of 0. "min" and "max" pass a NaN on.
FUNCTIONS = {**dict.fromkeys(_UNARY.split(), 1), **dict.fromkeys(_BINARY.split(), 2), "select": 3}
_FOLDED: dict[str, Callable[..., np.ndarray]] = {
    **COMPARISONS,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "rem": np.fmod,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "pow": np.power,
    "div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,
}
_ON_COMPLEX = ("select", "add", "sub", "neg", "real", "imag", "complex")
_MAX_TERMS, _MAX_DEGREE = 6, 5


def scalar(fn: str, args: Sequence[Value], dtype: np.dtype) -> Value:
    values = [arg.const for arg in args if arg.const is not None]
    if len(values) == len(args) and (fn in _FOLDED or fn == "cast"):
        return constant(values[0].astype(dtype) if fn == "cast" else _FOLDED[fn](*values), dtype)
    found = simplified(fn, args)
    if found is None and args[-1].dtype in (I32, I64):
        found = _integer(fn, args, dtype)
    return found if found is not None else mapped(fn, args, dtype, ())


def mapped(fn: str, args: Sequence[Value], dtype: np.dtype, shape: Shape) -> Value:
    """A map node as it stands, with the range of its result."""
    if C64 in (dtype, args[-1].dtype) and fn not in _ON_COMPLEX:
        raise NotNative(f"{fn} of complex numbers")
    value = pure(Map(fn, list(args)), dtype, shape)
    if dtype.kind in "iu" and args[-1].dtype.kind in "iub":
        _narrow(value, _range(fn, args))
    return value


def _narrow(value: Value, bounds: tuple[int, int] | None) -> None:
    if bounds is not None and _fits(bounds, value.dtype):
        value.lo, value.hi = max(value.lo, bounds[0]), min(value.hi, bounds[1])


def _fits(bounds: tuple[int, int], dtype: np.dtype) -> bool:
    lo, hi = limits(dtype)
    return lo <= bounds[0] and bounds[1] <= hi


def _is(value: Value, number: int) -> bool:
    return value.const is not None and not value.shape and bool(value.const == number)


def simplified(fn: str, args: Sequence[Value]) -> Value | None:
    """The operand that the result equals, by rules that hold for NaN too. Only the sign of a zero may differ."""
    a, b = args[0], args[-1]
    if fn == "select":
        if _is(a, 1) or args[1] is b:
            return args[1]
        return b if _is(a, 0) else None
    if fn in ("mul", "div") and _is(b, 1):
        return a
    if fn == "mul" and _is(a, 1):
        return b
    if fn in ("and", "or") and a.dtype == BOOL:
        neutral, deciding = (1, 0) if fn == "and" else (0, 1)
        if _is(a, neutral) or _is(b, deciding):
            return b
        return a if _is(b, neutral) or _is(a, deciding) else None
    if fn in ("add", "sub") and _is(b, 0):
        return a
    if fn == "add" and _is(a, 0):
        return b
    return None


def _range(fn: str, args: Sequence[Value]) -> tuple[int, int] | None:
    a, b = args[-2] if len(args) > 1 else args[0], args[-1]
    if fn == "cast":
        return a.lo, a.hi
    if fn == "select":
        return min(a.lo, b.lo), max(a.hi, b.hi)
    if fn in ("min", "max"):
        pick = min if fn == "min" else max
        return pick(a.lo, b.lo), pick(a.hi, b.hi)
    if fn in ("add", "sub"):
        return (a.lo + b.lo, a.hi + b.hi) if fn == "add" else (a.lo - b.hi, a.hi - b.lo)
    if fn == "mul":
        corners = (a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi)
        return min(corners), max(corners)
    if fn == "and" and b.lo >= 0:
        return 0, b.hi
    if fn == "shr" and b.lo == b.hi >= 0:
        return a.lo >> b.lo, a.hi >> b.lo
    if fn in ("div", "rem") and a.lo >= 0 and b.lo > 0:
        return (a.lo // b.hi, a.hi // b.lo) if fn == "div" else (0, b.hi - 1)
    return None


def _terms(value: Value) -> polynomials.Poly:
    """Unknowns are always int64."""
    if value.dtype == I32 and value.poly is None and value.const is None:
        return {(mapped("cast", [value], I64, ()),): 1}
    return polynomials.of(value)


def _is_exact(value: Value) -> bool:
    """An int64 wraps round as its polynomial does, but only compares like it if that cannot happen."""
    return value.dtype == I32 or value.poly is None or _fits(polynomials.bounds(value.poly), I64)


def _integer(fn: str, args: Sequence[Value], dtype: np.dtype) -> Value | None:
    if fn == "cast":
        return from_poly(_terms(args[0]), dtype) if dtype in (I32, I64) and _is_exact(args[0]) else None
    if fn in ("add", "sub", "neg", "mul"):
        a, b = {} if fn == "neg" else _terms(args[0]), _terms(args[-1])
        return from_poly(
            polynomials.multiply(a, b) if fn == "mul" else polynomials.add(a, b, 1 if fn == "add" else -1), dtype
        )
    if fn not in ("lt", "le", "eq", "ne", "min", "max"):
        return None
    a_value, b_value = args
    lo, hi = a_value.lo - b_value.hi, a_value.hi - b_value.lo
    if _is_exact(a_value) and _is_exact(b_value):
        low, high = polynomials.bounds(polynomials.add(_terms(a_value), _terms(b_value), -1))
        lo, hi = max(lo, low), min(hi, high)
    if fn in ("min", "max"):
        if lo < 0 < hi:
            return None
        smaller, larger = (a_value, b_value) if hi <= 0 else (b_value, a_value)
        return smaller if fn == "min" else larger
    always, never = {
        "lt": (hi < 0, lo >= 0),
        "le": (hi <= 0, lo > 0),
        "eq": (lo == hi == 0, lo > 0 or hi < 0),
        "ne": (lo > 0 or hi < 0, lo == hi == 0),
    }[fn]
    return constant(always) if always or never else None


def from_poly(terms: polynomials.Poly, dtype: np.dtype = I64) -> Value | None:
    """The one value that stands for this polynomial. None if it is too large, or may not fit an int32."""
    bounds = polynomials.bounds(terms)
    if len(terms) > _MAX_TERMS or any(len(term) > _MAX_DEGREE or abs(c) >= 2**62 for term, c in terms.items()):
        return None
    if dtype == I32 and not _fits(bounds, I32):
        return None
    if (known := polynomials.as_int(terms)) is not None:
        return constant(known, dtype)
    total = _folded("add", (_product(term, coefficient) for term, coefficient in polynomials.ordered(terms)))
    if terms != {(total,): 1}:
        total.poly = terms
        _narrow(total, bounds)
    if dtype == I32:
        total = mapped("cast", [total], I32, ())
        total.poly = terms
    return total


def _product(term: tuple[Value, ...], coefficient: int) -> Value:
    return _folded("mul", term if term and coefficient == 1 else (constant(coefficient, I64), *term))


def _folded(fn: str, operands: Iterable[Value]) -> Value:
    return reduce(lambda a, b: pure(Map(fn, [a, b]), I64), operands)
