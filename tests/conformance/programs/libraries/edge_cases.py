"""Rarely used arguments and shapes."""
import numpy as np
import tensorflow as tf
from record import emit

session = tf.InteractiveSession()
image = tf.constant(np.cos(np.arange(63, dtype="f")).reshape(7, 9, 1))
emit("fitted", tf.image.resize_image_with_pad(image, 13, 17).eval()[:, 0])

turned = tf.image.rot90(image[:2, :3], tf.placeholder_with_default(3, []))
emit("branches_of_two_shapes", tf.gradients(tf.sin(turned), image)[0].eval()[:2, :3])

parts = [tf.data.Dataset.range(4), tf.data.Dataset.range(10, 14)]
mixed = tf.data.experimental.sample_from_datasets(parts, [0.3, 0.7], seed=1).batch(8)
emit("sampled", tf.data.experimental.get_single_element(mixed).eval())

rows, zeros, ones = image[:, :2, 0], tf.zeros_initializer(), tf.ones_initializer()
normal = tf.layers.batch_normalization(rows, -1, 0.9, 1e-3, True, True, zeros, ones, zeros, ones, None, None, None, None, True)
dense = tf.layers.Dense(1)
projected = dense(rows)
with tf.variable_scope("block", initializer=ones):
    cell = tf.contrib.rnn.LSTMBlockCell(1, cell_clip=0.1)
    memory = tf.nn.dynamic_rnn(cell, image[:1, :3], dtype=tf.float32)[1].c
tf.global_variables_initializer().run()
dense.set_weights([weight * 0 + 2 for weight in dense.get_weights()])
emit("layers", session.run([normal, projected, memory, tf.gradients(memory, image)[0][0, :3]]))

shape = tf.TensorShape([None, 3])
emit("equal_shapes", [shape == shape, bool(shape == tf.TensorShape([None, 3]))])

tf.train.Saver(dense.weights).save(session, "./model")
emit("listed", tf.contrib.framework.list_variables(checkpoint_dir="."))

warps = tf.contrib.image
batch, points = image[None, :4, :5], np.float32([[[1, 1], [2, 3]]])
emit("warps", session.run([
    warps.dense_image_warp(batch, tf.tile(batch, [1, 1, 1, 2]) * 2),
    warps.sparse_image_warp(batch, points, points + 0.5, num_boundary_points=2),
    warps.interpolate_spline(image[None, :5, :2, 0], image[None, :5, 3], points, 3, 0.1),
    warps.angles_to_projective_transforms(0.3, 4, 5),
    tf.contrib.resampler.resampler(batch, [[[-0.5, 1.2], [2.3, 3.4], [9, 9]]]),
]), tol=1e-3)


colors = image[:3, :3, 0] ** 2
emit("hsv_gradient", tf.gradients(tf.sin(tf.image.rgb_to_hsv(colors)), colors)[0].eval(), tol=1e-3)
emit("channel_pool", tf.nn.max_pool(tf.reshape(image[:2, :8], [1, 2, 2, 4]), [1, 1, 1, 2], [1, 1, 1, 2], "VALID").eval())

with open("windows.txt", "wb") as file:
    file.write(b"a\r\nb\r\n")
emit("lines", [list(tf.gfile.GFile("windows.txt", mode)) for mode in ("r", "rb")] + [tf.gfile.GFile("windows.txt").read()])



fed = tf.placeholder(tf.float32)
weighted = tf.losses.sparse_softmax_cross_entropy([0, 1], [[1.0, 2.0], [0.0, 3.0]], fed)
emit("weights_of_any_rank", [weighted.eval({fed: each}) for each in (2, [1, 3], [[1], [3]])])



for reuse in (None, True):
    tf.layers.dense(image[..., 0], 2, None, True, None, None, None, None, None, None, None, True, "by_position", reuse)
emit("name_by_position", [each.name for each in tf.global_variables("by_position")])
