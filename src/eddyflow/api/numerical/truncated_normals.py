"""Normal draws between any two bounds."""

from __future__ import annotations

import numpy as np

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.numerical.random import random_uniform
from eddyflow.api.numerical.special import ndtr, ndtri
from eddyflow.graph import DType, Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw


def parameterized_truncated_normal(
    shape: TensorInput,
    means: TensorInput = 0.0,
    stddevs: TensorInput = 1.0,
    minvals: TensorInput = -2.0,
    maxvals: TensorInput = 2.0,
    dtype: DType = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal draws between two bounds. Each parameter is a scalar, or has an entry for each row of the result.

    They come from inverting the distribution function, so a seed gives other draws than TensorFlow's rejection sampler.
    """
    with name_scope(name, "parameterized_truncated_normal", [shape, means, stddevs, minvals, maxvals]):
        sizes = cast(convert(shape), dtypes.int32)
        mean, stddev, least, most = (
            raw.Reshape(cast(convert(value, dtype), dtypes.float64), [-1, 1])
            for value in (means, stddevs, minvals, maxvals)
        )
        # The distribution function is precise only in the lower tail, so an interval in the upper one is mirrored.
        scale = raw.SelectV2(least > mean, -stddev, stddev)
        first, last = ndtr((least - mean) / scale), ndtr((most - mean) / scale)
        fraction = random_uniform([sizes[0], raw.Prod(sizes[1:], 0)], dtype=dtypes.float64, seed=seed)
        share = raw.Maximum(first + fraction * (last - first), np.finfo(np.float64).tiny)
        draws = raw.Minimum(raw.Maximum(mean + scale * ndtri(share), least), most)
        return raw.StopGradient(raw.Reshape(cast(draws, dtype), sizes))
