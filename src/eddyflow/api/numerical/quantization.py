"""`tf.quantization`: quantized weights, and training that imitates them."""

from typing import NamedTuple

from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.graph import Tensor
from eddyflow.ops import raw


def fake_quant_with_min_max_args(
    inputs: TensorInput,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clamp and round `inputs` to the levels that `num_bits` give between the numbers `min` and `max`."""
    return raw.FakeQuantWithMinMaxArgs(
        inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def fake_quant_with_min_max_args_gradient(
    gradients: TensorInput,
    inputs: TensorInput,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """The gradient of `fake_quant_with_min_max_args`: `gradients` where `inputs` are in range."""
    return raw.FakeQuantWithMinMaxArgsGradient(
        gradients, inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def fake_quant_with_min_max_vars(
    inputs: TensorInput,
    min: TensorInput,
    max: TensorInput,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clamp and round `inputs` to the levels that `num_bits` give between the scalar tensors `min` and `max`."""
    return raw.FakeQuantWithMinMaxVars(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name)


def fake_quant_with_min_max_vars_gradient(
    gradients: TensorInput,
    inputs: TensorInput,
    min: TensorInput,
    max: TensorInput,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> list[Tensor]:
    """The gradients of `fake_quant_with_min_max_vars` for `inputs`, `min` and `max`."""
    return raw.FakeQuantWithMinMaxVarsGradient(
        gradients, inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorInput,
    min: TensorInput,
    max: TensorInput,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clamp and round `inputs` to the levels that `num_bits` give between each channel's `min` and `max`."""
    return raw.FakeQuantWithMinMaxVarsPerChannel(
        inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def fake_quant_with_min_max_vars_per_channel_gradient(
    gradients: TensorInput,
    inputs: TensorInput,
    min: TensorInput,
    max: TensorInput,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> list[Tensor]:
    """The gradients of `fake_quant_with_min_max_vars_per_channel` for `inputs`, `min` and `max`."""
    return raw.FakeQuantWithMinMaxVarsPerChannelGradient(
        gradients, inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


class QuantizeV2(NamedTuple):
    """Quantized values, and the range that they stand for."""

    output: Tensor
    output_min: Tensor
    output_max: Tensor


def quantize(
    input: TensorInput,
    min_range: TensorInput,
    max_range: TensorInput,
    T: DTypeInput,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
) -> QuantizeV2:
    """Floats as the levels of the quantized type `T`, over a range that is widened to include zero."""
    return QuantizeV2(*raw.QuantizeV2(input, min_range, max_range, T=T, mode=mode, round_mode=round_mode, name=name))


def quantize_v2(
    input: TensorInput,
    min_range: TensorInput,
    max_range: TensorInput,
    T: DTypeInput,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
) -> QuantizeV2:
    """`quantize`, with its last two arguments in the other order."""
    return quantize(input, min_range, max_range, T, mode, round_mode, name)


def dequantize(
    input: TensorInput,
    min_range: TensorInput,
    max_range: TensorInput,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
) -> Tensor:
    """The floats that quantized values stand for."""
    return raw.Dequantize(input, min_range, max_range, mode=mode, name=name)


def quantize_and_dequantize(
    input: TensorInput,
    input_min: TensorInput,
    input_max: TensorInput,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    name: str | None = None,
    narrow_range: bool = False,
) -> Tensor:
    """Floats rounded to the levels that `num_bits` bits have. The gradient passes straight through."""
    return raw.QuantizeAndDequantizeV2(
        input,
        input_min,
        input_max,
        signed_input=signed_input,
        num_bits=num_bits,
        range_given=range_given,
        round_mode=round_mode,
        narrow_range=narrow_range,
        name=name,
    )
