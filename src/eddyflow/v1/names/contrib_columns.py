"""The feature columns of tf.contrib.layers, and the loading of weights for a new vocabulary."""

from eddyflow.v1.names import export

_PACKAGE = "contrib.layers.columns"
_PRIVATE = "contrib.layers.python.layers.feature_column"

for _module, _names in {
    "categorical": """crossed_column sparse_column_with_hash_bucket sparse_column_with_integerized_feature
    sparse_column_with_keys sparse_column_with_vocabulary_file weighted_sparse_column=WeightedSparseColumn""",
    "embeddings": """embedding_column one_hot_column=OneHotColumn scattered_embedding_column=ScatteredEmbeddingColumn
    shared_embedding_columns""",
    "models": """check_feature_columns input_from_feature_columns joint_weighted_sum_from_feature_columns
    sequence_input_from_feature_columns transform_features weighted_sum_from_feature_columns""",
    "numeric": "bucketized_column=BucketizedColumn infer_real_valued_columns real_valued_column",
    "parsing": """create_feature_spec_for_parsing make_place_holder_tensors_for_base_features
    parse_feature_columns_from_examples parse_feature_columns_from_sequence_examples""",
}.items():
    export(f"{_PACKAGE}.{_module}", _names, "contrib.layers")
for _module, _names in {
    "categorical": """CrossedColumn SparseColumn SparseColumnHashed SparseColumnIntegerized SparseColumnKeys
    SparseColumnVocabulary SparseIdLookupConfig WeightedSparseColumn""",
    "embeddings": "EmbeddingColumn OneHotColumn ScatteredEmbeddingColumn",
    "numeric": "BucketizedColumn RealValuedColumn RealValuedVarLenColumn",
}.items():
    export(f"{_PACKAGE}.{_module}", " ".join(f"_{name}={name}" for name in _names.split()), _PRIVATE)
export(f"{_PACKAGE}.base", "_FeatureColumn=ContribColumn", _PRIVATE)
export(f"{_PACKAGE}.numeric", "_real_valued_var_len_column=RealValuedVarLenColumn", _PRIVATE)
export(f"{_PACKAGE}.parsing", "_create_sequence_feature_spec_for_parsing=sequence_feature_spec", _PRIVATE)

# Of the public namespaces, only slim has these.
export(f"{_PACKAGE}.numeric", "bucketize", "contrib.slim")
export(
    "contrib.layers.hashed",
    "scattered_embedding_lookup scattered_embedding_lookup_sparse sparse_feature_cross",
    "contrib.slim",
)
export(
    "api.nn.embeddings", "embedding_lookup_sparse_with_distributed_aggregation=embedding_lookup_sparse", "contrib.slim"
)

export("contrib.layers.hashed", "SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY", "contrib.layers")
export("contrib.layers.encoders", "bow_encoder", "contrib.layers")
export("contrib.layers.encoders", "dense_to_sparse_tensor", "contrib.layers.python.ops.sparse_ops")

export(
    "api.saving.remapping",
    """load_and_remap_matrix_initializer load_embedding_initializer load_linear_multiclass_bias_initializer
    load_variable_slot_initializer""",
    "contrib.framework",
)
export(
    "api.saving.remapping",
    """_load_and_remap_matrix=load_and_remap_matrix _load_embedding_initializer=load_embedding_initializer
    _load_and_remap_matrix_initializer=load_and_remap_matrix_initializer""",
    "python.training.checkpoint_ops",
)
export(
    "api.saving.warm_starting",
    """_get_var_info=name_and_variable _infer_var_name=stored_name
    _warm_start_var_with_vocab=warm_start_with_vocabulary""",
    "python.training.warm_starting_util",
)
