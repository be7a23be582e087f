"""Diagonals and bands of matrices."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_value
from eddyflow.graph.definition import require
from eddyflow.ops.build import raw, zeros_like
from eddyflow.ops.linear_algebra.matmul import matrix_dims, stacked


def _offsets(xp: Any, rows: Any, columns: Any) -> Any:
    """Each element's column minus its row."""
    return xp.arange(columns) - xp.arange(rows)[:, None]


def _kept(xp: Any, mask: Any, x: Any) -> Any:
    return mask & x if x.dtype.kind == "b" else xp.where(mask, x, b"" if x.dtype.kind == "O" else 0)


def _diagonal(xp: Any, x: Any) -> Any:
    *batch, rows, columns = x.shape
    return xp.take(x.reshape((*batch, rows * columns)), xp.arange(xp.minimum(rows, columns)) * (columns + 1), axis=-1)


def shorter(rows: int | None, columns: int | None) -> int | None:
    return None if rows is None or columns is None else min(rows, columns)


@register
class Diag(Op):
    signature = "diagonal: T -> output: T"
    attrs = "T: number"

    def shape(self, op: Operation) -> Dims:
        if op.inputs[0].dims == ():
            raise ValueError("The diagonal must have rank at least 1")
        return op.inputs[0].dims and op.inputs[0].dims * 2

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        count = math.prod(x.shape)
        return _kept(xp, _offsets(xp, count, count) == 0, x.reshape((count,))).reshape((*x.shape, *x.shape))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.DiagPart(grad)]


@register
class DiagPart(Op):
    signature = "input: T -> diagonal: T"
    attrs = "T: number"

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        if dims == ():
            raise ValueError("The input must have an even rank of at least 2")
        return dims and shapes.merge(dims[: len(dims) // 2], dims[len(dims) // 2 :])

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        half = x.shape[: x.ndim // 2]
        for size, twin in zip(half, x.shape[x.ndim // 2 :], strict=True):
            require(xp, size == twin, "Both halves of the input's shape must be the same")
        return _diagonal(xp, x.reshape((math.prod(half),) * 2)).reshape(half)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.Diag(grad)]


@register
class MatrixDiag(Op):
    aliases = ("BatchMatrixDiag",)
    signature = "diagonal: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        dims = op.inputs[0].dims
        return None if dims is None else (*dims, dims[-1])

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        return _kept(xp, _offsets(xp, x.shape[-1], x.shape[-1]) == 0, x[..., None])

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.MatrixDiagPart(grad)]


@register
class MatrixDiagPart(Op):
    aliases = ("BatchMatrixDiagPart",)
    signature = "input: T -> diagonal: T"

    def shape(self, op: Operation) -> Dims:
        batch, rows, columns = matrix_dims(op.inputs[0].dims)
        return stacked(batch, shorter(rows, columns))

    def formula(self, xp: Any, op: Operation, x: Any) -> Any:
        return _diagonal(xp, x)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.MatrixSetDiag(zeros_like(op.inputs[0]), grad)]


@register
class MatrixSetDiag(Op):
    aliases = ("BatchMatrixSetDiag",)
    signature = "input: T, diagonal: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        batch, rows, columns = matrix_dims(op.inputs[0].dims)
        diagonal = shapes.merge(stacked(batch, shorter(rows, columns)), op.inputs[1].dims)
        return diagonal and (*diagonal[:-1], rows, columns)

    def formula(self, xp: Any, op: Operation, x: Any, diagonal: Any) -> Any:
        *batch, rows, columns = x.shape
        for size, wanted in zip(diagonal.shape, (*batch, xp.minimum(rows, columns)), strict=True):
            require(xp, size == wanted, "The diagonal's shape does not fit the matrices")
        nearest = xp.minimum(xp.arange(rows)[:, None], xp.arange(columns))  # On the diagonal: its own index.
        return xp.where(_offsets(xp, rows, columns) == 0, xp.take(diagonal, nearest, axis=-1), x)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.MatrixSetDiag(grad, zeros_like(op.inputs[1])), raw.MatrixDiagPart(grad)


@register
class MatrixBandPart(Op):
    aliases = ("BatchMatrixBandPart",)
    signature = "input: T, num_lower: Tindex, num_upper: Tindex -> band: T"
    attrs = "Tindex: index = int64"

    def shape(self, op: Operation) -> Dims:
        return stacked(*matrix_dims(op.inputs[0].dims))

    def formula(self, xp: Any, op: Operation, x: Any, lower: Any, upper: Any) -> Any:
        rows, columns = x.shape[-2:]
        require(xp, (lower <= rows) & (upper <= columns), "The band must not be wider than the matrix")
        offsets = _offsets(xp, rows, columns)
        return _kept(xp, ((lower < 0) | (offsets >= -lower)) & ((upper < 0) | (offsets <= upper)), x)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.MatrixBandPart(grad, *op.inputs[1:]), None, None


class Band:
    """The diagonals from `k[0]` to `k[-1]`. Packed, they are rows from the highest down, padded on the right."""

    def __init__(self, k: Value) -> None:
        if k.size not in (1, 2) or k.flat[0] > k.flat[-1]:
            raise ValueError(f"k must be one diagonal or an increasing pair, but is {k}")
        self.low, self.high = int(k.flat[0]), int(k.flat[-1])
        self.axis = (self.high - self.low + 1,) if self.high > self.low else ()

    def packed_dims(self, dims: Dims) -> Dims:
        batch, rows, columns = matrix_dims(dims)
        if rows is None or columns is None:
            return stacked(batch, *self.axis, None)
        if (self.low <= -rows and self.low) or (self.high >= columns and self.high):
            raise ValueError(f"A {rows} by {columns} matrix has no diagonals from {self.low} to {self.high}")
        return stacked(batch, *self.axis, min(rows + min(self.high, 0), columns - max(self.low, 0)))

    def matrix_dims(self, packed: Dims, rows: int, columns: int) -> Dims:
        """The shape that packed diagonals fill. A negative count is left to us."""
        batch, length = packed[: -1 - len(self.axis)], packed[-1]
        if length is None:
            return (*batch, None, None)
        least = length - min(self.high, 0), length + max(self.low, 0)
        if rows < 0 and columns < 0:
            rows = columns = max(least)
        dims = (*batch, least[0] if rows < 0 else rows, least[1] if columns < 0 else columns)
        shapes.merge(self.packed_dims(dims), packed)
        return dims

    def places(self, rows: int, columns: int) -> Iterator[tuple[Any, Any]]:
        """For each diagonal, its index in the matrices and in the packed form."""
        for row, offset in enumerate(range(self.high, self.low - 1, -1)):
            steps = np.arange(min(rows + min(offset, 0), columns - max(offset, 0)))
            yield (..., steps - min(offset, 0), steps + max(offset, 0)), (..., *(row,) * len(self.axis), steps)

    def written(self, x: Value, packed: Value) -> Value:
        shapes.merge(self.packed_dims(x.shape), packed.shape)
        result = x.copy()
        for place, source in self.places(*x.shape[-2:]):
            result[place] = packed[source]
        return result


def _band_of(grad: Tensor, k: Tensor) -> Tensor:
    return raw.MatrixDiagPartV2(grad, k, 0)


@register
class MatrixDiagV2(Op):
    signature = "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        k, rows, columns = map(static_value, op.inputs[1:4])
        if any(known is None for known in (op.inputs[0].dims, k, rows, columns)):
            return None
        return Band(k).matrix_dims(op.inputs[0].dims, int(rows), int(columns))

    def kernel(self, op: Operation, packed: Value, k: Value, rows: Value, columns: Value, padding: Value) -> Value:
        band = Band(k)
        return band.written(np.broadcast_to(padding, band.matrix_dims(packed.shape, int(rows), int(columns))), packed)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return _band_of(grad, op.inputs[1]), None, None, None, None


@register
class MatrixDiagPartV2(Op):
    signature = "input: T, k: int32, padding_value: T -> diagonal: T"

    def shape(self, op: Operation) -> Dims:
        k = static_value(op.inputs[1])
        return None if k is None else Band(k).packed_dims(op.inputs[0].dims)

    def kernel(self, op: Operation, x: Value, k: Value, padding: Value) -> Value:
        band = Band(k)
        packed = np.full(band.packed_dims(x.shape), padding, x.dtype)
        for source, place in band.places(*x.shape[-2:]):
            packed[place] = x[source]
        return packed

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.MatrixSetDiagV2(zeros_like(op.inputs[0]), grad, op.inputs[1]), None, None


@register
class MatrixSetDiagV2(Op):
    signature = "input: T, diagonal: T, k: int32 -> output: T"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def kernel(self, op: Operation, x: Value, packed: Value, k: Value) -> Value:
        return Band(k).written(x, packed)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        _, packed, k = op.inputs
        return raw.MatrixSetDiagV2(grad, zeros_like(packed), k), _band_of(grad, k), None
