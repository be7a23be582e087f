"""Padding a large image without writing its inside twice."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.ir import arrays, views
from eddyflow.compiler.ir.builder import as_size, constant, state
from eddyflow.compiler.ir.values import Size, Value, estimated_count

_MIN_ELEMENTS = 2**15  # A smaller one is cleared whole, which takes fewer kernels.


def padded(x: Value, margins: Sequence[tuple[Size, Size]]) -> Value:
    """As `arrays.pad` with zeros."""
    zero, shape = (
        constant(0, x.dtype),
        tuple(as_size(before + n + after) for n, (before, after) in zip(x.shape, margins)),
    )
    if shape == x.shape or estimated_count(x.shape) < _MIN_ELEMENTS or x.region is not state.region:
        return arrays.pad(x, margins, zero)
    key = (padded, x, *margins)  # Empty nodes are never merged, but a convolution and its gradient pad alike.
    if key not in x.region.computed:
        result = arrays.empty(x.dtype, shape)
        for axis, (before, after) in enumerate(margins):
            for start, size in ((0, before), (shape[axis] - after, after)):
                border = views.fill(zero, (*shape[:axis], size, *shape[axis + 1 :]))
                result = arrays.update(result, border, views.along(x.rank, axis, start))
        x.region.computed[key] = arrays.update(
            result, x, [(before, [(axis, 1)]) for axis, (before, _) in enumerate(margins)]
        )
    return x.region.computed[key]
