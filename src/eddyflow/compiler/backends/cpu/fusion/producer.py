"""Producer fusion: choosing which tensors get memory. Other maps and views are computed in the kernels that use them.

    a = map exp x;  b = view a[i1, i0];  y = reduce add b    =>    one kernel, y = sum(exp(x[i1, i0]))

The IR is left as it is. The result is a table of kernels, each a few loop nests over expressions.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, Expander, Expr, identity, linear, walk
from eddyflow.compiler.backends.cpu.fusion.transforms import transformed
from eddyflow.compiler.backends.cpu.nodes import Transform
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import (
    Concat,
    Contract,
    Iota,
    Map,
    Node,
    Program,
    ReadVariable,
    Reduce,
    Reshape,
    Resize,
    Update,
    View,
    While,
    WriteVariable,
)
from eddyflow.compiler.ir.values import REF, Shape, Value, estimated_count, static_count

_MAX_FUSED = 96  # Nodes in one kernel.
_MAX_VIEWS = 12  # Views between a kernel and memory.
_MAX_FREE = 6  # Nodes in an expression that reads no memory, and so is computed wherever it is used.
_CHEAP = frozenset("add sub mul max min cast".split())
_MIN_RECOMPUTED_ELEMENTS = 2**16  # A smaller tensor is stored to a core's own cache, which costs little.
_MAX_PASSES, _MAX_RECOMPUTED = 6, 3


@dataclass(frozen=True)
class _Demand:
    """How kernels use a tensor. `kernel` is None if several do, or one does in several ways."""

    kernel: Node | None
    views: tuple[Node, ...]
    repeated: bool  # Some elements are asked for more than once.
    last: int  # The position of the last of the kernels.
    passes: int = 1  # How many kernels, or ways, there are.
    recomputed: int = 0  # The maps between them and it that several of them compute.

    def joined(self, other: _Demand | None) -> _Demand:
        if other is None:
            return self
        recomputed = max(self.recomputed, other.recomputed)
        if self.kernel is other.kernel and self.views == other.views and self.kernel is not None:
            return self if recomputed == self.recomputed else other
        return _Demand(
            None,
            max(self.views, other.views, key=len),
            self.repeated or other.repeated,
            max(self.last, other.last),
            self.passes + other.passes,
            recomputed,
        )


@dataclass
class LoopNest:
    """One loop nest of a kernel: `exprs` for each element of `domain`, and for a plain store, its address."""

    domain: Shape
    exprs: list[Expr]
    address: Affine
    offsets: Sequence[
        polynomials.Poly
    ] = ()  # If given, every expression goes to one result, this far past the address.
    summed: int = 0  # For a product: its last axes. The expressions are then its two factors, and perhaps an epilogue.


@dataclass
class Kernel:
    nests: list[LoopNest]
    loads: list[Expr]
    outs: Sequence[Value]  # More than the node's own after sibling fusion. Each has one of the nest's expressions.
    product: Contract | None = None  # That whose epilogue this node is.

    @property
    def reads(self) -> list[Value]:
        return [load.value for load in self.loads]


def is_lazy_kind(node: Node | None) -> bool:
    """Whether a node's tensor can be computed element by element, inside another kernel."""
    return isinstance(node, (Map, View, Iota)) and bool(node.out.shape)


def expression_args(node: Node) -> list[Value]:
    """The args that a node can compute for itself. It needs the others in memory."""
    if isinstance(node, Update):
        return [node.value, *node.starts]
    if isinstance(node, Contract):
        return [node.a, node.b]
    return node.args if isinstance(node, (Map, View, Reduce, Concat, Transform)) else []


def memory_args(node: Node) -> list[Value]:
    if isinstance(node, Update):
        return [node.base]
    if isinstance(node, Contract):
        return overwritten_args(node)
    return [] if isinstance(node, (Map, View, Reduce, Concat, Transform)) else node.args


def overwritten_args(node: Node) -> list[Value]:
    """The args whose memory a node would like to take over."""
    match node:
        case Update(in_place=False) | Resize():
            return [node.base]
        case Contract() if node.addend is not None:
            return [node.addend]
        case While():
            return [carry.init for carry in node.carries]
    return []


class Fusion:
    def __init__(self, root: Program) -> None:
        self.root = root
        self.stored: set[Value] = set()  # Maps, views and iotas that have memory.
        self.aliases: dict[Value, tuple[Value, Affine]] = {}  # Those that lie within another's, and their offsets.
        self.kernels: dict[Node, Kernel] = {}
        self.absorbed: set[Node] = set()  # Products that are computed by their user's kernel, with their reshapes.
        nodes = list(root.all_nodes())
        self._position = {node: position for position, node in enumerate(nodes)}
        self._overwritten: dict[Value, int] = {}
        self._free: dict[Value, int] = {}
        reads: dict[int, Value] = {}
        written = {node.cell for node in nodes if isinstance(node, WriteVariable)}
        for position, node in enumerate(nodes):
            for value in overwritten_args(node):
                self._overwritten.setdefault(_under_reshapes(value), position)
            # Reads on both sides of a call to Python give one buffer, unless Python has written the variable.
            if isinstance(node, ReadVariable) and node.cell in written:
                if node.cell in reads:
                    self._overwritten.setdefault(reads[node.cell], position - 1)
                reads[node.cell] = node.out
            if is_lazy_kind(node):
                size = 1 + sum(self._free.get(arg, _MAX_FREE) for arg in node.args if arg.shape)
                if size <= _MAX_FREE:
                    self._free[node.out] = size
        self._decide(nodes)
        for node in nodes:
            self._describe(node)

    def in_memory(self, value: Value) -> bool:
        return value in self.stored or not is_lazy_kind(value.node)

    def owner(self, value: Value) -> Value:
        """The value whose buffer this one lies in."""
        while value in self.aliases:
            value = self.aliases[value][0]
        return value

    def is_alias(self, node: Node) -> bool:
        return isinstance(node, (View, Reshape)) and node.out in self.aliases

    def absorb(self, product: Contract, aliases: Sequence[Node]) -> None:
        self.absorbed.update([product, *aliases])
        del self.kernels[product]
        for alias in aliases:
            del self.aliases[alias.out]

    def results(self, node: Node) -> Sequence[Value]:
        return self.kernels[node].outs if node in self.kernels else node.outs

    def _decide(self, nodes: list[Node]) -> None:
        demands: dict[Value, _Demand] = {}
        sizes: Counter[Node | None] = Counter()
        self.stored.update(self.root.results, *(region.results for node in nodes for region in node.regions))
        for position in reversed(range(len(nodes))):
            node = nodes[position]
            demand = _Demand(node, (), isinstance(node, (Contract, Transform)), position)
            if is_lazy_kind(node):
                value = node.out
                wanted = demands.get(value)
                if value not in self.stored and wanted is not None and self._fuses(node, wanted, sizes[wanted.kernel]):
                    sizes[wanted.kernel] += 1
                    demand = wanted
                elif value not in self.stored and wanted is not None and self._is_cheaper_to_recompute(node, wanted):
                    demand = replace(wanted, recomputed=wanted.recomputed + 1)
                else:
                    self.stored.add(value)
                    if isinstance(node, View) and self._make_alias(value):
                        continue
            elif isinstance(node, Reshape):
                self.aliases[node.out] = node.x, Affine()
            for arg in expression_args(node):
                passed = demand
                if isinstance(node, View) and arg is node.base:
                    passed = replace(demand, views=(*demand.views, node), repeated=demand.repeated or _repeats(node))
                if arg.region is not node.region and passed.recomputed < _MAX_RECOMPUTED:
                    passed = replace(passed, recomputed=_MAX_RECOMPUTED)  # A loop would recompute it each time round.
                demands[arg] = passed.joined(demands.get(arg))
            self.stored.update(memory_args(node))

    def _fuses(self, node: Node, demand: _Demand, kernel_size: int) -> bool:
        if node.out in self._free:
            return True
        if not isinstance(node, View):
            kernel = demand.kernel
            return (
                kernel is not None and kernel.region is node.region and not demand.repeated and kernel_size < _MAX_FUSED
            )
        # A part of a tensor is copied out before that is overwritten, as otherwise the whole would have to be.
        overwritten = self._overwritten.get(_under_reshapes(node.base), math.inf)
        return len(demand.views) < _MAX_VIEWS and not (
            self._position[node] < overwritten <= demand.last and _shrinks(node)
        )

    def _is_cheaper_to_recompute(self, node: Node, demand: _Demand) -> bool:
        """Each user of `x - mean` can as well read `x`, which saves a pass over memory to store the difference."""
        if not isinstance(node, Map) or node.fn not in _CHEAP or demand.repeated or demand.views:
            return False
        if demand.passes > _MAX_PASSES or demand.recomputed >= _MAX_RECOMPUTED:
            return False
        whole = {arg for arg in node.args if arg.shape and not _is_broadcast(arg)}
        return (
            estimated_count(node.out.shape) >= _MIN_RECOMPUTED_ELEMENTS
            and len(whole) == 1
            and all(arg.dtype.itemsize <= node.out.dtype.itemsize and not self._may_change(arg) for arg in whole)
        )

    def _may_change(self, value: Value) -> bool:
        """Whether something would like to overwrite it, and could not if it were kept for longer."""
        value = _under_reshapes(value)
        return value in self._overwritten or isinstance(value.node, (ReadVariable, View))

    def _make_alias(self, value: Value) -> bool:
        """A view that is contiguous needs no copy, unless it would keep its base from being overwritten."""
        base, shrinks, index = value, False, identity(value.shape)
        for _ in range(_MAX_VIEWS):
            view = base.node
            if not isinstance(view, View) or (base in self.stored and base is not value):
                break
            if any(start.shape for start in view.starts):
                return False
            shrinks |= _shrinks(view)
            index = Expander(self.in_memory).through(view.starts, view.terms, index)
            base = view.base
        if not base.shape or base in self._free or base.dtype == REF:
            return False
        if shrinks and (_under_reshapes(base) in self._overwritten or isinstance(base.node, (Map, View))):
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
        match node:
            case Map() | View() | Iota():
                value = node.out
                has_kernel = value in self.stored if value.shape else isinstance(node, View)
                if not has_kernel or value in self.aliases:
                    return
                index = identity(value.shape)
                nests = [LoopNest(value.shape, [expander.computed(value, index)], linear(value.shape, index))]
            case Update():
                index = identity(node.value.shape)
                address = linear(node.base.shape, expander.through(node.starts, node.terms, index))
                nests = [LoopNest(node.value.shape, [expander.at(node.value, index)], address)]
            case Concat():
                nests = self._concat_nests(node, expander)
            case Transform():
                nests = [LoopNest(*transformed(node, expander))]
            case Reduce() | Contract():
                operands = expression_args(node)
                domain, reduced = operands[0].shape, node.axes
                index = identity(domain)
                kept = [axis for axis in range(len(domain)) if axis not in reduced]
                address = linear(tuple(domain[axis] for axis in kept), [index[axis] for axis in kept])
                nests = [LoopNest(domain, [expander.at(operand, index) for operand in operands], address)]
                nests[0].summed = node.depth if isinstance(node, Contract) else 0
            case _:
                return
        exprs = [expr for nest in nests for expr in (*nest.exprs, *nest.address.gathers)]
        self.kernels[node] = Kernel(nests, [expr for expr in walk(exprs) if expr.kind == "load"], node.outs)

    def _concat_nests(self, node: Concat, expander: Expander) -> list[LoopNest]:
        nests, axis, start = [], node.axis, Affine()
        for part in node.parts:
            index = identity(part.shape)
            shifted = [Affine(position) for position in index]
            shifted[axis].add(start, {(): 1})
            nests.append(LoopNest(part.shape, [expander.at(part, index)], linear(node.out.shape, shifted)))
            start.add({None: {(): 1}}, polynomials.of(part.shape[axis]))
        return nests


def _under_reshapes(value: Value) -> Value:
    while isinstance(value.node, Reshape):
        value = value.node.x
    return value


def _is_broadcast(value: Value) -> bool:
    view = value.node
    if not isinstance(view, View) or any(start.shape for start in view.starts):
        return False
    return 8 * estimated_count(view.base.shape) <= estimated_count(value.shape)


def _repeats(view: View) -> bool:
    """Whether a view may show an element of its base more than once."""
    shape, covered = view.out.shape, {axis for pairs in view.terms for axis, _ in pairs}
    is_gather = any(start.shape for start in view.starts)
    is_broadcast = any(size != 1 and axis not in covered for axis, size in enumerate(shape))
    return is_gather or is_broadcast or any(overlaps(pairs, shape) for pairs in view.terms)


def overlaps(pairs: Sequence[tuple[int, int]], shape: Shape) -> bool:
    """Whether two elements can land on one position of a base axis."""
    reach: float = 0
    for axis, step in sorted(pairs, key=lambda pair: abs(pair[1])):
        if abs(step) <= reach:
            return True
        size = shape[axis]
        reach += abs(step) * (size - 1) if isinstance(size, int) else math.inf
    return False


def _shrinks(view: View) -> bool:
    """Whether a view may leave elements of its base out."""
    whole, shown = static_count(view.base.shape), static_count(view.out.shape)
    if whole is not None and shown is not None:
        return shown < whole
    sizes = [size for size in view.out.shape if size != 1]
    return any(size != 1 and size not in sizes for size in view.base.shape) or any(start.shape for start in view.starts)
