"""Cursors over memory, numbers, generators and files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block, Element
from eddyflow.data.cursors.base import MOST_ELEMENTS, Cursor, ElementWise, Scope, Transformer, reads
from eddyflow.formats import records
from eddyflow.graph import errors
from eddyflow.io_ops.csv_fields import CsvFormat
from eddyflow.io_ops.draws import Words
from eddyflow.ops.core.callbacks import as_op_error
from eddyflow.ops.paths import local_path

_MOST_NUMBERS = 1 << 16


@reads(nodes.InMemory)
class InMemoryCursor(Cursor):
    position = 0

    def produce(self, wanted: int) -> Block | None:
        block, start = self.node.block, self.position
        if block is None or start >= block.count:
            return None
        self.position = min(start + wanted, block.count)
        return block.part(start, self.position)


@reads(nodes.Gather)
class GatherCursor(Transformer):
    def produce(self, wanted: int) -> Block | None:
        numbers: Any = self.source.read(wanted)
        return numbers and self.node.block.picked(numbers.columns[0])


@reads(nodes.Range)
class RangeCursor(Cursor):
    position = 0

    def produce(self, wanted: int) -> Block | None:
        node = self.node
        numbers = range(node.start, node.stop, node.step)[self.position : self.position + min(wanted, _MOST_NUMBERS)]
        self.position += len(numbers)
        return Block(len(numbers), [np.arange(len(numbers)) * node.step + numbers[0]]) if numbers else None


@reads(nodes.Cycle)
class CycleCursor(Cursor):
    position = 0

    def produce(self, wanted: int) -> Block | None:
        node, start = self.node, self.position
        self.position += min(wanted, _MOST_NUMBERS)
        if node.count >= 0:
            self.position = min(self.position, node.count * node.length)
        numbers = np.arange(start, self.position) % node.length
        return Block(len(numbers), [numbers]) if len(numbers) else None


@reads(nodes.RandomWords)
class RandomWordsCursor(Cursor):
    def __init__(self, node: nodes.RandomWords, scope: Scope) -> None:
        super().__init__(node, scope)
        self.words = Words(*node.seeds)

    def produce(self, wanted: int) -> Block:
        words = self.words.take(min(wanted, _MOST_NUMBERS))
        return Block(len(words), [words])


@reads(nodes.Generator)
class GeneratorCursor(ElementWise):
    items: Iterator[Any] | None = None

    def next_element(self) -> Element | None:
        try:
            if self.items is None:
                self.items = iter(())  # A function that fails is not called again.
                self.items = iter(self.node.items(*(np.array(each)[()] for each in self.node.arguments)))
            item = next(self.items)
        except StopIteration:
            self.items = iter(())  # The user's object is freed now.
            return None
        except Exception as error:
            raise as_op_error(error) from error
        return self.node.convert(item)

    def pause(self) -> None:
        raise errors.UnimplementedError.of("The position of a Python generator cannot be saved.")


class FileCursor(Cursor):
    """Its position is a count of records, so after a restore or an interrupt it reads the file again up to there."""

    transient: ClassVar[tuple[str, ...]] = ("batches",)
    batches: Iterator[list[bytes]] | None = None
    file = position = 0

    def read_file(self, path: str) -> Iterator[list[bytes]]:
        raise NotImplementedError

    def produce(self, wanted: int) -> Block | None:
        del wanted  # A file is read in pieces of its own size.
        found = self.next_records()
        return None if found is None else Block(len(found), [np.fromiter(found, object, len(found))])

    def next_records(self) -> list[bytes] | None:
        while self.file < len(self.node.paths):
            batches, self.batches = self.batches, None
            try:
                batches = batches or _skipping(self.read_file(local_path(self.node.paths[self.file])), self.position)
                found = next(batches, None)
            except errors.OpError:
                self.file, self.position = self.file + 1, 0
                raise
            if found is not None:
                self.batches, self.position = batches, self.position + len(found)
                return found
            self.file, self.position = self.file + 1, 0
        return None

    def close(self) -> None:
        self.batches = None


def _skipping(batches: Iterator[list[bytes]], count: int) -> Iterator[list[bytes]]:
    for batch in batches:
        if len(batch) > count:
            yield batch[count:]
        count = max(count - len(batch), 0)


@reads(nodes.TFRecords)
class TFRecordCursor(FileCursor):
    def read_file(self, path: str) -> Iterator[list[bytes]]:
        return records.read_record_batches(path, self.node.compression)


@reads(nodes.TextLines)
class TextLineCursor(FileCursor):
    def read_file(self, path: str) -> Iterator[list[bytes]]:
        return records.read_line_batches(path, self.node.compression)


@reads(nodes.FixedLengthRecords)
class FixedLengthCursor(FileCursor):
    def read_file(self, path: str) -> Iterator[list[bytes]]:
        node = self.node
        return records.read_fixed_batches(path, node.size, node.header, node.footer, node.compression)


@reads(nodes.CsvRecords)
class CsvCursor(FileCursor):
    transient = (*FileCursor.transient, "parser")
    parser: CsvFormat | None = None

    @property
    def layout(self) -> CsvFormat:
        node = self.node
        self.parser = self.parser or CsvFormat(node.defaults, node.delimiter, node.quotes, node.missing, node.columns)
        return self.parser

    def read_file(self, path: str) -> Iterator[list[bytes]]:
        found = self.layout.records(records.read_chunks(path, self.node.compression))
        return _skipping(found, 1) if self.node.header else found

    def produce(self, wanted: int) -> Block | None:
        if (found := self.next_records()) is None:
            return None
        self._parse(found, self.position - len(found))
        return self.read(max(wanted, MOST_ELEMENTS))

    def _parse(self, found: list[bytes], number: int) -> None:
        """Halves a batch that has an error, until that error stands alone."""
        try:
            self.ready.append(Block(len(found), self.layout.parse_batch(found, number)))
        except ValueError as error:
            if len(found) == 1:
                self.ready.append(ValueError(f"{error}, in {local_path(self.node.paths[self.file])}"))
                return
            middle = len(found) // 2
            self._parse(found[:middle], number)
            self._parse(found[middle:], number + middle)
