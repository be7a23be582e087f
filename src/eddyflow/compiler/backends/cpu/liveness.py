"""Which buffers each node touches, and what can be concluded about a loop from that."""

from __future__ import annotations

from functools import cache

from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, expression_args, is_lazy_kind
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import EFFECTS, REF, UNKNOWN_SIZE, Node, Region, Value, estimated_count, static_count

MIN_SHARED_WORK = 24_000  # Cycles. Less than this is not worth waking a thread for.
COSTLY = set(
    "exp expm1 log log1p tanh sin cos pow div rem sqrt asin acos atan atan2 asinh acosh erf erfc lgamma".split()
)


def has_buffer(value: Value) -> bool:
    return bool(value.shape) or value.dtype == REF


class Liveness:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.touches, self.work = cache(self._touches), cache(self._work)

    def owners(self, values: list[Value]) -> list[Value]:
        return [self.fusion.owner(value) for value in values if has_buffer(value)]

    def runs(self, node: Node) -> bool:
        """False for a node that is computed inside others."""
        return not (node.outs and is_lazy_kind(node.out)) or node.out in self.fusion.stored

    def _touches(self, node: Node) -> list[Value]:
        """The buffers from outside the node that must be alive while it runs."""
        if node.outs and node.outs[0] in self.fusion.aliases:
            return self.owners(node.outs)
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            fused = expression_args(node)
            direct = [arg for arg in node.args if arg not in fused or arg.dtype == REF and self.fusion.in_memory(arg)]
            direct += node.args[:1] * (node.op == "update")
            return list(dict.fromkeys(self.owners(direct + [load.value for load in kernel.loads])))
        found = self.owners(node.args) if self.runs(node) else []
        for region in node.regions:
            inner = self.owners(region.results) + [value for each in region.nodes for value in self.touches(each)]
            found += [value for value in inner if value.region.depth <= node.region.depth]
        return list(dict.fromkeys(found))

    def last_uses(self, region: Region) -> dict[Value, Node | None]:
        """The last node to touch each buffer, or None for one that the region's results need."""
        last: dict[Value, Node | None] = {value: node for node in region.nodes for value in self.touches(node)}
        last.update(dict.fromkeys(self.owners(region.results)))
        return last

    def _work(self, node: Node) -> int:
        """Roughly, cycles."""
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            return 2 + sum(
                estimated_count(piece.domain) * self.element_work(node, piece.exprs) // 32 for piece in kernel.pieces
            )
        inner = [sum(map(self.work, region.nodes)) for region in node.regions]
        if node.op == "while":
            trips = node.args[1].const if node.attrs["counted"] else None
            return (2 + sum(inner)) * (UNKNOWN_SIZE if trips is None else int(trips))
        return 1 + max(inner) if inner else 10 if node.attrs.get("fn") in COSTLY and self.runs(node) else 1

    def element_work(self, node: Node, exprs: list) -> int:
        """In 32nds of a cycle."""
        return 1 if node.op == "contract" else 4 + sum(24 if expr.kind in COSTLY else 3 for expr in walk(exprs))

    def is_bounded(self, node: Node) -> bool:
        """Whether `work` is more than a guess."""
        if node.op == "while" and not (node.attrs["counted"] and node.args[1].const is not None):
            return False
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            return all(static_count(piece.domain) is not None for piece in kernel.pieces)
        return node.op != "host" and all(self.is_bounded(each) for region in node.regions for each in region.nodes)

    def in_place_chain(self, loop: Node, position: int) -> list[Node] | None:
        """The nodes that turn carry `position` into its next value, if they do so in one buffer that nothing shares."""
        test, body = loop.regions
        param, value, chain = test.params[position + 1], body.results[position], []
        while value is not param:
            if value.op not in ("update", "resize", "contract") or value.region is not body:
                return None
            chain.append(value.node)
            if value.op == "contract" and len(value.node.args) < 3:
                return None
            value = value.node.args[2 if value.op == "contract" else 0]
        members, last = {param, *(node.out for node in chain)}, self.last_uses(body)
        for node in chain:
            base = node.args[2 if node.op == "contract" else 0]
            reads = self.owners([load.value for load in self.fusion.kernels[node].loads]) if node.op != "resize" else []
            if last[base] is not node or base in reads:
                return None
        for region in loop.regions:
            for node in region.all_nodes():
                passed = self.owners([value for inner in node.regions for value in inner.results])
                if node not in chain and self.runs(node) and not (node.outs and node.outs[0] in self.fusion.aliases):
                    passed += self.owners([arg for arg in node.args if arg not in expression_args(node)])
                if not members.isdisjoint(passed):
                    return None
        others = self.owners(body.results[:position] + body.results[position + 1 :])
        return chain if chain and members.isdisjoint(others) else None

    def is_parallel(self, loop: Node) -> bool:
        """Whether no iteration can see another: each has no effect but on its own row of each carry."""
        test, body = loop.regions
        nodes = list(body.all_nodes())
        if loop.attrs.get("independent"):
            return True
        if (
            not loop.attrs["counted"]
            or not body.results
            or any(node.op in EFFECTS - {"check", "mark"} for node in nodes)
        ):
            return False
        if any(value.dtype == REF for node in nodes for value in (*node.args, *node.outs)):
            return False
        if any(node.op == "mark" and not is_own_row(node.args[1], test.params[0]) for node in nodes):
            return False
        if sum(node.op == "mark" for node in nodes) != len({node.args[0] for node in nodes if node.op == "mark"}):
            return False
        for position, param in enumerate(test.params[1:]):
            chain = self.in_place_chain(loop, position) if param.shape else None
            if chain is None or any(node.op != "update" for node in chain):
                return False
            members, rows = {param, *(node.out for node in chain)}, set()
            for node in nodes:
                if node.op in ("view", "update") and node.args[0] in members and not node.attrs["terms"][0]:
                    rows.add(node.args[1 + (node.op == "update")])
                    if members.isdisjoint(node.args[1:]):
                        continue
                if not members.isdisjoint(node.args):
                    return False
            if len(rows) != 1 or not is_own_row(rows.pop(), test.params[0]):
                return False
        return True


def is_own_row(row: Value, index: Value) -> bool:
    """Whether `row` differs in every iteration."""
    terms = {} if row.shape else polynomials.of(row)
    return (index,) in terms and all(
        term == (index,) or all(each.region.depth < index.region.depth for each in term) for term in terms
    )
