"""The user's graph: dtypes, shapes, ops, tensors, blocks, names, errors and the op registry."""

from eddyflow.graph import dtypes, errors, nest, shapes
from eddyflow.graph.blocks import Block, Branch, Construct, Loop
from eddyflow.graph.defaults import get_default_session
from eddyflow.graph.definition import Context, Op, Role, Value, register
from eddyflow.graph.dtypes import DType, as_dtype
from eddyflow.graph.graph import Graph, get_default_graph, graph_of, name_scope, reset_default_graph
from eddyflow.graph.keys import GraphKeys
from eddyflow.graph.shapes import Dimension, Dims, TensorShape
from eddyflow.graph.static import static_dims, static_entries, static_value
from eddyflow.graph.tensor import Composite, Element, Operation, Tensor, TensorLike

__all__ = [
    "Block",
    "Branch",
    "Composite",
    "Construct",
    "Context",
    "DType",
    "Dimension",
    "Dims",
    "Element",
    "Graph",
    "GraphKeys",
    "Loop",
    "Op",
    "Operation",
    "Role",
    "Tensor",
    "TensorLike",
    "TensorShape",
    "Value",
    "as_dtype",
    "dtypes",
    "errors",
    "get_default_graph",
    "get_default_session",
    "graph_of",
    "name_scope",
    "nest",
    "register",
    "reset_default_graph",
    "shapes",
    "static_dims",
    "static_entries",
    "static_value",
]
