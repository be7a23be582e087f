"""How the loops of a Contract node are tiled for the registers, blocked for the caches and split among threads.

The scheme is Goto and van de Geijn's ("Anatomy of high-performance matrix multiplication", 2008), on more axes:

    for each matrix of the batch:
      for each block of the sum:              the right operand's block of one panel stays in the first cache
        for each block of rows:               the left operand's block stays in the second cache
          for each panel of columns:
            for each tile of rows:            the tile's sums stay in registers
              for each term of the block: tile += column of the left * row of the panel
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from eddyflow.compiler.backends.cpu.codegen.loop_nest import Axis, merged_axes, varies
from eddyflow.compiler.backends.cpu.fusion.expressions import Expr
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.values import UNKNOWN_SIZE

_MAX_ROWS = 12
_BLOCK_TERMS = 512  # A sum of up to twice as many is left whole.
_STRIDED_BLOCK_TERMS = 256  # Terms that lie far apart fall into few of a cache's sets.
_LEFT_BLOCK_BYTES = 192 * 1024  # Likewise, an operand of up to twice this is left whole.
_UNCACHED = 2**17  # Elements.
_LONG_ROW = 2048  # Bytes.
_AMPLE_UNITS = 256  # Of work for threads. With fewer along one axis, a second is split too.


@dataclass(frozen=True)
class Blocking:
    """A block has one position along each of the `outer` axes, `step` positions along `axis`, and all of the rest."""

    outer: Sequence[Axis]
    axis: Axis
    step: int


class GemmPlan:
    def __init__(self, nest: LoopNest, target: Target) -> None:
        self.left, self.right = nest.exprs[:2]
        self.itemsize, self.lanes = self.left.dtype.itemsize, target.lanes(self.left.dtype)
        self.axes = merged_axes(
            nest, ["other"] * (len(nest.domain) - nest.summed - 1) + ["column"] + ["sum"] * nest.summed
        )
        self.summed, others = ([axis for axis in self.axes if axis.role == role] for role in ("sum", "other"))
        self.column = next(axis for axis in self.axes if axis.role == "column")
        self.row_axes = [axis for axis in others if not varies(self.right, axis)]
        self.batch = [axis for axis in others if varies(self.right, axis) and varies(self.left, axis)]
        self.panels = [axis for axis in others if axis not in (*self.row_axes, *self.batch)]
        self.row = self.row_axes[-1] if self.row_axes else None
        self._choose_tile(target)
        self._choose_sum_blocks()
        self._choose_row_blocks()
        self._choose_splits()

    def _choose_tile(self, target: Target) -> None:
        most = target.tile_vectors if self.row is not None else 2 * target.tile_vectors
        self.vectors = _even_share(math.ceil((self.column.known_size or 2 * self.lanes) / self.lanes), most)
        self.width = self.vectors * self.lanes
        most = min((target.registers - self.vectors - 2) // self.vectors, _MAX_ROWS)
        if self.row is None:
            self.rows = 1
        else:
            self.rows = _even_share(self.row.known_size, most) if self.row.known_size else min(most, 8)

    def _choose_sum_blocks(self) -> None:
        self.sum_blocks: Blocking | None = None
        self.terms = _count(self.summed)  # In one block.
        self.reads_across = self.is_uncached = False
        if not self.summed:
            return
        last = self.summed[-1]
        depth, stride = last.known_size or 0, _stride(self.right, last)
        self.is_uncached = depth >= 64 and stride * depth >= _UNCACHED and stride > self.width
        has_few_rows = _count(self.row_axes) <= 8 * self.rows
        if self.is_uncached and has_few_rows and len(self.summed) == 1 and stride * self.itemsize >= _LONG_ROW:
            # Going down a large matrix's long rows misses every cache, so it is read across, a few rows at a time.
            self.reads_across = True
            self.sum_blocks = Blocking([], last, 16 if self.rows <= 4 else 32)
        elif _count(self.row_axes) > self.rows:  # With one tile of rows, nothing is read twice.
            is_strided = _stride(self.left, last) * self.itemsize > 64 or stride > 4 * self.width
            wanted = _STRIDED_BLOCK_TERMS if is_strided else _BLOCK_TERMS
            if _may_exceed(self.summed, 2 * wanted):
                self.sum_blocks = _blocking(self.summed, wanted, 1)
        if self.sum_blocks is not None:
            self.terms = self.sum_blocks.step * _count(self.summed[len(self.sum_blocks.outer) + 1 :])

    def _choose_row_blocks(self) -> None:
        self.row_blocks: Blocking | None = None
        if self.reads_across or not self.row_axes or _count([*self.panels, self.column]) <= self.width:
            return
        # The windows of a convolution overlap, so each row adds less than its terms to what is read.
        row_bytes = self.itemsize * min(self.terms, _stride(self.left, self.row_axes[-1], self.terms) * 3)
        if _stride(self.left, self.row_axes[-1]) == 1:
            row_bytes = self.itemsize * self.terms
        wanted = max(_LEFT_BLOCK_BYTES // max(row_bytes, 1), 8 * self.rows)
        if _may_exceed(self.row_axes, 2 * wanted):
            self.row_blocks = _blocking(self.row_axes, wanted, self.rows)

    def _choose_splits(self) -> None:
        """Each thread reads all of one operand, which had better be the smaller."""
        rows = [(axis, self.rows if axis is self.row else 1) for axis in self.row_axes]
        columns = [*((axis, 1) for axis in self.panels), (self.column, self.width)]
        has_more_rows = _count(self.row_axes) > _count([*self.panels, self.column])
        levels = [*((axis, 1) for axis in self.batch), *(rows + columns if has_more_rows else columns + rows)]

        def units(level: tuple[Axis, int]) -> int:
            return math.ceil((level[0].known_size or 8 * level[1]) / level[1])

        first, *others = [level for level in levels if units(level) > 1] or levels
        self.splits = [first]
        if others and units(first) < _AMPLE_UNITS:
            # Little is lost if both operands are large: a thread's part is then nearly whole units of the first.
            self.splits.append(max(others, key=units))


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.known_size or UNKNOWN_SIZE for axis in axes)


def _may_exceed(axes: Sequence[Axis], count: int) -> bool:
    return math.prod(polynomials.bounds(axis.size)[1] for axis in axes) > count


def _stride(operand: Expr, axis: Axis, unknown: int = 0) -> int:
    stride = axis.stride(operand.address) if operand.kind == "load" else None
    return unknown if stride is None else abs(stride)


def _blocking(axes: Sequence[Axis], wanted: int, multiple: int) -> Blocking | None:
    """Blocks of about `wanted` positions. A step along the last axis is a multiple of `multiple`."""
    at = len(axes) - 1
    while at and axes[at].known_size is not None and _count(axes[at:]) <= wanted:
        at -= 1
    if any(polynomials.bounds(axis.size)[0] < 1 for axis in axes[:at]):
        return None  # With no block at all, an empty sum would not be written.
    unit = multiple if at == len(axes) - 1 else 1
    step, size = max(round(wanted / _count(axes[at + 1 :]) / unit), 1), axes[at].known_size
    if size is not None:
        step = _even_share(math.ceil(size / unit), step)
    return Blocking(axes[:at], axes[at], step * unit)


def _even_share(total: int, most: int) -> int:
    """The size, at most `most`, that cuts `total` into the fewest and most even parts."""
    return math.ceil(total / math.ceil(total / most))
