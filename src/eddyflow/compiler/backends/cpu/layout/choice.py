"""Whether a loop gains by another layout (see `rewrite.py`), and which axes should come last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, is_lazy_kind
from eddyflow.compiler.backends.cpu.layout.rewrite import Relayout, reshaped_from
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.clone import clone
from eddyflow.compiler.ir.nodes import (
    Absent,
    Concat,
    Construct,
    Contract,
    If,
    Map,
    Node,
    Program,
    Reduce,
    Region,
    Reshape,
    Resize,
    Update,
    View,
    While,
)
from eddyflow.compiler.ir.uses import operands
from eddyflow.compiler.ir.values import Value, estimated_count, is_outside
from eddyflow.compiler.union_find import UnionFind

Axis = tuple[Value, int]

_MIN_LONG = 16  # Elements along an axis that is worth having last.
_MAX_TRIED = 2


def assign_layouts(program: Program, target: Target) -> None:
    # A tensor that a branch may not have computed cannot be copied ahead of its use.
    if not any(node.out.shape for node in program.all_of(Absent)):
        _assign_to_outermost(program, target)


def _assign_to_outermost(region: Region, target: Target) -> None:
    nodes = []
    for node in region.nodes:
        for arm in node.arms if isinstance(node, If) else ():
            _assign_to_outermost(arm, target)
        if isinstance(node, While) and (last_axes := best_layout(node, target)) is not None:
            nodes += Relayout(node, last_axes).nodes
        else:
            nodes.append(node)
    region.nodes = nodes


def best_layout(loop: While, target: Target) -> dict[Value, int] | None:
    """Each candidate is tried on a copy of the loop."""
    candidates = [last_axes for last_axes in possible_layouts(loop) if _has_short_rows(last_axes)]
    if not candidates or (cost := _cycles([loop], loop.outs, loop, target)) < cost_model.MIN_RELAID_WORK:
        return None
    for last_axes in candidates[:_MAX_TRIED]:
        twins: dict[Value, Value] = {}
        twin = clone(loop, loop.region, twins)
        results = twin.outs
        trial = Relayout(twin, {twins.get(value, value): axis for value, axis in last_axes.items()})
        if (
            not trial.copies_unknown_size
            and _cycles(trial.nodes, results, twin, target) * cost_model.MIN_LAYOUT_GAIN < cost
        ):
            return last_axes
    return None


def possible_layouts(loop: While) -> list[dict[Value, int]]:
    """For each set of long axes that follow from one another, the largest first: each tensor's last one."""
    sets: UnionFind[Axis] = UnionFind()
    for pair in (pair for node in (loop, *loop.inner_nodes()) for pair in _followed(node)):
        if all(estimated_count((value.shape[axis],)) >= _MIN_LONG for value, axis in pair):
            sets.union(*pair)
    found: dict[Axis, dict[Value, int]] = defaultdict(dict)
    for value, axis in sorted(sets.members(), key=lambda member: member[1]):
        found[sets.find((value, axis))][value] = axis
    return sorted(found.values(), key=lambda last_axes: -sum(estimated_count(value.shape) for value in last_axes))


def _alike(a: Value, b: Value) -> Iterator[tuple[Axis, Axis]]:
    return zip(((a, axis) for axis in range(a.rank)), ((b, axis) for axis in range(b.rank)))


def _followed(node: Node) -> Iterator[tuple[Axis, Axis]]:
    """The pairs of axes that a node goes along together."""
    match node:
        case Construct():
            for passed in node.passed:
                for other in (*(use.value for use in passed.sources), passed.result):
                    yield from _alike(passed.value, other)
        case Map() | Concat() | Resize():
            for arg in node.args:
                yield from _alike(node.out, arg)
        case View() | Update():
            part = node.value if isinstance(node, Update) else node.out
            if isinstance(node, Update):
                yield from _alike(node.base, node.out)
            for at, (start, pairs) in enumerate(zip(node.starts, node.terms)):
                yield from _alike(start, part)
                yield from (((node.base, at), (part, axis)) for axis, step in pairs if abs(step) == 1)
        case Reduce() | Contract():
            first, last = (node.x, node.x) if isinstance(node, Reduce) else (node.a, node.b)
            kept = [axis for axis in range(first.rank) if axis not in node.axes]
            yield from (((first, axis), (node.out, at)) for at, axis in enumerate(kept))
            yield from _alike(first, last)
        case Reshape():
            for axis in range(node.out.rank):
                if (old := reshaped_from(node.x.shape, node.out.shape, axis)) is not None:
                    yield (node.x, old), (node.out, axis)


def _has_short_rows(last_axes: dict[Value, int]) -> bool:
    rows = ([size for size in value.shape[axis + 1 :] if size != 1] for value, axis in last_axes.items())
    return any(sizes and estimated_count((sizes[-1],)) < _MIN_LONG for sizes in rows)


def _cycles(nodes: list[Node], results: Sequence[Value], loop: While, target: Target) -> float:
    """An estimate for a loop and the nodes around it, from the kernels that they would become."""
    lazy: dict[Value, Node] = {}  # What is computed further out, and might be fused into these.
    own, pending = set(nodes), [value for node in nodes for value in operands(node)]
    while pending:
        value = pending.pop()
        maker = value.node
        if maker and is_outside(value, loop.test) and is_lazy_kind(maker) and value not in lazy and maker not in own:
            lazy[value] = maker
            pending += maker.args
    alone = Program()
    alone.nodes = [*(lazy[value] for value in sorted(lazy, key=lambda value: value.number)), *nodes]
    alone.outputs = list(results)
    kernels = Fusion(alone).kernels

    def total(node: Node) -> float:
        if node in kernels:
            return sum(cost_model.nest_cycles(node, nest, target) for nest in kernels[node].nests)
        inside = sum(total(inner) for region in node.regions for inner in region.nodes)
        return inside * cost_model.trips(node) if isinstance(node, While) else inside

    return sum(map(total, nodes))
