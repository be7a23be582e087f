"""What crosses the border of a loop or branch other than as a plain input or result.

A function can only take and return values. So a tape becomes a list, and a control edge that leaves a block becomes a
token. Either is threaded through each construct between the outside and the block that updates it.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from eddyflow.graph import Block, Construct, DType, Graph, Loop, Operation, dtypes, edges


@dataclass(frozen=True)
class Thread:
    op: Operation  # A Tape, or the op whose end the token stands for.
    top: Construct  # The outermost construct that it passes through.
    is_tape: bool

    @property
    def dtype(self) -> DType:
        return dtypes.variant if self.is_tape else dtypes.bool


class Threads:
    def __init__(self, graph: Graph) -> None:
        self.through: dict[Construct, list[Thread]] = defaultdict(list)
        self.updated_in: dict[Block, list[Thread]] = defaultdict(list)
        found: dict[Thread, Block] = {}
        for op in graph.root.all_ops():
            if op.type == "Tape":
                found[Thread(op, op.attrs["construct"], True)] = op.inputs[0].op.block
            for awaited in op.control_inputs:
                if thread := token_for(op, awaited):
                    found[thread] = awaited.block
        for thread, home in found.items():
            self.updated_in[home.owner.body if isinstance(home.owner, Loop) else home].append(thread)
            for construct in dict.fromkeys(block.owner for block in home.chain()):
                self.through[construct].append(thread)  # type: ignore[index]
                if construct is thread.top:
                    break


def has_no_step(op: Operation) -> bool:
    """Whether waiting for `op` means nothing."""
    return op.type in ("LoopParam", "LoopIndex") or bool(op.outputs and op.outputs[0].is_live)


def token_for(waiter: Operation, awaited: Operation) -> Thread | None:
    """The token that a control edge needs, if it leaves a construct."""
    if awaited.block is waiter.block or has_no_step(awaited):
        return None
    mine, theirs = edges.siblings(waiter, awaited)
    if theirs is awaited:
        return None
    if theirs is None or theirs is mine:
        raise NotImplementedError(f"A GraphDef cannot say that '{waiter.name}' waits for '{awaited.name}'")
    return Thread(awaited, theirs.construct, False)
