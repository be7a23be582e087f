"""Scheduling: putting each update off until its result is needed.

What reads the old value then comes first, so the update is its last user and can overwrite it.

    y = update x[i] set v;  s = reduce add x    =>    s = reduce add x;  y = update x[i] set v
"""

from __future__ import annotations

from eddyflow.compiler.ir.nodes import Empty, Node, Region, Resize, Update
from eddyflow.compiler.ir.uses import operands
from eddyflow.compiler.ir.values import Value


def sink_updates(region: Region) -> None:
    held: dict[Value, Node] = {}
    ordered: list[Node] = []

    def release(value: Value) -> None:
        """Schedule a held node, after the held nodes that it needs. A chain of them may be too long to recurse."""
        pending = [value]
        while pending:
            node = held.get(pending[-1])
            waiting = [] if node is None else [arg for arg in node.args if arg in held]
            if waiting:
                pending += waiting
            elif (ready := pending.pop()) in held:
                ordered.append(held.pop(ready))

    for node in region.nodes:
        for inner in node.regions:
            sink_updates(inner)
        if isinstance(node, (Update, Resize)) and not isinstance(node.base.node, Empty):
            held[node.out] = node
            continue
        for value in operands(node) if held else ():
            if value in held:
                release(value)
        ordered.append(node)
    for value in list(held):
        release(value)
    region.nodes = ordered
