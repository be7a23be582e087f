"""Graphs, sessions, control flow and gradients."""

from eddyflow.v1.names import export

export(
    "graph.dtypes",
    """DType as_dtype bfloat16 bool complex128 complex64 double float16 float32 float64 half int16
    int32 int64 int8 qint16 qint32 qint8 quint16 quint8 resource string uint16 uint32 uint64 uint8 variant""",
    "",
    "dtypes",
)
export(
    "graph",
    """Dimension Graph GraphKeys Operation Tensor TensorShape get_default_graph get_default_session
    name_scope reset_default_graph""",
)
export("graph", "errors")
export("graph.errors", "OpError")
export("ops", "IndexedSlices constant")
export(
    "api.framework.graphs",
    """add_to_collection add_to_collections colocate_with container control_dependencies
    convert_to_tensor convert_to_tensor_or_indexed_slices device get_collection get_collection_ref group init_scope
    is_tensor no_op op_scope placeholder placeholder_with_default register_tensor_conversion_function tuple""",
)
export("api.sessions.session", "InteractiveSession Session")
export("api.control_flow.loops", "while_loop")
export("api.control_flow.branches", "case cond switch_case")
export("api.control_flow.functional", "foldl foldr map_fn scan vectorized_map")
export("api.control_flow.tensor_array", "TensorArray")
export(
    "api.framework.gradients",
    """AggregationMethod NoGradient=NotDifferentiable NotDifferentiable RegisterGradient
    UnconnectedGradients custom_gradient grad_pass_through gradients hessians
    no_gradient=NotDifferentiable stop_gradient""",
)
export("api.sessions.handles", "delete_session_tensor get_session_handle get_session_tensor")
