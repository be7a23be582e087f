"""einsum and tensordot, as transposes and reshapes around matrix products."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from eddyflow.api.numerical.math import same_type
from eddyflow.graph import Tensor, dtypes, name_scope, shapes, static_value
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.sizes import from_the_front

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class _Labelled(NamedTuple):
    """A tensor with a name for each axis."""

    tensor: Tensor
    labels: list[Hashable]

    def sizes(self, labels: Sequence[Hashable]) -> list[Any]:
        """Numbers where they are static, else scalar tensors."""
        x, axes = self.tensor, map(self.labels.index, labels)
        return [shape_of(x)[axis] if x.dims[axis] is None else x.dims[axis] for axis in axes]

    def arranged(self, labels: list[Hashable]) -> Tensor:
        if labels == self.labels:
            return self.tensor
        return raw.Transpose(self.tensor, [self.labels.index(label) for label in labels])

    def as_matrices(self, batch: list[Hashable], free: list[Hashable], summed: list[Hashable]) -> tuple[Tensor, bool]:
        """A stack of matrices, and whether the summed axis comes before the free one, which may spare a copy."""
        summed_first = self.labels == batch + summed + free
        groups = (summed, free) if summed_first else (free, summed)
        tensor = self.arranged(batch + groups[0] + groups[1])
        if len(free) != 1 or len(summed) != 1:
            tensor = raw.Reshape(tensor, self.sizes(batch) + [_product(self.sizes(group)) for group in groups])
        return tensor, summed_first

    def keeping(self, needed: set[Hashable]) -> _Labelled:
        """With diagonals taken where a label repeats, and summed over the axes that are not `needed`."""
        x, labels = self
        for label in dict.fromkeys(labels):
            while labels.count(label) > 1:
                first = labels.index(label)
                pair = [first, labels.index(label, first + 1)]
                rest = [axis for axis in range(len(labels)) if axis not in pair]
                shapes.merge_size(x.dims[pair[0]], x.dims[pair[1]])
                x, labels = raw.MatrixDiagPart(raw.Transpose(x, rest + pair)), [labels[i] for i in rest] + [label]
        if axes := [axis for axis, label in enumerate(labels) if label not in needed]:
            x = raw.Sum(x, axes)
        return _Labelled(x, [label for label in labels if label in needed])


def _product(sizes: list[Any]) -> Any:
    known = math.prod(size for size in sizes if isinstance(size, int))
    unknown = [size for size in sizes if not isinstance(size, int)]
    return reduce(operator.mul, unknown + [known] * (known != 1 or not unknown))


def _contract(a: _Labelled, b: _Labelled, needed: set[Hashable]) -> _Labelled:
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [each for each in shared if each in needed], [each for each in shared if each not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    if not summed:
        labels = batch + rows + columns
        return _Labelled(_expanded(a, labels) * _expanded(b, labels), labels)
    for label in summed:
        shapes.merge_size(a.tensor.dims[a.labels.index(label)], b.tensor.dims[b.labels.index(label)])
    (x, flip_x), (y, y_is_upright) = a.as_matrices(batch, rows, summed), b.as_matrices(batch, columns, summed)
    if not batch:
        result = raw.MatMul(x, y, transpose_a=flip_x, transpose_b=not y_is_upright)
    else:
        if x.dtype.is_complex:  # A batched product can only take adjoints.
            x, y = raw.Conj(x) if flip_x else x, y if y_is_upright else raw.Conj(y)
        result = raw.BatchMatMulV2(x, y, adj_x=flip_x, adj_y=not y_is_upright)
    if len(rows) != 1 or len(columns) != 1:
        sizes = _Labelled(result, batch).sizes(batch) + a.sizes(rows) + b.sizes(columns)
        result = raw.Reshape(result, convert(sizes, dtypes.int32, "shape"))
    return _Labelled(result, batch + rows + columns)


def _expanded(x: _Labelled, labels: list[Hashable]) -> Tensor:
    tensor = x.arranged([label for label in labels if label in x.labels])
    for axis, label in enumerate(labels):
        if label not in x.labels:
            tensor = raw.ExpandDims(tensor, axis)
    return tensor


def _labels(term: str, spare: int) -> list[Hashable]:
    """Letters, and for the `spare` axes under an ellipsis their distances from its end."""
    before, dots, after = term.partition("...")
    return [*before, *range(spare if dots else 0, 0, -1), *after]


def _operand(term: str, x: Tensor) -> _Labelled:
    named = len(term.replace("...", ""))
    if x.rank is None:
        if "..." in term:
            raise ValueError(f"The rank of '{x.name}' must be known, since its subscripts '{term}' have an ellipsis")
        x = raw.EnsureShape(x, shape=[None] * named)
    labels = _labels(term, x.rank - named)
    if len(labels) != x.rank:
        raise ValueError(f"The subscripts '{term}' do not fit '{x.name}', which has shape {x.shape}")
    return _Labelled(x, labels)


def einsum(equation: str, *inputs: Any, name: str | None = None, optimize: Any = None) -> Tensor:
    """Operands are multiplied from left to right, whatever `optimize` says."""
    given, arrow, result_term = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if not all(_TERM.fullmatch(term) for term in [*terms, result_term]):
        raise ValueError(f"Indices have incorrect format: {equation}")
    if len(terms) != len(inputs):
        raise ValueError(f"Got {len(inputs)} arguments for the equation '{equation}', expecting {len(terms)}")
    if not arrow:
        result_term = "..." + "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    with name_scope(name, "einsum", list(inputs)):
        operands = list(map(_operand, terms, same_type(**{f"input_{i}": x for i, x in enumerate(inputs)})))
        known = {label for operand in operands for label in operand.labels}
        wanted = _labels(result_term, sum(isinstance(label, int) for label in known))
        if not set(wanted) <= known or len(set(wanted)) != len(wanted):
            raise ValueError(f"Each output subscript of '{equation}' must appear once, and in an input too")
        total, *rest = operands
        while rest:
            other = rest.pop(0)
            later = set(wanted).union(*(operand.labels for operand in rest))
            total = _contract(total.keeping(later | set(other.labels)), other.keeping(later | set(total.labels)), later)
        return total.keeping(set(wanted)).arranged(wanted)


def _paired_axes(axes: Any, rank: int | None) -> tuple[Any, Any]:
    axes = convert(axes, preferred_dtype=dtypes.int32) if not isinstance(axes, (list, tuple)) else axes
    if isinstance(axes, Tensor) and axes.rank == 0:
        count = static_value(axes)
        if count is None or count < 0 or (rank is not None and count > rank):
            raise ValueError(f"axes must be a constant from 0 to the operands' rank, but is {count}")
        return list(range(-count, 0)), list(range(count))
    if not isinstance(axes, Tensor) and len(axes) != 2:
        raise ValueError("axes must be an integer or have length 2.")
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
        return raw.Identity(_contract(_Labelled(a, left), _Labelled(b, right), set()).tensor, name=scope)
