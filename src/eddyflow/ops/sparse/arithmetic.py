"""Sums, products and reductions of sparse tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims, static_value
from eddyflow.ops.build import cast, raw, shape_of, zeros_like
from eddyflow.ops.sizes import reduced_dims, shaped, size_along
from eddyflow.ops.sparse.coordinates import SparseResult, check_bounds, grouped, values_at

_PAIR = "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"


def _aligned(*inputs: Value) -> tuple[Value, Value, Value]:
    """The coordinates that either of two sparse tensors has, and the elements of each there."""
    a_indices, a_values, a_shape, b_indices, b_values, b_shape = inputs
    if not np.array_equal(a_shape, b_shape):
        raise ValueError(f"Operands' shapes do not match: {a_shape.tolist()} and {b_shape.tolist()}")
    shapes.merge(a_values.shape + b_values.shape, (len(a_indices), len(b_indices)))
    indices, groups = grouped(np.concatenate([a_indices, b_indices]))
    both = np.zeros((2, len(indices)), a_values.dtype)
    np.add.at(both[0], groups[: len(a_values)], a_values)
    np.add.at(both[1], groups[len(a_values) :], b_values)
    return indices, both[0], both[1]


@register
class SparseAdd(SparseResult):
    signature = f"{_PAIR}, thresh: Treal -> sum_indices: int64, sum_values: T, sum_shape: int64"
    attrs = "T: number; Treal: real"

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        indices, a, b = _aligned(*inputs[:6])
        # The threshold applies only where both have an element.
        in_a, in_b = (values_at(indices, part, np.ones(len(part), bool)) for part in (inputs[0], inputs[3]))
        kept = ~(in_a & in_b & (abs(a + b) < inputs[6]))
        return indices[kept], (a + b)[kept], inputs[2]

    def gradient(self, op: Operation, unused: Any, grad: Tensor, unused_shape: Any) -> Any:
        a, b = raw.SparseAddGrad(grad, op.inputs[0], op.inputs[3], op.outputs[0])
        return None, a, None, None, b, None, None


@register
class SparseAddGrad(Op):
    signature = (
        "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64 -> a_val_grad: T, b_val_grad: T"
    )

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [shapes.with_rank(indices.dims, 2)[:1] for indices in op.inputs[1:3]]

    def kernel(self, op: Operation, grad: Value, a_indices: Value, b_indices: Value, sum_indices: Value) -> Value:
        return values_at(a_indices, sum_indices, grad), values_at(b_indices, sum_indices, grad)

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        total = op.inputs[3]
        a, b = (raw.SparseAddGrad(grad, total, total, indices)[0] for grad, indices in zip(grads, op.inputs[1:3]))
        return a + b, None, None, None


class SparseExtreme(SparseResult):
    signature = f"{_PAIR} -> output_indices: int64, output_values: T"
    attrs = "T: real"
    differentiable = False

    def __init__(self, type: str, pick: np.ufunc) -> None:
        self.type, self.pick = type, pick

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        indices, a, b = _aligned(*inputs)
        return indices, self.pick(a, b)


register(SparseExtreme("SparseSparseMaximum", np.maximum))
register(SparseExtreme("SparseSparseMinimum", np.minimum))


@register
class SparseTensorDenseAdd(Op):
    signature = "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T"
    attrs = "T: number; Tindices: index"

    def shape(self, op: Operation) -> Dims:
        return op.inputs[3].dims

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
        shapes.merge(tuple(shape.tolist()), dense.shape)
        check_bounds(indices, values, shape)
        result = dense.copy()
        np.add.at(result, tuple(indices.T), values)
        return result

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return None, raw.GatherNd(grad, op.inputs[0]), None, grad


class SparseDenseCwise(Op):
    """Combines each value with the element of a dense tensor that is broadcast to the sparse one's shape."""

    signature = "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> output: T"
    attrs = "T: number"

    def __init__(self, kind: str, combine: np.ufunc) -> None:
        self.type, self.combine = f"SparseDenseCwise{kind}", combine

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 2)[:1]

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
        check_bounds(indices, values, shape)
        picked = np.broadcast_to(dense, shape.tolist())[tuple(indices.T)]
        if self.combine is np.divide and values.dtype.kind in "iu":
            if not picked.all():
                raise ValueError("Integer division by zero")
            return (values - np.fmod(values, picked)) // picked
        return self.combine(values, picked)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        indices, values, shape, dense = op.inputs
        sizes = shape_of(dense, indices.dtype)
        # An axis of size 1 is broadcast, and a leading one is added so that a scalar needs no case of its own.
        places = raw.Pad(indices[:, raw.Size(shape) - raw.Size(sizes) :] % sizes, [[0, 0], [1, 0]])
        picked = shaped(raw.GatherNd(dense[None], places), grad.dims)
        if self.combine is np.add:
            mine, theirs = grad, grad
        elif self.combine is np.multiply:
            mine, theirs = grad * picked, grad * values
        else:
            mine, theirs = grad / picked, -grad * values / (picked * picked)
        return None, mine, None, raw.TensorScatterAdd(zeros_like(dense)[None], places, theirs)[0]


register(SparseDenseCwise("Add", np.add))
register(SparseDenseCwise("Mul", np.multiply))
register(SparseDenseCwise("Div", np.divide))


@register
class SparseTensorDenseMatMul(Op):
    signature = "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T"
    attrs = "T: number; Tindices: index = int64; adjoint_a: bool = False; adjoint_b: bool = False"

    def _dims(self, op: Operation, a: Dims, b: Dims) -> Dims:
        (rows, inner), (other, columns) = (
            shapes.with_rank(dims, 2)[:: -1 if op.attrs[flag] else 1]
            for dims, flag in ((a, "adjoint_a"), (b, "adjoint_b"))
        )
        shapes.merge_size(inner, other)
        return rows, columns

    def shape(self, op: Operation) -> Dims:
        return self._dims(op, static_dims(op.inputs[2]), op.inputs[3].dims)

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value, b: Value) -> Value:
        product = np.zeros(self._dims(op, shape.tolist(), b.shape), b.dtype)
        check_bounds(indices, values, shape)
        rows, inner = indices.T
        if op.attrs["adjoint_a"]:
            rows, inner, values = inner, rows, values.conj()
        b = np.ascontiguousarray(b.conj().T if op.attrs["adjoint_b"] else b)
        _accumulate_rows(product, rows, inner, values, b)
        return product

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        indices, values, shape, b = op.inputs
        if values.dtype.is_complex:
            raise NotImplementedError("The gradient of a complex SparseTensorDenseMatMul is not supported")
        adjoint_a, adjoint_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
        b_grad = raw.SparseTensorDenseMatMul(indices, values, shape, grad, adjoint_a=not adjoint_a)
        if adjoint_b:
            b, b_grad = raw.Transpose(b, [1, 0]), raw.Transpose(b_grad, [1, 0])
        rows, inner = indices[:, int(adjoint_a)], indices[:, int(not adjoint_a)]
        return None, raw.Sum(raw.GatherV2(grad, rows, 0) * raw.GatherV2(b, inner, 0), [1]), None, b_grad


def _accumulate_rows(product: Value, rows: Value, inner: Value, values: Value, b: Value) -> None:
    """`product[rows] += values * b[inner]`, a bounded number of elements at a time."""
    width = b.shape[1]
    chunk = max(2**15 // max(width, 1), 1)
    for start in range(0, len(rows), chunk):
        part = slice(start, start + chunk)
        places = rows[part, None].astype(np.intp) * width + np.arange(width)  # `at` is fast along one axis only.
        np.add.at(product.reshape(-1), places.ravel(), (values[part, None] * b.take(inner[part], 0)).ravel())


def _reduced_by(combine: np.ufunc, values: Value, groups: Value, count: int) -> Value:
    result = np.zeros(count, values.dtype)
    if combine is not np.add:
        result[groups] = values
    combine.at(result, groups, values)
    return result


class SparseReduce(SparseResult):
    """Reduces the values that are present; the zeros between them take no part."""

    attrs = "T: number; keep_dims: bool = False"

    def __init__(self, kind: str, combine: np.ufunc, sparse: bool) -> None:
        self.type, self.combine, self.sparse = f"SparseReduce{kind}{'Sparse' * sparse}", combine, sparse
        self.signature = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32 -> " + (
            "output_indices: int64, output_values: T, output_shape: int64" if sparse else "output: T"
        )

    def _dims(self, op: Operation, dims: Dims, axes: Value) -> Dims:
        return None if dims is None or axes is None else reduced_dims(dims, axes, op.attrs["keep_dims"])

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = self._dims(op, static_dims(op.inputs[2]), static_value(op.inputs[3]))
        rank = None if dims is None else len(dims)
        return [(None, rank), (None,), (rank,)] if self.sparse else [dims]

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value, axes: Value) -> Value:
        check_bounds(indices, values, shape)
        dims, stays = self._dims(op, shape.tolist(), axes), np.ones(len(shape), bool)
        stays[axes] = False
        places, groups = grouped(indices * stays if op.attrs["keep_dims"] else indices[:, stays])
        reduced = _reduced_by(self.combine, values, groups, len(places))
        if self.sparse:
            return places, reduced, dims
        dense = np.zeros((1, *dims), values.dtype)
        dense[(np.zeros(len(places), int), *places.T)] = reduced
        return dense[0]

    def gradient(self, op: Operation, *grads: Any) -> Any:
        if self.type != "SparseReduceSum":
            return super().gradient(op, *grads)
        indices, _, shape, axes = op.inputs
        rank = raw.Size(shape)
        gone = raw.Any(raw.Equal(raw.Range(0, rank, 1), raw.Reshape(axes, [-1, 1]) % rank), [0])
        stays = cast(~gone, shape.dtype)
        return None, raw.GatherNd(raw.Reshape(grads[0], shape * stays + 1 - stays), indices * stays), None, None


for _sparse in (False, True):
    register(SparseReduce("Sum", np.add, _sparse))
    register(SparseReduce("Max", np.maximum, _sparse))


@register
class SparseSoftmax(Op):
    signature = "sp_indices: int64, sp_values: T, sp_shape: int64 -> output: T"
    attrs = "T: floating"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[1].dims, 1)

    def kernel(self, op: Operation, indices: Value, values: Value, shape: Value) -> Value:
        check_bounds(indices, values, shape)
        if len(shape) < 2:
            raise ValueError(f"Input should have rank >= 2, but has shape {shape.tolist()}")
        rows, groups = grouped(indices[:, :-1])
        powers = np.exp(values - _reduced_by(np.maximum, values, groups, len(rows))[groups])
        return powers / _reduced_by(np.add, powers, groups, len(rows))[groups]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        y, groups = op.outputs[0], raw.UniqueV2(op.inputs[0][:, :-1], [0])[1]
        sums = raw.UnsortedSegmentSum(grad * y, groups, size_along(y, 0))
        return None, (grad - raw.GatherV2(sums, groups, 0)) * y, None
