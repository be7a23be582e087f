"""Tapes and TensorArrays that pass from one part of a plan to another, and stay on the device meanwhile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from eddyflow.compiler.backends.xla.backend import XlaBackend
from eddyflow.compiler.backends.xla.emit.padding import Array
from eddyflow.compiler.ir import builder
from eddyflow.compiler.ir.control_flow import Leaf, SizeLeaf
from eddyflow.compiler.ir.nodes import Program, Spec
from eddyflow.compiler.lower import flatten
from eddyflow.compiler.lower.flatten import FIXED, ROWS, Column, ListStructure, Parts, TensorList
from eddyflow.compiler.lower.programs import declare_inputs
from eddyflow.compiler.lower.tracer import Tracer
from eddyflow.graph import Operation, Value
from eddyflow.ops.core.list_value import ListValue
from eddyflow.plan import Plan
from eddyflow.plan.signature import ArrayType, CellType


class ListShape(NamedTuple):
    """What a program that takes a list is compiled for: the type of each leaf, or its value if it is a size."""

    structure: ListStructure
    leaves: tuple[ArrayType | int, ...]


class HeldList:
    """A list as the leaves of its `TensorList`."""

    def __init__(self, structure: ListStructure, results: Iterator[Array]) -> None:
        self._leaves = [int(x) if spec.dtype is None else x for spec, x in zip(flatten.leaf_specs(structure), results)]
        self.arrays = [leaf for leaf in self._leaves if not isinstance(leaf, int)]
        self.shape = ListShape(
            structure, tuple(x if isinstance(x, int) else ArrayType(x.dtype, x.shape) for x in self._leaves)
        )

    def on_host(self) -> ListValue:
        leaves = (SizeLeaf(leaf) if isinstance(leaf, int) else np.array(leaf) for leaf in self._leaves)
        return _assembled(self.shape.structure, leaves)


def _assembled(structure: ListStructure | Parts | Spec, leaves: Iterator[Value]) -> Value:
    """As the interpreter holds it."""
    if isinstance(structure, Parts):
        return np.array(list(leaves), structure.dtype).reshape(structure.shape)
    if isinstance(structure, Spec):
        return next(leaves)
    whole: TensorList = flatten.assemble(structure, leaves)
    present = range(whole.length) if whole.flags is None else np.flatnonzero(whole.flags).tolist()  # type: ignore[arg-type]
    items = {
        index: _assembled(structure.item, (_leaf(column, index) for column in whole.columns))
        for index in (() if structure.item is None else present)
    }
    return ListValue(whole.size, structure.growable, items)  # type: ignore[arg-type]


def _leaf(column: Column, index: int) -> Value:
    if column.kind == FIXED:
        return column.data
    if column.kind == ROWS:
        return column.data[index, ...]
    (size,) = column.sizes  # With no boxes, only a size can be kept in this way.
    return size.data if size.kind == FIXED else SizeLeaf(int(size.data[index]))


def lower_part(
    plan: Plan, cells: dict[Operation, CellType], types: Sequence[ArrayType | ListShape], backend: XlaBackend
) -> tuple[Program, list[ListStructure | None]]:
    """A program that takes and gives lists as their leaves, and the structure of each result that is a list."""
    flat = [leaf for kind in types for leaf in (kind.leaves if isinstance(kind, ListShape) else [kind])]
    with builder.building(Program(), backend.scalarized_floats) as program:
        arrays = iter(declare_inputs([kind for kind in flat if not isinstance(kind, int)]))
        leaves = (SizeLeaf(kind) if isinstance(kind, int) else cast(Leaf, next(arrays)) for kind in flat)
        tracer = Tracer(plan, cells, backend.rules)
        for slot, kind in zip(plan.feeds, types):
            tracer.values[slot] = (
                flatten.assemble(kind.structure, leaves) if isinstance(kind, ListShape) else next(leaves)
            )
        tracer.steps(plan.steps)
        results = list(map(tracer.value, plan.results))
        program.outputs = [
            builder.as_index(leaf.size) if isinstance(leaf, SizeLeaf) else leaf
            for result in results
            for leaf in flatten.leaves_of(result)
        ]
    return program, [result.structure if isinstance(result, TensorList) else None for result in results]
