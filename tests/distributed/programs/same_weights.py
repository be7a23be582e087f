"""Dense and sparse gradients, with every step inside one loop."""

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

WORDS = np.random.RandomState(0).randint(6, size=(5, 8))
TARGETS = np.random.RandomState(1).randn(5, 8, 2).astype(np.float32)


def trained(part, seed, distributed):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        table, kernel = (tf.Variable(tf.random_normal(shape, seed=seed)) for shape in ([6, 3], [3, 2]))
        bias, optimizer = tf.Variable(tf.zeros([2])), tf.train.MomentumOptimizer(0.1, 0.9)
        optimizer = hvd.DistributedOptimizer(optimizer) if distributed else optimizer

        def step(i):
            guess = tf.gather(table, tf.constant(WORDS)[i, part]) @ kernel + bias
            loss = tf.reduce_mean((guess - tf.constant(TARGETS)[i, part]) ** 2)
            with tf.control_dependencies([optimizer.minimize(loss)]):
                return i + 1

        epoch = tf.while_loop(lambda i: i < len(WORDS), step, [0])
        session.run(tf.global_variables_initializer())
        if distributed:
            session.run(hvd.broadcast_global_variables(0))
            assert sum(op.type == "HorovodAllreduce" for op in graph.get_operations()) == 1
        session.run(epoch)
        return session.run([table, kernel, bias])


hvd.init()
for ours, alone in zip(trained(slice(hvd.rank(), None, 2), 1 + hvd.rank(), True), trained(slice(None), 1, False)):
    np.testing.assert_allclose(ours, alone, atol=1e-5)
print("checked")
