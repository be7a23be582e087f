"""Batches of matrices that are kept in a structured form: `tf.linalg.LinearOperator` and its basic kinds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from eddyflow.api.control_flow import checks
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.linear_algebra import linalg
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.math import abs, conj, real
from eddyflow.graph import Dimension, DType, Operation, Tensor, TensorShape, dtypes, name_scope, shapes
from eddyflow.ops import cast, convert, raw, shape_of


def _public(private: str) -> Callable[..., Tensor]:
    def method(self: LinearOperator, name: str | None = None) -> Tensor:
        with name_scope(self.name), name_scope(name, private[1:]):
            return getattr(self, private)()

    return method


class LinearOperator:
    """Subclasses give `_to_dense`, or else `_matmul`, `_shape` and `_shape_tensor`.

    They override whatever else their structure makes cheaper: ours do so with `_product` and `_solution`.
    The `is_*` hints are promises that nothing checks.
    """

    def __init__(
        self,
        dtype: DType,
        graph_parents: Any = None,
        is_non_singular: bool | None = None,
        is_self_adjoint: bool | None = None,
        is_positive_definite: bool | None = None,
        is_square: bool | None = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.graph_parents, self.name = dtype.base_dtype, graph_parents or [], name or type(self).__name__
        self.is_non_singular, self.is_self_adjoint = is_non_singular or is_positive_definite, is_self_adjoint
        self.is_positive_definite, self._is_square = is_positive_definite, is_square
        if is_positive_definite and is_non_singular is False:
            raise ValueError("The hints conflict: the operator cannot be both positive definite and singular.")
        if self.is_non_singular or is_self_adjoint:
            if is_square is False:
                raise ValueError("A non-singular or self-adjoint matrix is always square.")
            self._is_square = True

    to_dense, diag_part, trace = _public("_to_dense"), _public("_diag_part"), _public("_trace")
    determinant, log_abs_determinant = _public("_determinant"), _public("_log_abs_determinant")
    shape_tensor = _public("_shape_tensor")
    assert_non_singular, assert_self_adjoint = _public("_assert_non_singular"), _public("_assert_self_adjoint")
    assert_positive_definite = _public("_assert_positive_definite")

    @property
    def is_square(self) -> bool | None:
        return self.range_dimension == self.domain_dimension if self._is_square is None else self._is_square

    @is_square.setter
    def is_square(self, value: bool | None) -> None:
        self._is_square = value

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    @property
    def batch_shape(self) -> TensorShape:
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.rank

    @property
    def domain_dimension(self) -> Dimension:
        return self.shape.dimension(-1)

    @property
    def range_dimension(self) -> Dimension:
        return self.shape.dimension(-2)

    def batch_shape_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[:-2]

    def tensor_rank_tensor(self, name: str | None = None) -> Tensor:
        return raw.Size(self.shape_tensor(name))

    def domain_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[-1]

    def range_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[-2]

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        return self._applied(self._matmul, x, adjoint, adjoint_arg, name)

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        return self._applied(self._solve, rhs, adjoint, adjoint_arg, name)

    def _applied(self, action: Callable[..., Tensor], x: Any, adjoint: bool, adjoint_arg: bool, name: str) -> Any:
        if isinstance(x, LinearOperatorDiag) and isinstance(self, LinearOperatorDiag):
            column = (conj(x.diag) if adjoint_arg else x.diag)[..., None]
            return LinearOperatorDiag(self._applied(action, column, adjoint, False, name)[..., 0])
        if isinstance(x, LinearOperator):
            return LinearOperatorFullMatrix(self._applied(action, x.to_dense(), adjoint, adjoint_arg, name))
        with name_scope(self.name), name_scope(name):
            x = convert(x, self.dtype, "x")
            return action(linalg.adjoint(x) if adjoint_arg else x, adjoint=adjoint)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return self.matmul(convert(x, self.dtype)[..., None], adjoint, name=name)[..., 0]

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        return self.solve(convert(rhs, self.dtype)[..., None], adjoint, name=name)[..., 0]

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        return raw.Add(self.to_dense(), x, name=name)

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        return LinearOperatorFullMatrix(linalg.adjoint(self.to_dense(), name), *self._hints())

    H = property(lambda self: self.adjoint())

    @contextmanager
    def _name_scope(self, name: str | None = None, values: Sequence[Any] | None = None) -> Iterator[str]:
        with name_scope(self.name, values=values), name_scope(name or "") as scope:
            yield scope

    def _check_input_dtype(self, arg: Tensor) -> None:
        if arg.dtype.base_dtype != self.dtype:
            raise TypeError(f"Expected an argument of the type {self.dtype.name}, not {arg}")

    def _hints(self) -> tuple[bool | None, ...]:
        """Those that also hold of the adjoint and the inverse."""
        return self.is_non_singular, self.is_self_adjoint, self.is_positive_definite, self.is_square

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return LinearOperatorFullMatrix(linalg.inv(self.to_dense(), name=name), *self._hints())

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        return LinearOperatorLowerTriangular(linalg.cholesky(self.to_dense(), name=name), is_non_singular=True)

    def _to_dense(self) -> Tensor:
        if type(self)._shape_tensor is LinearOperator._shape_tensor:
            raise NotImplementedError(f"{type(self).__name__} must define _to_dense, or _matmul and _shape_tensor")
        identity = linalg.eye(self.domain_dimension_tensor(), batch_shape=self.batch_shape_tensor(), dtype=self.dtype)
        dense = self._matmul(identity, adjoint=False)
        dense.set_shape(self.shape)
        return dense

    def _assert_non_singular(self) -> Operation:
        values = linalg.svd(self._to_dense(), compute_uv=False)
        noise = raw.Max(values, -1) * np.finfo(values.dtype.numpy).eps * cast(shape_of(values)[-1], values.dtype)
        return checks.assert_greater(raw.Min(values, -1), noise, message="The matrix is singular up to rounding")

    def _assert_self_adjoint(self) -> Operation:
        dense = self._to_dense()
        return checks.assert_equal(dense, linalg.adjoint(dense), message="The matrix is not equal to its adjoint")

    def _assert_positive_definite(self) -> Operation:
        dense = self._to_dense()
        values = real(linalg.eigvalsh(dense + linalg.adjoint(dense)))
        return checks.assert_positive(values, message="The matrix is not positive definite")

    def _shape(self) -> TensorShape:
        return self._to_dense().shape

    def _shape_tensor(self) -> Tensor:
        return shape_of(self._to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._product(linalg.adjoint(x) if adjoint_arg else x, adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._solution(linalg.adjoint(rhs) if adjoint_arg else rhs, adjoint)

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        return matmul(self._to_dense(), x, adjoint_a=adjoint)

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return matrix_solve_with_broadcast(self._to_dense(), rhs, adjoint)

    def _diag_part(self) -> Tensor:
        return linalg.diag_part(self._to_dense())

    def _trace(self) -> Tensor:
        return raw.Sum(self._diag_part(), -1)

    def _determinant(self) -> Tensor:
        return linalg.det(self._to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return linalg.slogdet(self._to_dense())[1]


def broadcast_matrix_batch_dims(batch_matrices: Sequence[TensorInput], name: str | None = None) -> list[Tensor]:
    """The matrices, broadcast to one batch shape."""
    matrices = [convert(x) for x in batch_matrices]
    known = [x.dims and x.dims[:-2] for x in matrices]
    if shapes.is_known(known[0]) and len(set(known)) == 1:
        return matrices
    with name_scope(name, "broadcast_matrix_batch_dims", matrices):
        batch = reduce(raw.BroadcastArgs, (shape_of(x)[:-2] for x in matrices))
        results = [raw.BroadcastTo(x, raw.ConcatV2([batch, shape_of(x)[-2:]], 0)) for x in matrices]
    if (dims := reduce(shapes.broadcast, known)) is not None:
        for x, result in zip(matrices, results):
            result.set_shape(dims + x.dims[-2:])
    return results


def matrix_solve_with_broadcast(
    matrix: TensorInput, rhs: TensorInput, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`tf.linalg.solve`, for batch shapes that broadcast."""
    matrix, rhs = broadcast_matrix_batch_dims([matrix, rhs])
    return linalg.solve(matrix, rhs, adjoint=adjoint, name=name)


def matrix_triangular_solve_with_broadcast(
    matrix: TensorInput, rhs: TensorInput, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`tf.linalg.triangular_solve`, for batch shapes that broadcast."""
    matrix, rhs = broadcast_matrix_batch_dims([matrix, rhs])
    return linalg.triangular_solve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky_solve_with_broadcast(chol: TensorInput, rhs: TensorInput, name: str | None = None) -> Tensor:
    """`tf.linalg.cholesky_solve`, for batch shapes that broadcast."""
    chol, rhs = broadcast_matrix_batch_dims([chol, rhs])
    return linalg.cholesky_solve(chol, rhs, name=name)


class LinearOperatorFullMatrix(LinearOperator):
    """A linear operator that acts as the given dense matrix, or a batch of them."""

    def __init__(self, matrix: Any, *hints: Any, **named_hints: Any) -> None:
        self._matrix = convert(matrix, name="matrix")
        self._matrix.shape.with_rank_at_least(2)
        super().__init__(self._matrix.dtype, [self._matrix], *hints, **named_hints)

    def _to_dense(self) -> Tensor:
        return self._matrix


class _Triangular(LinearOperator):
    def _assert_non_singular(self) -> Operation:
        return checks.assert_positive(abs(self._diag_part()), message="The matrix is singular: its diagonal has a zero")

    def _determinant(self) -> Tensor:
        return raw.Prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return raw.Sum(raw.Log(abs(self._diag_part())), -1)


class LinearOperatorLowerTriangular(_Triangular, LinearOperatorFullMatrix):
    """A linear operator that acts as the lower triangle of a matrix, or a batch of them."""

    def __init__(self, tril: Any, *hints: Any, **named_hints: Any) -> None:
        super().__init__(linalg.band_part(tril, -1, 0), *hints, **named_hints)
        self.is_square = True

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return matrix_triangular_solve_with_broadcast(self._matrix, rhs, adjoint=adjoint)


class LinearOperatorDiag(_Triangular):
    """A linear operator that acts as a diagonal matrix, or a batch of them."""

    def __init__(self, diag: Any, *hints: Any, **named_hints: Any) -> None:
        self.diag = convert(diag, name="diag")
        self.diag.shape.with_rank_at_least(1)
        super().__init__(self.diag.dtype, [self.diag], *hints, **named_hints)
        self.is_square = True
        if not self.dtype.is_complex:
            self.is_self_adjoint = True

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return LinearOperatorDiag(raw.Reciprocal(self.diag, name=name), *self._hints())

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        return LinearOperatorDiag(conj(self.diag, name), *self._hints())

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        return LinearOperatorDiag(raw.Sqrt(self.diag, name=name), True, True, True)

    def _shape(self) -> TensorShape:
        return self.diag.shape.concatenate(self.diag.shape[-1:])

    def _shape_tensor(self) -> Tensor:
        return raw.ConcatV2([shape_of(self.diag), shape_of(self.diag)[-1:]], 0)

    def _assert_positive_definite(self) -> Operation:
        return checks.assert_positive(real(self.diag), message="The diagonal has an entry that is not positive")

    def _to_dense(self) -> Tensor:
        return linalg.diag(self.diag)

    def _diag_part(self) -> Tensor:
        return self.diag

    def _column(self, adjoint: bool) -> Tensor:
        return (conj(self.diag) if adjoint else self.diag)[..., None]

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._column(adjoint) * x

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return rhs / self._column(adjoint)


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    """A linear operator that acts as a multiple of the identity matrix, or a batch of them."""

    def __init__(
        self, num_rows: Any, multiplier: Any, *hints: Any, assert_proper_shapes: bool = False, **named_hints: Any
    ) -> None:
        del assert_proper_shapes  # Shapes are always checked.
        self.multiplier = convert(multiplier, name="multiplier")
        sizes = raw.ConcatV2([shape_of(self.multiplier), [cast(num_rows, dtypes.int32)]], 0)
        super().__init__(raw.BroadcastTo(self.multiplier[..., None], sizes), *hints, **named_hints)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    """A linear operator that acts as the identity matrix, or a batch of them."""

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: bool = True,
        is_self_adjoint: bool = True,
        is_positive_definite: bool = True,
        is_square: bool = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        del assert_proper_shapes  # A wrong shape always fails.
        if not (is_non_singular and is_self_adjoint and is_positive_definite and is_square):
            raise ValueError(
                "The hints conflict with the identity, which is square, self-adjoint, positive definite and "
                "non-singular."
            )
        batch = convert([] if batch_shape is None else batch_shape, dtypes.int32)
        super().__init__(
            num_rows, raw.Fill(batch, convert(1, dtype or dtypes.float32)), True, True, True, True, name=name
        )
