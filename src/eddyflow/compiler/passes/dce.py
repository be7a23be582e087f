"""Dropping the nodes, carries and branch results that nothing needs."""

from __future__ import annotations

from collections.abc import Iterable

from eddyflow.compiler.ir.nodes import EFFECTS, Node, Region, Value, dynamic_sizes


def prune(root: Region) -> None:
    owners = {region: node for node in root.all_nodes() for region in node.regions}
    live: set[Value] = set()
    kept: set[Node] = set()
    pending: list[Value] = []

    def need(values: Iterable[Value]) -> None:
        for value in values:
            if value not in live:
                live.add(value)
                pending.append(value)

    def keep(node: Node | None) -> None:
        while node is not None and node not in kept:
            kept.add(node)
            need([*node.args[:2], *node.regions[0].results] if node.op == "while" else node.args)
            node = owners.get(node.region)

    need(root.results)
    for node in root.all_nodes():
        # A loop that may never end is an effect too: a run must wait for it.
        if node.op in EFFECTS or node.attrs.get("in_place") or (node.op == "while" and not node.attrs["counted"]):
            keep(node)
    while pending:
        value = pending.pop()
        need(dynamic_sizes(value.shape))
        maker = value.node or owners.get(value.region)
        keep(maker)
        if maker is not None and maker.op == "if":
            need(arm.results[maker.outs.index(value)] for arm in maker.regions)
        elif maker is not None and maker.op == "while":
            test, body = maker.regions
            position = (maker.outs if value.node else test.params).index(value)
            need([test.params[position], maker.args[position + 1], body.results[position - 1]] if position else [])
    _sweep(root, kept, live)


def _sweep(region: Region, kept: set[Node], live: set[Value]) -> None:
    region.nodes = [node for node in region.nodes if node in kept]
    for node in region.nodes:
        if node.op == "if":
            used = [position for position, out in enumerate(node.outs) if out in live]
            node.outs = [node.outs[position] for position in used]
            for arm in node.regions:
                arm.results = [arm.results[position] for position in used]
        elif node.op == "while":
            test, body = node.regions
            used = [position for position, param in enumerate(test.params) if position and param in live]
            node.args[2:] = [node.args[position + 1] for position in used]
            body.results = [body.results[position - 1] for position in used]
            node.outs[1:] = [node.outs[position] for position in used]
            test.params[1:] = [test.params[position] for position in used]
        for inner in node.regions:
            _sweep(inner, kept, live)
