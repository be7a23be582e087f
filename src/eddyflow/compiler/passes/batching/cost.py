"""Whether batching pays, and how many iterations to take at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from eddyflow.compiler.ir.high_level import MatMul
from eddyflow.compiler.ir.nodes import Construct, Node, Program, Update, View, While
from eddyflow.compiler.ir.uses import operands
from eddyflow.compiler.ir.values import UNKNOWN_SIZE, Value, estimated_count
from eddyflow.compiler.passes.batching.analysis import Ahead

# Tuned on `benchmarks/batching.py`, which times loops on both sides of each with and without this pass.
_MIN_MATRIX = 2**15  # Bytes. A smaller one stays in the first cache, from where even one row at a time is quick.
_LARGE_MATRIX = 2**19  # Bytes. From the second cache, two rows are enough. Beyond it, several are not.
_FEW_ROWS = 4
_MIN_BATCH_ROWS = 8
_MIN_PRODUCT_SHARE = 2  # Multiplications in products, for each element of the other tensors that a batch stores.
_MAX_BATCH_ROWS = 256
_MAX_TENSOR_BYTES = 2**19  # So that each step finds its operand in cache.
_MAX_BATCH_BYTES = 2**26  # For all tensors together: the bound on the extra memory.


@dataclass(frozen=True)
class Batch:
    nodes: list[Node]  # Of the body, in order.
    results: list[Value]  # What the loop takes from the batch. It goes on computing the other values that it needs.
    size: int  # Iterations.


def may_pay(program: Program) -> bool:
    """A quick test, which spares most programs the analysis."""
    return any(node.region.in_loop for node in program.all_of(MatMul))


def shared_rows(node: Node, ahead: Ahead) -> int | None:
    """The rows that one iteration adds to a product with a matrix that all share, if the node is such a product."""
    if not isinstance(node, MatMul) or node.b.rank != 2 or (node.a in ahead.varying) == (node.b in ahead.varying):
        return None
    if node.a in ahead.varying:
        return estimated_count(node.a.shape[:-1])
    return estimated_count(node.b.shape[1:]) if node.a.rank == 2 else None


def _with_repeats(node: Node, times: int = 1) -> Iterator[tuple[Node, int]]:
    """The node and those inside it, each with how often it runs."""
    yield node, times
    if isinstance(node, While):
        times *= UNKNOWN_SIZE if node.known_trips is None else node.known_trips
    for region in node.regions:
        for inner in region.nodes:
            yield from _with_repeats(inner, times)


def _thin_products(node: Node, ahead: Ahead) -> Iterator[tuple[int, int]]:
    """The rows and the multiplications of each product in the node that batching would speed up."""
    for inner, times in _with_repeats(node):
        rows = shared_rows(inner, ahead)
        if rows is not None and rows <= _FEW_ROWS and isinstance(inner, MatMul):
            matrix = estimated_count((inner.b if inner.a in ahead.varying else inner.a).shape)
            if matrix * inner.out.dtype.itemsize >= (_MIN_MATRIX if rows == 1 else _LARGE_MATRIX):
                yield rows, rows * matrix * times


def best_batch(ahead: Ahead) -> Batch | None:
    """What to compute ahead of the loop, or None if it is best left as it is."""
    products = {node: found for node in ahead.nodes if (found := list(_thin_products(node, ahead)))}
    if not products:
        return None
    nodes = ahead.leading_to(products)
    rows = min(rows for found in products.values() for rows, _ in found)
    work = sum(work for found in products.values() for _, work in found)
    sizes, traffic = [], 0
    for inner, times in (pair for node in nodes for pair in _with_repeats(node)):
        for value in ahead.varying.intersection(() if isinstance(inner, View) else inner.outs):
            sizes.append(estimated_count(value.shape) * value.dtype.itemsize)
            if not isinstance(inner, Construct):
                written = inner.value if isinstance(inner, Update) and inner.base.is_param else value
                traffic += times * estimated_count(written.shape)
    trips = ahead.loop.known_trips
    size = min(_MAX_BATCH_ROWS // rows, _MAX_BATCH_BYTES // sum(sizes), trips or _MAX_BATCH_ROWS)
    size = min(size, max(_MAX_TENSOR_BYTES // max(sizes), 4 * _MIN_BATCH_ROWS))
    if size < 2 or size * rows < _MIN_BATCH_ROWS or work < _MIN_PRODUCT_SHARE * traffic:
        return None
    return Batch(nodes, _costly_results(nodes), size if trips is None else _even_size(trips, size))


def _costly_results(nodes: list[Node]) -> list[Value]:
    """The products and what follows from them. Not integers, which may be sizes or have ranges that others rely on."""
    costly: dict[Value, None] = {}
    for node in nodes:
        has_product = any(isinstance(each, MatMul) for each in (node, *node.inner_nodes()))
        if has_product or not costly.keys().isdisjoint(operands(node)):
            costly.update(dict.fromkeys(node.outs))
    return [value for value in costly if value.dtype.kind in "fc"]


def _even_size(trips: int, most: int) -> int:
    """Chunks that are all equal have a static size."""
    return next((size for size in range(most, most // 2, -1) if trips % size == 0), most)
