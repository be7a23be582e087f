"""Rarer ops, cells and initializers, and the helpers that TensorFlow's private op modules offer."""

from eddyflow.v1.names import export, include

export("api.array.lookup", "DenseHashTable", "lookup.experimental")
export("api.array.lookup", "MutableDenseHashTable=DenseHashTable", "contrib.lookup")
export("api.state.variable_scope", "create_partitioned_variables")
export("api.nn.ctc", "ctc_unique_labels", "nn")
export("api.nn.pooling", "fractional_avg_pool fractional_max_pool", "nn")
export(
    "api.nn.pooling",
    "fractional_avg_pool=fractional_avg_pool_v2 fractional_max_pool=fractional_max_pool_v2",
    "compat.v2.nn",
)
export(
    "contrib.initializers",
    """convolutional_delta_orthogonal=ConvolutionDeltaOrthogonal convolutional_orthogonal_1d=ConvolutionOrthogonal1D
    convolutional_orthogonal_2d=ConvolutionOrthogonal2D convolutional_orthogonal_3d=ConvolutionOrthogonal3D""",
    "contrib.framework",
)
export(
    "contrib.layers.weighted",
    "legacy_fully_connected legacy_linear=legacy_fully_connected legacy_relu",
    "contrib.layers",
    "contrib.slim",
)
export("contrib.train_ops", "adaptive_clipping_fn", "contrib.slim")
export("contrib.rnn.variants", "GLSTMCell IntersectionRNNCell", "contrib.rnn")

export(
    "contrib.rnn.variants",
    "CFNCell LayerNormLSTMCell MinimalRNNCell WeightNormLSTMCell",
    "contrib.rnn.python.ops.rnn_cell",
)
export("contrib.layers.normalization", "poincare_normalize", "contrib.layers.python.layers.layers")
export("contrib.layers.plain", "_inner_flatten=inner_flatten", "contrib.layers.python.layers.layers")
export("contrib.seq2seq.decoding", "SequenceLoss", "contrib.seq2seq.python.ops.loss")
export("contrib.seq2seq.helpers", "bernoulli_sample categorical_sample", "contrib.seq2seq.python.ops.helper")
export(
    "contrib.seq2seq.beam_search",
    "_beam_search_step=beam_search_step _mask_probs=mask_probs gather_tree_from_array",
    "contrib.seq2seq.python.ops.beam_search_decoder",
)

include("python.framework.dtypes", ":eddyflow.api.internal.ref_types")
export("api.internal.functional", "For Gradient If While partitioned_call", "python.ops.functional_ops")
export(
    "api.internal.resources",
    "initialize_resources local_resources register_resource report_uninitialized_resources shared_resources",
    "python.ops.resources",
)
export("api.internal.gradient_helpers", "_as_indexed_slices=as_indexed_slices reduced_shape", "python.ops.math_ops")
export("api.internal.gradient_helpers", "_hessian_vector_product=hessian_vector_product", "python.ops.gradients_impl")
export("api.internal.gradient_helpers", "get_dependent_variables", "python.ops.custom_gradient")
export("api.internal.gradient_helpers", "variable_shape", "python.ops.resource_variable_ops")
export("api.nn.cross_entropy", "_compute_sampled_logits=compute_sampled_logits", "python.ops.nn_impl")
export("api.nn.ctc", "ctc_loss_dense=ctc_loss_v2 dense_labels_to_sparse", "python.ops.ctc_ops")
export("api.nn.weighting", "remove_squeezable_dimensions", "python.ops.confusion_matrix")
export("api.nn.weighting", "assert_broadcastable", "python.ops.weights_broadcast_ops")
export(
    "api.internal.arrays",
    "empty empty_like inplace_add inplace_sub inplace_update",
    "python.ops.inplace_ops",
)
export("api.internal.arrays", "batch_gather_nd", "python.ops.array_ops")
export("api.internal.arrays", "variable_op", "python.ops.state_ops")
export("api.internal.arrays", "shape_tensor", "python.framework.tensor_util")
export("ops.text.hashing", "_DEFAULT_HASH_KEY=DEFAULT_KEY", "python.ops.sparse_ops")
export("api.state.partitioned", "_PartitionInfo=PartitionInfo", "python.ops.variable_scope")
export(
    "testing.environment",
    "assert_ops_in_graph get_node_def_from_graph set_producer_version",
    "python.framework.test_util",
)
export("api.image.geometry", "extract_glimpse=extract_glimpse_v2", "compat.v2.image")
