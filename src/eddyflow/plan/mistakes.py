"""Warnings about graphs that probably do not mean what they say."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict

from eddyflow.graph import Graph, Operation
from eddyflow.plan.prune import Needs

_REBUILDS_BEFORE_WARNING = 50


def warn_of_idle_assigns(graph: Graph, needs: Needs) -> None:
    """Warn, once each, of assigns that nothing depends on in the loops and branches that will run."""
    seen: set[Operation] = graph.extras.setdefault(warn_of_idle_assigns, set())
    skipped = [
        op
        for node in needs.nodes.values()
        if node.op.construct is not None and node.variable is None
        for block in node.op.construct.blocks
        for op in block.ops
        if op.definition.spec.refs and op not in needs.nodes and op not in seen
    ]
    if not skipped:
        return
    seen.update(skipped)
    waiters: dict[Operation, list[Operation]] = defaultdict(list)
    for op in graph.get_operations():
        for control in op.control_inputs:
            waiters[control].append(op)
    for op in skipped:
        if _is_dead_end(op, waiters):
            warnings.warn_explicit(
                f"The assign '{op.name}' never runs, because nothing depends on it. Return its result from the body "
                "or branch, or build what you return under `with tf.control_dependencies([the_assign]):`.",
                UserWarning,
                *op.origin,
            )


def _is_dead_end(assign: Operation, waiters: dict[Operation, list[Operation]]) -> bool:
    """Whether nothing that follows from the assign leaves its block."""
    home = assign.block
    exits = {tensor.op for tensor in (*home.results, getattr(home.owner, "predicate", None)) if tensor is not None}
    pending, reached = [assign], {assign}
    while pending:
        op = pending.pop()
        if op in exits or not home.encloses(op.block):
            return False
        following = {*waiters[op], *(user for output in op.outputs for user in output.consumers())}
        if op.block is not home:
            following.add(op.block.owner.op)  # type: ignore[union-attr]
        pending += following - reached - {None}
        reached |= following
    return True


class GrowthWatch:
    """Notices a line that builds the same ops again before each of a session's runs."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._version = graph, graph.version
        self._rebuilds: Counter[object] = Counter()

    def before_new_plan(self) -> None:
        added = self._graph.operations_since(self._version)
        if not added:
            return
        # A loop over different tensors, such as one that loads each variable, comes to an end.
        used = frozenset(tensor for op in added for tensor in op.inputs if tensor.op._id <= self._version)
        self._version, last = added[-1]._id, added[-1]
        self._rebuilds[last.origin, used] += 1
        if self._rebuilds[last.origin, used] == _REBUILDS_BEFORE_WARNING:
            warnings.warn_explicit(
                f"The graph keeps growing: this line has added ops before each of {_REBUILDS_BEFORE_WARNING} runs, so "
                "each run is planned anew and memory is never freed. Build the op once, before the loop, and feed "
                "what changes through a placeholder.",
                UserWarning,
                *last.origin,
            )
