"""TensorFlow 2's stateless random ops, which take the generator's key and counter in place of a seed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes, static_dims
from eddyflow.ops.build import constant, raw
from eddyflow.ops.expansions import Attrs, expansion
from eddyflow.ops.sampling import philox, random

_PHILOX, _ANY_ALGORITHM = 1, 3


@register
class StatelessRandomGetKeyCounter(Op):
    signature = "seed: Tseed -> key: uint64, counter: uint64"
    attrs = "Tseed: index = int64"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        shapes.merge(op.inputs[0].dims, (2,))
        return (1,), (2,)

    def kernel(self, op: Operation, seed: Value) -> Value:
        shapes.merge(seed.shape, (2,))
        key, high, low = philox.mixed_state(*seed.tolist())
        return [key], [low, high]


@expansion("StatelessRandomGetAlg", "-> alg: int32")
def _algorithm(_: Attrs) -> Tensor:
    return constant(_PHILOX)


@expansion(
    "StatelessRandomGetKeyCounterAlg", "seed: Tseed -> key: uint64, counter: uint64, alg: int32", "Tseed: index = int64"
)
def _key_counter_and_algorithm(_: Attrs, seed: Tensor) -> Sequence[Tensor]:
    return *raw.StatelessRandomGetKeyCounter(seed), constant(_PHILOX)


class Keyed(Op):
    differentiable = False

    def __init__(self, type: str, sampler: random.Random, types: str = "floating = float32", bounds: str = "") -> None:
        self.type, self.sampler, self.attrs = type, sampler, f"dtype: {types}; Tshape: index = int32"
        self.signature = f"shape: Tshape, key: uint64, counter: uint64, alg: int32{bounds} -> output: dtype"

    def shape(self, op: Operation) -> Dims:
        return static_dims(op.inputs[0])

    def kernel(
        self, op: Operation, shape: Value, key: Value, counter: Value, algorithm: Value, *bounds: Value
    ) -> Value:
        if algorithm.item() not in (_PHILOX, _ANY_ALGORITHM):
            raise NotImplementedError(f"Only the Philox generator is supported, not the algorithm {algorithm}")
        state = np.array([key.item(), counter[1], counter[0]], np.uint64)
        return self.sampler.sample(state, op.outputs[0].dtype.numpy, shape, *bounds)


class _AllBits(random.Blockwise):
    def groups(self, state: Value, dtype: np.dtype, count: int) -> Value:
        bits = philox.words(state, 4 * count)
        return (philox.joined(bits) if dtype.itemsize == 8 else bits).astype(dtype)


register(Keyed("StatelessRandomUniformV2", random.RandomUniform()))
register(Keyed("StatelessRandomNormalV2", random.RandomStandardNormal()))
register(Keyed("StatelessTruncatedNormalV2", random.TruncatedNormal()))
register(Keyed("StatelessRandomUniformIntV2", random.RandomUniformInt(), "index", ", minval: dtype, maxval: dtype"))
register(Keyed("StatelessRandomUniformFullIntV2", _AllBits(), "integer = uint64"))
register(
    random.Stateless("StatelessRandomUniformFullInt", _AllBits(), attrs="dtype: integer = uint64; T: index = int32")
)
