"""Solves and factorizations, which XLA hands to LAPACK or cuSOLVER."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import lu_solve

from eddyflow.compiler.backends.xla.nodes import call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import BOOL, I32, Shape, Value, is_static
from eddyflow.compiler.lower.registry import result_dtype
from eddyflow.graph import Operation

_SINGULAR = "Input is not invertible."
_NOT_DEFINITE = "Cholesky decomposition was not successful: the input is not positive definite."


def _sizes(x: Value, square: bool = True) -> tuple[Shape, int, int]:
    """The sizes of the stack, and of each matrix."""
    matrix = x.shape[-2:]
    if x.rank < 2 or x.dtype.kind != "f" or not is_static(matrix) or 0 in x.shape:
        raise NotNative("the size of a matrix is not fixed, or it is complex or empty")
    if square and matrix[0] != matrix[1]:
        raise NotNative("the matrix is not square")
    return x.shape[:-2], matrix[0], matrix[1]


def _checked(
    function: Callable[..., object], operands: Sequence[Value], shapes: Sequence[Shape], message: str
) -> Sequence[Value]:
    """`function` gives its results, and then whether each matrix of the stack was fit for it."""
    first = operands[0]
    *results, is_fit = call(function, operands, *((first.dtype, shape) for shape in shapes), (BOOL, first.shape[:-2]))
    arrays.require(is_fit, message)
    return results


def _has_pivots(triangle: jax.Array) -> jax.Array:
    return (jnp.diagonal(triangle, 0, -2, -1) != 0).all(-1)


def _system(op: Operation, a: Value, b: Value) -> tuple[Value, Value]:
    _sizes(a)
    _sizes(b, square=False)
    return views.swapped(a) if op.attrs["adjoint"] else a, maps.same_shape(b, (*a.shape[:-1], b.shape[-1]))


def _solved(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    factors, pivots, _ = lax.linalg.lu(a)
    return lu_solve((factors, pivots), b), _has_pivots(factors)


@rule("MatrixSolve")
def _solve(op: Operation, a: Value, b: Value) -> Sequence[Value]:
    a, b = _system(op, a, b)
    return _checked(_solved, [a, b], [b.shape], _SINGULAR)


@rule("MatrixInverse")
def _inverse(op: Operation, a: Value) -> Sequence[Value]:
    a, _ = _system(op, a, a)

    def inverted(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return _solved(x, jnp.broadcast_to(jnp.eye(x.shape[-1], dtype=x.dtype), x.shape))

    return _checked(inverted, [a], [a.shape], _SINGULAR)


@rule("MatrixTriangularSolve")
def _triangular_solve(op: Operation, a: Value, b: Value) -> Sequence[Value]:
    _, b = _system(op, a, b)

    def solved(x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        lower, adjoint = op.attrs["lower"], op.attrs["adjoint"]
        return lax.linalg.triangular_solve(x, y, left_side=True, lower=lower, transpose_a=adjoint), _has_pivots(x)

    return _checked(solved, [a, b], [b.shape], _SINGULAR)


@rule("Cholesky")
def _cholesky(op: Operation, a: Value) -> Sequence[Value]:
    del op  # It has no attributes.
    _sizes(a)

    def factored(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """XLA reports a failure by NaN, which is the right result where the input has one."""
        factor = lax.linalg.cholesky(x, symmetrize_input=False)
        return factor, ~jnp.isnan(factor[..., -1, -1]) | jnp.isnan(jnp.tril(x)).any((-2, -1))

    return _checked(factored, [a], [a.shape], _NOT_DEFINITE)


@rule("MatrixDeterminant")
def _determinant(op: Operation, a: Value) -> Sequence[Value]:
    return call(jnp.linalg.det, [a], (result_dtype(op), _sizes(a)[0]))


@rule("LogMatrixDeterminant")
def _log_determinant(op: Operation, a: Value) -> Sequence[Value]:
    return call(jnp.linalg.slogdet, [a], *[(result_dtype(op), _sizes(a)[0])] * 2)


@rule("Lu")
def _lu(op: Operation, a: Value) -> Sequence[Value]:
    stack, order, _ = _sizes(a)

    def factored(x: jax.Array) -> tuple[jax.Array, ...]:
        factors, _, permutation = lax.linalg.lu(x)
        return factors, permutation, _has_pivots(factors)

    factors, permutation, is_fit = call(factored, [a], (a.dtype, a.shape), (I32, (*stack, order)), (BOOL, stack))
    arrays.require(is_fit, _SINGULAR)
    return [factors, maps.cast(permutation, result_dtype(op, 1))]


@rule("Qr")
def _qr(op: Operation, a: Value) -> Sequence[Value]:
    (stack, rows, columns), is_full = _sizes(a, square=False), op.attrs["full_matrices"]
    inner = rows if is_full else min(rows, columns)
    factored = partial(lax.linalg.qr, full_matrices=is_full)
    return call(factored, [a], (a.dtype, (*stack, rows, inner)), (a.dtype, (*stack, inner, columns)))


@rule("Svd")
def _svd(op: Operation, a: Value) -> Sequence[Value]:
    (stack, rows, columns), is_full = _sizes(a, square=False), op.attrs["full_matrices"]
    count, has_sides = min(rows, columns), op.attrs["compute_uv"]

    def factored(x: jax.Array) -> list[jax.Array]:
        """LAPACK may never return from a matrix that is not finite. Its results are NaN."""
        finite = jnp.isfinite(x).all((-2, -1), keepdims=True)
        x = jnp.where(finite, x, 0)
        if not has_sides:
            return [jnp.where(finite[..., 0], jnp.linalg.svdvals(x), jnp.nan)]
        left, values, right = jnp.linalg.svd(x, is_full)
        sides = (jnp.where(finite, side, jnp.nan) for side in (left, right.mT))
        return [jnp.where(finite[..., 0], values, jnp.nan), *sides]

    sides = [(*stack, size, size if is_full else count) for size in (rows, columns)] if has_sides else []
    results = call(factored, [a], *((a.dtype, shape) for shape in [(*stack, count), *sides]))
    return results if has_sides else [*results, *[views.zeros(a.dtype, (0,))] * 2]


@rule("SelfAdjointEigV2")
def _eigenvectors(op: Operation, a: Value) -> Sequence[Value]:
    stack, order, _ = _sizes(a)
    factored = partial(jnp.linalg.eigh, UPLO="L", symmetrize_input=False)
    values, vectors = call(factored, [a], (a.dtype, (*stack, order)), (a.dtype, a.shape))
    return [values, vectors if op.attrs["compute_v"] else views.zeros(a.dtype, (0,))]
