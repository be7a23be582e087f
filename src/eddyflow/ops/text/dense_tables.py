"""Tables with open addressing. Checkpoints hold their buckets, so each key lies where TensorFlow would put it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from eddyflow.graph import Operation, Value, dtypes, register
from eddyflow.ops.text.hashing import murmur
from eddyflow.ops.text.lookup import Table, TableHandle

Key = tuple[Any, ...]
_WORD = 2**64
_GOLDEN = 0x9E3779B97F4A7800


def _hash(key: Key) -> int:
    parts = [murmur(part) if isinstance(part, bytes) else part % _WORD for part in key]
    if len(parts) == 1:
        return parts[0]
    total = 0
    for part in parts:
        total ^= (part + _GOLDEN + (total << 10) + (total >> 4)) % _WORD
    return total


class DenseTable(Table):
    """`entries` gives the bucket of each key. A key, which may be a vector, is a tuple here."""

    def __init__(self, op: Operation, empty: Value, deleted: Value) -> None:
        super().__init__(op)
        count, self.max_load = op.attrs["initial_num_buckets"], op.attrs["max_load_factor"]
        if count < 4 or count & (count - 1):
            raise ValueError(f"Number of buckets must be a power of two from 4 on, not {count}")
        if not 0 < self.max_load < 1:
            raise ValueError(f"max_load_factor must lie between 0 and 1, not at {self.max_load}")
        if empty.ndim > 1 or empty.shape != deleted.shape or np.array_equal(empty, deleted):
            raise ValueError(
                f"Empty and deleted keys must be two scalars, or vectors of one size, that differ: {empty}, {deleted}"
            )
        self.key_shape = empty.shape
        self.empty, self.deleted = tuple(empty.ravel().tolist()), tuple(deleted.ravel().tolist())
        self._clear(count)

    def _clear(self, count: int) -> None:
        self.entries, self.buckets = {}, [self.empty] * count
        blank = b"" if self.types[1] is dtypes.string else 0
        self.values = np.full((count, *self.value_shape), blank, self.types[1].numpy)

    def _split(self, keys: Value) -> tuple[list[Key], tuple[int, ...]]:
        """The keys, and the shape in which they are laid out."""
        outer = keys.shape[: keys.ndim - len(self.key_shape)]
        if keys.shape != outer + self.key_shape:
            raise ValueError(f"Expected key shape {self.key_shape} at the end of {keys.shape}")
        found = list(map(tuple, keys.reshape(math.prod(outer), len(self.empty)).tolist()))
        if self.empty in found or self.deleted in found:
            raise ValueError("The empty_key and the deleted_key of a table cannot be used as keys")
        return found, outer

    def _probes(self, key: Key) -> Iterator[int]:
        bucket = _hash(key)
        for step in range(len(self.buckets)):
            bucket = (bucket + step) % len(self.buckets)
            yield bucket

    def _put(self, key: Key, value: Value) -> None:
        if key not in self.entries:
            self.entries[key] = next(at for at in self._probes(key) if self.buckets[at] in (self.empty, self.deleted))
            self.buckets[self.entries[key]] = key
        self.values[self.entries[key]] = value

    def find(self, keys: Value, default: Value) -> Value:
        wanted, outer = self._split(keys)
        places = np.array([self.entries.get(key, -1) for key in wanted], np.intp)
        found = self.values[places]
        found[places < 0] = default
        return found.reshape(outer + self.value_shape)

    def insert(self, keys: Value, values: Value) -> None:
        self.check(dtypes.as_dtype(keys.dtype), dtypes.as_dtype(values.dtype))
        new, outer = self._split(keys)
        if values.shape != outer + self.value_shape:
            raise ValueError(f"Expected shape {outer + self.value_shape} for the values, got {values.shape}")
        count = len(self.buckets)
        while len(self.entries) + len(new) > count * self.max_load:
            count *= 2
        if count > len(self.buckets):
            old = [(key, value) for key, value in zip(self.buckets, self.values) if key in self.entries]
            self._clear(count)
            for key, value in old:
                self._put(key, value)
        for key, value in zip(new, values.reshape(len(new), *self.value_shape)):
            self._put(key, value)

    def remove(self, keys: Value) -> None:
        for key in self._split(keys)[0]:
            if key in self.entries:
                self.buckets[self.entries.pop(key)] = self.deleted

    def exported(self) -> tuple[Value, Value]:
        return np.array(self.buckets, self.types[0].numpy), self.values.reshape(len(self.buckets), -1).copy()

    def restore(self, keys: Value, values: Value) -> None:
        self.check(dtypes.as_dtype(keys.dtype), dtypes.as_dtype(values.dtype))
        buckets = list(map(tuple, keys.reshape(len(keys), len(self.empty)).tolist()))
        self.buckets, self.values = buckets, values.reshape(len(keys), *self.value_shape).copy()
        self.entries = {key: at for at, key in enumerate(buckets) if key not in (self.empty, self.deleted)}


class DenseTableHandle(TableHandle):
    def __init__(self) -> None:
        options = "value_shape: shape = (); initial_num_buckets: int = 131072; max_load_factor: float = 0.8"
        super().__init__("MutableDenseHashTableV2", options)
        self.signature = f"empty_key: key_dtype, deleted_key: key_dtype {self.signature}"

    def new_table(self, op: Operation, *special_keys: Value) -> Table:
        return DenseTable(op, *special_keys)


register(DenseTableHandle())
