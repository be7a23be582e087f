"""Tracing a loop until the types of its carries reach a fixpoint. Each trace that disproves them widens them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from eddyflow.compiler.ir.builder import as_index, check, inside, state
from eddyflow.compiler.ir.control_flow import Leaf, Loop, SizeLeaf
from eddyflow.compiler.ir.values import MAX_SIZE, Value
from eddyflow.compiler.lower import flatten
from eddyflow.compiler.lower.flatten import assemble, leaves_of, structure_of
from eddyflow.graph.errors import ResourceExhaustedError

_TOO_LARGE = "A loop variable whose size varies has reached a size of {}"


@dataclass
class CarryTypes:
    """What is assumed of a loop's carries. It only ever widens, and is kept for when an outer loop is redone."""

    structures: list[Any] | None = None
    # By (leaf, axis), for sizes that vary: a number shared by those that stay equal, and a lower bound.
    varying: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)


def trace_to_fixpoint(
    starts: Sequence[Any],
    new_loop: Callable[[], Loop],
    trace: Callable[[Loop, list[Any]], Sequence[Any]],
    assumed: CarryTypes,
) -> tuple[Loop, Callable[[], list[Any]]]:
    """Trace a loop until its carries' structures and sizes hold for every iteration.

    Returns the unfinished loop, and a function that gives the last values once it is finished.
    """
    _widen(assumed, starts)
    while True:
        assert assumed.structures is not None
        first = [
            leaf
            for value, structure in zip(starts, assumed.structures)
            for leaf in leaves_of(flatten.convert(value, structure))
        ]
        loop, barrier = new_loop(), state.barrier
        carries, size_carries = _carries(loop, first, assumed)
        leaves = iter(carries)
        results = trace(loop, [assemble(structure, leaves) for structure in assumed.structures])
        state.barrier = barrier
        if _widen(assumed, results):
            continue
        with inside(loop.body):
            following = [
                leaf
                for value, structure in zip(results, assumed.structures)
                for leaf in leaves_of(flatten.convert(value, structure))
            ]
        if not _find_varying(assumed, first, carries, following):
            break
    for (position, axis), carry in size_carries.items():
        size = as_index(following[position].shape[axis])
        with inside(loop.body):
            check(size <= MAX_SIZE, _TOO_LARGE, size, error=ResourceExhaustedError)
        loop.set_next(carry, size)
    for leaf, value in zip(carries, following):
        if isinstance(leaf, Value) and isinstance(value, Value):
            loop.set_next(leaf, value)
    final = assumed.structures

    def last() -> list[Any]:
        leaves = map(loop.last_leaf, carries)
        return [assemble(structure, leaves) for structure in final]

    return loop, last


def _widen(assumed: CarryTypes, values: Sequence[Any]) -> bool:
    """Whether the leaves changed. A tensor's sizes are not a matter of structure here, but of `varying`."""
    old = assumed.structures or [structure_of(value) for value in values]
    assumed.structures = [flatten.common(structure, structure_of(value)) for structure, value in zip(old, values)]
    changed = any(
        a != b and (b == flatten.OBJECT or not isinstance(b, flatten.Spec)) for a, b in zip(old, assumed.structures)
    )
    if changed:
        assumed.varying = {}
    return changed


def _carries(loop: Loop, first: list[Leaf], assumed: CarryTypes) -> tuple[list[Leaf], dict[tuple[int, int], Value]]:
    carries, size_carries = [], {}
    shared: dict[Any, Value] = {}
    for position, leaf in enumerate(first):
        shape = list(leaf.shape)
        for axis, size in enumerate(leaf.shape):
            if (position, axis) in assumed.varying:
                group, lowest = assumed.varying[position, axis]
                if (group, size) not in shared:
                    check(as_index(size) <= MAX_SIZE, _TOO_LARGE, size, error=ResourceExhaustedError)
                    carry = shared[group, size] = loop.carry(as_index(size), ())
                    carry.lo, carry.hi = min(lowest, as_index(size).lo), MAX_SIZE
                shape[axis] = size_carries[position, axis] = shared[group, size]
        carries.append(SizeLeaf(*shape) if isinstance(leaf, SizeLeaf) else loop.carry(leaf, tuple(shape)))
    return carries, size_carries


def _find_varying(assumed: CarryTypes, first: list[Leaf], carries: list[Leaf], following: list[Leaf]) -> bool:
    """Widen the types to fit this trace. Returns whether the trace relied on something that does not hold."""
    groups: dict[Any, int] = {}
    next_of: dict[Any, Any] = {}
    wrong = False
    for position, (start, carry, new) in enumerate(zip(first, carries, following)):
        for axis, (begun, size, after) in enumerate(zip(start.shape, carry.shape, new.shape)):
            known = assumed.varying.get((position, axis))
            if known is None and after == size:
                continue
            # That a size is at least 2 spares a test for broadcasting.
            lowest = max(0, min(2 if known is None else known[1], as_index(begun).lo, as_index(after).lo))
            wrong |= known is None or lowest < as_index(size).lo or next_of.setdefault(size, after) != after
            assumed.varying[position, axis] = groups.setdefault((size, after), len(groups)), lowest
    return wrong
