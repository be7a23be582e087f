"""What a plan's slot holds while it is lowered, taken apart into core values and put together again.

A slot holds a tensor or scalar, a Python object (a REF scalar), or a `TensorList`: a list of tensors kept as
one column for each leaf of its items.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.control_flow import Leaf, SizeLeaf
from eddyflow.compiler.ir.nodes import Spec
from eddyflow.compiler.ir.values import BOOL, I64, REF, Size, Value
from eddyflow.compiler.lower import host_calls
from eddyflow.compiler.lower.host_calls import OBJECT


@dataclass(frozen=True)
class Parts:
    """The structure of a small integer tensor whose scalars are separate leaves, since some never change."""

    dtype: np.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ListStructure:
    """`item` is None while nothing was set. Each of `kinds` is FIXED, ROWS, or one of those per boxed axis."""

    growable: bool
    item: Any = None
    kinds: tuple[Any, ...] = ()
    flagged: bool = False


FIXED, ROWS = "fixed", "rows"


@dataclass(frozen=True)
class Column:
    """One leaf of every item.

    FIXED: `data` is the leaf itself, the same in every item. ROWS: the leaves are the rows of `data`.
    Otherwise each has a buffer of its own: `data` holds their owners, and `sizes` one column per axis.
    """

    kind: Any
    data: Any
    addresses: Any = None
    sizes: tuple[Column, ...] = ()


@dataclass(frozen=True)
class TensorList:
    """Items from `length` on are holes. So are those with a false flag, whose rows are zeros."""

    structure: ListStructure
    size: Size
    length: Size = 0
    columns: tuple[Column, ...] = ()
    flags: Any = None


def spec_of(leaf: Leaf) -> Spec:
    return Spec(leaf.dtype, tuple(size if isinstance(size, int) else None for size in leaf.shape))


def structure_of(value: Any) -> Any:
    return value.structure if isinstance(value, TensorList) else spec_of(value)


def leaves_of(value: Any, structure: Any = None) -> list[Leaf]:
    if isinstance(structure, Parts):
        return list(views.items(value).flat)
    if not isinstance(value, TensorList):
        return [value]
    leaves = [SizeLeaf(value.size), SizeLeaf(value.length)] + ([] if value.flags is None else [value.flags])
    for column in value.columns:
        leaves += [leaf for leaf in (column.data, column.addresses) if leaf is not None]
        leaves += [size.data for size in column.sizes]
    return leaves


def leaf_specs(structure: Any) -> list[Spec]:
    if isinstance(structure, Parts):
        return [Spec(structure.dtype, ())] * int(np.prod(structure.shape))
    if isinstance(structure, Spec):
        return [structure]
    specs = [Spec(None, (None,)), Spec(None, (None,))]  # The size and the length.
    if structure.flagged:
        specs.append(Spec(BOOL, (None,)))
    for kind, spec in zip(structure.kinds, leaf_specs(structure.item) if structure.kinds else ()):
        if kind in (FIXED, ROWS):
            specs.append(spec if kind == FIXED else Spec(spec.dtype, (None, *spec.shape)))
            continue
        if spec.dtype is not None:
            specs += [Spec(REF, (None,)), Spec(I64, (None,))]  # The owners and the addresses.
        specs += [Spec(None, (size,)) if each == FIXED else Spec(I64, (None,)) for each, size in zip(kind, spec.shape)]
    return specs


def assemble(structure: Any, leaves: Iterator[Leaf]) -> Any:
    """The inverse of `leaves_of`."""
    if isinstance(structure, Parts):
        return views.pack(
            np.array([next(leaves) for _ in leaf_specs(structure)]).reshape(structure.shape), structure.dtype
        )
    if isinstance(structure, Spec):
        return next(leaves)
    (size,), (length,) = next(leaves).shape, next(leaves).shape
    flags, columns = next(leaves) if structure.flagged else None, []
    for kind, spec in zip(structure.kinds, leaf_specs(structure.item) if structure.kinds else ()):
        if kind in (FIXED, ROWS):
            columns.append(Column(kind, next(leaves)))
        else:
            owners, addresses = (None, None) if spec.dtype is None else (next(leaves), next(leaves))
            columns.append(Column(kind, owners, addresses, tuple(Column(each, next(leaves)) for each in kind)))
    return TensorList(structure, size, length, tuple(columns), flags)


def writable(growable: bool, item: Any) -> ListStructure:
    """The structure of a list in which any item of this structure can be set."""
    item = Spec(item.dtype, item.shape) if isinstance(item, Parts) else item
    kinds = tuple(
        ROWS
        if spec.is_static and spec.dtype is not None
        else tuple(ROWS if size is None else FIXED for size in spec.shape)
        for spec in leaf_specs(item)
    )
    return ListStructure(growable, item, kinds, True)


def common(a: Any, b: Any) -> Any:
    """A structure that can hold a value of either. OBJECT always can."""
    if a == b:
        return a
    if isinstance(a, ListStructure) and isinstance(b, ListStructure):
        if a.growable != b.growable and (a.item, a.kinds, a.flagged) == (b.item, b.kinds, b.flagged):
            return replace(a, growable=True)
        item = common(a.item or b.item, b.item or a.item)
        return writable(a.growable or b.growable, item)
    if (
        isinstance(a, ListStructure)
        or isinstance(b, ListStructure)
        or a.dtype != b.dtype
        or len(a.shape) != len(b.shape)
    ):
        return OBJECT
    return Spec(a.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape)))


@singledispatch
def convert(value: Any, structure: Any) -> Any:
    """`value` in a structure that `common` gave for it. `tensor_lists.py` adds the case of a list."""
    if structure == OBJECT and not is_object(value):
        return host_calls.to_object(lambda array: array, value)
    return value


def is_object(value: Any) -> bool:
    return isinstance(value, Value) and value.dtype == REF
