"""The rest of tf.contrib.layers: variables' names and shapes, outputs, and moving averages."""
import numpy as np
import tensorflow as tf
from record import emit

slim = tf.contrib.slim
rng = np.random.RandomState(1)
images, series, rows = (tf.constant(rng.randn(*shape), tf.float32) for shape in [(2, 4, 3, 4), (2, 3, 2), (3, 4)])
training = tf.placeholder_with_default(True, [])
outputs = {
    "transpose": slim.conv2d_transpose(images, 1, 3, 2, padding="VALID")[:, :3],
    "dilated": slim.conv2d(images, 1, 2, rate=2),
    "conv1d": slim.conv1d(series, 2, 2),
    "depthwise": slim.separable_conv2d(images, None, 2, 1, stride=2),
    "in_plane": slim.conv2d_in_plane(images, 2, 2),
    "dense_3d": slim.linear(series, 2),
    "bias": slim.bias_add(rows),
    "avg_pool": slim.avg_pool2d(images, 2, padding="SAME"),
    "pool": slim.pool(series, 2, "MAX"),
    "layer_norm": slim.layer_norm(series),
    "instance_norm": slim.instance_norm(images)[0],
    "group_norm": slim.group_norm(images, 2)[0],
    "unit_norm": slim.unit_norm(rows, 1),
    "norm_2d": slim.batch_norm(rows, 0.5, scale=True, is_training=training, updates_collections=None),
    "norm_3d": slim.batch_norm(series, 0.5, scale=True, is_training=training),
    "norm_rows": slim.batch_norm(rows, 0.5, scale=True),
    "norm_unfused": slim.batch_norm(images, 0.5, fused=False, updates_collections=None, data_format="NCHW")[0],
    "norm_debiased": slim.batch_norm(rows, 0.5, zero_debias_moving_mean=True),
    "norm_weighted": slim.batch_norm(rows, 0.5, batch_weights=tf.constant([1.0, 2.0, 0.0])),
    "softmax": slim.softmax(series),
    "spatial_softmax": slim.spatial_softmax(images),
    "maxout": slim.maxout(rows, 2),
    "embed": slim.embed_sequence([[0, 2]], 3, 2),
    "scaled_gradient": tf.gradients(slim.scale_gradient(rows, 3.0), rows)[0],
}
emit("variables", [(v.op.name, v.shape.as_list()) for v in tf.global_variables()])
emit("shapes", {name: output.shape.as_list() for name, output in outputs.items() if name != "scaled_gradient"})
labels, weights = tf.one_hot([0, 3, 1], 4), tf.constant([1.0, 0.0, 2.0])
losses = [slim.losses.softmax_cross_entropy(rows, labels, weights, 0.1), slim.losses.sigmoid_cross_entropy(rows, labels, weights),
          slim.losses.mean_squared_error(rows, labels, weights), slim.losses.hinge_loss(rows, labels),
          slim.losses.sparse_softmax_cross_entropy(rows, tf.constant([0, 3, 1]), weights),
          slim.l1_l2_regularizer(0.1, 0.2)(rows), slim.losses.get_total_loss()]
values, updates = slim.metrics.aggregate_metric_map({
    "precision": slim.metrics.streaming_precision(rows > 0, labels > 0),
    "top": slim.metrics.streaming_recall_at_k(rows, [0, 3, 1], 2),
    "mean": slim.metrics.streaming_mean(rows),
    "covariance": slim.metrics.streaming_covariance(rows, labels),
    "pearson": slim.metrics.streaming_pearson_correlation(rows, labels)})
step = slim.optimize_loss(tf.reduce_sum(outputs["dense_3d"] ** 2), tf.train.get_or_create_global_step(), 0.1, "Momentum",
                          clip_gradients=1.0, update_ops=[])
emit("optimizer_variables", [v.op.name for v in tf.global_variables("OptimizeLoss")])
with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    sess.run([v.assign(0.5 + rng.rand(*v.shape.as_list())) for v in tf.trainable_variables()])
    emit("outputs", sess.run(outputs))
    sess.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    emit("moving", sess.run(slim.get_variables_by_suffix("moving_mean") + slim.get_variables_by_suffix("moving_variance")))
    emit("inference", sess.run([outputs["norm_2d"], outputs["norm_3d"]], {training: False}))
    emit("losses", sess.run(losses))
    sess.run(updates)
    emit("metrics", sess.run(values))
    emit("curve", [sess.run(step) for _ in range(3)])
