"""Rewriting a tree into one that gives the same elements more quickly, and counting its elements."""

from __future__ import annotations

from dataclasses import replace

from eddyflow.data import nodes
from eddyflow.data.effects import Effects
from eddyflow.data.nodes import Node

INFINITE, UNKNOWN = -1, -2


def for_iterator(root: Node) -> Node:
    root = rewritten(root)
    if root.effects <= Effects.SEEDED_DRAWS and _wants_prefetch(root):
        return nodes.Prefetch(root, 1)
    return root


def _wants_prefetch(node: Node) -> bool:
    """A parallel map computes ahead of its consumer. A zip is safer in a thread, where Ctrl-C cannot misalign it."""
    while isinstance(node, nodes.Transformation) and not isinstance(node, nodes.Prefetch):
        if isinstance(node, nodes.Map) and node.is_parallel:
            return True
        node = node.source
    return isinstance(node, nodes.Zip)


def rewritten(node: Node, is_nested: bool = False) -> Node:
    """`is_nested` says that a function made the dataset, so that others like it may be read at the same time."""
    match node:
        case nodes.Transformation():
            if (source := rewritten(node.source, is_nested)) is not node.source:
                node = replace(node, source=source)
        case nodes.Choose():
            sources = tuple(rewritten(each, is_nested) for each in node.sources)
            node = nodes.Choose(rewritten(node.choices, is_nested), sources)
        case nodes.Zip() | nodes.Concatenate():
            node = replace(node, sources=tuple(rewritten(each, is_nested) for each in node.sources))
    return _simplified(node, is_nested)


def _simplified(node: Node, is_nested: bool) -> Node:
    """One step, for a node whose inputs are done."""
    match node:
        # Shuffling and the like then move row numbers, and the rows are gathered once.
        case nodes.Selection(source=nodes.InMemory(block)) if block is not None:
            return _simplified(replace(node, source=nodes.Gather(nodes.Range(0, block.count, 1), block)), is_nested)
        case nodes.Selection(source=nodes.Gather(numbers, block)):
            return nodes.Gather(_simplified(replace(node, source=numbers), is_nested), block)
        case nodes.Repeat(nodes.Range(0, length, 1), count) if length > 0:
            return nodes.Cycle(length, count)
        case nodes.Repeat(source=nodes.Shuffle(source, size, seeds, is_seeded, reshuffles=True)):
            return nodes.ShuffleAndRepeat(source, size, seeds, is_seeded, node.count)
        case nodes.Batch(nodes.Map() as source, size, drops_remainder) if type(node) is nodes.Batch:
            return nodes.MapAndBatch(source, size, drops_remainder)
        case nodes.Prefetch(source, size) if size == 0 or not _can_run_ahead(source, is_nested):
            return source
    return node


def _can_run_ahead(node: Node, is_nested: bool) -> bool:
    """Whether another thread may compute the elements. Nested datasets share their functions' random streams."""
    return node.effects <= (Effects.NONE if is_nested else Effects.CALLS)


def cardinality(node: Node) -> int:
    """The number of elements, or INFINITE or UNKNOWN."""
    match node:
        case nodes.InMemory(block):
            return 0 if block is None else block.count
        case nodes.Range(start, stop, step):
            return max(-((start - stop) // step), 0)
        case nodes.RandomWords():
            return INFINITE
        case nodes.Zip(sources):
            counts = list(map(cardinality, sources))
            return UNKNOWN if UNKNOWN in counts else min((each for each in counts if each >= 0), default=INFINITE)
        case nodes.Concatenate(sources):
            counts = list(map(cardinality, sources))
            if INFINITE in counts:
                return INFINITE
            return UNKNOWN if UNKNOWN in counts else sum(counts)
        case nodes.Transformation(source):
            return _transformed_count(node, cardinality(source))
    return UNKNOWN


def _transformed_count(node: Node, given: int) -> int:
    match node:
        case nodes.Repeat(count=0) | nodes.ShuffleAndRepeat(count=0) | nodes.Take(count=0):
            return 0
        case nodes.Repeat(count=count) | nodes.ShuffleAndRepeat(count=count) if count < 0:
            return INFINITE if given else 0
        case nodes.Repeat(count=count) | nodes.ShuffleAndRepeat(count=count):
            return given if given < 0 else given * count
        case nodes.Take(count=count) if count > 0 and given != UNKNOWN:
            return count if given == INFINITE else min(count, given)
        case nodes.Skip(count=count) if given >= 0:
            return max(given - count, 0) if count >= 0 else 0
        case nodes.Shard(count=count, index=index) if given >= 0:
            return len(range(index, given, count))
        case nodes.Batch(size=size, drops_remainder=whole) if given >= 0:
            return given // size if whole else -(-given // size)
        case nodes.Window(_, size, shift, stride, whole) if given >= 0:
            return len(range(0, given - (size - 1) * stride if whole else given, shift))
        case nodes.Selection() | nodes.Batch() | nodes.Window() | nodes.Map() | nodes.Scan():
            return given
        case nodes.Prefetch() | nodes.FileCache() | nodes.Gather():
            return given
    return UNKNOWN
