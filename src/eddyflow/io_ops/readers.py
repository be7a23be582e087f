"""Readers, which take file names from a queue and give each file's records with keys."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eddyflow.formats import records
from eddyflow.graph import Context, Dims, Operation, Value, errors, register
from eddyflow.io_ops.files import file_content
from eddyflow.io_ops.queues import Queue, QueueOp
from eddyflow.ops.conversion import single_string
from eddyflow.ops.paths import local_path

Records = Iterator[tuple[bytes, bytes]]  # Keys and values.


def _keyed(name: bytes, numbered: Iterator[tuple[int, bytes]]) -> Records:
    return ((b"%b:%d" % (name, number), record) for number, record in numbered)


def _lines(name: bytes, attrs: dict[str, Any]) -> Records:
    lines = enumerate(records.read_lines(local_path(name)), 1)
    return _keyed(name, itertools.islice(lines, attrs["skip_header_lines"], None))


def _tf_records(name: bytes, attrs: dict[str, Any]) -> Records:
    return _keyed(name, records.read_records(local_path(name), attrs["compression_type"]))


def _pieces(name: bytes, attrs: dict[str, Any]) -> Records:
    size, header, footer, hop = (attrs[f"{part}_bytes"] for part in ("record", "header", "footer", "hop"))
    return _keyed(name, enumerate(records.read_fixed(local_path(name), size, header, footer, hop, attrs["encoding"])))


def _failing(error: Exception) -> Records:
    raise error
    yield


class Reader:
    def __init__(self, start: Callable[[bytes], Records]) -> None:
        self.start, self.lock = start, threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.current: Records | None = None
        self.records = self.files = 0

    def read(self, context: Context, queue: Queue, count: int) -> list[tuple[bytes, bytes]]:
        """At least one record, and at most `count`, all from one file."""
        with self.lock:
            while True:
                self.current = self.current or self.start(single_string(queue.dequeue(context, 1)[0][0]))
                found: list[tuple[bytes, bytes]] = []
                try:
                    found.extend(itertools.islice(self.current, count))
                except errors.OpError as error:
                    if not found:
                        raise
                    self.current, count = _failing(error), len(found)  # The records before the damage come first.
                self.records += len(found)
                if len(found) < count:
                    self.current, self.files = None, self.files + 1
                if found:
                    return found


class NewReader(QueueOp):
    signature = "-> reader_handle: resource"

    def __init__(self, type: str, start: Callable[[bytes, dict[str, Any]], Records], attrs: str = "") -> None:
        self.type, self.start, self.attrs = type, start, f"container: string = ''; shared_name: string = ''; {attrs}"

    def run(self, context: Context, op: Operation) -> Reader:
        return context.resource(
            (op.type, op.attrs["container"], op.attrs["shared_name"] or op),
            lambda: Reader(lambda name: self.start(name, op.attrs)),
        )


register(NewReader("IdentityReaderV2", lambda name, _: iter([(name, name)])))
register(NewReader("WholeFileReaderV2", lambda name, _: iter([(name, file_content(name))])))
register(NewReader("TextLineReaderV2", _lines, "skip_header_lines: int = 0"))
register(NewReader("TFRecordReaderV2", _tf_records, "compression_type: string = ''"))
register(
    NewReader(
        "FixedLengthRecordReaderV2",
        _pieces,
        """record_bytes: int; header_bytes: int = 0;
    footer_bytes: int = 0; hop_bytes: int = 0; encoding: string = ''""",
    )
)


@register
class ReaderReadV2(QueueOp):
    signature = "reader_handle: resource, queue_handle: resource -> key: string, value: string"
    blocks = True

    def run(self, context: Context, op: Operation, reader: Reader, queue: Queue) -> Any:
        return reader.read(context, queue, 1)[0]


@register
class ReaderReadUpToV2(QueueOp):
    signature = "reader_handle: resource, queue_handle: resource, num_records: int64 -> keys: string, values: string"
    blocks = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(None,), (None,)]

    def run(self, context: Context, op: Operation, reader: Reader, queue: Queue, count: Value) -> Any:
        return list(zip(*reader.read(context, queue, int(count)))) if count > 0 else [[], []]


@register
class ReaderNumRecordsProducedV2(QueueOp):
    aliases = ("ReaderNumWorkUnitsCompletedV2",)
    signature = "reader_handle: resource -> count: int64"

    def kernel(self, op: Operation, reader: Reader) -> Value:
        return reader.records if op.type == self.type else reader.files


@register
class ReaderResetV2(QueueOp):
    signature = "reader_handle: resource ->"

    def kernel(self, op: Operation, reader: Reader) -> None:
        reader.reset()
