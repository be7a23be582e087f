"""The gradient of `concat([x[:i], rows, x[j:]])`, at the cost of the rows.

Taken op by op, it adds two long slices into a tensor of zeros, which makes a loop that replaces each row in turn
quadratic. If the result is as long as `x`, the gradient of `x` is the same splice with zeros for the rows, and
native code does that in place.
"""

from __future__ import annotations

from typing import Any

from eddyflow.autodiff.rules import has_own_gradient, input_gradients
from eddyflow.graph import Operation, Tensor, static_entries
from eddyflow.graph.building import Using
from eddyflow.ops import convert, raw, zeros_like
from eddyflow.ops.array.shaping import ConcatV2
from eddyflow.ops.array.slicing import StridedSlice, decode_index, masks_of
from eddyflow.ops.core.control import BranchBuilder
from eddyflow.ops.sizes import shaped, size_along, static_int


def _parts_and_axis(op: Operation) -> tuple[list[Tensor], int | None]:
    """The tensors that a concat joins, and the axis counted from the front, if that is known."""
    assert isinstance(op.definition, ConcatV2)
    axis, rank = static_int(op.inputs[op.definition.axis]), op.outputs[0].rank
    return op.inputs[op.definition.parts], None if axis is None or not rank else axis % rank


def _range_along(tensor: Tensor, axis: int) -> slice | None:
    """If the tensor is a range of another along `axis`, and whole along the rest: a slice with None at open ends."""
    op = tensor.op
    if type(op.definition) is not StridedSlice or not has_own_gradient(op):
        return None
    strides, rank = static_entries(op.inputs[3]), op.inputs[0].rank
    if strides is None or rank is None:
        return None
    index = list(decode_index(op.attrs, [0] * len(strides), [0] * len(strides), strides))
    gap = index.index(...) if ... in index else len(index)
    whole = slice(None, None, 1)
    index[gap : gap + 1] = [whole] * (rank - len(index) + index.count(...))
    found = index.pop(axis)
    is_range = isinstance(found, slice) and found.step == 1
    return found if is_range and all(entry == whole for entry in index) else None


def is_splice(op: Operation) -> bool:
    """Whether an op joins the start of some tensor, other rows, and the end of that tensor."""
    if not isinstance(op.definition, ConcatV2) or not has_own_gradient(op):
        return False
    parts, axis = _parts_and_axis(op)
    if len(parts) < 3 or axis is None:
        return False
    head, tail = _range_along(parts[0], axis), _range_along(parts[-1], axis)
    if head is None or tail is None or head.start is not None or tail.stop is not None:
        return False
    whole = parts[0].op.inputs[0]
    return whole is parts[-1].op.inputs[0] and not whole.is_live and parts[0].op.block is parts[-1].op.block is op.block


def splice_gradients(op: Operation, grad: Any) -> list[tuple[Tensor, Tensor]]:
    """The gradients of the rows, and of the tensor that they were spliced into."""
    (head, *rows, tail), axis = _parts_and_axis(op)
    whole = head.op.inputs[0]
    of_head, *of_rows, of_tail = [part for part in input_gradients(op, [grad]) if part is not None]

    def in_place() -> Tensor:
        kept = [raw.StridedSlice(grad, *end.op.inputs[1:], **masks_of(end.op)) for end in (head, tail)]
        return shaped(raw.ConcatV2([kept[0], *map(zeros_like, of_rows), kept[1]], axis), whole.dims)

    def by_parts() -> Tensor:
        total = zeros_like(whole)
        for end, part in ((head, of_head), (tail, of_tail)):
            total = raw.StridedSliceAdd(total, *end.op.inputs[1:], part, **masks_of(end.op))
        return total

    with op.graph.name_scope(op.name + "_grad") as scope, Using(op.graph, gradient_of=op):
        grad = convert(grad)
        before, after = size_along(whole, axis), size_along(op.outputs[0], axis)
        if isinstance(before, int) and isinstance(after, int):
            of_whole = in_place() if before == after else by_parts()
        else:
            builder, same_length = BranchBuilder(op.graph, scope + "splice"), raw.Equal(before, after)
            with builder.arm(True):
                if_same = in_place()
            with builder.arm(False):
                otherwise = by_parts()
            of_whole = shaped(builder.finish(same_length, [if_same], [otherwise]).outputs[0], whole.dims)
    return [*zip(rows, of_rows), (whole, of_whole)]
