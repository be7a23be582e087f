"""Linear operators that are made of others, or of a few vectors.

A product or a solve uses the structure where that is simple. Everything else goes through the dense matrix.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from eddyflow.api.array import arrays
from eddyflow.api.array.gathering import gather
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.linear_algebra import linalg
from eddyflow.api.linear_algebra.linear_operators import (
    LinearOperator,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorIdentity,
    broadcast_matrix_batch_dims,
)
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.fourier import ifft
from eddyflow.api.numerical.math import abs
from eddyflow.graph import DType, Tensor, TensorShape, dtypes, shapes
from eddyflow.ops import cast, convert, raw, shape_of


class _OfSeveral(LinearOperator):
    _inherited_hints: tuple[str, ...] = ("is_non_singular", "is_self_adjoint", "is_positive_definite")

    def __init__(self, operators: Sequence[LinearOperator], *hints: Any, **named_hints: Any) -> None:
        self.operators = list(operators)
        if not self.operators:
            raise ValueError("Expected a list of at least one operator.")
        if len({part.dtype for part in self.operators}) > 1:
            raise TypeError(f"The operators must have one dtype, not {[part.dtype.name for part in self.operators]}")
        parents = [parent for part in self.operators for parent in part.graph_parents]
        super().__init__(self.operators[0].dtype, parents, *hints, **named_hints)
        for hint in self._inherited_hints:
            if all(getattr(part, hint) for part in self.operators):
                setattr(self, hint, True)

    def _batch_dims(self) -> shapes.Dims:
        return reduce(shapes.broadcast, (part.batch_shape.sizes for part in self.operators))

    def _matrices(self) -> list[Tensor]:
        return broadcast_matrix_batch_dims([part.to_dense() for part in self.operators])


class LinearOperatorComposition(_OfSeveral):
    """The product of a list of operators."""

    _inherited_hints = ("is_non_singular",)

    def _to_dense(self) -> Tensor:
        return reduce(lambda x, part: part.matmul(x), self.operators[-2::-1], self.operators[-1].to_dense())

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        for part in self.operators if adjoint else self.operators[::-1]:
            x = part.matmul(x, adjoint)
        return x

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        if not all(part.is_square for part in self.operators):
            return super()._solution(rhs, adjoint)
        for part in self.operators[::-1] if adjoint else self.operators:
            rhs = part.solve(rhs, adjoint)
        return rhs


class LinearOperatorBlockDiag(_OfSeveral):
    """The operator that has a list of square operators along its diagonal."""

    def __init__(self, operators: Sequence[LinearOperator], *hints: Any, **named_hints: Any) -> None:
        super().__init__(operators, *hints, **named_hints)
        self.is_square = True

    def _shape(self) -> TensorShape:
        size = reduce(operator.add, (part.domain_dimension for part in self.operators))
        return TensorShape(self._batch_dims()).concatenate([size, size])

    def _sizes(self) -> list[int | Tensor]:
        return [part.domain_dimension.value or part.domain_dimension_tensor() for part in self.operators]

    def _to_dense(self) -> Tensor:
        rows, sizes = [], self._sizes()
        for number, block in enumerate(self._matrices()):
            margins = [sum(sizes[:number]), sum(sizes[number + 1 :])]
            rows.append(arrays.pad(block, [[0, 0]] * (block.rank - 1) + [margins]))
        return arrays.concat(rows, -2)

    def _by_block(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        pieces = zip(self.operators, arrays.split(x, self._sizes(), axis=-2))
        results = [getattr(part, method)(piece, adjoint=adjoint) for part, piece in pieces]
        return arrays.concat(broadcast_matrix_batch_dims(results), -2)

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._by_block("matmul", x, adjoint)

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self._by_block("solve", rhs, adjoint)

    def _determinant(self) -> Tensor:
        return reduce(operator.mul, (part.determinant() for part in self.operators))

    def _log_abs_determinant(self) -> Tensor:
        return reduce(operator.add, (part.log_abs_determinant() for part in self.operators))


def _kronecker_product(a: Tensor, b: Tensor) -> Tensor:
    blocks = a[..., :, None, :, None] * b[..., None, :, None, :]
    return arrays.reshape(blocks, arrays.concat([shape_of(a)[:-2], shape_of(a)[-2:] * shape_of(b)[-2:]], 0))


class LinearOperatorKronecker(_OfSeveral):
    """The Kronecker product of a list of operators. Unlike in TensorFlow, the whole matrix is formed."""

    def _to_dense(self) -> Tensor:
        return reduce(_kronecker_product, self._matrices())


class _OfOne(LinearOperator):
    def __init__(self, operator: LinearOperator, *hints: Any, **named_hints: Any) -> None:
        self.operator = operator
        super().__init__(operator.dtype, operator.graph_parents, *hints, **named_hints)
        for hint in ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square"):
            if getattr(operator, hint):
                setattr(self, hint, True)


class LinearOperatorAdjoint(_OfOne):
    """The adjoint of an operator."""

    def _to_dense(self) -> Tensor:
        return linalg.adjoint(self.operator.to_dense())

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.matmul(x, not adjoint)

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self.operator.solve(rhs, not adjoint)


class LinearOperatorInversion(_OfOne):
    """The inverse of an operator."""

    def _shape(self) -> TensorShape:
        return self.operator.shape

    def _shape_tensor(self) -> Tensor:
        return self.operator.shape_tensor()

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        return self.operator.solve(x, adjoint)

    def _solution(self, rhs: Tensor, adjoint: bool) -> Tensor:
        return self.operator.matmul(rhs, adjoint)

    def _log_abs_determinant(self) -> Tensor:
        return -self.operator.log_abs_determinant()


class LinearOperatorLowRankUpdate(LinearOperator):
    """`base_operator + u @ diag(diag_update) @ adjoint(v)`, where `v` is `u` and the diagonal is ones unless given."""

    def __init__(
        self,
        base_operator: LinearOperator,
        u: TensorInput,
        diag_update: TensorInput | None = None,
        v: TensorInput | None = None,
        is_diag_update_positive: bool | None = None,
        *hints: Any,
        **named_hints: Any,
    ) -> None:
        dtype = base_operator.dtype
        self.base_operator, self.u = base_operator, convert(u, dtype, "u")
        self.v = self.u if v is None else convert(v, dtype, "v")
        self.diag_update = None if diag_update is None else convert(diag_update, dtype, "diag_update")
        self.is_diag_update_positive = is_diag_update_positive or diag_update is None
        self.diag_operator = (
            LinearOperatorIdentity(shape_of(self.u)[-1], dtype=dtype)
            if self.diag_update is None
            else LinearOperatorDiag(self.diag_update)
        )
        super().__init__(dtype, [*base_operator.graph_parents, self.u, self.v], *hints, **named_hints)

    def _to_dense(self) -> Tensor:
        return self.base_operator.to_dense() + matmul(self.u, self.diag_operator.matmul(self.v, adjoint_arg=True))

    def _product(self, x: Tensor, adjoint: bool) -> Tensor:
        left, right = (self.v, self.u) if adjoint else (self.u, self.v)
        update = matmul(left, self.diag_operator.matmul(matmul(right, x, adjoint_a=True), adjoint))
        return self.base_operator.matmul(x, adjoint) + update


class LinearOperatorZeros(LinearOperatorFullMatrix):
    """A linear operator that acts as a matrix of zeros, or a batch of them."""

    def __init__(
        self,
        num_rows: TensorInput,
        num_columns: TensorInput | None = None,
        batch_shape: TensorInput | None = None,
        dtype: DType | None = None,
        *hints: Any,
        **named_hints: Any,
    ) -> None:
        batch = convert([] if batch_shape is None else batch_shape, dtypes.int32)
        sizes = arrays.concat([batch, [num_rows, num_rows if num_columns is None else num_columns]], 0)
        super().__init__(arrays.zeros(sizes, dtype or dtypes.float32), *hints, **named_hints)


class LinearOperatorHouseholder(LinearOperatorFullMatrix):
    """The reflection in the plane at right angles to `reflection_axis`."""

    def __init__(self, reflection_axis: TensorInput, *hints: Any, **named_hints: Any) -> None:
        self.reflection_axis = axis = convert(reflection_axis, name="reflection_axis")
        length = raw.Sqrt(raw.Sum(raw.Square(abs(axis)), -1, keep_dims=True))
        unit = (axis / cast(length, axis.dtype))[..., None]
        identity = linalg.eye(shape_of(axis)[-1], dtype=axis.dtype)
        super().__init__(identity - 2 * matmul(unit, unit, adjoint_b=True), *hints, **named_hints)


def _by_diagonal(entries: Tensor, size: Tensor) -> Tensor:
    """The square matrix whose element (i, j) is `entries[..., i - j]`, where a negative place counts from the end."""
    places = raw.Range(0, size, 1)
    return gather(entries, (places[:, None] - places) % shape_of(entries)[-1], axis=-1)


class LinearOperatorToeplitz(LinearOperatorFullMatrix):
    """The matrix with this first column and first row, and one value along each diagonal."""

    def __init__(self, col: TensorInput, row: TensorInput, *hints: Any, **named_hints: Any) -> None:
        self.col, self.row = convert(col, name="col"), convert(row, name="row")
        entries = arrays.concat([self.col, self.row[..., :0:-1]], -1)
        super().__init__(_by_diagonal(entries, shape_of(self.col)[-1]), *hints, **named_hints)


class LinearOperatorCirculant(LinearOperatorFullMatrix):
    """The cyclic convolution whose kernel has this Fourier transform. Unlike in TensorFlow, its matrix is formed."""

    def __init__(
        self, spectrum: TensorInput, input_output_dtype: DType = dtypes.complex64, *hints: Any, **named_hints: Any
    ) -> None:
        given = convert(spectrum, name="spectrum")
        self.spectrum = cast(given, dtypes.complex128 if given.dtype.real_dtype.size == 8 else dtypes.complex64)
        matrix = _by_diagonal(self.convolution_kernel(), shape_of(given)[-1])
        super().__init__(cast(matrix, input_output_dtype), *hints, **named_hints)

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        return ifft(self.spectrum, name=name)


def add_operators(operators: Sequence[LinearOperator], operator_name: str | None = None) -> list[LinearOperator]:
    """The sum of some operators, as a list of one. It is diagonal if they all are."""
    if all(isinstance(part, LinearOperatorDiag) for part in operators):
        return [LinearOperatorDiag(reduce(operator.add, (part.diag_part() for part in operators)), name=operator_name)]
    return [LinearOperatorFullMatrix(reduce(operator.add, (part.to_dense() for part in operators)), name=operator_name)]
