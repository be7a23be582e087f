"""Distinct values, partitions and permutations, and the updates that optimizers make to chosen rows."""

from __future__ import annotations

from functools import reduce
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, check, constant
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import I32, I64, MAX_SIZE, U64, Value
from eddyflow.compiler.lower import flow, formulas
from eddyflow.compiler.lower.registry import checked_size, result_dtype, rule, scalar
from eddyflow.compiler.lower.rules.elementwise import is_nan
from eddyflow.compiler.lower.rules.gathering import scatter_rows, take, take_along_last
from eddyflow.compiler.lower.rules.loops import at_most, counting_sort, flat, repeat_while, tally
from eddyflow.compiler.lower.rules.reductions import accumulate
from eddyflow.compiler.lower.rules.shaping import expand
from eddyflow.compiler.lower.rules.sorting import order_keys
from eddyflow.graph import Operation, errors
from eddyflow.ops.nn.optimizers import SPARSE_TYPES

_GOLDEN = 0x9E3779B97F4A7C15  # Multiplying by this spreads any run of numbers evenly over the high bits.


def _hashed(keys: Value, slots: Any) -> Value:
    mixed = maps.cast(keys, U64) * _GOLDEN
    mixed = maps.apply("xor", mixed, maps.apply("shr", mixed, 32)) * _GOLDEN
    return maps.cast(maps.apply("shr", maps.apply("shr", mixed, 32) * maps.cast(as_index(slots), U64), 32), I64)


def distinct(x: Value) -> tuple[Value, Value]:
    """The distinct values of a vector in the order of their first occurrence, and each element's number among them."""
    (length,) = x.shape
    check(as_index(length) <= MAX_SIZE, "{} elements are too many", length, error=errors.ResourceExhaustedError)
    keys = maps.cast(order_keys(x), I64)
    if x.dtype.kind == "f":  # No NaN equals another.
        keys = maps.select(is_nan(x), (2**63 - 1) - views.iota(length), keys)
    keys = views.stored(keys)
    homes = views.stored(_hashed(keys, 2 * length))

    def number(i: Value, table: Value, firsts: Value, numbers: Value, count: Value) -> Any:
        def holder(slot: Value) -> Value:
            """Where the key in this slot first occurred. An empty slot goes to the present key."""
            return maps.minimum(maps.cast(views.row(table, slot), I64), i)

        (slot,) = repeat_while(
            lambda slot: maps.apply("ne", views.row(keys, holder(slot)), views.row(keys, i)),
            lambda slot: [slot + 1],
            views.row(homes, i),
        )
        first = holder(slot)
        numbers = arrays.update_row(numbers, i, count)
        return (
            arrays.update_row(table, slot, maps.cast(first, I32)),
            arrays.update_row(firsts, count, i),
            arrays.update_row(numbers, i, views.row(numbers, first)),
            count + maps.cast(maps.equal(first, i), I64),
        )

    # A search passes fewer than `length` full slots, so with that many to spare it need never wrap round.
    table = views.fill(constant(MAX_SIZE, I32), (3 * length,))
    _, firsts, numbers, count = flow.repeat(
        length, number, table, arrays.empty(I64, (length,)), arrays.empty(I64, (length,)), constant(0, I64)
    )
    return take(x, views.part(firsts, 0, 0, at_most(count, length))), numbers


@rule("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2")
def _unique(op: Operation, x: Value, *axis: Value) -> Any:
    if x.rank != 1 or (axis and axis[0].shape != (0,) and not -1 <= axis[0].lo <= axis[0].hi <= 0):
        raise NotNative("it compares rows")
    values, numbers = distinct(x)
    counts = [tally(numbers, values.shape[0])] * (len(op.outputs) > 2)
    return [values, *(maps.cast(each, result_dtype(op, 1)) for each in (numbers, *counts))]


@rule(" ".join(SPARSE_TYPES))
def _sparse_apply(op: Operation, *given: Value) -> Any:
    """The rows are taken out, updated once for each time that they occur, and put back."""
    definition: Any = op.definition
    inputs, written = list(given), definition.written
    indices, shape = inputs.pop(definition.grad + 1), inputs[0].shape
    (length,), variables = indices.shape, [maps.same_shape(x, shape) for x in inputs[:written]]
    grad = maps.same_shape(inputs[definition.grad], (length, *shape[1:]))
    rows, numbers = distinct(arrays.checked_indices(indices, shape[0]))

    def step(i: Value, *state: Value) -> Any:
        at = views.row(numbers, i)
        inputs[:written], inputs[definition.grad] = [views.row(x, at) for x in state], views.row(grad, i)
        new = [views.stored(x) if x.shape else x for x in formulas.trace(op, inputs, [grad.dtype] * written)]
        return [arrays.update_row(x, at, row) for x, row in zip(state, new)]

    updated = flow.repeat(length, step, *(take(x, rows) for x in variables))
    return [scatter_rows(x, rows, new, "set") for x, new in zip(variables, updated)]


def _as_rows(data: Value, labels: Value) -> Value:
    """`data` with one row for each label."""
    rest = data.shape[labels.rank :]
    return views.reshape(maps.same_shape(data, (*labels.shape, *rest)), (views.count_of(labels.shape), *rest))


@rule("DynamicPartition")
def _partition(op: Operation, data: Value, partitions: Value) -> list[Value]:
    count, rows = op.attrs["num_partitions"], _as_rows(data, partitions)
    labels, length = flat(arrays.checked_indices(partitions, count)), rows.shape[0]
    sizes = tally(labels, count)
    starts = accumulate("add", sizes, 0, exclusive=True)
    (order,) = counting_sort(labels, starts, views.iota(length))
    return [
        take(rows, views.part(order, 0, views.row(starts, k), at_most(views.row(sizes, k), length)))
        for k in range(count)
    ]


@rule("DynamicStitch ParallelDynamicStitch")
def _stitch(op: Operation, *inputs: Value) -> Value:
    indices, data = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    highest = [arrays.reduce("max", x) if x.const is None else constant(x.const.max(initial=-1)) for x in indices]
    count = checked_size(reduce(maps.maximum, [maps.cast(each, I64) for each in highest], constant(-1, I64)) + 1)
    rest = data[0].shape[indices[0].rank :]
    merged = views.zeros(data[0].dtype, (count, *rest))
    for labels, rows in zip(indices, data):
        rows = maps.same_shape(rows, (*labels.shape, *rest))
        merged = scatter_rows(merged, arrays.checked_indices(labels, count), rows, "set")
    return merged


@rule("InvertPermutation")
def _invert_permutation(op: Operation, x: Value) -> Value:
    (length,) = x.shape
    inverse = scatter_rows(
        views.fill(constant(-1, x.dtype), x.shape),
        arrays.checked_indices(x, length),
        maps.cast(views.iota(length), x.dtype),
        "set",
    )
    arrays.require(inverse >= 0, "The input is not a permutation: a number is repeated")
    return inverse


@rule("GatherTree")
def _gather_tree(op: Operation, ids: Value, parents: Value, lengths: Value, end: Value) -> Value:
    (steps, batch, width), end = ids.shape, scalar(end)
    parents, lengths = maps.same_shape(parents, ids.shape), maps.same_shape(maps.cast(lengths, I64), (batch,))

    def step_back(i: Value, result: Value, beams: Value) -> Any:
        time = steps - 1 - i
        live = expand(time < lengths, 1)
        beams = arrays.checked_indices(beams, width, "Saw an invalid parent id: {} is not in [0, {})")
        picked = maps.select(live, take_along_last(views.row(ids, time), beams), end)
        earlier = maps.cast(take_along_last(views.row(parents, time), beams), I64)
        return arrays.update_row(result, time, picked), maps.select(live, earlier, beams)

    result = flow.repeat(steps, step_back, arrays.empty(ids.dtype, ids.shape), views.positions((batch, width), 1))[0]
    return maps.select(accumulate("or", maps.equal(result, end), 0), end, result)
