"""The checksum of records and checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from google_crc32c import extend

__all__ = ["extend", "mask", "masked_crc32c", "masked_crc32c_of_each"]

_Checksums = TypeVar("_Checksums", int, np.ndarray)


def mask(crc: _Checksums) -> _Checksums:
    """The form in which files store a checksum."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc32c(data: Any) -> int:
    return mask(extend(0, data))


def masked_crc32c_of_each(texts: Sequence[bytes]) -> np.ndarray:
    return mask(np.fromiter(map(extend, repeat(0), texts), np.uint32, len(texts)))
