"""Calls from native code to Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from eddyflow.compiler.ir.builder import placed, state
from eddyflow.compiler.ir.nodes import HostCall, Spec
from eddyflow.compiler.ir.values import I64, MAX_SIZE, REF, Size, Value

OBJECT = Spec(REF, ())


def call(
    function: Callable[..., Sequence[object]], args: Sequence[Value], specs: Sequence[Spec], why: str
) -> list[Value]:
    """`function(context, *arrays)` gives one result per spec. `why` tells the user what could not be native."""
    outs, results = [], []

    def size(known: int | None) -> Size:
        if known is not None:
            return known
        outs.append(found := Value(I64, (), state.region))
        found.lo, found.hi = 0, MAX_SIZE
        return found

    for spec in specs:
        assert spec.dtype is not None
        results.append(Value(spec.dtype, tuple(map(size, spec.shape)), state.region))
        outs.append(results[-1])
    placed(HostCall(list(args), function, tuple(specs), why)).define(*outs)
    return results


def to_object(function: Callable[..., object], *args: Value) -> Value:
    """The Python object `function(*arrays)`."""
    return call(partial(_one_result, function), args, [OBJECT], "a value passes to Python")[0]


def _one_result(function: Callable[..., object], _context: object, *arrays: object) -> list[object]:
    return [function(*arrays)]
