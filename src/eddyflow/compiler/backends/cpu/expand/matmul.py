"""Matrix products, as tiled contractions over operands that are packed where that pays."""

from __future__ import annotations

from dataclasses import dataclass

from eddyflow.compiler.backends.cpu.memoize import Weights
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, constant, state
from eddyflow.compiler.ir.values import Value, is_static, static_count
from eddyflow.compiler.ir.views import rows_contiguous, swapped, unit_axis

_ROWS_THAT_REPAY_A_COPY = 8
ROWS_THAT_REPAY_PACKING = 96
_PANELS_THAT_REPAY_ROW_BLOCKS = 8
_SHORT_ROW = 512  # Bytes. Rows no longer than this spread well over a cache's sets without packing.
_LARGE_MATRIX, _HUGE_MATRIX, _LONG_DOT = 2**16, 2**19, 256  # Elements.


@dataclass(frozen=True)
class Planning:
    """What decides how a product is computed, besides its operands."""

    target: Target
    weights: Weights
    threads: int


def _leaves_a_loop(x: Value) -> bool:
    """Whether work on `x` alone would be done once for many iterations."""
    return any(region.kind == "test" and region.depth > x.region.depth for region in state.region.chain())


def matmul(a: Value, b: Value, planning: Planning) -> Value:
    (*batch, rows, inner), columns = a.shape, b.shape[-1]
    shape, lead = (*batch, rows, columns), len(batch)
    if columns == 1 and rows != 1 and (unit_axis(a) == lead or _leaves_a_loop(a)):
        return views.reshape(matmul(maps.broadcast_to(swapped(b), (*batch, 1, inner)), swapped(a), planning), shape)
    few_rows = isinstance(rows, int) and rows < _ROWS_THAT_REPAY_A_COPY
    # Long dot products read a huge matrix as fast as memory allows, so a copy would gain nothing.
    is_huge = rows == 1 and as_index(inner).lo >= _LONG_DOT and (static_count(b.shape) or 0) >= _HUGE_MATRIX
    as_dots = columns == 1 or (unit_axis(b) == b.rank - 2 and few_rows and (is_huge or not _leaves_a_loop(b)))
    if not as_dots and b.rank == 2 and (packed := _by_panels(a, b, planning)) is not None:
        return packed
    b = maps.broadcast_to(b if as_dots else rows_contiguous(b), (*batch, inner, columns))
    left = views.spread(a, (*shape, inner), [*range(lead + 1), lead + 2])
    right = views.spread(b, (*shape, inner), [*range(lead), lead + 2, lead + 1])
    return arrays.reduce("add", left * right, [lead + 2]) if as_dots else arrays.contract(left, right, 1)


def _by_panels(a: Value, b: Value, planning: Planning) -> Value | None:
    """A wide matrix that is used often is first copied into panels one register tile wide, which stay in cache."""
    width = planning.target.panel_width(a.dtype)
    (inner, columns), rows = b.shape, views.count_of(a.shape[:-1])
    if not isinstance(inner, int) or not isinstance(columns, int) or columns <= width or inner * columns < 4096:
        return None
    count = -(-columns // width)
    # A copy of fixed weights is kept between runs, unless another plan trains them. So it must gain a little even then.
    enough = _ROWS_THAT_REPAY_A_COPY if planning.weights.are_fixed(b) else ROWS_THAT_REPAY_PACKING
    many = not isinstance(rows, int) or rows >= enough
    repays_padding = (many and inner * columns >= _LARGE_MATRIX) or (rows == 1 and _leaves_a_loop(b))
    if columns % width and not (repays_padding and count > 4):
        return None
    has_long_rows = columns * b.dtype.itemsize > _SHORT_ROW
    if not (_leaves_a_loop(b) or (many and has_long_rows) or unit_axis(b) != 1):
        return None
    packed = panels(b, width)
    result_shape, a = a.shape[:-1], _row_blocks(a, count)
    lead = a.rank - 1
    domain = (*a.shape[:-1], count, width, inner)
    product = arrays.contract(
        views.spread(a, domain, [*range(lead), lead + 2]), views.spread(packed, domain, [lead, lead + 2, lead + 1]), 1
    )
    return views.part(views.stored(product, (*result_shape, count * width)), len(result_shape), 0, columns)


def panels(x: Value, width: int) -> Value:
    """`x` as [panel, *rows, column within the panel], with zeros to fill out the last."""
    *rows, columns = x.shape
    whole, last = columns // width, len(rows)
    cut = views.view(x, (whole, *rows, width), [*views.whole(last, 1), (0, [(0, width), (last + 1, 1)])])
    if columns % width:
        margins = [*[(0, 0)] * last, (0, -columns % width)]
        rest = arrays.pad(views.part(x, last, whole * width, columns % width), margins, constant(0, x.dtype))
        cut = arrays.concat([cut, views.reshape(rest, (1, *rows, width))], 0)
    return views.stored(cut)


def _row_blocks(a: Value, uses: int) -> Value:
    """A large transposed matrix as [block, row within the block, column], copied so that a block is contiguous."""
    if (
        a.rank != 2
        or unit_axis(a) != 0
        or not is_static(a.shape)
        or uses < _PANELS_THAT_REPAY_ROW_BLOCKS
        or views.count_of(a.shape) < _LARGE_MATRIX // 4
    ):
        return a
    height = next((size for size in (12, 16, 10, 6, 8, 5) if a.shape[0] % size == 0), None)
    return views.stored(a) if height is None else swapped(panels(swapped(a), height))
