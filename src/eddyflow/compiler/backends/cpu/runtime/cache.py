"""Object code kept on disk. Nothing that goes wrong here is an error: the code is just compiled again."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from eddyflow.compiler.cache_folder import cache_folder

MAX_BYTES = 256 * 2**20
_DIGEST_BYTES = 32


def folder() -> Path | None:
    return cache_folder("code")


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    if (place := folder()) is None:
        return None
    path = place / f"{key}.o"
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # The least recently used entries go first.
    code = stored[_DIGEST_BYTES:]
    return code if stored[:_DIGEST_BYTES] == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    if (place := folder()) is None:
        return
    with suppress(OSError):
        handle, temporary = tempfile.mkstemp(".part", dir=place)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(temporary, place / f"{key}.o")
        except OSError:
            os.unlink(temporary)
        if int(key[:8], 16) % 16 == 0 or len(code) > MAX_BYTES // 256:  # Listing a full cache takes a while.
            trim(place)


def trim(place: Path) -> None:
    entries = []
    for entry in os.scandir(place):
        with suppress(OSError):  # Another process may be trimming too.
            entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    excess = sum(size for _, size, _ in entries) - MAX_BYTES
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        with suppress(OSError):
            os.unlink(path)
        excess -= size
