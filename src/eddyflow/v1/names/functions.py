"""Functions, Python control flow on tensors, Jacobians and the graph editor."""

from eddyflow.v1.names import export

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
    "ControlOutputs get_backward_walk_ops get_forward_walk_ops get_walks_intersection_ops get_walks_union_ops",
    _EDITOR,
)
export(
    f"{_EDITOR}.copying",
    """TransformerInfo copy copy_with_input_replacements graph_replace make_placeholder_from_dtype_and_shape
    make_placeholder_from_tensor ph=make_placeholder_from_dtype_and_shape""",
    _EDITOR,
)
export(f"{_EDITOR}.editing", "add_control_inputs remove_control_inputs reroute_ts swap_ts", _EDITOR)
