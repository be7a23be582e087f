"""The less common layers, forms of batch normalization, sampled losses and sparse lookups."""
import numpy as np
import tensorflow as tf
from record import emit

rng, layers = np.random.RandomState(0), tf.layers
rows, line, image, cube = (tf.constant(rng.randn(*shape), tf.float32) for shape in [(4, 2), (2, 4, 2), (1, 3, 3, 2),
                                                                                    (1, 2, 2, 2, 1)])
training = tf.placeholder(tf.bool, [])
table, offsets = tf.get_variable("table", [6, 2]), tf.get_variable("offsets", [6])
labels = tf.constant([[1], [3], [0], [1]], tf.int64)
bags = tf.SparseTensor([[0, 0], [0, 1], [1, 0], [2, 0]], tf.constant([1, 4, -1, 3], tf.int64), [3, 2])


def normalized(x, **options):
    return layers.batch_normalization(x, momentum=0.7, training=training, **options)


results = [
    ("dense", layers.dense(line, 1, "relu", activity_regularizer=tf.nn.l2_loss, kernel_regularizer=tf.nn.l2_loss)),
    ("causal", layers.conv1d(line, 1, 2, padding="causal", dilation_rate=2)),
    ("conv3d", layers.conv3d(cube, 1, 2, padding="same")),
    ("separable", [layers.separable_conv1d(line, 1, 2, 2, depth_multiplier=2), layers.separable_conv2d(image, 1, 2)]),
    ("transposed", [layers.conv2d_transpose(image, 1, (1, 3), 2), layers.conv3d_transpose(cube, 1, 2, 1, "same")]),
    ("pooled", [layers.average_pooling1d(line, 3, 2, "same"), layers.max_pooling3d(cube, 2, 2)]),
    ("flatten", layers.flatten(line, data_format="channels_first")),
    ("dropout", layers.dropout(rows, 0.4, seed=1, training=training)),
    ("axes", normalized(line, axis=[1, 2], scale=False)), ("frozen", normalized(image, trainable=False)),
    ("renorm", normalized(rows, renorm=True, renorm_clipping={"rmax": 1.1, "dmax": 0.1})),
    ("ghost_batches", normalized(rows, virtual_batch_size=2)),
    ("moments", [tf.nn.weighted_moments(line, [0, 1], tf.exp(line)),
                 tf.nn.normalize_moments(*tf.nn.sufficient_statistics(rows, [0], 0.5))]),
    ("nce", tf.nn.nce_loss(table, offsets, labels, rows, 2, 6, 1,
                           (tf.constant([1, 5], tf.int64), tf.fill([4, 1], 0.5), [0.2, 0.3]), True)),
    ("sampled_softmax", tf.nn.sampled_softmax_loss(table, offsets, labels, rows, 3, 6, seed=2)),
    ("safe_lookup", tf.nn.safe_embedding_lookup_sparse([table[:3], table[3:]], bags)),
    ("losses", [tf.losses.mean_pairwise_squared_error(rows, rows ** 2),
                tf.nn.log_poisson_loss(tf.exp(rows), rows, True)]),
    ("penalties", tf.losses.get_regularization_losses())]
emit("variables", [(v.name, v.shape.as_list(), v.trainable) for v in tf.global_variables()])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for v in tf.trainable_variables():
        v.load(0.6 * rng.randn(*v.shape.as_list()), sess)
    for mode in (True, False):
        emit(f"training={mode}", sess.run(dict(results), {training: mode}))
        sess.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS), {training: mode})
        emit("averages", sess.run([v for v in tf.global_variables() if not v.trainable]))
