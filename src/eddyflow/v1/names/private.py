"""TensorFlow's private modules. Each offers the public namespaces that it feeds, and a few helpers of its own."""

from eddyflow.v1.names import export, include, include_matching

_GENERATED = ":eddyflow.api.internal.generated"
for _pattern, _namespaces in {
    r".*_pb2": (":eddyflow.formats.protos",),
    r".*\.gen_\w+|python\.training\.training_ops": (_GENERATED,),
    r"python\.ops\.(nn|nn_impl|nn_ops|ctc_ops|embedding_ops|candidate_sampling_ops|rnn)": ("nn",),
    r"python\.ops\.rnn_cell(_impl)?": ("nn.rnn_cell",),
    r"python\.ops\.init_ops": (":eddyflow.api.state.initializers", ""),
    r"python\.ops\.(image|lookup|bitwise)_ops(_impl)?": (r"\1", r"contrib.\1", ""),
    r"python\.ops\.(metrics|sets)(_impl)?": (r"\1",),
    r"python\.ops\.(losses|signal|distributions|linalg)\.\w+": (r"\1",),
    r"python\.ops\.(math|array|linalg)_ops": ("", "math", "linalg", "debugging", _GENERATED),
    r"python\.ops\.(special_math|manip|linalg|check|clip)_ops(_impl)?": ("", "math", "linalg", "debugging"),
    r"python\.ops\.(random|stateless_random)_ops": ("", "random"),
    r"python\.ops\.(io|parsing|string)_ops": ("", "io", "strings", _GENERATED),
    r"python\.ops\.(state|data_flow|sparse)_ops": ("", _GENERATED),
    r"python\.ops\.(\w+_v2\w*|ragged|parallel_for|nccl_ops|list_ops|linalg|losses|signal|distributions)": (),
    r"python\.ops\.\w+": ("",),
    r"python\.framework\.(errors|graph_util|dtypes)(_impl)?": (r"\1",),
    r"python\.framework\.config": ("config", "config.experimental", "config.threading"),
    r"python\.framework\.(graph_io|meta_graph)": ("train",),
    r"python\.framework\.smart_cond": ("contrib.framework",),
    r"python\.framework\.test_util|python\.platform\.(test|googletest)": ("test",),
    r"python\.framework\.(?!function|func_graph)\w+|python\.client\.(session|client_lib)": ("",),
    r"python\.layers\.\w+": ("layers",),
    r"python\.platform\.(app|flags|gfile|resource_loader)": (r"\1",),
    r"python\.platform\.tf_logging": ("logging",),
    r"python\.lib\.io\.(tf_record|python_io)": ("python_io",),
    r"python\.summary\.(summary|writer\.\w+)": ("summary",),
    r"python\.summary\.summary_iterator|python\.training\.(?!tracking|saving|experimental)\w+": ("train",),
    r"python\.saved_model\.(\w+?)(_impl)?": (r"saved_model.\1", "saved_model"),
    r"python\.data\.experimental\.ops\.\w+": ("data.experimental",),
    r"python\.data(\.ops\.\w+)?": ("data",),
    r"python\.data\.util\.nest": ("python.util.nest",),
    r"python\.util\.compat|python\.compat\.compat": ("compat",),
    r"python\.util\.tf_inspect": (":inspect",),
    r"python\.util\.(function_utils|tf_decorator|deprecation)": (":eddyflow.api.internal.decorators",),
    r"python\.util\.tf_contextlib": (":contextlib",),
    r"python\.estimator\.model_fn": ("estimator",),
    r"python\.keras\.(engine\.\w+|engine)": ("keras.layers", "keras.models"),
    r"python\.keras\.optimizer_v2\.\w+": ("keras.optimizers",),
    r"python\.keras\.(layers|utils)\.\w+": (r"keras.\1",),
    r"python\.(keras.*)": (r"\1",),
    r"contrib\.layers\.python\.layers\.utils": ("contrib.slim.utils",),
    r"contrib\.slim\.python\.slim\.(nets\.(?:alexnet|vgg|resnet_\w+))": (r"contrib.slim.\1",),
    r"contrib\.slim\.python\.slim\.(?:data\.)?(?!nets|data$)(\w+)": (r"contrib.slim.\1",),
    r"contrib\.learn\.python\.learn\.(preprocessing).*": (r"contrib.learn.\1",),
    r"contrib\.learn\.python\.learn\.datasets\.mnist": ("contrib.learn.datasets.mnist",),
    r"contrib\.(\w+)\.python\..+": (r"contrib.\1",),
}.items():
    include_matching(_pattern, *_namespaces)

include("python", "")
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
    """FileIO=GFile copy create_dir=mkdir delete_file=remove delete_recursively=rmtree
    file_exists=exists get_matching_files=glob is_directory=isdir list_directory=listdir read_file_to_string
    recursive_create_dir=makedirs rename stat walk write_string_to_file""",
    "python.lib.io.file_io",
)

export(
    "api.internal.switches",
    "executing_eagerly=never graph_mode=no_context in_eager_mode=never in_graph_mode=always",
    "python.eager.context",
)
export("api.internal.switches", "enabled=never", "python.tf2")
export("api.internal.switches", "silence=no_context", "python.util.deprecation")
export(
    "api.internal.decorators",
    """deprecated=annotation deprecated_arg_values=annotation deprecated_args=annotation
    deprecated_endpoints=annotation""",
    "python.util.deprecation",
)
export("api.internal.decorators", "keras_export=annotation tf_export=annotation", "python.util.tf_export")
export("api.internal.decorators", "add_dispatch_support=unchanged", "python.util.dispatch")
export("api.internal.decorators", "should_use_result=unchanged", "python.util.tf_should_use")
export("api.internal.decorators", "getfullargspec", "python.util.tf_inspect")
export("launch.shims.retired", "ArgSpec getargspec", "python.util.tf_inspect")
export("api.internal.switches", "remove_undocumented=no_change", "python.util.all_util")
