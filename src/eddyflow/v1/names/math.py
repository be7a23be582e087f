"""Arithmetic, reductions, linear algebra, signals and random numbers."""

from eddyflow.v1.names import export

export("api.math", """abs accumulate_n acos acosh add add_n angle asin asinh atan atan2 atanh ceil conj cos cosh divide
    equal erf exp expm1 floor floordiv floormod greater greater_equal imag is_finite is_inf is_nan less less_equal log
    log1p log_sigmoid logical_and logical_not logical_or logical_xor maximum minimum mod=floormod multiply negative
    not_equal pow real reciprocal rint round rsqrt scalar_mul sigmoid sign sin sinh sqrt square squared_difference
    subtract tan tanh truediv""", "", "math")
export("api.math", """div div_no_nan floor_div realdiv to_complex128 to_complex64 to_double to_float to_int32 to_int64
    truncatediv truncatemod""")
export("api.math", "divide_no_nan=div_no_nan multiply_no_nan nextafter polyval reciprocal_no_nan xdivy xlogy", "math")
export("api.math", "cast complex saturate_cast", "", "dtypes")
export("api.math", "is_finite is_inf is_nan", "debugging")
export("api.math", "sigmoid tanh", "nn")
export("api.math", "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift", "bitwise")

export("api.reductions", """argmax argmin count_nonzero cumprod cumsum reduce_all reduce_any reduce_logsumexp reduce_max
    reduce_mean reduce_min reduce_prod reduce_sum segment_max segment_mean segment_min segment_prod segment_sum
    unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod unsorted_segment_sqrt_n
    unsorted_segment_sum""", "", "math")
export("api.reductions", """arg_max arg_min lin_space=linspace linspace range sparse_segment_mean sparse_segment_sqrt_n
    sparse_segment_sum""")
export("api.reductions", "cumulative_logsumexp reduce_euclidean_norm reduce_std reduce_variance", "math")
export("api.reductions", """segment_mean=sparse_segment_mean segment_sqrt_n=sparse_segment_sqrt_n
    segment_sum=sparse_segment_sum""", "sparse")

export("api.products", "cross matmul", "", "linalg")
export("api.products", "sparse_matmul")
export("api.products", "matvec", "linalg")

export("api.clipping", "clip_by_average_norm clip_by_global_norm clip_by_norm clip_by_value global_norm")
export("api.clipping", "global_norm", "linalg")
export("api.clipping", "l2_normalize", "linalg", "math", "nn")
