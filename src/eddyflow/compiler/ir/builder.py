"""The one builder: where new nodes go, for lowering and for passes alike.

`pure` does two optimisations as it builds. It gives the existing value if an equal node was built before (CSE), and it
puts a node outside every loop that the node does not depend on (LICM). A node never moves out past the *barrier*:
the region of a check that makes it safe.

    while(i) { y = exp(w); z = y * x[i]; u = exp(w) }    =>    y = exp(w); while(i) { z = y * x[i] }

A pass either calls `rewrite`, which rebuilds the program with all of that, or puts a few nodes exactly where it wants
them with an `Insertion`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from eddyflow.compiler.ir.nodes import Assume, Check, Iota, Map, Node, Pack, Program, Region, Terms, Update, Use, View
from eddyflow.compiler.ir.values import I64, Shape, Size, Value, dynamic_sizes
from eddyflow.compiler.process import without_collections

if TYPE_CHECKING:
    from eddyflow.graph import Operation
    from eddyflow.graph.errors import OpError

# For each axis of a base tensor: a start, and the (axis of the part, step) pairs that are added to it.
Addressing: TypeAlias = Sequence[tuple[Size, Sequence[tuple[int, int]]]]

_SMALL_CONSTANT = 64  # Up to this many elements, equal constants are one value.
_Node = TypeVar("_Node", bound=Node)


class _State(threading.local):
    root: Program
    region: Region
    barrier: Region
    source: Operation | None
    scalarized_floats: int  # In a loop, a float tensor of up to this many elements is worked on as scalars.


state = _State()


@contextmanager
def building(program: Program, scalarized_floats: int = 1) -> Iterator[Program]:
    """Send this thread's new nodes to `program`."""
    outer = dict(vars(state))
    state.root = state.region = state.barrier = program
    state.source, state.scalarized_floats = None, scalarized_floats
    try:
        with np.errstate(all="ignore"), without_collections():  # Constants are folded without warnings.
            yield program
    finally:
        vars(state).clear()
        vars(state).update(outer)


@contextmanager
def inside(region: Region, barrier: bool = False) -> Iterator[Region]:
    """Build in `region`. If it is a `barrier`, nothing moves out of it: its condition is what makes the work safe."""
    saved = state.region, state.barrier
    state.region = region
    if barrier or state.barrier.depth > region.depth:
        state.barrier = region
    try:
        yield region
    finally:
        state.region, state.barrier = saved


def begin(source: Operation | None) -> None:
    """Start lowering a graph op, which relies on no check made so far."""
    state.source, state.barrier = source, state.root


# Values


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    array = np.asarray(value, dtype)
    key = (array.dtype, array.shape, array.tobytes()) if array.size <= _SMALL_CONSTANT else id(array)
    found = state.root.constants.get(key)
    if found is None:
        found = state.root.constants[key] = Value(array.dtype, array.shape, state.root)
        found.const = array
        if array.dtype.kind in "iub" and array.size:
            found.lo, found.hi = (int(array.min()), int(array.max())) if array.shape else (int(array), int(array))
    return found


def as_size(size: Size) -> Size:
    """An int if the size is known."""
    if isinstance(size, Value):
        return size if size.const is None else int(size.const)
    return int(size)


def as_index(size: Size) -> Value:
    return size if isinstance(size, Value) else constant(size, I64)


def param(dtype: np.dtype, shape: Shape = ()) -> Value:
    """A new input of the program."""
    state.root.params.append(Value(dtype, shape, state.root))
    return state.root.params[-1]


def filler(x: Value) -> Value | None:
    """The scalar that every element of `x` equals, if that is plain."""
    if not x.shape:
        return x
    if isinstance(x.node, View) and not x.node.base.shape:
        return x.node.base
    return None


def normalized(shape: Shape, addressing: Addressing) -> tuple[list[Value], Terms]:
    """Addressing as a node holds it, with no term for an axis of size 1."""
    starts = [as_index(start) for start, _ in addressing]
    starts = [start if (same := filler(start)) is None else same for start in starts]
    return starts, tuple(tuple((axis, step) for axis, step in terms if shape[axis] != 1) for _, terms in addressing)


# Nodes


def pure(node: Node, dtype: np.dtype, shape: Shape = ()) -> Value:
    """The one result of a node that has no effect."""
    shape = tuple(map(as_size, shape))
    args = node.args
    key = _key(node, args, dtype, shape)
    if (found := _computed(key)) is not None:
        return found
    is_light = isinstance(node, (View, Iota, Pack)) or (isinstance(node, Map) and not shape)
    home = _home([*args, *dynamic_sizes(shape)], is_light)
    node.is_pure = True
    append(node, home).define(value := Value(dtype, shape, home))
    home.computed[key] = value
    return value


def placed(node: _Node, *outs: tuple[np.dtype, Shape]) -> _Node:
    """Add a node that stays here, and is never merged with another. `outs` are its results' types."""
    append(node, state.region).define(
        *(Value(dtype, tuple(map(as_size, shape)), state.region) for dtype, shape in outs)
    )
    return node


def append(node: _Node, region: Region) -> _Node:
    node.region, node.source, node.barrier = region, state.source, state.barrier
    region.nodes.append(node)
    return node


def _key(node: Node, args: Sequence[Value], dtype: np.dtype, shape: Shape) -> Hashable:
    return (type(node), dtype, shape, *args, *[getattr(node, name) for name in node.ATTRIBUTES])


def _computed(key: Hashable) -> Value | None:
    region: Region | None = state.region
    while region is not None:
        if (found := region.computed.get(key)) is not None:
            return found
        region = region.parent
    return None


def _home(inputs: Sequence[Value], is_light: bool) -> Region:
    """Heavy work moves only to leave a loop. Nothing moves from a body to its test, which runs once more."""
    deepest = state.barrier.depth
    for value in inputs:
        if value.region.depth > deepest:
            deepest = value.region.depth
    home = region = state.region
    while region.depth > deepest and region.parent is not None:
        left, region = region, region.parent
        if left.kind == "test" or (is_light and left.kind == "arm"):
            home = region
    return home


def check(condition: Value | bool, message: str, *shown: Size, error: type[OpError] | None = None) -> None:
    """Fail at run time unless the scalar `condition` holds. `shown` are integers for the message's braces."""
    condition = condition if isinstance(condition, Value) else constant(bool(condition))
    if condition.const is not None and condition.const:
        return
    key = (Check, condition)
    made = next((region for region in state.region.chain() if key in region.computed), None)
    if made is None:
        made = placed(Check(condition, list(map(as_index, shown)), message, error)).region
        made.computed[key] = condition
    if made.depth > state.barrier.depth:
        state.barrier = made


def assume(value: Value, lo: int, hi: int) -> Value:
    """`value`, which a check has just shown to lie in this range."""
    if value.const is not None or (lo <= value.lo and value.hi <= hi):
        return value
    key = (Assume, value, lo, hi)
    narrowed = _computed(key)
    if narrowed is None:
        narrowed = state.region.computed[key] = placed(Assume(value), (value.dtype, ())).out
        narrowed.lo, narrowed.hi = max(lo, value.lo), min(hi, value.hi)
    return narrowed


# For passes


def rewrite(program: Program, replace: Callable[[Node], Sequence[Value] | None]) -> None:
    """Go through the nodes in order, and build what `replace` makes of each. It gives None to keep a node.

    `replace` builds as lowering does, so its work is merged with earlier work and leaves the loops that it can. It
    sees a node whose operands are already replaced, and gives values for its results, which may not be sizes.
    """
    substitutes: dict[Value, Value] = {}

    def substitute(uses: Sequence[Use]) -> None:
        for use in uses:
            if use.value in substitutes:
                use.set(substitutes[use.value])

    def rebuild(region: Region) -> None:
        nodes, region.nodes, region.computed = region.nodes, [], {}
        for node in nodes:
            if not substitutes.keys().isdisjoint(node.args):
                substitute(node.uses())
            state.region, state.source = region, node.source
            state.barrier = node.barrier if node.barrier.depth < region.depth else region
            results = replace(node)
            if results is not None:
                substitutes.update(zip(node.outs, results, strict=True))
                continue
            for inner in node.regions:
                rebuild(inner)
            region.nodes.append(node)
            if node.is_pure:
                region.computed[_key(node, node.args, node.out.dtype, node.out.shape)] = node.out
        substitute(region.result_uses())

    rebuild(program)
    state.region = state.barrier = program


class Insertion(list[Node]):
    """Nodes for one place in a region, in the order that they were made. None is simplified, merged or moved."""

    def __init__(self, region: Region, source: Operation | None) -> None:
        self.region, self.source = region, source

    @classmethod
    def near(cls, node: Node) -> Insertion:
        return cls(node.region, node.source)

    def insert_before(self, node: Node) -> None:
        position = node.region.nodes.index(node)
        node.region.nodes[position:position] = self

    def replace(self, node: Node) -> None:
        position = node.region.nodes.index(node)
        node.region.nodes[position : position + 1] = self

    def add(self, node: _Node) -> _Node:
        node.region, node.source, node.barrier = self.region, self.source, self.region
        self.append(node)
        return node

    def define(self, value: Value, node: Node) -> Value:
        """Add a node whose result is an existing value."""
        self.add(node).define(value)
        return value

    def new(self, node: Node, dtype: np.dtype, shape: Shape = ()) -> Value:
        return self.define(Value(dtype, shape, self.region), node)

    def scalar(self, fn: str, *operands: Size, dtype: np.dtype = I64) -> Value:
        return self.new(Map(fn, list(map(as_index, operands))), dtype)

    def view(self, base: Value, shape: Shape, addressing: Addressing, result: Value | None = None) -> Value:
        result = Value(base.dtype, shape, self.region) if result is None else result
        return self.define(result, View(base, *normalized(shape, addressing)))

    def update(self, base: Value, value: Value, addressing: Addressing, in_place: bool = False) -> Value:
        return self.new(
            Update(base, value, *normalized(value.shape, addressing), in_place=in_place), base.dtype, base.shape
        )
