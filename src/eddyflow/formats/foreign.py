"""What import and export agree on: TensorFlow's op types that only files hold, and the marks on our own ops."""

from __future__ import annotations

from typing import Any

from eddyflow.formats import protos
from eddyflow.formats.attrs import attr_from_proto, attr_proto
from eddyflow.graph import Element, Op, definition

# Each of our own op types is exported as a call of a function that does the same work with TensorFlow's ops. This
# attribute gives the op's type and attributes, so that an import can bring the op itself back.
OWN_OP = "_eddyflow_op"
_MARK = "eddyflow_op"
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


def own_op_mark(op_type: str, attrs: Any) -> Any:
    """The value of OWN_OP. It is bytes, since TensorFlow 2 would look for a function that a NameAttrList names."""
    own = protos.NameAttrList(name=op_type, attr=dict(attrs))
    return protos.AttrValue(s=own.SerializeToString(deterministic=True))


def mark_function(function: Any, mark: Any) -> None:
    """The mark goes on an idle node, since TensorFlow 2 refuses a function with an attribute unknown to it."""
    function.node_def.add(name=_MARK, op="NoOp").attr[OWN_OP].CopyFrom(mark)


def own_op_of_node(node: Any) -> Any:
    """The type and attributes of the op that a node stands for, as a NameAttrList, or None."""
    from google.protobuf.message import DecodeError

    if OWN_OP not in node.attr:
        return None
    mark = node.attr[OWN_OP]
    if mark.HasField("func"):  # As in older files.
        return mark.func
    try:
        return protos.NameAttrList.FromString(mark.s)
    except DecodeError:
        raise ValueError(f"The attribute {OWN_OP} is corrupt") from None


def own_op_of_function(function: Any) -> Any:
    """Older files have the mark on the function itself."""
    return own_op_of_node(next((node for node in function.node_def if node.name == _MARK), function))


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
