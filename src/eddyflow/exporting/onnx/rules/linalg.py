"""Products and diagonals. ONNX has no inverse, solve or factorisation, so those are loops over columns."""

from __future__ import annotations

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F32, Array, Size, as_size, cast, emit, product
from eddyflow.exporting.onnx.control import repeat
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.exporting.onnx.rules.registry import known, plain_rule, result_type, rule
from eddyflow.graph import Operation


def _flipped(x: Array, wanted: bool = True) -> Array:
    return xp.moveaxis(x, -1, -2) if wanted else x


@rule("MatMul SparseMatMul")
def _product(op: Operation, a: Array, b: Array) -> Array:
    a, b = cast(a, result_type(op)), cast(b, result_type(op))
    return xp.matmul(_flipped(a, op.attrs["transpose_a"]), _flipped(b, op.attrs["transpose_b"]))


@rule("BatchMatMul BatchMatMulV2")
def _batch_product(op: Operation, a: Array, b: Array) -> Array:
    return xp.matmul(_flipped(a, op.attrs["adj_x"]), _flipped(b, op.attrs["adj_y"]))


@plain_rule("Cross")
def _cross(a: Array, b: Array) -> Array:
    following, last = np.array([1, 2, 0]), np.array([2, 0, 1])
    return xp.take(a, following, -1) * xp.take(b, last, -1) - xp.take(a, last, -1) * xp.take(b, following, -1)


def _row(x: Array, index: Size) -> Array:
    return xp.expand_dims(xp.take(x, index, -2), -2)


def _column(x: Array, index: Size) -> Array:
    return xp.expand_dims(xp.take(x, index, -1), -1)


def _eliminate(matrix: Array, rhs: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination with partial pivoting. Gives the solution, and factors of the determinant."""
    count = matrix.size_at(-1)
    rows = xp.arange(count)[:, None]

    def step(k: Size, both: Array, factors: Array) -> list[Array]:
        best = xp.expand_dims(xp.argmax(xp.where(rows >= k, abs(_column(both, k)), -1), -2), -1)
        chosen = xp.take_along_axis(both, xp.broadcast_to(best, [*both.shape[:-2], 1, both.size_at(-1)]), -2)
        both, pivot = xp.where(rows == best, _row(both, k), both), _column(chosen, k)
        scaled = chosen / xp.where(pivot == 0, 1, pivot)
        return [
            xp.where(rows == k, scaled, both - _column(both, k) * scaled),
            xp.where(rows == k, xp.where(best == k, pivot, -pivot), factors),
        ]

    both, factors = repeat(count, step, xp.concatenate([matrix, rhs], -1), xp.ones_like(matrix[..., :1]))
    # A model cannot fail, so a singular matrix gives NaN.
    is_singular = xp.any(factors == 0, -2, keepdims=True)
    return xp.where(is_singular, float("nan"), both[..., count:]), xp.squeeze(factors, -1)


def _identity_like(matrix: Array) -> Array:
    places = xp.arange(matrix.size_at(-1))
    return xp.broadcast_to(cast(places[:, None] == places, matrix.dtype), matrix.shape)


@rule("MatrixInverse BatchMatrixInverse")
def _inverse(op: Operation, matrix: Array) -> Array:
    return _eliminate(_flipped(matrix, op.attrs["adjoint"]), _identity_like(matrix))[0]


@rule("MatrixSolve BatchMatrixSolve")
def _solve(op: Operation, matrix: Array, rhs: Array) -> Array:
    return _eliminate(_flipped(matrix, op.attrs["adjoint"]), rhs)[0]


@plain_rule("MatrixSolveLs BatchMatrixSolveLs")
def _least_squares(matrix: Array, rhs: Array, penalty: Array) -> Array:
    """By the normal equations of the smaller side."""
    rows, columns = matrix.dims[-2:]

    def solved(gram: Array, right: Array) -> Array:
        return _eliminate(gram + cast(penalty, gram.dtype) * _identity_like(gram), right)[0]

    if rows is not None and columns is not None and rows < columns:
        return xp.matmul(_flipped(matrix), solved(xp.matmul(matrix, _flipped(matrix)), rhs))
    return solved(xp.matmul(_flipped(matrix), matrix), xp.matmul(_flipped(matrix), rhs))


def _determinant_factors(matrix: Array) -> Array:
    return _eliminate(matrix, matrix[..., :0])[1]


@plain_rule("MatrixDeterminant BatchMatrixDeterminant")
def _determinant(matrix: Array) -> Array:
    if matrix.dtype == F32:
        return emit("Det", [matrix], F32, matrix.dims[:-2])
    return xp.prod(_determinant_factors(matrix), -1)


@plain_rule("LogMatrixDeterminant")
def _log_determinant(matrix: Array) -> list[Array]:
    factors = _determinant_factors(matrix)
    return [xp.prod(xp.sign(factors), -1), xp.sum(xp.log(abs(factors)), -1)]


@plain_rule("Cholesky BatchCholesky")
def _cholesky(matrix: Array) -> Array:
    places = xp.arange(matrix.size_at(-1))

    def step(k: Size, factor: Array) -> list[Array]:
        rest = _column(matrix, k) - xp.matmul(factor, _flipped(_row(factor, k)))
        column = xp.where(places[:, None] >= k, rest / xp.sqrt(_row(rest, k)), 0)
        return [xp.where(places == k, column, factor)]

    return repeat(matrix.size_at(-1), step, xp.zeros_like(matrix))[0]


@rule("MatrixTriangularSolve BatchMatrixTriangularSolve")
def _triangular_solve(op: Operation, matrix: Array, rhs: Array) -> Array:
    matrix, is_lower = _flipped(matrix, op.attrs["adjoint"]), op.attrs["lower"] != op.attrs["adjoint"]
    count = matrix.size_at(-1)
    places = xp.arange(count)

    def step(done: Size, solution: Array) -> list[Array]:
        k = done if is_lower else count - 1 - done
        row = _row(matrix, k)
        solved = xp.where(places < k if is_lower else places > k, row, 0)  # The other triangle may hold anything.
        found = (_row(rhs, k) - xp.matmul(solved, solution)) / _column(row, k)
        return [xp.where(places[:, None] == k, found, solution)]

    return repeat(count, step, xp.zeros_like(rhs))[0]


@plain_rule("MatrixDiagV2")
def _diagonal_matrix(x: Array, offsets: Array, rows: Array, columns: Array, padding: Array) -> Array:
    if known(offsets, "k").any() or known(rows, "num_rows") != -1 or known(columns, "num_cols") != -1:
        raise Unexportable("only the main diagonal of a square matrix is supported")
    places = xp.arange(x.size_at(-1))
    return xp.where(places[:, None] == places, x[..., None], padding)


@plain_rule("MatrixDiagPartV2")
def _diagonal_part(x: Array, offsets: Array, padding: Array) -> Array:
    del padding  # One diagonal needs none.
    if np.ptp(known(offsets, "k")):
        raise Unexportable("only one diagonal is supported")
    offset = int(known(offsets, "k").flat[0])
    part = x[..., max(-offset, 0) :, max(offset, 0) :]
    places = xp.arange(as_size(xp.minimum(*part.shape[-2:]))) * (part.size_at(-1) + 1)
    return xp.take(part.reshape([*part.shape[:-2], product(part.shape[-2:])]), places, -1)


@plain_rule("MatrixSetDiagV2")
def _set_diagonal(x: Array, diagonal: Array, offsets: Array) -> Array:
    if known(offsets, "k").any():
        raise Unexportable("only the main diagonal is supported")
    rows = xp.arange(x.size_at(-2))
    by_row = xp.take(diagonal, xp.minimum(rows, diagonal.size_at(-1) - 1), -1)
    return xp.where(rows[:, None] == xp.arange(x.size_at(-1)), by_row[..., None], x)
