"""Ops that treat each row along the last axis as a set or a sequence."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, register, static_dims
from eddyflow.ops.sparse.coordinates import SparseResult, check_bounds, check_order, from_rows, rows_of

_OPERATIONS = {"a-b": operator.sub, "b-a": lambda a, b: b - a, "intersection": operator.and_, "union": operator.or_}


def _rows(parts: Sequence[Value], validate: bool) -> tuple[dict[Any, list[Value]], list[int]]:
    """The rows of a dense tensor or of the three parts of a sparse one, and the shape that they are laid out in."""
    shape = list(parts[0].shape) if len(parts) == 1 else parts[2].tolist()
    if len(shape) < 2:
        raise ValueError(f"The input must have rank 2 or more, but has shape {shape}")
    if len(parts) == 1:
        return {key: parts[0][key].tolist() for key in np.ndindex(*shape[:-1])}, shape[:-1]
    check_bounds(*parts)
    if validate:
        check_order(parts[0])
    return rows_of(parts[0], parts[1]), shape[:-1]


def _sparse_inputs(name: str) -> str:
    return f"{name}_indices: int64, {name}_values: T, {name}_shape: int64"


class SetOperation(SparseResult):
    attrs = "set_operation: string; validate_indices: bool = True"
    differentiable = False

    def __init__(self, first: str, second: str) -> None:
        self.type, self.split = f"{first}To{second}SetOperation", 1 if first == "Dense" else 3
        operands = (
            f"{name}: T" if kind == "Dense" else _sparse_inputs(name)
            for name, kind in (("set1", first), ("set2", second))
        )
        self.signature = f"{', '.join(operands)} -> {_sparse_inputs('result')}"

    def rank(self, op: Operation) -> int | None:
        return op.inputs[0].rank if self.split == 1 else super().rank(op)

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        (a, outer), (b, other) = (
            _rows(parts, op.attrs["validate_indices"]) for parts in (inputs[: self.split], inputs[self.split :])
        )
        if outer != other:
            raise ValueError(f"The sets must be laid out in one shape, but have {outer} and {other}")
        combine: Any = _OPERATIONS[op.attrs["set_operation"]]
        rows = {key: sorted(combine(set(a.get(key, ())), set(b.get(key, ())))) for key in a.keys() | b.keys()}
        return from_rows(rows, outer, op.attrs["T"].numpy)


register(SetOperation("Dense", "Dense"))
register(SetOperation("Dense", "Sparse"))
register(SetOperation("Sparse", "Sparse"))


@register
class SetSize(Op):
    signature = f"{_sparse_inputs('set')} -> size: int32"
    attrs = "validate_indices: bool = True"
    differentiable = False

    def kernel(self, op: Operation, *parts: Value) -> Value:
        rows, outer = _rows(parts, op.attrs["validate_indices"])
        sizes = np.zeros(outer, np.int32)
        for key, row in rows.items():
            sizes[key] = len(set(row))
        return sizes


def _sequences(indices: Value, values: Value, shape: Value) -> tuple[dict[Any, list[Value]], list[int]]:
    """As `_rows`, but a sequence is as long as its indices say, whatever the shape's last size is."""
    return _rows([indices, values, np.append(shape[:-1], np.iinfo(np.int64).max)], validate=False)


def _levenshtein(a: list[Value], b: list[Value]) -> int:
    steps, others = np.arange(len(b) + 1), np.array(b, object)
    costs = steps
    for count, item in enumerate(a, 1):
        replaced = costs[:-1] + np.not_equal(others, np.array(item, object))
        direct = np.r_[count, np.minimum(costs[1:] + 1, replaced)]
        costs = np.minimum.accumulate(direct - steps) + steps  # Runs of insertions.
    return int(costs[-1])


@register
class EditDistance(Op):
    signature = f"{_sparse_inputs('hypothesis')}, {_sparse_inputs('truth')} -> output: float32"
    attrs = "normalize: bool = True"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        a, b = static_dims(op.inputs[2]), static_dims(op.inputs[5])
        if a is None or b is None:
            return None
        return tuple(None if None in pair else max(pair) for pair in zip(a[:-1], b[:-1]))

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        (guesses, outer), (truths, other) = _sequences(*inputs[:3]), _sequences(*inputs[3:])
        distances = np.zeros([max(pair) for pair in zip(outer, other, strict=True)], np.float32)
        for key in guesses.keys() | truths.keys():
            truth = truths.get(key, [])
            distances[key] = _levenshtein(guesses.get(key, []), truth)
            if op.attrs["normalize"]:
                distances[key] = distances[key] / len(truth) if truth else np.inf
        return distances
