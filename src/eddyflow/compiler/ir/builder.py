"""Where new nodes go. A pure node is built once, and outside every loop that it does not depend on."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eddyflow.compiler.ir.nodes import I64, Node, Region, Shape, Size, Value, dynamic_sizes

_SMALL_CONSTANT = 64  # Up to this many elements, equal constants are one value.


class _State(threading.local):
    root: Region
    region: Region
    floor: Region  # Nothing moves further out than this, where a check that guards it was made.
    source: Any  # The graph op being lowered, which errors name.
    constants: dict[Any, Value]


state = _State()


@contextmanager
def program() -> Iterator[Region]:
    state.root = state.region = state.floor = Region("root")
    state.source, state.constants = None, {}
    try:
        yield state.root
    finally:
        vars(state).clear()


@contextmanager
def inside(region: Region, pinned: bool = False) -> Iterator[Region]:
    """Build in `region`. If `pinned`, nothing moves out of it: its condition is what makes the work safe."""
    saved = state.region, state.floor
    state.region = region
    state.floor = region if pinned or state.floor.depth > region.depth else state.floor
    try:
        yield region
    finally:
        state.region, state.floor = saved


def begin(source: Any) -> None:
    """Start lowering a graph op, which relies on no check made so far."""
    state.source, state.floor = source, state.root


def constant(value: Any, dtype: Any = None) -> Value:
    array = np.asarray(value, dtype)
    key = (array.dtype, array.shape, array.tobytes()) if array.size <= _SMALL_CONSTANT else id(array)
    found = state.constants.get(key)
    if found is None:
        found = state.constants[key] = Value(array.dtype, array.shape, state.root)
        found.const = array
        if array.dtype.kind in "iub" and array.size:
            found.lo, found.hi = (int(array),) * 2 if not array.shape else (int(array.min()), int(array.max()))
    return found


def as_size(size: Size) -> Size:
    """An int if the size is known."""
    if isinstance(size, Value):
        return size if size.const is None else int(size.const)
    return int(size)


def as_index(size: Size) -> Value:
    return size if isinstance(size, Value) else constant(size, I64)


def param(region: Region, dtype: np.dtype, shape: Shape = ()) -> Value:
    region.params.append(Value(dtype, shape, region))
    return region.params[-1]


def _home(inputs: Sequence[Value], light: bool) -> Region:
    """Heavy work moves only to leave a loop. Nothing moves from a body to its test, which runs once more."""
    deepest = state.floor.depth
    for value in inputs:
        if value.region.depth > deepest:
            deepest = value.region.depth
    home = region = state.region
    while region.depth > deepest:
        left, region = region, region.parent
        if left.kind == "test" or (light and left.kind == "arm"):
            home = region
    return home


def pure(op: str, args: Sequence[Value], dtype: np.dtype, shape: Shape = (), **attrs: Any) -> Value:
    shape = tuple(map(as_size, shape))
    light = op in ("view", "iota", "pack") or (op == "map" and not shape)
    home = _home([*args, *dynamic_sizes(shape)], light)
    key = (op, *args, dtype, shape, *attrs.values())
    for region in state.region.chain():
        if key in region.known:
            return region.known[key]
    value = home.known[key] = _append(home, op, args, [(dtype, shape)], attrs).out
    return value


def placed(op: str, args: Sequence[Value], outs: Sequence[tuple[np.dtype, Shape]] = (), **attrs: Any) -> Node:
    """A node that stays here, and is never merged with another."""
    outs = [(dtype, tuple(map(as_size, shape))) for dtype, shape in outs]
    return _append(state.region, op, args, outs, attrs)


def _append(
    region: Region, op: str, args: Sequence[Value], outs: Sequence[tuple[np.dtype, Shape]], attrs: dict[str, Any]
) -> Node:
    node = Node(op, list(args), {**attrs, "source": state.source}, region)
    node.outs = [Value(dtype, shape, region, node) for dtype, shape in outs]
    region.nodes.append(node)
    return node


def check(condition: Any, message: str, *shown: Size, error: Any = None) -> None:
    """Fail at run time unless the scalar `condition` holds. `shown` are integers for the message's braces."""
    condition = condition if isinstance(condition, Value) else constant(bool(condition))
    if condition.const is not None and condition.const:
        return
    key = ("check", condition)
    made = next((region for region in state.region.chain() if key in region.known), None)
    if made is None:
        made = state.region
        made.known[key] = placed("check", [condition, *map(as_index, shown)], message=message, error=error)
    if made.depth > state.floor.depth:
        state.floor = made


def assume(value: Size, lo: int, hi: int) -> Size:
    """`value`, which a check has just shown to lie in this range."""
    if not isinstance(value, Value) or value.const is not None or (lo <= value.lo and value.hi <= hi):
        return value
    key = ("assume", value, lo, hi)
    narrowed = next((region.known[key] for region in state.region.chain() if key in region.known), None)
    if narrowed is None:
        narrowed = state.region.known[key] = placed("assume", [value], [(value.dtype, ())]).out
        narrowed.lo, narrowed.hi = max(lo, value.lo), min(hi, value.hi)
    return narrowed
