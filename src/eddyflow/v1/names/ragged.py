"""Ragged tensors, and the string functions that give them."""

from eddyflow.v1.names import export

export("api.ragged.tensor", "RaggedTensor")
export("api.ragged.tensor", "RaggedTensorValue", "ragged")
export(
    "api.ragged.factories",
    "constant constant_value placeholder range row_splits_to_segment_ids segment_ids_to_row_splits",
    "ragged",
)
export("api.ragged.arrays", "boolean_mask stack stack_dynamic_partitions", "ragged")
export("api.ragged.broadcasting", "map_flat_values", "ragged")
export("api.ragged.text", "string_split")
export(
    "api.ragged.text",
    """bytes_split ngrams split unicode_decode unicode_decode_with_offsets unicode_encode unicode_split
    unicode_split_with_offsets""",
    "strings",
)

export("api.ragged.text", "string_split_v2=split_v2", "python.ops.ragged.ragged_string_ops")
export(
    "api.ragged.tensor",
    "convert_to_tensor_or_ragged_tensor=as_ragged_or_dense is_ragged",
    "python.ops.ragged.ragged_tensor",
)

# TensorFlow's ragged versions of public functions. Here those functions take ragged tensors themselves.
export("api.array.arrays", "expand_dims rank size tile", "python.ops.ragged.ragged_array_ops")
export("api.array.arrays", "concat", "python.ops.ragged.ragged_concat_ops")
export("api.array.gathering", "gather", "python.ops.ragged.ragged_gather_ops")
export("api.array.gathering", "batch_gather", "python.ops.ragged.ragged_batch_gather_ops")
export("api.array.gathering", "where", "python.ops.ragged.ragged_where_op")
export(
    "api.numerical.reductions",
    """reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum segment_max=unsorted_segment_max
    segment_mean=unsorted_segment_mean segment_min=unsorted_segment_min segment_prod=unsorted_segment_prod
    segment_sqrt_n=unsorted_segment_sqrt_n segment_sum=unsorted_segment_sum""",
    "python.ops.ragged.ragged_math_ops",
)
