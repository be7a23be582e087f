"""XLA needs static shapes, so a size that only the run knows gets a *capacity*, to which tensors are padded.

Sizes that flow into each other share one capacity, so that a loop updates its tapes in place. A capacity is the top of
the size's range where that is modest. Otherwise it is a guess: the program checks it, and is compiled again with more
room if it proves too small. A tensor of boxes has the padded axes of their contents after its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from eddyflow.compiler.ir.nodes import Assume, Box, Construct, Map, Node, Program, Resize, Unbox, While
from eddyflow.compiler.ir.values import BOOL, REF, Shape, Size, Value, dynamic_sizes, static_count
from eddyflow.compiler.union_find import UnionFind

_FIRST_GUESS = 64
_MODEST_SIZE, _MODEST_BYTES = 1024, 2**28
_GROWTH_IN_LOOPS = 4  # A size that a loop has just pushed past its capacity is likely to go on growing.


class Capacities:
    def __init__(self, program: Program, given: Mapping[Value, int], first_guess: int = _FIRST_GUESS) -> None:
        """`given` has the capacities of the program's own size params."""
        self._first_guess = first_guess
        self._sizes: UnionFind[Value] = UnionFind()
        self._boxes: UnionFind[Value] = UnionFind()
        self._contents: dict[Value, Value] = {}  # For each class of boxes, a tensor that one of them holds.
        self._fixed: list[tuple[Value, int]] = []  # A size, and a static one that flows into it.
        nodes = list(program.all_nodes())
        for node in nodes:
            self._connect(node)
        self._connect_contents([node for node in nodes if isinstance(node, (Box, Unbox))])
        tensors = [*program.params, *(value for node in nodes for value in _defined(node))]
        self._largest = max([_MODEST_SIZE, *(static_count(tensor.shape) or 0 for tensor in tensors)])
        self._members: dict[Value, set[Value]] = defaultdict(set)
        self._row_bytes: dict[Value, int] = defaultdict(int)
        for tensor in tensors:
            sizes = (size if isinstance(size, int) else min(size.hi, _FIRST_GUESS) for size in tensor.shape)
            total = tensor.dtype.itemsize * math.prod(sizes)
            for size in dynamic_sizes(tensor.shape):
                group = self._sizes.find(size)
                self._members[group].add(size)
                self._row_bytes[group] = max(self._row_bytes[group], total // max(min(size.hi, _FIRST_GUESS), 1))
        self._given = dict(given)
        self._least: dict[Value, int] = defaultdict(int)
        for size, least in [*self._fixed, *given.items()]:
            self._raise(size, least)
        self._found: dict[Value, int] = {}

    def of(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        group = self._sizes.find(size)
        if group not in self._found:
            self._found[group] = self._first_guess  # For a size that depends on itself.
            self._found[group] = max(self._least[group], self._chosen(self._members[group] or {size}, group))
        return self._found[group]

    def may_overflow(self, size: Value) -> bool:
        return size not in self._given and size.hi > self.of(size)

    def shape(self, value: Value) -> tuple[int, ...]:
        """That of the array that holds a value."""
        own = tuple(map(self.of, value.shape))
        content = self._content(value)
        return own if content is None else own + self.shape(content)

    def dtype(self, value: Value) -> np.dtype:
        content = self._content(value)
        if content is not None:
            return self.dtype(content)
        return BOOL if value.dtype == REF else value.dtype

    def grow(self, size: Value, needed: int, in_loop: bool) -> None:
        self._raise(size, rounded_up(needed) * (_GROWTH_IN_LOOPS if in_loop else 1))
        self._found = {}

    def _raise(self, size: Value, least: int) -> None:
        group = self._sizes.find(size)
        self._least[group] = max(self._least[group], least)

    def _chosen(self, members: set[Value], group: Value) -> int:
        highest = max(size.hi for size in members)
        if not members.isdisjoint(self._given):
            return 0
        if highest <= self._largest and highest * self._row_bytes[group] <= _MODEST_BYTES and not self._given:
            return highest
        outside = [size for size in members if not size.region.in_loop and not isinstance(size.node, Construct)]
        if len(outside) < len(members) and len(members) > 1:
            return min(highest, max([self._first_guess, *map(self._estimate, outside)]))
        return min(highest, max(map(self._estimate, members)))

    def _estimate(self, size: Value) -> int:
        """What a size may reach while those that it is computed from stay within their capacities."""
        node = size.node
        if size.poly is not None:
            found = sum(factor * math.prod(map(self._bound, term)) for term, factor in size.poly.items() if factor > 0)
        elif isinstance(node, Assume):
            found = self._bound(node.x)
        elif isinstance(node, Map) and node.fn in ("max", "select", "cast"):
            found = max(map(self._bound, node.operands))
        elif isinstance(node, Map) and node.fn == "min":
            found = min(map(self._bound, node.operands))
        elif isinstance(node, Map) and node.fn == "div":
            found = self._bound(node.operands[0]) // max(node.operands[1].lo, 1)
        elif isinstance(node, Map) and node.fn == "shr":
            found = self._bound(node.operands[0]) >> max(node.operands[1].lo, 0)
        elif isinstance(loop := size.region.owner, While) and size is loop.index and loop.trips is not None:
            found = self._bound(loop.trips)
        else:
            found = size.hi if size.hi <= _MODEST_SIZE else self._first_guess
        return max(min(found, size.hi), 0)

    def _bound(self, scalar: Value) -> int:
        if scalar.dtype.kind not in "iub":
            return self._first_guess
        if scalar.const is not None:
            return int(scalar.const)
        if scalar in self._given:
            return self._given[scalar]
        if self._members.get(self._sizes.find(scalar)):
            return min(self.of(scalar), scalar.hi)
        return self._estimate(scalar)

    def _content(self, value: Value) -> Value | None:
        return self._contents.get(self._boxes.find(value)) if value.dtype == REF else None

    def _connect(self, node: Node) -> None:
        if isinstance(node, Construct):
            for passed in node.passed:
                for other in (passed.result, *(source.value for source in passed.sources)):
                    self._join(passed.value, other)
        elif isinstance(node, Resize):
            self._join(node.out, node.base)
        elif not isinstance(node, (Box, Unbox)):
            boxes = [value for value in (*node.outs, *node.args) if value.dtype == REF]
            for box in boxes[1:]:
                # One null stands in every place, whatever the others there hold.
                if not is_null(box):
                    self._boxes.union(boxes[0], box)

    def _connect_contents(self, nodes: list[Box | Unbox]) -> None:
        """Joining the contents of boxes may show more boxes to be alike, where those contents are boxes too."""
        pairs = [(node.out, node.x) if isinstance(node, Box) else (node.owner, node.out) for node in nodes]
        classes = None
        while classes != len(self._contents):
            classes, self._contents = len(self._contents), {}
            for box, content in pairs:
                self._join(self._contents.setdefault(self._boxes.find(box), content), content)

    def _join(self, a: Value, b: Value) -> None:
        if a.dtype == REF and not is_null(a) and not is_null(b):
            self._boxes.union(a, b)
        self._join_shapes(a.shape, b.shape)

    def _join_shapes(self, a: Shape, b: Shape) -> None:
        for x, y in zip(a, b):
            if isinstance(x, Value) and isinstance(y, Value):
                self._sizes.union(x, y)
            elif isinstance(x, Value) and isinstance(y, int):
                self._fixed.append((x, y))
            elif isinstance(x, int) and isinstance(y, Value):
                self._fixed.append((y, x))


def is_null(value: Value) -> bool:
    """Whether a value is made of null references alone."""
    node = value.node
    return (
        value.dtype == REF
        and node is not None
        and not isinstance(node, (Box, Unbox, Construct))
        and all(is_null(arg) for arg in node.args if arg.dtype == REF)
    )


def rounded_up(size: int) -> int:
    """The next power of two."""
    return 1 << max(size - 1, 0).bit_length()


def _defined(node: Node) -> Iterator[Value]:
    yield from node.outs
    if isinstance(node, While):
        yield from node.params
