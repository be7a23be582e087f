"""Branches and loops over tensors, objects and tables. Each side is converted to a layout that suits both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from eddyflow.compiler.ir import maps
from eddyflow.compiler.ir.builder import as_index, check, constant, inside, state
from eddyflow.compiler.ir.control_flow import MAX_SIZE, Branch, Extent, Leaf, Loop
from eddyflow.compiler.ir.nodes import Size, Value
from eddyflow.compiler.lower import flatten
from eddyflow.compiler.lower.flatten import assemble, layout_of, leaves_of
from eddyflow.graph.errors import ResourceExhaustedError

_TOO_LARGE = "A loop variable whose size varies has reached a size of {}"


def _converted(value: Any, layout: Any) -> Any:
    from eddyflow.compiler.lower.tensor_lists import convert  # Converting a table takes a loop.

    return convert(value, layout)


def merge(
    branch: Branch, if_true: Sequence[Any], if_false: Sequence[Any], extra: Sequence[tuple[Leaf, Leaf]] = ()
) -> Any:
    """Finish a branch. Returns the merged values, and the merged `extra` leaves."""
    shared = [flatten.common(layout_of(a), layout_of(b)) for a, b in zip(if_true, if_false)]
    sides = []
    for number, values in enumerate((if_true, if_false)):
        with branch.arm(number):
            sides.append(
                [leaf for value, layout in zip(values, shared) for leaf in leaves_of(_converted(value, layout))]
                + [pair[number] for pair in extra]
            )
    leaves = iter(branch.finish(*sides))
    return [assemble(layout, leaves) for layout in shared], list(leaves)


def choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """One value from one of two functions, neither of whose work is done unless it is chosen."""
    condition = condition if isinstance(condition, Value) else constant(condition)
    if condition.const is not None:
        return if_true() if condition.const else if_false()
    branch = Branch(condition)
    with branch.arm(0, pinned=True):
        a = if_true()
    with branch.arm(1, pinned=True):
        b = if_false()
    return merge(branch, [a], [b])[0][0]


@dataclass
class Guess:
    """What is assumed of a loop's carries. It only ever gets weaker, and is kept for when an outer loop is redone."""

    layouts: list[Any] | None = None
    # By (leaf, axis), for sizes that vary: a number shared by those that stay equal, and a lower bound.
    varying: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)


def settle(
    starts: Sequence[Any], new_loop: Callable[[], Loop], trace: Callable[[Loop, list[Any]], Sequence[Any]], guess: Guess
) -> tuple[Loop, Callable[[], list[Any]]]:
    """Trace a loop until its carries' layouts and sizes hold for every iteration.

    Returns the unfinished loop, and a function that gives the last values once it is finished.
    """
    _widen(guess, starts)
    while True:
        assert guess.layouts is not None
        first = [leaf for value, layout in zip(starts, guess.layouts) for leaf in leaves_of(_converted(value, layout))]
        loop, floor = new_loop(), state.floor
        carries, size_carries = _carries(loop, first, guess)
        leaves = iter(carries)
        results = trace(loop, [assemble(layout, leaves) for layout in guess.layouts])
        state.floor = floor
        if _widen(guess, results):
            continue
        with inside(loop.body):
            following = [
                leaf for value, layout in zip(results, guess.layouts) for leaf in leaves_of(_converted(value, layout))
            ]
        if not _find_varying(guess, first, carries, following):
            break
    for (position, axis), carry in size_carries.items():
        size = as_index(following[position].shape[axis])
        with inside(loop.body):
            check(size <= MAX_SIZE, _TOO_LARGE, size, error=ResourceExhaustedError)
        loop.set_next(carry, size)
    for carry, value in zip(carries, following):
        if not isinstance(carry, Extent):
            loop.set_next(carry, value)
    final = guess.layouts

    def last() -> list[Any]:
        leaves = map(loop.last, carries)
        return [assemble(layout, leaves) for layout in final]

    return loop, last


def _widen(guess: Guess, values: Sequence[Any]) -> bool:
    """Whether the leaves changed. A tensor's sizes are not a matter of layout here, but of `varying`."""
    old = guess.layouts or [layout_of(value) for value in values]
    guess.layouts = [flatten.common(layout, layout_of(value)) for layout, value in zip(old, values)]
    changed = any(
        a != b and (b == flatten.OBJECT or not isinstance(b, flatten.Spec)) for a, b in zip(old, guess.layouts)
    )
    if changed:
        guess.varying = {}
    return changed


def _carries(loop: Loop, first: list[Leaf], guess: Guess) -> tuple[list[Leaf], dict[tuple[int, int], Value]]:
    carries, size_carries = [], {}
    shared: dict[Any, Value] = {}
    for position, leaf in enumerate(first):
        shape = list(leaf.shape)
        for axis, size in enumerate(leaf.shape):
            if (position, axis) in guess.varying:
                group, lowest = guess.varying[position, axis]
                if (group, size) not in shared:
                    check(as_index(size) <= MAX_SIZE, _TOO_LARGE, size, error=ResourceExhaustedError)
                    carry = shared[group, size] = loop.carry(as_index(size), ())
                    carry.lo, carry.hi = min(lowest, as_index(size).lo), MAX_SIZE
                shape[axis] = size_carries[position, axis] = shared[group, size]
        carries.append(Extent(*shape) if isinstance(leaf, Extent) else loop.carry(leaf, tuple(shape)))
    return carries, size_carries


def _find_varying(guess: Guess, first: list[Leaf], carries: list[Leaf], following: list[Leaf]) -> bool:
    """Weaken the guess to fit this trace. Returns whether the trace relied on something that does not hold."""
    groups: dict[Any, int] = {}
    next_of: dict[Any, Any] = {}
    wrong = False
    for position, (start, carry, new) in enumerate(zip(first, carries, following)):
        for axis, (begun, size, after) in enumerate(zip(start.shape, carry.shape, new.shape)):
            known = guess.varying.get((position, axis))
            if known is None and after == size:
                continue
            # That a size is at least 2 spares a test for broadcasting.
            lowest = max(0, min(2 if known is None else known[1], as_index(begun).lo, as_index(after).lo))
            wrong |= known is None or lowest < size.lo or next_of.setdefault(size, after) != after
            guess.varying[position, axis] = groups.setdefault((size, after), len(groups)), lowest
    return wrong


def repeat(count: Size, step: Callable[..., Sequence[Any]], *starts: Any) -> list[Any]:
    """`values = step(i, *values)` for each i below `count`, which is not negative."""
    if count == 0:
        return list(starts)

    def trace(loop: Loop, values: list[Any]) -> Sequence[Any]:
        with inside(loop.body, pinned=True):
            return step(loop.index, *values)

    loop, last = settle(starts, lambda: Loop(trips=count), trace, Guess())
    loop.finish()
    return last()


def when(condition: Any, change: Callable[[], Any], value: Any) -> Any:
    return choose(condition, change, lambda: value)


def clamp(value: Size, low: Size, high: Size) -> Value:
    return maps.minimum(maps.maximum(value, low), high)
