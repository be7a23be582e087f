"""Taking a model out, as ONNX or as StableHLO."""
