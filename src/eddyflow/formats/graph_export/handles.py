"""Which variables are exported as resources, and how ops on them change.

TensorFlow's functions cannot take a ref. So a variable that a loop or branch writes becomes a resource variable, and
one that they only read is passed to them by value.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from eddyflow.formats.attrs import attr_proto
from eddyflow.formats.nodes import make_node
from eddyflow.graph import Graph, Operation, as_dtype, definition
from eddyflow.graph.element_function import traced_ops

# Ops that read through a handle, and the op that does the same with a value.
READERS = {
    "ReadVariableOp": "Identity",
    "ResourceGather": "GatherV2",
    "ResourceGatherNd": "GatherNd",
    "VariableShape": "Shape",
}
_ASKERS = ("IsVariableInitialized", "VarIsInitializedOp")
_ONLY_ON_RESOURCES = {"ApplyAdamWithAmsgrad", "ApplyKerasMomentum", "SparseApplyKerasMomentum"}
_FOR_RESOURCES = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}


def _on_resources(op_type: str) -> bool:
    return op_type.startswith("Resource") or op_type in READERS or op_type in _FOR_RESOURCES.values()


def targets(op: Operation) -> list[int]:
    """The inputs at which `op` takes a variable itself, and not its value."""
    if isinstance(op.definition, definition.Unsupported):
        return [i for i, tensor in enumerate(op.inputs) if tensor.is_live and tensor.op.type == "VarHandleOp"]
    if op.type in _ASKERS or (op.type in READERS and op.inputs[0].is_live):
        return [0]
    return op.definition.spec.refs


def resource_variables(graph: Graph) -> set[Operation]:
    found: list[Operation] = []
    partners: dict[Operation, list[Operation]] = defaultdict(list)
    for op in graph.root.all_ops():
        variables = [op.inputs[position].variable_op for position in targets(op)]
        if op.type == "VarHandleOp":
            found.append(op)
        elif (
            op.block is not graph.root
            or op in traced_ops(graph)
            or _on_resources(op.type)
            or op.type in _ONLY_ON_RESOURCES
        ):
            found += variables
        for variable in variables:
            partners[variable] += variables  # An optimizer's step takes all its variables in one form.
    resources: set[Operation] = set()
    while found:
        if (variable := found.pop()) not in resources:
            resources.add(variable)
            found += partners[variable]
    return resources


def use_resources(node: Any) -> None:
    """Make a node that takes refs take handles. It then has no ref output."""
    if node.op in _ASKERS:
        node.op = "VarIsInitializedOp"
        node.attr.clear()
    if _on_resources(node.op) or definition.find(node.op) is None:
        return
    node.op = _FOR_RESOURCES.get(node.op, "Resource" + node.op)
    if node.op.endswith("VariableOp") or (node.op.startswith("ResourceScatter") and "Nd" not in node.op):
        node.attr["dtype"].CopyFrom(node.attr["T"])
        for key in ("T", "use_locking", "validate_shape"):
            node.attr.pop(key, None)


def read_from_value(node: Any, dtype: int, in_function: bool = False) -> list[Any]:
    """Change one of `READERS` to take a value of type `dtype`. Returns the further nodes that it then needs."""
    node.op = READERS[node.op]
    for key in ("dtype", "validate_indices", "_class"):
        node.attr.pop(key, None)
    node.attr["Tparams" if node.op.startswith("Gather") else "T"].type = dtype
    if node.op != "GatherV2":
        return []
    axis = np.array(node.attr["batch_dims"].i if "batch_dims" in node.attr else 0, np.int32)
    node.input.insert(2, f"{node.name}/axis" + ":output:0" * in_function)
    node.attr["Taxis"].CopyFrom(attr_proto(as_dtype(axis.dtype)))
    controls = [name for name in node.input if name.startswith("^")]
    return [make_node(f"{node.name}/axis", "Const", controls, value=axis, dtype=as_dtype(axis.dtype))]
