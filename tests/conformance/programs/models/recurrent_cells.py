"""The cells, wrappers and drivers of tf.contrib.rnn, and CRFs: variable names, outputs and states."""
import numpy as np
import tensorflow as tf
from record import emit

rnn, crf = tf.contrib.rnn, tf.contrib.crf
rng = np.random.RandomState(0)
x, lengths = tf.constant(rng.randn(2, 3, 3), tf.float32), tf.constant([3, 2])
steps, time_major = tf.unstack(x, axis=1), tf.transpose(x, [1, 0, 2])
cells = [
    ("block", rnn.LSTMBlockCell(2, cell_clip=0.3, use_peephole=True)), ("gru_block", rnn.GRUBlockCell(2)),
    ("layer_norm", rnn.LayerNormBasicLSTMCell(3)), ("nas", rnn.NASCell(3, 2, True)), ("ugrnn", rnn.UGRNNCell(2)),
    ("coupled", rnn.CoupledInputForgetGateLSTMCell(3, True, num_proj=2, num_unit_shards=2)), ("sru", rnn.SRUCell(2)),
    ("independent", rnn.MultiRNNCell([rnn.IndRNNCell(2), rnn.IndyGRUCell(2), rnn.IndyLSTMCell(2)])),
    ("cudnn", tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(2)), ("highway", rnn.HighwayWrapper(rnn.GRUCell(3), False)),
    ("projected", rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 2, tf.tanh), 1)),
    ("attention", rnn.AttentionCellWrapper(rnn.LSTMCell(2), 2)),
    ("flat_state", rnn.MultiRNNCell([rnn.BasicLSTMCell(2, state_is_tuple=False), rnn.GRUCell(1)], False)),
    ("variational", rnn.DropoutWrapper(rnn.LSTMCell(3), 0.8, 0.7, 0.6, True, 3, tf.float32, seed=3))]
results = [(name, tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32, scope=name)) for name, cell in cells]
looped = rnn.BasicRNNCell(2)


def feed(time, output, state, _):
    state = looped.zero_state(2, tf.float32) if output is None else state
    return time >= lengths, time_major[tf.minimum(time, 2)], state, output, None


emitted, last, _ = tf.nn.raw_rnn(looped, feed, scope="raw")
likelihood, transitions = crf.crf_log_likelihood(x, tf.constant([[1, 2, 0], [0, 0, 1]]), lengths)
results += [
    ("raw", [emitted.stack(), last]),
    ("seeded_dropout", tf.nn.static_rnn(rnn.DropoutWrapper(rnn.LSTMCell(3), 0.8, 0.7, 0.6, seed=3), steps,
                                        dtype=tf.float32)),
    ("fused", rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))(time_major, dtype=tf.float32,
                                                                  sequence_length=lengths)),
    ("images", tf.nn.dynamic_rnn(rnn.Conv1DLSTMCell(input_shape=[3, 1], output_channels=1, kernel_shape=[2]),
                                 x[..., None],
                                 dtype=tf.float32, scope="images")),
    ("stack", rnn.stack_bidirectional_dynamic_rnn([rnn.BasicRNNCell(1), rnn.BasicRNNCell(2)],
                                                  [rnn.BasicRNNCell(1), rnn.BasicRNNCell(2)],
                                                  x, dtype=tf.float32, sequence_length=lengths)),
    ("static_stack", rnn.stack_bidirectional_rnn([rnn.BasicRNNCell(1)], [rnn.BasicRNNCell(1)], steps, dtype=tf.float32,
                                                 sequence_length=lengths, scope="static")),
    ("crf", [likelihood, crf.crf_decode(x, transitions, lengths), tf.gradients(likelihood, transitions)])]
emit("variables", [(v.name, v.shape.as_list()) for v in tf.global_variables()])
with tf.Session() as sess:
    for v in tf.global_variables():
        v.load(0.6 * rng.randn(*v.shape.as_list()), sess)
    for name, result in results:
        emit(name, sess.run(result))
    path, score = crf.viterbi_decode(*sess.run([x[0], transitions]))
    emit("viterbi", [[int(tag) for tag in path], float(score)])
