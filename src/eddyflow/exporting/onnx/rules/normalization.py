"""Batch and local response normalisation."""

from __future__ import annotations

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import Array, cast, emit
from eddyflow.exporting.onnx.rules.convolution import from_channels_first, to_channels_first
from eddyflow.exporting.onnx.rules.registry import rule
from eddyflow.graph import Operation


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(op: Operation, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> list[Array]:
    results = op.definition.formula(xp, op, x, scale, offset, mean, variance)
    if op.attrs["is_training"]:
        return results
    wide = to_channels_first(op, cast(x, scale.dtype))
    inputs = [wide, scale, offset, mean, variance]
    y = emit("BatchNormalization", inputs, wide.dtype, wide.dims, epsilon=float(op.attrs["epsilon"]))
    return [from_channels_first(op, y), *results[1:]]


@rule("LRN")
def _local_response(op: Operation, x: Array) -> Array:
    size, x = 2 * op.attrs["depth_radius"] + 1, to_channels_first(op, x)
    attrs = {"alpha": op.attrs["alpha"] * size, "beta": op.attrs["beta"], "bias": op.attrs["bias"]}
    y = emit("LRN", [x], x.dtype, x.dims, size=size, **{name: float(value) for name, value in attrs.items()})
    return from_channels_first(op, y)
