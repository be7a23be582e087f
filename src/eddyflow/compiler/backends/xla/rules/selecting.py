"""Ops that pick out some elements. The shared rules go through them one by one, and these sort or count instead."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.nodes import Call, call
from eddyflow.compiler.backends.xla.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, assume
from eddyflow.compiler.ir.nodes import View
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import BOOL, I64, MAX_SIZE, Size, Value
from eddyflow.compiler.lower import flow, formulas
from eddyflow.compiler.lower.registry import result_dtype
from eddyflow.compiler.lower.rules.gathering import scatter_rows, take
from eddyflow.compiler.lower.rules.loops import flat, tally
from eddyflow.compiler.lower.rules.shaping import stack
from eddyflow.graph import Operation
from eddyflow.ops.nn.optimizers import SPARSE_TYPES


def _first(x: Value, count: Value) -> Value:
    """The start of a vector."""
    length = as_index(x.shape[0])  # The minimum changes nothing, but tells how much room the result needs.
    return views.part(x, 0, 0, as_size(assume(maps.minimum(count, length), 0, min(length.hi, MAX_SIZE))))


def _true_places(flags: Value) -> Value:
    def places(padded: jax.Array, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        every = lax.iota(np.int64, len(padded))
        kept = padded & (every < length)
        targets = jnp.where(kept, jnp.cumsum(kept, dtype=np.int64) - 1, len(padded))
        return jnp.zeros_like(every).at[targets].set(every, mode="drop"), kept.sum()

    if flags.shape[0] == 0:
        raise NotNative("it is empty")
    return _first(*call(places, [flags, as_index(flags.shape[0])], (I64, flags.shape), (I64, ())))


@rule("Where")
def _where(op: Operation, condition: Value) -> Value:
    del op  # It has no attributes.
    if not condition.shape:
        raise NotNative("a scalar condition")
    rest, columns = _true_places(flat(maps.cast(condition, BOOL))), []
    for size in reversed(condition.shape[1:]):
        columns.append(rest % size)
        rest = rest // size
    return stack([rest, *reversed(columns)], 1)


@rule("DynamicPartition")
def _partition(op: Operation, data: Value, partitions: Value) -> list[Value]:
    count, rest = op.attrs["num_partitions"], data.shape[partitions.rank :]
    rows = views.reshape(maps.same_shape(data, (*partitions.shape, *rest)), (views.count_of(partitions.shape), *rest))
    labels = flat(arrays.checked_indices(partitions, count))
    return [take(rows, _true_places(maps.equal(labels, label))) for label in range(count)]


def _grouped(x: jax.Array, length: jax.Array) -> tuple[jax.Array, ...]:
    """The distinct values in the order that they first come, and their count.

    Then for each element, the number of its value, and how many times that value came before.
    """
    every = lax.iota(np.int32, len(x))
    # The sort is stable, so the padding comes after its equals and is never the first of a value that counts.
    ordered, order = lax.sort((x, every), num_keys=1)
    starts = lax.cummax(jnp.where(jnp.append(True, ordered[1:] != ordered[:-1]), every, 0))
    firsts, earlier = (
        jnp.zeros_like(every).at[order].set(y, unique_indices=True) for y in (order[starts], every - starts)
    )
    is_first = (earlier == 0) & (every < length)
    numbers = (jnp.cumsum(is_first, dtype=np.int32) - 1)[firsts]
    values = jnp.zeros_like(x).at[jnp.where(is_first, numbers, len(x))].set(x, mode="drop")
    return values, is_first.sum(), numbers, earlier


def _distinct(x: Value) -> tuple[Value, Value, Value]:
    if x.rank != 1 or x.shape[0] == 0 or x.dtype.kind not in "iuf":
        raise NotNative("it is empty, or not a vector of real numbers")
    types = (x.dtype, x.shape), (I64, ()), (I64, x.shape), (I64, x.shape)
    values, count, numbers, earlier = call(_grouped, [x, as_index(x.shape[0])], *types)
    return _first(values, count), numbers, earlier


def _is_distinct(x: Value) -> bool:
    """Whether `x` is what `_distinct` gave."""
    if not isinstance(x.node, View) or x.node.terms != (((0, 1),),) or x.node.starts[0].shape:
        return False
    source = x.node.base.node
    return isinstance(source, Call) and source.function is _grouped and x.node.base is source.out


@rule("Unique UniqueWithCounts")
def _unique(op: Operation, x: Value) -> list[Value]:
    values, numbers, _ = _distinct(x)
    counts = [tally(numbers, values.shape[0])] if len(op.outputs) > 2 else []
    return [values, *(maps.cast(each, result_dtype(op, 1)) for each in (numbers, *counts))]


@rule(" ".join(SPARSE_TYPES))
def _sparse_apply(op: Operation, *given: Value) -> Sequence[Value]:
    """The rows are taken out and updated all at once, in as many rounds as any of them occurs."""
    inputs, written, at = list(given), op.definition.written, op.definition.grad  # type: ignore[attr-defined]
    indices, shape = inputs.pop(at + 1), inputs[0].shape
    if indices.rank != 1 or not shape:
        raise NotNative("the indices are not a vector")
    variables = [maps.same_shape(x, shape) for x in inputs[:written]]
    grad = maps.same_shape(inputs[at], (indices.shape[0], *shape[1:]))

    def updated(state: Sequence[Value], by: Value) -> list[Value]:
        inputs[:written], inputs[at] = state, by
        return [maps.broadcast_to(x, by.shape) for x in formulas.trace(op, inputs, [grad.dtype] * written)]

    rows = arrays.checked_indices(indices, shape[0])
    if _is_distinct(indices):
        results = updated([take(x, rows) for x in variables], grad)
    else:
        rows, numbers, earlier = _distinct(rows)

        def one_round(number: Value, *state: Value) -> list[Value]:
            places = maps.select(maps.equal(earlier, number), views.iota(numbers.shape[0]), -1)
            picks = scatter_rows(views.fill(as_index(-1), rows.shape), numbers, places, "max")
            takes_part = views.spread(picks >= 0, state[0].shape, [0])
            new = updated(state, take(grad, maps.maximum(picks, 0)))
            return [maps.select(takes_part, *pair) for pair in zip(new, state)]

        most = maps.maximum(arrays.reduce("max", earlier), -1) + 1
        rounds: Size = as_size(assume(most, 0, as_index(indices.shape[0]).hi))
        results = flow.repeat(rounds, one_round, *(take(x, rows) for x in variables))
    return [scatter_rows(x, rows, new, "set") for x, new in zip(variables, results)]


@rule("LowerBound UpperBound")
def _bound(op: Operation, rows: Value, values: Value) -> Sequence[Value]:
    if rows.rank != 2 or values.rank != 2 or not isinstance(rows.shape[1], int) or rows.shape[0] != values.shape[0]:
        raise NotNative("the length of the rows is not fixed")
    search = partial(jnp.searchsorted, side="left" if op.type == "LowerBound" else "right")
    return call(jax.vmap(search), [rows, values], (result_dtype(op), values.shape))
