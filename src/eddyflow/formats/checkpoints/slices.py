"""Parts of tensors, as partitioned variables are stored."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.formats import protos

Region = tuple[tuple[int, int], ...]  # The start and length along each axis. A length of -1 means all of it.


def whole(rank: int) -> Region:
    return ((0, -1),) * rank


def bounds(region: Region, dims: Sequence[int]) -> list[range]:
    spans = [range(size) if length < 0 else range(start, start + length) for (start, length), size in zip(region, dims)]
    if len(region) != len(dims) or any(span.start < 0 or span.stop > size for span, size in zip(spans, dims)):
        raise ValueError(f"the slice {region} does not fit the shape {tuple(dims)}")
    return spans


def parse_spec(spec: str) -> tuple[tuple[int, ...] | None, Region | None]:
    """The full shape and the region in a text like `4 6 0,2:-`. An empty text means the whole tensor."""
    if not spec:
        return None, None
    if not re.fullmatch(r"(\d+ )+(-|\d+,\d+)(:(-|\d+,\d+))*", spec):
        raise ValueError(f"'{spec}' does not describe a shape and a slice")
    *sizes, extents = spec.split()
    pairs = [extent.replace("-", "0,-1").split(",") for extent in extents.split(":")]
    dims, region = tuple(map(int, sizes)), tuple((int(start), int(length)) for start, length in pairs)
    bounds(region, dims)
    return dims, region


def region_proto(region: Region) -> Any:
    return protos.TensorSliceProto(extent=[{} if n < 0 else {"start": start, "length": n} for start, n in region])


def region_of(proto: Any) -> Region:
    return tuple((extent.start, extent.length) if extent.HasField("length") else (0, -1) for extent in proto.extent)


def slice_key(name: str, region: Region) -> bytes:
    """The table key of a part. It sorts before every plain name."""
    escaped = re.sub(rb"[\0\xff]", lambda found: found[0] + bytes([found[0][0] ^ 0xFF]), name.encode())
    rank = bytes([1, len(region)]) if region else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_ordered(number) for extent in region for number in extent)


def _ordered(number: int) -> bytes:
    """A signed number in n bytes that sort as the numbers do: two's complement with the first n bits flipped."""
    width = max(number, ~number).bit_length() // 7 + 1
    return ((number % (1 << 8 * width)) ^ (((1 << width) - 1) << 7 * width)).to_bytes(width, "big")


@dataclass
class Piece:
    """A value to save: the tensor `name` of shape `dims`, or only its `region`."""

    name: str
    dims: tuple[int, ...]
    region: Region | None
    value: np.ndarray

    @classmethod
    def of(cls, name: str, spec: str, value: np.ndarray) -> Piece:
        dims, region = parse_spec(spec)
        if not name:
            raise ValueError("A saved tensor needs a name")
        if dims is None or region is None:
            return cls(name, value.shape, None, value)
        if tuple(map(len, bounds(region, dims))) != value.shape:
            raise ValueError(f"The slice '{spec}' of {name} does not match its value's shape {value.shape}")
        return cls(name, dims, None if dims == value.shape else region, value)
