"""tf.linalg."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical import math as elementwise
from eddyflow.api.numerical.reductions import reduce_max, reduce_sum
from eddyflow.graph import Tensor, as_dtype, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.linear_algebra.linalg import transposed


def tensor_diag(diagonal: TensorInput, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal` where both halves of the index agree and zero elsewhere."""
    return raw.Diag(diagonal, name=name)


def tensor_diag_part(input: TensorInput, name: str | None = None) -> Tensor:
    """The elements of a tensor of even rank at which both halves of the index agree."""
    return raw.DiagPart(input, name=name)


def band_part(input: TensorInput, num_lower: TensorInput, num_upper: TensorInput, name: str | None = None) -> Tensor:
    """Each matrix with zeros beyond `num_lower` diagonals below and `num_upper` above. A negative count keeps all."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def cholesky(input: TensorInput, name: str | None = None) -> Tensor:
    """The lower triangular `L` with `L @ adjoint(L)` equal to each positive definite matrix."""
    return raw.Cholesky(input, name=name)


def det(input: TensorInput, name: str | None = None) -> Tensor:
    """The determinant of each square matrix."""
    return raw.MatrixDeterminant(input, name=name)


def inv(input: TensorInput, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each square matrix, or of its adjoint.

    With `adjoint`, the gradient agrees with finite differences, which TensorFlow's does not.
    """
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


def solve(matrix: TensorInput, rhs: TensorInput, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` with `matrix @ x == rhs`, for each square matrix. Unlike in TensorFlow, float16 is an error."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: TensorInput, rhs: TensorInput, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """The `x` with `matrix @ x == rhs`, reading only the lower or the upper triangle of `matrix`."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def expm(input: TensorInput, name: str | None = None) -> Tensor:
    """The matrix exponential of each square matrix."""
    return raw.MatrixExponential(input, name=name)


def logm(input: TensorInput, name: str | None = None) -> Tensor:
    """The matrix logarithm of each square matrix."""
    return raw.MatrixLogarithm(input, name=name)


def sqrtm(input: TensorInput, name: str | None = None) -> Tensor:
    """The matrix square root of each square matrix."""
    return raw.MatrixSquareRoot(input, name=name)


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


class Lu(NamedTuple):
    lu: Tensor
    p: Tensor


class LogMatrixDeterminant(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


def _is(value: Any, number: int) -> bool:
    return isinstance(value, int) and value == number


def diag(
    diagonal: Any, name: str | None = "diag", k: Any = 0, num_rows: Any = -1, num_cols: Any = -1, padding_value: Any = 0
) -> Tensor:
    """Matrices with the given values on diagonal `k`. TensorFlow 1.15 ignores `k`; here it counts."""
    if _is(k, 0) and _is(num_rows, -1) and _is(num_cols, -1) and _is(padding_value, 0):
        return raw.MatrixDiag(diagonal, name=name)
    return raw.MatrixDiagV2(diagonal, k, num_rows, num_cols, padding_value, name=name)


def diag_part(input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0) -> Tensor:
    """The diagonal of each matrix."""
    if _is(k, 0):
        return raw.MatrixDiagPart(input, name=name)
    return raw.MatrixDiagPartV2(input, k, padding_value, name=name)


def set_diag(input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0) -> Tensor:
    """Each matrix with its diagonal replaced by `diagonal`."""
    if _is(k, 0):
        return raw.MatrixSetDiag(input, diagonal, name=name)
    return raw.MatrixSetDiagV2(input, diagonal, k, name=name)


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """`a` with its last two axes exchanged."""
    with name_scope(name, "matrix_transpose", [a]):
        result = transposed(convert(a, name="a"), "transpose")
        return elementwise.conj(result) if conjugate else result


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of the main diagonal of each matrix."""
    with name_scope(name, "Trace", [x]) as scope:
        return raw.Sum(diag_part(x), -1, name=scope)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Ones on the diagonal and zeros elsewhere, repeated over `batch_shape` if it is given."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = [convert(size) for size in (num_rows, num_rows if num_columns is None else num_columns)]
        if not all(size.dtype.is_integer for size in sizes):
            raise TypeError("num_rows and num_columns must be integers")
        rows, columns = (raw.Range(0, cast(size, dtypes.int32), 1) for size in sizes)
        result = cast(raw.Equal(raw.ExpandDims(rows, 1), columns), as_dtype(dtype))
        if batch_shape is None:
            return result
        batch = cast(convert(batch_shape, preferred_dtype=dtypes.int32), dtypes.int32)
        return raw.BroadcastTo(result, raw.ConcatV2([batch, shape_of(result)], 0))


def slogdet(input: Any, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each matrix's determinant, and the logarithm of its absolute value."""
    return LogMatrixDeterminant(*raw.LogMatrixDeterminant(input, name=name))


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """For Hermitian positive definite matrices."""
    with name_scope(name, "logdet", [matrix]):
        return 2.0 * raw.Sum(raw.Log(elementwise.real(diag_part(cholesky(matrix)))), -1)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """The `x` with `A @ x == rhs`, given the Cholesky factor of `A`."""
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None) -> Tensor:
    """The `x` that brings `matrix @ x` nearest to `rhs` in the least-squares sense."""
    with name_scope(name, "matrix_solve_ls", [matrix, rhs, l2_regularizer]):
        ridge = cast(convert(l2_regularizer, preferred_dtype=dtypes.float64), dtypes.float64)
        return raw.MatrixSolveLs(matrix, rhs, ridge, fast=fast)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Each matrix as `q @ r`, with orthonormal columns in `q` and `r` upper triangular.

    Unlike in TensorFlow, float16 is an error.
    """
    return Qr(*raw.Qr(input, full_matrices=full_matrices, name=name))


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """The LU factors of each square matrix, packed into one matrix, and the order of its rows."""
    return Lu(*raw.Lu(input, output_idx_type=output_idx_type, name=name))


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """The singular values of each matrix, largest first, and with `compute_uv` the vectors too: `(s, u, v)`.

    The vectors have the signs that LAPACK chooses, which may not be TensorFlow's. float16 is an error.
    """
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (elementwise.real(s), u, v) if compute_uv else elementwise.real(s)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, ...]:
    """The eigenvalues of each Hermitian matrix, smallest first, and its eigenvectors as columns.

    The vectors have the signs that LAPACK chooses, which may not be TensorFlow's.
    """
    return tuple(raw.SelfAdjointEigV2(tensor, name=name))


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues of each Hermitian matrix, smallest first."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def _cutoff(a: Tensor, singular_values: Tensor) -> Tensor:
    """The singular value below which rounding errors are all that is left."""
    longest = cast(reduce_max(shape_of(a)[-2:]), singular_values.dtype)
    return longest * np.finfo(a.dtype.numpy).eps * singular_values[..., :1]


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The number of singular values of each matrix that exceed a tolerance."""
    del validate_args  # The rank is always checked.
    with name_scope(name, "matrix_rank", [a]):
        a = convert(a, name="a")
        s = svd(a, compute_uv=False)
        return reduce_sum(cast(s > (_cutoff(a, s) if tol is None else tol), dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The Moore-Penrose pseudo-inverse of each matrix."""
    del validate_args  # The rank is always checked.
    with name_scope(name, "pinv", [a]):
        a = convert(a, name="a")
        s, u, v = svd(a)
        cutoff = 10 * _cutoff(a, s) if rcond is None else convert(rcond, s.dtype)[..., None] * s[..., :1]
        kept = cast(1 / raw.SelectV2(s > cutoff, s, math.inf), a.dtype)
        return matmul(v * kept[..., None, :], u, adjoint_b=True)


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """A vector norm over one axis or over everything, or a matrix norm over a pair of axes."""
    keep = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
    of_matrix = isinstance(axis, (tuple, list)) and len(axis) == 2
    if of_matrix and (axis[0] == axis[1] or ord not in ("euclidean", "fro", 1, 2, math.inf)):
        raise ValueError(f"There is no matrix norm of order {ord} over the axes {axis}")
    if not of_matrix and not isinstance(axis, (int, np.integer, type(None))):
        raise ValueError("`axis` takes one axis, a tuple of two different ones, or None.")
    if not of_matrix and ord != "euclidean" and (isinstance(ord, str) or ord <= 0):
        raise ValueError(f"There is no vector norm of order {ord}")
    with name_scope(name, "norm", [tensor]):
        x = convert(tensor)
        if of_matrix and ord == 2:
            return _spectral_norm(x, axis, keep)
        if ord in ("euclidean", "fro", 2):
            return raw.Sqrt(reduce_sum(x * elementwise.conj(x), axis, keep))
        x = elementwise.abs(x)
        if of_matrix:
            return reduce_max(reduce_sum(x, axis[0 if ord == 1 else 1], True), axis, keep)
        if ord == math.inf:
            return reduce_max(x, axis, keep)
        return reduce_sum(x, axis, keep) if ord == 1 else reduce_sum(x**ord, axis, keep) ** (1.0 / ord)


def _spectral_norm(x: Tensor, axis: Any, keep: bool) -> Tensor:
    if x.rank is None:
        raise ValueError("The matrix 2-norm needs a tensor of known rank")
    pair = sorted(shapes.checked_axis(each, x.rank) for each in axis)
    moved = raw.Transpose(x, [i for i in range(x.rank) if i not in pair] + pair)
    result = reduce_max(svd(moved, compute_uv=False), -1)
    return raw.ExpandDims(raw.ExpandDims(result, pair[0]), pair[1]) if keep else result


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None) -> tuple[Tensor, Tensor]:
    """A tensor divided by its norm, and that norm."""
    with name_scope(name, "normalize", [tensor]):
        x = convert(tensor)
        size = cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / size, size
