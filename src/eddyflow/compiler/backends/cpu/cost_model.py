"""Every estimate of time that the CPU back end makes, in processor cycles.

Estimates only choose between correct programs. `benchmarks/costs.py` times the two numbers marked *measured*: on a
Zen 3 processor it gives 8 to 12 cycles for COSTLY_VECTOR and about 9,000 for MEETING, less than the value here. The
numbers marked *tuned* are margins and thresholds that were set by hand and have no direct measurement. The same
script halves and doubles each one, and times the workloads whose code changes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir.nodes import Contract, Map, Node, Reduce, View, While
from eddyflow.compiler.ir.values import UNKNOWN_SIZE, estimated_count

# Map functions that take a polynomial or a division, and so cost several times a plain instruction.
COSTLY = frozenset(
    "exp expm1 log log1p tanh sin cos pow div rem sqrt asin acos atan atan2 asinh acosh erf erfc lgamma".split()
)
COSTLY_VECTOR = 8  # Measured: one such function on one vector.
COSTLY_SCALAR = 10  # Tuned.
MEETING = 15_000  # Measured: for threads to share one kernel, with moving its data between their caches.

MIN_SHARED_WORK = 24_000  # Tuned: less than this is not worth waking a thread for.
CHEAP_KERNEL_PATIENCE = 4  # Tuned: a cheap kernel must be this much longer, as moving its data costs as much again.
MIN_SHARE = 6_000  # Of a kernel that is shared anyway. Not measured: that takes more than two cores.
MAX_INLINE_WORK = 600  # Tuned: a call would cost a smaller kernel in a loop too much.
MAX_WORK_WITH_GIL = 20_000  # Tuned: a shorter run keeps the GIL, since handing it over would be a large share.

MIN_PARTITIONED_WORK = 200_000  # Tuned: of a whole loop.
MIN_PRODUCT_ROWS = 4  # Tuned: fewer rows do not repay reading the other operand.
SHARING_OVERHEAD = 1.3  # Tuned: a shared kernel finds some of its data in another core's cache.
_USUAL_UNITS = 8  # A kernel in a loop seldom has more for threads to share.
_CACHED_VECTORS = 128  # Tuned: a larger tensor is slower to go through.
_NOMINAL_VECTOR = 32  # Bytes. Partitioning counts in these on every processor, so that it decides alike on all.

MIN_RELAID_WORK = 50_000  # Tuned: of a whole loop, for layout assignment to look at it.
MIN_LAYOUT_GAIN = 1.3  # Tuned: the estimates are rough, so a new layout must promise this much.

FINE = 32  # `element_work` counts in this many parts of a cycle.


def trips(loop: While) -> int:
    return UNKNOWN_SIZE if loop.known_trips is None else loop.known_trips


def is_costly(node: Node) -> bool:
    return isinstance(node, Map) and node.fn in COSTLY


def element_work(nest: LoopNest) -> int:
    """For one element of a fused kernel, in FINE parts of a cycle. This is quick, and is asked of every kernel."""
    if nest.summed:
        return 1
    return 4 + sum(3 * COSTLY_VECTOR if expr.kind in COSTLY else 3 for expr in walk(nest.exprs))


def node_cycles(node: Node, sizes: Sequence[float], itemsize: int) -> float:
    """For a node that is not yet fused, if its domain had these sizes. Partitioning asks what a part would cost."""
    if not sizes:
        return 2
    vectors = math.prod(sizes) * itemsize / _NOMINAL_VECTOR
    if isinstance(node, Contract) and isinstance(node.b.node, View):
        # Each part of a sum writes the whole result.
        walked = {axis for pairs in node.b.node.terms for axis, _ in pairs}
        height = math.prod(size for axis, size in enumerate(sizes[: node.out.rank]) if axis not in walked)
        depth = math.prod(sizes[node.out.rank :])
        return 10 + vectors / 2 * max(MIN_PRODUCT_ROWS / max(height, 1), 1 + 2 / max(depth, 1))
    each = (COSTLY_VECTOR if is_costly(node) else 0) + (1 if vectors <= _CACHED_VECTORS else 1.5)
    return 5 + max(vectors, 1) * each


def least_shared(cycles: int, threads: int) -> int:
    """The work from which sharing pays, given that for two threads. More of them save more for the same meeting."""
    threads = max(threads, 2)
    return cycles * threads // (2 * (threads - 1))


def shared_cycles(cycles: float, threads: int) -> float:
    """For a kernel that threads share if that is quicker."""
    return min(cycles, max(SHARING_OVERHEAD * cycles / min(threads, _USUAL_UNITS), MIN_SHARE) + MEETING)


def nest_cycles(node: Node, nest: LoopNest, target: Target) -> float:
    """For a fused kernel, by how well its addresses fill vectors. Layout assignment compares these."""
    exprs, lanes = list(walk([*nest.exprs, *nest.address.gathers])), target.lanes(nest.exprs[0].dtype)
    addresses = [nest.address, *(expr.address for expr in exprs if expr.kind == "load")]
    sizes = [max(estimated_count((size,)), 1) for size in nest.domain]
    reduced = set(node.axes) if isinstance(node, (Reduce, Contract)) else set()
    each = 0.5
    if not isinstance(node, Contract):
        each += sum(COSTLY_VECTOR if expr.kind in COSTLY else 0.4 for expr in exprs)

    def along(axes: list[int]) -> float:
        """For one element, with vectors along the last of `axes`, and any that all addresses run straight through."""
        run = sizes[axes[-1]]
        for axis in reversed(axes[:-1]):
            if any(_stride(address, axis) != run * _stride(address, axes[-1]) for address in addresses):
                break
            run *= sizes[axis]
        scattered = sum(_stride(address, axes[-1]) not in (-1, 0, 1) for address in addresses)
        if axes[-1] in reduced:
            ending = 5.0  # Folding a vector into one number.
        else:
            ending = 0.0 if reduced else 0.5
        return (each * math.ceil(run / lanes) + ending) / run + 0.7 * scattered

    long_axes = [axis for axis, size in enumerate(sizes) if size > 1]
    choices = [[axis for axis in long_axes if axis not in reduced]]
    if isinstance(node, Reduce):
        choices.append([axis for axis in long_axes if axis in reduced])
    return 2 + math.prod(sizes) * min((along(axes) for axes in choices if axes), default=0)


def _stride(address: Affine, axis: int) -> float:
    """An estimate, or NaN if the address moves irregularly along the axis."""
    if any(expr.address is not None and axis in expr.address for expr in walk(address.gathers)):
        return math.nan
    return sum(factor * estimated_count(term) for term, factor in address.get(axis, {}).items())
