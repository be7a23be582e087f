"""Ops on complex64. The core only moves and adds such numbers, so other arithmetic is done on their two parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.nodes import Map
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import C64, F32, F64, Value, is_static
from eddyflow.compiler.ir.views import swapped
from eddyflow.compiler.lower.registry import RULES, known_entries, result_dtype
from eddyflow.compiler.lower.rules.matmul import matmul
from eddyflow.compiler.lower.rules.shaping import flip
from eddyflow.graph import Operation

# The ordinary rules for these only move or add elements.
_ORDINARY = set(
    """Add AddV2 AddN Sub Neg Sum SumTo Cumsum Select SelectV2 Shape ShapeN Size Rank Reshape ExpandDims Squeeze
    Transpose ConcatV2 Pack Unpack Split SplitV Slice StridedSlice StridedSliceGrad StridedSliceAdd Tile Pad PadV2
    ReverseV2 Roll Fill ZerosLike OnesLike BroadcastTo EnsureShape GatherV2 ReadRow Assign AssignVariableOp AssignAdd
    AssignSub MatrixDiag MatrixDiagPart""".split()
)
_MAX_DIRECT = 32  # A transform up to this length is one matrix product.
_MAX_FACTOR, _MAX_LENGTH = 128, 4096  # NumPy is quicker beyond these.


class Parts(NamedTuple):
    real: Value
    imag: Value

    def each(self, change: Callable[[Value], Value]) -> Parts:
        return Parts(change(self.real), change(self.imag))

    def times(self, other: Parts, product: Callable[[Value, Value], Value] = lambda a, b: a * b) -> Parts:
        (a, b), (c, d) = self, other
        return Parts(product(a, c) - product(b, d), product(a, d) + product(b, c))

    @property
    def conjugate(self) -> Parts:
        return Parts(self.real, -self.imag)

    @property
    def joined(self) -> Value:
        return maps.apply("complex", *self, dtype=C64)


def parts(x: Value) -> Parts:
    if x.dtype != C64:
        return Parts(maps.cast(x, F32), views.zeros(F32, x.shape))
    if x.const is not None:
        return Parts(constant(x.const.real.copy()), constant(x.const.imag.copy()))
    if isinstance(x.node, Map) and x.node.fn == "complex":
        return Parts(*x.node.operands).each(lambda part: maps.broadcast_to(part, x.shape))
    return Parts(maps.apply("real", x, dtype=F32), maps.apply("imag", x, dtype=F32))


def _wide(x: Value) -> Parts:
    """In float64, where no square overflows."""
    return parts(x).each(lambda part: maps.cast(part, F64))


def _norm(x: Parts) -> Value:
    return x.real * x.real + x.imag * x.imag


def _divide(op: Operation, x: Value, y: Value) -> Value:
    below = _wide(y)
    norm, above = _norm(below), _wide(x)
    product = above.times(below.conjugate)
    # Dividing by zero gives infinities, as for real numbers.
    return Parts(
        *(maps.cast(maps.select(maps.equal(norm, 0), a, b) / norm, F32) for a, b in zip(above, product))
    ).joined


def _exp(op: Operation, x: Value) -> Value:
    real, imag = parts(x)
    size, sine = maps.apply("exp", real), maps.apply("sin", imag)
    return Parts(size * maps.apply("cos", imag), maps.select(maps.equal(sine, 0), sine, size * sine)).joined


def _cast(op: Operation, x: Value) -> Value:
    if result_dtype(op).kind == "b":
        raise NotNative("a complex number as a truth value")
    return parts(x).joined if result_dtype(op) == C64 else maps.cast(parts(x).real, result_dtype(op))


def _matmul(op: Operation, a: Value, b: Value) -> Value:
    if op.type != "MatMul" or (a.rank, b.rank) != (2, 2):
        raise NotNative("complex products other than of two matrices")
    a, b = (swapped(x) if op.attrs[flag] else x for x, flag in ((a, "transpose_a"), (b, "transpose_b")))
    return parts(a).times(parts(b), matmul).joined


def _turns(rows: int, columns: int, whole: int, sign: int) -> Parts:
    turns = np.exp(sign * 2j * np.pi / whole * (np.outer(np.arange(rows), np.arange(columns)) % whole))
    return parts(constant(turns, C64))


def _transformed(x: Parts, sign: int) -> Parts:
    """Along the last axis, by Cooley and Tukey's method with matrix products for the two factors."""
    *outer, length = shape = views.static_shape(x.real)
    rows = math.prod(outer)
    first = next(factor for factor in range(math.isqrt(length), 0, -1) if length % factor == 0)
    first = 1 if length <= _MAX_DIRECT else first
    second = length // first
    if second > _MAX_FACTOR or length > _MAX_LENGTH:
        raise NotNative("a long transform, or one whose length has a large prime factor")
    if first > 1:
        x = _turns(first, first, first, sign).times(
            x.each(lambda part: views.stored(part, (rows, first, second))), matmul
        )
        x = x.times(_turns(first, second, length, sign))
    x = x.each(lambda part: views.stored(part, (rows * first, second))).times(
        _turns(second, second, second, sign), matmul
    )
    return x.each(lambda part: views.reshape(swapped(views.reshape(part, (rows, first, second))), shape))


def _along(x: Parts, axis: int, sign: int) -> Parts:
    order = list(range(x.real.rank))
    order[axis], order[-1] = order[-1], order[axis]
    x = _transformed(x.each(lambda part: views.transpose(part, order)), sign)
    return x.each(lambda part: views.transpose(part if sign < 0 else part / part.shape[-1], order))


def _fourier(op: Operation, x: Value, *given: Value) -> Value:
    definition: Any = op.definition
    last, count, sign = x.rank - 1, definition.rank, 1 if definition.inverse else -1
    lengths = known_entries(given[0]) if given else list(x.shape[-count:])
    if x.rank < count or len(lengths) != count or not is_static(x.shape) or min(*x.shape, *lengths) < 1:
        raise NotNative("the sizes are not fixed")
    half, to_real = lengths[-1] // 2 + 1, bool(given) and definition.inverse
    for axis, size in enumerate([*lengths[:-1], half if to_real else lengths[-1]], x.rank - count):
        if x.shape[axis] < size:
            raise InvalidShapes("the input is too short")
        x = views.part(x, axis, 0, size)
    result = parts(x)
    for axis in range(x.rank - count, last):
        result = _along(result, axis, sign)
    if to_real:  # The other half of the spectrum is the mirror image of this one.
        mirrored = result.conjugate.each(lambda part: flip(views.part(part, last, 1, lengths[-1] - half), [last]))
        return _along(Parts(*(arrays.concat(pair, last) for pair in zip(result, mirrored))), last, sign).real
    result = _along(result, last, sign)
    return (result.each(lambda part: views.part(part, last, 0, half)) if given else result).joined


_OWN: dict[str, Callable[..., Value]] = {
    "Complex": lambda op, real, imag: Parts(real, imag).joined,
    "Real": lambda op, x: parts(x).real,
    "Imag": lambda op, x: parts(x).imag,
    "Conj": lambda op, x: parts(x).conjugate.joined,
    "ComplexAbs": lambda op, x: maps.cast(maps.apply("sqrt", _norm(_wide(x))), F32),
    "Angle": lambda op, x: maps.apply("atan2", *parts(x)[::-1]),
    "Mul": lambda op, x, y: parts(x).times(parts(y)).joined,
    "Square": lambda op, x: parts(x).times(parts(x)).joined,
    "RealDiv": _divide,
    "DivNoNan": lambda op, x, y: maps.select(maps.equal(_norm(_wide(y)), 0), 0, _divide(op, x, y)),
    "Exp": _exp,
    "Cast": _cast,
    "MatMul": _matmul,
    **{kind + rank: _fourier for kind in ("FFT", "IFFT", "RFFT", "IRFFT") for rank in ("", "2D", "3D")},
}


def expansion(op: Operation) -> Callable[..., Any]:
    found = _OWN.get(op.type) or (RULES.get(op.type) if op.type in _ORDINARY or op.type.startswith("List") else None)
    if found is None:
        raise NotNative("it has no native form for complex numbers")
    return found
