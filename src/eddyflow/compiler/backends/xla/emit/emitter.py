"""A program's control flow and effects, as a pure function.

Everything that nodes change is the *state*, which loops and branches pass on beside their own values: variables, marks,
and the status (see `status.py`). After a failure the program goes on with meaningless values, which is safe since XLA
clamps every index. It then writes no variable, and leaves every loop that might not end.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.capacities import Capacities
from eddyflow.compiler.backends.xla.emit import padding, small_loops, status, tensors
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.backends.xla.emit.status import Site, Sized
from eddyflow.compiler.backends.xla.nodes import Unsupported, words_failure
from eddyflow.compiler.ir import nodes
from eddyflow.compiler.ir.high_level import HighLevel
from eddyflow.compiler.ir.nodes import Construct, HostCall, If, Node, Program, Region, While
from eddyflow.compiler.ir.values import Value, dynamic_sizes

_MAX_UNWATCHED_TRIPS = 2**20  # A counted loop up to this long runs to its end, whatever happens.
_MAX_SPECULATED = 2**12  # Elements. Both arms of a branch with less work run, which spares a GPU a wait for the host.
_STATUS = "status"


class _IsSet(NamedTuple):
    """The key in the state of whether a variable has a value. That of the value is the variable's number."""

    cell: int


class Results(NamedTuple):
    """What a program gives. `evidence` is what each assertion shows if it failed."""

    outputs: list[Sized]
    variables: dict[int, Array]
    now_set: dict[int, Array]
    evidence: list[list[Sized]]
    status: Array | None


class Emitter:
    """Traces a program once.

    A loop that might not end stops after `fuel` iterations, if that is given, and asks for the run to be tried again.
    With no `platform`, the function is for a user to transform. No arm that is not taken then runs, since its gradient
    may be NaN.
    """

    def __init__(self, program: Program, capacities: Capacities, fuel: Array | None, platform: str | None) -> None:
        self.program, self.capacities, self.fuel, self.platform = program, capacities, fuel, platform
        self.arrays = tensors.Arrays(capacities)
        self.sites: list[Site] = []
        self.assertions = [node for node in program.all_of(HostCall) if words_failure(node)]
        self._state: dict[Hashable, object] = {}
        self._loops: list[tuple[str, Array]] = []  # The names and iterations of those around the current node.
        self._checked: set[Value] = set()  # The sizes that are known to be within their capacities here.
        self._written: set[int] = set()  # The variables that may have been written by now.
        self._undone: set[int] = set()  # Those that may be written before a request to try again.
        self._handlers: dict[type, Callable[..., None]] = {
            nodes.Check: self._check,
            nodes.Empty: self._empty,
            nodes.Mark: self._mark,
            nodes.ReadVariable: self._read,
            nodes.IsInitialized: self._is_initialized,
            nodes.WriteVariable: self._write,
            HostCall: self._assertion,
            If: self._branch,
            While: self._loop,
        }

    def run(self, given: Mapping[Value, Array], variables: Mapping[int, Array | None]) -> Results:
        """`given` has the params, and any constants that are passed in. `variables` has those that are set."""
        self.arrays.update(given)
        self._state = {_STATUS: status.initial(self.program)}
        self._state.update(variables.items())
        unset = {}
        for node in self.program.all_nodes():
            if isinstance(node, (nodes.ReadVariable, nodes.WriteVariable)) and node.cell not in variables:
                unset[node.cell] = node.out if isinstance(node, nodes.ReadVariable) else node.value
        for cell, like in unset.items():
            self._state.update({cell: self.arrays.zeros(like), _IsSet(cell): np.asarray(False)})
        for node in self.assertions:
            self._state[node] = [
                (self.arrays.zeros(operand), [np.zeros((), np.int64) for _ in dynamic_sizes(operand.shape)])
                for operand in node.operands
            ]
        before = {key: self._array(key) for key in self._state}
        self._region(self.program)
        for key in [*self._undone, *(_IsSet(cell) for cell in self._undone if cell in unset)]:
            self._state[key] = jnp.where(self._array(_STATUS)[0] < 0, before[key], self._array(key))
        return Results(
            list(map(self._with_sizes, self.program.outputs)),
            {cell: self._array(cell) for cell in self._written},
            {cell: self._array(_IsSet(cell)) for cell in self._written if cell in unset},
            [self._state[node] for node in self.assertions],  # type: ignore[misc]
            self._array(_STATUS) if self.sites else None,
        )

    def _array(self, key: Hashable) -> Array:
        return self._state[key]  # type: ignore[return-value]

    def _with_sizes(self, value: Value) -> Sized:
        return self.arrays[value], [self.arrays[size] for size in dynamic_sizes(value.shape)]

    def _region(self, region: Region) -> None:
        for node in region.nodes:
            for size in self._doubtful_sizes(node):
                if size not in self._checked:
                    self._checked.add(size)
                    self._fail_if(self.arrays[size] > self.capacities.of(size), node, [self.arrays[size]], size)
            self._handlers.get(type(node), self._compute)(node)

    def _doubtful_sizes(self, node: Node) -> list[Value]:
        """A construct's sizes were checked where its sources were made."""
        outs = () if isinstance(node, Construct) else node.outs
        return [size for out in outs for size in dynamic_sizes(out.shape) if self.capacities.may_overflow(size)]

    def _compute(self, node: Node) -> None:
        results = tensors.compute(node, self.arrays)
        for out, array in zip(node.outs, results if isinstance(results, Sequence) else [results], strict=True):
            self.arrays[out] = padding.fitted(array, self.capacities.shape(out))

    # Effects

    def _fail_if(self, fails: Array, node: Node, shown: Sequence[Array] = (), size: Value | None = None) -> Array:
        """Returns whether this is the run's first failure."""
        site = Site(node, tuple(name for name, _ in self._loops), size)
        self.sites.append(site)
        if site.is_retried:
            self._undone |= self._written
        clear = status.is_clear(self._array(_STATUS))
        is_first = fails if clear is None else fails & clear
        number = -len(self.sites) if site.is_retried else len(self.sites)
        positions = [position for _, position in self._loops]
        self._state[_STATUS] = status.recorded(self._array(_STATUS), is_first, number, shown, positions)
        return is_first

    def _check(self, node: nodes.Check) -> None:
        holds = self.arrays[node.condition]
        if not (isinstance(holds, np.ndarray) and holds):
            self._fail_if(~holds, node, [self.arrays[value] for value in node.shown])

    def _assertion(self, node: HostCall) -> None:
        if not words_failure(node):
            raise Unsupported(node, node.why)
        is_first = self._fail_if(np.asarray(True), node)
        shown = list(map(self._with_sizes, node.operands))
        self._state[node] = jax.tree.map(partial(jnp.where, is_first), shown, self._state[node])

    def _empty(self, node: nodes.Empty) -> None:
        self._compute(node)
        if node.zeroed:
            self._state[node.out] = self.arrays[node.out]

    def _mark(self, node: nodes.Mark) -> None:
        if node.marks not in self._state:
            raise Unsupported(node, "the marks of a TensorArray pass through a loop or branch")
        marks = jnp.asarray(self._array(node.marks))
        if not marks.size:
            self.arrays[node.out] = np.asarray(False)
            return
        self.arrays[node.out] = lax.dynamic_index_in_dim(marks, self.arrays[node.index], keepdims=False) != 0
        self._state[node.marks] = lax.dynamic_update_index_in_dim(marks, np.uint8(1), self.arrays[node.index], 0)

    def _read(self, node: nodes.ReadVariable) -> None:
        self.arrays[node.out] = self._array(node.cell)

    def _is_initialized(self, node: nodes.IsInitialized) -> None:
        known = np.asarray(node.cell in self._state)
        self.arrays[node.out] = self._array(_IsSet(node.cell)) if _IsSet(node.cell) in self._state else known

    def _write(self, node: nodes.WriteVariable) -> None:
        old, clear, source = self._array(node.cell), status.is_clear(self._array(_STATUS)), node.value.node
        if clear is None:
            new = self.arrays[node.value]
        elif isinstance(source, nodes.Update) and source.region is node.region and self.arrays[source.base] is old:
            # Choosing between two whole tables would undo the point of updating a few rows in place.
            new = self.arrays[node.value] = tensors.update(source, self.arrays, clear)
        else:
            new = lax.select(clear, self.arrays[node.value], old)
        self._state[node.cell] = new
        self._written.add(node.cell)
        if (key := _IsSet(node.cell)) in self._state:
            self._state[key] = np.asarray(True) if clear is None else self._array(key) | clear

    # Control flow

    def _changed_by(self, inner: Sequence[Node]) -> list[Hashable]:
        """The keys of the state that these nodes may change."""
        keys: list[Hashable] = []
        for node in inner:
            if isinstance(node, nodes.WriteVariable):
                keys += [node.cell, _IsSet(node.cell)]
            elif isinstance(node, nodes.Mark):
                keys.append(node.marks)
            elif isinstance(node, HostCall):
                keys += [node, _STATUS]
            if isinstance(node, nodes.Check) or self._is_fuelled(node) or self._doubtful_sizes(node):
                keys.append(_STATUS)
        return [key for key in dict.fromkeys(keys) if key in self._state]

    def _is_fuelled(self, node: Node) -> bool:
        if self.fuel is None or not isinstance(node, While):
            return False
        return node.trips is None or node.trips.hi > _MAX_UNWATCHED_TRIPS

    @contextmanager
    def _scope(self, keys: Sequence[Hashable] = (), values: Sequence[object] = ()) -> Iterator[None]:
        """For tracing a region, whose state starts with these changes."""
        outer = self._state, self._checked, self._loops
        self._state, self._checked = {**self._state, **dict(zip(keys, values))}, set(self._checked)
        try:
            yield
        finally:
            self._state, self._checked, self._loops = outer

    def _branch(self, node: If) -> None:
        keys = self._changed_by(node.inner_nodes())

        def trace(arm: Region, state: Sequence[object]) -> tuple[list[Array], list[object]]:
            with self._scope(keys, state):
                self._region(arm)
                results = [self.arrays.shaped(value, merge.result) for value, merge in zip(arm.results, node.merges)]
                return results, [self._state[key] for key in keys]

        predicate, before = self.arrays[node.predicate], [self._state[key] for key in keys]
        if self.platform is not None and self._is_cheap(node, before):
            results, after = jax.tree.map(partial(_either, predicate), *(trace(arm, before) for arm in node.arms))
        else:
            results, after = lax.cond(predicate, *(partial(trace, arm) for arm in node.arms), before)
        self.arrays.update(zip(node.outs, results))
        self._state.update(zip(keys, after))

    def _is_cheap(self, node: If, state: Sequence[object]) -> bool:
        inner = node.inner_nodes()
        if any(isinstance(each, (While, HighLevel)) for each in inner):
            return False
        made = [out for each in inner if not isinstance(each, nodes.View) for out in each.outs]
        # A result that each arm only picks, as a list's item or else zeros, costs no more to choose between.
        passed = [
            merge.result
            for merge in node.merges
            if not all(isinstance(source.value.node, nodes.View) for source in merge.sources)
        ]
        work = sum(math.prod(self.capacities.shape(value)) for value in made + passed)
        return work + sum(leaf.size for leaf in jax.tree.leaves(state)) <= _MAX_SPECULATED

    def _loop(self, node: While) -> None:
        keys = self._changed_by(node.inner_nodes())
        self._written.update(key for key in keys if isinstance(key, int))

        def enter(index: Array, carries: Sequence[Array]) -> None:
            self.arrays.update(zip(node.params, [index, *carries]))
            if node.name is not None:
                self._loops = [*self._loops, (node.name, index + self.arrays[node.offset])]
            self._region(node.test)

        def iterate(index: Array, carried: _Carried) -> _Carried:
            with self._scope(keys, carried.state):
                enter(index, carried.values)
                self._region(node.body)
                following = [self.arrays.shaped(carry.next, carry.param) for carry in node.carries]
                return _Carried(following, [self._state[key] for key in keys])

        def goes_on(index: Array, carried: _Carried) -> Array:
            """The test's effects are dropped here. They happen when the body, or the end, repeats it."""
            with self._scope(keys, carried.state):
                if node.predicate is None:
                    assert node.trips is not None
                    conditions = [index < self.arrays[node.trips]]
                else:
                    enter(index, carried.values)
                    conditions = [jnp.asarray(self.arrays[node.predicate])]
                if (clear := status.is_clear(self._array(_STATUS))) is not None:
                    conditions.append(clear)
            if self.fuel is not None and self._is_fuelled(node):
                conditions.append(index < self.fuel)
            return jnp.all(jnp.stack(conditions)) if len(conditions) > 1 else conditions[0]

        starts = [self.arrays.shaped(carry.init, carry.param) for carry in node.carries]
        first, trips = _Carried(starts, [self._state[key] for key in keys]), node.known_trips

        def run() -> tuple[Array, _Carried]:
            if trips is not None and trips <= _MAX_UNWATCHED_TRIPS:
                # With a plain count a GPU need not wait for the host in each iteration, and JAX can differentiate.
                return np.asarray(trips, np.int64), lax.fori_loop(np.int64(0), np.int64(trips), iterate, first)
            start: tuple[Array, _Carried] = np.zeros((), np.int64), first
            return lax.while_loop(lambda pair: goes_on(*pair), lambda pair: (pair[0] + 1, iterate(*pair)), start)

        around = [region.owner for region in node.region.chain() if isinstance(region.owner, While)]
        if self.platform == "cpu" and small_loops.is_small(node) and not any(map(small_loops.is_small, around)):
            count, carried = small_loops.as_one_kernel(run)
        else:
            count, carried = run()
        self._state.update(zip(keys, carried.state))
        if self.fuel is not None and self._is_fuelled(node):
            self._fail_if(count >= self.fuel, node)
        if node.trips is None and self._changed_by(list(node.test.all_nodes())):
            outer = self._loops, set(self._checked)
            enter(count, carried.values)
            self._loops, self._checked = outer
        self.arrays[node.count] = count
        for carry, array in zip(node.carries, carried.values):
            self.arrays[carry.result] = padding.fitted(array, self.capacities.shape(carry.result))


class _Carried(NamedTuple):
    values: list[Array]
    state: list[object]


def _either(predicate: Array, if_true: Array, if_false: Array) -> Array:
    return if_true if if_true is if_false else lax.select(predicate, if_true, if_false)
