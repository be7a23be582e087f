"""Boxes cut from images and resized, as in the heads of detectors."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, check
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import F32, I64, Shape, Size, Value
from eddyflow.compiler.lower.registry import known_entries, result_dtype, rule, shape_from
from eddyflow.graph import Operation, errors


class _Samples:
    """Where the crops, of shape [box, row, column, channel], fall in the images."""

    def __init__(self, op: Operation, images: Shape, boxes: Value, owners: Value, sizes: Sequence[Size]) -> None:
        if len(images) != 4 or owners.rank != 1 or len(sizes) != 2:
            raise InvalidShapes("the shapes do not fit")
        for size in (*images[1:3], *sizes):
            check(as_index(size) > 0, "Expected images and crops of positive size, not {}", size)
        self._boxes, owners = maps.same_shape(boxes, (owners.shape[0], 4)), maps.cast(owners, I64)
        known = arrays.reduce("and", (owners >= 0) & (owners < images[0]))
        check(known, "box_index has values outside [0, batch_size)", error=errors.OutOfRangeError)
        self.shape = (owners.shape[0], *sizes, images[3])
        self._owners, self._nearest = views.spread(owners, self.shape, [0]), op.attrs["method"] == "nearest"
        rows_inside, self.rows, self.down = self._along(1, images[1])
        columns_inside, self.columns, self.across = self._along(2, images[2])
        self.inside = rows_inside & columns_inside

    def _along(self, axis: int, size: Size) -> tuple[Value, list[Value], Value]:
        """Whether each sample is in the image, the one or two pixels that it uses, and the second one's weight."""
        start, end = (views.part(self._boxes, 1, at, 1) for at in (axis - 1, axis + 1))
        last, gaps = (maps.cast(as_index(each) - 1, F32) for each in (size, self.shape[axis]))
        steps = maps.cast(views.positions((self.shape[0], self.shape[axis]), 1), F32)
        stride = (end - start) * last / maps.maximum(gaps, 1)
        places = maps.select(gaps > 0, start * last + steps * stride, 0.5 * (start + end) * last)
        inside = (places >= 0) & (places <= last)
        places = maps.select(inside, places + 0.5 if self._nearest else places, 0)
        low = maps.apply("floor", places)
        pixels = [low] if self._nearest else [low, maps.apply("ceil", places)]

        def spread(x: Value) -> Value:
            return views.spread(views.stored(x), self.shape, [0, axis])

        return spread(inside), [spread(maps.minimum(maps.cast(x, I64), size - 1)) for x in pixels], spread(places - low)

    def at(self, row: Value, column: Value) -> views.Addressing:
        return [(self._owners, ()), (row, ()), (column, ()), (0, [(3, 1)])]


def _blend(values: Sequence[Value], weight: Value) -> Value:
    return values[0] if len(values) == 1 else values[0] + (values[1] - values[0]) * weight


def _shares(value: Value, weight: Value, count: int) -> list[Value]:
    """The transpose of `_blend`."""
    return [value] if count == 1 else [value * (1 - weight), value * weight]


@rule("CropAndResize")
def _crop(op: Operation, images: Value, boxes: Value, owners: Value, size: Value) -> Value:
    if size.rank != 1 or min(sizes := known_entries(size), default=0) <= 0:
        raise InvalidShapes("not a size")
    where = _Samples(op, images.shape, boxes, owners, sizes)
    pixels = [[views.view(images, where.shape, where.at(y, x)) for x in where.columns] for y in where.rows]
    blended = _blend([_blend([maps.cast(each, F32) for each in row], where.across) for row in pixels], where.down)
    return views.stored(maps.select(where.inside, blended, op.attrs["extrapolation_value"]))


@rule("CropAndResizeGradImage")
def _crop_gradient(op: Operation, grads: Value, boxes: Value, owners: Value, sizes: Value) -> Value:
    shape = shape_from(sizes)
    where = _Samples(op, shape, boxes, owners, grads.shape[1:3])
    grads, total = maps.select(where.inside, maps.same_shape(grads, where.shape), 0), views.zeros(F32, shape)
    for y, row in zip(where.rows, _shares(grads, where.down, len(where.rows))):
        for x, share in zip(where.columns, _shares(row, where.across, len(where.columns))):
            total = arrays.update(total, share, where.at(y, x), "add")
    return maps.cast(total, result_dtype(op))
