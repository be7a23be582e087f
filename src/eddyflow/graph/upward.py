"""The few methods that TensorFlow puts on graph objects although a higher layer does the work.

They are looked up by name on first use, so this package imports nothing above it.
"""

from importlib import import_module
from typing import Any

_PROVIDERS = {
    "shape_proto": "eddyflow.formats.attrs",  # (dims) -> TensorShapeProto
    "attr_from_proto": "eddyflow.formats.attrs",  # (AttrValue) -> the value as Operation.attrs holds it
    "node_def": "eddyflow.formats.nodes",  # (op) -> NodeDef
    "op_def": "eddyflow.formats.nodes",  # (op) -> OpDef
    "graph_def": "eddyflow.formats.graph_export",  # (graph, add_shapes) -> GraphDef
    "compile_routine": "eddyflow.runtime.routines",  # (function, parameter types) -> the job that gives its address
    "load_all_ops": "eddyflow.ops",  # (done) -> None
    "visible_value": "eddyflow.autodiff.residuals",  # (tensor, block) -> a tensor that the block can use
}


def call(name: str, *args: Any) -> Any:
    return getattr(import_module(_PROVIDERS[name]), name)(*args)
