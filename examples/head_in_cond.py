"""A model's head, built inside tf.cond. Its variables are made once, and it runs only when there are boxes."""

import numpy as np
import tensorflow as tf

boxes = tf.placeholder(tf.float32, [None, 4])


def head_loss():
    hidden = tf.layers.dense(boxes, 16, tf.nn.relu, name="hidden")
    areas = tf.layers.dense(hidden, 1, name="area")[:, 0]
    return tf.reduce_mean(tf.square(areas - boxes[:, 2] * boxes[:, 3]))  # NaN if there are no boxes.


tf.set_random_seed(0)
loss = tf.cond(tf.shape(boxes)[0] > 0, head_loss, lambda: 0.0)
train = tf.train.AdamOptimizer(0.01).minimize(loss)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    random = np.random.RandomState(0)
    for _ in range(300):
        session.run(train, {boxes: random.rand(random.choice([0, 8]), 4)})
    print("variables", *(variable.op.name for variable in tf.trainable_variables()))
    print(f"loss with boxes {session.run(loss, {boxes: random.rand(100, 4)}):.2f}")
    print(f"loss with none {session.run(loss, {boxes: np.zeros([0, 4])}):.2f}")
