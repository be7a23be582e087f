"""tf.estimator, which PyPI's tensorflow-estimator serves, and the private parts of TensorFlow that it stands on."""

from eddyflow.v1.names import PREPARATIONS, export, include

PREPARATIONS["tensorflow_estimator"] = "eddyflow.launch.shims.estimator"
_CORE = ":tensorflow_estimator.python.estimator"
_CONTRIB = ":tensorflow_estimator.contrib.estimator.python.estimator"

for _module, _names in {
    "canned.baseline": "BaselineClassifier BaselineEstimator BaselineRegressor",
    "canned.dnn": "DNNClassifier DNNEstimator DNNRegressor",
    "canned.dnn_linear_combined": "DNNLinearCombinedClassifier DNNLinearCombinedEstimator DNNLinearCombinedRegressor",
    "canned.linear": "LinearClassifier LinearEstimator LinearRegressor",
    "canned.parsing_utils": "classifier_parse_example_spec regressor_parse_example_spec",
    "estimator": "Estimator WarmStartSettings",
    "exporter": "BestExporter Exporter FinalExporter LatestExporter",
    "extenders": "add_metrics",
    "head.base_head": "Head",
    "head.binary_class_head": "BinaryClassHead",
    "head.multi_class_head": "MultiClassHead",
    "head.multi_head": "MultiHead",
    "head.multi_label_head": "MultiLabelHead",
    "head.regression_head": "LogisticRegressionHead PoissonRegressionHead RegressionHead",
    "model_fn": "EstimatorSpec",
    "run_config": "RunConfig",
    "training": "EvalSpec TrainSpec train_and_evaluate",
}.items():
    export(f"{_CORE}.{_module}", _names, "estimator")
for _module, _names in {
    "canned.dnn": "dnn_logit_fn_builder",
    "canned.kmeans": "KMeans=KMeansClustering",
    "canned.linear": "linear_logit_fn_builder",
    "early_stopping": """make_early_stopping_hook stop_if_higher_hook stop_if_lower_hook stop_if_no_decrease_hook
    stop_if_no_increase_hook""",
    "export.export": "build_raw_supervised_input_receiver_fn",
    "hooks.hooks": "InMemoryEvaluatorHook make_stop_at_checkpoint_step_hook",
    "model_fn": "call_logit_fn",
}.items():
    export(f"{_CORE}.{_module}", _names, "estimator.experimental")
export(
    f"{_CORE}.export.export",
    """ServingInputReceiver TensorServingInputReceiver build_parsing_serving_input_receiver_fn
    build_raw_serving_input_receiver_fn""",
    "estimator.export",
)
export(f"{_CORE}.inputs.numpy_io", "numpy_input_fn", "estimator.inputs")
export(f"{_CORE}.inputs.pandas_io", "pandas_input_fn", "estimator.inputs")
export(f"{_CORE}.tpu.tpu_config", "InputPipelineConfig RunConfig TPUConfig", "estimator.tpu", "contrib.tpu")
export(f"{_CORE}.tpu.tpu_estimator", "TPUEstimator TPUEstimatorSpec", "estimator.tpu", "contrib.tpu")
export(f"{_CORE}.canned.kmeans", "KMeansClustering", "contrib.factorization")
export(f"{_CORE}.run_config", "RunConfig", "contrib.learn")
for _module, _names in {
    "export": "export_all_saved_models export_saved_model_for_mode",
    "extenders": "clip_gradients_by_norm forward_features",
    "head": """binary_classification_head logistic_regression_head multi_class_head multi_label_head
    poisson_regression_head regression_head""",
    "multi_head": "multi_head",
    "replicate_model_fn": "TowerOptimizer replicate_model_fn",
}.items():
    export(f"{_CONTRIB}.{_module}", _names, "contrib.estimator")
export(f"{_CORE}.extenders", "add_metrics", "contrib.estimator")
export(f"{_CORE}.export.export", "build_supervised_input_receiver_fn_from_input_fn", "contrib.estimator")
include("contrib.estimator", "estimator.experimental")

# TensorFlow keeps modules that only pass these on.
for _module in """canned.baseline canned.dnn canned.dnn_linear_combined canned.head canned.linear canned.metric_keys
canned.optimizers canned.parsing_utils canned.prediction_keys estimator export.export export.export_lib
export.export_output exporter gc inputs.inputs inputs.numpy_io inputs.pandas_io inputs.queues.feeding_functions
inputs.queues.feeding_queue_runner keras model_fn run_config training util""".split():
    include(f"python.estimator.{_module}", f"{_CORE}.{_module}")
include("python.estimator.estimator_lib", "estimator")
for _module in ("error_handling", "tpu_config", "tpu_context", "tpu_estimator", "util"):
    include(f"python.tpu.{_module}", f"{_CORE}.tpu.{_module}")
    include(f"contrib.tpu.python.tpu.{_module}", f"{_CORE}.tpu.{_module}")

# The names of tf.estimator that are TensorFlow's own, and need no package.
export(
    "api.monitoring.hooks",
    """CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook
    NanLossDuringTrainingError NanTensorHook SecondOrStepTimer SessionRunArgs SessionRunContext SessionRunHook
    SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook""",
    "estimator",
)
export("api.saving.exporting", "ModeKeys", "estimator")
export("api.saving.warm_starting", "VocabInfo", "estimator", "train")
export("api.saving.warm_starting", "warm_start", "train")
export(
    "api.saving.export_outputs", "ClassificationOutput ExportOutput PredictOutput RegressionOutput", "estimator.export"
)
export("contrib.predictor", "from_estimator=EstimatorPredictor", "contrib.predictor")

_MODEL_UTILS = "python.saved_model.model_utils"
export(
    "api.saving.export_outputs",
    "EvalOutput TrainOutput _SupervisedOutput=SupervisedOutput",
    f"{_MODEL_UTILS}.export_output",
)
export(
    "api.saving.exporting",
    """EXPORT_TAG_MAP SIGNATURE_KEY_MAP SINGLE_FEATURE_DEFAULT_NAME SINGLE_LABEL_DEFAULT_NAME
    SINGLE_RECEIVER_DEFAULT_NAME build_all_signature_defs export_outputs_for_mode get_export_outputs
    get_temp_export_dir get_timestamped_export_dir""",
    f"{_MODEL_UTILS}.export_utils",
)
export("api.saving.exporting", "KerasModeKeys is_eval is_predict is_train", f"{_MODEL_UTILS}.mode_keys")
export("api.saving.saved_models", "INIT_OP_SIGNATURE_KEY TRAIN_OP_KEY", "python.saved_model.constants")
export("api.saving.saved_models", "get_variables_dir get_variables_path", "python.saved_model.utils_impl")
export(
    "api.saving.signatures",
    "SUPERVISED_EVAL_METHOD_NAME SUPERVISED_TRAIN_METHOD_NAME",
    "python.saved_model.signature_constants",
)
export(
    "api.saving.signatures",
    "supervised_eval_signature_def supervised_train_signature_def",
    "python.saved_model.signature_def_utils_impl",
)
export("api.saving.meta_graphs", "get_to_proto_function", "python.framework.ops")
export(
    "api.monitoring.evaluation",
    """_StopAfterNEvalsHook=StopAfterNEvalsHook _evaluate_once=evaluate_once
    _get_latest_eval_step_value=get_latest_eval_step_value _get_or_create_eval_step=get_or_create_eval_step""",
    "python.training.evaluation",
)
export(
    "api.training.steps",
    """GLOBAL_STEP_READ_KEY _get_or_create_global_step_read=get_or_create_global_step_read
    _increment_global_step=increment_global_step""",
    "python.training.training_util",
)
export(
    "contrib.kmeans",
    "CLUSTERS_VAR_NAME COSINE_DISTANCE KMEANS_PLUS_PLUS_INIT KMeans RANDOM_INIT SQUARED_EUCLIDEAN_DISTANCE",
    "python.ops.clustering_ops",
)
export("api.data.dataset", "DatasetV2=Dataset", "python.data.ops.dataset_ops")
export("api.framework.compat", "path_to_str", "python.util.compat_internal")
export("api.internal.decorators", "hide_attribute_from_api", "python.util.deprecation")
export(
    "api.internal.usage", "BoolGauge=Gauge Counter=Gauge IntGauge=Gauge StringGauge=Gauge", "python.eager.monitoring"
)
export(":types", "TFModuleWrapper=ModuleType", "python.util.module_wrapper")  # So a module counts as wrapped already.

export("api.training.replicas", "ReduceOp ReplicaContext get_replica_context get_strategy", "distribute")
export("api.internal.switches", "has_strategy=never in_cross_replica_context=never", "distribute")
export("api.training.replicas", "should_run_distribute_coordinator", "python.distribute.estimator_training")
export("api.training.replicas", "all_sum", "python.ops.nccl_ops")
export("api.training.replicas", "get_tpu_context", "python.tpu.tpu_function")
export("api.training.replicas", "cross_replica_sum", "tpu")
include("contrib.tpu", "tpu")
export("api.internal.switches", "is_enabled=never", "python.tpu.tensor_tracer.TensorTracer")
