"""Cholesky factors and triangular solves of any size, a block of rows at a time.

Each block first takes off what the earlier rows contribute, in one matrix product, which is nearly all of the work.
Its own rows then follow by substitution.
"""

from __future__ import annotations

from collections.abc import Callable

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check
from eddyflow.compiler.ir.values import Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.matmul import matmul
from eddyflow.compiler.lower.rules.shaping import flip

SINGULAR = "Input is not invertible."
NOT_POSITIVE = "Cholesky decomposition was not successful: the input is not positive definite."

_BLOCK = 48  # Rows. Every register tile's height divides it.


def _each_block(order: Size, step: Callable[[Value, Size, Value], Value], start: Value) -> Value:
    """`result = step(first row, height, result)`"""

    def block(number: Value, result: Value) -> list[Value]:
        first = number * _BLOCK
        return [step(first, as_size(flow.clamp(order - first, 1, _BLOCK)), result)]

    return flow.repeat(as_size(as_index(order + (_BLOCK - 1)) // _BLOCK), block, start)[0]


def _window(x: Value, row: Size, rows: Size, column: Size, columns: Size) -> Value:
    return views.view(x, (rows, columns), [(row, [(0, 1)]), (column, [(1, 1)])])


def solve(a: Value, b: Value, is_lower: bool) -> Value:
    """Only the one triangle of `a` is read."""
    if not is_lower:
        return flip(solve(flip(a, [0, 1]), flip(b, [0]), True), [0])

    def block(first: Value, height: Size, x: Value) -> Value:
        def substitute(i: Value, rows: Value) -> list[Value]:
            pivot = views.element(a, [first + i, first + i])
            check(maps.apply("ne", pivot, 0), SINGULAR)
            earlier = matmul(_window(a, first + i, 1, first, i), views.part(rows, 0, 0, i))
            solved = views.stored((views.part(rows, 0, i, 1) - earlier) / pivot)
            return [arrays.update(rows, solved, views.along(2, 0, i))]

        earlier = matmul(_window(a, first, height, 0, first), views.part(x, 0, 0, first))
        (rows,) = flow.repeat(height, substitute, views.part(b, 0, first, height) - earlier)
        return arrays.update(x, rows, views.along(2, 0, first))

    return _each_block(a.shape[0], block, arrays.empty(b.dtype, b.shape))


def cholesky(a: Value) -> Value:
    """Only the lower triangle is read. The factor is built transposed, so that its vectors lie along rows."""
    order = a.shape[0]

    def block(first: Value, height: Size, upper: Value) -> Value:
        width = as_size(maps.maximum(order - first, 1))

        def substitute(i: Value, rows: Value) -> list[Value]:
            earlier = matmul(views.swapped(_window(rows, 0, i, i, 1)), views.part(rows, 0, 0, i))
            rest = views.stored(views.part(rows, 0, i, 1) - earlier)
            pivot = views.element(rest, [0, i])
            check(~(pivot <= 0), NOT_POSITIVE)
            row = maps.select(views.positions(rest.shape, 1) >= i, rest / maps.apply("sqrt", pivot), 0)
            return [arrays.update(rows, row, views.along(2, 0, i))]

        above = _window(upper, 0, first, first, width)
        earlier = matmul(views.swapped(_window(upper, 0, first, first, height)), above)
        (rows,) = flow.repeat(height, substitute, _window(views.swapped(a), first, height, first, width) - earlier)
        return arrays.update(upper, rows, [(first, [(0, 1)]), (first, [(1, 1)])])

    return views.swapped(_each_block(order, block, views.zeros(a.dtype, a.shape)))
