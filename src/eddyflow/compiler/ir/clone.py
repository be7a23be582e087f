"""Copying a node with all that is inside it, so that a pass can try a change on the copy."""

from __future__ import annotations

import copy
from typing import TypeVar

from eddyflow.compiler.ir.nodes import Carry, If, Merge, Node, Region, While
from eddyflow.compiler.ir.values import Value

_Node = TypeVar("_Node", bound=Node)


def clone(node: _Node, region: Region, values: dict[Value, Value]) -> _Node:
    """A copy of `node` that belongs in `region`, but is not yet among its nodes.

    `values` maps the original's values to the copy's. Those that it holds on entry replace operands, and those that
    the node defines are added.
    """
    cloner = _Cloner(values)
    twin = cloner.node(node, region)
    cloner.finish()
    return twin


class _Cloner:
    def __init__(self, values: dict[Value, Value]) -> None:
        self.values = values
        self._defined: list[Value] = []

    def _get(self, value: Value) -> Value:
        return self.values.get(value, value)

    def _new(self, value: Value, region: Region, node: Node | None = None) -> Value:
        twin = self.values[value] = Value(value.dtype, value.shape, region, node)
        twin.lo, twin.hi, twin.poly = value.lo, value.hi, value.poly
        self._defined.append(twin)
        return twin

    def finish(self) -> None:
        """Shapes come last, since a carry's size may be another carry."""
        for twin in self._defined:
            twin.shape = tuple(size if isinstance(size, int) else self._get(size) for size in twin.shape)
            if twin.poly is not None:
                twin.poly = {
                    tuple(sorted(map(self._get, term), key=lambda unknown: unknown.number)): coefficient
                    for term, coefficient in twin.poly.items()
                }

    def node(self, node: _Node, region: Region) -> _Node:
        twin = copy.copy(node)
        twin.region = twin.barrier = region
        for name in node.OPERANDS:
            held = getattr(node, name)
            setattr(twin, name, list(map(self._get, held)) if isinstance(held, list) else self.values.get(held, held))
        if isinstance(node, If) and isinstance(twin, If):
            self._if(node, twin)
        elif isinstance(node, While) and isinstance(twin, While):
            self._while(node, twin)
        else:
            twin.define(*(self._new(out, region) for out in node.outs))
        return twin

    def _fill(self, original: Region, region: Region, owner: If | While) -> Region:
        region.owner = owner
        region.nodes = [self.node(node, region) for node in original.nodes]
        return region

    def _if(self, node: If, twin: If) -> None:
        first, second = (self._fill(arm, Region("arm", twin.region), twin) for arm in node.arms)
        twin.arms = (first, second)
        twin.merges = [
            Merge(self._get(merge.if_true), self._get(merge.if_false), self._new(merge.result, twin.region, twin))
            for merge in node.merges
        ]

    def _while(self, node: While, twin: While) -> None:
        twin.test = Region("test", twin.region)
        twin.index, *params = (self._new(param, twin.test) for param in node.params)
        self._fill(node.test, twin.test, twin)
        twin.body = self._fill(node.body, Region("body", twin.test), twin)
        twin.predicate = None if node.predicate is None else self._get(node.predicate)
        twin.count = self._new(node.count, twin.region, twin)
        twin.carries = [
            Carry(self._get(carry.init), param, self._get(carry.next), self._new(carry.result, twin.region, twin))
            for carry, param in zip(node.carries, params)
        ]
