"""What passes need to change the IR after it was built."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import as_index
from eddyflow.compiler.ir.nodes import I64, Node, Region, Shape, Size, Value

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


def users_in_loop(loop: Node) -> Users:
    test, body = loop.regions
    users = users_in(body)
    for value in (value for node in test.nodes for value in operands(node)):
        users[value].append(None)
    return users


def only_updates(loop: Node, at: int, users: Users) -> list[Node]:
    """The updates of carry number `at`, if the loop never reads it, as with a tape."""
    test, body = loop.regions
    value, chain = body.results[at], []
    while value.op == "update" and value.region is body and len(users[value]) == 1:
        chain.append(value.node)
        value = value.node.args[0]
    return chain if value is test.params[at + 1] and len(users[value]) == 1 else []


class NewNodes(list[Node]):
    """Nodes made in order, with none of the builder's merging and moving."""

    def __init__(self, region: Region, source: Any) -> None:
        self.region, self.source = region, source

    @classmethod
    def near(cls, node: Node) -> NewNodes:
        return cls(node.region, node.attrs["source"])

    def insert_before(self, node: Node) -> None:
        position = node.region.nodes.index(node)
        node.region.nodes[position:position] = self

    def replace(self, node: Node) -> None:
        self.insert_before(node)
        node.region.nodes.remove(node)

    def define(self, value: Value, op: str, args: Sequence[Size], **attrs: Any) -> Value:
        node = Node(op, list(map(as_index, args)), {**attrs, "source": self.source}, self.region)
        node.outs, value.node = [value], node
        self.append(node)
        return value

    def new(self, op: str, args: Sequence[Size], dtype: Any = I64, shape: Shape = (), **attrs: Any) -> Value:
        return self.define(Value(dtype, shape, self.region), op, args, **attrs)

    def scalar(self, fn: str, *args: Size, dtype: Any = I64) -> Value:
        return self.new("map", args, dtype, fn=fn)

    def view(self, base: Value, shape: Shape, addressing: views.Addressing, value: Value | None = None) -> Value:
        starts, terms = views.normalized(shape, addressing)
        value = Value(base.dtype, shape, self.region) if value is None else value
        return self.define(value, "view", [base, *starts], terms=terms)

    def update(self, base: Value, value: Value, addressing: views.Addressing, **attrs: Any) -> Value:
        starts, terms = views.normalized(value.shape, addressing)
        return self.new("update", [base, value, *starts], base.dtype, base.shape, terms=terms, mode="set", **attrs)
