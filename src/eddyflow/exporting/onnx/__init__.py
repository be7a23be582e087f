"""From a plan to an ONNX model. The plan still has open sizes, whole ops, and structured loops and branches."""
