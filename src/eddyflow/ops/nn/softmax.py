"""Softmax, the cross entropies fused with it, and the L2 loss."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.graph.definition import require
from eddyflow.ops.build import raw, sum_to


def _exponentials(xp: Any, logits: Value) -> tuple[Value, Value, Value]:
    """The logits less their maximum, the exponentials of those, and their sum."""
    empty = isinstance(logits.shape[-1], int) and logits.shape[-1] == 0
    shifted = logits if empty else logits - xp.max(logits, axis=-1, keepdims=True)
    powers = xp.exp(shifted)
    return shifted, powers, xp.sum(powers, axis=-1, keepdims=True)


def _row_sums(x: Tensor) -> Tensor:
    return raw.Sum(x, -1, keep_dims=True)


def _through_softmax(grad: Tensor, softmax: Tensor) -> Tensor:
    return (grad - _row_sums(grad * softmax)) * softmax


@register
class Softmax(Op):
    signature = "logits: T -> softmax: T"
    attrs = "T: floating"

    def shape(self, op: Operation) -> Dims:
        if op.inputs[0].dims == ():
            raise ValueError("Logits must have rank 1 or more")
        return op.inputs[0].dims

    def formula(self, xp: Any, op: Operation, logits: Value) -> Value:
        _, powers, total = _exponentials(xp, logits)
        return powers / total

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [_through_softmax(grad, op.outputs[0])]


@register
class LogSoftmax(Softmax):
    signature = "logits: T -> logsoftmax: T"

    def formula(self, xp: Any, op: Operation, logits: Value) -> Value:
        shifted, _, total = _exponentials(xp, logits)
        return shifted - xp.log(total)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [grad - _row_sums(grad) * raw.Exp(op.outputs[0])]


def _to_logits(op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Any:
    """The gradient of a cross entropy, whose second output is the softmax less the labels."""
    first = None if of_loss is None else raw.ExpandDims(of_loss, -1) * op.outputs[1]
    if of_backprop is None:
        return first
    second = _through_softmax(of_backprop, raw.Softmax(op.inputs[0]))
    return second if first is None else first + second


@register
class SoftmaxCrossEntropyWithLogits(Op):
    signature = "features: T, labels: T -> loss: T, backprop: T"
    attrs = "T: floating"
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = shapes.with_rank(shapes.broadcast(op.inputs[0].dims, op.inputs[1].dims), 2)
        return dims[:1], dims

    def formula(self, xp: Any, op: Operation, logits: Value, labels: Value) -> Value:
        shifted, powers, total = _exponentials(xp, logits)
        return xp.sum(labels * (xp.log(total) - shifted), axis=-1), powers / total - labels

    def gradient(self, op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Any:
        logits, labels = op.inputs
        parts = [] if of_loss is None else [raw.ExpandDims(of_loss, -1) * raw.LogSoftmax(logits)]
        parts += [] if of_backprop is None else [of_backprop]
        return sum_to(_to_logits(op, of_loss, of_backprop), logits), sum_to(-sum(parts[1:], parts[0]), labels)


@register
class SparseSoftmaxCrossEntropyWithLogits(Op):
    signature = "features: T, labels: Tlabels -> loss: T, backprop: T"
    attrs = "T: floating; Tlabels: index = int64"
    takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rows, classes = shapes.with_rank(op.inputs[0].dims, 2)
        rows = shapes.merge_size(rows, shapes.with_rank(op.inputs[1].dims, 1)[0])
        return (rows,), (rows, classes)

    def formula(self, xp: Any, op: Operation, logits: Value, labels: Value) -> Value:
        if (logits.ndim, labels.ndim) != (2, 1):
            raise ValueError("The logits must be a matrix and the labels a vector")
        rows, classes = logits.shape
        if (fits := labels.shape[0] == rows) is not True:
            require(
                xp,
                fits,
                "The logits and the labels differ in batch size: {} and {}",
                rows,
                labels.shape[0],
            )
        require(
            xp,
            (labels >= 0) & (labels < classes),
            "Received a label value of {}, which is outside the valid range of [0, {}). Labels count from 0, "
            "and the logits need one column for each class.",
            labels,
            classes,
        )
        shifted, powers, total = _exponentials(xp, logits)
        hot = labels[:, None] == xp.arange(classes)
        loss = xp.log(total[:, 0]) - xp.take_along_axis(shifted, labels[:, None], 1)[:, 0]
        return loss, powers / total - hot.astype(logits.dtype)

    def gradient(self, op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Any:
        return _to_logits(op, of_loss, of_backprop), None


@register
class L2Loss(Op):
    signature = "t: T -> output: T"
    attrs = "T: floating"

    def shape(self, op: Operation) -> Dims:
        return ()

    def formula(self, xp: Any, op: Operation, t: Value) -> Value:
        return xp.sum(t * t) * 0.5

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [op.inputs[0] * grad]
