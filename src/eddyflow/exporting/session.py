"""`eddyflow.export`: part of a session's graph, with the present values of its variables, as a file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from eddyflow.api.sessions.to_jax import to_stablehlo
from eddyflow.formats import atomic
from eddyflow.graph import Graph, Operation, Tensor, TensorLike, Value, errors
from eddyflow.graph.shapes import Dims
from eddyflow.ops.core.basic import SameValue
from eddyflow.ops.numerical.elementwise.family import Elementwise
from eddyflow.ops.paths import local_path
from eddyflow.plan import make_plan
from eddyflow.plan.prune import Needs

if TYPE_CHECKING:
    from eddyflow.api.sessions.session import Session

Named = Mapping[str, TensorLike | str]

_RANKS_BY_USER = {"MatMul": 2, "Conv2D": 4, "DepthwiseConv2dNative": 4, "Conv3D": 5}


def export(session: Session, inputs: Named, outputs: Named, path: str | os.PathLike[str]) -> None:
    """Write what computes `outputs` from `inputs` to an `.onnx` or `.mlir` file.

    Both map names in the file to tensors. Ops that cannot be exported are all listed in one NotImplementedError, and
    leave no file.
    """
    graph, target = session.graph, local_path(path)
    if not target.endswith((".onnx", ".mlir")):
        raise ValueError(f"The name of the file must end in .onnx or .mlir, but is {target}")
    given, wanted = _tensors(graph, inputs, "inputs"), _tensors(graph, outputs, "outputs")
    if not wanted:
        raise ValueError("There must be at least one output.")
    if both := given.keys() & wanted.keys():
        raise ValueError(f"An input and an output cannot share a name: {', '.join(sorted(both))}")
    if len(set(given.values())) < len(given):
        raise ValueError("A tensor can be only one of the inputs.")
    feeds, fetches = list(given.values()), list(wanted.values())
    if missing := [tensor.name for tensor in needed_placeholders(fetches, feeds)]:
        raise ValueError(f"The outputs also need these placeholders as inputs: {', '.join(missing)}")
    sizes = {name: input_dims(tensor) for name, tensor in given.items()}
    if target.endswith(".mlir"):
        atomic.write_file(target, to_stablehlo(session, given, wanted, sizes))
        return

    def value_of(variable: Operation) -> Value:
        try:
            return np.asarray(session.run(variable.outputs[0]), variable.outputs[0].dtype.numpy)
        except errors.FailedPreconditionError:
            return None

    if find_spec("onnx") is None:
        raise ImportError("Writing ONNX needs the onnx package: pip install 'eddyflow[onnx]'")
    from eddyflow.exporting.onnx.model import write_onnx

    write_onnx(make_plan(graph, fetches, feeds), sizes, list(wanted), value_of, target)


def _tensors(graph: Graph, named: Named, role: str) -> dict[str, Tensor]:
    if not isinstance(named, Mapping) or not all(isinstance(name, str) and name for name in named):
        raise TypeError(f"{role} must be a dict from names in the file to tensors, not {named!r}")
    found = {name: graph.as_graph_element(tensor, allow_operation=False) for name, tensor in named.items()}
    for tensor in found.values():
        if tensor.element is not None or tensor.dtype.is_complex or tensor.dtype.name in ("resource", "variant"):
            raise TypeError(f"{tensor} cannot be one of the {role}, as it is not an array of real numbers or text")
        if tensor.op.block is not graph.root:
            raise ValueError(f"{tensor} cannot be one of the {role}, as it lies inside a loop or branch")
        if role == "inputs" and not graph.is_feedable(tensor):
            raise ValueError(f"{tensor} cannot be an input, as it cannot be fed")
    return found


def needed_placeholders(fetches: list[Tensor], feeds: list[Tensor]) -> list[Tensor]:
    """Those without a default that a run would still have to feed, in their order of creation."""
    ops = {node.op for node in Needs(fetches, set(feeds)).nodes.values()}
    return [op.outputs[0] for op in sorted(ops, key=lambda op: op._id) if op.definition.is_fed and not op.inputs]


def input_dims(tensor: Tensor) -> Dims:
    """A file must state each input's rank. If the graph does not, its users may show it."""
    if tensor.dims is not None:
        return tensor.dims
    users = tensor.consumers()
    for user in users:
        if user.type in _RANKS_BY_USER:
            return (None,) * _RANKS_BY_USER[user.type]
    if tensor.dtype.kind in "Sb" or all(_takes_scalar(user) for user in users):
        warnings.warn(f"The input '{tensor.name}' has no shape, and is exported as a scalar.", stacklevel=3)
        return ()
    raise ValueError(
        f"The input '{tensor.name}' has no known rank. Give it a shape with set_shape, or on the command line "
        f"as in --inputs '{tensor.name}[?,28,28]'."
    )


def _takes_scalar(op: Operation) -> bool:
    """Whether the op is of a kind that takes a setting, such as a keep probability."""
    return op.construct is not None or isinstance(op.definition, (Elementwise, SameValue)) or op.type == "Cast"
