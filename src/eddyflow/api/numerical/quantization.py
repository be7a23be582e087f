"""The parts of `tf.quantization` that compute in floats."""

from eddyflow.api.framework.wrapping import op_function

_LEVELS = {"num_bits": 8, "narrow_range": False}

fake_quant_with_min_max_args = op_function("FakeQuantWithMinMaxArgs", "inputs", min=-6, max=6, **_LEVELS)
fake_quant_with_min_max_args_gradient = op_function(
    "FakeQuantWithMinMaxArgsGradient", "gradients inputs", min=-6, max=6, **_LEVELS
)
fake_quant_with_min_max_vars = op_function("FakeQuantWithMinMaxVars", "inputs min max", **_LEVELS)
fake_quant_with_min_max_vars_gradient = op_function(
    "FakeQuantWithMinMaxVarsGradient", "gradients inputs min max", **_LEVELS
)
fake_quant_with_min_max_vars_per_channel = op_function("FakeQuantWithMinMaxVarsPerChannel", "inputs min max", **_LEVELS)
fake_quant_with_min_max_vars_per_channel_gradient = op_function(
    "FakeQuantWithMinMaxVarsPerChannelGradient", "gradients inputs min max", **_LEVELS
)
