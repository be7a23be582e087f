"""Batches of matrices that are kept in a structured form: the common part of `tf.linalg.LinearOperator`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.api.linear_algebra import linalg
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.math import abs, conj
from eddyflow.graph import Dimension, DType, Tensor, TensorShape, dtypes, name_scope
from eddyflow.ops import convert, raw, shape_of


def _public(private: str) -> Callable[..., Tensor]:
    def method(self: LinearOperator, name: str | None = None) -> Tensor:
        with name_scope(self.name), name_scope(name, private[1:]):
            return getattr(self, private)()

    return method


class LinearOperator:
    """Subclasses give `_to_dense`, and override whatever their structure makes cheaper."""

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
        self.is_positive_definite, self.is_square = is_positive_definite, is_square

    to_dense, diag_part, trace = _public("_to_dense"), _public("_diag_part"), _public("_trace")
    determinant, log_abs_determinant = _public("_determinant"), _public("_log_abs_determinant")
    shape_tensor = _public("_shape_tensor")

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
        return self.shape[-1]

    @property
    def range_dimension(self) -> Dimension:
        return self.shape[-2]

    def batch_shape_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[:-2]

    def domain_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[-1]

    def range_dimension_tensor(self, name: str | None = None) -> Tensor:
        return self.shape_tensor(name)[-2]

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        return self._applied(self._matmul, x, adjoint, adjoint_arg, name)

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        return self._applied(self._solve, rhs, adjoint, adjoint_arg, name)

    def _applied(self, action: Callable[..., Tensor], x: Any, adjoint: bool, adjoint_arg: bool, name: str) -> Any:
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
        return LinearOperatorFullMatrix(linalg.adjoint(self.to_dense(), name))

    H = property(adjoint)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return LinearOperatorFullMatrix(linalg.inv(self.to_dense(), name=name))

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        return LinearOperatorLowerTriangular(linalg.cholesky(self.to_dense(), name=name))

    def _to_dense(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _to_dense")

    def _shape(self) -> TensorShape:
        return self._to_dense().shape

    def _shape_tensor(self) -> Tensor:
        return shape_of(self._to_dense())

    def _matmul(self, x: Tensor, adjoint: bool) -> Tensor:
        return matmul(self._to_dense(), x, adjoint_a=adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool) -> Tensor:
        matrix, rhs = _same_batch(self._to_dense(), rhs)
        return linalg.solve(matrix, rhs, adjoint=adjoint)

    def _diag_part(self) -> Tensor:
        return linalg.diag_part(self._to_dense())

    def _trace(self) -> Tensor:
        return raw.Sum(self._diag_part(), -1)

    def _determinant(self) -> Tensor:
        return linalg.det(self._to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return linalg.slogdet(self._to_dense())[1]


def _same_batch(*matrices: Tensor) -> list[Tensor]:
    batch = raw.BroadcastArgs(*(shape_of(x)[:-2] for x in matrices))
    return [raw.BroadcastTo(x, raw.ConcatV2([batch, shape_of(x)[-2:]], 0)) for x in matrices]


class LinearOperatorFullMatrix(LinearOperator):
    """A linear operator that acts as the given dense matrix, or a batch of them."""

    def __init__(self, matrix: Any, *hints: Any, **named_hints: Any) -> None:
        self._matrix = convert(matrix, name="matrix")
        self._matrix.shape.with_rank_at_least(2)
        super().__init__(self._matrix.dtype, [self._matrix], *hints, **named_hints)

    def _to_dense(self) -> Tensor:
        return self._matrix


class _Triangular(LinearOperator):
    def _determinant(self) -> Tensor:
        return raw.Prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return raw.Sum(raw.Log(abs(self._diag_part())), -1)


class LinearOperatorLowerTriangular(_Triangular, LinearOperatorFullMatrix):
    """A linear operator that acts as the lower triangle of a matrix, or a batch of them."""

    def __init__(self, tril: Any, *hints: Any, **named_hints: Any) -> None:
        super().__init__(linalg.band_part(tril, -1, 0), *hints, **named_hints)

    def _solve(self, rhs: Tensor, adjoint: bool) -> Tensor:
        matrix, rhs = _same_batch(self._matrix, rhs)
        return linalg.triangular_solve(matrix, rhs, adjoint=adjoint)


class LinearOperatorDiag(_Triangular):
    """A linear operator that acts as a diagonal matrix, or a batch of them."""

    def __init__(self, diag: Any, *hints: Any, **named_hints: Any) -> None:
        self.diag = convert(diag, name="diag")
        self.diag.shape.with_rank_at_least(1)
        super().__init__(self.diag.dtype, [self.diag], *hints, **named_hints)

    def _to_dense(self) -> Tensor:
        return linalg.diag(self.diag)

    def _diag_part(self) -> Tensor:
        return self.diag

    def _column(self, adjoint: bool) -> Tensor:
        return (conj(self.diag) if adjoint else self.diag)[..., None]

    def _matmul(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._column(adjoint) * x

    def _solve(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return rhs / self._column(adjoint)


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    """A linear operator that acts as a multiple of the identity matrix, or a batch of them."""

    def __init__(
        self, num_rows: Any, multiplier: Any, *hints: Any, assert_proper_shapes: bool = False, **named_hints: Any
    ) -> None:
        self.multiplier = convert(multiplier, name="multiplier")
        sizes = raw.ConcatV2([shape_of(self.multiplier), [num_rows]], 0)
        super().__init__(raw.BroadcastTo(self.multiplier[..., None], sizes), *hints, **named_hints)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    """A linear operator that acts as the identity matrix, or a batch of them."""

    def __init__(self, num_rows: Any, batch_shape: Any = None, dtype: Any = None, **hints: Any) -> None:
        batch = convert([] if batch_shape is None else batch_shape, dtypes.int32)
        super().__init__(num_rows, raw.Fill(batch, convert(1, dtype or dtypes.float32)), **hints)
