"""Files, records, images, audio, summaries, input pipelines and the training loop's helpers."""

from eddyflow.v1.names import export, include

export("api.platform.flags", "flags=", "", "app")
export("api.platform.app", "run", "app")
export(
    "api.platform.logs",
    """DEBUG ERROR FATAL INFO WARN debug error fatal flush get_verbosity info log log_every_n log_first_n
    log_if set_verbosity vlog warn=warning warning""",
    "logging",
)
export("api.platform.logs", "get_logger")
export(
    "api.io.gfile",
    """Copy DeleteRecursively Exists FastGFile=GFile GFile Glob IsDirectory ListDirectory MakeDirs MkDir
    Open=GFile Remove Rename Stat Walk""",
    "gfile",
)
export("api.io.gfile", "GFile copy exists glob isdir listdir makedirs mkdir remove rename rmtree stat walk", "io.gfile")
export("api.io.records", "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator", "io", "python_io")

export("api.summary.summaries", "audio histogram image merge merge_all scalar tensor_summary text", "summary")
export("api.summary.event_files", "FileWriter FileWriterCache", "summary")
export("api.summary.event_files", "summary_iterator", "train")
export(
    "api.summary.summary_writers",
    """SummaryWriter all_summary_ops always_record_summaries audio
    create_file_writer=SummaryWriter create_summary_file_writer=SummaryWriter flush histogram image initialize
    never_record_summaries record_if record_summaries_every_n_global_steps scalar should_record_summaries
    summary_writer_initializer_op""",
    "contrib.summary",
)
export("api.summary.summary_writers", "all_v2_summary_ops=all_summary_ops initialize", "summary")

export(
    "api.io.parsing",
    """FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_compressed
    decode_csv decode_json_example matching_files parse_example parse_single_example parse_single_sequence_example
    parse_tensor read_file serialize_tensor write_file""",
    "",
    "io",
)
export("api.io.parsing", "parse_sequence_example", "io")

export(
    "api.image.geometry",
    """ResizeMethod central_crop crop_and_resize crop_to_bounding_box extract_glimpse
    flip_left_right flip_up_down pad_to_bounding_box random_flip_left_right random_flip_up_down resize=resize_images
    resize_area resize_bicubic resize_bilinear resize_image_with_crop_or_pad resize_image_with_pad resize_images
    resize_nearest_neighbor resize_with_crop_or_pad=resize_image_with_crop_or_pad rot90 transpose
    transpose_image=transpose""",
    "image",
)
export(
    "api.image.colors",
    """adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_jpeg_quality
    adjust_saturation convert_image_dtype grayscale_to_rgb hsv_to_rgb per_image_standardization random_brightness
    random_contrast random_hue random_jpeg_quality random_saturation rgb_to_grayscale rgb_to_hsv rgb_to_yiq rgb_to_yuv
    yiq_to_rgb yuv_to_rgb""",
    "image",
)
export("api.image.measures", "image_gradients psnr sobel_edges ssim ssim_multiscale total_variation", "image")
export(
    "api.image.boxes",
    """combined_non_max_suppression draw_bounding_boxes non_max_suppression
    non_max_suppression_overlaps non_max_suppression_padded non_max_suppression_with_scores
    sample_distorted_bounding_box""",
    "image",
)
export(
    "api.io.media",
    """decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg
    extract_jpeg_shape is_jpeg""",
    "image",
    "io",
)
export("api.io.media", "encode_png", "image")
export(
    "api.image.warping",
    """angles_to_projective_transforms compose_transforms dense_image_warp flat_transforms_to_matrices
    interpolate_spline matrices_to_flat_transforms rotate sparse_image_warp transform translate
    translations_to_projective_transforms""",
    "contrib.image",
)
export("api.image.warping", "resampler", "contrib.resampler")
export("api.io.media", "decode_wav encode_wav", "audio")
export(
    "api.io.media",
    "audio_spectrogram decode_wav encode_wav mfcc",
    "contrib.framework.python.ops.audio_ops",
    "python.ops.gen_audio_ops",
)

export("api.data.dataset", "Dataset", "data")
export("api.data.options", "Options", "data")
export("api.data.elements", "are_compatible type_spec_from_value", "python.data.util.structure")
export("data.rewrites", "INFINITE UNKNOWN", "python.data.experimental.ops.cardinality")
export("compat_v2.text", "decode_raw", "python.ops.parsing_ops")
export(
    "api.data.options",
    "DistributeOptions MapVectorizationOptions OptimizationOptions StatsOptions ThreadingOptions",
    "data.experimental",
)
export("api.data.element_specs", "DatasetSpec", "data")
export("api.data.element_specs", "DatasetStructure=DatasetSpec OptionalStructure=OptionalSpec", "data.experimental")
export("api.data.element_specs", "OptionalSpec RaggedTensorSpec TensorArraySpec", "")
export("api.data.file_datasets", "FixedLengthRecordDataset TFRecordDataset TextLineDataset", "data", "contrib.data")
export(
    "api.data.iterators",
    """Iterator get_output_classes get_output_shapes get_output_types
    make_initializable_iterator make_one_shot_iterator""",
    "data",
)
export("api.data.dataset", "AUTOTUNE", "data.experimental")
export(
    "api.data.iterators",
    "Optional get_next_as_optional get_single_element get_structure make_saveable_from_iterator",
    "data.experimental",
)
export(
    "api.data.file_datasets",
    "CsvDataset TFRecordWriter make_batched_features_dataset make_csv_dataset",
    "data.experimental",
)
export(
    "api.data.experimental",
    """INFINITE_CARDINALITY UNKNOWN_CARDINALITY cardinality from_variant to_variant
    Counter RandomDataset Reducer bucket_by_sequence_length choose_from_datasets
    copy_to_device dense_to_sparse_batch enumerate_dataset group_by_reducer group_by_window ignore_errors map_and_batch
    map_and_batch_with_legacy_function=map_and_batch parallel_interleave parse_example_dataset prefetch_to_device
    rejection_resample sample_from_datasets scan shuffle_and_repeat take_while unbatch unique""",
    "data.experimental",
)
export(
    "api.data.experimental",
    """assert_element_shape batch_and_drop_remainder padded_batch_and_drop_remainder
    reduce_dataset sliding_window_batch sloppy_interleave=parallel_interleave""",
    "contrib.data",
)
export("api.data.dataset", "Dataset", "contrib.data")
export("api.data.iterators", "Iterator", "contrib.data")
include("contrib.data", "data.experimental")

export("api.io.queues", "FIFOQueue PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue", "", "queue")
export("api.io.queues", "PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue", "io")
export("api.io.queues", "StagingArea", "contrib.staging")
_DATA_FLOW = "python.ops.data_flow_ops"
export("api.io.staging_maps", "MapStagingArea", _DATA_FLOW)
export("api.io.readers", "RecordInput", "contrib.framework", _DATA_FLOW)
export(
    "api.io.accumulators",
    "ConditionalAccumulator ConditionalAccumulatorBase SparseConditionalAccumulator",
    "",
    _DATA_FLOW,
)
export("api.io.accumulators", "SparseConditionalAccumulator", "sparse")
export("api.training.critical_sections", "CriticalSection", "", "python.ops.critical_section_ops")
export(
    "api.training.critical_sections", "CRITICAL_SECTIONS CRITICAL_SECTION_EXECUTIONS", "python.ops.critical_section_ops"
)
export(
    "api.io.readers", "FixedLengthRecordReader IdentityReader ReaderBase TFRecordReader TextLineReader WholeFileReader"
)
export("api.io.queue_runners", "QueueRunner add_queue_runner start_queue_runners", "train", "train.queue_runner")
export("api.io.queue_runners", "Coordinator LooperThread", "train")
export(
    "api.io.input_producers",
    """batch batch_join input_producer limit_epochs match_filenames_once maybe_batch maybe_batch_join
    maybe_shuffle_batch maybe_shuffle_batch_join range_input_producer shuffle_batch shuffle_batch_join
    slice_input_producer string_input_producer""",
    "train",
)
export("api.io.input_producers", "match_filenames_once", "io")

export("api.monitoring.scaffold", "Scaffold SessionManager", "train")
export(
    "api.monitoring.hooks",
    """CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook
    GlobalStepWaiterHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook SecondOrStepTimer SessionRunArgs
    SessionRunContext SessionRunHook SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook""",
    "train",
)
export(
    "api.monitoring.sessions",
    """ChiefSessionCreator MonitoredSession MonitoredTrainingSession SessionCreator
    SingularMonitoredSession WorkerSessionCreator""",
    "train",
)
export("api.monitoring.profiler_hook", "ProfilerHook", "train", "estimator")
export("api.monitoring.supervisor", "Supervisor basic_train_loop", "train")

export("contrib.mnist", "read_data_sets", "examples.tutorials.mnist.input_data")
export(
    "contrib.mnist",
    "DataSet dense_to_one_hot extract_images extract_labels load_mnist read_data_sets",
    "contrib.learn.datasets.mnist",
    "contrib.learn.python.learn.datasets.mnist",
)
export("contrib.mnist", "Datasets", "contrib.learn.datasets.base", "contrib.learn.python.learn.datasets.base")
