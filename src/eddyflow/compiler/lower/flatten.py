"""What a plan's slot holds while it is lowered, taken apart into core values and put together again.

A slot holds a tensor or scalar, a Python object (a REF scalar), or a `Table`: a list of tensors kept as
one column for each leaf of its items.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.control_flow import Extent, Leaf
from eddyflow.compiler.ir.nodes import BOOL, I64, REF, Size, Value


@dataclass(frozen=True)
class Spec:
    """The layout of one leaf. `dtype` is None for an Extent, and a size is None if it is not static."""

    dtype: Any
    shape: tuple[int | None, ...]

    @property
    def is_static(self) -> bool:
        return None not in self.shape


@dataclass(frozen=True)
class Parts:
    """The layout of a small integer tensor whose scalars are separate leaves, since some never change."""

    dtype: np.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class TableLayout:
    """`item` is None while nothing was set. Each of `kinds` is FIXED, ROWS, or one of those per boxed axis."""

    growable: bool
    item: Any = None
    kinds: tuple[Any, ...] = ()
    flagged: bool = False


OBJECT = Spec(REF, ())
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
class Table:
    """Items from `length` on are holes. So are those with a false flag, whose rows are zeros."""

    layout: TableLayout
    size: Size
    length: Size = 0
    columns: tuple[Column, ...] = ()
    flags: Any = None


def spec_of(leaf: Leaf) -> Spec:
    return Spec(leaf.dtype, tuple(size if type(size) is int else None for size in leaf.shape))


def layout_of(value: Any) -> Any:
    return value.layout if isinstance(value, Table) else spec_of(value)


def leaves_of(value: Any, layout: Any = None) -> list[Leaf]:
    if isinstance(layout, Parts):
        return list(views.items(value).flat)
    if not isinstance(value, Table):
        return [value]
    leaves = [Extent(value.size), Extent(value.length)] + ([] if value.flags is None else [value.flags])
    for column in value.columns:
        leaves += [leaf for leaf in (column.data, column.addresses) if leaf is not None]
        leaves += [size.data for size in column.sizes]
    return leaves


def leaf_specs(layout: Any) -> list[Spec]:
    if isinstance(layout, Parts):
        return [Spec(layout.dtype, ())] * int(np.prod(layout.shape))
    if isinstance(layout, Spec):
        return [layout]
    specs = [Spec(None, (None,))] * 2 + [Spec(BOOL, (None,))] * layout.flagged
    for kind, spec in zip(layout.kinds, leaf_specs(layout.item) if layout.kinds else ()):
        if kind in (FIXED, ROWS):
            specs.append(spec if kind == FIXED else Spec(spec.dtype, (None, *spec.shape)))
            continue
        specs += [Spec(REF, (None,)), Spec(I64, (None,))] * (spec.dtype is not None)
        specs += [Spec(None, (size,)) if each == FIXED else Spec(I64, (None,)) for each, size in zip(kind, spec.shape)]
    return specs


def assemble(layout: Any, leaves: Iterator[Leaf]) -> Any:
    """The inverse of `leaves_of`."""
    if isinstance(layout, Parts):
        return views.pack(np.array([next(leaves) for _ in leaf_specs(layout)]).reshape(layout.shape), layout.dtype)
    if isinstance(layout, Spec):
        return next(leaves)
    size, length = next(leaves).size, next(leaves).size
    flags, columns = next(leaves) if layout.flagged else None, []
    for kind, spec in zip(layout.kinds, leaf_specs(layout.item) if layout.kinds else ()):
        if kind in (FIXED, ROWS):
            columns.append(Column(kind, next(leaves)))
        else:
            owners, addresses = (None, None) if spec.dtype is None else (next(leaves), next(leaves))
            columns.append(Column(kind, owners, addresses, tuple(Column(each, next(leaves)) for each in kind)))
    return Table(layout, size, length, tuple(columns), flags)


def writable(growable: bool, item: Any) -> TableLayout:
    """The layout of a list in which any item of this layout can be set."""
    item = Spec(item.dtype, item.shape) if isinstance(item, Parts) else item
    kinds = tuple(
        ROWS
        if spec.is_static and spec.dtype is not None
        else tuple(ROWS if size is None else FIXED for size in spec.shape)
        for spec in leaf_specs(item)
    )
    return TableLayout(growable, item, kinds, True)


def common(a: Any, b: Any) -> Any:
    """A layout that can hold a value of either. OBJECT always can."""
    if a == b:
        return a
    if isinstance(a, TableLayout) and isinstance(b, TableLayout):
        if a.growable != b.growable and (a.item, a.kinds, a.flagged) == (b.item, b.kinds, b.flagged):
            return replace(a, growable=True)
        item = common(a.item or b.item, b.item or a.item)
        return writable(a.growable or b.growable, item)
    if isinstance(a, TableLayout) or isinstance(b, TableLayout) or a.dtype != b.dtype or len(a.shape) != len(b.shape):
        return OBJECT
    return Spec(a.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape)))


def is_object(value: Any) -> bool:
    return isinstance(value, Value) and value.dtype == REF
