"""Random ops. With seeds, they give TensorFlow's numbers: each uses the Philox stream in the same way."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims, static_value
from eddyflow.ops.build import raw, sum_to
from eddyflow.ops.sampling import philox

SEEDS = "seed: int = 0; seed2: int = 0"
_PART = 1 << 16  # Outputs drawn at a time, which bounds the memory that the intermediate results take.


class Random(Op):
    signature = "shape: T -> output: dtype"
    attrs = f"{SEEDS}; dtype: floating; T: index"
    effect = has_state = True
    differentiable = False

    def initial_state(self, op: Operation) -> Value:
        return philox.new_state(op.attrs["seed"], op.attrs["seed2"])

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[0].dims, 1)
        return static_dims(op.inputs[0])

    def kernel(self, op: Operation, state: Value, *inputs: Value) -> Any:
        result = self.sample(state, op.outputs[0].dtype.numpy, *inputs)
        return philox.advanced(state, self.used(result, *inputs)), result

    def sample(self, state: Value, dtype: np.dtype, *inputs: Any, **unused: Any) -> Value:
        raise NotImplementedError

    def used(self, result: Value, *inputs: Value) -> int:
        """How many blocks of the stream a draw sets aside."""
        return result.size * philox.BLOCKS_PER_OUTPUT


def _count(shape: Value) -> int:
    if shape.ndim != 1 or (shape < 0).any():
        raise ValueError(f"The shape must be a vector of non-negative sizes, but is {shape}")
    return math.prod(shape.tolist())


class Blockwise(Random):
    """Each block's worth of outputs is independent of the rest, so a large result is drawn in small parts."""

    def sample(self, state: Value, dtype: np.dtype, shape: Value, *parameters: Value) -> Value:
        result, width = np.empty(_count(shape), dtype), 4 // philox.words_each(dtype)
        for start in range(0, result.size, _PART):
            part = result[start : start + _PART]
            here = philox.advanced(state, start // width * self.stride(width)) if start else state
            part[:] = self.groups(here, dtype, -(-part.size // width), *parameters).ravel()[: part.size]
        return result.reshape(shape)

    def stride(self, width: int) -> int:
        """How many blocks lie between the starts of two groups of `width` outputs."""
        return 1

    def groups(self, state: Value, dtype: np.dtype, count: int, *parameters: Any, **unused: Any) -> Value:
        """The first `count` groups of outputs, each of as many as one block gives."""
        raise NotImplementedError


@register
class RandomUniform(Blockwise):
    def groups(self, state: Value, dtype: np.dtype, count: int) -> Value:
        return philox.uniform(philox.words(state, 4 * count), dtype)


@register
class RandomUniformInt(Blockwise):
    signature = "shape: T, minval: Tout, maxval: Tout -> output: Tout"
    attrs = f"{SEEDS}; Tout: index; T: index"

    def shape(self, op: Operation) -> Dims:
        for bound in op.inputs[-2:]:
            shapes.with_rank(bound.dims, 0)
        return super().shape(op)

    def groups(self, state: Value, dtype: np.dtype, count: int, minval: Value, maxval: Value) -> Value:
        low, high = minval.item(), maxval.item()
        if low >= high:
            raise ValueError(f"Need minval < maxval, got {low} >= {high}")
        bits = philox.words(state, 4 * count)
        bits = philox.joined(bits) if dtype.itemsize == 8 else bits
        return (bits % (high - low)).astype(dtype) + low


@register
class RandomStandardNormal(Blockwise):
    def groups(self, state: Value, dtype: np.dtype, count: int) -> Value:
        return philox.normal(philox.words(state, 4 * count), dtype)


@register
class TruncatedNormal(Blockwise):
    def stride(self, width: int) -> int:
        return width * philox.BLOCKS_PER_OUTPUT // 4

    def groups(self, state: Value, dtype: np.dtype, count: int) -> Value:
        """Each group of outputs takes the first values within two deviations from a lane of its own."""
        width = 4 // philox.words_each(dtype)
        lanes = philox.Lanes(state, count, self.stride(width))
        result, filled, pending = np.empty((count, width), dtype), np.zeros(count, np.intp), np.arange(count)
        while pending.size:
            for values in philox.normal(lanes.next_blocks(pending), np.promote_types(dtype, np.float32)).T:
                kept = (np.abs(values) < 2) & (filled[pending] < width)
                rows = pending[kept]
                result[rows, filled[rows]] = values[kept]
                filled[rows] += 1
            pending = pending[filled[pending] < width]
        return result


@register
class RandomShuffle(Random):
    signature = "value: T -> output: T"
    attrs = SEEDS

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def sample(self, state: Value, dtype: np.dtype, value: Value) -> Value:
        if value.size <= 1:
            return value
        order, places = list(range(len(value))), np.arange(len(value) - 1)
        partners = places + philox.words(state, len(places)) % (len(value) - places)
        for place, partner in enumerate(partners.tolist()):
            order[place], order[partner] = order[partner], order[place]
        return value[order]

    def used(self, result: Value, *inputs: Value) -> int:
        return (len(result) + 2) // 4 if result.size > 1 else 0


@register
class Multinomial(Random):
    signature = "logits: T, num_samples: int32 -> output: output_dtype"
    attrs = f"{SEEDS}; T: real; output_dtype: index = int64"

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[1].dims, 0)
        count = static_value(op.inputs[1])
        return shapes.with_rank(op.inputs[0].dims, 2)[0], None if count is None or count < 0 else int(count)

    def sample(self, state: Value, dtype: np.dtype, logits: Value, num_samples: Value) -> Value:
        """Logits that are not finite have no weight. A row with none gives the number of classes."""
        count = num_samples.item()
        if logits.ndim != 2 or count < 0 or (count and len(logits) and not logits.size):
            raise ValueError(f"Cannot draw {count} samples from logits of shape {logits.shape}")
        finite = np.isfinite(logits)
        masked = np.where(finite, logits.astype(np.float64), -np.inf)
        weights = np.where(finite, np.exp(masked - masked.max(1, keepdims=True, initial=-1e308)), 0)
        draws = philox.uniform(philox.words(state, 2 * len(logits) * count), np.float64).reshape(len(logits), count)
        picks = [totals.searchsorted(row * totals[-1:], "right") for totals, row in zip(weights.cumsum(1), draws)]
        return np.array(picks, dtype).reshape(draws.shape)

    def used(self, result: Value, *inputs: Value) -> int:
        rows, count = result.shape
        return 2 * rows * (-(-count // 4) * 4) * philox.BLOCKS_PER_OUTPUT


class Parameterized(Random):
    """`shape` draws for each element of a parameter, each from a lane of its own."""

    def shape(self, op: Operation) -> Dims:
        outer, inner = super().shape(op), op.inputs[1].dims
        return None if outer is None or inner is None else outer + inner

    def sample(self, state: Value, dtype: np.dtype, shape: Value, parameter: Value) -> Value:
        count = _count(shape)
        values = self.draw(philox.Lanes(state, parameter.size * count), np.repeat(parameter.ravel(), count))
        return values.reshape(parameter.size, count).T.reshape((*shape, *parameter.shape)).astype(dtype)

    def draw(self, lanes: philox.Lanes, parameter: Value) -> Value:
        raise NotImplementedError


@register
class RandomGamma(Parameterized):
    signature = "shape: S, alpha: T -> output: T"
    attrs = f"{SEEDS}; S: index; T: floating"
    differentiable = True

    def draw(self, lanes: philox.Lanes, parameter: Value) -> Value:
        """Marsaglia and Tsang's method. A shape below one is drawn as one more and then scaled down."""
        alpha, result = parameter.astype(np.float64), np.full(len(parameter), np.nan)
        normal, uniform = lanes.source(philox.normal, np.float64), lanes.source(philox.uniform, np.float64)
        result[alpha == 1] = -np.log(1 - uniform(np.flatnonzero(alpha == 1)))
        offset = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
        pending = np.flatnonzero((alpha != 1) & (offset > 0) & np.isfinite(alpha))
        while pending.size:
            x = normal(pending)
            v = (1 + x / (3 * np.sqrt(offset[pending]))) ** 3
            trying, x, v = pending[v > 0], x[v > 0], v[v > 0]
            accepted = np.log(uniform(trying)) < 0.5 * x * x + offset[trying] * (1 - v + np.log(v))
            result[trying[accepted]] = (offset[trying] * v)[accepted]
            pending = pending[np.isnan(result[pending])]
        small = np.flatnonzero(alpha < 1)
        result[small] *= uniform(small) ** (1 / alpha[small])
        return result

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        alpha = op.inputs[1]
        return None, sum_to(grad * raw.RandomGammaGrad(alpha, op.outputs[0]), alpha)


@register
class RandomPoissonV2(Parameterized):
    signature = "shape: S, rate: R -> output: dtype"
    attrs = f"{SEEDS}; S: index; R: real = float64; dtype: real = int64"

    def draw(self, lanes: philox.Lanes, parameter: Value) -> Value:
        rate = parameter.astype(np.promote_types(parameter.dtype, np.float32))
        result, uniform = np.where(np.isfinite(rate), 0, rate), lanes.source(philox.uniform, rate.dtype)
        # For a small rate, count how many uniform factors keep a product above exp(-rate).
        pending, product = np.flatnonzero(rate < 10), np.ones_like(rate)
        while pending.size:
            product[pending] *= uniform(pending)
            pending = pending[product[pending] > np.exp(-rate[pending])]
            result[pending] += 1
        pending = np.flatnonzero((rate >= 10) & np.isfinite(rate))
        while pending.size:
            result[pending], accepted = _poisson_trial(rate[pending], uniform(pending) - 0.5, uniform(pending))
            pending = pending[~accepted]
        return result


def _poisson_trial(rate: Value, u: Value, v: Value) -> tuple[Value, Value]:
    """A candidate and whether it is accepted, by Hörmann's transformed rejection (PTRS, 1993)."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a, margin = 0.02483 * b - 0.059, 0.5 - np.abs(u)
    k = np.floor((2 * a / margin + b) * u + rate + 0.43)
    certain = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
    log_factorial = np.vectorize(math.lgamma, [float])(np.maximum(k, 0) + 1)
    bound = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    return k, certain | (possible & (bound <= k * np.log(rate, dtype=float) - rate - log_factorial))


@register
class RandomPoisson(RandomPoissonV2):
    signature = "shape: S, rate: dtype -> output: dtype"
    attrs = f"{SEEDS}; S: index; dtype: floating"


class Stateless(Op):
    """The same numbers whenever the `seed` input is the same."""

    differentiable = False

    def __init__(
        self,
        type: str,
        sampler: Random,
        signature: str = "shape: T, seed: Tseed -> output: dtype",
        attrs: str = "dtype: floating = float32; T: index = int32",
    ) -> None:
        self.type, self.sampler, self.signature, self.attrs = type, sampler, signature, f"{attrs}; Tseed: index = int64"
        self.position = [arg.name for arg in self.spec.inputs].index("seed")

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.inputs[self.position].dims, (2,))
        return self.sampler.shape(op)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        rest = list(inputs)
        seed = rest.pop(self.position)
        shapes.merge(seed.shape, (2,))
        return self.sampler.sample(philox.mixed_state(*seed.tolist()), op.outputs[0].dtype.numpy, *rest)


register(Stateless("StatelessRandomUniform", RandomUniform()))
register(Stateless("StatelessRandomNormal", RandomStandardNormal()))
register(Stateless("StatelessTruncatedNormal", TruncatedNormal()))
register(
    Stateless(
        "StatelessRandomUniformInt",
        RandomUniformInt(),
        "shape: T, seed: Tseed, minval: dtype, maxval: dtype -> output: dtype",
        "dtype: index; T: index",
    )
)
register(
    Stateless(
        "StatelessMultinomial",
        Multinomial(),
        "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype",
        "T: real; output_dtype: index = int64",
    )
)
