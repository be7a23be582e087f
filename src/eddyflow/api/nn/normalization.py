"""Moments and normalization."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import squeeze, stack
from eddyflow.api.framework.wrapping import either
from eddyflow.api.numerical.math import square
from eddyflow.api.numerical.reductions import reduce_mean, reduce_prod, reduce_sum
from eddyflow.graph import DType, Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like

_SMALLEST_EPSILON = 1.001e-5  # TensorFlow raises a fused op's epsilon to what cuDNN accepts.


def _widened(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype.base_dtype is dtypes.float16 else x


def _finished(pair: tuple[Tensor, Tensor], axes: Any, keep: bool, dtype: DType) -> tuple[Tensor, Tensor]:
    mean, variance = (cast(x if keep else squeeze(x, axes), dtype) for x in pair)
    return mean, variance


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of `x` over `axes`."""
    del shift  # TensorFlow ignores it too.
    keep = either("keepdims", keepdims, "keep_dims", keep_dims, False)
    with name_scope(name, "moments", [x, axes]):
        x = convert(x, name="x")
        wide = _widened(x)
        mean = reduce_mean(wide, axes, keepdims=True, name="mean")
        variance = reduce_mean(
            raw.SquaredDifference(wide, raw.StopGradient(mean)), axes, keepdims=True, name="variance"
        )
        return _finished((mean, variance), axes, keep, x.dtype)


def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of `x` over `axes`, with each element counted by its weight."""
    keep = either("keepdims", keepdims, "keep_dims", keep_dims, False)
    with name_scope(name, "weighted_moments", [x, frequency_weights, axes]):
        x = convert(x, name="x")
        wide = _widened(x)
        weights = cast(frequency_weights, wide.dtype) + zeros_like(wide)
        shares = weights / reduce_sum(weights, axes, keepdims=True)
        mean = reduce_sum(shares * wide, axes, keepdims=True)
        variance = reduce_sum(shares * raw.SquaredDifference(wide, mean), axes, keepdims=True)
        return _finished((mean, variance), axes, keep, x.dtype)


def sufficient_statistics(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """The count, the sum and the sum of squares of `x - shift` over `axes`, and the shift."""
    keep, axes = either("keepdims", keepdims, "keep_dims", keep_dims, False), sorted(set(axes))
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x = convert(x, name="x")
        counts = cast(reduce_prod(stack([shape_of(x)[axis] for axis in axes])), x.dtype, "count")
        if shift is not None:
            shift = convert(shift, x.dtype, "shift")
            x = x - shift
        return (
            counts,
            reduce_sum(x, axes, keepdims=keep, name="mean_ss"),
            reduce_sum(square(x), axes, keepdims=keep, name="var_ss"),
            shift,
        )


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance from the results of `sufficient_statistics`."""
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        share = raw.Reciprocal(counts, name="divisor")
        mean = share * mean_ss
        return mean if shift is None else mean + shift, share * variance_ss - square(mean)


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """`scale * (x - mean) / sqrt(variance + variance_epsilon) + offset`."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert(x, name="x")
        gain = raw.Rsqrt(convert(variance, preferred_dtype=x.dtype) + variance_epsilon)
        if scale is not None:
            gain = gain * scale
        return x * cast(gain, x.dtype) + cast(-gain * mean if offset is None else offset - gain * mean, x.dtype)


def batch_norm_with_global_normalization(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: Any = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Tensor:
    """`batch_normalization` with its older arguments, where scaling by `gamma` is optional."""
    return batch_normalization(
        either("input", input, "t", t),
        either("mean", mean, "m", m),
        either("variance", variance, "v", v),
        beta,
        gamma if scale_after_normalization else None,
        variance_epsilon,
        name,
    )


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Images normalized by channel, with the batch's mean and variance while training: `(y, mean, variance)`."""
    if is_training and (mean is not None or variance is not None):
        raise ValueError("Training computes `mean` and `variance` from the batch, so leave them out.")
    y, batch_mean, batch_variance, *_ = raw.FusedBatchNormV3(
        x,
        scale,
        offset,
        [] if mean is None else mean,
        [] if variance is None else variance,
        epsilon=max(epsilon, _SMALLEST_EPSILON),
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return y, batch_mean, batch_variance


def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, name: str | None = None
) -> Tensor:
    """Divide by `(bias + alpha * s) ** beta`, where `s` sums the squares of neighbouring channels."""
    return raw.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)
