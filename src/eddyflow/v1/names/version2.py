"""tf.compat.v2's names that differ from TensorFlow 1's. `tensorflow_spellings.txt` leads to the rest."""

from eddyflow.v1.names import export, include

export(
    "compat_v2.numerical",
    """argmax argmin norm reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod
    reduce_sum""",
    "compat.v2",
)
export(
    "compat_v2.numerical",
    """argmax argmin bincount confusion_matrix count_nonzero l2_normalize reduce_all reduce_any reduce_logsumexp
    reduce_max reduce_mean reduce_min reduce_prod reduce_sum""",
    "compat.v2.math",
)
export("compat_v2.numerical", "l2_normalize norm", "compat.v2.linalg")
export("compat_v2.numerical", "l2_normalize", "compat.v2.nn")
export("compat_v2.numerical", "poisson", "compat.v2.random")
export(
    "compat_v2.arrays",
    """batch_to_space boolean_mask constant convert_to_tensor expand_dims gather gather_nd ones_like pad
    reverse_sequence shape size space_to_batch squeeze transpose zeros_like""",
    "compat.v2",
)
export("compat_v2.arrays", "depth_to_space space_to_batch space_to_depth", "compat.v2.nn")
export("compat_v2.graphs", "cond device gradients hessians name_scope tuple=gated_tuple while_loop", "compat.v2")
export("compat_v2.checks", "assert_equal assert_greater assert_less assert_rank", "compat.v2")
export(
    "compat_v2.checks",
    """assert_all_finite assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_near
    assert_negative assert_non_negative assert_non_positive assert_none_equal assert_positive assert_rank
    assert_rank_at_least assert_rank_in assert_scalar""",
    "compat.v2.debugging",
)
export(
    "compat_v2.nn",
    """avg_pool2d batch_norm_with_global_normalization conv1d conv2d conv2d_transpose conv3d conv3d_transpose
    convolution crelu depthwise_conv2d dilation2d dropout embedding_lookup embedding_lookup_sparse erosion2d
    in_top_k log_softmax max_pool_with_argmax moments nce_loss pool safe_embedding_lookup_sparse
    sampled_softmax_loss separable_conv2d sigmoid_cross_entropy_with_logits softmax
    softmax_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits sufficient_statistics
    weighted_cross_entropy_with_logits weighted_moments""",
    "compat.v2.nn",
)
export("compat_v2.nn", "in_top_k log_softmax softmax", "compat.v2.math")
export(
    "compat_v2.sparse",
    "add concat reduce_max reduce_sum segment_mean segment_sqrt_n segment_sum split",
    "compat.v2.sparse",
)
export("compat_v2.text", "length reduce_join substr to_hash_bucket to_number", "compat.v2.strings")
export(
    "compat_v2.text",
    "decode_csv decode_raw parse_example parse_single_example serialize_many_sparse serialize_sparse",
    "compat.v2.io",
)
export("compat_v2.text", "categorical_column_with_vocabulary_file", "compat.v2.feature_column")
export(
    "compat_v2.image",
    "ResizeMethod crop_and_resize draw_bounding_boxes resize resize_with_pad sample_distorted_bounding_box",
    "compat.v2.image",
)
export("compat_v2.variables", "Variable", "compat.v2")
export(
    "compat_v2.initializers",
    """Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal RandomNormal RandomUniform
    TruncatedNormal VarianceScaling Zeros constant=Constant glorot_normal=GlorotNormal glorot_uniform=GlorotUniform
    he_normal he_uniform identity=Identity lecun_normal lecun_uniform ones=Ones orthogonal=Orthogonal zeros=Zeros""",
    "compat.v2.initializers",
)
export(
    "compat_v2.initializers",
    """constant_initializer=Constant ones_initializer=Ones random_normal_initializer=RandomNormal
    random_uniform_initializer=RandomUniform zeros_initializer=Zeros""",
    "compat.v2",
)

# These are other objects in TensorFlow, but take the same arguments and do the same in a graph.
export("v1", "DeviceSpec VariableAggregation case core python scalar_mul tools variable_creator_scope", "compat.v2")
export("api.ragged.text", "split=split_v2", "compat.v2.strings")
export("api.numerical.math", "scalar_mul", "compat.v2.math")
export("api.numerical.random", "set_seed=set_random_seed", "compat.v2.random")
export("api.control_flow.checks", "assert_integer assert_shapes assert_type", "compat.v2.debugging")
export("api.saving.objects", "Checkpoint", "compat.v2.train")
export("api.saving.saved_models", "contains_saved_model", "compat.v2.saved_model")
export("api.array.lookup", "StaticHashTable StaticVocabularyTable", "compat.v2.lookup")
include("compat.v2.data", "data")
include("compat.v2.data.experimental", "data.experimental")

export("v1", "v1=", "compat.v2.compat")
export("v1.compat", "v2", "compat.v2.compat")
export("api.internal.versions", "__version__=VERSION", "compat.v2")

# TensorFlow 2 made these public under new names, which programs on its compat.v1 use.
export(
    "api.sessions.devices",
    """get_visible_devices list_logical_devices list_physical_devices
    set_logical_device_configuration=ignore_hint set_visible_devices
    LogicalDeviceConfiguration=ignore_hint""",
    "config",
    "compat.v2.config",
)
export("api.numerical.special", "erfinv ndtri", "math", "compat.v2.math")
export("api.array.gathering", "repeat", "compat.v2")

export("compat_v2.summaries", "audio histogram image scalar text write", "compat.v2.summary")
export("compat_v2.summaries", "get_step set_step summary_scope", "compat.v2.summary.experimental")
export(
    "api.summary.summary_writers", "SummaryWriter create_file_writer=SummaryWriter flush record_if", "compat.v2.summary"
)
export(
    "compat_v2.summaries",
    "_INVALID_SCOPE_CHARACTERS=INVALID_SCOPE_CHARACTERS get_step set_step summary_scope write",
    "python.ops.summary_ops_v2",
)
export("api.summary.summary_writers", "create_file_writer_v2=SummaryWriter record_if", "python.ops.summary_ops_v2")
