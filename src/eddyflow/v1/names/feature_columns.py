"""Feature columns, and the private classes behind them, which canned estimators and other libraries use."""

from eddyflow.v1.names import export, include

_PACKAGE = "api.feature_columns"
_FIRST, _SECOND = "python.feature_column.feature_column", "python.feature_column.feature_column_v2"

for _module, _names in {
    "columns": """bucketized_column=BucketizedColumn crossed_column=CrossedColumn numeric_column=NumericColumn
    weighted_categorical_column=WeightedCategoricalColumn""",
    "embeddings": "embedding_column=EmbeddingColumn indicator_column=IndicatorColumn shared_embedding_columns",
    "ids": """categorical_column_with_hash_bucket categorical_column_with_identity
    categorical_column_with_vocabulary_file categorical_column_with_vocabulary_list""",
    "models": "input_layer linear_model make_parse_example_spec",
}.items():
    export(f"{_PACKAGE}.{_module}", _names, "feature_column")
    for _entry in _names.split():  # The first version's own functions differ only in their underscore.
        export(f"{_PACKAGE}.{_module}", f"_{_entry}" if "=" in _entry else f"_{_entry}={_entry}", _FIRST)
export(
    f"{_PACKAGE}.sequences",
    """sequence_categorical_column_with_hash_bucket sequence_categorical_column_with_identity
    sequence_categorical_column_with_vocabulary_file sequence_categorical_column_with_vocabulary_list
    sequence_numeric_column=SequenceNumericColumn""",
    "feature_column",
    "contrib.feature_column",
)
export(f"{_PACKAGE}.models", "sequence_input_layer", "contrib.feature_column")
export(f"{_PACKAGE}.models", "make_parse_example_spec", "compat.v2.feature_column")
export(f"{_PACKAGE}.embeddings", "shared_embeddings", "compat.v2.feature_column")

# One class serves for both versions of a column.
for _module, _names in {
    "columns": "BucketizedColumn CrossedColumn NumericColumn WeightedCategoricalColumn",
    "embeddings": "EmbeddingColumn IndicatorColumn SharedEmbeddingColumn",
    "ids": """HashedCategoricalColumn IdentityCategoricalColumn VocabularyFileCategoricalColumn
    VocabularyListCategoricalColumn""",
    "sequences": "SequenceCategoricalColumn",
}.items():
    export(f"{_PACKAGE}.{_module}", _names, _SECOND)
    export(f"{_PACKAGE}.{_module}", " ".join(f"_{name}={name}" for name in _names.split()), _FIRST)
export(
    f"{_PACKAGE}.base",
    """_CategoricalColumn=CategoricalColumn _DenseColumn=DenseColumn _FeatureColumn=Column _LazyBuilder=Features
    _SequenceDenseColumn=SequenceDenseColumn _transform_features=transform_features""",
    _FIRST,
)
export(f"{_PACKAGE}.models", "InputLayer _LinearModel=LinearModel", _FIRST)
export(f"{_PACKAGE}.base", "FeatureTransformationCache=Features _transform_features_v2=transform_features", _SECOND)
export(
    f"{_PACKAGE}.custom",
    """CategoricalColumn=CategoricalColumnV2 DenseColumn=DenseColumnV2 FeatureColumn=FeatureColumnV2
    SequenceDenseColumn=SequenceDenseColumnV2 StateManager _StateManagerImpl=LayerStateManager""",
    _SECOND,
)
export("keras.layers.features", "LinearModel _LinearModelLayer=LinearModelLayer", _SECOND)
export(f"{_PACKAGE}.models", "is_feature_column_v2", _SECOND)
export(
    f"{_PACKAGE}.sequences",
    "SequenceNumericColumn concatenate_context_input",
    "python.feature_column.sequence_feature_column",
)
export(f"{_PACKAGE}.configs", "_column_name_with_class_name=qualified_name", "python.feature_column.serialization")
include("python.feature_column.serialization", f":eddyflow.{_PACKAGE}.configs")
