import sys

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()


def line(features, mode):
    slope = tf.get_variable("slope", initializer=1.0 + 10 * hvd.rank())
    loss = slope * features
    optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1.0))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=optimizer.minimize(loss, tf.train.get_global_step()))


model = tf.estimator.Estimator(line, f"{sys.argv[1]}/{hvd.rank()}")
model.train(lambda: tf.constant(1.0 + hvd.rank()), [hvd.BroadcastGlobalVariablesHook(0)], steps=2)
assert model.get_variable_value("slope") == 1 - 2 * 1.5
print("checked")
