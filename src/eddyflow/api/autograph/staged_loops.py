"""Building the While for a Python loop: its variables become carries, whose types and shapes must settle."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from eddyflow.api.autograph import values
from eddyflow.api.autograph.branches import GetState, SetState, label
from eddyflow.api.autograph.values import GrowingList, Undefined, UndefinedReturnValue
from eddyflow.api.control_flow.structures import DTypeMismatch, as_leaf, components, is_same_kind, own_output, rebuilt
from eddyflow.graph import (
    Branch,
    Composite,
    Dims,
    DType,
    Element,
    Loop,
    Tensor,
    dtypes,
    get_default_graph,
    nest,
    shapes,
)
from eddyflow.graph.function import attempt
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.core.basic import SameValue
from eddyflow.ops.core.control import LoopBuilder

# Given the iteration number, builds the condition. Returns it, and a function that builds the body.
Step = Callable[[Tensor], tuple[Tensor, Callable[[], None]]]
Place = tuple[int, int]  # A variable's position in the state, and a leaf's position in its value.


@dataclass
class LoopOptions:
    maximum_iterations: Any = None
    back_prop: bool = True
    any_shape: list[Any] = field(default_factory=list)  # Carries whose rank may change.


class _Open(threading.local):
    loops: tuple[LoopOptions, ...] = ()


open_loops = _Open()


@contextmanager
def loop_body() -> Iterator[LoopOptions]:
    """Where `set_loop_options` leaves what it is given."""
    outer = open_loops.loops
    open_loops.loops = (*outer, LoopOptions())
    try:
        yield open_loops.loops[-1]
    finally:
        open_loops.loops = outer


class _TraceAgain(Exception):
    """More has been learnt about the carries."""


@dataclass
class _Carried:
    """One leaf of the state: before the loop, and at the start and the end of an iteration."""

    original: Any
    param: Any
    result: Any = None


class StagedLoop:
    """The body is called once if its variables keep their types and shapes, and otherwise until they settle."""

    def __init__(self, step: Step, get_state: GetState, set_state: SetState, names: Sequence[str]) -> None:
        self.graph, self.step, self.names = get_default_graph(), step, names
        self.get_state, self.set_state = get_state, set_state
        self.before = get_state()
        self.dtypes: dict[Place, DType] = {}  # For Python numbers, where the default will not do.
        self.dims: dict[tuple[Place, int], Dims] = {}  # For the tensors of each leaf.
        self.spread: dict[Place, tuple[int | None, ...]] = {}  # For numbers that become arrays, as a sum of rows does.
        self.elements: dict[int, Element] = {}  # For the lists that grow.
        self._changed_in_place: set[int] = set()

    def build(self) -> None:
        """Add the While to the graph, and give the variables its results."""
        while True:
            with attempt(self.graph) as undo:
                try:
                    after = self._trace()
                    break
                except _TraceAgain:
                    undo()
                    continue
                except (TypeError, ValueError) as error:
                    failure = error
                    undo()
            if not self._find_types():
                self.set_state(self.before)
                raise failure
        for k, value in enumerate(after):
            if k in self._changed_in_place:
                after[k] = values.written_back(self.before[k], value)
        self.set_state(after)

    def _find_types(self) -> bool:
        """After a failure, see what types the variables that start as numbers would take in Python."""
        plain = [
            (k, position)
            for k, value in enumerate(self.before)
            for position, leaf in enumerate(nest.flatten(value))
            if type(leaf) in (int, float) and k not in self.elements
        ]
        trials = [plain, *([place] for place in plain if len(plain) > 1)] if plain else []
        for kept in trials:
            with attempt(self.graph) as undo:
                try:
                    builder, _, _ = self._start(kept)
                    self._iterate(builder)
                    has_learnt = self._learn_from_numbers(kept)
                except (TypeError, ValueError, ArithmeticError, LookupError):
                    has_learnt = False
                undo()
            if has_learnt:
                return True
        return False

    def _learn_from_numbers(self, places: Collection[Place]) -> bool:
        state = self.get_state()
        return any(
            [
                self._learn((k, position), convert(new))
                for k, position in places
                for new in nest.flatten(state[k])[position : position + 1]
                if values.can_be_tensor(new) and not isinstance(new, Composite)
            ]
        )

    def _learn(self, place: Place, new: Tensor) -> bool:
        """Let a variable that starts as a number start with the type and rank that it takes. False if it does."""
        start = nest.flatten(self.before[place[0]])[place[1]]
        is_retyped = place not in self.dtypes and _would_retype(start, new.dtype.base_dtype)
        if is_retyped:
            self.dtypes[place] = new.dtype.base_dtype
        if type(start) in (int, float) and new.dims and place not in self.spread:
            self.spread[place] = self.dims[place, 0] = new.dims
            return True
        return is_retyped

    def _start(self, kept: Collection[Place] = ()) -> tuple[LoopBuilder, list[Any], dict[Place, _Carried]]:
        """Make the carries, and put them in the variables. The numbers at the places in `kept` stay as they are."""
        builder = LoopBuilder(self.graph, self.graph.unique_name("while"))
        given, carried = [], {}
        with self.graph.name_scope(builder.loop.name + "/"):
            for k, value in enumerate(map(values.private_copy, self.before)):
                if k in self.elements:
                    value = value if isinstance(value, GrowingList) else GrowingList(self.elements[k], value)
                    value.allow(self.elements[k].dims)
                leaves = nest.flatten(value)
                for position, leaf in enumerate(leaves):
                    if values.can_be_tensor(leaf) and (k, position) not in kept:
                        leaves[position] = self._carry(builder, (k, position), leaf)
                        carried[k, position] = _Carried(leaf, values.private_copy(leaves[position]))
                given.append(nest.pack_sequence_as(value, leaves))
        self.set_state(given)
        return builder, given, carried

    def _carry(self, builder: LoopBuilder, place: Place, leaf: Any) -> Any:
        start = values.as_type(leaf, self.dtypes[place]) if place in self.dtypes else as_leaf(leaf)
        if place in self.spread:
            start = raw.Fill([1 if size is None else size for size in self.spread[place]], start)
        parts = enumerate(components([start]))
        params = [builder.carry(part, self.dims.setdefault((place, n), part.dims)) for n, part in parts]
        return rebuilt([start], params)[0]

    def _iterate(self, builder: LoopBuilder) -> tuple[Tensor, LoopOptions]:
        with builder.test():
            predicate, body = self.step(builder.index)
        with builder.body(), loop_body() as options:
            body()
        builder.loop.back_prop = options.back_prop
        if options.maximum_iterations is not None:
            with builder.test():
                predicate = raw.LogicalAnd(builder.index < cast(options.maximum_iterations, dtypes.int32), predicate)
        return predicate, options

    def _trace(self) -> list[Any]:
        builder, given, carried = self._start()
        # Taken now, since the body may change a list in place.
        structures = [values.private_copy(value) for value in given]
        predicate, options = self._iterate(builder)
        found = [values.unwrapped(value) for value in self.get_state()]
        self._changed_in_place = {k for k, v in enumerate(found) if v is given[k] and type(v) in (list, GrowingList)}
        known = dict(self.dtypes), dict(self.dims), dict(self.elements)
        with self.graph.name_scope(builder.loop.name + "/"):
            with builder.body():
                for k, (old, new) in enumerate(zip(structures, found)):
                    self._take_results(k, old, new, carried, options)
            if known != (self.dtypes, self.dims, self.elements):
                raise _TraceAgain
            for k, (old, new) in enumerate(zip(structures, found)):
                if isinstance(old, UndefinedReturnValue):
                    structures[k] = new
                    carried.update(_carry_return_value(builder, k, new))
            outputs = iter(builder.finish(predicate, components([each.result for each in carried.values()])))
            final = {place: self._final(place, each, outputs) for place, each in carried.items()}
        after = []
        for k, (old, new) in enumerate(zip(structures, found)):
            leaves = [final.get((k, position), leaf) for position, leaf in enumerate(nest.flatten(old))]
            is_new = isinstance(old, Undefined) and new is not old
            after.append(self._assigned_only_inside(k) if is_new else nest.pack_sequence_as(old, leaves))
        return after

    def _final(self, place: Place, carried: _Carried, outputs: Iterator[Tensor]) -> Any:
        parts = [next(outputs) for _ in components([carried.result])]
        if carried.result is carried.param and not values.is_tensor(carried.original):
            return carried.original  # It stays a Python value, since the body did not change it.
        parts = [own_output(part, "Exit") for part in parts]
        for n, part in enumerate(parts):
            part.dims = self.dims.get((place, n), part.dims)  # Whatever set_shape said in the body.
        (value,) = rebuilt([carried.result], parts)
        if values.is_untyped(carried.original) and values.is_untyped(carried.result):
            values.mark_untyped(value)
        return value

    def _assigned_only_inside(self, k: int) -> Undefined:
        name = self.names[k]
        undefined = Undefined(name, f"'{name}' is assigned only in a loop on tensors. Give it a value before the loop.")
        if not name.isidentifier():  # Reading an attribute or item cannot be checked later.
            undefined.fail()
        return undefined

    def _take_results(self, k: int, old: Any, new: Any, carried: dict[Place, _Carried], options: LoopOptions) -> None:
        """Match the value that variable `k` has after an iteration with the one that it had before."""
        what = label(self.names[k])
        if isinstance(old, (Undefined, UndefinedReturnValue)):
            return
        if isinstance(new, Undefined):
            new.fail()
        if isinstance(new, GrowingList) and type(old) in (list, GrowingList):
            if type(old) is list or new.flow.element != old.flow.element:
                self.elements[k] = new.flow.element
        elif type(old) is type(new) is list and len(new) > len(old):
            self.elements[k] = values.element_for(what, new[len(old) :])
        if type(old) is list and k in self.elements:
            self.spread = {place: dims for place, dims in self.spread.items() if place[0] != k}
            self.dims = {key: dims for key, dims in self.dims.items() if key[0][0] != k}
            self.dtypes = {place: dtype for place, dtype in self.dtypes.items() if place[0] != k}
            return
        if not nest.is_same_structure(old, new):
            raise ValueError(f"In a loop on tensors, {what} must keep its structure, but {old!r} becomes {new!r}")
        for position, (leaf, result) in enumerate(zip(nest.flatten(old), nest.flatten(new))):
            if (k, position) in carried and values.can_be_tensor(result):
                self._take_result((k, position), carried[k, position], result, options)
            elif result is not leaf:
                raise ValueError(
                    f"In a loop on tensors, {what} must be a tensor both before and after an iteration, or else "
                    f"stay the same, but {leaf!r} becomes {result!r}"
                )

    def _take_result(self, place: Place, carried: _Carried, new: Any, options: LoopOptions) -> None:
        what, param = label(self.names[place[0]]), carried.param
        carried.result = new if isinstance(param, Composite) else values.as_type(new, param.dtype)
        if isinstance(carried.result, Tensor) and place[0] not in self.elements and self._learn(place, carried.result):
            return
        if place in self.spread and not _is_only_broadcast(param):
            raise ValueError(
                f"In a loop on tensors, {what} starts as a number, and becomes {new}. Start it with that shape."
            )
        if not is_same_kind(param, carried.result):
            raise DTypeMismatch(f"In a loop on tensors, {what} must keep its type, but {param} becomes {new}")
        for n, part in enumerate(components([carried.result])):
            dims = self.dims[place, n]
            is_free = any(param is each for each in options.any_shape)
            if dims is not None and part.dims is not None and len(dims) != len(part.dims) and not is_free:
                raise ValueError(
                    f"In a loop on tensors, {what} must keep its rank, but its shape {shapes.show(dims)} becomes "
                    f"{part.shape} (at {part.op.where}). Start it from zeros of that shape."
                )
            self.dims[place, n] = shapes.widen(dims, part.dims)


def _would_retype(start: Any, dtype: DType) -> bool:
    """Whether a variable that starts as this value can be given `dtype` in place of its default type."""
    if not values.is_untyped(start) or isinstance(start, bool):
        return False
    default = convert(start).dtype
    return dtype is not default and dtype.kind in {"i": "iufc", "f": "fc", "c": "c"}[default.kind]


def _is_only_broadcast(param: Tensor) -> bool:
    """Whether a carry is only ever combined, elementwise, with tensors of its own shape, as a scalar would be."""
    loop: Any = param.op.block.owner
    branches = [op for block in loop.blocks for op in block.all_ops() if isinstance(op.construct, Branch)]
    same = [param]  # The tensors that may hold its value.
    for tensor in same:
        for op in branches:
            for arm in op.construct.blocks:
                same += [output for output, result in zip(op.outputs, arm.results) if result is tensor]
        for op in tensor.consumers():
            if isinstance(op.construct, Loop):
                places = [k for k, start in enumerate(op.inputs) if start is tensor]
                same += [each for k in places for each in (op.construct.params[k], op.outputs[k])]
            elif isinstance(op.definition, SameValue):
                same += op.outputs
            elif not op.definition.elementwise or not any(
                other not in same and other.dims == param.dims for other in op.inputs
            ):
                return False
    return True


def _carry_return_value(builder: LoopBuilder, k: int, value: Any) -> dict[Place, _Carried]:
    """The loop ends when this is set, so the body never reads it and it may start as anything."""
    carried = {}
    for position, leaf in enumerate(nest.flatten(value)):
        if values.can_be_tensor(leaf):
            with builder.body():
                result = as_leaf(leaf)
            params = [builder.carry(values.filler(part)) for part in components([result])]
            carried[k, position] = _Carried(leaf, params, result)
    return carried
