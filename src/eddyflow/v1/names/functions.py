"""Functions, Python control flow on tensors, Jacobians and the graph editor."""

from eddyflow.v1.names import export, include

export("api.functions.function", "function")
export("api.functions.function", "Function", "python.eager.def_function")
export("api.functions.function", "ConcreteFunction defun", "python.eager.function")
export("api.functions.function", "defun", "contrib.eager")
export("api.functions.gradient_tape", "GradientTape", "", "contrib.eager")
export("api.functions.py_function", "py_function")
export("api.functions.py_function", "py_func=py_function", "contrib.eager")
export("graph.errors", "OperatorNotAllowedInGraphError", "python.framework.errors_impl")

_PFOR = "python.ops.parallel_for"
export("api.functions.parallel_for", "for_loop pfor", _PFOR, f"{_PFOR}.control_flow_ops")
export("api.functions.parallel_for", "batch_jacobian jacobian", _PFOR, f"{_PFOR}.gradients")

_AUTOGRAPH = "api.autograph.public"
export(_AUTOGRAPH, "to_code to_graph trace", "autograph")
export(_AUTOGRAPH, "Feature do_not_convert set_loop_options", "autograph.experimental")
export(_AUTOGRAPH, "ConversionError convert do_not_convert", "python.autograph.impl.api")
export(_AUTOGRAPH, "Feature convert do_not_convert set_loop_options to_code to_graph", "contrib.autograph")

_EDITOR = "contrib.graph_editor"
export(
    f"{_EDITOR}.selection",
    """SubGraphView compute_boundary_ts filter_ops filter_ops_from_regex filter_ts filter_ts_from_regex
    get_consuming_ops get_generating_ops get_name_scope_ops get_tensors make_list_of_op make_list_of_t make_view
    make_view_from_scope select_ops select_ops_and_ts select_ts sgv=make_view sgv_scope=make_view_from_scope""",
    _EDITOR,
)
export(
    f"{_EDITOR}.walks",
    """ControlOutputs get_backward_walk_ops get_forward_walk_ops get_ops_ios get_walks_intersection_ops
    get_walks_union_ops get_within_boundary_ops""",
    _EDITOR,
)
export(
    f"{_EDITOR}.copying",
    """TransformerInfo copy copy_with_input_replacements graph_replace make_placeholder_from_dtype_and_shape
    make_placeholder_from_tensor ph=make_placeholder_from_dtype_and_shape""",
    _EDITOR,
)
export(f"{_EDITOR}.editing", "add_control_inputs remove_control_inputs reroute_ts swap_ts", _EDITOR)
for _module in ("edit", "reroute", "select", "subgraph", "transform", "util"):
    include(f"{_EDITOR}.{_module}", _EDITOR)
