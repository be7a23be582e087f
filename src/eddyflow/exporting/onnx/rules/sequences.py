"""Whole recurrent layers, beam back-tracing, and CTC."""

from __future__ import annotations

import math

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import I32, I64, Array, Size, as_size, cast, emit
from eddyflow.exporting.onnx.control import LoopBuilder, repeat
from eddyflow.exporting.onnx.graph import Unexportable, inside
from eddyflow.exporting.onnx.rules.gathering import count_of_ids, reduce_segments
from eddyflow.exporting.onnx.rules.reductions import log_add_exp
from eddyflow.exporting.onnx.rules.registry import plain_rule, rule
from eddyflow.graph import Operation
from eddyflow.ops.nn.recurrent_blocks import LSTMBlockCell


@rule("BlockLSTM")
def _block_lstm(op: Operation, count: Array, x: Array, memory: Array, output: Array, *weights: Array) -> list[Array]:
    loop = LoopBuilder()
    state = [loop.carry(start, start.dims) for start in (memory, output)]
    with inside(loop.body):
        found = LSTMBlockCell().formula(xp, op, x[loop.index], *state, *weights)
        loop.set_next(state[0], found[1])
        loop.set_next(state[1], found[-1])
    for value in found:
        loop.scan(value)
    results, steps = loop.finish(as_size(count)), as_size(count)
    stacks = [results.stacked(value).reshape([steps, *memory.shape]) for value in found]
    return [xp.pad(stack, [(0, x.size_at(0) - steps), (0, 0), (0, 0)]) for stack in stacks]


@plain_rule("GatherTree")
def _gather_tree(ids: Array, parents: Array, lengths: Array, end: Array) -> Array:
    steps, batch, width = ids.shape

    def step(done: Size, result: Array, beams: Array) -> list[Array]:
        time = steps - 1 - done
        is_live = (lengths > time)[:, None]
        row = xp.where(is_live, xp.take_along_axis(ids[time], beams, 1), end)
        return [xp.scatter(result, time, row), xp.where(is_live, xp.take_along_axis(parents[time], beams, 1), beams)]

    result, _ = repeat(steps, step, ids, xp.broadcast_to(xp.arange(width, ids.dtype), [batch, width]))
    return xp.where(xp.cumsum(cast(result == end, I32), 0) > 0, end, result)


def _shifted(x: Array, distance: int, filler: float) -> Array:
    """Each row moved to the right."""
    return xp.pad(x, [(0, 0), (distance, 0)], filler)[:, :-distance]


@rule("CTCGreedyDecoder")
def _greedy(op: Operation, logits: Array, lengths: Array) -> list[Array]:
    steps, batch, classes = logits.shape
    path, is_live = xp.transpose(xp.argmax(logits, 2)), xp.arange(steps) < lengths[:, None]
    kept = is_live & (path != classes - 1)
    if op.attrs["merge_repeated"]:
        kept = kept & (path != _shifted(path, 1, -1))
    places = xp.nonzero(kept)
    columns = xp.gather_nd(xp.cumsum(cast(kept, I64), 1, exclusive=True), places)
    score = -xp.sum(xp.where(is_live, xp.transpose(xp.max(logits, 2)), 0), 1, keepdims=True)
    return [
        xp.stack([places[:, 0], columns], 1),
        xp.gather_nd(path, places),
        xp.stack([batch, count_of_ids(columns)]),
        score,
    ]


def _labels_between_blanks(
    op: Operation, indices: Array, values: Array, batch: Size, blank: Size
) -> tuple[Array, Array]:
    """Each row's labels with a blank before, between and after them, and the number of its labels."""
    rows, kept = indices[:, 0], values < blank
    if op.attrs["preprocess_collapse_repeated"]:
        kept = kept & ((values != _shifted(values[None], 1, -1)[0]) | (rows != _shifted(rows[None], 1, -1)[0]))
    rows, values = xp.compress(kept, rows), cast(xp.compress(kept, values), I64)
    counts = reduce_segments("add", xp.ones_like(rows), rows, batch)
    columns = xp.arange(rows.size) - xp.take(xp.cumsum(counts, 0, exclusive=True), rows, 0)
    blanks = xp.full([batch, 2 * count_of_ids(columns) + 1], blank, I64)
    return xp.scatter_nd(blanks, xp.stack([rows, 2 * columns + 1], 1), values), counts


@rule("CTCLoss")
def _ctc_loss(
    op: Operation, logits: Array, indices: Array, values: Array, lengths: Array
) -> list[Array | Unexportable]:
    """The forward recursion of Graves and others (2006), in logarithms."""
    steps, batch, classes = logits.shape
    scores, blank = emit("LogSoftmax", [logits], logits.dtype, logits.dims, axis=-1), classes - 1
    labels, counts = _labels_between_blanks(op, indices, values, batch, blank)
    places, may_stay, may_skip = xp.arange(labels.size_at(1)), labels == blank, labels != blank
    if op.attrs["ctc_merge_repeated"]:
        may_stay, may_skip = xp.asarray(True), may_skip & (labels != _shifted(labels, 2, -1))

    def step(time: Size, paths: Array) -> list[Array]:
        reached = log_add_exp(xp.where(may_stay, paths, -math.inf), _shifted(paths, 1, -math.inf))
        reached = log_add_exp(reached, xp.where(may_skip, _shifted(paths, 2, -math.inf), -math.inf))
        return [xp.where((lengths > time)[:, None], reached + xp.take_along_axis(scores[time], labels, 1), paths)]

    start = xp.where(places == 0, xp.zeros(labels.shape, logits.dtype), -math.inf)
    (paths,) = repeat(steps, step, start)
    ends = [xp.take_along_axis(each, 2 * counts[:, None], 1)[:, 0] for each in (paths, _shifted(paths, 1, -math.inf))]
    loss = xp.where(lengths >= xp.maximum(counts, 1), -log_add_exp(*ends), 0)
    return [loss, Unexportable("only its loss is exported, and not its gradient")]
