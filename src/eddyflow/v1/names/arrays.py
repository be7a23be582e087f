"""Arrays, checks, callbacks, nests, sparse tensors, strings and lookup tables."""

from eddyflow.v1.names import export

export("api.arrays", """broadcast_dynamic_shape broadcast_static_shape broadcast_to concat expand_dims fill
    get_static_value=constant_value guarantee_const identity identity_n invert_permutation meshgrid newaxis ones
    ones_like pad parallel_stack rank reshape reverse reverse_v2=reverse sequence_mask shape shape_n size slice split
    squeeze stack strided_slice tile transpose unstack zeros zeros_like""")
export("api.arrays", "invert_permutation", "math")
export("api.arrays", "reshape reverse tile", "manip")
export("api.arrays", "constant_value", "contrib.util")
export("ops.subscript", "boolean_mask")
export("api.gathering", """batch_gather dynamic_partition dynamic_stitch gather gather_nd one_hot repeat scatter_nd
    setdiff1d tensor_scatter_add tensor_scatter_nd_add=tensor_scatter_add tensor_scatter_nd_sub=tensor_scatter_sub
    tensor_scatter_nd_update=tensor_scatter_update tensor_scatter_sub tensor_scatter_update unique unique_with_counts
    unravel_index where where_v2""")
export("api.gathering", "gather_nd scatter_nd", "manip")
