"""Files as streams of records: TFRecords, lines, and pieces of a fixed length, each plain or compressed.

A TFRecord is its length (8 bytes), the length's checksum, its data, and the data's checksum.
"""

from __future__ import annotations

import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from eddyflow.formats.atomic import file_errors
from eddyflow.formats.crc import masked_crc32c, masked_crc32c_of_each
from eddyflow.graph import errors
from eddyflow.ops.paths import local_path

RECORD_BYTES = 2**31 - 1
_PIECE = 1 << 24  # A claimed length is read this much at a time, so that only bytes that exist take memory.
_CHUNK = 1 << 18
_FLUSH_MARK = b"\0\0\xff\xff"  # The empty block with which zlib ends a flush.
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_OTHER_FILES = {
    b"\x1f\x8b": "it looks compressed: use the compression type GZIP",
    b"x\x9c": "it looks compressed: use the compression type ZLIB",
    b"version http": "it is a Git LFS pointer: run `git lfs pull`",
}


def window_bits(compression: str) -> int:
    if compression not in _WINDOW_BITS:
        raise errors.InvalidArgumentError.of(f"The compression type must be '', 'ZLIB' or 'GZIP', not {compression!r}")
    return _WINDOW_BITS[compression]


class _Inflated(io.RawIOBase):
    """One or more compressed streams, perhaps padded with zeros. The last may stop where its writer flushed it."""

    def __init__(self, file: BinaryIO, bits: int) -> None:
        self.file, self.bits, self.pending = file, bits, b""
        self.inflater: Any = None  # None between streams.
        self.last_bytes = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self.pending or self._more()
            if not packed and self.inflater is None:
                return 0
            if self.inflater is None and not (packed := packed.lstrip(b"\0")):
                self.pending = b""
                continue
            inflater = self.inflater or zlib.decompressobj(self.bits)
            data = inflater.decompress(packed, len(buffer))
            self.inflater = None if inflater.eof else inflater
            self.pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and self.inflater:
                if self.last_bytes == _FLUSH_MARK:
                    return 0
                raise zlib.error("the file is truncated")

    def _more(self) -> bytes:
        packed = self.file.read(1 << 16)
        self.last_bytes = (self.last_bytes + packed[-len(_FLUSH_MARK) :])[-len(_FLUSH_MARK) :]
        return packed


@contextmanager
def opened(path: Any, compression: str = "") -> Iterator[Any]:
    with file_errors(path), open(local_path(path), "rb", 1 << 16) as file:
        try:
            yield io.BufferedReader(_Inflated(file, window_bits(compression))) if compression else file
        except zlib.error as error:
            raise errors.DataLossError.of(f"{os.fsdecode(path)} is not valid {compression} data: {error}") from None


def read_up_to(file: BinaryIO, size: int) -> bytes:
    if size <= _PIECE:
        return file.read(size)
    gathered = io.BytesIO()
    while gathered.write(file.read(min(size - gathered.tell(), _PIECE))):
        pass
    return gathered.getvalue()


def read_chunks(path: Any, compression: str = "") -> Iterator[bytes]:
    with opened(path, compression) as file:
        yield from iter(partial(file.read1, _CHUNK), b"")


@lru_cache(4096)
def _checked_length(header: bytes) -> int | None:
    length, checksum = _HEADER.unpack(header)
    return length if masked_crc32c(header[:8]) == checksum else None


def _whole_records(data: bytes) -> tuple[list[bytes], int]:
    """The sound records at the start of `data`, and where they end."""
    found, ends = [], [0]
    at, header, footer = 0, _HEADER.size, _CHECKSUM.size
    last = len(data) - footer
    while (start := at + header) <= last and (length := _checked_length(data[at:start])) is not None:
        if (end := start + length) > last:
            break
        found.append(data[start:end])
        ends.append(at := end + footer)
    stored = np.frombuffer(data, np.uint8)[np.array(ends)[1:, None] + np.arange(-footer, 0)].view("<u4")
    wrong = np.flatnonzero(masked_crc32c_of_each(found) != stored[:, 0])
    count = wrong[0] if len(wrong) else len(found)
    return found[:count], ends[count]


def read_record_batches(path: Any, compression: str = "") -> Iterator[list[bytes]]:
    """The TFRecords of a file, some at a time. Damage is reported after the records that come before it."""
    offset = 0

    def damaged(problem: str, cause: str = "") -> errors.OpError:
        return errors.DataLossError.of(f"{problem} record at {offset} in {os.fsdecode(path)}{cause and '; ' + cause}")

    with opened(path, compression) as file:
        while chunk := file.read1(_CHUNK):
            found, end = _whole_records(chunk)
            offset += end
            if found:
                yield found
            if end == len(chunk):
                continue
            # The next record is damaged, or goes on beyond the chunk.
            rest = io.BytesIO(chunk[end:])
            header = _read_from_both(rest, file, _HEADER.size)
            if len(header) < _HEADER.size:
                raise damaged("truncated")
            if (length := _checked_length(header)) is None:
                causes = (cause for start, cause in _OTHER_FILES.items() if not offset and header.startswith(start))
                raise damaged("corrupted", next(causes, "its length has the wrong checksum"))
            if length > RECORD_BYTES:
                raise damaged("corrupted", f"it claims {length} bytes, over the limit of {RECORD_BYTES}")
            data, footer = _read_from_both(rest, file, length), _read_from_both(rest, file, _CHECKSUM.size)
            if len(footer) < _CHECKSUM.size:
                raise damaged("truncated", f"it claims {length} bytes")
            if _CHECKSUM.pack(masked_crc32c(data)) != footer:
                raise damaged("corrupted", "its data has the wrong checksum")
            yield [data]
            offset += _HEADER.size + length + _CHECKSUM.size


def _read_from_both(first: BinaryIO, second: BinaryIO, size: int) -> bytes:
    start = first.read(size)
    return start + read_up_to(second, size - len(start))


def read_records(path: Any, compression: str = "") -> Iterator[tuple[int, bytes]]:
    """Each TFRecord with its offset."""
    offset = 0
    for record in chain.from_iterable(read_record_batches(path, compression)):
        yield offset, record
        offset += _HEADER.size + len(record) + _CHECKSUM.size


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, cut only after line feeds, and without a byte order mark at its start."""
    held: list[bytes] = []
    mark = b"\xef\xbb\xbf"
    for chunk in chunks:
        lines, feed, rest = chunk.rpartition(b"\n")
        if feed:
            yield b"".join([*held, lines, feed]).removeprefix(mark)
            held, mark = [], b""
        held.append(rest)
    if last := b"".join(held).removeprefix(mark):
        yield last


def read_line_batches(path: Any, compression: str = "") -> Iterator[list[bytes]]:
    """Lines without their endings, some at a time. As in TensorFlow, carriage returns are dropped everywhere."""
    for text in whole_lines(read_chunks(path, compression)):
        yield text.removesuffix(b"\n").replace(b"\r", b"").split(b"\n")


def read_lines(path: Any, compression: str = "") -> Iterator[bytes]:
    return chain.from_iterable(read_line_batches(path, compression))


def read_fixed(
    path: Any, size: int, header: int = 0, footer: int = 0, hop: int = 0, compression: str = ""
) -> Iterator[bytes]:
    """Pieces of `size` bytes that start `hop` apart."""
    if size <= 0 or min(header, footer, hop) < 0:
        raise errors.InvalidArgumentError.of("record_bytes must be positive, and the other lengths not negative")
    hop = hop or size
    with opened(path, compression) as file:
        read_up_to(file, header)
        ahead = read_up_to(file, size + footer)
        while len(ahead) == size + footer:
            yield ahead[:size]
            ahead = (ahead + read_up_to(file, hop))[hop:]


def read_fixed_batches(path: Any, size: int, header: int, footer: int, compression: str = "") -> Iterator[list[bytes]]:
    """Consecutive pieces of `size` bytes, some at a time. In a plain file, bytes left over are an error."""
    with opened(path, compression) as file:
        if not compression and (os.path.getsize(local_path(path)) - header - footer) % size:
            raise errors.InvalidArgumentError.of(
                f"Without its header and footer, the length of {os.fsdecode(path)} "
                f"is not a multiple of the record length, {size} bytes"
            )
        read_up_to(file, header)
        held = b""
        while more := read_up_to(file, max(size, _CHUNK)):
            held += more
            end = max(len(held) - footer, 0) // size * size
            yield [held[start : start + size] for start in range(0, end, size)]
            held = held[end:]


class RecordWriter:
    def __init__(self, path: Any, compression: str = "", mode: str = "wb", **zlib_options: Any) -> None:
        self.path = path
        self.deflater = zlib.compressobj(wbits=window_bits(compression), **zlib_options) if compression else None
        with file_errors(path):
            self.file = open(local_path(path), mode)

    def write(self, record: bytes) -> None:
        if len(record) > RECORD_BYTES:
            raise errors.InvalidArgumentError.of(f"A record of {len(record)} bytes is over the limit of {RECORD_BYTES}")
        length = struct.pack("<Q", len(record))
        framed = b"".join(piece for part in (length, record) for piece in (part, _CHECKSUM.pack(masked_crc32c(part))))
        self._check_open()
        with file_errors(self.path):
            self.file.write(self.deflater.compress(framed) if self.deflater else framed)

    def flush(self) -> None:
        self._check_open()
        with file_errors(self.path):
            self.file.write(self.deflater.flush(zlib.Z_SYNC_FLUSH) if self.deflater else b"")
            self.file.flush()

    def close(self) -> None:
        if not self.file.closed:
            with file_errors(self.path), self.file:
                self.file.write(self.deflater.flush() if self.deflater else b"")

    def _check_open(self) -> None:
        if self.file.closed:
            raise errors.FailedPreconditionError.of(f"The writer of {os.fsdecode(self.path)} is closed")
