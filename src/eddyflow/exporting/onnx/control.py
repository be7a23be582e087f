"""If and Loop nodes over flat lists of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from eddyflow.exporting.onnx.arrays import (
    BOOL,
    I64,
    Array,
    Size,
    add_node,
    as_array,
    as_size,
    constant,
    identity,
    static,
)
from eddyflow.exporting.onnx.graph import Dims, Scope, Unexportable, inside, new_scope
from eddyflow.graph import shapes

_MAX_UNROLLED = 4


def _set_outputs(scope: Scope, values: Sequence[Array]) -> None:
    """Each output must be made by a node of its own graph, and be listed once."""
    with inside(scope):
        for value in values:
            is_free = value.scope is scope and value.node is not None and all(value is not out for out in scope.outputs)
            scope.outputs.append(value if is_free else identity(value))


def declared(value: Array, dims: Dims) -> Array:
    """The value with these sizes on record, which a runtime holds a carry to in every iteration."""
    if value.dims == dims:
        return value
    result = identity(value)
    result.dims = dims
    return result


def _widened(a: Dims, b: Dims) -> Dims:
    if len(a) != len(b):
        raise Unexportable("the rank of one of its results depends on the run")
    return shapes.widen(a, b)


def add_if(predicate: Array, arms: Sequence[Scope], results: Sequence[Sequence[Array]]) -> list[Array]:
    """`arms` and `results` hold those for a true predicate, and then those for a false one."""
    types = [(a.dtype, _widened(a.dims, b.dims)) for a, b in zip(*results, strict=True)]
    for arm, values in zip(arms, results):
        _set_outputs(arm, values)
    return add_node("If", [predicate], types, then_branch=arms[0], else_branch=arms[1])


def choose(predicate: Array, if_true: Callable[[], list[Array]], if_false: Callable[[], list[Array]]) -> list[Array]:
    """The results of one of two functions, neither of whose work is done unless it is chosen."""
    if predicate.const is not None:
        return if_true() if predicate.const else if_false()
    arms, results = [new_scope(), new_scope()], []
    for arm, function in zip(arms, (if_true, if_false)):
        with inside(arm):
            results.append(function())
    return add_if(predicate, arms, results)


class LoopBuilder:
    """Add carries, build within `body`, give each carry its next value, and then `finish`."""

    def __init__(self) -> None:
        self.body = new_scope()
        self.index, self._condition = self._input(I64, ()), self._input(BOOL, ())
        self._starts: list[Array] = []
        self._nexts: dict[int, Array] = {}  # By the id of a carry.
        self._scanned: list[Array] = []

    def _input(self, dtype: np.dtype, dims: Dims) -> Array:
        value = Array(dtype, dims, self.body)
        self.body.inputs.append(value)
        return value

    def carry(self, start: Array, dims: Dims) -> Array:
        """A value that starts as `start`, and has the sizes `dims` in every iteration."""
        _widened(dims, start.dims)
        self._starts.append(start)
        value = self._input(start.dtype, dims)
        value.is_sequence = start.is_sequence
        return value

    def set_next(self, carry: Array, value: Array) -> None:
        _widened(carry.dims, value.dims)
        self._nexts[id(carry)] = value

    def counter(self) -> Array:
        """A carry that ends as the trip count."""
        counter = self.carry(constant(0, I64), ())
        with inside(self.body):
            self.set_next(counter, counter + 1)
        return counter

    def scan(self, value: Array) -> None:
        """Ask for the value in every iteration, stacked. Its shape must not change."""
        self._scanned.append(value)

    def finish(self, count: Size | None, first: Array | None = None, again: Array | None = None) -> Results:
        """Run at most `count` times, if `first` holds and for as long as `again` does."""
        carries = self.body.inputs[2:]
        nexts = [self._nexts[id(carry)] for carry in carries]
        with inside(self.body):
            nexts = [declared(value, carry.dims) for carry, value in zip(carries, nexts)]
        _set_outputs(self.body, [self._condition if again is None else again, *nexts, *self._scanned])
        length = None if count is None or again is not None else static(count)
        types = [(carry.dtype, carry.dims) for carry in carries]
        types += [(value.dtype, (length, *value.dims)) for value in self._scanned]
        limits = [None if count is None else as_array(count, I64), constant(True) if first is None else first]
        outputs = add_node("Loop", [*limits, *self._starts], types, body=self.body)
        for carry, output in zip(carries, outputs):
            output.is_sequence = carry.is_sequence
        return Results(dict(zip(map(id, carries), outputs)), dict(zip(map(id, self._scanned), outputs[len(carries) :])))


class Results:
    """What a finished loop gives."""

    def __init__(self, lasts: dict[int, Array], stacks: dict[int, Array]) -> None:
        self._lasts, self._stacks = lasts, stacks

    def last(self, carry: Array) -> Array:
        return self._lasts[id(carry)]

    def stacked(self, value: Array) -> Array:
        return self._stacks[id(value)]


def repeat(count: Size, step: Callable[..., Sequence[Array]], *starts: Array) -> list[Array]:
    """`values = step(i, *values)` for each i below `count`. The values keep their shapes."""
    values, known = list(starts), static(as_size(count))
    if known is not None and known <= _MAX_UNROLLED:
        for index in range(known):
            values = list(step(index, *values))
        return values
    loop = LoopBuilder()
    carries = [loop.carry(start, start.dims) for start in starts]
    with inside(loop.body):
        for carry, value in zip(carries, step(as_size(loop.index), *carries), strict=True):
            loop.set_next(carry, value)
    results = loop.finish(count)
    return [results.last(carry) for carry in carries]
