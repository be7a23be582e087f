"""Warnings about graphs that probably do not mean what they say."""

from __future__ import annotations

import warnings

from eddyflow.graph import Graph, Operation
from eddyflow.plan.prune import Needs


def warn_of_idle_assigns(graph: Graph, needs: Needs) -> None:
    """Warn, once each, of assigns that nothing depends on in the loops and branches that will run."""
    seen: set[Operation] = graph.extras.setdefault(warn_of_idle_assigns, set())
    idle = [op for node in needs.nodes.values() if node.op.construct is not None and node.variable is None
            for block in node.op.construct.blocks for op in block.ops
            if op.definition.spec.refs and op not in needs.nodes and op not in seen
            and not any(output._consumers or output in block.results for output in op.outputs)]
    if not idle:
        return
    seen.update(idle)
    wanted = {control for op in graph.get_operations() for control in op.control_inputs}
    for op in idle:
        if op not in wanted:
            warnings.warn_explicit(
                f"The assign '{op.name}' never runs, because nothing depends on it. Return its result from the body "
                "or branch, or build what you return under `with tf.control_dependencies([the_assign]):`.",
                UserWarning, *op.origin)
