"""Variables, their scopes and initializers, and the optimizers that train them."""

from eddyflow.v1.names import export

export(
    "api.state.variables",
    """Variable VariableAggregation VariableSynchronization disable_resource_variables
    enable_resource_variables resource_variables_enabled variable_creator_scope""",
)
export(
    "api.state.variable_sets",
    """all_variables=global_variables assert_variables_initialized global_variables
    global_variables_initializer initialize_all_variables=global_variables_initializer
    initialize_local_variables=local_variables_initializer initialize_variables=variables_initializer
    is_variable_initialized local_variables local_variables_initializer model_variables moving_average_variables
    report_uninitialized_variables trainable_variables variables_initializer""",
)
export(
    "api.state.assign",
    """assign assign_add assign_sub batch_scatter_update count_up_to scatter_add scatter_div
    scatter_max scatter_min scatter_mul scatter_nd_add scatter_nd_sub scatter_nd_update scatter_sub scatter_update""",
)
export(
    "api.state.variable_scope",
    """AUTO_REUSE VariableScope get_local_variable get_variable get_variable_scope
    no_regularizer variable_op_scope variable_scope""",
)
export("api.state.partitioned", "fixed_size_partitioner min_max_variable_partitioner variable_axis_size_partitioner")

export(
    "api.state.initializers",
    """constant_initializer=Constant glorot_normal_initializer=GlorotNormal
    glorot_uniform_initializer=GlorotUniform ones_initializer=Ones orthogonal_initializer=Orthogonal
    random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
    truncated_normal_initializer=TruncatedNormal uniform_unit_scaling_initializer=UniformUnitScaling
    variance_scaling_initializer=VarianceScaling zeros_initializer=Zeros""",
)
export(
    "api.state.initializers",
    """constant=Constant glorot_normal=GlorotNormal glorot_uniform=GlorotUniform he_normal
    he_uniform identity=Identity lecun_normal lecun_uniform ones=Ones orthogonal=Orthogonal random_normal=RandomNormal
    random_uniform=RandomUniform truncated_normal=TruncatedNormal uniform_unit_scaling=UniformUnitScaling
    variance_scaling=VarianceScaling zeros=Zeros""",
    "initializers",
)
export(
    "api.state.variable_sets",
    """global_variables=global_variables_initializer
    local_variables=local_variables_initializer variables=variables_initializer""",
    "initializers",
)
export(
    "api.state.initializers",
    """variance_scaling_initializer=contrib_variance_scaling_initializer xavier_initializer
    xavier_initializer_conv2d=xavier_initializer""",
    "contrib.layers",
)
export("api.state.modules", "Module")
export(
    "contrib.optimizers", "AddSignOptimizer LARSOptimizer PowerSignOptimizer VariableClippingOptimizer", "contrib.opt"
)
export("api.state.templates", "make_template")

export("api.training.optimizer", "Optimizer", "train")
export(
    "api.training.optimizers",
    """AdadeltaOptimizer AdagradDAOptimizer AdagradOptimizer AdamOptimizer FtrlOptimizer
    GradientDescentOptimizer MomentumOptimizer ProximalAdagradOptimizer ProximalGradientDescentOptimizer
    RMSPropOptimizer""",
    "train",
)
export(
    "api.training.schedules",
    """cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay
    linear_cosine_decay natural_exp_decay noisy_linear_cosine_decay piecewise_constant
    piecewise_constant_decay=piecewise_constant polynomial_decay""",
    "train",
)
export(
    "api.training.steps",
    "assert_global_step create_global_step get_global_step get_or_create_global_step",
    "train",
    "contrib.framework",
)
export("api.training.steps", "global_step", "train")
export("api.training.averages", "ExponentialMovingAverage", "train")
export(
    "contrib.optimizers",
    """AdaMaxOptimizer AdamWOptimizer DecoupledWeightDecayExtension LazyAdamOptimizer
    MomentumWOptimizer MovingAverageOptimizer NadamOptimizer extend_with_decoupled_weight_decay""",
    "contrib.opt",
)
export("api.training.external", "ExternalOptimizerInterface ScipyOptimizerInterface", "contrib.opt")
export("api.training.clusters", "ClusterSpec Server replica_device_setter", "train")

export("api.state.variable_scope", "_get_unique_variable_scope=unique_scope_name", "python.ops.variable_scope")
export("api.state.variable_store", "_get_default_variable_store=default_store", "python.ops.variable_scope")
export(
    "contrib.kmeans",
    "COSINE_DISTANCE KMEANS_PLUS_PLUS_INIT KMeans RANDOM_INIT SQUARED_EUCLIDEAN_DISTANCE",
    "contrib.factorization",
)


export("api.sessions.profiler", "ProfileOptionBuilder profile", "profiler")
