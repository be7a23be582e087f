"""float16, which a register holds as 16 bits. All arithmetic on it goes through float32."""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.codegen.llvm_text import Code, Reg

_SHIFT = 13  # Between the two mantissas.
_REBIAS = (127 - 15) << 23
_LEAST_NORMAL = _REBIAS + (1 << 23)  # The bits of 2^-14 as a float32.
_TOO_LARGE = (127 + 16) << 23


def _has_conversions(code: Code) -> bool:
    """Without them, LLVM would call a library that the process may not have."""
    return code.target.has("f16c") or not code.target.is_x86


def widen(code: Code, bits: Reg) -> Reg:
    if _has_conversions(code):
        return code.convert("fpext", code.convert("bitcast", bits, "half"), "float")
    wide = code.convert("zext", bits, "i32")
    size = code.binary("and", wide, 0x7FFF)
    normal = code.binary("add", code.binary("shl", size, _SHIFT), _REBIAS)
    normal = code.select(code.binary("icmp uge", size, 0x7C00), code.binary("add", normal, _REBIAS), normal)
    subnormal = code.convert("bitcast", code.binary("fmul", code.convert("sitofp", size, "float"), 2.0**-24), "i32")
    sign = code.binary("shl", code.binary("and", wide, 0x8000), 16)
    result = code.binary("or", sign, code.select(code.binary("icmp ult", size, 0x400), subnormal, normal))
    return code.convert("bitcast", result, "float")


def narrow(code: Code, x: Reg) -> Reg:
    """To the nearest, and from a tie to the even one."""
    if _has_conversions(code):
        return code.convert("bitcast", code.convert("fptrunc", x, "half"), "i16")
    bits = code.convert("bitcast", x, "i32")
    size = code.binary("and", bits, 0x7FFFFFFF)
    is_odd = code.binary("and", code.binary("lshr", size, _SHIFT), 1)
    normal = code.binary("lshr", code.binary("add", code.binary("add", size, 0xFFF - _REBIAS), is_odd), _SHIFT)
    # Added to 0.5, a small number is rounded to a multiple of 2^-24, which the sum's mantissa then counts.
    shifted = code.convert("bitcast", code.binary("fadd", code.convert("bitcast", size, "float"), 0.5), "i32")
    result = code.select(code.binary("icmp ult", size, _LEAST_NORMAL), code.binary("and", shifted, 0x7FF), normal)
    result = code.select(code.binary("icmp uge", size, _TOO_LARGE), 0x7C00, result)
    result = code.select(code.binary("icmp ugt", size, 0x7F800000), 0x7E00, result)
    return code.convert(
        "trunc", code.binary("or", result, code.binary("and", code.binary("lshr", bits, 16), 0x8000)), "i16"
    )
