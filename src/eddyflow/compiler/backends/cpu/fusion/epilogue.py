"""Epilogue fusion: what follows a product elementwise is applied to each tile while that is still in the cache.

    kernel { p = contract a, b };  kernel { y = max(p + bias + residual, 0) }    =>    kernel { y = max(contract ... }

The product then needs no memory of its own. It takes the place of its one user.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, Expr, identity, linear, walk
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, Kernel, overlaps, overwritten_args
from eddyflow.compiler.backends.cpu.liveness import Liveness
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Contract, Effect, Map, Node, Update
from eddyflow.compiler.ir.values import Shape, Value, estimated_count

_MIN_ELEMENTS = 2**13  # A smaller result stays in the cache anyway.
_MAX_EXPRESSIONS = 40
_MAX_DISTANCE = 64  # Nodes between a product and its user.


def fuse_epilogues(fusion: Fusion) -> None:
    products = [node for node in fusion.kernels if isinstance(node, Contract) and _may_have_epilogue(node)]
    if not products:
        return
    liveness, nodes = Liveness(fusion), list(fusion.root.all_nodes())
    position = {node: at for at, node in enumerate(nodes)}
    users: dict[Value, list[Node | None]] = defaultdict(list)
    for node in nodes:
        for value in liveness.touches(node):
            users[value].append(node)
    for region in (fusion.root, *(region for node in nodes for region in node.regions)):
        for value in liveness.owners(region.results):
            users[value].append(None)
    for product in reversed(products):  # Of two that one kernel adds up, the later is nearer.
        aliases = [user for user in users[product.out] if user and fusion.is_alias(user)]
        user, *others = [user for user in users[product.out] if user not in aliases] or [None]
        if others or user is None or user.region is not product.region:
            continue
        between = nodes[position[product] + 1 : position[user]]
        if _can_wait(product, between, liveness) and (kernel := _fused(product, user, fusion)) is not None:
            fusion.kernels[user] = kernel
            fusion.absorb(product, aliases)


def _may_have_epilogue(node: Contract) -> bool:
    return node.addend is None and estimated_count(node.out.shape) >= _MIN_ELEMENTS


def _can_wait(product: Contract, between: list[Node], liveness: Liveness) -> bool:
    """Whether nothing on the way would like to overwrite an operand, which would then have to be copied."""
    reads = set(liveness.touches(product))
    return len(between) <= _MAX_DISTANCE and not any(
        Effect.CHANGES_OPERAND in node.effect or reads.intersection(liveness.owners(overwritten_args(node)))
        for node in between
    )


def _is_plain_store(node: Node) -> bool:
    if not isinstance(node, Update):
        return isinstance(node, Map)
    walked = {axis for pairs in node.terms for axis, _ in pairs}
    return (
        node.mode == "set"
        and all(size == 1 or axis in walked for axis, size in enumerate(node.value.shape))
        and not any(start.shape or overlaps(pairs, node.value.shape) for start, pairs in zip(node.starts, node.terms))
    )


def _fused(product: Contract, user: Node, fusion: Fusion) -> Kernel | None:
    kernel = fusion.kernels.get(user)
    if kernel is None or kernel.product is not None or not _is_plain_store(user) or user.out.dtype != product.out.dtype:
        return None
    (nest,), (own,) = kernel.nests, fusion.kernels[product].nests
    if isinstance(user, Update) and fusion.owner(user.base) in (
        product.out,
        *map(fusion.owner, fusion.kernels[product].reads),
    ):
        return None
    exprs, in_order = list(walk(nest.exprs)), linear(nest.domain, identity(nest.domain))
    of_product = [load for load in kernel.loads if fusion.owner(load.value) is product.out]
    if len(exprs) > _MAX_EXPRESSIONS or not all(load.address.same(in_order) for load in of_product):
        return None
    addresses = {}
    for address in (nest.address, *(expr.address for expr in exprs if expr.address is not None)):
        addresses[address] = _over(address, nest.domain, product.out.shape)
    if None in addresses.values():
        return None
    copies = dict.fromkeys(of_product, Expr("product", product.out.dtype))

    def copy(expr: Expr) -> Expr:
        if expr not in copies:
            copies[expr] = replace(expr, args=list(map(copy, expr.args)), address=addresses.get(expr.address))
        return copies[expr]

    address, fused = addresses[nest.address], [*own.exprs, copy(nest.exprs[0])]
    if address is None or address.get(product.out.rank - 1) != {(): 1}:
        return None  # A tile's vectors would be scattered.
    loads = [expr for expr in walk(fused) if expr.kind == "load"]
    return Kernel([replace(own, exprs=fused, address=address)], loads, kernel.outs, product)


def _over(address: Affine, old: Shape, new: Shape) -> Affine | None:
    """An address over the axes of `old`, as one over those of a reshape to `new`, if it is affine in them too."""
    groups = list(_groups(old, new))
    if address.gathers or sum(len(axes) for _, axes in groups) != sum(size != 1 for size in new):
        return None
    found = Affine({None: address[None]} if None in address else {})
    for old_axes, new_axes in groups:
        innermost = stride = address.get(old_axes[0], {})
        for axis in old_axes:
            if address.get(axis, {}) != stride:
                return None
            stride = polynomials.multiply(stride, polynomials.of(old[axis]))
        stride = innermost
        for axis in new_axes if innermost else ():
            found[axis], stride = stride, polynomials.multiply(stride, polynomials.of(new[axis]))
    return found if sum(len(axes) for axes, _ in groups) == sum(size != 1 for size in old) else None


def _groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes, from the last on, that have the same number of elements in both shapes."""

    def counts(shape: Shape) -> tuple[list[int], list[polynomials.Poly]]:
        axes, found = [axis for axis in reversed(range(len(shape))) if shape[axis] != 1], [polynomials.of(1)]
        for axis in axes:
            found.append(polynomials.multiply(found[-1], polynomials.of(shape[axis])))
        return axes, found

    (old_axes, old_counts), (new_axes, new_counts) = counts(old), counts(new)
    old_start = new_start = 0
    for old_stop, count in enumerate(old_counts):
        if old_stop and count in new_counts[new_start + 1 :]:
            new_stop = new_counts.index(count, new_start + 1)
            yield old_axes[old_start:old_stop], new_axes[new_start:new_stop]
            old_start, new_start = old_stop, new_stop
