"""Finding uses of one variable that no edge puts in order. We run them in creation order; TensorFlow would race."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eddyflow.graph import Block, Operation, Tensor
from eddyflow.plan.after import delay_steps
from eddyflow.plan.order import edges_within_blocks, is_reordered, order, outwards
from eddyflow.plan.prune import Needs, Node


class Race(NamedTuple):
    variable: Operation
    writer: Operation
    other: Operation | None  # None for a fetch of the variable itself.
    other_writes: bool


def find_races(needs: Needs, fetches: Sequence[Tensor | Operation]) -> Iterator[Race]:
    """A use within a loop or branch is compared with those outside it as if it were the whole construct's."""
    nodes = needs.nodes
    is_delayed = bool(fetches) and delay_steps(fetches[0].graph, needs)
    uses = [
        (
            node,
            variable,
            writes,
            [(block, holder) for block, holder in outwards(node, node.block, nodes) if holder.block is block],
        )
        for node in nodes.values()
        for variable, writes in _variables(node)
    ]
    # For each block and variable: the members of the block that write it, each with one writing op.
    writers: dict[tuple[Block, Operation], dict[Node, Operation]] = defaultdict(dict)
    for node, variable, writes, holders in uses:
        for block, holder in holders if writes else ():
            writers[block, variable].setdefault(holder, node.op)
    members = list(dict.fromkeys(holder for found in writers.values() for holder in found))
    bits = {holder: 1 << number for number, holder in enumerate(members)}
    masks = {key: sum(bits[holder] for holder in found) for key, found in writers.items()}
    ordered_with = _ordered_with(nodes, bits, is_delayed or is_reordered(nodes))
    for node, variable, writes, holders in uses:
        for block, holder in holders:
            if unordered := masks.get((block, variable), 0) & ~ordered_with[holder]:
                yield Race(variable, writers[block, variable][members[unordered.bit_length() - 1]], node.op, writes)
                break
    for fetch in fetches:
        if isinstance(fetch, Tensor) and fetch.is_live:
            for writer in list(writers[fetch.graph.root, fetch.variable_op].values())[-1:]:
                yield Race(fetch.variable_op, writer, None, False)


def _variables(node: Node) -> list[tuple[Operation, bool]]:
    if node.variable is not None:
        # An op that reads what it also writes is one use.
        return [] if (node.variable, True) in _written(node.op) else [(node.variable, False)]
    return _written(node.op)


def _written(op: Operation) -> list[tuple[Operation, bool]]:
    return [(op.inputs[position].variable_op, True) for position in op.definition.spec.refs]


def _ordered_with(nodes: dict[Any, Node], bits: dict[Node, int], reordered: bool) -> dict[Node, int]:
    """For each node, the bits of those in its block that it comes before or after, and its own."""
    waiters = edges_within_blocks(nodes)
    earlier: dict[Node, int] = defaultdict(int, bits)
    later: dict[Node, int] = defaultdict(int, bits)
    for members in order(nodes, reordered).values():
        for node in members:
            for waiter in waiters[node]:
                earlier[waiter] |= earlier[node]
        for node in reversed(members):
            for waiter in waiters[node]:
                later[node] |= later[waiter]
    return {node: earlier[node] | later[node] for node in nodes.values()}
