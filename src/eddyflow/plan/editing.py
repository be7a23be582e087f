"""Adding steps to a plan. Their ops belong to no graph, so the user's graph, and any export of it, stays as it is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddyflow.graph import Dims, DType, Element, Op, Operation, Tensor, dtypes
from eddyflow.ops.build import definition_of
from eddyflow.ops.core.lists import element_of
from eddyflow.plan.steps import Apply, Plan, Read, Step, Write

INDEX = Element(dtypes.int32, ())
BYTES = Element(dtypes.int64, ())
TRUTH = Element(dtypes.bool, ())


def list_of(item: Element) -> Element:
    """The type of a list of such items."""
    return Element(dtypes.variant, (), item)


class Editor:
    """Makes slots and steps. An error in one of them names `source`. A value's type is given as an Element."""

    def __init__(self, plan: Plan, source: Operation) -> None:
        self.plan, self.source = plan, source

    def type_of(self, slot: int) -> Element:
        return element_of(self.plan.tensors[slot])

    def op(
        self, definition: Op, inputs: Sequence[int], outputs: Sequence[Element], attrs: dict[str, object]
    ) -> Operation:
        source, tensors = self.source, [self.plan.tensors[slot] for slot in inputs]
        op = Operation(
            source.graph, definition, definition.type, source.name, tensors, attrs, source.block, source.origin
        )
        op.gradient_of = source.gradient_of
        op.outputs = [
            _tensor(op, position, each.dtype, each.dims, each.element) for position, each in enumerate(outputs)
        ]
        return op

    def slot_for(self, tensor: Tensor) -> int:
        self.plan.tensors.append(tensor)
        return len(self.plan.tensors) - 1

    def slot(self, of_type: Element) -> int:
        return self.slot_for(self.op(definition_of("Placeholder"), (), [of_type], {}).outputs[0])

    def slot_like(self, slot: int) -> int:
        return self.slot_for(self.plan.tensors[slot])

    def constant(self, number: int, of_type: Element = INDEX) -> int:
        value = np.asarray(number, of_type.dtype.numpy)
        slot = self.slot_for(self.op(definition_of("Const"), (), [of_type], {"value": value}).outputs[0])
        self.plan.constants[slot] = value
        return slot

    def apply(self, steps: list[Step], op_type: str, inputs: Sequence[int], result: Element, **attrs: object) -> int:
        """Append an op with one output, and return that."""
        definition = definition_of(op_type)
        complete = definition.spec.complete(attrs, [self.plan.tensors[slot].dtype for slot in inputs])
        return self.append(steps, self.op(definition, inputs, [result], complete), inputs)[0]

    def append(self, steps: list[Step], op: Operation, inputs: Sequence[int]) -> tuple[int, ...]:
        steps.append(Apply(op, tuple(inputs), tuple(map(self.slot_for, op.outputs))))
        return steps[-1].outputs

    def arithmetic(self, steps: list[Step], op_type: str, first: int, second: int) -> int:
        return self.apply(steps, op_type, [first, second], self.type_of(first))

    def new_list(self, steps: list[Step], item: Element, size: int) -> int:
        return self.apply(steps, "ListNew", [size], list_of(item), element=item, growable=True)

    def size(self, steps: list[Step], items: int) -> int:
        return self.apply(steps, "ListSize", [items], INDEX)

    def get(self, steps: list[Step], items: int, index: int, **options: object) -> int:
        item = self.plan.tensors[items].element
        return self.apply(steps, "ListGet", [items, index], item, dtype=item.dtype, **options)

    def variable(self, of_type: Element) -> Operation:
        """A variable for use within a rewrite, which a `Copier` then turns into plain values."""
        return self.op(definition_of("VariableV2"), (), [of_type], {})

    def read(self, steps: list[Step], cell: Operation, of_type: Element | None = None) -> int:
        slot = self.slot(of_type or element_of(cell.outputs[0]))
        steps.append(Read(self.source, (), (slot,), cell))
        return slot

    def write(self, steps: list[Step], cell: Operation, value: int) -> None:
        steps.append(Write(self.source, (value,), (), cell))

    def put(self, steps: list[Step], cell: Operation, item: int, index: int | None = None) -> None:
        """Set an item of the list that a variable holds, by default a new last one."""
        items = self.read(steps, cell)
        index = self.size(steps, items) if index is None else index
        self.write(steps, cell, self.apply(steps, "ListSet", [items, index, item], self.type_of(items)))


def _tensor(op: Operation, position: int, dtype: DType, dims: Dims, element: Element | None) -> Tensor:
    tensor = Tensor(op, position, dtype)
    tensor.dims, tensor.element = dims, element
    return tensor
