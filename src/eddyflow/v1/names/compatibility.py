"""Versions, switches, devices and tests."""

from eddyflow.v1.names import export, include

export("v1", "v1=", "compat")
_SWITCHES = "api.internal.switches"
_VERSIONS = "api.internal.versions"
export(
    _VERSIONS,
    """COMPILER_VERSION GIT_VERSION GRAPH_DEF_VERSION GRAPH_DEF_VERSION_MIN_CONSUMER
    GRAPH_DEF_VERSION_MIN_PRODUCER VERSION""",
    "",
    "version",
)
export(
    _VERSIONS,
    """__compiler_version__=COMPILER_VERSION __git_version__=GIT_VERSION control_flow_v2_enabled
    disable_control_flow_v2 disable_v2_behavior disable_v2_tensorshape enable_control_flow_v2 enable_v2_tensorshape""",
)
export(
    _SWITCHES,
    """disable_eager_execution=no_change disable_tensor_equality=no_change executing_eagerly=never
    executing_eagerly_outside_functions=never""",
)
export(_SWITCHES, "forward_compatibility_horizon=no_context forward_compatible", "compat")
export(_SWITCHES, "get_data_files_path get_path_to_datafile", "resource_loader")
export(_SWITCHES, "set_verbosity=no_change", "autograph")
export("api.monitoring.sessions", "_HookedSession=HookedSession", "python.training.monitored_session")
export(_SWITCHES, "jit_scope=no_context", "xla.experimental")
export(_SWITCHES, "experimental_jit_scope=no_context", "contrib.compiler.jit")
export(_SWITCHES, "is_built_with_rocm=never", "test")
export("api.framework.gradients", "recompute_grad", "", "python.ops.custom_gradient")
export("api.framework.gradients", "recompute_grad=recompute_layer_grad", "contrib.layers")
include("raw_ops", ":eddyflow.api.internal.generated")

export(
    "api.sessions.devices",
    "experimental_list_devices=list_device_names get_soft_device_placement set_soft_device_placement",
    "config",
)
export(
    "api.sessions.devices",
    """VirtualDeviceConfiguration=ignore_hint get_visible_devices
    list_logical_devices list_physical_devices set_memory_growth=ignore_hint
    set_virtual_device_configuration=ignore_hint set_visible_devices""",
    "config.experimental",
)
export("api.sessions.devices", "get_experimental_options get_jit set_experimental_options set_jit", "config.optimizer")
export(
    "api.sessions.devices",
    """get_inter_op_parallelism_threads get_intra_op_parallelism_threads
    set_inter_op_parallelism_threads set_intra_op_parallelism_threads""",
    "config.threading",
)
export("api.sessions.devices", "get_log_device_placement set_log_device_placement", "debugging")

export("api.sessions.devices", "gpu_device_name is_built_with_cuda is_built_with_gpu_support is_gpu_available", "test")
export("testing.case", "TestCase", "test")
export("testing.environment", "assert_equal_graph_def get_temp_dir main", "test")
export("testing.gradient_checker", "compute_gradient compute_gradient_error", "test")
export(":unittest.mock", "mock=", "test")
