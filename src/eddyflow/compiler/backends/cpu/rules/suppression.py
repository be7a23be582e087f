"""Non-max suppression: the boxes are taken from the best down, and each is compared with all that were chosen."""

from __future__ import annotations

import math

import numpy as np

from eddyflow.compiler.backends.cpu.rules.registry import rule
from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, as_size, check, constant, placed
from eddyflow.compiler.ir.high_level import TopK
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import I32, I64, Size, Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import checked_size, from_size, scalar
from eddyflow.compiler.lower.rules.gathering import take
from eddyflow.compiler.lower.rules.loops import at_most, repeat_while
from eddyflow.graph import Operation

_FIELDS = 5  # Of a box: its top, left, bottom, right and area.


def _fields(boxes: Value, number: Value) -> list[Value]:
    y1, x1, y2, x2 = (views.element(boxes, [number, corner]) for corner in range(4))
    top, left, bottom, right = maps.minimum(y1, y2), maps.minimum(x1, x2), maps.maximum(y1, y2), maps.maximum(x1, x2)
    return [top, left, bottom, right, (bottom - top) * (right - left)]


def _overlaps(box: list[Value], others: list[Value]) -> Value:
    """Intersection over union."""
    height, width = (
        maps.minimum(box[far], others[far]) - maps.maximum(box[near], others[near]) for near, far in ((0, 2), (1, 3))
    )
    shared = maps.maximum(height, 0) * maps.maximum(width, 0)
    return maps.select(shared > 0, shared / (box[4] + others[4] - shared), 0)


def _chosen(boxes: Value, scores: Value, limit: Value, threshold: Value, floor: Value) -> tuple[Value, Size]:
    """The numbers of the chosen boxes, followed by unwritten entries, and how many there are."""
    total = scores.shape[0]
    is_eligible = maps.cast(scores, floor.dtype) > floor
    ranked = views.stored(maps.select(is_eligible, scores, -math.inf))
    order = flow.choose(
        as_index(total) > 0,
        lambda: placed(TopK(ranked), (scores.dtype, (total,)), (I32, (total,))).outs[1],
        lambda: views.zeros(I32, (total,)),
    )
    eligible = arrays.reduce("add", maps.cast(is_eligible, I64))
    room = as_size(flow.clamp(limit, 0, total) + 1)

    def consider(rank: Value, count: Value, numbers: Value, table: Value) -> list[Value]:
        number = views.row(order, rank)
        box, known = _fields(boxes, maps.cast(number, I64)), at_most(count, room)
        others = [views.part(views.row(table, field), 0, 0, known) for field in range(_FIELDS)]
        clashes = arrays.reduce("or", maps.cast(_overlaps(box, others), threshold.dtype) >= threshold)
        # A box that clashes is written too, and then overwritten.
        table = arrays.update(table, views.pack(box, boxes.dtype), [(0, [(0, 1)]), (count, ())])
        return [rank + 1, count + maps.cast(~clashes, I64), arrays.update_row(numbers, count, number), table]

    _, count, numbers, _ = repeat_while(
        lambda rank, count, *_: (rank < eligible) & (count < limit),
        consider,
        constant(0, I64),
        constant(0, I64),
        arrays.empty(I32, (room,)),
        arrays.empty(boxes.dtype, (_FIELDS, room)),
    )
    return numbers, at_most(count, total)


@rule("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5")
def _suppress(op: Operation, boxes: Value, scores: Value, limit: Value, *given: Value) -> list[Value]:
    if boxes.rank != 2 or scores.rank != 1:
        raise InvalidShapes("the shapes do not fit")
    if len(given) > 2 and (given[2].const is None or given[2].const != 0):
        raise NotNative("it may be soft")
    boxes = maps.same_shape(boxes, (scores.shape[0], 4))
    defaults = [constant(op.attrs.get("iou_threshold", 0), boxes.dtype), constant(-math.inf, boxes.dtype)]
    threshold, floor = (
        maps.cast(scalar(each), np.promote_types(each.dtype, boxes.dtype))
        for each in [*given, *defaults[len(given) :]][:2]
    )
    check((threshold >= 0) & (threshold <= 1), "iou_threshold must be in [0, 1]")
    limit = maps.cast(scalar(limit), I64)
    numbers, count = _chosen(boxes, scores, limit, threshold, floor)
    numbers = views.stored(views.part(numbers, 0, 0, count))
    found = {"selected_indices": numbers, "selected_scores": take(scores, maps.cast(numbers, I64))}
    if op.attrs.get("pad_to_max_output_size"):
        length = checked_size(limit, "max_output_size")
        found = {name: arrays.update(views.zeros(x.dtype, (length,)), x, views.whole(1)) for name, x in found.items()}
    found["valid_outputs"] = from_size(count, I32)
    return [found[arg.name] for arg in op.definition.spec.outputs]
