"""Making the matrix products of a loop do less work."""

from __future__ import annotations

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import as_index, as_size
from eddyflow.compiler.ir.control_flow import is_outside
from eddyflow.compiler.ir.nodes import BOOL, Node, Region, Value, is_static, static_count
from eddyflow.compiler.ir.uses import NewNodes, Users, users_in

_SAVED_STEPS = 16
_MAX_SHALLOW = 8  # Terms in each sum. With so few, the time goes into reading and writing the total.
_MIN_TOTAL = 2048  # Elements.


def drop_unused_columns(root: Region) -> None:
    """The gradient of `concat([x, h], 1) @ w` is one product, though often only the part for `h` is wanted."""
    users = users_in(root)
    for node in [node for node in root.all_nodes() if node.op == "contract"]:
        result, following = node.out, users[node.out][0]
        # A product by panels has the shape [..., panel, column], and is then reshaped.
        by_panels = len(users[result]) == 1 and following is not None and following.op == "reshape"
        matrix, axis = (following.out, result.rank - 2) if following and by_panels else (result, result.rank - 1)
        if axis < 0 or matrix.shape[:-1] != result.shape[:axis] or not is_static(result.shape[axis:]):
            continue
        width, used = static_count(result.shape[axis + 1 :]), [_columns(user, matrix) for user in users[matrix]]
        if None in used or not matrix.shape:
            continue
        first, stop = min(each.start for each in used) // width, -(-max(each.stop for each in used) // width)  # type: ignore[union-attr]
        if 1 < stop - first < result.shape[axis]:
            made, domain = NewNodes.near(node), node.args[0].shape
            domain = (*domain[:axis], stop - first, *domain[axis + 1 :])
            node.args = [made.view(arg, domain, views.along(len(domain), axis, first)) for arg in node.args]
            made.insert_before(node)
            result.shape, matrix.shape = domain[: result.rank], (*matrix.shape[:-1], (stop - first) * width)
            for view in filter(None, users[matrix]):
                view.args[-1] = as_index(as_size(view.args[-1]) - first * width)


def _columns(user: Node | None, matrix: Value) -> range | None:
    if user is None or user.op != "view" or user.args[0] is not matrix or matrix in user.args[1:]:
        return None
    start, pairs, shape = user.args[-1], user.attrs["terms"][-1], user.out.shape
    if start.const is None or start.shape or any(step < 0 or type(shape[axis]) is not int for axis, step in pairs):
        return None
    return range(int(start.const), int(start.const) + 1 + sum(step * (shape[axis] - 1) for axis, step in pairs))


def accumulate_products(root: Region) -> None:
    """`total + a @ b` adds into `total` from registers. A weight's gradient does this in every iteration."""
    users, merged = users_in(root), set()
    for node in root.all_nodes():
        if node.op != "map" or node.attrs["fn"] != "add" or not all(arg.shape for arg in node.args):
            continue
        for total, term in (node.args, node.args[::-1]):
            product = term.node.args[0] if term.op == "reshape" else term
            if (
                product.op == "contract"
                and len(product.node.args) == 2
                and product.region is node.region
                and len(users[term]) == len(users[product]) == 1
                and total.op not in ("view", "map")
            ):
                merged.update([product.node, term.node])
                node.op, node.args, node.attrs = "contract", [*product.node.args, total], product.node.attrs
                break
    for region in {node.region for node in merged}:
        region.nodes = [node for node in region.nodes if node not in merged]


def batch_shallow_products(root: Region) -> None:
    """With a small batch, a weight's gradient saves up the operands of several iterations for one product."""
    users = users_in(root)
    for loop in [node for node in root.all_nodes() if node.op == "while" and node.attrs["counted"]]:
        test, body = loop.regions
        for param, result in list(zip(test.params[1:], body.results)):
            if result.op == "contract" and result.node.args[2:] == [param] and _is_shallow(result.node, loop, users):
                _save_up(result.node, loop)


def _is_shallow(node: Node, loop: Node, users: Users) -> bool:
    (test, body), (a, b, total) = loop.regions, node.args
    return (
        node.region is body
        and len(users[total]) == len(users[node.out]) == 1
        and is_static(a.shape)
        and static_count(a.shape[-node.attrs["depth"] :]) <= _MAX_SHALLOW
        and static_count(total.shape) >= _MIN_TOTAL
        and all(is_outside(start, test) and not start.shape for each in (a, b) for start in each.node.args[1:])
        and all(4 * (static_count(each.node.args[0].shape) or 2**62) <= static_count(a.shape) for each in (a, b))
    )


def _save_up(node: Node, loop: Node) -> None:
    (test, body), before, made = loop.regions, NewNodes.near(loop), NewNodes.near(node)
    index, arms = test.params[0], (Region("arm", body), Region("arm", body))
    slot = made.scalar("and", index, _SAVED_STEPS - 1)
    count = made.scalar("add", slot, 1)
    count.lo, count.hi = 1, _SAVED_STEPS
    kept, flush, operands = node.args[0].rank - node.attrs["depth"], NewNodes(arms[0], node.attrs["source"]), []
    for operand in node.args[:2]:
        base, *starts = operand.node.args
        saved = Value(base.dtype, (_SAVED_STEPS, *base.shape), test)
        loop.args.append(before.new("empty", [], saved.dtype, saved.shape))
        test.params.append(saved)
        body.results.append(made.update(saved, base, [(slot, ()), *views.whole(base.rank)]))
        loop.outs.append(Value(saved.dtype, saved.shape, loop.region, loop))
        terms = [[(axis + (axis >= kept), step) for axis, step in pairs] for pairs in operand.node.attrs["terms"]]
        domain = (*operand.shape[:kept], count, *operand.shape[kept:])
        operands.append(flush.view(body.results[-1], domain, [(0, [(kept, 1)]), *zip(starts, terms)]))
    total = node.args[2]
    arms[0].results = [
        flush.new("contract", [*operands, total], total.dtype, total.shape, depth=node.attrs["depth"] + 1)
    ]
    arms[0].nodes, arms[1].results = list(flush), [total]
    is_last = made.scalar("eq", made.scalar("add", index, 1), loop.args[1], dtype=BOOL)
    is_due = made.scalar("or", made.scalar("eq", count, _SAVED_STEPS, dtype=BOOL), is_last, dtype=BOOL)
    made.define(node.out, "if", [is_due]).node.regions = arms
    made.replace(node)
    before.insert_before(loop)
