"""Quantized types and weights."""

from eddyflow.v1.names import export

export("api.numerical.quantization", "dequantize quantize", "", "quantization")
export("api.numerical.quantization", "quantize_v2")
export("api.numerical.quantization", "quantize_and_dequantize", "quantization")
export("graph.dtypes", "QUANTIZED_DTYPES", "", "dtypes")
