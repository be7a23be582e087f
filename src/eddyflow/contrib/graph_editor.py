"""The parts of `tf.contrib.graph_editor` that read or copy a graph."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Operation, Tensor, nest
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


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> list[Operation]:
    """The ops that the seeds depend on. A loop or branch is one op, which depends on all that it uses."""
    stops = set(stop_at_ts)

    def sources(op: Operation) -> list[Operation]:
        inside = [each for block in getattr(op.construct, "blocks", ()) for each in block.all_ops()]
        results = [tensor for block in getattr(op.construct, "blocks", ()) for tensor in block.results]
        found = [t.op for t in (*results, *(t for each in (op, *inside) for t in each.inputs)) if t not in stops]
        found += [waited for each in (op, *inside) for waited in each.control_inputs] if control_inputs else []
        return [each for each in found if each.block.encloses(op.block)]

    within = set(within_ops) if within_ops else None
    seeds = [seed.op if isinstance(seed, Tensor) else seed for seed in nest.flatten(seed_ops)]
    seeds = list(dict.fromkeys(seed for seed in seeds if within is None or seed in within))
    reached, seen = list(seeds), set(seeds)
    for op in reached:
        for source in sources(op):
            if source not in seen and (within is None or source in within):
                seen.add(source)
                if within_ops_fn is None or within_ops_fn(source):
                    reached.append(source)
    return reached if inclusive else reached[len(seeds) :]
