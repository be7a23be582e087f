"""The sorted key-value file (LevelDB's table format) inside both kinds of checkpoint.

Whatever is wrong with a file is reported as a ValueError.
"""

from __future__ import annotations

import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from eddyflow.formats import limits
from eddyflow.formats.crc import masked_crc32c
from eddyflow.formats.messages import refuse_lfs_pointer

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_TRAILER = struct.Struct("<BI")  # After each block: how it is compressed, and its checksum.
_BLOCK_BYTES = 1 << 18


def varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


class Cursor:
    """Reads bytes and varints in order, and never past the end."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def take(self, count: int) -> bytes:
        if count > self.left:
            raise ValueError("an entry is longer than the data around it")
        self.position += count
        return self.data[self.position - count : self.position]

    def fixed(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            digit = self.take(1)[0]
            number |= (digit & 0x7F) << shift
            if digit < 0x80:
                return number
        raise ValueError("a number has too many digits")


class Table:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            refuse_lfs_pointer(file.read(64))
            self.size = file.seek(0, os.SEEK_END)
            file.seek(max(0, self.size - _FOOTER_BYTES))
            footer = Cursor(file.read())
        if footer.left < _FOOTER_BYTES or not footer.data.endswith(MAGIC):
            raise ValueError("it does not end as a checkpoint does, so it is truncated or another kind of file")
        _, _, *index = (footer.varint() for _ in range(4))
        self._last_keys: list[bytes] = []
        self._blocks: list[tuple[int, int]] = []
        for key, value in self._entries(*index):
            handle = Cursor(value)
            self._last_keys.append(key)
            self._blocks.append((handle.varint(), handle.varint()))
        if sum(size for _, size in self._blocks) > self.size:
            raise ValueError("its blocks are larger than the file")

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for block in self._blocks:
            yield from self._entries(*block)

    def get(self, key: bytes) -> bytes | None:
        position = bisect_left(self._last_keys, key)
        return dict(self._entries(*self._blocks[position])).get(key) if position < len(self._blocks) else None

    def _entries(self, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        block = self._block(offset, size)
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
        if end < 0:
            raise ValueError("a block is too short")
        cursor, key = Cursor(block[:end]), b""
        while cursor.left:
            shared, own, length = cursor.varint(), cursor.varint(), cursor.varint()
            if shared > len(key) or shared + own > limits.TABLE_KEY_BYTES:
                raise ValueError(f"a key is broken, or over the limit of {limits.TABLE_KEY_BYTES} bytes")
            key = key[:shared] + cursor.take(own)
            yield key, cursor.take(length)

    def _block(self, offset: int, size: int) -> bytes:
        if offset + size + _TRAILER.size > self.size:
            raise ValueError("a block lies past the end of the file")
        with open(self.path, "rb") as file:
            file.seek(offset)
            stored = Cursor(file.read(size + _TRAILER.size))
        block, (compression, checksum) = stored.take(size), _TRAILER.unpack(stored.take(_TRAILER.size))
        if masked_crc32c(memoryview(stored.data)[: size + 1]) != checksum:
            raise ValueError("a block's checksum does not match")
        if compression > 1:
            raise ValueError("a block is compressed in an unknown way")
        return unsnap(block) if compression else block


def unsnap(data: bytes) -> bytes:
    """Undo Snappy compression, which older versions of TensorFlow applied to the index."""
    cursor, result = Cursor(data), bytearray()
    size = cursor.varint()
    if size > limits.TABLE_BLOCK_BYTES:
        raise ValueError(f"a block is over the limit of {limits.TABLE_BLOCK_BYTES} bytes")
    while cursor.left and len(result) <= size:
        high, kind = divmod(cursor.fixed(1), 4)
        if kind == 0:
            result += cursor.take(1 + (high if high < 60 else cursor.fixed(high - 59)))
            continue
        length = 4 + high % 8 if kind == 1 else 1 + high
        distance = high // 8 * 256 + cursor.fixed(1) if kind == 1 else cursor.fixed(2 if kind == 2 else 4)
        if not 0 < distance <= len(result):
            raise ValueError("a compressed block refers to data before its start")
        start = len(result) - distance
        result += (result[start : start + length] * -(-length // distance))[:length]
    if len(result) != size:
        raise ValueError("a compressed block has the wrong length")
    return bytes(result)


def write_table(file: BinaryIO, items: Iterable[tuple[bytes, bytes]]) -> None:
    """Write `items`, which come in the order of their keys."""
    index, pending, size = [], [], 0
    for key, value in items:
        pending.append((key, value))
        size += len(key) + len(value)
        if size >= _BLOCK_BYTES:
            index.append((key, _write_block(file, pending)))
            pending, size = [], 0
    if pending:
        index.append((pending[-1][0], _write_block(file, pending)))
    handles = _write_block(file, []) + _write_block(file, index)
    file.write(handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC)


def _write_block(file: BinaryIO, items: list[tuple[bytes, bytes]]) -> bytes:
    """Write a block in which no key shares a prefix with the one before, and return its handle."""
    block, starts = bytearray(), []
    for key, value in items:
        starts.append(len(block))
        block += b"\0" + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
    handle = varint(file.tell()) + varint(len(block))
    file.write(block + _TRAILER.pack(0, masked_crc32c(block + b"\0")))
    return handle
