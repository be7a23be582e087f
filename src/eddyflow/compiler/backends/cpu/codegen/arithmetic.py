"""The instructions for each map function, on scalars and vectors alike. None can trap or give poison."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddyflow.compiler.backends.cpu.codegen import halves, mathlib
from eddyflow.compiler.backends.cpu.codegen.llvm_text import Code, Reg, literal, mangled, register_type, vector
from eddyflow.compiler.ir.values import F16, F32

_FLOAT = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
    "ne": "fcmp une",
}
_INTEGER = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "shl": "shl",
    "eq": "icmp eq",
    "ne": "icmp ne",
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "rint": "rint"}


def apply(code: Code, fn: str, args: Sequence[Reg], source: np.dtype, result: np.dtype) -> Reg:
    """`source` is the dtype of the last operand. The operands have one width."""
    if fn == "select":
        return code.select(*args)
    if F16 in (source, result) and fn != "bitcast":
        args = [halves.widen(code, arg) for arg in args] if source == F16 else args
        wide = apply(code, fn, args, *(F32 if dtype == F16 else dtype for dtype in (source, result)))
        return halves.narrow(code, wide) if result == F16 else wide
    if fn == "cast":
        return cast(code, args[0], source, result)
    if fn == "bitcast":
        return code.convert("bitcast", args[0], register_type(result))
    if "c" in (source.kind, result.kind):
        return _complex(code, fn, args)
    return _float(code, fn, args) if source.kind == "f" else _integer(code, fn, args, source.kind == "i")


def _float(code: Code, fn: str, args: Sequence[Reg]) -> Reg:
    a, b = args[0], args[-1]
    if fn in _FLOAT:
        return code.binary(_FLOAT[fn], a, b)
    if fn in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[fn], a)
    if fn == "multiply_add":  # Not a map function: only a Transform has it.
        return code.intrinsic("fmuladd", *args)
    if fn == "neg":
        return code.op(a.type, f"fneg {a}")
    if fn in ("min", "max") and not a.width:  # LLVM would make a branch of the selections below.
        return code.call(a.type, f"llvm.{fn}imum.{mangled(a.type)}", a, b, flags="nsz")
    if fn in ("min", "max"):
        # A NaN in `a` stays, since the comparison fails; one in `b` is put in afterwards.
        chosen = code.select(code.binary("fcmp olt" if fn == "min" else "fcmp ogt", b, a), b, a)
        return code.select(code.binary("fcmp uno", b, b), b, chosen)
    return mathlib.function(code, "fmod" if fn == "rem" else fn, *args)


def _complex(code: Code, fn: str, args: Sequence[Reg]) -> Reg:
    width = args[0].width
    count = max(width, 1)
    if fn == "complex":
        a, b = (code.splat(arg, count) for arg in args)
        result = code.shuffle(a, b, [lane + side for lane in range(count) for side in (0, count)])
    else:
        type = vector("float", 2 * count)
        floats = [code.op(type, f"bitcast {arg} to {type}") for arg in args]
        if fn in ("real", "imag"):
            part = code.shuffle(floats[0], floats[0], range(1 if fn == "imag" else 0, 2 * count, 2))
            return part if width else code.extract(part, 0)
        result = _float(code, fn, floats)
    return code.op(vector("i64", width), f"bitcast {result} to {vector('i64', width)}")


def _integer(code: Code, fn: str, args: Sequence[Reg], signed: bool) -> Reg:
    a, b, sign = args[0], args[-1], "s" if signed else "u"
    if fn in _INTEGER:
        return code.binary(_INTEGER[fn], a, b)
    if fn in ("lt", "le"):
        return code.binary(f"icmp {sign}{fn}", a, b)
    if fn in ("min", "max"):
        return code.intrinsic(sign + fn, a, b)
    if fn == "shr":
        return code.binary("ashr" if signed else "lshr", a, b)
    if fn == "not":
        return code.binary("xor", a, -1)
    negated = code.binary("sub", literal(0, a.type), a)
    if fn in ("neg", "abs"):
        if fn == "neg":
            return negated
        return code.intrinsic("smax", a, negated) if signed else a
    # Dividing by 0, or the lowest integer by -1, would trap.
    unsafe = code.binary("icmp ule", code.binary("add", b, int(signed)), int(signed))
    result = code.binary(sign + fn, a, code.select(unsafe, 1, b))
    return code.select(unsafe, negated, result) if fn == "div" else result


def cast(code: Code, x: Reg, source: np.dtype, result: np.dtype) -> Reg:
    element = register_type(result)
    if result.kind == "b":
        return code.binary("fcmp une" if source.kind == "f" else "icmp ne", x, 0)
    if source.kind == "f" and result.kind == "f":
        return code.convert("fpext" if result.itemsize > source.itemsize else "fptrunc", x, element)
    if result.kind == "f" and source.kind == "b":
        return code.select(x, literal(1, vector(element, x.width)), 0)
    if result.kind == "f":
        return code.convert("sitofp" if source.kind == "i" else "uitofp", x, element)
    if source.kind == "f":
        # Out of range, the result is whatever the processor gives, as it is in NumPy.
        through = "i32" if result.itemsize < 4 or result == np.int32 else "i64"
        whole = code.convert("fptoui" if result == np.uint64 else "fptosi", x, through)
        return code.convert("trunc", code.op(whole.type, f"freeze {whole}"), element)
    if source.kind != "b" and result.itemsize <= source.itemsize:
        return code.convert("trunc", x, element)
    return code.convert("sext" if source.kind == "i" else "zext", x, element)
