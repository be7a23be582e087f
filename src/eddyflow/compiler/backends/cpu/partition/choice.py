"""Whether a loop gains by being split, along which rows, and into how many parts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from eddyflow.compiler.backends.cpu.liveness import COSTLY
from eddyflow.compiler.backends.cpu.partition.analysis import Rows, Ties, independent_rows
from eddyflow.compiler.ir.nodes import UNKNOWN_SIZE, Node, dynamic_sizes, estimated_count
from eddyflow.compiler.ir.uses import only_updates, users_in_loop

# Estimates, in cycles.
_MIN_WORK = 200_000  # Of a whole loop.
_MEETING = 15_000  # For threads to share one kernel, with moving its data between their caches.

_CACHED_VECTORS = 128  # A larger tensor is slower to go through.
_MAX_PARTS = 256
MIN_ROWS = 4


def trips(loop: Node) -> int:
    count = loop.args[1].const if loop.attrs["counted"] else None
    return UNKNOWN_SIZE if count is None else int(count)


def _kernels(loop: Node) -> list[tuple[Node, int]]:
    """The nodes that compute or move tensors, and how often each runs."""

    def within(construct: Node, times: int) -> Iterator[tuple[Node, int]]:
        times *= trips(construct) if construct.op == "while" else 1
        for node in (node for region in construct.regions for node in region.nodes):
            if node.regions:
                yield from within(node, times)
            elif node.outs and node.op not in ("view", "reshape", "empty"):
                yield node, times

    return list(within(loop, 1))


def _cycles(node: Node, rows: Rows | None, parts: int, loop: Node) -> float:
    """For one part."""
    at = {"reduce": 0, "contract": 0, "update": 1}.get(node.op)
    value = node.out if at is None else node.args[at]
    if not value.shape:
        return 2
    axis = None if rows is None else rows.axes.get(value if at is None else Ties.holder(loop, node.args, at))
    sizes: list[float] = [estimated_count((size,)) for size in value.shape]
    if axis is not None:
        sizes[axis] /= parts
    vectors = math.prod(sizes) * value.dtype.itemsize / 32
    if node.op == "contract":
        # A few rows do not repay reading the other operand, and each part of a sum writes the whole result.
        walked = {number for pairs in node.args[1].node.attrs["terms"] for number, _ in pairs}
        height = math.prod(size for number, size in enumerate(sizes[: node.out.rank]) if number not in walked)
        depth = math.prod(sizes[node.out.rank :])
        return 10 + vectors / 2 * max(MIN_ROWS / max(height, 1), 1 + 2 / max(depth, 1))
    each = (8 if node.attrs.get("fn") in COSTLY else 0) + (1 if vectors <= _CACHED_VECTORS else 1.5)
    return 5 + max(vectors, 1) * each


def possible_cuts(loop: Node, cores: int) -> Iterator[tuple[Rows, int]]:
    for rows in independent_rows(loop):
        if dynamic_sizes(tuple(rows.sizes)):
            yield rows, min(cores, 4)
        else:
            most = min(min(rows.sizes) // 2, _MAX_PARTS)  # Kernels expect no new size of 1.
            yield from ((rows, parts) for parts in range(2, most + 1) if math.gcd(*rows.sizes) % parts == 0)


def best_cut(loop: Node, cores: int) -> tuple[Rows, int] | None:
    kernels = _kernels(loop)
    costs = [(_cycles(node, None, 1, loop), times) for node, times in kernels]
    if sum(cost * times for cost, times in costs) < _MIN_WORK:
        return None
    users = users_in_loop(loop)
    if all(only_updates(loop, at, users) for at in range(len(loop.outs) - 1)):
        return None  # Threads can share its iterations.
    # Unsplit, threads would share each large kernel, with some of its data in the wrong cache.
    least = 0.9 * sum(min(cost, 1.3 * cost / cores + _MEETING) * times for cost, times in costs)
    best = None
    for rows, parts in possible_cuts(loop, cores):
        each = sum(_cycles(node, rows, parts, loop) * times for node, times in kernels)
        totals = sum(estimated_count(value.shape) for value in rows.partial.intersection(loop.outs))
        cost = each * -(-parts // cores) + parts * totals / 2
        if cost < least and not _cuts_vectors(kernels, rows, parts):
            best, least = (rows, parts), 0.95 * cost
    return best


def _cuts_vectors(kernels: Sequence[tuple[Node, int]], rows: Rows, parts: int) -> bool:
    """Whether a matrix would be left with short rows."""
    return any(
        estimated_count(value.shape[axis:]) < 64 * parts and estimated_count(value.shape[:axis]) > 4
        for node, _ in kernels
        for value in {"update": [], "reduce": node.args}.get(node.op, node.outs)
        if (axis := rows.axes.get(value)) is not None
    )
