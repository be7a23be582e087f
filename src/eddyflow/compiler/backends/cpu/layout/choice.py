"""Whether a loop gains by turning its tensors (see `turning.py`), and along which axes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, walk
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, Piece, is_lazy_kind, reduced_axes
from eddyflow.compiler.backends.cpu.layout.rewrite import Turn, reshaped_from
from eddyflow.compiler.backends.cpu.liveness import COSTLY
from eddyflow.compiler.backends.cpu.partition.analysis import Axis, Groups, inner_nodes, passed
from eddyflow.compiler.backends.cpu.partition.choice import trips
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.control_flow import is_outside
from eddyflow.compiler.ir.nodes import Node, Region, Value, estimated_count
from eddyflow.compiler.ir.uses import operands

_MIN_LONG = 16  # Elements along an axis that is worth having last.
_MAX_TRIED = 2
_MIN_WORK = 50_000  # Cycles.
_MIN_GAIN = 1.3


def turn_loops(root: Region) -> None:
    # A tensor that a branch may not have computed cannot be copied ahead of its use.
    if not any(node.op == "absent" and node.out.shape for node in root.all_nodes()):
        _turn_outermost(root)


def _turn_outermost(region: Region) -> None:
    nodes = []
    for node in region.nodes:
        for arm in node.regions if node.op == "if" else ():
            _turn_outermost(arm)
        nodes += turned(node) if node.op == "while" else [node]
    region.nodes = nodes


def turned(loop: Node) -> list[Node]:
    """The nodes to run in the loop's place."""
    choices, outs = [chosen for chosen in possible_turns(loop) if _has_short_rows(chosen)], list(loop.outs)
    if choices and (cost := _cycles([loop], outs)) >= _MIN_WORK:
        for chosen in choices[:_MAX_TRIED]:
            undo, turn = _saved(loop), Turn(loop, chosen)
            if not turn.copies_unknown_size and _cycles(turn.nodes, outs) * _MIN_GAIN < cost:
                return turn.nodes
            undo()
    return [loop]


def possible_turns(loop: Node) -> list[dict[Value, int]]:
    """For each set of long axes that follow from one another, the largest first: each tensor's last one."""
    groups, found = Groups(), defaultdict[Any, dict[Value, int]](dict)
    for pair in (pair for node in (loop, *inner_nodes(loop)) for pair in _followed(node)):
        if all(estimated_count((value.shape[axis],)) >= _MIN_LONG for value, axis in pair):
            groups.tie(*pair)
    for value, axis in sorted(groups.members(), key=lambda member: member[1]):
        found[groups.root((value, axis))][value] = axis
    return sorted(found.values(), key=lambda chosen: -sum(estimated_count(value.shape) for value in chosen))


def _followed(node: Node) -> Iterator[tuple[Axis, Axis]]:
    """The pairs of axes that a node goes along together."""

    def alike(a: Value, b: Value) -> Iterator[tuple[Axis, Axis]]:
        return zip(((a, axis) for axis in range(a.rank)), ((b, axis) for axis in range(b.rank)))

    for value, places in passed(node):
        for values, at in places:
            yield from alike(value, values[at])
    if node.op in ("map", "concat", "resize"):
        for arg in node.args:
            yield from alike(node.out, arg)
    elif node.op in ("view", "update"):
        base, part = node.args[0], node.out if node.op == "view" else node.args[1]
        yield from alike(base, node.out) if node.op == "update" else ()
        for at, (start, pairs) in enumerate(zip(node.args[1 + (node.op == "update") :], node.attrs["terms"])):
            yield from alike(start, part)
            yield from (((base, at), (part, axis)) for axis, step in pairs if abs(step) == 1)
    elif node.op in ("reduce", "contract"):
        kept = [axis for axis in range(node.args[0].rank) if axis not in reduced_axes(node)]
        yield from (((node.args[0], axis), (node.out, at)) for at, axis in enumerate(kept))
        yield from alike(node.args[0], node.args[-1])
    elif node.op == "reshape":
        for axis in range(node.out.rank):
            if (old := reshaped_from(node.args[0].shape, node.out.shape, axis)) is not None:
                yield (node.args[0], old), (node.out, axis)


def _has_short_rows(chosen: dict[Value, int]) -> bool:
    rows = ([size for size in value.shape[axis + 1 :] if size != 1] for value, axis in chosen.items())
    return any(sizes and estimated_count((sizes[-1],)) < _MIN_LONG for sizes in rows)


def _saved(loop: Node) -> Callable[[], None]:
    """A function that puts back all that a `Turn` changes."""
    nodes = [loop, *inner_nodes(loop)]
    regions = [region for node in nodes for region in node.regions]
    values = [*(out for node in nodes for out in node.outs), *(param for each in regions for param in each.params)]
    fields: list[tuple[Any, dict[str, Any]]] = [
        *((node, dict(op=node.op, args=node.args[:], outs=node.outs[:], attrs=dict(node.attrs))) for node in nodes),
        *((region, dict(nodes=region.nodes, results=region.results)) for region in regions),
        *((value, dict(shape=value.shape, node=value.node)) for value in values),
    ]

    def undo() -> None:
        for holder, old in fields:
            for name, value in old.items():
                setattr(holder, name, value)

    return undo


# Estimates, from the kernels that the nodes would become.


def _cycles(nodes: list[Node], results: list[Value]) -> float:
    lazy: dict[Value, Node] = {}
    own, test = set(nodes), next(node for node in nodes if node.regions).regions[0]
    pending = [value for node in nodes for value in operands(node)]
    while pending:
        value = pending.pop()
        if is_outside(value, test) and is_lazy_kind(value) and value not in lazy and value.node not in own:
            lazy[value] = value.node
            pending += value.node.args
    alone = Region("root")
    alone.nodes, alone.results = [*(lazy[value] for value in sorted(lazy, key=lambda v: v.number)), *nodes], results
    kernels = Fusion(alone).kernels

    def total(nodes: Sequence[Node]) -> float:
        return sum(
            sum(total(region.nodes) for region in node.regions) * (trips(node) if node.op == "while" else 1)
            + (sum(_piece_cycles(node, piece) for piece in kernels[node].pieces) if node in kernels else 0)
            for node in nodes
        )

    return total(nodes)


def _piece_cycles(node: Node, piece: Piece) -> float:
    exprs, lanes = list(walk([*piece.exprs, *piece.address.gathers])), host_target().lanes(piece.exprs[0].dtype)
    addresses = [piece.address, *(expr.address for expr in exprs if expr.kind == "load")]
    sizes = [max(estimated_count((size,)), 1) for size in piece.domain]
    gone = set(reduced_axes(node)) if node.op in ("reduce", "contract") else set()
    each = 0.5 if node.op == "contract" else 0.5 + sum(8 if expr.kind in COSTLY else 0.4 for expr in exprs)

    def along(axes: list[int]) -> float:
        """For one element, with vectors along the last of `axes`, and any that all addresses run straight through."""
        run = sizes[axes[-1]]
        for axis in reversed(axes[:-1]):
            if any(_step(address, axis) != run * _step(address, axes[-1]) for address in addresses):
                break
            run *= sizes[axis]
        scattered = sum(_step(address, axes[-1]) not in (-1, 0, 1) for address in addresses)
        return (each * -(-run // lanes) + (5 if axes[-1] in gone else 0.5 * (not gone))) / run + 0.7 * scattered

    kept, summed = ([at for at, size in enumerate(sizes) if size > 1 and (at in gone) == role] for role in (0, 1))
    choices = [axes for axes in (kept, summed * (node.op == "reduce")) if axes]
    return 2 + math.prod(sizes) * min(map(along, choices), default=0)


def _step(address: Affine, axis: int) -> float:
    """The estimated stride, or NaN if it is irregular."""
    if any(expr.address is not None and axis in expr.address for expr in walk(address.gathers)):
        return math.nan
    return sum(factor * estimated_count(term) for term, factor in address.get(axis, {}).items())
