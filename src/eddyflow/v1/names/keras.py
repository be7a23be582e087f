"""tf.keras, and the private modules of it that libraries and programs import."""

from eddyflow.v1.names import export, include

export("keras", "__version__", "keras", "python.keras")
export("keras.models", "Model Sequential", "keras")
export("keras.engine.inputs", "Input", "keras")
for _module in """activations backend callbacks constraints initializers layers losses metrics models optimizers
regularizers utils""".split():
    include(f"keras.{_module}", f":eddyflow.keras.{_module}")
    include(f"python.keras.{_module}", f"keras.{_module}")
export("keras.estimator", "model_to_estimator", "keras.estimator")
export("keras.borrowing", "datasets preprocessing wrappers", "keras")
export(
    "keras.schedules",
    """ExponentialDecay InverseTimeDecay LearningRateSchedule PiecewiseConstantDecay PolynomialDecay
    deserialize serialize""",
    "keras.optimizers.schedules",
)
export(
    "keras.schedules", "CosineDecay CosineDecayRestarts LinearCosineDecay NoisyLinearCosineDecay", "keras.experimental"
)
export("keras.saving.saved_models", "export_saved_model load_from_saved_model", "keras.experimental")
export("keras.layers.cells", "PeepholeLSTMCell", "keras.experimental")
export("keras.layers.features", "SequenceFeatures", "keras.experimental")
export("keras.utils", "terminate_keras_multiprocessing_pools", "keras.experimental")
export("keras.premade", "LinearModel WideDeepModel", "keras.experimental")
include("contrib.keras", "keras")

# Where TensorFlow 2 differs
export("keras.reduction", "Reduction", "compat.v2.losses", "compat.v2.keras.losses")
export("keras.layers.second_version", "BatchNormalization GRU LSTM", "compat.v2.keras.layers")
export("keras.layers.features", "DenseFeatures", "compat.v2.keras.layers")

for _module, _networks in {
    "densenet": "DenseNet121 DenseNet169 DenseNet201",
    "imagenet_utils": "",
    "inception_resnet_v2": "InceptionResNetV2",
    "inception_v3": "InceptionV3",
    "mobilenet": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "nasnet": "NASNetLarge NASNetMobile",
    "resnet": "ResNet50 ResNet101 ResNet152",
    "resnet_v2": "ResNet50V2 ResNet101V2 ResNet152V2",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "xception": "Xception",
}.items():
    for _name in (*_networks.split(), "decode_predictions", "preprocess_input"):
        _homes = [f"keras.applications.{_module}", *(["keras.applications"] if _name[0].isupper() else [])]
        export("keras.applications", f"{_name}={_module}__{_name}", *_homes)
include("keras.applications.resnet50", "keras.applications.resnet")
include("python.keras.applications.resnet50", "keras.applications.resnet")

# Private modules
export("api.saving.saved_models", "get_train_op", "python.saved_model.loader_impl")
export("keras.backend.sessions", "_initialize_variables=initialize_variables", "python.keras.backend")
export("keras.backend.functions", "GraphExecutionFunction=Function", "python.keras.backend")
export("keras.engine.op_layers", "AddLoss AddMetric TensorFlowOpLayer", "python.keras.engine.base_layer")
export("keras.engine.nodes", "KerasHistory Node", "python.keras.engine.base_layer", "python.keras.engine.node")
export("keras.engine.network", "Network", "python.keras.engine.network")
export("api.layers.input_spec", "assert_input_compatibility", "python.keras.engine.input_spec")
export("keras.training.arrays", "standardize_sample_weights standardize_weights", "python.keras.engine.training_utils")
for _module in ("convolutional_recurrent", "recurrent", "dense_attention"):
    include(f"python.keras.layers.{_module}", "keras.layers")
export("keras.layers.second_version", "BatchNormalization", "python.keras.layers.normalization_v2")
export("keras.layers.second_version", "GRU LSTM", "python.keras.layers.recurrent_v2")
include("python.keras.layers.recurrent_v2", "keras.layers")
export("keras.optimizers.base", "OptimizerV2=Optimizer", "python.keras.optimizer_v2.optimizer_v2")
export(
    "keras.optimizers.first_version",
    """Adadelta Adagrad Adam Adamax Nadam RMSprop SGD adadelta=Adadelta adagrad=Adagrad adam=Adam adamax=Adamax
    nadam=Nadam rmsprop=RMSprop sgd=SGD""",
    "python.keras.optimizers",
)
export(
    "keras.saving.hdf5",
    """load_attributes_from_hdf5_group load_weights_from_hdf5_group load_weights_from_hdf5_group_by_name
    save_attributes_to_hdf5_group save_weights_to_hdf5_group""",
    "python.keras.saving.hdf5_format",
    "python.keras.saving",
    "python.keras.engine.saving",
)
export(
    "keras.saving.files",
    "load_model_from_hdf5=load_model save_model_to_hdf5=save_model",
    "python.keras.saving.hdf5_format",
)
export("keras.saving.hdf5", "preprocess_weights_for_loading", "python.keras.saving.hdf5_format")
export("keras.saving.files", "ask_to_proceed_with_overwrite", "python.keras.utils.io_utils")
export("keras.bytecode", "func_dump func_load", "python.keras.utils.generic_utils")
export("keras.serialization", "has_arg serialize_keras_class_and_config to_list", "python.keras.utils.generic_utils")
export("api.layers.base", "to_snake_case=snake_case", "python.keras.utils.generic_utils")
export("keras.engine.summary", "count_params print_summary", "python.keras.utils.layer_utils")
export(
    "keras.reduction",
    "ReductionV2=Reduction compute_weighted_loss reduce_weighted_loss scale_loss_for_distribution",
    "python.keras.utils.losses_utils",
)
export("keras.engine.shapes", "shape_type_conversion", "python.keras.utils.tf_utils")
export("api.internal.framework", "constant_value=smart_constant_value smart_cond", "python.keras.utils.tf_utils")
export("keras.backend.settings", "normalize_data_format", "python.keras.utils.conv_utils")
for _module in ("conv_utils", "data_utils", "generic_utils", "layer_utils"):
    include(f"python.keras.utils.{_module}", f"keras.utils.{_module}")
for _module in ("datasets.cifar", "wrappers.scikit_learn"):
    include(f"python.keras.{_module}", f"keras.{_module}")
