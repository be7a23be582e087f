"""The nodes that compute a tensor and do nothing else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, singledispatch

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from eddyflow.compiler.backends.xla.capacities import Capacities, is_null
from eddyflow.compiler.backends.xla.emit import addressing, functions, padding, philox
from eddyflow.compiler.backends.xla.emit.padding import Array, Extent, Padded
from eddyflow.compiler.backends.xla.nodes import Call, Unsupported
from eddyflow.compiler.ir import high_level, nodes
from eddyflow.compiler.ir.arrays import identity_of
from eddyflow.compiler.ir.values import Size, Value, is_static


class Arrays(dict[Value, Array]):
    """The array that holds each value, padded to its capacities."""

    def __init__(self, capacities: Capacities) -> None:
        self.capacities = capacities

    def __missing__(self, value: Value) -> Array:
        assert value.const is not None
        return value.const

    def extent(self, size: Size) -> Extent:
        if isinstance(size, int):
            return size
        return self[size] if size.const is None else int(size.const)

    def sizes(self, value: Value) -> tuple[Extent, ...]:
        """The true size of each axis of the array. The contents of boxes are moved with their padding."""
        return (*map(self.extent, value.shape), *self.capacities.shape(value)[value.rank :])

    def padded(self, value: Value, like: Value | None = None) -> Padded:
        """A null has no type of its own, and takes that of the boxes in `like`."""
        if like is None or not is_null(value):
            return Padded(self[value], self.sizes(value))
        content = self.capacities.shape(like)[like.rank :]
        blank = jnp.zeros(self.capacities.shape(value)[: value.rank] + content, self.capacities.dtype(like))
        return Padded(blank, self.sizes(value)[: value.rank] + content)

    def shaped(self, value: Value, like: Value) -> Array:
        """The array of `value`, with the padding of `like`."""
        return padding.fitted(self.padded(value, like).array, self.capacities.shape(like))

    def zeros(self, like: Value) -> Array:
        return jnp.zeros(self.capacities.shape(like), self.capacities.dtype(like))


@singledispatch
def compute(node: nodes.Node, arrays: Arrays) -> Array | Sequence[Array]:
    """The node's result or results. Their padding may still differ from their capacities."""
    del arrays  # No rule reads them.
    raise Unsupported(node, f"XLA has no form of a {type(node).__name__} node")


@compute.register
def _map(node: nodes.Map, arrays: Arrays) -> Array:
    operands = [arrays.shaped(operand, node.out) if operand.shape else arrays[operand] for operand in node.operands]
    result = functions.apply(node.fn, operands, node.out.dtype)
    return result if result.ndim == node.out.rank else jnp.broadcast_to(result, arrays.capacities.shape(node.out))


def _varying_axes(value: Value) -> set[int]:
    """The axes along which a tensor is not simply repeated."""
    node = value.node
    if isinstance(node, nodes.View):
        return {axis for pairs in node.terms for axis, _ in pairs}.union(*map(_varying_axes, node.starts))
    return set(range(value.rank))


def _part(node: nodes.View | nodes.Update, value: Value, base: Value, arrays: Arrays) -> addressing.Part:
    content = arrays.capacities.shape(base)[base.rank :]
    shape = arrays.capacities.shape(value)[: value.rank]

    def start_of(start: Value) -> Extent:
        if not start.shape:
            return arrays.extent(start)
        varying = _varying_axes(start)
        compact = [size if axis in varying else min(size, 1) for axis, size in enumerate(shape)]
        whole = padding.fitted(arrays[start], shape)
        return lax.slice(whole, [0] * len(shape), compact).reshape(*compact, *[1] * len(content))

    return addressing.Part(
        shape + content,
        (*map(arrays.extent, value.shape), *content),
        [*map(start_of, node.starts), *[0] * len(content)],
        (*node.terms, *(((value.rank + axis, 1),) for axis in range(len(content)))),
    )


@compute.register
def _view(node: nodes.View, arrays: Arrays) -> Array:
    return addressing.read(arrays[node.base], _part(node, node.out, node.base, arrays))


@compute.register
def update(node: nodes.Update, arrays: Arrays, enabled: Array | None = None) -> Array:
    base, value = arrays.padded(node.base, node.out), arrays.padded(node.value, node.out)
    return addressing.write(base.array, _part(node, node.value, node.out, arrays), value.array, node.mode, enabled)


@compute.register
def _iota(node: nodes.Iota, arrays: Arrays) -> Array:
    return lax.iota(node.out.dtype, arrays.capacities.of(node.out.shape[0]))


@compute.register
def _pack(node: nodes.Pack, arrays: Arrays) -> Array:
    return jnp.stack([arrays[item] for item in node.items]).reshape(node.out.shape)


@compute.register
def _reshape(node: nodes.Reshape, arrays: Arrays) -> Array:
    if node.x.shape == node.out.shape:
        return arrays[node.x]
    return padding.reshape(arrays.padded(node.x), arrays.capacities.shape(node.out), arrays.sizes(node.out))


@compute.register
def _concat(node: nodes.Concat, arrays: Arrays) -> Array:
    return padding.concat(list(map(arrays.padded, node.parts)), node.axis, arrays.capacities.shape(node.out))


@compute.register
def _blank(node: nodes.Empty | nodes.Absent, arrays: Arrays) -> Array:
    return arrays.zeros(node.out)


@compute.register
def _resize(node: nodes.Resize, arrays: Arrays) -> Array:
    grown, length = arrays.shaped(node.base, node.out), arrays.extent(node.base.shape[0])
    if not node.zeroed or isinstance(length, int) or node.out.dtype.hasobject:  # Nothing reads a null.
        return grown
    if node.region.in_loop:
        return padding.zeroed_rows(grown, length, arrays.extent(node.out.shape[0]))
    return Padded(grown, (length,)).masked(0)


@compute.register
def _reduce(node: nodes.Reduce, arrays: Arrays) -> Array:
    identity = identity_of(node.fn, node.x.dtype)
    x = arrays.padded(node.x).masked(identity, node.axes)
    if x.size:
        return functions.reduce(node.fn, x, node.axes)
    return jnp.full_like(arrays.zeros(node.out), 0 if node.fn.startswith("arg") else identity)


@compute.register
def _random_bits(node: nodes.RandomBits, arrays: Arrays) -> Array:
    counters = arrays[node.offset] + lax.iota(np.uint64, -(-arrays.capacities.of(node.out.shape[0]) // 4))
    return philox.blocks(arrays[node.seed], arrays[node.seed2], counters).reshape(-1)


@compute.register
def _box(node: nodes.Box, arrays: Arrays) -> Sequence[Array]:
    return arrays.zeros(node.out) if is_null(node.x) else arrays[node.x], np.zeros((), np.int64)


@compute.register
def _unbox(node: nodes.Unbox, arrays: Arrays) -> Array:
    return arrays.zeros(node.out) if is_null(node.owner) else arrays[node.owner]


@compute.register
def _assume(node: nodes.Assume, arrays: Arrays) -> Array:
    return arrays[node.x]


@compute.register
def _call(node: Call, arrays: Arrays) -> Sequence[Array]:
    results = jax.tree.leaves(node.function(*(jnp.asarray(arrays[operand]) for operand in node.operands)))
    return [result.astype(out.dtype) for result, out in zip(results, node.outs, strict=True)]


@compute.register
def _matmul(node: high_level.MatMul, arrays: Arrays) -> Array:
    a, b = arrays.padded(node.a).masked(0, [node.a.rank - 1]), arrays.padded(node.b).masked(0, [node.b.rank - 2])
    batch = [1 if size == 1 else room for size, room in zip(node.b.shape[:-2], a.shape[node.a.rank - node.b.rank : -2])]
    return jnp.matmul(a, padding.fitted(b, (*batch, a.shape[-1], b.shape[-1])))


def _convolve(
    node: high_level.Convolution | high_level.ConvolutionToInput | high_level.ConvolutionToFilter,
    x: Value,
    filter: Value,
) -> Callable[[Array, Array], Array]:
    if not is_static(x.shape[1:]) or not is_static(filter.shape):
        raise Unsupported(node, "the size of its image or filter is known only to the run")
    spatial, window = "DHW"[-len(node.window.strides) :], node.window
    groups = filter.shape[-2] if node.depthwise else 1

    def convolve(images: Array, taps: Array) -> Array:
        return lax.conv_general_dilated(
            jnp.asarray(images),
            jnp.asarray(taps.reshape(*taps.shape[:-2], 1, -1) if node.depthwise else taps),
            window.strides,
            window.padding,
            rhs_dilation=window.dilations,
            dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
            feature_group_count=groups,
        )

    return convolve


def _transposed(linear: Callable[[Array], Array], like: Array, grad: Array) -> Array:
    return jax.linear_transpose(linear, like)(padding.fitted(grad, jax.eval_shape(linear, like).shape))[0]


@compute.register
def _convolution(node: high_level.Convolution, arrays: Arrays) -> Array:
    convolve, x, filter = _convolve(node, node.x, node.filter), arrays[node.x], arrays[node.filter]
    return convolve(x, filter) if x.size and filter.size else arrays.zeros(node.out)


@compute.register
def _convolution_to_input(node: high_level.ConvolutionToInput, arrays: Arrays) -> Array:
    convolve, filter, grad = _convolve(node, node.out, node.filter), arrays[node.filter], arrays[node.grad]
    blank = arrays.zeros(node.out)
    return _transposed(lambda x: convolve(x, filter), blank, grad) if grad.size and blank.size else blank


@compute.register
def _convolution_to_filter(node: high_level.ConvolutionToFilter, arrays: Arrays) -> Array:
    convolve, blank = _convolve(node, node.x, node.out), arrays.zeros(node.out)
    x, grad = arrays.padded(node.x).masked(0), arrays.padded(node.grad).masked(0)
    return _transposed(partial(convolve, x), blank, grad) if grad.size and x.size else blank


@compute.register
def _scan(node: high_level.Scan, arrays: Arrays) -> Array:
    identity = -np.inf if node.fn == "logaddexp" else identity_of(node.fn, node.x.dtype)
    x = arrays.padded(node.x).masked(identity, [node.axis])
    if not x.size:
        return x
    if node.exclusive:
        shift = (-1, 1, 0) if node.reverse else (1, -1, 0)
        x = lax.pad(x, np.asarray(identity, x.dtype), [shift if at == node.axis else (0, 0, 0) for at in range(x.ndim)])
    return functions.accumulate(node.fn, x, node.axis, node.reverse)


@compute.register
def _top_k(node: high_level.TopK, arrays: Arrays) -> Sequence[Array]:
    x = arrays.padded(node.x).masked(identity_of("max", node.x.dtype), [node.x.rank - 1])
    keys = x
    if x.dtype.kind == "f":  # XLA orders by the bits, which tell the zeros apart, and NaNs by their signs.
        keys = jnp.where(jnp.isnan(x), np.nan, jnp.where(x == 0, 0, x))
    places = lax.top_k(keys, min(arrays.capacities.of(node.out.shape[-1]), x.shape[-1]))[1]
    return jnp.take_along_axis(x, places, -1, mode="clip"), places
