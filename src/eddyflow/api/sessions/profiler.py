"""`tf.profiler.profile` for the two static counts that programs print: parameters and floating-point operations."""

from __future__ import annotations

import math
import re
from types import SimpleNamespace
from typing import Any

from eddyflow.graph import GraphKeys, Operation, Tensor, get_default_graph, shapes

_VARIABLES = "_trainable_variables"  # The type that stands for them in `account_type_regexes`.
_PER_OUTPUT = {
    **dict.fromkeys("Add AssignAdd AssignSub BiasAdd Equal Greater GreaterEqual Less LessEqual Log".split(), 1),
    **dict.fromkeys("Maximum Minimum Mul Neg NotEqual Pow RealDiv Reciprocal Square Sub".split(), 1),
    "Rsqrt": 2,
    "SquaredDifference": 2,
    "Softmax": 5,
}


def _size(tensor: Tensor) -> int:
    return shapes.element_count(tensor.dims) or 0


def _float_ops(op: Operation) -> int:
    """By TensorFlow's conventions, in which many types cost nothing, as does any op of unknown size."""
    outputs = _size(op.outputs[0]) if op.outputs else 0
    if not outputs or not all(map(_size, op.inputs)):
        return 0
    match op.type:
        case "MatMul":
            return 2 * outputs * op.inputs[0].dims[0 if op.attrs["transpose_a"] else 1]
        case "Conv2D" | "Conv3D":
            return 2 * outputs * math.prod(op.inputs[1].dims[:-1])
        case "DepthwiseConv2dNative":
            return 2 * outputs * math.prod(op.inputs[1].dims[:2])
        case "MaxPool" | "AvgPool":
            return outputs * math.prod(op.attrs["ksize"])
        case "AddN":
            return outputs * (len(op.inputs) - 1)
        case "Sum" | "ArgMax" | "ArgMin" | "BiasAddGrad":
            return _size(op.inputs[0]) - outputs
        case "Mean":
            return _size(op.inputs[0])
        case "L2Loss":
            return 3 * _size(op.inputs[0]) - 1
    return outputs * _PER_OUTPUT.get(op.type, 0)


class ProfileOptionBuilder:
    """Builds the options of `tf.profiler.profile`, which here counts only parameters and operations."""

    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self._options = dict(options or {})

    @staticmethod
    def float_operation() -> dict[str, Any]:
        return {"select": ["float_ops"], "account_type_regexes": [".*"], "output": "stdout"}

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return {"select": ["params"], "account_type_regexes": [_VARIABLES], "output": "stdout"}

    def with_empty_output(self) -> ProfileOptionBuilder:
        self._options["output"] = "none"
        return self

    def build(self) -> dict[str, Any]:
        return dict(self._options)


def profile(
    graph: Any = None, run_meta: Any = None, op_log: Any = None, cmd: str = "scope", options: Any = None
) -> SimpleNamespace:
    """The totals only, whichever view `cmd` names."""
    del run_meta, cmd  # The totals need no timings, and are the same in every view.
    graph, options = graph or get_default_graph(), options or ProfileOptionBuilder.trainable_variables_parameter()
    selected = options.get("select", ["params"])
    unknown = {*options} - {"select", "account_type_regexes", "output"} | {*selected} - {"params", "float_ops"}
    if unknown or op_log is not None or options.get("output", "stdout") not in ("stdout", "none"):
        raise NotImplementedError(
            "tf.profiler.profile only counts parameters and float operations, with the options that "
            "ProfileOptionBuilder has for those. For time and memory, use `eddyflow run --profile`."
        )

    def is_counted(op_type: str) -> bool:
        return any(re.fullmatch(pattern, op_type) for pattern in options.get("account_type_regexes", [".*"]))

    variables = graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if is_counted(_VARIABLES) else []
    totals = {
        "params": sum(each.shape.num_elements() or 0 for each in variables),
        "float_ops": sum(_float_ops(op) for op in graph.get_operations() if is_counted(op.type)),
    }
    if options.get("output") != "none":
        print(", ".join(f"{totals[name]:,} {name}" for name in selected))
    return SimpleNamespace(total_parameters=totals["params"], total_float_ops=totals["float_ops"])
