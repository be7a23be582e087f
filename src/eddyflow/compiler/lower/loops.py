"""Small loops that several rules are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.core import arrays, flow, maps, views
from eddyflow.compiler.core.builder import as_index, as_size, assume, constant, inside
from eddyflow.compiler.core.ir import I64, Size, Value
from eddyflow.compiler.core.regions import Loop


def repeat_while(test: Callable[..., Value], step: Callable[..., Sequence[Any]], *starts: Value) -> list[Any]:
    """`values = step(*values)` for as long as `test(*values)` holds."""
    predicates: list[Value] = []

    def trace(loop: Loop, values: list[Any]) -> Sequence[Any]:
        with inside(loop.test, pinned=True):
            predicates[:] = [test(*values)]
        with inside(loop.body, pinned=True):
            return step(*values)

    loop, last = flow.settle(starts, Loop, trace, flow.Guess())
    loop.finish(*predicates)
    return last()


def bit_length(number: Size) -> Size:
    """How many binary digits a number has. A negative one has none."""
    number = as_size(number)
    if type(number) is int:
        return max(number, 0).bit_length()
    digits = max(number.hi, 1).bit_length()
    return at_most(arrays.reduce("add", maps.cast(constant(1 << np.arange(digits), I64) <= number, I64)), digits)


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
