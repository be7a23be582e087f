"""tf.contrib.factorization.KMeans, with each metric, start and way of updating.

TensorFlow's mini-batch step races between reading and adding to its counts. It was recorded with the read first.
"""
import numpy as np
import tensorflow as tf
from record import emit

rng = np.random.RandomState(3)
data = (np.tile(6 * np.eye(3), (8, 1)) + rng.randn(24, 3)).astype(np.float32)
SETTINGS = {
    "full batches": {},
    "cosine": dict(distance_metric="cosine", initial_clusters=data[:3]),
    "mini-batches": dict(distance_metric="cosine", use_mini_batch=True, random_seed=6),
    "periods": dict(use_mini_batch=True, mini_batch_steps_per_iteration=2, initial_clusters=lambda xs, n: xs[0][:n]),
    "spread out": dict(initial_clusters="kmeans_plus_plus"),
}
for name, settings in SETTINGS.items():
    with tf.Graph().as_default(), tf.Session() as sess:
        x = tf.placeholder(tf.float32, [None, 3])
        distances, nearest, least, ready, init, train = tf.contrib.factorization.KMeans(x, 3, **settings).training_graph()
        sess.run(tf.global_variables_initializer())
        if name == "full batches":
            sess.run(init, {x: data[:2]})
        assert not sess.run(ready)
        for _ in range(2):
            sess.run(init, {x: data})
        assert sess.run(ready)
        for start in range(6):
            sess.run(train, {x: data[start:start + 15]})
        if name == "spread out":  # The draws differ from TensorFlow's, and so does the order of the centres.
            emit(name, sess.run(least, {x: data[:4]}), tol=1e-4)
        else:
            emit(name, sess.run([distances, nearest, least], {x: data[:4]}), tol=1e-4)
            emit(name + ", variables", sess.run({v.op.name: v for v in tf.global_variables()}), tol=1e-4)
