"""The names that only TensorFlow's private modules have.

A private spelling of a public name needs no entry: `tensorflow_spellings.txt` leads from one to the other.
"""

from eddyflow.v1.names import export, include

include("python", "")

# Modules that are ours or Python's under another name.
include("python.util.tf_inspect", ":inspect")
include("python.util.tf_contextlib", ":contextlib")
include("python.data.util.nest", "python.util.nest")
include("python.training.training_ops", ":eddyflow.api.internal.generated")
include("contrib.layers.python.layers.utils", "contrib.slim.utils")
include("contrib.cudnn_rnn.python.ops.cudnn_rnn_ops", "contrib.cudnn_rnn")
for _module in ("alexnet", "resnet_utils", "resnet_v1", "resnet_v2", "vgg"):
    include(f"contrib.slim.python.slim.nets.{_module}", f"contrib.slim.nets.{_module}")

# In 1.15 these private names are TensorFlow 2's forms. Programs for earlier versions pass them the arguments of
# TensorFlow 1's, which take both.
export(
    "api.numerical.reductions",
    "reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_sum",
    "python.ops.math_ops",
    "python.ops.standard_ops",
)
export("ops", "constant", "python.framework.constant_op", "python.ops.array_ops", "python.ops.standard_ops")
export("api.state.variables", "Variable", "python.ops.variables", "python.ops.standard_ops")
export("api.state.variables", "variable_creator_scope", "python.ops.variable_scope")
export("api.numerical.counting", "confusion_matrix", "python.ops.confusion_matrix", "python.ops.standard_ops")
export("api.numerical.counting", "bincount", "python.ops.math_ops", "python.ops.standard_ops")
export("api.nn.cross_entropy", "softmax_cross_entropy_with_logits_v2", "python.ops.nn", "python.ops.nn_ops")
export("api.image.geometry", "ResizeMethod", "python.ops.image_ops", "python.ops.image_ops_impl")
export("api.array.strings", "string_to_hash_bucket string_to_number", "python.ops.string_ops")
export("api.ragged.text", "string_split string_split_v2=split", "python.ops.string_ops")
export("testing.environment", "assert_equal_graph_def", "python.framework.test_util", "python.platform.test")

export("api.numerical.reductions", "arg_max arg_min", "python.ops.math_ops")
export("api.linear_algebra.matmul", "sparse_matmul", "python.ops.math_ops")
export("api.array.arrays", "newaxis", "python.ops.array_ops")
export("api.framework.graphs", "colocate_with", "python.framework.ops")
export("api.linear_algebra.linalg", "eye", "python.ops.linalg_ops_impl")
export("api.nn.pooling", "avg_pool2d=avg_pool", "python.ops.nn", "python.ops.nn_ops")
export("api.state.variable_sets", "is_variable_initialized", "python.ops.state_ops")
export("api.saving.objects", "Checkpoint", "python.training.training")
export("api.saving.saved_models", "EXTRA_ASSETS_DIRECTORY", "python.saved_model.constants")
export("api.saving.saved_models", "EVAL", "python.saved_model.tag_constants")
export("api.saving.saved_models", "contains_saved_model", "python.saved_model.loader_impl")
export(
    "api.saving.signatures",
    "DEFAULT_EVAL_SIGNATURE_DEF_KEY DEFAULT_TRAIN_SIGNATURE_DEF_KEY",
    "python.saved_model.signature_constants",
)
export("testing.environment", "main", "python.platform.googletest")
export("api.internal.switches", "enable_control_flow_v2=no_change", "python.ops.control_flow_util")
export("api.internal.decorators", "deprecated_argument_lookup", "python.util.deprecation")
export("api.internal.introspection", "fn_args get_func_name has_kwargs", "python.util.function_utils")
export("api.internal.decorators", "make_decorator unwrap", "python.util.tf_decorator")
export(
    "api.internal.framework",
    """_as_graph_element=as_graph_element _get_graph_from_inputs=get_graph_from_inputs
    convert_n_to_tensor convert_n_to_tensor_or_indexed_slices get_name_scope has_default_graph
    internal_convert_to_tensor is_dense_tensor_like prepend_name_scope register_dense_tensor_like_type strip_name_scope
    uid""",
    "python.framework.ops",
)
export(
    "api.internal.switches", "executing_eagerly_outside_functions=never inside_function=never", "python.framework.ops"
)
export("api.internal.decorators", "RegisterShape=annotation RegisterStatistics=annotation", "python.framework.ops")
export("ops.sparse_gradients", "IndexedSlicesValue", "python.framework.ops")
export("api.saving.meta_graphs", "register_proto_function", "python.framework.ops")
export("api.sessions.call", "register_session_run_conversion_functions", "python.client.session")
export("api.sessions.session", "BaseSession=Session", "python.client.session")
export("api.internal.defun", "Defun", "python.framework.function")
export("graph", "_TensorLike=TensorLike", "python.framework.ops", "python.framework.tensor_like")
export(
    "api.internal.framework",
    """as_dimension as_shape matrix=shape_of_sizes scalar=shape_of_sizes unknown_shape
    vector=shape_of_sizes""",
    "python.framework.tensor_shape",
)
export("api.array.arrays", "constant_value constant_value_as_shape", "python.framework.tensor_util")
export("api.framework.specs", "canonical_name", "python.framework.device")
export("testing.case", "TensorFlowTestCase=TestCase", "python.framework.test_util")
export(
    "testing.environment",
    """deprecated_graph_mode_only=in_graph_mode disable_control_flow_v2=in_graph_mode
    disable_xla=in_graph_mode enable_c_shapes=in_graph_mode
    run_all_in_graph_and_eager_modes=in_graph_mode run_cuda_only=skipped
    run_deprecated_v1=in_graph_mode run_gpu_only=skipped run_in_graph_and_eager_modes=in_graph_mode
    run_v1_only=in_graph_mode run_v2_only=skipped with_control_flow_v2=in_graph_mode""",
    "python.framework.test_util",
)
export(
    "testing.environment",
    "run_all_tests_in_graph_and_eager_modes=in_graph_mode run_test_in_graph_and_eager_modes=in_graph_mode",
    "contrib.eager",
)
export("api.internal.switches", "IsMklEnabled=never is_xla_enabled=never", "python.framework.test_util")
export("api.image.boxes", "bipartite_match", "contrib.image")
export("testing.environment", "GetTempDir=get_temp_dir", "python.platform.googletest")
export("testing.gradient_checker", "compute_gradient compute_gradient_error", "python.ops.gradient_checker")
export(":absl.testing.parameterized", "parameterized=", "python.platform")

export("api.framework.graphs", "with_dependencies", "python.ops.control_flow_ops")
export("api.internal.framework", "IsInCond=is_in_cond IsInWhileLoop=is_in_while_loop", "python.ops.control_flow_util")
export("api.io.queues", "StagingArea", "python.ops.data_flow_ops")
export("api.internal.framework", "GetContainingWhileContext=containing_loop", "python.ops.control_flow_util")
export("api.internal.switches", "GetContainingXLAContext=no_change", "python.ops.control_flow_util")
export("api.state.variables", "RefVariable VariableV1=Variable", "python.ops.variables")
export("api.state.partitioned", "PartitionedVariable", "python.ops.variables")
export("api.state.variables", "ResourceVariable is_resource_variable", "python.ops.resource_variable_ops")
export("api.state.variables", "variable=Variable", "python.ops.variable_scope")
export("api.state.variable_scope", "_pure_variable_scope=pure_variable_scope", "python.ops.variable_scope")
export("api.state.initializers", "identity_initializer=Identity", "python.ops.init_ops")
export("api.nn.weighting", "broadcast_weights", "python.ops.weights_broadcast_ops")
export("api.internal.framework", "_concat=concat_sizes", "python.ops.rnn_cell_impl")
export(
    "api.internal.framework",
    """constant_value=smart_constant_value conv_output_length deconv_output_length
    smart_cond""",
    "python.layers.utils",
)
export("api.layers.convolutional", "normalize_tuple", "python.layers.utils")
export("api.training.averages", "assign_moving_average weighted_moving_average", "python.training.moving_averages")
export(
    "api.training.slots", "create_slot create_slot_with_initializer create_zeros_slot", "python.training.slot_creator"
)
export("api.saving.checkpoint_utils", "NewCheckpointReader", "python.pywrap_tensorflow")
export("api.sessions.devices", "list_local_devices", "python.client.device_lib")
export(
    "api.io.gfile",
    """FileIO=GFile atomic_write_string_to_file=write_string_to_file copy=Copy create_dir=MkDir delete_file=Remove
    delete_recursively=DeleteRecursively file_exists=Exists get_matching_files=Glob is_directory=IsDirectory
    list_directory=ListDirectory read_file_to_string recursive_create_dir=MakeDirs rename=Rename stat=Stat walk=Walk
    write_string_to_file""",
    "python.lib.io.file_io",
)

export(
    "api.internal.switches",
    "executing_eagerly=never graph_mode=no_context in_eager_mode=never in_graph_mode=always",
    "python.eager.context",
)
export("api.internal.versions", "enabled=v2_behavior_enabled", "python.tf2")
export("api.internal.switches", "silence=no_context", "python.util.deprecation")
export(
    "api.internal.decorators",
    """deprecated=annotation deprecated_arg_values=annotation deprecated_args=annotation
    deprecated_endpoints=annotation""",
    "python.util.deprecation",
)
export(
    "api.internal.decorators",
    "estimator_export=annotation keras_export=annotation tf_export=annotation",
    "python.util.tf_export",
)
export("api.internal.decorators", "add_dispatch_support=unchanged", "python.util.dispatch")
export("api.internal.decorators", "should_use_result=unchanged", "python.util.tf_should_use")
export("api.internal.introspection", "getfullargspec", "python.util.tf_inspect")
export("launch.shims.retired", "ArgSpec getargspec", "python.util.tf_inspect")
export("api.internal.switches", "remove_undocumented=no_change", "python.util.all_util")
export("api.internal.introspection", "make_all", "python.util.all_util")
export("api.internal.introspection", "LazyLoader", "python.util.lazy_loader")
export(":inspect", "_inspect=", "python.util.tf_inspect")

export("api.internal.gradient_registry", "_gradient_registry=REGISTRY get_gradient_function", "python.framework.ops")
for _family in """array control_flow data_flow image linalg manip math nn random sparse state tensor_array""".split():
    include(f"python.ops.{_family}_grad", ":eddyflow.api.internal.gradient_registry")
export("api.summary.event_files", "EventsWriter", "python.pywrap_tensorflow")
export("api.sessions.tracing", "Timeline", "python.client.timeline")
export(
    "api.saving.inference",
    "ensure_graph_is_valid fold_batch_norms optimize_for_inference",
    "python.tools.optimize_for_inference_lib",
)
export("api.saving.inference", "strip_unused", "python.tools.strip_unused_lib")
export("api.saving.graph_transforms", "TransformGraph", "tools.graph_transforms")

export("api.internal.conditions", "TF_TryEvaluateConstant_wrapper=try_evaluate_constant", "python.pywrap_tensorflow")
export("api.internal.conditions", "_case_helper=case_with", "python.ops.control_flow_ops")
export(
    "api.internal.conditions",
    "ENABLE_CONTROL_FLOW_V2 GraphOrParentsInXlaContext=is_in_xla_context IsInXLAContext=is_in_xla_context",
    "python.ops.control_flow_util",
)
export(
    "api.internal.layer_helpers", "convert_data_format normalize_data_format normalize_padding", "python.layers.utils"
)
export("api.internal.layer_helpers", "broadcast_shape", "python.framework.common_shapes")
export("api.internal.layer_helpers", "Convolution", "python.ops.nn_ops")
export("api.internal.framework", "register_symbolic_tensor_type", "python.keras.utils.tf_utils")
export("api.internal.framework", "CompositeTensor", "python.framework.composite_tensor")
export("api.framework.specs", "DeviceSpecV1=DeviceSpec DeviceSpecV2=DeviceSpec", "python.framework.device_spec")
export(
    "api.layers.convolutional",
    """Convolution1D=Conv1D Convolution2D=Conv2D Convolution2DTranspose=Conv2DTranspose Convolution3D=Conv3D
    Convolution3DTranspose=Conv3DTranspose SeparableConvolution2D=SeparableConv2D""",
    "python.layers.convolutional",
)
export("v1.op_defs", "get get_registered_ops", "python.framework.op_def_registry")
export("api.internal.switches", "sync=no_change", "python.framework.op_def_registry")
export(
    "api.internal.metric_helpers",
    """_aggregate_variable=aggregate_variable _confusion_matrix_at_thresholds=confusion_matrix_at_thresholds
    _remove_squeezable_dimensions=with_aligned_ranks _safe_scalar_div=safe_scalar_div""",
    "python.ops.metrics_impl",
)
export("api.metrics.totals", "metric_variable", "python.ops.metrics_impl")
export(
    "api.metrics.ranking",
    "_streaming_sparse_average_precision_at_top_k=average_precision_at_top_k",
    "python.ops.metrics_impl",
)
export("api.array.arrays", "shape_internal=shape", "python.ops.array_ops")
export("api.summary.summaries", "summary_scope", "python.ops.summary_op_util")
export("api.internal.conditions", "cond_v2", "python.ops.cond_v2")
export("api.internal.conditions", "while_loop=while_v2", "python.ops.while_v2")
export("api.state.initializers", "_compute_fans=fans", "python.ops.init_ops", "python.ops.init_ops_v2")
export("contrib.graph_editor.walks", "get_backward_walk_ops", "python.ops.op_selector")
export(
    "contrib.graph_editor.selection",
    "get_consuming_ops get_generating_ops get_tensors make_list_of_op make_list_of_t",
    "python.ops.op_selector",
)
