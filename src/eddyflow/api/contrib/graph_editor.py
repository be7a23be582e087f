"""`tf.contrib.graph_editor.graph_replace`."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Tensor, nest
from eddyflow.ops import convert


def graph_replace(
    target_ts: Any,
    replacement_ts: dict[Any, Any],
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:
    """The targets computed again, with each key of `replacement_ts` exchanged for its value."""
    new = {convert(old): convert(value) for old, value in replacement_ts.items()}
    targets = nest.flatten(target_ts)
    needed, pending = set(), [target for target in targets if isinstance(target, Tensor)]
    while pending:
        if (tensor := pending.pop()) not in new and tensor.op not in needed:
            if tensor.op.construct is not None:
                raise NotImplementedError(f"graph_replace cannot copy the loop or branch '{tensor.op.name}'")
            needed.add(tensor.op)
            pending += tensor.op.inputs
    copied = False
    for op in sorted(needed, key=lambda op: op._id):
        inputs = [new.get(tensor, tensor) for tensor in op.inputs]
        if any(tensor in new for tensor in op.inputs):
            name = f"{dst_scope.rstrip('/')}/{op.name.removeprefix(src_scope).lstrip('/')}".lstrip("/")
            with op.graph.control_dependencies(op.control_inputs):
                copy = op.graph.add_op(op.definition, op.type, inputs, dict(op.attrs), name)
            copy.gradient_override, copied = op.gradient_override, True
            new.update({old: output for old, output in zip(op.outputs, copy.outputs) if old not in new})
    if not copied and not any(target in new for target in targets):
        raise ValueError("The targets do not depend on the tensors to be replaced.")
    return nest.map_structure(lambda target: new.get(target, target), target_ts)
