"""3 x 3 convolutions by Winograd's minimal filtering (Lavin and Gray, "Fast algorithms for convolutional neural
networks", 2015).

The image is cut into overlapping tiles. After a linear transform of each tile and of the filter, the convolution is
one matrix product over the channels for each point of a tile. Tiles with 4 x 4 results need a quarter of the
multiplications, at the price of rounding errors about ten times as large. Those with 2 x 2 need four ninths.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import cast

from eddyflow.compiler.backends.cpu.expand.padding import padded
from eddyflow.compiler.backends.cpu.nodes import Matrix, Transform
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import arrays, views
from eddyflow.compiler.ir.builder import as_index, as_size, pure
from eddyflow.compiler.ir.values import F32, Shape, Size, Value, is_static
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.windows import Windows


@dataclass(frozen=True)
class Scheme:
    """The three transforms, which the paper calls B transposed, G and A transposed."""

    of_input: Matrix
    of_filter: Matrix
    of_result: Matrix

    @property
    def step(self) -> int:
        """The side of a tile's results."""
        return len(self.of_result)

    @property
    def side(self) -> int:
        return len(self.of_input)


_SMALL = Scheme(
    ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
    ((1, 0, 0), (1 / 2, 1 / 2, 1 / 2), (1 / 2, -1 / 2, 1 / 2), (0, 0, 1)),
    ((1, 1, 1, 0), (0, 1, -1, -1)),
)
_LARGE = Scheme(
    (
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    ),
    (
        (1 / 4, 0, 0),
        (-1 / 6, -1 / 6, -1 / 6),
        (-1 / 6, 1 / 6, -1 / 6),
        (1 / 24, 1 / 12, 1 / 6),
        (1 / 24, -1 / 12, 1 / 6),
        (0, 0, 1),
    ),
    ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)),
)

_MIN_CHANNELS = 32
_MIN_MULTIPLICATIONS = 2**24  # A smaller convolution would not repay the longer compilation.
_BLOCK_BYTES = 2**19  # Of a block's transformed tiles and products, which should stay in a core's own cache.
_MIN_BLOCK = 24  # Tiles. Fewer would not repay reading the transformed filter.
_BLOCKS_PER_THREAD = 2  # With fewer, threads share each of the three steps instead.
_TYPICAL_BATCH = 8  # Stands for one that only the run knows.

# Estimates for one element, in the time of a multiply-add of the product.
_TRANSFORM_COST = 20
_FILTER_READ_COST = 12
_FILTER_TRANSFORM_COST = 25


def scheme_for(x: Value, filter: Shape, where: Windows, is_filter_kept: bool, target: Target) -> Scheme | None:
    """The scheme that is estimated to be quickest, unless that is the direct sum."""
    sizes, (*taps, channels, outputs) = where.outer[1:], filter
    if x.dtype != F32 or taps != [3, 3] or any((axis.stride, axis.dilation) != (1, 1) for axis in where.axes):
        return None
    if not is_static(sizes) or not isinstance(channels, int) or not isinstance(outputs, int):
        return None
    if min(channels, outputs) < _MIN_CHANNELS or outputs % target.lanes(F32) or as_index(x.shape[0]).lo < 1:
        return None
    batch = x.shape[0] if isinstance(x.shape[0], int) else _TYPICAL_BATCH
    direct = batch * math.prod(sizes) * 9 * channels * outputs
    per_weight = _FILTER_READ_COST if is_filter_kept else _FILTER_READ_COST + _FILTER_TRANSFORM_COST
    speed = target.lanes(F32) / 8  # Wider vectors multiply faster, but move data no faster.

    def cost(scheme: Scheme) -> float:
        tiles = batch * math.prod(math.ceil(size / scheme.step) for size in sizes)
        moving = tiles * (channels + outputs) * _TRANSFORM_COST + channels * outputs * per_weight
        return scheme.side**2 * (tiles * channels * outputs + speed * moving)

    best = min((_SMALL, _LARGE), key=cost)
    return best if direct >= _MIN_MULTIPLICATIONS and cost(best) < 0.85 * direct else None


def convolve(x: Value, filter: Value, where: Windows, scheme: Scheme, target: Target, threads: int) -> Value:
    tiling, outputs = _Tiling(where, scheme), filter.shape[-1]
    assert isinstance(outputs, int)
    width = _panel_width(outputs, target)
    panels = views.view(
        filter,
        (3, 3, outputs // width, filter.shape[2], width),
        [*views.whole(2), (0, [(3, 1)]), (0, [(2, width), (4, 1)])],
    )
    weights, image = _transform(panels, scheme.of_filter, 0), tiling.padded(x)

    def results(first_image: Size, images: Size, first_row: Size, rows: int) -> Value:
        """As [image, row of tiles, row in the tile, column of tiles, column in the tile, output]."""
        tiles = _transform(tiling.tiles(image, first_image, images, first_row, rows), scheme.of_input, 3)
        domain = (*tiles.shape[:5], outputs // width, width, x.shape[-1])
        products = arrays.contract(
            views.spread(tiles, domain, [0, 1, 2, 3, 4, 7]), views.spread(weights, domain, [3, 4, 5, 7, 6]), 1
        )
        interleaved = views.transpose(views.stored(products, (*domain[:5], outputs)), [0, 1, 3, 2, 4, 5])
        return _transform(interleaved, scheme.of_result, 2, 4)

    batch, step = x.shape[0], scheme.step
    images, rows = tiling.block(batch, x.shape[-1], outputs)
    blocks_per_image = tiling.rows // rows
    count = as_size(batch // images * blocks_per_image)
    if isinstance(count, int) and count < _BLOCKS_PER_THREAD * max(threads, 2):
        whole = results(0, batch, 0, tiling.rows)
    else:

        def block(i: Value, whole: Value) -> list[Value]:
            return [
                arrays.update_row(
                    whole, i, results(i // blocks_per_image * images, images, i % blocks_per_image * rows, rows)
                )
            ]

        (whole,) = flow.repeat(
            count, block, arrays.empty(F32, (count, images, rows, step, tiling.columns, step, outputs))
        )
    whole = views.stored(whole, (batch, tiling.rows * step, tiling.columns * step, outputs))
    return views.relabel(whole, (*where.outer, outputs))


def to_filter(x: Value, grad: Value, where: Windows, scheme: Scheme, target: Target) -> Value:
    """The transpose of `convolve` in its filter."""
    tiling, batch, channels, outputs = _Tiling(where, scheme), x.shape[0], x.shape[-1], grad.shape[-1]
    assert isinstance(outputs, int)
    width = _panel_width(outputs, target)
    tiles = _transform(tiling.tiles(tiling.padded(x), 0, batch, 0, tiling.rows), scheme.of_input, 3)
    grads = _transform(tiling.result_tiles(grad), _transposed(scheme.of_result), 3)
    grads = views.reshape(grads, (*grads.shape[:5], outputs // width, width))
    domain = (scheme.side, scheme.side, channels, outputs // width, width, *tiles.shape[:3])
    sums = arrays.contract(
        views.spread(tiles, domain, [5, 6, 7, 0, 1, 2]), views.spread(grads, domain, [5, 6, 7, 0, 1, 3, 4]), 3
    )
    return _transform(views.stored(sums, (*domain[:3], outputs)), _transposed(scheme.of_filter), 0)


class _Tiling:
    def __init__(self, where: Windows, scheme: Scheme) -> None:
        self.where, self.scheme = where, scheme
        self.rows, self.columns = (math.ceil(cast(int, size) / scheme.step) for size in where.outer[1:])
        # What it takes to fill out the last tiles.
        self.extra = [count * scheme.step - size for count, size in zip((self.rows, self.columns), where.outer[1:])]

    def padded(self, x: Value) -> Value:
        margins = [(before, after + extra) for (before, after), extra in zip(self.where.margins[1:3], self.extra)]
        return views.rows_contiguous(padded(x, [(0, 0), *margins, (0, 0)]))

    def tiles(self, image: Value, first_image: Size, images: Size, first_row: Size, rows: int, side: int = 0) -> Value:
        """As [image, row of tiles, column of tiles, row in the tile, column in the tile, channel]."""
        step, side = self.scheme.step, side or self.scheme.side
        addressing = [
            (first_image, [(0, 1)]),
            (first_row * step, [(1, step), (3, 1)]),
            (0, [(2, step), (4, 1)]),
            (0, [(5, 1)]),
        ]
        return views.view(image, (images, rows, self.columns, side, side, image.shape[-1]), addressing)

    def result_tiles(self, y: Value) -> Value:
        y = views.rows_contiguous(padded(y, [(0, 0), *((0, extra) for extra in self.extra), (0, 0)]))
        return self.tiles(y, 0, y.shape[0], 0, self.rows, self.scheme.step)

    def block(self, batch: Size, channels: Size, outputs: int) -> tuple[int, int]:
        """How many images, and rows of tiles in each, go through all three steps together."""
        assert isinstance(channels, int)
        wanted = max(_BLOCK_BYTES // (4 * self.scheme.side**2 * (channels + outputs)), _MIN_BLOCK)
        images = [n for n in range(1, batch + 1) if batch % n == 0] if isinstance(batch, int) else [1]
        choices = [(1, rows) for rows in range(1, self.rows) if self.rows % rows == 0] + [
            (n, self.rows) for n in images
        ]
        return next((each for each in choices if each[0] * each[1] * self.columns >= wanted), choices[-1])


def _panel_width(outputs: int, target: Target) -> int:
    lanes = target.lanes(F32)
    return next(width for width in range(target.panel_width(F32), 0, -lanes) if outputs % width == 0)


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def _transform(x: Value, matrix: Matrix, first: int, second: int | None = None) -> Value:
    axes = (first, first + 1 if second is None else second)
    shape = tuple(len(matrix) if axis in axes else size for axis, size in enumerate(x.shape))
    return pure(Transform(x, matrix, axes), x.dtype, shape)
