"""`tf.contrib.rnn`, `cudnn_rnn`, `seq2seq`, `legacy_seq2seq` and `crf`."""

from eddyflow.v1.names import export, include

include("contrib.rnn", "nn.rnn_cell")
export("api.rnn.base", "LayerRNNCell", "contrib.rnn")
export(
    "api.rnn.drivers",
    """best_effort_input_batch_size static_bidirectional_rnn static_rnn static_state_saving_rnn
    transpose_batch_time""",
    "contrib.rnn",
)
export(
    "contrib.rnn.cells",
    """Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell
    CoupledInputForgetGateLSTMCell GRUBlockCell GRUBlockCellV2 IndRNNCell IndyGRUCell IndyLSTMCell LSTMBlockCell
    LayerNormBasicLSTMCell NASCell PhasedLSTMCell SRUCell UGRNNCell""",
    "contrib.rnn",
)
export(
    "contrib.rnn.wrappers",
    """AttentionCellWrapper CompiledWrapper EmbeddingWrapper HighwayWrapper
    InputProjectionWrapper OutputProjectionWrapper""",
    "contrib.rnn",
)
export(
    "contrib.rnn.stacks",
    """FusedRNNCell FusedRNNCellAdaptor LSTMBlockFusedCell TimeReversedFusedRNN
    stack_bidirectional_dynamic_rnn stack_bidirectional_rnn""",
    "contrib.rnn",
)
export("contrib.rnn.cudnn", "CudnnCompatibleGRUCell CudnnCompatibleLSTMCell CudnnGRU CudnnLSTM", "contrib.cudnn_rnn")

export(
    "contrib.seq2seq.helpers",
    """CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper
    ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper""",
    "contrib.seq2seq",
)
export(
    "contrib.seq2seq.decoding",
    "BasicDecoder BasicDecoderOutput Decoder dynamic_decode sequence_loss",
    "contrib.seq2seq",
)
export(
    "contrib.seq2seq.attention",
    """AttentionMechanism BahdanauAttention BahdanauMonotonicAttention
    LuongAttention LuongMonotonicAttention hardmax monotonic_attention safe_cumprod""",
    "contrib.seq2seq",
)
export("contrib.seq2seq.attention_wrapper", "AttentionWrapper AttentionWrapperState", "contrib.seq2seq")
export(
    "contrib.seq2seq.beam_search",
    """BeamSearchDecoder BeamSearchDecoderOutput BeamSearchDecoderState
    FinalBeamSearchDecoderOutput gather_tree tile_batch""",
    "contrib.seq2seq",
)
export(
    "contrib.seq2seq.legacy",
    """attention_decoder basic_rnn_seq2seq embedding_attention_decoder
    embedding_attention_seq2seq embedding_rnn_decoder embedding_rnn_seq2seq embedding_tied_rnn_seq2seq
    model_with_buckets one2many_rnn_seq2seq rnn_decoder sequence_loss sequence_loss_by_example tied_rnn_seq2seq""",
    "contrib.legacy_seq2seq",
)

export(
    "contrib.crf",
    """CrfDecodeBackwardRnnCell CrfDecodeForwardRnnCell CrfForwardRnnCell crf_binary_score
    crf_decode crf_log_likelihood crf_log_norm crf_multitag_sequence_score crf_sequence_score crf_unary_score
    viterbi_decode""",
    "contrib.crf",
)

# Helpers that programs import from TensorFlow's private modules.
export(
    "api.rnn.base",
    "LayerRNNCell _like_rnncell=like_rnncell _zero_state_tensors=zero_state_tensors assert_like_rnncell",
    "python.ops.rnn_cell_impl",
)
export(
    "api.rnn.drivers",
    """_best_effort_input_batch_size=best_effort_input_batch_size _reverse_seq=reversed_steps
    _transpose_batch_time=transpose_batch_time""",
    "python.ops.rnn",
)
export("api.rnn.base", "_maybe_tensor_shape_from_tensor=constant_shape", "python.ops.rnn")
export("api.rnn.base", "_linear=linear", "contrib.rnn.python.ops.core_rnn_cell", "contrib.rnn.python.ops.rnn_cell")
export("contrib.rnn.wrappers", "_Linear=Linear", "contrib.rnn.python.ops.core_rnn_cell")
export(
    "api.rnn.drivers",
    "_transpose_batch_time=transpose_batch_time",
    "contrib.seq2seq.python.ops.decoder",
    "contrib.seq2seq.python.ops.helper",
)
export("contrib.seq2seq.helpers", "_unstack_ta=as_tensor_array", "contrib.seq2seq.python.ops.helper")
export(
    "contrib.seq2seq.attention",
    """_BaseAttentionMechanism=BaseAttentionMechanism _bahdanau_score=bahdanau_score
    _luong_score=luong_score""",
    "contrib.seq2seq.python.ops.attention_wrapper",
)
export(
    "contrib.seq2seq.attention_wrapper",
    "_compute_attention=compute_attention",
    "contrib.seq2seq.python.ops.attention_wrapper",
)
export(
    "contrib.seq2seq.legacy",
    "_extract_argmax_and_embed=extract_argmax_and_embed",
    "contrib.legacy_seq2seq.python.ops.seq2seq",
)
export("api.metrics.totals", "metric_variable", "python.ops.metrics_impl")
