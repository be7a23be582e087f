"""Products of matrices and vectors."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.numerical.math import conj, same_type
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import raw


def cross(a: TensorInput, b: TensorInput, name: str | None = None) -> Tensor:
    """The cross product of vectors of three elements along the last axis."""
    return raw.Cross(a, b, name=name)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes, after transposing either side on request. Other axes broadcast."""
    del a_is_sparse, b_is_sparse  # They pick a kernel, and do not change the product.
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("An operand cannot be both transposed and adjoint.")
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = same_type(a=a, b=b)
        flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
        if any(x.rank is None or x.rank > 2 for x in (a, b)):
            a, b = conj(a) if transpose_a else a, conj(b) if transpose_b else b
            return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=scope)
        a, b = conj(a) if adjoint_a else a, conj(b) if adjoint_b else b
        return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)


def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of two dense matrices. The claims that they are mostly zero are only hints."""
    del a_is_sparse, b_is_sparse  # They pick a kernel, and do not change the product.
    return matmul(a, b, transpose_a, transpose_b, name=name or "SparseMatMul")


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of each matrix of `a` and each vector of `b`."""
    del a_is_sparse, b_is_sparse  # They pick a kernel, and do not change the product.
    with name_scope(name, "MatVec", [a, b]):
        a, b = same_type(a=a, b=b)
        return raw.Squeeze(matmul(a, raw.ExpandDims(b, -1), transpose_a, adjoint_a=adjoint_a), squeeze_dims=[-1])
