"""Selecting, sampling and drawing boxes."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from eddyflow.api.numerical import random
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import raw


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes, leaving out each that overlaps a better one by more than `iou_threshold`.

    Of boxes with equal scores the first comes first, which TensorFlow does not promise.
    """
    with name_scope(name, "non_max_suppression", [boxes, scores]):
        return raw.NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold)


def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The indices of `non_max_suppression`, padded on request, and the number that are valid."""
    with name_scope(name, "non_max_suppression_padded", [boxes, scores]):
        return tuple(
            raw.NonMaxSuppressionV4(
                boxes,
                scores,
                max_output_size,
                iou_threshold,
                score_threshold,
                pad_to_max_output_size=pad_to_max_output_size,
            )
        )


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The indices and scores of the boxes kept. With `soft_nms_sigma`, overlap lowers a score."""
    with name_scope(name, "non_max_suppression_with_scores", [boxes, scores]):
        return tuple(
            raw.NonMaxSuppressionV5(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)[:2]
        )


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    name: str | None = None,
) -> Tensor:
    """As `non_max_suppression`, from a square matrix of the boxes' overlaps."""
    with name_scope(name, "non_max_suppression_overlaps", [overlaps, scores]):
        return raw.NonMaxSuppressionWithOverlaps(overlaps, scores, max_output_size, overlap_threshold, score_threshold)


class Detections(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Detections:
    """Non-max suppression by class for a batch: the padded boxes, scores and classes, and their counts."""
    with name_scope(name, "combined_non_max_suppression", [boxes, scores]):
        return Detections(
            *raw.CombinedNonMaxSuppression(
                boxes,
                scores,
                max_output_size_per_class,
                max_total_size,
                iou_threshold,
                score_threshold,
                pad_per_class=pad_per_class,
                clip_boxes=clip_boxes,
            )
        )


class Crop(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Crop:
    """A random crop that covers enough of one of the boxes: its start, its size and its box."""
    with name_scope(name, "sample_distorted_bounding_box", [image_size, bounding_boxes]):
        if not seed and not seed2:
            seed, seed2 = random.get_seed(None)
        return Crop(
            *raw.SampleDistortedBoundingBoxV2(
                image_size,
                bounding_boxes,
                min_object_covered,
                seed=seed,
                seed2=seed2,
                area_range=area_range,
                aspect_ratio_range=aspect_ratio_range,
                max_attempts=max_attempts,
                use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
            )
        )


def draw_bounding_boxes(images: Any, boxes: Any, name: str | None = None, colors: Any = None) -> Tensor:
    """A batch of images with the outlines of `boxes`, whose corners are fractions of the image's size."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def bipartite_match(distance_mat: Any, num_valid_rows: Any, top_k: int = -1, name: str = "bipartite_match") -> Any:
    """Pair rows with columns greedily, nearest first. Gives each row's column and each column's row, or -1."""
    return raw.BipartiteMatch(distance_mat, num_valid_rows, top_k=top_k, name=name)
