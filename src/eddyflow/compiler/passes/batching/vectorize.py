"""Building a loop's nodes again for a batch of its iterations. A value that varies gets a new first axis."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

from eddyflow.compiler.ir import arrays, maps, nodes, polynomials, views
from eddyflow.compiler.ir.builder import Addressing, as_index, as_size, inside, pure, state
from eddyflow.compiler.ir.control_flow import Branch, Loop
from eddyflow.compiler.ir.high_level import Convolution, ConvolutionToInput, MatMul, Scan
from eddyflow.compiler.ir.nodes import If, Node, Update, View, While
from eddyflow.compiler.ir.values import Shape, Size, Value, is_outside, static_count
from eddyflow.compiler.passes.batching.analysis import Ahead, reach
from eddyflow.compiler.passes.batching.cost import shared_rows


class Vectorizer:
    """For the `size` iterations from number `first` on. `self[value]` is what has been built for a value."""

    def __init__(self, ahead: Ahead, first: Size, size: Size) -> None:
        self.ahead, self.varying, self.first, self.size = ahead, ahead.varying, first, size
        self._built = {ahead.loop.index: views.iota(size) + as_index(first)}

    def __getitem__(self, value: Value) -> Value:
        return self._built.get(value, value)

    def build(self, originals: Iterable[Node]) -> None:
        for node in originals:
            state.source = node.source
            if isinstance(node, While):
                self._while(node)
            elif isinstance(node, If):
                self._if(node)
            elif not isinstance(node, nodes.Check):
                self._built[node.out] = self._plain(node, (self.size,) if node.out in self.varying else ())

    def _axes(self, value: Value, lead: Shape) -> list[int]:
        """Where the axes of what was built for `value` lie in a result that starts with `lead`."""
        own = [len(lead) + axis for axis in range(value.rank)]
        return [0, *own] if value in self.varying else own

    def _spread(self, value: Value, shape: Shape, lead: Shape) -> Value:
        """An operand that is a scalar or has `shape`, in the shape `(*lead, *shape)`."""
        if lead and value not in self.varying and isinstance(value.node, nodes.Empty):
            return arrays.empty(value.dtype, (*lead, *shape))
        return views.spread(self[value], (*lead, *shape), self._axes(value, lead))

    def _lifted(self, value: Value, lead: Shape) -> Value:
        return self._spread(value, value.shape, lead)

    def _plain(self, node: Node, lead: Shape) -> Value:
        out, shift = node.out, len(lead)
        shape = (*lead, *out.shape)
        match node:
            case nodes.Map():
                args = [self._spread(arg, out.shape, lead) for arg in node.operands]
                return maps.apply(node.fn, *args, dtype=out.dtype)
            case View():
                own = [(0, [(0, 1)])] if node.base in self.varying else []
                return views.view(self[node.base], shape, [*own, *self._addressing(node, out.shape, lead)])
            case Update():
                return self._update(node, lead)
            case nodes.Pack() if lead:
                columns = [self._spread(item, (1,), lead) for item in node.items]
                return views.reshape(arrays.concat(columns, 1), shape)
            case nodes.Pack():
                return views.reshape(views.pack([self[item] for item in node.items], out.dtype), shape)
            case nodes.Reshape():
                return views.reshape(self[node.x], shape)
            case nodes.Concat():
                return arrays.concat([self._lifted(part, lead) for part in node.parts], node.axis + shift)
            case nodes.Reduce():
                return pure(
                    nodes.Reduce(node.fn, self[node.x], tuple(axis + shift for axis in node.axes)), out.dtype, shape
                )
            case nodes.Assume():
                return maps.maximum(maps.minimum(self[node.x], out.hi), out.lo)
            case nodes.Iota():
                return views.iota(out.shape[0])
            case nodes.Empty():
                return arrays.empty(out.dtype, shape)
            case Scan():
                return pure(dataclasses.replace(node, x=self[node.x], axis=node.axis + shift), out.dtype, shape)
            case MatMul():
                return self._matmul(node, lead)
            case Convolution():
                images = _merged(self[node.x], shift + 1)
                return _split(dataclasses.replace(node, x=images, filter=self[node.filter]), images, out, shape)
            case ConvolutionToInput():
                images = _merged(self[node.grad], shift + 1)
                return _split(dataclasses.replace(node, grad=images, filter=self[node.filter]), images, out, shape)
        raise AssertionError(f"The analysis let a {type(node).__name__} through")

    def _addressing(self, node: View | Update, shape: Shape, lead: Shape) -> Addressing:
        found: list[tuple[Size, list[tuple[int, int]]]] = []
        is_guarded = self.ahead.is_guarded(node)
        for axis, (start, pairs) in enumerate(zip(node.starts, node.terms)):
            terms = [(part_axis + len(lead), step) for part_axis, step in pairs]
            if not is_guarded and (line := self._as_line(start)) is not None:
                found.append((line[0], [(0, line[1]), *terms]))
                continue
            position = self[start]
            if is_guarded:
                before, after = reach(node, axis)
                position = maps.maximum(maps.minimum(position, as_index(node.base.shape[axis]) - 1 - after), before)
            if position.shape:
                position = views.spread(position, (*lead, *shape), self._axes(start, lead))
            found.append((position, terms))
        return found

    def _as_line(self, start: Value) -> tuple[Size, int] | None:
        """A start that moves evenly with the iteration needs no gather. Gives its first value, and its step."""
        loop = self.ahead.loop
        terms = {} if start.shape or start not in self.varying else dict(polynomials.of(start))
        step = terms.pop((loop.index,), None)
        if step is None or not all(is_outside(each, loop.test) for term in terms for each in term):
            return None
        rest = sum(math.prod(term, start=as_index(factor)) for term, factor in terms.items())  # type: ignore[call-overload]
        return as_size(as_index(self.first) * step + rest), step

    def _update(self, node: Update, lead: Shape) -> Value:
        base, value = self._lifted(node.base, lead), self._lifted(node.value, lead)
        if _covers_in_order(node):  # As the gradient of a reshaping slice does. A map can be fused.
            value = views.reshape(value, base.shape)
            return value if node.mode == "set" else maps.apply(node.mode, base, value)
        own = [(0, [(0, 1)])] if lead else []
        return arrays.update(base, value, [*own, *self._addressing(node, node.value.shape, lead)], node.mode)

    def _matmul(self, node: MatMul, lead: Shape) -> Value:
        a, b, out = self[node.a], self[node.b], node.out
        shape = (*lead, *out.shape)
        if shared_rows(node, self.ahead) is None:
            if node.b in self.varying:
                b = views.reshape(b, (*lead, *[1] * (node.a.rank - node.b.rank), *node.b.shape))
            return pure(MatMul(self._lifted(node.a, lead), b), out.dtype, shape)
        if node.a in self.varying:
            rows = _merged(a, a.rank - 1)
            return views.reshape(pure(MatMul(rows, b), out.dtype, (rows.shape[0], b.shape[1])), shape)
        rows = _merged(views.swapped(b), 2)  # The columns of all iterations, as rows.
        product = pure(MatMul(rows, views.swapped(a)), out.dtype, (rows.shape[0], a.shape[0]))
        return views.swapped(views.reshape(product, (*lead, *out.shape[::-1])))

    def _lead(self, value: Value) -> Shape:
        return (self.size,) if value in self.varying else ()

    def _while(self, node: While) -> None:
        assert node.trips is not None
        loop = Loop(node.name, as_size(self[node.trips]))
        self._built[node.index] = loop.index
        for carry in node.carries:
            start = self._lifted(carry.init, self._lead(carry.param))
            self._built[carry.param] = loop.carry(start, start.shape)
        with inside(loop.body):
            self.build(node.body.nodes)
            for carry in node.carries:
                loop.set_next(self[carry.param], self._lifted(carry.next, self._lead(carry.param)))
        loop.finish()
        self._built[node.count] = loop.node.count
        self._built.update({carry.result: loop.last(self[carry.param]) for carry in node.carries})

    def _if(self, node: If) -> None:
        def arm_results(number: int) -> list[Value]:
            arm = node.arms[number]
            self.build(arm.nodes)
            return [self._lifted(value, self._lead(out)) for value, out in zip(arm.results, node.outs)]

        if node.predicate in self.varying:
            for out, a, b in zip(node.outs, arm_results(0), arm_results(1)):
                self._built[out] = maps.select(self._spread(node.predicate, out.shape, (self.size,)), a, b)
            return
        branch, results = Branch(self[node.predicate]), []
        for number in range(2):
            with branch.arm(number, barrier=True):
                results.append(arm_results(number))
        for out, merged in zip(node.outs, branch.finish(*results)):
            assert isinstance(merged, Value)
            self._built[out] = views.relabel(merged, (*self._lead(out), *out.shape))


def _merged(x: Value, count: int) -> Value:
    """`x` with its first `count` axes as one."""
    return views.reshape(x, (views.count_of(x.shape[:count]), *x.shape[count:]))


def _split(node: Node, images: Value, out: Value, shape: Shape) -> Value:
    return views.reshape(pure(node, out.dtype, (images.shape[0], *out.shape[1:])), shape)


def _covers_in_order(node: Update) -> bool:
    """Whether the value is the whole base, but for axes of size 1."""
    count = static_count(node.value.shape)
    if count is None or count != static_count(node.base.shape) or any(start.const is None for start in node.starts):
        return False
    wanted = [((axis, 1),) for axis, size in enumerate(node.value.shape) if size != 1]
    return not any(start.shape for start in node.starts) and [pairs for pairs in node.terms if pairs] == wanted
