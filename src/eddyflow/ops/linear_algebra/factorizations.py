"""QR, singular value, eigenvalue and LU decompositions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register
from eddyflow.ops.array.diagonals import shorter
from eddyflow.ops.build import raw, zeros_like
from eddyflow.ops.linear_algebra.linalg import flipped, lower_half, square_dims, times
from eddyflow.ops.linear_algebra.matmul import matrix_dims, stacked
from eddyflow.ops.numerical.special import from_scipy


def is_small(rows: int, columns: int) -> bool:
    """Whether a real matrix of this shape has its singular vectors or eigenvectors computed in native code too."""
    return 0 < min(rows, columns) <= 8 and max(rows, columns) <= 32


def sign_weights(length: int) -> np.ndarray:
    """A vector's sign is free. For a small matrix, both tiers choose the one that makes its product with this positive.

    The weights are irrational and all different, so that the product is seldom near zero.
    """
    return 1 / np.sqrt(np.arange(length) + np.pi)


def _signs(vectors: Value) -> Value:
    """For each column, as a row."""
    return np.where(sign_weights(vectors.shape[-2])[None] @ vectors < 0, -1, 1).astype(vectors.dtype)


def _with_chosen_signs(u: Value, v: Value) -> tuple[Value, Value]:
    """The shorter vectors decide for each pair, and those without a partner decide for themselves."""
    if u.shape[-2] < v.shape[-2]:
        v, u = _with_chosen_signs(v, u)
        return u, v
    paired = _signs(v)
    return u * np.concatenate([paired, _signs(u[..., v.shape[-1] :])], -1), v * paired


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at (i, j), and zero on the diagonal."""
    gaps = raw.ExpandDims(values, -2) - raw.ExpandDims(values, -1)
    zeros = zeros_like(values)
    return raw.MatrixSetDiag(1 / raw.MatrixSetDiag(gaps, zeros + 1), zeros)


def _check_differentiable(op: Operation, spare_vectors: int = 0) -> None:
    _, rows, columns = matrix_dims(op.inputs[0].dims)
    if op.inputs[0].dtype.is_complex:
        raise NotImplementedError(f"The gradient of {op.type} is not supported for complex matrices")
    if op.attrs["full_matrices"] and (rows is None or columns is None or abs(rows - columns) > spare_vectors):
        needed = "static sizes that differ by at most one" if spare_vectors else "a square static shape"
        raise NotImplementedError(f"The gradient of {op.type} with full_matrices=True needs {needed}")


@register
class Qr(Op):
    signature = "input: T -> q: T, r: T"
    attrs = "full_matrices: bool = False; T: inexact"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        batch, rows, columns = matrix_dims(op.inputs[0].dims)
        inner = rows if op.attrs["full_matrices"] else shorter(rows, columns)
        return stacked(batch, rows, inner), stacked(batch, inner, columns)

    def kernel(self, op: Operation, x: Value) -> Any:
        return tuple(np.linalg.qr(x, "complete" if op.attrs["full_matrices"] else "reduced"))

    def gradient(self, op: Operation, by_q: Tensor, by_r: Tensor) -> Any:
        """Columns beyond the square part of R, which only a wide matrix has, are Q times theirs."""
        _check_differentiable(op)
        (q, r), size = op.outputs, raw.Shape(op.outputs[0])[-1]
        by_extra = by_r[..., size:]
        by_q += times(op.inputs[0][..., size:], by_extra, adj_y=True)
        r, by_r = r[..., :size], by_r[..., :size]
        middle = lower_half(times(r, by_r, adj_y=True) - times(by_q, q, adj_x=True))
        square = raw.MatrixTriangularSolve(r, flipped(by_q + times(q, middle + flipped(middle))), lower=False)
        return [raw.ConcatV2([flipped(square), times(q, by_extra)], -1)]


@register
class Svd(Op):
    aliases = ("BatchSvd",)
    signature = "input: T -> s: T, u: T, v: T"
    attrs = "compute_uv: bool = True; full_matrices: bool = False; T: inexact"
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        batch, rows, columns = matrix_dims(op.inputs[0].dims)
        count = shorter(rows, columns)
        sides = [stacked(batch, size, size if op.attrs["full_matrices"] else count) for size in (rows, columns)]
        return stacked(batch, count), *(sides if op.attrs["compute_uv"] else [(0,), (0,)])

    def kernel(self, op: Operation, x: Value) -> Any:
        finite = np.isfinite(x).all((-2, -1))[..., None]  # LAPACK would fail on the others, which give NaN.
        x = np.where(finite[..., None], x, 0)
        if not op.attrs["compute_uv"]:
            return np.where(finite, np.linalg.svdvals(x), np.nan), np.zeros(0), np.zeros(0)
        u, s, vh = np.linalg.svd(x, op.attrs["full_matrices"])
        sides = (u, vh.mT.conj())
        if x.dtype.kind == "f" and is_small(*x.shape[-2:]):
            sides = _with_chosen_signs(*sides)
        return np.where(finite, s, np.nan), *(np.where(finite[..., None], side, np.nan) for side in sides)

    def gradient(self, op: Operation, by_s: Any, by_u: Any, by_v: Any) -> Any:
        s, u, v = op.outputs
        if (by_u is None and by_v is None) or not op.attrs["compute_uv"]:
            if op.attrs["full_matrices"] or not op.attrs["compute_uv"]:
                _, u, v = raw.Svd(op.inputs[0])
            return [None if by_s is None else times(u * raw.ExpandDims(by_s, -2), v, adj_y=True)]
        _check_differentiable(op, spare_vectors=1)
        _, rows, columns = matrix_dims(op.inputs[0].dims)
        shortest = shorter(rows, columns) or -1
        if op.attrs["full_matrices"] and rows != columns:
            (u, by_u), (v, by_v) = _without_spare_vector(u, by_u, shortest), _without_spare_vector(v, by_v, shortest)
        parts = [] if by_s is None else [times(u * raw.ExpandDims(by_s, -2), v, adj_y=True)]
        if by_u is not None:
            parts.append(_through_vectors(s, u, by_u, v, is_square=rows == shortest))
        if by_v is not None:
            parts.append(flipped(_through_vectors(s, v, by_v, u, is_square=columns == shortest)))
        return [raw.AddN(parts)]


def _without_spare_vector(vectors: Tensor, grad: Tensor | None, count: int) -> tuple[Tensor, Tensor | None]:
    """The first `count` vectors, with the gradient of a further one, which turns so as to stay normal to them."""
    kept, spare = vectors[..., :count], vectors[..., count:]
    return kept, None if grad is None else grad[..., :count] - times(spare, times(grad[..., count:], kept, adj_x=True))


def _through_vectors(s: Tensor, u: Tensor, by_u: Tensor, v: Tensor, is_square: bool) -> Tensor:
    """The gradient of u diag(s) v' that arrives through `u`."""
    inside, scale = times(u, by_u, adj_x=True), raw.ExpandDims(s, -2)
    left = times(u, _inverse_gaps(raw.Square(s)) * (inside - flipped(inside)) * scale)
    if not is_square:  # The vectors can then also turn out of their own span.
        left += (by_u - times(u, inside)) / scale
    return times(left, v, adj_y=True)


@register
class SelfAdjointEigV2(Op):
    """Only the lower triangle is read."""

    aliases = ("BatchSelfAdjointEigV2",)
    signature = "input: T -> e: T, v: T"
    attrs = "compute_v: bool = True; T: inexact"
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = square_dims(op.inputs[0].dims)
        return dims and dims[:-1], dims if op.attrs["compute_v"] else (0,)

    def kernel(self, op: Operation, x: Value) -> Any:
        if not op.attrs["compute_v"]:
            return np.linalg.eigvalsh(x), np.zeros(0)
        values, vectors = np.linalg.eigh(x)
        return values, vectors * _signs(vectors) if x.dtype.kind == "f" and is_small(*x.shape[-2:]) else vectors

    def gradient(self, op: Operation, by_e: Any, by_v: Any) -> Any:
        e, v = op.outputs if op.attrs["compute_v"] else raw.SelfAdjointEigV2(op.inputs[0])
        middle = raw.MatrixDiag(zeros_like(e) if by_e is None else by_e)
        if by_v is not None and op.attrs["compute_v"]:
            middle += _inverse_gaps(e) * times(v, by_v, adj_x=True)
        result = times(v, times(middle, v, adj_y=True))
        return [lower_half(result + flipped(result))]


_lu = from_scipy("linalg", "lu")


@register
class Lu(Op):
    signature = "input: T -> lu: T, p: output_idx_type"
    attrs = "T: inexact; output_idx_type: index = int32"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = square_dims(op.inputs[0].dims)
        return dims, dims and dims[:-1]

    def kernel(self, op: Operation, x: Value) -> Any:
        square_dims(x.shape)
        order, lower, upper = _lu(x, p_indices=True)
        if not upper.diagonal(0, -2, -1).all():
            raise ValueError("Input is not invertible.")
        return np.tril(lower, -1) + upper, order.argsort(-1)
