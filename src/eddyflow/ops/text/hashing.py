"""The 64-bit hashes that TensorFlow assigns buckets by. Trained embeddings depend on every bit of them."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from eddyflow.graph import errors

DEFAULT_KEY = 0xDECAFCAFFE
_WORD = 2**64
_FACTOR = 0xC6A4A7935BD1E995  # MurmurHash64A's.


@cache
def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise errors.UnimplementedError.of("Hashing strings needs: pip install 'eddyflow[hashing]'") from None


@cache
def _fingerprinter() -> Callable[[bytes], int]:
    """pyfarmhash has wheels for x86-64 Linux alone. Elsewhere cityhash gives the module, with another spelling."""
    module = _library("farmhash")
    return getattr(module, "fingerprint64", None) or module.Fingerprint64


def fingerprint(text: bytes) -> int:
    return _fingerprinter()(text)


def keyed_hash(text: bytes, key: list[int]) -> int:
    packed = struct.pack("<QQ", *(half % _WORD for half in key))
    return int.from_bytes(_library("siphash24").siphash24(text, key=packed).digest(), "little")


def _spread(word: int) -> int:
    return word ^ word >> 47


def _scaled(word: int) -> int:
    return word * _FACTOR % _WORD


def _absorbed(state: int, word: int) -> int:
    return _scaled(state ^ _scaled(_spread(_scaled(word))))


def _finished(state: int) -> int:
    return _spread(_scaled(_spread(state)))


def murmur(text: bytes) -> int:
    """MurmurHash64A, seeded with `DEFAULT_KEY`."""
    state, whole = DEFAULT_KEY ^ _scaled(len(text)), len(text) // 8 * 8
    for (word,) in struct.iter_unpack("<Q", text[:whole]):
        state = _absorbed(state, word)
    if text[whole:]:
        state = _scaled(state ^ int.from_bytes(text[whole:], "little"))
    return _finished(state)


def combined(first: int, second: int) -> int:
    """One hash from two, which depends on their order."""
    return _finished(_absorbed(first % _WORD ^ _FACTOR, second))
