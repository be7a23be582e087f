"""Columns: one tensor for each index of a list, kept in a few plain tensors, since ONNX sequences cannot nest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I64, Array, Size, as_size, product, vector
from eddyflow.exporting.onnx.graph import Dims, Unexportable

MAX_RANK = 8


@dataclass(frozen=True)
class Fixed:
    """The same tensor at every index."""

    value: Array

    def get(self, index: Size) -> Array:
        del index  # All are the same.
        return self.value

    def as_rows(self, length: Size, dims: Dims | None = None) -> Array:
        del dims  # The value has its own.
        return xp.broadcast_to(self.value, [length, *self.value.shape])


@dataclass(frozen=True)
class Dense:
    """Tensors of one shape, as the rows of another."""

    rows: Array

    def get(self, index: Size) -> Array:
        return xp.take(self.rows, index, 0)

    def as_rows(self, length: Size, dims: Dims | None = None) -> Array:
        del length, dims  # The rows have their own.
        return self.rows

    def extended(self, count: Size) -> Dense:
        return Dense(xp.concatenate([self.rows, xp.zeros([count, *self.rows.shape[1:]], self.rows.dtype)]))

    def with_item(self, index: Size, value: Array) -> Dense:
        return Dense(xp.scatter(self.rows, index, value))

    def scattered(self, indices: Array, length: Size) -> Dense:
        """A column of this length, with these items at `indices` and zeros elsewhere."""
        return Dense(xp.scatter(xp.zeros([length, *self.rows.shape[1:]], self.rows.dtype), indices, self.rows))


@dataclass(frozen=True)
class Packed:
    """Tensors of any shapes, one after another in `data`.

    A row of `places` holds where an item starts and ends, and then its sizes. `dims` is what is known of the sizes,
    or None before the first item.
    """

    data: Array
    places: Array
    dims: Dims | None

    @staticmethod
    def empty(length: Size, dtype: np.dtype, dims: Dims | None) -> Packed:
        return Packed(xp.zeros([0], dtype), xp.zeros([length, 2 + MAX_RANK], I64), dims)

    @staticmethod
    def of_rows(rows: Array) -> Packed:
        count, each = rows.size_at(0), product(rows.shape[1:])
        shifts = xp.arange(count)[:, None] * each * np.array([1, 1] + [0] * MAX_RANK)
        return Packed(xp.flat(rows), shifts + place_of(0, rows.shape[1:]), rows.dims[1:])

    def sizes_of(self, place: Array, dims: Dims | None) -> list[Size]:
        dims = self.dims if self.dims is not None else dims
        if dims is None:
            raise Unexportable("the rank of the list's items is not known; give the TensorArray an element_shape")
        return [as_size(place[2 + axis]) if size is None else size for axis, size in enumerate(dims)]

    def get(self, index: Size) -> Array:
        place = xp.take(self.places, index, 0)
        return self.data[place[0] : place[1]].reshape(self.sizes_of(place, None))

    def as_rows(self, length: Size, dims: Dims | None = None) -> Array:
        """The items, which must have one shape. The row of a hole holds any values."""
        sizes = self.sizes_of(xp.max(xp.pad(self.places, [(0, 1), (0, 0)]), 0), dims)
        each = product(sizes)
        padded = xp.concatenate([self.data, xp.zeros([each], self.data.dtype)])
        return xp.take(padded, self.places[:, :1] + xp.arange(each), 0).reshape([length, *sizes])

    def extended(self, count: Size) -> Packed:
        return replace(self, places=Dense(self.places).extended(count).rows)

    def with_item(self, index: Size, value: Array) -> Packed:
        places = xp.scatter(self.places, index, place_of(self.data.size_at(0), value.shape))
        return Packed(xp.concatenate([self.data, xp.flat(value)]), places, joined_dims(self.dims, value.dims))

    def scattered(self, indices: Array, length: Size) -> Packed:
        return replace(self, places=Dense(self.places).scattered(indices, length).rows)


Column = Fixed | Dense | Packed


def place_of(start: Size, sizes: tuple[Size, ...]) -> Array:
    if len(sizes) > MAX_RANK:
        raise Unexportable(f"a list's items of changing shape may have at most {MAX_RANK} axes")
    return vector([start, start + product(sizes), *sizes, *[0] * (MAX_RANK - len(sizes))])


def joined_dims(a: Dims | None, b: Dims | None) -> Dims | None:
    """What is known of the items of two columns together."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b):
        raise Unexportable("the items of a list have different ranks")
    return tuple(x if x == y else None for x, y in zip(a, b))


def as_packed(column: Column, length: Size) -> Packed:
    return column if isinstance(column, Packed) else Packed.of_rows(column.as_rows(length))


def tensors_of(column: Column) -> list[Array]:
    return [value for value in vars(column).values() if isinstance(value, Array)]


def with_tensors(column: Column, tensors: list[Array]) -> Column:
    """A column of the same kind, from the first of `tensors`, which are removed."""
    fields: list[Any] = [tensors.pop(0) if isinstance(value, Array) else value for value in vars(column).values()]
    return type(column)(*fields)
