"""Running totals, as a loop along the axis."""

from __future__ import annotations

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.values import Value
from eddyflow.compiler.lower import flow


def scan(fn: str, x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    length = x.shape[axis]

    def step(i: Value, result: Value, before: Value) -> tuple[Value, Value]:
        position = length - 1 - i if reverse else i
        entry = views.part(x, axis, position, 1)
        after = _log_add(before, entry) if fn == "logaddexp" else maps.apply(fn, before, entry)
        return arrays.update(result, before if exclusive else after, views.along(x.rank, axis, position)), after

    x = views.stored(x)
    identity = constant(arrays.identity_of("max" if fn == "logaddexp" else fn, x.dtype), x.dtype)
    start = views.fill(identity, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return flow.repeat(length, step, arrays.empty(x.dtype, x.shape), start)[0]


def _log_add(a: Value, b: Value) -> Value:
    gap = maps.select(maps.equal(a, b), 0, maps.apply("abs", a - b))  # Equal infinities have no difference.
    return maps.maximum(a, b) + maps.apply("log1p", maps.apply("exp", -gap))
