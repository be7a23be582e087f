"""A plan's loops and branches as Loop and If."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from eddyflow.exporting.onnx import lists, xp
from eddyflow.exporting.onnx.arrays import I32, I64, Array, as_size, cast, constant
from eddyflow.exporting.onnx.columns import Dense, Fixed
from eddyflow.exporting.onnx.control import LoopBuilder, Results, add_if
from eddyflow.exporting.onnx.graph import Dims, Scope, inside, new_scope
from eddyflow.exporting.onnx.lists import Item, List, assemble, leaves_of
from eddyflow.exporting.onnx.tapes import Recorded, Tape
from eddyflow.graph import Tensor
from eddyflow.ops.core.lists import ListSet, ListSize, ListStack
from eddyflow.plan import Apply, BranchStep, LoopStep, Step

if TYPE_CHECKING:
    from eddyflow.exporting.onnx.converter import Converter


def _in_common_form(value: Item, like: Tensor) -> Item:
    return lists.writable(value, like.element) if isinstance(value, List) else value


def _joined(a: Item, b: Item) -> Item:
    return lists.joined(a, b) if isinstance(a, List) and isinstance(b, List) else b


def convert_branch(converter: Converter, step: BranchStep) -> None:
    predicate = converter.array(step.inputs[0]).reshape(())
    if predicate.const is None:
        results = _both_arms(converter, step, predicate)
    else:
        arm = step.arms[not predicate.const]
        converter.steps(arm.steps)
        results = [converter.value(slot) for slot in arm.results]
    converter.values.update(zip(step.outputs, results))
    for tape in step.tapes:
        recorded = converter.recorded.pop(tape, None)
        converter.values[tape] = List.empty(1) if recorded is None else recorded.as_list()


def _both_arms(converter: Converter, step: BranchStep, predicate: Array) -> list[Item]:
    scopes, outer_records = [new_scope(), new_scope()], converter.recorded
    results, records = [], []
    try:
        for scope, arm in zip(scopes, step.arms):
            converter.recorded = {}
            with inside(scope):
                converter.steps(arm.steps)
                likes = [converter.plan.tensors[slot] for slot in step.outputs]
                results.append([_in_common_form(converter.value(slot), like) for slot, like in zip(arm.results, likes)])
            records.append(converter.recorded)
    finally:
        converter.recorded = outer_records
    sides = [[leaf for value in values for leaf in leaves_of(value)] for values in results]
    for taken, recorded in enumerate(records):
        for leaf in (leaf for each in recorded.values() for leaf in _leaving(each, scopes[taken])):
            sides[taken].append(leaf)
            with inside(scopes[1 - taken]):
                sides[1 - taken].append(xp.zeros([size or 0 for size in leaf.dims], leaf.dtype))
    outputs = add_if(predicate, scopes, sides) if sides[0] else []
    merged = [assemble(_joined(a, b), outputs) for a, b in zip(*results)]
    for scope, recorded in zip(scopes, records):
        for tape, each in recorded.items():
            present = outputs.pop(0)
            leaves = [outputs.pop(0) if scope.holds(leaf) else leaf for leaf in leaves_of(each.item)]
            converter.recorded[tape] = Recorded(assemble(each.item, leaves), present)
    return merged


def _leaving(recorded: Recorded, arm: Scope) -> list[Array]:
    """The tensors that an If must give for a record in one of its arms."""
    return [recorded.present, *(leaf for leaf in leaves_of(recorded.item) if arm.holds(leaf))]


def convert_loop(converter: Converter, step: LoopStep) -> None:
    """The loop has been rotated: its test is a carry."""
    outer_records, converter.recorded = converter.recorded, {}
    try:
        _LoopConverter(converter, step).convert()
    finally:
        converter.recorded = outer_records


class _LoopConverter:
    def __init__(self, converter: Converter, step: LoopStep) -> None:
        self.converter, self.step, self.loop = converter, step, LoopBuilder()
        self.starts = dict(zip(step.params, map(converter.value, step.inputs)))
        self.results = dict(zip(step.params, step.body.results))
        self.outputs = dict(zip(step.params, step.outputs))
        self.writes = {param: write for param in step.params if (write := self._only_write(param)) is not None}
        self.carries: dict[int, Item] = {}

    def _only_write(self, param: int) -> Step | None:
        """The step that fills a new TensorArray, if the loop does nothing else with it. It becomes a scan output."""
        converter, start = self.converter, self.starts[param]
        users = converter.users[param]
        if not isinstance(start, List) or start.columns or len(users) != 1 or converter.result_counts[param]:
            return None
        (write,), result = users, self.results[param]
        is_write = isinstance(write, Apply) and type(write.op.definition) is ListSet and write.outputs == (result,)
        is_only_passed_on = not converter.users[result] and converter.result_counts[result] == 1
        return write if is_write and is_only_passed_on and write in self.step.body.steps else None

    def _is_used(self, slot: int, as_results: int = 0) -> bool:
        return bool(self.converter.users[slot]) or self.converter.result_counts[slot] > as_results

    def _is_only_stacked(self, slot: int) -> bool:
        converter = self.converter
        return not converter.result_counts[slot] and all(
            isinstance(user.op.definition, (ListStack, ListSize)) for user in converter.users[slot]
        )

    def _carry(self, param: int) -> Item:
        like = self.converter.plan.tensors[param]
        start = _in_common_form(self.starts[param], like)
        if isinstance(start, Array):
            return self.loop.carry(start, _carried_dims(like, start))
        leaves = [self.loop.carry(leaf, (None, *leaf.dims[1:])) for leaf in leaves_of(start)]
        return assemble(lists.with_open_sizes(start, like.element), leaves)

    def _body(self) -> Array | None:
        """Returns the predicate for the next iteration."""
        converter, step = self.converter, self.step
        converter.values.update({**self.starts, **self.carries, step.index: cast(self.loop.index, I32)})
        converter.steps([inner for inner in step.body.steps if inner not in self.writes.values()])
        for param, carry in self.carries.items():
            following = _in_common_form(converter.value(self.results[param]), converter.plan.tensors[param])
            for leaf, value in zip(leaves_of(carry), leaves_of(following), strict=True):
                self.loop.set_next(leaf, value)
            self.carries[param] = assemble(_joined(carry, following), leaves_of(carry))
        (predicate,) = step.test.results
        return converter.array(self.results.get(predicate, predicate)).reshape(())

    def convert(self) -> None:
        converter, step, loop = self.converter, self.step, self.loop
        (predicate,) = step.test.results
        converter.values.update(self.starts)
        first = converter.array(predicate).reshape(())
        changing = [param for param in step.params if self.results[param] != param and param not in self.writes]
        if (
            predicate in changing
            and not self._is_used(predicate, as_results=1)
            and not self._is_used(self.outputs[predicate])
        ):
            changing.remove(predicate)  # The Loop carries it by itself.
        self.carries = {param: self._carry(param) for param in changing}
        with inside(loop.body):
            again = self._body()
        is_counted = bool(step.tapes or self.writes) or self._is_used(step.count)
        counter = loop.counter() if is_counted else None
        tapes = {slot: Tape(loop, each, self._is_only_stacked(slot)) for slot, each in converter.recorded.items()}
        written = {param: self._written(param, write) for param, write in self.writes.items()}
        results = loop.finish(None, first, again)
        count = 0 if counter is None else as_size(results.last(counter))
        converter.values[step.count] = xp.asarray(count, I32)
        for slot in step.tapes:
            converter.values[slot] = tapes[slot].as_list(results, count) if slot in tapes else List.empty(count)
        for param, output in self.outputs.items():
            converter.values[output] = self.starts[param]
            if param in self.carries:
                carry = self.carries[param]
                converter.values[output] = assemble(carry, [results.last(leaf) for leaf in leaves_of(carry)])
            elif param in written:
                converter.values[output] = self._filled(param, *written[param], results, count)

    def _written(self, param: int, write: Step) -> tuple[Array, Tape]:
        index, item = self.converter.array(write.inputs[1]), self.converter.value(write.inputs[2])
        self.loop.scan(index)
        return index, Tape(self.loop, Recorded(item, constant(True)), self._is_only_stacked(self.outputs[param]))

    def _filled(self, param: int, index: Array, tape: Tape, results: Results, count: Array | int) -> List:
        indices, items, start = results.stacked(index), tape.as_list(results, count), self.starts[param]
        assert isinstance(start, List)
        size = as_size(xp.max(xp.concatenate([cast(indices, I64) + 1, xp.stack([xp.asarray(start.size, I64)])])))
        columns = [each if isinstance(each, Fixed) else each.scattered(indices, size) for each in items.columns]
        present = Dense(items.present).scattered(indices, size).rows
        return replace(items, present=present, columns=tuple(columns), is_full=False)


def _carried_dims(param: Tensor, start: Array) -> Dims:
    if param.dims is None:
        return (None,) * start.ndim
    return (*param.dims, 2) if param.dtype.is_complex else param.dims
