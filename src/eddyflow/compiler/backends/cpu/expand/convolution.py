"""Convolutions, as tiled contractions or (depthwise) reductions over a view of every window."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eddyflow.compiler.backends.cpu.expand import winograd
from eddyflow.compiler.backends.cpu.expand.matmul import ROWS_THAT_REPAY_PACKING, Planning, matmul, panels
from eddyflow.compiler.backends.cpu.expand.padding import padded
from eddyflow.compiler.ir import arrays, views
from eddyflow.compiler.ir.builder import as_index, as_size
from eddyflow.compiler.ir.high_level import Convolution, ConvolutionToFilter, ConvolutionToInput, Window
from eddyflow.compiler.ir.values import Shape, Size, Value
from eddyflow.compiler.lower.rules.shaping import flip
from eddyflow.compiler.lower.rules.windows import Windows, windows_of

_LARGE_OPERAND = 2**14  # Elements.
_NARROW, _OUTPUTS_THAT_REPAY_COPYING = 8, 256
_TYPICAL_OUTPUT = 32  # Stands for a spatial size that only the run knows.


def forward(node: Convolution, planning: Planning) -> Value:
    if not node.depthwise:
        return _convolve(node.x, node.filter, node.window, planning)
    x = _each_channel_repeated(node.x, node.filter.shape)
    where = windows_of(node.window, x.shape, node.filter.shape[:-2])
    return arrays.reduce("add", _per_window(where, node.filter) * _windows(where, x), where.tap_axes)


def to_filter(node: ConvolutionToFilter, planning: Planning) -> Value:
    shape = node.out.shape
    x = _each_channel_repeated(node.x, shape) if node.depthwise else node.x
    where = windows_of(node.window, x.shape, shape[:-2])
    if node.depthwise:
        return views.reshape(
            arrays.reduce("add", _windows(where, x) * where.per_tap(node.grad), where.outer_axes), shape
        )
    if (scheme := winograd.scheme_for(x, shape, where, False, planning.target)) is not None:
        return winograd.to_filter(x, node.grad, where, scheme, planning.target)
    if _suits_copied_windows(where, shape[-1]):
        rows = views.reshape(node.grad, (views.count_of(where.outer), shape[-1]))
        return views.reshape(matmul(views.swapped(_copied_windows(where, x)), rows, planning), shape)
    inner, summed = where.count + 1, range(where.count + 2, 2 * where.count + 3)
    return _product(_windows(where, x), [*summed, *range(inner)], node.grad, [*summed, inner], inner, planning)


def to_input(node: ConvolutionToInput, planning: Planning) -> Value:
    filter, grad, shape = node.filter, node.grad, node.out.shape
    if node.depthwise:
        copies = filter.shape[-1]
        where = windows_of(node.window, (*shape[:-1], as_size(shape[-1] * copies)), filter.shape[:-2])
        per_copy = views.reshape(where.summed_back(_per_window(where, filter) * where.per_tap(grad)), (*shape, copies))
        return arrays.reduce("add", per_copy, [len(shape)])
    where = windows_of(node.window, shape, filter.shape[:-2])
    count = where.count
    if _suits_flipping(where):
        margins = tuple((axis.span - 1 - axis.before, axis.span - 1 - axis.after) for axis in where.axes)
        flipped = views.transpose(flip(filter, range(count)), [*range(count), count + 1, count])
        return views.relabel(
            _convolve(grad, flipped, Window((1,) * count, node.window.dilations, margins), planning), shape
        )
    matrix = views.swapped(views.reshape(filter, (views.count_of(filter.shape[:-1]), filter.shape[-1])))
    columns = _product(grad, [*where.outer_axes, count + 2], matrix, [count + 2, count + 1], 1, planning)
    return where.summed_back(views.stored(columns, where.shape))


def _windows(where: Windows, x: Value) -> Value:
    return views.view(views.rows_contiguous(padded(x, where.margins)), where.shape, where.addressing)


def _suits_copied_windows(where: Windows, outputs: Size) -> bool:
    """A tile's rows lie along the image's width. If that is short, copied windows (im2col) fill tiles better."""
    width = where.outer[-1]
    is_a_matrix_already = all(axis.taps == axis.stride == 1 for axis in where.axes)
    is_narrow = isinstance(width, int) and width <= _NARROW
    return is_narrow and as_index(outputs).lo >= _OUTPUTS_THAT_REPAY_COPYING and not is_a_matrix_already


def _copied_windows(where: Windows, x: Value) -> Value:
    return views.stored(_windows(where, x), (views.count_of(where.outer), views.count_of((*where.taps, x.shape[-1]))))


def _convolve(x: Value, filter: Value, window: Window, planning: Planning) -> Value:
    where = windows_of(window, x.shape, filter.shape[:-2])
    scheme = winograd.scheme_for(x, filter.shape, where, planning.weights.are_fixed(filter), planning.target)
    if scheme is not None:
        return winograd.convolve(x, filter, where, scheme, planning.target, planning.threads)
    if _suits_copied_windows(where, filter.shape[-1]):
        matrix = views.reshape(filter, (views.count_of(filter.shape[:-1]), filter.shape[-1]))
        return views.reshape(matmul(_copied_windows(where, x), matrix, planning), (*where.outer, filter.shape[-1]))
    outer, summed = where.count + 1, range(where.count + 2, 2 * where.count + 3)
    return _product(_windows(where, x), [*range(outer), *summed], filter, [*summed, outer], outer, planning)


def _product(a: Value, a_axes: Sequence[int], b: Value, b_axes: Sequence[int], depth: int, planning: Planning) -> Value:
    """The contraction over the last `depth` axes of a domain, in which the operands' axes lie at these places."""
    sizes = {**dict(zip(b_axes, b.shape)), **dict(zip(a_axes, a.shape))}
    domain, column, width = (
        tuple(sizes[axis] for axis in sorted(sizes)),
        b_axes[-1],
        planning.target.panel_width(b.dtype),
    )
    if not _repays_packing(b, views.count_of(domain[:column]), width, planning):
        left, right = views.spread(a, domain, a_axes), views.spread(views.rows_contiguous(b), domain, b_axes)
        return arrays.contract(left, right, depth)
    # The result's last axis becomes two: the panel, and the column within it.
    split = (*domain[:column], b.shape[-1] // width, width, *domain[column + 1 :])
    a_axes, b_axes = ([axis if axis < column else axis + 1 for axis in axes] for axes in (a_axes, b_axes))
    left, right = views.spread(a, split, a_axes), views.spread(panels(b, width), split, [column, *b_axes])
    return views.stored(arrays.contract(left, right, depth), domain[: column + 1])


def _repays_packing(b: Value, uses: Size, width: int, planning: Planning) -> bool:
    """The rows of a wide operand compete for the same few lines of the cache, and those of a panel do not."""
    columns, count = b.shape[-1], views.count_of(b.shape)
    if not isinstance(columns, int) or columns % width or columns < 2 * width:
        return False
    if planning.weights.are_fixed(b):  # The copy is kept between runs.
        return as_index(count).hi >= _LARGE_OPERAND
    copied_anyway = views.unit_axis(b) != b.rank - 1
    return (
        columns >= 4 * width
        and as_index(count).hi >= _LARGE_OPERAND
        and (copied_anyway or as_index(uses).hi >= ROWS_THAT_REPAY_PACKING)
    )


def _suits_flipping(where: Windows) -> bool:
    """With no stride, the input's gradient is a convolution by the flipped filter.

    That spends work on padding, though, and fills its vectors with input channels.
    """
    if not all(axis.stride == 1 and max(axis.before, axis.after) < axis.span for axis in where.axes):
        return False
    outputs = [max(axis.output, 1) if isinstance(axis.output, int) else _TYPICAL_OUTPUT for axis in where.axes]
    growth = math.prod(1 + (axis.span - 1 - axis.before - axis.after) / n for axis, n in zip(where.axes, outputs))
    return growth < 1.6 and (not isinstance(where.input[-1], int) or where.input[-1] >= 8)


def _each_channel_repeated(x: Value, filter: Shape) -> Value:
    """`x` with a copy of each channel for each result that a depthwise filter of this shape makes of it."""
    if filter[-1] == 1:
        return x
    copies = views.spread(x, (*x.shape, filter[-1]), range(x.rank))
    return views.reshape(copies, (*x.shape[:-1], x.shape[-1] * filter[-1]))


def _per_window(where: Windows, filter: Value) -> Value:
    filter = views.reshape(filter, (*filter.shape[:-2], where.input[-1]))
    return views.spread(filter, where.shape, range(where.count + 1, len(where.shape)))
