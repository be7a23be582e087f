"""Diagonals, and factorisations of small matrices. Larger ones go to `triangular.py`, or else to LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import F64, Shape, Size, Value, is_static
from eddyflow.compiler.ir.views import swapped
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import known_entries, rule, scalar
from eddyflow.compiler.lower.rules import triangular
from eddyflow.compiler.lower.rules.matmul import matmul
from eddyflow.compiler.lower.rules.triangular import NOT_POSITIVE, SINGULAR
from eddyflow.graph import Operation

_MAX_ORDER = 48


def _grid(shape: Shape) -> tuple[Value, Value]:
    """Each element's row and column."""
    return views.positions(shape, len(shape) - 2), views.positions(shape, len(shape) - 1)


def _diagonal(x: Value) -> tuple[Shape, views.Addressing]:
    if x.rank < 2:
        raise InvalidShapes("not a matrix")
    last = x.rank - 2
    shape = (*x.shape[:last], as_size(maps.minimum(*map(as_index, x.shape[last:]))))
    return shape, [*views.whole(last + 1), (0, [(last, 1)])]


@rule("MatrixDiagPart BatchMatrixDiagPart DiagPart")
def _diagonal_part(op: Operation, x: Value) -> Value:
    if op.type == "DiagPart" and (x.rank != 2 or x.shape[0] != x.shape[1]):
        raise NotNative("not a square matrix")
    return views.view(x, *_diagonal(x))


@rule("MatrixSetDiag")
def _set_diagonal(op: Operation, x: Value, diagonal: Value) -> Value:
    shape, addressing = _diagonal(x)
    return arrays.update(x, maps.same_shape(diagonal, shape), addressing)


@rule("MatrixDiag BatchMatrixDiag Diag")
def _from_diagonal(op: Operation, diagonal: Value) -> Value:
    if not diagonal.shape or (op.type == "Diag" and diagonal.rank > 1):
        raise NotNative("not a vector")
    return _set_diagonal(op, views.zeros(diagonal.dtype, (*diagonal.shape, diagonal.shape[-1])), diagonal)


def _main_diagonal_only(k: Value, *sizes: Value) -> None:
    if known_entries(k) not in ([0], [0, 0]) or any(known_entries(size) != [-1] for size in sizes):
        raise NotNative("it is not just the main diagonal")


@rule("MatrixDiagPartV2")
def _diagonal_part_v2(op: Operation, x: Value, k: Value, padding: Value) -> Value:
    _main_diagonal_only(k)
    return _diagonal_part(op, x)


@rule("MatrixSetDiagV2")
def _set_diagonal_v2(op: Operation, x: Value, diagonal: Value, k: Value) -> Value:
    _main_diagonal_only(k)
    return _set_diagonal(op, x, diagonal)


@rule("MatrixDiagV2")
def _from_diagonal_v2(op: Operation, diagonal: Value, k: Value, rows: Value, columns: Value, padding: Value) -> Value:
    _main_diagonal_only(k, rows, columns)
    return _set_diagonal(op, views.fill(scalar(padding), (*diagonal.shape, diagonal.shape[-1])), diagonal)


@rule("MatrixBandPart")
def _band(op: Operation, x: Value, below: Value, above: Value) -> Value:
    if x.rank < 2:
        raise InvalidShapes("not a matrix")
    lower, upper = (as_index(maps.to_size(scalar(each))) for each in (below, above))
    check((lower <= x.shape[-2]) & (upper <= x.shape[-1]), "The band ({}, {}) is wider than the matrix", lower, upper)
    row, column = _grid(x.shape[-2:])
    return maps.select(((lower < 0) | (row - column <= lower)) & ((upper < 0) | (column - row <= upper)), x, 0)


def _batched(function: Callable[..., Value], result: Shape, *matrices: Value) -> Value:
    """`function` of each matrix of a stack, the first of which is square."""
    first = matrices[0]
    if first.rank < 2 or any(x.rank != first.rank or x.shape[:-1] != first.shape[:-1] for x in matrices):
        raise NotNative("the shapes may not fit")
    if not _is_small(first):
        raise NotNative("a large matrix")
    return _each_matrix(function, result, *matrices)


def _is_small(a: Value) -> bool:
    order = a.shape[-1] if a.rank >= 2 else 0
    return isinstance(order, int) and 0 < order <= _MAX_ORDER and a.shape[-2] == order


def _square(a: Value) -> Value:
    if a.rank < 2:
        raise InvalidShapes("not a matrix")
    order = maps.same_size(a.shape[-2], a.shape[-1], "A matrix of {} rows and {} columns is not square")
    return views.relabel(a, (*a.shape[:-2], order, order))


def _each_matrix(function: Callable[..., Value], result: Shape, *matrices: Value) -> Value:
    first = matrices[0]
    if first.rank == 2:
        return function(*matrices)
    count = views.count_of(first.shape[:-2])
    stacks = [views.stored(x, (count, *x.shape[-2:])) for x in matrices]
    (results,) = flow.repeat(
        count,
        lambda i, results: [arrays.update_row(results, i, function(*(views.row(x, i) for x in stacks)))],
        arrays.empty(first.dtype, (count, *result)),
    )
    return views.reshape(results, (*first.shape[:-2], *result))


def _column(x: Value, k: Size) -> Value:
    return views.part(x, 1, k, 1)


def _eliminate(matrix: Value, must_invert: bool) -> tuple[Value, Value]:
    """Gauss-Jordan with partial pivoting on [A | B]. Gives [I | A^-1 B], and the pivots with their signs."""
    order = matrix.shape[0]
    rows = views.iota(order)

    def step(k: Any, matrix: Value, pivots: Value) -> Any:
        candidates = maps.apply("abs", views.reshape(_column(matrix, k), (order,)))
        best = arrays.position("argmax", maps.select(rows >= k, candidates, -1), 0)
        pivot = views.element(matrix, [best, k])
        if must_invert:
            check(maps.apply("ne", pivot, 0), SINGULAR)
        scaled = views.stored(views.row(matrix, best) / maps.select(maps.equal(pivot, 0), 1, pivot))
        matrix = arrays.update_row(matrix, best, views.stored(views.row(matrix, k)))
        matrix = arrays.update_row(matrix - _column(matrix, k) * scaled, k, scaled)
        return matrix, arrays.update_row(pivots, k, maps.select(maps.equal(best, k), pivot, -pivot))

    matrix, pivots = flow.repeat(order, step, matrix, views.zeros(matrix.dtype, (order,)))
    return matrix, pivots


def _solve(a: Value, b: Value) -> Value:
    return views.part(_eliminate(arrays.concat([a, b], 1), True)[0], 1, a.shape[0], b.shape[1])


def _adjoint(op: Operation, x: Value) -> Value:
    return swapped(x) if op.attrs["adjoint"] and x.rank > 1 else x


@rule("MatrixSolve")
def _matrix_solve(op: Operation, a: Value, b: Value) -> Value:
    return _batched(_solve, b.shape[-2:], _adjoint(op, a), b)


@rule("MatrixSolveLs")
def _least_squares(op: Operation, a: Value, b: Value, ridge: Value) -> Value:
    if not op.attrs["fast"] or a.rank < 2 or not is_static(a.shape[-2:]):
        raise NotNative("it does not use the normal equations")
    is_tall, flipped = a.shape[-2] >= a.shape[-1], swapped(a)
    gram, given = (matmul(flipped, a), matmul(flipped, b)) if is_tall else (matmul(a, flipped), b)
    gram = gram + maps.select(maps.equal(*_grid(gram.shape[-2:])), maps.cast(scalar(ridge), a.dtype), 0)
    solved = _batched(_solve, given.shape[-2:], gram, given)
    return solved if is_tall else matmul(flipped, solved)


@rule("MatrixInverse")
def _inverse(op: Operation, a: Value) -> Value:
    return _batched(lambda x: _solve(x, maps.cast(maps.equal(*_grid(x.shape)), x.dtype)), a.shape[-2:], _adjoint(op, a))


@rule("MatrixDeterminant")
def _determinant(op: Operation, a: Value) -> Value:
    return _batched(lambda x: arrays.reduce("mul", _eliminate(x, False)[1]), (), a)


@rule("LogMatrixDeterminant")
def _log_determinant(op: Operation, a: Value) -> Any:
    pivots = _batched(lambda x: _eliminate(x, False)[1], a.shape[-1:], a)
    signs = maps.cast(pivots > 0, a.dtype) - maps.cast(pivots < 0, a.dtype)
    logs = maps.apply("log", maps.apply("abs", pivots))
    return arrays.reduce("mul", signs, [a.rank - 2]), arrays.reduce("add", logs, [a.rank - 2])


def householder(a: Value) -> Value:
    """[R | Q^T], with LAPACK's signs."""
    height, width = a.shape
    rows = views.positions((height, 1), 0)

    def reflect(k: Value, both: Value) -> Any:
        column = views.stored(maps.select(rows > k, _column(both, k), 0))
        top, below = views.element(both, [k, k]), arrays.reduce("add", column * column)
        length = maps.apply("sqrt", top * top + below)
        head = top + maps.select(top < 0, -length, length)
        normal = views.stored(maps.select(maps.equal(rows, k), head, column))
        scale = maps.select(maps.equal(below, 0), 0, 2 / (head * head + below))
        return [both - normal * views.stored(scale * arrays.reduce("add", normal * both, [0], keep=True))]

    identity = maps.cast(maps.equal(*_grid((height, height))), a.dtype)
    return flow.repeat(min(height, width), reflect, arrays.concat([a, identity], 1))[0]


@rule("Qr")
def _qr(op: Operation, a: Value) -> Any:
    if a.rank != 2 or not is_static(a.shape) or not 0 < min(a.shape) <= max(a.shape) <= _MAX_ORDER:
        raise NotNative("a large matrix, or several")
    # Scaled, so that no square overflows or vanishes.
    scale = maps.maximum(arrays.reduce("max", maps.apply("abs", a)), np.finfo(a.dtype).tiny)
    (height, width), both = a.shape, householder(maps.cast(a / scale, F64))
    both = maps.cast(views.part(both, 0, 0, height if op.attrs["full_matrices"] else min(a.shape)), a.dtype)
    upper = views.part(both, 1, 0, width)
    row, column = _grid(upper.shape)
    return swapped(views.part(both, 1, width, height)), maps.select(row <= column, upper * scale, 0)


def _cholesky_of(a: Value) -> Value:
    """Only the lower triangle is looked at."""
    rows = views.positions((a.shape[0], 1), 0)

    def step(k: Any, rest: Value, factor: Value) -> Any:
        pivot = views.element(rest, [k, k])
        check(~(pivot <= 0), NOT_POSITIVE)
        column = views.stored(maps.select(rows >= k, _column(rest, k) / maps.apply("sqrt", pivot), 0))
        return rest - column * swapped(column), arrays.update(factor, column, views.along(2, 1, k))

    return flow.repeat(a.shape[0], step, a, views.zeros(a.dtype, a.shape))[1]


@rule("Cholesky")
def _cholesky(op: Operation, a: Value) -> Value:
    if _is_small(a):
        return _batched(_cholesky_of, a.shape[-2:], a)
    a = _square(a)
    return _each_matrix(triangular.cholesky, a.shape[-2:], a)


@rule("MatrixTriangularSolve")
def _triangular_solve(op: Operation, a: Value, b: Value) -> Value:
    forward = op.attrs["lower"] != op.attrs["adjoint"]
    if not _is_small(a):
        a = _square(a)
        b = maps.same_shape(b, (*a.shape[:-1], *b.shape[-1:]))
        return _each_matrix(partial(triangular.solve, is_lower=forward), b.shape[-2:], _adjoint(op, a), b)

    def substitute(a: Value, b: Value) -> Value:
        order = a.shape[0]
        rows = views.positions((order, 1), 0)

        def step(i: Any, x: Value) -> Any:
            k = i if forward else order - 1 - i
            pivot = views.element(a, [k, k])
            check(maps.apply("ne", pivot, constant(0, a.dtype)), SINGULAR)
            solved = views.stored(views.row(x, k) / pivot)
            x = maps.select(rows > k if forward else rows < k, x - _column(a, k) * solved, x)
            return [arrays.update_row(x, k, solved)]

        return flow.repeat(order, step, b)[0]

    return _batched(substitute, b.shape[-2:], _adjoint(op, a), b)
