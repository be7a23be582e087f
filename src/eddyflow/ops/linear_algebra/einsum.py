"""Sums of products over labelled axes, as transposes and reshapes around matrix products."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from eddyflow.graph import Tensor, dtypes, shapes
from eddyflow.ops.build import convert, raw, shape_of
from eddyflow.ops.expansions import Attrs, expansion

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class Labelled(NamedTuple):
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

    def keeping(self, needed: set[Hashable]) -> Labelled:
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
        return Labelled(x, [label for label in labels if label in needed])


def _product(sizes: list[Any]) -> Any:
    known = math.prod(size for size in sizes if isinstance(size, int))
    unknown = [size for size in sizes if not isinstance(size, int)]
    return reduce(operator.mul, unknown + [known] * (known != 1 or not unknown))


def contract(a: Labelled, b: Labelled, needed: set[Hashable]) -> Labelled:
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [each for each in shared if each in needed], [each for each in shared if each not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    if not summed:
        labels = batch + rows + columns
        return Labelled(_expanded(a, labels) * _expanded(b, labels), labels)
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
        sizes = Labelled(result, batch).sizes(batch) + a.sizes(rows) + b.sizes(columns)
        result = raw.Reshape(result, convert(sizes, dtypes.int32, "shape"))
    return Labelled(result, batch + rows + columns)


def _expanded(x: Labelled, labels: list[Hashable]) -> Tensor:
    tensor = x.arranged([label for label in labels if label in x.labels])
    for axis, label in enumerate(labels):
        if label not in x.labels:
            tensor = raw.ExpandDims(tensor, axis)
    return tensor


def _labels(term: str, spare: int) -> list[Hashable]:
    """Letters, and for the `spare` axes under an ellipsis their distances from its end."""
    before, dots, after = term.partition("...")
    return [*before, *range(spare if dots else 0, 0, -1), *after]


def _operand(term: str, x: Tensor) -> Labelled:
    named = len(term.replace("...", ""))
    if x.rank is None:
        if "..." in term:
            raise ValueError(f"The rank of '{x.name}' must be known, since its subscripts '{term}' have an ellipsis")
        x = raw.EnsureShape(x, shape=[None] * named)
    labels = _labels(term, x.rank - named)
    if len(labels) != x.rank:
        raise ValueError(f"The subscripts '{term}' do not fit '{x.name}', which has shape {x.shape}")
    return Labelled(x, labels)


def evaluate(equation: str, inputs: Sequence[Tensor]) -> Tensor:
    """The result of an einsum equation. Operands are multiplied from left to right."""
    given, arrow, result_term = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if not all(_TERM.fullmatch(term) for term in [*terms, result_term]):
        raise ValueError(f"Indices have incorrect format: {equation}")
    if len(terms) != len(inputs):
        raise ValueError(f"Got {len(inputs)} arguments for the equation '{equation}', expecting {len(terms)}")
    if not arrow:
        result_term = "..." + "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    operands = list(map(_operand, terms, inputs))
    known = {label for operand in operands for label in operand.labels}
    wanted = _labels(result_term, sum(isinstance(label, int) for label in known))
    if not set(wanted) <= known or len(set(wanted)) != len(wanted):
        raise ValueError(f"Each output subscript of '{equation}' must appear once, and in an input too")
    total, *rest = operands
    while rest:
        other = rest.pop(0)
        later = set(wanted).union(*(operand.labels for operand in rest))
        total = contract(total.keeping(later | set(other.labels)), other.keeping(later | set(total.labels)), later)
    return total.keeping(set(wanted)).arranged(wanted)


@expansion("Einsum", "inputs: N*T -> output: T", "equation: string")
def _einsum(attrs: Attrs, *inputs: Tensor) -> Tensor:
    return evaluate(attrs["equation"], inputs)
