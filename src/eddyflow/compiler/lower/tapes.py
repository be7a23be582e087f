"""Recording a value in each iteration of a loop, storing only what changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_size, constant, inside, placed, state
from eddyflow.compiler.ir.control_flow import Leaf, Loop, SizeLeaf, leaf_is_outside
from eddyflow.compiler.ir.nodes import Absent, Pack, Region
from eddyflow.compiler.ir.values import REF, Value, is_outside, static_count
from eddyflow.compiler.lower import flatten, tensor_lists
from eddyflow.compiler.lower.flatten import FIXED, ROWS, ListStructure, Parts, TensorList

# A larger tensor that only some iterations have keeps a buffer of its own, so that the others cost nothing.
_MAX_CONDITIONAL_ROW = 256


@dataclass
class Recorded:
    """A value on its way out of branches to its tape. `present` says whether they were all taken."""

    structure: Any
    leaves: list[Leaf]
    present: Value


def record(value: Any) -> Recorded:
    structure = flatten.structure_of(value)
    if isinstance(value, Value) and isinstance(value.node, Pack) and value.dtype.kind == "i":
        if any(item.region is not value.region for item in value.node.items):
            structure = Parts(value.dtype, views.static_shape(value))
    return Recorded(structure, flatten.leaves_of(value, structure), constant(True))


def _is_small(leaf: Value) -> bool:
    return (count := static_count(leaf.shape)) is not None and count <= _MAX_CONDITIONAL_ROW


def stand_in(leaf: Leaf, arm: Region) -> Leaf:
    """What the other arm gives in place of a leaf that was recorded in `arm`."""
    if leaf_is_outside(leaf, arm):
        return leaf
    shape = tuple(size if is_outside(size, arm) else 0 for size in leaf.shape)
    if isinstance(leaf, SizeLeaf):
        return SizeLeaf(*shape)
    return views.zeros(leaf.dtype, shape) if _is_small(leaf) else placed(Absent(), (leaf.dtype, shape)).out


def single(recorded: Recorded) -> TensorList:
    """The tape of a branch: one item, or a hole."""
    flags = views.reshape(recorded.present, (1,))
    structure = ListStructure(True, recorded.structure, (FIXED,) * len(recorded.leaves), True)
    return TensorList(structure, 1, 1, tuple(flatten.Column(FIXED, leaf) for leaf in recorded.leaves), flags)


class Tape:
    """Adds carries to a loop whose body is complete."""

    def __init__(self, loop: Loop, recorded: Recorded) -> None:
        self.loop, self.recorded = loop, recorded
        self.always = recorded.present.const is not None
        self.kinds = tuple(map(self._kind, recorded.leaves))
        with inside(loop.body):
            # A hole's row must be zeros, even if its value was computed outside the branch.
            leaves = [
                maps.select(recorded.present, leaf, 0)
                if kind == ROWS and isinstance(leaf, Value) and leaf.dtype != REF
                else leaf
                for kind, leaf in zip(self.kinds, recorded.leaves)
            ]
            entries = [
                entry for kind, leaf in zip(self.kinds, leaves) for entry in tensor_lists.column_entries(kind, leaf)
            ]
        if not self.always:
            entries.append(recorded.present)
        self.carries = [self._column(entry) for entry in entries]

    def _kind(self, leaf: Leaf) -> Any:
        if leaf_is_outside(leaf, self.loop.test):
            return FIXED
        sizes = tuple(FIXED if is_outside(size, self.loop.test) else ROWS for size in leaf.shape)
        if isinstance(leaf, SizeLeaf) or ROWS in sizes or (leaf.dtype == REF and leaf.shape):
            return sizes
        return ROWS if self.always or _is_small(leaf) else sizes

    def _column(self, entry: Value) -> Value:
        loop, key = self.loop, ("tape", entry)
        if key not in loop.body.computed:
            shape = (loop.index if loop.trips is None else loop.trips, *entry.shape)
            blank = views.zeros if entry.dtype == REF else arrays.empty
            carry = loop.carry(blank(entry.dtype, (0 if loop.trips is None else loop.trips, *entry.shape)), shape)
            with inside(loop.body, barrier=True):
                grown = carry if loop.trips is not None else arrays.resize(carry, loop.index + 1, entry.dtype == REF)
                loop.set_next(carry, arrays.update_row(grown, loop.index, entry))
            loop.body.computed[key] = carry
        return loop.body.computed[key]

    def tensor_list(self) -> TensorList:
        """The list, once the loop is finished."""
        assert state.region is self.loop.region
        tensors = map(self.loop.last, self.carries)
        columns = tuple(
            tensor_lists.make_column(kind, leaf, tensors) for kind, leaf in zip(self.kinds, self.recorded.leaves)
        )
        count = as_size(self.loop.last_size(self.loop.index))
        structure = ListStructure(True, self.recorded.structure, self.kinds, not self.always)
        return TensorList(structure, count, count, columns, None if self.always else next(tensors))
