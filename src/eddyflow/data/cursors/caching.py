"""Cursors that keep a dataset's elements, in memory or in a file, once a pass has got to their end."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block
from eddyflow.data.cursors.base import Cursor, ReadSize, Scope, is_element_error, open_cursor, reads
from eddyflow.formats import atomic
from eddyflow.formats.checkpoints import bundle
from eddyflow.formats.checkpoints.slices import Piece
from eddyflow.graph import errors
from eddyflow.io_ops import batches

_SHARD_BYTES = 64 << 20  # A file cache holds this much in memory before it writes it.
_BYTES_PER_VALUE = 256  # What a value costs beside its contents.


class Recording(Cursor):
    """Ctrl-C can lose elements on their way, after which a pass must not become the cache."""

    is_whole = True

    def record_from(self, source: Cursor, wanted: int, keep: Callable[[Block], None]) -> Block | None:
        was_whole, self.is_whole = self.is_whole, False
        try:
            block = source.read(wanted)
        except Exception as error:
            self.is_whole = was_whole and is_element_error(error)
            raise
        if block is not None:
            keep(block)
        self.is_whole = was_whole
        return block


@reads(nodes.MemoryCache)
class MemoryCacheCursor(Recording):
    def __init__(self, node: nodes.MemoryCache, scope: Scope) -> None:
        super().__init__(node, scope)
        kept = node.store.blocks
        self.source = open_cursor(node.source, scope.inner()) if kept is None else None
        self.blocks, self.position = kept or [], 0

    def produce(self, wanted: int) -> Block | None:
        if self.source is not None and self.record_from(self.source, wanted, self._keep) is None:
            self.close()
            self.source = None
        if self.position == len(self.blocks):
            if self.is_whole:
                self.node.store.blocks = self.blocks
            return None
        self.position += 1
        return self.blocks[self.position - 1]

    def _keep(self, block: Block) -> None:
        self.blocks.append(Block(block.count, list(map(_frozen, block.columns))))


def _frozen(column: batches.Column) -> batches.Column:
    return list(map(batches.frozen, column)) if isinstance(column, list) else batches.frozen(column)


class _CacheWriter:
    """Writes shards into a folder of its own, and makes them the cache only when all are there."""

    def __init__(self, node: nodes.FileCache) -> None:
        if not isinstance(node, nodes.FileCache):  # See `positions`.
            raise errors.DataLossError.of("The restored position of the iterator names a file to write.")
        prefix = node.prefix
        self.prefix, self.lock_path = prefix, f"{prefix}_0.lockfile"
        self.pieces: list[Piece] = []
        self.shards: list[str] = []
        self.size = 0
        with atomic.file_errors(prefix):
            self.lock: IO[bytes] = open(self.lock_path, "ab")
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.lock.close()
                raise errors.AlreadyExistsError.of(
                    f"Another iterator is writing the cache {prefix}: it holds {self.lock_path}"
                ) from None
            folder, name = os.path.split(prefix)
            self.folder = tempfile.mkdtemp(".part", f"{name}_", folder or os.curdir)

    def add(self, pieces: list[Piece], size: int) -> None:
        self.pieces += pieces
        self.size += size + _BYTES_PER_VALUE * len(pieces)
        if self.size >= _SHARD_BYTES:
            self._write_shard()

    def _write_shard(self) -> None:
        self.shards.append(os.path.join(self.folder, str(len(self.shards))))
        bundle.write(self.shards[-1], self.pieces)
        self.pieces, self.size = [], 0

    def finish(self) -> None:
        if self.pieces or not self.shards:
            self._write_shard()
        bundle.merge(self.shards, self.prefix, False)

    def close(self) -> None:
        if not self.lock.closed:
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                os.unlink(self.lock_path)
            self.lock.close()


@reads(nodes.FileCache)
class FileCacheCursor(Recording):
    """The file is a checkpoint with one tensor for each component of each element, as TensorFlow's is."""

    transient = ("reader", "writer")
    reader: bundle.BulkReader | None = None
    writer: _CacheWriter | None = None
    has_ended = False

    def __init__(self, node: nodes.FileCache, scope: Scope) -> None:
        super().__init__(node, scope)
        self.source = None if os.path.exists(f"{node.prefix}.index") else open_cursor(node.source, scope.inner())
        self.position, self.size = 0, ReadSize(may_read_ahead=True)
        self.suffixes = [str(component).rjust(len(str(node.width - 1))) for component in range(node.width)]

    def _keys(self, position: int) -> list[str]:
        start = f"{position:7}_"
        return [start + suffix for suffix in self.suffixes]

    def produce(self, wanted: int) -> Block | None:
        if self.source is None:
            return self._read(wanted)
        if self.has_ended:
            return None
        if self.writer is None and self.position == 0:  # A pass that was restored in its middle writes nothing.
            self.writer = _CacheWriter(self.node)
        if (block := self.record_from(self.source, wanted, self._keep)) is None:
            self.has_ended = True
            if self.writer is not None and self.is_whole:
                self.writer.finish()
            self.close()
        return block

    def _keep(self, block: Block) -> None:
        size = block.bytes_per_element()
        for element in block.elements():
            if self.writer is not None:
                named = zip(self._keys(self.position), element)
                self.writer.add([Piece.of(key, "", _storable(value)) for key, value in named], size)
            self.position += 1

    def _read(self, wanted: int) -> Block | None:
        prefix, width = self.node.prefix, self.node.width
        if self.reader is None:
            with atomic.file_errors(prefix):
                key = bundle.BulkReader, prefix, os.stat(f"{prefix}.index").st_mtime_ns
            self.reader = self.scope.caller.context.resource(key, lambda: bundle.BulkReader(prefix))
        names: list[str] = []
        for position in range(self.position, self.position + self.size.choose(wanted)):
            if not self.reader.has_tensor((keys := self._keys(position))[0]):
                break
            names += keys
        if not names:
            return None
        self.position += len(names) // width
        values = self.reader.read(names)
        block = Block(len(names) // width, [values[component::width] for component in range(width)])
        self.size.learn(block.bytes_per_element())
        return block

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.close()
        super().close()


def _storable(value: object) -> np.ndarray:
    if not isinstance(value, np.ndarray) or (value.dtype == object and any(type(x) is not bytes for x in value.flat)):
        raise errors.UnimplementedError.of("A file cache holds only dense tensors. Cache in memory, or earlier.")
    return value
