"""Arithmetic, reductions, linear algebra, signals and random numbers."""

from eddyflow.v1.names import export, include

export(
    "api.numerical.math",
    """abs accumulate_n acos acosh add add_n angle asin asinh atan atan2 atanh ceil conj cos cosh divide
    equal erf exp expm1 floor floordiv floormod greater greater_equal imag is_finite is_inf is_nan less less_equal log
    log1p log_sigmoid logical_and logical_not logical_or logical_xor maximum minimum mod=floormod multiply negative
    not_equal pow real reciprocal rint round rsqrt scalar_mul sigmoid sign sin sinh sqrt square squared_difference
    subtract tan tanh truediv""",
    "",
    "math",
)
export(
    "api.numerical.math",
    """div div_no_nan floor_div realdiv to_complex128 to_complex64 to_double to_float to_int32 to_int64
    truncatediv truncatemod""",
)
export(
    "api.numerical.math",
    "divide_no_nan=div_no_nan multiply_no_nan nextafter polyval reciprocal_no_nan xdivy xlogy",
    "math",
)
export("api.numerical.math", "cast complex saturate_cast", "", "dtypes")
export("api.numerical.math", "is_finite is_inf is_nan", "debugging")
export("api.numerical.math", "sigmoid tanh", "nn")
export("api.numerical.math", "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift", "bitwise")

export(
    "api.numerical.reductions",
    """argmax argmin count_nonzero cumprod cumsum reduce_all reduce_any reduce_logsumexp reduce_max
    reduce_mean reduce_min reduce_prod reduce_sum segment_max segment_mean segment_min segment_prod segment_sum
    unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod unsorted_segment_sqrt_n
    unsorted_segment_sum""",
    "",
    "math",
)
export(
    "api.numerical.reductions",
    """arg_max arg_min lin_space=linspace linspace range sparse_segment_mean sparse_segment_sqrt_n
    sparse_segment_sum""",
)
export("api.numerical.reductions", "cumulative_logsumexp reduce_euclidean_norm reduce_std reduce_variance", "math")
export(
    "api.numerical.reductions",
    """segment_mean=sparse_segment_mean segment_sqrt_n=sparse_segment_sqrt_n
    segment_sum=sparse_segment_sum""",
    "sparse",
)

export("api.linear_algebra.matmul", "cross matmul", "", "linalg")
export("api.linear_algebra.matmul", "sparse_matmul")
export("api.linear_algebra.tridiagonal", "tridiagonal_matmul tridiagonal_solve", "linalg")
export("api.linear_algebra.matmul", "matvec", "linalg")

export("api.numerical.clipping", "clip_by_average_norm clip_by_global_norm clip_by_norm clip_by_value global_norm")
export("api.numerical.clipping", "global_norm", "linalg")
export("api.numerical.clipping", "l2_normalize", "linalg", "math", "nn")

export("api.numerical.random", "get_seed multinomial set_random_seed truncated_normal", "", "random")
export("api.numerical.random", "random_crop random_gamma random_normal random_poisson random_shuffle random_uniform")
export(
    "api.numerical.random",
    """categorical gamma=random_gamma normal=random_normal poisson=random_poisson
    shuffle=random_shuffle stateless_categorical stateless_multinomial stateless_normal stateless_truncated_normal
    stateless_uniform uniform=random_uniform""",
    "random",
)
export(
    "api.numerical.random",
    """all_candidate_sampler fixed_unigram_candidate_sampler learned_unigram_candidate_sampler
    log_uniform_candidate_sampler uniform_candidate_sampler""",
    "nn",
    "random",
)
export("api.numerical.random", "compute_accidental_hits", "nn")
export("api.numerical.random", "random_crop", "image")
export(
    "api.numerical.random",
    """stateless_multinomial stateless_random_normal=stateless_normal
    stateless_random_uniform=stateless_uniform stateless_truncated_normal""",
    "contrib.stateless",
)

export("api.numerical.sorting", "argsort searchsorted sort")
export("api.numerical.sorting", "in_top_k top_k", "math", "nn")
export("api.numerical.sorting", "nth_element", "contrib.nn")
export("api.numerical.counting", "bincount confusion_matrix", "", "math")
export("api.numerical.counting", "histogram_fixed_width histogram_fixed_width_bins")
export("api.linear_algebra.einsum", "einsum tensordot", "", "linalg")

export("api.numerical.special", "betainc digamma erfc igamma igammac lbeta lgamma polygamma zeta", "", "math")
export("api.numerical.special", "bessel_i0 bessel_i0e bessel_i1 bessel_i1e", "math")

export(
    "api.linear_algebra.linalg",
    """adjoint band_part det diag diag_part eigh eigvalsh expm inv logdet logm lstsq lu
    matrix_rank matrix_transpose normalize pinv set_diag slogdet solve sqrtm tensor_diag tensor_diag_part
    transpose=matrix_transpose triangular_solve""",
    "linalg",
)
export("api.linear_algebra.linalg", "cholesky cholesky_solve eye norm qr svd trace", "", "linalg")
export(
    "api.linear_algebra.linalg",
    """diag=tensor_diag diag_part=tensor_diag_part matrix_band_part=band_part matrix_determinant=det
    matrix_diag=diag matrix_diag_part=diag_part matrix_inverse=inv matrix_set_diag=set_diag matrix_solve=solve
    matrix_solve_ls=lstsq matrix_square_root=sqrtm matrix_transpose matrix_triangular_solve=triangular_solve
    self_adjoint_eig=eigh self_adjoint_eigvals=eigvalsh""",
)

export("api.numerical.fourier", "fft fft2d fft3d ifft ifft2d ifft3d", "", "signal", "spectral")
export("api.numerical.fourier", "dct idct irfft irfft2d irfft3d rfft rfft2d rfft3d", "signal", "spectral")
export("api.numerical.fourier", "fftshift ifftshift", "signal")
export(
    "api.numerical.signal",
    """frame hamming_window hann_window inverse_stft inverse_stft_window_fn linear_to_mel_weight_matrix
    mfccs_from_log_mel_spectrograms overlap_and_add stft""",
    "signal",
)
include("contrib.signal", "signal")

export(
    "api.linear_algebra.linear_operators",
    """LinearOperator LinearOperatorDiag LinearOperatorFullMatrix LinearOperatorIdentity
    LinearOperatorLowerTriangular LinearOperatorScaledIdentity""",
    "linalg",
)
export(
    "api.linear_algebra.compound_operators",
    """LinearOperatorAdjoint LinearOperatorBlockDiag LinearOperatorCirculant LinearOperatorComposition
    LinearOperatorHouseholder LinearOperatorInversion LinearOperatorKronecker LinearOperatorLowRankUpdate
    LinearOperatorToeplitz LinearOperatorZeros""",
    "linalg",
)
export("api.linear_algebra.compound_operators", "add_operators", "python.ops.linalg.linear_operator_addition")
export(
    "api.linear_algebra.linear_operators",
    """broadcast_matrix_batch_dims cholesky_solve_with_broadcast matrix_solve_with_broadcast
    matrix_triangular_solve_with_broadcast""",
    "python.ops.linalg.linear_operator_util",
)
export("api.numerical.integrate", "odeint odeint_fixed", "contrib.integrate")

export(
    "api.distributions.base",
    """Distribution FULLY_REPARAMETERIZED NOT_REPARAMETERIZED RegisterKL
    ReparameterizationType kl_divergence""",
    "distributions",
)
export("api.distributions.location_scale", "Laplace Normal StudentT Uniform", "distributions")
export("api.distributions.gamma", "Beta Dirichlet Exponential Gamma", "distributions")
export("api.distributions.discrete", "Bernoulli Categorical DirichletMultinomial Multinomial", "distributions")

include("contrib.distributions", "distributions")
export(
    "api.distributions.location_scale", "Cauchy HalfNormal Logistic NormalWithSoftplusScale", "contrib.distributions"
)
export("api.distributions.gamma", "Chi2 InverseGamma Kumaraswamy", "contrib.distributions")
export(
    "api.distributions.unconstrained",
    """BetaWithSoftplusConcentration Chi2WithAbsDf ExponentialWithSoftplusRate GammaWithSoftplusConcentrationRate
    InverseGammaWithSoftplusConcentrationRate LaplaceWithSoftplusScale StudentTWithAbsDfSoftplusScale""",
    "contrib.distributions",
)
export("api.distributions.quantized", "QuantizedDistribution", "contrib.distributions")
export(
    "api.distributions.conjugates",
    "normal_conjugates_known_scale_posterior normal_conjugates_known_scale_predictive",
    "contrib.distributions",
)
export("api.distributions.authoring", "SeedStream", "contrib.distributions")
export(
    "api.distributions.discrete",
    """Binomial Deterministic Geometric NegativeBinomial OneHotCategorical
    Poisson VectorDeterministic""",
    "contrib.distributions",
)
export(
    "api.distributions.multivariate",
    """MultivariateNormalDiag MultivariateNormalDiagPlusLowRank
    MultivariateNormalDiagWithSoftplusScale MultivariateNormalFullCovariance MultivariateNormalTriL""",
    "contrib.distributions",
)
export(
    "api.distributions.compound",
    "Independent Mixture MixtureSameFamily TransformedDistribution",
    "contrib.distributions",
)
export(
    "api.distributions.relaxed",
    "ExpRelaxedOneHotCategorical RelaxedBernoulli RelaxedOneHotCategorical",
    "contrib.distributions",
)
export(
    "api.distributions.utilities",
    """fill_triangular fill_triangular_inverse matrix_diag_transform percentile reduce_weighted_logsumexp
    softplus_inverse tridiag""",
    "contrib.distributions",
)
export(
    "api.distributions.bijectors",
    """Affine AffineLinearOperator AffineScalar Bijector Chain Exp Identity Inline
    Invert Permute Sigmoid SoftmaxCentered Softplus Softsign Square""",
    "contrib.distributions.bijectors",
)
export(
    "api.distributions.flows",
    """MaskedAutoregressiveFlow RealNVP masked_autoregressive_default_template
    masked_dense real_nvp_default_template""",
    "contrib.distributions.bijectors",
)

export("api.distributions.bijectors", "Bijector", "python.ops.distributions.bijector")
export("api.distributions.compound", "TransformedDistribution", "python.ops.distributions.transformed_distribution")
export(
    "api.distributions.utilities",
    "fill_triangular fill_triangular_inverse matrix_diag_transform reduce_weighted_logsumexp softplus_inverse tridiag",
    "python.ops.distributions.util",
)
export(
    "api.distributions.authoring",
    """assert_integer_form assert_symmetric dimension_size embed_check_categorical_event_shape
    embed_check_integer_casting_closed embed_check_nonnegative_integer_form log_combinations maybe_get_static_value pad
    parent_frame_arguments pick_vector prefer_static_broadcast_shape prefer_static_rank prefer_static_shape
    prefer_static_value rotate_transpose same_dynamic_shape""",
    "python.ops.distributions.util",
)
export("api.distributions.base", "gen_new_seed=salted", "python.ops.distributions.util")
export(
    "api.distributions.base",
    "_DIVERGENCES _registered_kl=registered_kl cross_entropy",
    "python.ops.distributions.kullback_leibler",
)
export("api.distributions.utilities", "log_cdf_laplace", "python.ops.distributions.special_math")
export("api.distributions.discrete", "get_logits_and_probs=logits_and_probs", "python.ops.distributions.util")
export("api.numerical.special", "erfinv log_ndtr ndtr ndtri", "python.ops.distributions.special_math")
export("api.numerical.math", "approximate_equal", "python.ops.math_ops")
export("api.numerical.math", "population_count", "python.ops.bitwise_ops")
export("api.numerical.sorting", "_bucketize=bucketize", "python.ops.math_ops")
export("api.numerical.random", "DEFAULT_GRAPH_SEED", "python.framework.random_seed")
export("api.numerical.truncated_normals", "parameterized_truncated_normal", "python.ops.random_ops")
