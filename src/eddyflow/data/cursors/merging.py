"""Cursors over several datasets."""

from __future__ import annotations

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import Cursor, Elements, ElementWise, Scope, is_element_error, open_cursor, reads
from eddyflow.data.effects import Effects


@reads(nodes.Zip)
class ZipCursor(Cursor):
    def __init__(self, node: nodes.Zip, scope: Scope) -> None:
        super().__init__(node, scope)
        self.sources = [open_cursor(each, scope.inner(number)) for number, each in enumerate(node.sources)]

    def upstream(self) -> list[Cursor]:
        return self.sources

    def produce(self, wanted: int) -> Block | None:
        count = 1 if self.node.effects >= Effects.CALLS else wanted
        blocks: list[Block] = []
        used = 0
        try:
            for source in self.sources:
                if (block := source.read(count)) is None:
                    return None
                blocks.append(block)
                count = block.count
            used = count
        except Exception as error:
            used = 1 if is_element_error(error) else 0
            raise
        finally:
            for source, block in zip(self.sources, blocks):
                if block.count > used:
                    source.put_back(block.part(used))
        return Block(count, [column[:count] for block in blocks for column in block.columns])


@reads(nodes.Concatenate)
class ConcatenateCursor(Cursor):
    current: Cursor | None = None
    number = 0

    def produce(self, wanted: int) -> Block | None:
        while self.number < len(self.node.sources):
            self.current = self.current or open_cursor(self.node.sources[self.number], self.scope.inner(self.number))
            if (block := self.current.read(wanted)) is not None:
                return block
            self.close()
            self.current, self.number = None, self.number + 1
        return None


@reads(nodes.Choose)
class ChooseCursor(ElementWise):
    """One element of the dataset that each choice names, passing over those that have ended."""

    def __init__(self, node: nodes.Choose, scope: Scope) -> None:
        super().__init__(node, scope)
        every = enumerate((node.choices, *node.sources))
        self.choices, *self.sources = (Elements(open_cursor(each, scope.inner(number))) for number, each in every)
        self.has_ended = [False] * len(self.sources)

    def upstream(self) -> list[Cursor]:
        return [self.choices, *self.sources]

    def next_element(self) -> Element | None:
        while not all(self.has_ended) and (choice := self.choices.read_element()) is not None:
            number = int(choice[0])
            if not 0 <= number < len(self.sources):
                raise ValueError(f"Selector index out of range: {number} >= {len(self.sources)}")
            if not self.has_ended[number] and (element := self.sources[number].read_element()) is not None:
                return element
            self.has_ended[number] = True
            self.scope.caller.poll()
        return None
