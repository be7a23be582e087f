"""V2 checkpoints: raw values in `.data-*` shards, and an `.index` table that locates them."""

from __future__ import annotations

import itertools
import math
import operator
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eddyflow.formats import atomic, crc, protos
from eddyflow.formats.checkpoints.reader import Reader, Stored, reading
from eddyflow.formats.checkpoints.slices import Piece, Region, region_proto, slice_key
from eddyflow.formats.checkpoints.table import Cursor, Table, varint, write_table
from eddyflow.formats.messages import refuse_lfs_pointer
from eddyflow.formats.tensors import shape_proto
from eddyflow.graph import DType, as_dtype, dtypes, errors, shapes

_CHUNK = 1 << 20  # Checksummed while it is still in the processor's cache.
DATA_ENDING = r"\.data-\d{5}-of-\d{5}"


def data_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


class BundleReader(Reader):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        with reading(prefix + ".index"):
            items = dict(Table(prefix + ".index").items())
            header = protos.BundleHeaderProto.FromString(items.pop(b"", b""))
            if header.num_shards < 1 or header.endianness != header.LITTLE:
                raise ValueError("its header is missing, or is that of a big-endian machine")
            self.shard_count: int = header.num_shards
            self.entries = {key: protos.BundleEntryProto.FromString(value) for key, value in items.items()}
            self.tensors = {
                key.decode(): Stored.of(entry.dtype, entry.shape, entry.slices)
                for key, entry in self.entries.items()
                if key[0]
            }

    def _piece(self, name: str, region: Region | None, dtype: DType, dims: tuple[int, ...]) -> np.ndarray:
        entry = self.entries.get(name.encode() if region is None else slice_key(name, region))
        count = math.prod(dims)
        with reading(self.prefix + ".index"):
            if entry is None or shapes.as_dims(entry.shape) != dims or entry.offset < 0:
                raise ValueError(f"its entry for {name} is broken")
            if entry.size < count if dtype is dtypes.string else entry.size != count * dtype.size:
                raise ValueError(f"{name} has {entry.size} bytes for the shape {dims}")
        path = data_path(self.prefix, entry.shard_id, self.shard_count)
        with reading(path), open(path, "rb") as file:
            refuse_lfs_pointer(file.read(32))
            if entry.offset + entry.size > os.fstat(file.fileno()).st_size:
                raise ValueError(f"it is truncated, and ends before {name} does")
            file.seek(entry.offset)
            if dtype is dtypes.string:
                value, checksum = _read_strings(Cursor(file.read(entry.size)), count)
            else:
                value, checksum = _read_numbers(file, dtype, count)
            if crc.mask(checksum) != entry.crc32c:
                raise ValueError(f"the checksum of {name} does not match")
        return value.reshape(dims)


class BulkReader:
    """Reads very many small, whole tensors of a bundle, at a few microseconds each."""

    def __init__(self, prefix: str) -> None:
        self._reader = BundleReader(prefix)
        self._places: dict[str, tuple[str, int, int, int, DType, tuple[int, ...]]] = {}

    def has_tensor(self, name: str) -> bool:
        return name in self._places or self._reader.has_tensor(name)

    def read(self, names: Sequence[str]) -> list[np.ndarray]:
        places = [self._places.get(name) or self._find(name) for name in names]
        values = []
        for path, in_shard in itertools.groupby(places, key=operator.itemgetter(0)):
            with reading(path), open(path, "rb") as file:
                for _, offset, size, expected, dtype, dims in in_shard:
                    file.seek(offset)
                    data = file.read(size)
                    if dtype is dtypes.string:
                        value, checksum = _read_strings(Cursor(data), math.prod(dims))
                    else:
                        value, checksum = np.frombuffer(data, dtype.numpy), crc.extend(0, data)
                    if crc.mask(checksum) != expected:
                        raise ValueError(f"the checksum of the tensor at {offset} does not match")
                    values.append(value.reshape(dims))
        return values

    def _find(self, name: str) -> tuple[str, int, int, int, DType, tuple[int, ...]]:
        reader = self._reader
        stored, entry = reader.check(name), reader.entries[name.encode()]
        path = sys.intern(data_path(reader.prefix, entry.shard_id, reader.shard_count))
        with reading(path):
            if stored.dtype.kind == "O" or not 0 <= entry.offset <= entry.offset + entry.size <= os.path.getsize(path):
                raise ValueError(f"it does not hold {name} as a plain tensor")
        self._places[name] = path, entry.offset, entry.size, entry.crc32c, stored.dtype, stored.dims
        return self._places[name]


def _chunks(value: np.ndarray) -> Iterator[np.ndarray]:
    """The bytes of `value` in pieces. They are views, unless its rows are not laid out in order."""
    if value.flags.c_contiguous:
        data = value.reshape(-1).view(np.uint8)
        return (data[start : start + _CHUNK] for start in range(0, data.size, _CHUNK))
    pieces = np.nditer(value, ["external_loop", "buffered"], order="C", buffersize=_CHUNK // value.itemsize)
    return (np.ascontiguousarray(piece).view(np.uint8) for piece in pieces)


def _read_numbers(file: Any, dtype: DType, count: int) -> tuple[np.ndarray, int]:
    value, checksum = np.empty(count, dtype.numpy), 0
    for chunk in _chunks(value):
        file.readinto(chunk)
        checksum = crc.extend(checksum, chunk)
    return value, checksum


def _read_strings(cursor: Cursor, count: int) -> tuple[np.ndarray, int]:
    """Strings are stored as their lengths, a checksum of those, and then their bytes."""
    lengths = [cursor.varint() for _ in range(count)]
    rest = cursor.data[cursor.position :]
    cursor.take(4)
    value = np.array([cursor.take(length) for length in lengths], object)
    return value, crc.extend(_lengths_checksum(lengths), rest)


def _lengths_checksum(lengths: list[int]) -> int:
    return crc.extend(0, np.array(lengths, "<u4").tobytes())


def _write_value(file: atomic.SyncingWriter, value: np.ndarray) -> int:
    checksum = 0
    chunks: Any = _chunks(value) if value.dtype != object else None
    if chunks is None:
        lengths = [len(item) for item in value.flat]
        file.write(b"".join(map(varint, lengths)))
        checksum = _lengths_checksum(lengths)
        chunks = [crc.mask(checksum).to_bytes(4, "little"), *value.flat]
    for chunk in chunks:
        checksum = crc.extend(checksum, chunk)
        file.write(chunk)
    return crc.mask(checksum)


def _add_entry(entries: dict[bytes, Any], key: bytes, entry: Any) -> None:
    known = entries.setdefault(key, entry)
    if known is not entry:
        if not (known.slices and entry.slices and (known.dtype, known.shape) == (entry.dtype, entry.shape)):
            raise ValueError(f"The checkpoint would hold {key.decode(errors='replace')} twice")
        known.slices.extend(entry.slices)


def _write_data(writer: atomic.SyncingWriter, pieces: Sequence[Piece]) -> dict[bytes, Any]:
    """Returns the entries of the index."""
    entries: dict[bytes, Any] = {}
    for piece in pieces:
        key, dtype, offset = piece.name.encode(), int(as_dtype(piece.value.dtype)), writer.file.tell()
        if piece.region is not None:
            _add_entry(
                entries,
                key,
                protos.BundleEntryProto(
                    dtype=dtype, shape=shape_proto(piece.dims), slices=[region_proto(piece.region)]
                ),
            )
            key = slice_key(piece.name, piece.region)
        checksum = _write_value(writer, piece.value)
        size = writer.file.tell() - offset
        _add_entry(
            entries,
            key,
            protos.BundleEntryProto(
                dtype=dtype, shape=shape_proto(piece.value.shape), offset=offset, size=size, crc32c=checksum
            ),
        )
    return entries


def write(prefix: str, pieces: Sequence[Piece]) -> None:
    with atomic.file_errors(prefix):
        os.makedirs(os.path.dirname(prefix) or ".", exist_ok=True)
    with atomic.folder_lock(prefix), atomic.draft(data_path(prefix, 0, 1)) as file:
        with atomic.SyncingWriter(file) as writer:
            entries = _write_data(writer, pieces)
        _commit(prefix, [file.name], entries)


def merge(prefixes: Sequence[str], destination: str, delete_old_dirs: bool) -> None:
    """Make one checkpoint of several by moving their data files."""
    entries: dict[bytes, Any] = {}
    files: list[str] = []
    for prefix in prefixes:
        reader = BundleReader(prefix)
        for key, entry in reader.entries.items():
            entry.shard_id += 0 if entry.slices else len(files)
            _add_entry(entries, key, entry)
        files += [data_path(prefix, shard, reader.shard_count) for shard in range(reader.shard_count)]
    with atomic.file_errors(destination), atomic.folder_lock(destination):
        _commit(destination, files, entries)
        for prefix in prefixes:
            remove(prefix)
            if delete_old_dirs:
                with suppress(OSError):
                    os.rmdir(os.path.dirname(prefix))


def _commit(prefix: str, files: list[str], entries: dict[bytes, Any]) -> None:
    """Make `files` the checkpoint at `prefix`, such that it is whole at every moment.

    Replacing the index is the one step that changes a checkpoint. If the old index names the very data files that
    we are about to replace, a first index points to the new data under the names for one more shard.
    """
    count = len(files)
    try:
        in_use = BundleReader(prefix).shard_count == count
    except errors.OpError:
        in_use = False
    for claimed in [count + 1] * in_use + [count]:
        for shard, source in enumerate(files):
            _place(source, data_path(prefix, shard, claimed))
        header = protos.BundleHeaderProto(num_shards=claimed, version={"producer": 1})
        with atomic.replacing(prefix + ".index") as file:
            write_table(file, sorted((key, item.SerializeToString()) for key, item in {b"": header, **entries}.items()))
    stale = rf"{DATA_ENDING}(?<!-of-{count:05d})|({DATA_ENDING}|\.index|\.meta){re.escape(atomic.TEMPORARY)}\w+"
    for path in atomic.files_beside(prefix, stale):
        atomic.discard(path)


def _place(source: str, path: str) -> None:
    """Give `source` the further name `path`. A file system without hard links gets a copy."""
    temporary = atomic.temporary_name(path)
    try:
        os.link(source, temporary)
    except OSError:
        with open(source, "rb") as original, atomic.replacing(path) as copy:
            shutil.copyfileobj(original, copy)
    else:
        os.replace(temporary, path)
        atomic.sync_folder(path)


def remove(prefix: str) -> None:
    # The index goes first, so that what is left at any moment is not taken for a checkpoint.
    for path in [prefix + ".index", *atomic.files_beside(prefix, DATA_ENDING)]:
        atomic.discard(path)
