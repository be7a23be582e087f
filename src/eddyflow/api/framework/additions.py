"""What TensorFlow cannot do: `eddyflow.history` and `eddyflow.run_after`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from eddyflow.graph import Operation, Tensor, edges, name_scope
from eddyflow.ops.core import lists
from eddyflow.ops.core.tapes import tape


def history(tensor: Tensor) -> Tensor:
    """The value of a tensor of a loop body in every iteration, stacked on a new first axis.

    Each loop around the tensor, up to the current one, adds an axis. An iteration that did not take the
    tensor's branch gives zeros.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"eddyflow.history takes a tensor, not {tensor!r}")
    graph, result = tensor.graph, tensor
    here = graph.building.block
    with name_scope(None, "history", [tensor]):
        while (loop := result.op.block.enclosing_loop()) is not None and not loop.test.encloses(here):
            with graph.inside(loop.parent):
                result = lists.stack(tape(result, loop))
    if result is tensor:
        raise ValueError(
            f"'{tensor.name}', created at {tensor.op.where}, was not built in a finished loop's body, "
            "so it has no history"
        )
    return result


def run_after(second: Any, first: Any) -> None:
    """Make `second` wait for `first`. Each is an existing op, or a tensor that stands for its op.

    In a run that needs `second`, so does every effect that `second` needs and `first` does not.
    The result of a loop or branch stands for all of it, unless `first` lies inside it or needs it.
    """
    second, first = _op(second), _op(first)
    second.graph.add_control_edge(second, first)
    edges.order_step(second, first)
    if second.type == "Identity" and second.inputs[0].op.construct is not None:
        with suppress(ValueError):  # A cycle: only the result can wait.
            second.graph.add_control_edge(second.inputs[0].op, first)


def _op(item: Any) -> Operation:
    op = item if isinstance(item, Operation) else getattr(item, "op", None)
    if not isinstance(op, Operation):
        raise TypeError(f"eddyflow.run_after takes operations or tensors, not {item!r}")
    return op
