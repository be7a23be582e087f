"""Inverses, determinants, solvers and functions of matrices. Each op takes a stack of matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import apply, cast, raw, shape_of
from eddyflow.ops.linear_algebra.matmul import adjoint, matrix_dims, stacked
from eddyflow.ops.numerical.elementwise.family import conj
from eddyflow.ops.numerical.special import from_scipy


def times(x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    if x.rank == 2 and y.rank == 2 and not x.dtype.is_complex:
        return raw.MatMul(x, y, transpose_a=adj_x, transpose_b=adj_y)
    return raw.BatchMatMul(x, y, adj_x=adj_x, adj_y=adj_y)


def transposed(x: Tensor, name: str | None = None) -> Tensor:
    """`x` with its last two axes exchanged."""
    if x.rank is None:
        rank = raw.Rank(x)
        return raw.Transpose(x, raw.ConcatV2([raw.Range(0, rank - 2, 1), [rank - 1, rank - 2]], 0), name=name)
    matrix_dims(x.dims)
    return raw.Transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2], name=name)


def flipped(x: Tensor) -> Tensor:
    return conj(transposed(x))


def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with the diagonal halved."""
    return raw.MatrixBandPart(raw.MatrixSetDiag(x, 0.5 * raw.MatrixDiagPart(x)), -1, 0)


def square_dims(dims: Dims) -> Dims:
    batch, rows, columns = matrix_dims(dims)
    return stacked(batch, *[shapes.merge_size(rows, columns)] * 2)


def _per_matrix(x: Tensor) -> Tensor:
    return raw.ExpandDims(raw.ExpandDims(x, -1), -1)


def _solve(matrix: Value, rhs: Value) -> Value:
    try:
        return np.linalg.solve(matrix, rhs)
    except np.linalg.LinAlgError:
        raise ValueError("Input matrix is not invertible.") from None


class OfSquare(Op):
    signature = "input: T -> output: T"
    attrs = "T: inexact"

    def shape(self, op: Operation) -> Dims:
        return square_dims(op.inputs[0].dims)


@register
class MatrixInverse(OfSquare):
    aliases = ("BatchMatrixInverse",)
    attrs = "adjoint: bool = False; T: inexact"

    def kernel(self, op: Operation, x: Value) -> Value:
        square_dims(x.shape)
        try:
            return np.linalg.inv(adjoint(x) if op.attrs["adjoint"] else x)
        except np.linalg.LinAlgError:
            raise ValueError("Input is not invertible.") from None

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        y = op.outputs[0]
        result = -times(y, times(grad, y, adj_y=True), adj_x=True)
        return [flipped(result) if op.attrs["adjoint"] else result]


@register
class Cholesky(OfSquare):
    aliases = ("BatchCholesky",)

    def kernel(self, op: Operation, x: Value) -> Value:
        square_dims(x.shape)
        try:
            return np.linalg.cholesky(x)
        except np.linalg.LinAlgError:
            raise ValueError("Cholesky decomposition was not successful: the input is not positive definite") from None

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        factor = op.outputs[0]
        result = lower_half(times(factor, grad, adj_x=True))
        for _ in range(2):
            result = flipped(raw.MatrixTriangularSolve(factor, result, adjoint=True))
        return [0.5 * (result + flipped(result))]


@register
class MatrixDeterminant(OfSquare):
    aliases = ("BatchMatrixDeterminant",)

    def shape(self, op: Operation) -> Dims:
        return matrix_dims(super().shape(op))[0]

    def kernel(self, op: Operation, x: Value) -> Value:
        return np.linalg.det(x)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [_per_matrix(grad * conj(op.outputs[0])) * raw.MatrixInverse(op.inputs[0], adjoint=True)]


@register
class LogMatrixDeterminant(MatrixDeterminant):
    signature = "input: T -> sign: T, log_abs_determinant: T"

    def kernel(self, op: Operation, x: Value) -> Any:
        return tuple(np.linalg.slogdet(x))

    def gradient(self, op: Operation, grad: Tensor, *by_log: Tensor) -> Any:
        scale = by_log[0]
        if scale.dtype.is_complex:  # The sign is then a phase, which moves with the imaginary part of the logarithm.
            turn = grad * conj(op.outputs[0])
            scale = 0.5 * (scale + conj(scale) + turn - conj(turn))
        return [_per_matrix(scale) * raw.MatrixInverse(op.inputs[0], adjoint=True)]


def _solution_dims(matrix: Dims, rhs: Dims) -> Dims:
    (batch, rows, columns), (rhs_batch, rhs_rows, count) = matrix_dims(matrix), matrix_dims(rhs)
    shapes.merge_size(rows, rhs_rows)
    return stacked(shapes.merge(batch, rhs_batch), columns, count)


@register
class MatrixSolve(Op):
    aliases = ("BatchMatrixSolve",)
    signature = "matrix: T, rhs: T -> output: T"
    attrs = "adjoint: bool = False; T: inexact"

    def shape(self, op: Operation) -> Dims:
        matrix, rhs = (tensor.dims for tensor in op.inputs)
        return shapes.merge(_solution_dims(square_dims(matrix), rhs), rhs)

    def kernel(self, op: Operation, matrix: Value, rhs: Value) -> Value:
        _solution_dims(square_dims(matrix.shape), rhs.shape)
        return self.solve(op, adjoint(matrix) if op.attrs["adjoint"] else matrix, rhs)

    def solve(self, op: Operation, matrix: Value, rhs: Value) -> Value:
        return _solve(matrix, rhs)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        attrs = {key: op.attrs[key] for key in self.spec.attrs}
        attrs["adjoint"] = not attrs["adjoint"]
        by_rhs = apply(self.type, op.inputs[0], grad, **attrs)
        left, right = (op.outputs[0], by_rhs) if op.attrs["adjoint"] else (by_rhs, op.outputs[0])
        return -times(left, right, adj_y=True), by_rhs


@register
class MatrixTriangularSolve(MatrixSolve):
    aliases = ("BatchMatrixTriangularSolve",)
    attrs = "lower: bool = True; adjoint: bool = False; T: inexact"

    def solve(self, op: Operation, matrix: Value, rhs: Value) -> Value:
        if op.attrs["lower"] == op.attrs["adjoint"]:
            return _back_substitute(matrix, rhs)
        return _back_substitute(matrix[..., ::-1, ::-1].copy(), rhs[..., ::-1, :])[..., ::-1, :]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        by_matrix, by_rhs = super().gradient(op, grad)
        return raw.MatrixBandPart(by_matrix, *((-1, 0) if op.attrs["lower"] else (0, -1))), by_rhs


def _back_substitute(upper: Value, rhs: Value) -> Value:
    """NumPy has only the general solver, whose cubic cost is kept to small blocks on the diagonal."""
    half = upper.shape[-1] // 2
    if half < 32:
        return _solve(np.triu(upper), rhs)
    tail = _back_substitute(upper[..., half:, half:], rhs[..., half:, :])
    head = _back_substitute(upper[..., :half, :half], rhs[..., :half, :] - upper[..., :half, half:] @ tail)
    return np.concatenate([head, tail], -2)


@register
class MatrixSolveLs(Op):
    """Least squares: by the normal equations if `fast`, else the solution of least norm, without regulariser."""

    aliases = ("BatchMatrixSolveLs",)
    signature = "matrix: T, rhs: T, l2_regularizer: float64 -> output: T"
    attrs = "T: inexact; fast: bool = True"

    def shape(self, op: Operation) -> Dims:
        return _solution_dims(op.inputs[0].dims, op.inputs[1].dims)

    def kernel(self, op: Operation, a: Value, rhs: Value, ridge: Value) -> Value:
        _solution_dims(a.shape, rhs.shape)
        if not op.attrs["fast"]:
            return np.linalg.pinv(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps) @ rhs
        rows, columns = a.shape[-2:]
        if rows >= columns:
            return _solve(adjoint(a) @ a + ridge * np.eye(columns), adjoint(a) @ rhs)
        return adjoint(a) @ _solve(a @ adjoint(a) + ridge * np.eye(rows), rhs)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        if not op.attrs["fast"]:
            raise ValueError("The gradient of a least-squares solution needs fast=True")
        (a, b, ridge), x = op.inputs, op.outputs[0]
        by_rhs = raw.MatrixSolveLs(flipped(a), grad, ridge)

        def tall(ridge: Tensor) -> Tensor:
            return times(b - times(a, x), _ridge_solve(times(a, a, adj_x=True), ridge, grad), adj_y=True)

        def wide(ridge: Tensor) -> Tensor:
            unexplained = grad - times(a, by_rhs, adj_x=True)
            return times(_ridge_solve(times(a, a, adj_y=True), ridge, b), unexplained, adj_y=True)

        _, rows, columns = matrix_dims(a.dims)
        if rows is not None and columns is not None:
            residual = tall(ridge) if rows >= columns else wide(ridge)
        else:  # The form that does not apply gets a ridge that keeps its system solvable.
            is_tall = shape_of(a)[-2] >= shape_of(a)[-1]
            safe = 1 + cast(raw.Sum(raw.Reshape(a * conj(a), [-1]), 0), ridge.dtype)
            residual = raw.SelectV2(
                is_tall, tall(raw.SelectV2(is_tall, ridge, safe)), wide(raw.SelectV2(is_tall, safe, ridge))
            )
        return residual - times(by_rhs, x, adj_y=True), by_rhs, None


def _ridge_solve(gram: Tensor, ridge: Tensor, rhs: Tensor) -> Tensor:
    return raw.MatrixSolve(raw.MatrixSetDiag(gram, raw.MatrixDiagPart(gram) + cast(ridge, gram.dtype)), rhs)


class MatrixFunction(OfSquare):
    def __init__(self, type: str, function: Callable[[Value], Value]) -> None:
        self.type, self.function = type, function

    def kernel(self, op: Operation, x: Value) -> Value:
        square_dims(x.shape)
        return self.function(x) if x.size else x

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        """f([[A, E], [0, A]]) has the derivative of f at A in the direction E in its upper right corner."""
        a = flipped(op.inputs[0])
        block = raw.ConcatV2([raw.ConcatV2([a, grad], -1), raw.ConcatV2([0 * a, a], -1)], -2)
        size = shape_of(a)[-1]
        return [apply(self.type, block)[..., :size, size:]]


def _exponential(x: Value) -> Value:
    """Scaling and squaring around a Taylor series, in double precision."""
    norms = np.abs(x).sum(-1, keepdims=True).max(-2, keepdims=True)
    halvings = np.maximum(np.frexp(norms)[1], 0)
    scaled = x * 0.5**halvings
    result = identity = np.eye(x.shape[-1])
    for term in range(18, 0, -1):
        result = identity + scaled @ result / term
    for done in range(halvings.max()):
        result = np.where(done < halvings, result @ result, result)
    return result


def _each_matrix(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """For a function of one matrix. A real matrix with no real result gives NaN."""

    def mapped(x: Value) -> Value:
        result = np.vectorize(function, [np.complex128], signature="(n,n)->(n,n)")(x)
        return result if x.dtype.kind == "c" else np.where(abs(result.imag) <= 1e-5, result.real, np.nan)

    return mapped


register(MatrixFunction("MatrixExponential", _exponential))
register(MatrixFunction("MatrixSquareRoot", _each_matrix(from_scipy("linalg", "sqrtm"))))
register(MatrixFunction("MatrixLogarithm", _each_matrix(from_scipy("linalg", "logm"))))
