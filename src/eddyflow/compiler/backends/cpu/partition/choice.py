"""Whether a loop gains by being partitioned, along which axes, and into how many parts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.partition.analysis import Sharding, holder_of, shardings
from eddyflow.compiler.ir.nodes import Contract, Empty, Node, Reduce, Reshape, Update, Use, View, While
from eddyflow.compiler.ir.uses import only_updates, users_in_loop
from eddyflow.compiler.ir.values import estimated_count, is_static

_MAX_PARTS = 256
_MIN_ROW = 64  # Elements that each part keeps of a matrix's row.


def possible_partitions(loop: While, threads: int) -> Iterator[tuple[Sharding, int]]:
    for sharding in shardings(loop):
        sizes = list(sharding.sizes)
        if is_static(sizes):
            most = min(min(sizes) // 2, _MAX_PARTS)  # Kernels expect no new size of 1.
            yield from ((sharding, parts) for parts in range(2, most + 1) if math.gcd(*sizes) % parts == 0)
        else:
            yield sharding, min(threads, _MAX_PARTS)


def best_partition(loop: While, threads: int) -> tuple[Sharding, int] | None:
    if loop.is_strip_mined:
        return None  # The parts would copy the whole loop's results for each chunk, or each compute all of the batch.
    kernels = list(_kernels(loop, 1))
    costs = [(_cycles(node, None, 1, loop), times) for node, times in kernels]
    if sum(cost * times for cost, times in costs) < cost_model.MIN_PARTITIONED_WORK:
        return None
    users = users_in_loop(loop)
    if all(only_updates(loop, carry, users) for carry in loop.carries):
        return None  # Threads can share its iterations.
    # To be chosen, a partition must beat sharing each large kernel, and then each earlier choice, by a margin.
    least = 0.9 * sum(cost_model.shared_cycles(cost, threads) * times for cost, times in costs)
    best = None
    for sharding, parts in possible_partitions(loop, threads):
        each = sum(_cycles(node, sharding, parts, loop) * times for node, times in kernels)
        totals = sum(estimated_count(value.shape) for value in sharding.partial.intersection(loop.outs))
        cost = each * math.ceil(parts / threads) + totals * max(
            parts / threads, 1
        )  # Threads share the summing of the parts.
        if cost < least and not _leaves_short_rows(kernels, sharding, parts):
            best, least = (sharding, parts), 0.95 * cost
    return best


def _kernels(construct: Node, times: int) -> Iterator[tuple[Node, int]]:
    """The nodes inside that compute or move tensors, and how often each runs."""
    times *= cost_model.trips(construct) if isinstance(construct, While) else 1
    for node in (node for region in construct.regions for node in region.nodes):
        if node.regions:
            yield from _kernels(node, times)
        elif node.outs and not isinstance(node, (View, Reshape, Empty)):
            yield node, times


def _cycles(node: Node, sharding: Sharding | None, parts: int, loop: While) -> float:
    """For one part."""
    operand = {Reduce: "x", Contract: "a", Update: "value"}.get(type(node))  # The one whose shape is the domain.
    domain = node.out if operand is None else Use(node, operand).value
    sizes: list[float] = [estimated_count((size,)) for size in domain.shape]
    holder = domain if operand is None else holder_of(Use(node, operand), loop)
    if sharding is not None and holder in sharding.axes:
        sizes[sharding.axes[holder]] /= parts
    return cost_model.node_cycles(node, sizes, domain.dtype.itemsize)


def _leaves_short_rows(kernels: Sequence[tuple[Node, int]], sharding: Sharding, parts: int) -> bool:
    for node, _ in kernels:
        if isinstance(node, Update):
            continue
        for value in [node.x] if isinstance(node, Reduce) else node.outs:
            axis = sharding.axes.get(value)
            if axis is None:
                continue
            if estimated_count(value.shape[axis:]) < _MIN_ROW * parts and estimated_count(value.shape[:axis]) > 4:
                return True
    return False
