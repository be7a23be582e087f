"""Building If and While nodes over flat lists of leaves whose dtypes and ranks agree."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import append, as_index, inside, state
from eddyflow.compiler.ir.nodes import Carry, If, Merge, Pack, Region, While
from eddyflow.compiler.ir.values import I64, Shape, Size, Value, is_outside

_MAX_TRIPS = 2**48


@dataclass(frozen=True)
class SizeLeaf:
    """A size that passes through a branch or loop as a tensor's sizes do: unchanged unless it must vary."""

    size: Size
    dtype = None

    @property
    def shape(self) -> Shape:
        return (self.size,)


Leaf: TypeAlias = Value | SizeLeaf


def leaf_is_outside(leaf: Leaf, region: Region) -> bool:
    return is_outside(leaf.size if isinstance(leaf, SizeLeaf) else leaf, region)


class Branch:
    """An If under construction."""

    def __init__(self, predicate: Value) -> None:
        self.region, self._source = state.region, state.source
        self.node = If(predicate, self.region)
        self.arms = self.node.arms
        self._merged: dict[tuple[Value, Value], Value] = {}

    def arm(self, number: int, barrier: bool = False) -> AbstractContextManager[Region]:
        """Arm 0 runs if the predicate holds."""
        return inside(self.arms[number], barrier)

    def _output(self, a: Value, b: Value, shape: Shape = ()) -> Value:
        if a is b and is_outside(a, self.arms[0]):
            return a
        if (a, b) not in self._merged:
            out = self._merged[a, b] = Value(a.dtype, shape, self.region, self.node)
            out.lo, out.hi = min(a.lo, b.lo), max(a.hi, b.hi)
            self.node.merges.append(Merge(a, b, out))
        return self._merged[a, b]

    def _size(self, a: Size, b: Size) -> Size:
        return a if isinstance(a, int) and a == b else self._output(as_index(a), as_index(b))

    def _merge(self, a: Leaf, b: Leaf) -> Leaf | np.ndarray:
        """A tiny tensor comes out as an array of its scalars."""
        shape = tuple(map(self._size, a.shape, b.shape))
        if isinstance(a, SizeLeaf) or isinstance(b, SizeLeaf):
            return SizeLeaf(*shape)
        if not shape or not views.is_tiny(a.dtype, shape):
            return self._output(a, b, shape)
        scalars = []
        for arm, value in zip(self.arms, (a, b)):
            with inside(arm):
                scalars.append(views.items(value))
        return np.frompyfunc(self._output, 2, 1)(*scalars)

    def finish(self, if_true: Sequence[Leaf], if_false: Sequence[Leaf]) -> list[Leaf]:
        merged = list(map(self._merge, if_true, if_false))
        append(self.node, self.region).source = self._source
        return [
            views.pack(item, np.dtype(leaf.dtype)) if isinstance(item, np.ndarray) else item
            for item, leaf in zip(merged, if_true)
        ]

    def finish_with(self, if_true: Value, if_false: Value) -> Value:
        """For a branch with one result."""
        (merged,) = self.finish([if_true], [if_false])
        assert isinstance(merged, Value)
        return merged


class Loop:
    """A While under construction. If `trips` is given, that is how many iterations there are, and no test is needed."""

    def __init__(self, name: str | None = None, trips: Size | None = None, offset: Size = 0) -> None:
        self.region, self._source, self.trips = state.region, state.source, trips
        self.node = While(name, None if trips is None else as_index(trips), as_index(offset), self.region)
        self.test, self.body = self.node.test, self.node.body
        self.index = self.node.index = Value(I64, (), self.test)
        self.index.lo, self.index.hi = 0, _MAX_TRIPS if trips is None else max(as_index(trips).hi - 1, 0)
        self._init: dict[Value, Value] = {}
        self._next: dict[Value, Value] = {}
        self._last: dict[Value, Value] = {}

    def carry(self, init: Value, shape: Shape = ()) -> Value:
        """What the iterations see of a new carry. `shape` may hold sizes that are carries themselves."""
        with inside(self.test):
            is_scalarized = bool(shape) and views.is_tiny(init.dtype, shape)
        if is_scalarized:
            with inside(self.region):
                scalars = views.items(init)
            with inside(self.test):
                return views.pack(np.frompyfunc(self.carry, 1, 1)(scalars), init.dtype)
        param = Value(init.dtype, shape, self.test)
        self._init[param] = init
        return param

    def set_next(self, carry: Value, value: Value) -> None:
        if carry.is_param:
            self._next[carry] = value
        else:
            with inside(self.body):
                self._next.update(zip(views.items(carry).flat, views.items(value).flat))

    def finish(self, predicate: Value | None = None) -> None:
        node = self.node
        node.predicate, node.count = predicate, self._result(self.index)
        node.count.hi += 1
        node.carries = [
            Carry(init, param, self._next[param], self._result(param)) for param, init in self._init.items()
        ]
        append(node, self.region).source = self._source

    def _result(self, param: Value) -> Value:
        out = self._last[param] = Value(param.dtype, tuple(map(self.last_size, param.shape)), self.region, self.node)
        out.lo, out.hi = param.lo, param.hi
        return out

    def last_size(self, size: Size) -> Size:
        if size is self.index and self.trips is not None:
            return self.trips
        return size if isinstance(size, int) else self._last.get(size, size)

    def last(self, carry: Value) -> Value:
        """A carry's value after the loop."""
        if isinstance(carry.node, Pack) and carry.region is self.test:
            return views.pack(np.frompyfunc(self._last.get, 1, 1)(views.items(carry)), carry.dtype)
        return self._last.get(carry, carry)

    def last_leaf(self, leaf: Leaf) -> Leaf:
        return SizeLeaf(self.last_size(leaf.size)) if isinstance(leaf, SizeLeaf) else self.last(leaf)
