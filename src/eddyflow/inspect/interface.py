"""What a graph offers its user: the tensors to feed, the tensors to fetch and the ops to run.

A graph does not record its outputs, so they are told by what nothing else uses.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from eddyflow.graph import Operation, Role, Tensor, dtypes
from eddyflow.graph.element_function import traced_ops

# The scopes and names that TensorFlow's libraries give to what they add to a model.
_GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/")
_HOUSEKEEPING = re.compile(r"(^|/)(save|init|init_all_tables|report_uninitialized_\w+?)(_\d+)?(/|$)")
_ACCESSORY = re.compile(
    r"/(Initializer|IsInitialized)/|/(read|Assign|Read/ReadVariableOp|ValueRead|switch_[tf]|pred_id)(_\d+)?$"
    r"|(^|/)(saver_filename|(Var)?Is(Variable)?Initialized(Op)?)(_\d+)?$"
)
_SIZE_NAME = re.compile(r"/(ExpandDims|Min|Max|range|strided_slice|concat|stack|packed|Prod|mul|sub)(_\d+)?$")
_SAVER_PART = re.compile(r"(^|/)save(_\d+)?/")
_FLOW_NODE = re.compile(r"(Ref)?(Enter|Merge|Switch|NextIteration|Exit)|LoopCond")


def is_flow_node(op: Operation) -> bool:
    """Whether it keeps the name of a node with which a file spelt a loop or a branch. It only hands values on."""
    return bool(_FLOW_NODE.fullmatch(op.imported_as)) and 0 < len(op.inputs) == len(op.outputs)


def is_housekeeping(op: Operation) -> bool:
    """Whether it saves, restores or initializes the model's variables."""
    is_group = op.definition.role is Role.GROUP or op.name.startswith("report_uninitialized_")
    return bool(_SAVER_PART.search(op.name) or (is_group and _HOUSEKEEPING.search(op.name)))


def is_machinery(op: Operation) -> bool:
    """Whether a library added it to the model, for gradients, a dataset, saving or the care of a variable."""
    if op in traced_ops(op.graph):  # A dataset feeds and runs these itself.
        return True
    is_gradient = op.gradient_of is not None or bool(_GRADIENT.search(op.name))
    return is_gradient or is_housekeeping(op) or bool(_ACCESSORY.search(op.name))


def inputs(ops: Sequence[Operation]) -> list[Tensor]:
    """The placeholders. One that has an input is optional."""
    return [op.outputs[0] for op in ops if op.definition.is_fed and not is_machinery(op)]


def ends(ops: Sequence[Operation]) -> tuple[list[Tensor], list[Operation]]:
    """What the model's other ops do not use: its likely outputs, and the ops that are run for their effects."""
    used: set[Operation] = set()
    for op in ops:
        used.update(op.control_inputs)
        if not _only_watches(op):
            used.update(tensor.op for tensor in op.inputs)
        for block in op.construct.blocks if op.construct else ():
            used.update(tensor.op for tensor in block.results)
    last = [op for op in ops if op not in used and _could_be_an_end(op)]
    actions = [op for op in last if not op.outputs or op.definition.spec.refs]
    tensors = [
        tensor
        for op in last
        if not op.definition.spec.refs
        for tensor in op.outputs
        if tensor.dtype not in (dtypes.variant, dtypes.resource) and not _is_spare_counter(tensor, used)
    ]
    tensors.sort(key=lambda tensor: tensor.dtype is dtypes.int32)
    return [tensor for tensor in tensors if not _is_spare_size(tensor)] or tensors, actions


def _is_spare_size(tensor: Tensor) -> bool:
    """Whether it looks like a size or some indices that a library computed, deep in its scopes, and did not need."""
    is_small = tensor.dims is not None and len(tensor.dims) <= 1 and tensor.dtype is dtypes.int32
    return is_small and tensor.op.name.count("/") >= 2 and bool(_SIZE_NAME.search(tensor.op.name))


def _is_summary(op: Operation) -> bool:
    return op.type.endswith("Summary")


def _only_watches(op: Operation) -> bool:
    """A loss is an output though a summary records it and its gradient asks for its shape."""
    return _is_summary(op) or (op.definition.shape_only and is_machinery(op))


def _could_be_an_end(op: Operation) -> bool:
    definition = op.definition
    if op.block.owner is not None or definition.role not in (Role.COMPUTATION, Role.GROUP):
        return False
    if is_flow_node(op) and not op.imported_as.endswith(("Exit", "Merge")):
        return False
    is_idle = definition.role is Role.GROUP and not op.control_inputs
    is_aside = definition.shape_only or definition.is_bookkeeping or _is_summary(op)
    return not (is_idle or is_aside or definition.is_fed or is_machinery(op))


def _is_spare_counter(tensor: Tensor, used: set[Operation]) -> bool:
    """Whether it is the last count of a loop that is there for its other results."""
    source = tensor.op.inputs[0].op if tensor.op.inputs else tensor.op
    if source.definition.role is not Role.LOOP or tensor.dtype is not dtypes.int32 or tensor.dims != ():
        return False
    return any(user in used for result in source.outputs for user in result.consumers())
