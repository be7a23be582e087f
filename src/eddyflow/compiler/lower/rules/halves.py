"""Which ops are native on float16. As in NumPy, each elementwise step rounds its result, and sums run in float32."""

from __future__ import annotations

from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import F16, F32, Value
from eddyflow.compiler.lower.registry import RULES, Rule
from eddyflow.compiler.lower.rules import (
    convolution,
    elementwise,
    gathering,
    lists,
    matmul,
    pooling,
    reductions,
    shaping,
    slicing,
)
from eddyflow.graph import Operation

# The rules of these families work on any type of element.
_AS_THEY_ARE = {family.__name__ for family in (elementwise, gathering, lists, shaping, slicing)}
# These sum many terms, and their results have the type of their operands.
_WIDENED = {family.__name__ for family in (convolution, matmul, pooling, reductions)}


def expansion(op: Operation) -> Rule | None:
    """None for an op that has no rule, and so may have a formula."""
    found = RULES.get(op.type)
    if found is None or found.__module__ in _AS_THEY_ARE:
        return found
    if found.__module__ not in _WIDENED:
        raise NotNative("it has no native form for float16")

    def widened(op: Operation, *inputs: Value) -> Value:
        result = found(op, *(maps.cast(x, F32) if x.dtype == F16 else x for x in inputs))
        return maps.cast(result, op.outputs[0].dtype.numpy)

    return widened
