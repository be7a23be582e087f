"""Finding the loops of a Switch/Merge graph, and an order in which to build its nodes.

A frame is one loop. Nodes get theirs from their inputs, never from their names.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from eddyflow.formats import limits
from eddyflow.formats.graph_import.source import Node, Source


@dataclass(eq=False)
class Frame:
    parent: Frame | None = None
    depth: int = 0
    members: list[Any] = field(default_factory=list)  # Nodes, its Enters and Exits among them, and inner frames.
    children: dict[bytes, Frame] = field(default_factory=dict)

    def nodes(self, op_type: str) -> list[Node]:
        return [member for member in self.members if isinstance(member, Node) and member.type == op_type]

    def all_nodes(self) -> Iterator[Node]:
        for member in self.members:
            yield from [member] if isinstance(member, Node) else member.all_nodes()


class Frames:
    def __init__(self, source: Source) -> None:
        self.source, self.root = source, Frame()
        self.home: dict[Node, Frame] = {}
        self.faults: dict[Node, str] = {}
        for node in ordered(source.nodes.values(), self._sources):
            self.home[node] = self._place(node)
        listed = {self.root}
        for node in source.nodes.values():
            member: Any = node
            frame: Any = self.home[node]
            frame.members.append(member)
            while frame not in listed:
                listed.add(frame)
                frame.parent.members.append(frame)
                frame = frame.parent

    def _sources(self, node: Node) -> list[Node]:
        """The nodes that come before `node` within one iteration."""
        found = [self.source.nodes[name] for name in node.sources if name in self.source.nodes]
        return [each for each in found if each.type != "NextIteration"] if node.type == "Merge" else found

    def _seen_in(self, node: Node) -> Frame:
        """The frame of the node's outputs."""
        home = self.home[node]
        return home.parent or home if node.type == "Exit" else home

    def _place(self, node: Node) -> Frame:
        frames = {self._seen_in(each) for each in self._sources(node) if not _is_bare_constant(each)} or {self.root}
        if len(frames) > 1:
            self.faults[node] = "its inputs come from different loops"
            return self.root
        frame = frames.pop()
        if node.type != "Enter":
            return frame
        if frame.depth >= limits.BLOCK_DEPTH:
            raise ValueError(f"The loop of '{node.name}' is nested deeper than the limit of {limits.BLOCK_DEPTH}")
        name = node.proto.attr["frame_name"].s if "frame_name" in node.proto.attr else b""
        return frame.children.setdefault(name, Frame(frame, frame.depth + 1))

    def in_order(self, frame: Frame) -> list[Any]:
        """The members of a frame, each after those that it needs, and otherwise as the file has them."""

        def needs(member: Any) -> Iterator[Any]:
            if isinstance(member, Frame) and frame is self.root:
                for node in member.all_nodes():
                    yield from filter(_is_bare_constant, self._sources(node))
            for node in member.nodes("Enter") if isinstance(member, Frame) else [member]:
                for each in [] if node in self.faults else self._sources(node):
                    if self.home[each] is frame:
                        yield each
                    elif self.home[each].parent is frame:
                        yield self.home[each]

        return ordered(frame.members, needs)


def _is_bare_constant(node: Node) -> bool:
    """Tools that edit graphs leave such constants outside the loop that uses them."""
    return node.type == "Const" and not node.sources


def ordered(items: Iterable[Any], needs: Callable[[Any], Iterable[Any]]) -> list[Any]:
    done: dict[Any, None] = {}
    active = set()
    stack: list[tuple[Any, Iterator[Any]]] = [(None, iter(items))]
    while stack:
        for item in stack[-1][1]:
            if item in active:
                raise ValueError(f"The graph has a cycle through '{getattr(item, 'name', 'a loop')}'")
            if item not in done:
                active.add(item)
                stack.append((item, iter(needs(item))))
                break
        else:
            item = stack.pop()[0]
            active.discard(item)
            done[item] = None
    return list(done)[:-1]
