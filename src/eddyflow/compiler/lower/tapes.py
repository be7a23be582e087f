"""Recording a value in each iteration of a loop, storing only what changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_size, constant, inside, placed, state
from eddyflow.compiler.ir.control_flow import Extent, Leaf, Loop, is_outside
from eddyflow.compiler.ir.nodes import REF, Region, Value, static_count
from eddyflow.compiler.lower import flatten, tensor_lists
from eddyflow.compiler.lower.flatten import FIXED, ROWS, Parts, Table, TableLayout

# A larger tensor that only some iterations have keeps a buffer of its own, so that the others cost nothing.
_MAX_CONDITIONAL_ROW = 256


@dataclass
class Recorded:
    """A value on its way out of branches to its tape. `present` says whether they were all taken."""

    layout: Any
    leaves: list[Leaf]
    present: Value


def record(value: Any) -> Recorded:
    layout = flatten.layout_of(value)
    if isinstance(value, Value) and value.op == "pack" and value.dtype.kind == "i":
        if any(item.region is not value.region for item in value.node.args):
            layout = Parts(value.dtype, value.shape)
    return Recorded(layout, flatten.leaves_of(value, layout), constant(True))


def _is_small(leaf: Value) -> bool:
    return (count := static_count(leaf.shape)) is not None and count <= _MAX_CONDITIONAL_ROW


def stand_in(leaf: Leaf, arm: Region) -> Leaf:
    """What the other arm gives in place of a leaf that was recorded in `arm`."""
    if is_outside(leaf, arm):
        return leaf
    shape = tuple(size if is_outside(size, arm) else 0 for size in leaf.shape)
    if isinstance(leaf, Extent):
        return Extent(*shape)
    return views.zeros(leaf.dtype, shape) if _is_small(leaf) else placed("absent", [], [(leaf.dtype, shape)]).out


def single(recorded: Recorded) -> Table:
    """The tape of a branch: one item, or a hole."""
    flags = views.reshape(recorded.present, (1,))
    layout = TableLayout(True, recorded.layout, (FIXED,) * len(recorded.leaves), True)
    return Table(layout, 1, 1, tuple(flatten.Column(FIXED, leaf) for leaf in recorded.leaves), flags)


class Tape:
    """Adds carries to a loop whose body is complete."""

    def __init__(self, loop: Loop, recorded: Recorded) -> None:
        self.loop, self.recorded = loop, recorded
        self.always = recorded.present.const is not None
        self.kinds = tuple(map(self._kind, recorded.leaves))
        with inside(loop.body):
            # A hole's row must be zeros, even if its value was computed outside the branch.
            leaves = [
                maps.select(recorded.present, leaf, 0) if kind == ROWS and leaf.dtype != REF else leaf
                for kind, leaf in zip(self.kinds, recorded.leaves)
            ]
            cells = [cell for kind, leaf in zip(self.kinds, leaves) for cell in tensor_lists.column_cells(kind, leaf)]
        self.carries = [self._column(cell) for cell in cells + [recorded.present] * (not self.always)]

    def _kind(self, leaf: Leaf) -> Any:
        if is_outside(leaf, self.loop.test):
            return FIXED
        sizes = tuple(FIXED if is_outside(size, self.loop.test) else ROWS for size in leaf.shape)
        if isinstance(leaf, Extent) or ROWS in sizes or (leaf.dtype == REF and leaf.shape):
            return sizes
        return ROWS if self.always or _is_small(leaf) else sizes

    def _column(self, cell: Value) -> Value:
        loop, key = self.loop, ("tape", cell)
        if key not in loop.body.known:
            shape = (loop.index if loop.trips is None else loop.trips, *cell.shape)
            blank = views.zeros if cell.dtype == REF else arrays.empty
            carry = loop.carry(blank(cell.dtype, (0 if loop.trips is None else loop.trips, *cell.shape)), shape)
            with inside(loop.body, pinned=True):
                grown = carry if loop.trips is not None else arrays.resize(carry, loop.index + 1, cell.dtype == REF)
                loop.set_next(carry, arrays.update_row(grown, loop.index, cell))
            loop.body.known[key] = carry
        return loop.body.known[key]

    def table(self) -> Table:
        """The list, once the loop is finished."""
        assert state.region is self.loop.node.region
        tensors = map(self.loop.last, self.carries)
        columns = tuple(
            tensor_lists.make_column(kind, leaf, tensors) for kind, leaf in zip(self.kinds, self.recorded.leaves)
        )
        count = as_size(self.loop.last_size(self.loop.index))
        layout = TableLayout(True, self.recorded.layout, self.kinds, not self.always)
        return Table(layout, count, count, columns, None if self.always else next(tensors))
