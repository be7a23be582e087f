"""Choosing which tensors get memory. The other maps and views are computed inside the kernels that use them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, Expander, Expr, identity, linear, walk
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import REF, Node, Region, Shape, Value, static_count

_LAZY = ("map", "view", "iota")
_MAX_FUSED = 96  # Nodes in one kernel.
_MAX_VIEWS = 12  # Views between a kernel and memory.
_MAX_FREE = 6  # Nodes in an expression that reads no memory, and so is computed wherever it is used.


@dataclass(frozen=True)
class _Demand:
    """How kernels use a tensor. `kernel` is None if several do, or one does in several ways."""

    kernel: Node | None
    views: tuple[Node, ...]
    repeated: bool  # Some elements are asked for more than once.
    last: int  # The position of the last of the kernels.

    def joined(self, other: _Demand | None) -> _Demand:
        if other is None or (self.kernel is other.kernel and self.views == other.views and self.kernel is not None):
            return self
        return _Demand(None, max(self.views, other.views, key=len), True, max(self.last, other.last))


@dataclass
class Piece:
    """One loop nest of a kernel: `exprs` for each element of `domain`, and for a plain store, its address."""

    domain: Shape
    exprs: list[Expr]
    address: Any = None


@dataclass
class Kernel:
    pieces: list[Piece]
    loads: list[Expr]
    outs: list[Value]  # More than the node's own, if maps were grouped. Each has one of the piece's expressions.


def is_lazy_kind(value: Value) -> bool:
    return bool(value.shape) and value.op in _LAZY


def expression_args(node: Node) -> list[Value]:
    """The args that a node can compute for itself. It needs the others in memory."""
    if node.op == "update":
        return node.args[1:]
    if node.op == "contract":
        return node.args[:2]
    return node.args if node.op in ("map", "view", "reduce", "concat") else []


def overwritten_args(node: Node) -> list[Value]:
    """The args whose memory a node would like to take over."""
    if node.op in ("update", "resize"):
        return [] if node.attrs.get("in_place") else node.args[:1]
    return node.args[2:] if node.op in ("contract", "while") else []


class Fusion:
    def __init__(self, root: Region) -> None:
        self.root = root
        self.stored: set[Value] = set()  # Maps, views and iotas that have memory.
        self.aliases: dict[Value, tuple[Value, Affine]] = {}  # Those that lie within another's, and their offsets.
        self.kernels: dict[Node, Kernel] = {}
        nodes = list(root.all_nodes())
        self._position = {node: position for position, node in enumerate(nodes)}
        self._overwritten: dict[Value, int] = {}
        self._free: dict[Value, int] = {}
        for position, node in enumerate(nodes):
            for value in overwritten_args(node):
                self._overwritten.setdefault(_under_reshapes(value), position)
            if node.op in _LAZY and node.out.shape:
                size = 1 + sum(self._free.get(arg, _MAX_FREE) for arg in node.args if arg.shape)
                if size <= _MAX_FREE:
                    self._free[node.out] = size
        self._decide(nodes)
        for node in nodes:
            self._describe(node)

    def in_memory(self, value: Value) -> bool:
        return value in self.stored or not is_lazy_kind(value)

    def owner(self, value: Value) -> Value:
        """The value whose buffer this one lies in."""
        while value in self.aliases:
            value = self.aliases[value][0]
        return value

    def results(self, node: Node) -> list[Value]:
        return self.kernels[node].outs if node in self.kernels else node.outs

    def _decide(self, nodes: list[Node]) -> None:
        demands: dict[Value, _Demand] = {}
        sizes: Counter[Node | None] = Counter()
        self.stored.update(self.root.results, *(region.results for node in nodes for region in node.regions))
        for position in reversed(range(len(nodes))):
            node = nodes[position]
            demand = _Demand(node, (), node.op == "contract", position)
            if node.outs and is_lazy_kind(node.out):
                value = node.out
                wanted = demands.get(value)
                if value not in self.stored and wanted is not None and self._fuses(node, wanted, sizes[wanted.kernel]):
                    sizes[wanted.kernel] += 1
                    demand = wanted
                else:
                    self.stored.add(value)
                    if node.op == "view" and self._make_alias(value):
                        continue
            elif node.op == "reshape":
                self.aliases[node.out] = node.args[0], Affine()
            fused = expression_args(node)
            for arg in fused:
                passed = demand
                if node.op == "view" and arg is node.args[0]:
                    passed = replace(demand, views=(*demand.views, node), repeated=demand.repeated or _repeats(node))
                demands[arg] = passed.joined(demands.get(arg))
            self.stored.update(node.args[:1] if node.op == "update" else node.args[len(fused) :])

    def _fuses(self, node: Node, demand: _Demand, kernel_size: int) -> bool:
        if node.out in self._free:
            return True
        if node.op == "map":
            kernel = demand.kernel
            return (
                kernel is not None and kernel.region is node.region and not demand.repeated and kernel_size < _MAX_FUSED
            )
        # A part of a tensor is copied out before that is overwritten, as otherwise the whole would have to be.
        overwritten = self._overwritten.get(_under_reshapes(node.args[0]), math.inf)
        return len(demand.views) < _MAX_VIEWS and not (
            self._position[node] < overwritten <= demand.last and _shrinks(node)
        )

    def _make_alias(self, value: Value) -> bool:
        """A view that is contiguous needs no copy, unless it would keep its base from being overwritten."""
        base, shrinks, index = value, False, identity(value.shape)
        for _ in range(_MAX_VIEWS):
            if base.op != "view" or (base in self.stored and base is not value):
                break
            if any(start.shape for start in base.node.args[1:]):
                return False
            shrinks |= _shrinks(base.node)
            index = Expander(self.in_memory).through(base.node.args[1:], base.node.attrs["terms"], index)
            base = base.node.args[0]
        if not base.shape or base in self._free or base.dtype == REF:
            return False
        if shrinks and (_under_reshapes(base) in self._overwritten or base.op in ("map", "view")):
            return False
        address = linear(base.shape, index)
        offset = Affine({None: address.pop(None)} if None in address else {})
        if not address.same(linear(value.shape, identity(value.shape))):
            return False
        self.stored.add(base)
        self.aliases[value] = base, offset
        return True

    def _describe(self, node: Node) -> None:
        expander = Expander(self.in_memory)
        if node.op in _LAZY:
            value = node.out
            if (
                (value.shape and value not in self.stored)
                or value in self.aliases
                or (node.op == "map" and not value.shape)
            ):
                return
            index = identity(value.shape)
            pieces = [Piece(value.shape, [expander.computed(value, index)], linear(value.shape, index))]
        elif node.op == "update":
            base, value, *starts = node.args
            index = identity(value.shape)
            address = linear(base.shape, expander.through(starts, node.attrs["terms"], index))
            pieces = [Piece(value.shape, [expander.at(value, index)], address)]
        elif node.op == "concat":
            pieces = self._concat_pieces(node, expander)
        elif node.op in ("reduce", "contract"):
            domain = node.args[0].shape
            index = identity(domain)
            kept = [axis for axis in range(len(domain)) if axis not in reduced_axes(node)]
            address = linear(tuple(domain[axis] for axis in kept), [index[axis] for axis in kept])
            pieces = [Piece(domain, [expander.at(arg, index) for arg in node.args[:2]], address)]
        else:
            return
        exprs = [expr for piece in pieces for expr in (*piece.exprs, *piece.address.gathers)]
        self.kernels[node] = Kernel(pieces, [expr for expr in walk(exprs) if expr.kind == "load"], node.outs)

    def _concat_pieces(self, node: Node, expander: Expander) -> list[Piece]:
        pieces, axis, start = [], node.attrs["axis"], Affine()
        for part in node.args:
            index = identity(part.shape)
            shifted = [Affine(position) for position in index]
            shifted[axis].add(start, {(): 1})
            pieces.append(Piece(part.shape, [expander.at(part, index)], linear(node.out.shape, shifted)))
            start.add({None: {(): 1}}, polynomials.of(part.shape[axis]))
        return pieces


def reduced_axes(node: Node) -> Any:
    rank = node.args[0].rank
    return node.attrs["axes"] if node.op == "reduce" else range(rank - node.attrs["depth"], rank)


def _under_reshapes(value: Value) -> Value:
    while value.op == "reshape":
        value = value.node.args[0]
    return value


def _repeats(view: Node) -> bool:
    starts, shape = view.args[1:], view.out.shape
    covered = {axis for pairs in view.attrs["terms"] for axis, _ in pairs}
    if any(start.shape for start in starts) or any(
        size != 1 and axis not in covered for axis, size in enumerate(shape)
    ):
        return True
    return any(overlaps(pairs, shape) for pairs in view.attrs["terms"])


def overlaps(pairs: Any, shape: Shape) -> bool:
    """Whether two elements can land on one position of a base axis."""
    reach: Any = 0
    for axis, step in sorted(pairs, key=lambda pair: abs(pair[1])):
        if reach is None or abs(step) <= reach:
            return True
        reach = reach + abs(step) * (shape[axis] - 1) if type(shape[axis]) is int else None
    return False


def _shrinks(view: Node) -> bool:
    """Whether a view may leave elements of its base out."""
    base, value = view.args[0], view.out
    if static_count(base.shape) is not None and static_count(value.shape) is not None:
        return static_count(value.shape) < static_count(base.shape)
    sizes = [size for size in value.shape if size != 1]
    return any(size != 1 and size not in sizes for size in base.shape) or any(start.shape for start in view.args[1:])
