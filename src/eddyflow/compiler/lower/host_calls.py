"""Calls from native code to Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.compiler.ir.builder import placed
from eddyflow.compiler.ir.control_flow import MAX_SIZE
from eddyflow.compiler.ir.nodes import I64, Value
from eddyflow.compiler.lower.flatten import OBJECT, Spec


def call(function: Callable[..., Sequence[Any]], args: Sequence[Value], specs: Sequence[Spec], why: str) -> list[Value]:
    """`function(context, *arrays)` gives one result per spec. `why` tells the user what could not be native."""
    node = placed("host", args, function=function, specs=tuple(specs), why=why)
    results = []
    for spec in specs:
        shape = []
        for size in spec.shape:
            if size is None:
                node.outs.append(Value(I64, (), node.region, node))
                node.outs[-1].lo, node.outs[-1].hi = 0, MAX_SIZE
            shape.append(node.outs[-1] if size is None else size)
        results.append(Value(spec.dtype, tuple(shape), node.region, node))
        node.outs.append(results[-1])
    return results


def to_object(function: Callable[..., Any], *args: Value) -> Value:
    """The Python object `function(*arrays)`."""
    return call(lambda context, *arrays: [function(*arrays)], args, [OBJECT], "a value passes to Python")[0]
