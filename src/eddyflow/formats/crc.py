"""The checksum of records and checkpoints."""

from __future__ import annotations

from typing import Any

import google_crc32c

_CHUNK = 1 << 18  # The library takes only `bytes`, so other buffers are copied in pieces that stay in cache.


def extend(crc: int, data: Any) -> int:
    """The CRC-32C of what gave `crc` followed by `data`, which is any contiguous buffer."""
    if type(data) is bytes:
        return google_crc32c.extend(crc, data)
    view = memoryview(data)
    view = view.cast("B") if view.nbytes else memoryview(b"")
    for start in range(0, len(view), _CHUNK):
        crc = google_crc32c.extend(crc, view[start:start + _CHUNK].tobytes())
    return crc


def mask(crc: int) -> int:
    """The form in which files store a checksum."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc32c(data: Any) -> int:
    return mask(extend(0, data))
