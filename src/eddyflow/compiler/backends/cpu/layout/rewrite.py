"""Layout assignment for a loop (array of structs to struct of arrays), so that the vectorised axis is long.

    y = while(x: f32[509, 3]) { ... }    =>    t = while(transpose(x): f32[3, 509]) { ... };  y = transpose(t)

Any choice of axes is legal: where two nodes disagree, a transposing view goes between them. `choice.py` decides
whether one pays. Products must have no addend.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

from eddyflow.compiler.backends.cpu.fusion.producer import overlaps
from eddyflow.compiler.ir import polynomials as poly
from eddyflow.compiler.ir.builder import Insertion
from eddyflow.compiler.ir.nodes import (
    Concat,
    Contract,
    Empty,
    If,
    Map,
    Node,
    Reduce,
    Region,
    Reshape,
    Resize,
    Update,
    View,
    While,
)
from eddyflow.compiler.ir.values import Shape, Value, is_outside, is_static

Layout = tuple[int, ...]  # A tensor's original axes, in the order that it now has them.
_Item = TypeVar("_Item")


def reshaped_from(old: Shape, new: Shape, axis: int) -> int | None:
    """The axis of `old` that a reshape leaves whole, as `axis` of `new`."""

    def rows_before(shape: Shape, axis: int) -> poly.Poly:
        return reduce(poly.multiply, map(poly.of, shape[:axis]), poly.of(1))

    wanted = rows_before(new, axis)
    return next((at for at, size in enumerate(old) if size == new[axis] and rows_before(old, at) == wanted), None)


def _plain(rank: int) -> Layout:
    return tuple(range(rank))


def _ending_in(axis: int | None, rank: int) -> Layout:
    return _plain(rank) if axis is None else (*range(axis), *range(axis + 1, rank), axis)


def _permuted(items: Sequence[_Item], layout: Layout) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in layout)


def _transposed(made: Insertion, value: Value, old: Layout, new: Layout, out: Value | None = None) -> Value:
    if old == new:
        return value
    shape = tuple(value.shape[old.index(axis)] for axis in new)
    if isinstance(value.node, Empty) and out is None:
        return made.new(Empty(), value.dtype, shape)
    return made.view(value, shape, [(0, [(new.index(axis), 1)]) for axis in old], out)


def _varies(value: Value, axis: int) -> bool:
    view = value.node
    if not isinstance(view, View):
        return True
    return any(
        start.shape or (axis in dict(pairs) and _varies(view.base, at))
        for at, (start, pairs) in enumerate(zip(view.starts, view.terms))
    )


class Relayout:
    """Changes a loop in place. `last_axes` gives the axis that should come last, for the tensors that have one.

    Afterwards, `nodes` are what runs in the loop's place.
    """

    def __init__(self, loop: While, last_axes: dict[Value, int]) -> None:
        self.loop, self.last_axes = loop, last_axes
        self.layouts: dict[Value, Layout] = {}
        self.copies: dict[tuple[Value, int], Value] = {}
        self.copies_unknown_size = False  # Whether iterations now copy a tensor whose size only the run knows.
        self.before, after = Insertion.near(loop), Insertion.near(loop)
        self._while(loop, self.before)
        for carry in loop.carries:
            out = carry.result
            if (layout := self._layout(out)) != (plain := _plain(out.rank)):
                carry.result = Value(out.dtype, out.shape, loop.region, loop)
                out.shape = self._original_shape(out)
                _transposed(after, carry.result, layout, plain, out)
        self.nodes: list[Node] = [*self.before, loop, *after]

    def _layout(self, value: Value) -> Layout:
        return self.layouts.get(value) or _plain(value.rank)

    def _original_shape(self, value: Value) -> Shape:
        return tuple(value.shape[self._layout(value).index(axis)] for axis in range(value.rank))

    def _wanted(self, value: Value) -> Layout:
        return _ending_in(self.last_axes.get(value), value.rank)

    def _assign(self, value: Value, layout: Layout | None = None) -> Layout:
        """Give a value its new layout: by default, the wanted one."""
        layout = self._wanted(value) if layout is None else layout
        self.layouts[value], value.shape = layout, _permuted(value.shape, layout)
        return layout

    # Operands

    def _operand(self, made: Insertion, value: Value, layout: Layout, axis: int | None) -> Value:
        """`value` in this layout, for a kernel that has vectors along `axis`."""
        if not value.shape:
            return value
        if not is_outside(value, self.loop.test):
            return _transposed(made, value, self._layout(value), layout)
        value = value if axis is None else self._copied(value, axis)
        return _transposed(self.before, value, self._layout(value), layout)

    def _stored(self, made: Insertion, value: Value, layout: Layout | None = None) -> Value:
        """The same for a node that needs it in memory. By default, in its original layout."""
        layout = layout or _plain(value.rank)
        if made is not self.before and layout != self._layout(value) and not is_static(value.shape):
            self.copies_unknown_size = True
        return _transposed(made, value, self._layout(value), layout)

    def _copied(self, value: Value, axis: int) -> Value:
        """A tensor from outside, read from a copy that is contiguous along `axis`."""
        if (value, axis) not in self.copies:
            found, made, view = value, self.before, value.node
            if isinstance(view, View):
                at = next((at for at, pairs in enumerate(view.terms) if (axis, 1) in pairs), None)
                if at is not None and (copy := self._copied(view.base, at)) is not view.base:
                    found = made.new(View(copy, list(view.starts), view.terms), value.dtype, value.shape)
            elif any(size != 1 for size in value.shape[axis + 1 :]):
                plain, layout = _plain(value.rank), _ending_in(axis, value.rank)
                moved = _transposed(made, value, plain, layout)
                found = _transposed(made, made.new(Reshape(moved), value.dtype, moved.shape), layout, plain)
            self.copies[value, axis] = found
        return self.copies[value, axis]

    # Nodes

    def _region(self, region: Region, result_layouts: Sequence[Layout], owner: Node) -> None:
        made = Insertion(region, owner.source)
        for node in region.nodes:
            made.source = node.source
            if self._node(node, made):
                made.append(node)
        for use, layout in zip(region.result_uses(), result_layouts):
            use.set(self._stored(made, use.value, layout))
        region.nodes = list(made)

    def _node(self, node: Node, made: Insertion) -> bool:
        """Returns whether the node stays."""
        match node:
            case While():
                self._while(node, made)
            case If():
                layouts = [self._assign(out) for out in node.outs]
                for arm in node.arms:
                    self._region(arm, layouts, node)
            case Empty():
                self._assign(node.out)
            case Resize():
                if self.last_axes.get(node.out):  # The first axis has to stay first.
                    self._assign(node.out)
                node.base = self._stored(made, node.base, self._layout(node.out))
            case Reshape():
                self._reshape(node, made)
            case Map() | Concat():
                layout = self._assign(node.out)
                for use in node.uses():
                    use.set(self._operand(made, use.value, layout, self.last_axes.get(node.out)))
                if isinstance(node, Concat):
                    node.axis = layout.index(node.axis)
            case View():
                self._address(node, made, self._assign(node.out), self.last_axes.get(node.out))
            case Update():
                self._update(node, made)
            case Reduce():
                self._reduce(node, made)
            case Contract():
                return self._contract(node, made)
            case _:
                for use in node.uses():
                    use.set(self._stored(made, use.value))
        return True

    def _while(self, loop: While, made: Insertion) -> None:
        layouts = [self._assign(carry.param) for carry in loop.carries]
        for carry, layout in zip(loop.carries, layouts):
            carry.init = self._stored(made, carry.init, layout)
        self._region(loop.test, [], loop)
        self._region(loop.body, layouts, loop)
        for carry, layout in zip(loop.carries, layouts):
            self._assign(carry.result, layout)

    def _reshape(self, node: Reshape, made: Insertion) -> None:
        axis = None
        if node.out in self.last_axes:
            axis = reshaped_from(self._original_shape(node.x), node.out.shape, self.last_axes[node.out])
        if axis is not None:
            self._assign(node.out)
        node.x = self._stored(made, node.x, _ending_in(axis, node.x.rank))

    def _update(self, node: Update, made: Insertion) -> None:
        original = self._original_shape(node.value)
        # Elements that may land on one place must be written in their original order.
        collide = any(start.shape or overlaps(pairs, original) for start, pairs in zip(node.starts, node.terms))
        axis = None if collide else self.last_axes.get(node.value)
        layout = _ending_in(axis, node.value.rank)
        node.base = self._stored(made, node.base, self._assign(node.out))
        node.value = self._operand(made, node.value, layout, axis)
        self._address(node, made, layout, axis)

    def _address(self, node: View | Update, made: Insertion, layout: Layout, axis: int | None) -> None:
        """`layout` is that of the view's result or the update's value."""
        base_layout = self._layout(node.out if isinstance(node, Update) else node.base)
        node.starts = [self._operand(made, start, layout, axis) for start in _permuted(node.starts, base_layout)]
        node.terms = tuple(
            tuple((layout.index(each), step) for each, step in pairs) for pairs in _permuted(node.terms, base_layout)
        )

    def _reduce(self, node: Reduce, made: Insertion) -> None:
        layout, kept = self._wanted(node.x), [axis for axis in range(node.x.rank) if axis not in node.axes]
        node.x = self._operand(made, node.x, layout, self.last_axes.get(node.x))
        node.axes = tuple(sorted(map(layout.index, node.axes)))
        self._assign(node.out, tuple(kept.index(axis) for axis in layout if axis in kept))

    def _contract(self, node: Contract, made: Insertion) -> bool:
        a, b, kept = node.a, node.b, node.out.rank
        axis = self.last_axes.get(a)
        if axis is None or axis == kept - 1:
            node.a, node.b = (self._operand(made, each, _plain(a.rank), axis) for each in (a, b))
            return True
        if axis < kept and not _varies(b, self._layout(b).index(axis)):  # The factors change roles.
            layout = (*self._assign(node.out, _ending_in(axis, kept)), *range(kept, a.rank))
            node.a, node.b = (self._operand(made, each, layout, axis) for each in (b, a))
            return True
        # Both factors vary along the vectors, which a tiled product does not allow.
        layout = _ending_in(axis, a.rank)
        factors = [self._operand(made, each, layout, axis) for each in (a, b)]
        product = made.new(Map("mul", factors), a.dtype, factors[0].shape)
        axes = tuple(sorted(map(layout.index, node.axes)))
        has_one_term = all(product.shape[each] == 1 for each in axes)
        made.define(node.out, Reshape(product) if has_one_term else Reduce("add", product, axes))
        self._assign(node.out, _ending_in(axis if axis < kept else None, kept))
        return False
