"""Cropping an image before its pixels are converted, so that only those that are kept cost anything.

    y = cast(x) * c;  size = shape(y);  z = slice(y, ...)    =>    size = shape(x);  z = cast(slice(x, ...)) * c

The compiler fuses such steps by itself, but those between decoding and resizing run on NumPy.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from eddyflow.graph import Graph, shapes
from eddyflow.ops import raw
from eddyflow.ops.array.slicing import Slice, StridedSlice
from eddyflow.ops.core.basic import Shape
from eddyflow.plan import Apply, Plan, Step
from eddyflow.plan.steps import used_slots

_IMAGE_RANK = 3


def crop_first(plan: Plan) -> None:
    conversions = {step.outputs[0]: step for step in plan.steps if _converts_pixels(plan, step)}
    if not conversions:
        return
    for step in plan.steps:
        while isinstance(step.op.definition, Shape) and step.inputs[0] in conversions:
            step.inputs = (_image_of(plan, conversions[step.inputs[0]]),)
    uses = Counter([*plan.results, *(slot for step in plan.steps for slot in used_slots(step))])
    replacements: dict[Step, list[Step]] = {}
    for step in plan.steps:
        if not isinstance(step.op.definition, (Slice, StridedSlice)):
            continue
        crop, after = step, []
        while (conversion := conversions.get(crop.inputs[0])) is not None and uses[crop.inputs[0]] == 1:
            crop, moved = _swapped(plan, conversion, crop)
            after.append(moved)
            replacements[conversion] = []
        replacements[step] = [crop, *reversed(after)]
    plan.steps = [each for step in plan.steps for each in replacements.get(step, [step])]


def _converts_pixels(plan: Plan, step: Step) -> bool:
    """Whether it maps each value of one image to a float, which cannot fail for the pixels that are cut off."""
    if not isinstance(step, Apply) or not step.op.definition.elementwise or len(step.outputs) != 1:
        return False
    result = plan.tensors[step.outputs[0]]
    is_image = result.rank == _IMAGE_RANK and not shapes.is_known(result.dims)
    return is_image and result.dtype.is_floating and sum(not _is_number(plan, slot) for slot in step.inputs) == 1


def _is_number(plan: Plan, slot: int) -> bool:
    return slot in plan.constants and plan.tensors[slot].dims == ()


def _image_of(plan: Plan, conversion: Step) -> int:
    return next(slot for slot in conversion.inputs if not _is_number(plan, slot))


def _swapped(plan: Plan, conversion: Step, crop: Step) -> tuple[Step, Step]:
    image, between = _image_of(plan, conversion), len(plan.tensors)
    with Graph().as_default():
        dtype, dims = plan.tensors[image].dtype.base_dtype, plan.tensors[crop.outputs[0]].dims
        plan.tensors.append(raw.Placeholder(dtype=dtype, shape=dims))
    operands = tuple(between if slot == image else slot for slot in conversion.inputs)
    return (
        replace(crop, inputs=(image, *crop.inputs[1:]), outputs=(between,)),
        replace(conversion, inputs=operands, outputs=crop.outputs),
    )
