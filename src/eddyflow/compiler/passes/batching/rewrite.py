"""Putting the batch ahead of its loop, and cutting a long loop into chunks."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.ir import maps, polynomials, views
from eddyflow.compiler.ir.builder import Insertion, as_index, as_size, inside, rewrite, state
from eddyflow.compiler.ir.control_flow import Loop
from eddyflow.compiler.ir.nodes import Carry, Map, Node, Program, Region, While
from eddyflow.compiler.ir.values import I64, Size, Value, is_outside
from eddyflow.compiler.passes.batching import cost
from eddyflow.compiler.passes.batching.analysis import Ahead
from eddyflow.compiler.passes.batching.vectorize import Vectorizer
from eddyflow.compiler.passes.dce import eliminate_dead_code


def batch_iterations(program: Program) -> None:
    if cost.may_pay(program):
        rewrite(program, _batched)
        eliminate_dead_code(program)


def _batched(node: Node) -> Sequence[Value] | None:
    if not isinstance(node, While) or node.trips is None or node.test.nodes:
        return None
    ahead = Ahead(node)
    batch = cost.best_batch(ahead)
    if batch is None:
        return None
    if batch.size == node.known_trips:
        _read_from_batch(node, ahead, batch, 0, batch.size, node.index)
        return None
    if not all(is_outside(size, node.test) for carry in node.carries for size in carry.param.shape):
        return None  # The loop over chunks would have to carry those sizes too.
    return _in_chunks(node, node.trips, ahead, batch)


def _read_from_batch(loop: While, ahead: Ahead, batch: cost.Batch, first: Size, size: Size, row: Value) -> None:
    """Build the batch here, and let the body take its rows in place of computing them."""
    vectorizer, source = Vectorizer(ahead, first, size), state.source
    vectorizer.build(batch.nodes)
    state.source = source
    reads, rows = Insertion(loop.body, loop.source), {}
    for value in batch.results:
        rows[value] = vectorizer[value]
        if value in ahead.varying:
            rows[value] = reads.view(rows[value], value.shape, [(row, ()), *views.whole(value.rank)])
    regions = [loop.body, *(region for node in loop.inner_nodes() for region in node.regions)]
    uses = [use for region in regions for use in region.result_uses()]
    for use in uses + [use for node in loop.inner_nodes() for use in node.uses()]:
        use.set(rows.get(use.value, use.value))
    loop.body.nodes[:0] = reads


def _in_chunks(loop: While, trips: Value, ahead: Ahead, batch: cost.Batch) -> Sequence[Value]:
    """Move the loop into a new one, which takes over its results. Each time, it runs for one chunk."""
    chunks = Loop(None, as_size((trips + (batch.size - 1)) // batch.size))
    outer, results = chunks.node, loop.outs
    outer.is_strip_mined = loop.is_strip_mined = True
    with inside(chunks.body):
        first = chunks.index * batch.size
        is_even = loop.known_trips is not None and loop.known_trips % batch.size == 0
        size = batch.size if is_even else as_size(maps.minimum(trips - first, batch.size))
        within = Value(I64, (), loop.test)
        within.lo, within.hi = 0, batch.size - 1
        _move_into(loop, chunks.body)
        _read_from_batch(loop, ahead, batch, first, size, within)
        loop.trips, loop.offset = as_index(size), loop.offset + first
    _count_from(loop, first, within)
    chunks.body.nodes.append(loop)
    chunks.finish()
    outer.count, loop.count = loop.count, Value(I64, (), chunks.body, loop)
    for carry in loop.carries:
        param, last = _like(carry.param, outer.test, None), _like(carry.param, outer.body, loop)
        outer.carries.append(Carry(carry.init, param, last, carry.result))
        carry.init, carry.result = param, last
    for result in results:
        result.node = outer
    return results


def _like(value: Value, region: Region, node: Node | None) -> Value:
    twin = Value(value.dtype, value.shape, region, node)
    twin.lo, twin.hi = value.lo, value.hi
    return twin


def _move_into(loop: While, region: Region) -> None:
    """In place, since a copy would forget how far out the loop's work may still move."""
    deeper = region.depth - loop.region.depth
    loop.region = loop.test.parent = region
    for node in (loop, *loop.inner_nodes()):
        for inner in node.regions:
            inner.depth += deeper


def _count_from(loop: While, first: Value, within: Value) -> None:
    """Let the loop count with `within`. Its old index, which the body goes on using, becomes `first + within`."""
    number, loop.index = loop.index, within
    start = Insertion(loop.body, loop.source)
    start.define(number, Map("add", [first, within]))
    number.poly = {**polynomials.of(first), (within,): 1}
    loop.body.nodes[:0] = start
