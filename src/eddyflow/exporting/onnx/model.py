"""A plan as an ONNX file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from eddyflow.exporting.onnx.arrays import Array, identity
from eddyflow.exporting.onnx.converter import Converter
from eddyflow.exporting.onnx.graph import Dims, Scope, inside
from eddyflow.exporting.onnx.preparation import make_stateless
from eddyflow.exporting.onnx.writer import write_model
from eddyflow.graph import Operation, Value
from eddyflow.plan import Plan


def write_onnx(
    plan: Plan, inputs: Mapping[str, Dims], outputs: Sequence[str], value_of: Callable[[Operation], Value], path: str
) -> None:
    """`inputs` gives a name and a shape to each of the plan's feeds, and `outputs` a name to each result."""
    make_stateless(plan, value_of)
    converter = Converter(plan)
    with inside(Scope()) as root, np.errstate(all="ignore"):
        for slot, (name, dims) in zip(plan.feeds, inputs.items()):
            converter.values[slot] = given = Array(plan.tensors[slot].dtype.numpy, dims, root)
            given.name = name
            root.inputs.append(given)
        results = converter.results()
        if results is None:
            lines = [f"  {op.name} ({op.type}, created at {op.where}): {why}" for op, why in converter.problems.items()]
            raise NotImplementedError("\n".join(["These ops cannot be exported to ONNX:", *lines]))
        for name, result in zip(outputs, results):
            assert isinstance(result, Array)
            root.outputs.append(identity(result))
            root.outputs[-1].name = name
    write_model(root, path)
