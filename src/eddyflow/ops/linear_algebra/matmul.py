"""Products of matrices and of vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import apply, raw, sum_to
from eddyflow.ops.numerical.elementwise.family import conj


def matrix_dims(dims: Dims) -> tuple[Dims, int | None, int | None]:
    """The batch shape, rows and columns of a stack of matrices."""
    if dims is None:
        return None, None, None
    if len(dims) < 2:
        raise ValueError(f"Shape {shapes.show(dims)} must have rank at least 2")
    return tuple(dims[:-2]), dims[-2], dims[-1]


def stacked(batch: Dims, *sizes: int | None) -> Dims:
    return None if batch is None else (*batch, *sizes)


class Product(Op):
    flags: tuple[str, str]  # The attributes that say whether each operand is transposed.

    def batch(self, a: Dims, b: Dims) -> Dims:
        raise NotImplementedError

    def shape(self, op: Operation) -> Dims:
        return self._fit(op, op.inputs[0].dims, op.inputs[1].dims)

    def _fit(self, op: Operation, a: Dims, b: Dims) -> Dims:
        (a_batch, *a_sizes), (b_batch, *b_sizes) = matrix_dims(a), matrix_dims(b)
        rows, a_inner = reversed(a_sizes) if op.attrs[self.flags[0]] else a_sizes
        b_inner, columns = reversed(b_sizes) if op.attrs[self.flags[1]] else b_sizes
        shapes.merge_size(a_inner, b_inner)
        return stacked(self.batch(a_batch, b_batch), rows, columns)

    def _cotangents(self, op: Operation, grad: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        def product(x: Tensor, y: Tensor, *flipped: bool) -> Tensor:
            return apply(self.type, x, y, **dict(zip(self.flags, flipped)))  # type: ignore[arg-type]

        flip_a, flip_b = (op.attrs[flag] for flag in self.flags)
        return (
            product(b, grad, flip_b, True) if flip_a else product(grad, b, False, not flip_b),
            product(grad, a, True, flip_a) if flip_b else product(a, grad, not flip_a, False),
        )


@register
class MatMul(Product):
    signature = "a: T, b: T -> product: T"
    attrs = "transpose_a: bool = False; transpose_b: bool = False; T: number"
    flags = ("transpose_a", "transpose_b")

    def batch(self, a: Dims, b: Dims) -> Dims:
        if a or b:
            raise ValueError("Both operands must have rank 2")
        return ()

    def kernel(self, op: Operation, a: Value, b: Value) -> Value:
        a, b = a.T if op.attrs["transpose_a"] else a, b.T if op.attrs["transpose_b"] else b
        if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
            raise ValueError(f"Matrix size-incompatible: cannot multiply {a.shape} by {b.shape}")
        return a @ b

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return self._cotangents(op, grad, *map(conj, op.inputs))


@register
class SparseMatMul(MatMul):
    """A product of dense matrices. That one of them is mostly zeros is only a hint."""

    signature = "a: Ta, b: Tb -> product: float32"
    attrs = (
        "transpose_a: bool = False; transpose_b: bool = False; a_is_sparse: bool = False; "
        "b_is_sparse: bool = False; Ta: floating = float32; Tb: floating = float32"
    )


@register
class BatchMatMul(Product):
    signature = "x: T, y: T -> output: T"
    attrs = "T: number; adj_x: bool = False; adj_y: bool = False"
    flags = ("adj_x", "adj_y")

    def batch(self, a: Dims, b: Dims) -> Dims:
        return shapes.merge(a, b)

    def kernel(self, op: Operation, x: Value, y: Value) -> Value:
        self._fit(op, x.shape, y.shape)
        return (adjoint(x) if op.attrs["adj_x"] else x) @ (adjoint(y) if op.attrs["adj_y"] else y)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return self._cotangents(op, grad, *op.inputs)


def adjoint(x: Value) -> Value:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


@register
class BatchMatMulV2(BatchMatMul):
    """Broadcasts the batch axes."""

    def batch(self, a: Dims, b: Dims) -> Dims:
        return shapes.broadcast(a, b)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [sum_to(part, x) for part, x in zip(super().gradient(op, grad), op.inputs)]


@register
class Cross(Op):
    signature = "a: T, b: T -> product: T"
    attrs = "T: real"

    def shape(self, op: Operation) -> Dims:
        return self._fit(op.inputs[0].dims, op.inputs[1].dims)

    def _fit(self, a: Dims, b: Dims) -> Dims:
        dims = shapes.merge(a, b)
        return dims if dims is None else (*dims[:-1], shapes.merge_size(dims[-1], 3))

    def kernel(self, op: Operation, a: Value, b: Value) -> Value:
        self._fit(a.shape, b.shape)
        return np.cross(a, b)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.Cross(op.inputs[1], grad), raw.Cross(grad, op.inputs[0])
