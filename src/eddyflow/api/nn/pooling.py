"""Pooling, and grey-scale dilation and erosion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from eddyflow.api.array.arrays import expand_dims, squeeze
from eddyflow.api.framework.wrapping import either, listed
from eddyflow.api.nn.arguments import format_for, in_plane, is_channels_first, per_axis, sizes_of, spatial_count
from eddyflow.api.nn.convolutions import with_space_to_batch
from eddyflow.api.numerical.random import get_seed
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import convert, raw
from eddyflow.ops.build import apply


def pooled(
    kind: str,
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None,
    name: str | None,
    count: int | None = None,
) -> Tensor:
    """`kind` is "Max" or "Avg". There are `count` spatial axes, or as many as the input has."""
    input, first = convert(input, name="input"), is_channels_first(data_format)
    count = count or spatial_count(input.rank, len(data_format) if data_format else None)
    ksize, strides = per_axis(ksize, count, data_format, "ksize"), per_axis(strides, count, data_format, "strides")
    if kind == "Max" and not first and ksize[-1] > 1 and ksize == strides == [1] * (count + 1) + ksize[-1:]:
        *outer, channels = sizes_of(input)
        return raw.Max(raw.Reshape(input, [*outer, channels // ksize[-1], ksize[-1]]), -1, name=name or "MaxPool")
    if count > 1:
        return apply(
            kind + "Pool" + "3D" * (count == 3),
            input,
            ksize=ksize,
            strides=strides,
            padding=padding,
            data_format=format_for(count, first),
            name=name,
        )
    with name_scope(name, kind + "Pool1d", [input]) as scope:
        ksize, strides = (in_plane(entries, first) for entries in (ksize, strides))
        plane = pooled(kind, expand_dims(input, 1 + first), ksize, strides, padding, format_for(2, first), scope, 2)
        return squeeze(plane, [1 + first])


def max_pool1d(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The largest value in each window of a batch of sequences.

    A window that holds NaN gives NaN, which TensorFlow usually skips.
    """
    return pooled("Max", either("input", input, "value", value), ksize, strides, padding, data_format, name, 1)


def avg_pool1d(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window of a batch of sequences. Padding does not count."""
    return pooled("Avg", either("input", input, "value", value), ksize, strides, padding, data_format, name, 1)


def max_pool(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The largest value in each window of a batch of images.

    A window that holds NaN gives NaN, which TensorFlow usually skips.
    """
    return pooled("Max", either("input", input, "value", value), ksize, strides, padding, data_format, name, 2)


def avg_pool(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window of a batch of images. Padding does not count."""
    return pooled("Avg", either("input", input, "value", value), ksize, strides, padding, data_format, name, 2)


def max_pool3d(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The largest value in each window of a batch of volumes.

    A window that holds NaN gives NaN, which TensorFlow usually skips.
    """
    return pooled("Max", either("input", input, "value", value), ksize, strides, padding, data_format, name, 3)


def avg_pool3d(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window of a batch of volumes. Padding does not count."""
    return pooled("Avg", either("input", input, "value", value), ksize, strides, padding, data_format, name, 3)


def max_pool_v2(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The largest value in each window of a batch with one, two or three spatial axes.

    A window that holds NaN gives NaN, which TensorFlow usually skips.
    """
    return pooled("Max", either("input", input, "value", value), ksize, strides, padding, data_format, name, None)


def avg_pool_v2(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window of a batch with one, two or three spatial axes. Padding does not count."""
    return pooled("Avg", either("input", input, "value", value), ksize, strides, padding, data_format, name, None)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """The maximum or the mean of each window, as `pooling_type` says, with strides or dilation."""
    count = len(window_shape)
    rates = either("dilations", dilations, "dilation_rate", dilation_rate, [1] * count)
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', not '{pooling_type}'")
    if max(rates) > 1 and (padding == "SAME" or max([1] if strides is None else strides) > 1):
        raise ValueError("Pooling with a dilation_rate above 1 takes VALID padding and strides of 1")
    with name_scope(name, pooling_type.lower() + "_pool", [input]) as scope:

        def one(x: Tensor, _: int, padding: str) -> Tensor:
            return pooled(pooling_type.title(), x, window_shape, strides, padding, data_format, scope, count)

        return with_space_to_batch(input, rates, padding, one, data_format=data_format)


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> MaxPoolWithArgmax:
    """The largest value in each window of a batch of images, and its flat position."""
    if data_format != "NHWC":
        raise ValueError("max_pool_with_argmax takes the data format 'NHWC' only")
    return MaxPoolWithArgmax(
        *raw.MaxPoolWithArgmax(
            input,
            ksize=per_axis(ksize, 2, None, "ksize"),
            strides=per_axis(strides, 2, None, "strides"),
            padding=padding,
            Targmax=either("output_dtype", output_dtype, "Targmax", Targmax),
            name=name,
            include_batch_in_index=include_batch_in_index,
        )
    )


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """Greyscale dilation: the largest sum of image and filter in each window, by channel."""
    return raw.Dilation2D(
        input,
        either("filters", filters, "filter", filter),
        strides=strides,
        padding=padding,
        rates=either("dilations", dilations, "rates", rates),
        name=name,
    )


def erosion2d(value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    """Greyscale erosion: the smallest difference of image and reflected filter in each window, by channel."""
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        return -dilation2d(raw.Neg(value), raw.ReverseV2(kernel, [0, 1]), strides, rates, padding, scope)


class FractionalPool(NamedTuple):
    """Pooled images, and the edges of their windows along the rows and the columns."""

    output: Tensor
    row_pooling_sequence: Tensor
    col_pooling_sequence: Tensor


def _ratios(given: Any) -> list[float]:
    ratios = listed(given)
    return ratios if len(ratios) > 2 else [1, ratios[0], ratios[-1], 1]


def _seeding(seed: int) -> tuple[bool, int, int]:
    first, second = get_seed(seed) if seed else (0, 0)
    return bool(seed), first or 0, second or 0


def fractional_max_pool(
    value: Any,
    pooling_ratio: Sequence[float],
    pseudo_random: bool = False,
    overlapping: bool = False,
    deterministic: bool = False,
    seed: int = 0,
    seed2: int = 0,
    name: str | None = None,
) -> FractionalPool:
    """The largest value in each of a grid of random windows, which shrinks images by `pooling_ratio`."""
    options = dict(pseudo_random=pseudo_random, overlapping=overlapping, deterministic=deterministic)
    return FractionalPool(
        *raw.FractionalMaxPool(value, pooling_ratio=pooling_ratio, seed=seed, seed2=seed2, name=name, **options)
    )


def fractional_max_pool_v2(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> FractionalPool:
    """`fractional_max_pool` with one seed. Unless that is 0, every run has the same windows."""
    return fractional_max_pool(value, _ratios(pooling_ratio), pseudo_random, overlapping, *_seeding(seed), name)


def fractional_avg_pool(
    value: Any,
    pooling_ratio: Sequence[float],
    pseudo_random: bool = False,
    overlapping: bool = False,
    deterministic: bool = False,
    seed: int = 0,
    seed2: int = 0,
    name: str | None = None,
) -> FractionalPool:
    """The mean of each of a grid of random windows, which shrinks images by `pooling_ratio`."""
    options = dict(pseudo_random=pseudo_random, overlapping=overlapping, deterministic=deterministic)
    return FractionalPool(
        *raw.FractionalAvgPool(value, pooling_ratio=pooling_ratio, seed=seed, seed2=seed2, name=name, **options)
    )


def fractional_avg_pool_v2(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> FractionalPool:
    """`fractional_avg_pool` with one seed. Unless that is 0, every run has the same windows."""
    return fractional_avg_pool(value, _ratios(pooling_ratio), pseudo_random, overlapping, *_seeding(seed), name)
