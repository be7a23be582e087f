"""Poisson draws, on the same streams and by the same two methods as `RandomPoissonV2.draw`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from eddyflow.compiler.backends.cpu.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, constant
from eddyflow.compiler.ir.values import F32, F64, I64, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import result_dtype, shape_from
from eddyflow.compiler.lower.rules.elementwise import is_finite
from eddyflow.compiler.lower.rules.loops import flat, repeat_while
from eddyflow.compiler.lower.rules.random import WORDS_PER_BATCH, advanced, skipped, uniform
from eddyflow.graph import Operation
from eddyflow.ops.sampling.philox import BLOCKS_PER_OUTPUT, words_each

_Draw = Callable[[int], Value]  # The first, second, ... of a trial's uniform numbers.
_Trial = Callable[[_Draw, Value, Value], tuple[Value, Value, Value]]


def _until_accepted(state: Value, draws: int, trial: _Trial, result: Value, other: Value) -> Value:
    """`accepted, result, other = trial(draw, result, other)`, with `draws` new numbers each time."""
    per_block, per_batch = (words // words_each(other.dtype) for words in (4, WORDS_PER_BATCH))

    def batch(_accepted: Value, result: Value, other: Value, position: Value) -> list[Value]:
        numbers = views.stored(uniform(skipped(state, position), per_batch, other.dtype))

        def attempt(_accepted: Value, result: Value, other: Value, used: Value) -> list[Value]:
            def draw(number: int) -> Value:  # A block is used from its end.
                return views.row(numbers, maps.apply("xor", used + number, per_block - 1))

            return [*trial(draw, result, other), used + draws]

        ends = repeat_while(
            lambda accepted, _, __, used: ~accepted & (used < per_batch), attempt, no, result, other, zero
        )
        return [*ends[:3], position + WORDS_PER_BATCH // 4]

    no, zero = constant(False), constant(0, I64)
    return repeat_while(lambda accepted, *_: ~accepted, batch, no, result, other, zero)[1]


def _by_products(state: Value, rate: Value) -> Value:
    """How many uniform factors keep a product above exp(-rate)."""
    least = maps.apply("exp", -rate)

    def trial(draw: _Draw, count: Value, product: Value) -> tuple[Value, Value, Value]:
        product = product * draw(0)
        return ~(product > least), count + maps.cast(product > least, rate.dtype), product

    return _until_accepted(state, 1, trial, constant(0, rate.dtype), constant(1, rate.dtype))


def _by_rejection(state: Value, rate: Value) -> Value:
    b = 0.931 + 2.53 * maps.apply("sqrt", rate)
    a = 0.02483 * b - 0.059

    def trial(draw: _Draw, _candidate: Value, unused: Value) -> tuple[Value, Value, Value]:
        u, v = draw(0) - 0.5, draw(1)
        margin = 0.5 - maps.apply("abs", u)
        k = maps.apply("floor", (2 * a / margin + b) * u + rate + 0.43)

        def passes_exact_test() -> Value:
            bound = maps.apply("log", v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
            wide_k, wide_rate = maps.cast(k, F64), maps.cast(rate, F64)
            log_factorial = maps.apply("lgamma", maps.cast(maps.maximum(k, 0) + 1, F64))
            is_possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
            return is_possible & (
                maps.cast(bound, F64) <= wide_k * maps.apply("log", wide_rate) - wide_rate - log_factorial
            )

        is_certain = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return flow.when(~is_certain, passes_exact_test, constant(True)), k, unused

    return _until_accepted(state, 2, trial, rate, rate)


@rule("RandomPoisson RandomPoissonV2")
def _poisson(op: Operation, state: Value, dims: Value, rates: Value) -> list[Value]:
    shape, dtype = shape_from(dims), result_dtype(op)
    parameters = flat(maps.cast(rates, np.promote_types(rates.dtype, F32)))
    each, count = as_index(views.count_of(shape)), parameters.shape[0]

    def draw(lane: Value, result: Value) -> list[Value]:
        rate, own = views.row(parameters, lane // each), skipped(state, lane * BLOCKS_PER_OUTPUT)

        def drawn() -> Value:
            return flow.choose(rate < 10, lambda: _by_products(own, rate), lambda: _by_rejection(own, rate))

        return [arrays.update_row(result, lane, maps.cast(flow.when(is_finite(rate), drawn, rate), dtype))]

    total = as_size(each * count)
    (result,) = flow.repeat(total, draw, arrays.empty(dtype, (total,)))
    by_parameter = views.stored(result, (count, each))
    return [advanced(state, total), views.reshape(views.swapped(by_parameter), (*shape, *rates.shape))]
