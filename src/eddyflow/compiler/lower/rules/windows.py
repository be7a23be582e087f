"""The windows of a convolution or a pooling, as one view of the padded input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant
from eddyflow.compiler.ir.high_level import Window
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import Shape, Size, Value, is_static
from eddyflow.compiler.ir.views import rows_contiguous
from eddyflow.compiler.lower.registry import shape_from
from eddyflow.ops.nn import windows


def channels_last(attrs: Mapping[str, Any], x: Value) -> Value:
    if x.rank != len(attrs["strides"]):
        raise InvalidShapes("the rank is wrong")
    return views.transpose(x, [0, *range(2, x.rank), 1]) if windows.channels_first(attrs) else x


def in_data_format(attrs: Mapping[str, Any], x: Value) -> Value:
    return views.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)]) if windows.channels_first(attrs) else x


def input_shape(attrs: Mapping[str, Any], sizes: Value) -> Shape:
    shape = shape_from(sizes)
    if len(shape) != len(attrs["strides"]):
        raise InvalidShapes("the rank is wrong")
    batch, spatial, channels = windows.split_axes(attrs, shape)
    return (batch, *spatial, channels)


def windows_of(window: Window, shape: Shape, taps: Shape) -> Windows:
    """Those of a convolution node, whose sizes are already checked."""
    attrs = {"strides": [1, *window.strides, 1], "dilations": [1, *window.dilations, 1], "padding": window.padding}
    if not isinstance(window.padding, str):
        attrs.update(
            padding="EXPLICIT", explicit_paddings=[0, 0, *(side for pair in window.padding for side in pair), 0, 0]
        )
    return Windows(attrs, shape, taps, is_checked=True)


def _not_negative(size: Any) -> Any:
    """For a size that cannot be negative, where its range does not show it."""
    return as_size(maps.maximum(as_index(size), 0))


class Windows:
    """The windows over a tensor of `shape`, channels last. Their own axes are [batch, *output, *taps, channels]."""

    def __init__(
        self, attrs: Mapping[str, Any], shape: Shape, taps: Sequence[Size] | None = None, is_checked: bool = False
    ) -> None:
        if len(shape) != len(attrs["strides"]) or (taps is not None and not is_static(tuple(taps))):
            raise NotNative("the filter's size is not static")
        self.input, self.axes = shape, windows.window_axes(attrs, shape[1:-1], taps)
        for axis in () if is_checked else self.axes:
            check(
                as_index(axis.output) >= 0, "A window of {} does not fit a dimension of size {}", axis.span, axis.size
            )
        self.count = count = len(self.axes)
        self.margins = [
            (0, 0),
            *((_not_negative(axis.before), _not_negative(axis.after)) for axis in self.axes),
            (0, 0),
        ]
        self.padded = tuple(as_size(before + size + after) for size, (before, after) in zip(shape, self.margins))
        self.outer = (shape[0], *(_not_negative(axis.output) for axis in self.axes))
        self.taps = tuple(axis.taps for axis in self.axes)
        self.shape = (*self.outer, *self.taps, shape[-1])
        self.outer_axes, self.tap_axes = range(count + 1), range(count + 1, 2 * count + 1)
        self.addressing = [
            (0, [(0, 1)]),
            *((0, [(1 + k, axis.stride), (1 + count + k, axis.dilation)]) for k, axis in enumerate(self.axes)),
            (0, [(2 * count + 1, 1)]),
        ]

    def of(self, x: Value, filler: Any = 0) -> Value:
        x = rows_contiguous(arrays.pad(x, self.margins, constant(filler, x.dtype)))
        return views.view(x, self.shape, self.addressing)

    def per_tap(self, y: Value) -> Value:
        """A value for each window and channel, repeated for each tap."""
        y = maps.same_shape(y, (*self.outer, self.shape[-1]))
        return views.spread(y, self.shape, [*self.outer_axes, len(self.shape) - 1])

    def summed_back(self, values: Value) -> Value:
        """The transpose of `of`."""
        tiled = all(
            axis.stride == axis.taps and axis.dilation == 1 and count * axis.taps == size
            for axis, count, size in zip(self.axes, self.outer[1:], self.padded[1:])
        )
        blank = (arrays.empty if tiled else views.zeros)(values.dtype, self.padded)
        total = arrays.update(blank, values, self.addressing, "set" if tiled else "add")
        return views.view(total, self.input, [(before, [(k, 1)]) for k, (before, _) in enumerate(self.margins)])
