"""Following the sums of which each part of a partitioned loop has only its own share, such as a weight's gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.nodes import Concat, Construct, Map, Node, Pack, Reduce, Reshape, Update, View, While
from eddyflow.compiler.ir.values import Value


def partial_sums(loop: While, nodes: Sequence[Node], summed: set[Value]) -> set[Value] | None:
    """All that follows from `summed`, or None unless adding up the parts' results gives the true one."""
    constructs = [node for node in (loop, *nodes) if isinstance(node, Construct)]
    plain = [node for node in nodes if not isinstance(node, Construct)]
    partial = _closure(summed, plain, constructs)
    for node in plain:
        if partial.intersection(node.args) and not (_is_linear(node, partial) and summed.isdisjoint(node.outs)):
            return None
    for construct in constructs:
        if not partial.isdisjoint(construct.control_operands()):
            return None
        for passed in construct.passed:
            first, second = (use.value for use in passed.sources)
            sources = [second] if construct is loop else [first, second]  # Only one part takes the loop's start.
            if passed.value in partial and not _are_shares(sources, partial):
                return None
    return partial


def _closure(summed: set[Value], plain: Sequence[Node], constructs: Sequence[Construct]) -> set[Value]:
    partial = set(summed)
    while True:
        count = len(partial)
        for node in plain:
            if not partial.isdisjoint(node.args):
                partial.update(node.outs)
        for passed in (passed for construct in constructs for passed in construct.passed):
            if passed.value in partial or any(use.value in partial for use in passed.sources):
                partial.update([passed.value, passed.result])
        if len(partial) == count:
            return partial


def _number(value: Value) -> float | None:
    same = views.filler(value)
    return None if same is None or same.const is None else same.const.item()


def _are_shares(values: Sequence[Value], partial: set[Value]) -> bool:
    return all(value in partial or _number(value) == 0 for value in values)


def _is_linear(node: Node, partial: set[Value]) -> bool:
    match node:
        case View():
            return node.base in partial and partial.isdisjoint(node.starts)
        case Update(mode="set" | "add"):
            return _are_shares([node.base, node.value], partial) and partial.isdisjoint(node.starts)
        case Map(fn="mul" | "div", operands=[a, b]) if node.out.dtype.kind == "f":
            factor = _number(b if node.fn == "div" or a in partial else a)
            return factor is not None and factor != 0 and math.isfinite(factor)
        case Map(fn="add" | "sub" | "neg") | Reduce(fn="add") | Reshape() | Concat() | Pack():
            return _are_shares(node.args, partial)
    return False
