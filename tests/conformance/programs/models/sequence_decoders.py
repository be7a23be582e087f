"""Attention mechanisms, helpers and beam search, the unrolled legacy models, and CTC."""
import numpy as np
import tensorflow as tf
from record import emit

rnn, seq2seq, legacy = tf.contrib.rnn, tf.contrib.seq2seq, tf.contrib.legacy_seq2seq
rng = np.random.RandomState(0)
memory, inputs, embedding = (tf.constant(rng.randn(*shape), tf.float32) for shape in [(2, 4, 3), (2, 3, 3), (5, 3)])
lengths, ids = tf.constant([3, 2]), [tf.constant([1, 3]), tf.constant([0, 2])]


def decoded(mechanisms=(), helper=None, **options):
    cell = rnn.BasicRNNCell(3)
    cell = seq2seq.AttentionWrapper(cell, mechanisms, **options) if mechanisms else cell
    decoder = seq2seq.BasicDecoder(cell, helper or seq2seq.TrainingHelper(inputs, lengths),
                                   cell.zero_state(2, tf.float32),
                                   tf.layers.Dense(5))
    outputs, _, used = seq2seq.dynamic_decode(decoder, impute_finished=True, maximum_iterations=4,
                                              parallel_iterations=1)
    return outputs, used


def searched():
    any_length = tf.placeholder_with_default(memory, [2, None, 3])
    attention = seq2seq.LuongAttention(3, *seq2seq.tile_batch([any_length, lengths], 2))
    cell = seq2seq.AttentionWrapper(rnn.BasicRNNCell(3), attention, alignment_history=True)
    decoder = seq2seq.BeamSearchDecoder(cell, embedding, [1, 2], 0, cell.zero_state(4, tf.float32), 2,
                                        tf.layers.Dense(5), 0.8, 0.4)
    outputs, state, used = seq2seq.dynamic_decode(decoder, maximum_iterations=4)
    return outputs, state.cell_state.alignment_history, state.lengths, used


def transcribed():
    logits, labels = tf.constant(rng.randn(6, 2, 4), tf.float32), tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [2, 2, 0],
                                                                                  [2, 2])
    losses = [tf.nn.ctc_loss(labels, logits, [6, 4]), tf.nn.ctc_loss(labels, logits, [6, 4], True, False),
              tf.nn.ctc_loss_v2(tf.constant([[1, 3], [2, 0]]), logits, tf.constant([2, 1]), tf.constant([6, 6]))]
    return (losses, tf.gradients(losses, logits), tf.nn.ctc_greedy_decoder(logits, [6, 4]),
            tf.nn.ctc_beam_search_decoder(logits, [6, 4], 5, 2))


builders = [
    ("two_mechanisms", lambda: decoded([seq2seq.BahdanauAttention(2, memory, lengths, True),
                                        seq2seq.LuongAttention(3, memory, lengths, True)],
                                       attention_layer_size=[2, 1])),
    ("monotonic", lambda: decoded([seq2seq.BahdanauMonotonicAttention(2, memory, lengths),
                                   seq2seq.LuongMonotonicAttention(3, memory, lengths, mode="recursive")])),
    ("sampled", lambda: decoded(helper=seq2seq.SampleEmbeddingHelper(embedding, [1, 2], 0, 0.7, seed=3))),
    ("scheduled_ids", lambda: decoded(helper=seq2seq.ScheduledEmbeddingTrainingHelper(inputs, lengths, embedding, 0.5,
                                                                                      seed=1, scheduling_seed=2))),
    ("scheduled_outputs", lambda: decoded(helper=seq2seq.ScheduledOutputTrainingHelper(
        inputs, lengths, 0.5, seed=1, next_inputs_fn=lambda rows: rows[:, :3]))),
    ("beams", searched), ("ctc", transcribed),
    ("legacy_attention", lambda: legacy.embedding_attention_seq2seq(
        ids, ids, rnn.GRUCell(2), 4, 4, 2, num_heads=2, feed_previous=True)),
    ("legacy_tied", lambda: legacy.embedding_tied_rnn_seq2seq(
        ids, ids, rnn.BasicRNNCell(2), 4, 2, feed_previous=tf.constant(True))),
    ("legacy_buckets", lambda: legacy.model_with_buckets(
        ids, ids, ids, [tf.constant([1.0, 0.5])] * 2, [(1, 1), (2, 2)],
        lambda a, b: legacy.embedding_rnn_seq2seq(a, b, rnn.BasicRNNCell(2), 4, 4, 2)))]
with tf.Session() as sess:
    for name, build in builders:
        with tf.variable_scope(name):
            result = build()
        weights = tf.global_variables(name + "/")
        for v in weights:
            v.load(0.7 * rng.randn(*v.shape.as_list()), sess)
        emit(name, [[v.name for v in weights], sess.run(result)])
