"""Building `if` and `while` nodes over flat lists of values whose dtypes and ranks agree."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import as_index, inside, param, state
from eddyflow.compiler.ir.nodes import I64, Node, Region, Shape, Size, Value

MAX_SIZE = 2**31 - 2**20  # The most that a size found at run time may be. Adding a little still fits an int32.
_MAX_TRIPS = 2**48


@dataclass(frozen=True)
class Extent:
    """A size that passes through a branch or loop as a tensor's sizes do: unchanged unless it must vary."""

    size: Size
    dtype = None

    @property
    def shape(self) -> Shape:
        return (self.size,)


Leaf = Any  # Value | Extent


def is_outside(item: Any, region: Region) -> bool:
    """Whether a leaf or size is computed before `region` starts."""
    if isinstance(item, Extent):
        item = item.size
    return type(item) is int or item.region.depth < region.depth


class Branch:
    def __init__(self, predicate: Value) -> None:
        self.node = Node("if", [predicate], {"source": state.source}, state.region)
        self.arms = self.node.regions = (Region("arm", state.region), Region("arm", state.region))
        self._merged: dict[tuple[Any, Any], Value] = {}

    def arm(self, number: int, pinned: bool = False) -> AbstractContextManager[Region]:
        """Arm 0 runs if the predicate holds."""
        return inside(self.arms[number], pinned)

    def _output(self, a: Value, b: Value, shape: Shape) -> Value:
        if a is b and is_outside(a, self.arms[0]):
            return a
        if (a, b) not in self._merged:
            out = self._merged[a, b] = Value(a.dtype, shape, self.node.region, self.node)
            if a.lo is not None:
                out.lo, out.hi = min(a.lo, b.lo), max(a.hi, b.hi)
            self.node.outs.append(out)
            self.arms[0].results.append(a)
            self.arms[1].results.append(b)
        return self._merged[a, b]

    def _size(self, a: Size, b: Size) -> Size:
        return a if type(a) is int and a == b else self._output(as_index(a), as_index(b), ())

    def finish(self, if_true: Sequence[Leaf], if_false: Sequence[Leaf]) -> list[Leaf]:
        merged: list[Any] = []
        for a, b in zip(if_true, if_false):
            shape = tuple(map(self._size, a.shape, b.shape))
            if isinstance(a, Extent):
                merged.append(Extent(*shape))
            elif shape and views.is_tiny(a.dtype, shape):
                parts = []
                for arm, value in zip(self.arms, (a, b)):
                    with inside(arm):
                        parts.append(views.items(value))
                merged.append(np.frompyfunc(lambda x, y: self._output(x, y, ()), 2, 1)(*parts))
            else:
                merged.append(self._output(a, b, shape))
        self.node.region.nodes.append(self.node)
        return [views.pack(item, a.dtype) if isinstance(item, np.ndarray) else item for item, a in zip(merged, if_true)]


class Loop:
    """`index` counts iterations. If `trips` is given, that is how many there are, and the test is implied."""

    def __init__(self, name: str | None = None, trips: Size | None = None, offset: Size = 0) -> None:
        attrs = {"name": name, "counted": trips is not None, "source": state.source}
        self.node = Node("while", [], attrs, state.region)
        self.test = Region("test", state.region)
        self.body = Region("body", self.test)
        self.node.regions = (self.test, self.body)
        self.trips, self.offset = trips, offset  # `offset` iterations ran elsewhere; errors count them too.
        self.index = param(self.test, I64)
        self.index.lo, self.index.hi = 0, _MAX_TRIPS if trips is None else max(as_index(trips).hi - 1, 0)
        self._next: dict[Value, Value] = {}
        self._last: dict[Value, Value] = {}

    def carry(self, start: Value, shape: Shape) -> Value:
        """`shape` may hold sizes that are carries themselves."""
        if shape and self._is_split(start.dtype, shape):
            with inside(self.node.region):
                starts = views.items(start)
            with inside(self.test):
                return views.pack(np.frompyfunc(lambda item: self.carry(item, ()), 1, 1)(starts), start.dtype)
        self.node.args.append(start)
        return param(self.test, start.dtype, shape)

    def _is_split(self, dtype: np.dtype, shape: Shape) -> bool:
        with inside(self.test):
            return views.is_tiny(dtype, shape)

    def set_next(self, carry: Value, value: Value) -> None:
        if carry.op == "param":
            self._next[carry] = value
        else:
            with inside(self.body):
                self._next.update(zip(views.items(carry).flat, views.items(value).flat))

    def finish(self, predicate: Value | None = None) -> None:
        node = self.node
        node.args[:0] = [as_index(self.offset), as_index(0 if self.trips is None else self.trips)]
        self.test.results = [] if predicate is None else [predicate]
        self.body.results = [self._next[carry] for carry in self.test.params[1:]]
        for carry in self.test.params:
            out = self._last[carry] = Value(carry.dtype, tuple(map(self.last_size, carry.shape)), node.region, node)
            out.lo, out.hi = carry.lo, carry.hi if carry is not self.index else carry.hi + 1
            node.outs.append(out)
        node.region.nodes.append(node)

    def last_size(self, size: Size) -> Size:
        return self.trips if size is self.index and self.trips is not None else self._last.get(size, size)

    def last(self, carry: Leaf) -> Leaf:
        """A carry's value after the loop."""
        if isinstance(carry, Extent):
            return Extent(self.last_size(carry.size))
        if carry.op == "pack" and carry.region is self.test:
            return views.pack(np.frompyfunc(self._last.get, 1, 1)(views.items(carry)), carry.dtype)
        return self._last.get(carry, carry)
