"""Conditional accumulators, which add up the gradients of several runs and drop those that come too late."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.graph import Context, Dims, Operation, Value, register, shapes
from eddyflow.io_ops import batches
from eddyflow.io_ops.queues import QueueOp, wait_until


class _Accumulator:
    """Subclasses say how gradients are added, in `_add`, and what they come to, in `_result`."""

    def __init__(self, op: Operation) -> None:
        self.dims, self.averages = op.attrs["shape"], op.attrs["reduction_type"] == "MEAN"
        self.step = self.count = 0
        self.total: Any = None
        self.changed = threading.Condition()

    def _add(self, *gradient: Value) -> None:
        raise NotImplementedError

    def _result(self) -> Value:
        raise NotImplementedError

    def apply(self, local_step: int, gradient: Sequence[Value]) -> None:
        with self.changed:
            if local_step >= self.step:
                self._add(*batches.frozen_element(gradient))
                self.count += 1
                self.changed.notify_all()

    def take(self, context: Context, required: int) -> Value:
        if required < 1:
            raise ValueError(f"num_required must be positive, but is {required}")
        with self.changed:
            wait_until(self.changed, context, lambda: self.count >= required)
            result = self._result()
            self.step, self.count, self.total = self.step + 1, 0, None
            return result


class _Dense(_Accumulator):
    def _add(self, *gradient: Value) -> None:
        [value] = gradient
        expected = self.total.shape if self.count else self.dims
        if not shapes.compatible(value.shape, expected):
            raise ValueError(f"Shape mismatch: expected {shapes.show(expected)}, got {value.shape}")
        self.total = self.total + value if self.count else value

    def _result(self) -> Value:
        return self.total / self.count if self.averages else self.total


class _Sparse(_Accumulator):
    """`total` lists the indices and rows of each gradient. The declared shape may leave out the last axes."""

    def _add(self, *gradient: Value) -> None:
        indices, rows, *whole = gradient
        if indices.ndim != 1 or rows.shape[:1] != indices.shape:
            raise ValueError(f"Expected a vector of indices and a row for each, not {indices.shape} and {rows.shape}")
        declared = self.dims or ()
        for dims in [(None, *rows.shape[1:]), *(tuple(each.tolist()) for each in whole)]:
            if not shapes.compatible(dims[: len(declared)], declared):
                raise ValueError(f"Shape mismatch: expected {shapes.show(declared)}, got {shapes.show(dims)}")
        if declared and declared[0] is not None and (indices >= declared[0]).any():
            raise ValueError(f"Shape mismatch: the index {indices.max()} is not below {declared[0]}")
        if self.count and (earlier := self.total[0][1].shape[1:]) != rows.shape[1:]:
            raise ValueError(f"Shape mismatch: earlier rows have the shape {earlier}, and these {rows.shape[1:]}")
        self.total = [*(self.total or ()), (indices, rows)]

    def _result(self) -> Value:
        indices, rows = map(np.concatenate, zip(*self.total))
        distinct, places, counts = np.unique(indices, return_inverse=True, return_counts=True)
        sums = np.zeros((len(distinct), *rows.shape[1:]), rows.dtype)
        np.add.at(sums, places, rows)
        length = self.dims[0] if self.dims and self.dims[0] is not None else -1
        # A row is averaged over the gradients that have it.
        return distinct, (sums.T / counts).T if self.averages else sums, [length, *rows.shape[1:]]


class _NewAccumulator(QueueOp):
    signature = "-> handle: resource"
    attrs = """dtype: type; shape: shape; container: string = ''; shared_name: string = '';
        reduction_type: string = 'MEAN'"""

    def __init__(self, type: str, kind: type[_Accumulator]) -> None:
        self.type, self.kind = type, kind

    def shape(self, op: Operation) -> Dims:
        if op.attrs["reduction_type"] not in ("MEAN", "SUM"):
            raise ValueError(f"reduction_type must be 'MEAN' or 'SUM', not {op.attrs['reduction_type']!r}")
        return ()

    def run(self, context: Context, op: Operation) -> _Accumulator:
        key = op.type, op.attrs["container"], op.attrs["shared_name"] or op
        return context.resource(key, lambda: self.kind(op))


register(_NewAccumulator("ResourceConditionalAccumulator", _Dense))
register(_NewAccumulator("ResourceSparseConditionalAccumulator", _Sparse))


@register
class ResourceAccumulatorApplyGradient(QueueOp):
    signature = "handle: resource, local_step: int64, gradient: dtype ->"
    attrs = "dtype: type"

    @override
    def ready(self, op: Operation, *inputs: Value) -> bool:
        """It never waits. Saying so tells the engine that it may pass a waiting take of the same run."""
        return True

    def kernel(self, op: Operation, accumulator: _Accumulator, local_step: Value, *gradient: Value) -> None:
        accumulator.apply(local_step.item(), gradient)


@register
class ResourceSparseAccumulatorApplyGradient(ResourceAccumulatorApplyGradient):
    signature = "handle: resource, local_step: int64, indices: int64, values: dtype, shape: int64 ->"
    attrs = "dtype: type; has_known_shape: bool"

    def kernel(self, op: Operation, accumulator: _Accumulator, local_step: Value, *gradient: Value) -> None:
        accumulator.apply(local_step.item(), gradient if op.attrs["has_known_shape"] else gradient[:2])


@register
class ResourceAccumulatorTakeGradient(QueueOp):
    signature = "handle: resource, num_required: int32 -> average: dtype"
    attrs = "dtype: type"
    blocks = True

    def shape(self, op: Operation) -> Dims:
        return None

    def ready(self, op: Operation, accumulator: _Accumulator, required: Value) -> bool:
        return bool(np.all(accumulator.count >= required))

    def run(self, context: Context, op: Operation, accumulator: _Accumulator, required: Value) -> Value:
        return accumulator.take(context, required.item())


@register
class ResourceSparseAccumulatorTakeGradient(ResourceAccumulatorTakeGradient):
    signature = "handle: resource, num_required: int32 -> indices: int64, values: dtype, shape: int64"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(None,), None, (None,)]


@register
class ResourceAccumulatorNumAccumulated(QueueOp):
    signature = "handle: resource -> num_accumulated: int32"

    def kernel(self, op: Operation, accumulator: _Accumulator) -> Value:
        return accumulator.count


@register
class ResourceAccumulatorSetGlobalStep(QueueOp):
    signature = "handle: resource, new_global_step: int64 ->"

    def kernel(self, op: Operation, accumulator: _Accumulator, step: Value) -> None:
        with accumulator.changed:
            accumulator.step = step.item()
