"""Keeping packed weights from one run to the next, until a variable that they come from is written.

    w = read cell;  p = pack(w)    =>    w = read cell;  v = version cell
    y = contract x, p                    found, old = recall v
                                         p = if found: old  else: { new = pack(w);  memorize new, v;  new }
                                         y = contract x, p

The tensor is the same either way, so no result depends on whether it was found.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from eddyflow.compiler.backends.cpu.nodes import Memorize, Recall, Recipe, Transform, Version
from eddyflow.compiler.ir.builder import Insertion, as_index
from eddyflow.compiler.ir.clone import clone
from eddyflow.compiler.ir.nodes import (
    Concat,
    Contract,
    If,
    Iota,
    Map,
    Merge,
    Node,
    Program,
    ReadVariable,
    Reduce,
    Reshape,
    Update,
    View,
    WriteVariable,
)
from eddyflow.compiler.ir.printer import to_text
from eddyflow.compiler.ir.values import BOOL, I64, Value, static_count

_MIN_ELEMENTS = 4096  # A smaller tensor is as quick to make again.
_MAX_NODES = 32  # In one recipe.


class Weights:
    """Which values a program computes only from constants and from variables that it does not write."""

    def __init__(self, program: Program) -> None:
        self._written = {node.cell for node in program.all_of(WriteVariable)}
        self._fixed: dict[Value, bool] = {}

    def are_fixed(self, value: Value) -> bool:
        if value not in self._fixed:
            self._fixed[value] = self.recipe_nodes(value) is not None
        return self._fixed[value]

    def recipe_nodes(self, value: Value) -> list[Node] | None:
        """The nodes that make such a value, each after its operands'. None for any other value."""
        found: dict[Node, None] = {}

        def visit(value: Value, depth: int) -> bool:
            node = value.node
            if node is None or node in found:
                return not value.is_param
            if (
                depth > _MAX_NODES
                or len(found) > _MAX_NODES
                or node.region.in_loop
                or static_count(value.shape) is None
            ):
                return False
            if isinstance(node, ReadVariable):
                is_fixed = node.cell not in self._written
            else:
                is_plain = isinstance(node, (Map, View, Reshape, Concat, Update, Reduce, Iota, Transform))
                is_fixed = is_plain and not node.effect and all(visit(arg, depth + 1) for arg in node.args)
            found[node] = None
            return is_fixed

        return list(found) if visit(value, 0) else None


def memoize_weights(program: Program) -> None:
    factors = [factor for node in program.all_of(Contract) for factor in (node.a, node.b)]
    weights = Weights(program)
    versions: dict[Node, Value] = {}
    for value in dict.fromkeys(map(_in_memory, factors)):
        if _is_a_copy(value) and (nodes := weights.recipe_nodes(value)) is not None:
            _memoize(value, nodes, versions)


def _in_memory(value: Value) -> Value:
    while isinstance(value.node, View):
        value = value.node.base
    return value


def _is_a_copy(value: Value) -> bool:
    """Whether it takes work, and is not a variable or a constant under another shape."""
    source = value
    while isinstance(source.node, Reshape):
        source = source.node.x
    is_stored = source.node is None or isinstance(source.node, ReadVariable)
    return not is_stored and (static_count(value.shape) or 0) >= _MIN_ELEMENTS


def _memoize(value: Value, nodes: list[Node], versions: dict[Node, Value]) -> None:
    last, reads = nodes[-1], [node for node in nodes if isinstance(node, ReadVariable)]
    work = [node for node in nodes if not isinstance(node, ReadVariable)]
    for read in reads:
        if read not in versions:  # Beside the read, since Python code that runs later may write the variable.
            beside = Insertion.near(read)
            versions[read] = beside.new(Version(read.cell), I64)
            beside.insert_before(read)
    made, recipe = Insertion.near(last), _recipe(reads, work)
    stamp = reduce(lambda total, read: made.scalar("add", total, versions[read]), reads, as_index(1))
    found, old = Value(BOOL, (), last.region), Value(value.dtype, value.shape, last.region)
    made.add(Recall(stamp, recipe)).define(found, old)
    branch = made.add(If(found, last.region))
    twins: dict[Value, Value] = {}
    missed = Insertion(branch.arms[1], last.source)
    missed += [clone(node, missed.region, twins) for node in work]
    missed.add(Memorize(twins[value], stamp, recipe))
    branch.arms[1].nodes, branch.merges = list(missed), [Merge(old, twins[value], value)]
    value.node = branch
    made.replace(last)


def _recipe(reads: list[ReadVariable], work: list[Node]) -> Recipe:
    alone = Program()
    alone.params, alone.nodes = [read.out for read in reads], work
    constants = [arg.const for arg in _operands(work) if arg.const is not None and arg.shape]
    scalars = [arg.const.tobytes().hex() for arg in _operands(work) if arg.const is not None and not arg.shape]
    return Recipe(" ".join([to_text(alone), *scalars]), [read.cell for read in reads], constants)


def _operands(nodes: list[Node]) -> Iterator[Value]:
    return (arg for node in nodes for arg in node.args)
