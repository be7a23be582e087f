"""A dataset as a tree. A node holds plain values and no position, so it can be rewritten, counted and read again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from eddyflow.data.blocks import Block, Element
from eddyflow.data.effects import Effects, effects_of_function
from eddyflow.graph import Value
from eddyflow.graph.element_function import ElementFunction

AUTOTUNE = -1


@dataclass(eq=False)
class Closure:
    """A function, with the values of the tensors that it captures."""

    function: ElementFunction
    captured: Element
    may_end: bool = True  # An OutOfRangeError from it ends its dataset, as in TensorFlow 1.


@dataclass(eq=False)
class Node:
    @cached_property
    def effects(self) -> Effects:
        """Those of reading this dataset, which includes everything upstream."""
        return max(map(_effects_in, _fields(self)), default=Effects.NONE)


def _fields(node: Node) -> Iterator[Any]:
    return (getattr(node, name) for name in node.__dataclass_fields__)


def _effects_in(value: Any) -> Effects:
    if isinstance(value, Node):
        return value.effects
    if isinstance(value, Closure):
        return max(effects_of_function(value.function), _effects_in(value.captured))
    if isinstance(value, Block):
        return _effects_in(tuple(value.columns))
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.size and isinstance(value.flat[0], Node):
        return _effects_in(tuple(value.flat))
    if isinstance(value, (tuple, list)):
        return max(map(_effects_in, value), default=Effects.NONE)
    return Effects.NONE


def as_node(value: Value) -> Node:
    """The dataset that a variant tensor holds."""
    found = value.item() if isinstance(value, np.ndarray) else value
    if not isinstance(found, Node):
        raise ValueError(f"Expected a dataset, but the tensor holds a {type(found).__name__}")
    return found


# Sources


@dataclass(eq=False)
class InMemory(Node):
    """The rows of tensors, or a window of another dataset. With no block, it is empty."""

    block: Block | None


@dataclass(eq=False)
class Range(Node):
    start: int
    stop: int
    step: int


@dataclass(eq=False)
class Cycle(Node):
    """The numbers below a positive `length`, `count` times over, or for ever if that is negative."""

    length: int
    count: int


@dataclass(eq=False)
class RandomWords(Node):
    seeds: tuple[int, int]


@dataclass(eq=False)
class Generator(Node):
    """`items(*arguments)` gives Python objects, and `convert` makes an element of each."""

    items: Callable[..., Iterable[Any]]
    convert: Callable[[Any], Element]
    arguments: Element

    effects = Effects.CALLS


@dataclass(eq=False)
class Files(Node):
    """The records of each file in turn."""

    paths: tuple[bytes, ...]
    compression: str


class TFRecords(Files):
    pass


class TextLines(Files):
    pass


@dataclass(eq=False)
class FixedLengthRecords(Files):
    size: int
    header: int
    footer: int


@dataclass(eq=False)
class CsvRecords(Files):
    header: bool
    defaults: Element
    delimiter: bytes
    quotes: bool
    missing: bytes
    columns: tuple[int, ...]


# Several inputs


@dataclass(eq=False)
class Zip(Node):
    sources: tuple[Node, ...]


@dataclass(eq=False)
class Concatenate(Node):
    sources: tuple[Node, ...]


@dataclass(eq=False)
class Choose(Node):
    choices: Node
    sources: tuple[Node, ...]


# Picking among elements without looking at them


@dataclass(eq=False)
class Transformation(Node):
    source: Node


class Selection(Transformation):
    pass


@dataclass(eq=False)
class Repeat(Selection):
    count: int  # Negative for ever.


@dataclass(eq=False)
class Take(Selection):
    count: int  # Negative for all.


@dataclass(eq=False)
class Skip(Selection):
    count: int  # Negative for all.


@dataclass(eq=False)
class Shard(Selection):
    count: int
    index: int


@dataclass(eq=False)
class Shuffle(Selection):
    """If the program gave no seeds, they were picked when the node was made."""

    size: int
    seeds: tuple[int, int]
    is_seeded: bool
    reshuffles: bool


@dataclass(eq=False)
class ShuffleAndRepeat(Selection):
    """One random stream goes on through all the epochs."""

    size: int
    seeds: tuple[int, int]
    is_seeded: bool
    count: int


@dataclass(eq=False)
class Store:
    """The elements of a cache, once a pass has got to their end."""

    blocks: list[Block] | None = None


@dataclass(eq=False)
class MemoryCache(Selection):
    store: Store = field(default_factory=Store)


# Other transformations


@dataclass(eq=False)
class FileCache(Transformation):
    prefix: str
    width: int  # How many components an element has.


@dataclass(eq=False)
class Prefetch(Transformation):
    size: int


class IgnoreErrors(Transformation):
    pass


class Unique(Transformation):
    pass


@dataclass(eq=False)
class Gather(Transformation):
    """The elements of `block` whose numbers `source` gives."""

    block: Block


@dataclass(eq=False)
class Batch(Transformation):
    size: int
    drops_remainder: bool


class MapAndBatch(Batch):
    """A Batch of a Map. As in TensorFlow, an element for which the function fails costs its whole batch."""


@dataclass(eq=False)
class PaddedBatch(Batch):
    shapes: tuple[tuple[int, ...], ...]  # A negative size stands for the largest in the batch.
    paddings: Element


@dataclass(eq=False)
class SparseBatch(Batch):
    """Dense elements as the rows of one sparse tensor."""

    row_shape: tuple[int, ...]


class Unbatch(Transformation):
    pass


@dataclass(eq=False)
class Window(Transformation):
    size: int
    shift: int
    stride: int
    drops_remainder: bool


@dataclass(eq=False)
class Map(Transformation):
    closure: Closure
    is_parallel: bool = False  # The program gave `num_parallel_calls`.


@dataclass(eq=False)
class Filter(Transformation):
    closure: Closure


@dataclass(eq=False)
class TakeWhile(Transformation):
    closure: Closure


@dataclass(eq=False)
class Scan(Transformation):
    closure: Closure
    initial: Element


@dataclass(eq=False)
class FlatMap(Transformation):
    closure: Closure


@dataclass(eq=False)
class Interleave(Transformation):
    closure: Closure
    cycle: int
    block_length: int


@dataclass(eq=False)
class GroupByWindow(Transformation):
    key: Closure
    reduce: Closure
    size: Closure


@dataclass(eq=False)
class GroupByReducer(Transformation):
    key: Closure
    initial: Closure
    reduce: Closure
    finalize: Closure
