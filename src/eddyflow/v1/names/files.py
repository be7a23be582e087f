"""Protobuf messages, checkpoints, graph files and SavedModels."""

from eddyflow.v1.names import export

export(
    "formats.protos",
    """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions HistogramProto LogMessage
    MetaGraphDef NameAttrList NodeDef OptimizerOptions RunMetadata RunOptions SessionLog Summary SummaryMetadata
    TensorInfo""",
)
export(
    "formats.protos",
    """BytesList ClusterDef Example Feature FeatureList FeatureLists Features FloatList Int64List
    JobDef SaverDef SequenceExample""",
    "train",
)
export("formats.protos", "Event SessionLog Summary TaggedRunMetadata", "summary")
export("api.framework.tensor_protos", "make_ndarray make_tensor_proto")

export("api.saving.saver", "Saver checkpoint_exists get_checkpoint_mtimes import_meta_graph remove_checkpoint", "train")
export("api.saving.meta_graphs", "export_meta_graph", "train")
export("api.saving.objects", "Checkpoint CheckpointManager", "train")
export(
    "formats.checkpoints.state",
    """generate_checkpoint_state_proto get_checkpoint_state latest_checkpoint
    update_checkpoint_state""",
    "train",
)
export(
    "api.saving.checkpoint_utils",
    """NewCheckpointReader checkpoints_iterator init_from_checkpoint list_variables
    load_checkpoint load_variable""",
    "train",
)
export("api.saving.graph_defs", "import_graph_def", "", "graph_util")
export("api.saving.graph_defs", "write_graph", "train", "io")

_MODELS, _SIGNATURES = "api.saving.saved_models", "api.saving.signatures"
export(_MODELS, "SavedModelBuilder", "saved_model.builder")
export(_MODELS, "load maybe_saved_model_directory=contains_saved_model", "saved_model", "saved_model.loader")
export(_MODELS, "Builder=SavedModelBuilder contains_saved_model main_op_with_restore simple_save", "saved_model")
export(_MODELS, "main_op main_op_with_restore", "saved_model.main_op")
export(_MODELS, "EVAL GPU SERVING TPU TRAINING", "saved_model", "saved_model.tag_constants")
export(
    _MODELS,
    """ASSETS_DIRECTORY ASSETS_KEY DEBUG_DIRECTORY EXTRA_ASSETS_DIRECTORY LEGACY_INIT_OP_KEY MAIN_OP_KEY
    SAVED_MODEL_FILENAME_PB SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION VARIABLES_DIRECTORY
    VARIABLES_FILENAME""",
    "saved_model",
    "saved_model.constants",
)
export(
    _SIGNATURES,
    """CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES
    DEFAULT_EVAL_SIGNATURE_DEF_KEY DEFAULT_SERVING_SIGNATURE_DEF_KEY DEFAULT_TRAIN_SIGNATURE_DEF_KEY PREDICT_INPUTS
    PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS REGRESS_METHOD_NAME REGRESS_OUTPUTS""",
    "saved_model",
    "saved_model.signature_constants",
)
export(
    _SIGNATURES,
    """build_signature_def classification_signature_def is_valid_signature predict_signature_def
    regression_signature_def""",
    "saved_model",
    "saved_model.signature_def_utils",
)
export(_SIGNATURES, "build_tensor_info get_tensor_from_tensor_info", "saved_model", "saved_model.utils")

export(
    "api.saving.graph_util",
    """convert_variables_to_constants extract_sub_graph remove_training_nodes
    tensor_shape_from_node_def_name""",
    "graph_util",
)

export("api.control_flow.dataflow", "merge switch", "python.ops.control_flow_ops")
export("api.framework.tensor_protos", "MakeNdarray=make_ndarray", "python.framework.tensor_util")
export("api.saving.meta_graphs", "export_scoped_meta_graph read_meta_graph_file", "python.framework.meta_graph")
export("api.saving.saver", "import_scoped_meta_graph", "python.framework.meta_graph")
export("api.saving.saver", "BaseSaverBuilder BulkSaverBuilder=BaseSaverBuilder", "python.training.saver")
export("api.saving.saver", "meta_graph_filename", "python.training.checkpoint_management")
export("api.saving.saveables", "SaveSpec SaveableObject", "python.training.saving.saveable_object")
export("api.saving.saveables", "op_list_to_dict", "python.training.saving.saveable_object_util")
export("api.saving.checkpoint_utils", "print_tensors_in_checkpoint_file", "python.tools.inspect_checkpoint")
export("api.saving.graph_util", "freeze_graph freeze_graph_with_def_protos", "python.tools.freeze_graph")
export(_MODELS, "SavedModelLoader parse_saved_model", "python.saved_model.loader_impl")
export(_MODELS, "TRAIN_OP_SIGNATURE_KEY", "python.saved_model.constants")
export(
    _MODELS, "_SavedModelBuilder=SignatureOpsBuilder", "python.saved_model.builder", "python.saved_model.builder_impl"
)
export(_SIGNATURES, "build_tensor_info_from_op get_element_from_tensor_info", "python.saved_model.utils_impl")
export(_SIGNATURES, "load_op_from_signature_def op_signature_def", "python.saved_model.signature_def_utils_impl")
export("api.saving.checkpoint_utils", "wait_for_new_checkpoint", "python.training.checkpoint_utils")
