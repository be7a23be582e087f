"""Finding what uses a value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from eddyflow.compiler.ir import polynomials as poly
from eddyflow.compiler.ir.nodes import Carry, Node, Region, Update, While
from eddyflow.compiler.ir.values import Value

Users = dict[Value, list[Node | None]]


def operands(node: Node) -> Iterator[Value]:
    """What a node uses, with all that is used inside it."""
    yield from node.args
    for region in node.regions:
        yield from region.results
        for inner in region.nodes:
            yield from operands(inner)


def users_in(root: Region) -> Users:
    """A node for each use of a value, or None where it is a region's result."""
    found: Users = defaultdict(list)
    nodes = list(root.all_nodes())
    for node in nodes:
        for value in node.args:
            found[value].append(node)
    for region in (root, *(region for node in nodes for region in node.regions)):
        for value in region.results:
            found[value].append(None)
    return found


def users_in_loop(loop: While) -> Users:
    """As `users_in` the body. A use in the loop's test counts as None."""
    users = users_in(loop.body)
    for value in (value for node in loop.test.nodes for value in operands(node)):
        users[value].append(None)
    return users


def only_updates(loop: While, carry: Carry, users: Users) -> list[Update]:
    """The updates of a carry, from the last to the first, if the loop never reads it, as with a tape."""
    value, chain = carry.next, []
    while isinstance(value.node, Update) and value.region is loop.body and len(users[value]) == 1:
        chain.append(value.node)
        value = value.node.base
    return chain if value is carry.param and len(users[value]) == 1 else []


def is_own_row(row: Value, loop: While) -> bool:
    """Whether the scalar `row` differs in every iteration of `loop`."""
    terms = {} if row.shape else poly.of(row)
    return (loop.index,) in terms and all(
        term == (loop.index,) or all(each.region.depth < loop.test.depth for each in term) for term in terms
    )
