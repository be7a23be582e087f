"""Whole recurrent steps as single ops, which graphs saved from `tf.contrib.rnn`'s block cells hold. Inference only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes

_LSTM_SIGNATURE = (
    "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T -> i: T, cs: T, f: T, o: T, ci: T, co: T, h: T"
)


def _sigmoid(xp: Any, x: Value) -> Value:
    return 1 / (1 + xp.exp(-x))


def _gates(xp: Any, x: Value, h: Value, kernel: Value, bias: Value, count: int) -> list[Value]:
    logits = (xp.matmul(xp.concatenate([x, h], axis=1), kernel) + bias).reshape((h.shape[0], count, h.shape[1]))
    return [xp.squeeze(logits[:, k : k + 1], axis=1) for k in range(count)]


@register
class LSTMBlockCell(Op):
    signature = _LSTM_SIGNATURE
    attrs = "T: floating; forget_bias: float = 1.0; cell_clip: float = 3.0; use_peephole: bool = False"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(shapes.merge(op.inputs[1].dims, op.inputs[2].dims), 2)

    def formula(
        self,
        xp: Any,
        op: Operation,
        x: Value,
        c: Value,
        h: Value,
        kernel: Value,
        to_i: Value,
        to_f: Value,
        to_o: Value,
        bias: Value,
    ) -> Value:
        def gate(logits: Value, peephole: Value, memory: Value) -> Value:
            return _sigmoid(xp, logits + peephole * memory if op.attrs["use_peephole"] else logits)

        i, j, f, o = _gates(xp, x, h, kernel, bias, 4)
        i, j, f = gate(i, to_i, c), xp.tanh(j), gate(f + op.attrs["forget_bias"], to_f, c)
        c, limit = i * j + f * c, op.attrs["cell_clip"]
        c = xp.clip(c, -limit, limit) if limit > 0 else c
        o, squashed = gate(o, to_o, c), xp.tanh(c)
        return i, c, f, o, j, squashed, o * squashed


@register
class BlockLSTM(Op):
    """`LSTMBlockCell` over the first `seq_len_max` steps of `x`. Later steps give zeros."""

    signature = "seq_len_max: int64, " + _LSTM_SIGNATURE
    attrs = LSTMBlockCell.attrs

    def shape(self, op: Operation) -> Dims:
        return (*shapes.with_rank(op.inputs[1].dims, 3)[:2], shapes.with_rank(op.inputs[2].dims, 2)[1])

    def kernel(self, op: Operation, count: Value, x: Value, c: Value, h: Value, *weights: Value) -> Value:
        results, cell = np.zeros((len(op.outputs), len(x), *c.shape), x.dtype), LSTMBlockCell()
        for time in range(int(count)):
            results[:, time] = cell.formula(np, op, x[time], c, h, *weights)
            c, h = results[1, time], results[-1, time]
        return list(results)


@register
class GRUBlockCell(Op):
    signature = "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T -> r: T, u: T, c: T, h: T"
    attrs = "T: floating"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[1].dims, 2)

    def formula(
        self,
        xp: Any,
        op: Operation,
        x: Value,
        h: Value,
        gate_kernel: Value,
        kernel: Value,
        gate_bias: Value,
        bias: Value,
    ) -> Sequence[Value]:
        reset, update = (_sigmoid(xp, logits) for logits in _gates(xp, x, h, gate_kernel, gate_bias, 2))
        candidate = xp.tanh(_gates(xp, x, reset * h, kernel, bias, 1)[0])
        return reset, update, candidate, update * h + (1 - update) * candidate
