"""Files, records, images, audio, summaries, input pipelines and the training loop's helpers."""

from eddyflow.v1.names import export

export("api.flags", "flags=", "", "app")
export("api.app", "run", "app")
export("api.logs", """DEBUG ERROR FATAL INFO WARN debug error fatal flush get_verbosity info log log_every_n log_first_n
    log_if set_verbosity vlog warn=warning warning""", "logging")
export("api.logs", "get_logger")
export("api.gfile", """Copy DeleteRecursively Exists FastGFile=GFile GFile Glob IsDirectory ListDirectory MakeDirs MkDir
    Open=GFile Remove Rename Stat Walk""", "gfile")
export("api.gfile", "GFile copy exists glob isdir listdir makedirs mkdir remove rename rmtree stat walk", "io.gfile")
export("api.records", "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator", "io", "python_io")

export("api.summaries", "audio histogram image merge merge_all scalar tensor_summary text", "summary")
export("api.event_files", "FileWriter FileWriterCache", "summary")
export("api.event_files", "summary_iterator", "train")

export("api.parsing", """FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_compressed decode_csv
    decode_json_example matching_files parse_example parse_single_example parse_single_sequence_example parse_tensor
    read_file serialize_tensor write_file""", "", "io")
export("api.parsing", "parse_sequence_example", "io")

export("api.image.geometry", """ResizeMethod central_crop crop_and_resize crop_to_bounding_box extract_glimpse
    flip_left_right flip_up_down pad_to_bounding_box random_flip_left_right random_flip_up_down resize=resize_images
    resize_area resize_bicubic resize_bilinear resize_image_with_crop_or_pad resize_image_with_pad resize_images
    resize_nearest_neighbor resize_with_crop_or_pad=resize_image_with_crop_or_pad rot90 transpose
    transpose_image=transpose""", "image")
export("api.image.colors", """adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_jpeg_quality
    adjust_saturation convert_image_dtype grayscale_to_rgb hsv_to_rgb per_image_standardization random_brightness
    random_contrast random_hue random_jpeg_quality random_saturation rgb_to_grayscale rgb_to_hsv rgb_to_yiq rgb_to_yuv
    yiq_to_rgb yuv_to_rgb""", "image")
export("api.image.measures", "image_gradients psnr sobel_edges ssim ssim_multiscale total_variation", "image")
export("api.image.boxes", """combined_non_max_suppression draw_bounding_boxes non_max_suppression
    non_max_suppression_overlaps non_max_suppression_padded non_max_suppression_with_scores
    sample_distorted_bounding_box""", "image")
export("api.media", """decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg
    extract_jpeg_shape is_jpeg""", "image", "io")
export("api.media", "encode_png", "image")
export("api.media", "decode_wav encode_wav", "audio")
export("api.media", "audio_spectrogram decode_wav encode_wav mfcc", "contrib.framework.python.ops.audio_ops",
       "python.ops.gen_audio_ops")
