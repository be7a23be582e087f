"""V1 checkpoints: one table per shard, with the values inside protobufs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eddyflow.formats import atomic, protos, tensors
from eddyflow.formats.checkpoints.reader import Reader, Stored, reading
from eddyflow.formats.checkpoints.slices import Piece, Region, region_proto, slice_key, whole
from eddyflow.formats.checkpoints.table import Table, write_table
from eddyflow.graph import DType, as_dtype


def files_of(pattern: str) -> list[str]:
    """The files of a V1 checkpoint. A sharded one is named like `model-?????-of-00002`."""
    if os.path.isfile(pattern):
        return [pattern]
    sharded = re.fullmatch(r"(.*)-\?{5}(-of-\d{5})", pattern)
    return atomic.files_beside(sharded[1], r"-\d{5}" + sharded[2]) if sharded else []


class LegacyReader(Reader):
    def __init__(self, prefix: str, files: list[str]) -> None:
        super().__init__(prefix)
        self._homes: dict[tuple[str, Region | None], Table] = {}
        for path in files:
            with reading(path):
                table = Table(path)
                header = protos.SavedTensorSlices.FromString(table.get(b"") or b"")
                if not header.HasField("meta"):
                    raise ValueError("it does not list its tensors")
                for meta in header.meta.tensor:
                    self._add(meta.name, Stored.of(meta.type, meta.shape, meta.slice), table)

    def _add(self, name: str, stored: Stored, table: Table) -> None:
        known = self.tensors.setdefault(name, Stored(stored.dtype, stored.dims, []))
        if (known.dtype, known.dims) != (stored.dtype, stored.dims) or not stored.regions:
            raise ValueError(f"its description of {name} is empty or disagrees with another")
        known.regions += stored.regions
        self._homes.update({(name, region): table for region in stored.regions})

    def _piece(self, name: str, region: Region | None, dtype: DType, dims: tuple[int, ...]) -> np.ndarray:
        table = self._homes[name, region]
        with reading(table.path):
            record = protos.SavedTensorSlices.FromString(table.get(slice_key(name, region or ())) or b"")
            values = tensors.field_values(record.data.data, dtype)
            if values.size != math.prod(dims):
                raise ValueError(f"{name} has {values.size} values for the shape {dims}")
            return values.reshape(dims)


def write(path: str, pieces: Sequence[Piece]) -> None:
    header = protos.SavedTensorSlices(meta={"versions": {"producer": 1}})
    metas: dict[str, Any] = {}
    parts = {}
    for piece in pieces:
        region = piece.region or whole(len(piece.dims))
        if piece.name not in metas:
            metas[piece.name] = header.meta.tensor.add(
                name=piece.name, shape=tensors.shape_proto(piece.dims), type=int(as_dtype(piece.value.dtype))
            )
        metas[piece.name].slice.append(region_proto(region))
        parts[slice_key(piece.name, region)] = piece, region

    def items() -> Iterator[tuple[bytes, bytes]]:
        yield b"", header.SerializeToString()
        for key, (piece, region) in sorted(parts.items()):
            record = protos.SavedTensorSlices(data={"name": piece.name, "slice": region_proto(region)})
            tensors.spell_out(record.data.data, piece.value)
            yield key, record.SerializeToString()

    with atomic.replacing(path) as file:
        write_table(file, items())
