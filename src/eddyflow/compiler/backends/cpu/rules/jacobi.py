"""Singular values and eigenvalues of small matrices, by one-sided Jacobi rotations (Hestenes, 1958) in float64."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from eddyflow.compiler.backends.cpu.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import constant, placed
from eddyflow.compiler.ir.high_level import TopK
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import F64, I32, I64, Value, is_static
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.elementwise import is_finite
from eddyflow.compiler.lower.rules.gathering import take
from eddyflow.compiler.lower.rules.linalg import householder
from eddyflow.compiler.lower.rules.loops import repeat_while
from eddyflow.graph import Operation
from eddyflow.ops.linear_algebra.factorizations import is_small, sign_weights

_MAX_SWEEPS = 30  # Five to eight are usual.
_ORTHOGONAL = 2.0**-51  # The cosine below which two rows are left as they are.


def _sizes(a: Value) -> tuple[int, int]:
    sizes = a.shape[-2:]
    if a.rank < 2:
        raise InvalidShapes("not a matrix")
    if a.dtype.kind != "f" or not is_static(sizes) or not is_small(*sizes):
        raise NotNative("a large or complex matrix")
    return sizes[0], sizes[1]


def _each_matrix(
    function: Callable[[Value], Sequence[Value]], a: Value, shapes: Sequence[tuple[int, ...]]
) -> list[Value]:
    """`function` takes a float64 matrix, and gives results of these shapes."""

    def results(matrix: Value) -> list[Value]:
        return [maps.cast(each, a.dtype) for each in function(maps.cast(matrix, F64))]

    if a.rank == 2:
        return results(a)
    count = views.count_of(a.shape[:-2])
    stack = views.stored(a, (count, *a.shape[-2:]))

    def step(i: Value, *stacks: Value) -> list[Value]:
        return [arrays.update_row(each, i, result) for each, result in zip(stacks, results(views.row(stack, i)))]

    stacks = flow.repeat(count, step, *(arrays.empty(a.dtype, (count, *shape)) for shape in shapes))
    return [views.reshape(each, (*a.shape[:-2], *shape)) for each, shape in zip(stacks, shapes)]


def _dots(a: Value, b: Value) -> Value:
    return arrays.reduce("add", a * b, [a.rank - 1])


def _scale_of(a: Value) -> Value:
    """Dividing by this keeps every square from overflowing or vanishing."""
    return maps.maximum(arrays.reduce("max", maps.apply("abs", a)), float(np.finfo(F64).tiny))


def _orthogonalized(rows: Value) -> tuple[Value, Value]:
    """`turn @ rows`, whose rows are orthogonal, and the orthogonal matrix `turn`."""
    count, length = views.static_shape(rows)
    pairs = np.array(list(itertools.combinations(range(count), 2)), np.int64).reshape(-1, 2)

    def rotate(number: Value, both: Value, changed: Value) -> tuple[Value, Value]:
        p, q = (views.element(constant(pairs), [number, side]) for side in (0, 1))
        first, second = views.stored(views.row(both, p)), views.stored(views.row(both, q))
        x, y = views.part(first, 0, 0, length), views.part(second, 0, 0, length)
        xx, yy, xy = _dots(x, x), _dots(y, y), _dots(x, y)
        is_needed = xy * xy > _ORTHOGONAL**2 * xx * yy

        def rotated() -> Value:
            gap = yy - xx
            root = maps.apply("sqrt", gap * gap + 4 * xy * xy)
            tangent = 2 * xy / (gap + maps.select(gap < 0, -root, root))
            cosine = 1 / maps.apply("sqrt", 1 + tangent * tangent)
            half_done = arrays.update_row(both, p, cosine * (first - tangent * second))
            return arrays.update_row(half_done, q, cosine * (second + tangent * first))

        return flow.when(is_needed, rotated, both), changed | is_needed

    def sweep(both: Value, _changed: Value, number: Value) -> list[Value]:
        return [*flow.repeat(len(pairs), rotate, both, constant(False)), number + 1]

    start = arrays.concat([rows, constant(np.eye(count))], 1)
    both = repeat_while(
        lambda _both, changed, n: changed & (n < _MAX_SWEEPS), sweep, start, constant(True), constant(0, I64)
    )[0]
    return views.part(both, 1, 0, length), views.part(both, 1, length, count)


def _falling_order(values: Value) -> Value:
    return maps.cast(placed(TopK(values), (F64, values.shape), (I32, values.shape)).outs[1], I64)


def _signs(rows: Value) -> Value:
    """A column of 1 and -1, which gives each row the sign that the NumPy kernel gives it."""
    weights = constant(sign_weights(views.static_shape(rows)[1]))
    return views.stored(maps.select(arrays.reduce("add", rows * weights, [1], keep=True) < 0, constant(-1.0), 1))


def _svd_of_tall(a: Value, has_vectors: bool, columns_of_u: int) -> list[Value]:
    (height, width), scale = views.static_shape(a), _scale_of(a)
    rows, turn = _orthogonalized(views.swapped(a) / scale)
    lengths = views.stored(maps.apply("sqrt", _dots(rows, rows)))
    order = _falling_order(lengths)
    results = [take(lengths, order) * scale]
    if has_vectors:
        turn = views.stored(take(turn, order))
        signs = _signs(turn)
        # A QR factorisation gives the rows unit length, and supplies directions for those that have none.
        both = householder(views.swapped(take(rows, order) * signs))
        basis = views.stored(views.part(views.part(both, 0, 0, columns_of_u), 1, width, height))
        diagonal = views.view(both, (width, 1), [(0, [(0, 1)]), (0, [(0, 1)])])
        own_signs = arrays.update(_signs(basis), maps.select(diagonal < 0, constant(-1.0), 1), views.whole(2))
        results += [views.swapped(basis * own_signs), views.swapped(turn * signs)]
    return [maps.select(is_finite(scale), each, math.nan) for each in results]


@rule("Svd BatchSvd")
def _svd(op: Operation, a: Value) -> list[Value]:
    rows, columns = _sizes(a)
    long, short = max(rows, columns), min(rows, columns)
    has_vectors, kept = op.attrs["compute_uv"], long if op.attrs["full_matrices"] else short
    shapes = [(short,), (long, kept), (short, short)] if has_vectors else [(short,)]
    tall = a if rows >= columns else views.swapped(a)
    values, *sides = _each_matrix(lambda matrix: _svd_of_tall(matrix, has_vectors, kept), tall, shapes)
    sides = sides or [views.zeros(a.dtype, (0,))] * 2
    return [values, *(sides if rows >= columns else reversed(sides))]


def _eigen(a: Value) -> tuple[Value, Value]:
    """Shifted until it is positive, a symmetric matrix has its eigenvectors for singular vectors."""
    order = views.static_shape(a)[0]
    a = views.stored(maps.select(constant(np.tri(order, dtype=bool)), a, views.swapped(a)))
    scale = _scale_of(a)
    vectors = views.stored(_orthogonalized(a / scale + constant(order * np.eye(order)))[1])
    images = _dots(views.reshape(vectors, (order, 1, order)), a)
    values = views.stored(_dots(images, vectors))
    rising = _falling_order(-values)
    vectors = views.stored(take(vectors, rising))
    return take(values, rising), maps.select(is_finite(scale), views.swapped(vectors * _signs(vectors)), math.nan)


@rule("SelfAdjointEigV2 BatchSelfAdjointEigV2")
def _self_adjoint_eigen(op: Operation, a: Value) -> list[Value]:
    order, columns = _sizes(a)
    if order != columns:
        raise InvalidShapes("not square")
    values, vectors = _each_matrix(_eigen, a, [(order,), (order, order)])
    return [values, vectors if op.attrs["compute_v"] else views.zeros(a.dtype, (0,))]
