"""Arrays, checks, callbacks, nests, sparse tensors, strings and lookup tables."""

from eddyflow.v1.names import export

export(
    "api.array.arrays",
    """broadcast_dynamic_shape broadcast_static_shape broadcast_to concat expand_dims fill
    get_static_value=constant_value guarantee_const identity identity_n invert_permutation meshgrid newaxis ones
    ones_like pad parallel_stack rank reshape reverse reverse_v2=reverse sequence_mask shape shape_n size slice split
    squeeze stack strided_slice tile transpose unstack zeros zeros_like""",
)
export("api.array.arrays", "invert_permutation", "math")
export("api.array.arrays", "reshape reverse tile", "manip")
export("api.array.arrays", "constant_value", "contrib.util")
export("api.array.arrays", "shape_v2", "python.ops.array_ops")
export("ops.subscript", "boolean_mask")
export(
    "api.array.gathering",
    """batch_gather dynamic_partition dynamic_stitch gather gather_nd one_hot repeat scatter_nd
    setdiff1d tensor_scatter_add tensor_scatter_nd_add=tensor_scatter_add tensor_scatter_nd_sub=tensor_scatter_sub
    tensor_scatter_nd_update=tensor_scatter_update tensor_scatter_sub tensor_scatter_update unique unique_with_counts
    unravel_index where where_v2""",
)
export("api.array.gathering", "gather_nd scatter_nd", "manip")

export("api.control_flow.callbacks", "Print numpy_function print=print_v2 py_func timestamp")
export("api.control_flow.callbacks", "format=string_format", "strings")
export(
    "api.control_flow.checks",
    """Assert assert_equal assert_greater assert_greater_equal assert_integer assert_less
    assert_less_equal assert_near assert_negative assert_non_negative assert_non_positive assert_none_equal
    assert_positive assert_proper_iterable assert_rank assert_rank_at_least assert_rank_in assert_same_float_dtype
    assert_scalar assert_type check_numerics is_non_decreasing is_numeric_tensor is_strictly_increasing""",
    "",
    "debugging",
)
export("api.control_flow.checks", "add_check_numerics_ops ensure_shape verify_tensor_all_finite")
export("api.control_flow.checks", "assert_all_finite=verify_tensor_all_finite assert_shapes", "debugging")
export("api.control_flow.checks", "is_non_decreasing is_strictly_increasing", "math")

export("api.framework.nest", "assert_same_structure flatten is_nested map_structure pack_sequence_as", "nest")
export(
    "api.framework.nest",
    """_is_namedtuple _sequence_like assert_same_structure assert_shallow_structure flatten
    flatten_dict_items flatten_up_to flatten_with_joined_string_paths flatten_with_tuple_paths
    flatten_with_tuple_paths_up_to get_traverse_shallow_structure is_nested is_sequence is_sequence_or_composite
    map_structure map_structure_up_to map_structure_with_paths map_structure_with_tuple_paths
    map_structure_with_tuple_paths_up_to pack_sequence_as yield_flat_paths""",
    "contrib.framework.nest",
    "python.util.nest",
)
export(
    "api.framework.compat",
    """as_bytes as_str as_str_any as_text bytes_or_text_types complex_types dimension_at_index
    dimension_value integral_types path_to_str real_types""",
    "compat",
)
export("api.framework.compat", "dimension_at_index dimension_value")
export("api.framework.specs", "DeviceSpec SparseTensorSpec TensorSpec")

export(
    "api.array.sparse_tensor", "SparseTensor SparseTensorValue convert_to_tensor_or_sparse_tensor sparse_placeholder"
)
export("api.array.sparse_tensor", "SparseTensor placeholder=sparse_placeholder", "sparse")
export("api.array.sparse_tensor", "is_sparse", "python.framework.sparse_tensor")
export(
    "api.array.sparse",
    "sparse_cross=cross sparse_cross_hashed=cross_hashed sparse_dense_cwise_add deserialize_sparse",
    "python.ops.sparse_ops",
)
export(
    "api.array.sparse",
    """add concat cross cross_hashed expand_dims eye fill_empty_rows from_dense mask
    matmul=sparse_dense_matmul maximum merge minimum reduce_max reduce_max_sparse reduce_sum reduce_sum_sparse reorder
    reset_shape reshape retain slice softmax sparse_dense_matmul split to_dense to_indicator transpose""",
    "sparse",
)
export(
    "api.array.sparse",
    " ".join(
        f"sparse_{name}={name}"
        for name in """add concat fill_empty_rows mask maximum merge
    minimum reduce_max reduce_max_sparse reduce_sum reduce_sum_sparse reorder reset_shape reshape retain slice softmax
    split to_indicator transpose""".split()
    ),
)
export(
    "api.array.sparse",
    """edit_distance sparse_tensor_dense_matmul=sparse_dense_matmul sparse_tensor_to_dense=to_dense
    sparse_to_dense""",
)
export(
    "api.array.sparse",
    """difference=set_difference intersection=set_intersection set_difference set_intersection
    set_size set_union size=set_size union=set_union""",
    "sets",
)

export(
    "api.array.rearranging",
    """batch_to_space bitcast depth_to_space extract_image_patches extract_volume_patches
    required_space_to_batch_paddings reverse_sequence space_to_batch space_to_depth""",
)
export("api.array.rearranging", "batch_to_space_nd roll space_to_batch_nd", "", "manip")
export("api.array.rearranging", "depth_to_space space_to_batch space_to_depth", "nn")
export("api.array.rearranging", "extract_image_patches extract_patches=extract_image_patches", "image")

export("api.array.sparse", "deserialize_many_sparse serialize_many_sparse serialize_sparse", "", "io")
export(
    "api.array.strings",
    """as_string reduce_join regex_replace string_join string_strip string_to_hash_bucket
    string_to_hash_bucket_fast string_to_hash_bucket_strong string_to_number substr""",
)
export("api.array.strings", "decode_base64 decode_raw encode_base64", "", "io")
export("api.array.strings", "as_string", "dtypes")
export("api.array.strings", "fingerprint")
export(
    "api.array.strings",
    """as_string join=string_join length lower reduce_join regex_full_match regex_replace
    strip=string_strip substr to_hash_bucket=string_to_hash_bucket to_hash_bucket_fast=string_to_hash_bucket_fast
    to_hash_bucket_strong=string_to_hash_bucket_strong to_number=string_to_number
    unicode_transcode unsorted_segment_join upper""",
    "strings",
)

export("api.array.lookup", "initialize_all_tables=tables_initializer tables_initializer", "", "python.ops.lookup_ops")
export("api.array.lookup", "tables_initializer", "initializers")
export(
    "api.array.lookup",
    "KeyValueTensorInitializer TextFileIndex TextFileInitializer",
    "lookup",
    "contrib.lookup",
    "python.ops.lookup_ops",
)
export("api.array.lookup", "StaticHashTable StaticVocabularyTable", "lookup", "python.ops.lookup_ops")
export(
    "api.array.lookup",
    """FastHashSpec HashTable HasherSpec IdTableWithHashBuckets
    InitializableLookupTableBase=StaticHashTable LookupInterface MutableHashTable StrongHashSpec TableInitializerBase
    TextFileIdTableInitializer TextFileStringTableInitializer index_table_from_file index_table_from_tensor
    index_to_string_table_from_file index_to_string_table_from_tensor""",
    "contrib.lookup",
    "python.ops.lookup_ops",
)
export(
    "api.array.lookup",
    """index_to_string string_to_index string_to_index_table_from_file=index_table_from_file
    string_to_index_table_from_tensor=index_table_from_tensor""",
    "contrib.lookup",
)

export(
    "api.numerical.quantization",
    """fake_quant_with_min_max_args fake_quant_with_min_max_args_gradient
    fake_quant_with_min_max_vars fake_quant_with_min_max_vars_gradient fake_quant_with_min_max_vars_per_channel
    fake_quant_with_min_max_vars_per_channel_gradient""",
    "",
    "quantization",
)
