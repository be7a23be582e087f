"""The Philox4x32-10 counter-based generator, and TensorFlow's ways of turning its words into numbers.

A state is the uint64 array [seed, seed2, offset]. `seed` is the key; block `i` has the counter (offset + i, seed2).
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

BLOCKS_PER_OUTPUT = 256  # How far an op advances its stream for each number that it returns.

_LOW = 0xFFFFFFFF
_ROUNDS, _FACTORS, _KEY_STEP = 10, (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_MULTIPLIERS = np.array(_FACTORS, np.uint64)[:, None]
_KEY_STEPS = np.arange(_ROUNDS, dtype=np.uint64)[:, None, None] * np.array(_KEY_STEP, np.uint64)[:, None]
_FEW_BLOCKS = 8  # Up to this many are quicker on Python's integers than on arrays.
_CHUNK = 8192  # Blocks at a time, which keeps the ten rounds in cache.
MIXING_KEY = 0x02461E293EC8F720


def new_state(seed: int, seed2: int) -> np.ndarray:
    if seed == 0 and seed2 == 0:
        seed, seed2 = secrets.randbits(64), secrets.randbits(64)
    return np.array([seed % 2**64, seed2 % 2**64, 0], np.uint64)


def mixed_state(first: int, second: int) -> np.ndarray:
    """The state of a stateless op. Its seeds pass through the generator, so that nearby ones are unrelated."""
    mixed = words(np.array([MIXING_KEY, second % 2**64, first % 2**64], np.uint64), 4)
    return np.append(joined(mixed), np.uint64(0))


def advanced(state: np.ndarray, count: int) -> np.ndarray:
    return state + np.array([0, 0, count], np.uint64)


def blocks(state: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The four words of the block at each of `positions`, as uint32 rows."""
    seed, seed2, offset = state.tolist()
    if len(positions) <= _FEW_BLOCKS:
        return np.array([_block(seed, seed2, offset + at) for at in positions.tolist()], np.uint32).reshape(-1, 4)
    keys: Any = (np.array([[seed & _LOW], [seed >> 32]], np.uint64) + _KEY_STEPS) & _LOW
    result = np.empty((len(positions), 4), np.uint32)
    for start in range(0, len(positions), _CHUNK):
        counter = positions[start : start + _CHUNK].astype(np.uint64) + offset
        even, odd = np.empty((2, 2, len(counter)), np.uint64)  # Words 0 and 2, and words 1 and 3.
        even[0], odd[0], even[1], odd[1] = counter & _LOW, counter >> 32, seed2 & _LOW, seed2 >> 32
        for key in keys:
            product: Any = (even * _MULTIPLIERS)[::-1]
            even, odd = (product >> 32) ^ odd ^ key, product & _LOW
        result[start : start + _CHUNK, 0::2], result[start : start + _CHUNK, 1::2] = even.T, odd.T
    return result


def _block(seed: int, seed2: int, counter: int) -> tuple[int, int, int, int]:
    a, b, c, d = counter & _LOW, counter >> 32 & _LOW, seed2 & _LOW, seed2 >> 32
    low_key, high_key = seed & _LOW, seed >> 32
    for _ in range(_ROUNDS):
        first, second = a * _FACTORS[0], c * _FACTORS[1]
        a, b, c, d = second >> 32 ^ b ^ low_key, second & _LOW, first >> 32 ^ d ^ high_key, first & _LOW
        low_key, high_key = (low_key + _KEY_STEP[0]) & _LOW, (high_key + _KEY_STEP[1]) & _LOW
    return a, b, c, d


def stream(state: np.ndarray) -> Iterator[int]:
    """The words, one at a time, for an op that seldom needs more than a few."""
    seed, seed2, offset = state.tolist()
    for counter in itertools.count(offset):
        yield from _block(seed, seed2, counter)


def words(state: np.ndarray, count: int) -> np.ndarray:
    """The stream's first `count` words."""
    return blocks(state, np.arange(-(-count // 4))).ravel()[:count]


def words_each(dtype: Any) -> int:
    return 2 if np.dtype(dtype).itemsize == 8 else 1


def joined(bits: np.ndarray) -> np.ndarray:
    """A uint64 from each pair of words, the low one first."""
    return bits[..., 0::2] | bits[..., 1::2].astype(np.uint64) << 32


def uniform(bits: np.ndarray, dtype: Any) -> np.ndarray:
    """Floats in [0, 1) whose mantissas are the low bits of the words."""
    if dtype == np.float64:
        return ((bits[..., 0::2] & 0xFFFFF).astype(np.uint64) << 32 | bits[..., 1::2]) * 2.0**-52
    digits = np.finfo(dtype).nmant
    return (bits & (2**digits - 1)).astype(dtype) * 2.0**-digits


def normal(bits: np.ndarray, dtype: Any) -> np.ndarray:
    """Standard normal floats, a pair from each pair of uniform ones by the Box-Muller transform."""
    values = uniform(bits, np.float64 if dtype == np.float64 else np.float32)
    radius = np.sqrt(-2 * np.log(np.maximum(values[..., 0::2], 1e-7)))
    angle = (2 * np.pi * values[..., 1::2].astype(np.float64)).astype(values.dtype)
    values[..., 0::2], values[..., 1::2] = radius * np.sin(angle), radius * np.cos(angle)
    return values.astype(dtype, copy=False)


class Lanes:
    """Many substreams, `stride` blocks apart, for samplers that reject some draws and so advance unevenly."""

    def __init__(self, state: np.ndarray, count: int, stride: int = BLOCKS_PER_OUTPUT) -> None:
        self.state, self.positions = state, np.arange(count) * stride

    def next_blocks(self, lanes: np.ndarray) -> np.ndarray:
        result = blocks(self.state, self.positions[lanes])
        self.positions[lanes] += 1
        return result

    def source(self, convert: Callable[..., np.ndarray], dtype: Any) -> Callable[[np.ndarray], np.ndarray]:
        """A function that draws one number in each of the given lanes, using up each block from its end."""
        width = 4 // words_each(dtype)
        held, left = np.empty((len(self.positions), width), dtype), np.zeros(len(self.positions), np.intp)

        def draw(lanes: np.ndarray) -> np.ndarray:
            empty = lanes[left[lanes] == 0]
            held[empty], left[empty] = convert(self.next_blocks(empty), dtype), width
            left[lanes] -= 1
            return held[lanes, left[lanes]]

        return draw
