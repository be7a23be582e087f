"""Three passes that make matrix products do less work."""

from __future__ import annotations

import math
from dataclasses import replace

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import Insertion, as_index, as_size
from eddyflow.compiler.ir.nodes import Carry, Contract, Empty, If, Map, Merge, Node, Program, Reshape, View, While
from eddyflow.compiler.ir.uses import Users, users_in
from eddyflow.compiler.ir.values import BOOL, Value, is_outside, is_static, static_count

_SAVED_STEPS = 16
_MAX_SHALLOW = 8  # Terms in each sum. With so few, the time goes into reading and writing the total.
_MIN_TOTAL = 2048  # Elements.


def narrow_products(program: Program) -> None:
    """Skip the columns that nothing reads.

    The gradient of `concat([x, h], 1) @ w` is one product, though often only the part for `h` is wanted.

        g: f32[8, 96] = contract a, b;  dh = g[:, 32:]    =>    g: f32[8, 64] = contract a[:, 32:], b[:, 32:];  dh = g
    """
    users = users_in(program)
    for node in program.all_of(Contract):
        result, following = node.out, users[node.out][0]
        matrix, axis = result, result.rank - 1
        if len(users[result]) == 1 and isinstance(following, Reshape):
            # A product by panels has the shape [..., panel, column], and is then reshaped.
            matrix, axis = following.out, result.rank - 2
        columns = result.shape[axis:]
        if axis < 0 or not matrix.shape or matrix.shape[:-1] != result.shape[:axis] or not is_static(columns):
            continue
        readers = [user for user in users[matrix] if isinstance(user, View)]
        used = [read for reader in readers if (read := _columns(reader, matrix)) is not None]
        if len(used) < len(users[matrix]):
            continue
        width = math.prod(columns[1:])
        first, stop = min(each.start for each in used) // width, math.ceil(max(each.stop for each in used) / width)
        if 1 < stop - first < columns[0]:
            made, domain = Insertion.near(node), (*node.a.shape[:axis], stop - first, *node.a.shape[axis + 1 :])
            node.a, node.b = (
                made.view(each, domain, views.along(len(domain), axis, first)) for each in (node.a, node.b)
            )
            made.insert_before(node)
            result.shape, matrix.shape = domain[: result.rank], (*matrix.shape[:-1], (stop - first) * width)
            for reader in readers:
                reader.starts[-1] = as_index(as_size(reader.starts[-1]) - first * width)


def _columns(reader: View, matrix: Value) -> range | None:
    """The columns of `matrix` that a view reads, if they are known."""
    if reader.base is not matrix or matrix in reader.starts:
        return None
    start, pairs = reader.starts[-1], reader.terms[-1]
    sizes = [reader.out.shape[axis] for axis, _ in pairs]
    if start.const is None or start.shape or not is_static(sizes) or any(step < 0 for _, step in pairs):
        return None
    return range(int(start.const), int(start.const) + 1 + sum(step * (n - 1) for (_, step), n in zip(pairs, sizes)))


def fuse_addends(program: Program) -> None:
    """Add a product into a total from its registers. A weight's gradient does this in every iteration.

    p = contract a, b;  y = map add total, p    =>    y = contract a, b, total
    """
    if not program.all_of(Contract):
        return
    users = users_in(program)
    replaced: dict[Node, Node] = {}
    for node in program.all_of(Map):
        if node.fn != "add" or not all(operand.shape for operand in node.operands):
            continue
        for total, term in (node.operands, node.operands[::-1]):
            product = term.node.x.node if isinstance(term.node, Reshape) else term.node
            if (
                isinstance(product, Contract)
                and product.addend is None
                and product.region is node.region
                and len(users[term]) == len(users[product.out]) == 1
                and not isinstance(total.node, (View, Map))
            ):
                replaced[node] = Insertion.near(product).add(replace(product, addend=total))
                replaced[node].define(node.out)
                break
    for region in {node.region for node in replaced}:
        region.nodes = [replaced.get(node, node) for node in region.nodes]


def batch_shallow_products(program: Program) -> None:
    """With a small batch, a weight's gradient saves up the operands of 16 iterations for one product.

    for i (t) { next contract a, b, t }    =>    for i (t, sa, sb) { sa[i % 16] = a;  sb[i % 16] = b
                                                                     next if due: contract sa, sb, t  else: t }
    """
    users = users_in(program)
    for loop in program.all_of(While):
        for carry in list(loop.carries) if loop.trips is not None else ():
            node = carry.next.node
            if isinstance(node, Contract) and node.addend is carry.param and _is_shallow(node, carry, loop, users):
                _save_up(node, carry.param, loop)


def _factor_views(node: Contract) -> list[View]:
    return [factor.node for factor in (node.a, node.b) if isinstance(factor.node, View)]


def _is_shallow(node: Contract, carry: Carry, loop: While, users: Users) -> bool:
    domain, factors = node.a.shape, _factor_views(node)
    return (
        node.region is loop.body
        and len(users[carry.param]) == len(users[node.out]) == 1
        and is_static(domain)
        and math.prod(domain[-node.depth :]) <= _MAX_SHALLOW
        and math.prod(domain[: -node.depth]) >= _MIN_TOTAL
        and all(is_outside(start, loop.test) and not start.shape for view in factors for start in view.starts)
        and all(4 * (static_count(view.base.shape) or math.inf) <= math.prod(domain) for view in factors)
    )


def _save_up(node: Contract, total: Value, loop: While) -> None:
    assert loop.trips is not None
    before, made = Insertion.near(loop), Insertion.near(node)
    slot = made.scalar("and", loop.index, _SAVED_STEPS - 1)
    count = made.scalar("add", slot, 1)
    count.lo, count.hi = 1, _SAVED_STEPS
    stacks = []
    for view in _factor_views(node):
        saved = Value(view.base.dtype, (_SAVED_STEPS, *view.base.shape), loop.test)
        init = before.new(Empty(), saved.dtype, saved.shape)
        stacks.append(made.update(saved, view.base, [(slot, ()), *views.whole(view.base.rank)]))
        loop.carries.append(Carry(init, saved, stacks[-1], Value(saved.dtype, saved.shape, loop.region, loop)))
    is_last = made.scalar("eq", made.scalar("add", loop.index, 1), loop.trips, dtype=BOOL)
    is_due = made.scalar("or", made.scalar("eq", count, _SAVED_STEPS, dtype=BOOL), is_last, dtype=BOOL)
    branch = made.add(If(is_due, loop.body))
    # The saved steps are one more axis to sum over.
    flush, kept, factors = Insertion(branch.arms[0], node.source), node.a.rank - node.depth, []
    for view, stack in zip(_factor_views(node), stacks):
        terms = [[(axis if axis < kept else axis + 1, step) for axis, step in pairs] for pairs in view.terms]
        domain = (*view.out.shape[:kept], count, *view.out.shape[kept:])
        factors.append(flush.view(stack, domain, [(0, [(kept, 1)]), *zip(view.starts, terms)]))
    flushed = flush.new(Contract(factors[0], factors[1], node.depth + 1, total), total.dtype, total.shape)
    branch.arms[0].nodes, branch.merges = list(flush), [Merge(flushed, total, node.out)]
    node.out.node = branch
    made.replace(node)
    before.insert_before(loop)
