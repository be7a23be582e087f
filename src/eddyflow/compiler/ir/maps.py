"""Elementwise functions with NumPy's broadcasting, and the operators of Value."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from eddyflow.compiler.ir import polynomials, scalars, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.control_flow import Branch
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import BOOL, I64, Operand, Shape, Size, Value

_UNEQUAL = "Incompatible shapes: a dimension of size {} does not match one of size {}"


def apply(fn: str, *operands: Operand, dtype: np.dtype | None = None) -> Value:
    """Python numbers take the dtype of the values beside them."""
    conditions, data = (operands[:1], operands[1:]) if fn == "select" else ((), operands)
    common = next((each.dtype for each in data if isinstance(each, Value)), I64)
    if any(isinstance(each, Value) and each.dtype != common for each in data):
        raise NotNative(f"operands of different types for {fn}")
    args = [*(_typed(each, BOOL) for each in conditions), *(_typed(each, common) for each in data)]
    dtype = dtype or (BOOL if fn in scalars.COMPARISONS else common)
    shape = broadcast_shapes(*(arg.shape for arg in args))
    if not shape:
        return scalars.scalar(fn, args, dtype)
    args = [broadcast_to(arg, shape) if arg.shape else arg for arg in args]
    args = [arg if (same := views.filler(arg)) is None else same for arg in args]
    if not any(arg.shape for arg in args):
        return views.fill(scalars.scalar(fn, args, dtype), shape)
    if views.is_tiny(common, shape) and views.is_tiny(dtype, shape):
        each = np.frompyfunc(lambda *items: scalars.scalar(fn, items, dtype), len(args), 1)
        return views.pack(each(*map(views.items, args)), dtype)
    same = scalars.simplified(fn, args)
    return scalars.mapped(fn, args, dtype, shape) if same is None else broadcast_to(same, shape)


def cast(x: Value, dtype: np.dtype) -> Value:
    return x if x.dtype == dtype else apply("cast", x, dtype=dtype)


def to_size(x: Value) -> Size:
    return as_size(cast(x, I64))


def select(condition: Operand, a: Operand, b: Operand) -> Value:
    return apply("select", condition, a, b)


def equal(a: Operand, b: Operand) -> Value:
    return apply("eq", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return apply("min", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return apply("max", a, b)


def _typed(x: Operand, dtype: np.dtype) -> Value:
    return x if isinstance(x, Value) else constant(x, dtype)


def _typed_pair(a: Operand, b: Operand) -> tuple[Value, Value]:
    dtype = next(each.dtype for each in (a, b) if isinstance(each, Value))
    return _typed(a, dtype), _typed(b, dtype)


def _power_of_two(x: Value) -> int | None:
    number = int(x.const) if x.const is not None and not x.shape else 0
    return number.bit_length() - 1 if number > 0 and not number & (number - 1) else None


def _rounded_up(remainder: Value, divisor: Value) -> Value:
    """Whether dividing towards zero gave more than the floor."""
    return apply("ne", remainder, 0) & apply("ne", remainder < 0, divisor < 0)


def floor_divide(a: Operand, b: Operand) -> Value:
    """Integer division by zero gives some value, and no fault. Callers check for it."""
    a, b = _typed_pair(a, b)
    if a.dtype.kind == "f":
        return apply("floor", a / b)
    if a.dtype == I64 and not a.shape and not b.shape and b.lo > 0 and a.lo >= 0:
        exact = polynomials.divide(polynomials.of(a), polynomials.of(b))
        if exact is not None and (quotient := scalars.from_poly(exact)) is not None:
            return quotient
    if (shift := _power_of_two(b)) is not None:
        return apply("shr", a, shift) if shift else a
    quotient = apply("div", a, b)
    return quotient if a.lo >= 0 and b.lo >= 0 else quotient - cast(_rounded_up(apply("rem", a, b), b), a.dtype)


def floor_mod(a: Operand, b: Operand) -> Value:
    a, b = _typed_pair(a, b)
    if a.dtype.kind != "f" and _power_of_two(b) is not None:
        return a & (b - 1)
    remainder = apply("rem", a, b)
    if a.dtype.kind != "f" and a.lo >= 0 and b.lo >= 0:
        return remainder
    result = select(_rounded_up(remainder, b), remainder + b, remainder)
    if a.dtype.kind != "f" and b.lo > 0:
        result.lo, result.hi = max(result.lo, 0), min(result.hi, b.hi - 1)
    return result


def power(x: Value, exponent: Operand) -> Value:
    x, exponent = _typed_pair(x, exponent)
    same = views.filler(exponent)
    known = math.nan if same is None or same.const is None else same.const.item()
    if known in (0, 1, 2, 3, 4) or (known in (-1, -2) and x.dtype.kind == "f"):
        x = broadcast_to(x, broadcast_shapes(x.shape, exponent.shape))
        result = views.fill(constant(1, x.dtype), x.shape)
        for _ in range(abs(int(known))):
            result = result * x
        return result if known >= 0 else 1 / result
    if x.dtype.kind != "f":
        raise NotNative("an integer power")
    if known in (0.5, -0.5, 1.5, -1.5):
        return _half_power(broadcast_to(x, broadcast_shapes(x.shape, exponent.shape)), known)
    return apply("pow", x, exponent)


def _half_power(x: Value, exponent: float) -> Value:
    """By a square root, which unlike `pow` gives NaN at -inf and keeps the sign of -0."""
    base = select(equal(x, -np.inf) | equal(x, 0), apply("abs", x), x)
    result = apply("sqrt", base)
    if abs(exponent) > 1:
        result = result * base
    return result if exponent > 0 else 1 / result


def same_size(a: Size, b: Size, message: str = _UNEQUAL) -> Size:
    """Check that two sizes are equal, and return the better known."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise InvalidShapes(message.format(a, b))
    if a is not b:
        check(equal(a, b), message, a, b)
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    return a if a.region.depth <= b.region.depth else b


def same_shape(x: Value, shape: Shape) -> Value:
    """`x`, checked to have `shape`, and under those sizes."""
    if x.rank != len(shape):
        raise InvalidShapes("The ranks differ")
    for a, b in zip(x.shape, shape):
        same_size(a, b)
    return views.relabel(x, shape)


def _may_be_one(size: Size) -> bool:
    return size == 1 if isinstance(size, int) else size.lo <= 1


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result:
            rank = max(len(shape), len(result))
            result = tuple(
                map(_broadcast_size, (1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape)
            )
    return result


def _broadcast_size(a: Size, b: Size) -> Size:
    """The size only: `broadcast_to` checks each operand against it."""
    if a == 1 or b == 1 or a == b:
        return b if a == 1 else a
    if _may_be_one(a) and _may_be_one(b):
        return as_size(select(equal(a, 1), b, a))
    return b if _may_be_one(a) or (isinstance(b, int)) else a


def broadcast_to(x: Value, shape: Shape) -> Value:
    shape = tuple(map(as_size, shape))
    if x.shape == shape:
        return x
    offset = len(shape) - x.rank
    if offset < 0:
        raise InvalidShapes("Cannot broadcast to a lower rank")
    doubtful = []
    for axis, (size, wanted) in enumerate(zip(x.shape, shape[offset:])):
        if size != 1 and size != wanted and _may_be_one(size):
            check(equal(size, wanted) | equal(size, 1), _UNEQUAL, size, wanted)
            doubtful.append(axis)
        elif size != 1:
            same_size(size, wanted)
    if doubtful and views.filler(x) is None:
        x = _stretched(
            x, tuple(shape[offset + axis] if axis in doubtful else size for axis, size in enumerate(x.shape))
        )
    return views.spread(x, shape, range(offset, len(shape)))


def sizes_agree(a: Shape, b: Shape) -> Value:
    agree = constant(True)
    for x, y in zip(a, b):
        agree = agree & equal(x, y)
    return agree


def clamped(small: Shape, large: Shape) -> views.Addressing:
    """Addressing into `small` for each element of `large`, where only the run can tell which sizes are 1."""
    return [
        (0, [(axis, 1)]) if size == wanted else (minimum(views.positions(large, axis), as_index(size) - 1), ())
        for axis, (size, wanted) in enumerate(zip(small, large))
    ]


def _stretched(x: Value, shape: Shape) -> Value:
    """Sizes that might be 1 are nearly always equal instead, so that case costs nothing."""
    branch = Branch(sizes_agree(x.shape, shape))
    with branch.arm(0, barrier=True):
        same = views.stored(x, shape)
    with branch.arm(1, barrier=True):
        repeated = views.view(x, shape, clamped(x.shape, shape))
    return branch.finish_with(same, repeated)


def _install() -> None:
    binary: dict[str, Callable[..., Value]] = {"floordiv": floor_divide, "mod": floor_mod}
    for name, fn in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "and": "and", "or": "or"}.items():
        binary[name] = lambda a, b, fn=fn: apply(fn, a, b)
    methods: dict[str, Callable[..., Value]] = {
        **binary,
        **{f"r{name}": lambda a, b, f=function: f(b, a) for name, function in binary.items()},
        "lt": lambda a, b: apply("lt", a, b),
        "le": lambda a, b: apply("le", a, b),
        "gt": lambda a, b: apply("lt", b, a),
        "ge": lambda a, b: apply("le", b, a),
        "neg": lambda a: apply("neg", a),
        "invert": lambda a: apply("not", a),
    }
    for name, method in methods.items():
        setattr(Value, f"__{name}__", method)


_install()
