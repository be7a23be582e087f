"""Where the windows of a convolution or a pooling lie. Shape rules, kernels and the compiler share this arithmetic."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import Dims, shapes

_FORMATS = {2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


class WindowAxis(NamedTuple):
    """One spatial axis. Tap `k` of output `o` reads the input at `o * stride + k * dilation - before`."""

    size: Any
    taps: Any
    stride: int
    dilation: int
    before: Any
    after: Any
    output: Any

    @property
    def span(self) -> Any:
        return (self.taps - 1) * self.dilation + 1


def channels_first(attrs: Mapping[str, Any]) -> bool:
    return attrs.get("data_format", "").startswith("NC")


def split_axes(attrs: Mapping[str, Any], entries: Sequence[Any]) -> tuple[Any, tuple[Any, ...], Any]:
    """The batch, spatial and channel entries of a sequence that is in the order of `data_format`."""
    if channels_first(attrs):
        return entries[0], tuple(entries[2:]), entries[1]
    return entries[0], tuple(entries[1:-1]), entries[-1]


def join_axes(attrs: Mapping[str, Any], batch: Any, spatial: Sequence[Any], channels: Any) -> tuple[Any, ...]:
    return (batch, channels, *spatial) if channels_first(attrs) else (batch, *spatial, channels)


def window_axes(attrs: Mapping[str, Any], sizes: Sequence[Any], taps: Sequence[Any] | None = None) -> list[WindowAxis]:
    """The spatial axes of an op with `attrs`, whose input has the spatial `sizes`.

    `taps` is the filter's spatial shape; a pooling op has it in `ksize`. Sizes and taps may be any values
    that support + - * and //, such as the compiler's run-time scalars. No negative number is divided,
    unless a window is too large for its input.
    """

    def spatial(entries: Any, default: Any) -> Sequence[Any]:
        return split_axes(attrs, entries)[1] if entries else [default] * len(sizes)

    explicit = attrs.get("explicit_paddings") or []
    pads = spatial(list(zip(explicit[::2], explicit[1::2])), (0, 0))
    strides, dilations = spatial(attrs["strides"], 1), spatial(attrs.get("dilations") or attrs.get("rates"), 1)
    axes = []
    for size, count, stride, dilation, (before, after) in zip(
        sizes, spatial(attrs["ksize"], 1) if taps is None else taps, strides, dilations, pads
    ):
        span = (count - 1) * dilation + 1
        if attrs["padding"] == "SAME":
            output = (size + (stride - 1)) // stride
            total = span - 1 if stride == 1 else (output - 1) * stride + span - size
            if stride > 1:  # A total below zero becomes zero, without a comparison.
                total = total * ((total + span + stride) // (span + stride))
            before, after = total // 2, total - total // 2
        else:
            output = (size + (before + after + stride) - span) // stride
        axes.append(WindowAxis(size, count, stride, dilation, before, after, output))
    return axes


def check_attrs(attrs: Mapping[str, Any], count: int) -> None:
    """Raise a ValueError unless `attrs` describe windows over `count` spatial axes."""
    if attrs.get("data_format", _FORMATS[count][0]) not in _FORMATS[count]:
        raise ValueError(f"data_format must be one of {_FORMATS[count]}, not '{attrs['data_format']}'")
    for key in ("ksize", "strides", "dilations", "rates"):
        if key in attrs and (len(attrs[key]) != count + 2 or min(attrs[key]) < 1):
            raise ValueError(f"{key} must be {count + 2} positive integers, not {attrs[key]}")
    allowed = ["SAME", "VALID"] + ["EXPLICIT"] * ("explicit_paddings" in attrs)
    if attrs["padding"] not in allowed:
        raise ValueError(f"padding must be one of {allowed}, not '{attrs['padding']}'")
    pads = attrs.get("explicit_paddings", [])
    if len(pads) != (2 * count + 4) * (attrs["padding"] == "EXPLICIT") or min(pads, default=0) < 0:
        raise ValueError(f"Explicit padding takes {count + 2} pairs of sizes that are not negative, but got {pads}")
    for key, entries, neutral in [
        *((key, attrs.get(key), 1) for key in ("ksize", "strides", "dilations", "rates")),
        ("padding", pads[::2], 0),
        ("padding", pads[1::2], 0),
    ]:
        if entries and split_axes(attrs, entries)[::2] != (neutral, neutral):
            raise ValueError(f"{key} along the batch and channel axes is not supported")


def channel_window(attrs: Mapping[str, Any]) -> int | None:
    """The size of a pooling's window if that tiles the channels, which are last, and nothing else."""
    *others, size = attrs["ksize"] or [1]
    tiles = size > 1 and others == [1, 1, 1] and attrs["strides"] == attrs["ksize"] and not channels_first(attrs)
    return size if tiles else None


def output_dims(attrs: Mapping[str, Any], sizes: Dims, taps: Dims = None) -> Dims:
    """The static spatial shape of the output."""
    taps = split_axes(attrs, attrs["ksize"])[1] if taps is None else taps
    result = []
    for size, count, axis in zip(sizes, taps, window_axes(attrs, [n or 0 for n in sizes], [n or 1 for n in taps])):
        known = size is not None and (count is not None or attrs["padding"] == "SAME")
        if known and attrs["padding"] != "SAME" and axis.span > axis.size + axis.before + axis.after:
            raise ValueError(f"Negative dimension size caused by subtracting {axis.span} from {size}")
        result.append(axis.output if known else None)
    return tuple(result)


def channels_last_view(attrs: Mapping[str, Any], x: np.ndarray) -> np.ndarray:
    shapes.with_rank(x.shape, len(attrs["strides"]))
    return np.moveaxis(x, 1, -1) if channels_first(attrs) else x


def in_data_format(attrs: Mapping[str, Any], x: np.ndarray) -> np.ndarray:
    return np.moveaxis(x, -1, 1) if channels_first(attrs) else x


class Windows:
    """The windows over arrays of one `shape`, which has its channels last."""

    def __init__(self, attrs: Mapping[str, Any], shape: Sequence[int], taps: Sequence[int] | None = None) -> None:
        self.axes = axes = window_axes(attrs, shape[1:-1], taps)
        if any(axis.output < 0 for axis in axes):
            raise ValueError(f"A window of {[axis.span for axis in axes]} does not fit an input of shape {shape}")
        self.output = tuple(axis.output for axis in axes)
        self._padded_shape = (shape[0], *(axis.before + axis.size + axis.after for axis in axes), shape[-1])
        self.inside = (slice(None), *(slice(axis.before, axis.before + axis.size) for axis in axes))

    def blank(self, dtype: Any, fill: Any = 0) -> np.ndarray:
        """A padded array, of which `[self.inside]` is the part that is not padding."""
        return np.full(self._padded_shape, fill, dtype)

    def padded(self, x: np.ndarray, fill: Any = 0) -> np.ndarray:
        """`x`, which may be some of the channels, with its margins."""
        if x.shape[:-1] == self._padded_shape[:-1]:
            return x
        result = np.full((*self._padded_shape[:-1], x.shape[-1]), fill, x.dtype)
        result[self.inside] = x
        return result

    def taps(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each position in the window, and the index of what all the windows read there from a padded array."""
        for tap in itertools.product(*(range(axis.taps) for axis in self.axes)):
            yield (
                tap,
                (
                    slice(None),
                    *(
                        slice(k * axis.dilation, k * axis.dilation + axis.output * axis.stride, axis.stride)
                        for k, axis in zip(tap, self.axes)
                    ),
                ),
            )

    def patches(self, x: np.ndarray) -> np.ndarray:
        """A view of shape [batch, *output, *taps, channels]."""
        x = self.padded(x)
        steps = x.strides[1:-1]
        strides = (
            x.strides[0],
            *(step * axis.stride for step, axis in zip(steps, self.axes)),
            *(step * axis.dilation for step, axis in zip(steps, self.axes)),
            x.strides[-1],
        )
        shape = (len(x), *self.output, *(axis.taps for axis in self.axes), x.shape[-1])
        return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)

    def check_output(self, grad: np.ndarray, channels: int) -> None:
        expected = (self._padded_shape[0], *self.output, channels)
        if grad.shape != expected:
            raise ValueError(f"The windows give an output of shape {expected} (channels last), not {grad.shape}")
