"""einsum and tensordot, as transposes and reshapes around matrix products."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from eddyflow.api.numerical.math import same_type
from eddyflow.graph import Tensor, dtypes, name_scope, shapes, static_value
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.linear_algebra.einsum import Labelled, contract, evaluate
from eddyflow.ops.sizes import from_the_front


def einsum(equation: str, *inputs: Any, name: str | None = None, optimize: Any = None) -> Tensor:
    """Operands are multiplied from left to right, whatever `optimize` says."""
    del optimize  # The order of the products changes only their cost.
    with name_scope(name, "einsum", list(inputs)):
        return evaluate(equation, same_type(**{f"input_{i}": x for i, x in enumerate(inputs)}))


def _paired_axes(axes: Any, rank: int | None) -> tuple[Any, Any]:
    axes = convert(axes, preferred_dtype=dtypes.int32) if not isinstance(axes, (list, tuple)) else axes
    if isinstance(axes, Tensor) and axes.rank == 0:
        count = static_value(axes)
        if count is None or count < 0 or (rank is not None and count > rank):
            raise ValueError(f"axes must be a constant from 0 to the operands' rank, but is {count}")
        return list(range(-count, 0)), list(range(count))
    if not isinstance(axes, Tensor) and len(axes) != 2:
        raise ValueError("`axes` takes one integer, or a pair with an entry for each operand.")
    return axes[0], axes[1]


def _flattened(x: Tensor, axes: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix whose columns run over `axes`, and the sizes of the other axes. Needs nothing static."""
    sizes, rank = shape_of(x), raw.Rank(x)
    axes = from_the_front(raw.Reshape(axes, [-1]), rank)
    free = raw.ListDiff(raw.Range(0, rank, 1), axes)[0]
    outer, inner = raw.GatherV2(sizes, free, 0), raw.GatherV2(sizes, axes, 0)
    return raw.Reshape(raw.Transpose(x, raw.ConcatV2([free, axes], 0)), [raw.Prod(outer, 0), raw.Prod(inner, 0)]), outer


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """The sum of products of `a` and `b` over pairs of axes, as NumPy's `tensordot` gives it."""
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = same_type(a=a, b=b)
        pair = [
            convert(list(each) if isinstance(each, range) else each, dtypes.int32, "axes")
            for each in _paired_axes(axes, a.rank)
        ]
        mine, theirs = map(static_value, pair)
        if mine is None or theirs is None or a.rank is None or b.rank is None:
            (x, rows), (y, columns) = _flattened(a, pair[0]), _flattened(b, pair[1])
            return raw.Reshape(raw.MatMul(x, y, transpose_b=True), raw.ConcatV2([rows, columns], 0), name=scope)
        if mine.size != theirs.size:
            raise ValueError(f"Different number of contraction axes in a and b: {mine.size} != {theirs.size}.")
        left: list[Hashable] = list(range(a.rank))
        right: list[Hashable] = list(range(a.rank, a.rank + b.rank))
        for i, j in zip(mine.flat, theirs.flat):
            right[shapes.checked_axis(j, b.rank)] = shapes.checked_axis(i, a.rank)
        return raw.Identity(contract(Labelled(a, left), Labelled(b, right), set()).tensor, name=scope)
