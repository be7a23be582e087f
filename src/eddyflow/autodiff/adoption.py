"""Ops that were built before a branch, but reach the ys through one of its arms alone.

Their gradient is zero unless that arm is taken, so it is built within the arm's own gradient. The plan then moves
the forward work into the arm too (see plan/sink.py), and a step that skips the arm pays for neither.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable

from eddyflow.autodiff.paths import Paths
from eddyflow.autodiff.rules import has_own_gradient
from eddyflow.graph import Block, Operation, Role, Tensor
from eddyflow.graph.clone import inner_ops, used_tensors


def adopted_by(
    arm: Block, pending: set[Operation], paths: Paths, is_needed_outside: Callable[[Tensor], bool]
) -> set[Operation]:
    """Those of the `pending` ops whose gradient comes only from `arm`."""
    assert arm.owner is not None
    branch = arm.owner
    (other_arm,) = (block for block in branch.blocks if block is not arm)
    adopted: set[Operation] = set()
    candidates: list[tuple[int, Operation]] = []
    seen: set[Operation] = set()

    def consider(tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor in paths.between and tensor.op in pending and tensor.op not in seen:
                seen.add(tensor.op)
                heapq.heappush(candidates, (-tensor.op._id, tensor.op))

    def is_through_arm(tensor: Tensor, user: Tensor) -> bool:
        if user.op is branch.op:
            return other_arm.results[user.value_index] is not tensor
        return user.op in adopted or any(
            block is arm or (block.owner is not None and block.owner.op in adopted) for block in user.op.block.chain()
        )

    consider([*arm.results, *(tensor for op in arm.ops for tensor in used_tensors(op))])
    while candidates:  # Latest first, so that an op's users have been decided.
        _, op = heapq.heappop(candidates)
        outputs = [tensor for tensor in op.outputs if tensor in paths.between]
        if (
            _may_skip_gradient(op, paths)
            and not any(tensor.is_live or is_needed_outside(tensor) for tensor in outputs)
            and all(is_through_arm(tensor, user) for tensor in outputs for user in paths.users[tensor])
            and not any(tensor in paths.between and is_needed_outside(tensor) for tensor in _inner_tensors(op))
        ):
            adopted.add(op)
            consider(used_tensors(op))
    return adopted


def _inner_tensors(op: Operation) -> list[Tensor]:
    return [tensor for inner in inner_ops(op) for tensor in inner.outputs]


def _may_skip_gradient(op: Operation, paths: Paths) -> bool:
    """Not if the gradient may have an effect, or is rows: optimizers treat rows of zeros unlike no rows."""
    for each in (op, *inner_ops(op)):
        if each.definition.role is Role.TAPE and each.outputs[0] in paths.between:
            return False
        if each.construct is not None and not paths.between.isdisjoint(each.construct.tapes.values()):
            return False
        if not paths.between.isdisjoint(each.outputs) and (
            each.definition.effect or each.definition.gives_sparse_gradient or not has_own_gradient(each)
        ):
            return False
    return True
