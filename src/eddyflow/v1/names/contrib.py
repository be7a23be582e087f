"""tf.contrib's layers, slim, framework, training and learn."""

from eddyflow.v1.names import export, include

export(
    "contrib.arg_scope",
    "add_arg_scope arg_scope arg_scoped_arguments current_arg_scope has_arg_scope",
    "contrib.framework",
)
export(
    "contrib.variables",
    """add_model_variable assert_or_get_global_step assign_from_checkpoint
    assign_from_checkpoint_fn assign_from_values assign_from_values_fn filter_variables get_local_variables
    get_model_variables get_trainable_variables get_unique_variable get_variable_full_name get_variables
    get_variables_by_name get_variables_by_suffix get_variables_to_restore global_variable local_variable
    model_variable variable""",
    "contrib.framework",
)
export(
    "api.internal.framework",
    """get_graph_from_inputs get_name_scope get_placeholders prepend_name_scope reduce_sum_n
    smart_case smart_cond smart_constant_value strip_name_scope with_same_shape with_shape""",
    "contrib.framework",
)
export(
    "api.internal.decorators",
    "deprecated=annotation deprecated_arg_values=annotation deprecated_args=annotation",
    "contrib.framework",
)
export(
    "contrib.variables",
    "init_from_checkpoint list_variables load_checkpoint load_variable",
    "contrib.framework",
)
export(
    "v1",
    """TensorSpec argsort assert_same_float_dtype assert_scalar convert_to_tensor_or_sparse_tensor is_tensor
    sort""",
    "contrib.framework",
)
export("api.framework.tensor_protos", "make_ndarray make_tensor_proto", "contrib.util")

export(
    "contrib.layers.weighted",
    """bias_add conv1d=convolution1d conv2d=convolution2d
    conv2d_in_plane=convolution2d_in_plane conv2d_transpose=convolution2d_transpose conv3d=convolution3d
    conv3d_transpose=convolution3d_transpose convolution convolution1d convolution2d convolution2d_in_plane
    convolution2d_transpose convolution3d convolution3d_transpose elu embed_sequence fully_connected linear relu relu6
    separable_conv2d=separable_convolution2d separable_convolution2d""",
    "contrib.layers",
)
export("contrib.layers.normalization", "batch_norm group_norm instance_norm layer_norm unit_norm", "contrib.layers")
export(
    "contrib.layers.plain",
    """avg_pool2d avg_pool3d dense_to_sparse dropout flatten max_pool2d max_pool3d maxout
    images_to_sequence one_hot_encoding pool repeat sequence_to_images
    scale_gradient softmax spatial_softmax stack""",
    "contrib.layers",
)
export(
    "contrib.layers.regularizers",
    """apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer
    sum_regularizer""",
    "contrib.layers",
)
export("api.nn.embeddings", "embedding_lookup_unique=embedding_lookup safe_embedding_lookup_sparse", "contrib.layers")
export("contrib.train_ops", "OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss", "contrib.layers")
export(
    "contrib.summaries",
    """summarize_activation summarize_activations summarize_biases summarize_collection
    summarize_tensor summarize_tensors summarize_variables summarize_weights""",
    "contrib.layers",
    "contrib.layers.summaries",
)

export(
    "contrib.losses",
    """absolute_difference add_loss compute_weighted_loss cosine_distance hinge_loss log_loss
    mean_squared_error sigmoid_cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy""",
    "contrib.losses",
)
export("api.nn.losses", "get_losses get_regularization_losses get_total_loss", "contrib.losses")
include("contrib.metrics", ":eddyflow.contrib.metrics")

export("contrib.hparams", "HParams parse_values", "contrib.training")
export(
    "contrib.train_ops",
    "clip_gradient_norms clip_gradient_norms_fn create_train_op multiply_gradients",
    "contrib.training",
)
export("contrib.summaries", "add_gradients_summaries", "contrib.training", "contrib.slim.learning")
export(
    "contrib.training_loops",
    "SummaryAtEndHook evaluate_repeatedly train",
    "contrib.training",
)
export("api.monitoring.evaluation", "StopAfterNEvalsHook evaluate_once get_or_create_eval_step", "contrib.training")

export("contrib.learn", "ModeKeys=LearnModeKeys", "contrib.learn")
export(
    "contrib.learn",
    "CategoricalVocabulary TOKENIZER_RE VocabularyProcessor tokenizer",
    "contrib.learn.preprocessing",
)

include("contrib.slim", "contrib.layers", "contrib.framework")
for _module in ("initializers", "layers", "regularizers"):
    include(f"contrib.slim.{_module}", "contrib.layers")
include("contrib.slim.variables", "contrib.framework")
include("contrib.slim.losses", "contrib.losses")
include("contrib.slim.metrics", "contrib.metrics")
include("contrib.slim.nn", "nn")
include("contrib.slim.utils", ":eddyflow.contrib.layers.utils")
export("api.internal.framework", "constant_value=smart_constant_value smart_cond static_cond", "contrib.slim.utils")
export(
    "contrib.train_ops",
    "clip_gradient_norms create_train_op=create_slim_train_op multiply_gradients",
    "contrib.slim.learning",
)
export("contrib.training_loops", "train=slim_train train_step", "contrib.slim.learning")
export(
    "contrib.training_loops",
    "evaluate_once=slim_evaluate_once evaluation_loop",
    "contrib.slim.evaluation",
)
include("contrib.slim.summaries", ":eddyflow.contrib.summaries")
export("contrib.slim.model_analyzer", "analyze_ops analyze_vars tensor_description", "contrib.slim.model_analyzer")
for _module, _names in {
    "data_decoder": "DataDecoder",
    "data_provider": "DataProvider",
    "dataset": "Dataset",
    "dataset_data_provider": "DatasetDataProvider",
    "prefetch_queue": "prefetch_queue",
    "parallel_reader": "get_data_files parallel_read single_pass_read",
    "queues": "QueueRunners",
    "tfexample_decoder": """BackupHandler BoundingBox Image ItemHandler ItemHandlerCallback LookupTensor
    TFExampleDecoder Tensor""",
}.items():
    export("contrib.slim.data", _names, f"contrib.slim.{_module}")
export("contrib.slim.nets", "resnet_v1 resnet_v2", "contrib.slim.nets")
for _module, _names in {
    "alexnet": "alexnet_v2 alexnet_v2_arg_scope",
    "vgg": "vgg_16 vgg_19 vgg_a vgg_arg_scope vgg_d=vgg_16 vgg_e=vgg_19",
    "resnet_utils": "Block conv2d_same resnet_arg_scope stack_blocks_dense subsample",
}.items():
    export("contrib.slim.nets", _names, f"contrib.slim.nets.{_module}")
include("contrib.slim.nets", "contrib.slim.python.slim.nets")

export(
    "contrib.projector",
    "EmbeddingInfo ProjectorConfig SpriteMetadata visualize_embeddings",
    "contrib.tensorboard.plugins.projector",
)
export(
    "api.saving.checkpoint_utils",
    "checkpoints_iterator wait_for_new_checkpoint",
    "contrib.training",
    "contrib.slim.evaluation",
)


export("contrib.layers.divisive", "GDN gdn", "contrib.layers")
export(
    "contrib.metric_learning",
    "contrastive_loss lifted_struct_loss npairs_loss triplet_semihard_loss",
    "contrib.losses.metric_learning",
)
export("api.array.sparse", "set_difference set_intersection set_size set_union", "contrib.metrics")
export("contrib.activations", "alpha_dropout scaled_softplus", "contrib.nn")
export("api.nn.convolutions", "conv1d_transpose", "contrib.nn")
export("contrib.activations", "sparsemax sparsemax_loss", "contrib.sparsemax")
export("contrib.buckets", "bucket bucket_by_sequence_length", "contrib.training")
export("contrib.predictor", "from_saved_model=SavedModelPredictor", "contrib.predictor")
export("contrib.arg_scope", "arg_scope_func_key", "contrib.slim")
export("contrib.memory_stats", "BytesLimit MaxBytesInUse", "contrib.memory_stats")
