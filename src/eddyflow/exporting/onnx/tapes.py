"""Recording a value in each iteration of a Loop: as a scan output if its shape is fixed, or else in a sequence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, Size, add_node, emit
from eddyflow.exporting.onnx.columns import Column, Dense, Fixed, Packed, place_of
from eddyflow.exporting.onnx.control import LoopBuilder, Results
from eddyflow.exporting.onnx.graph import inside
from eddyflow.exporting.onnx.lists import Item, List, leaves_of


@dataclass(frozen=True)
class Recorded:
    """A value on its way out of branches to its tape. `present` says whether they were all taken."""

    item: Item
    present: Array

    @property
    def nested(self) -> List | None:
        return self.item if isinstance(self.item, List) else None

    def as_list(self) -> List:
        """The tape of a branch: one item, or a hole."""
        return List(self.present.reshape([1]), tuple(map(Fixed, leaves_of(self.item))), self.nested)


class Tape:
    """Made outside the loop, once its body is built. `same_shape` promises that the item's shape never changes."""

    def __init__(self, loop: LoopBuilder, recorded: Recorded, same_shape: bool) -> None:
        self._loop, self._recorded = loop, recorded
        self._always = recorded.present.const is not None
        if not self._always:
            loop.scan(recorded.present)
        self._columns = [self._column(leaf, same_shape and self._always) for leaf in leaves_of(recorded.item)]

    def _column(self, leaf: Array, same_shape: bool) -> Callable[[Results], Column]:
        loop = self._loop
        if not loop.body.holds(leaf):
            return lambda _: Fixed(leaf)
        if same_shape or None not in leaf.dims:
            loop.scan(leaf)
            return lambda results: Dense(results.stacked(leaf))
        pieces = loop.carry(_sequence("SequenceConstruct", [xp.zeros([0], leaf.dtype)]), (None,))
        with inside(loop.body):
            loop.set_next(pieces, _sequence("SequenceInsert", [pieces, xp.flat(leaf)]))
            place = place_of(0, leaf.shape)
        loop.scan(place)

        def packed(results: Results) -> Packed:
            places = results.stacked(place)
            starts = xp.cumsum(places[:, 1:2], 0, exclusive=True)
            data = emit("ConcatFromSequence", [results.last(pieces)], leaf.dtype, (None,), axis=0)
            return Packed(data, xp.concatenate([places[:, :2] + starts, places[:, 2:]], 1), leaf.dims)

        return packed

    def as_list(self, results: Results, count: Size) -> List:
        columns, nested = tuple(column(results) for column in self._columns), self._recorded.nested
        if self._always:
            return List.full(count, columns, nested)
        return List(results.stacked(self._recorded.present), columns, nested)


def _sequence(op_type: str, inputs: list[Array]) -> Array:
    (result,) = add_node(op_type, inputs, [(inputs[0].dtype, (None,))])
    result.is_sequence = True
    return result
