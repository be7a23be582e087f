"""Branches and loops over tensors, objects and lists. Each side is converted to a structure that suits both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.builder import constant, inside
from eddyflow.compiler.ir.control_flow import Branch, Leaf, Loop
from eddyflow.compiler.ir.values import Size, Value
from eddyflow.compiler.lower import flatten
from eddyflow.compiler.lower.carries import CarryTypes, trace_to_fixpoint
from eddyflow.compiler.lower.flatten import assemble, leaves_of, structure_of


def merge(
    branch: Branch, if_true: Sequence[Any], if_false: Sequence[Any], extra: Sequence[tuple[Leaf, Leaf]] = ()
) -> Any:
    """Finish a branch. Returns the merged values, and the merged `extra` leaves."""
    shared = [flatten.common(structure_of(a), structure_of(b)) for a, b in zip(if_true, if_false)]
    sides = []
    for number, values in enumerate((if_true, if_false)):
        with branch.arm(number):
            sides.append(
                [
                    leaf
                    for value, structure in zip(values, shared)
                    for leaf in leaves_of(flatten.convert(value, structure))
                ]
                + [pair[number] for pair in extra]
            )
    leaves = iter(branch.finish(*sides))
    return [assemble(structure, leaves) for structure in shared], list(leaves)


def choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """One value from one of two functions, neither of whose work is done unless it is chosen."""
    condition = condition if isinstance(condition, Value) else constant(condition)
    if condition.const is not None:
        return if_true() if condition.const else if_false()
    branch = Branch(condition)
    with branch.arm(0, barrier=True):
        a = if_true()
    with branch.arm(1, barrier=True):
        b = if_false()
    return merge(branch, [a], [b])[0][0]


def repeat(count: Size, step: Callable[..., Sequence[Any]], *starts: Any) -> list[Any]:
    """`values = step(i, *values)` for each i below `count`, which is not negative."""
    if count == 0:
        return list(starts)

    def trace(loop: Loop, values: list[Any]) -> Sequence[Any]:
        with inside(loop.body, barrier=True):
            return step(loop.index, *values)

    loop, last = trace_to_fixpoint(starts, lambda: Loop(trips=count), trace, CarryTypes())
    loop.finish()
    return last()


def when(condition: Any, change: Callable[[], Any], value: Any) -> Any:
    return choose(condition, change, lambda: value)


def clamp(value: Size, low: Size, high: Size) -> Value:
    return maps.minimum(maps.maximum(value, low), high)
