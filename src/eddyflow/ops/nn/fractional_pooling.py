"""Pooling that shrinks an image by a factor that need not be whole, over windows of random sizes (Graham, 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, dtypes, register, shapes, static_dims
from eddyflow.ops.build import raw, shape_of
from eddyflow.ops.sampling import philox
from eddyflow.ops.sampling.random import SEEDS, RandomShuffle

_EDGES = "row_pooling_sequence: int64, col_pooling_sequence: int64"
_OVERLAP = "T: real; overlapping: bool = False"


def _edges(state: Value, size: int, count: int, evenly: bool) -> tuple[Value, Value]:
    """Where each of `count` windows starts, with `size` at the end, and the generator's next state."""
    least, ratio = size // count, size / count
    if evenly:
        room = min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
        shift = philox.uniform(philox.words(state, 2), np.float64).item() * room
        inner = np.ceil(ratio * (np.arange(1, count) + shift)) - 1
        return np.r_[0, inner, size].astype(np.int64), philox.advanced(state, 1)
    widths = np.where(np.arange(count) < size % count, least + 1, least)
    shuffled = RandomShuffle().sample(state, widths.dtype, widths)
    return np.r_[0, shuffled.cumsum()], philox.advanced(state, (count + 3) // 4)


def _taps(op: Operation, edges: Value, size: int) -> tuple[Value, Value]:
    """The places of each window along one axis, and which of them count. A short window repeats its last place."""
    if edges.ndim != 1 or edges[0] < 0 or edges[-1] > size or (np.diff(edges) < 1).any():
        raise ValueError(f"A pooling sequence must rise within [0, {size}], but is {edges}")
    lasts = np.minimum(edges[1:] if op.attrs["overlapping"] else edges[1:] - 1, size - 1)[:, None]
    places = edges[:-1, None] + np.arange((lasts[:, 0] - edges[:-1]).max() + 1)
    return np.minimum(places, lasts), places <= lasts


def _windows(op: Operation, shape: Sequence[int], rows: Value, columns: Value) -> tuple[Value, Value]:
    """The flat pixels [rows, columns, taps] of each window, and which of them count."""
    (ys, real_ys), (xs, real_xs) = _taps(op, rows, shape[1]), _taps(op, columns, shape[2])
    pixels = ys[:, None, :, None] * shape[2] + xs[None, :, None, :]
    real = real_ys[:, None, :, None] & real_xs[None, :, None, :]
    return pixels.reshape(len(ys), len(xs), -1), real.reshape(len(ys), len(xs), -1)


def _seen(x: Value, pixels: Value) -> Value:
    return x.reshape(len(x), x.shape[1] * x.shape[2], x.shape[3])[:, pixels]


class _FractionalPool(Op):
    signature = f"value: T -> output: T, {_EDGES}"
    attrs = (
        "pooling_ratio: list(float); pseudo_random: bool = False; overlapping: bool = False;"
        f"deterministic: bool = False; {SEEDS}; T: real"
    )
    effect = has_state = takes_missing_gradients = True

    def initial_state(self, op: Operation) -> Value:
        return philox.new_state(op.attrs["seed"], op.attrs["seed2"])

    def _pooled_dims(self, op: Operation, dims: Dims) -> Dims:
        ratios = op.attrs["pooling_ratio"]
        if len(ratios) != 4 or ratios[0] != 1 or ratios[3] != 1 or min(ratios) < 1:
            raise ValueError(f"pooling_ratio must be [1, rows, columns, 1], with none below 1, but is {ratios}")
        if not op.attrs["deterministic"] and (op.attrs["seed"] or op.attrs["seed2"]):
            raise ValueError("seed and seed2 need deterministic=True")
        pooled = [
            size and int(np.float32(size) / np.float32(ratio)) for size, ratio in zip(shapes.with_rank(dims, 4), ratios)
        ]
        if 0 in pooled[1:3]:
            raise ValueError(f"The shape {shapes.show(dims)} is too small for the pooling_ratio {ratios}")
        return tuple(pooled)

    def shapes(self, op: Operation) -> Sequence[Dims]:
        dims = self._pooled_dims(op, op.inputs[0].dims)
        return [dims, *((size and size + 1,) for size in dims[1:3])]

    def kernel(self, op: Operation, state: Value, x: Value) -> Any:
        dims: Any = self._pooled_dims(op, x.shape)
        rows, following = _edges(state, x.shape[1], dims[1], op.attrs["pseudo_random"])
        columns, following = _edges(following, x.shape[2], dims[2], op.attrs["pseudo_random"])
        pixels, real = _windows(op, x.shape, rows, columns)
        return state if op.attrs["deterministic"] else following, self.pooled(_seen(x, pixels), real), rows, columns

    def pooled(self, seen: Value, real: Value) -> Value:
        raise NotImplementedError


@register
class FractionalMaxPool(_FractionalPool):
    def pooled(self, seen: Value, real: Value) -> Value:
        return seen.max(3)

    def gradient(self, op: Operation, grad: Tensor, *unused: None) -> Any:
        pooled, *edges = op.outputs
        return [raw.FractionalMaxPoolGrad(op.inputs[0], pooled, grad, *edges, overlapping=op.attrs["overlapping"])]


@register
class FractionalAvgPool(_FractionalPool):
    def pooled(self, seen: Value, real: Value) -> Value:
        return seen.sum(3, where=real[..., None]) / real.sum(-1, keepdims=True)

    def gradient(self, op: Operation, grad: Tensor, *unused: None) -> Any:
        sizes = shape_of(op.inputs[0], dtypes.int64)
        return [raw.FractionalAvgPoolGrad(sizes, grad, *op.outputs[1:], overlapping=op.attrs["overlapping"])]


def _spread(shape: Sequence[int], pixels: Value, grad: Value, shares: Value) -> Value:
    """The sum over all windows of each one's gradient, shared among its taps."""
    shapes.merge(grad.shape, (shape[0], *pixels.shape[:2], shape[3]))
    total = np.zeros((shape[0], shape[1] * shape[2], shape[3]), grad.dtype)
    index: Any = (slice(None), pixels)
    np.add.at(total, index, (grad[:, :, :, None] * shares).astype(grad.dtype))
    return total.reshape(shape)


@register
class FractionalMaxPoolGrad(Op):
    signature = f"orig_input: T, orig_output: T, out_backprop: T, {_EDGES} -> output: T"
    attrs = _OVERLAP

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 4)

    def kernel(self, op: Operation, x: Value, pooled: Value, grad: Value, rows: Value, columns: Value) -> Value:
        pixels, _ = _windows(op, x.shape, rows, columns)
        winners = _seen(x, pixels).argmax(3, keepdims=True) == np.arange(pixels.shape[-1])[:, None]
        return _spread(x.shape, pixels, grad, winners)


@register
class FractionalAvgPoolGrad(Op):
    signature = f"orig_input_tensor_shape: int64, out_backprop: T, {_EDGES} -> output: T"
    attrs = _OVERLAP

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(static_dims(op.inputs[0]), 4)

    def kernel(self, op: Operation, sizes: Value, grad: Value, rows: Value, columns: Value) -> Value:
        pixels, real = _windows(op, sizes.tolist(), rows, columns)
        return _spread(sizes.tolist(), pixels, grad, (real / real.sum(-1, keepdims=True))[..., None])
