"""Random ops, on the same Philox streams as `ops/sampling/philox.py`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, pure
from eddyflow.compiler.ir.nodes import RandomBits
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import F32, F64, I64, U32, U64, Size, Value, estimated_count
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import RULES, checked_size, result_dtype, rule, scalar, shape_from
from eddyflow.compiler.lower.rules.elementwise import is_finite, is_nan
from eddyflow.compiler.lower.rules.gathering import take
from eddyflow.compiler.lower.rules.loops import flat, repeat_while
from eddyflow.compiler.lower.rules.reductions import accumulate
from eddyflow.compiler.lower.rules.shaping import expand, stack
from eddyflow.compiler.lower.rules.sorting import search
from eddyflow.graph import Operation
from eddyflow.ops.sampling.philox import BLOCKS_PER_OUTPUT, MIXING_KEY, words_each

WORDS_PER_BATCH = 32  # RandomBits makes this many at a time.
_MAX_COUNTED_CLASSES = 100  # With more, a draw is found by bisection.


def _words(state: Value, count: Size) -> Value:
    batches = as_index(count + (WORDS_PER_BATCH - 1)) // WORDS_PER_BATCH
    seed, seed2, offset = views.items(state)
    words = pure(RandomBits(seed, seed2, offset, batches), U32, (batches * WORDS_PER_BATCH,))
    return views.part(words, 0, 0, count)


def _alternate(x: Value, count: Size) -> tuple[Value, Value]:
    return views.part(x, 0, 0, count, 2), views.part(x, 0, 1, count, 2)


def skipped(state: Value, blocks: Size) -> Value:
    seed, seed2, offset = views.items(state)
    return views.pack([seed, seed2, offset + maps.cast(as_index(blocks), U64)], U64)


def advanced(state: Value, outputs: Size) -> Value:
    return skipped(state, outputs * BLOCKS_PER_OUTPUT)


def uniform(state: Value, count: Size, dtype: np.dtype) -> Value:
    """Random mantissas under the exponent of 1, less 1."""
    if dtype == F32:
        return maps.apply("bitcast", (_words(state, count) & 0x7FFFFF) | 0x3F800000, dtype=F32) - 1
    high, low = (maps.cast(half, U64) for half in _alternate(_words(state, 2 * count), count))
    return maps.apply("bitcast", maps.apply("shl", high & 0xFFFFF, 32) | low | 1023 << 52, dtype=F64) - 1


@rule("RandomUniform")
def _random_uniform(op: Operation, state: Value, dims: Value) -> Any:
    shape = shape_from(dims)
    count = views.count_of(shape)
    return advanced(state, count), views.reshape(uniform(state, count, result_dtype(op)), shape)


@rule("RandomUniformInt")
def _random_integers(op: Operation, state: Value, dims: Value, low: Value, high: Value) -> Any:
    shape = shape_from(dims)
    count = views.count_of(shape)
    check(
        (scalar(low) < scalar(high)) | maps.equal(count, 0),
        "Need minval < maxval, got {} >= {}",
        maps.cast(low, I64),
        maps.cast(high, I64),
    )
    if low.dtype == I64:
        first, second = (maps.cast(half, U64) for half in _alternate(_words(state, 2 * count), count))
        bits = first | maps.apply("shl", second, 32)
    else:
        bits = _words(state, count)
    offsets = maps.apply("rem", bits, maps.cast(high - low, bits.dtype))
    return advanced(state, count), views.reshape(maps.cast(offsets, low.dtype) + low, shape)


def _normal(state: Value, count: Size, dtype: np.dtype) -> Value:
    """Box and Muller's transform."""
    pairs = as_size(as_index(count + 1) // 2)
    first, second = _alternate(uniform(state, as_size(2 * pairs), dtype), pairs)
    radius = maps.apply("sqrt", -2 * maps.apply("log", maps.maximum(first, 1e-7)))
    angle = maps.cast(maps.cast(second, F64) * (2 * math.pi), dtype)
    both = stack([radius * maps.apply("sin", angle), radius * maps.apply("cos", angle)], 1)
    return views.part(views.reshape(both, (2 * pairs,)), 0, 0, count)


@rule("RandomStandardNormal")
def _random_normal(op: Operation, state: Value, dims: Value) -> Any:
    shape = shape_from(dims)
    count = views.count_of(shape)
    return advanced(state, count), views.reshape(_normal(state, count, result_dtype(op)), shape)


@rule("TruncatedNormal")
def _truncated_normal(op: Operation, state: Value, dims: Value) -> Any:
    """Each group of outputs takes the first values within two deviations from a lane of its own."""
    shape, dtype = shape_from(dims), result_dtype(op)
    count, width = views.count_of(shape), 4 // words_each(dtype)
    groups, tried = as_size(as_index(count + (width - 1)) // width), 16

    def fill_group(group: Value, result: Value) -> Any:
        def draw(result: Value, filled: Value, position: Value) -> Any:
            values = views.stored(_normal(skipped(state, position), tried, dtype))

            def keep(i: Value, result: Value, filled: Value) -> Any:
                value = views.row(values, i)
                fits = (maps.apply("abs", value) < 2) & (filled < end)
                return arrays.update_row(result, filled, value), filled + maps.cast(fits, I64)

            return *flow.repeat(tried, keep, result, filled), position + tried // width

        end = (group + 1) * width
        return repeat_while(
            lambda result, filled, position: filled < end,
            draw,
            result,
            group * width,
            group * (width * BLOCKS_PER_OUTPUT // 4),
        )[:1]

    (result,) = flow.repeat(groups, fill_group, arrays.empty(dtype, (groups * width + 1,)))
    return advanced(state, count), views.reshape(views.part(result, 0, 0, count), shape)


class _Lane:
    """As a lane of `philox.Lanes`: normal and uniform numbers come two to a block, and the second is used first."""

    def __init__(self, state: Value, position: Value, *held: Value) -> None:
        self.state, self.position, self.held = state, position, list(held)

    @property
    def values(self) -> list[Value]:
        return [self.position, *self.held]

    def draw(self, convert: Callable[..., Value], wanted: Any = True) -> Value:
        """`held` has the number left over from the last block of each kind, or NaN."""
        kind = 1 if convert is uniform else 0
        left, pair = self.held[kind], views.items(convert(skipped(self.state, self.position), 2, F64))
        is_empty = is_nan(left)
        self.position = self.position + maps.cast(is_empty & wanted, I64)
        self.held[kind] = maps.select(wanted, maps.select(is_empty, pair[0], math.nan), left)
        return maps.select(is_empty, pair[1], left)


def _gamma(state: Value, alpha: Value, position: Value) -> Value:
    """Marsaglia and Tsang's method, as in `RandomGamma.draw`."""
    offset, nothing = alpha + maps.select(alpha < 1, constant(2 / 3), -1 / 3), constant(math.nan)
    log = partial(maps.apply, "log")

    def attempt(result: Value, *values: Value) -> Any:
        lane = _Lane(state, *values)
        x = lane.draw(_normal)
        v = maps.power(1 + x / (3 * maps.apply("sqrt", offset)), 3)
        accepted = log(lane.draw(uniform, v > 0)) < 0.5 * x * x + offset * (1 - v + log(v))
        return maps.select(accepted & (v > 0), offset * v, nothing), *lane.values

    is_usual = ~maps.equal(alpha, 1) & (offset > 0) & is_finite(alpha)
    result, *values = repeat_while(
        lambda result, *_: is_usual & is_nan(result), attempt, nothing, position, nothing, nothing
    )
    last = _Lane(state, *values).draw(uniform)
    return maps.select(
        maps.equal(alpha, 1), -log(1 - last), maps.select(alpha < 1, result * maps.power(last, 1 / alpha), result)
    )


@rule("RandomGamma")
def _random_gamma(op: Operation, state: Value, dims: Value, alphas: Value) -> Any:
    shape, parameters = shape_from(dims), flat(maps.cast(alphas, F64))
    each, count = as_index(views.count_of(shape)), parameters.shape[0]

    def draw(lane: Value, result: Value) -> Any:
        value = _gamma(state, views.row(parameters, lane // each), lane * BLOCKS_PER_OUTPUT)
        return [arrays.update_row(result, lane % each * count + lane // each, maps.cast(value, alphas.dtype))]

    total = as_size(each * count)
    (result,) = flow.repeat(total, draw, arrays.empty(alphas.dtype, (total,)))
    return advanced(state, total), views.reshape(result, (*shape, *alphas.shape))


@rule("RandomShuffle")
def _shuffle(op: Operation, state: Value, x: Value) -> Any:
    if not x.shape:
        return state, x
    length = x.shape[0]
    swaps = as_size(maps.select(as_index(views.count_of(x.shape)) > 1, maps.maximum(as_index(length) - 1, 0), 0))
    words = _words(state, swaps)

    def swap(i: Value, order: Value) -> Any:
        partner = i + maps.apply("rem", maps.cast(views.row(words, i), I64), length - i)
        own, other = views.row(order, i), views.row(order, partner)
        return [arrays.update_row(arrays.update_row(order, i, other), partner, own)]

    (order,) = flow.repeat(swaps, swap, views.iota(length))
    return skipped(state, (swaps + 3) // 4), take(x, order)


@rule("Multinomial")
def _multinomial(op: Operation, state: Value, logits: Value, samples: Value) -> Any:
    if logits.rank != 2:
        raise InvalidShapes("not a matrix")
    (rows, classes), count = logits.shape, checked_size(maps.to_size(scalar(samples)))
    check((as_index(classes) > 0) | maps.equal(rows * count, 0), "Cannot draw samples from no classes")
    wide = maps.cast(logits, F64)
    finite = is_finite(wide)
    best = arrays.reduce("max", maps.select(finite, wide, -1e308), [1], keep=True)
    totals = accumulate("add", maps.select(finite, maps.apply("exp", wide - best), 0), 1)
    draws = views.reshape(uniform(state, as_size(rows * count), F64), (rows, count))
    targets = draws * arrays.reduce("max", totals, [1], keep=True)
    if estimated_count((classes,)) > _MAX_COUNTED_CLASSES:
        picks = search(totals, targets, "le")
    else:
        picks = arrays.reduce("add", maps.cast(expand(totals, 1) <= expand(targets, 2), I64), [2])
    reserved = rows * ((as_index(count) + constant(3, I64)) // 4 * 4) * 2
    return advanced(state, reserved), maps.cast(picks, result_dtype(op))


@rule("""StatelessRandomUniform StatelessRandomUniformInt StatelessRandomNormal StatelessTruncatedNormal
         StatelessMultinomial""")
def _stateless(op: Operation, *inputs: Value) -> Value:
    """The seeds pass through the generator, and give the state for the stateful form."""
    definition: Any = op.definition
    rest = list(inputs)
    first, second = views.items(maps.cast(maps.same_shape(rest.pop(definition.position), (2,)), U64))
    low, high = _alternate(maps.cast(_words(views.pack([constant(MIXING_KEY, U64), second, first], U64), 4), U64), 2)
    state = views.pack([*views.items(low | maps.apply("shl", high, 32)), constant(0, U64)], U64)
    return RULES[type(definition.sampler).__name__](op, state, *rest)[1]
