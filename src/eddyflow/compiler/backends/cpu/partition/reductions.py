"""Splitting a long reduction that has few results, so that threads can share it.

    y = reduce add x: f32[4096, 16] over 0    =>    p = reduce add view(x): f32[8, 512, 16] over 1
                                                    y = reduce add p: f32[8, 16] over 0

Threads share a kernel by its results, so a loss or a bias's gradient would otherwise run on one. The same goes for a
product with a small result and a long sum, as the gradient of a convolution's filter is.
"""

from __future__ import annotations

import math

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import Insertion
from eddyflow.compiler.ir.nodes import Contract, Node, Reduce, Region, View, While
from eddyflow.compiler.ir.values import Shape, Value, estimated_count

_ELEMENTS_PER_CYCLE = 4
_RESULTS_PER_UNIT = {Reduce: 64, Contract: 512}  # About what one thread takes at a time: some vectors, or a tile.


def split_reductions(region: Region, threads: int) -> None:
    """Loops are left alone: their kernels are mostly small, and threads may share the loop itself."""
    nodes: list[Node] = []
    for node in region.nodes:
        nodes += _in_two_stages(node, threads) or [node]
        for inner in () if isinstance(node, While) else node.regions:
            split_reductions(inner, threads)
    region.nodes = nodes


def _in_two_stages(node: Node, threads: int) -> list[Node]:
    if isinstance(node, Reduce) and not node.fn.startswith("arg"):
        domain, cycles = node.x.shape, estimated_count(node.x.shape) // _ELEMENTS_PER_CYCLE
        least = cost_model.MIN_SHARED_WORK * cost_model.CHEAP_KERNEL_PATIENCE
    elif isinstance(node, Contract) and node.addend is None:
        domain, cycles = node.a.shape, estimated_count(node.a.shape) // cost_model.FINE
        least = cost_model.MIN_SHARED_WORK
    else:
        return []
    units = math.ceil(estimated_count(node.out.shape) / _RESULTS_PER_UNIT[type(node)])
    wanted = min(2 * threads, cycles // cost_model.MIN_SHARE)
    axis = next((axis for axis in node.axes if domain[axis] != 1), None)
    if axis is None or cycles < cost_model.least_shared(least, threads) or not 0 < units < min(threads, wanted):
        return []
    size, is_last = domain[axis], all(domain[later] == 1 for later in node.axes if later > axis)
    if not isinstance(size, int):
        return []
    parts = _divisor_near(size, wanted, most=size // 2 if is_last else size)
    if parts <= units:
        return []
    made, shape = Insertion.near(node), (parts, *node.out.shape)
    if isinstance(node, Reduce):
        first: Node = Reduce(node.fn, _cut(made, node.x, axis, parts), tuple(each + 1 for each in node.axes))
    else:
        first = Contract(_cut_view(made, node.a, axis, parts), _cut_view(made, node.b, axis, parts), node.depth)
    made.define(node.out, Reduce(getattr(node, "fn", "add"), made.new(first, node.out.dtype, shape), (0,)))
    return made


def _divisor_near(size: int, wanted: int, most: int) -> int:
    """The least divisor from `wanted` on, or else the greatest below it."""
    divisors = [parts for parts in range(1, min(most, 2 * wanted) + 1) if size % parts == 0] or [1]
    return next((parts for parts in divisors if parts >= wanted), divisors[-1])


def _cut_shape(shape: Shape, axis: int, parts: int) -> tuple[Shape, int]:
    size = shape[axis]
    assert isinstance(size, int)
    return (parts, *shape[:axis], size // parts, *shape[axis + 1 :]), size // parts


def _cut(made: Insertion, value: Value, axis: int, parts: int) -> Value:
    """`value` with a new first axis, which picks one of `parts` along `axis`."""
    shape, length = _cut_shape(value.shape, axis, parts)
    addressing = views.whole(value.rank, 1)
    addressing[axis] = (0, [(0, length), (axis + 1, 1)])
    return made.view(value, shape, addressing)


def _cut_view(made: Insertion, value: Value, axis: int, parts: int) -> Value:
    """As `_cut`, but straight on the view's base, which is how later passes expect a product's operands."""
    view = value.node
    if not isinstance(view, View) or any(start.shape for start in view.starts):
        return _cut(made, value, axis, parts)
    shape, length = _cut_shape(value.shape, axis, parts)
    terms = [
        [*((0, step * length) for each, step in pairs if each == axis), *((each + 1, step) for each, step in pairs)]
        for pairs in view.terms
    ]
    return made.view(view.base, shape, list(zip(view.starts, terms)))
