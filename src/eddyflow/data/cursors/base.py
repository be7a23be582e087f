"""What all cursors share."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.effects import Effects
from eddyflow.graph import errors
from eddyflow.runtime.context import RunContext

MOST_ELEMENTS = 256  # In a block that nobody has asked for whole.
_BYTES_AHEAD = 4 << 20  # In the elements that a cursor computes before they are asked for.
_BYTES_ASKED_FOR = 64 << 20
_FIRST_READ = 64
_RUN_ENDED = (errors.CancelledError, errors.DeadlineExceededError)


def is_element_error(error: BaseException) -> bool:
    """Whether an error belongs to one element, so that reading can go on after it."""
    return isinstance(error, (errors.OpError, ValueError, TypeError)) and not isinstance(error, _RUN_ENDED)


class Caller:
    """The thread that drives some cursors: the run that asks for an element, or a prefetching thread."""

    context: RunContext

    def __init__(self) -> None:
        self.is_cancelled = False

    def poll(self) -> None:
        if self.is_cancelled:
            raise errors.CancelledError.of("The iterator was closed.")
        self.context.poll()


@dataclass(eq=False)
class Scope:
    """Where a cursor is. Random streams are kept by `path`, so they go on when `repeat` opens a node again."""

    caller: Caller
    counters: dict[Any, list[Any]] = field(default_factory=dict)  # Of seeded functions, by path and function.
    openings: dict[str, int] = field(default_factory=dict)  # By path.
    first_opening: int = 0
    path: str = ""

    def inner(self, branch: int = 0) -> Scope:
        return Scope(self.caller, self.counters, self.openings, self.first_opening, f"{self.path}/{branch}")

    def next_opening(self) -> int:
        """How often the node at this path has been opened before."""
        number = self.openings.get(self.path, self.first_opening)
        self.openings[self.path] = number + 1
        return number


class Cursor:
    """Subclasses define `produce`. An error does not end a cursor: it stands for one element."""

    transient: ClassVar[tuple[str, ...]] = ()  # Attributes that a checkpoint leaves out. They come back as None.

    def __init__(self, node: Any, scope: Scope) -> None:
        self.node, self.scope = node, scope
        self.ready: deque[Block | Exception] = deque()  # What comes before anything that is yet to be produced.

    def produce(self, wanted: int) -> Block | None:
        """One or more elements, or None at the end. It may exceed `wanted` only where no program can tell."""
        raise NotImplementedError

    def read(self, most: int) -> Block | None:
        """From one to `most` elements, or None at the end."""
        block = self.ready.popleft() if self.ready else self.produce(most)
        if isinstance(block, Exception):
            raise block
        if block is None or block.count <= most:
            return block
        self.ready.appendleft(block.part(most))
        return block.part(0, most)

    def read_at_least(self, least: int, most: int) -> Block | None:
        """As `read`, but fewer than `least` elements come only before an error or the end."""
        found: list[Block] = []
        count = 0
        try:
            while count < least and (block := self.read(most - count)) is not None:
                found.append(block)
                count += block.count
        except Exception as error:
            if not found:
                raise
            if is_element_error(error):
                self.ready.appendleft(error)
        return Block.joined(found) if found else None

    def read_element(self) -> Element | None:
        block = self.read(1)
        return None if block is None else block.first()

    def peek(self, most: int) -> Block | None:
        """What the next read of that many gives, or None if that is an error or the end."""
        try:
            block = self.read(most)
        except Exception as error:
            if not is_element_error(error):
                raise
            self.ready.appendleft(error)
            return None
        if block is not None:
            self.put_back(block)
        return block

    def put_back(self, block: Block) -> None:
        if block.count:
            self.ready.appendleft(block)

    def upstream(self) -> list[Cursor]:
        """The cursors that this one reads from now."""
        return [value for value in list(vars(self).values()) if isinstance(value, Cursor)]

    def pause(self) -> None:
        """See that the attributes stay as they are until the next read."""

    def close(self) -> None:
        """Give up files and threads."""
        for cursor in self.upstream():
            cursor.close()


class Transformer(Cursor):
    def __init__(self, node: nodes.Transformation, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source = open_cursor(node.source, scope.inner())


class ElementWise(Cursor):
    """A cursor that works out one element at a time, in `next_element`."""

    def next_element(self) -> Element | None:
        raise NotImplementedError

    def produce(self, wanted: int) -> Block | None:
        found: list[Element] = []
        try:
            while len(found) < wanted and (element := self.next_element()) is not None:
                found.append(element)
        except Exception as error:
            if not found:
                raise
            if is_element_error(error):
                self.ready.append(error)
        return Block.of_elements(found) if found else None


class ReadSize:
    """How many elements to take at a time, given how large they have been."""

    def __init__(self, may_read_ahead: bool) -> None:
        self.may_read_ahead = may_read_ahead
        self.ahead, self.limit = 1, _FIRST_READ

    def choose(self, wanted: int) -> int:
        """A multiple of `wanted` if possible, so that a block does not have to be cut and joined to make batches."""
        return min(max(self.ahead // wanted, 1) * wanted, self.limit)

    def learn(self, element_bytes: int) -> None:
        size = max(element_bytes, 1)
        self.limit = max(_BYTES_ASKED_FOR // size, 1)
        if self.may_read_ahead:
            self.ahead = max(min(4 * self.ahead, MOST_ELEMENTS, _BYTES_AHEAD // size), 1)


class Elements(Cursor):
    """Another cursor's elements one at a time, which it reads in blocks where no program can tell."""

    def __init__(self, source: Cursor) -> None:
        super().__init__(source.node, source.scope)
        self.source, self.size = source, ReadSize(source.node.effects is Effects.NONE)
        self.pending: deque[Element] = deque()

    def read_element(self) -> Element | None:
        if not self.pending:
            if (block := self.source.read(self.size.choose(1))) is None:
                return None
            if self.size.may_read_ahead:
                self.size.learn(block.bytes_per_element())
            self.pending.extend(block.elements())
        return self.pending.popleft()


CURSORS: dict[type[nodes.Node], type[Cursor]] = {}
_Kind = TypeVar("_Kind", bound=type[Cursor])


def reads(*kinds: type[nodes.Node]) -> Callable[[_Kind], _Kind]:
    """Decorates the cursor of these kinds of node."""

    def add(cursor: _Kind) -> _Kind:
        CURSORS.update(dict.fromkeys(kinds, cursor))
        return cursor

    return add


def open_cursor(node: nodes.Node, scope: Scope) -> Cursor:
    return CURSORS[type(node)](node, scope)
