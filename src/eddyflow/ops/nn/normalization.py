"""Fused batch normalization and local response normalization."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import apply, cast, raw, zeros_like


class _BatchNorm(Op):
    """Version 2 lets the statistics have a wider type `U` than the data. Version 3 adds an empty scratch tensor."""

    takes_missing_gradients = True
    scratch = ""  # The signature's text that version 3 extends, and what it becomes.

    def __init__(self, version: str) -> None:
        self.type, self.version = type(self).__name__ + version, version
        self.attrs = "T: floating; epsilon: float = 0.0001; data_format: string = 'NHWC'; is_training: bool = True"
        if version == "V3":
            self.signature = self.signature.replace(self.scratch, self.scratch + ", reserve_space_3: U")
        if not version:
            self.signature = self.signature.replace(": U", ": T")

    def channels(self, op: Operation, x: Tensor, vectors: Sequence[Tensor]) -> int | None:
        if op.attrs["data_format"] not in ("NHWC", "NCHW"):
            raise ValueError(f"data_format must be 'NHWC' or 'NCHW', not '{op.attrs['data_format']}'")
        size = shapes.with_rank(x.dims, 4)[op.attrs["data_format"].index("C")]
        for vector in vectors:
            size = shapes.merge_size(size, shapes.with_rank(vector.dims, 1)[0])
        return size

    def layout(self, op: Operation) -> tuple[tuple[int, ...], Any]:
        """The axes that the statistics are taken over, and the index that lines a vector up with the channels."""
        if op.attrs["data_format"] == "NCHW":
            return (0, 2, 3), (slice(None), None, None)
        return (0, 1, 2), (slice(None),)


class FusedBatchNorm(_BatchNorm):
    signature = (
        "x: T, scale: U, offset: U, mean: U, variance: U -> "
        "y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U"
    )
    scratch = "reserve_space_2: U"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        size = self.channels(op, op.inputs[0], op.inputs[1 : 3 if op.attrs["is_training"] else 5])
        dims = list(shapes.with_rank(op.inputs[0].dims, 4))
        dims[op.attrs["data_format"].index("C")] = size
        return [dims, *[(size,)] * 4, None][: len(op.outputs)]

    def formula(
        self, xp: Any, op: Operation, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
    ) -> Value:
        axes, along = self.layout(op)
        wide, unbiased = x.astype(scale.dtype), variance
        if op.attrs["is_training"]:
            mean = xp.mean(wide, axis=axes)
        centered = wide - mean[along]
        if op.attrs["is_training"]:
            variance = xp.mean(centered * centered, axis=axes)
            count = (xp.zeros_like(mean) + x.shape[0] * x.shape[axes[1]] * x.shape[axes[2]]).astype(mean.dtype)
            unbiased = variance * (count / xp.maximum(count - 1, 1))
        y = centered * (scale / xp.sqrt(variance + op.attrs["epsilon"]))[along] + offset[along]
        return [y.astype(x.dtype), mean, unbiased, mean, variance, mean[:0]][: len(op.outputs)]

    def gradient(self, op: Operation, grad: Tensor | None, *unused: Any) -> Any:
        """As in TensorFlow, the statistics neither give nor take a gradient."""
        if grad is None:
            return [None] * 5
        statistics = op.outputs[3:5] if op.attrs["is_training"] else op.inputs[3:5]
        settings = {key: op.attrs[key] for key in ("epsilon", "data_format", "is_training")}
        grads = apply(
            "FusedBatchNormGrad" + self.version, grad, *op.inputs[:2], *statistics, *op.outputs[5:], **settings
        )
        return [*grads[:3], None, None]


class FusedBatchNormGrad(_BatchNorm):
    signature = (
        "y_backprop: T, x: T, scale: U, reserve_space_1: U, reserve_space_2: U -> x_backprop: T, "
        "scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U"
    )
    scratch = "reserve_space_2: U"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        size = self.channels(op, op.inputs[1], op.inputs[2:5])
        return [shapes.merge(op.inputs[0].dims, op.inputs[1].dims), (size,), (size,), (0,), (0,)]

    def formula(
        self, xp: Any, op: Operation, grad: Value, x: Value, scale: Value, mean: Value, variance: Value, *scratch: Value
    ) -> Value:
        axes, along = self.layout(op)
        grad, inverse = grad.astype(scale.dtype), 1 / xp.sqrt(variance + op.attrs["epsilon"])
        normal = (x.astype(scale.dtype) - mean[along]) * inverse[along]
        to_scale, to_offset = xp.sum(grad * normal, axis=axes), xp.sum(grad, axis=axes)
        if op.attrs["is_training"]:
            count = (xp.zeros_like(mean) + x.shape[0] * x.shape[axes[1]] * x.shape[axes[2]]).astype(mean.dtype)
            grad = grad - (to_offset / count)[along] - normal * (to_scale / count)[along]
        return (grad * (scale * inverse)[along]).astype(x.dtype), to_scale, to_offset, mean[:0], mean[:0]

    def gradient(self, op: Operation, of_x: Any, of_scale: Any, of_offset: Any, *unused: Any) -> Any:
        axes, along = self.layout(op)
        training, wide = op.attrs["is_training"], op.inputs[2].dtype
        first, x = (cast(tensor, wide) for tensor in op.inputs[:2])
        scale, mean, variance = (tensor[along] for tensor in op.inputs[2:5])
        of_x = zeros_like(x) if of_x is None else cast(of_x, wide)
        of_scale, of_offset = (0.0 if grad is None else grad[along] for grad in (of_scale, of_offset))

        def average(value: Tensor) -> Tensor:
            return raw.Mean(value, axes, keep_dims=True)

        def projected(value: Tensor) -> Tensor:
            """What is left of `value` once the batch's statistics have taken their share."""
            return value - average(value) - normal * average(value * normal) if training else value

        if training:  # Taken from `x` anew, so that the next order sees how they depend on it.
            mean = average(x)
            variance = average(raw.Square(x - mean))
        inverse = raw.Rsqrt(variance + op.attrs["epsilon"])
        normal, gain = (x - mean) * inverse, scale * inverse
        paired = of_x * projected(first)
        to_normal = of_scale * first
        if training:
            to_normal -= gain * (of_x * average(first * normal) + first * average(of_x * normal))
        to_x = inverse * (projected(to_normal) - gain * normal * average(paired) if training else to_normal)
        to_first = gain * projected(of_x) + of_scale * normal + of_offset
        narrow = op.inputs[0].dtype
        return [
            cast(to_first, narrow),
            cast(to_x, narrow),
            raw.Sum(paired * inverse, axes),
            *[None] * (len(op.inputs) - 3),
        ]


for _version in ("", "V2", "V3"):
    register(FusedBatchNorm(_version))
    register(FusedBatchNormGrad(_version))


@register
class BatchNormWithGlobalNormalization(Op):
    """The oldest form, which early Inception graphs have."""

    signature = "t: T, m: T, v: T, beta: T, gamma: T -> result: T"
    attrs = "T: floating; variance_epsilon: float; scale_after_normalization: bool"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 4)

    def formula(
        self, xp: Any, op: Operation, x: Value, mean: Value, variance: Value, beta: Value, gamma: Value
    ) -> Value:
        gain = gamma if op.attrs["scale_after_normalization"] else 1
        return (x - mean) * (gain / xp.sqrt(variance + op.attrs["variance_epsilon"])) + beta

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        x, mean, variance, _, gamma = op.inputs
        inverse, scaled = raw.Rsqrt(variance + op.attrs["variance_epsilon"]), op.attrs["scale_after_normalization"]
        gain = inverse * gamma if scaled else inverse
        to_beta, to_gain = raw.Sum(grad, [0, 1, 2]), raw.Sum(grad * (x - mean), [0, 1, 2])
        return (
            grad * gain,
            -to_beta * gain,
            -0.5 * to_gain * gain * inverse * inverse,
            to_beta,
            to_gain * inverse if scaled else zeros_like(gamma),
        )


def _sliding_sum(padded: Any, radius: int) -> Any:
    """Sums of neighbouring channels of an array or a tensor that has `radius` zeros at each end."""
    parts = [padded[..., start : (start - 2 * radius) or None] for start in range(2 * radius + 1)]
    return sum(parts[1:], parts[0])


def _nearby(xp: Any, op: Operation, x: Value) -> Value:
    radius = op.attrs["depth_radius"]
    return _sliding_sum(
        xp.concatenate([*[xp.zeros_like(x[..., :1])] * radius, x, *[xp.zeros_like(x[..., :1])] * radius], axis=-1),
        radius,
    )


@register
class LRN(Op):
    signature = "input: T -> output: T"
    attrs = "T: floating = float32; depth_radius: int = 5; bias: float = 1.0; alpha: float = 1.0; beta: float = 0.5"

    def shape(self, op: Operation) -> Dims:
        if op.attrs["depth_radius"] < 0:
            raise ValueError("depth_radius must not be negative")
        return shapes.with_rank(op.inputs[0].dims, 4)

    def formula(self, xp: Any, op: Operation, x: Value) -> Value:
        return x * (op.attrs["bias"] + op.attrs["alpha"] * _nearby(xp, op, x * x)) ** -op.attrs["beta"]

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return [raw.LRNGrad(grad, op.inputs[0], op.outputs[0], **{key: op.attrs[key] for key in self.spec.attrs})]


@register
class LRNGrad(LRN):
    signature = "input_grads: T, input_image: T, output_image: T -> output: T"

    def formula(self, xp: Any, op: Operation, grad: Value, x: Value, y: Value) -> Value:  # type: ignore[override]
        alpha, beta = op.attrs["alpha"], op.attrs["beta"]
        norm = op.attrs["bias"] + alpha * _nearby(xp, op, x * x)
        scaled = grad * norm**-beta
        return scaled - 2 * alpha * beta * x * _nearby(xp, op, scaled * x / norm)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        first, x, _ = op.inputs
        alpha, beta, radius = op.attrs["alpha"], op.attrs["beta"], op.attrs["depth_radius"]

        def nearby(value: Tensor) -> Tensor:
            return _sliding_sum(raw.Pad(value, [[0, 0]] * 3 + [[radius, radius]]), radius)

        norm = op.attrs["bias"] + alpha * nearby(x * x)
        power, pull = norm**-beta, 2 * alpha * beta * nearby(grad * x) / norm
        scaled = first * power
        to_norm = scaled / norm * ((beta + 1) * pull * x - beta * grad)
        to_x = 2 * alpha * (x * nearby(to_norm) - beta * grad * nearby(scaled * x / norm)) - pull * scaled
        return power * (grad - pull * x), to_x, None
