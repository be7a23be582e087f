"""The checksum of records and checkpoints."""

from __future__ import annotations

from typing import Any

from google_crc32c import extend

__all__ = ["extend", "mask", "masked_crc32c"]


def mask(crc: int) -> int:
    """The form in which files store a checksum."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc32c(data: Any) -> int:
    return mask(extend(0, data))
