"""Neural networks: `tf.nn`, `tf.layers`, `tf.losses` and `tf.metrics`."""

from eddyflow.v1.names import export

export(
    "api.nn.activations",
    """bias_add crelu dropout elu l2_loss leaky_relu log_softmax relu relu6 relu_layer selu
    softmax softplus softsign swish xw_plus_b zero_fraction""",
    "nn",
)
export("api.nn.activations", "log_softmax softmax softplus softsign zero_fraction", "math")
export(
    "api.nn.convolutions",
    """atrous_conv2d atrous_conv2d_transpose conv1d conv1d_transpose conv2d
    conv2d_backprop_filter conv2d_backprop_input conv2d_transpose conv3d conv3d_backprop_filter
    conv3d_backprop_filter_v2=conv3d_backprop_filter conv3d_transpose conv_transpose convolution depthwise_conv2d
    depthwise_conv2d_backprop_filter depthwise_conv2d_backprop_input depthwise_conv2d_native
    depthwise_conv2d_native_backprop_filter=depthwise_conv2d_backprop_filter
    depthwise_conv2d_native_backprop_input=depthwise_conv2d_backprop_input separable_conv2d with_space_to_batch""",
    "nn",
)
export(
    "api.nn.pooling",
    """avg_pool avg_pool1d avg_pool2d=avg_pool avg_pool3d avg_pool_v2 dilation2d erosion2d max_pool
    max_pool1d max_pool2d=max_pool max_pool3d max_pool_v2 max_pool_with_argmax pool""",
    "nn",
)
export(
    "api.nn.normalization",
    """batch_norm_with_global_normalization batch_normalization fused_batch_norm
    local_response_normalization lrn=local_response_normalization moments normalize_moments sufficient_statistics
    weighted_moments""",
    "nn",
)
export(
    "api.nn.cross_entropy",
    """compute_average_loss log_poisson_loss nce_loss sampled_softmax_loss
    scale_regularization_loss sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
    softmax_cross_entropy_with_logits_v2 sparse_softmax_cross_entropy_with_logits weighted_cross_entropy_with_logits""",
    "nn",
)
export("api.nn.embeddings", "embedding_lookup embedding_lookup_sparse safe_embedding_lookup_sparse", "nn")
export(
    "api.nn.ctc",
    """collapse_repeated ctc_beam_search_decoder ctc_beam_search_decoder_v2 ctc_greedy_decoder ctc_loss
    ctc_loss_v2""",
    "nn",
)

export("api.layers.base", "InputSpec Layer", "layers")
export("api.layers.core", "Dense Dropout Flatten dense dropout flatten", "layers")
export(
    "api.layers.convolutional",
    """AveragePooling1D AveragePooling2D AveragePooling3D Conv1D Conv2D Conv2DTranspose
    Conv3D Conv3DTranspose MaxPooling1D MaxPooling2D MaxPooling3D SeparableConv1D SeparableConv2D average_pooling1d
    average_pooling2d average_pooling3d conv1d conv2d conv2d_transpose conv3d conv3d_transpose max_pooling1d
    max_pooling2d max_pooling3d separable_conv1d separable_conv2d""",
    "layers",
)
export("api.layers.normalization", "BatchNormalization batch_normalization", "layers")

export(
    "api.rnn.drivers",
    """bidirectional_dynamic_rnn dynamic_rnn raw_rnn static_bidirectional_rnn static_rnn
    static_state_saving_rnn""",
    "nn",
)
export("api.rnn.base", "LSTMStateTuple RNNCell", "nn.rnn_cell")
export("api.rnn.cells", "BasicLSTMCell BasicRNNCell GRUCell LSTMCell MultiRNNCell", "nn.rnn_cell")
export("api.rnn.wrappers", "DeviceWrapper DropoutWrapper ResidualWrapper", "nn.rnn_cell")

export(
    "api.nn.losses",
    """Reduction absolute_difference add_loss compute_weighted_loss cosine_distance get_losses
    get_regularization_loss get_regularization_losses get_total_loss hinge_loss huber_loss log_loss
    mean_pairwise_squared_error mean_squared_error sigmoid_cross_entropy softmax_cross_entropy
    sparse_softmax_cross_entropy""",
    "losses",
)

export(
    "api.metrics.means",
    """accuracy mean mean_absolute_error mean_cosine_distance mean_iou mean_per_class_accuracy
    mean_relative_error mean_squared_error mean_tensor percentage_below root_mean_squared_error""",
    "metrics",
)
export(
    "api.metrics.confusion",
    """auc false_negatives false_negatives_at_thresholds false_positives
    false_positives_at_thresholds precision precision_at_thresholds recall recall_at_thresholds
    sensitivity_at_specificity specificity_at_sensitivity true_negatives true_negatives_at_thresholds true_positives
    true_positives_at_thresholds""",
    "metrics",
)
export(
    "api.metrics.ranking",
    """average_precision_at_k precision_at_k precision_at_top_k recall_at_k recall_at_top_k
    sparse_average_precision_at_k=average_precision_at_k sparse_precision_at_k=precision_at_k""",
    "metrics",
)
