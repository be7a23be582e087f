"""One op as a NodeDef, and its type as an OpDef."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from eddyflow.formats import protos
from eddyflow.formats.attrs import attr_proto
from eddyflow.graph import Op, Operation, dtypes
from eddyflow.graph.signature import REQUIRED, TYPE_CLASSES


def split_input(text: str) -> tuple[str, int]:
    """The node and output that an input names. The output of a control input is -1."""
    if text.startswith("^"):
        return text[1:], -1
    name, colon, index = text.rpartition(":")
    return (name, int(index)) if colon and index.isascii() and index.isdigit() else (text, 0)


def input_name(node: str, index: int) -> str:
    return f"^{node}" if index < 0 else f"{node}:{index}" if index else node


def stored_attrs(op: Operation) -> dict[str, Any]:
    """The op's attributes as AttrValues, without those that hold Python objects."""
    declared, found = op.definition.spec.attrs, {}
    for name, value in op.attrs.items():
        kind = declared[name].kind if name in declared else "object"
        if value is not None or kind == "shape" or name not in declared:
            with suppress(TypeError):
                found[name] = attr_proto(value, kind)
            if kind == "tensor" and op.outputs and op.outputs[0].dtype.is_quantized:
                found[name].tensor.dtype = int(op.outputs[0].dtype)  # The array is one of plain integers.
    return found


def make_node(name: str, op_type: str, inputs: Iterable[str] = (), **attrs: Any) -> Any:
    return protos.NodeDef(
        name=name, op=op_type, input=inputs, attr={key: attr_proto(value) for key, value in attrs.items()}
    )


def node_def(op: Operation) -> Any:
    inputs = [input_name(tensor.op.name, tensor.value_index) for tensor in op.inputs]
    node = make_node(op.name, op.type, inputs + [f"^{other.name}" for other in op.control_inputs], **stored_attrs(op))
    node.device = op.device
    return node


def op_def(op: Operation) -> Any:
    return type_def(op.type, op.definition)


def type_def(op_type: str, definition: Op) -> Any:
    spec = definition.spec
    is_state = not spec.inputs and any(arg.is_ref or arg.dtype is dtypes.resource for arg in spec.outputs)
    is_stateful = definition.effect or definition.has_state or is_state or op_type == "VarHandleOp"
    proto = protos.OpDef(name=op_type, is_stateful=is_stateful)
    for field, args in ((proto.input_arg, spec.inputs), (proto.output_arg, spec.outputs)):
        for arg in args:
            field.add(
                name=arg.name,
                type=int(arg.dtype or 0),
                type_attr=arg.type_attr,
                number_attr=arg.count_attr,
                type_list_attr=arg.type_list_attr,
                is_ref=arg.is_ref,
            )
    for attr in spec.attrs.values():
        if attr.name in definition.functions:
            proto.attr.add(name=attr.name, type="func")
        elif "object" not in attr.kind:
            has_default = attr.default is not REQUIRED and (attr.default is not None or attr.kind == "shape")
            proto.attr.add(
                name=attr.name,
                type="type" if attr.kind in TYPE_CLASSES else attr.kind,
                default_value=attr_proto(attr.default, attr.kind) if has_default else None,
            )
    return proto
