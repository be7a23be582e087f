"""Checking that a program is well formed, so that a faulty pass is named where it acts.

Two run-time sizes may be equal under different names, so only ranks and static sizes are compared.
"""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.ir import nodes
from eddyflow.compiler.ir.high_level import Convolution, MatMul, Scan, TopK
from eddyflow.compiler.ir.nodes import Node, Program, Region, Update, View, While
from eddyflow.compiler.ir.printer import to_text
from eddyflow.compiler.ir.scalars import COMPARISONS, FUNCTIONS
from eddyflow.compiler.ir.values import BOOL, I64, Size, Value, dynamic_sizes, static_count


class InvalidIR(Exception):
    """A bug in the compiler."""


def verify(program: Program, after: str) -> None:
    try:
        visible = set(program.params)
        _verify_region(program, visible)
    except InvalidIR as fault:
        raise InvalidIR(f"After {after}: {fault}\n{to_text(program)}") from None


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidIR(message)


def _verify_region(region: Region, visible: set[Value]) -> None:
    """Adds the region's values to `visible`."""
    for node in region.nodes:
        try:
            _verify_node(node, region, visible)
        except InvalidIR as fault:
            origin = f" from '{node.source.name}'" if node.source else ""
            raise InvalidIR(f"{type(node).__name__}{origin}: {fault}") from None
    _require_visible(region.results, visible)


def _require_visible(values: Sequence[Value], visible: set[Value]) -> None:
    _require(
        all(value in visible or value.const is not None for value in values), "a value is used where it is not defined"
    )


def _verify_node(node: Node, region: Region, visible: set[Value]) -> None:
    _require(node.region is region, "it lies in another region than it says")
    _require_visible(node.args, visible)
    if isinstance(node, While):
        _require(
            all(param.is_param and param.region is node.test for param in node.params), "a param is not the test's"
        )
        inner = visible.union(node.params)
        _verify_inner(node, node.test, region, inner)
        _verify_inner(node, node.body, node.test, inner)
    else:
        for arm in node.regions:
            _verify_inner(node, arm, region, set(visible))
    for out in node.outs:
        _require(out not in visible, "a result is defined twice")
        _require(out.node is node and out.region is region, "a result does not point back to it")
        visible.add(out)
    for out in node.outs:
        sizes = dynamic_sizes(out.shape)
        _require_visible(sizes, visible)
        _require(all(_is_scalar(size, I64) for size in sizes), "a size is not an int64 scalar")
    _verify_types(node)


def _verify_inner(node: Node, region: Region, parent: Region, visible: set[Value]) -> None:
    _require(region.owner is node and region.parent is parent, "a region is linked to another node")
    _require(region.depth == parent.depth + 1, "a region has the wrong depth")
    _verify_region(region, visible)


def _is_scalar(value: Value, dtype: object) -> bool:
    return not value.shape and value.dtype == dtype


def _agree(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(x == y for x, y in zip(a, b) if isinstance(x, int) and isinstance(y, int))


def _alike(*values: Value) -> bool:
    return all(value.dtype == values[0].dtype and _agree(value.shape, values[0].shape) for value in values)


def _without(shape: Sequence[Size], axes: Sequence[int]) -> list[Size]:
    return [size for axis, size in enumerate(shape) if axis not in axes]


def _verify_types(node: Node) -> None:
    match node:
        case nodes.Map():
            _verify_map(node)
        case View():
            _require(node.base.dtype == node.out.dtype, "the dtype changes")
            _verify_addressing(node, node.out)
        case Update():
            _require(node.base.dtype == node.value.dtype, "the value has another dtype than the base")
            _require(node.in_place or _alike(node.base, node.out), "the result differs from the base")
            _verify_addressing(node, node.value)
        case nodes.Pack():
            _require(len(node.items) == static_count(node.out.shape), "the number of items is wrong")
            _require(all(_is_scalar(item, node.out.dtype) for item in node.items), "an item has the wrong type")
        case nodes.Reshape():
            counts = {static_count(node.x.shape), static_count(node.out.shape)}
            _require(node.x.dtype == node.out.dtype and len(counts - {None}) < 2, "the dtype or the count changes")
        case nodes.Concat():
            rest = _without(node.out.shape, [node.axis])
            _require(
                all(_agree(_without(part.shape, [node.axis]), rest) for part in node.parts), "the parts do not fit"
            )
        case nodes.Resize():
            _require(_agree(node.base.shape[1:], node.out.shape[1:]), "the rows change shape")
        case nodes.Reduce():
            _require(_agree(_without(node.x.shape, node.axes), node.out.shape), "the result has the wrong shape")
        case nodes.Contract():
            _require(_alike(node.a, node.b), "the factors differ in type")
        case MatMul():
            _require(_agree(node.a.shape[-1:], node.b.shape[-2:-1]), "the inner sizes differ")
            _require(_agree((*node.a.shape[:-1], node.b.shape[-1]), node.out.shape), "the result has the wrong shape")
        case Convolution():
            _require(
                node.x.rank == node.filter.rank == node.out.rank == len(node.window.strides) + 2, "the ranks differ"
            )
        case Scan():
            _require(_alike(node.x, node.out), "the result differs from the operand")
        case TopK():
            _require(all(_agree(node.x.shape[:-1], out.shape[:-1]) for out in node.outs), "the rows differ")
        case nodes.Check():
            _require(_is_scalar(node.condition, BOOL), "the condition is not a boolean scalar")
        case nodes.If():
            _require(_is_scalar(node.predicate, BOOL), "the predicate is not a boolean scalar")
            _require(
                all(_alike(each.result, each.if_true, each.if_false) for each in node.merges), "the arms differ in type"
            )
        case While():
            _require((node.trips is None) != (node.predicate is None), "it needs either a trip count or a predicate")
            _require(all(_alike(c.param, c.init, c.next, c.result) for c in node.carries), "a carry changes type")


def _verify_map(node: nodes.Map) -> None:
    _require(FUNCTIONS.get(node.fn) == len(node.operands), f"there is no function {node.fn} of that many operands")
    _require(
        all(not arg.shape or _agree(arg.shape, node.out.shape) for arg in node.operands), "an operand has another shape"
    )
    data = node.operands[1:] if node.fn == "select" else node.operands
    _require(all(arg.dtype == data[0].dtype for arg in data), "the operands differ in dtype")
    if node.fn not in ("cast", "bitcast", "real", "imag", "complex"):
        _require(
            node.out.dtype == (BOOL if node.fn in COMPARISONS else data[0].dtype), "the result has the wrong dtype"
        )


def _verify_addressing(node: View | Update, part: Value) -> None:
    _require(len(node.starts) == len(node.terms) == node.base.rank, "it needs a start for each axis of the base")
    _require(all(start.dtype == I64 for start in node.starts), "a start is not an int64")
    _require(
        all(not start.shape or _agree(start.shape, part.shape) for start in node.starts), "a start has another shape"
    )
    _require(all(0 <= axis < part.rank for pairs in node.terms for axis, _ in pairs), "a term names no axis")
