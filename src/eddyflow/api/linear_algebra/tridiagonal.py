"""Tridiagonal systems, in time linear in their size."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import concat, identity, unstack
from eddyflow.api.control_flow.functional import scan
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.internal import versions
from eddyflow.api.numerical import math as elementwise
from eddyflow.api.numerical.reductions import reduce_all
from eddyflow.graph import Tensor, name_scope, shapes
from eddyflow.ops import convert, raw, shape_of, zeros_like
from eddyflow.ops.linear_algebra.linalg import square_dims, transposed


def _diagonals(diagonals: Any, layout: str) -> list[Tensor]:
    """Each row's entries left of, on and right of the diagonal, as [..., row, 1]. Those outside the matrix are 0."""
    if layout == "matrix":
        matrix = convert(diagonals)
        square_dims(matrix.dims)
        upper, main, lower = map(raw.MatrixDiagPart, (matrix[..., 1:], matrix, matrix[..., 1:, :]))
    elif layout == "compact":
        upper, main, lower = unstack(diagonals, 3, -2)
    elif layout == "sequence":
        upper, main, lower = map(convert, diagonals)
        for outer in (upper, lower):
            if outer.dims and main.dims and None not in (lengths := (main.dims[-1], outer.dims[-1])):
                if lengths[0] - lengths[1] not in (0, 1):
                    raise ValueError(f"An outer diagonal of shape {outer.shape} does not fit one of {main.shape}")
    else:
        raise ValueError(f"Unrecognized diagonals_format: {layout}")
    count, edge = shape_of(main)[-1] - 1, zeros_like(main[..., :1])  # An outer diagonal may come padded.
    rows = concat([edge, lower[..., shape_of(lower)[-1] - count :]], -1), main, concat([upper[..., :count], edge], -1)
    return [raw.EnsureShape(row, shape=main.dims)[..., None] for row in rows]


def tridiagonal_matmul(diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None) -> Tensor:
    """The product of a tridiagonal matrix, given as `diagonals_format` says, and `rhs`."""
    with name_scope(name, "tridiagonal_matmul", [diagonals, rhs]):
        lower, main, upper = _diagonals(diagonals, diagonals_format)
        rhs = convert(rhs, main.dtype)
        edge = zeros_like(rhs[..., :1, :])
        return lower * concat([edge, rhs[..., :-1, :]], -2) + main * rhs + upper * concat([rhs[..., 1:, :], edge], -2)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
) -> Tensor:
    """Rows are always exchanged where that is more accurate.

    With `transpose_rhs`, the result is transposed too, as in TensorFlow 1.15. In TensorFlow 2 it is not.
    """
    del partial_pivoting  # Pivoting only adds accuracy.
    with name_scope(name, "tridiagonal_solve", [diagonals, rhs]):
        rows = _diagonals(diagonals, diagonals_format)
        rhs = convert(rhs, rows[0].dtype)
        rhs = elementwise.conj(rhs) if conjugate_rhs else rhs
        if rhs.rank is not None and rhs.rank + 1 == rows[0].rank:
            return _solve(rows, rhs[..., None])[..., 0]
        if not transpose_rhs:
            return _solve(rows, rhs)
        solution = _solve(rows, transposed(rhs))
        return solution if versions.VERSION == versions.VERSION_2 else transposed(solution)


def _solve(rows: list[Tensor], rhs: Tensor) -> Tensor:
    rank = rhs.rank or rows[0].rank
    if rank is None:
        raise ValueError("tridiagonal_solve needs to know the rank of the diagonals or of the right-hand side")
    if rhs.dims and rows[0].dims and shapes.merge(rows[0].dims[-2:-1], rhs.dims[-2:-1]) == (0,):
        return rhs
    left, main, right, rhs = (raw.Transpose(x, [rank - 2, *range(rank - 2), rank - 1]) for x in (*rows, rhs))

    def eliminate(state: Any, given: Any) -> Any:
        """Of the row left over and the next, one is the pivot row, and the other loses its first entry."""
        (first, second, value), _ = state
        held = (first, second, zeros_like(first), value)
        swaps = elementwise.abs(given[0]) > elementwise.abs(first)
        pivot, other = ([raw.SelectV2(swaps, a, b) for a, b in zip(*pair)] for pair in ((given, held), (held, given)))
        factor = other[0] / pivot[0]
        return tuple(b - factor * a for a, b in zip(pivot[1:], other[1:])), tuple(pivot)

    def substitute(known: Any, row: Any) -> Any:
        return (row[3] - row[1] * known[0] - row[2] * known[1]) / row[0], known[0]

    # A row of zeros at the end makes the last one left over a pivot row.
    later = tuple(concat([x[1:], zeros_like(x[:1])], 0) for x in (left, main, right, rhs))
    start = (main[0], right[0], rhs[0])
    pivots = scan(eliminate, later, (start, (main[0], main[0], main[0], rhs[0])))[1]
    with control_dependencies([raw.Assert(reduce_all(raw.NotEqual(pivots[0], 0)), ["The matrix is not invertible."])]):
        blank = identity(zeros_like(rhs[0]))
    return raw.Transpose(scan(substitute, pivots, (blank, blank), reverse=True)[0], [*range(1, rank - 1), 0, rank - 1])
