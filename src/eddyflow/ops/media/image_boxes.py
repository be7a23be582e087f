"""Choosing boxes: non-max suppression and random crops around objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, shapes, static_value
from eddyflow.ops.sampling import philox

Overlap = Callable[[Any, np.ndarray], np.ndarray]  # Between the boxes at two arrays of indices, which broadcast.
_BLOCK = 128  # Candidates are compared with the chosen boxes this many at a time.


def _iou(boxes: np.ndarray) -> Overlap:
    """Intersection over union. A box may be given by either pair of opposite corners."""
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes must have shape [n, 4], not {boxes.shape}")
    (top, left), (bottom, right) = np.minimum(boxes.T[:2], boxes.T[2:]), np.maximum(boxes.T[:2], boxes.T[2:])
    area = (bottom - top) * (right - left)

    def overlap(one: Any, others: np.ndarray) -> np.ndarray:
        height = np.minimum(bottom[others], bottom[one]) - np.maximum(top[others], top[one])
        width = np.minimum(right[others], right[one]) - np.maximum(left[others], left[one])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.divide(shared, area[others] + area[one] - shared, out=np.zeros_like(shared), where=shared > 0)

    return overlap


def _select(overlap: Overlap, scores: np.ndarray, limit: int, threshold: Any, floor: Any) -> tuple[Any, Any]:
    """The best boxes that overlap no better one too much, and their scores."""
    order = np.argsort(-scores, kind="stable")
    order, chosen = order[scores[order] > floor], np.zeros(0, np.intp)
    for start in range(0, len(order), _BLOCK):
        if len(chosen) >= limit:
            break
        block = order[start : start + _BLOCK]
        block = block[~(overlap(chosen[:, None], block) >= threshold).any(0)]
        clashes, keep = np.triu(overlap(block[:, None], block) >= threshold, 1), np.ones(len(block), bool)
        for better in np.flatnonzero(clashes.any(1)):
            if keep[better]:
                keep &= ~clashes[better]
        chosen = np.concatenate([chosen, block[keep]])[:limit]
    return chosen, scores[chosen]


def _select_softly(
    overlap: Overlap, scores: np.ndarray, limit: int, threshold: Any, floor: Any, sigma: float
) -> tuple[Any, Any]:
    """As `_select`, but each chosen box also lowers the scores of those that it overlaps."""
    scores, left = scores.copy(), np.arange(len(scores))
    chosen: list[int] = []
    while (left := left[scores[left] > floor]).size and len(chosen) < limit:
        chosen.append(left[scores[left].argmax()])
        left = left[left != chosen[-1]]
        amount = overlap(chosen[-1], left)
        scores[left] *= np.exp(-0.5 / sigma * amount**2)
        left = left[~(amount >= threshold)]
    return np.array(chosen, np.intp), scores[chosen]


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1))


class NonMaxSuppression(Op):
    """The versions differ in which thresholds are inputs and in what they return besides the indices."""

    differentiable = False

    def __init__(self, version: str, thresholds: str, outputs: str = "", attrs: str = "") -> None:
        self.type = "NonMaxSuppression" + version
        self.signature = (
            f"boxes: T, scores: T, max_output_size: int32, {thresholds} -> selected_indices: int32{outputs}"
        )
        self.attrs = "T: floating = float32; " + attrs
        if "T_threshold" in thresholds:
            self.attrs += "; T_threshold: floating = float32"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        boxes, scores, limit = op.inputs[:3]
        columns = None if self.type.endswith("Overlaps") else 4
        shapes.merge_size(shapes.merge(boxes.dims, (None, columns))[0], shapes.with_rank(scores.dims, 1)[0])
        size = static_value(limit) if op.attrs.get("pad_to_max_output_size") else None
        return [() if arg.name == "valid_outputs" else (size,) for arg in self.spec.outputs]

    def kernel(
        self,
        op: Operation,
        boxes: Value,
        scores: Value,
        limit: Value,
        threshold: Value = None,
        floor: Value = -np.inf,
        sigma: Value = 0.0,
    ) -> Any:
        threshold = op.attrs["iou_threshold"] if threshold is None else threshold
        if scores.shape != boxes.shape[:1]:
            raise ValueError(f"Expected one score for each box, but got {scores.shape} for {boxes.shape}")
        if self.type.endswith("Overlaps"):
            indices, best = _select(lambda one, others: boxes[others, one], scores, int(limit), threshold, floor)
        else:
            if not 0 <= threshold <= 1 or sigma < 0:
                raise ValueError("iou_threshold must be in [0, 1], and soft_nms_sigma must not be negative")
            select: Any = partial(_select_softly, sigma=float(sigma)) if sigma > 0 else _select
            indices, best = select(_iou(boxes), scores, int(limit), threshold, floor)
        length = int(limit) if op.attrs.get("pad_to_max_output_size") else len(indices)
        found = {
            "selected_indices": _padded(indices, length),
            "selected_scores": _padded(best, length),
            "valid_outputs": len(indices),
        }
        return [found[arg.name] for arg in self.spec.outputs] if self.returns_many else found["selected_indices"]


_THRESHOLDS = "iou_threshold: T_threshold, score_threshold: T_threshold"
_PAD = "pad_to_max_output_size: bool = False"
register(NonMaxSuppression("", "", attrs="iou_threshold: float = 0.5"))
register(NonMaxSuppression("V2", "iou_threshold: T_threshold"))
register(NonMaxSuppression("V3", _THRESHOLDS))
register(NonMaxSuppression("V4", _THRESHOLDS, ", valid_outputs: int32", _PAD))
register(
    NonMaxSuppression(
        "V5",
        "iou_threshold: T, score_threshold: T, soft_nms_sigma: T",
        ", selected_scores: T, valid_outputs: int32",
        _PAD,
    )
)
register(NonMaxSuppression("WithOverlaps", "overlap_threshold: T, score_threshold: T"))


@register
class CombinedNonMaxSuppression(Op):
    signature = """boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32,
        iou_threshold: float32, score_threshold: float32
        -> nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32"""
    attrs = "pad_per_class: bool = False; clip_boxes: bool = True"
    differentiable = False

    def _length(self, op: Operation, per_class: Any, total: Any, classes: Any) -> Any:
        if not op.attrs["pad_per_class"] or total is None:
            return total
        return None if per_class is None or classes is None else min(total, per_class * classes)

    def shapes(self, op: Operation) -> Sequence[Dims]:
        batch, _, classes = shapes.with_rank(op.inputs[1].dims, 3)
        length = self._length(op, static_value(op.inputs[2]), static_value(op.inputs[3]), classes)
        return [(batch, length, 4), (batch, length), (batch, length), (batch,)]

    def kernel(
        self, op: Operation, boxes: Value, scores: Value, per_class: Value, total: Value, threshold: Value, floor: Value
    ) -> Any:
        batch, count, classes = scores.shape
        boxes = np.broadcast_to(boxes, (batch, count, classes, 4))
        length = int(self._length(op, per_class, total, classes))
        threshold = np.nextafter(threshold, np.float32(np.inf))  # Only this op keeps a box that is exactly at it.
        table, valid = np.zeros((batch, length, 6), np.float32), np.zeros(batch, np.int32)
        for image in range(batch):
            rows = [np.zeros((0, 6))]
            for label in range(classes):
                own = boxes[image, :, label]
                indices, best = _select(_iou(own), scores[image, :, label], int(per_class), threshold, floor)
                rows.append(np.column_stack([own[indices], best, np.full(len(best), label)]))
            found = np.concatenate(rows)
            found = found[np.argsort(-found[:, 4], kind="stable")[:length]]
            table[image], valid[image] = _padded(found, length), len(found)
        corners = table[..., :4].clip(0, 1) if op.attrs["clip_boxes"] else table[..., :4]
        return corners, table[..., 4], table[..., 5], valid


_CROP_ATTRS = """T: integer; seed: int = 0; seed2: int = 0; aspect_ratio_range: list(float) = [0.75, 1.33];
    area_range: list(float) = [0.05, 1.0]; max_attempts: int = 100; use_image_if_no_bounding_boxes: bool = False"""


@register
class SampleDistortedBoundingBox(Op):
    signature = "image_size: T, bounding_boxes: float32 -> begin: T, size: T, bboxes: float32"
    attrs = _CROP_ATTRS + "; min_object_covered: float = 0.1"
    effect = has_state = True
    differentiable = False

    def initial_state(self, op: Operation) -> Value:
        return philox.new_state(op.attrs["seed"], op.attrs["seed2"])

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(3,), (3,), (1, 1, 4)]

    def kernel(self, op: Operation, state: Value, size: Value, boxes: Value, covered: Value = None) -> Any:
        covered = op.attrs["min_object_covered"] if covered is None else float(covered)
        if size.shape != (3,) or boxes.ndim != 3 or boxes.shape[2] != 4 or ((boxes < 0) | (boxes > 1)).any():
            raise ValueError("Expected [height, width, channels], and boxes of shape [batch, n, 4] within [0, 1]")
        if not boxes.size and not op.attrs["use_image_if_no_bounding_boxes"]:
            raise ValueError("No bounding boxes were given; set use_image_if_no_bounding_boxes to allow that")
        height, width, _ = size.tolist()
        extent = np.array([height, width] * 2, np.float32)
        objects = (boxes.reshape(-1, 4) * extent if boxes.size else extent[None] * [0, 0, 1, 1]).astype(int).tolist()
        attempts = op.attrs["max_attempts"]
        words = philox.stream(state)
        crops = (_random_crop(op, words, height, width) for _ in range(attempts))
        crop = next((each for each in crops if each and _covers(each, objects, covered)), (0, 0, height, width))
        top, left, bottom, right = crop
        corners = (np.array(crop, np.float32) / extent).reshape(1, 1, 4)
        return philox.advanced(state, attempts), [top, left, 0], np.array([bottom - top, right - left, -1]), corners


def _random_crop(op: Operation, words: Iterator[int], height: int, width: int) -> tuple[int, int, int, int] | None:
    """The corners of one attempt, if it fits. Words are drawn in the order that gives TensorFlow's crops."""
    low, high = np.array(op.attrs["aspect_ratio_range"], np.float32)
    aspect = np.float32(next(words) % 2**23 / 2**23) * (high - low) + low
    least, most = (np.float32(share) * width * height for share in op.attrs["area_range"])
    rows, most_rows = round(np.sqrt(least / aspect)), round(np.sqrt(most / aspect))
    if round(most_rows * aspect) > width:
        most_rows = int((width + 0.5) / aspect)
    most_rows = min(most_rows, height)
    rows = rows + next(words) % (most_rows - rows + 1) if rows < most_rows else most_rows
    if rows * round(rows * aspect) < least:
        rows += 1
    if rows * round(rows * aspect) > most:
        rows -= 1
    columns = round(rows * aspect)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top = next(words) % (height - rows) if rows < height else 0
    left = next(words) % (width - columns) if columns < width else 0
    return top, left, top + rows, left + columns


def _covers(crop: tuple[int, int, int, int], objects: list[list[int]], share: float) -> bool:
    for top, left, bottom, right in objects:
        rows, columns = min(bottom, crop[2]) - max(top, crop[0]), min(right, crop[3]) - max(left, crop[1])
        if (area := (bottom - top) * (right - left)) >= 1 and max(rows, 0) * max(columns, 0) >= share * area:
            return True
    return False


@register
class SampleDistortedBoundingBoxV2(SampleDistortedBoundingBox):
    signature = SampleDistortedBoundingBox.signature.replace(" ->", ", min_object_covered: float32 ->")
    attrs = _CROP_ATTRS


@register
class BipartiteMatch(Op):
    """Pairs rows with columns greedily, nearest first. Those left over get -1."""

    signature = (
        "distance_mat: float32, num_valid_rows: float32"
        " -> row_to_col_match_indices: int32, col_to_row_match_indices: int32"
    )
    attrs = "top_k: int = -1"
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        rows, columns = shapes.merge(op.inputs[0].dims, (None, None)) or (None, None)
        return [(rows,), (columns,)]

    def kernel(self, op: Operation, distances: Value, num_valid_rows: Value) -> Any:
        (rows, columns), valid = distances.shape, int(num_valid_rows.item())
        if valid > rows:
            raise ValueError(f"num_valid_rows is {valid}, but there are only {rows} rows")
        valid = rows if valid < 0 else valid
        to_column, to_row = np.full(rows, -1), np.full(columns, -1)
        left = min(valid, columns, op.attrs["top_k"] if op.attrs["top_k"] > 0 else columns)
        for place in np.argsort(distances[:valid], axis=None, kind="stable"):
            if not left:
                break
            row, column = divmod(place, columns)
            if to_column[row] < 0 and to_row[column] < 0:
                to_column[row], to_row[column], left = column, row, left - 1
        return to_column, to_row
