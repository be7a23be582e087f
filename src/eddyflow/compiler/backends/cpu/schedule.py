"""Changes to the IR that save work, or let more of it happen in place."""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.liveness import is_own_row
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.nodes import Node, Region, Value
from eddyflow.compiler.ir.uses import operands, users_in


def drop_safe_marks(root: Region) -> None:
    """A TensorArray that one loop reads at its counter, and nothing else reads, has no item read twice."""
    users = users_in(root)
    for node in root.all_nodes():
        if node.op == "mark" and node.args[0].op == "empty" and len(users[node.args[0]]) == 1:
            marks, row = node.args
            tests = [each for each in node.region.chain() if each.kind == "test" and each.depth > marks.region.depth]
            if len(tests) == 1 and is_own_row(row, tests[0].params[0]):
                node.op, node.args = "assume", [constant(False)]


def sink_updates(region: Region) -> None:
    """Put each update off until its result is needed, so that what reads the old value comes before it."""
    held: dict[Value, Node] = {}
    ordered: list[Node] = []

    def release(value: Value) -> None:
        pending = [value]
        while pending:
            node = held.get(pending[-1])
            waiting = [] if node is None else [arg for arg in node.args if arg in held]
            pending += waiting
            if not waiting and pending.pop() in held:
                ordered.append(held.pop(node.out))  # type: ignore[union-attr]

    for node in region.nodes:
        for inner in node.regions:
            sink_updates(inner)
        if node.op in ("update", "resize") and node.args[0].op != "empty":
            held[node.out] = node
            continue
        for value in operands(node) if held else ():
            if value in held:
                release(value)
        ordered.append(node)
    for value in list(held):
        release(value)
    region.nodes = ordered
