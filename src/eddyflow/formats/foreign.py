"""What import and export agree on: TensorFlow's op types that only files hold, and the marks on our own ops."""

from __future__ import annotations

from typing import Any

from eddyflow.formats.attrs import attr_from_proto, attr_proto
from eddyflow.graph import Element, Op, definition

# Each of our own op types is exported as a call of a function that does the same work with TensorFlow's ops. This
# attribute of the function gives the op's type and attributes, so that an import can bring the op itself back.
OWN_OP = "_eddyflow_op"
_ELEMENT_TYPES, _ELEMENT_SHAPES = "_eddyflow_item_types", "_eddyflow_item_shapes"


class Foreign(Op):
    """Only a signature. Import turns these ops into others."""

    def __init__(self, type: str, signature: str, attrs: str = "") -> None:
        self.type, self.signature, self.attrs = type, signature, attrs


_FOREIGN = {
    op.type: op
    for op in [
        Foreign("Switch", "data: T, pred: bool -> output_false: T, output_true: T"),
        Foreign("Merge", "inputs: N*T -> output: T, value_index: int32"),
        *(Foreign(name, "data: T -> output: T") for name in ("Enter", "Exit", "NextIteration")),
        Foreign("LoopCond", "input: bool -> output: bool"),
        *(Foreign(name, "input: T -> output: T", "T: list(type)") for name in ("While", "StatelessWhile")),
        *(
            Foreign(name, "cond: Tcond, input: Tin -> output: Tout", "Tin: list(type); Tout: list(type)")
            for name in ("If", "StatelessIf")
        ),
        *(
            Foreign(name, "branch_index: int32, input: Tin -> output: Tout", "Tin: list(type); Tout: list(type)")
            for name in ("Case", "StatelessCase")
        ),
        *(
            Foreign(name, "args: Tin -> output: Tout", "Tin: list(type); Tout: list(type)")
            for name in ("PartitionedCall", "StatefulPartitionedCall")
        ),
    ]
}


def definition_in_files(op_type: str) -> Op | None:
    return _FOREIGN.get(op_type) or definition.find(op_type)


def element_attrs(element: Element | None) -> dict[str, Any]:
    """The attributes that say what a list holds, and what those items hold in turn."""
    levels = []
    while element is not None:
        levels.append(element)
        element = element.element
    return (
        {
            _ELEMENT_TYPES: attr_proto([level.dtype for level in levels]),
            _ELEMENT_SHAPES: attr_proto([level.dims for level in levels]),
        }
        if levels
        else {}
    )


def element_in(attrs: Any) -> Element | None:
    element = None
    if _ELEMENT_TYPES in attrs and _ELEMENT_SHAPES in attrs:
        for dtype, dims in reversed(
            list(zip(attr_from_proto(attrs[_ELEMENT_TYPES]), attr_from_proto(attrs[_ELEMENT_SHAPES])))
        ):
            element = Element(dtype, dims, element)
    return element
