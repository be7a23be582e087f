"""Small loops that several rules are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, assume, constant, inside
from eddyflow.compiler.ir.control_flow import Loop
from eddyflow.compiler.ir.values import I64, Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.carries import CarryTypes, trace_to_fixpoint


def repeat_while(test: Callable[..., Value], step: Callable[..., Sequence[Any]], *starts: Value) -> list[Any]:
    """`values = step(*values)` for as long as `test(*values)` holds."""
    predicates: list[Value] = []

    def trace(loop: Loop, values: list[Any]) -> Sequence[Any]:
        with inside(loop.test, barrier=True):
            predicates[:] = [test(*values)]
        with inside(loop.body, barrier=True):
            return step(*values)

    loop, last = trace_to_fixpoint(starts, Loop, trace, CarryTypes())
    loop.finish(*predicates)
    return last()


def bit_length(number: Size) -> Size:
    """How many binary digits a number has. A negative one has none."""
    known = as_size(number)
    if isinstance(known, int):
        return max(known, 0).bit_length()
    digits = max(known.hi, 1).bit_length()
    powers = constant([1 << digit for digit in range(digits)], known.dtype)
    return at_most(arrays.reduce("add", maps.cast(powers <= known, I64)), digits)


def at_most(count: Value, limit: Size) -> Size:
    """As a size, a count that cannot be negative or exceed `limit`."""
    return as_size(assume(count, 0, as_index(limit).hi))


def flat(x: Value) -> Value:
    return views.reshape(x, (views.count_of(x.shape),))


def true_places(flags: Value) -> tuple[Value, Value]:
    """Where a vector of booleans is true, followed by unwritten entries, and how many such places there are."""
    total, marks = flags.shape[0], views.stored(flags)

    def note(i: Value, found: Value, count: Value) -> Any:
        return arrays.update_row(found, count, i), count + maps.cast(views.row(marks, i), I64)

    found, count = flow.repeat(total, note, arrays.empty(I64, (as_size(total + 1),)), constant(0, I64))
    return found, count


def tally(ids: Value, count: Size) -> Value:
    """How often each number occurs. They are int64, at least 0 and below `count`."""
    return arrays.update(views.zeros(I64, (count,)), views.fill(constant(1, I64), ids.shape), [(ids, ())], "add")


def counting_sort(labels: Value, starts: Value, *vectors: Value) -> list[Value]:
    """The vectors in the stable order of their labels. `starts` says how many labels are below each number."""

    def place(i: Value, ends: Value, *results: Value) -> Any:
        label = views.row(labels, i)
        end = views.row(ends, label)
        return (
            arrays.update_row(ends, label, end + 1),
            *(arrays.update_row(result, end, views.row(x, i)) for result, x in zip(results, vectors)),
        )

    return flow.repeat(labels.shape[0], place, starts, *(arrays.empty(x.dtype, x.shape) for x in vectors))[1:]
