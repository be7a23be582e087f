"""XLA needs static shapes, so a size that only the run knows gets a *capacity*, to which tensors are padded.

Sizes that flow into each other share one capacity, so that a loop updates its tapes in place. A capacity is the top of
the size's range where that is modest. Otherwise it is a guess: the program checks it, and is compiled again with more
room if it proves too small. A tensor of boxes has the padded axes of their contents after its own.
"""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from eddyflow.compiler.ir.nodes import Assume, Box, Construct, If, Map, Node, Program, Resize, Unbox, While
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
        counts = (static_count([given.get(size, size) for size in tensor.shape]) for tensor in tensors)  # type: ignore[arg-type]
        self._largest = max([_MODEST_SIZE, *filter(None, counts)])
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
        self._estimates: dict[tuple[Value, bool], int] = {}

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

    def grown(self, size: Value, needed: int, in_loop: bool) -> Capacities:
        larger = copy.copy(self)
        larger._least, larger._found, larger._estimates = self._least.copy(), {}, {}
        larger._raise(size, rounded_up(needed) * (_GROWTH_IN_LOOPS if in_loop else 1))
        return larger

    def _raise(self, size: Value, least: int) -> None:
        group = self._sizes.find(size)
        self._least[group] = max(self._least[group], least)

    def _chosen(self, members: set[Value], group: Value) -> int:
        if not members.isdisjoint(self._given):
            return 0
        highest = max(size.hi for size in members)
        # What a branch gives is one of the other members.
        sources = [size for size in members if not isinstance(size.node, If)] or list(members)
        sure = max(self._estimate(size, guesses=False) for size in sources)
        # The ranges of the program's size params are far wider than their capacities.
        is_modest = sure < highest or not self._given or sure <= _MODEST_SIZE
        if is_modest and sure <= self._largest and sure * self._row_bytes[group] <= _MODEST_BYTES:
            return sure
        outside = [size for size in sources if not size.region.in_loop and not isinstance(size.node, While)]
        if len(outside) < len(sources) > 1:  # It grows in a loop.
            return min(highest, max([self._first_guess, *(self._estimate(size, guesses=True) for size in outside)]))
        return max(self._estimate(size, guesses=True) for size in sources)

    def _estimate(self, size: Value, guesses: bool) -> int:
        """What a size may reach while those that it is computed from stay within their capacities.

        Of a number that comes from the data, only the range is known, unless one `guesses`.
        """
        node, bound = size.node, partial(self._bound, guesses=guesses)
        if size.poly is not None:
            found = sum(factor * math.prod(map(bound, term)) for term, factor in size.poly.items() if factor > 0)
        elif isinstance(node, Assume):
            found = bound(node.x)
        elif isinstance(node, Map) and node.fn in ("max", "select", "cast"):
            found = max(map(bound, node.operands))
        elif isinstance(node, Map) and node.fn == "min":
            found = min(map(bound, node.operands))
        elif isinstance(node, Map) and node.fn == "div":
            found = bound(node.operands[0]) // max(node.operands[1].lo, 1)
        elif isinstance(node, Map) and node.fn == "shr":
            found = bound(node.operands[0]) >> max(node.operands[1].lo, 0)
        elif isinstance(loop := size.region.owner, While) and size is loop.index and loop.trips is not None:
            found = bound(loop.trips)
        else:
            found = self._first_guess if guesses and size.hi > _MODEST_SIZE else size.hi
        return max(min(found, size.hi), 0)

    def _bound(self, scalar: Value, guesses: bool) -> int:
        if scalar.dtype.kind not in "iub":
            return self._first_guess if guesses else scalar.hi
        if scalar.const is not None:
            return int(scalar.const)
        if scalar in self._given:
            return self._given[scalar]
        if self._members.get(self._sizes.find(scalar)):
            return min(self.of(scalar), scalar.hi)
        if (scalar, guesses) not in self._estimates:
            self._estimates[scalar, guesses] = self._estimate(scalar, guesses)
        return self._estimates[scalar, guesses]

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
