"""Walking from ops to what they depend on, or to what depends on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from eddyflow.contrib.graph_editor.selection import Elements, make_list_of_op, make_list_of_t
from eddyflow.graph import Graph, Operation, Tensor, edges
from eddyflow.graph.clone import inner_ops, producers

Test = Callable[[Operation], bool]


class ControlOutputs:
    """For each op of a graph, the ops that have it as a control input."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.update()

    def update(self) -> ControlOutputs:
        """Look at the graph again."""
        self._waiters: dict[Operation, list[Operation]] = defaultdict(list)
        for op in self.graph.get_operations():
            for first in op.control_inputs:
                self._waiters[first].append(op)
        return self

    def get_all(self) -> dict[Operation, list[Operation]]:
        """The waiting ops of every op that has some."""
        return dict(self._waiters)

    def get(self, op: Operation) -> list[Operation]:
        """The ops that wait for `op`."""
        return self._waiters.get(op, [])


def _walk(
    seeds: Iterable[Operation],
    neighbours: Callable[[Operation], Iterable[Operation]],
    inclusive: bool,
    within_ops: Elements | None,
    within_ops_fn: Test | None,
) -> list[Operation]:
    within = set(make_list_of_op(within_ops)) if within_ops else None
    reached = list(dict.fromkeys(seed for seed in seeds if within is None or seed in within))
    seen, seed_count = set(reached), len(reached)
    for op in reached:
        for other in neighbours(op):
            if other not in seen and (within is None or other in within):
                seen.add(other)
                if within_ops_fn is None or within_ops_fn(other):
                    reached.append(other)
    return reached if inclusive else reached[seed_count:]


def _beside(op: Operation, others: Iterable[Operation]) -> list[Operation]:
    """Each of `others`, or the loop or branch that holds it but does not hold `op`."""
    return [found for other in others if (found := edges.siblings(op, other)[1]) not in (None, op)]


def _users(tensors: Collection[Tensor]) -> list[Operation]:
    found = [user for tensor in tensors for user in _beside(tensor.op, tensor.consumers())]
    for tensor in tensors:
        # A block may give a tensor from outside as its result, which no op then takes.
        constructs = [op for op in tensor.op.block.ops if op.construct is not None and op._id > tensor.op._id]
        found += [op for op in constructs if _gives(op, tensor)]
    return found


def _gives(op: Operation, tensor: Tensor) -> bool:
    constructs = [each.construct for each in (op, *inner_ops(op)) if each.construct is not None]
    return any(tensor in block.results for construct in constructs for block in construct.blocks)


def get_backward_walk_ops(
    seed_ops: Elements,
    inclusive: bool = True,
    within_ops: Elements | None = None,
    within_ops_fn: Test | None = None,
    stop_at_ts: Elements = (),
    control_inputs: bool = False,
) -> list[Operation]:
    """The ops that the seeds, which may be ops or tensors, depend on."""
    stops = set(make_list_of_t(stop_at_ts))

    def sources(op: Operation) -> list[Operation]:
        waited = [first for each in (op, *inner_ops(op)) for first in each.control_inputs] if control_inputs else []
        return [*producers(op, stops), *_beside(op, waited)]

    ops, tensors = _ops_and_tensors(seed_ops)
    return _walk(ops + [tensor.op for tensor in tensors], sources, inclusive, within_ops, within_ops_fn)


def get_forward_walk_ops(
    seed_ops: Elements,
    inclusive: bool = True,
    within_ops: Elements | None = None,
    within_ops_fn: Test | None = None,
    stop_at_ts: Elements = (),
    control_outputs: ControlOutputs | None = None,
) -> list[Operation]:
    """The ops that depend on the seeds. A tensor among the seeds stands for the ops that take it."""
    stops = set(make_list_of_t(stop_at_ts))
    ops, tensors = _ops_and_tensors(seed_ops)
    if control_outputs is not None:
        control_outputs.update()

    def users(op: Operation) -> list[Operation]:
        found = _users([tensor for tensor in op.outputs if tensor not in stops])
        if op.construct is not None:
            found += [tape.op for tape in op.construct.tapes.values()]
        if control_outputs is not None:
            found += _beside(op, (waiter for each in (op, *inner_ops(op)) for waiter in control_outputs.get(each)))
        return found

    return _walk(ops + _users(tensors), users, inclusive, within_ops, within_ops_fn)


def _ops_and_tensors(seeds: Elements) -> tuple[list[Operation], list[Tensor]]:
    if isinstance(seeds, Iterable) and not isinstance(seeds, Tensor):
        seeds = list(seeds)
    return make_list_of_op(seeds, ignore_ts=True, allow_graph=False), make_list_of_t(seeds, ignore_ops=True)


def get_walks_intersection_ops(
    forward_seed_ops: Elements,
    backward_seed_ops: Elements,
    forward_inclusive: bool = True,
    backward_inclusive: bool = True,
    within_ops: Elements | None = None,
    within_ops_fn: Test | None = None,
    control_inputs: bool = False,
    control_outputs: ControlOutputs | None = None,
    control_ios: ControlOutputs | None = None,
) -> list[Operation]:
    """The ops that lie between the forward seeds and the backward ones."""
    limits = within_ops, within_ops_fn, ()
    later = get_forward_walk_ops(forward_seed_ops, forward_inclusive, *limits, control_ios or control_outputs)
    earlier = set(
        get_backward_walk_ops(backward_seed_ops, backward_inclusive, *limits, control_inputs or bool(control_ios))
    )
    return [op for op in later if op in earlier]


def get_walks_union_ops(
    forward_seed_ops: Elements,
    backward_seed_ops: Elements,
    forward_inclusive: bool = True,
    backward_inclusive: bool = True,
    within_ops: Elements | None = None,
    within_ops_fn: Test | None = None,
    control_inputs: bool = False,
    control_outputs: ControlOutputs | None = None,
    control_ios: ControlOutputs | None = None,
) -> list[Operation]:
    """The ops that depend on the forward seeds, and those that the backward ones depend on."""
    limits = within_ops, within_ops_fn, ()
    later = get_forward_walk_ops(forward_seed_ops, forward_inclusive, *limits, control_ios or control_outputs)
    earlier = get_backward_walk_ops(backward_seed_ops, backward_inclusive, *limits, control_inputs or bool(control_ios))
    return list(dict.fromkeys(later + earlier))


def get_ops_ios(
    ops: Elements,
    control_inputs: bool = False,
    control_outputs: ControlOutputs | None = None,
    control_ios: ControlOutputs | None = None,
) -> list[Operation]:
    """The ops that are one edge away from any of `ops`, in either direction."""
    waiters = control_ios or control_outputs
    found: list[Operation] = []
    for op in make_list_of_op(ops):
        found += [*producers(op, ()), *_users(op.outputs)]
        found += op.control_inputs if control_inputs or control_ios else []
        found += waiters.get(op) if waiters else []
    return list(dict.fromkeys(found))


def get_within_boundary_ops(
    ops: Elements,
    seed_ops: Elements,
    boundary_ops: Elements = (),
    inclusive: bool = True,
    control_inputs: bool = False,
    control_outputs: ControlOutputs | None = None,
    control_ios: ControlOutputs | None = None,
) -> list[Operation]:
    """Those of `ops` that are connected to the seeds without passing the boundary. `inclusive` keeps its ops."""
    boundary, seeds = set(make_list_of_op(boundary_ops)), make_list_of_op(seed_ops, allow_graph=False)
    if not boundary.isdisjoint(seeds):
        raise ValueError("The boundary must not hold a seed.")

    def neighbours(op: Operation) -> list[Operation]:
        return [] if op in boundary else get_ops_ios(op, control_inputs, control_outputs, control_ios)

    reached = set(_walk(seeds, neighbours, True, None, None))
    return [op for op in make_list_of_op(ops) if op in reached and (inclusive or op not in boundary)]
